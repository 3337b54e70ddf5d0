"""Compiled calls on CuPy arrays."""

from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from armwright.backends import Compiled
from armwright.backends.operation import Operation
from armwright.errors import InputError
from armwright.interop.device import Library, run_on_device
from armwright.values import as_numbers

_LIBRARY = Library(
    place=lambda x: (x.device.id, cupy.cuda.get_current_stream().ptr),
    address=lambda x: x.data.ptr,
    contiguous=cupy.ascontiguousarray,
    broadcast=cupy.broadcast_to,
    empty=lambda like, shape, boolean: cupy.empty(shape, bool if boolean else like.dtype),
)


def call(compiled: Compiled, values: Sequence[Any]) -> Any:
    """`compiled(*values)` on the arrays' device, in the dtype that they and float32 promote to."""
    operation = Operation.of(compiled)
    named = {a.name: x for a, x in zip(operation.arguments, values, strict=True)}
    given = {name: x for name, x in named.items() if isinstance(x, cupy.ndarray)}
    first, device = next((name, x.device) for name, x in given.items())
    for name, x in given.items():
        if x.dtype.kind not in "fiu":
            raise InputError(f"{name} must hold real numbers, not {x.dtype}.")
        if x.device.id != device.id:
            raise InputError(f"{first} is on GPU {device.id} and {name} on {x.device.id}. Move them to one.")
    dtype = np.result_type(np.float32, *(x.dtype for x in given.values()))
    with device:
        arrays = [
            cupy.asarray(x if name in given else as_numbers(name, x), dtype) for name, x in named.items()
        ]
        return operation.tree(run_on_device(operation, _LIBRARY, arrays))
