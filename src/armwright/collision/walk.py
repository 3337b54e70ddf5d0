"""The walk that every query makes: descend each pair of trees wherever their nodes are near.

It is written for one state. Its branches ask `any_lane`, so the lanes walk together and read the same rows.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from armwright.collision.convex import FAR, Pair, furthest, norm
from armwright.collision.inside import is_inside
from armwright.collision.nodes import BOX, GROUP, HULL, HULLS, Node
from armwright.collision.placing import Placed
from armwright.collision.tables import PairRow, Tables
from armwright.trace import (
    Scalar,
    any_lane,
    any_of,
    clip,
    either,
    length,
    local_table,
    logical_not,
    maximum,
    row,
    scan,
    set_row,
    when,
    where,
)
from armwright.values import Array

State = TypeVar("State")

ROUNDING_BY_SIZE = 6e-7  # what float32 may lose of a gap, for each m of an obstacle's radius
_SURELY = 1e-4  # m, of overlap
_DEEPEST = 1024  # pairs of nodes that wait; the deepest trees leave under 400


class Meeting(NamedTuple):
    """Two nodes whose bounds are near."""

    pair: Pair
    body: Placed  # A's, as seen from B's
    lanes: Scalar  # in which they are near
    splits: Scalar  # whether the walk can go on to smaller nodes
    size: Scalar  # the radius of the node that it would split
    holds: Callable[[Scalar], Scalar]  # in which of some lanes B is a leaf inside A's mesh


class Judge(Protocol[State]):
    """What a query does with one row of pairs."""

    looks_far: ClassVar[bool]  # its reach is often wider than the nodes, which pays for tighter bounds

    def lanes(self, state: State) -> Scalar:
        """Those in which the row matters."""

    def reach(self, state: State, shift: Array | None) -> Scalar:
        """How near a node's sphere another must be to matter. `shift` is its centre's, if that is known."""

    def swing(self, state: State, turn: Array) -> Scalar:
        """How much further it must look for each m from that centre, as the node turns."""

    def sweep(self, shift: Array) -> Scalar:
        """How far round that sphere the other's box matters."""

    def meet(self, state: State, meeting: Meeting) -> tuple[State, Scalar]:
        """The new state, and the lanes that must go on to smaller nodes."""

    def overlap(self, state: State, lanes: Scalar) -> State:
        """The new state, if shapes are known to overlap in these lanes."""

    def settled(self, state: State) -> Scalar:
        """Whether the whole walk can end."""


def walk(
    tables: Tables,
    poses: Any,
    judge_of: Callable[[PairRow], Judge[State]],
    state: State,
    coarse: Scalar = False,
) -> State:
    """`poses` is from `place_bodies`. With `coarse`, a link's mesh is taken to fill its pieces' hulls."""

    def of_row(state: State, i: Scalar) -> Any:
        own = PairRow.at(tables.pairs, i)
        judge = judge_of(own)

        def roots_are_near(_: Scalar) -> Scalar:
            a, base = Node.at(tables.nodes, own.a), Placed.at(poses, own.b_body)
            centre = (Placed.at(poses, own.a_body).apply(a.centre) - base.position) @ base.rotation
            return _is_near(
                centre, judge.reach(state, None) + (a.radius + a.rounding), Node.at(tables.nodes, own.b)
            )

        def from_b(_: Scalar) -> Scalar:
            Placed.at(poses, own.a_body).seen_from(Placed.at(poses, own.b_body)).write(poses, len(poses) - 1)
            return len(poses) - 1

        def descend(state: State) -> State:
            body = Placed.at(poses, when(own.b_body > 0.0, from_b, own.a_body, hoist=False))
            seconds = either(own.in_scene > 0.0, tables.scene, tables.nodes)
            waiting, gaps = local_table(_DEEPEST, 2, cleared=False), local_table(_DEEPEST, cleared=False)
            return _Descent(tables, seconds, own, body, judge, coarse, waiting, gaps).run(state, lanes)

        lanes = judge.lanes(state)
        lanes = lanes & when(any_lane(lanes) & (own.in_scene < 1.0), roots_are_near, True, hoist=False)
        state = when(any_lane(lanes), descend, state, hoist=False)
        return state, None, judge.settled(state)

    return scan(of_row, state, length(tables.pairs))[0]


