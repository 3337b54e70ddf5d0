"""The whole search and its shortening as one kernel, which calls the proof of an edge."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from armwright.backends import Compiled
from armwright.collision import contact
from armwright.collision.walk import Tables
from armwright.paths.shortcuts import pull_tight, skip_waypoints
from armwright.paths.trees import MOST_NODES, MOST_WAYPOINTS, connect
from armwright.trace import (
    Argument,
    Scalar,
    length,
    local_table,
    maximum,
    minimum,
    row,
    scan,
    set_row,
    when,
    where,
)
from armwright.values import Array

GAVE_UP, BLOCKED = 0.0, -1.0  # in place of a count of waypoints


def _search(
    _: None, start: Array, goals: Any, limits: Array, first: Scalar, samples: Scalar, rounds: Scalar,
    margin: Scalar, *tables: Any, sweep: Compiled,
) -> tuple[Scalar, Scalar, Any]:  # fmt: skip
    """The count of waypoints, the goal that they end at, and a table that begins with them."""
    dof = len(start)

    def verdict(a: Array, b: Array, coarse: Scalar) -> Scalar:
        v = sweep.subroutine(
            0.5 * np.array([b - a, b + a]), np.zeros(dof), 0.0, margin, rounds, coarse, *tables
        )
        return v

    def are_ends_free(coarse: Scalar) -> Scalar:
        def next_goal(_: Scalar, i: Scalar) -> Any:
            free = verdict(row(goals, i), row(goals, i), coarse) == contact.FREE
            return free, None, ~free

        return scan(next_goal, False, (verdict(start, start, coarse) == contact.FREE) * length(goals))[0]

    # Hulls in place of meshes are quicker, and what is free of them is free. A hard search does without.
    coarse = when(samples < 3000, lambda _: are_ends_free(1.0), False, hoist=False)
    ends_free = when(~coarse, lambda _: are_ends_free(0.0), True, hoist=False)

    def is_free(a: Array, b: Array) -> Scalar:
        return verdict(a, b, coarse) == contact.FREE

    def widened(box: Array, i: Scalar) -> Any:
        return np.array([minimum(box[0], row(goals, i)), maximum(box[1], row(goals, i))]), None, False

    ends = scan(widened, np.array([start, start]), length(goals))[0]
    unlimited = np.array([[abs(x) > 1e9 for x in side] for side in limits])
    limits = where(unlimited, ends + np.array([[-np.pi], [np.pi]]), limits)
    box = np.array([minimum(limits[0], ends[0]), maximum(limits[1], ends[1])])
    path = local_table(2 * MOST_NODES, dof)

    def search(_: object) -> tuple[Scalar, Scalar]:
        count, goal = connect(is_free, start, goals, box, first, samples, path)

        def shorten(count: Scalar) -> Scalar:
            count = skip_waypoints(is_free, path, count)
            return pull_tight(is_free, path, count, 6)

        return when(count > 0.0, shorten, count), goal

    set_row(path, 0, start)
    set_row(path, 1, row(goals, 0))
    straight = when(ends_free, lambda _: is_free(start, row(goals, 0)), False, hoist=False)
    count, goal = when(ends_free & ~straight, search, (where(ends_free, 2.0, BLOCKED), 0.0), hoist=False)
    waypoints = local_table(MOST_WAYPOINTS, dof)
    scan(lambda _, i: (set_row(waypoints, i, row(path, i)), None, False), None, count)
    return where(count < MOST_WAYPOINTS, count, GAVE_UP), goal, waypoints


@functools.cache
def search_kernel(dof: int, bodies: int) -> Compiled:
    arguments = [
        Argument("start", (dof,)),
        Argument.float32_table("goals", dof),
        Argument("limits", (2, dof)),
    ]
    arguments += [Argument(name, ()) for name in ("first", "samples", "rounds", "margin")]
    return Compiled(_search, None, arguments + Tables.arguments(dof), sweep=contact.sweep_kernel(dof, bodies))
