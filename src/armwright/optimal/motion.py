"""The result of an optimal control problem, and why it is what it is."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from armwright.errors import InputError
from armwright.findings import Finding
from armwright.optimal.solver import Outcome
from armwright.robot.robot import Robot
from armwright.values import Array, in_row

_NEARLY_MET = 1e-2  # a gap at which a plan's cost already says how good it will be
_REASONS = {
    Outcome.CONVERGED: "converged",
    Outcome.UNFINISHED: "ran out of iterations: give more, or this result as the guess",
    Outcome.INFEASIBLE: "found no motion within the bounds: give more time, looser bounds or another guess",
    Outcome.STALLED: "found no step that lowers the cost: a function may have a jump or a kink here",
    Outcome.COLLIDES: "found a motion that is not proved free between its steps: use a smaller dt",
}


class Attempt(NamedTuple):
    """What the kernel gives, perhaps with batch axes."""

    plan: Array  # (steps + 1, 3 dof): q, qd, qdd
    found: Array  # (steps + 1, dof + bounds): tau, then the multipliers
    policies: Array  # (steps, dof, 2 dof + 1)
    summary: Array  # cost, iterations, outcome, penalty, the worst gap

    @property
    def outcome(self) -> Array:
        return self.summary[..., 2]

    @property
    def converged(self) -> Any:
        return self.outcome == Outcome.CONVERGED.value  # NumPy is slow to compare with an enum's member

    def rank(self) -> tuple[bool, float, float]:
        """The better of two comes first."""
        cost, _, outcome, _, worst = self.summary.tolist()
        return outcome != Outcome.CONVERGED, max(worst, _NEARLY_MET), cost

    def warm_start(self) -> Array:
        """Rows of qdd and the multipliers. The end has no qdd, and the penalty stands in its place."""
        dof, start = self.policies.shape[-2], self.found.copy()
        start[..., :dof] = self.plan[..., 2 * dof :]
        start[..., -1, 0] = self.summary[..., 3]
        failed = self.outcome == Outcome.INFEASIBLE  # its multipliers grow without end
        start[failed, :, dof:] = start[failed, -1, 0] = 0.0
        return start


@dataclass(frozen=True, eq=False, repr=False)
class OptimalMotion:
    """`tau[k]` is held from `t[k]` to `t[k + 1]`. A batch's axes lead each field but `t`."""

    t: Array  # (steps + 1,)
    q: Array  # (steps + 1, dof)
    qd: Array  # (steps + 1, dof)
    qdd: Array  # (steps, dof)
    tau: Array  # (steps, dof)
    cost: Any
    converged: Any  # it is a local minimum, within every bound that was asked for
    iterations: Any  # of the solve that gave it
    robot: Robot
    _limits: tuple[str, ...]
    _attempt: Attempt

    @functools.cached_property
    def feedback(self) -> Array:
        """K, (steps, dof, 2 dof): near the motion, the torque is tau[k] + K[k] (q - q[k], qd - qd[k])."""
        by = self.robot.inverse_dynamics_derivatives(self.q[..., :-1, :], self.qd[..., :-1, :], self.qdd)
        return np.concatenate([by.dq, by.dqd], axis=-1) + by.dqdd @ self._attempt.policies[..., :-1]

    @functools.cached_property
    def findings(self) -> tuple[Finding, ...]:
        """Why it did not converge, and each kind of the robot's limits that it passes, asked for or not."""
        return tuple(x for row in np.ndindex(np.shape(self.cost)) for x in self._findings(row))

    def _findings(self, row: tuple[int, ...]) -> Iterator[Finding]:
        _, _, outcome, _, worst = self._attempt.summary[row]
        if outcome != Outcome.CONVERGED:
            missed = f" A bound is missed by up to {worst:.2g}." if outcome == Outcome.INFEASIBLE else ""
            message = f"The solver{in_row(row)} {_REASONS[Outcome(outcome)]}.{missed}"
            yield Finding("error", Outcome(outcome).name.lower(), self.robot.name, message)
        limits = self.robot.limits
        for kind, values, lower, upper in [
            ("effort", self.tau[row], -limits.effort, limits.effort),
            ("position", self.q[row], limits.lower, limits.upper),
            ("velocity", self.qd[row], -limits.velocity, limits.velocity),
        ]:
            beyond = values - np.clip(values, lower, upper)
            if beyond.any():
                step, joint = np.unravel_index(np.abs(beyond).argmax(), beyond.shape)
                name, value = self.robot.joint_names[joint], values[step, joint]
                remedy = "" if kind in self._limits else f' To keep to it, add "{kind}" to limits.'
                message = (
                    f"The {kind} of joint {name!r} is {value:.4g} at {self.t[step]:g} s{in_row(row)}, past "
                    f"its limit of {value - beyond[step, joint]:.4g}.{remedy}"
                )
                yield Finding("warning", kind, name, message)

    def __repr__(self) -> str:
        if np.ndim(self.cost):
            return f"<OptimalMotion: {np.sum(self.converged)} of {np.size(self.converged)} converged>"
        verdict = "converged" if self.converged else "NOT converged"
        head = f"<OptimalMotion: {verdict} at cost {self.cost:.6g}, after {self.iterations} iterations>"
        return "\n".join([head, *map(str, self.findings)])


def motion_of(robot: Robot, dt: float, limits: tuple[str, ...], attempt: Attempt) -> OptimalMotion:
    n, plan, summary = robot.dof, attempt.plan, attempt.summary
    numbers = summary[..., 0], attempt.converged, summary[..., 1].astype(int)
    arrays = plan[..., :n], plan[..., n : 2 * n], plan[..., :-1, 2 * n :], attempt.found[..., :-1, :n]
    q, qd, qdd, tau = (x.copy() for x in arrays)
    cost, converged, iterations = (x if x.ndim else x.item() for x in numbers)
    t = dt * np.arange(plan.shape[-2])
    return OptimalMotion(t, q, qd, qdd, tau, cost, converged, iterations, robot, limits, attempt)


def start_from(motion: OptimalMotion, shape: tuple[int, ...]) -> Array:
    """For a problem whose start has this shape. One with other bounds takes only the accelerations."""
    start, dof = motion._attempt.warm_start(), motion.robot.dof  # noqa: SLF001
    if start.shape[-2:] == shape:
        return start
    if len(motion.t) != shape[0] or dof > shape[1]:
        raise InputError(f"The guess has {len(motion.t) - 1} steps of {dof} joints, unlike this problem.")
    padding = [(0, 0)] * (start.ndim - 2) + [(0, 1), (0, shape[1] - dof)]
    return np.pad(motion.qdd, padding)
