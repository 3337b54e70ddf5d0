"""Distances from a segment, given by its two ends. They may be traced."""

import functools
from typing import Any

from armwright.trace import Scalar, clip, less, maximum, minimum, scan, sqrt, where
from armwright.values import Array

_TINY = 1e-30
_HALVINGS = 24


def to_segment(a: Array, b: Array) -> Scalar:
    """From the lines' nearest point on `a`, go to the nearest on `b`, and back to the nearest on `a`."""
    u, v, w = a[1] - a[0], b[1] - b[0], a[0] - b[0]
    uu, uv, vv, uw, vw = u @ u, u @ v, v @ v, u @ w, v @ w
    s = clip((uv * vw - vv * uw) / maximum(uu * vv - uv * uv, _TINY), 0.0, 1.0)
    t = clip((uv * s + vw) / (vv + _TINY), 0.0, 1.0)
    s = clip((uv * t - uw) / (uu + _TINY), 0.0, 1.0)
    gap = w + u * s - v * t
    return sqrt(gap @ gap)


def to_plane(a: Array, plane: Array) -> Scalar:
    """The plane is n · x = d, given as (n, d). The distance is negative behind it."""
    return minimum(a[0] @ plane[:3], a[1] @ plane[:3]) - plane[3]


def to_box(a: Array, corners: Array) -> Scalar:
    """0 inside it. The squared distance is convex along the segment, so its slope can be bisected."""
    u = a[1] - a[0]

    def outside(s: Scalar) -> Array:
        point = a[0] + u * s
        return point - clip(point, *corners)

    def halve(state: tuple[Scalar, Scalar], _: Scalar) -> Any:
        s, step = state
        return (s + where(less(outside(s) @ u, 0.0), step, -step), 0.5 * step), None, False

    gap = outside(scan(halve, (0.5, 0.25), _HALVINGS)[0][0])
    return sqrt(gap @ gap)


def to_walls(a: Array, corners: Array) -> Scalar:
    """From inside a box; negative outside it."""
    return functools.reduce(minimum, [*(a - corners[0]).flat, *(corners[1] - a).flat])
