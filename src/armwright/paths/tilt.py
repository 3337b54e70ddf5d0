"""A cone that an axis of the tool must stay in, and the proof that it does along a curve.

With u the axis and d the cone's, the depth g = sin θ (u·d) - cos θ |u × d| is the sine of the angle to spare.
It is concave in u, and changes no faster than u. Along a curve |u″| ≤ M = (Σ |q′|)² + Σ |q″|, so u keeps
within M x (h - x) / 2 of its chord over a step h. If h = √(2 g / M) and the far end is inside, all of it is.
"""

from __future__ import annotations

import functools
import reprlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends import Compiled
from armwright.collision.convex import norm
from armwright.collision.placing import JOINT_WIDTH, Linkage, body_poses, joint_table, linkage_of
from armwright.errors import InputError
from armwright.model.model import WORLD
from armwright.robot.robot import Robot
from armwright.spatial import cross
from armwright.trace import Argument, Scalar, clip, less, maximum, minimum, row, scan, sqrt, where
from armwright.trace.ldl import factorise
from armwright.values import Array, as_array, as_positive

INSIDE = 2.0  # in place of the share of a curve at which it leaves
NUMBERS = Argument("cone", (8,))  # the axis in its body's frame, the direction, sin θ and cos θ
_ROUNDING = 2e-6  # rad; the joints' table is in float32
_MOST_STEPS = 100_000
_INNER = 0.3  # the share of the cone into which points are pulled, so that edges between them have room
_PULLS, _DAMPING = 3, 0.02


@dataclass(frozen=True, eq=False)
class Tilt:
    """Keeps an `axis` of the tip, or of `frame`, within `angle` (rad) of a `direction` in the world.

    The default direction is up, against gravity. The default axis is the one that starts that way.
    """

    angle: float
    axis: ArrayLike | None = None
    direction: ArrayLike | None = None
    frame: str | None = None


@dataclass(frozen=True, eq=False)
class Cone:
    """A `Tilt` of one robot. Its vectors are of unit length."""

    robot: Robot
    angle: float
    axis: Array
    direction: Array
    frame: str

    @staticmethod
    def of(robot: Robot, tilt: Tilt | float, start: Array) -> Cone:
        own = tilt if isinstance(tilt, Tilt) else Tilt(tilt)
        if (angle := as_positive("The tilt's angle", own.angle)) > np.pi / 2:
            raise InputError(f"The tilt's angle is in radians, and at most π/2, not {angle:g}.")
        up = -robot.gravity if robot.gravity.any() else [0.0, 0.0, 1.0]
        direction = _unit("direction", up if own.direction is None else own.direction)
        frame = robot.model.frame_name(own.frame)
        axis = direction @ robot.pose(start, frame)[:3, :3] if own.axis is None else _unit("axis", own.axis)
        return Cone(robot, angle, axis, direction, frame)

    @property
    def tilt(self) -> Tilt:
        """The same from any start."""
        return Tilt(self.angle, self.axis, self.direction, self.frame)

    @property
    def body(self) -> int:
        return self.robot.model.frames[self.frame].body

    @functools.cached_property
    def numbers(self) -> Array:
        axis, angle = self.robot.model.frames[self.frame].placement.rotation @ self.axis, self.angle
        return np.concatenate([axis, self.direction, [np.sin(angle), np.cos(angle)]])

    def angles(self, q: Array) -> Array:
        """The tilt at each position."""
        cosines = self.robot.pose(q, self.frame)[..., :3, :3] @ self.axis @ self.direction
        return np.asarray(np.arccos(cosines.clip(-1.0, 1.0)))

    def excess(self, angle: float) -> str:
        return f"tilted by {np.degrees(angle):.3g}°, and may be by {np.degrees(self.angle):.3g}°"

    def narrowed(self, by: float) -> Cone:
        return replace(self, angle=self.angle - by)

    def departures(self, pieces: Array, slack: float = 0.0) -> Array:
        """For pieces in rising powers of a share from 0 to 1: where the proof of each fails, or `INSIDE`.

        It covers all that is within `slack` of them in each joint.
        """
        linkage, joints = self.robot.cached(_joints)
        kernel = departure_kernel(*pieces.shape[1:], linkage, self.body)
        return np.asarray(kernel(pieces, slack, self.numbers, joints))

    def holds_edges(self, edges: Array, slack: float = 0.0) -> Array:
        """For pairs of positions, whether the straight way between them is proved to keep within it."""
        a, b = edges.swapaxes(0, 1)
        return self.departures(np.stack([a, b - a, 0.0 * a], axis=1), slack) == INSIDE


