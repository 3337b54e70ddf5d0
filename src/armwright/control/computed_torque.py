"""Computed-torque control."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from armwright.control.cancelling import Cancelling, settling_rate
from armwright.control.controller import Gains, Memory, State, gain
from armwright.control.tuned import require_flags
from armwright.errors import InputError
from armwright.mechanics.dynamics import frictionless_torque
from armwright.trace import Scalar, less, logical_and, where
from armwright.trajectory import Reference
from armwright.values import Array


@dataclass(frozen=True, eq=False)
class ComputedTorque(Cancelling):
    """Cancel the modelled dynamics, leaving e'' + kd e' + kp e = 0 in every joint.

    Gains that are left out make that critically damped: at `bandwidth`, or around the other gain. `ki` adds
    the term ki ∫e, and `integral=True` picks it.
    """

    kp: Gains = gain()  # 1/s^2
    kd: Gains = gain()  # 1/s
    _: KW_ONLY
    ki: Gains = gain(optional=True)  # 1/s^3
    integral: bool = False

    def __post_init__(self) -> None:
        require_flags(self, "integral")
        super().__post_init__()
        if self.integral and self.ki is None:  # the most that leaves critically damped gains real poles
            vars(self)["ki"] = (
                2 / 27 * self.kp * np.minimum(self.kd, 2 * self.kp / np.maximum(self.kd / 2, 1e-9))
            )
            super().__post_init__()
        if self.ki is not None and ((self.ki >= self.kp * self.kd) & (self.ki > 0)).any():
            raise InputError("ki must be below kp · kd, or the error grows without bound.")

    def initial_memory(self, state: State) -> Memory:
        return {"integral": np.zeros(self.robot.dof)} if "ki" in self.gains else None

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        model, error = self.robot.model, ref.q - state.q
        qdd = ref.qdd + self.kd * (ref.qd - state.qd) + self.kp * error
        if memory is not None:
            qdd = qdd + self.ki * memory["integral"]
        friction = self._friction_law(state, ref, dt, error, settling_rate(self.kp, self.kd), self.kd)
        load = frictionless_torque(model, state.q, state.qd, qdd)
        tau, saturated = self._within_effort(model, state.q, load, friction)
        if memory is not None:  # one joint at its limit disturbs all, so then every integral may only shrink
            before, after = memory["integral"], memory["integral"] + dt * error
            memory = {"integral": where(logical_and(saturated, less(abs(before), abs(after))), before, after)}
        return self._sent(tau, state.q), memory

    def _complete_gains(self, **given: Array) -> dict[str, Gains]:
        if "kp" in given:
            return {"kd": 2 * given["kp"] ** 0.5}
        frequency = given["kd"] / 2 if "kd" in given else self._frequency()
        return {"kp": frequency**2, "kd": 2 * frequency}
