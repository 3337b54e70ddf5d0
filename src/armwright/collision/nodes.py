"""Shapes as trees of convex nodes, in the float32 tables that compiled code walks.

A node holds all that lies below it, and a leaf is exactly a piece of the shape. Every node has a box, and may
be rounded: it is then all points within `rounding` of its core. Spheres, capsules and a cloud's points are
rounded boxes with sides of 0.
"""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

from armwright.errors import InputError
from armwright.trace import Scalar, row
from armwright.values import Array

# A core is the box itself, the cylinder or triangle in it, a convex hull of triangles, or the hull of such
# hulls. A group is only its children.
BOX, CYLINDER, TRIANGLE, HULL, HULLS, GROUP = map(float, range(6))
MOST_NODES = 1 << 24  # a float32 counts that far
_MOST_IN_A_GROUP = 24  # testing that many in a row is quicker than descending to them
_SIGNS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_TINY = 1e-12  # m


class Node(NamedTuple):
    """One row. Lengths are in m, in the frame of its body."""

    centre: Array
    axes: Array  # rows; a point's coordinates in the node are axes @ (point - centre)
    half: Array  # the box's sides
    ball_centre: Array  # of a ball that lies inside a hull below it, or inside the leaf itself
    ball: Scalar  # its radius; below 0 if there is none
    rounding: Scalar
    radius: Scalar  # of a sphere round the core
    kind: Scalar
    apex: Scalar  # a triangle's corners are (-x, -y), (x, -y) and (apex, y), where x and y are `half`'s
    corners: Scalar  # a hull's first row in the table of corners
    first: Scalar  # its children's rows follow each other
    children: Scalar
    part: Scalar  # the number of what it belongs to
    solid: Scalar  # the core, scaled by this about its centre, is inside the shape; 0 if that is unknown
    piece: Scalar  # 1 if it is over only a part of a mesh's surface
    rest_beyond: Scalar  # the siblings that follow it are all this far from the origin, or further

    @staticmethod
    def at(table: Any, index: Scalar) -> Node:
        x = np.asarray(row(table, index))
        return Node(x[:3], x[3:12].reshape(3, 3), x[12:15], x[15:18], *x[18:])


NODE = np.dtype(
    [
        ("centre", "f4", 3),
        ("axes", "f4", (3, 3)),
        ("half", "f4", 3),
        ("ball_centre", "f4", 3),
        *((name, "f4") for name in Node._fields[4:]),
    ]
)
WIDTH = NODE.itemsize // 4


def as_table(nodes: Array) -> Array:
    return nodes.view(np.float32).reshape(-1, WIDTH)


def as_nodes(table: Array) -> Array:
    return table.view(NODE)[:, 0]


def _nodes(count: int, **fields: Any) -> Array:
    nodes = np.zeros(count, NODE)
    nodes["ball"] = -1
    for name, value in fields.items():
        nodes[name] = value
    return nodes


def primitives(kinds: list[str], sizes: Array, poses: Array) -> Array:
    """Leaves, from whole extents (n, 3) and poses (n, 4, 4). An oval shape gets its largest radius."""
    kind, half = np.array(kinds)[:, None], 0.5 * sizes
    across = np.where(kind == "sphere", half, half * [1, 1, 0]).max(axis=1, keepdims=True)
    rounding = np.where((kind == "sphere") | (kind == "capsule"), across, 0.0)
    half = np.where(kind == "box", half, np.maximum(half * [0, 0, 1] + across * [1, 1, 0] - rounding, 0.0))
    is_cylinder, centre = kind[:, 0] == "cylinder", poses[:, :3, 3]
    radius = np.sqrt((half * half).sum(axis=1) - is_cylinder * half[:, 0] ** 2)
    return _nodes(
        len(kinds),
        centre=centre,
        axes=poses[:, :3, :3].swapaxes(1, 2),
        half=half,
        rounding=rounding[:, 0],
        radius=radius,
        kind=is_cylinder * CYLINDER,
        ball_centre=centre,
        ball=half.min(axis=1) + rounding[:, 0],
        solid=1,
    )


def moved(tree: Array, rotation: Array, translation: Array) -> Array:
    """A copy in another frame."""
    nodes = as_nodes(as_table(tree).copy())
    nodes["centre"] = tree["centre"] @ rotation.T + translation
    nodes["ball_centre"] = tree["ball_centre"] @ rotation.T + translation
    nodes["axes"] = (tree["axes"].reshape(-1, 3) @ rotation.T).reshape(-1, 3, 3)
    return nodes


