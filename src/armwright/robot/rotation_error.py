"""The error between two orientations, for control laws and costs."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends import Compiled
from armwright.errors import InputError
from armwright.spatial import cross
from armwright.spatial.poses import rotation_log
from armwright.trace import Argument, Scalar, less, logical_and, where
from armwright.values import Array, as_numbers


def rotation_error(current: ArrayLike, target: ArrayLike) -> Array:
    """log(R_target R_currentᵀ): the rotation vector, in world axes, that turns `current` onto `target`.

    Each is a 3 × 3 rotation or a 4 × 4 pose. It takes batches and tensors, and works in a traced `step`.
    """
    return _compiled(_shape("current", current), _shape("target", target))(current, target)


@functools.cache
def _compiled(current: tuple[int, ...], target: tuple[int, ...]) -> Compiled:
    return Compiled(
        _error, None, [Argument("current", current), Argument("target", target)], explain=_explain
    )


def _shape(name: str, value: Any) -> tuple[int, ...]:
    shape = tuple(value.shape if hasattr(value, "shape") else as_numbers(name, value).shape)
    if shape[-2:] not in ((3, 3), (4, 4)):
        raise InputError(f"{name} must hold 3 × 3 rotations or 4 × 4 poses, but its shape is {shape}.")
    return shape[-2:]


def _error(_: None, current: Array, target: Array) -> Array:
    both = logical_and(_is_rotation(current), _is_rotation(target))
    return rotation_log(target[:3, :3] @ current[:3, :3].T) * where(both, 1.0, np.nan)


def _is_rotation(matrix: Array) -> Scalar:
    """But for rounding to two decimals: the third column is the cross product of two orthonormal ones."""
    x, y, z = matrix[:3, :3].T
    last_row = matrix[3:, :3].flat  # of a pose, which holds its position if it is transposed
    defects = np.array([x @ x - 1.0, y @ y - 1.0, x @ y, *(cross(x, y) - z), *last_row])
    return less(defects @ defects, 0.05**2)


def _explain(_: None, state: dict[str, Array], where: str) -> None:
    name = "target" if _is_rotation(state["current"]) else "current"
    raise InputError(f"{name}{where} is not a rotation or a pose: {state[name].tolist()}.")
