"""Collects a target's distinct solutions, from seeds that are nearly right and from starts that are not."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from armwright.ik.candidate import REFINE, SAME, SAME_BY_SEARCH, Candidate
from armwright.ik.descent import DAMPED, descend
from armwright.ik.goal import Goal
from armwright.ik.lanes import Lanes
from armwright.ik.search import attempt
from armwright.numerics.least_squares import factorise_damped
from armwright.trace import (
    Scalar,
    equal,
    less,
    local_table,
    logical_and,
    logical_not,
    maximum,
    minimum,
    row,
    scan,
    set_row,
    sqrt,
    where,
)
from armwright.values import Array

MOST_FOUND = 16  # the most solutions that six joints can have
SINGULAR = 1e-5  # of a Jacobian whose numbers are near 1; below it, a solution may not be alone
_BLURRED = 2e-7  # and below this, rounding leaves its place in doubt
_NEARLY_SINGULAR = 1e-3
_CHECKS = 8.0  # starts; an empty list gets four times as many
_CLEAR_MISS = 30.0  # times the mismatch
_ROUNDED = 10.0  # times the tolerance
_EXACT = 1e-10  # m and rad
_ASTRAY = 1e-2  # rad; a root that is polished so far may have become another
_POLISH = replace(DAMPED, memory=1e-6, iterations=40)  # only undamped steps tell two close roots apart
# The quality of a seed. A root must lead to a solution of its own, an approximate one may, and a near miss
# does so only at a singularity.
ROOT, APPROXIMATE, NEAR_MISS, USELESS = 2.0, 1.0, 0.0, -1.0


class Seeds(NamedTuple):
    table: Any  # rows of joint positions, each followed by its quality
    rows: Scalar
    complete: Scalar  # they lead to every solution
    mismatch: Scalar  # how far the arm and target that they solve are from the real ones


def appended(table: Any, count: Scalar, value: Any, condition: Scalar) -> Scalar:
    """The count of a table's rows, after `value` is added if the condition holds. Keep one row spare."""
    set_row(table, count, value)
    return count + where(condition, 1.0, 0.0)


