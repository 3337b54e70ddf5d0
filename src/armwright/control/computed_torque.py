"""Computed-torque control."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from armwright.control.controller import Gains, Memory, Resolved, State, gain
from armwright.control.default_gains import Tuned, critically_damped
from armwright.control.friction import drive_inertias, friction_compensator, settling_rate
from armwright.control.gains import diagonal, times
from armwright.control.saturation import limit_effort
from armwright.errors import InputError
from armwright.mechanics.dynamics import frictionless_torque
from armwright.trace import Scalar, less, logical_and, where
from armwright.trajectory import Reference
from armwright.values import Array, as_flag


@dataclass(frozen=True, eq=False)
class ComputedTorque(Tuned):
    """Cancel the modelled dynamics, leaving e'' + kd e' + kp e = 0 in every joint.

    Gains that are left out make that critically damped: at `bandwidth`, or around the other gain. `ki` adds
    the term ki ∫e, and `integral=True` picks it.
    """

    kp: Gains = gain(matrix=True)  # 1/s^2
    kd: Gains = gain(matrix=True)  # 1/s
    _: KW_ONLY
    ki: Gains = gain(optional=True, matrix=True)  # 1/s^3
    integral: bool = False

    def initial_memory(self, state: State) -> Memory:
        return {"integral": np.zeros(self.robot.dof)} if "ki" in self.gains else None

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        model, gains, error = self.robot.model, self.gains, ref.q - state.q
        qdd = ref.qdd + times(gains["kd"], ref.qd - state.qd) + times(gains["kp"], error)
        if memory is not None:
            qdd = qdd + times(gains["ki"], memory["integral"])
        inertia, kp, kd = (
            self.resolved.constants["drive_inertia"],
            diagonal(gains["kp"]),
            diagonal(gains["kd"]),
        )
        sure = 0.0 if gains["kd"].ndim == 2 else kd  # a matrix may leave some direction with little damping
        friction = friction_compensator(model, inertia, state, ref, dt, error, settling_rate(kp, kd), sure)
        load = frictionless_torque(model, state.q, state.qd, qdd)
        tau, saturated = limit_effort(model, state.q, load, friction)
        if memory is not None:  # one joint at its limit disturbs all, so then every integral may only shrink
            before, after = memory["integral"], memory["integral"] + dt * error
            memory = {"integral": where(logical_and(saturated, less(abs(before), abs(after))), before, after)}
        return self._to_send(tau, state.q), memory

    def _resolve(self, given: dict[str, Array]) -> Resolved:
        kp, kd, lowered = critically_damped(self.bandwidth, self.period, given.get("kp"), given.get("kd"))
        ki = given.get("ki")
        if as_flag("integral", self.integral) and ki is None:
            # s³ + 2 ω s² + ω² s + ki has real roots up to ki = 4/27 ω³. If overdamped, 2 ω is 4 kp / kd.
            ki = 2 / 27 * kp * np.minimum(kd, 2 * kp / np.maximum(kd / 2, 1e-9))
        if ki is not None and np.any((ki >= kp * kd) & (ki > 0)):  # Routh's criterion
            raise InputError("ki must be below kp · kd, or the error grows without bound.")
        constants = {"drive_inertia": drive_inertias(self.robot) if self.friction else None}
        return Resolved({"kp": kp, "kd": kd, "ki": ki}, constants, lowered)
