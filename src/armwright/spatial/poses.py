"""Users' poses, checked and converted, and the rotation vector of a rotation."""

import functools
from typing import Any

import numpy as np

from armwright.errors import InputError
from armwright.spatial.rotations import ROUNDING, Transform, rpy_of, skew
from armwright.trace import Scalar, all_of, atan2, less, maximum, sqrt, where
from armwright.values import Array, as_array

RIGID_TOLERANCE = 1e-5  # admits a pose that was rounded to float32, or printed with six decimals
_TINY = 1e-150  # keeps 0/0 away, and its square is still a normal number


def pose_matrices(value: Any, name: str = "The target") -> Any:
    """The 4 × 4 form of a `Transform` or of SciPy's `RigidTransform`; anything else as it is.

    A list of them gives a list.
    """
    if (
        isinstance(value, list | tuple)
        and value
        and (isinstance(value[0], Transform) or hasattr(value[0], "as_matrix"))
    ):
        return [pose_matrices(item, name) for item in value]
    if isinstance(value, Transform):
        return value.matrix()
    if not hasattr(value, "as_matrix"):
        return value
    matrices = value.as_matrix()
    if matrices.shape[-1] != 4:  # the rows of a Rotation would pass for three positions
        raise InputError(
            f"{name} is a rotation alone, not a pose. Use RigidTransform.from_components(position, rotation)."
        )
    return matrices


def poses_from(positions: Array, rpy: Array | None = None, quat_xyzw: Array | None = None) -> Array:
    """4 × 4 poses, from quaternions or from turns about the fixed x, y and z axes, as in URDF."""
    from scipy.spatial.transform import RigidTransform, Rotation

    rotation = Rotation.from_euler("xyz", rpy) if quat_xyzw is None else Rotation.from_quat(quat_xyzw)
    return RigidTransform.from_components(positions, rotation).as_matrix()


def rpy_angles_of(poses: Array) -> Array:
    """Roll, pitch and yaw of each 4 × 4 pose."""
    return np.reshape([rpy_of(pose[:3, :3]) for pose in poses.reshape(-1, 4, 4)], (*poses.shape[:-2], 3))


def quaternions_of(poses: Array) -> Array:
    """x, y, z and w of each 4 × 4 pose, with w ≥ 0."""
    from scipy.spatial.transform import Rotation

    return Rotation.from_matrix(poses[..., :3, :3]).as_quat(canonical=True)


def looks_like_degrees(angles: Array) -> Array:
    """For each roll, pitch and yaw, whether one is beyond a full turn, if it is taken to be in rad."""
    return np.abs(angles).max(axis=-1) > 6.3


def is_unit_quaternion(quaternions: Array) -> Array:
    """But for rounding to two decimals. Any other length is a mistake, which normalising would hide."""
    return np.abs(np.linalg.norm(quaternions, axis=-1) - 1.0) < 0.02


def _defects(pose: Array) -> tuple[list[Scalar], list[Scalar], Scalar]:
    """The errors of the last row and of RᵀR = I, and det R. Batch axes, if any, come last."""
    x, y, z = (pose[:3, i] for i in range(3))
    stretch = [error for a, b in ((x, y), (y, z), (z, x)) for error in (sum(a * a) - 1.0, sum(a * b))]
    determinant = sum(x[i] * (y[i - 2] * z[i - 1] - y[i - 1] * z[i - 2]) for i in range(3))
    return [*pose[3, :3], pose[3, 3] - 1.0], stretch, determinant


def is_rigid(pose: Array) -> Scalar:
    """Whether a 4 × 4 matrix, traced or not, is a rotation and a translation."""
    last_row, stretch, determinant = _defects(pose)
    return all_of([less(0.0, determinant), *(less(abs(x), RIGID_TOLERANCE) for x in last_row + stretch)])


