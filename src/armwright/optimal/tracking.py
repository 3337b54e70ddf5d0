"""The problem that `MPC` solves: the least correction of computed torque that keeps the limits.

Computed torque asks for qdd = qdd_ref + kd e' + kp e + u, with u = 0. By completing the square, ∫ |u|² is a
constant away from the LQR cost of the error that has these gains, over an endless horizon. So the problem
needs no weights and no terminal cost, and away from the limits its answer is u = 0.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from armwright.mechanics.braking import narrowed_range, widened
from armwright.model.model import Model
from armwright.optimal.arm import Bounds, is_unbounded, smooth_torque
from armwright.optimal.knots import Knots
from armwright.optimal.riccati import Step
from armwright.optimal.solver import Outcome, Settings, Solver, Terms, updated
from armwright.trace import (
    Scalar,
    clip,
    equal,
    less,
    local_table,
    logical_and,
    maximum,
    minimum,
    row,
    scan,
    set_row,
    where,
)
from armwright.values import Array

_PENALTY = 100.0  # on a bound, in the units of u. A stiffer one takes more iterations than a step has.
_KEPT = 0.98  # of the multipliers, from plan to plan; so they stay finite where the limits conflict
_TOLERANCE = 1e-6
_TRIALS = 6  # of a line search
_GAP = 1e-3, 2e-4  # rad, m: kept from a position limit
_MOST_PUSH = 2e-3, 4e-4  # rad, m: a joint further past a limit is pushed back no harder than from here


class Allowed(NamedTuple):
    """The limits that are planned for. An unknown one is a constant infinity, which needs no code."""

    lower: Array
    upper: Array
    velocity: Array
    effort: Array
    response: Scalar  # s: the time constant with which a joint closes in on a limit

    @staticmethod
    def of(model: Model, q: Array, beyond: Array, reserve: Scalar, response: Scalar) -> Allowed:
        limits, push = model.limits, model.by_kind(*_MOST_PUSH)
        lower, upper = widened(*planned_range(model), beyond)
        lower, upper = (
            _where_finite(lower, minimum(q + push, lower)),
            _where_finite(upper, maximum(q - push, upper)),
        )
        velocity, effort = (_where_finite(x, x * (1.0 - reserve)) for x in (limits.velocity, limits.effort))
        return Allowed(lower, upper, velocity, effort, response)

    def barriers(self, q: Array, qd: Array, qdd: Array, dt: Scalar = 0.0) -> list[Bounds]:
        """On velocity, then on position. Each value is qdd plus a function of the state.

        With the response time T, they keep qd + T qdd and q + 2 T qd + T² qdd within the limits, once qdd
        has been held for `dt`. So the distance to a limit decays no faster than without overshoot.
        """
        T = self.response
        parts = [
            (qd, -self.velocity, self.velocity, 1.0 / (dt + T)),
            (q + (dt + 2.0 * T) * qd, self.lower, self.upper, 1.0 / (dt * (0.5 * dt + 2.0 * T) + T * T)),
        ]
        return [Bounds(qdd + k * x, _where_finite(a, k * a), _where_finite(b, k * b)) for x, a, b, k in parts]


def planned_range(model: Model) -> tuple[Array, Array]:
    return narrowed_range(model.limits.soft_lower, model.limits.soft_upper, model.by_kind(*_GAP))


def _where_finite(limit: Array, value: Array) -> Array:
    return np.where(is_unbounded(limit), limit, value)


@dataclass(frozen=True, eq=False)
class _Tracking:
    model: Model
    allowed: Allowed
    inertia: Array
    durations: Array
    references: Array  # a row of z for each knot
    gains: Array  # rows of kp and kd

    def step(self, knot: Scalar) -> Step:
        return Step(row(self.durations, knot))

    def torque(self, knot: Scalar, z: Array) -> Array:
        return smooth_torque(self.model, *z.reshape(3, -1))

    def wanted(self, knot: Scalar, x: Array) -> Array:
        """Computed torque's qdd. A long step acts on the error near its end, or it would be unstable."""
        (q_ref, qd_ref, qdd_ref), (q, qd), (kp, kd) = (
            row(self.references, knot).reshape(3, -1),
            x.reshape(2, -1),
            self.gains,
        )
        lead = self.step(knot).dt - self.durations[0]
        return qdd_ref + (kp * (q_ref - q) + (kd + lead * kp) * (qd_ref - qd)) / (
            1.0 + lead * (kd + lead * kp)
        )

    def running(self, knot: Scalar, z: Array, tau: Array) -> Terms:
        (q, qd, qdd), effort = z.reshape(3, -1), self.allowed.effort / self.inertia
        parts = [
            *self.allowed.barriers(q, qd, qdd, self.step(knot).dt),
            Bounds(tau / self.inertia, -effort, effort),
        ]
        return Terms(qdd - self.wanted(knot, z[: 2 * len(q)]), Bounds.joined(Bounds.of(*x) for x in parts))

    def terminal(self, x: Array) -> Terms:
        return Terms(np.zeros(0), Bounds.joined([]))

    def intrusion(self, q: Array, *, slopes: bool) -> None:
        return None


