"""Finding and reading the files that a description names. Only the local disk is ever looked at."""

import contextlib
import functools
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from armwright.errors import DescriptionError
from armwright.model.description import Shape
from armwright.values import Array

MOST_BYTES = 64 * 2**20
MOST_INCLUDES = 1_000
_STL_FACE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
_Y_UP_TO_Z_UP = ((1, 0, 0, 0), (0, 0, -1, 0), (0, 1, 0, 0), (0, 0, 0, 1))
_SEARCH_PATHS = ("ROS_PACKAGE_PATH", "AMENT_PREFIX_PATH", "GZ_SIM_RESOURCE_PATH", "GAZEBO_MODEL_PATH")


def read_bytes(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(MOST_BYTES + 1)
    except (OSError, ValueError) as error:
        raise DescriptionError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from None
    if len(data) > MOST_BYTES:
        raise DescriptionError(f"{path} is larger than the limit of {MOST_BYTES >> 20} MiB.")
    return data


def find_package(name: str, folder: str) -> str | None:
    """The folder of that name: above `folder`, beside one above it, or on a search path of ROS or Gazebo."""
    start = Path(folder).absolute()
    listed = [entry for variable in _SEARCH_PATHS for entry in os.getenv(variable, "").split(os.pathsep)]
    roots = [start, *start.parents, *(Path(entry, sub) for entry in listed if entry for sub in ("", "share"))]
    candidates = [*(root for root in roots if root.name == name), *(root / name for root in roots)]
    return next((str(path) for path in candidates if name and os.path.isdir(path)), None)


def find_asset(reference: str, folder: str) -> str | None:
    """The file or folder behind a path, or a file://, package:// or model:// URL, if it exists."""
    scheme, _, rest = reference.rpartition("://")
    if scheme in ("package", "model"):
        package, _, rest = rest.partition("/")
        found = find_package(package, folder)
    else:
        found = folder if scheme in ("", "file") else None
    if found is None or not os.path.exists(path := os.path.abspath(os.path.join(found, rest))):
        return None
    return path


def relative_to(folder: str, path: str) -> str:
    """How a file in `folder` refers to `path`: relatively, unless they are on different drives."""
    same_drive = Path(path).anchor == Path(folder).absolute().anchor
    return Path(
        os.path.relpath(os.path.realpath(path), os.path.realpath(folder)) if same_drive else path
    ).as_posix()


def shape_mesh(shape: Shape, folder: str) -> tuple[Array, NDArray[np.int_]] | None:
    """A mesh shape's vertices (m, scaled, in the shape's frame) and faces; None if it cannot be read."""
    path = find_asset(shape.mesh, folder)
    if path is None or not os.path.isfile(path):
        return None
    if (corners := binary_stl(path)) is not None:  # the usual case, without the 0.5 s of importing trimesh
        return corners.reshape(-1, 3) * shape.size, np.arange(3 * len(corners)).reshape(-1, 3)
    if not (meshes := read_meshes(path)):
        return None
    firsts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)])
    faces = np.concatenate([mesh.faces + first for mesh, first in zip(meshes, firsts, strict=False)])
    return np.concatenate([mesh.vertices for mesh in meshes]) * shape.size, faces


def binary_stl(path: str) -> NDArray[np.float32] | None:
    """The corners of its triangles, if it is a sound binary STL file."""
    if (
        not path.lower().endswith(".stl")
        or os.path.getsize(path) > MOST_BYTES
        or not os.access(path, os.R_OK)
    ):
        return None
    data = read_bytes(path)
    count = int.from_bytes(data[80:84], "little")
    if not count or len(data) != 84 + count * _STL_FACE.itemsize:
        return None
    corners = np.frombuffer(data, _STL_FACE, offset=84)["corners"]
    return corners if np.isfinite(corners).all() else None


def read_meshes(path: str) -> tuple[Any, ...]:
    """A file's `Trimesh`es, in m with z up, not to be changed; none if it is too large or unreadable."""
    status = os.stat(path)
    return _meshes_in(path, status.st_mtime_ns) if status.st_size <= MOST_BYTES else ()


@functools.lru_cache(64)
def _meshes_in(path: str, _version: int) -> tuple[Any, ...]:
    import trimesh

    with contextlib.suppress(Exception):  # each format's parser fails in its own ways; callers name the file
        scene = trimesh.load_scene(path, process=False)
        # The one format here that states its unit. As in RViz, its up axis is ignored.
        if path.lower().endswith(".dae") and scene.units:
            scene = scene.convert_units("meters")
        if path.lower().endswith((".gltf", ".glb")):  # its y is always up; RViz and Drake turn it to z
            scene.apply_transform(_Y_UP_TO_Z_UP)
        meshes = tuple(mesh for mesh in scene.dump() if len(getattr(mesh, "faces", ())))
        return meshes if all(np.isfinite(mesh.vertices).all() for mesh in meshes) else ()
    return ()
