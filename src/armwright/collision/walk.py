"""The walk that every query makes: descend each pair of trees wherever their nodes are near.

It is written for one state. Its branches ask `any_lane`, so the lanes walk together and read the same rows.
The robot's shapes and the scene are tables, so the code depends only on how the joints are connected.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from armwright.collision import hulls, nodes
from armwright.collision.convex import FAR, Pair, norm
from armwright.collision.inside import are_inside
from armwright.collision.nodes import BOX, GROUP, HULL, HULLS, Node
from armwright.collision.placing import JOINT_WIDTH, Placed
from armwright.trace import (
    Argument,
    Scalar,
    any_lane,
    any_of,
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
_DEEPEST = 1024  # pairs of nodes that wait; the deepest trees leave under 400


class Tables(NamedTuple):
    """All are float32. World coordinates are from the robot's shoulder, which keeps their digits."""

    joints: Any  # see `placing`
    pairs: Any  # see `PairRow`
    nodes: Any  # of the robot and of all that is fixed with it
    corners: Any  # of hulls
    grids: Any
    scene: Any  # more nodes; the first is a group of all

    @staticmethod
    def arguments(dof: int) -> list[Argument]:
        widths = JOINT_WIDTH, PairRow.width(dof), nodes.WIDTH, hulls.WIDTH, 1, nodes.WIDTH
        return list(map(Argument.float32_table, Tables._fields, widths))


class PairRow(NamedTuple):
    """Two trees to compare. A is on a moving body."""

    a: Scalar  # its root's row
    b: Scalar
    a_body: Scalar  # 0 is the world, and the model's bodies follow
    b_body: Scalar
    in_scene: Scalar  # 1 if B is in the scene's table
    keeps_margin: Scalar  # 1 or 0
    grid: Scalar  # the first row of its grid, or 0
    first_joint: Scalar  # of the grid
    second_joint: Scalar
    # Seen from B, a point of A moves at most lever·|Δq|, and leaves its tangent by at most (bend·|Δq|)² / 2.
    lever: Array
    bend: Array

    @staticmethod
    def width(dof: int) -> int:
        return len(PairRow._fields) - 2 + 2 * dof

    @staticmethod
    def at(table: Any, index: Scalar) -> PairRow:
        return PairRow.of(np.asarray(row(table, index)))

    @staticmethod
    def of(numbers: Array) -> PairRow:
        return PairRow(*numbers[: PairRow.width(0)], *numbers[PairRow.width(0) :].reshape(2, -1))


class Meeting(NamedTuple):
    """Two nodes whose bounds are near."""

    pair: Pair
    body: Placed  # A's, as seen from B's
    lanes: Scalar  # in which they are near
    splits: Scalar  # whether the walk can go on to smaller nodes
    size: Scalar  # the radius of the node that it would split
    # In which of some lanes a point of B's core, in B's frame, is inside both shapes, if that is worth a look
    is_in_both: Callable[[Scalar, Array], Scalar]


class Judge(Protocol[State]):
    """What a query does with one row of pairs."""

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

    def settled(self, state: State) -> Scalar:
        """Whether the whole walk can end."""


def _is_near(centre: Array, reach: Scalar, b: Node) -> Scalar:
    """Whether a point is within reach of a node's box."""
    outside = maximum(abs(b.axes @ (centre - b.centre)) - b.half, 0.0)
    bound = reach + (b.rounding + ROUNDING_BY_SIZE * b.radius)
    return outside @ outside < bound * abs(bound)


def _box_gap(a: Node, b: Node, rotation: Array, centre: Array) -> Scalar:
    """The widest gap across a face of either box. `rotation` and `centre` place A in B's body."""
    turn, apart = b.axes @ rotation @ a.axes.T, b.axes @ (centre - b.centre)
    gaps = *(abs(apart) - abs(turn) @ a.half - b.half), *(abs(apart @ turn) - b.half @ abs(turn) - a.half)
    return functools.reduce(maximum, gaps)


