"""Turning what users pass into checked, read-only copies."""

import functools
import math
from typing import Any

import numpy as np

from armwright.errors import DescriptionError, InputError
from armwright.foreign import as_numpy
from armwright.spatial import Inertia, Transform
from armwright.spatial.inertia import symmetric
from armwright.values import Array

LARGEST = 1e15  # in SI units; products of such numbers still cannot overflow
_ROUNDING = 1e-14
_FLOAT32_ROUNDING = 1e-5
_IDENTITY = np.eye(3)


def as_array(value: Any, shape: tuple[int, ...], what: str) -> Array:
    """A read-only copy of `value`, once it is known to hold finite numbers in that shape."""
    try:
        array = np.array(value if type(value) is np.ndarray else as_numpy(what, value, float), float)
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError):
        array = None
    if array is None or array.shape != shape:
        expected = " × ".join(map(str, shape)) + " numbers" if shape else "a number"
        raise DescriptionError(f"{what} must be {expected}, not {value!r}.")
    for entry in array.ravel().tolist():
        if not -LARGEST < entry < LARGEST:
            raise DescriptionError(f"{what} must be finite and below {LARGEST:g}, not {array.tolist()}.")
    array.setflags(write=False)
    return array


def as_number(value: Any, what: str) -> float:
    if isinstance(value, float) and abs(value) < LARGEST:
        return float(value)
    return float(as_array(value, (), what))


def as_bound(value: Any, what: str) -> float:
    """A number that may be infinite. Files write infinity as 1e16 or as the largest float."""
    if isinstance(value, float) and abs(value) >= LARGEST:
        return math.copysign(math.inf, value)
    return as_number(value, what)


def as_direction(value: Any, what: str) -> Array:
    vector = as_array(value, (3,), what)
    length = math.hypot(*vector.tolist())
    if length < 1e-12:
        raise DescriptionError(f"{what} is zero, so it has no direction.")
    return vector if abs(length - 1.0) < _ROUNDING else as_array(vector / length, (3,), what)


def as_transform(pose: Any, what: str) -> Transform:
    """From a `Transform`, a 4 × 4 matrix, SciPy's `RigidTransform`, or a position alone."""
    if hasattr(pose, "as_matrix"):
        pose = pose.as_matrix()
    if isinstance(pose, Transform):
        rotation, translation = pose.rotation, pose.translation
    elif hasattr(pose, "__len__") and len(pose) == 3:
        rotation, translation = _IDENTITY, pose
    else:
        matrix = as_array(pose, (4, 4), what)
        if np.abs(matrix[3] - [0, 0, 0, 1]).max() > _FLOAT32_ROUNDING:
            raise DescriptionError(f"{what} must have 0, 0, 0, 1 as its last row, not {matrix[3].tolist()}.")
        rotation, translation = matrix[:3, :3], matrix[:3, 3]
    return Transform(_as_rotation(rotation, what), as_array(translation, (3,), f"{what}: the position"))


def _as_rotation(value: Any, what: str) -> Array:
    if type(value) is not np.ndarray or value.shape != (3, 3) or value.dtype != _IDENTITY.dtype:
        value = as_array(value, (3, 3), f"{what}: the rotation")
    rotation = _nearest_rotation(value.tobytes())
    if rotation is None:
        given = as_array(value, (3, 3), f"{what}: the rotation")  # which names a number that is not finite
        raise DescriptionError(f"{what} is not rigid: {given.tolist()} is not a rotation matrix.")
    return rotation


@functools.lru_cache(maxsize=256)  # a file uses the same few over and over
def _nearest_rotation(entries: bytes) -> Array | None:
    matrix = np.frombuffer(entries).reshape(3, 3)  # read-only
    if not all(abs(entry) < LARGEST for entry in matrix.ravel().tolist()):
        return None
    error = np.abs(matrix.T @ matrix - _IDENTITY).max()
    if error > _FLOAT32_ROUNDING or np.linalg.det(matrix) < 0:
        return None
    if error > _ROUNDING:
        left, _, right = np.linalg.svd(matrix)
        return as_array(left @ right, (3, 3), "A rotation")
    return matrix


def as_inertia(inertia: Any, what: str) -> Inertia:
    if not isinstance(inertia, Inertia):
        raise DescriptionError(f"{what} must be an Inertia, not {inertia!r}.")
    return Inertia(
        as_number(inertia.mass, f"{what}: the mass"),
        as_array(inertia.moment, (3,), f"{what}: the first moment"),
        as_tensor(inertia.tensor, f"{what}: the tensor"),
    )


def as_body(mass: Any, com: Any, central: Any, what: str) -> Inertia:
    """From a mass, its centre, and the tensor about that centre: 3 × 3, its diagonal, or None."""
    what_tensor = f"{what}: the inertia"
    if central is None:
        central = np.zeros((3, 3))
    elif np.ndim(np.array(central, dtype=object)) == 1:
        central = np.diag(as_array(central, (3,), what_tensor))
    centre = as_array(com, (3,), f"{what}: the centre of mass")
    return Inertia.from_central(as_number(mass, f"{what}: the mass"), centre, as_tensor(central, what_tensor))


def as_tensor(value: Any, what: str) -> Array:
    tensor = as_array(value, (3, 3), what)
    if tensor.tolist() == tensor.T.tolist():
        return tensor
    if np.abs(tensor - tensor.T).max() > _FLOAT32_ROUNDING * np.abs(tensor).max():
        raise DescriptionError(f"{what} must be symmetric, not {tensor.tolist()}.")
    return as_array((tensor + tensor.T) / 2, (3, 3), what)


def placed(inertia: Inertia, T_new_old: Transform) -> Inertia:
    """`Inertia.transformed` for plain floats, without the steps that would change nothing."""
    R, offset = T_new_old.rotation, T_new_old.translation
    if R.tobytes() != _IDENTITY.tobytes():
        inertia = Inertia(inertia.mass, R.dot(inertia.moment), symmetric(R.dot(inertia.tensor).dot(R.T)))
    return inertia.shifted(offset) if any(offset.tolist()) else inertia
