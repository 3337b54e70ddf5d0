"""Shortens a path of straight edges, in place. What is kept of an edge is not checked again."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from armwright.paths.trees import IsFree, distance, even_sample
from armwright.trace import Scalar, less, local_table, row, scan, set_row, when, where
from armwright.trace.functions import remainder
from armwright.values import Array

MOST_WAYPOINTS = 256
_PULLS, _LATER_PULLS = 3.0, 1.0  # for each corner
_ODDS, _OUTER_ODDS = 0.5, 0.4  # that a joint is pulled far; more for outer joints, which move less of the arm
_FAR, _LITTLE = 0.7, 0.2  # shares of the way to the straight line
_WORTH_A_PULL = 0.01  # of the length of a corner's two edges
_FIRST_CUT, _SECOND_CUT, _CUTS = 0.6, 0.5, 2.0  # shares of those edges; each next try cuts half as much
_WORTH_A_CUT = 0.03  # rad


def shorten(is_free: IsFree, path: Any, count: Scalar) -> Scalar:
    """Returns the new number of waypoints."""

    def tighten(count: Scalar) -> Scalar:
        _pull_corners(is_free, path, count, _PULLS)
        count = _cut_corners(is_free, path, count, _FIRST_CUT)
        _pull_corners(is_free, path, count, _LATER_PULLS)
        return _cut_corners(is_free, path, count, _SECOND_CUT)

    count = _skip_waypoints(is_free, path, count)
    return when(4.0 * count < MOST_WAYPOINTS, tighten, count)


def copy_rows(
    source: Any, count: Scalar, change: Callable[[Array], Array] = np.asarray, *, cleared: bool
) -> Any:
    table = local_table(MOST_WAYPOINTS, source.shape[1], cleared=cleared)

    def copy(_: None, i: Scalar) -> Any:
        set_row(table, i, change(row(source, i)))
        return None, None, False

    scan(copy, None, count)
    return table


def _skip_waypoints(is_free: IsFree, path: Any, count: Scalar) -> Scalar:
    """From each waypoint that is kept, go straight to the last that it sees."""

    def from_here(carry: tuple[Scalar, Scalar], _: Scalar) -> Any:
        kept, here = carry

        def back(_: Scalar, i: Scalar) -> Any:
            free = is_free(row(path, here), row(path, count - 1.0 - i))
            return where(free, count - 1.0 - i, here + 1.0), None, free

        there = scan(back, here + 1.0, count - here - 2.0)[0]
        set_row(path, kept, row(path, there))
        return (kept + 1.0, there), None, there >= count - 1.0

    return scan(from_here, (1.0, 0.0), count - 1.0)[0][0]


def _pull_corners(is_free: IsFree, path: Any, count: Scalar, pulls: float) -> None:
    """Move each corner toward the straight line between its neighbours, some joints further than others."""
    corners = count - 2.0

    def pull(_: None, number: Scalar) -> Any:
        i = remainder(number, corners)
        before, here, after = (row(path, i + k) for k in range(3))
        a, b, draw = distance(before, here), distance(here, after), even_sample(number + 1.0, len(here))
        on_line = before + (after - before) * (a / (a + b + 1e-12))
        far = less(draw, _ODDS + _OUTER_ODDS * np.linspace(-1, 1, len(here)))
        there = here + (on_line - here) * where(far, _FAR, _LITTLE)
        worth = distance(before, there) + distance(there, after) < (1 - _WORTH_A_PULL) * (a + b)
        late = i > 0.5 * (corners - 1.1)  # the edge toward the nearer end is the likelier to be blocked
        free = when(worth, lambda _: is_free(there, where(late, after, before)), False, hoist=False)
        free = when(free, lambda _: is_free(there, where(late, before, after)), False, hoist=False)
        set_row(path, i + 1.0, where(free, there, here))
        return None, None, False

    scan(pull, None, pulls * corners)


def _cut_corners(is_free: IsFree, path: Any, count: Scalar, share: float) -> Scalar:
    """Replace each corner by an edge between points on its two sides."""
    old = copy_rows(path, count, cleared=False)

    def cut(kept: Scalar, i: Scalar) -> Any:
        before, here, after = row(path, kept - 1.0), row(old, i + 1.0), row(old, i + 2.0)

        def attempt(carry: tuple[Scalar, Scalar], _: Scalar) -> Any:
            depth = 0.5 * carry[0]
            a, b = here + (before - here) * depth, here + (after - here) * depth
            worth = distance(a, here) + distance(here, b) - distance(a, b) > _WORTH_A_CUT
            free = when(worth, lambda _: is_free(a, b), False, hoist=False)
            return (depth, free), None, free | ~worth

        depth, free = scan(attempt, (2.0 * share, False), _CUTS)[0]
        set_row(path, kept, here + (before - here) * (depth * free))
        set_row(path, kept + 1.0, here + (after - here) * depth)
        return kept + 1.0 + free, None, False

    kept = scan(cut, 1.0, count - 2.0)[0]
    set_row(path, kept, row(old, count - 1.0))
    return kept + 1.0
