"""PID control of each joint, with gravity compensation."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from armwright.backends.arguments import as_positive
from armwright.control.controller import Controller, Gains, Memory, State, gain
from armwright.control.default_gains import BANDWIDTH, PERIOD, pid_gains
from armwright.mechanics.dynamics import gravity_torque
from armwright.trace import Array, Scalar, less, logical_and, where
from armwright.trajectory import Reference


@dataclass(frozen=True, eq=False)
class PID(Controller):
    """tau = kp e + ki ∫e + kd e' + g(q), on the measured velocity as it is.

    Gains that are left out follow from `bandwidth`, the others, and the arm's inertia, damping and friction.
    They are lowered where a control period of `period` could not hold them.
    """

    _: KW_ONLY
    kp: Gains = gain()  # N m/rad, or N/m
    ki: Gains = gain()  # N m/(rad s)
    kd: Gains = gain()  # N m s/rad
    gravity: bool = True
    bandwidth: float = BANDWIDTH  # rad/s
    period: float = PERIOD  # s

    def initial_memory(self, state: State) -> Memory:
        return np.zeros(self.robot.dof)  # ∫e

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        error = ref.q - state.q
        integral = memory + dt * error
        tau = self.kp * error + self.ki * integral + self.kd * (ref.qd - state.qd)
        if self.gravity:
            tau = tau + gravity_torque(self.robot.model, state.q)
        # The integral waits while it would only push further past the torque limit.
        winding_up = logical_and(less(self.robot.limits.effort, abs(tau)), less(0.0, tau * error))
        return tau, where(winding_up, memory, integral)

    def _complete_gains(self, **given: Array) -> dict[str, Gains]:
        bandwidth, period = as_positive("bandwidth", self.bandwidth), as_positive("period", self.period)
        return pid_gains(self.robot, bandwidth, period, **given)