class Collection:
    """Solutions within limits, each on the turn nearest `start`."""

    def __init__(self, goal: Goal, start: Array, lanes: Lanes) -> None:
        self._goal, self._start, self._lanes = goal, start, lanes
        self._table = local_table(MOST_FOUND + 1, len(start))
        self._count: Scalar = 0.0
        self._least_sigma: Scalar = 1.0  # of the solutions' Jacobians
        self.complete: Scalar = False

    def rows(self) -> tuple[Array, list[Scalar]]:
        """And which of them are valid."""
        return np.array(self._table)[:MOST_FOUND], [less(float(i), self._count) for i in range(MOST_FOUND)]

    def polish(self, seeds: Seeds) -> None:
        """Adds what the seeds lead to. If they are complete, so is the list when each does as expected."""

        def polished(number: Scalar) -> Array:
            *seed, quality = row(seeds.table, number)
            steps = where(less(number, seeds.rows), _POLISH.iterations, 0.0)
            candidate, sound, sigma = self._polished(np.array(seed), quality, steps, seeds.mismatch)
            return np.array([*candidate.packed(), quality, where(sound, 1.0, 0.0), sigma])

        def add(state: tuple[Scalar, ...], _: Scalar, tried: Array) -> tuple[Scalar, ...]:
            (count, complete, doubts, least), (quality, sound, sigma) = state, tried[-3:]
            more = self._add(count, candidate := Candidate.unpacked(tried[:-3]))
            expected = where(less(count, more), less(NEAR_MISS, quality), less(candidate.met * quality, ROOT))
            complete = complete & expected & less(0.0, sound) & less(more, MOST_FOUND + 0.5)
            return more, complete, doubts + candidate.doubtful, minimum(least, sigma)

        self._count, complete, doubts, self._least_sigma = self._lanes.fold(
            seeds.rows, polished, add, (0.0, seeds.complete, 0.0, 1.0)
        )
        # "No solution" is not said while one may lie on a limit.
        self.complete = less(0.0, complete) & (less(0.0, self._count) | equal(doubts, 0.0))

    def _polished(
        self, seed: Array, quality: Scalar, steps: Scalar, mismatch: Scalar
    ) -> tuple[Candidate, Scalar, Scalar]:
        """And whether it is sure to stand for one solution, or for none; and σ, or 1 for a miss.

        A solution survives the mismatch if its least singular value σ is above the mismatch's square root
        (Kantorovich), and none arises from a miss that is far greater than the mismatch.
        """
        goal, chain = self._goal, self._goal.chain
        exact = replace(goal, settings=goal.settings._replace(tolerance=_EXACT, rotation_tolerance=_EXACT))
        x = descend(exact, seed, steps, method=_POLISH, limited=False, refine=1e-4).x
        error, jacobian = goal.linearised(x)
        met, root, gap = goal.is_met(error), equal(quality, ROOT), goal.balanced * error
        sigma = _least_singular_value(goal.balanced[:, None] * jacobian)
        alone = less(maximum(SINGULAR, sqrt(mismatch)), sigma) & (~root | chain.is_within(x - seed, _ASTRAY))
        sound = where(met, alone, ~root & less(_CLEAR_MISS * mismatch, sqrt(gap @ gap)))

        # Within limits, the error is at least σ times the distance past them.
        past = x - chain.nearest_turn(x, self._start)
        hopeful = met & chain.is_within(past, _ROUNDED * goal.settings.rotation_tolerance / sigma)
        radius = where(equal(quality, NEAR_MISS) | less(sigma, _BLURRED), SAME_BY_SEARCH, SAME)
        own = Candidate.placed(goal, x, self._start, radius, hopeful).fitted(goal, self._start)
        another_root = met & ~chain.is_within(own.x - x, 10 * SAME) & exact.is_met(goal.error(own.x))
        own = own._replace(met=where(another_root, 0.0, own.met), doubtful=where(hopeful, own.doubtful, 0.0))
        return own, sound, where(met, sigma, 1.0)

    def search(self) -> None:
        """Adds what the start and the restarts lead to.

        A list that seems complete stays so if they add nothing. It may lack a continuum of solutions, or one
        near a continuum, whose homotopy path seemed to run off. Away from singularities a few starts do.
        """
        goal, own = self._goal, self._goal.chain.admitted(self._start)

        def attempted(number: Scalar) -> Array:
            x = attempt(goal, own, number, DAMPED, refine=REFINE).x
            return Candidate.placed(goal, x, self._start, SAME_BY_SEARCH).packed()

        def add(count: Scalar, _: Scalar, tried: Array) -> Scalar:
            return self._add(count, Candidate.unpacked(tried))

        trusted = logical_and(self.complete, less(_NEARLY_SINGULAR, self._least_sigma))
        few = where(less(0.0, self._count), _CHECKS, 4 * _CHECKS)
        tries = minimum(goal.settings.restarts + 1.0, where(trusted, few, np.inf))
        # A full list makes room for the start's own solution.
        count = where(self.complete, self._count, minimum(self._count, MOST_FOUND - 1.0))
        self._count = self._lanes.fold(tries, attempted, add, count, lambda n: less(MOST_FOUND - 0.5, n))
        self.complete = logical_and(self.complete, equal(self._count, count))

    def _add(self, count: Scalar, candidate: Candidate) -> Scalar:
        x, valid = candidate.x, less(0.0, candidate.met)

        def compare(_: Scalar, i: Scalar) -> tuple[Scalar, None, Scalar]:
            repeats = self._goal.chain.is_within(x - row(self._table, i), candidate.radius)
            return logical_not(repeats), None, repeats

        return appended(self._table, count, x, scan(compare, valid, where(valid, count, 0.0))[0])


def _least_singular_value(jacobian: Array) -> Scalar:
    """Or a little less: (Σ 1/σ²)^(-1/2)."""
    factors = factorise_damped(jacobian.T @ jacobian, 0.25 * _BLURRED**2)
    return 1.0 / sqrt(abs(sum(factors.solve(unit) @ unit for unit in np.eye(jacobian.shape[1]))))
