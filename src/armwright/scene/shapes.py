"""Between obstacles and the shapes of a description's links."""

import reprlib
from collections.abc import Iterable

import numpy as np

from armwright.errors import InputError
from armwright.formats.assets import find_asset
from armwright.model.description import Shape
from armwright.scene.obstacles import Box, Capsule, Cylinder, Mesh, Obstacle, Sphere
from armwright.spatial import Transform

THINNEST = 1e-9  # m, for a length that a file gives as 0
PLANE = 100.0  # m, the side of the box that stands for a plane


def half_space(pose: Transform) -> Shape:
    """What lies below the x-y plane of `pose`."""
    size = np.array([PLANE, PLANE, PLANE / 10])
    return Shape("box", size, pose @ Transform(translation=np.array([0, 0, -size[2] / 2])), collision=True)


def as_obstacle(shape: Shape, folder: str, name: str) -> Obstacle:
    """At its origin, in the world. `folder` is where a mesh's path starts."""
    if shape.kind == "mesh":
        if (path := find_asset(shape.mesh, folder)) is None:
            raise InputError(f"the mesh {shape.mesh} is not on this disk, and no obstacle is left out.")
        return Mesh(path, shape.origin, scale=shape.size, name=name)
    size = np.where(shape.size == 0, THINNEST, shape.size)
    radius, height = float(size[0]) / 2, float(size[2])
    if shape.kind == "box":
        return Box(size, shape.origin, name=name)
    if shape.kind == "cylinder":
        return Cylinder(radius, height, shape.origin, name=name)
    if shape.kind == "capsule" and height > 2 * radius:
        return Capsule(radius, height - 2 * radius, shape.origin, name=name)
    return Sphere(radius, shape.origin, name=name)


def as_shapes(given: Obstacle | Iterable[Obstacle | Shape]) -> list[Shape]:
    """The collision shapes of a tool or a payload."""
    parts = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(part, Obstacle | Shape) for part in parts):
        raise InputError(f"shape must be a Box or another solid, or several, not {reprlib.repr(given)}.")
    return [part if isinstance(part, Shape) else _shape(part) for part in parts]


def _shape(obstacle: Obstacle) -> Shape:
    if obstacle.kind == "points" or (obstacle.kind == "mesh" and obstacle.path is None):
        raise InputError("The shape of a tool or payload is made of primitives and mesh files.")
    origin = Transform(obstacle.pose[:3, :3], obstacle.pose[:3, 3])
    if obstacle.kind == "mesh":
        return Shape("mesh", obstacle.scale, origin, collision=True, mesh=str(obstacle.path))
    return Shape(obstacle.kind, obstacle.size, origin, collision=True)
