"""A mesh's convex hull, with its corners in an order that lets a search of them stop early."""

from typing import Any, NamedTuple

import numpy as np

from armwright.values import Array

PER_ROW = 16  # corners
WIDTH = 3 * PER_ROW + 1  # and then how far the hull stands out of that of the corners so far, m
_CONVEX_WITHIN = 2e-5  # m
_MOST_RANKED = 128  # corners; the rest follow in any order
_MOST_FACES_TESTED = 4000


class Hull(NamedTuple):
    rows: Array
    is_whole_mesh: bool  # the mesh is closed and convex


def hull_of(triangles: Array) -> Hull | None:
    """For corners of the shape (n, 3, 3). A flat mesh has none."""
    from scipy.spatial import ConvexHull, QhullError

    points = triangles.reshape(-1, 3)
    try:
        hull = ConvexHull(points)
    except QhullError:
        return None
    corners = _ranked(points[hull.vertices])
    count = -(-len(corners) // PER_ROW)
    rows = np.zeros((count, WIDTH))
    rows[:, :-1] = np.resize(corners, (count, 3 * PER_ROW))
    for i in range(count - 1):  # the last row completes the hull
        measured = i < 4 or i == _MOST_RANKED // PER_ROW - 1
        rows[i, -1] = _standing_out(corners, PER_ROW * (i + 1)) if measured else rows[i - 1, -1]
    return Hull(rows, _fills(triangles, hull))


def _ranked(corners: Array) -> Array:
    """Each next corner is the one that reaches furthest beyond those before it, in any of many directions."""
    if len(corners) <= PER_ROW:
        return corners
    directions = np.random.default_rng(0).normal(size=(600, 3))
    directions = np.vstack([directions, directions / np.ptp(corners, axis=0)])
    heights = corners @ (directions / np.linalg.norm(directions, axis=1, keepdims=True)).T
    furthest, tops, order = heights.argmax(axis=0), heights.max(axis=0), [int(heights[:, 0].argmax())]
    short = tops - heights[order[0]]
    while len(order) < _MOST_RANKED and short.any():
        order.append(furthest[short.argmax()])
        short = np.minimum(short, tops - heights[order[-1]])
    return corners[np.concatenate([order, np.setdiff1d(np.arange(len(corners)), order)])]


def _standing_out(corners: Array, count: int) -> float:
    """A corner's greatest distance from the hull of the first `count`. Its nearest face is one it sees."""
    from scipy.spatial import ConvexHull
    from trimesh.triangles import closest_point

    inner, rest = ConvexHull(corners[:count], qhull_options="QJ"), corners[count:]
    heights = rest @ inner.equations[:, :3].T + inner.equations[:, 3]
    point, face = np.nonzero(heights >= np.minimum(heights.max(axis=1, keepdims=True), 0.0))
    scale = 1e3 / np.ptp(corners, axis=0).max()  # trimesh's tolerances are absolute
    nearest = closest_point(scale * corners[inner.simplices[face]], scale * rest[point]) / scale
    distances = np.full(len(rest), np.inf)
    np.fmin.at(distances, point, np.linalg.norm(nearest - rest[point], axis=1))
    return float(min(distances.max(), np.linalg.norm(np.ptp(corners, axis=0))))


def _fills(triangles: Array, hull: Any) -> bool:
    """Whether the triangles enclose the hull's volume, and lie on its surface."""
    volume = abs(np.linalg.det(triangles - triangles.mean(axis=(0, 1))).sum()) / 6
    if len(triangles) > _MOST_FACES_TESTED or abs(volume - hull.volume) > _CONVEX_WITHIN * hull.area:
        return False
    samples = np.vstack(
        [triangles.mean(axis=1), *(0.5 * (triangles + np.roll(triangles, 1, axis=1))).swapaxes(0, 1)]
    )
    planes = hull.equations
    return all(
        (part @ planes[:, :3].T + planes[:, 3]).max(axis=1).min() > -_CONVEX_WITHIN
        for part in np.array_split(samples, len(samples) // 256 + 1)
    )
