"""A mesh's convex hull, with its corners in an order that lets a search of them stop early."""

import functools
from typing import NamedTuple

import numpy as np

from armwright.values import Array

PER_ROW = 16  # corners
WIDTH = 3 * PER_ROW + 1  # and then how far the hull stands out of that of the corners so far, m
_CONVEX_WITHIN = 2e-5  # m
_FLAT = 1e-7  # thickness over size; Qhull drops corners of a sheet that only rounding makes a solid
_MOST_RANKED = 128  # corners; the rest follow in any order
_LEAST_SCALE = 0.9  # a smaller solid core would prove few hits, and mislead the search for a plane
_MOST_TESTS = 1_000_000  # of a triangle against a face
_MOST_HEIGHTS = 200_000_000  # of a corner over a triangle


class Hull(NamedTuple):
    rows: Array
    ball: float  # the radius of one inside it, about the origin
    solid: float  # as a node's, if the origin is inside the mesh: 1 if that is closed and convex


def hull_of(triangles: Array) -> Hull | None:
    """For corners of the shape (n, 3, 3). A flat mesh has none."""
    from scipy.spatial import ConvexHull, QhullError

    points = distinct_points(triangles.reshape(-1, 3))[0]
    if np.linalg.matrix_rank(points - points[0], rtol=_FLAT) < 3:
        return None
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
    used = count if len(corners) * len(triangles) <= _MOST_HEIGHTS else min(count, _MOST_RANKED // PER_ROW)
    solid = _solid_scale(triangles, hull.equations, corners[: PER_ROW * used], rows[used - 1, -1])
    return Hull(rows, -hull.equations[:, 3].max(), solid)


def distinct_points(points: Array) -> tuple[Array, Array]:
    """As `np.unique` of rows with its inverse, and several times as quick."""
    order = np.lexsort(points.T[::-1])
    ordered, inverse = points.take(order, axis=0), np.empty(len(points), int)
    is_new = np.append(True, functools.reduce(np.logical_or, (ordered[1:] != ordered[:-1]).T))
    inverse[order] = is_new.cumsum() - 1
    return ordered[is_new], inverse


def corners_of(table: Array, first: int) -> Array:
    """Those of the hull whose rows start there, (n, 3)."""
    count = int((table[first:, -1] == 0).argmax()) + 1
    return table[first : first + count, :-1].reshape(-1, 3).astype(float)


def _ranked(corners: Array) -> Array:
    """Each next corner is the one that reaches furthest beyond those before it, in any of many directions."""
    if len(corners) <= PER_ROW:
        return corners
    directions = np.random.default_rng(0).normal(size=(600, 3))
    directions = np.vstack([directions, directions / np.ptp(corners, axis=0)])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    furthest = np.concatenate([(some @ corners.T).argmax(axis=1) for some in np.split(directions, 24)])
    tops, order, short = corners[furthest], list[int](), np.full(len(directions), np.inf)
    while len(order) < _MOST_RANKED and short.max() > 0:
        order.append(furthest[short.argmax()])
        short = np.minimum(short, np.einsum("ni,ni->n", tops - corners[order[-1]], directions))
    return corners[np.concatenate([order, np.setdiff1d(np.arange(len(corners)), order)])]


def _standing_out(corners: Array, count: int) -> float:
    """A corner's greatest distance from the hull of the first `count`. Its nearest face is one it sees."""
    from scipy.spatial import ConvexHull

    inner, rest = ConvexHull(corners[:count], qhull_options="QJ"), corners[count:]
    heights = rest @ inner.equations[:, :3].T + inner.equations[:, 3]
    faces, highest = corners[inner.simplices], heights.max(axis=1)
    # The greatest distance is no less than any height, so one face rules most corners out.
    distances = _distances(rest, faces[heights.argmax(axis=1)])
    far = np.flatnonzero(distances >= min(highest.max(), distances.max()))
    point, face = np.nonzero(heights[far] >= np.minimum(highest[far, None], 0.0))
    np.minimum.at(distances, far[point], _distances(rest[far[point]], faces[face]))
    return float(distances.max())


def _distances(points: Array, triangles: Array) -> Array:
    """From each point to its own triangle: to the plane if it lies over that, or else to a side."""
    sides, offsets = np.roll(triangles, -1, axis=1) - triangles, points[:, None] - triangles
    squares, normals = np.vecdot(sides, sides), np.cross(sides[:, 0], sides[:, 1])
    shares, areas = (np.vecdot(offsets, sides) / squares).clip(0.0, 1.0), np.linalg.norm(normals, axis=1)
    to_sides = np.linalg.norm(offsets - shares[..., None] * sides, axis=2).min(axis=1)
    over = (np.vecdot(np.cross(sides, offsets), normals[:, None]) > 0).all(axis=1)
    over &= areas > 1e-9 * squares.max(axis=1)  # a sliver's normal is only rounding
    return np.divide(np.abs(np.vecdot(offsets[:, 0], normals)), areas, out=to_sides, where=over)


def encloses_origin(triangles: Array) -> bool:
    """By the solid angle that the mesh fills there. That bears small holes."""
    corners, lengths = triangles.swapaxes(0, 1), np.linalg.norm(triangles, axis=2).T
    products = np.einsum("kni,kni->kn", np.roll(corners, 1, axis=0), np.roll(corners, -1, axis=0))
    volumes = np.einsum("ni,ni->n", corners[0], np.cross(corners[1], corners[2]))
    return bool(
        abs(np.arctan2(volumes, lengths.prod(axis=0) + (products * lengths).sum(axis=0)).sum()) > 1.8 * np.pi
    )


def _solid_scale(triangles: Array, planes: Array, corners: Array, beyond: float) -> float:
    """Of the hull about the origin, so that it meets no triangle: a face parts them, or the triangle does.

    The hull has these `planes`, and reaches no more than `beyond` past the hull of these `corners`.
    """
    offsets, scale = -planes[:, 3], 1.0
    if offsets.min() <= 0:
        return 0.0
    faces = (planes[:, :3] / offsets[:, None])[:: len(offsets) * len(triangles) // _MOST_TESTS + 1].T
    for part in np.array_split(triangles, len(triangles) // 128 + 1):
        by_face = functools.reduce(np.minimum, (corner @ faces for corner in part.swapaxes(0, 1))).max(axis=1)
        part, by_face = part[by_face < scale], by_face[by_face < scale]
        normals = np.cross(part[:, 1] - part[:, 0], part[:, 2] - part[:, 0])
        heights = np.einsum("ni,ni->n", normals, part[:, 0])
        reach = (normals * np.sign(heights)[:, None] @ corners.T).max(axis=1)
        by_plane = np.abs(heights) / (reach + beyond * np.linalg.norm(normals, axis=1) + 1e-30)
        if (scale := np.maximum(by_face, by_plane).min(initial=scale)) < _LEAST_SCALE:
            return 0.0
    return 1.0 if (1.0 - scale) * np.linalg.norm(corners, axis=1).max() < _CONVEX_WITHIN else scale
