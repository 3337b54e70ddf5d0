"""Where CPython and NumPy keep things in memory, derived from this interpreter and checked against it."""

import ctypes
import dataclasses
import functools
import struct
from typing import Any, cast

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from armwright.errors import ArmwrightError

_HEAD = object.__basicsize__
OBJECT_TYPE = _HEAD - 8
FLOAT_VALUE = _HEAD
LIST_ITEMS = _HEAD + 8
# PyArrayObject_fields and PyArray_Descr in NumPy's ndarraytypes.h, which are part of its stable ABI.
ARRAY_DATA, ARRAY_NDIM, ARRAY_SHAPE, ARRAY_DTYPE, ARRAY_FLAGS = (_HEAD + 8 * i for i in (0, 1, 2, 5, 6))
DTYPE_CODE = _HEAD + 9  # the type character, then the byte order
(NATIVE_DOUBLE,) = struct.unpack("h", b"d=")
ALIGNED_CONTIGUOUS = 0x101
_NEW_FROM_DESCR = 94  # PyArray_NewFromDescr's place in NumPy's C API table


def function_address(name: str) -> int:
    if name == "PyArray_NewFromDescr":
        prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        capsule = _multiarray_umath._ARRAY_API  # noqa: SLF001 (where NumPy's own headers find it)
        table = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
        return _read(table + 8 * _NEW_FROM_DESCR)
    return ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value or 0


def _read(address: int, code: str = "q") -> int:
    return struct.unpack(code, ctypes.string_at(address, struct.calcsize(code)))[0]


def slot_offsets(kind: Any) -> tuple[int, ...]:
    """Where an instance of a frozen dataclass with slots keeps each field. Empty for any other class."""
    if not (dataclasses.is_dataclass(kind) and "__slots__" in vars(kind)):
        return ()
    probe: object = object.__new__(cast(type, kind))
    markers = {x.name: object() for x in dataclasses.fields(kind)}
    for name, marker in markers.items():
        object.__setattr__(probe, name, marker)
    places = {_read(id(probe) + offset): offset for offset in range(_HEAD, type(probe).__basicsize__, 8)}
    frozen = vars(kind)["__dataclass_params__"].frozen
    return tuple(places[id(marker)] for marker in markers.values()) if frozen else ()


@functools.cache
def verify_layout() -> None:
    """Read known objects through the offsets above, before any native code relies on them."""
    array, number = np.zeros((2, 3)), 1.5
    items = [array]
    if not (
        struct.calcsize("P") == 8
        and _read(id(array) + OBJECT_TYPE) == id(np.ndarray)
        and _read(id(array) + ARRAY_DATA) == array.ctypes.data
        and _read(id(array) + ARRAY_NDIM, "i") == array.ndim
        and _read(id(array) + ARRAY_DTYPE) == id(array.dtype)
        and _read(id(array) + ARRAY_FLAGS, "i") & ALIGNED_CONTIGUOUS == ALIGNED_CONTIGUOUS
        and _read(_read(id(array) + ARRAY_SHAPE) + 8) == array.shape[1]
        and _read(id(array.dtype) + DTYPE_CODE, "h") == NATIVE_DOUBLE
        and _read(id(number) + FLOAT_VALUE, "d") == number
        and _read(_read(id(items) + LIST_ITEMS)) == id(array)
    ):
        raise ArmwrightError(
            "This Python or NumPy lays out its objects in a way that Armwright does not know."
        )
