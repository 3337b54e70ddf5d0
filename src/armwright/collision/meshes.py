"""A mesh's tree, fitted once whatever scene or robot it is in."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from armwright.collision import hulls
from armwright.collision.nodes import HULL, HULLS, Forest, as_nodes, box_round, mesh_tree
from armwright.collision.pieces import convex_pieces, shells
from armwright.values import Array

_MESHES_KEPT = 64


class Fitted(NamedTuple):
    tree: Array  # the root comes first
    middle: Array  # of the vertices; the tree's origin, so that float32 keeps its digits
    corners: Array  # the rows of its hulls, which the nodes count from 0


def fitted(vertices: Array, faces: Array, *, solid: bool) -> Fitted:
    """A link is `solid`, and gets hulls. An obstacle is only its triangles, since it may be a room."""
    return _fitted(vertices.astype(float).tobytes(), faces.astype(np.int64).tobytes(), solid)


@functools.lru_cache(_MESHES_KEPT)
def _fitted(vertices: bytes, faces: bytes, solid: bool) -> Fitted:
    points = np.frombuffer(vertices).reshape(-1, 3)
    middle, corners = points.mean(axis=0), [np.zeros((0, hulls.WIDTH))]
    indices = np.frombuffer(faces, np.int64).reshape(-1, 3)
    triangles = (points - middle)[indices]

    def with_hull(tree: Array, own: Array, shell: Array, kind: float) -> Array:
        root = tree[0]
        local = (own - root["centre"]).reshape(-1, 3) @ root["axes"].T
        if hull := hulls.hull_of(local.reshape(own.shape)):
            root["kind"], root["corners"], root["solid"] = kind, sum(map(len, corners)), 0.0
            if kind == HULL:
                root["ball_centre"], root["ball"] = root["centre"], hull.ball
                root["solid"] = hull.solid and hull.solid * hulls.encloses_origin(shell - root["centre"])
            corners.append(hull.rows)
        return tree

    if not solid:
        tree = mesh_tree(triangles)
    elif (
        len(
            pieces := [(x, shell) for shell in shells(points - middle, indices) for x in convex_pieces(shell)]
        )
        == 1
    ):
        tree = with_hull(mesh_tree(triangles), triangles, triangles, HULL)
    else:
        forest, root = Forest(), box_round(triangles)
        roots = [forest.plant(with_hull(mesh_tree(piece), piece, shell, HULL), 0) for piece, shell in pieces]
        root["first"], root["children"] = forest.place(np.concatenate(roots)), len(roots)
        root[["ball_centre", "ball"]] = max(roots, key=lambda x: x["ball"][0])[["ball_centre", "ball"]]
        tree = with_hull(as_nodes(forest.table(root)), triangles, triangles, HULLS)
    tree["piece"][1:] = 1
    return Fitted(tree[:1] if tree[0]["solid"] == 1 else tree, middle, np.concatenate(corners))
