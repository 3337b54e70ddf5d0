"""The elbow angle, which says where a seven-joint arm is in its self-motion."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError
from armwright.ik.chain import Chain
from armwright.ik.closed_form import joint_axes
from armwright.ik.closed_form.pairs import ROUNDING
from armwright.ik.goal import Goal
from armwright.mechanics.kinematics import body_poses
from armwright.model.model import Model
from armwright.robot.robot import Robot, require_robot
from armwright.spatial import Transform, cross
from armwright.trace import Argument, Scalar, atan2, cos, less, sin, sqrt, where
from armwright.values import Array

_UPRIGHT = 1e-9  # rad; a line this near to the first axis has no plane in common with it


def elbow_angle(robot: Robot, q: ArrayLike, *, frame: str | None = None) -> Array:
    """In rad, by how much the elbow of a seven-joint arm is turned about the line from shoulder to wrist.

    It is 0 in the plane of that line and the first axis, on the side to which that axis points. The shoulder,
    elbow and wrist are the points of the axes 1, 4 and 7 that are nearest to the axes 2, 3 and 6.
    """
    require_robot("elbow_angle", robot)
    angle: Array = robot.kernel(_angle, [Argument("q", (robot.dof,))], frame=frame)(q)
    return angle


def _angle(model: Model, q: Array, frame: str | None) -> Scalar:
    chain = Chain(model, frame)
    arm, x = SevenJoints(chain), q[chain.joints]
    _, up, side = arm.directions(chain.pose(x))
    elbow = arm.elbow_at(x)[0]
    return atan2(side @ elbow, up @ elbow)


class SevenJoints:
    """The joints' axes, and the shoulder, elbow and wrist, in the world at x = 0."""

    def __init__(self, chain: Chain) -> None:
        self.chain, axes = chain, joint_axes(chain)
        if len(axes) != 7 or any(axis.prismatic for axis in axes):
            raise InputError(
                f"An elbow angle needs seven independent turning joints that move {chain.frame!r}. "
                "For another arm, name the spare joints with hold."
            )
        self.axes = axes
        self.shoulder, self.elbow, self.wrist = (
            axes[i].nearest_to(axes[j]) if axes[i].tilt(axes[j]) > ROUNDING else axes[i].point
            for i, j in ((0, 1), (3, 2), (6, 5))
        )
        if np.linalg.norm(self.elbow - self.shoulder) < ROUNDING * chain.size:
            raise InputError("This arm has no elbow angle, as its fourth joint is at the shoulder.")

    def directions(self, pose: Transform) -> tuple[Array, Array, Array]:
        """From shoulder to wrist; and across that line, to the elbow at the angles 0 and π/2."""
        home, first = self.chain.pose(np.zeros(7)), self.axes[0]
        line = pose.apply(home.inverse().apply(self.wrist)) - self.shoulder
        line = line * (1.0 / sqrt(line @ line + 1e-300))
        side = cross(line, first.direction)
        side = where(less(side @ side, _UPRIGHT**2), cross(line, first.normal()), side)
        side = side * (1.0 / sqrt(side @ side + 1e-300))
        return line, cross(side, line), side

    def elbow_at(self, x: Array) -> tuple[Array, Array]:
        """The vector from shoulder to elbow, and its Jacobian."""
        chain = self.chain
        home, poses = (body_poses(chain.model, chain.merged(at)) for at in (np.zeros(7), x))
        elbow = poses[chain.indices[2]].apply(home[chain.indices[2]].inverse().apply(self.elbow))
        columns = [np.zeros(3)] * 7
        for i, body, axis in zip(chain.indices[:3], chain.bodies, self.axes, strict=False):
            columns[axis.joint] = body.multiplier * cross(
                poses[i].rotation[:, 2], elbow - poses[i].translation
            )
        return elbow - self.shoulder, np.array(columns).T


@dataclass(frozen=True)
class ElbowGoal(Goal):
    """A pose and an elbow angle, whose error is a seventh row."""

    angle: Scalar = 0.0

    @cached_property
    def arm(self) -> SevenJoints:
        return SevenJoints(self.chain)

    @property
    def plane(self) -> Transform:
        """At the shoulder, with x towards the wrist, and the elbow wanted where y > 0 and z = 0."""
        assert self.rotation is not None
        line, up, side = self.arm.directions(Transform(self.rotation, self.position))
        towards = up * cos(self.angle) + side * sin(self.angle)
        return Transform(np.column_stack([line, towards, cross(line, towards)]), self.arm.shoulder)

    @property
    def weights(self) -> Array:
        return np.append(self.settings.weights, 1.0)

    def linearised(self, x: Array) -> tuple[Array, Array]:
        """The seventh error is the elbow's distance from its half-plane, in lengths of the upper arm.

        Unlike the angle, that stays well defined where the arm is straight.
        """
        error, jacobian = super().linearised(x)
        across = self.plane.rotation.T[1:] / np.linalg.norm(self.arm.elbow - self.arm.shoulder)
        (y, z), (dy, dz) = (across @ part for part in self.arm.elbow_at(x))
        behind, radius = less(y, 0.0), sqrt(y * y + z * z + 1e-300) * where(less(z, 0.0), -1.0, 1.0)
        gap, slope = where(behind, radius, z), where(behind, (y * dy + z * dz) / radius, dz)
        return np.append(error, -gap), np.vstack([jacobian, slope])
