"""Plans: what the native entry must know to call a kernel, as a block of memory that it can read."""

from __future__ import annotations

import dataclasses
import math
import sys
from collections.abc import Sequence

import numpy as np

from armwright.backends.batch import SECONDS_WORTH_A_THREAD
from armwright.backends.cpython import slot_offsets
from armwright.backends.kernel import Kernel
from armwright.trace import Argument
from armwright.values import Array

MOST_SLOTS = 24
MOST_AXES = 3

_KERNELS = ("single", "single_scratch", "batch", "scratch", "most_rows")
HEADER = np.dtype([(name, np.int64) for name in (*_KERNELS, "given", "inputs", "results", "result_class")])
# One for each slot. `address` is a bound argument's data, or the dtype of a result or a float32 table.
RECORD = np.dtype(
    [
        ("ndim", np.int64),
        ("shape", np.int64, MOST_AXES),
        ("bytes", np.int64),
        ("address", np.int64),
        ("field", np.int64),  # the name of a result in its class
        ("offset", np.int64),  # and its place in an instance, if the class has slots
    ]
)


class CallPlan:
    """`memory` holds a HEADER and the RECORDs. The plan keeps alive all that they point to."""

    def __init__(self, arguments: Sequence[Argument], bound: Sequence[Array], kernel: Kernel) -> None:
        kind, names, _ = kernel.structure
        fields = (
            list(map(sys.intern, names)) if isinstance(kind, type) and names else [None] * len(kernel.results)
        )
        records = [_record(a.shape, 8, id(np.dtype(np.float32)) if a.float32 else 0) for a in arguments]
        records += [_record(array.shape[:1], 8, array.ctypes.data) for array in bound]
        for (shape, scalar, _), name in zip(kernel.results, fields, strict=True):
            records.append(_record(shape, np.dtype(scalar).itemsize, id(np.dtype(scalar)), id(name)))

        self._kept = [bound, kind, fields]
        self.memory = np.zeros(HEADER.itemsize + len(records) * RECORD.itemsize, dtype=np.uint8)
        self.memory[HEADER.itemsize :].view(RECORD)[:] = records
        self._header = self.memory[: HEADER.itemsize].view(HEADER)
        if offsets := slot_offsets(kind):
            self.memory[HEADER.itemsize :].view(RECORD)["offset"][-len(offsets) :] = offsets
        counts = (len(arguments), len(arguments) + len(bound), len(fields))
        self._header[0] = (0, 0, 0, 0, -1, *counts, 0 if kind == "leaf" else id(kind))

    @staticmethod
    def is_possible(arguments: Sequence[Argument], bound: Sequence[Array], kernel: Kernel) -> bool:
        """The entry takes arrays of fixed shape and float32 tables. It gives a result, or a flat tree."""
        kind, _, children = kernel.structure
        flat = (kind is tuple or dataclasses.is_dataclass(kind)) and all(
            child.kind == "leaf" for child in children
        )
        shapes = [a.shape for a in arguments] + [shape for shape, _, _ in kernel.results]
        return (
            (kind == "leaf" or (flat and not hasattr(kind, "tree_unflatten") and bool(children)))
            and not any(a.table and not a.float32 for a in arguments)
            and all(table is None for _, _, table in kernel.results)
            and all(len(shape) <= MOST_AXES for shape in shapes)
            and len(shapes) + len(bound) <= MOST_SLOTS
        )

    def use(self, kernel: Kernel, seconds_per_state: float) -> None:
        self._kept.append(kernel)
        if kernel.states == 1:
            self._header["single_scratch"] = kernel.scratch_size
            self._header["single"] = kernel.address
        else:  # batches that are worth two threads go through Python
            self._header["scratch"] = kernel.scratch_size
            self._header["batch"] = kernel.address
            self._header["most_rows"] = int(2 * SECONDS_WORTH_A_THREAD / seconds_per_state)


def _record(shape: tuple[int, ...], itemsize: int, address: int = 0, field: int = 0) -> tuple[object, ...]:
    return len(shape), shape + (0,) * (MOST_AXES - len(shape)), itemsize * math.prod(shape), address, field, 0
