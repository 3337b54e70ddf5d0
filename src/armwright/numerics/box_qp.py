"""A quadratic program with box constraints, solved by an active-set method."""

from collections.abc import Callable

import numpy as np

from armwright.trace import (
    Scalar,
    all_of,
    equal,
    is_present,
    logical_and,
    logical_not,
    logical_or,
    scan,
    where,
)
from armwright.trace.derivatives import is_differentiating
from armwright.trace.ldl import Factors
from armwright.values import Array

_TOLERANCE = 1e-9  # x may pass its bound by this share, so that rounding cannot make the active set cycle

_UNROLLED_ITERATIONS = 4

_Iterate = tuple[Array, Array, Scalar]  # the multipliers, the active set, and whether they are optimal


def solve_box_qp(
    matrix: Array,
    target: Array,
    bound: Array,
    active: Array,
    max_iterations: int,
    factorise: Callable[[Array, Array | None], Factors],
    softness: Scalar | None = None,
) -> _Iterate:
    """Minimise ½ (x - target)ᵀ A⁻¹ (x - target) subject to |x| <= bound, for a positive definite `matrix` A.

    Returns the multipliers v, the active set, and whether they converged. The minimum is x = target - A v.
    `active` is a first guess: ±1 where x is at ±bound, and 0 where it is inside. `factorise(A, held)` gives
    the factors of A for the unknowns that are not held at 0.

    The optimality conditions are a linear complementarity problem: v = 0 where x is inside, and v has the
    sign of x where x is at its bound. Each iteration corrects the first entry that breaks them (Murty's
    least-index rule). That ends after finitely many, and from a good guess mostly after one.

    With `softness`, x = bound · clip(v / softness, -1, 1) instead, which is that problem's limit at 0.
    A loop has no derivative, so one is taken of a few iterations that each correct every entry.
    """
    has_room = is_present(bound)  # where the bound is the constant 0, x = 0 and v takes either sign
    unrolled = is_differentiating()

    def iterate(last: _Iterate, _: Scalar) -> tuple[_Iterate, None, Scalar]:
        active = last[1]
        inside = logical_and(has_room, equal(active, 0.0))
        if softness is None:
            factors = factorise(matrix, inside)
        else:
            factors = factorise(matrix + np.diag(where(inside, bound / softness, 0.0)), None)
        v = factors.solve(target - bound * active)
        corrected, optimal = list(active), all_of([])
        for i in np.flatnonzero(has_room):
            x, limit, least = (
                (target[i] - matrix[i] @ v, bound[i], 0.0)
                if softness is None
                else (v[i], softness, abs(active[i]) * softness * (1 - _TOLERANCE))
            )
            infeasible = abs(x) > limit * (1 + _TOLERANCE)
            wrong = logical_or(logical_and(inside[i], infeasible), v[i] * active[i] < least)
            pivoted = where(inside[i], where(x > 0.0, 1.0, -1.0), 0.0)
            corrected[i] = where(logical_and(unrolled or optimal, wrong), pivoted, active[i])
            optimal = logical_and(optimal, logical_not(wrong))
        return (v, np.array(corrected), optimal), None, optimal

    last: _Iterate = np.zeros(len(active)), active, 0.0
    if not unrolled:
        return scan(iterate, last, max_iterations)[0]
    for _ in range(_UNROLLED_ITERATIONS):
        last = iterate(last, 0.0)[0]
    return last[0], last[1], True
