"""Shortens a path of straight edges. An edge that is kept, or a part of one, is not checked again."""

from __future__ import annotations

from typing import Any

import numpy as np

from armwright.paths.trees import IsFree, distance, even_sample
from armwright.trace import Scalar, row, scan, set_row, when, where


def skip_waypoints(is_free: IsFree, path: Any, count: Scalar) -> Scalar:
    """From each waypoint that is kept, go straight to the last that it sees. Returns the new count."""

    def from_here(carry: tuple[Scalar, Scalar], _: Scalar) -> Any:
        kept, here = carry

        def back(_: Scalar, i: Scalar) -> Any:
            free = is_free(row(path, here), row(path, count - 1.0 - i))
            return where(free, count - 1.0 - i, here + 1.0), None, free

        there = scan(back, here + 1.0, count - here - 2.0)[0]
        set_row(path, kept, row(path, there))
        return (kept + 1.0, there), None, there >= count - 1.0

    return scan(from_here, (1.0, 0.0), count - 1.0)[0][0]


def pull_tight(is_free: IsFree, path: Any, count: Scalar, rounds: int) -> Scalar:
    def one_round(count: Scalar, number: Scalar) -> Any:
        def corner(_: None, i: Scalar) -> Any:
            before, here, after = (row(path, i + k) for k in range(3))
            a, b = distance(before, here), distance(here, after)
            chord = before + (after - before) * (a / (a + b + 1e-12))
            pick = even_sample(number * 7.0 + i + 1.0, len(here))
            there = here + (chord - here) * where(np.array([x < 0.5 for x in pick]), 0.7, 0.0)
            gain = a + b - distance(before, there) - distance(there, after)
            free = when(gain > 0.005 * (a + b), lambda _: is_free(there, after), False, hoist=False)
            free = when(free, lambda _: is_free(before, there), False, hoist=False)
            set_row(path, i + 1.0, where(free, there, here))
            return None, None, False

        scan(corner, None, count - 2.0)
        return count, None, False

    return scan(one_round, count, rounds)[0]