def box_gaps(nodes: Array, point: Array) -> Array:
    """From each node's rounded box to a point."""
    local = np.einsum("nij,nj->ni", nodes["axes"], point - nodes["centre"])
    return np.linalg.norm(np.maximum(np.abs(local) - nodes["half"], 0.0), axis=1) - nodes["rounding"]


def mesh_tree(triangles: Array) -> Array:
    """For corners of the shape (n, 3, 3). The root comes first."""
    return _tree(_triangles(triangles), triangles, fan=4, oriented=True)


def box_round(triangles: Array) -> Array:
    """One node, with no children."""
    return _nodes(1, **_boxes(triangles.reshape(-1, 3).T, np.array([0, 3 * len(triangles)]), oriented=True))


def cloud_tree(points: Array, radius: float) -> Array:
    leaves = _nodes(len(points), centre=points, axes=np.eye(3), rounding=radius, solid=1)
    return _tree(leaves, points[:, None], fan=8, oriented=False, rounding=radius)


def _triangles(corners: Array) -> Array:
    """Each one's x runs along its longest side. One with no area is a segment or a point."""
    sides = np.roll(corners, -1, axis=1) - corners
    order = (np.einsum("nij,nij->ni", sides, sides).argmax(axis=1)[:, None] + np.arange(3)) % 3
    a, b, c = corners[np.arange(len(corners))[:, None], order].swapaxes(0, 1)
    length = np.linalg.norm(b - a, axis=1, keepdims=True)
    x = np.where(length > _TINY, (b - a) / np.maximum(length, _TINY), [1.0, 0.0, 0.0])
    normal = np.cross(x, c - a)
    height = np.linalg.norm(normal, axis=1, keepdims=True)
    normal = np.where(height > 1e3 * _TINY, normal, np.cross(x, np.eye(3)[np.abs(x).argmin(axis=1)]))
    z = normal / np.linalg.norm(normal, axis=1, keepdims=True)
    y = np.cross(z, x)
    centre, half = 0.5 * (a + b + y * height), 0.5 * np.hstack([length, height, 0 * height])
    radius = np.linalg.norm(half, axis=1)
    return _nodes(
        len(corners),
        centre=centre,
        axes=np.stack([x, y, z], axis=1),
        half=half,
        radius=radius,
        kind=TRIANGLE,
        solid=1,
        apex=np.einsum("ni,ni->n", c - centre, x),
    )


class Forest:
    """Trees in one table. A tree is known by a copy of its root, which `place` and `group` give a row."""

    def __init__(self) -> None:
        self._pieces: list[Array] = []
        self._rows = 1

    def plant(self, tree: Array, part: int) -> Array:
        """Take over a tree, keep its other nodes, and return its root."""
        tree["first"] += self._rows - 1
        tree["part"] = part
        self._keep(tree[1:])
        return tree[:1]

    def group(self, roots: Array) -> Array:
        """One root over some."""
        if len(roots) <= 1:
            return roots if len(roots) else _nodes(1, kind=GROUP)
        halves = roots["half"] + roots["rounding"][:, None]
        corners = roots["centre"][:, None] + (_SIGNS * halves[:, None]) @ roots["axes"]
        fan = _MOST_IN_A_GROUP if len(roots) <= _MOST_IN_A_GROUP else 8
        tree = _tree(roots, corners.astype(float), fan=fan, oriented=False, kind=GROUP)
        tree["first"][: -len(roots)] += self._rows - 1
        tree[["ball_centre", "ball"]][0] = roots[["ball_centre", "ball"]][roots["ball"].argmax()]
        self._keep(tree[1:])
        return tree[:1]

    def outward(self, roots: Array) -> Array:
        """A group. If its children are few, they are in the order of their distance from the origin."""
        if len(roots) > _MOST_IN_A_GROUP:
            return self.group(roots)
        gaps = box_gaps(roots, np.zeros(3))
        order = np.argsort(gaps)
        ordered = roots[order]
        ordered["rest_beyond"][:-1] = gaps[order[1:]] * 0.999 - 1e-4  # less what float32 may lose
        return _nodes(1, kind=GROUP, first=self.place(ordered), children=len(roots))

    def place(self, roots: Array) -> int:
        """Returns the row of the first."""
        self._keep(roots)
        return self._rows - len(roots)

    def table(self, root: Array | None = None) -> Array:
        """Its first row is `root`, or else an empty group."""
        first = _nodes(1, kind=GROUP) if root is None else root
        return np.concatenate([as_table(piece) for piece in (first, *self._pieces)])

    def _keep(self, nodes: Array) -> None:
        self._pieces.append(nodes)
        self._rows += len(nodes)
        if self._rows > MOST_NODES:
            raise InputError("There are over 12 million triangles and points. Thin the meshes or the clouds.")


