"""Checks the numbers, arrays and flags that users pass, and says what is wrong with them.

Each function takes the name to use in its message, then the value. Text and booleans are not numbers.
"""

import math
import reprlib
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from armwright.errors import InputError
from armwright.foreign import as_numpy

Array: TypeAlias = NDArray[Any]  # of floats or, in traced code, of floats and traced scalars
Progress: TypeAlias = Callable[[float], None]  # is told the share of the work that is done

LARGEST = 1e15  # in SI units; products of such numbers still cannot overflow


def as_numbers(name: str, value: Any) -> Array:
    """`value` as an array of real numbers, of whatever type and layout it has."""
    if isinstance(value, np.ndarray) and type(value) is not np.ndarray and np.ma.is_masked(value):
        raise InputError(f"{name} has masked values. Fill or remove them.")
    try:
        array: Array = as_numpy(name, value)
        if array.dtype == object and None not in array.flat:
            array = array.astype(float)
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise InputError(
            f"{name} must be a rectangular array of numbers, not {reprlib.repr(value)}."
        ) from error
    if array.dtype.kind not in "fiu":
        raise InputError(f"{name} must hold real numbers, not {reprlib.repr(value)}.")
    return array


def as_finite(name: str, value: Any) -> Array:
    """A fresh, read-only float64 copy of `value`, which must be finite."""
    array = as_numbers(name, value).astype(float)
    require_finite(name, array)
    array.flags.writeable = False
    return array


def as_array(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    """A fresh, read-only float64 copy of a few numbers in just that shape, each below `LARGEST` in size."""
    is_plain = type(value) is np.ndarray and value.dtype.kind == "f"
    array: Array = (value if is_plain else as_numbers(name, value)).astype(float)
    if array.shape != shape:
        expected = " × ".join(map(str, shape)) + " numbers" if shape else "a number"
        raise InputError(f"{name} must be {expected}, not {reprlib.repr(value)}.")
    for entry in array.ravel().tolist():
        if not -LARGEST < entry < LARGEST:
            raise InputError(f"{name} must be finite and below {LARGEST:g}, not {array.tolist()}.")
    array.setflags(write=False)
    return array


def as_number(name: str, value: Any) -> float:
    is_plain = isinstance(value, float) and abs(value) < LARGEST
    return float(value if is_plain else as_array(name, value, ()))


def per_joint(name: str, value: Any, count: int, *, batch: bool = False, finite: bool = True) -> Array:
    """One value for all, or one for each of `count` joints, as a fresh array with the joints last.

    With `batch` it may have leading axes. Unless it must be `finite`, it may hold infinities, but no NaN.
    """
    array = as_numbers(name, value)
    if array.shape[-1:] not in ((), (1,), (count,)) or (array.ndim > 1 and not batch):
        given = f"{len(array)}" if array.ndim == 1 else f"an array of shape {array.shape}"
        raise InputError(f"{name} must be one value, or one for each of the {count} joints, not {given}.")
    if finite or np.count_nonzero(np.isnan(array)):
        require_finite(name, array if finite else np.where(np.isinf(array), 0.0, array))
    return array + np.zeros(count)


def as_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {reprlib.repr(value)}.")
    return bool(value)


def as_positive(name: str, value: Any) -> float:
    number = as_finite(name, value)
    if number.ndim or number <= 0:
        raise InputError(f"{name} must be one positive number, not {reprlib.repr(value)}.")
    return float(number)


def as_whole(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(
            f"{name} must be a whole number from {least} to {most:,}, not {reprlib.repr(value)}."
        )
    return int(value)


def set_fields(instance: object, values: Mapping[str, Any]) -> None:
    """For a frozen dataclass that is still being made."""
    for name, value in values.items():
        object.__setattr__(instance, name, value)


def check_fields(instance: object, **checks: Callable[[str, Any], Any]) -> None:
    """Put fields of a frozen dataclass through checks such as `as_positive`, and keep what those return."""
    set_fields(instance, {name: check(name, getattr(instance, name)) for name, check in checks.items()})


def require_finite(name: str, array: Array, row: tuple[int, ...] = ()) -> None:
    """Raise for the first NaN or infinity in `array`, which is row `row` of the argument `name`."""
    finite = np.isfinite(array)
    if not finite.all():
        element = np.unravel_index(np.argmin(finite), array.shape)
        index = f"[{', '.join(map(str, row + element))}]" if row + element else ""
        raise InputError(f"{name}{index} is {array[element]}{in_row(row)}. Every value must be finite.")


def in_row(row: tuple[Any, ...]) -> str:
    if not row:
        return ""
    return f" (row {row[0] if len(row) == 1 else tuple(map(int, row))} of the batch)"


def batch_axes(name: str, array: Array, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The axes of `array` before its last ones, which must be `shape`."""
    leading = array.ndim - len(shape)
    if leading < 0 or array.shape[leading:] != shape:
        wanted = f"{shape[0]} values on its last axis" if len(shape) == 1 else f"last axes of shape {shape}"
        raise InputError(f"{name} must have {wanted}, but its shape is {array.shape}.")
    return array.shape[:leading]


def common_batch(batches: Mapping[str, tuple[int, ...]]) -> tuple[int, ...]:
    """Several arguments' batch axes, broadcast together."""
    distinct = set(batches.values()) - {()}
    if len(distinct) <= 1:
        return next(iter(distinct), ())
    try:
        return np.broadcast_shapes(*distinct)
    except ValueError:
        shapes = ", ".join(f"{name} has {shape}" for name, shape in batches.items() if shape)
        raise InputError(f"The batch axes do not broadcast: {shapes}.") from None


def allocate(shape: tuple[int, ...], scalar: type = float, *, zeroed: bool = False) -> Array:
    try:
        return (np.zeros if zeroed else np.empty)(shape, scalar)
    except (MemoryError, ValueError):
        size = 8 * math.prod(shape) / 1e9
        raise InputError(f"A result of shape {shape} needs {size:,.0f} GB, more than there is.") from None
