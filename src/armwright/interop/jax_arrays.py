"""Compiled calls on JAX arrays, under any of its transformations.

A call is one primitive, which runs our kernels on XLA's own buffers. Emitting the graph as JAX operations
instead is slower by orders of magnitude, to compile and to run: see `benchmarks/learning.py`.
"""

from __future__ import annotations

import _thread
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
from jax.sharding import NamedSharding, PartitionSpec

from armwright.backends import Compiled
from armwright.backends.operation import Operation
from armwright.errors import InputError
from armwright.interop.device import kernel_on
from armwright.trace.trees import Structure
from armwright.values import as_numbers

_primitive = Primitive("armwright")  # its operands have the same batch axes and sharding: see `_bind`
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
    _register(operation.program.structure)
    return operation.tree(_bind(operation, arrays))


def _bind(operation: Operation, arrays: Sequence[Any]) -> list[Any]:
    """Broadcast the operands over the batch and over the devices, with JAX's own operations.

    Their transposes then sum the gradient of an operand that rows or devices share.
    """
    batch = operation.batch(arrays)
    arrays = [jnp.broadcast_to(x, batch + a.shape) for a, x in zip(operation.arguments, arrays, strict=True)]
    types = [jax.typeof(x) for x in arrays]
    if meshes := [t.sharding.mesh for t in types if not t.sharding.mesh.empty]:
        if meshes[0].explicit_axes:  # split each batch axis as any operand does, and keep each state whole
            split = [next(filter(None, (t.sharding.spec[i] for t in types)), None) for i in range(len(batch))]
            mesh = next((x.sharding.mesh for x in arrays if _is_on_mesh(x)), meshes[0])
            arrays = jax.reshard(arrays, NamedSharding(mesh, PartitionSpec(*split)))
        # Under `shard_map`, every operand must vary over the mesh axes that any of them varies over.
        manual = [t.manual_axis_type for t in types]
        varying = frozenset().union(*(m.varying | m.reduced | m.unreduced for m in manual))
        arrays = [
            jax.lax.pcast(x, tuple(varying - m.varying), to="varying")
            for x, m in zip(arrays, manual, strict=True)
        ]
    return _primitive.bind(*arrays, operation=operation)


def _is_on_mesh(x: Any) -> bool:
    """Whether it is a concrete array on a mesh of devices."""
    concrete = isinstance(x, jax.Array) and not isinstance(x, jax.core.Tracer)
    return concrete and isinstance(x.sharding, NamedSharding)


@functools.cache
def _register(structure: Structure) -> None:
    """Results that are dataclasses become pytrees, so that they can leave a transformed function."""
    if dataclasses.is_dataclass(structure.kind):
        register_dataclass(structure.kind)


register_dataclass: Callable[[Any], Any] = functools.cache(jax.tree_util.register_dataclass)


def _results(*arrays: Any, operation: Operation) -> list[Any]:
    """They have the operands' batch axes, and lie on the devices as those do."""
    first = arrays[0]
    rank = first.ndim - len(operation.arguments[0].shape)
    sharding = first.sharding.update(spec=PartitionSpec(*first.sharding.spec[:rank]))
    return [
        first.update(first.shape[:rank] + shape, bool if boolean else first.dtype, False, sharding=sharding)
        for shape, boolean in operation.results
    ]


def _on_host(*arrays: Any, operation: Operation) -> list[Any]:
    """As everywhere in JAX, what is not finite is passed on and raises nothing."""
    results = operation.run([np.asarray(x).astype(float, copy=False) for x in arrays], raises=False)
    return [x if x.dtype == bool else x.astype(arrays[0].dtype, copy=False) for x in results]


def _eager(*arrays: Any, operation: Operation) -> list[Any]:
    if jax.default_backend() == "cpu" and not any(map(_is_on_mesh, arrays)):
        return [jnp.asarray(x) for x in _on_host(*arrays, operation=operation)]
    with jax.disable_jit(False):
        return _jitted(*arrays, operation=operation)


_jitted = jax.jit(_primitive.bind, static_argnames="operation")


def fill_on_cpu(operation: Operation, _: Any, results: list[Any], *given: Any) -> None:
    for buffer, result in zip(results, _on_host(*given, operation=operation), strict=True):
        np.asarray(buffer)[...] = result


def fill_on_gpu(operation: Operation, context: Any, results: list[Any], *given: Any) -> None:
    kernel = kernel_on(operation, given[0].__dlpack_device__()[1], given[0].dtype.itemsize)
    slots = [n for x in (*given, *results) for n in (x.__cuda_array_interface__["data"][0], 1, 0)]
    kernel.launch(math.prod(given[0].shape) // operation.arguments[0].size, slots, context.stream)


def _uninterrupted(fill: Callable[..., None], operation: Operation, context: Any, *buffers: Any) -> None:
    """XLA may call back on the main thread, and turns a KeyboardInterrupt there into a ValueError.

    So the results are filled in after all, and Ctrl-C is sent again when JAX's callback drops their list.
    """
    try:
        fill(operation, context, *buffers)
    except KeyboardInterrupt:
        fill(operation, context, *buffers)
        buffers[0].append(_PendingInterrupt())


class _PendingInterrupt:
    """Sends Ctrl-C when it is dropped. It does so by a built-in, as Python code would take the signal."""

    __del__ = staticmethod(_thread.interrupt_main)


def _staged(platform: str | None, *arrays: Any, operation: Operation) -> list[Any]:
    dtype = arrays[0].dtype
    arrays = tuple(x.astype(jnp.promote_types(dtype, jnp.float32)) for x in arrays)
    types = _results(*map(jax.typeof, arrays), operation=operation)
    shapes = [jax.ShapeDtypeStruct(t.shape, t.dtype) for t in types]
    if platform is None:  # any other accelerator goes through the host
        results = jax.pure_callback(functools.partial(_on_host, operation=operation), shapes, *arrays)
    else:
        fill = fill_on_gpu if platform == "cuda" else fill_on_cpu
        results = buffer_callback(functools.partial(_uninterrupted, fill, operation), shapes)(*arrays)
    if types[0].sharding.mesh.explicit_axes:
        results = jax.reshard(results, [t.sharding for t in types])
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
    moved = [x if i is None else jnp.moveaxis(x, i, 0) for x, i in zip(arrays, axes, strict=True)]
    return _bind(operation, moved), [0] * len(operation.results)


_primitive.def_impl(_eager)
_primitive.def_abstract_eval(_results)
for _platform in (None, "cpu", "cuda"):
    _lowering = mlir.lower_fun(functools.partial(_staged, _platform), multiple_results=True)
    mlir.register_lowering(_primitive, _lowering, _platform)
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _vmap