def _tree(leaves: Array, points: Array, *, fan: int, oriented: bool, **fields: Any) -> Array:
    """Boxes over the leaves, each of which `points` (n, k, 3) enclose, level by level from the root.

    The leaves are halved again and again, as a k-d tree halves them, so each node is over a run of them.
    """
    count = len(leaves)
    if count == 1:
        return leaves
    if count > fan:
        is_cloud = points.shape[1] == 1
        order = _along_z_curve(points[:, 0]) if is_cloud else _as_halved(points.mean(axis=1), fan // 2)
        leaves, points = as_nodes(as_table(leaves).take(order, axis=0)), points.take(order, axis=0)
    levels, rows, nodes = _levels(count, fan), 0, []
    columns = np.ascontiguousarray(points.reshape(-1, 3).T)
    for edges, below in zip(levels, [*levels[1:], np.arange(count + 1)], strict=True):
        rows += len(edges) - 1
        firsts = np.searchsorted(below, edges)
        boxes = _boxes(columns, edges * points.shape[1], oriented=oriented)
        nodes.append(
            _nodes(len(edges) - 1, first=rows + firsts[:-1], children=np.diff(firsts), **boxes | fields)
        )
    return as_nodes(np.concatenate([as_table(level) for level in (*nodes, leaves)]))


def _levels(count: int, fan: int) -> list[Array]:
    """The edges between the runs of leaves, from the root's level down to runs of at most `fan`."""
    edges = np.array([0, count])
    levels = [edges]
    while count > fan * (len(edges) - 1):
        for _ in range(fan.bit_length() - 1):
            if count >= 4 * (len(edges) - 1):
                middles = (edges[:-1] + edges[1:]) // 2
                edges = np.append(np.column_stack([edges[:-1], middles]), count)
        levels.append(edges)
    return levels


def _as_halved(points: Array, smallest: int) -> Array:
    """The order of a k-d tree."""
    from scipy.spatial import KDTree

    return KDTree(points, smallest, compact_nodes=False).indices


def _along_z_curve(points: Array) -> Array:
    """The order of Morton's curve. It is a little worse than a k-d tree's, but ready five times as soon."""
    spaced = sum((np.arange(1024) >> bit & 1) << 3 * bit for bit in range(10))
    columns = np.ascontiguousarray(points.T)
    columns -= columns.min(axis=1, keepdims=True)
    x, y, z = np.take(spaced, (columns * (1023 / (columns.max() + _TINY))).astype(int))
    return np.argsort(x | y << 1 | z << 2)


def _boxes(columns: Array, edges: Array, *, oriented: bool) -> dict[str, Array]:
    """Round each run of points, given as (3, n): along their principal axes, or along the frame's."""
    starts, counts, axes = edges[:-1], np.diff(edges), np.eye(3)[None]
    if oriented:
        apart = columns - np.repeat(np.add.reduceat(columns, starts, axis=1) / counts, counts, axis=1)
        scatter = np.add.reduceat(apart[:, None] * apart, starts, axis=2).transpose(2, 0, 1)
        axes = np.linalg.eigh(scatter)[1].swapaxes(1, 2)
        axes[:, 2] = np.cross(axes[:, 0], axes[:, 1])
        columns = np.einsum("ijn,jn->in", np.repeat(axes.transpose(1, 2, 0), counts, axis=2), columns)
    low, high = (extreme.reduceat(columns, starts, axis=1).T for extreme in (np.minimum, np.maximum))
    middle, half = 0.5 * (low + high), 0.5 * (high - low)
    radius = np.linalg.norm(half, axis=1)
    if oriented or len(starts) == 1:
        apart = columns - np.repeat(middle.T, counts, axis=1)
        radius = np.sqrt(np.maximum.reduceat(np.einsum("in,in->n", apart, apart), starts))
    return {"centre": (middle[:, None] @ axes)[:, 0], "axes": axes, "half": half, "radius": radius}
