"""NumPy's ways to look a value up, for traced positions. An index that NumPy would refuse is clipped."""

from typing import Any

import numpy as np

from armwright.errors import InputError, unknown_name
from armwright.trace.blocks import graph_of, indexable
from armwright.trace.functions import clip, equal, less, less_equal, logical_and, remainder, rint, where
from armwright.trace.graph import CONDITIONS, Array, Expr, Scalar

_REFUSALS = ("only integers, slices", "arrays used as indices", "or slices, not Expr", "'O') to dtype('int")


def is_refused_index(error: Exception) -> bool:
    """Whether NumPy or Python raised it because a plain array or list met a traced index."""
    return any(words in str(error) for words in _REFUSALS)


def _each(function: Any, values: Any) -> Any:
    """On plain arrays, so that NumPy hands nothing back to the tracer."""
    return np.frompyfunc(function, 1, 1)(np.asarray(values, dtype=object))


def take(a: Any, indices: Any, axis: int | None = None, out: None = None, mode: str = "raise") -> Any:
    array, indices = np.asarray(a), np.asarray(indices, dtype=object)
    if (graph := graph_of(indices)) is None:
        return np.take(array, indices.astype(int), axis, out, mode)  # type: ignore[call-overload]
    if out is not None:
        raise InputError("numpy.take has no traced form with out=.")
    array, axis = (array.ravel(), 0) if axis is None else (array, range(array.ndim)[axis])
    table, count = indexable(graph, np.moveaxis(array, axis, 0)), array.shape[axis]
    modes = {
        "raise": lambda i: where(less(i, 0.0), i + count, i),
        "wrap": lambda i: remainder(i, count),
        "clip": lambda i: i,
    }
    if mode not in modes:
        raise unknown_name("mode", mode, modes)
    rows = np.array([table[modes[mode](i)] for i in indices.flat], dtype=object)
    shape = (*array.shape[:axis], *indices.shape, *array.shape[axis + 1 :])
    return np.moveaxis(rows, 0, axis).reshape(shape)


def is_traced_key(key: Any) -> bool:
    if type(key) in (tuple, list):
        return any(map(is_traced_key, key))
    return type(key) is Expr or (isinstance(key, np.ndarray) and key.dtype == object)


def index(array: Array, key: Any) -> Any:
    """array[key]. The rows that each traced part asks for are taken first, and NumPy does the rest."""
    parts = list(key) if type(key) is tuple else [key]
    widths = [0 if x is None or x is ... else 1 if is_traced_key(x) else _axes_indexed(x) for x in parts]
    if sum(widths) > array.ndim:
        raise IndexError(f"too many indices for an array of shape {array.shape}")
    axis = 0
    for place, part in enumerate(parts):
        if is_traced_key(part):
            positions = np.asarray(part, dtype=object)
            is_mask_shaped = positions.shape == array.shape[axis : axis + positions.ndim]
            if is_mask_shaped and all(_may_be_flag(x, bool(positions.ndim)) for x in positions.flat):
                raise InputError(
                    "A traced mask cannot pick elements, as their count would not be fixed. Use np.where; "
                    "or, if these are positions, index by positions.astype(int)."
                )
            array = take(array, positions.ravel(), axis)
            parts[place] = np.arange(positions.size).reshape(positions.shape)
        axis += array.ndim - sum(widths) if part is ... else widths[place]
    return array[tuple(parts)]


def _axes_indexed(part: Any) -> int:
    return np.ndim(part) if np.asarray(part).dtype == bool else 1


def _may_be_flag(x: Scalar, stored: bool) -> bool:
    """A flag that is `stored` in an argument, a table or a loop's state looks like any number."""
    if not isinstance(x, Expr):
        return x in (0, 1)
    if x.op == "where":
        return stored and all(_may_be_flag(choice, stored) for choice in x.args[1:])
    return x.op in CONDITIONS or (stored and x.op in ("input", "carry", "result", "element"))


def _count_before(table: Any, x: Scalar, side: str) -> Scalar:
    """By bisection. As in NumPy, a NaN comes after everything."""
    is_ahead, count = less_equal if side == "left" else less, 0.0
    for power in reversed(range(len(table).bit_length())):
        trial = count + 2.0**power
        count = where(is_ahead(x, table[trial - 1.0]), count, trial)
    return rint(clip(count, -np.inf, len(table)))  # rounding marks it as a position, not a flag


def _vector(name: str, value: Any) -> Array:
    array = np.asarray(value)
    if array.ndim != 1 or not len(array):
        raise InputError(f"{name} must be a vector of at least one number, but has the shape {array.shape}.")
    return array


def searchsorted(a: Any, v: Any, side: Any = "left", sorter: None = None) -> Any:
    if (graph := graph_of(v, a)) is None:
        return np.searchsorted(np.asarray(a, float), np.asarray(v, float), side, sorter)
    if side not in ("left", "right") or sorter is not None:
        raise InputError("A traced numpy.searchsorted takes side='left' or 'right', and no sorter.")
    table = indexable(graph, _vector("The sorted array", a))
    return _each(lambda x: _count_before(table, x, side), v)


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    if (graph := graph_of(x, xp, fp, left, right, period)) is None:
        return np.interp(*(np.asarray(y, float) for y in (x, xp, fp)), left, right, period)  # type: ignore[call-overload]
    xp, fp = _vector("xp", xp), _vector("fp", fp)
    if len(xp) != len(fp):
        raise InputError(f"xp has {len(xp)} numbers and fp has {len(fp)}. They must have one length.")
    order = None
    if period is not None:
        if graph_of(xp, period) or not period:
            raise InputError(
                "With a period, numpy.interp sorts xp, so both must be constants, and the period not 0. "
                "Write np.interp(x % period, xp, fp), with xp from 0 to the period."
            )
        period, left, right = abs(period), None, None
        xp = xp.astype(float) % period
        ranks = np.argsort(xp)
        xp = np.concatenate([xp[ranks[-1:]] - period, xp[ranks], xp[ranks[:1]] + period])
        order = indexable(graph, np.concatenate([ranks[-1:], ranks, ranks[:1]]))
    knots, values = indexable(graph, xp), indexable(graph, fp)

    def at(x: Scalar) -> Scalar:
        x = x if period is None else remainder(x, period)
        i = clip(_count_before(knots, x, "right") - 1.0, 0.0, max(len(xp) - 2.0, 0.0))
        x0, x1 = knots[i], knots[i + 1.0]
        f0, f1 = (values[k if order is None else order[k]] for k in (i, i + 1.0))
        between = f0 + (x - x0) * ((f1 - f0) / where(less(x0, x1), x1 - x0, 1.0))
        between = where(logical_and(equal(x0, x1), equal(x, x1)), f1, between)  # at a jump at the very end
        below, above = fp[0] if left is None else left, fp[-1] if right is None else right
        return where(less(x, xp[0]), below, where(less(xp[-1], x), above, between))

    return _each(at, x)
