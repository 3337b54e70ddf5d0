"""A compiled function's kernel on one GPU, with the function's context bound to it."""

from __future__ import annotations

import ctypes
import functools
import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from armwright.backends.c import Precision
from armwright.backends.compiled import Compiled
from armwright.backends.cuda import driver
from armwright.backends.cuda.source import kernel_source
from armwright.backends.llvm.jit import compile_lock
from armwright.backends.operation import traced


@functools.cache
def _loaded(key: tuple[Any, ...], device: driver.Device, precision: Precision) -> tuple[Any, Any, Any]:
    """The function, and the form of its results. The graph is let go."""
    program = traced(*key)
    results = [(r.shape, r.boolean, r.series.table if r.series else None) for r in program.results]
    return device.load(kernel_source(program, key[-1], precision)), results, program.structure


class DeviceKernel:
    def __init__(self, compiled: Compiled, index: int, precision: Precision) -> None:
        self.device = driver.device(index)
        with compile_lock:
            self._function, self.results, self.structure = _loaded(compiled.key, self.device, precision)
        self._context = np.concatenate([[], *compiled.hidden], axis=None).astype(precision.dtype).tobytes()
        # A pointer to the kernel's parameter, then that parameter: see `source`.
        slots, padded = (
            len(compiled.arguments) + len(self.results),
            8 * max(1, math.ceil(len(self._context) / 8)),
        )
        self._layout = struct.Struct(f"Qq{3 * slots}Q{padded}s")
        self._buffer = ctypes.c_uint64 * (self._layout.size // 8)

    def launch(self, count: int, slots: Sequence[int], stream: int) -> None:
        """`slots` has an address, whether it varies, and a count of rows for each argument and result."""
        if count:
            buffer = self._buffer()
            address = ctypes.addressof(buffer)
            self._layout.pack_into(buffer, 0, address + 8, count, *slots, self._context)
            self.device.launch(self._function, count, address, stream)
