"""Users' poses, checked and converted, and the maps between rotations and rotation vectors."""

from typing import Any

import numpy as np

from armwright.errors import InputError
from armwright.spatial.rotations import skew
from armwright.spatial.transform import Transform
from armwright.trace import Scalar, atan2, cos, less, logical_and, maximum, sin, sqrt, where
from armwright.values import Array

RIGID_TOLERANCE = 1e-5  # admits a pose that was rounded to float32, or printed with six decimals
_TINY = 1e-150  # keeps 0/0 away, and its square is still a normal number


def pose_matrices(value: Any) -> Any:
    """The 4 × 4 form of a `Transform` or of SciPy's `RigidTransform`; anything else as it is.

    A list of them gives a list.
    """
    if (
        isinstance(value, list | tuple)
        and value
        and (isinstance(value[0], Transform) or hasattr(value[0], "as_matrix"))
    ):
        return [pose_matrices(item) for item in value]
    if isinstance(value, Transform):
        return value.matrix()
    if not hasattr(value, "as_matrix"):
        return value
    matrices = value.as_matrix()
    if matrices.shape[-1] != 4:  # the rows of a Rotation would pass for three positions
        raise InputError(
            "A rotation alone is not a pose. Use RigidTransform.from_components(position, rotation)."
        )
    return matrices


def poses_from(positions: Array, rpy: Array | None = None, quat_xyzw: Array | None = None) -> Array:
    """4 × 4 poses, from quaternions or from turns about the fixed x, y and z axes, as in URDF."""
    from scipy.spatial.transform import RigidTransform, Rotation

    rotation = Rotation.from_euler("xyz", rpy) if quat_xyzw is None else Rotation.from_quat(quat_xyzw)
    return RigidTransform.from_components(positions, rotation).as_matrix()


def looks_like_degrees(angles: Array) -> Array:
    """For each roll, pitch and yaw, whether one is beyond a full turn, if it is taken to be in rad."""
    return np.abs(angles).max(axis=-1) > 6.3


def is_unit_quaternion(quaternions: Array) -> Array:
    """But for rounding to two decimals. Any other length is a mistake, which normalising would hide."""
    return np.abs(np.linalg.norm(quaternions, axis=-1) - 1.0) < 0.02


def _defects(pose: Array) -> tuple[Scalar, Scalar, Scalar]:
    """The squared errors of the last row and of RᵀR = I, and det R. Batch axes, if any, come last."""
    x, y, z = (pose[:3, i] for i in range(3))
    last_row = pose[3, 0] ** 2 + pose[3, 1] ** 2 + pose[3, 2] ** 2 + (pose[3, 3] - 1.0) ** 2
    stretch = sum((sum(a * a) - 1.0) ** 2 + sum(a * b) ** 2 for a, b in ((x, y), (y, z), (z, x)))
    determinant = sum(x[i] * (y[i - 2] * z[i - 1] - y[i - 1] * z[i - 2]) for i in range(3))
    return last_row, stretch, determinant


def is_rigid(pose: Array) -> Scalar:
    """Whether a 4 × 4 matrix, traced or not, is a rotation and a translation."""
    last_row, stretch, determinant = _defects(pose)
    return logical_and(less(last_row + stretch, RIGID_TOLERANCE**2), less(0.0, determinant))


def require_rigid(name: str, poses: Array, place: str = "") -> None:
    """Raise for the first of some 4 × 4 matrices that is not rigid. `place` says where a lone one is from."""
    with np.errstate(all="ignore"):
        rigid = is_rigid(np.moveaxis(poses, (-2, -1), (0, 1)))
        if rigid.all():
            return
        index = np.unravel_index(np.argmin(rigid), rigid.shape)
        pose = poses[index]
        last_row, stretch, determinant = _defects(pose)
    if not np.isfinite(pose).all():
        cause = "it holds a NaN or an infinity"
    elif last_row > min(stretch, RIGID_TOLERANCE**2):
        hint = " Is it transposed?" if not pose[:3, 3].any() else ""
        cause = f"its last row is {pose[3].tolist()}, not [0, 0, 0, 1]{'.' + hint if hint else ''}"
    elif determinant < 0 and stretch < RIGID_TOLERANCE**2:
        cause = "its rotation is a reflection, with determinant -1"
    else:
        cause = (
            f"its rotation's columns are {np.sqrt(stretch):.2g} from orthonormal, and {RIGID_TOLERANCE:g} is "
            "allowed. If it was rounded, give six decimals or more"
        )
    label = f"{name}[{', '.join(map(str, index))}]" if index else name
    raise InputError(f"{label}{place} is not a rigid transform: {cause}{'' if cause[-1] == '?' else '.'}")


def rigid_transform(pose: Array) -> Transform:
    """From a matrix that `is_rigid`. One Newton step towards the nearest rotation squares its rounding."""
    rotation = pose[:3, :3]
    return Transform(rotation @ (1.5 * np.eye(3) - 0.5 * (rotation.T @ rotation)), pose[:3, 3])


def rotation_exp(vector: Array) -> Array:
    """The rotation about `vector` by its length."""
    half = 0.5 * sqrt(vector @ vector + _TINY**2)
    spin = skew(vector * (sin(half) / half))
    return np.eye(3) + cos(half) * spin + 0.5 * (spin @ spin)


def rotation_log(rotation: Array) -> Array:
    """The rotation vector, of length at most π. It keeps full precision at 0 and at π."""
    return log_and_derivative(rotation)[0]


def log_and_derivative(rotation: Array) -> tuple[Array, Array]:
    """log R, and the matrix D in log(R exp w) ≈ log R + D w."""
    real, imaginary = _scaled_quaternion(rotation)
    length = sqrt(imaginary @ imaginary + _TINY**2)
    half_angle, axis = atan2(length, abs(real)), imaginary * (where(less(real, 0.0), -1.0, 1.0) / length)
    across = half_angle * (abs(real) / length)  # θ/2 · cot θ/2
    derivative = across * np.eye(3) + (1.0 - across) * np.outer(axis, axis) + skew(half_angle * axis)
    return 2.0 * half_angle * axis, derivative


def _scaled_quaternion(r: Array) -> tuple[Scalar, Array]:
    """A multiple of the quaternion p: the row of 4 p pᵀ with the largest diagonal entry (Shepperd)."""
    wx, wy, wz = r[2, 1] - r[1, 2], r[0, 2] - r[2, 0], r[1, 0] - r[0, 1]
    xy, xz, yz = r[0, 1] + r[1, 0], r[0, 2] + r[2, 0], r[1, 2] + r[2, 1]
    plus, minus = r[0, 0] + r[1, 1], r[0, 0] - r[1, 1]
    ww, zz = 1.0 + r[2, 2] + plus, 1.0 + r[2, 2] - plus
    xx, yy = 1.0 - r[2, 2] + minus, 1.0 - r[2, 2] - minus
    w_or_z = where(less(ww, zz), np.array([wz, xz, yz, zz]), np.array([ww, wx, wy, wz]))
    x_or_y = where(less(xx, yy), np.array([wy, xy, yy, yz]), np.array([wx, xx, xy, xz]))
    row = where(less(maximum(ww, zz), maximum(xx, yy)), x_or_y, w_or_z)
    return row[0], row[1:]
