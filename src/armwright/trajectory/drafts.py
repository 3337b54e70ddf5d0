"""The motion that each of `plan`'s methods makes through the waypoints, before it is resampled and proved."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from armwright.collision.clearance import Clearance
from armwright.errors import InputError
from armwright.ik.solve import solve_ik
from armwright.robot.robot import Robot
from armwright.spatial.poses import pose_matrices
from armwright.trajectory.curves import as_poses
from armwright.trajectory.fitting import curve_knots, fitted_spline, joint_tolerance, line_ends, near_paths
from armwright.trajectory.limits import (
    WITHOUT_JERK,
    InfeasibleError,
    LimitOptions,
    MotionLimits,
)
from armwright.trajectory.optimal.timing import fastest
from armwright.trajectory.point_to_point import cubic, quintic, trapezoidal
from armwright.trajectory.resampling import (
    ROUNDING,
    quickest_rounding,
    smoothable_acceleration,
)
from armwright.trajectory.route import Route
from armwright.trajectory.s_curve import jerk_limited
from armwright.trajectory.shortest import shortest, verified
from armwright.trajectory.smoothing import smoothed
from armwright.trajectory.splines import as_times
from armwright.trajectory.tool_paths import arc, line, tool_spline
from armwright.trajectory.trajectory import Trajectory, hold
from armwright.trajectory.waypoints import Waypoints
from armwright.values import Array

_POINT_TO_POINT: dict[str, Callable[..., Trajectory]] = {
    "cubic": cubic,
    "quintic": quintic,
    "trapezoidal": trapezoidal,
    "jerk-limited": jerk_limited,
}
JOINT_METHODS = ("fastest", "spline", *_POINT_TO_POINT)
TOOL_METHODS = ("lines", "arcs", "spline", "fastest")
_DETOUR_INTERVALS = 100  # ten times as many save 0.1% of the duration
TOOL_ROUNDING = 5e-6  # rad; a few micrometres at the tool


class Draft(NamedTuple):
    """A motion, before it is resampled and proved."""

    move: Trajectory
    rounding: float = ROUNDING
    path: Trajectory | None = None  # the same curve, in fewer pieces than its rows
    sharpest: float = np.inf  # as in `even_rows`


@dataclass(frozen=True, eq=False)
class Task:
    """What was asked for. Its generators give drafts, best first. Without a scene the first is taken."""

    allowed: MotionLimits
    limits: LimitOptions  # that give `allowed`
    method: str
    times: ArrayLike | None
    duration: float | None
    speed: float | None
    tolerance: ArrayLike | None

    @property
    def on_time(self) -> bool:
        return self.times is not None or self.duration is not None

    def along_tool(self, points: Waypoints) -> Iterator[Draft]:
        assert self.allowed.robot
        own = self.gentle(TOOL_ROUNDING).limits
        yield Draft(
            _tool_motion(
                self.allowed.robot, points, self.method, self.duration, self.speed, self.tolerance, own
            ),
            TOOL_ROUNDING,
        )

    def through(self, route: Route, clearance: Clearance) -> Iterator[Draft]:
        q = route.waypoints
        self.allowed.require_position("Waypoint", q)
        assert self.allowed.robot
        tolerance = joint_tolerance(self.allowed.robot, q, self.tolerance)
        if (clearance.scene is None and not route.cone) or len(q) != 2 or len(route.legs[0]) == 2:
            if self.method == "fastest" and (self.allowed.bounds_acceleration or not self.on_time):
                yield from self._fastest(near_paths(q, tolerance, self.allowed), q)
            else:
                yield Draft(_joint_motion(self, q))
        if self.method == "fastest" and (self.allowed.bounds_acceleration or not self.on_time):
            yield from self._fastest(
                [smoothed(clearance, route.legs, self.allowed, ROUNDING, route.cone, tolerance)],
                q,
                _DETOUR_INTERVALS,
            )
        corners, times = route.corners(self.times)
        # Quintics that stop at each corner stay on the edges, which are free.
        for method in dict.fromkeys(["quintic" if self.method == "fastest" else self.method, "quintic"]):
            with _on_the_way_round(len(corners) - len(q)):
                move = _joint_motion(replace(self, method=method, times=times), corners)
            yield Draft(move)

    def _fastest(self, paths: list[Trajectory], q: Array, intervals: int | None = None) -> Iterator[Draft]:
        """Under a jerk limit, wide smoothing saves time. It would miss any waypoints between the ends."""

        def quickest(limits: MotionLimits) -> tuple[Trajectory, Trajectory]:
            return min(((fastest(x, limits, intervals), x) for x in paths), key=lambda pair: pair[0].duration)

        if self.duration is not None:
            shape, path = quickest(self.allowed)
            yield Draft(verified(shape.rescaled(self.duration), self.allowed, WITHOUT_JERK), ROUNDING, path)
            return
        rounding = quickest_rounding(self.allowed, np.abs(q[1] - q[0])) if len(q) == 2 else 0.0
        while True:
            own = self.gentle(rounding := max(rounding, ROUNDING)).allowed
            move, path = quickest(own)
            yield Draft(move, rounding, path, own.acceleration.max())
            if rounding == ROUNDING:
                return
            rounding /= 8.0  # half as wide

    def require_speeds(self, move: Trajectory) -> None:
        """As fast as the torque allows is no speed for a real arm."""
        unknown = np.isinf(self.allowed.velocity)
        if not self.on_time and self.speed is None and np.count_nonzero(unknown):
            unknown &= np.abs(move.coefficients[:, 1:]).max(axis=(0, 1), initial=0.0) > 1e-9
            if unknown.any():
                raise self.allowed.missing("A plan that chooses its own speed", ("velocity",), unknown)

    def gentle(self, rounding: float) -> Task:
        """For a motion whose acceleration steps: with steps that resampling can smooth to the jerk limits."""
        task, robot = self, self.allowed.robot
        assert robot
        if not self.on_time and self.allowed.knows("jerk"):
            gentler = smoothable_acceleration(self.allowed, rounding) / (1.0 - self.limits.get("margin", 0.0))
            limits = self.limits | {"max_acceleration": gentler}
            acceleration = MotionLimits.of(robot, robot.dof, limits).acceleration
            task = replace(self, allowed=replace(self.allowed, acceleration=acceleration), limits=limits)
        if not self.on_time and not task.allowed.bounds_acceleration:
            raise self.allowed.missing("A safe plan", ("acceleration",), np.ones(robot.dof, bool))
        return task


def _joint_motion(task: Task, q: Array) -> Trajectory:
    """By any method but "fastest", for which a spline stands in."""
    task = task.gentle(ROUNDING) if task.method == "trapezoidal" else task
    robot, method, limits = task.allowed.robot, task.method, task.limits
    if method in _POINT_TO_POINT:
        spans = _spans(task.times, task.duration, np.abs(np.diff(q, axis=0)).max(axis=1))
        moves = []
        for i, ((a, b), span) in enumerate(zip(itertools.pairwise(q), spans, strict=True)):
            with _leg(i, i + 1, len(q)):
                moves.append(_POINT_TO_POINT[method](a, b, span, robot=robot, **limits))
        return _joined(moves, q[0])
    assert robot
    allowed, times = task.allowed, None if task.times is None else as_times(task.times, len(q), repeats=True)
    if not task.on_time and not allowed.knows(*WITHOUT_JERK):
        raise allowed.missing("A plan without times", ("velocity", "acceleration"), np.ones(q.shape[1], bool))
    tolerance = joint_tolerance(robot, q, task.tolerance)
    path = fitted_spline(q, None if times is None else times - times[0], tolerance, allowed)
    if task.on_time:
        return verified(
            path if task.duration is None else path.rescaled(task.duration), allowed, WITHOUT_JERK
        )
    return shortest(path.rescaled, allowed, "the spline", 0.0, WITHOUT_JERK) if path.duration else path


def _tool_motion(
    robot: Robot,
    points: Waypoints,
    method: str,
    duration: float | None,
    speed: float | None,
    tolerance: ArrayLike | None,
    limits: LimitOptions,
) -> Trajectory:
    """The start counts as the first waypoint. Without one, IK chooses how the arm holds the first."""
    targets: list[Any] = list(points.values)
    if points.start is None:
        first = solve_ik(robot, targets.pop(0))
        if not first.success:
            raise InfeasibleError(f"Waypoint 1 cannot be reached. {first.reason}", place=0.0)
        q0 = first.q
    else:
        q0 = np.asarray(points.start)
    poses = as_poses(robot.pose(q0), targets)[0]
    # Where poses and positions are mixed, each pose hands its orientation on, so none is left out.
    fits = len(targets) > 1 and len({np.shape(pose_matrices(target)) for target in targets}) == 1
    if method == "spline":
        if points.times is not None:
            raise InputError(
                "A tool spline takes a duration or a speed, and no times. Use 'lines' for those."
            )
        targets = [targets[i - 1] for i in curve_knots(poses, tolerance)[1:]] if fits else targets
        return tool_spline(robot, q0, targets, duration, speed=speed, **limits)

    count = 2 if method == "arcs" else 1
    if len(targets) % count:
        raise InputError(
            f"Each arc needs a via and a target after the start, but there are {len(targets)} waypoints."
        )
    ends = np.arange(0, len(poses), count)
    if fits and method == "lines" and points.times is None:
        ends = line_ends(poses, tolerance)
    way = np.append(0.0, np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1)).cumsum()
    times = None if points.times is None else as_times(points.times, len(poses))[ends]
    follow: Callable[..., Trajectory] = arc if method == "arcs" else line
    moves, spans = [hold(q0)], _spans(times, duration, np.diff(way[ends]) + 0.01)
    for (i, k), span in zip(itertools.pairwise(ends.tolist()), spans, strict=True):
        with _leg(i, k, len(poses)):
            moves.append(follow(robot, moves[-1].end, *targets[k - count : k], span, speed=speed, **limits))
    return _joined(moves, q0)


def _spans(times: ArrayLike | None, duration: float | None, sizes: Array) -> Sequence[float | None]:
    """The duration of each leg, if it is given. A whole duration is shared out by the legs' sizes."""
    if times is not None:
        return [span or None for span in np.diff(as_times(times, len(sizes) + 1, sizes == 0)).tolist()]
    if duration is None:
        return [None] * len(sizes)
    weights = np.sqrt(sizes) if sizes.any() else np.ones(len(sizes))
    return [duration * weight / weights.sum() if weight else None for weight in weights]


def _joined(moves: list[Trajectory], start: Array) -> Trajectory:
    first, *others = [move for move in moves if move.duration] or [hold(start)]
    return first.then(*others)


@contextlib.contextmanager
def _on_the_way_round(corners: int) -> Iterator[None]:
    try:
        yield
    except InfeasibleError as error:
        message = f"The way round the scene adds {corners} waypoints. {error}" if corners else str(error)
        raise InfeasibleError(message, error.joint, error.place, error.q) from None


@contextlib.contextmanager
def _leg(first: int, last: int, count: int) -> Iterator[None]:
    """Says between which waypoints a path fails."""
    try:
        yield
    except InfeasibleError as error:
        message = f"From waypoint {first + 1} to {last + 1} of {count}: {error}" if count > 2 else str(error)
        raise InfeasibleError(message, error.joint, error.place, error.q) from None
