"""Three-vectors and rotation matrices."""

import numpy as np

from armwright.trace import Scalar, cos, sin
from armwright.values import Array

_SNAP = 1e-12  # takes cos(pi/2) to 0, and leaves cos(1.57) alone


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
