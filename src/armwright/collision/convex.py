"""The gap between two convex nodes, by the Gilbert-Johnson-Keerthi method, with no branch between lanes.

All is in the frame of node B. Any unit vector n gives a lower bound, min n·a - max n·b, and any two points
give an upper one. So both bounds are true whatever the rounding does to the search for n.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from armwright.collision.hulls import PER_ROW
from armwright.collision.nodes import BOX, CYLINDER, HULL, TRIANGLE, Node
from armwright.spatial import cross
from armwright.trace import Scalar, any_lane, clip, less, maximum, minimum, row, scan, sqrt, when, where
from armwright.values import Array

TINY = 1e-30
FAR = 1e15  # m
_MOST_ROWS = 1e7  # of a hull; its last row ends the search
_FLAT = 1e-11  # the squared sine of an angle that float32 cannot tell from 0


def norm(vector: Array) -> Scalar:
    return sqrt(vector @ vector)


def unit(vector: Array) -> Array:
    """Of length 1, or less if it has no direction."""
    return vector * (1.0 / sqrt(vector @ vector + TINY))


def furthest(
    node: Node, corners: Any, direction: Array, precision: Scalar, box: tuple[Array, Array] | None = None
) -> tuple[Array, Scalar]:
    """The core's furthest point in a direction, in the node's frame, and how much further one may lie.

    That is more than 0 only for a hull, and then less than `precision` or the least that its first row gives.
    `box` is the lowest and highest corner of the part of the node's box that matters.
    """
    (x, y, _), (low, high) = direction, box or (-node.half, node.half)

    def of_cylinder(point: Array) -> Array:
        scale = node.half[0] / sqrt(x * x + y * y + TINY)
        return np.array([x * scale, y * scale, point[2]])

    def of_triangle(point: Array) -> Array:
        base = where(x < 0.0, -node.half[0], node.half[0])
        at_apex = (node.apex - base) * x + 2.0 * node.half[1] * y > 0.0
        return np.array([where(at_apex, node.apex, base), where(at_apex, node.half[1], -node.half[1]), 0.0])

    def next_row(state: tuple[Array, Scalar, Scalar], i: Scalar) -> Any:
        point, height, _ = state
        *numbers, beyond = row(corners, node.corners + i)
        for corner in np.reshape(numbers, (PER_ROW, 3)):
            own = corner @ direction
            point, height = where(height < own, corner, point), maximum(height, own)
        return (point, height, beyond), None, ~any_lane(beyond > maximum(precision, 0.0))

    point = when(node.kind == CYLINDER, of_cylinder, where(less(direction, 0.0), low, high), hoist=False)
    point = when(node.kind == TRIANGLE, of_triangle, point, hoist=False)
    point, _, beyond = scan(next_row, (point, -FAR, 0.0), (node.kind >= HULL) * _MOST_ROWS)[0]
    return point, beyond


class Pair(NamedTuple):
    """Two nodes, with A placed in B's frame."""

    a: Node
    b: Node
    rotation: Array
    centre: Array  # A's
    box: tuple[Array, Array]  # the part of B's box that can be nearest to A
    corners: Any

    @staticmethod
    def of(a: Node, b: Node, rotation: Array, position: Array, corners: Any, sweep: Scalar) -> Pair:
        """`rotation` and `position` place A's body in B's. No point of A moves further than `sweep`."""
        centre, reach = b.axes @ (rotation @ a.centre + position - b.centre), a.radius + sweep
        box = clip(centre - reach, -b.half, b.half), clip(centre + reach, -b.half, b.half)
        return Pair(a, b, b.axes @ rotation @ a.axes.T, centre, box, corners)

    def first_direction(self) -> Array:
        """To A's centre from B's box, or out through its nearest face."""
        depths = abs(self.centre) - self.b.half
        deepest = functools.reduce(maximum, depths)
        lengths = where(deepest > 1e-6, maximum(depths, 0.0), where(less(depths, deepest), 0.0, 1.0))
        return unit(where(less(self.centre, 0.0), -lengths, lengths))

    def probe(self, n: Array, precision: Scalar, scales: tuple[Scalar, Scalar] = (1.0, 1.0)) -> Probe:
        """Its gap is that of the whole cores, and its points are on the cores as they are scaled."""
        own = -(self.rotation.T @ n)
        on_a, a_beyond = furthest(self.a, self.corners, own, precision)
        on_b, b_beyond = furthest(self.b, self.corners, n, precision, self.box)
        gap = n @ (self.centre - on_b) - own @ on_a
        return Probe(
            self.rotation @ (on_a * scales[0]) + self.centre, on_b * scales[1], gap, a_beyond + b_beyond
        )

    def nearest_on_b(self, probe: Probe) -> Array:
        """To the probe's point of A, for a box or a cylinder; for the others, the probe's point of B."""
        x, y, z = point = clip(probe.on_a, -self.b.half, self.b.half)
        scale = minimum(self.b.half[0] / sqrt(x * x + y * y + TINY), 1.0)
        other = where(self.b.kind == CYLINDER, np.array([x * scale, y * scale, z]), probe.on_b)
        return where(self.b.kind == BOX, point, other)


