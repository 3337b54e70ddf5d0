"""Whether a position is free, and the proof that a whole piece of path is. It computes in float32.

Over a stretch of path q ± Δq, a point moves along its tangent, to within a second-order error. So a plane
that parts two nodes in the middle parts them all along, if the gap exceeds their motion across it, plus that
error. A stretch that no plane settles is cut into shorter ones.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from armwright.backends import Compiled
from armwright.collision.convex import FAR, Pair, Probe, Simplex, norm, unit
from armwright.collision.nodes import Node
from armwright.collision.walk import (
    ROUNDING_BY_SIZE,
    Meeting,
    PairRow,
    Placed,
    Tables,
    Walk,
    place_bodies,
    pose_table,
)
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
PIECES_AT_ONCE = 64
ROUNDING = 4e-6  # of float32, in m for each m of lever
_CLOSE_ENOUGH = 2e-5  # m; the search for a parting plane ends where the nodes are this near
_MOST_STEPS = 40  # of that search
_LANES = 8
_MOST_STRETCHES = 4096  # that wait
_MOST_ROUNDS = 20_000.0  # for one piece of a curve
_SHORTEST = 1e-7  # of a stretch, as a share of its piece


class Verdict(NamedTuple):
    hit: Scalar  # the middle is not free
    unsure: Scalar  # the stretch is not proved free; from then on, only a hit is looked for


@dataclass(frozen=True)
class _Judge:
    body: Placed
    margin: Scalar  # m
    error: Scalar  # m, off the tangent
    moving: bool

    def reach(self, state: Verdict, a: Node) -> Scalar:
        motion = where(state.unsure, 0.0, norm(self.body.shift_of(a.centre)) + self.error)
        return where(state.hit, -FAR, self.margin + motion)

    def sweep(self, a: Node) -> Scalar:
        return norm(self.body.shift_of(a.centre)) + self.error

    def settled(self, state: Verdict) -> Scalar:
        return any_lane(state.hit) if self.moving else ~any_lane(~state.hit)

    def meet(self, state: Verdict, meeting: Meeting) -> tuple[Verdict, Scalar]:
        pair, lanes = meeting.pair, meeting.lanes & ~state.hit
        shift, turn = (pair.b.axes @ x for x in (self.body.shift_of(pair.a.centre), self.body.turn))

        def across(n: Array) -> Scalar:
            """How far A moves toward a plane."""
            return where(
                state.unsure, 0.0, abs(n @ shift) + norm(cross(n, turn)) * pair.a.radius + self.error
            )

        least = self.margin + pair.a.rounding + pair.b.rounding + ROUNDING_BY_SIZE * pair.b.radius
        search = _part(pair, least, across, lanes)
        touching, unproved = lanes & ~search.apart, lanes & search.apart & ~search.proved
        # Where the motion is large beside the node, shorter stretches are more use than smaller nodes.
        unsure = unproved & (~meeting.splits | (search.across > 0.1 * meeting.size)) & self.moving
        hit = (touching & ~meeting.splits) | meeting.holds(touching)
        return Verdict(state.hit | hit, state.unsure | unsure), (touching & ~hit) | (
            unproved & logical_not(unsure)
        )


class _Search(NamedTuple):
    apart: Scalar  # in the middle
    proved: Scalar  # all along
    across: Scalar  # m, the motion toward the last plane
    going: Scalar


def _part(pair: Pair, least: Scalar, across: Any, lanes: Scalar) -> _Search:
    """Look for a plane that keeps the cores `least` apart."""

    def tried(search: _Search, n: Array, probe: Probe) -> _Search:
        spare, motion = probe.gap - probe.doubt - least, across(n)
        proved = search.proved | (spare > motion)
        return _Search(search.apart | (spare > 0.0), proved, motion, search.going & ~proved)

    def aimed(search: _Search, simplex: Simplex, probe: Probe) -> tuple[_Search, Simplex, Scalar]:
        """With the precision that the next probe needs."""
        spare = norm(simplex.nearest) - least  # at most
        hopeless = spare < search.across + _CLOSE_ENOUGH
        going = search.going & (spare > _CLOSE_ENOUGH) & ~(search.apart & hopeless)
        room = maximum(
            0.25 * (spare + least - probe.gap), 0.4 * where(hopeless, spare, spare - search.across)
        )
        return search._replace(going=going), simplex, where(going, room, FAR)

    def step(carry: tuple[_Search, Simplex, Scalar], _: Scalar) -> Any:
        search, simplex, precision = carry
        probe = pair.probe(n := unit(simplex.nearest), precision)
        search = tried(search, n, probe)

        def nearer(_: object) -> tuple[_Search, Simplex, Scalar]:
            return aimed(search, simplex.toward(probe.on_a - probe.on_b), probe)

        carry = when(any_lane(search.going), nearer, (search, simplex, precision), hoist=False)
        return carry, None, ~any_lane(carry[0].going)

    def iterate(search: _Search) -> _Search:
        carry = aimed(search, Simplex.at(first.on_a - pair.nearest_on_b(first)), first)
        return scan(step, carry, any_lane(carry[0].going) * _MOST_STEPS)[0][0]

    first = pair.probe(n := pair.first_direction(), FAR)
    search = tried(_Search(False, False, 0.0, lanes), n, first)
    return when(any_lane(search.going), iterate, search, hoist=False)


def _with_rounding(own: PairRow, margin: Scalar, sizes: Array) -> Scalar:
    """A margin that allows for float32, at positions that are made of terms of these sizes."""
    return margin * own.keeps_margin + own.lever @ (ROUNDING / len(sizes) + 1.2e-7 * sizes) + ROUNDING


def _free(_: None, q: Array, margin: Scalar, *tables: Any, bodies: int) -> Scalar:
    given, poses = Tables(*tables), pose_table(bodies, moving=False)
    place_bodies(given.joints, poses, q)

    def judge(own: PairRow, a: Placed, _: Placed) -> _Judge:
        return _Judge(a, _with_rounding(own, margin, abs(q)), 0.0, moving=False)

    return ~Walk(given, poses).run(judge, Verdict(False, False)).hit


def _sweep(
    _: None, powers: Any, curvature: Array, slack: Scalar, margin: Scalar, budget: Scalar, coarse: Scalar,
    *tables: Any, bodies: int,
) -> Scalar:  # fmt: skip
    """The verdict on q(s) = Σ powers[i] sⁿ⁻ⁱ for s in [-1, 1], and on all within `slack` of it in each joint.

    |q''| is at most `curvature`. Each round takes a stretch in each lane, and there are at most `budget`.
    """
    given, poses, index = Tables(*tables), pose_table(bodies, moving=True), spread(range(_LANES))
    walk, stretches = Walk(given, poses, coarse), local_table(_MOST_STRETCHES, 2)

    def horner(carry: Array, i: Scalar) -> Any:
        s, (q, slope, sizes) = carry[0], carry[1]
        return (
            (s, np.array([q * s + row(powers, i), slope * s + q, sizes + abs(row(powers, i))])),
            None,
            False,
        )

    def check(middle: Scalar, half: Scalar) -> Verdict:
        q, slope, sizes = scan(horner, (middle, np.zeros((3, len(curvature)))), length(powers))[0][1]
        step, off_line = slope * half, slack + curvature * (0.5 * half * half)
        stretch = place_bodies(given.joints, poses, q, step, sum(off_line))

        def judge(own: PairRow, a: Placed, _: Placed) -> _Judge:
            error = stretch * (0.5 * (own.bend @ abs(step)) ** 2 + own.lever @ off_line)
            return _Judge(a, _with_rounding(own, margin, sizes), error, moving=True)

        return walk.run(judge, Verdict(False, False))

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


def _prove(_: None, pieces: Any, margin: Scalar, *tables: Any, sweep: Compiled) -> Any:
    """A piece's row is its powers, its curvature and its slack."""
    verdicts, dof = local_table(PIECES_AT_ONCE), sweep.arguments[0].size

    def of_piece(_: None, i: Scalar) -> Any:
        *numbers, slack = row(pieces, i)
        rows = np.reshape(numbers, (-1, dof))
        set_row(verdicts, i, sweep.subroutine(rows[:-1], rows[-1], slack, margin, _MOST_ROUNDS, 0.0, *tables))
        return None, None, False

    scan(of_piece, None, length(pieces))
    return verdicts


