"""How a law declares its gains, and how what a user gives is read: by joint, as a matrix, or as a batch."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError
from armwright.numerics.least_squares import factorise_damped
from armwright.trace import maximum, sqrt
from armwright.values import Array, as_finite, as_whole, batch_axes

_Values: TypeAlias = float | np.number[Any] | Array
# One value, one a joint or a matrix, perhaps after batch axes; or None, for the controller to choose.
Gains: TypeAlias = _Values | Sequence[_Values | Sequence[_Values | Sequence[_Values]]] | None

_MOST_VALUES = 4096
_ROUNDING = 1e-9  # of a matrix's largest entry
_LEAST_PIVOT, _EPSILON = 1e-6, 1e-30  # keep a divisor above 0, in single precision too


@dataclass(frozen=True)
class GainSpec:
    """How a gain was declared."""

    shape: tuple[int, ...] | None  # None for one value a joint
    optional: bool
    positive: bool
    signed: bool
    matrix: bool

    def shape_for(self, dof: int, *, as_matrix: bool = False) -> tuple[int, ...]:
        """Of one set, on an arm of `dof` joints."""
        return (self.shape or (dof,)) * (1 + as_matrix)


def gain(
    size: int | tuple[int, ...] | None = None,
    *,
    default: ArrayLike | None = None,
    optional: bool = False,
    positive: bool = False,
    signed: bool = False,
    matrix: bool = False,
) -> Any:
    """Declares a gain: a field with a value for each joint, or of the shape `size`, after any batch axes.

    An `optional` one that is left out stays None, and is not among the controller's `gains`. Only a `signed`
    one may be negative, and a `positive` one may not be 0 either, in Python or in exported code. With
    `matrix`, a symmetric positive semi-definite matrix will do in place of the values on its diagonal.
    """
    if size is None and np.ndim(default) > 1:  # type: ignore[arg-type]
        size = np.shape(default)  # type: ignore[arg-type]
    sizes = size if isinstance(size, tuple | list) else () if size is None else (size,)
    shape = tuple(as_whole("A gain's size", x, 1, _MOST_VALUES) for x in sizes) or None
    if (positive and signed) or (matrix and len(sizes) > 1):
        raise InputError("A gain cannot be both positive and signed, nor have both matrix=True and two axes.")
    spec = GainSpec(shape, optional, positive, signed, matrix)
    return dataclasses.field(default=_frozen(default), metadata={"gain": spec})


def _frozen(value: Any) -> Any:
    """A dataclass takes no array or list as a default."""
    return tuple(map(_frozen, value)) if np.ndim(value) else np.asarray(value).item()


@functools.lru_cache(maxsize=256)
def gain_specs(kind: Any) -> Mapping[str, GainSpec]:
    """The gains that a class declares."""
    return {x.name: x.metadata["gain"] for x in dataclasses.fields(kind) if "gain" in x.metadata}


def times(gain: Array, values: Array) -> Array:
    """In `step`: the product with a gain that is a matrix, or only its diagonal."""
    return gain @ values if gain.ndim == 2 else gain * values


def diagonal(gain: Array) -> Array:
    """Of one such gain."""
    return gain.diagonal() if gain.ndim == 2 else gain


def part_of(gain: Array, rows: list[int]) -> Array:
    return gain[np.ix_(rows, rows)] if gain.ndim == 2 else gain[rows]


def inverse(gain: Array) -> Array:
    """As a matrix."""
    if gain.ndim == 1:
        return np.diag(1.0 / gain)
    return np.array([factorise_damped(gain, 0.0).solve(unit) for unit in np.eye(len(gain))])


def square_root(gain: Array) -> Array:
    """A lower triangular L with L Lᵀ = gain. A direction with no gain gives a column of zeros."""
    if gain.ndim == 1:
        return np.diag(sqrt(gain))
    columns, rest = [], gain
    for k in range(len(gain)):
        pivot = maximum(rest[k, k], 0.0) + _LEAST_PIVOT * gain[k, k] + _EPSILON
        columns.append(np.concatenate([np.zeros(k), rest[k:, k] / sqrt(pivot)]))
        rest = rest - np.outer(columns[-1], columns[-1])
    return np.array(columns).T


def checked_gain(name: str, value: Gains, spec: GainSpec, dof: int, *, by_joint: bool) -> tuple[Array, bool]:
    """The gain, and whether it is a full matrix. `by_joint` says that `step` would only use a diagonal."""
    if isinstance(value, np.ndarray) and value.strides[-1:] == (0,):
        value = value[..., :1]  # one value that was broadcast, as below, suits any robot
    array, shape = as_finite(name, value), spec.shape_for(dof)
    if len(shape) == 1 and shape != (1,) and array.shape[-2:] == shape * 2:
        own = array.diagonal(axis1=-2, axis2=-1)
        if not ((spec.matrix or by_joint) and np.count_nonzero(array) == np.count_nonzero(own)):
            return _checked_matrix(name, array, spec), True
        array = as_finite(name, own)
    elif array.shape[-len(shape) :] == (1,) * min(array.ndim, len(shape)):
        array = np.broadcast_to(array, (*array.shape[: -len(shape)], *shape))
    try:
        batch_axes(name, array, shape)
    except InputError as error:
        hint = f" For another shape, declare it as aw.gain({array.shape})." * (
            array.ndim == 2 and not by_joint
        )
        raise InputError(f"{error}{hint}") from None
    if (array < 0).any() and not spec.signed:
        hint = " To allow that, declare it with signed=True." * (not by_joint)
        raise InputError(f"{name} must not be negative, but holds {array.min():g}.{hint}")
    if spec.positive and not array.all():
        raise InputError(f"{name} must be above 0.")
    return array, False


def _checked_matrix(name: str, array: Array, spec: GainSpec) -> Array:
    size, noise = array.shape[-1], _ROUNDING * np.abs(array).max(initial=0.0)
    as_batch = f"For a batch of {size} sets of gains, put an axis between, as in {name}[..., None, :]."
    if not spec.matrix:
        raise InputError(
            f"{name} is {size} × {size}, and takes {size} values. A matrix is for a gain that is declared as "
            f"one, such as aw.gain(({size}, {size})). {as_batch}"
        )
    if spec.signed:
        return array
    if (np.abs(array - array.swapaxes(-1, -2)) > noise).any():
        raise InputError(f"{name} is square, so it is a matrix, which must be symmetric. {as_batch}")
    least = np.linalg.eigvalsh(array).min(initial=np.inf)
    if least < -noise or (spec.positive and least <= noise):
        kind = "definite" if spec.positive else "semi-definite"
        raise InputError(
            f"{name} is square, so it is a matrix, which must be positive {kind}. It has the eigenvalue "
            f"{least:.3g}. {as_batch}"
        )
    return as_finite(name, (array + array.swapaxes(-1, -2)) / 2)