def within_range(model: Model, beyond: Array, z: Array) -> Array:
    """Rows (q, qd, qdd) of a reference that stands at a position limit while the given one is beyond it."""
    ends = np.array([model.limits.soft_lower, model.limits.soft_upper])
    kept = clip(z[0], *widened(ends, np.isfinite(ends), beyond))
    return np.vstack([kept, where(equal(kept, z[0]), z[1:], 0.0)])


def _as_knots(model: Model, beyond: Array, samples: Array, durations: Array) -> Array:
    """From the reference now and after each step. A step has its mean qdd, unless that comes from a jump."""
    rows = []
    for k, (now, then) in enumerate(itertools.pairwise(samples)):
        mean = clip((then[1] - now[1]) / durations[k], minimum(now[2], then[2]), maximum(now[2], then[2]))
        rows.append(within_range(model, beyond, np.vstack([now[:2], mean if k else now[2]])).ravel())
    return np.array(rows)


def replan(
    model: Model,
    x: Array,
    beyond: Array,
    samples: Array,
    last: Array,
    gains: Array,
    durations: Array,
    inertia: Array,
    options: Array,
) -> tuple[Array, Array, Array, Scalar]:
    """The new plan, the slope of its first u by the state, its first qdd, and the iterations; or all 0.

    A plan has a row for each knot: u, then the multipliers, which are updated once for each plan. `options`
    are the reserve, the response time and the most iterations. `beyond` is each joint's allowed `excursion`.
    """
    (reserve, response, iterations), n, count = options, model.dof, len(durations)
    allowed = Allowed.of(model, x[:n], beyond, reserve, response)
    problem = _Tracking(
        model, allowed, inertia, durations, _as_knots(model, beyond, samples, durations), gains
    )
    # A first step has passed, which is that share of the way from each knot to the next.
    later = np.concatenate([last[1:], last[-1:]])
    shifted = last + (durations[0] / durations)[:, None] * (later - last)
    solver = Solver(
        problem, Knots(count), x, lambda knot, x: problem.wanted(knot, x) + row(shifted, knot)[:n]
    )
    settings = Settings(iterations, _TOLERANCE, np.inf, _PENALTY, _TRIALS)
    done = solver.solve(settings, lambda knot: _KEPT * row(shifted, knot)[n : n + solver.bounds], np.zeros(0))

    table = local_table(count, 4 * n, cleared=False)

    def keep(_: None, knot: Scalar) -> tuple[None, None, bool]:
        terms = problem.running(knot, row(solver.plan, knot), row(solver.torques, knot))
        new = updated(terms, row(solver.multipliers, knot)[: solver.bounds], _PENALTY)
        set_row(table, knot, np.concatenate([terms.residuals, new, np.zeros(3 * n - len(new))]))
        return None, None, False

    scan(keep, None, count)
    found = np.asarray(table)
    slope = np.asarray(row(solver.policies, 0))[:, :-1] + np.hstack([np.diag(gain) for gain in gains])
    finite = less(abs(found.sum() + slope.sum()), np.inf)
    good = logical_and(finite, less(done.outcome, float(Outcome.STALLED)))
    return tuple(
        where(good, each, 0.0) for each in (found, slope, row(solver.plan, 0)[2 * n :], done.iterations)
    )
