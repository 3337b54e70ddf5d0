"""The narrowest gaps of a `Cover`, with their derivatives, in traced code."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from armwright.mechanics.joints import to_coordinates
from armwright.mechanics.kinematics import body_poses
from armwright.model.model import WORLD, Model
from armwright.spatial import cross
from armwright.trace import (
    Scalar,
    clip,
    is_present,
    length,
    less,
    less_equal,
    local_table,
    maximum,
    row,
    scan,
    set_row,
    sqrt,
    when,
    where,
)
from armwright.trace.derivatives import jvp
from armwright.values import Array

Carry = TypeVar("Carry")

MOST_BLOCKS = 2048
_BLOCKS_A_SPHERE = 3  # a sphere can rest on three things
_SPHERES_A_SPHERE = 2
# What every gap keeps beyond its margin, for errors of the model and of the step, as a share of the reach.
BUFFER, NEIGHBOURS_BUFFER = 0.005, 0.002  # near neighbours have short levers
NOT_COMPARED = -1e9  # m, as the gap that a pair must keep
_TINY = 1e-18  # m²


class Cover(NamedTuple):
    """Tables for traced code. Parts are numbered as in the `Geometry`, and one more stands for the scene."""

    spheres: Any  # rows of: the centre in its body's frame (3), radius, body (0 is the world), part
    # For each moving part, a row of: a sphere round its spheres, as above; the first of them; their count;
    # and how many of all spheres, from the first, they may meet.
    groups: Any
    blocks: Any  # rows of: centre (3), axes (9), half sides (3), rounding, 1 for a cylinder, part
    kept: Any  # the gap to keep, from a square matrix by the moving part and the other
    pairs: Any  # of near neighbours, which `kept` leaves out; rows of: two spheres' numbers, the gap to keep
    reach: Any  # m

    @property
    def most_gaps(self) -> int:
        """That `for_each_gap` can come to."""
        return (_BLOCKS_A_SPHERE + _SPHERES_A_SPHERE) * len(self.spheres) + len(self.pairs)


class Gap(NamedTuple):
    """h, beyond what must be kept. ḣ = jacobian · qd, and ḧ >= jacobian · qdd + drift."""

    distance: Scalar  # m
    jacobian: Array
    drift: Scalar  # m/s²
    buffer: Scalar  # m; the shapes keep their margin down to h = -buffer


class _Ball(NamedTuple):
    """In the world."""

    centre: Array
    travel: Array  # its velocity, times the lookahead
    drift: Array  # its acceleration at qdd = 0
    radius: Scalar
    body: Scalar
    part: Scalar

    @staticmethod
    def of(numbers: Array) -> _Ball:
        return _Ball(numbers[:3], numbers[3:6], numbers[6:9], *numbers[9:])


class _Contact(NamedTuple):
    """The normal is scale · way. Scaling comes last, so that no work waits for its root and division."""

    distance: Scalar
    way: Array  # from the other to the sphere
    scale: Scalar
    other: _Ball

    def ahead_of(self, ball: _Ball) -> Scalar:
        """h + lookahead · ḣ."""
        return self.distance + self.scale * (self.way @ (ball.travel - self.other.travel))


class _Others(NamedTuple):
    """The spheres or the blocks, as what a sphere may meet."""

    contact: Callable[[_Ball, Scalar], _Contact]  # with the one of that number
    # Sooner found: at most the square of the distance from the ball's centre to the core of that other.
    rough: Callable[[_Ball, Scalar], tuple[Scalar, _Ball]]
    number: Callable[[Array], Scalar]  # of those that a group may meet, which come first
    room: int  # the most that there can be
    taken: int  # gaps, for each sphere


def for_each_gap(
    model: Model,
    cover: Cover,
    q: Array,
    use: Callable[[Carry, Gap], Carry],
    carry: Carry,
    within: Scalar,
    qd: Array | None = None,
    lookahead: Scalar = 0.0,
) -> Carry:
    """Runs `carry = use(carry, gap)` on each sphere's few most urgent gaps.

    Those are the least in h + lookahead · ḣ, where that is below `within` (m).
    """
    arm = _Arm(model, cover, q, np.zeros(model.dof) if qd is None else qd, lookahead)

    def of_group(carry: Carry, group: Scalar) -> Carry:
        for others in arm.others:
            carry = arm.gaps_of_group(group, others, within, use, carry)
        return carry

    carry = _fold(lambda carry, i: arm.gap_of_pair(i, within, use, carry), carry, len(cover.pairs))
    return _fold(of_group, carry, len(cover.groups))


def buffer_used(model: Model, cover: Cover, q: Array) -> Scalar:
    """The largest share of its buffer that any gap has lost: 0 if all are kept. Below 1, the arm is free."""
    return for_each_gap(
        model, cover, q, lambda most, gap: maximum(most, -gap.distance / gap.buffer), 0.0, 0.0
    )


class _Arm:
    """The cover at one state."""

    def __init__(self, model: Model, cover: Cover, q: Array, qd: Array, lookahead: Scalar) -> None:
        def frames(q: Array) -> Array:
            return np.array([pose.matrix()[:3] for pose in body_poses(model, q).values()])

        def rates(q: Array) -> Array:
            return jvp(frames, [q], [qd])

        self._model, self._cover, poses = model, cover, frames(q)
        parts = [poses, rates(q) * lookahead, jvp(rates, [q], [qd])] if is_present(qd).any() else [poses]
        self._motions = np.stack(parts, axis=1)  # by body: what takes a point to its place, travel and drift
        self._twists = np.array(
            [
                [*T[:, 2], 0.0, 0.0, 0.0] if body.prismatic else [*cross(T[:, 3], T[:, 2]), *T[:, 2]]
                for body, T in zip(model.bodies, poses[1:], strict=True)
            ]
        )
        joints = range(len(model.bodies))
        self._moved_by = np.array([np.isin(joints, model.chain(i)) for i in (WORLD, *joints)], dtype=float)

        balls = self._balls = local_table(len(cover.spheres), 12, cleared=False)
        _fold(lambda _, i: set_row(balls, i, self._placed(row(cover.spheres, i))), None, len(balls))
        self.others = (
            _Others(
                lambda x, i: _to_ball(x, self._ball(i)),
                lambda x, i: (_square(x.centre - (other := self._ball(i)).centre), other),
                lambda x: x[-1],
                len(balls),
                _SPHERES_A_SPHERE,
            ),
            _Others(
                lambda x, i: _to_block(x, row(cover.blocks, i)),
                lambda x, i: _to_box(x, row(cover.blocks, i)),
                lambda _: length(cover.blocks),
                MOST_BLOCKS,
                _BLOCKS_A_SPHERE,
            ),
        )

    def gaps_of_group(
        self, group: Scalar, others: _Others, within: Scalar, use: Callable[[Carry, Gap], Carry], carry: Carry
    ) -> Carry:
        """The sphere round the group finds what is near, and its own spheres are set against that alone."""
        *sphere, first, count, _ = row(self._cover.groups, group)
        whole, near = _Ball.of(self._placed(np.array(sphere))), local_table(others.room, 2, cleared=False)
        stray = _fold(
            lambda most, i: maximum(most, _square(self._ball(first + i).travel - whole.travel)), 0.0, count
        )
        columns, wider = math.isqrt(len(self._cover.kept)), within + sqrt(stray)

        def kept(other: _Ball) -> Scalar:
            return row(self._cover.kept, whole.part * columns + other.part)

        def contact_with(ball: _Ball, i: Scalar) -> _Contact:
            found = others.contact(ball, i)
            return found._replace(distance=found.distance - kept(found.other))

        def listed(found: Scalar, i: Scalar) -> Scalar:
            """Keeps its number, and how near to its core a sphere of the group must come to be urgent."""
            square, other = others.rough(whole, i)
            room = wider + sqrt(_square(whole.travel - other.travel)) + other.radius + kept(other)
            set_row(near, found, [i, room])
            return found + less_equal(square, maximum(room + whole.radius, 0.0) ** 2)

        def of_sphere(carry: Carry, i: Scalar) -> Carry:
            ball = self._ball(first + i)

            def ranked(best: Array, k: Scalar) -> Array:
                index, room = row(near, k)

                def inserted(best: Array) -> Array:
                    return _inserted(best, np.array([contact_with(ball, index).ahead_of(ball), index]))

                is_near = less_equal(others.rough(ball, index)[0], (room + ball.radius) ** 2)
                return when(is_near, inserted, best, hoist=False)

            def used(carry: Carry, k: Scalar) -> Carry:
                return use(carry, self._gap(ball, contact_with(ball, row(best[:, 1], k)), BUFFER))

            best = _fold(ranked, np.array([[within, 0.0]] * others.taken), nearby)
            return _fold(used, carry, sum(where(less(best[:, 0], within), 1.0, 0.0)))

        nearby = _fold(listed, 0.0, others.number(row(self._cover.groups, group)))
        return _fold(of_sphere, carry, where(less(0.0, nearby), count, 0.0))

    def gap_of_pair(
        self, pair: Scalar, within: Scalar, use: Callable[[Carry, Gap], Carry], carry: Carry
    ) -> Carry:
        first, second, kept = row(self._cover.pairs, pair)
        ball = self._ball(first)
        contact = _to_ball(ball, self._ball(second))
        contact = contact._replace(distance=contact.distance - kept)
        is_near = less(contact.ahead_of(ball), within)
        return when(
            is_near, lambda carry: use(carry, self._gap(ball, contact, NEIGHBOURS_BUFFER)), carry, hoist=False
        )

    def _ball(self, index: Scalar) -> _Ball:
        return _Ball.of(row(self._balls, index))

    def _placed(self, sphere: Array) -> Array:
        motion = (row(self._motions, sphere[4]) @ np.append(sphere[:3], 1.0)).ravel()
        return np.concatenate([motion, np.zeros(9 - len(motion)), sphere[3:]])

    def _gap(self, ball: _Ball, contact: _Contact, buffer: float) -> Gap:
        """ḣ is the power of the wrench (n, c × n) on one body, less that on the other."""
        _, n, scale, other = contact
        signs = row(self._moved_by, ball.body) - row(self._moved_by, other.body)
        rates = signs * (self._twists @ np.concatenate([n, cross(ball.centre, n)]))
        jacobian, drift = to_coordinates(self._model, list(rates)), n @ (ball.drift - other.drift)
        return Gap(contact.distance, scale * jacobian, scale * drift, buffer * self._cover.reach)


def _to_ball(ball: _Ball, other: _Ball) -> _Contact:
    apart = ball.centre - other.centre
    distance = sqrt(_square(apart) + _TINY)
    return _Contact(distance - ball.radius - other.radius, apart, 1.0 / distance, other)


def _in_block(ball: _Ball, block: Array) -> tuple[Array, Array, _Ball]:
    """In its axes: the ball's centre, and the way there from the block's box; and the block's rounding."""
    point, half = block[3:12].reshape(3, 3) @ (ball.centre - block[:3]), block[12:15]
    fixed = _Ball(block[:3], np.zeros(3), np.zeros(3), block[15], 0.0, block[17])
    return point, point - clip(point, -half, half), fixed