class Probe(NamedTuple):
    """The points of A and B that face each other along a direction."""

    on_a: Array
    on_b: Array
    gap: Scalar  # along that direction, between the cores
    doubt: Scalar  # the true gap along it may be less by this much


class Simplex(NamedTuple):
    """Three points of A - B, and the point of their triangle that is nearest the origin.

    A point may have more than three numbers. The others are carried along, and mixed in the same shares.
    """

    points: Array
    nearest: Array

    @staticmethod
    def at(point: Array) -> Simplex:
        return Simplex(np.array([point] * 3), point)

    def toward(self, w: Array) -> Simplex:
        """With one point replaced by w. If the four enclose the origin, the nearest point is the origin."""
        whole_edges = [point - w for point in np.asarray(self.points)]
        edges, apex = [edge[:3] for edge in whole_edges], w[:3]
        along, squares = [-(edge @ apex) for edge in edges], [edge @ edge for edge in edges]
        on_edges = [
            w + edge * clip(length / (square + TINY), 0.0, 1.0)
            for edge, length, square in zip(whole_edges, along, squares, strict=True)
        ]
        best, least, dropped, volumes = on_edges[0], FAR, 0.0, []
        for k, (i, j) in enumerate(((1, 2), (2, 0), (0, 1))):  # the face without point k
            normal = cross(edges[i], edges[j])
            area, height, across = normal @ normal, normal @ apex, cross(normal, apex)
            u, v = -(across @ edges[j]), across @ edges[i]  # the origin's foot is w + (u eᵢ + v eⱼ) / area
            inside = (
                (minimum(u, v) >= 0.0) & (u + v <= area) & (area > _FLAT * squares[i] * squares[j] + TINY)
            )
            inverse = 1.0 / (area + TINY)
            others = w[3:] + (whole_edges[i][3:] * u + whole_edges[j][3:] * v) * inverse
            point = where(inside, np.concatenate([normal * (height * inverse), others]), on_edges[i])
            square = point[:3] @ point[:3]
            nearer = square < least
            best, least, dropped = (
                where(nearer, point, best),
                minimum(least, square),
                where(nearer, float(k), dropped),
            )
            volumes.append(-height)
        volume = cross(edges[0], edges[1]) @ edges[2]
        shares = [part * volume for part in volumes]  # the origin's barycentric coordinates, times volume²
        enclosed = (functools.reduce(minimum, shares) > 0.0) & (sum(shares) <= volume * volume)
        enclosed = enclosed & (volume * volume > _FLAT * squares[0] * squares[1] * squares[2])
        points = [where(dropped == float(k), w, point) for k, point in enumerate(np.asarray(self.points))]
        mixed = w[3:] + sum(edge[3:] * part for edge, part in zip(whole_edges, volumes, strict=True)) * (
            1.0 / volume
        )
        return Simplex(np.array(points), where(enclosed, np.concatenate([np.zeros(3), mixed]), best))
