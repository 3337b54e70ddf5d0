"""The whole search and its shortening as one kernel, which calls the proof of an edge."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from armwright.backends import Compiled
from armwright.collision import proof
from armwright.collision.placing import Linkage
from armwright.collision.tables import Tables
from armwright.paths.ends import MEASURED
from armwright.paths.limbs import Limbs
from armwright.paths.retreat import retreat
from armwright.paths.shortcuts import MOST_WAYPOINTS, copy_rows, shorten
from armwright.paths.tilt import INSIDE, NUMBERS, departure_kernel, pulled_inside
from armwright.paths.trees import MOST_NODES, Trees
from armwright.trace import (
    Argument,
    Scalar,
    all_of,
    any_of,
    length,
    less,
    local_table,
    maximum,
    minimum,
    row,
    scan,
    set_row,
    sqrt,
    when,
    where,
)
from armwright.values import Array

GAVE_UP, BAD_END = 0.0, -1.0  # in place of a count of waypoints
UNLIMITED = 1e10
_TILTED_STEP = 2.5  # times √(the cone's angle); an edge tilts the tool by the square of its length
_STILL = 5e-7  # rad or m; goals are rounded to float32


def _search(
    _: None, start: Array, goals: Any, limits: Array, forwards: Array, cone: Array, first: Scalar,
    samples: Scalar, rounds: Scalar, by_hulls: Scalar, margin: Scalar, *tables: Any, linkage: Linkage,
    limbs: Limbs, tilted: int | None,
) -> tuple[Scalar, Scalar, Any]:  # fmt: skip
    """The count of waypoints, the goal that they end at, and a table that begins with them.

    `limits` has the lower and upper limits to keep to, and then the stops, which an end may go as far as.
    With `by_hulls`, meshes are taken to fill their hulls if the ends allow it, which is quicker.
    The body `tilted`, if any, keeps within the `cone`.
    """
    joints = Tables(*tables).joints
    sweep, still = proof.sweep_kernel(len(start), linkage), np.zeros(len(start))

    def is_free(a: Array, b: Array, coarse: Scalar) -> Scalar:
        def is_clear(_: object) -> Scalar:
            powers = 0.5 * np.array([b - a, b + a])
            return sweep.subroutine(powers, still, still, margin, rounds, coarse, *tables) == proof.FREE

        if tilted is None:
            return is_clear(None)
        departure = departure_kernel(3, len(a), linkage, tilted).subroutine
        upright = departure(np.array([a, b - a, still]), 0.0, cone, joints) == INSIDE
        return when(upright, is_clear, False, hoist=False)

    def are_ends_free(coarse: Scalar) -> Scalar:
        def next_goal(_: Scalar, i: Scalar) -> Any:
            free = is_free(row(goals, i), row(goals, i), coarse)
            return free, None, ~free

        return scan(next_goal, False, is_free(start, start, coarse) * length(goals))[0]

    def widened(ends: Array, i: Scalar) -> Any:
        return np.array([minimum(row(goals, i), ends[0]), maximum(row(goals, i), ends[1])]), None, False

    low_goal, high_goal = np.asarray(scan(widened, np.array([row(goals, 0)] * 2), length(goals))[0])
    lowest, highest = minimum(start, low_goal), maximum(start, high_goal)
    lower, upper, lower_stop, upper_stop = np.asarray(limits)
    within = [*less(lower_stop, low_goal), *less(high_goal, upper_stop)]  # and no NaN
    within += [*less(lower_stop - MEASURED, start), *less(start, upper_stop + MEASURED)]
    lower = minimum(where(less(-UNLIMITED, lower), lower, lowest - np.pi), lowest)
    upper = maximum(where(less(upper, UNLIMITED), upper, highest + np.pi), highest)
    moves = less(lowest + _STILL, highest)
    free_to_stray = np.array([any_of(moves[i] for i in others) for others in limbs.freed_by])
    lower, upper = where(free_to_stray, lower, start), where(free_to_stray, upper, start)
    lower, upper = where(moves, minimum(lower, lowest), lower), where(moves, maximum(upper, highest), upper)
    coarse = when(by_hulls > 0.0, lambda _: are_ends_free(1.0), False, hoist=False)
    good_ends = when(~coarse, lambda _: are_ends_free(0.0), True, hoist=False)
    good_ends = good_ends & all_of(within)
    path, edge_is_free = (
        local_table(2 * MOST_NODES, len(start), cleared=False),
        functools.partial(is_free, coarse=coarse),
    )

    def search(_: object) -> tuple[Scalar, Scalar]:
        escape = functools.partial(retreat, linkage, joints, limbs.hands, forwards)
        box = np.array([lower, upper])
        if tilted is None:
            trees = Trees(edge_is_free, escape, start, goals, box)
        else:
            project = functools.partial(pulled_inside, linkage, joints, tilted, cone, box)
            trees = Trees(edge_is_free, escape, start, goals, box, project, _TILTED_STEP * sqrt(cone[6]))
        count, goal = trees.connect(first, samples, path)
        return when(count > 0.0, lambda count: shorten(edge_is_free, path, count), count, hoist=False), goal

    set_row(path, 0, start)
    set_row(path, 1, row(goals, 0))
    straight = when(good_ends, lambda _: edge_is_free(start, row(goals, 0)), False, hoist=False)
    count, goal = when(good_ends & ~straight, search, (where(good_ends, 2.0, BAD_END), 0.0), hoist=False)
    waypoints = copy_rows(path, count, lambda q: where(less(abs(q - start), _STILL), start, q), cleared=True)
    return where(count <= MOST_WAYPOINTS, count, GAVE_UP), goal, waypoints


@functools.cache
def search_kernel(dof: int, linkage: Linkage, limbs: Limbs, tilted: int | None) -> Compiled:
    arguments = [Argument("start", (dof,)), Argument.float32_table("goals", dof)]
    arguments += [Argument("limits", (4, dof)), Argument("forwards", (len(limbs.hands), 3)), NUMBERS]
    arguments += Tables.arguments(dof, "first", "samples", "rounds", "by_hulls", "margin")
    return Compiled(_search, None, arguments, linkage=linkage, limbs=limbs, tilted=tilted)
