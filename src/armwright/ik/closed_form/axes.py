"""Joint axes as lines in the world at q = 0, and the one-angle problems that closed forms reduce to.

The pose at x is e^(ξ₁ x₁) ··· e^(ξₙ xₙ) T(0), each factor being a turn about one of these fixed lines.
Where a problem has no solution, the nearest miss comes back, and forward kinematics rejects it later.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from armwright.spatial import Transform, cross, skew, snap
from armwright.trace import Scalar, atan2, cos, less, logical_or, maximum, sin, sqrt, where
from armwright.values import Array

_FREE = 1e-7  # m or rad; with a lever this short, every angle is a solution
_NEARLY_FREE = 1e-3  # with one this short, rounding may swing the angle past a limit
_TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Turn:
    """An angle with its cosine and sine, which the next step can use without waiting for an arctangent."""

    angle: Scalar
    cos: Scalar
    sin: Scalar

    def __neg__(self) -> Turn:
        return Turn(-self.angle, self.cos, -self.sin)

    def unless(self, condition: Scalar, other: Turn) -> Turn:
        pairs = (other.angle, self.angle), (other.cos, self.cos), (other.sin, self.sin)
        return Turn(*(where(condition, *pair) for pair in pairs))


@dataclass(frozen=True, eq=False)
class JointAxis:
    direction: Array  # of unit length
    point: Array
    joint: int  # the index in the chain
    prismatic: bool = False

    def rotation(self, turn: Turn) -> Array:
        along = snap(np.outer(self.direction, self.direction))
        return along + turn.cos * (np.eye(3) - along) + turn.sin * skew(self.direction)

    def motion(self, turn: Turn) -> Transform:
        rotation = self.rotation(turn)
        return Transform(rotation, self.point - rotation @ self.point)

    def turned(self, point: Array, turn: Turn) -> Array:
        return self.point + self.rotation(turn) @ (point - self.point)

    def across(self, vector: Array) -> Array:
        """The part of a vector that is perpendicular to the axis."""
        return vector - self.direction * (self.direction @ vector)

    def normal(self) -> Array:
        """Some unit vector that is perpendicular to the axis."""
        vector = self.across(np.eye(3)[np.argmin(np.abs(self.direction))])
        return vector / np.linalg.norm(vector)

    def distance(self, point: Array) -> float:
        return float(np.linalg.norm(self.across(point - self.point)))

    def tilt(self, other: JointAxis) -> float:
        """The sine of the angle between the two."""
        return float(np.linalg.norm(cross(self.direction, other.direction)))

    def nearest_to(self, other: JointAxis) -> Array:
        """The point of this axis that is nearest to another, which is not parallel to it."""
        slant = other.across(self.direction)
        return self.point + self.direction * (slant @ (other.point - self.point)) / (slant @ slant)


class Angles:
    """One branch's joint positions, as they are solved for. A joint left free keeps its `start`."""

    def __init__(self, start: Array) -> None:
        self.start, self.x = start, list(start)
        self.singular: Scalar = False  # whether a joint is free, or nearly so
        self._turns: dict[int, Turn] = {}

    def __getitem__(self, axis: JointAxis) -> Turn:
        return self._turns[axis.joint]

    def __setitem__(self, axis: JointAxis, turn: Turn) -> None:
        self._turns[axis.joint], self.x[axis.joint] = turn, turn.angle

    def undone(self, axes: Sequence[JointAxis], vector: Array) -> Array:
        """The vector that these joints, from base to tip, turn into this one."""
        for axis in axes:
            vector = axis.rotation(-self[axis]) @ vector
        return vector

    def _choose(self, axis: JointAxis, x: Scalar, y: Scalar, squared_lever: Scalar) -> None:
        """The angle of (x, y), unless it is too ill-defined to matter."""
        start, inverse = self.start[axis.joint], 1.0 / sqrt(x * x + y * y + _TINY)
        solved = Turn(atan2(y, x), x * inverse, y * inverse)
        self[axis] = solved.unless(less(squared_lever, _FREE**2), Turn(start, cos(start), sin(start)))
        self.singular = logical_or(self.singular, less(squared_lever, _NEARLY_FREE**2))

    def align(self, axis: JointAxis, vector: Array, wanted: Array) -> None:
        """Turn `vector` towards `wanted`."""
        vector, wanted = axis.across(vector), axis.across(wanted)
        self._choose(axis, vector @ wanted, axis.direction @ cross(vector, wanted), wanted @ wanted)

    def intersect(
        self, axis: JointAxis, a: Scalar, b: Scalar, c: Scalar, sign: Scalar, gap: Scalar | None = None
    ) -> None:
        """Solve a cos θ + b sin θ = c. `gap` is a² + b² - c², from a caller who has it more exactly."""
        square = a * a + b * b
        root = sign * sqrt(maximum(square - c * c if gap is None else gap, 0.0))
        self._choose(axis, a * c - b * root, b * c + a * root, square)

    def project(
        self,
        axis: JointAxis,
        vector: Array,
        onto: Array,
        value: Scalar,
        sign: Scalar,
        gap: Scalar | None = None,
    ) -> None:
        """Turn `vector` until its product with `onto` is `value`; `sign` picks one of the two ways."""
        a, b = onto @ axis.across(vector), onto @ cross(axis.direction, vector)
        self.intersect(axis, a, b, value - (onto @ axis.direction) * (axis.direction @ vector), sign, gap)

    def space(
        self, axis: JointAxis, vector: Array, other: Array, squared_distance: Scalar, sign: Scalar
    ) -> None:
        """Turn `vector` until it is that far from `other`."""
        self.project(axis, vector, other, 0.5 * (vector @ vector + other @ other - squared_distance), sign)

    def swing(self, outer: JointAxis, inner: JointAxis, vector: Array, wanted: Array, sign: Scalar) -> None:
        """Turn `inner` so that `outer` can then take `vector` to `wanted`, which is as long."""
        u, k = outer.direction, inner.direction
        height, twist, share = u @ wanted, float(u @ k), k @ vector
        lever = outer.across(wanted)
        # This form of the gap does not cancel when `wanted` is along the outer axis, as at a straight wrist.
        gap = (1.0 - twist**2) * (lever @ lever) - (share - twist * height) ** 2
        self.project(inner, vector, u, height, sign, gap)


@dataclass(frozen=True)
class Family:
    """`solve(angles, wanted, signs)` fills in the branch that some signs, each 1 or -1, pick.

    For a pose, `wanted` is the motion T T(0)⁻¹. For a position, it is that position.
    """

    choices: int  # the number of signs
    solve: Callable[[Angles, Any, Sequence[Scalar]], None]
