"""Capsules that enclose a mesh."""

import functools
import os

import numpy as np

from armwright.formats.assets import find_asset, read_meshes
from armwright.model.description import Shape
from armwright.values import Array

Fit = tuple[Array, float]  # a capsule's ends, (2, 3), and its radius

_HALVINGS = 2  # so a mesh gets up to four capsules
_THINNEST = 1e-4  # m; a segment with no radius would never count as inside a box


def mesh_capsules(shape: Shape, folder: str) -> tuple[Fit, ...]:
    """In the shape's frame. There are none if its file is missing, too large or unreadable."""
    path = find_asset(shape.mesh, folder)
    if path is None or not os.path.isfile(path):
        return ()
    return _of_file(path, tuple(shape.size), os.stat(path).st_mtime_ns)


@functools.lru_cache(256)
def _of_file(path: str, scale: tuple[float, ...], _version: int) -> tuple[Fit, ...]:
    triangles = [mesh.triangles for mesh in read_meshes(path)]
    return _covering(np.concatenate(triangles) * scale, _HALVINGS) if triangles else ()


def _covering(triangles: Array, halvings: int) -> tuple[Fit, ...]:
    """One capsule, or those of the two halves if they are smaller. Each holds whole triangles."""
    points = triangles.reshape(-1, 3)
    axes = np.linalg.eigh(np.cov(points.T))[1].T
    whole = (min((_along(points, frame) for frame in _cycles(axes) + _cycles(np.eye(3))), key=_volume),)
    heights = triangles.mean(axis=1) @ axes[2]
    upper = heights > 0.5 * (heights.min() + heights.max())
    if not halvings or upper.all() or not upper.any():
        return whole
    parts = _covering(triangles[upper], halvings - 1) + _covering(triangles[~upper], halvings - 1)
    return min(whole, parts, key=lambda fits: sum(map(_volume, fits)))


def _cycles(axes: Array) -> list[Array]:
    return [np.roll(axes, shift, axis=0) for shift in range(3)]


def _along(points: Array, axes: Array) -> Fit:
    """The capsule round `points` whose segment is parallel to the last of three orthonormal rows."""
    local = axes @ points.T
    centre = 0.5 * (local[:2].min(axis=1) + local[:2].max(axis=1))
    squared = ((local[:2] - centre[:, None]) ** 2).sum(axis=0)
    radius = max(float(np.sqrt(squared.max())), _THINNEST)
    reach = np.sqrt(np.maximum(radius**2 - squared, 0.0))  # of an end cap, at each point's distance
    heights = (local[2] + reach).min(), (local[2] - reach).max()
    return np.array([[*centre, height] for height in heights]) @ axes, radius


def _volume(fit: Fit) -> float:
    ends, radius = fit
    return float(np.pi * radius**2 * (np.linalg.norm(ends[1] - ends[0]) + 4.0 / 3.0 * radius))