def piece_rows(control: Array, slack: Array) -> Array:
    """From Bézier control points (pieces, degree + 1, dof), what `prove_kernel` takes."""
    count, degree = len(control), control.shape[1] - 1
    curvature = np.abs(np.diff(control, 2, axis=1)).max(axis=1, initial=0.0) * (degree * (degree - 1) / 4)
    powers = (_to_powers(degree) @ control).reshape(count, -1)
    return np.concatenate([powers, curvature, slack[:, None]], axis=1, dtype=np.float32)


@functools.cache
def _to_powers(degree: int) -> Array:
    """Column k is the Bernstein polynomial k of s in [-1, 1], with its highest power first."""
    roots = ([-1.0] * k + [1.0] * (degree - k) for k in range(degree + 1))
    shares = [math.comb(degree, k) * (-1) ** (degree - k) / 2**degree for k in range(degree + 1)]
    return np.column_stack([np.atleast_1d(np.poly(own)) for own in roots]) * shares


def room_for(bodies: int) -> int:
    """Robots of about one size share their code."""
    return 1 << max(6, bodies.bit_length())


def _scalars(*names: str) -> list[Argument]:
    return [Argument(name, ()) for name in names]


@functools.cache
def free_kernel(dof: int, bodies: int) -> Compiled:
    arguments = [Argument("q", (dof,)), *_scalars("margin"), *Tables.arguments(dof)]
    return Compiled(_free, None, arguments, dtype="float32", seconds=5e-7, bodies=bodies)


@functools.cache
def sweep_kernel(dof: int, bodies: int) -> Compiled:
    piece = Argument("powers", (dof,), table=True), Argument("curvature", (dof,))
    arguments = [*piece, *_scalars("slack", "margin", "budget", "coarse"), *Tables.arguments(dof)]
    return Compiled(_sweep, None, arguments, dtype="float32", bodies=bodies)


@functools.cache
def prove_kernel(dof: int, bodies: int, degree: int) -> Compiled:
    pieces = Argument.float32_table("pieces", (degree + 2) * dof + 1)
    arguments = [pieces, *_scalars("margin"), *Tables.arguments(dof)]
    return Compiled(_prove, None, arguments, sweep=sweep_kernel(dof, bodies))
