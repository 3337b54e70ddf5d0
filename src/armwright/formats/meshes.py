"""Mesh files, through trimesh."""

import contextlib
import functools
import os
from typing import Any

import numpy as np

from armwright.formats.assets import MOST_BYTES


def read_meshes(path: str) -> tuple[Any, ...]:
    """Its `Trimesh`es, in m, to be left as they are. There are none if it is too large or unreadable."""
    status = os.stat(path)
    return _read(path, status.st_mtime_ns) if status.st_size <= MOST_BYTES else ()


@functools.lru_cache(64)
def _read(path: str, _version: int) -> tuple[Any, ...]:
    import trimesh

    with contextlib.suppress(Exception):  # each format's parser fails in its own ways; callers name the file
        scene = trimesh.load_scene(path, process=False)
        # The one format here that states its unit. As in RViz, its up axis is ignored.
        if path.lower().endswith(".dae") and scene.units:
            scene = scene.convert_units("meters")
        meshes = tuple(mesh for mesh in scene.dump() if len(getattr(mesh, "faces", ())))
        return meshes if all(np.isfinite(mesh.vertices).all() for mesh in meshes) else ()
    return ()
