"""A reference for the tool itself: its pose, its twist, and the wrench that it exerts."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from armwright.control.setpoint import Setpoint
from armwright.errors import InputError
from armwright.ik.path import PathError, ik_path
from armwright.mechanics.dexterity import moving_coordinates
from armwright.mechanics.kinematics import check_axes
from armwright.robot.robot import Robot, require_robot
from armwright.robot.terms import Axes
from armwright.spatial.poses import pose_matrices
from armwright.trajectory import Trajectory
from armwright.trajectory.trajectory import hold, through
from armwright.values import Array, as_array, as_finite, as_numbers, as_positive

Timed: TypeAlias = ArrayLike | Callable[[Array], ArrayLike]  # a value, or a function from times to rows

_STEP = 5e-3  # s, between the poses that are solved
_LONGEST = 1000.0  # s
_TOLERANCE = 1e-9  # m or rad; a spline's acceleration has about 12 / _STEP² times this error
_AGREEMENT = 0.01  # of a twist that is given beside its pose


class ToolReference:
    """Give it to `simulate`. The joints follow from `q0` by inverse kinematics, and are its `move`.

    `pose`, `twist` and `wrench` are each one value, or a function from an array of times to rows of them.
    A pose is 4 × 4 or a position, and is by default the one at `q0`. A twist moves the frame on from there.
    The wrench is what the frame exerts, at its origin. It is in world axes, or the frame's own if `axes` is
    "local"; a twist is in world axes. `q0` may be a trajectory, to add only a wrench to it.
    """

    def __init__(
        self,
        robot: Robot,
        q0: ArrayLike | Trajectory,
        *,
        pose: Timed | None = None,
        twist: Timed | None = None,
        wrench: Timed | None = None,
        duration: float | None = None,
        frame: str | None = None,
        axes: Axes = "world",
    ) -> None:
        require_robot("ToolReference", robot)
        check_axes(axes)
        self.robot, self.frame, self._wrench, self._axes = robot, robot.model.frame_name(frame), wrench, axes
        if isinstance(q0, Trajectory):
            if pose is not None or twist is not None or duration is not None:
                raise InputError("A trajectory has its own poses, twists and duration. Give only a wrench.")
            if q0.dof != robot.dof or q0.batch_shape:
                raise InputError(f"It takes one trajectory of {robot.dof} joints, not {q0!r}.")
            self.move = q0
        elif duration is None:
            raise InputError("Give the ToolReference a duration.")
        else:
            self.move = self._solved(
                as_array("q0", q0, (robot.dof,)), pose, twist, as_positive("duration", duration)
            )
        self(0.0)  # which checks the wrench

    @property
    def duration(self) -> float:
        """In seconds. After it the frame stands still, and a wrench goes on."""
        return self.move.duration

    def __call__(self, t: ArrayLike) -> Setpoint:
        """The joints' reference, with the wrench in world axes."""
        ref, times = self.move(t), as_numbers("t", t)
        if self._wrench is None:
            return Setpoint(ref.q, ref.qd, ref.qdd)
        wrench = _sampled("wrench", self._wrench, times.ravel(), (6,)).reshape(*times.shape, 2, 3)
        if self._axes == "local":
            wrench = wrench @ self.robot.pose(ref.q, self.frame)[..., :3, :3].swapaxes(-1, -2)
        return Setpoint(ref.q, ref.qd, ref.qdd, wrench=wrench.reshape(*times.shape, 6))

    def __repr__(self) -> str:
        return f"<ToolReference of {self.frame!r}, {self.duration:g} s>"

    def _solved(self, q0: Array, pose: Any, twist: Timed | None, duration: float) -> Trajectory:
        from scipy.interpolate import CubicSpline

        if duration > _LONGEST:
            raise InputError(f"duration is {duration:g} s, and the limit is {_LONGEST:g} s.")
        moves = callable(pose) or twist is not None
        t = np.linspace(0.0, duration, max(math.ceil(duration / _STEP), 3) + 1) if moves else np.zeros(1)
        poses, oriented = self._poses(self.robot.pose(q0, self.frame), pose, t)
        if twist is not None and not callable(pose):
            halfway = _sampled("twist", twist, (t[1:] + t[:-1]) / 2, (6,))
            poses, oriented = _integrated(poses, halfway * t[1]), oriented or bool(halfway[:, 3:].any())
        q = self._joint_path(q0, poses, t, oriented=oriented)
        if not moves:
            return hold(q[0], duration)
        move = through(t, q, CubicSpline(t, q)(t, 1))
        if twist is not None and callable(pose):
            given, own = _sampled("twist", twist, t, (6,)), self.robot.velocity(q, move(t).qd, self.frame)
            gaps = np.abs(given - own)[:, : 6 if oriented else 3].max(axis=1)
            if gaps.max() > _AGREEMENT * np.abs(given).max() + 1e-6:
                raise InputError(
                    f"At t = {t[gaps.argmax()]:g} s the twist is not the pose's rate. Leave it out."
                )
        return move

    def _poses(self, first: Array, pose: Any, t: Array) -> tuple[Array, bool]:
        """One for each time, and whether they say how the frame is turned. A position keeps `first`'s."""
        poses = np.repeat(first[None], len(t), axis=0)
        if pose is None:
            return poses, False
        values = as_finite("pose", pose_matrices(pose(t) if callable(pose) else pose, "pose"))
        if values.shape[-2:] == (4, 4):
            return _sampled("pose", values, t, (4, 4)), True
        poses[:, :3, 3] = _sampled("pose", values, t, (3,))
        return poses, False

    def _joint_path(self, q0: Array, poses: Array, t: Array, *, oriented: bool) -> Array:
        try:
            return ik_path(
                self.robot, poses, q0, frame=self.frame, max_first_step=math.tau, tolerance=_TOLERANCE
            )
        except PathError as error:
            few = len(moving_coordinates(self.robot.model, self.frame)) < 6  # to keep it from turning
            if poses.ndim == 3 and not oriented and few:
                return self._joint_path(q0, poses[:, :3, 3], t, oriented=False)
            raise InputError(
                f"The tool cannot follow its reference at t = {t[error.index]:g} s. {error.reason}"
            ) from None


def _sampled(name: str, value: Timed, t: Array, shape: tuple[int, ...]) -> Array:
    values = as_finite(name, value(t) if callable(value) else value)
    if values.shape not in (shape, (len(t), *shape)):
        raise InputError(f"{name} must have the shape {shape}, or that for each time, not {values.shape}.")
    return np.broadcast_to(values, (len(t), *shape))


def _integrated(poses: Array, steps: Array) -> Array:
    """From the first pose, by a shift and a rotation vector in each step."""
    from scipy.spatial.transform import Rotation

    poses = poses.copy()
    poses[1:, :3, 3] = poses[0, :3, 3] + steps[:, :3].cumsum(axis=0)
    for k, turn in enumerate(Rotation.from_rotvec(steps[:, 3:]).as_matrix()):
        poses[k + 1, :3, :3] = turn @ poses[k, :3, :3]
    return poses
