"""Whether a position is free, or a short stretch of path round it. It computes in float32.

Over the stretch q ± Δq, a point moves along its tangent, to within a second-order error. So a plane that
parts two nodes in the middle parts them all along, if the gap exceeds their motion across it and that error.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from armwright.backends import Compiled
from armwright.collision.convex import FAR, norm
from armwright.collision.grids import is_proved
from armwright.collision.nodes import HULL, HULLS
from armwright.collision.parting import part
from armwright.collision.placing import Linkage, place_bodies
from armwright.collision.tables import PairRow, Tables
from armwright.collision.walk import ROUNDING_BY_SIZE, Meeting, walk
from armwright.spatial import cross
from armwright.trace import (
    Argument,
    Rows,
    Scalar,
    any_lane,
    logical_not,
    row,
    when,
    where,
)
from armwright.values import Array

_ROUNDING = 4e-6  # of float32, in m, and in m for each m of lever
_LARGEST = 1e5  # rad or m, of all positions together; float32 can prove nothing beyond
_MOST_STEPS, _FEW_STEPS = 40.0, 1.0  # of the search for a plane; the fewer where tighter hulls lie below
_GAIN, _SOLID_GAIN = 0.1, 0.01  # of a node's radius, by which its children fit more tightly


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
    cells: Any
    stretch: _Stretch
    margin: Scalar  # m
    coarse: Scalar
    moving: bool  # the lanes are stretches of one piece, and not states of their own
    own: PairRow
    looks_far: ClassVar[bool] = False

    @property
    def least(self) -> Scalar:
        """The gap that counts as free, m."""
        return self.margin * self.own.keeps_margin + self.own.lever @ self.stretch.rounding + _ROUNDING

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
            return ~is_proved(self.cells, self.own.grid, [row(self.stretch.q, i) for i in joints], extents)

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

    def overlap(self, state: Verdict, lanes: Scalar) -> Verdict:
        return state._replace(hit=state.hit | lanes)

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
        search = part(pair, scales, least, across, lanes, steps, solid & self.moving)
        touching, unproved = lanes & ~search.apart, lanes & search.apart & ~search.proved
        # Where the motion is large beside what splitting can gain, shorter stretches are more use.
        gain = where(solid, _SOLID_GAIN, _GAIN) * meeting.size
        unsure = unproved & (~meeting.splits | (search.across > gain)) & self.moving
        hit = touching & (~meeting.splits | (solid & search.met) | (search.pierced & (b > 0.0)))
        hit = hit | meeting.holds(touching & ~hit)
        deeper = (touching & ~hit) | (unproved & logical_not(unsure))
        return Verdict(state.hit | hit, (state.unsure | unsure) & self.moving), deeper


def verdict(
    linkage: Linkage, tables: Tables, q: Array, sizes: Array, margin: Scalar, coarse: Scalar = False,
    step: Array | None = None, stray: Array | None = None,
) -> Verdict:  # fmt: skip
    """`sizes` bound the terms that q is a sum of."""
    still, rounding = np.zeros(len(q)), _ROUNDING / len(q) + 1.2e-7 * sizes
    poses, scale = place_bodies(linkage, tables.joints, q, step, 0.0 if stray is None else sum(stray))
    stretch = _Stretch(q, still if step is None else step, still if stray is None else stray, rounding, scale)
    judge = functools.partial(_Judge, tables.cells, stretch, margin, coarse, step is not None)
    return walk(tables, poses, judge, Verdict(~(sum(sizes) < _LARGEST), False), coarse)


def _free(context: tuple[Scalar, Tables], q: Array, *, linkage: Linkage) -> Scalar:
    margin, tables = context
    return ~verdict(linkage, tables, q, abs(q), margin).hit


def free_function(dof: int, linkage: Linkage, margin: float, tables: Tables) -> Compiled:
    """Of q. The tables are bound to it, so that a call goes through no Python."""
    context = margin, Tables(*(Rows(table, float32=True) for table in tables))
    return Compiled(_free, context, [Argument("q", (dof,))], dtype="float32", seconds=1e-6, linkage=linkage)
