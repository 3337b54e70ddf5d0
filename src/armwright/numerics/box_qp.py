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
from armwright.trace.ldl import Factors
from armwright.values import Array

_TOLERANCE = 1e-9  # x may pass its bound by this share, so that rounding cannot make the active set cycle

_Iterate = tuple[Array, Array, Scalar]  # the multipliers, the active set, and whether they are optimal


def solve_box_qp(
    matrix: Array,
    target: Array,
    bound: Array,
    active: Array,
    max_iterations: int,
    factorise: Callable[[Array, Array], Factors],
) -> _Iterate:
    """Minimise ½ (x - target)ᵀ A⁻¹ (x - target) subject to |x| <= bound, for a positive definite `matrix` A.

    Returns the multipliers v, the active set, and whether they converged. The minimum is x = target - A v.
    `active` is a first guess: ±1 where x is at ±bound, and 0 where it is inside. `factorise(A, held)` gives
    the factors of A for the unknowns that are not held at 0.

    The optimality conditions are a linear complementarity problem: v = 0 where x is inside, and v has the
    sign of x where x is at its bound. Each iteration corrects the first entry that breaks them (Murty's
    least-index rule). That ends after finitely many, and from a good guess mostly after one.
    """
    has_room = is_present(bound)  # where the bound is the constant 0, x = 0 and v takes either sign

    def iterate(last: _Iterate, _: Scalar) -> tuple[_Iterate, None, Scalar]:
        active = last[1]
        inside = logical_and(has_room, equal(active, 0.0))
        v = factorise(matrix, inside).solve(target - bound * active)
        corrected, optimal = list(active), all_of([])
        for i in np.flatnonzero(has_room):
            x = target[i] - matrix[i] @ v
            infeasible = abs(x) > bound[i] * (1 + _TOLERANCE)
            wrong = logical_or(logical_and(inside[i], infeasible), v[i] * active[i] < 0.0)
            pivoted = where(inside[i], where(x > 0.0, 1.0, -1.0), 0.0)
            corrected[i] = where(logical_and(optimal, wrong), pivoted, active[i])
            optimal = logical_and(optimal, logical_not(wrong))
        return (v, np.array(corrected), optimal), None, optimal

    return scan(iterate, (np.zeros(len(active)), active, 0.0), max_iterations)[0]
