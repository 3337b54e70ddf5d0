"""Keeps any controller's reference within the joints' position and velocity limits."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from armwright.control.controller import Controller, Gains, Memory, Resolved, State, gain
from armwright.control.setpoint import Setpoint, as_rows, carried_on
from armwright.control.wrapper import Wrapper
from armwright.mechanics.braking import allowed_speeds, approach_speed, narrowed_range
from armwright.model.model import sampled_poses
from armwright.robot.robot import Robot
from armwright.trace import Scalar, clip, equal, less_equal, logical_and, maximum, minimum, where
from armwright.trajectory import Reference
from armwright.values import Array

_ACCELERATION = 20.0, 5.0  # rad/s^2, m/s^2; for a joint with no limit of its own
_LEAST_SPARE = 0.1  # of the torque limit, taken to be left even where gravity needs it all
_SLACK = 1e-9  # a reference that rounding took this share past the velocity limit is within it


@dataclass(frozen=True, eq=False)
class Limiter(Wrapper):
    """Runs a law on a reference that starts at the arm and stays within the limits: the signal "reference".

    A reference that does so already passes unchanged. Any other is followed as closely as the limits allow,
    braking in time for the ends of the range, with a velocity and an acceleration that fit its position.
    """

    _: KW_ONLY
    margin: Gains = gain()  # rad or m, kept from each end of the range; 0 if left out
    velocity: Gains = gain(optional=True, positive=True)  # rad/s or m/s, if below the robot's limit
    acceleration: Gains = gain(positive=True)  # for braking and catching up

    if TYPE_CHECKING:  # `robot` may be given as a law, which a field's type cannot say

        def __init__(
            self,
            robot: Robot | Controller,
            law: Controller | None = None,
            *,
            bandwidth: float | None = None,
            period: float | None = None,
            gravity: bool | None = None,
            friction: bool = True,
            margin: Gains = None,
            velocity: Gains = None,
            acceleration: Gains = None,
        ) -> None: ...

    def initial_memory(self, state: State) -> Memory:
        rest = np.zeros(self.robot.dof)
        own = {"q": state.q, "qd": state.qd, "qdd": rest, "reference": state.q}
        return {"law": self.inner.initial_memory(state), **own}

    def signals(self, memory: Memory) -> dict[str, Array]:
        return {**super().signals(memory), "reference": memory["reference"]}

    def shaped_reference(self, memory: Memory) -> Reference | None:
        return Reference(memory["reference"], memory["qd"], memory["qdd"])

    def step(self, memory: Memory, state: State, ref: Setpoint, dt: Scalar) -> tuple[Array, Memory]:
        (lower, upper), most = self._range()[0], self.value_of("acceleration")
        target = clip(ref.q, lower, upper)
        inside = equal(target, ref.q)
        slowest, fastest = self._allowed_speeds(ref.q, dt, most)

        # The reference passes if it is allowed, and where the last step led but for its own acceleration.
        leeway = (most + abs(ref.qdd) + abs(memory["qdd"])) * dt
        passes = logical_and(inside, less_equal(abs(ref.q - memory["q"]), leeway * dt))
        passes = logical_and(passes, less_equal(abs(ref.qd - memory["qd"]), leeway))
        passes = logical_and(passes, equal(clip(ref.qd, slowest, fastest), ref.qd))

        q, qd = where(passes, ref.q, memory["q"]), where(passes, ref.qd, memory["qd"])
        closing = approach_speed(target - q, 0.5 * most, minimum(2.0 * self.value_of("bandwidth"), 0.25 / dt))
        change = where(inside, ref.qd + ref.qdd * dt, 0.0) + closing - qd
        wanted = qd + where(passes, change, clip(change, -most * dt, most * dt))
        allowed = clip(wanted, *self._allowed_speeds(q + qd * dt, dt, most))
        # An arm that starts too fast, or out of its range, is brought back without a jolt.
        qdd = where(passes, ref.qdd, clip((allowed - qd) / dt, -2.0 * most, 2.0 * most))
        reached = where(passes, allowed, qd + qdd * dt)

        limited = replace(self.setpoint(ref), q=q, qd=qd, qdd=qdd)
        if len(self.preview):
            coming = where(passes, as_rows(limited.ahead), carried_on(limited, self.preview))
            within = clip(coming[:, 0], minimum(q, lower), maximum(q, upper))
            rates = (where(equal(within, coming[:, 0]), coming[:, k], 0.0) for k in (1, 2))
            limited = replace(limited, ahead=Reference(within, *rates))
        tau, inner = self.inner.command(memory["law"], state, limited, dt)
        ahead = clip(q + (qd + reached) * (0.5 * dt), minimum(q, lower), maximum(q, upper))
        return tau, {"law": inner, "q": ahead, "qd": reached, "qdd": qdd, "reference": q}

    def _range(self) -> tuple[Array, Array]:
        return narrowed_range(self.robot.limits.lower, self.robot.limits.upper, self.value_of("margin"))

    def _allowed_speeds(self, q: Array, dt: Scalar, braking: Array) -> tuple[Array, Array]:
        velocity, own = self.value_of("velocity"), self.robot.limits.velocity
        top = own if velocity is None else minimum(velocity, own)
        return allowed_speeds(*self._range(), top * (1 + _SLACK), q, braking, 0.5 / dt)

    def _resolve(self, given: dict[str, Array]) -> Resolved:
        acceleration = None if "acceleration" in given else usable_acceleration(self.robot)
        return Resolved({**super()._resolve(given).defaults, "margin": 0.0, "acceleration": acceleration})


def usable_acceleration(robot: Robot) -> Array:
    """The robot's limit, or what the motors can give in any pose if less, so that the arm keeps up."""
    limits, poses = robot.limits, sampled_poses(robot.model)
    spare = np.maximum(limits.effort - np.abs(robot.gravity_torque(poses)), _LEAST_SPARE * limits.effort)
    possible = (spare / (np.linalg.norm(robot.mass_matrix(poses), axis=2) + 1e-12)).min(axis=0)
    known = np.isfinite(limits.acceleration)
    return np.minimum(np.where(known, limits.acceleration, robot.model.by_kind(*_ACCELERATION)), possible)
