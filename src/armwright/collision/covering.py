"""A few spheres that cover a link, and a few boxes that cover a mesh or a cloud, from their trees."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Iterator

import numpy as np

from armwright.collision import hulls
from armwright.collision.nodes import CYLINDER, GROUP, HULL, HULLS
from armwright.values import Array

_MOST_SPHERES = 14  # for one part; beyond that they stand further out
_CENTRES = 500  # that are tried for one part
_FINEST = 1 / 24  # of a part's length: the least side of the triangles that are covered
_SIGNS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_FLAT = 1e-4  # m; the least thickness of a piece, so that it has a hull
_SIDES = 24  # of the prism round a cylinder


def spheres_round(root: Array, nodes: Array, corners: Array, overhang: float) -> tuple[Array, float]:
    """Rows (x, y, z, radius) that hold a part's whole surface; and how far they stand out of its hulls, m.

    A sphere at the depth d inside a convex piece, of radius d + overhang, stands out by no more than that.
    The surface is cut into small triangles, and the sphere that holds the most is taken, again and again.
    """
    from scipy.spatial import ConvexHull, distance

    pieces = [ConvexHull(points) for points in _convex_pieces(root, nodes, corners)]
    length = np.ptp(np.vstack([piece.points for piece in pieces]), axis=0).max()
    triangles = np.concatenate([piece.points[piece.simplices] for piece in pieces])
    points, faces = _bisected(triangles, max(overhang, _FINEST * length))
    centres = np.vstack([_inside(piece.points[piece.vertices], _CENTRES // len(pieces)) for piece in pieces])
    depths = np.max(
        [-(centres @ x.equations[:, :3].T + x.equations[:, 3]).max(axis=1) for x in pieces], axis=0
    )
    centres, depths = centres[depths > 0], depths[depths > 0].astype(np.float32)

    apart = distance.cdist(points, centres).astype(np.float32) - depths
    needed = np.maximum(np.maximum(apart[faces[:, 0]], apart[faces[:, 1]]), apart[faces[:, 2]])
    least = needed.min(axis=1, keepdims=True)
    while (chosen := _greedy_cover(needed <= np.maximum(least, overhang))) is None:
        overhang *= 1.25
    owners = needed[:, chosen].argmin(axis=1)
    reached = {chosen[i]: needed[owners == i, chosen[i]].max() + 1e-6 for i in np.unique(owners)}
    found = np.array([[*centres[i], depths[i] + x] for i, x in reached.items()])
    return found, float(max(reached.values()))


def boxes_round(root: Array, nodes: Array, most: int) -> Array:
    """Nodes of a tree that together hold all of it. The largest is opened, while they stay that few."""
    found, order = list[Array](), itertools.count()
    waiting = [(0.0, next(order), root)]
    while waiting:
        node = heapq.heappop(waiting)[2]
        children = _children(node, nodes)
        if len(children) and len(found) + len(waiting) + len(children) <= most:
            for child in children:
                heapq.heappush(waiting, (-child["radius"], next(order), child))
        else:
            found.append(node)
    return np.array(found)


def _children(node: Array, nodes: Array) -> Array:
    """A convex mesh is its hull, and keeps none."""
    count = 0 if node["solid"] == 1 else int(node["children"])
    return nodes[int(node["first"]) :][:count]


def _convex_pieces(node: Array, nodes: Array, corners: Array) -> Iterator[Array]:
    """The corners of polyhedra that hold all below a node."""
    if node["kind"] in (GROUP, HULLS):
        for child in _children(node, nodes):
            yield from _convex_pieces(child, nodes, corners)
        return
    half = np.maximum(node["half"].astype(float), _FLAT)
    if node["kind"] == HULL:
        local = hulls.corners_of(corners, int(node["corners"]))
    elif node["kind"] == CYLINDER:
        rim = np.exp(2j * np.pi * np.arange(_SIDES) / _SIDES) * half[0] / np.cos(np.pi / _SIDES)
        local = np.array([[x.real, x.imag, z] for x in rim for z in (-half[2], half[2])])
    else:
        local = _SIGNS * half
    if node["rounding"]:
        from trimesh.creation import icosphere

        ball = icosphere(subdivisions=2)
        inradius = np.einsum("ij,ij->i", ball.face_normals, ball.triangles[:, 0]).min()
        local = (local[:, None] + ball.vertices * (node["rounding"] / inradius)).reshape(-1, 3)
    yield local @ node["axes"].astype(float) + node["centre"]


def _bisected(triangles: Array, longest: float) -> tuple[Array, Array]:
    """Points and faces of the same surface. Each triangle is halved across its longest side until short."""
    done = []
    while len(triangles):
        sides = np.linalg.norm(np.roll(triangles, -1, axis=1) - triangles, axis=2)
        long = sides.max(axis=1) > longest
        done.append(triangles[~long])
        order = (sides[long].argmax(axis=1)[:, None] + np.arange(3)) % 3
        a, b, c = np.take_along_axis(triangles[long], order[:, :, None], axis=1).swapaxes(0, 1)
        triangles = np.concatenate([np.stack([end, 0.5 * (a + b), c], axis=1) for end in (a, b)])
    corners = np.concatenate(done).reshape(-1, 3)
    _, first, faces = np.unique(corners.view("V24")[:, 0], return_index=True, return_inverse=True)
    return corners[first], faces.reshape(-1, 3)


def _inside(corners: Array, count: int) -> Array:
    """Points in a convex piece's box, most of them in the piece: on its longest axis, and all over."""
    middle, rng = corners.mean(axis=0), np.random.default_rng(0)
    axes = np.linalg.svd(corners - middle, full_matrices=False)[2]
    local = (corners - middle) @ axes.T
    low, high, count = local.min(axis=0), local.max(axis=0), max(count, 16)
    narrowing = np.column_stack([np.ones(count), rng.random((count, 1)).repeat(2, axis=1) * 1.4 - 0.4])
    spread = rng.uniform(-0.5, 0.5, (count, 3)) * narrowing.clip(0.0) * (high - low)
    return np.vstack([middle, middle + np.vstack([0 * low, spread]) @ axes + 0.5 * (low + high) @ axes])


def _greedy_cover(holds: Array) -> list[int] | None:
    """Columns that together hold every row; None if that takes too many. A row that few hold counts more."""
    weights, matrix, chosen = 1 / holds.sum(axis=1, dtype=np.float32), holds.astype(np.float32), list[int]()
    while len(matrix):
        if len(chosen) == _MOST_SPHERES:
            return None
        chosen.append(int((weights @ matrix).argmax()))
        left = matrix[:, chosen[-1]] == 0
        matrix, weights = matrix[left], weights[left]
    for column in chosen[::-1]:  # later ones may have made it needless
        if holds[:, [x for x in chosen if x != column]].any(axis=1).all():
            chosen.remove(column)
    return chosen
