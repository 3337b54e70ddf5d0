"""Runs an operation on another library's GPU arrays: where they lie, on its stream, and without waiting."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from armwright.backends.cuda.gpu import Gpu
from armwright.backends.cuda.kernel import DeviceKernel
from armwright.backends.operation import Operation


class Library(NamedTuple):
    """What is needed of an array library."""

    place: Callable[[Any], tuple[int, int]]  # an array's device, and the current stream there
    address: Callable[[Any], int]
    contiguous: Callable[[Any], Any]  # copies only if it must
    broadcast: Callable[[Any, tuple[int, ...]], Any]
    empty: Callable[[Any, tuple[int, ...], bool], Any]  # like an array, of a shape, and maybe of booleans


@functools.lru_cache(maxsize=256)
def kernel_on(operation: Operation, device: int, itemsize: int) -> DeviceKernel:
    return operation.compiled.on_gpu(Gpu(device, "float32" if itemsize == 4 else "float64"))


def run_on_device(operation: Operation, library: Library, arrays: Sequence[Any]) -> list[Any]:
    """`arrays` are on one device, and all float32 or all float64."""
    first = arrays[0]
    device, stream = library.place(first)
    kernel = kernel_on(operation, device, first.itemsize)
    batch, count, layouts = layouts_of(operation, *[x.shape for x in arrays])
    # A copy is freed on return. Both libraries reuse memory only on its own stream, so after the kernel.
    kept = []
    slots: list[int] = []
    for array, (varies, spread) in zip(arrays, layouts, strict=True):
        kept.append(library.contiguous(library.broadcast(array, spread) if spread else array))
        slots += library.address(kept[-1]), varies, 0
    results = [library.empty(first, batch + shape, boolean) for shape, boolean in operation.results]
    for result in results:
        slots += library.address(result), 1, 0
    kernel.launch(count, slots, stream)
    return results


@functools.lru_cache(maxsize=256)
def layouts_of(
    operation: Operation, *shapes: tuple[int, ...]
) -> tuple[tuple[int, ...], int, list[tuple[bool, tuple[int, ...] | None]]]:
    """The batch and its size; for each argument, whether it varies and any shape to spread it to."""
    batch = operation.batch([np.broadcast_to(0.0, shape) for shape in shapes])
    layouts = []
    for argument, shape in zip(operation.arguments, shapes, strict=True):
        varies, whole = math.prod(shape) != argument.size, batch + argument.shape
        layouts.append((varies, whole if varies and math.prod(shape) != math.prod(whole) else None))
    return batch, math.prod(batch), layouts
