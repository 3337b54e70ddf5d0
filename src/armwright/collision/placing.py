"""Each body's pose, and its twist along a stretch of path, from a table of the joints' numbers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from armwright.model.model import Model
from armwright.spatial import cross, rotation_z
from armwright.trace import Scalar, local_table, maximum, row, set_row
from armwright.values import Array

JOINT_WIDTH = 15
# For each body: its parent, its coordinate, and whether it slides. Robots that are alike in this share code.
Linkage = tuple[tuple[int, int, bool], ...]


def linkage_of(model: Model) -> Linkage:
    return tuple((body.parent, body.coordinate, body.prismatic) for body in model.bodies)


def joint_table(model: Model, origin: Array, travels: Array) -> Array:
    """A row for each body. `travels` are how far from 0 the levers allow each to slide."""
    rows = [
        [
            *body.placement.rotation.flat,
            *(body.placement.translation - origin * (body.parent < 0)),
            *(body.multiplier, body.offset, 1 / travel),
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
        turn, shift = x[12:].reshape(2, 3) if len(x) > 12 else np.zeros((2, 3))
        return Placed(x[:9].reshape(3, 3), x[9:12], turn, shift)

    def write(self, table: Any, index: Scalar) -> None:
        set_row(table, index, np.concatenate(self, axis=None)[: table.shape[1]])

    def apply(self, point: Array) -> Array:
        return self.rotation @ point + self.position

    def seen_from(self, other: Placed) -> Placed:
        back, apart = other.rotation.T, self.position - other.position
        shift = self.shift - other.shift - cross(other.turn, apart)
        return Placed(back @ self.rotation, back @ apart, back @ (self.turn - other.turn), back @ shift)

    def shift_of(self, point: Array) -> Array:
        return self.shift + cross(self.turn, self.rotation @ point)


def place_bodies(
    linkage: Linkage, joints: Any, q: Array, step: Array | None = None, stray: Scalar = 0.0
) -> tuple[Any, Scalar]:
    """A table of `body_poses`, with a spare row; and how many times its travel any slide may go, at least 1.

    No joint is further than `stray` from the line q ± step.
    """
    table = local_table(len(linkage) + 2, 12 if step is None else 18, cleared=False)
    step, stretch = np.zeros(len(q)) if step is None else step, 1.0
    for i, body in enumerate(body_poses(linkage, joints, q, step)):
        body.write(table, i)
    for i, (_, k, slides) in enumerate(linkage):
        if slides:
            multiplier, offset, per_travel = row(joints, i)[-3:]
            furthest = abs(multiplier * q[k] + offset) + abs(multiplier) * (abs(step[k]) + stray)
            stretch = maximum(stretch, furthest * per_travel)
    return table, stretch


def body_poses(linkage: Linkage, joints: Any, q: Array, step: Array) -> Iterator[Placed]:
    """Of the world and then of each body, for the positions q ± step."""
    bodies = [Placed(np.eye(3), *np.zeros((3, 3)))]
    yield bodies[0]
    for i, (parent, coordinate, slides) in enumerate(linkage):
        *numbers, multiplier, offset, _ = row(joints, i)
        value, rate = multiplier * q[coordinate] + offset, multiplier * step[coordinate]
        inner = bodies[parent + 1]
        fixed = inner.rotation @ np.reshape(numbers[:9], (3, 3))
        axis, arm = fixed[:, 2], inner.rotation @ numbers[9:] + fixed[:, 2] * (value if slides else 0.0)
        position, shift = inner.position + arm, inner.shift + cross(inner.turn, arm)
        if slides:
            bodies.append(Placed(fixed, position, inner.turn, shift + axis * rate))
        else:
            bodies.append(Placed(fixed @ rotation_z(value), position, inner.turn + axis * rate, shift))
        yield bodies[-1]
