"""Lets code that is written in ordinary NumPy run on traced values.

NumPy does arithmetic on arrays of objects by itself. What it cannot do (compare, choose, solve, take a sine)
it hands to `TracedArray` and `Expr`, which come here.
"""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from armwright.errors import InputError
from armwright.trace import lookups
from armwright.trace.blocks import MOST_WRITTEN_OUT, Table, dense_product
from armwright.trace.graph import Array, Expr, active_graph
from armwright.trace.numpy_rules import ELEMENTWISE, FUNCTIONS
from armwright.trace.purity import unwatched
from armwright.trace.trees import flatten, unflatten

_in_numpy_code: ContextVar[bool] = ContextVar("in_numpy_code", default=False)


class IndexableArray(np.ndarray[Any, Any]):
    """An array that takes traced indices. Of floats, it is otherwise a plain array."""

    def __getitem__(self, key: Any) -> Any:
        if type(key) is not int and lookups.is_traced_key(key):
            return _wrap_result(lookups.index(_plain(self), key))
        return super().__getitem__(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if type(key) is not int and lookups.is_traced_key(key):
            raise InputError(
                "An array cannot be written at a traced index or mask. Use np.where(np.arange(n) == i, new, "
                "array), or armwright.trace.local_table and set_row."
            )
        super().__setitem__(key, value)

    def take(self, *args: Any, **options: Any) -> Any:
        return _wrap_result(lookups.take(self, *args, **options))

    def searchsorted(self, *args: Any, **options: Any) -> Any:
        return _wrap_result(lookups.searchsorted(self, *args, **options))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else _wrapped_array(array)


class TracedArray(IndexableArray):
    """An array of floats and traced scalars, on which NumPy's functions record their work."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return apply_ufunc(ufunc, method, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function in FUNCTIONS:
            rule = FUNCTIONS[function]
            if function.__module__ == "numpy.linalg":  # thousands of nodes
                return _wrap_result(_call(rule, *map(_plain, args), **options))
            return _wrap_result(unwatched(rule)(*map(_plain, args), **options))
        if function.__module__ in ("numpy.linalg", "numpy.fft"):
            raise InputError(f"{function.__module__}.{function.__name__} has no traced form.")
        return _wrap_result(super().__array_function__(function, (TracedArray,), args, options))

    def astype(self, dtype: Any, *args: Any, **options: Any) -> Any:
        """Traced values are floats already, and so are the whole numbers made of them."""
        kind = np.dtype(dtype).kind
        if kind in "iub" and any(type(x) is Expr for x in self.flat):
            return self != 0.0 if kind == "b" else np.trunc(self)
        return self.copy() if kind == "f" else super().astype(dtype, *args, **options)


def handed_out(value: Any) -> Any:
    """A traced array as its user gets it. NumPy's functions always work on a matrix, for `@` to see it whole.

    Outside `call_with_numpy` a vector stays plain, as plain arrays are quicker to trace.
    """
    if not isinstance(value, np.ndarray) or value.dtype != object:
        return value
    return value.view(TracedArray if value.ndim > 1 or _in_numpy_code.get() else np.ndarray)


def call_with_numpy(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function` on copies of some trees, whose arrays NumPy can work on. The result has plain arrays.

    A small local table becomes one too, so that a controller can keep it as its memory.
    """
    with _numpy_code(True):
        leaves, structure = flatten(function(*map(wrapped, arguments)))
    small = [isinstance(x, Table) and 0 < math.prod(x.shape) <= MOST_WRITTEN_OUT for x in leaves]
    return unflatten(
        structure, [np.asarray(x) if s else _plain(x) for x, s in zip(leaves, small, strict=True)]
    )


@unwatched
def call_from_numpy(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """The other way: traced code of ours, whose caller may be running under `call_with_numpy`."""
    if not _in_numpy_code.get():
        return function(*arguments, **options)
    with _numpy_code(False):
        result = _call(function, *_map_arrays(_plain, arguments), **options)
    return wrapped(result)


@unwatched
def _call(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    graph = active_graph.get()
    return (graph.call if graph else operator.call)(function, *arguments, **options)


def in_numpy_code() -> bool:
    """Whether the caller runs under `call_with_numpy`."""
    return _in_numpy_code.get()


def wrapped(tree: Any) -> Any:
    """With a copy of each array, that takes traced indices and, if it holds objects, NumPy's functions."""
    return _map_arrays(lambda x: _wrapped_array(x.copy()), tree)


def _wrapped_array(array: Array) -> Array:
    if type(array) is not np.ndarray and not isinstance(array, IndexableArray):
        return array  # a masked array, say, keeps its own ways
    return array.view(TracedArray if array.dtype == object else IndexableArray)


def _map_arrays(change: Callable[[Array], Any], tree: Any) -> Any:
    leaves, structure = flatten(tree)
    return unflatten(structure, [change(x) if isinstance(x, np.ndarray) else x for x in leaves])


def _plain(value: Any) -> Any:
    return value.view(np.ndarray) if isinstance(value, IndexableArray) else value


def _boxed(value: Any) -> Any:
    """A traced scalar as an array of no axes, so that NumPy does not hand it back to us."""
    if isinstance(value, list | tuple):
        return type(value)(map(_boxed, value))
    return np.array(value, dtype=object).view(TracedArray) if isinstance(value, Expr) else value


def _wrap_result(result: Any) -> Any:
    if type(result) in (list, tuple):
        return type(result)(map(_wrap_result, result))
    if not isinstance(result, np.ndarray) or result.dtype != object:
        return result
    return handed_out(result) if result.ndim else result[()]


@unwatched
def apply_ufunc(ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    (out,) = options.pop("out", (None,))
    options.pop("dtype", None)
    if method == "__call__" and options.get("where", True) is not True:
        raise InputError(f"numpy.{ufunc.__name__} has no traced form with where=. Use numpy.where.")
    arrays = [np.asarray(x).astype(object, copy=False) for x in inputs]  # NumPy's scalars become Python's
    if ufunc is np.matmul and out is None and not options:
        return _wrap_result(_call(dense_product, *arrays))
    if rule := ELEMENTWISE.get(ufunc.__name__):
        ufunc = np.frompyfunc(rule, ufunc.nin, 1, identity=ufunc.identity)
    with np.errstate(all="ignore"):
        result = getattr(ufunc, method)(*arrays, **options)
    if out is not None and out.dtype == object:
        _plain(out)[...] = result
        return out
    if out is not None:  # `floats += traced` takes the new array; any other use of the old one is wrong
        out[...] = np.nan
    return _wrap_result(result)


def apply_function(function: Any, args: Any, options: Any) -> Any:
    receiver = np.empty(0, dtype=object).view(TracedArray)
    return receiver.__array_function__(function, (), _boxed(args), options)


@contextlib.contextmanager
def _numpy_code(active: bool) -> Iterator[None]:
    token = _in_numpy_code.set(active)
    try:
        yield
    finally:
        _in_numpy_code.reset(token)
