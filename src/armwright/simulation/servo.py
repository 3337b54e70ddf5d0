"""An arm's own position loop, with the motor behind it."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from armwright.errors import InputError
from armwright.robot.robot import Robot, require_robot
from armwright.settings import SERVO_KD, SERVO_KP, SERVO_TRACKS_VELOCITY, Values
from armwright.trace import Scalar, clip, less, maximum, minimum, sign, sqrt, where
from armwright.values import Array, as_finite, as_flag, check_fields, common_batch, per_joint, set_fields

_UNLIMITED = 1e9  # a ramp's speed or acceleration
_TINY = 1e-20  # a speed squared, which keeps a ramp at rest from dividing by 0


@dataclass(frozen=True, eq=False)
class Servo:
    """The arm's own position loop, which runs continuously. Its goal is the reference, sampled and delayed.

        error = ramp(goal) - q, less the dead band
        u = clip(kp · error - kd · qd, ±stall_torque)
        torque = (u - back_emf · qd) / (1 + heat)
        thermal_time · heat' = heating · torque² · (1 + heat) - heat

    A controller's torque is added inside the clip. Each number is one value or one a joint, and may have
    batch axes before that. `kp` and `kd` may be diagonal matrices. A term that is 0 is absent.
    """

    kp: Values = field(metadata=SERVO_KP)
    kd: Values = field(metadata=SERVO_KD)
    _: KW_ONLY
    tracks_velocity: bool = field(default=False, metadata=SERVO_TRACKS_VELOCITY)
    stall_torque: Values = 0.0  # at rest and at full voltage
    back_emf: Values = 0.0  # the torque that the motor loses for each unit of speed
    heating: Values = 0.0  # the relative rise of the winding's resistance, over the torque squared
    thermal_time: Values = 0.0  # s
    max_velocity: Values = 0.0  # of the ramp, which is the quickest that comes to rest at the goal
    max_acceleration: Values = 0.0
    dead_band: Values = 0.0  # to either side of the goal
    delay: Values = 0.0  # s, from a command to its effect, on top of the setup's
    enabled: bool | Values = True  # False is torque off: the motor neither pushes nor brakes

    def __post_init__(self) -> None:
        check_fields(self, tracks_velocity=as_flag)
        enabled = np.asarray(self.enabled)
        if enabled.dtype.kind not in "biuf" or not np.isin(enabled, (0, 1)).all():
            raise InputError(f"The servo's enabled must be True or False, not {self.enabled!r}.")
        set_fields(self, {"enabled": enabled.astype(float)})
        for name in ServoLaw.FIELDS:
            if ((values := as_finite(f"The servo's {name}", getattr(self, name))) < 0).any():
                raise InputError(f"The servo's {name} must not be negative, but is {getattr(self, name)!r}.")
            set_fields(self, {name: _by_joint(name, values) if name in ("kp", "kd") else values})
        self.batch_shape  # noqa: B018

    @classmethod
    def of(cls, robot: Robot, *, tracks_velocity: bool = False) -> Servo:
        """The one in the robot's drives, as fitted, or as read from an MJCF file's position actuators."""
        require_robot("Servo.of", robot)
        drives = robot.model.drives
        if not drives.has("servo_kp"):
            raise InputError(f"Robot {robot.name!r} has no servo: give its gains, servo_kp and servo_kd.")
        terms = {name: getattr(drives, f"servo_{name}") for name in ServoLaw.FIELDS if name != "enabled"}
        return cls(**terms, tracks_velocity=tracks_velocity)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """Empty for one servo."""
        return common_batch({f"the servo's {x}": np.shape(getattr(self, x))[:-1] for x in ServoLaw.FIELDS})

    def terms(self, dof: int) -> Array:
        """Its numbers end to end, one for each field and joint, after the batch axes."""
        rows = [per_joint(f"The servo's {x}", getattr(self, x), dof, batch=True) for x in ServoLaw.FIELDS]
        return np.concatenate(np.broadcast_arrays(*rows), axis=-1)


def _by_joint(name: str, gain: Array) -> Array:
    """A symmetric array is a textbook's matrix, and no batch; unless all of it is one value."""
    if gain.ndim != 2 or not np.array_equal(gain, gain.T) or (gain == gain.flat[:1]).all():
        return gain
    if np.count_nonzero(gain) > np.count_nonzero(gain.diagonal()):
        raise InputError(
            f"The servo's {name} is a matrix that couples joints, and each joint has a loop of its own. "
            f"For a batch of {len(gain)} servos, put an axis between, as in {name}[:, None, :]."
        )
    return gain.diagonal()