class _Sifted(NamedTuple):
    count: Scalar  # of the pairs that wait
    deep: Scalar  # the lanes in which two shapes surely overlap
    settled: Scalar


@dataclass(frozen=True)
class _Descent(Generic[State]):
    """Of one pair of trees: depth first, and the nearest of a node's children before the others.

    Runs of nodes are four numbers: the first row and the count in A's tree, and the same in B's.
    """

    tables: Tables
    seconds: Any  # the table that has B's nodes
    own: PairRow
    body: Placed  # A's, as seen from B's
    judge: Judge[State]
    coarse: Scalar
    waiting: Any  # a stack of two nodes' rows
    gaps: Any  # and of the gap between their boxes; FAR in a lane that they do not matter in

    def run(self, state: State, lanes: Scalar) -> State:
        def step(carry: tuple[State, Scalar, Array, Scalar], _: Scalar) -> Any:
            state, count, runs, lanes = carry
            count, deep, settled = self._put_by(state, count, runs, lanes)
            state, top = self.judge.overlap(state, deep), where(settled, 0.0, count) - 1.0
            visited = when(top >= 0.0, lambda _: self._visit(state, top), (state, runs, lanes), hoist=False)
            return (visited[0], top, *visited[1:]), None, (top < 0.0) | self.judge.settled(visited[0])

        own, b = self.own, Node.at(self.seconds, self.own.b)
        of_b = where(own.in_scene > 0.0, np.array([b.first, b.children]), np.array([own.b, 1.0]))
        return scan(step, (state, 0.0, np.array([own.a, 1.0, *of_b]), lanes), np.inf)[0][0]

    def _put_by(self, state: State, before: Scalar, runs: Array, lanes: Scalar) -> _Sifted:
        """Stack each pair whose sphere and box are near, and whose boxes then are."""
        body, judge = self.body, self.judge

        def of_a(sifted: _Sifted, i: Scalar) -> Any:
            a = Node.at(self.tables.nodes, runs[0] + i)
            centre, reach = body.apply(a.centre), judge.reach(state, body.shift_of(a.centre)) + a.rounding
            sphere = where(lanes, reach + a.radius, -FAR)

            def of_b(sifted: _Sifted, k: Scalar) -> Any:
                b = Node.at(self.seconds, runs[2] + k)
                near = _is_near(centre, sphere, b)

                def by_boxes(sifted: _Sifted) -> _Sifted:
                    deep = sifted.deep | (near & self._ball_is_in(a, b))
                    gap = _box_gap(a, b, body.rotation, centre, far=judge.looks_far)
                    matters = near & (gap < reach + judge.swing(state, body.turn) * a.radius + _padding(b))
                    rows, gap = np.array([runs[0] + i, runs[2] + k]), where(matters, gap, FAR)
                    push = functools.partial(self._push, rows, gap, before)
                    count = when(any_lane(matters), push, sifted.count, hoist=False)
                    return _Sifted(count, deep, judge.settled(judge.overlap(state, deep)))

                sifted = when(any_lane(near), by_boxes, sifted, hoist=False)
                return sifted, None, sifted.settled | ~any_lane(b.rest_beyond < norm(centre) + sphere)

            sifted = scan(of_b, sifted, runs[3])[0]
            return sifted, None, sifted.settled

        return scan(of_a, _Sifted(before, False, False), runs[1])[0]

    def _ball_is_in(self, a: Node, b: Node) -> Scalar:
        """Most deep overlaps with a box are found by this alone."""
        radius = a.ball * where(self.coarse, 1.0, a.solid) - _SURELY
        is_known = (b.kind == BOX) & (b.children < 1.0) & (radius > 0.0)
        return _is_near(self.body.apply(a.ball_centre), where(is_known, radius, -FAR), b)

    def _push(self, rows: Array, gap: Scalar, first: Scalar, count: Scalar) -> Scalar:
        """On top, or under a nearer sibling. The siblings begin at `first`."""
        top_gap = row(self.gaps, count - 1.0)
        set_row(self.gaps, count, top_gap)
        set_row(self.waiting, count, row(self.waiting, count - 1.0))
        place = count - ((count > first) & ~any_lane(gap < top_gap))
        set_row(self.gaps, place, gap)
        set_row(self.waiting, place, rows)
        return count + 1.0

    def _visit(self, state: State, top: Scalar) -> tuple[State, Array, Scalar]:
        """The new state, and the runs and lanes to go on with."""
        (i, k), lanes = row(self.waiting, top), row(self.gaps, top) < FAR
        a, b = Node.at(self.tables.nodes, i), Node.at(self.seconds, k)
        # Groups go first, and then hulls of hulls. A scene is split down to its leaves before a link is,
        # to find those that lie inside it.
        a_rank, b_rank = (x.radius + where(x.kind == GROUP, 1e6, 1e3 * (x.kind == HULLS)) for x in (a, b))
        split_b = self._splits(b) & (~self._splits(a) | (b_rank + 1e5 * self.own.in_scene > a_rank))
        splits, body = self._splits(a) | self._splits(b), self.body

        def meet(_: object) -> tuple[State, Scalar]:
            sweep, size = self.judge.sweep(body.shift_of(a.centre)), where(split_b, b.radius, a.radius)
            pair = Pair.of(a, b, body.rotation, body.position, self.tables.corners, sweep)
            holds = functools.partial(self._holds, pair)
            return self.judge.meet(state, Meeting(pair, body, lanes, splits, size, holds))

        # Groups, and boxes that only bound their shapes, are not worth a search for a plane.
        only_bounds = any_of((x.kind == GROUP) | ((x.kind == BOX) & (x.children > 0.0)) for x in (a, b))
        new, deeper = when(~only_bounds, meet, (state, lanes), hoist=False)
        go_on = splits & any_lane(deeper)
        of_b, of_a = [i, go_on, b.first, b.children], [a.first, go_on * a.children, k, 1.0]
        return new, where(split_b, np.array(of_b), np.array(of_a)), deeper

    def _splits(self, node: Node) -> Scalar:
        return (node.children > 0.0) & (node.solid < 1.0) & logical_not((node.kind == HULL) & self.coarse)

    def _holds(self, pair: Pair, lanes: Scalar) -> Scalar:
        a, b = pair.a, pair.b
        fits = (a.kind >= HULL) & (a.piece < 1.0) & self._splits(a) & ~self._splits(b) & (b.radius < a.radius)

        def look(_: Scalar) -> Scalar:
            on_b = furthest(b, pair.corners, np.ones(3), FAR)[0]
            return is_inside(
                self.tables.nodes, a, ((on_b - pair.centre) @ pair.rotation) @ a.axes + a.centre, lanes
            )

        return when(fits & logical_not(self.coarse) & any_lane(lanes), look, False, hoist=False)


