"""PID control of each joint, with gravity compensation."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from armwright.control.controller import Gains, Memory, Resolved, State, gain
from armwright.control.default_gains import Tuned, pid_gains
from armwright.mechanics.dynamics import gravity_torque
from armwright.mechanics.friction import friction_compensation
from armwright.trace import Scalar, exp, less, logical_and, where
from armwright.trajectory import Reference
from armwright.values import Array


@dataclass(frozen=True, eq=False)
class PID(Tuned):
    """tau = kp e + ki ∫e + kd e' + g(q). A `derivative_filter` puts e' through a first-order low-pass.

    Gains that are left out follow from `bandwidth`, the others, and the arm's inertia, damping and friction.
    They are lowered where a control period of `period` could not hold them.
    """

    _: KW_ONLY
    kp: Gains = gain()  # N m/rad, or N/m
    ki: Gains = gain()  # N m/(rad s)
    kd: Gains = gain()  # N m s/rad
    derivative_filter: Gains = gain(optional=True, positive=True)  # its cut-off, in rad/s
    friction: bool = False  # at the reference's velocity

    def initial_memory(self, state: State) -> Memory:
        names = ("integral", "rate") if "derivative_filter" in self.gains else ("integral",)
        return {name: np.zeros(self.robot.dof) for name in names}

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        model, gains, error, rate = self.robot.model, self.gains, ref.q - state.q, ref.qd - state.qd
        filtered = {}
        if "rate" in memory:
            rate = filtered["rate"] = rate + exp(-dt * gains["derivative_filter"]) * (memory["rate"] - rate)
        before, integral = memory["integral"], memory["integral"] + dt * error
        tau = gains["kp"] * error + gains["ki"] * integral + gains["kd"] * rate
        if self.gravity:
            tau = tau + gravity_torque(model, state.q)
        if self.friction:
            tau = tau + friction_compensation(model.drives, ref.qd, gravity_torque(model, state.q))
        # Anti-windup: the integral holds while it would only push further past the effort limit.
        winding_up = logical_and(less(model.limits.effort, abs(tau)), less(0.0, tau * (integral - before)))
        return tau, {"integral": where(winding_up, before, integral), **filtered}

    def _resolve(self, given: dict[str, Array]) -> Resolved:
        kp, ki, kd = map(given.get, ("kp", "ki", "kd"))
        lag = 1 / np.maximum(given.get("derivative_filter", np.inf), 1e-9)
        gains, lowered = pid_gains(self.robot, self.bandwidth, self.period, kp, ki, kd, lag)
        return Resolved(gains, lowered=lowered)
