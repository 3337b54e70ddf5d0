"""Recognises other libraries' arrays, and finds the code that takes them. Nothing is imported until then."""

import functools
import importlib
import sys
from collections.abc import Callable, Iterator, Sequence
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


def as_numpy(name: str, value: Any, dtype: type | None = None) -> Any:
    """`np.asarray`, which refuses to drop the derivative or the device of another library's array."""
    try:
        array = np.asarray(value, dtype)
    except (TypeError, RuntimeError) as error:
        if any(True for _ in _foreign_within(value)):
            raise _would_lose(name) from error
        raise
    forward = sys.modules.get("torch.autograd.forward_ad")  # PyTorch itself guards reverse mode only
    if forward and forward._current_level >= 0:  # noqa: SLF001 (no public name tells this)
        tensors = (x for x in _foreign_within(value) if isinstance(x, forward.torch.Tensor))
        if any(forward.unpack_dual(x).tangent is not None for x in tensors):
            raise _would_lose(name)
    return array


def _foreign_within(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _foreign_within(item)
    elif is_foreign(value):
        yield value


def _would_lose(name: str) -> InputError:
    return InputError(
        f"{name} would have to become a NumPy array here, and lose its gradient or device. A Robot's "
        "methods take one stacked tensor, and inertias as `parameters`. For anything else, detach it and "
        "move it to the CPU."
    )


def on_host(value: Any) -> Any:
    """Another library's array as NumPy's, for figures that have no gradient. Anything else as it is."""
    return np.array(value.tolist()) if is_foreign(value) else value


def shielded(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, which `torch.compile` will call and not trace. It cannot follow our NumPy code."""
    return sys.modules["torch"].compiler.disable(function) if "torch._dynamo" in sys.modules else function


def register_tree(kind: type) -> None:
    """Lets a dataclass of arrays enter JAX's transformations, if JAX is in use."""
    if "jax" in sys.modules:
        importlib.import_module("armwright.interop.jax_arrays").register_dataclass(kind)


def handler(values: Sequence[Any]) -> Callable[..., Any] | None:
    """What takes a call with these arguments, or None if NumPy does."""
    found = set(map(_handler_of, map(type, values)))
    found.discard(None)
    if len(found) > 1:
        kinds = sorted({type(value).__module__.partition(".")[0] for value in values if is_foreign(value)})
        raise InputError(f"The arguments mix arrays of {' and '.join(kinds)}. Convert them to one kind.")
    return found.pop() if found else None
