"""An estimate of the external torque, from the generalised momentum."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from armwright.control.controller import Gains, Memory, State, gain
from armwright.control.tuned import require_flags
from armwright.control.wrapper import Wrapper
from armwright.mechanics.dynamics import frictionless_torque, gravity_torque
from armwright.mechanics.friction import friction_compensation
from armwright.trace import Scalar, clip, exp
from armwright.trace.derivatives import jvp, vjp
from armwright.trajectory import Reference
from armwright.values import Array

_BANDWIDTHS = {False: 4.0, True: 1.0}  # the default cut-off, for an estimate that is watched or fed back


@dataclass(frozen=True, eq=False)
class MomentumObserver(Wrapper):
    """Runs a law, and estimates the torque from outside as the signal "external_torque".

    The momentum p = M qd changes by tau + Cᵀ qd - g - friction + the external torque, so no acceleration is
    needed. The estimate is the true torque through a first-order low-pass at `cutoff`. With `compensate`
    it is taken off the law's torque. `gravity=False` says that the arm adds g(q) to what it is sent.
    """

    _: KW_ONLY
    cutoff: Gains = gain()  # rad/s
    compensate: bool = False

    def __post_init__(self) -> None:
        require_flags(self, "compensate")
        super().__post_init__()

    def initial_memory(self, state: State) -> Memory:
        zeros = {name: np.zeros(self.robot.dof) for name in ("external_torque", "expected_momentum")}
        return {"law": self.law.initial_memory(state), **zeros, "last_dt": 0.0}

    def signals(self, memory: Memory) -> dict[str, Array]:
        return {**super().signals(memory), "external_torque": memory["external_torque"]}

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        model, q, qd, rest = self.robot.model, state.q, state.qd, np.zeros(self.robot.dof)
        momentum = jvp(lambda qdd: frictionless_torque(model, q, rest, qdd), [rest], [qd])
        (coriolis,) = vjp(lambda qd: frictionless_torque(model, q, qd, rest), [qd], 0.5 * qd)  # Cᵀ qd
        weight = gravity_torque(model, q)
        drift = coriolis - weight if self.gravity else coriolis
        friction = friction_compensation(model.drives, qd, weight) if self.friction else rest

        # The last period's impulses: the drift's by the trapezoid rule, and friction's at the speed reached,
        # which is right for stiff damping too. Before the first period, last_dt is 0 and nothing is learnt.
        last_dt, estimate = memory["last_dt"], memory["external_torque"]
        surplus = momentum - memory["expected_momentum"] - (0.5 * drift - friction) * last_dt
        share = 1.0 - exp(-last_dt * self.cutoff)
        estimate = estimate + share * (surplus / (last_dt + 1e-12) - estimate)

        tau, inner = self.law.command(memory["law"], state, ref, dt)
        if self.compensate:
            tau = tau - estimate
        expected = momentum + (clip(tau, -model.limits.effort, model.limits.effort) + 0.5 * drift) * dt
        return tau, {"law": inner, "external_torque": estimate, "expected_momentum": expected, "last_dt": dt}

    def _complete_gains(self, **given: Array) -> dict[str, Gains]:
        return {"cutoff": self._frequency(_BANDWIDTHS[self.compensate])}
