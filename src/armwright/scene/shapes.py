"""Between obstacles and the shapes of a description's links."""

import reprlib
from collections.abc import Iterable

from armwright.errors import InputError
from armwright.model.description import Shape
from armwright.scene.obstacles import Obstacle
from armwright.spatial import Transform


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
