"""From free straight edges to a free curve that takes little time.

The curve is a polygon whose corners are rounded by parabolas. Its parameter is the time at full speed, so an
edge is as long as its slowest joint needs. That leaves the other joints time to spare, which the shortest
path in joint space does not use. So corners are moved and merged at random, and a change is kept if an
estimate of the duration falls and the curve is still proved free.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from armwright.backends import Compiled
from armwright.collision import proof
from armwright.collision.clearance import Clearance
from armwright.collision.placing import Linkage
from armwright.collision.tables import Tables
from armwright.errors import InputError
from armwright.paths.tilt import INSIDE, NUMBERS, Cone, departure_kernel
from armwright.trace import (
    Argument,
    Scalar,
    clip,
    length,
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
from armwright.trajectory.limits import MotionLimits
from armwright.trajectory.polynomials import largest
from armwright.trajectory.trajectory import Trajectory, hold
from armwright.values import Array

MOST_CORNERS = 50_000
_END, _WAYPOINT, _MOVABLE, _GONE = 0.0, 1.0, 2.0, 3.0  # kinds of corner
_NARROWING, _WIDTHS = 0.5, 7  # each blend that is tried at first is this share of the last
_TANGENTS = (0.25, 0.1, 0.03, 0.01)  # of the shorter edge, on each side of a waypoint that is passed
_MOST_MOVES = 8000  # for each detour; a curve gets the share of them by which it exceeds the least time
_DRAWS = 4096  # that are used over and over
_STRIDES = (0.1, 0.5)  # the range of a move's size, in shares of the shorter edge
_WORTH = 0.05  # s gained for each second that a corner moves, below which a move is not tried
_THRIFT = 0.05  # s that each second of a joint's travel counts for, lest those with time to spare wander
_MERGES = 0.2  # the share of moves that make one corner of two
_WIDENING = 1.5
_ROUNDS = 8  # of the proof of one piece; what needs more lies too near to be worth it
_BRIEF = 1e-9  # s; a shorter piece is dropped

IsFree = Callable[[Array], Scalar]  # of a parabola's three control points


def smoothed(
    clearance: Clearance,
    legs: Sequence[Array],
    limits: MotionLimits,
    slack: float,
    cone: Cone | None = None,
    tolerance: Array | float = np.inf,
) -> Trajectory:
    """A path through the ends of the `legs`, which are free polylines. `slack` is as in `Clearance.prove`."""
    if not (moving := [leg for leg in legs if np.count_nonzero(leg[0] != leg[1:])]):
        return hold(legs[0][0])
    bounds = np.array([*_rates(moving, limits), limits.lower, limits.upper]).clip(-1e30, 1e30)
    points, kinds = _passing(clearance, moving, bounds, slack, cone, tolerance)
    if len(points) > MOST_CORNERS:
        raise InputError(
            f"The way round has {len(points):,} corners; the limit is {MOST_CORNERS:,}. Plan it in parts."
        )
    corners, movable = np.concatenate([points, kinds[:, None]], axis=1), (kinds == _MOVABLE).nonzero()[0]
    still = (points == points[0]).all(axis=0)
    bounds[2:, still] = points[0, still]  # a joint that the path leaves alone, such as a finger, stays so
    direct = sum(np.abs((leg[-1] - leg[0]) / bounds[0]).max() for leg in moving)
    least, moves = direct + (bounds[0] / bounds[1]).max(), _MOST_MOVES * sum(len(leg) > 2 for leg in moving)
    given = corners, np.concatenate([movable, [0.0]]), _draws(points.shape[1]), bounds, least, moves, slack
    tilted, numbers = (cone.body, cone.numbers) if cone else (None, np.zeros(NUMBERS.shape))
    pieces, spans = _kernel(*clearance.size, tilted)(*given, clearance.margin, numbers, *clearance.tables)
    if not np.count_nonzero(kept := spans > _BRIEF):
        return hold(points[0])
    return Trajectory(np.concatenate([[0.0], spans[kept].cumsum()]), pieces[kept])


def _rates(legs: Sequence[Array], limits: MotionLimits) -> tuple[Array, Array]:
    """The speed and acceleration that each joint can roughly reach."""
    acceleration, robot = limits.acceleration, limits.robot
    if robot and limits.knows("effort") and limits.has_mass:
        q = legs[0][len(legs[0]) // 2]
        spare = np.maximum(limits.effort - np.abs(robot.gravity_torque(q)), 0.1 * limits.effort)
        acceleration = np.minimum(acceleration, spare / (robot.mass_matrix(q).diagonal() + 1e-12))
    acceleration = np.minimum(acceleration, 1e3)
    travel = sum(np.abs(leg[1:] - leg[:-1]).sum(axis=0) for leg in legs)
    ramp = np.sqrt((travel / acceleration).max()) + _BRIEF
    return np.minimum(limits.velocity, acceleration * ramp), acceleration


def _passing(
    clearance: Clearance,
    legs: Sequence[Array],
    bounds: Array,
    slack: float,
    cone: Cone | None,
    tolerance: Array | float,
) -> tuple[Array, Array]:
    """The legs as one polygon, and the kind of each of its corners.

    Blends reach no further than the middle of an edge. So a waypoint between two legs becomes the middle of a
    short edge of its own, or where no such edge is free, a stop. It takes a straight leg no further than the
    `tolerance` from its line.
    """
    points = np.concatenate(legs)
    kinds = np.array([_END, *[_MOVABLE] * (len(points) - 2), _END])
    if len(legs) == 1:
        return points, kinds
    arrivals = np.cumsum([len(leg) for leg in legs[:-1]]) - 1
    kinds[arrivals] = kinds[arrivals + 1] = _WAYPOINT
    waypoints = points[arrivals]
    ways = np.array([waypoints - points[arrivals - 1], points[arrivals + 2] - waypoints])
    times = np.abs(ways / bounds[0]).max(axis=2, keepdims=True) + _BRIEF
    tangents = (ways / times).mean(axis=0) * times.min(axis=0)
    strays = 0.5 * _TANGENTS[0] * np.abs(np.diff(ways / times, axis=0)[0] * times.min(axis=0) / tolerance)
    straight = np.array([len(leg) == 2 for leg in legs])
    tangents /= np.maximum(strays.max(axis=1) * (straight[:-1] | straight[1:]), 1.0)[:, None]
    room = np.maximum(np.minimum(bounds[3] - waypoints, waypoints - bounds[2]), 0.0)
    shares, tries = np.array([*_TANGENTS, 0.0]), np.zeros(len(waypoints), int)
    edges = arrivals[:, None] + [-1, 0, 1]
    while True:
        half = (shares[tries, None] * tangents).clip(-room, room)
        points[arrivals], points[arrivals + 1] = waypoints - half, waypoints + half
        ends = points[edges.reshape(-1, 1) + np.arange(2)]
        proved = clearance.prove(ends, slack=slack) & (cone is None or cone.holds_edges(ends, slack))
        free = proved.reshape(-1, 3).all(axis=1)
        if not (blocked := ~free & (tries < len(_TANGENTS))).any():
            return points, kinds
        tries += blocked


class _Move(NamedTuple):
    corner: Scalar  # which, as a share of those that may move
    merges: Scalar  # 1 if it takes the next corner with it, and else 0
    along: Scalar  # the share of the way to that one
    widening: Scalar  # a factor on the widths of the blends round it
    step: Array  # for each joint, in shares of the shorter edge


@functools.cache
def _draws(dof: int) -> Array:
    """Rows of a `_Move`."""
    rng, (low, high) = np.random.default_rng(0), np.log(_STRIDES)
    corner, kind, along, widens, steps = rng.random((5, _DRAWS))
    merges, widening = kind < _MERGES, np.where(widens < 0.5, 1.0, _WIDENING)
    strides = np.exp(rng.uniform(low, high, _DRAWS)) * (~merges | (steps < 0.5))
    step = strides[:, None] * rng.normal(size=(_DRAWS, dof))
    return np.column_stack([corner, merges, merges * along, widening, step])


@functools.cache
def _kernel(dof: int, linkage: Linkage, tilted: int | None) -> Compiled:
    rows = {"polygon": (dof + 1,), "movable": (), "draws": (dof + 4,)}
    arguments = [Argument(name, shape, table=True) for name, shape in rows.items()]
    arguments += [
        Argument("bounds", (4, dof)),
        *(Argument(x, ()) for x in ("least", "moves", "slack", "margin")),
    ]
    arguments += [NUMBERS, *Tables.arguments(dof)]
    departure = None if tilted is None else departure_kernel(3, dof, linkage, tilted)
    return Compiled(_smooth, None, arguments, sweep=proof.sweep_kernel(dof, linkage), departure=departure)


def _smooth(
    _: None, given: Any, movable: Any, draws: Any, bounds: Array, least: Scalar, moves: Scalar, slack: Scalar,
    margin: Scalar, cone: Array, *tables: Any, sweep: Compiled, departure: Compiled | None,
) -> tuple[Array, Array]:  # fmt: skip
    """For each corner, its blend and the line after it: their coefficients, and their lengths.

    `bounds` has rows of speeds, accelerations, and lowest and highest positions. `movable` has a spare row.
    """

    def is_clear(control: Array) -> Scalar:
        a, b, c = control
        bend = 0.25 * (a + c) - 0.5 * b
        powers = np.array([bend, 0.5 * (c - a), b + bend])
        return (
            sweep.subroutine(powers, 2.0 * abs(bend), np.full(len(a), slack), margin, _ROUNDS, 0.0, *tables)
            == proof.FREE
        )

    def is_free(control: Array) -> Scalar:
        if departure is None:
            return is_clear(control)
        a, b, c = control
        piece, joints = np.array([a, 2.0 * (b - a), a - 2.0 * b + c]), Tables(*tables).joints
        upright = departure.subroutine(piece, slack, cone, joints) == INSIDE
        return when(upright, lambda _: is_clear(control), False, hoist=False)

    polygon = _Polygon(given, bounds, is_free)
    duration = scan(lambda total, i: (total + polygon.widen(i), None, False), 0.0, length(given))[0]

    def move(duration: Scalar, count: Scalar) -> Any:
        numbers = row(draws, count % _DRAWS)
        own = _Move._make([*numbers[:4], numbers[4:]])
        duration -= polygon.move(row(movable, own.corner * (length(movable) - 1.0)), own)
        return duration, None, count > moves * (duration / least - 1.0)

    scan(move, duration, moves)
    return scan(lambda i, _: (i + 1.0, polygon.pieces(i), False), 0.0, given)[1]


class _Corner(NamedTuple):
    """Lengths are in seconds at full speed."""

    kind: Scalar
    previous: Scalar  # the rows of its neighbours; beyond an end is that end again
    next: Scalar
    width: Scalar  # the share that its blend takes of the most that it may
    reach: Scalar  # of its blend, along each edge
    delay: Scalar  # that its blend adds
    edge: Scalar  # the length of the next
    point: Array


class _Polygon:
    """A linked list of corners, in a local table. It is traced."""

    def __init__(self, given: Any, bounds: Array, is_free: IsFree) -> None:
        self._bounds, self._is_free = bounds, is_free
        self._corners = local_table(MOST_CORNERS, bounds.shape[1] + len(_Corner._fields) - 1)

        def copy(_: None, i: Scalar) -> Any:
            own, following = row(given, i), minimum(i + 1.0, length(given) - 1.0)
            self[i] = _Corner(own[-1], maximum(i - 1.0, 0.0), following, 1.0, 0.0, 0.0, 0.0, own[:-1])
            return None, None, False

        scan(copy, None, length(given))

    def __getitem__(self, i: Scalar) -> _Corner:
        numbers, count = row(self._corners, i), len(_Corner._fields) - 1
        return _Corner._make([*numbers[:count], numbers[count:]])

    def __setitem__(self, i: Scalar, corner: _Corner) -> None:
        set_row(self._corners, i, [*corner[:-1], *corner.point])

    def widen(self, i: Scalar) -> Scalar:
        """Give a corner the widest blend that is free, or none. Returns its time and the next edge's."""
        corner = self[i]
        widest = _Blend.of(self[corner.previous], corner, self[corner.next], self._bounds)

        def narrow(widths: tuple[Scalar, Scalar], _: Scalar) -> Any:
            free = self._is_free(widest._replace(reach=widths[1] * widest.reach).control())
            return (where(free, widths[1], 0.0), _NARROWING * widths[1]), None, free

        width = scan(narrow, (0.0, 1.0), where(corner.kind == _END, 0.0, _WIDTHS))[0][0]
        blend = widest._replace(reach=width * widest.reach)
        self[i] = corner = blend.measured(corner._replace(width=width), self._bounds)
        return corner.delay + corner.edge

    def move(self, i: Scalar, move: _Move) -> Scalar:
        """Make a move of one corner, if that is worth it and free. Returns the time gained."""
        own = self[i]
        merges = (move.merges > 0.0) & (self[own.next].kind == _MOVABLE)
        possible = (own.kind == _MOVABLE) & (merges | (move.merges == 0.0))
        return when(possible, lambda _: self._try(i, where(merges, own.next, i), move), 0.0, hoist=False)

    def _try(self, i: Scalar, k: Scalar, move: _Move) -> Scalar:
        """Put one corner in place of those in the rows `i` and `k`, which may be the same."""
        bounds, first, last = self._bounds, self[i], self[k]
        before, after = self[first.previous], self[last.next]
        step = move.step * minimum(before.edge, last.edge)
        point = first.point + move.along * (last.point - first.point) + step * bounds[0]
        width = maximum(maximum(first.width, last.width), _NARROWING**_WIDTHS)
        moved = first._replace(next=last.next, width=width, point=clip(point, bounds[2], bounds[3]))
        three = [
            corner._replace(width=minimum(corner.width * move.widening, 1.0))
            for corner in (before, moved, after._replace(previous=i))
        ]
        five = [self[before.previous], *three, self[after.next]]
        blends = [_Blend.of(five[j], five[j + 1], five[j + 2], bounds) for j in range(3)]
        three = [blend.measured(corner, bounds) for blend, corner in zip(blends, three, strict=True)]
        gain = _time([before, first, after]) + move.merges * (last.delay + last.edge) - _time(three)

        def keep(_: Scalar) -> Scalar:
            self[k] = last._replace(kind=_GONE)
            self[first.previous], self[i], self[last.next] = three
            return gain

        def attempt(_: Scalar) -> Scalar:
            return when(self._are_free(blends, before.reach, after.reach), keep, 0.0)

        shorter = _travel([before, first, last, after], bounds) - _travel(three, bounds)
        worth = gain + _THRIFT * shorter
        return when(worth > _WORTH * largest(abs(step)), attempt, 0.0, hoist=False)

    def _are_free(self, blends: list[_Blend], first_reach: Scalar, last_reach: Scalar) -> Scalar:
        """Three blends and the lines between. An outer one that had more reach uncovers some of its edge."""
        a, b, c = (blend.control() for blend in blends)
        first = blends[0].entry(maximum(first_reach, blends[0].reach))
        last = blends[2].exit(maximum(last_reach, blends[2].reach))
        lines = [(b[2], c[0]), (a[2], b[0]), (first, a[0]), (c[2], last)]
        pieces = np.array([b, c, a, *([start, 0.5 * (start + end), end] for start, end in lines)])

        def prove(_: Scalar, control: Array) -> Any:
            moves = largest(abs(control[1] - control[0])) > _BRIEF
            free = when(moves, lambda _: self._is_free(control), True, hoist=False)
            return free, None, ~free

        return scan(prove, True, pieces)[0]

    def pieces(self, i: Scalar) -> tuple[Array, Array]:
        corner = self[i]
        following = self[corner.next]
        own = _Blend.of(self[corner.previous], corner, following, self._bounds)
        bend = (own.leaving - own.arriving) / (4.0 * maximum(own.reach, _BRIEF / 2))
        blend = [own.entry(own.reach), own.arriving, bend]
        line = [own.exit(own.reach), own.leaving, 0.0 * bend]
        spans = np.array([2.0 * own.reach, own.edge - own.reach - following.reach])
        return np.array([blend, line]), where(corner.kind == _GONE, 0.0, spans)


