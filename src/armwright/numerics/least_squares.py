"""Small dense least-squares problems, min |J x - e|², for any shape and rank of J. They may be traced."""

import numpy as np

from armwright.trace import Scalar, less, sqrt, where
from armwright.trace.ldl import Factors, factorise
from armwright.values import Array

_LEAST_DAMPING = 1e-13  # above the rounding of J Jᵀ
_RANK_TOLERANCE = 1e-9  # relative to the matrix's norm


def factorise_damped(matrix: Array, damping: Scalar | Array) -> Factors:
    """A + diag(λ), for a positive semidefinite A such as J Jᵀ, and one λ or one for each row."""
    size = len(matrix)
    return factorise(matrix + damping * np.eye(size), np.zeros(size))


def damped_solution(jacobian: Array, error: Array, damping: Scalar) -> Array:
    """The x that minimises |J x - e|² + λ |x|², through the smaller of J Jᵀ and Jᵀ J."""
    if jacobian.shape[0] < jacobian.shape[1]:
        return jacobian.T @ factorise_damped(jacobian @ jacobian.T, damping + _LEAST_DAMPING).solve(error)
    return factorise_damped(jacobian.T @ jacobian, damping + _LEAST_DAMPING).solve(jacobian.T @ error)


def least_norm_solution(jacobian: Array, error: Array) -> Array:
    """J⁺ e, from J = L Q and L = Pᵀ Uᵀ: it is Qᵀ y, where Uᵀ y = P e."""
    lower, row_basis = _orthonormalised(jacobian)
    triangle, column_basis = _orthonormalised(lower.T)
    y = list(column_basis @ error)
    for k in reversed(range(len(y))):
        rest = y[k] - sum(triangle[i, k] * y[i] for i in range(k + 1, len(y)))
        y[k] = rest / where(less(0.0, triangle[k, k]), triangle[k, k], np.inf)
    return row_basis.T @ np.array(y)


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
