"""Straight lines, arcs and smooth curves of the tool, through path IK."""

import warnings
from collections.abc import Callable
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import ArmwrightWarning, InputError
from armwright.ik.inputs import PoseLike
from armwright.ik.path import PathError, ik_path
from armwright.robot.robot import Robot, require_robot
from armwright.trajectory import curves
from armwright.trajectory.curves import Curve
from armwright.trajectory.limits import WITHOUT_JERK, InfeasibleError, LimitOptions, MotionLimits, shown
from armwright.trajectory.optimal.timing import fastest
from armwright.trajectory.polynomials import subdivide
from armwright.trajectory.shortest import verified
from armwright.trajectory.trajectory import Trajectory, hold, through
from armwright.values import Array, as_array, as_positive

_POSITION_ERROR, _ROTATION_ERROR = 5e-7, 5e-6  # m and rad, between the poses that IK solved
_IK_TOLERANCE = 1e-8
_NOISE = 1e-7  # rad or m; a joint that moves less is held, lest its dry friction chatter
_FIRST_STEP = 0.01  # m or rad between two poses, before any refinement
_LARGEST_STEP = 0.1  # rad or m of a joint between two poses
_FINEST = 1e-7  # of the curve; a step that still fails at this length is a true failure
_RANK_FLOOR = 1e-4  # a smaller singular value comes from a file's rounded angles
_MOST_POSES = 200_000
_STRAINED = 8.0  # joints that move this many times more for each millimetre than usual are near a singularity


def line(
    robot: Robot,
    q0: ArrayLike,
    target: PoseLike,
    duration: float | None = None,
    *,
    speed: float | None = None,
    frame: str | None = None,
    **limits: Unpack[LimitOptions],
) -> Trajectory:
    """Move the tip, or `frame`, straight from where `q0` has it to `target`, from rest to rest.

    To a 4 × 4 pose, the tool turns evenly about one axis. To a position, it keeps its orientation, unless
    the tool has too few freedoms for that. The timing is the fastest within the limits, and within `speed`
    (m/s) if given. With a `duration` it is a quintic, and is refused if it breaks the limits.
    """
    return _move(robot, q0, curves.line, [target], duration, speed, frame, limits)


def arc(
    robot: Robot,
    q0: ArrayLike,
    via: PoseLike,
    target: PoseLike,
    duration: float | None = None,
    *,
    speed: float | None = None,
    frame: str | None = None,
    **limits: Unpack[LimitOptions],
) -> Trajectory:
    """As `line`, along the circle through the position `via`."""
    return _move(robot, q0, curves.arc, [via, target], duration, speed, frame, limits)


def tool_spline(
    robot: Robot,
    q0: ArrayLike,
    targets: PoseLike,
    duration: float | None = None,
    *,
    speed: float | None = None,
    frame: str | None = None,
    **limits: Unpack[LimitOptions],
) -> Trajectory:
    """As `line`, along a smooth curve through several poses or positions, without stopping at them."""
    return _move(robot, q0, curves.smooth, targets, duration, speed, frame, limits)


def _move(
    robot: Robot,
    q0: ArrayLike,
    shape: Callable[[Array], Curve],
    targets: Any,
    duration: float | None,
    speed: float | None,
    frame: str | None,
    limits: LimitOptions,
) -> Trajectory:
    require_robot("A tool path", robot)
    allowed, start = MotionLimits.of(robot, robot.dof, limits), as_array("q0", q0, (robot.dof,))
    if duration is not None and speed is not None:
        raise InputError("Give a duration or a speed, not both.")
    allowed.admitting(start).require_position("q0", start)
    seconds = None if duration is None else as_positive("duration", duration)
    top_speed = None if speed is None else as_positive("speed", speed)

    inside = start.clip(allowed.lower, allowed.upper)
    poses, oriented = curves.as_poses(robot.pose(inside, frame), targets)
    curve = shape(poses)
    if max(curve.length, curve.angle) < _IK_TOLERANCE:
        return hold(start, seconds or 0.0)
    follower = CurveFollower(allowed, curve, frame, True, eased=seconds is not None)
    try:
        path = follower.joint_path(inside)
    except InfeasibleError:
        if oriented or follower.freedoms == 6:
            raise
        follower.oriented = False
        path = follower.joint_path(inside)
    path = faded_in(path, start - inside)
    if seconds is not None:
        return verified(path.rescaled(seconds), allowed, WITHOUT_JERK)
    if top_speed is not None and curve.length > _IK_TOLERANCE:
        move = fastest(path.rescaled(curve.length / top_speed), allowed, hasten=False)
    else:
        move = fastest(path, allowed)
    follower.warn_if_strained(path)
    return move


def faded_in(path: Trajectory, past: Array) -> Trajectory:
    """From a measured start, which is so far `past` the limits. That excess fades along the path."""
    if not past.any():
        return path
    t, state = path.breaks[:, None], path(path.breaks)
    fade, slope = 1.0 - t**2 * (3.0 - 2.0 * t), 6.0 * t * (t - 1.0)
    return through(path.breaks, state.q + fade * past, state.qd + slope * past)


