"""From waypoints to rows that a controller can follow, with their check."""

from __future__ import annotations

import contextlib
import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from armwright.collision.clearance import Clearance
from armwright.errors import ArmwrightWarning, InputError, unknown_name
from armwright.files import PathLike
from armwright.findings import Finding, warn_of
from armwright.ik.inputs import PoseLike
from armwright.ik.solve import solve_ik
from armwright.ik.targets import POSITION_COLUMNS, read_targets
from armwright.paths.finding import TIME_LIMIT
from armwright.paths.tilt import Cone, Tilt
from armwright.results import Recorded, Shown
from armwright.robot.robot import Robot, require_robot
from armwright.spatial.poses import pose_matrices
from armwright.tables.columns import Columns
from armwright.tables.table import read_table
from armwright.trajectory.checking import TrajectoryCheck, as_clearance, checked
from armwright.trajectory.curves import as_poses
from armwright.trajectory.fitting import curve_knots, fitted_spline, joint_tolerance, line_ends, near_paths
from armwright.trajectory.limits import (
    WITHOUT_JERK,
    InfeasibleError,
    LimitOptions,
    MotionLimits,
    with_safe_defaults,
)
from armwright.trajectory.optimal.timing import fastest
from armwright.trajectory.point_to_point import cubic, quintic, trapezoidal
from armwright.trajectory.proof import doubtful_times, is_proved, tilted_times
from armwright.trajectory.resampling import (
    RATE,
    ROUNDING,
    even_rows,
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
from armwright.values import Array

if TYPE_CHECKING:
    from armwright.trajectory.report import PlanReport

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


@dataclass(frozen=True, eq=False)
class Waypoints:
    """Rows of joint positions or, for the `tool`, poses or positions. `start` comes before them."""

    values: Sequence[PoseLike] | Array
    times: ArrayLike | None = None  # s; the first is where the motion starts
    tool: bool = False
    start: ArrayLike | None = None


@dataclass(frozen=True, eq=False)
class Plan(Shown, Recorded):
    """What `plan` made: the motion, resampled into rows, and its check."""

    robot: Robot
    method: str
    move: Trajectory  # with a break at each row
    check: TrajectoryCheck
    findings: tuple[Finding, ...] = ()  # from resampling, then the check's
    clearance: Clearance | None = None  # what it was checked with

    def report(self) -> PlanReport:
        from armwright.trajectory.report import PlanReport

        return PlanReport(self)


def read_waypoints(path: PathLike, robot: Robot) -> Waypoints:
    """A CSV of joint positions, or of x, y, z and an orientation; either may have a time column."""
    require_robot("read_waypoints", robot)
    columns = Columns(read_table(path))
    joints = columns.joints(robot.joint_names, "q", robot.model.prismatic)
    if joints is not None:
        times = columns.time()
        if times is None and np.isfinite(columns.table.values).all(axis=0).sum() > robot.dof:
            message = f"{path} has spare columns, which are not used. If one holds times, head it t or time."
            warnings.warn(message, ArmwrightWarning, stacklevel=2)
        return Waypoints(joints, times)
    if not columns.has(*POSITION_COLUMNS[0]):
        raise InputError(
            f"{path} has the columns {', '.join(columns.table.names[:40])}. Head joint waypoints q1 to "
            f"q{robot.dof} or with the joints' names, and tool waypoints x, y, z."
        )
    targets = read_targets(path)
    if targets.axis is not None:
        raise InputError(
            f"{path} gives a tool axis. A plan needs roll, pitch, yaw or a quaternion, or neither."
        )
    return Waypoints(targets.values, targets.t, tool=True)


def plan(
    robot: Robot,
    waypoints: Waypoints | Sequence[ArrayLike | PoseLike] | Array,
    method: str | None = None,
    *,
    duration: float | None = None,
    speed: float | None = None,
    rate: float = RATE,
    clearance: Clearance | None = None,
    tilt: Tilt | float | None = None,
    tolerance: ArrayLike | None = None,
    seed: int = 0,
    time_limit: float = TIME_LIMIT,
    **limits: Unpack[LimitOptions],
) -> Plan:
    """Time the waypoints, `resample` the motion at `rate`, and check the result.

    Joint waypoints take the methods "fastest" (the default without times), "spline" (with them), or one that
    stops at each: "cubic", "quintic", "trapezoidal", "jerk-limited". A 4 × 4 pose of the tip may stand for
    one. Tool waypoints take "lines" (the default), "arcs" (each a via and a target) or "spline", with a top
    `speed` in m/s; or "fastest", which leaves the way between them to the joints.

    Waypoints are fitted within the `tolerance` (rad or m), and "fastest" keeps as near to the straight lines
    between them.

    If the `clearance` has a scene, the motion is proved free or refused. Joints go round the scene, by
    `find_path` with the `seed` and `time_limit`. A path of the tool is never bent. The same holds for
    a `tilt`, which is a `Tilt` or its angle: the tool is proved to keep within that cone.
    """
    require_robot("plan", robot)
    points = waypoints if isinstance(waypoints, Waypoints) else Waypoints(waypoints)
    if not np.iterable(points.values) or not list(points.values):
        raise InputError(f"A plan needs a list of at least one waypoint, not {points.values!r}.")
    timed, clearance = points.times is not None, as_clearance(robot, clearance)
    method = method or ("lines" if points.tool else "spline" if timed else "fastest")
    if method not in (choices := TOOL_METHODS if points.tool else JOINT_METHODS):
        raise unknown_name(f"method for {'tool' if points.tool else 'joint'} waypoints", method, choices)
    if timed + (duration is not None) + (speed is not None) > 1:
        raise InputError("Give only one of the waypoints' times, a duration and a speed.")
    if timed and method == "fastest":
        raise InputError("The method 'fastest' chooses its own times. Leave them out, or use 'spline'.")
    follows_tool = points.tool and method != "fastest"
    if speed is not None and not follows_tool:
        raise InputError(
            "A speed is the tool's, so it needs tool waypoints, and lines, arcs or a spline. "
            "To cap it on any other motion, give max_tool_speed."
        )

    whole = MotionLimits.of(robot, robot.dof, limits | {"margin": 0.0} if "margin" in limits else limits)
    limits, notes = (limits, ()) if timed or duration is not None else with_safe_defaults(robot, limits)
    if follows_tool:
        allowed = MotionLimits.of(robot, robot.dof, limits)
        task = _Task(allowed, limits, method, points.times, duration, speed, tolerance)
        drafts = task.along_tool(points)
    else:
        route = Route(
            clearance, robot, points.start, points.values, seed, time_limit, tool=points.tool, tilt=tilt
        )
        reaching, start = _reaching(robot, route.waypoints), route.waypoints[0]
        differs = "margin" in limits or notes or reaching is not robot
        allowed = (MotionLimits.of(reaching, robot.dof, limits) if differs else whole).admitting(start)
        task = _Task(allowed, limits, method, points.times, duration, speed, tolerance)
        drafts = task.through(route, clearance)

    for draft in drafts:
        task.require_speeds(draft.move)
        rows = even_rows(
            draft.move, task.allowed, rate, draft.rounding, keep_time=task.on_time, sharpest=draft.sharpest
        )
        move, path = rows.samples.move, draft.path if rows.deviation < np.inf else None
        proved = path is not None and is_proved(clearance, path, rows.deviation)
        doubtful = np.zeros(0) if proved else doubtful_times(clearance, move)
        cone = None if tilt is None else Cone.of(robot, tilt, move.coefficients[0, 0])
        upright = cone and path and not len(tilted_times(cone, path, rows.deviation))
        tilted = np.zeros(0) if cone is None or upright else tilted_times(cone, move)
        if not len(tilted) and (not len(doubtful) or clearance.scene is None):
            break
    if cone and len(tilted):
        raise _too_tilted(move, cone, tilted)
    check = checked(rows.samples.against(whole), clearance, doubtful)
    if len(doubtful) and clearance.scene is not None:
        raise _refusal(move, check, doubtful, follows_tool=follows_tool)
    findings = [*rows.findings, *(low_rate(robot, move, rate) if follows_tool else ())]
    warn_of(findings)
    check = replace(check, findings=(*check.findings, *notes)) if notes else check
    return Plan(robot, method, move, check, (*findings, *check.findings), clearance)


class _Draft(NamedTuple):
    """A motion, before it is resampled and proved."""

    move: Trajectory
    rounding: float = ROUNDING
    path: Trajectory | None = None  # the same curve, in fewer pieces than its rows
    sharpest: float = np.inf  # as in `even_rows`


@dataclass(frozen=True, eq=False)
class _Task:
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

    def along_tool(self, points: Waypoints) -> Iterator[_Draft]:
        assert self.allowed.robot
        own = self.gentle(TOOL_ROUNDING).limits
        yield _Draft(
            _tool_motion(
                self.allowed.robot, points, self.method, self.duration, self.speed, self.tolerance, own
            ),
            TOOL_ROUNDING,
        )

    def through(self, route: Route, clearance: Clearance) -> Iterator[_Draft]:
        q = route.waypoints
        self.allowed.require_position("Waypoint", q)
        assert self.allowed.robot
        tolerance = joint_tolerance(self.allowed.robot, q, self.tolerance)
        if (clearance.scene is None and not route.cone) or len(q) != 2 or len(route.legs[0]) == 2:
            if self.method == "fastest" and (self.allowed.bounds_acceleration or not self.on_time):
                yield from self._fastest(near_paths(q, tolerance, self.allowed), q)
            else:
                yield _Draft(_joint_motion(self, q))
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
            yield _Draft(move)

    def _fastest(self, paths: list[Trajectory], q: Array, intervals: int | None = None) -> Iterator[_Draft]:
        """Under a jerk limit, wide smoothing saves time. It would miss any waypoints between the ends."""

        def quickest(limits: MotionLimits) -> tuple[Trajectory, Trajectory]:
            return min(((fastest(x, limits, intervals), x) for x in paths), key=lambda pair: pair[0].duration)

        if self.duration is not None:
            shape, path = quickest(self.allowed)
            yield _Draft(verified(shape.rescaled(self.duration), self.allowed, WITHOUT_JERK), ROUNDING, path)
            return
        rounding = quickest_rounding(self.allowed, np.abs(q[1] - q[0])) if len(q) == 2 else 0.0
        while True:
            own = self.gentle(rounding := max(rounding, ROUNDING)).allowed
            move, path = quickest(own)
            yield _Draft(move, rounding, path, own.acceleration.max())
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

    def gentle(self, rounding: float) -> _Task:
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


def _refusal(
    move: Trajectory, check: TrajectoryCheck, doubtful: Array, *, follows_tool: bool
) -> InfeasibleError:
    collisions = " ".join(finding.message for finding in check.findings if finding.code == "collision")
    time = float(doubtful.min())
    advice = " A path of the tool is never bent. The method 'fastest' goes round." * follows_tool
    place = time / move.duration if move.duration else 0.0
    return InfeasibleError(f"The motion is not free. {collisions}{advice}", None, place, move(time).q)


def _too_tilted(move: Trajectory, cone: Cone, times: Array) -> InfeasibleError:
    q = move(times).q
    i = (angles := cone.angles(q)).argmax()
    place = float(times[i] / move.duration) if move.duration else 0.0
    return InfeasibleError(f"At {times[i]:.3f} s the tool is {cone.excess(angles[i])}.", None, place, q[i])


def low_rate(robot: Robot, rows: Trajectory, rate: float) -> Iterator[Finding]:
    cut = np.abs(rows.coefficients[:, 2:3]).max(initial=0.0) / (3.0 * rate**2)  # qdd / (6 rate²)
    if rate < RATE and cut > ROUNDING:
        message = f"At {rate:g} Hz the rows leave the tool's path by up to {cut:.2g} rad. Raise the rate."
        yield Finding("warning", "low-rate", robot.name, message)


def _reaching(robot: Robot, q: Array) -> Robot:
    """Without the soft limits that a waypoint is past. Such a plan is made, and fails its check."""
    limits = robot.limits
    if not np.count_nonzero((q < limits.soft_lower) | (q > limits.soft_upper)):
        return robot
    own = MotionLimits.of(robot, robot.dof, {}).admitting(q[0])
    below, above = q.min(axis=0) < own.lower, q.max(axis=0) > own.upper
    if not (below | above).any():
        return robot
    return robot.cached(_relaxed, tuple(below), tuple(above))


def _relaxed(robot: Robot, below: tuple[bool, ...], above: tuple[bool, ...]) -> Robot:
    lower, upper = robot.limits.soft_lower, robot.limits.soft_upper
    return robot.with_limits(
        soft_lower=np.where(below, -np.inf, lower), soft_upper=np.where(above, np.inf, upper)
    )


def _joint_motion(task: _Task, q: Array) -> Trajectory:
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
