"""Whether a position is free, and the proof that a whole piece of path is. It computes in float32.

Over a stretch of path q ± Δq, a point moves along its tangent, to within a second-order error. So a plane
that parts two nodes in the middle parts them all along, if the gap exceeds their motion across it, plus that
error. A stretch that no plane settles is cut into shorter ones.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from armwright.backends import Compiled
from armwright.collision.convex import FAR, Pair, Probe, Simplex, norm, unit
from armwright.collision.grids import is_proved
from armwright.collision.nodes import HULL, HULLS
from armwright.collision.placing import Linkage, place_bodies
from armwright.collision.walk import ROUNDING_BY_SIZE, Meeting, PairRow, Tables, Walk
from armwright.spatial import cross
from armwright.trace import (
    Argument,
    Scalar,
    any_lane,
    lane,
    length,
    local_table,
    logical_not,
    maximum,
    row,
    scan,
    set_row,
    spread,
    when,
    where,
)
from armwright.values import Array

FREE, UNPROVED, BLOCKED = 1.0, 0.0, -1.0
_PIECES_AT_ONCE = 64
ROUNDING = 4e-6  # of float32, in m for each m of lever
_CLOSE_ENOUGH = 2e-5  # m; the search for a parting plane ends where the nodes are this near
_MOST_STEPS, _FEW_STEPS = 40.0, 1.0  # of that search; the fewer where the hull has tighter ones below it
_GAIN, _SOLID_GAIN = 0.1, 0.01  # of a node's radius, by which its children fit more tightly
_SHARE_OF_DOUBT, _SHARE_OF_ROOM = 0.25, 0.4  # set how closely a probe must search a hull
_LARGEST = 1e5  # rad or m, of all positions together; float32 can prove nothing beyond
_LANES = 8
_MOST_STRETCHES = 4096  # that wait
_MOST_ROUNDS = 20_000.0  # for one piece of a curve
_SHORTEST = 1e-7  # of a stretch, as a share of its piece


class Verdict(NamedTuple):
    hit: Scalar  # the middle is not free
    unsure: Scalar  # the stretch is not proved free; from then on, only a hit is looked for


class _Stretch(NamedTuple):
    """The positions q ± step, give or take `stray`, in each lane."""

    q: Array
    step: Array
    stray: Array
    rounding: Array  # of q in float32, and a share of that of the kinematics
    scale: Scalar  # of the levers

    @property
    def extent(self) -> Array:
        return abs(self.step) + self.stray


@dataclass(frozen=True)
class _Judge:
    own: PairRow
    grids: Any
    stretch: _Stretch
    margin: Scalar  # m
    coarse: Scalar
    moving: bool  # the lanes are stretches of one piece, and not states of their own

    @property
    def least(self) -> Scalar:
        """The gap that counts as free, m."""
        return self.margin * self.own.keeps_margin + self.own.lever @ self.stretch.rounding + ROUNDING

    @property
    def error(self) -> Scalar:
        """How far a point may be off its tangent, m."""
        own, stretch = self.own, self.stretch
        return stretch.scale * (0.5 * (own.bend @ abs(stretch.step)) ** 2 + own.lever @ stretch.stray)

    def lanes(self, state: Verdict) -> Scalar:
        def not_proved(_: Scalar) -> Scalar:
            joints, extent = (self.own.first_joint, self.own.second_joint), self.stretch.extent
            extents = [
                where(state.unsure, 0.0, row(extent, i)) + row(self.stretch.rounding, i) for i in joints
            ]
            return ~is_proved(self.grids, self.own.grid, [row(self.stretch.q, i) for i in joints], extents)

        return ~state.hit & when(self.own.grid > 0.0, not_proved, True, hoist=False)

    def reach(self, state: Verdict, shift: Array | None) -> Scalar:
        motion = (
            self.stretch.scale * (self.own.lever @ self.stretch.extent)
            if shift is None
            else self.sweep(shift)
        )
        return where(state.hit, -FAR, self.least + where(state.unsure, 0.0, motion))

    def swing(self, state: Verdict, turn: Array) -> Scalar:
        return where(state.unsure, 0.0, norm(turn))

    def sweep(self, shift: Array) -> Scalar:
        return norm(shift) + self.error

    def settled(self, state: Verdict) -> Scalar:
        return any_lane(state.hit) if self.moving else ~any_lane(~state.hit)

    def meet(self, state: Verdict, meeting: Meeting) -> tuple[Verdict, Scalar]:
        pair, body, lanes = meeting.pair, meeting.body, meeting.lanes & ~state.hit
        shift, turn, error = pair.b.axes @ body.shift_of(pair.a.centre), pair.b.axes @ body.turn, self.error
        a, b = (where((x.kind == HULL) & self.coarse, 1.0, x.solid) for x in (pair.a, pair.b))
        solid = a * b > 0.0

        def across(n: Array) -> Scalar:
            """How far A moves toward a plane."""
            return where(state.unsure, 0.0, abs(n @ shift) + norm(cross(n, turn)) * pair.a.radius + error)

        least = self.least + pair.a.rounding + pair.b.rounding + ROUNDING_BY_SIZE * pair.b.radius
        steps = where((pair.a.kind == HULLS) | (pair.b.kind == HULLS), _FEW_STEPS, _MOST_STEPS)
        scales = where(solid, a, 1.0), where(solid, b, 1.0)
        search, on_b = _part(pair, scales, least, across, lanes, steps, solid & self.moving)
        touching, unproved = lanes & ~search.apart, lanes & search.apart & ~search.proved
        # Where the motion is large beside what splitting can gain, shorter stretches are more use.
        gain = where(solid, _SOLID_GAIN, _GAIN) * meeting.size
        unsure = unproved & (~meeting.splits | (search.across > gain)) & self.moving
        hit = touching & (~meeting.splits | (solid & search.met))
        in_both = search.met | (pair.a.kind == HULLS)  # then the point is only known to be B's
        hit = hit | meeting.is_in_both(
            touching & ~hit & in_both & logical_not(any_lane(hit) & self.moving), on_b
        )
        deeper = (touching & ~hit) | (unproved & logical_not(unsure))
        return Verdict(state.hit | hit, (state.unsure | unsure) & self.moving), deeper


class _Search(NamedTuple):
    apart: Scalar  # in the middle
    proved: Scalar  # all along
    met: Scalar  # the scaled cores touch
    across: Scalar  # m, the motion toward the last plane
    going: Scalar


def _part(
    pair: Pair, scales: tuple[Scalar, Scalar], least: Scalar, across: Callable[[Array], Scalar], lanes: Scalar,
    steps: Scalar, one_is_enough: Scalar,
) -> tuple[_Search, Array]:  # fmt: skip
    """Look for a plane that keeps the cores `least` apart, or for nearer points of the scaled cores.

    It comes with the point of B that the search has got to.
    """

    def tried(search: _Search, n: Array, probe: Probe) -> _Search:
        spare, motion = probe.gap - probe.doubt - least, across(n)
        proved = search.proved | (spare > motion)
        return _Search(search.apart | (spare > 0.0), proved, search.met, motion, search.going & ~proved)

    def aimed(search: _Search, simplex: Simplex, n: Array, probe: Probe) -> tuple[_Search, Simplex, Scalar]:
        """With the precision that the next probe needs."""
        gap, inner = norm(simplex.nearest[:3]), n @ (probe.on_a - probe.on_b)  # at most; and about the least
        spare = gap - least
        met = search.met | (search.going & ~search.apart & (spare <= _CLOSE_ENOUGH))
        hopeless = spare < search.across + _CLOSE_ENOUGH
        stalled = gap - inner + probe.doubt < 0.1 * (inner - probe.gap)
        going = search.going & ~met & ~(search.apart & hopeless) & ~stalled
        going = going & logical_not(one_is_enough & any_lane(met))
        room = maximum(
            _SHARE_OF_DOUBT * (gap - inner), _SHARE_OF_ROOM * where(hopeless, spare, spare - search.across)
        )
        return search._replace(met=met, going=going), simplex, where(going, room, FAR)

    def step(carry: tuple[_Search, Simplex, Scalar], _: Scalar) -> Any:
        search, simplex, precision = carry
        probe = pair.probe(n := unit(simplex.nearest[:3]), precision, scales)
        search = tried(search, n, probe)

        def nearer(_: object) -> tuple[_Search, Simplex, Scalar]:
            moved = simplex.toward(np.concatenate([probe.on_a - probe.on_b, probe.on_b]))
            on_b = where(search.going, moved.nearest[3:], simplex.nearest[3:])
            moved = moved._replace(nearest=np.concatenate([moved.nearest[:3], on_b]))
            return aimed(search, moved, n, probe)

        carry = when(any_lane(search.going), nearer, (search, simplex, precision), hoist=False)
        return carry, None, ~any_lane(carry[0].going)

    def iterate(_: object) -> tuple[_Search, Array]:
        on_b = pair.nearest_on_b(first)
        carry = aimed(search, Simplex.at(np.concatenate([first.on_a - on_b, on_b])), n, first)
        last, simplex, _ = scan(step, carry, any_lane(carry[0].going) * steps)[0]
        return last, simplex.nearest[3:]

    first = pair.probe(n := pair.first_direction(), FAR, scales)
    search = tried(_Search(False, False, False, 0.0, lanes), n, first)
    return when(any_lane(search.going), iterate, (search, np.zeros(3)), hoist=False)


def _verdict(
    linkage: Linkage, tables: Tables, q: Array, sizes: Array, margin: Scalar, coarse: Scalar = False,
    step: Array | None = None, stray: Array | None = None,
) -> Verdict:  # fmt: skip
    """`sizes` bound the terms that q is a sum of."""
    still, rounding = np.zeros(len(q)), ROUNDING / len(q) + 1.2e-7 * sizes
    poses, scale = place_bodies(linkage, tables.joints, q, step, 0.0 if stray is None else sum(stray))
    stretch = _Stretch(q, still if step is None else step, still if stray is None else stray, rounding, scale)
    return Walk(tables, poses, coarse).run(
        lambda own: _Judge(own, tables.grids, stretch, margin, coarse, step is not None),
        Verdict(~(sum(sizes) < _LARGEST), False),
    )


def _free(_: None, q: Array, margin: Scalar, *tables: Any, linkage: Linkage) -> Scalar:
    return ~_verdict(linkage, Tables(*tables), q, abs(q), margin).hit


def _sweep(
    _: None, powers: Any, curvature: Array, slack: Array, margin: Scalar, budget: Scalar, coarse: Scalar,
    *tables: Any, linkage: Linkage,
) -> Scalar:  # fmt: skip
    """The verdict on q(s) = Σ powers[i] sⁿ⁻ⁱ for s in [-1, 1], and on all within `slack` of it in each joint.

    |q''| is at most `curvature`. Each round takes a stretch in each lane, and there are at most `budget`.
    """
    index, stretches = spread(range(_LANES)), local_table(_MOST_STRETCHES, 2, cleared=False)

    def check(middle: Scalar, half: Scalar) -> Verdict:
        def horner(sums: Array, i: Scalar) -> Any:
            (q, slope, sizes), power = sums, row(powers, i + 1.0)
            return np.array([q * middle + power, slope * middle + q, sizes + abs(power)]), None, False

        first = np.array([row(powers, 0), np.zeros(len(slack)), abs(row(powers, 0))])
        q, slope, sizes = np.asarray(scan(horner, first, length(powers) - 1.0)[0])
        stray = slack + curvature * (0.5 * half * half)
        return _verdict(linkage, Tables(*tables), q, sizes, margin, coarse > 0.0, slope * half, stray)

    def one_round(carry: tuple[Scalar, Scalar, Scalar, Scalar], _: Scalar) -> Any:
        middle, half, count, _ = carry
        hit, unsure = check(middle, half)
        unsure = unsure & (half > 0.0)

        def split(count: Scalar) -> Scalar:
            cuts = sum(lane(1.0 * unsure, i) for i in range(_LANES))
            cuts = where(cuts < 1.5, 8.0, where(cuts < 2.5, 4.0, 3.0))

            def of_lane(count: Scalar, i: Scalar) -> Any:
                centre, whole = lane(middle, i), lane(half, i)

                def put(count: Scalar, k: Scalar) -> Any:
                    set_row(stretches, count, [centre - whole + (2.0 * k + 1.0) * whole / cuts, whole / cuts])
                    return count + 1.0, None, False

                return scan(put, count, lane(unsure * cuts, i))[0], None, False

            return scan(of_lane, count, _LANES)[0]

        count = when(any_lane(unsure) & ~any_lane(hit), split, count, hoist=False)
        stuck = any_lane(unsure & (half < _SHORTEST)) | (count > _MOST_STRETCHES - 8 * _LANES)
        verdict = where(any_lane(hit), BLOCKED, where(count > 0.0, UNPROVED, FREE))
        middle, half = row(stretches, count - 1.0 - index)
        half = where(index < count, half, 0.0)
        return (middle, half, maximum(count - _LANES, 0.0), verdict), None, (verdict != UNPROVED) | stuck

    return scan(one_round, ((2.0 * index + 1.0) / _LANES - 1.0, 1.0 / _LANES, 0.0, UNPROVED), budget)[0][3]


def _prove(_: None, pieces: Any, budget: Scalar, margin: Scalar, *tables: Any, sweep: Compiled) -> Any:
    """A piece's row is its powers, its curvature and its slack."""
    verdicts, dof = local_table(_PIECES_AT_ONCE), sweep.arguments[0].size

    def of_piece(_: None, i: Scalar) -> Any:
        *powers, curvature, slack = np.asarray(row(pieces, i)).reshape(-1, dof)
        set_row(
            verdicts, i, sweep.subroutine(np.array(powers), curvature, slack, margin, budget, 0.0, *tables)
        )
        return None, None, False

    scan(of_piece, None, length(pieces))
    return verdicts


