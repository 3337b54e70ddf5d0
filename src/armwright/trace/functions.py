"""Elementwise functions that take floats, traced scalars and arrays of either."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from armwright.trace.graph import OPERATIONS, Expr, Scalar, apply


def is_traced(value: Any) -> bool:
    """Whether `value` is a traced scalar, or an array that may hold some."""
    return isinstance(value, Expr) or (isinstance(value, np.ndarray) and value.dtype == object)


def _elementwise(op: str) -> Callable[..., Any]:
    def function(*values: Any) -> Any:
        if not any(map(is_traced, values)):
            return OPERATIONS[op](*values)
        if all(isinstance(x, Expr | float) for x in values):
            return apply(op, *values)
        with np.errstate(all="ignore"):
            return np.frompyfunc(functools.partial(apply, op), len(values), 1)(*values)

    return function


sqrt = _elementwise("sqrt")
rint = _elementwise("round")
sin = _elementwise("sin")
cos = _elementwise("cos")
atan2 = _elementwise("atan2")
exp = _elementwise("exp")
log = _elementwise("log")
less = _elementwise("lt")
less_equal = _elementwise("le")
equal = _elementwise("eq")
logical_and = _elementwise("and")
logical_or = _elementwise("or")
logical_not = _elementwise("not")
_where = _elementwise("where")


def where(condition: Any, a: Any, b: Any) -> Any:
    """`a` where the condition holds, else `b`. Both are evaluated; a NaN in the unused one is harmless."""
    return _where(condition, a, b)


def minimum(a: Any, b: Any) -> Any:
    """The smaller of the two. A NaN in `a` comes through."""
    return where(_can_bind(b, math.inf, less(b, a)), b, a)


def maximum(a: Any, b: Any) -> Any:
    """The larger of the two. A NaN in `a` comes through."""
    return where(_can_bind(b, -math.inf, less(a, b)), b, a)


def _can_bind(bound: Any, never: float, condition: Any) -> Any:
    """Fold away the comparison with an infinite bound."""
    return condition if is_traced(bound) else logical_and(condition, np.not_equal(bound, never))


def clip(value: Any, lower: Any, upper: Any) -> Any:
    return minimum(maximum(value, lower), upper)


def floor(value: Any) -> Any:
    return rint(value) - less(value, rint(value))


def floor_divide(a: Any, b: Any) -> Any:
    """Exact for whole numbers. floor(a / b) is not: it multiplies by 1 / b, and 49 · (1 / 49) < 1."""
    nearest = rint(a / b)
    return nearest - less((a - b * nearest) * sign(b), 0.0)


def remainder(a: Any, b: Any) -> Any:
    return a - b * floor_divide(a, b)


def sign(value: Any) -> Any:
    """-1, 0 or 1."""
    return where(less(0.0, value), 1.0, where(less(value, 0.0), -1.0, 0.0))


def tanh(value: Any) -> Any:
    return 1.0 - 2.0 / (exp(2.0 * minimum(value, 20.0)) + 1.0)  # it is 1 to the last digit by 20


def is_present(value: Any) -> Any:
    """For each element, whether it is anything but a constant 0. What is absent needs no code."""
    array = np.asarray(value)
    return np.array([isinstance(x, Expr) or x != 0.0 for x in array.flat], dtype=bool).reshape(array.shape)


def any_of(conditions: Iterable[Scalar]) -> Scalar:
    return functools.reduce(logical_or, conditions, False)


def all_of(conditions: Iterable[Scalar]) -> Scalar:
    return functools.reduce(logical_and, conditions, True)
