"""Compiled calls on JAX arrays, under any of its transformations.

A call is one primitive, which runs our kernels on XLA's own buffers. Emitting the graph as JAX operations
instead is slower by orders of magnitude, to compile and to run: see `benchmarks/learning.py`.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from armwright.backends import Compiled
from armwright.backends.operation import Operation
from armwright.errors import InputError
from armwright.interop.device import kernel_on
from armwright.trace.trees import Structure
from armwright.values import as_numbers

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
    return operation.tree(_primitive.bind(*arrays, operation=operation))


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
    if jax.default_backend() == "cpu":
        return [jnp.asarray(x) for x in _on_host(*arrays, operation=operation)]
    with jax.disable_jit(False):
        return _jitted(*arrays, operation=operation)


_jitted = jax.jit(_primitive.bind, static_argnames="operation")


def _fill_on_cpu(operation: Operation, _: Any, results: list[Any], *given: Any) -> None:
    for buffer, result in zip(results, _on_host(*given, operation=operation), strict=True):
        np.asarray(buffer)[...] = result


def _fill_on_gpu(operation: Operation, context: Any, results: list[Any], *given: Any) -> None:
    kernel = kernel_on(operation, given[0].__dlpack_device__()[1], given[0].dtype.itemsize)
    slots = [n for x in (*given, *results) for n in (x.__cuda_array_interface__["data"][0], 1, 0)]
    kernel.launch(math.prod(given[0].shape) // operation.arguments[0].size, slots, context.stream)


def _staged(platform: str | None, *arrays: Any, operation: Operation) -> list[Any]:
    dtype = arrays[0].dtype
    arrays = tuple(x.astype(jnp.promote_types(dtype, jnp.float32)) for x in arrays)
    shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in _results(*arrays, operation=operation)]
    if platform is None:  # any other accelerator goes through the host
        results = jax.pure_callback(functools.partial(_on_host, operation=operation), shapes, *arrays)
    else:
        fill = _fill_on_gpu if platform == "cuda" else _fill_on_cpu
        results = buffer_callback(functools.partial(fill, operation), shapes)(*arrays)
    return [x if x.dtype == bool else x.astype(dtype) for x in results]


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
for _platform in (None, "cpu", "cuda"):
    _lowering = mlir.lower_fun(functools.partial(_staged, _platform), multiple_results=True)
    mlir.register_lowering(_primitive, _lowering, _platform)
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _vmap
