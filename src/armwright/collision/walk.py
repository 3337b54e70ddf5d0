"""The walk that every query makes: place the bodies, then descend each pair of trees wherever they are near.

It is written for one state. Its branches ask `any_lane`, so the lanes walk together and read the same rows.
The robot and the scene are tables, so the code depends on the number of joints alone.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from armwright.collision import hulls, nodes
from armwright.collision.convex import FAR, TINY, Pair, furthest, norm
from armwright.collision.nodes import GROUP, HULL, TRIANGLE, Node
from armwright.model.model import Model
from armwright.spatial import cross, rotation_z
from armwright.trace import (
    Argument,
    Scalar,
    any_lane,
    either,
    length,
    local_table,
    logical_not,
    maximum,
    row,
    scan,
    set_row,
    sign,
    when,
    where,
)
from armwright.values import Array

State = TypeVar("State")

ROUNDING_BY_SIZE = 6e-7  # what float32 may lose of a gap, for each m of an obstacle's radius
_JOINT_WIDTH = 18
_DEEPEST = 1024  # pairs of nodes that wait; the deepest trees leave under 400
_RAY = np.array([0.4719, 0.5923, 0.6531])  # of length 1, and along no edge that a designer would draw


class Tables(NamedTuple):
    """All are float32. World coordinates are from the robot's base, which keeps their digits."""

    joints: Any  # see `joint_table`
    pairs: Any  # see `PairRow`
    nodes: Any  # of the robot and of all that is fixed with it
    corners: Any  # of hulls
    scene: Any  # more nodes; the first is the root of all

    @staticmethod
    def arguments(dof: int) -> list[Argument]:
        widths = _JOINT_WIDTH, 6 + 2 * dof, nodes.WIDTH, hulls.WIDTH, nodes.WIDTH
        return list(map(Argument.float32_table, Tables._fields, widths))


class PairRow(NamedTuple):
    """Two trees to compare. A is on a moving body."""

    a: Scalar  # its root's row
    b: Scalar
    a_body: Scalar  # 0 is the world, and the model's bodies follow
    b_body: Scalar
    in_scene: Scalar  # 1 if B is in the scene's table
    keeps_margin: Scalar  # 1 or 0
    # Seen from B, a point of A moves at most lever·|Δq|, and leaves its tangent by at most (bend·|Δq|)² / 2.
    lever: Array
    bend: Array

    @staticmethod
    def at(table: Any, index: Scalar) -> PairRow:
        x = np.asarray(row(table, index))
        return PairRow(*x[:6], *x[6:].reshape(2, -1))


def joint_table(model: Model, origin: Array, travels: Array) -> Array:
    """A row for each body. `travels` are how far from 0 the levers allow each to slide."""
    rows = [
        [
            *(body.parent + 1, body.coordinate, body.multiplier, body.offset, body.prismatic, 1 / travel),
            *(body.placement.translation - origin * (body.parent < 0)),
            *body.placement.rotation.flat,
        ]
        for body, travel in zip(model.bodies, travels, strict=True)
    ]
    return np.array(rows, np.float32)


class Placed(NamedTuple):
    """A body's pose, and its twist: how far it turns, and its origin moves, in half of a stretch of path."""

    rotation: Array
    position: Array
    turn: Array
    shift: Array

    @staticmethod
    def at(table: Any, index: Scalar) -> Placed:
        x = np.asarray(row(table, index))
        return Placed(
            x[:9].reshape(3, 3), x[9:12], *(x[12:].reshape(2, 3) if len(x) > 12 else np.zeros((2, 3)))
        )

    def seen_from(self, other: Placed) -> Placed:
        back, apart = other.rotation.T, self.position - other.position
        shift = self.shift - other.shift - cross(other.turn, apart)
        return Placed(back @ self.rotation, back @ apart, back @ (self.turn - other.turn), back @ shift)

    def shift_of(self, point: Array) -> Array:
        return self.shift + cross(self.turn, self.rotation @ point)


def pose_table(bodies: int, *, moving: bool) -> Any:
    table = local_table(bodies + 1, 18 if moving else 12)
    set_row(table, 0, np.append(np.eye(3), np.zeros(table.shape[1] - 9)))
    return table