def _to_box(ball: _Ball, block: Array) -> tuple[Scalar, _Ball]:
    _, away, fixed = _in_block(ball, block)
    return _square(away), fixed


def _to_block(ball: _Ball, block: Array) -> _Contact:
    axes, half, is_round = block[3:12].reshape(3, 3), block[12:15], block[16]
    point, away, fixed = _in_block(ball, block)

    def from_cylinder(away: Array) -> Array:
        beyond = maximum(1.0 - half[0] / sqrt(_square(point[:2]) + _TINY), 0.0)
        return np.array([*point[:2] * beyond, away[2]])

    def from_inside(_: object) -> tuple[Scalar, Array, Scalar]:
        """The way out is by the nearest face. A cylinder's side stands for both of x and y."""
        radial = sqrt(_square(point[:2]) + _TINY)
        beyond = where(is_round, np.array([radial, radial, abs(point[2])]), abs(point)) - half
        deepest = maximum(maximum(beyond[0], beyond[1]), beyond[2])
        way = where(less(beyond, deepest), 0.0, point + math.sqrt(_TINY))
        return deepest, way, 1.0 / sqrt(_square(way))

    away = when(is_round, from_cylinder, away, hoist=False)
    distance = sqrt(_square(away) + _TINY)
    outside = distance, away, 1.0 / distance
    distance, way, scale = when(less(_square(away), _TINY), from_inside, outside, hoist=False)
    return _Contact(distance - fixed.radius - ball.radius, way @ axes, scale, fixed)


def _inserted(best: Array, new: Array) -> Array:
    """Rows in the order of their first numbers, with one more among them and without the last."""
    rows = []
    for old in best:
        earlier = less(new[0], old[0])
        rows.append(where(earlier, new, old))
        new = where(earlier, old, new)
    return np.array(rows)


def _fold(step: Callable[[Carry, Scalar], Carry], carry: Carry, count: Scalar) -> Carry:
    return scan(lambda carry, i: (step(carry, i), None, False), carry, count)[0]


def _square(vector: Array) -> Scalar:
    return vector @ vector
