"""Compiled calls on JAX arrays, under any of its transformations.

On the CPU a call is one primitive, which calls back into our kernels. On an accelerator a callback would
go through the host, so there the graph is replayed as JAX operations.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from armwright.backends import Compiled
from armwright.backends.arguments import as_numbers
from armwright.backends.operation import Operation
from armwright.errors import InputError
from armwright.interop.jax_replay import can_replay, replay
from armwright.trace.trees import Structure

_primitive = Primitive("armwright")  # its operands all have the same batch axes
_primitive.multiple_results = True


def call(compiled: Compiled, values: Sequence[Any]) -> Any:
    """`compiled(*values)`, in the dtype that the JAX arrays among them promote to."""
    operation = Operation.of(compiled)
    named = list(zip(operation.arguments, values, strict=True))
    for argument, x in named:
        if isinstance(x, jax.Array) and x.dtype.kind in "bc":
            raise InputError(f"{argument.name} must hold real numbers, not {x.dtype}.")
    dtype = jnp.result_type(float, *(x for x in values if isinstance(x, jax.Array)))
    arrays = [jnp.asarray(x if isinstance(x, jax.Array) else as_numbers(a.name, x), dtype) for a, x in named]
    batch = operation.batch(arrays)
    arrays = [jnp.broadcast_to(x, batch + a.shape) for a, x in zip(operation.arguments, arrays, strict=True)]
    _register(operation.program.structure)
    if not _on_cpu() and can_replay(operation):
        return operation.tree(replay(operation, *arrays))
    return operation.tree(_primitive.bind(*arrays, operation=operation))


def _on_cpu() -> bool:
    return jax.default_backend() == "cpu"


@functools.cache
def _register(structure: Structure) -> None:
    """Results that are dataclasses become pytrees, so that they can leave a transformed function."""
    if dataclasses.is_dataclass(structure.kind):
        _register_dataclass(structure.kind)


_register_dataclass: Callable[[Any], Any] = functools.cache(jax.tree_util.register_dataclass)


def _results(*arrays: Any, operation: Operation) -> list[Any]:
    first = arrays[0]
    batch = first.shape[: first.ndim - len(operation.arguments[0].shape)]
    return [
        jax.core.ShapedArray(batch + s, np.dtype(bool) if b else first.dtype) for s, b in operation.results
    ]


def _on_host(*arrays: Any, operation: Operation) -> list[Any]:
    """As everywhere in JAX, what is not finite is passed on and raises nothing."""
    results = operation.run([np.asarray(x).astype(float, copy=False) for x in arrays], raises=False)
    return [x if x.dtype == bool else x.astype(arrays[0].dtype, copy=False) for x in results]


def _eager(*arrays: Any, operation: Operation) -> list[Any]:
    return [jnp.asarray(x) for x in _on_host(*arrays, operation=operation)]


def _staged(*arrays: Any, operation: Operation) -> list[Any]:
    def fill(_: Any, buffers: list[Any], *given: Any) -> None:
        results = _on_host(*map(np.asarray, given), operation=operation)
        for buffer, result in zip(buffers, results, strict=True):
            np.asarray(buffer)[...] = result

    shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in _results(*arrays, operation=operation)]
    if _on_cpu():  # XLA's own buffers, with no JAX arrays made of them
        return buffer_callback(fill, shapes)(*arrays)
    return jax.pure_callback(functools.partial(_on_host, operation=operation), shapes, *arrays)


def _jvp(arrays: Sequence[Any], tangents: Sequence[Any], *, operation: Operation) -> tuple[Any, Any]:
    wanted = tuple(type(x) is not ad.Zero for x in tangents)
    given = *arrays, *itertools.compress(tangents, wanted)
    rates = _primitive.bind(*given, operation=operation.pushforward(wanted))
    return _primitive.bind(*arrays, operation=operation), rates


def _transpose(cotangents: Sequence[Any], *arrays: Any, operation: Operation) -> list[Any]:
    """A pushforward is linear in its rates, and its transpose is the pullback."""
    if operation.primal is None:
        raise InputError("Only a derivative can be transposed. Use jax.vjp.")
    primal, wanted = operation.primal
    given = *arrays[: len(wanted)], *map(ad.instantiate_zeros, cotangents)
    gradients = zip(
        _primitive.bind(*given, operation=primal.pullback(wanted)), arrays[len(wanted) :], strict=True
    )
    return [None] * len(wanted) + [x if ad.is_undefined_primal(rate) else None for x, rate in gradients]


def _vmap(arrays: Sequence[Any], axes: Sequence[int | None], *, operation: Operation) -> tuple[Any, Any]:
    pairs = list(zip(arrays, axes, strict=True))
    size = next(x.shape[i] for x, i in pairs if i is not None)
    moved = [jnp.broadcast_to(x, (size, *x.shape)) if i is None else jnp.moveaxis(x, i, 0) for x, i in pairs]
    return _primitive.bind(*moved, operation=operation), [0] * len(operation.results)


_primitive.def_impl(_eager)
_primitive.def_abstract_eval(_results)
mlir.register_lowering(_primitive, mlir.lower_fun(_staged, multiple_results=True))
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _vmap
