"""An estimate of the external torque, from the generalised momentum."""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from armwright.control.controller import Controller, Gains, Memory, Resolved, State, gain
from armwright.control.default_gains import stable_frequency
from armwright.control.wrapper import Wrapper
from armwright.mechanics.dynamics import frictionless_torque, gravity_torque
from armwright.mechanics.friction import friction_compensation
from armwright.model.model import Model
from armwright.robot.robot import Robot
from armwright.trace import Scalar, clip, exp
from armwright.trace.derivatives import jvp, vjp
from armwright.trajectory import Reference
from armwright.values import Array, as_flag

_WATCHED, _FED_BACK = 4.0, 1.0  # the default cut-off, in bandwidths, by the use of the estimate


class Momentum(NamedTuple):
    """p = M qd at one step, and what changes it besides the torque that is sent."""

    value: Array
    drift: Array  # Cᵀ qd - g
    friction: Array
    external_torque: Array  # the estimate

    @staticmethod
    def first_memory(dof: int) -> Memory:
        return {"external_torque": np.zeros(dof), "expected_momentum": np.zeros(dof), "last_dt": 0.0}

    @staticmethod
    def observed(
        model: Model,
        memory: Memory,
        state: State,
        cutoff: Array,
        *,
        gravity: bool,
        friction: bool,
        sticking: Array | float = 0.0,
    ) -> "Momentum":
        """A torque within `sticking` of the estimate is taken for static friction, and is not learnt."""
        q, qd, rest = state.q, state.qd, np.zeros(model.dof)
        momentum = jvp(lambda qdd: frictionless_torque(model, q, rest, qdd), [rest], [qd])
        (coriolis,) = vjp(lambda qd: frictionless_torque(model, q, qd, rest), [qd], 0.5 * qd)  # Cᵀ qd
        weight = gravity_torque(model, q)
        drift = coriolis - weight if gravity else coriolis
        drag = friction_compensation(model.drives, qd, weight) if friction else rest

        # The last period's impulses: the drift's by the trapezoid rule, and friction's at the speed reached,
        # which is right for stiff damping too. Before the first period, last_dt is 0 and nothing is learnt.
        last_dt, estimate = memory["last_dt"], memory["external_torque"]
        surplus = momentum - memory["expected_momentum"] - (0.5 * drift - drag) * last_dt
        share, news = 1.0 - exp(-last_dt * cutoff), surplus / (last_dt + 1e-12) - estimate
        return Momentum(momentum, drift, drag, estimate + share * (news - clip(news, -sticking, sticking)))

    def memory(self, model: Model, tau: Array, dt: Scalar) -> Memory:
        """For the next step, if `tau` is sent."""
        expected = self.value + (clip(tau, -model.limits.effort, model.limits.effort) + 0.5 * self.drift) * dt
        return {"external_torque": self.external_torque, "expected_momentum": expected, "last_dt": dt}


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
            cutoff: Gains = None,
            compensate: bool = False,
        ) -> None: ...

    def initial_memory(self, state: State) -> Memory:
        return {"law": self.inner.initial_memory(state), **Momentum.first_memory(self.robot.dof)}

    def signals(self, memory: Memory) -> dict[str, Array]:
        return {**super().signals(memory), "external_torque": memory["external_torque"]}

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        model, cutoff, gravity = self.robot.model, self.value_of("cutoff"), self.value_of("gravity")
        momentum = Momentum.observed(model, memory, state, cutoff, gravity=gravity, friction=self.friction)
        tau, inner = self.inner.command(memory["law"], state, ref, dt)
        if self.compensate:
            tau = tau - momentum.external_torque
        return tau, {"law": inner, **momentum.memory(model, tau, dt)}

    def _resolve(self, given: dict[str, Array]) -> Resolved:
        defaults = super()._resolve(given).defaults
        multiple = _FED_BACK if as_flag("compensate", self.compensate) else _WATCHED
        cutoff, _ = stable_frequency(multiple * defaults["bandwidth"], defaults["period"])
        return Resolved({**defaults, "cutoff": cutoff})
