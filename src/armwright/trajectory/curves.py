"""Curves of poses in space, whatever the arm that follows them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from armwright.errors import InputError
from armwright.spatial import skew
from armwright.spatial.poses import pose_matrices, require_rigid, rigid_transform, rotation_log
from armwright.values import Array, as_finite

_SAME = 1e-9  # m or rad
TURN_AS_LENGTH = 0.1  # m/rad; the lever at which a turn of the tool is weighed against a shift


@dataclass(frozen=True, eq=False)
class Curve:
    name: str
    positions: Callable[[Array], Array]  # at shares of the way, from 0 to 1
    rotations: Callable[[Array], Array]
    length: float  # m; the most that the position moves for each share, if that is not even
    angle: float  # rad
    knots: Array = field(default_factory=lambda: np.zeros(0))  # the shares of its waypoints, if it has many

    def poses(self, shares: Array) -> Array:
        poses = np.tile(np.eye(4), (len(shares), 1, 1))
        poses[:, :3, :3], poses[:, :3, 3] = self.rotations(shares), self.positions(shares)
        return poses


def as_poses(start: Array, targets: Any) -> tuple[Array, bool]:
    """`start` and the targets, and whether any has an orientation. A position keeps the one before it."""
    poses, oriented = [start], False
    if not np.iterable(targets := pose_matrices(targets)):
        raise InputError(f"targets must be a list of poses or positions, not {targets!r}.")
    for target in targets:
        value = as_finite("target", pose_matrices(target))
        if value.shape == (4, 4):
            require_rigid("target", value)
            poses.append(rigid_transform(value).matrix())
            oriented = True
        elif value.shape == (3,):
            poses.append(np.column_stack([poses[-1][:, :3], [*value, 1.0]]))
        else:
            raise InputError(
                f"A target must be a 4 × 4 pose or a position x, y, z, not of shape {value.shape}."
            )
    return np.array(poses), oriented


def line(poses: Array) -> Curve:
    a, b = poses[:, :3, 3]
    rotations, angle = _even_turn(poses)
    return Curve("line", lambda u: a + u[:, None] * (b - a), rotations, float(np.linalg.norm(b - a)), angle)


def arc(poses: Array) -> Curve:
    a, via, b = poses[:, :3, 3]
    u, v = via - a, b - a
    normal = np.cross(u, v)
    if np.linalg.norm(normal) <= 1e-6 * np.linalg.norm(u) * np.linalg.norm(v) + _SAME**2:
        raise InputError(
            "An arc's start, via and target must be three points that are not in line. "
            "Use a line, or for a full circle two arcs."
        )
    spoke = -np.cross((u @ u) * v - (v @ v) * u, normal) / (2.0 * normal @ normal)  # from the centre to a
    ahead = np.cross(normal / np.linalg.norm(normal), spoke)
    sweep = np.arctan2(v @ ahead, (v + spoke) @ spoke) % (2.0 * np.pi)

    def positions(shares: Array) -> Array:
        return a + np.outer(np.cos(sweep * shares) - 1.0, spoke) + np.outer(np.sin(sweep * shares), ahead)

    rotations, angle = _even_turn(poses)
    return Curve("arc", positions, rotations, float(sweep * np.linalg.norm(spoke)), angle)


def smooth(poses: Array) -> Curve:
    """Cubic splines of position and of rotation, through the poses."""
    from scipy.interpolate import CubicSpline
    from scipy.spatial.transform import Rotation, RotationSpline

    turns = Rotation.from_matrix(poses[:, :3, :3])
    angles, along = _angles(poses), distances(poses)
    kept = np.append(True, np.diff(along) > _SAME)
    if kept.sum() < 3:
        return line(poses[[0, -1]])
    knots = along[kept] / along[-1]
    positions, rotations = CubicSpline(knots, poses[kept, :3, 3]), RotationSpline(knots, turns[kept])
    speeds = np.linalg.norm(positions(np.union1d(knots, np.linspace(0.0, 1.0, 1000)), 1), axis=1)
    return Curve("curve", positions, lambda u: rotations(u).as_matrix(), speeds.max(), angles.sum(), knots)


def distances(poses: Array) -> Array:
    """From the first pose to each, by way of those between. A turn counts as a length."""
    steps = np.hypot(
        np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1), TURN_AS_LENGTH * _angles(poses)
    )
    return np.append(0.0, steps.cumsum())


def _angles(poses: Array) -> Array:
    """From each to the next. Rotations that are θ apart differ by √8 sin(θ / 2)."""
    chords = np.linalg.norm(np.diff(poses[:, :3, :3], axis=0), axis=(1, 2))
    return np.asarray(2.0 * np.arcsin(np.minimum(chords / 8**0.5, 1.0)))


def _even_turn(poses: Array) -> tuple[Callable[[Array], Array], float]:
    """From the first pose's rotation to the last's, by Rodrigues' formula; and the angle."""
    first = poses[0, :3, :3]
    vector = rotation_log(first.T @ poses[-1, :3, :3])
    angle = float(np.linalg.norm(vector))
    spin = skew(vector / max(angle, _SAME**2))

    def rotations(shares: Array) -> Array:
        turned = angle * shares[:, None, None]
        return first + np.sin(turned) * (first @ spin) + (1.0 - np.cos(turned)) * (first @ spin @ spin)

    return rotations, angle
