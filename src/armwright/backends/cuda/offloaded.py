"""A compiled function whose NumPy arguments go to a GPU, and whose results come back."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from armwright.backends.compiled import Compiled
from armwright.backends.cuda.gpu import Gpu
from armwright.backends.cuda.kernel import DeviceKernel
from armwright.trace.trees import unflatten
from armwright.values import Array


class Offloaded:
    """Called as its `Compiled` is. It waits for the results, so it raises the same errors too."""

    def __init__(self, compiled: Compiled, gpu: Gpu) -> None:
        self._compiled, self._real = compiled, gpu.precision.dtype
        self._kernel = DeviceKernel(compiled, gpu.index, gpu.precision)

    def __call__(self, *values: Any, out: Sequence[Array | None] = ()) -> Any:
        arrays, shapes, batch = self._compiled._checked(values)
        device, slots, results = self._kernel.device, [], []
        with contextlib.ExitStack() as held:
            for array, shape in zip(arrays, shapes, strict=True):
                varies = array.size != math.prod(shape)
                with np.errstate(over="ignore"):
                    rows = np.asarray(
                        np.broadcast_to(array, batch + shape) if varies else array, self._real, "C"
                    )
                slots += [held.enter_context(device.memory(rows.nbytes)), varies, shape[0] if shape else 0]
                device.upload(slots[-3], rows)
            for shape, boolean, table in self._kernel.results:
                steps = () if table is None else shapes[table][:1]
                results.append(np.empty(batch + steps + shape, bool if boolean else self._real))
                slots += [held.enter_context(device.memory(results[-1].nbytes)), 1, sum(steps)]
            self._kernel.launch(math.prod(batch), slots, stream=0)
            for pointer, result in zip(slots[3 * len(arrays) :: 3], results, strict=True):
                device.download(pointer, result)

        for result, (_, _, table) in zip(results, self._kernel.results, strict=True):
            if table is None and not (finite := np.isfinite(result)).all():
                self._compiled._fail(
                    arrays, shapes, batch, np.unravel_index(finite.argmin(), finite.shape)[: len(batch)]
                )
        with np.errstate(invalid="ignore"):  # the rows after a loop's stop are unwritten
            leaves = [x if x.dtype == bool else x.astype(float, copy=False) for x in results]
        for i, target in enumerate(out):
            if target is not None:
                target[...], leaves[i] = leaves[i], target
        return unflatten(self._kernel.structure, [x if x.ndim else x.item() for x in leaves])