def _time(corners: list[_Corner]) -> Scalar:
    return sum(corner.delay for corner in corners) + sum(corner.edge for corner in corners[:-1])


def _travel(corners: list[_Corner], bounds: Array) -> Scalar:
    """Of all joints together."""
    return sum(abs(b.point - a.point) for a, b in itertools.pairwise(corners)) @ (1.0 / bounds[0])


class _Blend(NamedTuple):
    """The parabola round a corner. Lengths are in seconds at full speed."""

    point: Array
    arriving: Array  # the joints' velocities on the edge before
    leaving: Array
    edge: Scalar  # the length of the next
    reach: Scalar  # along each edge

    @staticmethod
    def of(before: _Corner, corner: _Corner, after: _Corner, bounds: Array) -> _Blend:
        ways = corner.point - before.point, after.point - corner.point
        a, b = (largest(abs(way) * (1.0 / bounds[0])) for way in ways)
        most = minimum(a * where(before.kind == _END, 1.0, 0.5), b * where(after.kind == _END, 1.0, 0.5))
        arriving, leaving = ways[0] * (1.0 / maximum(a, _BRIEF)), ways[1] * (1.0 / maximum(b, _BRIEF))
        return _Blend(corner.point, arriving, leaving, b, corner.width * most)

    def measured(self, corner: _Corner, bounds: Array) -> _Corner:
        return corner._replace(reach=self.reach, delay=self._delay(bounds), edge=self.edge)

    def entry(self, reach: Scalar) -> Array:
        return self.point - reach * self.arriving

    def exit(self, reach: Scalar) -> Array:
        return self.point + reach * self.leaving

    def control(self) -> Array:
        return np.array([self.entry(self.reach), self.point, self.exit(self.reach)])

    def _delay(self, bounds: Array) -> Scalar:
        """The time that it adds to its edges', as the arm slows to the share of full speed that it allows."""
        turn, *ramps = (
            largest(abs(change) * (1.0 / bounds[1]))
            for change in (self.leaving - self.arriving, self.arriving, self.leaving)
        )
        span = 2.0 * self.reach
        share = minimum(sqrt(span / (turn + _BRIEF)), 1.0)
        slowing = 0.5 * sum(ramps) * (1.0 - share) ** 2 + maximum(sqrt(span * turn) - span, 0.0)
        # Where the slowest joint changes, a wide blend is shorter than its edges.
        middle = largest(abs(self.arriving + self.leaving) * (0.5 / bounds[0]))
        return slowing - minimum(self.reach * (1.0 - middle), maximum(span - turn, 0.0))