def place_bodies(joints: Any, poses: Any, q: Array, step: Array | None = None, stray: Scalar = 0.0) -> Scalar:
    """Fill `poses` for the positions q ± step. Returns how many times its travel a slide may go, at least 1.

    No joint is further than `stray` from that line.
    """

    def place(stretch: Scalar, i: Scalar) -> Any:
        parent, coordinate, multiplier, offset, slides, per_travel, *numbers = row(joints, i)
        inner, value = Placed.at(poses, parent), multiplier * row(q, coordinate) + offset
        fixed = inner.rotation @ np.reshape(numbers[3:], (3, 3))
        axis, arm = fixed[:, 2], inner.rotation @ numbers[:3] + fixed[:, 2] * (slides * value)
        parts = [(fixed @ rotation_z(value - slides * value)).ravel(), inner.position + arm]
        if step is not None:
            rate = multiplier * row(step, coordinate)
            parts += [inner.turn + axis * (rate - slides * rate)]
            parts += [inner.shift + cross(inner.turn, arm) + axis * (slides * rate)]
            stretch = maximum(stretch, (abs(value) + abs(rate) + abs(multiplier) * stray) * per_travel)
        set_row(poses, i + 1, np.concatenate(parts))
        return stretch, None, False

    return scan(place, 1.0, length(joints))[0]


class Meeting(NamedTuple):
    """Two nodes whose bounds are near."""

    pair: Pair
    lanes: Scalar  # in which they are
    splits: Scalar  # whether the walk can go on to smaller nodes
    size: Scalar  # the radius of the node that it would split
    holds: Callable[[Scalar], Scalar]  # in which of some lanes B lies inside A's closed mesh


class Judge(Protocol[State]):
    """What a query does with one row of pairs."""

    def reach(self, state: State, a: Node) -> Scalar:
        """How near A's sphere a node must be to matter; far below 0 in a lane that is settled."""

    def sweep(self, a: Node) -> Scalar:
        """How far round A's sphere B's box matters."""

    def meet(self, state: State, meeting: Meeting) -> tuple[State, Scalar]:
        """The new state, and the lanes that must go on to smaller nodes."""

    def settled(self, state: State) -> Scalar:
        """Whether the whole walk can end."""


