"""Gauss-Newton on the augmented Lagrangian of an optimal control problem, as traced code.

The unknowns are the joints' accelerations, and the torques follow by inverse dynamics. So every iterate is a
motion that its torques produce, no rollout can diverge, and all knots can be evaluated side by side.

A bound lower <= c <= upper, with the multiplier λ and the penalty ρ, is one more residual:

    √ρ (s - clip(s, lower, upper)),  where s = c + λ / ρ

An iteration linearises, sweeps for the step, and searches along it. Once the sum of squares is nearly least,
λ becomes ρ (s - clip(s)), and ρ grows if the bounds are met too slowly.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, Protocol

import numpy as np

from armwright.optimal.arm import Bounds
from armwright.optimal.knots import Knots, store
from armwright.optimal.obstacles import Intrusion
from armwright.optimal.riccati import Step, step_back, symmetric, upper
from armwright.trace import (
    Scalar,
    all_of,
    clip,
    equal,
    is_present,
    less,
    less_equal,
    local_table,
    logical_and,
    logical_not,
    logical_or,
    maximum,
    minimum,
    row,
    scan,
    set_row,
    where,
)
from armwright.trace.derivatives import Linearisation
from armwright.values import Array

# A step is taken if it gains between these shares of what its slope promises (Goldstein). A parabola's least
# gains 1/2. The upper share takes a step past the kink where a bound becomes active, so the next one sees it.
_LEAST_GAIN, _MOST_GAIN = 0.25, 0.7
_LONGEST_STEP = 8.0  # in Gauss-Newton steps
_ROUNDING = 1e-13  # of a sum of squares
_LEAST_DAMPING = 1e-13  # of the diagonal of a knot's Hessian in qdd; it grows only after a step has failed
_NEARLY_LEAST = 0.01  # multipliers are updated once steps can gain only this share of what the gaps cost
_SLOW, _GROWTH = 0.25, 5.0  # the penalty grows unless the worst gap falls to this share between two updates
_MOST_PENALTY = 1e12  # over the cost; bounds that are still not met cannot be, near this plan


class Terms(NamedTuple):
    """What a knot costs, and what is bounded there."""

    residuals: Array
    bounds: Bounds


class Problem(Protocol):
    """Minimise Σ dt/2 |residuals|² over the knots, plus ½ |residuals|² at the end, within the bounds."""

    def step(self, knot: Scalar) -> Step: ...
    def torque(self, knot: Scalar, z: Array) -> Array: ...
    def running(self, knot: Scalar, z: Array, tau: Array) -> Terms: ...
    def terminal(self, x: Array) -> Terms: ...
    def intrusion(self, q: Array, *, slopes: bool) -> Intrusion | None: ...


class Outcome(IntEnum):
    UNFINISHED = 0
    CONVERGED = 1
    INFEASIBLE = 2
    STALLED = 3
    NOT_FINITE = 4
    COLLIDES = 5  # which only a proof can tell, after the solve


class Settings(NamedTuple):
    iterations: Scalar
    tolerance: Scalar  # of the cost: the share that one more step may still promise
    slack: Scalar  # by which a bounded value may miss
    penalty: Scalar  # to start from; 0 to have one chosen
    trials: int = 24  # of a line search


class Trial(NamedTuple):
    """A plan, as the line search sees it."""

    merit: Scalar  # the cost, with the bounds' residuals
    cost: Scalar
    gaps: Scalar  # Σ dt/2 gap², where a gap is how far a value is from meeting its bound and its multiplier
    worst: Scalar  # the largest gap


@dataclass(frozen=True)
class Progress:
    """What one iteration hands to the next."""

    trial: Trial
    end_multipliers: Array
    penalty: Scalar
    last_penalty: Scalar = 0.0  # by which the multipliers are to be updated; 0 if they are not
    last_worst: Scalar = np.inf  # at the last update
    damping: Scalar = _LEAST_DAMPING
    first_merit: Scalar = 0.0
    iterations: Scalar = 0.0
    outcome: Scalar = 0.0


class Solver:
    """One solve, inside a trace. Its tables hold the result."""

    def __init__(
        self, problem: Problem, knots: Knots, x0: Array, guess: Callable[[Scalar, Array], Array]
    ) -> None:
        """`guess(knot, x)` gives the first accelerations, from the state that those before have led to."""
        self.problem, self.knots = problem, knots
        n = self.dof = len(x0) // 2
        self.bounds = len(problem.running(x0[0], np.append(x0, x0[:n]), x0[:n]).bounds.values)  # at each knot
        self.plan = local_table(knots.count + 1, 3 * n, cleared=False)  # z; the last row's qdd is 0
        self.policies = local_table(knots.count, (n, 2 * n + 1), cleared=False)
        self.multipliers, self.torques = knots.table(self.bounds), knots.table(n)
        self._direction = local_table(knots.count + 1, 3 * n, cleared=False)
        self._roll_out(self.plan, x0, guess)

    def solve(
        self, settings: Settings, multipliers: Callable[[Scalar], Array], end_multipliers: Array
    ) -> Progress:
        """From these multipliers, of each knot and of the end."""

        def start(group: Scalar, knot: Scalar) -> tuple[list[Scalar], Scalar]:
            store(self.multipliers, group, multipliers(knot))
            return [], 0.0

        def iterate(progress: Progress, _: Scalar) -> tuple[Progress, None, Scalar]:
            progress = self._iterate(progress, settings)
            return progress, None, less(0.0, progress.outcome)

        self.knots.each(start)
        first = Progress(Trial(0.0, 0.0, 0.0, 0.0), end_multipliers, settings.penalty)
        return scan(iterate, first, settings.iterations)[0]

    def _iterate(self, p: Progress, settings: Settings) -> Progress:
        penalty = maximum(p.penalty, 1e-30)
        stages, end, end_multipliers, merit = self._linearise(p, penalty)
        first_merit = where(less(0.0, p.iterations), p.first_merit, merit)
        scale = merit + 1e-12 * first_merit + 1e-20
        curvature = self.problem.step(0.0).dt * end.diagonal()[:-1].sum()  # whose rounding each knot inherits
        slope = self._sweep(stages, end, p.damping, 1e-14 * scale + p.damping * curvature)
        size, trial = self._search(merit, slope, end_multipliers, penalty, settings.trials)
        damping = where(less(0.0, size), maximum(0.1 * p.damping, _LEAST_DAMPING), 1e3 * p.damping)

        # What a further step could gain: after a whole step, about as much as the quadratic was wrong by.
        promised, gained = 0.5 * slope, merit - trial.merit
        left = where(equal(size, 1.0), abs(gained - promised) + 0.01 * promised, promised)
        least, met = (
            less_equal(abs(promised), settings.tolerance * scale),
            less_equal(trial.worst, settings.slack),
        )
        update = logical_and(
            logical_or(least, less(left, _NEARLY_LEAST * penalty * trial.gaps)), logical_not(met)
        )
        slow = logical_and(update, less(_SLOW * p.last_worst, trial.worst))
        usual = trial.cost + 1e-6  # a gap of 1 for a second then costs half as much as all else
        grown = where(less(0.0, p.penalty), where(slow, _GROWTH, 1.0) * penalty, usual)

        outcome: Scalar = float(Outcome.UNFINISHED)
        for found, condition in [
            (Outcome.STALLED, less(1.0, damping)),
            (Outcome.INFEASIBLE, logical_and(slow, less(_MOST_PENALTY * usual, penalty))),
            (Outcome.CONVERGED, all_of([least, met, less(p.damping, 1e-6)])),
            (Outcome.NOT_FINITE, logical_not(less(merit, np.inf))),
        ]:
            outcome = where(condition, float(found), outcome)
        return Progress(
            trial,
            end_multipliers,
            grown,
            where(update, p.penalty, 0.0),
            where(update, trial.worst, p.last_worst),
            damping,
            first_merit,
            p.iterations + 1.0,
            outcome,
        )

    def _linearise(
        self, p: Progress, penalty: Scalar
    ) -> tuple[Callable[[Scalar], Array], Array, Array, Scalar]:
        """The quadratic of each knot and that of the end; the end's multipliers; and the merit."""
        problem, knots, n = self.problem, self.knots, self.dof
        table = knots.table((3 * n + 1) * (3 * n + 2) // 2)

        def visit(group: Scalar, knot: Scalar) -> tuple[list[Scalar], Scalar]:
            z, dt = row(self.plan, knot), (step := problem.step(knot)).dt
            torque = Linearisation(lambda z: problem.torque(knot, z), z)
            terms = Linearisation(lambda y: problem.running(knot, y[:-n], y[-n:]), np.append(z, torque.value))
            multipliers = updated(terms.value, row(self.multipliers, group)[: self.bounds], p.last_penalty)
            store(self.multipliers, group, multipliers)
            # The quadratic in (δz, δtau, 1) is sparse. Then δtau = ∂tau/∂z δz.
            chain = np.insert(np.eye(3 * n + 1, dtype=object), [3 * n] * n, 0.0, axis=0)
            chain[3 * n : 4 * n, :-1] = [torque.pull(unit)[0] for unit in np.eye(n)]
            quadratic = _quadratic(terms, 4 * n, multipliers, penalty, dt, dt)
            quadratic = _product(chain.T, _product(quadratic, chain))
            if found := problem.intrusion(step.after(z)[:n], slopes=True):
                in_state = np.insert(np.insert(found.quadratic, [n] * n, 0.0, 0), [n] * n, 0.0, 1)
                quadratic = quadratic + step.before(dt * penalty * in_state)
            set_row(table, group, upper(quadratic))
            return [0.5 * quadratic[-1, -1]], 0.0

        (merit,), _ = knots.each(visit, 1)
        terms = Linearisation(problem.terminal, row(self.plan, knots.count)[: 2 * n])
        multipliers = updated(terms.value, p.end_multipliers, p.last_penalty)
        end = _quadratic(terms, 2 * n, multipliers, penalty, 1.0, problem.step(knots.count - 1.0).dt)
        return lambda knot: symmetric(knots.read(table, knot)), end, multipliers, merit + 0.5 * end[-1, -1]

    def _sweep(self, stages: Callable[[Scalar], Array], end: Array, damping: Scalar, floor: Scalar) -> Scalar:
        """Finds the policies and the direction. Gives the rate at which the merit falls along it."""

        def backward(to_go: Array, i: Scalar) -> tuple[Array, None, bool]:
            knot = self.knots.count - 1.0 - i
            step, stage = self.problem.step(knot), stages(knot)
            stage[-1, -1] = 0.0
            before, policy = step_back(
                stage, symmetric(to_go), step, damping, floor * step.dt, self.knots.lanes
            )
            set_row(self.policies, knot, policy)
            return upper(before), None, False

        def follow(knot: Scalar, x: Array) -> Array:
            return np.asarray(row(self.policies, knot)) @ np.append(x, 1.0)

        slope = -scan(backward, np.append(upper(end)[:-1], 0.0), self.knots.count)[0][-1]
        self._roll_out(self._direction, np.zeros(2 * self.dof), follow)
        return slope

    def _search(
        self, merit: Scalar, slope: Scalar, multipliers: Array, penalty: Scalar, trials: int
    ) -> tuple[Scalar, Trial]:
        """Moves the plan by a share of the direction that lowers the merit enough, or else by none."""

        def moved(knot: Scalar, size: Scalar) -> Array:
            z = row(self.plan, knot)
            return where(less(0.0, size), z + size * row(self._direction, knot), z)

        def attempt(carried: tuple[Array, Trial], number: Scalar) -> tuple[tuple[Array, Trial], None, Scalar]:
            (short, size, long), last = carried[0], less_equal(trials, number)
            size = where(last, short, size)
            trial = self._evaluate(lambda knot: moved(knot, size), multipliers, penalty)
            gained, linear, noise = merit - trial.merit, size * slope, _ROUNDING * merit
            too_long = logical_not(less_equal(_LEAST_GAIN * linear - noise, gained))
            too_short = logical_and(less(_MOST_GAIN * linear + noise, gained), less(size, _LONGEST_STEP))
            done = logical_or(
                logical_or(last, equal(size, 0.0)), logical_not(logical_or(too_long, too_short))
            )
            short, long = where(too_short, size, short), where(too_long, size, long)
            best = 0.5 * linear / (linear - gained)  # the least of a parabola, as a share of `size`
            shorter = size * where(less(0.1, best), minimum(best, 0.7), 0.1)
            following = where(less(0.0, short), minimum(0.5 * (short + long), 3.0 * short), shorter)
            return (np.array([short, where(done, size, following), long]), trial), None, done

        def move(_: None, knot: Scalar) -> tuple[None, None, bool]:
            set_row(self.plan, knot, moved(knot, size))
            return None, None, False

        first = where(logical_and(less(-_ROUNDING * merit, slope), less(slope, np.inf)), 1.0, 0.0)
        (_, size, _), trial = scan(
            attempt, (np.array([0.0, first, np.inf]), Trial(0.0, 0.0, 0.0, 0.0)), trials + 1
        )[0]
        scan(move, None, self.knots.count + 1)
        return size, trial

    def _evaluate(self, plan: Callable[[Scalar], Array], end_multipliers: Array, penalty: Scalar) -> Trial:
        problem, knots = self.problem, self.knots

        def visit(group: Scalar, knot: Scalar) -> tuple[list[Scalar], Scalar]:
            z, dt = plan(knot), problem.step(knot).dt
            set_row(self.torques, group, tau := problem.torque(knot, z))
            multipliers = row(self.multipliers, group)[: self.bounds]
            merit, cost, gaps, worst = _trial(problem.running(knot, z, tau), multipliers, penalty, dt, dt)
            if found := problem.intrusion(problem.step(knot).after(z)[: self.dof], slopes=False):
                merit += 0.5 * dt * penalty * found.quadratic.item()
                gaps, worst = gaps + 0.5 * dt * found.excess, maximum(worst, found.worst)
            return [merit, cost, gaps], worst

        sums, worst = knots.each(visit, 3)
        terms = problem.terminal(plan(knots.count)[: 2 * self.dof])
        end = _trial(terms, end_multipliers, penalty, 1.0, problem.step(knots.count - 1.0).dt)
        merit, cost, gaps = sums + np.array(end[:3])
        return Trial(merit, cost, gaps, maximum(worst, end.worst))

    def _roll_out(self, table: Any, x0: Array, acceleration: Callable[[Scalar, Array], Array]) -> None:
        def step(x: Array, knot: Scalar) -> tuple[Array, None, bool]:
            set_row(table, knot, z := np.append(x, acceleration(knot, x)))
            return self.problem.step(knot).after(z), None, False

        set_row(table, self.knots.count, np.append(scan(step, x0, self.knots.count)[0], np.zeros(self.dof)))


def _excess(terms: Terms, multipliers: Array, penalty: Scalar) -> Array:
    shifted = terms.bounds.values + multipliers * (1.0 / penalty)
    return shifted - clip(shifted, terms.bounds.lower, terms.bounds.upper)


def updated(terms: Terms, multipliers: Array, penalty: Scalar) -> Array:
    """As they are, if the penalty is 0."""
    return where(less(0.0, penalty), penalty * _excess(terms, multipliers, penalty), multipliers)


def _trial(terms: Terms, multipliers: Array, penalty: Scalar, weight: Scalar, dt: Scalar) -> Trial:
    excess = _excess(terms, multipliers, penalty)
    gaps = excess - multipliers * (1.0 / penalty)
    cost, worst = 0.5 * weight * np.sum(terms.residuals**2), 0.0
    for gap in gaps:
        worst = maximum(abs(gap), worst)
    return Trial(cost + 0.5 * dt * penalty * np.sum(excess**2), cost, 0.5 * dt * np.sum(gaps**2), worst)


def _quadratic(
    linear: Linearisation, size: int, multipliers: Array, penalty: Scalar, weight: Scalar, dt: Scalar
) -> Array:
    """[J r]ᵀ W [J r], over the residuals and the bounds that are active."""
    terms: Terms = linear.value
    excess = _excess(terms, multipliers, penalty)
    active = logical_or(logical_not(equal(excess, 0.0)), equal(terms.bounds.lower, terms.bounds.upper))
    weights = np.append(np.full(len(terms.residuals), weight), where(active, dt * penalty, 0.0))
    columns = [np.append(x.residuals, x.bounds.values) for x in map(linear.push, np.eye(size))]
    rows = np.array([*columns, np.append(terms.residuals, excess)], dtype=object)
    return symmetric(upper(_product(rows * weights, rows.T)))


def _product(a: Array, b: Array) -> Array:
    """a @ b, without a look at the constant zeros, which are most of each."""
    result = np.zeros((len(a), b.shape[1]), dtype=object)
    for column, line in zip(a.T, b, strict=True):
        i, j = np.flatnonzero(is_present(column)), np.flatnonzero(is_present(line))
        result[np.ix_(i, j)] += np.outer(column[i], line[j])
    return result