class Walk:
    """`poses` is from `place_bodies`. With `coarse`, a link's mesh is taken to fill its hull."""

    def __init__(self, tables: Tables, poses: Any, coarse: Scalar = False) -> None:
        self._tables, self._poses, self._coarse = tables, poses, coarse
        self._waiting, self._gaps, self._crossed = (
            local_table(_DEEPEST, shape, cleared=False) for shape in (2, (), 2)
        )

    def run(self, judge_of: Callable[[PairRow], Judge[State]], state: State) -> State:
        tables, poses, spare = self._tables, self._poses, len(self._poses) - 1

        def of_row(state: State, i: Scalar) -> Any:
            own = PairRow.at(tables.pairs, i)
            judge = judge_of(own)

            def roots_are_near(_: Scalar) -> Scalar:
                a, b, base = (
                    Node.at(tables.nodes, own.a),
                    Node.at(tables.nodes, own.b),
                    Placed.at(poses, own.b_body),
                )
                centre = (Placed.at(poses, own.a_body).apply(a.centre) - base.position) @ base.rotation
                return _is_near(centre, judge.reach(state, None) + (a.radius + a.rounding), b)

            def descend(state: State) -> State:
                def from_b(_: Scalar) -> Scalar:
                    Placed.at(poses, own.a_body).seen_from(Placed.at(poses, own.b_body)).write(poses, spare)
                    return spare

                body = Placed.at(poses, when(own.b_body > 0.0, from_b, own.a_body, hoist=False))
                return self._descend(own, body, judge, state, lanes)

            lanes = judge.lanes(state)
            lanes = lanes & when(any_lane(lanes) & (own.in_scene < 1.0), roots_are_near, True, hoist=False)
            state = when(any_lane(lanes), descend, state, hoist=False)
            return state, None, judge.settled(state)

        return scan(of_row, state, length(tables.pairs))[0]

    def _descend(self, own: PairRow, body: Placed, judge: Judge[State], state: State, lanes: Scalar) -> State:
        """Depth first, and the nearest of a node's children before the others."""
        firsts, seconds = (
            self._tables.nodes,
            either(own.in_scene > 0.0, self._tables.scene, self._tables.nodes),
        )

        def wait(state: State, top: Scalar, runs: Array, lanes: Scalar) -> Scalar:
            """Put by each near pair of two runs of nodes, each given by its first row and its length."""

            def of_a(count: Scalar, i: Scalar) -> Any:
                a = Node.at(firsts, runs[0] + i)
                centre = body.apply(a.centre)
                reach = where(
                    lanes, judge.reach(state, body.shift_of(a.centre)) + (a.radius + a.rounding), -FAR
                )
                furthest_out = norm(centre) + reach

                def of_b(count: Scalar, k: Scalar) -> Any:
                    b = Node.at(seconds, runs[2] + k)
                    near = _is_near(centre, reach, b)

                    def by_boxes(count: Scalar) -> Scalar:
                        gap = _box_gap(a, b, body.rotation, centre)
                        bound = (
                            reach
                            - a.radius
                            + b.rounding
                            + ROUNDING_BY_SIZE * b.radius
                            + judge.swing(state, body.turn) * a.radius
                        )
                        key = where(near & (gap < bound), gap, FAR)
                        return when(any_lane(key < FAR), lambda count: put(count, key), count, hoist=False)

                    def put(count: Scalar, key: Scalar) -> Scalar:
                        before = row(self._gaps, count - 1.0)
                        set_row(self._gaps, count, before)
                        set_row(self._waiting, count, row(self._waiting, count - 1.0))
                        place = count - ((count > top) & ~any_lane(key < before))
                        set_row(self._gaps, place, key)
                        set_row(self._waiting, place, np.array([runs[0] + i, runs[2] + k]))
                        return count + 1.0

                    count = when(any_lane(near), by_boxes, count, hoist=False)
                    return count, None, ~any_lane(b.rest_beyond < furthest_out)

                return scan(of_b, count, runs[3])[0], None, False

            return scan(of_a, top, runs[1])[0]

        def visit(state: State, top: Scalar) -> tuple[State, Array, Scalar]:
            (i, k), lanes = row(self._waiting, top), row(self._gaps, top) < FAR
            a, b = Node.at(firsts, i), Node.at(seconds, k)
            a_splits, b_splits = self._splits(a), self._splits(b)
            # Groups go first, and then hulls of hulls. A scene is split down to its leaves before a link is,
            # to find those that lie inside it.
            a_rank, b_rank = (x.radius + where(x.kind == GROUP, 1e6, 1e3 * (x.kind == HULLS)) for x in (a, b))
            split_b = b_splits & (~a_splits | (b_rank + 1e5 * own.in_scene > a_rank))
            splits, size = a_splits | b_splits, where(split_b, b.radius, a.radius)

            def meet(found: tuple[State, Scalar]) -> tuple[State, Scalar]:
                pair = Pair.of(
                    a,
                    b,
                    body.rotation,
                    body.position,
                    self._tables.corners,
                    judge.sweep(body.shift_of(a.centre)),
                )
                # A point of two hulls is a quick way to a hit. And a small leaf may touch no surface at all.
                pieces = (~a_splits | (a.kind == HULL)) & (~b_splits | (b.kind == HULL))
                worth = splits & (pieces | ((a.kind == HULLS) & ~b_splits & (b.radius < a.radius)))

                def is_in_both(lanes: Scalar, point: Array) -> Scalar:
                    def look(_: Scalar) -> Scalar:
                        in_b = point @ b.axes + b.centre
                        in_a = (in_b - body.position) @ body.rotation
                        runs = np.array([[a.mesh, a.mesh_rows * a_splits], [b.mesh, b.mesh_rows * b_splits]])
                        return are_inside(firsts, self._crossed, runs, np.array([in_a, in_b]), lanes)

                    return when(worth & any_lane(lanes), look, False, hoist=False)

                return judge.meet(state, Meeting(pair, body, lanes, splits, size, is_in_both))

            # Groups, and boxes that only bound their shapes, are not worth a search for a plane.
            bounds = [(x.kind == GROUP) | ((x.kind == BOX) & (x.children > 0.0)) for x in (a, b)]
            state, lanes = when(~any_of(bounds), meet, (state, lanes), hoist=False)
            go_on = splits & any_lane(lanes)
            of_b, of_a = (
                np.array([i, go_on, b.first, b.children]),
                np.array([a.first, go_on * a.children, k, 1.0]),
            )
            return state, where(split_b, of_b, of_a), lanes

        def step(carry: tuple[State, Scalar, Array, Scalar], _: Scalar) -> Any:
            state, top, runs, lanes = carry
            top = wait(state, top, runs, lanes) - 1.0
            state, runs, lanes = when(
                top >= 0.0, lambda _: visit(state, top), (state, runs, lanes), hoist=False
            )
            return (state, top, runs, lanes), None, (top < 0.0) | judge.settled(state)

        b = Node.at(seconds, own.b)
        of_b = where(own.in_scene > 0.0, np.array([b.first, b.children]), np.array([own.b, 1.0]))
        return scan(step, (state, 0.0, np.array([own.a, 1.0, *of_b]), lanes), np.inf)[0][0]

    def _splits(self, node: Node) -> Scalar:
        return (node.children > 0.0) & (node.solid < 1.0) & logical_not((node.kind == HULL) & self._coarse)
