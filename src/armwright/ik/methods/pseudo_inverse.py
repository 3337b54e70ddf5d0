"""The pseudo-inverse: dx along J⁺ e, cut to a length over which the linearisation holds."""

import numpy as np

from armwright.ik.methods.method import Method
from armwright.trace import Scalar, less, minimum, sqrt, where
from armwright.values import Array

_RANK_TOLERANCE = 1e-9  # relative to the matrix's norm
_LONGEST_STEP = 0.5  # rad


def _orthonormalised(rows: Array) -> tuple[Array, Array]:
    """L and Q in rows = L Q, by Gram-Schmidt. A row that depends on earlier ones leaves zeros in Q."""
    floor = _RANK_TOLERANCE**2 * (rows.ravel() @ rows.ravel())
    basis: list[Array] = []
    lower = []
    for row in rows:
        shares = []
        for unit in basis:
            shares.append(row @ unit)
            row = row - shares[-1] * unit
        square = row @ row
        inverse = where(less(floor, square), 1.0 / sqrt(square + 1e-300), 0.0)
        basis.append(row * inverse)
        lower.append([*shares, square * inverse] + [0.0] * (len(rows) - len(basis)))
    return np.array(lower), np.array(basis)


def least_norm_solution(jacobian: Array, error: Array) -> Array:
    """J⁺ e for any shape and rank, from J = L Q and L = Pᵀ Uᵀ: it is Qᵀ y, where Uᵀ y = P e."""
    lower, row_basis = _orthonormalised(jacobian)
    triangle, column_basis = _orthonormalised(lower.T)
    y = list(column_basis @ error)
    for k in reversed(range(len(y))):
        rest = y[k] - sum(triangle[i, k] * y[i] for i in range(k + 1, len(y)))
        y[k] = rest / where(less(0.0, triangle[k, k]), triangle[k, k], np.inf)
    return row_basis.T @ np.array(y)


def shortened(dx: Array, longest: Scalar) -> Array:
    return dx * minimum(longest / sqrt(dx @ dx + 1e-300), 1.0)


def step(jacobian: Array, error: Array, memory: Scalar, improved: Scalar) -> tuple[Array, Scalar]:
    return shortened(least_norm_solution(jacobian, error), _LONGEST_STEP), memory


METHOD = Method(step, memory=0.0, iterations=100, patience=12, progress=0.7)