def require_rigid(name: str, poses: Array, place: str = "") -> None:
    """Raise for the first of some 4 × 4 matrices that is not rigid. `place` says where a lone one is from."""
    with np.errstate(all="ignore"):
        rigid = is_rigid(np.moveaxis(poses, (-2, -1), (0, 1)))
        if rigid.all():
            return
        index = np.unravel_index(np.argmin(rigid), rigid.shape)
        pose = poses[index]
        last_row, stretch, determinant = _defects(pose)
    row_error, stretch_error = np.abs(last_row).max(), np.abs(stretch).max()
    if not np.isfinite(pose).all():
        cause = "it holds a NaN or an infinity"
    elif row_error > min(stretch_error, RIGID_TOLERANCE):
        hint = " Is it transposed?" if not pose[:3, 3].any() else ""
        cause = f"its last row is {pose[3].tolist()}, not [0, 0, 0, 1]{'.' + hint if hint else ''}"
    elif determinant < 0 and stretch_error < RIGID_TOLERANCE:
        cause = "its rotation is a reflection, with determinant -1"
    else:
        cause = (
            f"its rotation's columns are {stretch_error:.2g} from orthonormal, and {RIGID_TOLERANCE:g} is "
            "allowed. If it was rounded, give six decimals or more"
        )
    label = f"{name}[{', '.join(map(str, index))}]" if index else name
    raise InputError(f"{label}{place} is not a rigid transform: {cause}{'' if cause[-1] == '?' else '.'}")


def rigid_transform(pose: Array) -> Transform:
    """From a matrix that `is_rigid`. One Newton step towards the nearest rotation squares its rounding."""
    rotation = pose[:3, :3]
    return Transform(rotation @ (1.5 * np.eye(3) - 0.5 * (rotation.T @ rotation)), pose[:3, 3])


def as_transform(name: str, pose: Any) -> Transform:
    """Checked and read-only, from a `Transform`, a 4 × 4 matrix, SciPy's `RigidTransform`, or a position."""
    if isinstance(pose, Transform):
        if (rotation := _exact_rotation(pose.rotation)) is not None:
            return Transform(rotation, as_array(f"{name}: the position", pose.translation, (3,)))
        rotation = as_array(f"{name}: the rotation", pose.rotation, (3, 3))
        pose = Transform(rotation, as_array(f"{name}: the position", pose.translation, (3,)))
    pose = pose_matrices(pose, name)
    if hasattr(pose, "__len__") and len(pose) == 3:
        return as_transform(name, Transform(translation=pose))
    matrix = as_array(name, pose, (4, 4))
    require_rigid(name, matrix)
    if _exact_rotation(matrix[:3, :3]) is None:  # an error of 1e-5 becomes 1e-10, and then rounding
        matrix = rigid_transform(rigid_transform(matrix).matrix()).matrix()
    return Transform(as_array(name, matrix[:3, :3], (3, 3)), as_array(name, matrix[:3, 3], (3,)))


def as_pose_matrix(name: str, pose: Any) -> Array:
    """What `as_transform` takes, as a read-only 4 × 4 matrix. An exact one takes a few µs."""
    if type(pose) is np.ndarray and pose.shape == (4, 4):
        matrix = as_array(name, pose, (4, 4))
        (a, b, c, _), (d, e, f, _), (g, h, i, _), last = matrix.tolist()
        unit = a * a + d * d + g * g - 1.0, b * b + e * e + h * h - 1.0, a * b + d * e + g * h
        right_handed = d * h - g * e - c, g * b - a * h - f, a * e - d * b - i  # x × y - z
        if last == [0.0, 0.0, 0.0, 1.0] and max(map(abs, unit + right_handed)) <= ROUNDING:
            return matrix
    return as_array(name, as_transform(name, pose).matrix(), (4, 4))


def _exact_rotation(value: object) -> Array | None:
    """A read-only copy of a float64 array that is a rotation but for rounding."""
    if type(value) is np.ndarray and value.shape == (3, 3) and value.dtype == np.float64:
        return _if_exact(value.tobytes())
    return None


@functools.lru_cache(maxsize=256)  # a file uses the same few over and over
def _if_exact(entries: bytes) -> Array | None:
    matrix = np.frombuffer(entries).reshape(3, 3)
    bounded = all(abs(entry) < 2.0 for entry in matrix.ravel().tolist())
    exact = bounded and np.abs(matrix.T @ matrix - np.eye(3)).max() <= ROUNDING and np.linalg.det(matrix) > 0
    return matrix if exact else None


def pose_offset(start: Transform, end: Transform) -> Array:
    """The shift and the rotation vector from one pose to another, in the axes that both are given in."""
    return np.concatenate(
        [end.translation - start.translation, rotation_log(end.rotation @ start.rotation.T)]
    )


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
