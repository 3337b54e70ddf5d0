"""A scene's own file, in TOML."""

import io
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from armwright.errors import InputError
from armwright.files import PathLike, check_output, write_text
from armwright.formats.assets import MOST_BYTES, find_asset, relative_to
from armwright.formats.sections import SHAPE_KEYS, Section
from armwright.scene.obstacles import Mesh, Obstacle, Points
from armwright.scene.scene import Scene, check_count
from armwright.scene.shapes import as_obstacle
from armwright.spatial.rotations import rpy_of
from armwright.tables.toml import parse_toml
from armwright.values import Array

VERSION = 1
_KEYS = {
    **SHAPE_KEYS,
    "mesh": ("file", "scale", "vertices", "faces"),
    "points": ("file", "scale", "points", "radius"),
    "scene": ("file", "scale", "radius"),
}


def rows(data: bytes, source: str) -> list[tuple[str, Section]]:
    """Each obstacle's type and table."""
    file = Section(parse_toml(data, source, "a scene", VERSION), source, ["obstacle"])
    found = file.typed("obstacle", _KEYS)
    check_count(source, len(found))
    return found


def file_of(row: Section, folder: str) -> str:
    if inline := row.values.keys() & {"vertices", "faces", "points"}:
        raise row.error(f"it has both file and {min(inline)}. Keep one.")
    reference = os.path.expanduser(row.text("file", ""))
    if (path := find_asset(reference, folder)) is None:
        raise row.error(f"there is no file {reference}. A path starts from the scene's own folder.")
    return path


def obstacle(kind: str, row: Section) -> Obstacle:
    """Of a table that names no file."""
    if kind == "scene":
        raise row.error("file is missing.")
    if kind not in ("mesh", "points"):
        return as_obstacle(row.shape(kind), "", row.text("name", ""))
    first, *faces = (_triples(row, key) for key in (("vertices", "faces") if kind == "mesh" else ("points",)))
    name, scale, pose = row.text("name", ""), row.scale(), row.pose()
    radius = 0.0 if faces else float(row.lengths("radius"))
    try:
        if faces:
            return Mesh((first, faces[0]), pose, scale=scale, name=name)
        return Points(first * scale, radius, name=name).moved(pose)
    except InputError as error:
        raise row.error(str(error)) from None


def _triples(row: Section, key: str) -> Array:
    """A list of rows, or text with one a line, which is read thirty times as fast."""
    if not (given := row.values.get(key)) or not str(given).strip():
        raise row.error(f"it needs a file, or {key}.")
    try:
        found = np.loadtxt(io.StringIO(given), ndmin=2) if isinstance(given, str) else np.array(given, float)
    except (ValueError, TypeError, OverflowError) as error:
        raise row.error(f"{key} must be rows of three numbers: {error}") from None
    if found.shape[1:] != (3,):
        raise row.error(f"{key} must be rows of three numbers, not of shape {found.shape}.")
    return found


def write_scene(path: PathLike, scene: Scene) -> None:
    """Write a scene as TOML. It names mesh files, and holds all else. It never overwrites a source."""
    if not isinstance(scene, Scene) or not isinstance(path, str | os.PathLike):
        raise InputError(f"write_scene takes a path and then a Scene, not {path!r} and {scene!r}.")
    target = Path(path).expanduser()
    if target.suffix.lower() != ".toml":
        raise InputError(f"Will not write {path}: its name must end in .toml.")
    folder = str(check_output(target, scene.sources).absolute().parent)
    tables = ("".join(f"{key} = {_text(value)}\n" for key, value in _entries(x, folder)) for x in scene)
    text = "\n[[obstacle]]\n".join([f"version = {VERSION}\n", *tables])
    if len(text) > MOST_BYTES:
        raise InputError(
            f"{path} would pass the limit of {MOST_BYTES >> 20} MiB. Keep large clouds and meshes in files "
            "of their own."
        )
    write_text(target, text)


def _entries(obstacle: Obstacle, folder: str) -> Iterator[tuple[str, Any]]:
    yield from (("name", obstacle.name), ("type", obstacle.kind))
    if obstacle.pose[:3, 3].any():
        yield "xyz", obstacle.pose[:3, 3]
    if any(rpy := rpy_of(obstacle.pose[:3, :3])):
        yield "rpy", rpy
    if obstacle.kind == "points":
        yield from (("radius", obstacle.radius), ("points", obstacle.xyz))
    elif obstacle.kind != "mesh":
        yield from ((key, getattr(obstacle, key)) for key in SHAPE_KEYS[obstacle.kind])
    elif obstacle.path:
        yield from (("file", relative_to(folder, obstacle.path)), ("scale", obstacle.scale))
    else:
        yield from (("vertices", obstacle.vertices), ("faces", obstacle.faces))


def _text(value: Any) -> str:
    """JSON's strings, numbers and lists are TOML's too."""
    if np.ndim(value) == 2:
        return "".join(["'''\n", *(f"{x} {y} {z}\n" for x, y, z in value.tolist()), "'''"])
    return json.dumps(np.asarray(value).tolist(), ensure_ascii=False)
