"""From free straight edges to a free curve that takes little time.

The curve is a polygon whose corners are rounded by parabolas. Its parameter is the time at full speed, so an
edge is as long as its slowest joint needs. That leaves the other joints time to spare, which the shortest
path in joint space does not use. So corners are moved at random, and a move is kept if an estimate of the
duration falls and the curve is still proved free.

A corner is a row of joint positions, and then its width: the share that its blend takes of the most that it
may. The width of an end is negative.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from armwright.backends import Compiled
from armwright.collision import contact
from armwright.collision.clearance import Clearance
from armwright.collision.placing import Linkage
from armwright.collision.walk import Tables
from armwright.errors import InputError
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
_END = -1.0
_NARROWING, _WIDTHS = 0.5, 7  # each blend that is tried at first is this share of the last
_TANGENTS = (0.25, 0.1, 0.03, 0.01)  # of the shorter edge, on each side of a waypoint that is passed
_MOST_MOVES = 4000  # for each detour; a curve gets the share of them by which it exceeds the least time
_DRAWS = 4096  # that are used over and over
_STRIDES = (0.06, 0.35)  # the range of a move's size, in shares of the shorter edge
_WORTH = 0.1  # s gained for each second that a corner moves, below which a move is not tried
_THRIFT = 0.05  # s that each second of a joint's travel counts for, lest those with time to spare wander
_WIDENING = 1.5
_ROUNDS = 8  # of the proof of one piece; what needs more lies too near to be worth it
_BRIEF = 1e-9  # s; a shorter piece is dropped

IsFree = Callable[[Array], Scalar]  # of a parabola's three control points


def smoothed(clearance: Clearance, legs: Sequence[Array], limits: MotionLimits, slack: float) -> Trajectory:
    """A path through the ends of the `legs`, which are free polylines. `slack` is as in `Clearance.prove`."""
    if not (moving := [leg for leg in legs if np.count_nonzero(leg[0] != leg[1:])]):
        return hold(legs[0][0])
    bounds = np.array([*_rates(moving, limits), limits.lower, limits.upper]).clip(-1e30, 1e30)
    points, movable = _passing(clearance, moving, bounds, slack)
    if len(points) > MOST_CORNERS:
        raise InputError(
            f"The way round has {len(points):,} corners; the limit is {MOST_CORNERS:,}. Plan it in parts."
        )
    corners = np.zeros((len(points), points.shape[1] + 1))
    corners[:, :-1], corners[0, -1], corners[-1, -1] = points, _END, _END
    still = (points == points[0]).all(axis=0)
    bounds[2:, still] = points[0, still]  # a joint that the path leaves alone, such as a finger, stays so
    direct = sum(np.abs((leg[-1] - leg[0]) / bounds[0]).max() for leg in moving)
    least, moves = direct + (bounds[0] / bounds[1]).max(), _MOST_MOVES * sum(len(leg) > 2 for leg in moving)
    given = corners, np.concatenate([movable, [0.0]]), _draws(points.shape[1]), bounds, least, moves, slack
    pieces, spans = _kernel(*clearance.size)(*given, clearance.margin, *clearance.tables)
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


def _passing(clearance: Clearance, legs: Sequence[Array], bounds: Array, slack: float) -> tuple[Array, Array]:
    """The legs as one polygon, and which of its points may move.

    Blends reach no further than the middle of an edge. So a waypoint between two legs becomes the middle of a
    short edge of its own, or where no such edge is free, a stop.
    """
    if len(legs) == 1:
        return legs[0], np.arange(1, len(legs[0]) - 1)
    points = np.vstack(legs)
    arrivals = np.cumsum([len(leg) for leg in legs[:-1]]) - 1
    waypoints = points[arrivals]
    ways = np.array([waypoints - points[arrivals - 1], points[arrivals + 2] - waypoints])
    times = np.abs(ways / bounds[0]).max(axis=2, keepdims=True) + _BRIEF
    tangents = (ways / times).mean(axis=0) * times.min(axis=0)
    room = np.maximum(np.minimum(bounds[3] - waypoints, waypoints - bounds[2]), 0.0)
    shares, tries = np.array([*_TANGENTS, 0.0]), np.zeros(len(waypoints), int)
    edges = arrivals[:, None] + [-1, 0, 1]
    while True:
        half = (shares[tries, None] * tangents).clip(-room, room)
        points[arrivals], points[arrivals + 1] = waypoints - half, waypoints + half
        free = (
            clearance.prove(points[edges.reshape(-1, 1) + np.arange(2)], slack=slack)
            .reshape(-1, 3)
            .all(axis=1)
        )
        if not (blocked := ~free & (tries < len(_TANGENTS))).any():
            return points, np.setdiff1d(np.arange(1, len(points) - 1), [arrivals, arrivals + 1])
        tries += blocked


@functools.cache
def _draws(dof: int) -> Array:
    """Rows of a step, a factor on the widths, and which corner, as a share."""
    rng, (low, high) = np.random.default_rng(0), np.log(_STRIDES)
    steps = rng.normal(size=(_DRAWS, dof)) * np.exp(rng.uniform(low, high, (_DRAWS, 1)))
    return np.column_stack([steps, rng.choice([1.0, _WIDENING], _DRAWS), rng.random(_DRAWS)])


@functools.cache
def _kernel(dof: int, linkage: Linkage) -> Compiled:
    rows = {"polygon": (dof + 1,), "movable": (), "draws": (dof + 2,)}
    arguments = [Argument(name, shape, table=True) for name, shape in rows.items()]
    arguments += [
        Argument("bounds", (4, dof)),
        *(Argument(x, ()) for x in ("least", "moves", "slack", "margin")),
    ]
    return Compiled(
        _smooth, None, [*arguments, *Tables.arguments(dof)], sweep=contact.sweep_kernel(dof, linkage)
    )


def _smooth(
    _: None, given: Any, movable: Any, draws: Any, bounds: Array, least: Scalar, moves: Scalar, slack: Scalar,
    margin: Scalar, *tables: Any, sweep: Compiled,
) -> tuple[Array, Array]:  # fmt: skip
    """For each corner, its blend and the line after it: their coefficients, and their lengths.

    `bounds` has rows of speeds, accelerations, and lowest and highest positions. `movable` has a spare row.
    """

    def is_free(control: Array) -> Scalar:
        a, b, c = control
        bend = 0.25 * (a + c) - 0.5 * b
        powers = np.array([bend, 0.5 * (c - a), b + bend])
        return (
            sweep.subroutine(powers, 2.0 * abs(bend), np.full(len(a), slack), margin, _ROUNDS, 0.0, *tables)
            == contact.FREE
        )

    polygon = _Polygon(given, bounds, is_free)
    duration = scan(lambda total, i: (total + polygon.widen(i), None, False), 0.0, length(given))[0]

    def move(duration: Scalar, count: Scalar) -> Any:
        draw = row(draws, count % _DRAWS)
        duration -= polygon.move(row(movable, draw[-1] * (length(movable) - 1.0)), draw[:-2], draw[-2])
        return duration, None, count > moves * (duration / least - 1.0)

    scan(move, duration, moves)
    return scan(lambda i, _: (i + 1.0, polygon.pieces(i), False), 0.0, given)[1]


class _Polygon:
    """The corners, in a local table. It is traced."""

    def __init__(self, given: Any, bounds: Array, is_free: IsFree) -> None:
        self._bounds, self._is_free, self._last = bounds, is_free, length(given) - 1.0
        self._corners = local_table(MOST_CORNERS, bounds.shape[1] + 1)

        def copy(_: None, i: Scalar) -> Any:
            set_row(self._corners, i, row(given, i))
            return None, None, False

        scan(copy, None, length(given))

    def _around(self, i: Scalar, reach: int) -> list[Array]:
        """Beyond the ends, the ends are repeated."""
        return [row(self._corners, minimum(i + k, self._last)) for k in range(-reach, reach + 1)]

    def widen(self, i: Scalar) -> Scalar:
        """Give a corner the widest blend that is free, or none. Returns its time and the next edge's."""
        before, corner, after = self._around(i, 1)
        blend = _Blend.of([before, np.append(corner[:-1], 1.0), after], self._bounds)

        def narrow(widths: tuple[Scalar, Scalar], _: Scalar) -> Any:
            free = self._is_free(blend._replace(reach=widths[1] * blend.reach).control())
            return (where(free, widths[1], 0.0), _NARROWING * widths[1]), None, free

        width = scan(narrow, (corner[-1], 1.0), where(corner[-1] < 0.0, 0.0, _WIDTHS))[0][0]
        set_row(self._corners, i, np.append(corner[:-1], width))
        return blend._replace(reach=maximum(width, 0.0) * blend.reach).delay(self._bounds) + blend.lengths[1]

    def move(self, i: Scalar, direction: Array, widening: Scalar) -> Scalar:
        """Move a corner, and widen the blends round it, if that is worth it and free. Returns the gain."""
        bounds, window = self._bounds, np.array(self._around(i, 2))

        def blends(corners: Array) -> tuple[list[_Blend], Scalar]:
            three = [_Blend.of(corners[k : k + 3], bounds) for k in range(3)]
            return three, sum(three[1].lengths) + sum(blend.delay(bounds) for blend in three)

        old, before = blends(window)
        step, moved = direction * minimum(*old[1].lengths), window.copy()
        moved[2, :-1] = clip(window[2, :-1] + step * bounds[0], bounds[2], bounds[3])
        moved[1:4, -1] = clip(window[1:4, -1] * widening, _END, 1.0)
        moved[2, -1] = maximum(moved[2, -1], _NARROWING**_WIDTHS)
        new, after = blends(moved)

        def attempt(_: Scalar) -> Scalar:
            a, b, c = (blend.control() for blend in new)
            # A neighbour's blend that narrows uncovers some of its other edge.
            first = new[0].entry(maximum(old[0].reach, new[0].reach))
            last = new[2].exit(maximum(old[2].reach, new[2].reach))
            lines = [(b[2], c[0]), (a[2], b[0]), (first, a[0]), (c[2], last)]
            pieces = np.array([b, c, a, *([start, 0.5 * (start + end), end] for start, end in lines)])

            def prove(_: Scalar, control: Array) -> Any:
                moves = largest(abs(control[1] - control[0])) > _BRIEF
                free = when(moves, lambda _: self._is_free(control), True, hoist=False)
                return free, None, ~free

            def keep(_: Scalar) -> Scalar:
                for k in -1, 0, 1:
                    set_row(self._corners, i + k, moved[2 + k])
                return before - after

            return when(scan(prove, True, pieces)[0], keep, 0.0)

        travel = [np.sum(abs(x[2:4, :-1] - x[1:3, :-1]) @ (1.0 / bounds[0])) for x in (window, moved)]
        worth = before - after + _THRIFT * (travel[0] - travel[1])
        return when(worth > _WORTH * largest(abs(step)), attempt, 0.0, hoist=False)

    def pieces(self, i: Scalar) -> tuple[Array, Array]:
        corners = self._around(i, 2)
        own, following = (_Blend.of(corners[k : k + 3], self._bounds) for k in (1, 2))
        bend = (own.leaving - own.arriving) / (4.0 * maximum(own.reach, _BRIEF / 2))
        blend = [own.entry(own.reach), own.arriving, bend]
        line = [own.exit(own.reach), own.leaving, 0.0 * bend]
        spans = [2.0 * own.reach, own.lengths[1] - own.reach - following.reach]
        return np.array([blend, line]), np.array(spans)


