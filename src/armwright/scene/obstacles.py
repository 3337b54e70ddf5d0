"""The kinds of obstacle. Lengths are whole and in m; a pose is that of the shape's centre."""

from __future__ import annotations

import os
import re
import reprlib
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from armwright.errors import InputError
from armwright.files import PathLike
from armwright.formats.assets import shape_mesh
from armwright.model.description import Shape
from armwright.spatial import Transform
from armwright.spatial.poses import as_pose_matrix
from armwright.values import LARGEST, Array, as_array, as_finite, as_number, as_numbers

Placement: TypeAlias = Transform | ArrayLike  # a 4 × 4 matrix, a `Transform`, SciPy's, or a position
ObstacleKind = Literal["box", "cylinder", "capsule", "sphere", "mesh", "points"]

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_IDENTITY = as_array("The identity", np.eye(4), (4, 4))


@dataclass(frozen=True, eq=False, init=False)
class _Placed:
    kind: ClassVar[ObstacleKind]
    name: str
    pose: Array = field(repr=False)  # T_world_shape

    def _set(self, name: str, pose: Placement | None, **fields: object) -> None:
        matrix = _IDENTITY if pose is None else as_pose_matrix(f"The {self.kind}'s pose", pose)
        vars(self).update(fields, name=_name(name), pose=matrix)

    def __setstate__(self, state: dict[str, Any]) -> None:
        for value in state.values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)
        vars(self).update(state)

    def _with(self, **fields: object) -> Self:
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), **fields)
        return changed

    def with_name(self, name: str) -> Self:
        """The same obstacle under another name."""
        return self._with(name=_name(name))

    def moved(self, pose: Placement) -> Self:
        """Carried along as the world's frame is moved to `pose`."""
        return self._with(pose=as_pose_matrix("The pose", as_pose_matrix("The pose", pose) @ self.pose))


@dataclass(frozen=True, eq=False, init=False)
class Box(_Placed):
    """`size` is its length along its own x, y and z."""

    kind: ClassVar[Literal["box"]] = "box"
    size: Array

    def __init__(self, size: ArrayLike, pose: Placement | None = None, *, name: str = "") -> None:
        lengths = as_array("A box's size", size, (3,))
        if min(lengths.tolist()) <= 0:
            raise InputError(f"A box's size must be three positive lengths, not {lengths.tolist()}.")
        self._set(name, pose, size=lengths)


@dataclass(frozen=True, eq=False, init=False)
class Cylinder(_Placed):
    """It has flat ends, and its axis is its own z."""

    kind: ClassVar[Literal["cylinder"]] = "cylinder"
    radius: float
    length: float
    size: Array = field(repr=False)

    def __init__(
        self, radius: float, length: float, pose: Placement | None = None, *, name: str = ""
    ) -> None:
        radius, length = _length("A cylinder's radius", radius), _length("A cylinder's length", length)
        self._set(name, pose, radius=radius, length=length, size=_extent(radius, length))


@dataclass(frozen=True, eq=False, init=False)
class Capsule(_Placed):
    """All points within `radius` of a segment of `length` along its own z."""

    kind: ClassVar[Literal["capsule"]] = "capsule"
    radius: float
    length: float
    size: Array = field(repr=False)

    def __init__(
        self, radius: float, length: float, pose: Placement | None = None, *, name: str = ""
    ) -> None:
        radius, length = _length("A capsule's radius", radius), _length("A capsule's length", length)
        self._set(name, pose, radius=radius, length=length, size=_extent(radius, length + 2 * radius))


@dataclass(frozen=True, eq=False, init=False)
class Sphere(_Placed):
    """A solid ball."""

    kind: ClassVar[Literal["sphere"]] = "sphere"
    radius: float
    size: Array = field(repr=False)

    def __init__(self, radius: float, pose: Placement | None = None, *, name: str = "") -> None:
        radius = _length("A sphere's radius", radius)
        self._set(name, pose, radius=radius, size=_extent(radius, 2 * radius))


