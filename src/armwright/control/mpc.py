"""Model-predictive control."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from armwright.control.computed_torque import ComputedTorque
from armwright.control.controller import Gains, Memory, Resolved, State, gain
from armwright.control.default_gains import MAX_OMEGA_DT, sampled_masses
from armwright.control.friction import settling_rate
from armwright.control.setpoint import as_rows
from armwright.errors import InputError
from armwright.mechanics.braking import excursion
from armwright.mechanics.dynamics import gravity_torque
from armwright.optimal.riccati import Step
from armwright.optimal.tracking import Allowed, planned_range, replan, within_range
from armwright.trace import Argument, Scalar, any_of, clip, less, maximum, minimum, when, where
from armwright.trajectory import Reference
from armwright.values import Array, as_number, as_positive, as_whole

_INTERVAL = 5e-3  # s
_WORK = 300  # iterations, times the square of the joints
_HORIZONS = 0.3, 1.0  # s
_ROUNDING = 1e-3  # rad/s² or m/s²: a smaller correction is none
_WHOLLY_CORRECTED = 1.0, 0.2  # rad/s², m/s²
_WHOLLY_TOO_FAST = 0.02  # of the velocity limit
_MOST_JOINTS = 12
_MOST_STEPS = 32  # their tables must fit the stack of exported C


@dataclass(frozen=True, eq=False)
class MPC(ComputedTorque):
    """Computed torque, corrected as little as keeps effort, velocity and position within their limits ahead.

    Every `interval` it plans the correction over `horizon`, in `steps` that grow longer, by at most
    `iterations` of the solver of `OptimalControl`. Between plans it uses the plan's feedback gains. If a
    solve fails, it is computed torque until the next. Its signals are "correction", in rad/s², and
    "iterations", which is 0 after a failure.
    """

    kp: Gains = gain()  # 1/s^2
    kd: Gains = gain()  # 1/s
    _: KW_ONLY
    ki: Gains = gain(optional=True)  # 1/s^3
    horizon: float | None = None  # s; by default 0.3, or up to 1 for an arm that is slow to stop
    steps: int = 12
    interval: float | None = None  # s; by default 5 ms, or the period if that is longer
    iterations: int | None = None  # by default 6 for seven joints, and up to 30 for fewer
    reserve: float = 0.02  # the share of the effort and velocity limits that plans leave for feedback

    @property
    def preview(self) -> Any:
        return np.cumsum(self.resolved.constants["durations"])

    def unconstrained(self) -> ComputedTorque:
        """The law that it is while no limit is near."""
        options: dict[str, Any] = {"period": self.period, "gravity": self.gravity, "friction": self.friction}
        options |= self.gains
        return ComputedTorque(self.robot, **options)

    def initial_memory(self, state: State) -> Memory:
        n = self.robot.dof
        plan = np.zeros((self.steps, 4 * n)), np.zeros((n, 2 * n)), np.zeros(n), 0.0
        own = {"plan": plan, "planned": np.zeros(2 * n), "wait": 0.0, "correction": np.zeros(n)}
        beyond = excursion(planned_range(self.robot.model)[0], state.q)
        return own | {"beyond": beyond, "inner": super().initial_memory(state)}

    def signals(self, memory: Memory) -> dict[str, Array]:
        return {"correction": memory["correction"], "iterations": memory["plan"][3]}

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        ref = self.setpoint(ref)
        model, constants, x = self.robot.model, self.resolved.constants, np.append(state.q, state.qd)
        gains, durations = np.array([self.gains["kp"], self.gains["kd"]]), constants["durations"]
        beyond = excursion(planned_range(model)[0], ref.q, memory["beyond"])

        def solve(before: Any) -> Any:
            (last, *_), _, _ = before
            samples = np.concatenate([as_rows(ref)[None], as_rows(ref.ahead)])
            options = np.array([self.reserve, constants["response"], constants["iterations"]])
            inputs = x, beyond, samples, last, gains, durations, constants["inertia"], options
            arguments = [Argument(name, np.shape(each)) for name, each in zip(_INPUTS, inputs, strict=True)]
            return self.robot.kernel(replan, arguments)(*inputs), x, durations[0]

        before = memory["plan"], memory["planned"], memory["wait"]
        plan, planned, wait = when(less(memory["wait"], 0.5 * dt), solve, before, hoist=False)
        rows, slope, planned_qdd, _ = plan

        # The reference may have jumped since the plan, so the limits of velocity and position are met again.
        q_ref, qd_ref, qdd_ref = within_range(model, beyond, as_rows(ref))
        wanted = qdd_ref + gains[0] * (q_ref - state.q) + gains[1] * (qd_ref - state.qd)
        qdd = wanted + rows[0, : len(wanted)] + np.asarray(slope) @ (x - planned)
        allowed = Allowed.of(model, state.q, beyond, self.reserve, constants["response"])
        for at_rest, lower, upper in allowed.barriers(state.q, state.qd, np.zeros(len(qdd))):
            qdd = clip(qdd, lower - at_rest, upper - at_rest)
        # Friction is compensated at the reference's velocity. As a joint is corrected, or that is too fast,
        # the reference gives way to the planned motion. That leaves qdd as it is.
        speed = abs(qd_ref + settling_rate(*gains) * (q_ref - state.q))
        too_fast = (speed * (1.0 / allowed.velocity) - 1.0) * (1.0 / _WHOLLY_TOO_FAST)
        share = minimum(maximum(abs(qdd - wanted) * (1.0 / model.by_kind(*_WHOLLY_CORRECTED)), too_fast), 1.0)
        coming = clip(state.qd + 0.5 * dt * qdd, -allowed.velocity, allowed.velocity)
        q_ref, qd_ref = q_ref + share * (state.q - q_ref), qd_ref + share * (coming - qd_ref)
        qdd_ref = qdd - gains[0] * (q_ref - state.q) - gains[1] * (qd_ref - state.qd)
        tau, inner = super().step(memory["inner"], state, Reference(q_ref, qd_ref, qdd_ref), dt)
        if inner is not None:  # an error that is planned is no disturbance, so the integral stands meanwhile
            corrected = any_of(less(_ROUNDING, abs(qdd - wanted)))
            inner = {"integral": where(corrected, memory["inner"]["integral"], inner["integral"])}
        held, effort = 0.0 if self.gravity else gravity_torque(model, state.q), model.limits.effort
        own = {"plan": plan, "planned": Step(dt).after(np.append(planned, planned_qdd)), "wait": wait - dt}
        own |= {"correction": qdd - wanted, "beyond": beyond, "inner": inner}
        return clip(tau + held, -effort, effort) - held, own

    def _resolve(self, given: dict[str, Array]) -> Resolved:
        if self.robot.dof > _MOST_JOINTS:
            raise InputError(
                f"MPC takes at most {_MOST_JOINTS} free joints, not {self.robot.dof}. Lock the others."
            )
        if not self.robot.limits.effort.all():
            raise InputError(
                "MPC needs a motor on each joint. OptimalControl plans and gives feedback without."
            )
        steps = as_whole("steps", self.steps, 2, _MOST_STEPS)
        iterations = (
            int(np.clip(_WORK // self.robot.dof**2, 4, 30)) if self.iterations is None else self.iterations
        )
        if not 0.0 <= as_number("reserve", self.reserve) < 1.0:
            raise InputError(f"reserve is a share of the limits, from 0 up to 1, not {self.reserve:g}.")
        interval = (
            max(_INTERVAL, self.period) if self.interval is None else as_positive("interval", self.interval)
        )
        found = super()._resolve(given)
        limits, inertias = self.robot.limits, sampled_masses(self.robot).diagonal(axis1=1, axis2=2)
        known = np.isfinite(limits.velocity)
        stopping = (limits.velocity * inertias.max(axis=0))[known] / limits.effort[known]
        horizon = np.clip(2.0 * stopping.max(initial=0.0), *_HORIZONS)  # gravity may take half of the torque
        horizon = horizon if self.horizon is None else as_positive("horizon", self.horizon)
        constants = {
            "durations": _growing(interval, horizon, steps),
            "iterations": float(as_whole("iterations", iterations, 1, 100)),
            "response": max(2.0 * interval, self.period / MAX_OMEGA_DT),
            "inertia": inertias.mean(axis=0),
        }
        return replace(found, constants={**found.constants, **constants})


_INPUTS = (
    "the state",
    "beyond",
    "the reference",
    "the last plan",
    "the gains",
    "durations",
    "inertia",
    "options",
)


def _growing(first: float, total: float, count: int) -> Array:
    """Durations that grow evenly from `first`, and add up to `total` or else are all `first`."""
    return np.linspace(first, max(first, 2.0 * total / count - first), count)
