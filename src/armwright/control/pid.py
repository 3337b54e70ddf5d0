"""PID control of each joint, with gravity compensation."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from armwright.control.controller import Gains, Memory, State, gain
from armwright.control.default_gains import pid_gains
from armwright.control.tuned import Tuned
from armwright.mechanics.dynamics import gravity_torque
from armwright.mechanics.friction import friction_compensation
from armwright.trace import Scalar, exp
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
    derivative_filter: Gains = gain(optional=True)  # its cut-off, in rad/s
    friction: bool = False  # at the reference's velocity

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_positive("derivative_filter")

    def initial_memory(self, state: State) -> Memory:
        names = ("integral", "rate") if "derivative_filter" in self.gains else ("integral",)
        return {name: np.zeros(self.robot.dof) for name in names}

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        model, error, rate, filtered = self.robot.model, ref.q - state.q, ref.qd - state.qd, {}
        if "rate" in memory:
            rate = filtered["rate"] = rate + exp(-dt * self.derivative_filter) * (memory["rate"] - rate)
        integral = memory["integral"] + dt * error
        tau = self.kp * error + self.ki * integral + self.kd * rate
        if self.gravity:
            tau = tau + gravity_torque(model, state.q)
        if self.friction:
            tau = tau + friction_compensation(model.drives, ref.qd, gravity_torque(model, state.q))
        return tau, {"integral": self._unwound(memory["integral"], integral, tau), **filtered}

    def _complete_gains(self, **given: Array) -> dict[str, Gains]:
        lag = 1 / np.maximum(given.pop("derivative_filter", np.inf), 1e-9)
        gains, lowered = pid_gains(self.robot, self.bandwidth, self.period, **given, lag=lag)
        self._note_lowered(lowered)
        return gains
