"""A compiled function's kernel on one GPU, with the function's context bound to it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from armwright.backends.arguments import Given
from armwright.backends.cuda import driver
from armwright.backends.cuda.gpu import Gpu
from armwright.backends.cuda.source import kernel_source
from armwright.backends.kernel import Recipe, program_of
from armwright.backends.llvm.jit import compile_lock
from armwright.backends.precision import Precision
from armwright.trace.program import digest
from armwright.values import Array

_by_graph: dict[tuple[bytes, int, driver.Device, Precision], driver.Function] = {}


@functools.lru_cache(maxsize=256)
def _loaded(recipe: Recipe, device: driver.Device, precision: Precision) -> tuple[driver.Function, Any, Any]:
    """The function, and the form of its results. The graph is let go."""
    program, own = program_of(recipe), len(recipe.arguments)
    results = [(r.shape, r.boolean, r.table) for r in program.results]
    key = digest(program), own, device, precision
    with compile_lock:
        if key not in _by_graph:
            _by_graph[key] = device.load(kernel_source(program, own, precision, device.most_shared_bytes))
    return _by_graph[key], results, program.structure


class DeviceKernel:
    def __init__(self, recipe: Recipe, hidden: Sequence[Array], gpu: Gpu) -> None:
        self.device, self._real = driver.device(gpu.index), gpu.precision.dtype
        self._function, self.results, self.structure = _loaded(recipe, self.device, gpu.precision)
        self._context = np.concatenate([[], *hidden], axis=None).astype(self._real).tobytes()
        # A pointer to the kernel's parameter, then that parameter: see `source`.
        slots = len(recipe.arguments) + len(self.results)
        padded = 8 * max(1, math.ceil(len(self._context) / 8))
        self._layout = struct.Struct(f"Qq{3 * slots}Q{padded}s")
        self._buffer = ctypes.c_uint64 * (self._layout.size // 8)

    def launch(self, count: int, slots: Sequence[int], stream: int) -> None:
        """`slots` has an address, whether it varies, and a count of rows for each argument and result."""
        if count:
            buffer = self._buffer()
            address = ctypes.addressof(buffer)
            self._layout.pack_into(buffer, 0, address + 8, count, *slots, self._context)
            self.device.launch(self._function, count, address, stream)

    def run(self, given: Given, out: Sequence[Array | None]) -> tuple[list[Array], int | None]:
        """On NumPy arrays, and waiting for it: the results, and a state that is not finite, if any is."""
        _, arrays, shapes, batch = given
        device, slots, results = self.device, [], []
        with contextlib.ExitStack() as held:
            for array, shape in zip(arrays, shapes, strict=True):
                varies = array.size != math.prod(shape)
                with np.errstate(over="ignore"):
                    rows = np.asarray(
                        np.broadcast_to(array, batch + shape) if varies else array, self._real, "C"
                    )
                slots += [held.enter_context(device.memory(rows.nbytes)), varies, shape[0] if shape else 0]
                device.upload(slots[-3], rows)
            for shape, boolean, table in self.results:
                steps = () if table is None else shapes[table][:1]
                results.append(np.empty(batch + steps + shape, bool if boolean else self._real))
                slots += [held.enter_context(device.memory(results[-1].nbytes)), 1, sum(steps)]
            self.launch(math.prod(batch), slots, stream=0)
            for pointer, result in zip(slots[3 * len(arrays) :: 3], results, strict=True):
                device.download(pointer, result)

        for result, (shape, _, table) in zip(results, self.results, strict=True):
            if table is None and not (finite := np.isfinite(result)).all():
                return [], int(finite.argmin()) // math.prod(shape)
        with np.errstate(invalid="ignore"):  # the rows after a loop's stop are unwritten
            leaves = [x if x.dtype == bool else x.astype(float, copy=False) for x in results]
        for i, target in enumerate(out):
            if target is not None:
                target[...], leaves[i] = leaves[i], target
        return leaves, None