def tool_freedoms(robot: Robot, frame: str | None) -> int:
    """The Jacobian's rank away from singularities. A telescope's many joints count once."""
    anywhere = np.random.default_rng(0).uniform(-1.0, 1.0, (2, robot.dof))
    return int(np.linalg.matrix_rank(robot.jacobian(anywhere, frame), _RANK_FLOOR).max())


class CurveFollower:
    """Finds the joint path for a curve. Its time runs from 0 to 1: evenly along the curve, unless `eased`."""

    def __init__(
        self, limits: MotionLimits, curve: Curve, frame: str | None, oriented: bool, eased: bool
    ) -> None:
        assert limits.robot
        self.robot, self.limits, self.curve = limits.robot, limits, curve
        self.freedoms = self.robot.cached(tool_freedoms, frame)
        self.frame, self.oriented, self.eased = frame, oriented or self.freedoms == 6, eased

    def joint_path(self, q0: Array) -> Trajectory:
        """Add poses wherever IK fails, or the spline through its solutions strays from the curve."""
        from scipy.interpolate import CubicSpline

        count = max(self.curve.length, self.curve.angle) / _FIRST_STEP
        t = np.linspace(0.0, 1.0, int(np.clip(count, 16, _MOST_POSES / 4)) * (1 + self.eased) + 1)
        t = np.union1d(t, self.curve.knots) if len(self.curve.knots) > len(t) and not self.eased else t
        while len(t) < _MOST_POSES:
            poses, steps = self.curve.poses(self._share(t)), np.diff(t)
            try:
                q = ik_path(
                    self.robot,
                    poses if self.oriented else poses[:, :3, 3],
                    q0,
                    frame=self.frame,
                    max_step=_LARGEST_STEP,
                    tolerance=_IK_TOLERANCE,
                )
            except PathError as error:
                if error.index == 0 or steps[error.index - 1] < _FINEST:
                    last = error.q[-1] if len(error.q) else q0
                    raise self._refusal(t[error.index], self._reason(error), error.joint, last) from None
                parts = np.where(np.arange(len(steps)) == error.index - 1, 8, 1)
            else:
                q[0], still = q0, np.ptp(q, axis=0) < _NOISE
                q[:, still] = q0[still]
                qd = CubicSpline(t, q, bc_type="clamped" if self.eased else "not-a-knot")(t, 1)
                path = through(t, q, qd)
                strays = self._strays(path)
                if not strays.any():
                    return path
                if (stuck := strays & (steps < _FINEST)).any():
                    i = int(stuck.argmax())
                    raise self._refusal(t[i], "The joints cannot follow it smoothly there.", None, q[i])
                parts = 1 + strays
            piece, share = subdivide(parts)
            t = np.append(t[piece] + share * steps[piece], 1.0)
        raise InputError(f"The {self.curve.name} needs more than {_MOST_POSES:,} poses. Plan it in parts.")

    def _share(self, t: Any) -> Any:
        return t**3 * (10.0 - 15.0 * t + 6.0 * t**2) if self.eased else t

    def _strays(self, path: Trajectory) -> Array:
        """For each piece, whether it leaves the curve or the position limits."""
        t = (path.breaks[:-1, None] + np.diff(path.breaks)[:, None] * [0.25, 0.5, 0.75]).ravel()
        q = path(t).q
        error = self.robot.pose(q, self.frame) - self.curve.poses(self._share(t))
        off = np.linalg.norm(error[:, :3, 3], axis=1) > _POSITION_ERROR
        off |= self.oriented & (np.abs(error[:, :3, :3]).max(axis=(1, 2)) > _ROTATION_ERROR)
        return (off | (self.limits.overshoot(q).max(axis=1) > -5e-7)).reshape(-1, 3).any(axis=1)

    def _place(self, t: float) -> str:
        share = self._share(t)
        position = self.curve.poses(np.array([share]))[0, :3, 3]
        return f"{share:.1%} of the way along the {self.curve.name}, at {shown(position)} m"

    def _refusal(self, t: float, reason: str, joint: str | None, q: Array) -> InfeasibleError:
        message = f"The tool cannot pass the place {self._place(t)}. {reason}"
        return InfeasibleError(message, joint, float(self._share(t)), q)

    def warn_if_strained(self, path: Trajectory) -> None:
        rates = np.abs(path.coefficients[:, 1])
        i, joint = np.unravel_index(rates.argmax(), rates.shape)
        if rates[i, joint] > _STRAINED * np.median(np.abs(path(np.linspace(0.0, 1.0, 33)).qd).max(axis=1)):
            warnings.warn(
                f"The tool slows down near a singularity {self._place(path.breaks[i])}, where joint "
                f"{self.limits.name(int(joint))!r} must move far to take it a little way.",
                ArmwrightWarning,
                stacklevel=4,
            )

    def _reason(self, error: PathError) -> str:
        """The steps are tiny by now, so a jump is not for want of poses."""
        if error.cause == "jump":
            return f"The arm meets a singularity, where joint {error.joint!r} would have to jump."
        if self.oriented and self.freedoms < 6 and error.cause != "joint_limit":
            return (
                f"The pose there is out of reach: the tool has only {self.freedoms} of a pose's 6 freedoms. "
                "A position as the target leaves the orientation free."
            )
        if error.cause == "unreachable":
            return "The pose there is out of reach."
        return error.reason.replace("this pose", "the poses beyond")