def _padding(b: Node) -> Scalar:
    return b.rounding + ROUNDING_BY_SIZE * b.radius


def _is_near(centre: Array, reach: Scalar, b: Node) -> Scalar:
    """Whether a point is within reach of a node's box."""
    outside, bound = maximum(abs(b.axes @ (centre - b.centre)) - b.half, 0.0), reach + _padding(b)
    return outside @ outside < bound * abs(bound)


def _box_gap(a: Node, b: Node, rotation: Array, centre: Array, *, far: bool) -> Scalar:
    """The widest gap across a face of either box. `rotation` and `centre` place A in B's body.

    With `far`, also across the way from each box to the other's centre, which is nearly their distance.
    """
    turn, apart = b.axes @ rotation @ a.axes.T, b.axes @ (centre - b.centre)
    gaps = *(abs(apart) - abs(turn) @ a.half - b.half), *(abs(apart @ turn) - b.half @ abs(turn) - a.half)
    if far:
        gaps += _gap_toward(apart, b.half, turn, a.half), _gap_toward(apart @ turn, a.half, turn.T, b.half)
    return functools.reduce(maximum, gaps)


def _gap_toward(centre: Array, half: Array, turn: Array, other_half: Array) -> Scalar:
    """In a box's frame, across the shortest way from it to the `centre` of another."""
    way = centre - clip(centre, -half, half)
    return where(norm(way) > _SURELY, norm(way) - abs(way @ turn) @ other_half / norm(way), -FAR)
