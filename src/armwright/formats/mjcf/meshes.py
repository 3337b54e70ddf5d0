"""The mesh assets of a saved MJCF file. What MuJoCo would refuse or misread is converted to OBJ."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from armwright.formats.assets import binary_stl, find_asset, read_bytes, relative_to, shape_mesh
from armwright.formats.xml import Node, add
from armwright.model.description import Link, Shape
from armwright.values import Array

_MOST_STL_FACES = 200_000  # MuJoCo's limit
_FLAT = 1e-6  # thickness over length, below which float32 vertices may give no convex hull
_THICKNESS = 1e-4  # over its length: what a flat mesh is given
_LEAST_VOLUME = 1e-12  # m³
_OBJ_PART = re.compile(rb"^[og]\b", re.MULTILINE)


class MeshAssets:
    def __init__(self, section: Node, path: Path) -> None:
        """For the <asset> of the file at `path`."""
        self.section, self.path = section, path
        self.files: dict[Path, bytes] = {}  # the converted meshes, which are yet to be written
        self._names: dict[tuple[object, ...], str | None] = {}

    def name(self, link: Link, shape: Shape, own: Mapping[str, str] | None) -> str | None:
        """Of the shape's asset; None if its file cannot be read. `own` is from the MJCF that it came from."""
        if (path := find_asset(shape.mesh, link.folder)) is None:
            return None
        key = (path, *shape.size, repr(own))
        if key not in self._names:
            found = self._attributes(path, shape, own)
            self._names[key] = self.add(found) if found else None
        return self._names[key]

    def add(self, attributes: Mapping[str, object]) -> str:
        name = f"mesh{len(self.section)}"
        add(self.section, "mesh", **{**attributes, "name": name})
        return name

    def _attributes(self, path: str, shape: Shape, own: Mapping[str, str] | None) -> dict[str, object] | None:
        as_it_is = {"file": relative_to(str(self.path.parent), path), "scale": shape.size}
        settings = dict(own or {})
        if path.lower().endswith(".msh"):  # MuJoCo's own format
            return {**as_it_is, **settings}
        if (mesh := shape_mesh(replace(shape, mesh=path), "")) is None:
            return {**as_it_is, **settings} if own is not None and path.lower().endswith(".obj") else None
        vertices, faces = mesh
        centred = vertices - vertices.mean(axis=0)
        axes = np.linalg.eigh(centred.T @ centred)[1].T
        extents = np.ptp(centred @ axes.T, axis=0)
        if extents[1] <= _FLAT * extents[2]:  # a line or a point
            return None
        flat = extents[0] <= _FLAT * extents[2]
        # No inertia comes from a saved mesh, but MuJoCo works one out. Only a shell's needs no volume.
        if flat or np.abs(np.linalg.det(centred[faces])).sum() < max(_LEAST_VOLUME, _FLAT * extents.prod()):
            settings["inertia"] = "shell"
        if not flat and _is_readable(path, whole=own is None):
            return {**as_it_is, **settings}
        faces = faces[:, ::-1] if np.prod(shape.size) < 0 else faces
        if flat:
            half = 0.5 * _THICKNESS * extents[2] * axes[0]
            faces = np.concatenate([faces, faces[:, ::-1] + len(vertices)])
            vertices = np.concatenate([vertices + half, vertices - half])
        data = _obj(vertices, faces)
        # The name tells the content, so no other file is ever replaced.
        name = f"{Path(path).stem[:100]}-{hashlib.sha256(data).hexdigest()[:16]}.obj"
        self.files[file := self.path.parent / f"{self.path.stem}_meshes" / name] = data
        return {**settings, "file": file.relative_to(self.path.parent).as_posix()}


def _is_readable(path: str, *, whole: bool) -> bool:
    """To MuJoCo, which takes the faces of only the first part of an OBJ file."""
    if path.lower().endswith(".obj"):
        return not whole or len(_OBJ_PART.findall(read_bytes(path))) <= 1
    corners = binary_stl(path)
    return corners is not None and len(corners) <= _MOST_STL_FACES and np.abs(corners).max() < 2**30


def _obj(vertices: Array, faces: NDArray[np.int_]) -> bytes:
    import trimesh

    mesh = trimesh.Trimesh(vertices, faces)  # which merges equal vertices
    text: str = mesh.export(file_type="obj", digits=10, header=None, include_normals=False)
    return text.encode()