@dataclass(frozen=True, eq=False, init=False)
class Mesh(_Placed):
    """Triangles, convex or not: a mesh file, or a pair of vertices (n, 3) and faces (m, 3).

    `pose` places the mesh's own origin. `scale` is one factor or three: 0.001 for a file in mm.
    """

    kind: ClassVar[Literal["mesh"]] = "mesh"
    path: str | None
    scale: Array = field(repr=False)
    vertices: Array = field(repr=False)  # m, scaled, in its own frame
    faces: NDArray[np.int_] = field(repr=False)

    def __init__(
        self,
        path: PathLike | tuple[ArrayLike, ArrayLike],
        pose: Placement | None = None,
        *,
        scale: ArrayLike = 1.0,
        name: str = "",
    ) -> None:
        factors = as_scale(scale)
        if isinstance(path, str | os.PathLike):
            file: str | None = os.path.abspath(os.path.expanduser(path))
            vertices, faces = _read_triangles(str(file))
        elif isinstance(path, tuple | list) and len(path) == 2:
            file, (vertices, faces) = None, path
        else:
            raise InputError(f"A mesh is a path, or a pair of vertices and faces, not {reprlib.repr(path)}.")
        points = _rows("A mesh's vertices", _rows("A mesh's vertices", vertices) * factors)
        corners = _faces(faces, len(points), mirrored=factors.prod() < 0)
        self._set(name, pose, path=file, scale=factors, vertices=points, faces=corners)


@dataclass(frozen=True, eq=False, init=False)
class Points(_Placed):
    """A point cloud: a ball of `radius` round each row of `xyz`, which is in world axes."""

    kind: ClassVar[Literal["points"]] = "points"
    xyz: Array = field(repr=False)
    radius: float

    def __init__(self, xyz: ArrayLike, radius: float, *, name: str = "") -> None:
        self._set(name, None, xyz=_rows("A cloud's xyz", xyz), radius=_length("A cloud's radius", radius))

    def moved(self, pose: Placement) -> Self:
        """Carried along as the world's frame is moved to `pose`, such as the camera's."""
        matrix = as_pose_matrix("The pose", pose)
        return self._with(xyz=_rows("A cloud's xyz", self.xyz @ matrix[:3, :3].T + matrix[:3, 3]))


Solid: TypeAlias = Box | Cylinder | Capsule | Sphere | Mesh
Obstacle: TypeAlias = Solid | Points


def as_scale(scale: ArrayLike) -> Array:
    """Three factors, from one or three."""
    factors = as_numbers("The scale", scale)
    factors = as_array("The scale", factors if factors.ndim else np.full(3, factors), (3,))
    if not factors.all():
        raise InputError(f"The scale cannot be 0, but it is {factors.tolist()}.")
    return factors


def _name(name: object) -> str:
    if not isinstance(name, str) or _CONTROL.search(name):
        raise InputError(f"An obstacle's name must be text on one line, not {reprlib.repr(name)}.")
    return name.strip()


def _length(name: str, value: object) -> float:
    if (length := as_number(name, value)) <= 0:
        raise InputError(f"{name} must be positive, not {length:g}.")
    return length


def _extent(radius: float, height: float) -> Array:
    size = np.array([2 * radius, 2 * radius, height])
    size.setflags(write=False)
    return size


def _rows(name: str, value: object) -> Array:
    rows = as_finite(name, value)
    if rows.ndim != 2 or rows.shape[1] != 3 or not len(rows):
        raise InputError(f"{name} must be one or more rows of x, y and z, not of shape {rows.shape}.")
    if max(rows.max(), -rows.min()) >= LARGEST:
        raise InputError(f"{name} must be below {LARGEST:g} in size.")
    return rows


def _faces(value: object, count: int, *, mirrored: bool) -> NDArray[np.int_]:
    """A mirror would turn the triangles inside out, so their corners are reversed."""
    faces = as_numbers("A mesh's faces", value)
    if faces.ndim != 2 or faces.shape[1] != 3 or not len(faces):
        raise InputError(f"A mesh's faces must be one or more rows of 3 indices, not of shape {faces.shape}.")
    if not ((faces >= 0) & (faces < count) & (faces == np.floor(faces))).all():
        raise InputError(f"A mesh's faces must be indices of its vertices, from 0 to {count - 1}.")
    corners = np.array(faces[:, ::-1] if mirrored else faces, dtype=int, order="C")
    corners.setflags(write=False)
    return corners


def _read_triangles(path: str) -> tuple[ArrayLike, ArrayLike]:
    if not os.path.isfile(path):
        raise InputError(f"There is no mesh file {path}.")
    if (triangles := shape_mesh(Shape("mesh", np.ones(3), mesh=path), "")) is None:
        raise InputError(f"Cannot read triangles from {path}: it is too large, damaged or not a mesh.")
    return triangles