@dataclass(frozen=True, eq=False)
class ServoLaw:
    """One run's `Servo`, one value a joint, which may be traced. What no joint has is None."""

    FIELDS: ClassVar = (
        "kp",
        "kd",
        "stall_torque",
        "back_emf",
        "heating",
        "thermal_time",
        "max_velocity",
        "max_acceleration",
        "dead_band",
        "delay",
        "enabled",
    )

    kp: Array
    kd: Array
    stall_torque: Array | None = None
    back_emf: Array | None = None
    heating: Array | None = None
    thermal_time: Array | None = None
    max_velocity: Array | None = None
    max_acceleration: Array | None = None
    dead_band: Array | None = None
    delay: Array | None = None  # which the queue of commands sees to
    enabled: Array | None = None
    tracks_velocity: bool = False

    @staticmethod
    def of(servo: Servo, dof: int) -> ServoLaw:
        """Of a batch it has the largest values, which set the size of the steps."""
        rows = servo.terms(dof).reshape(-1, len(ServoLaw.FIELDS), dof)
        largest: dict[str, Any] = dict(zip(ServoLaw.FIELDS, rows.max(axis=0), strict=True))
        absent = [name for name in ServoLaw.FIELDS[2:-1] if not largest[name].any()]
        absent += ["enabled"] if rows[:, -1].all() else []
        largest |= dict.fromkeys(absent)
        return ServoLaw(**largest, tracks_velocity=servo.tracks_velocity)

    def with_terms(self, terms: Array) -> ServoLaw:
        """With one run's row of `Servo.terms`."""
        given = zip(self.FIELDS, terms.reshape(len(self.FIELDS), -1), strict=True)
        present: dict[str, Any] = {name: x for name, x in given if getattr(self, name) is not None}
        return replace(self, **present)

    @property
    def damping(self) -> Array:
        """All that resists speed, short of the voltage limit."""
        return self.kd if self.back_emf is None else self.kd + self.back_emf

    @property
    def has_ramp(self) -> bool:
        return self.max_velocity is not None or self.max_acceleration is not None

    def resumed(self, ramp: Array, q: Array) -> Array:
        """While the torque is off, the ramp waits where the joint is."""
        if self.enabled is None:
            return ramp
        return where(less(0.0, np.tile(self.enabled, 3)), ramp, np.concatenate([q, q, 0.0 * q]))

    def ramped(self, ramp: Array, goal: Array, dt: Scalar) -> Array:
        """The ramp's mean position over the next step, and its position and speed after it.

        It is exact for any step: speed up to the peak, cruise, and brake.
        """
        (_, start, speed), (fastest, hardest) = np.split(ramp, 3), self._ramp_limits()
        ahead = where(less(goal - start, speed * abs(speed) / (2 * hardest)), -1.0, 1.0)
        way, speed = ahead * (goal - start), ahead * speed
        peak = minimum(sqrt(maximum(hardest * way + speed * speed / 2, _TINY)), fastest)
        rising, braking = abs(peak - speed) / hardest, peak / hardest
        cruising = maximum(way - (peak + speed) * rising / 2 - peak * braking / 2, 0.0) / peak
        left, moved, area = dt, 0.0, 0.0
        for time, rate in (rising, sign(peak - speed) * hardest), (cruising, 0.0), (braking, -hardest):
            h = minimum(time, left)
            left, gain = left - h, h * (speed + rate * h / 2)
            area = area + h * h * (speed / 2 + rate * h / 6) + gain * left
            moved, speed = moved + gain, speed + rate * h
        return np.concatenate([start + ahead * area / dt, start + ahead * moved, ahead * speed])

    def aim(self, ramp: Array, goal: Array) -> Array:
        """What the loop follows: the ramp, in the joints that have one."""
        if not self.has_ramp:
            return goal
        aim: Array = where(less(minimum(*self._ramp_limits()), _UNLIMITED), ramp[: len(goal)], goal)
        return aim

    def heated(self, heat: Array, tau: Array, dt: Scalar) -> Array:
        """After `dt` at that torque. The losses are the current squared, times the resistance."""
        slow = 0.0 if self.thermal_time is None else self.thermal_time
        after: Array = heat + (self.heating * tau * tau * (1.0 + heat) - heat) * dt / (slow + dt)
        return after

    def torque(self, added: Array, goal: Array, goal_qd: Array, q: Array, qd: Array, heat: Array) -> Array:
        """With the torque that a controller has `added`."""
        error = goal - q
        if self.dead_band is not None:
            error = error - clip(error, -self.dead_band, self.dead_band)
        tau = added + self.kp * error + self.kd * ((goal_qd if self.tracks_velocity else 0.0) - qd)
        if (stall := self.stall_torque) is not None:
            tau = where(less(0.0, stall), clip(tau, -stall, stall), tau)
        if self.back_emf is not None:
            tau = tau - self.back_emf * qd
        if self.heating is not None:
            tau = tau / (1.0 + heat)
        return tau if self.enabled is None else self.enabled * tau

    def _ramp_limits(self) -> list[Any]:
        limits = self.max_velocity, self.max_acceleration
        return [_UNLIMITED if x is None else where(less(0.0, x), x, _UNLIMITED) for x in limits]
