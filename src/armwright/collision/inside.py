"""Whether a point is inside a mesh, by the triangles that a line through it crosses.

Each half of the line gives the winding number, and both must agree. So shells that overlap count as solid,
and a hole in the mesh misleads only if the line leaves by one on each side.
"""

from typing import Any

import numpy as np

from armwright.collision.convex import TINY
from armwright.collision.nodes import TRIANGLE, Node
from armwright.spatial import cross
from armwright.trace import (
    Scalar,
    all_of,
    any_lane,
    less,
    less_equal,
    local_table,
    row,
    scan,
    set_row,
    sign,
    when,
    where,
)
from armwright.values import Array

_LINE = np.array([0.4719, 0.5923, 0.6531])  # along no edge that a designer would draw
_DEEPEST = 256


def is_inside(nodes: Any, root: Node, point: Array, lanes: Scalar) -> Scalar:
    """In which of `lanes` it is, for the mesh under `root`. The point is in the frame of its body."""
    lanes = lanes & all_of(less(abs(root.axes @ (point - root.centre)), root.half))
    waiting = local_table(_DEEPEST, 2, cleared=False)  # runs of children

    def of_run(carry: tuple[Scalar, Array], _: Scalar) -> Any:
        first, count = row(waiting, carry[0])

        def of_node(carry: tuple[Scalar, Array], k: Scalar) -> Any:
            node = Node.at(nodes, first + k)
            start, along = node.axes @ (point - node.centre), node.axes @ _LINE
            widths = np.roll(node.half, 1) * np.roll(abs(along), -1) + np.roll(node.half, -1) * np.roll(
                abs(along), 1
            )
            passes = lanes & all_of(less_equal(abs(cross(start, along)), widths + 1e-6))

            def enter(carry: tuple[Scalar, Array]) -> tuple[Scalar, Array]:
                set_row(waiting, carry[0], np.array([node.first, node.children]))
                return carry[0] + (node.children > 0.0), carry[1] + _crossing(node, start, along)

            return when(any_lane(passes), enter, carry, hoist=False), None, False

        top, windings = scan(of_node, carry, count)[0]
        return (top - 1.0, windings), None, top < 1.0

    set_row(waiting, 0, np.array([root.first, root.children * any_lane(lanes)]))
    ahead, behind = scan(of_run, (0.0, np.zeros(2)), np.inf)[0][1]
    return lanes & (ahead * behind > 0.0)


def _crossing(node: Node, start: Array, along: Array) -> Array:
    """±1 if the line leaves or enters the mesh through this triangle: ahead of its start, and behind it."""
    ahead = -start[2] / along[2]
    (x, y, _), (wide, high, _) = start + along * ahead, node.half
    share = (y + high) / (2.0 * high + TINY)
    through = (node.kind == TRIANGLE) & (share >= 0.0) & (abs(x - share * node.apex) <= wide * (1.0 - share))
    return where(through, sign(along[2]), 0.0) * np.array([ahead > 0.0, -(ahead < 0.0)])
