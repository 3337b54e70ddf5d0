"""A small dense quadratic program, solved by an active-set method in a bounded number of iterations.

It minimises ½ (x - target)ᵀ H (x - target). At most n of the constraints on n unknowns need to hold as
equalities, N x = b, so the active set is n slots. Each iteration finds the minimum on that face,

    x = target - H⁻¹ Nᵀ v,    (N H⁻¹ Nᵀ) v = N target - b,

and the constraints then correct the set. It is optimal once x is feasible, and each multiplier v has the sign
of its side: + at an upper bound, and - at a lower one.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from armwright.trace import (
    Scalar,
    all_of,
    any_of,
    equal,
    is_present,
    less,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    maximum,
    row,
    scan,
    when,
    where,
)
from armwright.trace.derivatives import frozen, implicit, is_differentiating
from armwright.trace.ldl import Factors, factorise
from armwright.values import Array

UNFINISHED, SOLVED, INFEASIBLE = 0.0, 1.0, 2.0

_TOLERANCE = 1e-9  # x may pass a bound by this share, so that rounding cannot make the active set cycle


class Solution(NamedTuple):
    x: Array
    multipliers: Array  # by slot
    sides: Array  # by slot: 1 at an upper bound, -1 at a lower one, and 0 if it is empty
    rows: Array  # by slot, the row of `Inequalities` that it holds
    status: Scalar


class _Face(NamedTuple):
    """The minimum where the active constraints are equalities."""

    inverse: Array  # H⁻¹
    normals: Array  # N
    bounds: Array  # b
    pushes: Array  # H⁻¹ Nᵀ
    factors: Factors  # of N H⁻¹ Nᵀ
    multipliers: Array
    x: Array


def solve_qp(
    inverse: Any,
    target: Array,
    constraints: Bounds | Inequalities,
    max_iterations: int,
    sides: Array | None = None,
    rows: Array | None = None,
    minimum: Callable[[Array], Array] | None = None,
) -> Solution:
    """`inverse` is H⁻¹, which is positive definite. `sides` and `rows` are a first guess, such as the last.

    With `Bounds` it has a derivative, which is that of the minimum on the last face. `inverse` then need only
    multiply a vector, add a diagonal matrix, and suit their `factorise`. `minimum(v)` may give
    target - inverse @ v in a form that is cheaper to differentiate.
    """

    def iterate(last: Solution, number: Scalar) -> tuple[Solution, None, Scalar]:
        found = constraints.improved(last, inverse, target, equal(number, 0.0))
        return found, None, found.status

    zeros = np.zeros(len(target))
    last = Solution(zeros, zeros, zeros if sides is None else sides, zeros if rows is None else rows, 0.0)
    found = scan(iterate, last, max_iterations)[0]
    if is_differentiating() and isinstance(constraints, Bounds):
        return constraints.with_derivatives(
            frozen(found), inverse, minimum or (lambda v: target - inverse @ v)
        )
    return found


def _factorise_dense(matrix: Array, held: Array | None) -> Factors:
    return factorise(matrix, np.zeros(len(matrix)), held=held)


@dataclass(frozen=True, eq=False)
class Bounds:
    """|x| <= bound. Each unknown has its own slot, so N = 1, and no set is dependent.

    Correcting the first slot that is wrong then ends after finitely many iterations (Murty's least-index
    rule), and from a good guess mostly after one. `factorise(H⁻¹, held)` may make use of its zeros.
    With `softness`, x = bound · clip(v / softness, -1, 1) instead, which is that problem's limit at 0.
    """

    bound: Array
    factorise: Callable[[Any, Array | None], Any] = _factorise_dense
    softness: Scalar | None = None

    def improved(self, last: Solution, inverse: Any, target: Array, is_guess: Scalar) -> Solution:
        sides, softness, inside = last.sides, self.softness, self._inside(last.sides)
        v = self._factors(inverse, sides).solve(target - self.bound * sides)
        minimum, corrected, optimal = target - inverse @ v, list(sides), all_of([])
        for i in np.flatnonzero(is_present(self.bound)):
            x, limit, least = (
                (minimum[i], self.bound[i], 0.0)
                if softness is None
                else (v[i], softness, abs(sides[i]) * softness * (1 - _TOLERANCE))
            )
            infeasible = abs(x) > limit * (1 + _TOLERANCE)
            wrong = logical_or(logical_and(inside[i], infeasible), v[i] * sides[i] < least)
            pivoted = where(inside[i], where(x > 0.0, 1.0, -1.0), 0.0)
            corrected[i] = where(logical_and(optimal, wrong), pivoted, sides[i])
            optimal = logical_and(optimal, logical_not(wrong))
        return Solution(minimum, v, np.array(corrected), last.rows, optimal)

    def with_derivatives(self, found: Solution, inverse: Any, minimum: Callable[[Array], Array]) -> Solution:
        """Those of the minimum on its face, where x = bound · sides, or in proportion to v if it is soft."""
        v = implicit(
            found.multipliers,
            lambda v: minimum(v) - self.bound * found.sides - self._slopes(found.sides) * v,
            self._factors(inverse, found.sides),
        )
        return found._replace(x=minimum(v), multipliers=v)

    def _factors(self, inverse: Any, sides: Array) -> Any:
        if self.softness is None:
            return self.factorise(inverse, self._inside(sides))
        return self.factorise(inverse + np.diag(self._slopes(sides)), None)

    def _slopes(self, sides: Array) -> Any:
        """∂x/∂v."""
        return 0.0 if self.softness is None else where(self._inside(sides), self.bound / self.softness, 0.0)

    def _inside(self, sides: Array) -> Array:
        """Where the bound is the constant 0, x = 0 and v takes either sign."""
        return logical_and(is_present(self.bound), equal(sides, 0.0))


@dataclass(frozen=True, eq=False)
class Inequalities:
    """lower <= a·x <= upper, for each of the first `count` rows [*a, lower, upper] of a table.

    The multipliers stay feasible, and the cost rises with each row that enters (Goldfarb and Idnani's dual
    method). A row may be violated by `tolerance`, so give the rows like scales. A bound may be infinite.
    """

    table: Any
    count: Scalar
    tolerance: float = 1e-10

    def improved(self, last: Solution, inverse: Array, target: Array, is_guess: Scalar) -> Solution:
        """NaN for a guess whose rows depend on each other, though rounding may leave it a small pivot."""
        normals, bounds = self._active(last)
        pushes, empty = inverse @ normals.T, equal(last.sides, 0.0)
        gram = normals @ pushes
        floors = where(is_guess, self.tolerance, 0.0) * gram.diagonal()
        factors = factorise(gram + np.diag(where(empty, 1.0, 0.0)), floors, held=empty)
        v = factors.solve(normals @ target - bounds)
        return self._corrected(last, _Face(inverse, normals, bounds, pushes, factors, v, target - pushes @ v))

    def _active(self, last: Solution) -> tuple[Array, Array]:
        """An empty slot reads some row, which its multiplier of 0 leaves unused."""
        rows = np.array([row(self.table, where(less(i, self.count), i, 0.0)) for i in last.rows])
        bounds = where(less(0.0, last.sides), rows[:, -1], where(less(last.sides, 0.0), rows[:, -2], 0.0))
        return rows[:, :-2], bounds

    def _corrected(self, last: Solution, face: _Face) -> Solution:
        # N H⁻¹ Nᵀ squares the rows' condition number, so one step of refinement follows.
        misses = (face.normals @ face.x - face.bounds) * abs(last.sides)
        change = face.factors.solve(misses)
        v, x = face.multipliers + change, face.x - face.pushes @ change
        # Only a guess can hold rows that are gone, or that depend on each other. The set then starts empty.
        gone = any_of(logical_and(less_equal(self.count, last.rows), abs(last.sides)))
        usable = logical_and(logical_not(gone), less(misses @ misses, 1e-4 * (1.0 + face.x @ face.x)))

        # Towards v, as far as every multiplier keeps its sign. The one that reaches 0 leaves.
        share, leaving = _ratio_test(last.multipliers, v - last.multipliers, last.sides, 1.0)
        multipliers = where(usable, last.multipliers + share * (v - last.multipliers), 0.0)
        sides = where(logical_and(usable, logical_not(leaving)), last.sides, 0.0)
        moved = Solution(x, multipliers * abs(sides), sides, last.rows, UNFINISHED)
        arrived = logical_and(usable, less_equal(1.0, share))
        return when(arrived, lambda found: self._with_worst_row(found, face), moved)

    def _with_worst_row(self, found: Solution, face: _Face) -> Solution:
        def worse(worst: Array, i: Scalar) -> tuple[Array, None, bool]:
            own = row(self.table, i)
            value = own[:-2] @ found.x
            excess = maximum(value - own[-1], own[-2] - value)
            return where(less(worst[0], excess), np.array([excess, i]), worst), None, False

        excess, index = scan(worse, np.array([self.tolerance, 0.0]), self.count)[0]
        own = row(self.table, index)
        is_active = any_of(logical_and(equal(found.rows, index), abs(found.sides)))  # it misses by rounding
        enters = logical_and(less(self.tolerance, excess), logical_not(is_active))
        found = found._replace(status=where(less(own[-1], own[-2]), INFEASIBLE, SOLVED))
        return when(enters, lambda x: self._entered(x, face, index, own), found, hoist=False)

    def _entered(self, found: Solution, face: _Face, index: Scalar, own: Array) -> Solution:
        """A row takes an empty slot. If it is Nᵀ r, that of the first multiplier that it brings to 0."""
        normal, side = own[:-2], where(less(own[-1], own[:-2] @ found.x), 1.0, -1.0)
        r = face.factors.solve(normal @ face.pushes)
        rest, empty = normal - r @ face.normals, _first(equal(found.sides, 0.0))
        is_new = less(self.tolerance**1.5 * (normal @ face.inverse @ normal), rest @ face.inverse @ rest)
        is_new = logical_and(is_new, any_of(empty))

        r = where(less(self.tolerance * abs(r).sum(), abs(r)), r, 0.0)
        step, leaving = _ratio_test(found.multipliers, -side * r, found.sides, math.inf)
        fits, slot = logical_or(is_new, any_of(leaving)), where(is_new, empty, leaving)
        step = where(logical_and(fits, logical_not(is_new)), side * step, 0.0)
        return Solution(
            found.x,
            where(slot, step, found.multipliers - step * r),
            where(slot, side, found.sides),
            where(slot, index, found.rows),
            where(fits, UNFINISHED, INFEASIBLE),
        )


def _ratio_test(multipliers: Array, direction: Array, sides: Array, most: float) -> tuple[Scalar, Array]:
    """The longest step that keeps the multipliers' signs, and a flag on any slot that ends it."""
    step, last = most, -1.0
    for i, (now, rate) in enumerate(zip(multipliers * sides, direction * sides, strict=True)):
        own = maximum(now, 0.0) / where(less(rate, 0.0), -rate, 1.0)
        ends = logical_and(less(rate, 0.0), less(own, step))
        step, last = where(ends, own, step), where(ends, float(i), last)
    return step, equal(np.arange(len(sides), dtype=float), last)


def _first(flags: Array) -> Array:
    """Only the first of those that are set."""
    return np.array([logical_and(flag, logical_not(any_of(flags[:i]))) for i, flag in enumerate(flags)])
