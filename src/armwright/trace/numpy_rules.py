"""NumPy's functions in terms of the graph's operations, for `trace.arrays`."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from armwright.errors import InputError
from armwright.trace import lookups
from armwright.trace.blocks import dense_product
from armwright.trace.functions import (
    atan2,
    clip,
    exp,
    floor,
    floor_divide,
    is_present,
    log,
    maximum,
    minimum,
    remainder,
    rint,
    sign,
    sqrt,
    tanh,
    where,
)
from armwright.trace.graph import Array, Expr, Scalar, apply
from armwright.trace.ldl import factorise

_RANK_FLOOR = 1e-14  # of the squared singular values' sum; a pseudo-inverse lets go of what is below it


def _operation(op: str) -> Callable[..., Scalar]:
    return functools.partial(apply, op)


def truncate(x: Scalar) -> Scalar:
    return rint(where(apply("lt", x, 0.0), -floor(-x), floor(x)))  # rounding marks it as a position


def _power(x: Scalar, exponent: Scalar) -> Scalar:
    if not isinstance(exponent, Expr) and not 2 * exponent % 1:
        return x**exponent
    at_zero = where(apply("lt", 0.0, exponent), 0.0, where(apply("eq", exponent, 0.0), 1.0, math.inf))
    return where(apply("eq", x, 0.0), at_zero, exp(exponent * log(x)))


def _is_finite(x: Scalar) -> Scalar:
    return apply("lt", abs(x), math.inf)


# By the name of the ufunc; each takes scalars.
ELEMENTWISE: dict[str, Callable[..., Scalar]] = {
    **{name: _operation(name) for name in ("sin", "cos", "sqrt", "exp", "log")},
    **{f"{kind}_{op}": _operation(op) for kind in ("logical", "bitwise") for op in ("and", "or")},
    "logical_not": _operation("not"),
    "invert": _operation("not"),
    "less": _operation("lt"),
    "less_equal": _operation("le"),
    "equal": _operation("eq"),
    "greater": lambda a, b: apply("lt", b, a),
    "greater_equal": lambda a, b: apply("le", b, a),
    "not_equal": lambda a, b: apply("not", apply("eq", a, b)),
    "isfinite": _is_finite,
    "isnan": lambda x: apply("not", apply("eq", x, x)),
    "minimum": minimum,
    "maximum": maximum,
    "clip": clip,
    "sign": sign,
    "fabs": abs,
    "copysign": lambda a, b: where(apply("lt", b, 0.0), -abs(a), abs(a)),
    "rint": rint,
    "floor": floor,
    "ceil": lambda x: -floor(-x),
    "trunc": truncate,
    "floor_divide": floor_divide,
    "remainder": remainder,
    "power": _power,
    "hypot": lambda a, b: sqrt(a * a + b * b),
    "conjugate": lambda x: x,
    "tan": lambda x: apply("sin", x) / apply("cos", x),
    "arctan2": atan2,
    "arctan": lambda x: atan2(x, 1.0),
    "arcsin": lambda x: atan2(x, sqrt((1.0 - x) * (1.0 + x))),
    "arccos": lambda x: atan2(sqrt((1.0 - x) * (1.0 + x)), x),
    "tanh": tanh,
    "sinh": lambda x: 0.5 * (exp(x) - exp(-x)),
    "cosh": lambda x: 0.5 * (exp(x) + exp(-x)),
    "log10": lambda x: log(x) / math.log(10.0),
    **dict.fromkeys(["deg2rad", "radians"], lambda x: x * (math.pi / 180.0)),
    **dict.fromkeys(["rad2deg", "degrees"], lambda x: x * (180.0 / math.pi)),
}


def _objects(value: Any) -> Array:
    return np.asarray(value, dtype=object)


def _square(matrix: Any, rows: int) -> Array:
    matrix = _objects(matrix)
    if matrix.shape != (rows, rows):
        raise InputError(f"A traced linear system needs one square matrix that fits, not {matrix.shape}.")
    return matrix


def _eliminate(matrix: Any, columns: Array) -> tuple[list[Array], Scalar]:
    """The rows of [matrix, columns] made triangular with partial pivoting, and the sign of the swaps."""
    rows, parity = list(np.column_stack([_square(matrix, len(columns)), columns])), 1.0
    for k in range(len(rows)):
        for i in range(k + 1, len(rows)):
            swap = apply("lt", abs(rows[k][k]), abs(rows[i][k]))
            rows[k], rows[i] = where(swap, rows[i], rows[k]), where(swap, rows[k], rows[i])
            parity = where(swap, -parity, parity)
        inverse = where(apply("eq", rows[k][k], 0.0), 0.0, apply("div", 1.0, rows[k][k]))
        for i in range(k + 1, len(rows)):
            rows[i] = rows[i] - rows[k] * (rows[i][k] * inverse)
    return rows, parity


def _solve(a: Any, b: Any) -> Array:
    a, b = _square(a, len(b)), _objects(b)
    present = is_present(a)
    if not np.tril(present, -1).any():  # a triangular matrix needs only substitution
        rows = list(np.column_stack([a, b]))
    elif not np.triu(present, 1).any():
        return _solve(a[::-1, ::-1], b[::-1])[::-1]
    else:
        rows, _ = _eliminate(a, b)
    solution = [row[len(rows) :] for row in rows]
    for k, row in reversed(list(enumerate(rows))):
        known = sum(solution[i] * row[i] for i in range(k + 1, len(rows)))
        solution[k] = (solution[k] - known) * apply("div", 1.0, row[k])
    return _objects(solution).reshape(np.shape(b))


def _cholesky(a: Any, *, upper: bool = False) -> Array:
    """L √D, from L D Lᵀ. Like NumPy, it reads one triangle. It gives NaN unless `a` is positive definite."""
    a = _square(a, len(a))
    lower = np.full(a.shape, 0.0, dtype=object)
    for k, inverse, column in factorise(a if upper else a.T, np.zeros(len(a))).steps:
        lower[k, k] = apply("div", 1.0, sqrt(inverse))
        for i, ratio in column.items():
            lower[i, k] = ratio * lower[k, k]
    return lower.T if upper else lower


def _determinant(a: Any) -> Scalar:
    rows, parity = _eliminate(a, np.zeros((len(a), 0)))
    return math.prod((row[k] for k, row in enumerate(rows)), start=parity)


def _pseudo_inverse(a: Any) -> Array:
    a = _objects(a)
    if a.shape[0] > a.shape[1]:
        return _pseudo_inverse(a.T).T
    gram = a @ a.T
    return _solve(gram + np.eye(len(a)) * (_RANK_FLOOR * np.trace(gram) + 1e-30), a).T


def _norm(x: Any, ord: Any = None, axis: int | None = None, keepdims: bool = False) -> Any:
    x = _objects(x)
    if ord not in (None, "fro") and (ord not in (1, 2, math.inf) or (x.ndim > 1 and type(axis) is not int)):
        raise InputError("Only a vector's 1-, 2- and inf-norms and the Frobenius norm have a traced form.")
    if ord == math.inf:
        return np.frompyfunc(maximum, 2, 1, identity=0.0).reduce(abs(x), axis=axis, keepdims=keepdims)
    total = np.sum(abs(x) if ord == 1 else x * x, axis=axis, keepdims=keepdims)
    return total if ord == 1 else sqrt(total)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: lambda condition, a, b: where(_objects(condition), _objects(a), _objects(b)),
    np.interp: lookups.interp,
    np.searchsorted: lookups.searchsorted,
    np.take: lookups.take,
    np.dot: lambda a, b: dense_product(_objects(a), _objects(b), np.dot),
    np.linalg.cholesky: _cholesky,
    np.linalg.solve: _solve,
    np.linalg.inv: lambda a: _solve(a, np.eye(len(a))),
    np.linalg.det: _determinant,
    np.linalg.pinv: _pseudo_inverse,
    np.linalg.norm: _norm,
}
