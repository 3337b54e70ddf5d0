"""Feed-forward for an arm that takes only goal positions."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass

import numpy as np

from armwright.control.controller import Controller, Gains, Memory, Resolved, State, gain
from armwright.control.default_gains import PERIOD
from armwright.errors import InputError, listed
from armwright.mechanics.dynamics import gravity_torque, inverse_dynamics
from armwright.trace import Scalar, clip, maximum, sign
from armwright.trajectory import Reference
from armwright.values import Array, as_flag, as_number, as_positive, check_fields

_MOST_SHIFT = 0.5, 0.02  # rad, m
_LEAST_GAIN = 0.1  # the share of a servo's gain that heat is taken to leave at least


@dataclass(frozen=True, eq=False)
class ShapedGoals(Controller):
    """Sends the goal at which the robot's own servo gives just the torque that the reference needs.

    That cancels sag, lag and friction. It uses no reading, so it cannot be unstable. `step` returns goals.
    """

    max_shift: Gains = gain()  # of a goal from its reference
    _: KW_ONLY
    period: float = PERIOD  # s between goals
    delay: float = 0.0  # s, on top of the servo's own
    gravity: bool = True  # False for an arm that adds g(q) itself

    def __post_init__(self) -> None:
        check_fields(self, period=as_positive, delay=as_number, gravity=as_flag)
        if self.delay < 0:
            raise InputError(f"delay must not be negative, but is {self.delay:g}.")
        super().__post_init__()

    @property
    def sends_goals(self) -> bool:
        return True

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        return self.goal(ref), memory

    def goal(self, ref: Reference) -> Array:
        """For one sample of a reference. It keeps within the position limits."""
        model = self.robot.model
        drives, limits, shift = model.drives, model.limits, self.value_of("max_shift")
        # A goal arrives late, and is then held for a period: it aims at the middle of that.
        lead = drives.servo_delay + self.delay + self.period / 2
        q, qd = ref.q + lead * (ref.qd + lead / 2 * ref.qdd), ref.qd + lead * ref.qdd
        tau = inverse_dynamics(model if self.gravity else model.with_potential(0.0), q, qd, ref.qdd)
        # The servo's ramp is always ready to stop at the goal, so it trails by its braking distance.
        braking = np.where(drives.servo_max_acceleration > 0, drives.servo_max_acceleration, np.inf)
        speed = qd + ref.qdd * ((drives.servo_kd + drives.servo_back_emf) / drives.servo_kp)  # the ramp's
        goal = q + self._error_for(tau, qd) + speed * abs(speed) * (0.5 / braking)
        return clip(clip(goal, ref.q - shift, ref.q + shift), limits.lower, limits.upper)

    def holding(self, q: Array) -> Array:
        """The goal that keeps the arm at `q`. A joint that is past a limit is not sent further."""
        limits, shift = self.robot.limits, self.value_of("max_shift")
        weight = gravity_torque(self.robot.model, q) if self.gravity else 0.0 * q
        goal = q + clip(self._error_for(weight, 0.0 * q), -shift, shift)
        return clip(goal, -maximum(-q, -limits.lower), maximum(q, limits.upper))

    def _error_for(self, tau: Array, qd: Array) -> Array:
        """The servo's law, solved for goal - q, with the winding as hot as `tau` keeps it."""
        drives = self.robot.model.drives
        most = np.where(drives.servo_stall_torque > 0, drives.servo_stall_torque, np.inf)
        cold = tau / maximum(1.0 - drives.servo_heating * tau * tau, _LEAST_GAIN)
        u = clip(cold + drives.servo_back_emf * qd, -most, most)
        error: Array = (u + drives.servo_kd * qd) / drives.servo_kp
        return error + sign(error) * drives.servo_dead_band

    def _resolve(self, given: dict[str, Array]) -> Resolved:
        model = self.robot.model
        if lacking := [x for x, kp in zip(model.joint_names, model.drives.servo_kp, strict=True) if not kp]:
            raise InputError(
                f"Shaped goals need a servo in each joint, and {listed(lacking)} has none. Fit one with "
                "identify, or give servo_kp."
            )
        return Resolved({"max_shift": model.by_kind(*_MOST_SHIFT)})


@dataclass(frozen=True, eq=False)
class PlainGoals(ShapedGoals):
    """Sends the reference itself, and so needs no model of the servo."""

    @property
    def adds_gravity(self) -> bool:
        return False

    def goal(self, ref: Reference) -> Array:
        return ref.q

    def holding(self, q: Array) -> Array:
        return q

    def _resolve(self, given: dict[str, Array]) -> Resolved:
        return Resolved({"max_shift": 0.0})
