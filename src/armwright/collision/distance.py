"""The narrowest gap, by branch and bound: two nodes are passed over if they cannot beat the best so far."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from armwright.backends import Compiled
from armwright.collision.convex import FAR, Pair, Simplex, norm, unit
from armwright.collision.placing import Linkage, Placed, place_bodies
from armwright.collision.tables import PairRow, Tables
from armwright.collision.walk import Meeting, walk
from armwright.spatial import cross
from armwright.trace import Argument, Scalar, any_lane, maximum, minimum, row, scan, when, where
from armwright.values import Array

_TOLERANCE = 1e-7  # m, of one pair of leaves
_WORTH_A_LOOK = 2e-5  # m, that a pair of larger nodes must be able to gain
_DEPTH_SHARE = 0.2  # the same, as a share of a depth
_MOST_STEPS = 60
_SHIFTS = 4
_FIRST_LOOK, _WIDENING, _LOOKS = 0.03, 3.0, 32  # the walk looks within this many m, and then further


class Nearest(NamedTuple):
    distance: Scalar  # m
    parts: Array  # A's and B's numbers; an obstacle of the scene has -1 - its own
    points: Array  # (2, 3), from the robot's base


@dataclass(frozen=True)
class _Judge:
    own: PairRow
    poses: Any
    looking: Scalar  # the lanes that have found nothing yet
    looks_far: ClassVar[bool] = True

    def lanes(self, state: Nearest) -> Scalar:
        return self.looking

    def reach(self, state: Nearest, shift: Array | None) -> Scalar:
        return maximum(state.distance, _TOLERANCE)

    def swing(self, state: Nearest, turn: Array) -> Scalar:
        return 0.0

    def sweep(self, shift: Array) -> Scalar:
        return FAR

    def overlap(self, state: Nearest, lanes: Scalar) -> Nearest:
        return state

    def settled(self, state: Nearest) -> Scalar:
        return False

    def meet(self, state: Nearest, meeting: Meeting) -> tuple[Nearest, Scalar]:
        a, b = meeting.pair.a, meeting.pair.b
        gain = where(state.distance > 0.0, _WORTH_A_LOOK, -_DEPTH_SHARE * state.distance)
        bound, rounding = state.distance - meeting.splits * gain, a.rounding + b.rounding
        gap, n, on_a = _signed_gap(meeting, bound + rounding)
        nearer = meeting.lanes & (gap - rounding < bound)
        # A leaf inside a link meets none of its triangles. Its depth is taken in the hull.
        found = nearer & (~meeting.splits | meeting.holds(nearer & (gap < 0.0)))

        def keep(state: Nearest) -> Nearest:
            body = Placed.at(self.poses, self.own.b_body)
            local = np.array([on_a - n * a.rounding, on_a - n * (gap - b.rounding)])
            points = (local @ b.axes + b.centre) @ body.rotation.T + body.position
            own = gap - rounding, np.array([a.part, where(self.own.in_scene, -1.0 - b.part, b.part)]), points
            return Nearest(*(where(found, new, old) for new, old in zip(own, state, strict=True)))

        return when(any_lane(found), keep, state, hoist=False), nearer & ~found


class _Gap(NamedTuple):
    """Between two cores: a lower bound, its direction, and the point of A."""

    gap: Scalar
    n: Array
    on_a: Array


def _signed_gap(meeting: Meeting, bound: Scalar) -> _Gap:
    """Cores that overlap are shifted apart along the best direction so far, where the search finds a better.

    It ends at `bound`. For nodes that can be split, it also ends once they are known to be within it.
    """
    pair: Pair = meeting.pair

    def search(carry: tuple[_Gap, Array, Scalar], number: Scalar) -> Any:
        best, shift, lanes = carry

        def step(carry: tuple[_Gap, Simplex, Array, Scalar, Scalar], count: Scalar) -> Any:
            best, simplex, n, precision, going = carry
            probe = pair.probe(n, precision)
            gap = probe.gap - probe.doubt
            better = going & (gap > best.gap) & (n @ n > 0.5)
            w = np.concatenate([probe.on_a + shift - probe.on_b, probe.on_a])
            simplex = when(count > 0.0, lambda _: simplex.toward(w), Simplex.at(w), hoist=False)
            best = _Gap(
                where(better, gap, best.gap),
                where(better, n, best.n),
                where(going, simplex.nearest[3:], best.on_a),
            )
            upper = norm(simplex.nearest[:3])
            open_by = upper - (gap + n @ shift)
            going = going & (open_by > _TOLERANCE) & (upper > _TOLERANCE) & (best.gap < bound)
            going = going & ~(meeting.splits & (upper < bound) & (shift @ shift == 0.0))
            precision = where(going, 0.25 * (open_by - probe.doubt), FAR)
            return (best, simplex, unit(simplex.nearest[:3]), precision, going), None, ~any_lane(going)

        start = best, Simplex.at(np.zeros(6)), best.n, FAR, lanes
        found = scan(step, start, _MOST_STEPS)[0][0]
        lanes = lanes & (found.gap - best.gap > _TOLERANCE) & (found.gap < minimum(bound, -_TOLERANCE))
        lanes = lanes & ~(meeting.splits & (bound > 0.0))
        found = when((number == 0.0) & any_lane(lanes), lambda x: _across_axes(pair, x), found, hoist=False)
        lanes = lanes & (found.gap < bound)
        return (found, found.n * (1e-4 - 1.05 * found.gap), lanes), None, ~any_lane(lanes)

    first = _Gap(-FAR, pair.first_direction(), pair.centre)
    return scan(search, (first, np.zeros(3), meeting.lanes), 1 + _SHIFTS)[0][0]


def _across_axes(pair: Pair, best: _Gap) -> _Gap:
    """The best of the directions that can part two boxes: their axes, and the products of those."""
    own, other = np.eye(3), pair.rotation.T
    directions = np.array([*own, *other, *(cross(a, b) for a in own for b in other)])

    def try_one(best: _Gap, i: Scalar) -> Any:
        n = unit(np.asarray(row(directions, i)))
        n = where(n @ pair.centre < 0.0, -n, n)
        gap = pair.probe(n, 0.0).gap
        better = (gap > best.gap) & (n @ n > 0.5)
        return best._replace(gap=where(better, gap, best.gap), n=where(better, n, best.n)), None, False

    return scan(try_one, best, len(directions))[0]


def _nearest(_: None, q: Array, furthest_look: Scalar, *tables: Any, linkage: Linkage) -> Nearest:
    """Where nothing is within `furthest_look` (m), that is the distance, and the rest means nothing."""
    poses = place_bodies(linkage, Tables(*tables).joints, q)[0]

    def look(carry: tuple[Nearest, Scalar, Scalar], _: Scalar) -> Any:
        state, within, lanes = carry[0], minimum(carry[1], furthest_look), carry[2]

        state = state._replace(distance=where(lanes, within, state.distance))
        state = walk(Tables(*tables), poses, lambda own: _Judge(own, poses, lanes), state)
        lanes = lanes & (state.distance >= within)
        return (state, within * _WIDENING, lanes), None, ~any_lane(lanes) | ~any_lane(within < furthest_look)

    return scan(look, (Nearest(FAR, np.zeros(2), np.zeros((2, 3))), _FIRST_LOOK, True), _LOOKS)[0][0]


@functools.cache
def nearest_kernel(dof: int, linkage: Linkage) -> Compiled:
    return Compiled(
        _nearest,
        None,
        [Argument("q", (dof,)), *Tables.arguments(dof, "within")],
        seconds=1e-5,
        linkage=linkage,
    )
