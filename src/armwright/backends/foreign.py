"""Recognises other libraries' arrays, and finds the code that takes them. Nothing is imported until then."""

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from armwright.errors import InputError

# By an array's class, or a base of it: the module whose `call(compiled, values)` takes that kind.
_HANDLERS = {
    ("torch", "Tensor"): "armwright.interop.pytorch",
    ("jax", "Array"): "armwright.interop.jax_arrays",
    ("jax", "Tracer"): "armwright.interop.jax_arrays",
    ("jaxlib", "ArrayImpl"): "armwright.interop.jax_arrays",
    ("cupy", "ndarray"): "armwright.interop.cupy_arrays",
}


@functools.lru_cache(maxsize=256)
def _handler_of(kind: type) -> Callable[..., Any] | None:
    for base in kind.__mro__:
        if module := _HANDLERS.get((base.__module__.partition(".")[0], base.__name__)):
            return importlib.import_module(module).call
    return None


def is_foreign(value: object) -> bool:
    return _handler_of(type(value)) is not None  # type: ignore[arg-type]


def on_host(value: Any) -> Any:
    """Another library's array as NumPy's, for figures that have no gradient. Anything else as it is."""
    return np.array(value.tolist()) if is_foreign(value) else value


def handler(values: Sequence[Any]) -> Callable[..., Any] | None:
    """What takes a call with these arguments, or None if NumPy does."""
    found = set(map(_handler_of, map(type, values)))
    found.discard(None)
    if len(found) > 1:
        kinds = sorted({type(value).__module__.partition(".")[0] for value in values if is_foreign(value)})
        raise InputError(f"The arguments mix arrays of {' and '.join(kinds)}. Convert them to one kind.")
    return found.pop() if found else None