def _unit(name: str, value: ArrayLike) -> Array:
    vector = as_array(f"The tilt's {name}", value, (3,))
    if not vector.any():
        raise InputError(f"The tilt's {name} must have a length, not be {reprlib.repr(value)}.")
    return vector / np.linalg.norm(vector)


def _joints(robot: Robot) -> tuple[Linkage, Array]:
    return linkage_of(robot.model), joint_table(robot.model, np.zeros(3), np.ones(len(robot.model.bodies)))


@functools.cache
def departure_kernel(order: int, dof: int, linkage: Linkage, body: int) -> Compiled:
    arguments = [Argument("piece", (order, dof)), Argument("slack", ()), NUMBERS]
    arguments.append(Argument.float32_table("joints", JOINT_WIDTH))
    return Compiled(_departure, None, arguments, linkage=linkage, body=body)


def _turning(linkage: Linkage, joints: Any, body: int) -> list[tuple[int, int, Scalar]]:
    """The revolute joints that carry a body: the body, coordinate and multiplier of each."""
    found = []
    while body != WORLD:
        parent, coordinate, slides = linkage[body]
        found += [] if slides else [(body, coordinate, row(joints, body)[-3])]
        body = parent
    return found


def _departure(
    _: None, piece: Array, slack: Scalar, cone: Array, joints: Any, *, linkage: Linkage, body: int
) -> Scalar:
    weights, powers = np.zeros(piece.shape[1], object), np.arange(len(piece), dtype=float)
    for _body, coordinate, multiplier in _turning(linkage, joints, body):
        weights[coordinate] += abs(multiplier)
    sizes = abs(piece) @ weights
    bend = (powers @ sizes) ** 2 + (powers * (powers - 1.0)) @ sizes + 1e-30

    def step(carry: tuple[Scalar, Scalar], _: Scalar) -> Any:
        share = carry[0]
        q = functools.reduce(lambda total, term: total * share + term, piece[::-1])
        u = list(body_poses(linkage, joints, q, np.zeros(len(q))))[body + 1].rotation @ cone[:3]
        depth = cone[6] * (u @ cone[3:6]) - cone[7] * norm(cross(u, cone[3:6]))
        depth = depth - slack * weights.sum() - _ROUNDING
        inside, last = depth > 0.0, share >= 1.0
        further = minimum(share + sqrt(2.0 * maximum(depth, 0.0) / bend), 1.0)
        return (further, where(inside & last, INSIDE, share)), None, last | ~inside

    return scan(step, (0.0, 0.0), _MOST_STEPS)[0][1]


def pulled_inside(linkage: Linkage, joints: Any, body: int, cone: Array, box: Array, q: Array) -> Array:
    """A position near `q`, within the `box`, at which the axis is well inside. By damped least squares."""
    direction, movable = cone[3:6], where(less(box[0], box[1]), 1.0, 0.0)

    def pull(q: Array, _: Scalar) -> Any:
        bodies = list(body_poses(linkage, joints, q, np.zeros(len(q))))
        u, jacobian = bodies[body + 1].rotation @ cone[:3], np.zeros((3, len(q)), object)
        for i, k, multiplier in _turning(linkage, joints, body):
            jacobian[:, k] += cross(bodies[i + 1].rotation[:, 2], u) * (multiplier * movable[k])
        share = maximum(1.0 - _INNER * cone[6] / (norm(direction - u) + 1e-12), 0.0)
        way = (direction - u * (u @ direction)) * share
        damped = factorise(jacobian @ jacobian.T + _DAMPING * np.eye(3), np.zeros(3))
        return clip(q + jacobian.T @ damped.solve(way), *box), None, share < 0.5

    return np.asarray(scan(pull, q, _PULLS)[0])