class _Blend(NamedTuple):
    """The parabola round a corner. Lengths are in seconds at full speed."""

    point: Array
    arriving: Array  # the joints' velocities on the edge before
    leaving: Array
    lengths: tuple[Scalar, Scalar]  # of the two edges
    reach: Scalar  # along each of them

    @staticmethod
    def of(three: Sequence[Array] | Array, bounds: Array) -> _Blend:
        before, corner, after = three
        ways = corner[:-1] - before[:-1], after[:-1] - corner[:-1]
        a, b = (largest(abs(way) * (1.0 / bounds[0])) for way in ways)
        most = minimum(a * where(before[-1] < 0.0, 1.0, 0.5), b * where(after[-1] < 0.0, 1.0, 0.5))
        arriving, leaving = ways[0] * (1.0 / maximum(a, _BRIEF)), ways[1] * (1.0 / maximum(b, _BRIEF))
        return _Blend(corner[:-1], arriving, leaving, (a, b), maximum(corner[-1], 0.0) * most)

    def entry(self, reach: Scalar) -> Array:
        return self.point - reach * self.arriving

    def exit(self, reach: Scalar) -> Array:
        return self.point + reach * self.leaving

    def control(self) -> Array:
        return np.array([self.entry(self.reach), self.point, self.exit(self.reach)])

    def delay(self, bounds: Array) -> Scalar:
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
