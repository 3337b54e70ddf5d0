"""From a file of any format to a scene."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError
from armwright.files import PathLike, decode
from armwright.findings import Finding, warn_of
from armwright.formats.assets import MOST_INCLUDES, read_bytes
from armwright.formats.sections import Section
from armwright.scene import layout
from armwright.scene.cells import Arm, read_cell
from armwright.scene.clouds import CLOUD_SUFFIXES, read_cloud, spacing
from armwright.scene.moveit import read_moveit_scene
from armwright.scene.obstacles import Mesh, Obstacle, Points, as_scale
from armwright.scene.scene import Scene, check_count
from armwright.values import Array

_MESH_SUFFIXES = (".stl", ".obj", ".dae", ".ply", ".off", ".gltf", ".glb")
_CELL_SUFFIXES = (".urdf", ".xacro", ".sdf", ".world", ".xml", ".mjcf")
_FARTHEST = 30.0  # m; a file with no unit that reaches further is more likely in mm
_MOST_NESTING = 20


def read_scene(
    path: PathLike,
    robot: Arm | None = None,
    *,
    scale: ArrayLike | None = None,
    radius: float | None = None,
    packages: Mapping[str, PathLike] | None = None,
) -> Scene:
    """Read obstacles from a scene's TOML, URDF, xacro, SDF, MJCF, MoveIt's .scene, a mesh or a point cloud.

    If the file holds the `robot` too, that is left out, and the rest is placed round it. `scale` is for a
    mesh or cloud that is not in m, and `radius` for a cloud's points. `packages` is as in `load`.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"read_scene takes a path, not a {type(path).__name__}.")
    if robot is not None and not hasattr(robot, "description"):
        raise InputError(f"read_scene takes a path and then a Robot, not a {type(robot).__name__}.")
    scene = _Reader(robot, packages or {}).read(os.path.expanduser(path), scale, radius)
    warn_of(scene.notes)
    return scene


class _Reader:
    def __init__(self, robot: Arm | None, packages: Mapping[str, PathLike]) -> None:
        self._robot, self._packages = robot, packages
        self._files = self._depth = 0

    def read(self, path: str, scale: ArrayLike | None = None, radius: float | None = None) -> Scene:
        suffix, name = Path(path).suffix.lower(), Path(path).stem
        known = (".toml", ".scene", *_CELL_SUFFIXES, *_MESH_SUFFIXES, *CLOUD_SUFFIXES)
        if suffix not in known:
            raise InputError(f"Cannot read {path} as a scene: its name must end in {', '.join(known)}.")
        cloud = read_cloud(path) if suffix in (".ply", *CLOUD_SUFFIXES) else None
        if radius is not None and cloud is None:
            raise InputError(f"{path} is not a point cloud, so it takes no radius.")
        if cloud is not None:
            scene = _cloud(_scaled(cloud, scale, path), radius, name, path)
        elif suffix in _MESH_SUFFIXES:
            scene = Scene([_mesh(path, scale, name)])
        elif scale is not None:
            raise InputError(f"{path} is in metres, and takes no scale.")
        elif suffix == ".toml":
            scene = self._layout(path)
        elif suffix == ".scene":
            scene = read_moveit_scene(decode(read_bytes(path), path), path)
        else:
            scene = read_cell(path, self._robot, self._packages)
        return Scene(scene, sources=(os.path.abspath(path), *scene.sources), notes=scene.notes)

    def _layout(self, path: str) -> Scene:
        self._files, self._depth = self._files + 1, self._depth + 1
        if self._depth > _MOST_NESTING or self._files > MOST_INCLUDES:
            raise InputError(f"{path} includes itself, or there are over {MOST_INCLUDES:,} includes.")
        obstacles: list[Obstacle] = []
        sources: list[str] = []
        notes: list[Finding] = []
        for kind, row in layout.rows(read_bytes(path), path):
            if "file" not in row.values:
                obstacles.append(layout.obstacle(kind, row))
                continue
            part = self._included(kind, row, os.path.dirname(path))
            obstacles += part
            sources += part.sources
            notes += part.notes
            check_count(path, len(obstacles))
        self._depth -= 1
        return Scene(obstacles, sources=sources, notes=notes)

    def _included(self, kind: str, row: Section, folder: str) -> Scene:
        path, name = layout.file_of(row, folder), row.text("name", "")
        scale = row.scale() if "scale" in row.values else None
        radius = float(row.lengths("radius")) if "radius" in row.values else None
        robot, pose = self._robot, row.pose()
        if np.any(pose.matrix() != np.eye(4)):  # the user places it, so a robot in it is another one
            self._robot = None
        try:
            part = self.read(path, scale, radius)
        except InputError as error:
            raise error if self._depth > 2 else row.error(str(error)) from None
        finally:
            self._robot = robot
        if kind != "scene" and [x.kind for x in part] != [kind]:
            raise row.error(f'{path} holds no {kind}. Write type = "scene" for a file of any kind.')
        named = (x.with_name(f"{name}/{x.name}" if len(part) > 1 else name) if name else x for x in part)
        return Scene([x.moved(pose) for x in named], sources=part.sources, notes=part.notes)


def _mesh(path: str, scale: Any, name: str) -> Mesh:
    mesh = Mesh(path, scale=1.0 if scale is None else scale, name=name)
    if scale is None:
        _require_metres(mesh.vertices, path)
    return mesh


def _scaled(xyz: Array, scale: ArrayLike | None, path: str) -> Array:
    if scale is None:
        _require_metres(xyz, path)
    return xyz if scale is None else xyz * as_scale(scale)


def _require_metres(points: Array, path: str) -> None:
    if (reach := np.abs(points).max()) > _FARTHEST:
        raise InputError(
            f"{path} reaches {reach:.4g} from its origin, so it may not be in metres. Give its scale, as a "
            "scene's TOML can: 0.001 for mm, or 1 for m."
        )


def _cloud(xyz: Array, radius: float | None, name: str, path: str) -> Scene:
    if radius is not None:
        return Scene([Points(xyz, radius, name=name)])
    millimetres = math.ceil(round(1000 * spacing(xyz), 6))
    message = f"Each point of {path} is taken as a ball of radius {millimetres} mm, from their spacing."
    note = Finding("note", "radius", name, message)
    return Scene([Points(xyz, millimetres / 1000, name=name)], notes=[note])
