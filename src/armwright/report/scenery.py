"""What a robot's surroundings look like, for reports and the viewer alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from armwright.model.model import WORLD
from armwright.report import solids
from armwright.report.drawing import OBSTACLE, Camera, within
from armwright.report.playback import Passing
from armwright.report.solids import Solid
from armwright.scene.obstacles import Box, Capsule, Cylinder, Mesh, Obstacle, Sphere
from armwright.spatial import Transform
from armwright.values import Array

MARK = (0.85, 0.05, 0.35)
_IN_VIEW = 10.0  # of the camera's radius, from its centre
_ENDLESS = 50.0  # m; a box so long is a floor or a wall, and only its face near the arm is drawn
_FINE, _COARSE = (24, 624), (8, 80)  # facets round an axis, and the most triangles of a shape with so many


@dataclass(frozen=True, eq=False)
class Mark:
    """The closest pair of a motion."""

    time: float  # s
    points: Array  # (2, 3), m, in the world
    words: str
    standing: bool  # it shows at all times, and the player opens at its own


@dataclass(frozen=True, eq=False)
class Scenery:
    things: Solid | None  # in the world
    walls: Solid | None  # boxes that are wider than the view, which are drawn fainter
    points: Array  # (n, 3)
    spacing: float  # m, that they are thinned to
    notes: tuple[str, ...]  # what is not drawn


def scenery(obstacles: Sequence[Obstacle], camera: Camera, most_faces: int, most_points: int) -> Scenery:
    """Meshes are coarsened to `most_faces`, and primitives get as many, the nearest first."""
    shaped = [x for x in obstacles if x.kind != "points"]
    gaps = [_gap(x, camera.centre) for x in shaped]
    near = [shaped[i] for i in np.argsort(gaps) if gaps[i] < _IN_VIEW * camera.radius]
    plain = [x for x in near if x.kind != "mesh"]
    around, faces = _FINE if sum(x.kind != "box" for x in plain) * _FINE[1] <= most_faces else _COARSE
    fits = np.cumsum([12 if x.kind == "box" else faces for x in plain]) <= most_faces
    things, walls = list[Solid](), list[Solid]()
    for x in plain[: fits.sum()]:
        is_wall = x.kind == "box" and np.median(x.size) > 1.5 * camera.radius
        (walls if is_wall else things).append(_primitive(x, around, camera))
    meshes = [(0, Solid(x.vertices, x.faces, False).placed(_pose(x))) for x in near if x.kind == "mesh"]
    things += [solid for _, solid in within(meshes, most_faces)]

    points = np.vstack([np.empty((0, 3)), *(x.xyz for x in obstacles if x.kind == "points")]) - camera.centre
    points, spacing = points[np.linalg.norm(points, axis=1) < _IN_VIEW * camera.radius], camera.radius / 50
    while len(points := _thinned(points, spacing)) > most_points:
        spacing *= 1.5
    hidden = len(shaped) - len(things) - len(walls)
    notes = (f"{hidden:,} far or small obstacles of the {len(shaped):,} are not drawn.",) if hidden else ()
    return Scenery(_glass(things), _glass(walls), points + camera.centre, spacing, notes)


def passing_solid(passing: Passing, camera: Camera, most_faces: int) -> Solid | None:
    """In its body's frame."""
    view = camera if passing.body == WORLD else replace(camera, centre=np.zeros(3))
    drawn = scenery([x for x in passing.solids if x.kind != "points"], view, most_faces, 1)
    return _glass([x for x in (drawn.walls, drawn.things) if x])


def _glass(parts: Sequence[Solid]) -> Solid | None:
    return replace(solids.joined(parts), colour=OBSTACLE, glass=True) if parts else None


def _thinned(points: Array, cell: float) -> Array:
    """One in each cube, so that a dense wall is seen through and a thin cable is kept."""
    keys = np.floor(points / cell).astype(np.int64) @ [2**40, 2**20, 1]
    return points[np.unique(keys, return_index=True)[1]]


def _pose(obstacle: Obstacle) -> Transform:
    return Transform(obstacle.pose[:3, :3], obstacle.pose[:3, 3])


def _gap(obstacle: Box | Cylinder | Capsule | Sphere | Mesh, point: Array) -> float:
    """From a point to the box round an obstacle."""
    local = (point - obstacle.pose[:3, 3]) @ obstacle.pose[:3, :3]
    corners = obstacle.vertices if obstacle.kind == "mesh" else np.outer([-0.5, 0.5], obstacle.size)
    return float(np.linalg.norm(local - np.clip(local, corners.min(axis=0), corners.max(axis=0))))


def _primitive(obstacle: Box | Cylinder | Capsule | Sphere, around: int, camera: Camera) -> Solid:
    pose, half = _pose(obstacle), obstacle.size / 2
    if obstacle.kind != "box" or obstacle.size.max() < _ENDLESS:
        return solids.primitive(obstacle.kind, obstacle.size, around).placed(pose)
    nearest = np.clip(pose.inverse().apply(camera.centre), -half, half)
    reach = np.full(3, 1.5 * camera.radius)
    reach[half.argmin()] = 0.02 * camera.radius
    low, high = np.maximum(nearest - reach, -half), np.minimum(nearest + reach, half)
    return solids.box(high - low).placed(pose @ Transform(translation=(low + high) / 2))
