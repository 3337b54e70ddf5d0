"""Three-vectors, rotation matrices and rigid transforms."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError
from armwright.trace import Scalar, cos, sin
from armwright.values import Array, as_array

ROUNDING = 1e-14  # of a unit vector or a rotation that counts as exact
_SNAP = 1e-12  # takes cos(pi/2) to 0, and leaves cos(1.57) alone


def as_direction(name: str, value: ArrayLike) -> Array:
    """A read-only unit vector."""
    vector = as_array(name, value, (3,))
    length = math.hypot(*vector.tolist())
    if length < 1e-12:
        raise InputError(f"{name} is zero, so it has no direction.")
    return vector if abs(length - 1.0) < ROUNDING else as_array(name, vector / length, (3,))


def cross(a: Array, b: Array) -> Array:
    return np.array([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]])


def skew(a: Array) -> Array:
    """The matrix of a × ."""
    return np.array([[0.0, -a[2], a[1]], [a[2], 0.0, -a[0]], [-a[1], a[0], 0.0]])


def rotation_z(angle: Scalar) -> Array:
    c, s = cos(angle), sin(angle)
    return np.array([[c, -s, 0.0], [s, c, 0.0], [0.0, 0.0, 1.0]])


def rotation_rpy(roll: Scalar, pitch: Scalar, yaw: Scalar) -> Array:
    """Rz(yaw) Ry(pitch) Rx(roll): turns about the fixed x, y and z axes, in that order."""
    cr, sr, cp, sp = cos(roll), sin(roll), cos(pitch), sin(pitch)
    return rotation_z(yaw) @ np.array([[cp, sp * sr, sp * cr], [0.0, cr, -sr], [-sp, cp * sr, cp * cr]])


def rotation_quaternion(w: float, x: float, y: float, z: float) -> Array:
    """R = 1 + 2 w [v] + 2 [v]², for the quaternion scaled to unit length."""
    length = math.hypot(w, x, y, z)
    v = skew(np.array([x, y, z]) / length)
    return np.eye(3) + 2 * (w / length) * v + 2 * v @ v


def rpy_of(rotation: Array) -> list[float]:
    """Roll, pitch and yaw. Taking the yaw out first keeps them exact at a pitch of ±π/2 too."""
    yaw = math.atan2(rotation[1, 0] + 0.0, rotation[0, 0] + 0.0)
    rest = rotation_z(-yaw) @ rotation
    return [math.atan2(-rest[1, 2], rest[1, 1]), math.atan2(-rest[2, 0], rest[0, 0]), yaw]


def rotation_z_to(axis: Array) -> Array:
    """A rotation whose third column is the unit vector `axis`; a permutation for a coordinate axis."""
    helper = np.eye(3)[np.argmin(np.abs(axis))]
    x = helper - (helper @ axis) * axis
    x /= np.linalg.norm(x)
    return np.column_stack([x, cross(axis, x), axis])


def snap(values: Array) -> Array:
    """Make numbers that are 0 or ±1 but for rounding exactly so, for the tracer to fold."""
    nearest = np.sign(np.rint(values)) + 0.0
    return np.where(np.abs(values - nearest) < _SNAP, nearest, values)


@dataclass(frozen=True, eq=False)
class Transform:
    """`T_a_b`: the pose of frame b in frame a, which takes b's coordinates to a's."""

    rotation: Array = field(default_factory=np.eye(3).copy)
    translation: Array = field(default_factory=np.zeros(3).copy)

    def __matmul__(self, other: Transform) -> Transform:
        return Transform(self.rotation @ other.rotation, self.apply(other.translation))

    def apply(self, point: Array) -> Array:
        """A point's coordinates in a, from those in b."""
        return self.rotation @ point + self.translation

    def inverse(self) -> Transform:
        """`T_b_a`."""
        return Transform(self.rotation.T, -(self.rotation.T @ self.translation))

    def matrix(self) -> Array:
        """The 4 × 4 homogeneous form."""
        return np.vstack([np.column_stack([self.rotation, self.translation]), [0.0, 0.0, 0.0, 1.0]])

    def snapped(self) -> Transform:
        """With entries that miss 0 or ±1 only by rounding made exact."""
        entries = snap(np.concatenate((self.rotation, self.translation), axis=None))
        return Transform(entries[:9].reshape(3, 3), entries[9:])