def prove(
    linkage: Linkage,
    tables: Tables,
    control: Array,
    slack: Array | float,
    margin: float,
    budget: float = _MOST_ROUNDS,
) -> Array:
    """For each piece of Bézier control points (pieces, degree + 1, dof), whether it is proved free."""
    count, degree, dof = len(control), control.shape[1] - 1, control.shape[2]
    rows = np.empty((count, degree + 3, dof), np.float32)
    rows[:, :-2], rows[:, -1] = _to_powers(degree) @ control, slack
    rows[:, -2] = (
        np.abs(np.diff(control, 2, axis=1)).max(axis=1) * (degree * (degree - 1) / 4) if degree > 1 else 0
    )
    kernel, rows = _prove_kernel(dof, linkage, degree), rows.reshape(count, (degree + 3) * dof)
    parts = [
        kernel(rows[i : i + _PIECES_AT_ONCE], budget, margin, *tables)
        for i in range(0, count, _PIECES_AT_ONCE)
    ]
    return np.concatenate([*parts, []])[:count] == FREE


@functools.cache
def _to_powers(degree: int) -> Array:
    """Column k is the Bernstein polynomial k of s in [-1, 1], with its highest power first."""
    roots = ([-1.0] * k + [1.0] * (degree - k) for k in range(degree + 1))
    shares = [math.comb(degree, k) * (-1) ** (degree - k) / 2**degree for k in range(degree + 1)]
    return np.column_stack([np.atleast_1d(np.poly(own)) for own in roots]) * shares


def _scalars(*names: str) -> list[Argument]:
    return [Argument(name, ()) for name in names]


@functools.cache
def free_kernel(dof: int, linkage: Linkage) -> Compiled:
    arguments = [Argument("q", (dof,)), *_scalars("margin"), *Tables.arguments(dof)]
    return Compiled(_free, None, arguments, dtype="float32", seconds=5e-7, linkage=linkage)


@functools.cache
def sweep_kernel(dof: int, linkage: Linkage) -> Compiled:
    piece = Argument("powers", (dof,), table=True), Argument("curvature", (dof,)), Argument("slack", (dof,))
    arguments = [*piece, *_scalars("margin", "budget", "coarse"), *Tables.arguments(dof)]
    return Compiled(_sweep, None, arguments, dtype="float32", linkage=linkage)


@functools.cache
def _prove_kernel(dof: int, linkage: Linkage, degree: int) -> Compiled:
    pieces = Argument.float32_table("pieces", (degree + 3) * dof)
    arguments = [pieces, *_scalars("budget", "margin"), *Tables.arguments(dof)]
    return Compiled(_prove, None, arguments, sweep=sweep_kernel(dof, linkage))