class Walk:
    """With `coarse`, a link's mesh is taken to fill its hull."""

    def __init__(self, tables: Tables, poses: Any, coarse: Scalar = False) -> None:
        self._tables, self._poses, self._coarse = tables, poses, coarse
        self._waiting, self._squares = local_table(_DEEPEST, 2), local_table(_DEEPEST)
        self._crossed = local_table(_DEEPEST)

    def run(self, judge_of: Callable[[PairRow, Placed, Placed], Judge[State]], state: State) -> State:
        """`judge_of(row, a, b)` gets A's body as seen from B's, and B's in the world."""

        def of_row(state: State, i: Scalar) -> Any:
            own = PairRow.at(self._tables.pairs, i)
            b = Placed.at(self._poses, own.b_body)
            a = Placed.at(self._poses, own.a_body)
            a = when(own.b_body > 0.0, lambda a: a.seen_from(b), a, hoist=False)
            judge = judge_of(own, a, b)
            state = self._descend(own, a, judge, state)
            return state, None, judge.settled(state)

        return scan(of_row, state, length(self._tables.pairs))[0]

    def _descend(self, own: PairRow, body: Placed, judge: Judge[State], state: State) -> State:
        """Depth first, and the nearest of a node's children before the others."""
        firsts, seconds = self._tables.nodes, either(own.in_scene, self._tables.scene, self._tables.nodes)

        def wait(state: State, top: Scalar, runs: Array, lanes: Scalar) -> Scalar:
            """Put by each near pair of two runs of nodes, each given by its first row and its length."""

            def of_a(count: Scalar, i: Scalar) -> Any:
                a = Node.at(firsts, runs[0] + i)
                centre = body.rotation @ a.centre + body.position
                reach = where(lanes, judge.reach(state, a) + a.radius + a.rounding, -FAR)

                def of_b(count: Scalar, k: Scalar) -> Any:
                    b = Node.at(seconds, runs[2] + k)
                    outside = maximum(abs(b.axes @ (centre - b.centre)) - b.half, 0.0)
                    square, bound = outside @ outside, reach + b.rounding + ROUNDING_BY_SIZE * b.radius
                    near = square < bound * abs(bound)

                    def put(count: Scalar) -> Scalar:
                        key, before = where(near, square, FAR), row(self._squares, count - 1.0)
                        set_row(self._squares, count, before)
                        set_row(self._waiting, count, row(self._waiting, count - 1.0))
                        place = count - ((count > top) & ~any_lane(key < before))
                        set_row(self._squares, place, key)
                        set_row(self._waiting, place, np.array([runs[0] + i, runs[2] + k]))
                        return count + 1.0

                    return when(any_lane(near), put, count, hoist=False), None, False

                return scan(of_b, count, runs[3])[0], None, False

            return scan(of_a, top, runs[1])[0]

        def visit(state: State, top: Scalar) -> tuple[State, Array, Scalar]:
            (i, k), lanes = row(self._waiting, top), row(self._squares, top) < FAR
            a, b = Node.at(firsts, i), Node.at(seconds, k)
            a_splits, b_splits = (
                (x.children > 0.0) & logical_not((x.kind == HULL) & self._coarse) for x in (a, b)
            )
            # A scene is split down to its leaves first, to find those that lie inside a link.
            b_first = (b.kind == GROUP) | ((own.in_scene | (b.radius > a.radius)) & (a.kind != GROUP))
            split_b, splits = b_splits & (b_first | ~a_splits), a_splits | b_splits

            def meet(found: tuple[State, Scalar]) -> tuple[State, Scalar]:
                pair = Pair.of(a, b, body.rotation, body.position, self._tables.corners, judge.sweep(a))
                may_hold = (a.kind == HULL) & a_splits & ~b_splits & (b.radius + b.rounding < a.radius)

                def holds(lanes: Scalar) -> Scalar:
                    inside = lambda _: lanes & self._is_inside(i, pair)  # noqa: E731
                    return when(may_hold & any_lane(lanes), inside, False, hoist=False)

                return judge.meet(
                    state, Meeting(pair, lanes, splits, where(split_b, b.radius, a.radius), holds)
                )

            state, lanes = when((a.kind != GROUP) & (b.kind != GROUP), meet, (state, lanes), hoist=False)
            go_on = splits & any_lane(lanes)
            runs = where(
                split_b,
                np.array([i, go_on, b.first, b.children]),
                np.array([a.first, go_on * a.children, k, 1.0]),
            )
            return state, runs, lanes

        def step(carry: tuple[State, Scalar, Array, Scalar], _: Scalar) -> Any:
            state, top, runs, lanes = carry
            top = wait(state, top, runs, lanes) - 1.0
            state, runs, lanes = when(
                top >= 0.0, lambda _: visit(state, top), (state, runs, lanes), hoist=False
            )
            return (state, top, runs, lanes), None, (top < 0.0) | judge.settled(state)

        return scan(step, (state, 0.0, np.array([own.a, 1.0, own.b, 1.0]), True), FAR)[0][0]

    def _is_inside(self, root: Scalar, pair: Pair) -> Scalar:
        """Whether a line through a point of B leaves A's mesh on both sides: its winding number, twice."""
        point = furthest(pair.b, pair.corners, _RAY, FAR)[0]
        point = pair.a.axes.T @ (pair.rotation.T @ (point - pair.centre)) + pair.a.centre
        set_row(self._crossed, 0, root)

        def visit(carry: tuple[Scalar, Array], _: Scalar) -> Any:
            top, windings = carry
            node = Node.at(self._tables.nodes, row(self._crossed, top))
            start, along = node.axes @ (point - node.centre), node.axes @ _RAY

            def put(top: Scalar, i: Scalar) -> Any:
                set_row(self._crossed, top, node.first + i)
                return top + 1.0, None, False

            passes = any_lane(norm(cross(start, along)) <= node.radius)
            top = scan(put, top, passes * node.children)[0] - 1.0
            ahead = -start[2] / along[2]
            (x, y, _), (wide, high, _) = start + along * ahead, node.half
            share = (y + high) / (2.0 * high + TINY)
            between = abs(x - share * node.apex) <= wide * (1.0 - share)
            crossing = where((node.kind == TRIANGLE) & (share >= 0.0) & between, sign(along[2]), 0.0)
            return (top, windings + crossing * np.array([ahead > 0.0, -(ahead < 0.0)])), None, top < 0.0

        windings = scan(visit, (0.0, np.zeros(2)), FAR)[0][1]
        return windings[0] * windings[1] > 0.0
