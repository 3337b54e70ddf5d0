"""Collects a target's distinct solutions, from seeds that are nearly right and from starts that are not."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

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
    logical_not,
    minimum,
    row,
    scan,
    set_row,
    sqrt,
    where,
)
from armwright.values import Array

MOST_FOUND = 16  # the most solutions that six joints can have
SAME, _SAME_BY_SEARCH = 1e-6, 1e-3  # rad; branches that are closer than this are one
LIMIT_SLACK = 1e-6  # rad; rounding may put a solution so far past the limit that it lies on
SINGULAR = 1e-5  # of a Jacobian whose numbers are near 1; below it, a solution may not be alone
_BLURRED = 2e-7  # and below this, rounding leaves its place in doubt
_EXACT = 1e-10  # m and rad
_ASTRAY = 1e-2  # rad; a root that is polished so far may have become another
_REFINE = 1e-6  # of the tolerance
_POLISH = replace(DAMPED, memory=1e-6, iterations=40)  # only undamped steps tell two close roots apart
# The quality of a seed. A root must lead to a solution of its own, an approximate one may, and a near miss
# does so only at a singularity.
ROOT, APPROXIMATE, NEAR_MISS, USELESS = 2.0, 1.0, 0.0, -1.0


class Seeds(NamedTuple):
    table: Any  # rows of joint positions, each followed by its quality
    rows: Scalar
    complete: Scalar  # they lead to every solution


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
        self.complete: Scalar = False

    def rows(self) -> tuple[Array, list[Scalar]]:
        """And which of them are valid."""
        return np.array(self._table)[:MOST_FOUND], [less(float(i), self._count) for i in range(MOST_FOUND)]

    def polish(self, seeds: Seeds, mismatch: float) -> None:
        """Adds what the seeds lead to. They are for an arm that is `mismatch` from this one.

        Complete seeds give a complete list if each does what its quality says, and no solution is singular.
        A solution survives if its least singular value is above the mismatch's square root (Kantorovich).
        """
        goal, chain = self._goal, self._goal.chain
        exact = replace(goal, settings=goal.settings._replace(tolerance=_EXACT, rotation_tolerance=_EXACT))

        def polished(number: Scalar) -> Array:
            *seed, quality = row(seeds.table, number)
            steps = where(less(number, seeds.rows), _POLISH.iterations, 0.0)
            x = descend(exact, np.array(seed), steps, method=_POLISH, limited=False, refine=1e-4).x
            error, jacobian = goal.linearised(x)
            met, root = goal.is_met(error), equal(quality, ROOT)
            sigma = _least_singular_value(goal.balanced[:, None] * jacobian)
            regular = less(max(SINGULAR, mismatch**0.5), sigma)
            sound = where(root, met & regular & chain.is_within(x - seed, _ASTRAY), ~met | regular)
            same = where(equal(quality, NEAR_MISS) | less(sigma, _BLURRED), _SAME_BY_SEARCH, SAME)
            return np.array([*self._placed(x), same, quality, where(sound, 1.0, 0.0)])

        def add(state: tuple[Scalar, Scalar], _: Scalar, tried: Array) -> tuple[Scalar, Scalar]:
            (count, complete), (valid, same, quality, sound) = state, tried[-4:]
            more = self._add(count, tried[:-3], same)
            expected = where(less(count, more), less(NEAR_MISS, quality), less(valid * quality, ROOT))
            return more, complete & expected & less(0.0, sound) & less(more, MOST_FOUND + 0.5)

        self._count, complete = self._lanes.fold(seeds.rows, polished, add, (self._count, seeds.complete))
        self.complete = less(0.0, complete)

    def search(self) -> None:
        """Unless the list is complete, adds what the start and the restarts lead to."""
        goal, own = self._goal, self._goal.chain.admitted(self._start)

        def attempted(number: Scalar) -> Array:
            return self._placed(attempt(goal, own, number, DAMPED, refine=_REFINE).x)

        def add(count: Scalar, _: Scalar, tried: Array) -> Scalar:
            return self._add(count, tried, _SAME_BY_SEARCH)

        tries = where(self.complete, 0.0, goal.settings.restarts + 1.0)
        # A full list makes room for the start's own solution.
        count = where(self.complete, self._count, minimum(self._count, MOST_FOUND - 1.0))
        self._count = self._lanes.fold(tries, attempted, add, count, lambda n: less(MOST_FOUND - 0.5, n))

    def _placed(self, x: Array) -> Array:
        """Within limits, followed by 1 if it is then a solution."""
        x = self._goal.chain.nearest_turn(x, self._start, LIMIT_SLACK)
        return np.array([*x, where(self._goal.is_met(self._goal.error(x)), 1.0, 0.0)])

    def _add(self, count: Scalar, placed: Array, same: Scalar) -> Scalar:
        x, valid = placed[:-1], less(0.0, placed[-1])

        def compare(_: Scalar, i: Scalar) -> tuple[Scalar, None, Scalar]:
            repeats = self._goal.chain.is_within(x - row(self._table, i), same)
            return logical_not(repeats), None, repeats

        return appended(self._table, count, x, scan(compare, valid, where(valid, count, 0.0))[0])


def _least_singular_value(jacobian: Array) -> Scalar:
    """Or a little less: (Σ 1/σ²)^(-1/2)."""
    factors = factorise_damped(jacobian.T @ jacobian, 0.25 * _BLURRED**2)
    return 1.0 / sqrt(abs(sum(factors.solve(unit) @ unit for unit in np.eye(jacobian.shape[1]))))
