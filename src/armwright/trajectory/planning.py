"""From waypoints to rows that a controller can follow, with their check."""

from __future__ import annotations

import contextlib
import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from armwright.collision.clearance import Clearance
from armwright.errors import ArmwrightWarning, InputError, unknown_name
from armwright.files import PathLike
from armwright.findings import Finding, warn_of
from armwright.ik.inputs import PoseLike
from armwright.ik.solve import solve_ik
from armwright.ik.targets import POSITION_COLUMNS, read_targets
from armwright.results import Recorded, Shown
from armwright.robot.robot import Robot, require_robot
from armwright.tables.columns import Columns
from armwright.tables.table import read_table
from armwright.trajectory.checking import TrajectoryCheck, check_trajectory
from armwright.trajectory.curves import as_poses
from armwright.trajectory.limits import WITHOUT_JERK, InfeasibleError, LimitOptions, MotionLimits
from armwright.trajectory.optimal.timing import fastest
from armwright.trajectory.point_to_point import cubic, quintic, trapezoidal
from armwright.trajectory.resampling import RATE, ROUNDING, even_rows, smoothable_acceleration
from armwright.trajectory.s_curve import jerk_limited
from armwright.trajectory.shortest import verified
from armwright.trajectory.splines import as_times, as_waypoints, spline, spline_path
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
TOOL_METHODS = ("lines", "arcs", "spline")
_TOOL_ROUNDING = 5e-6  # rad; a few micrometres at the tool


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
    waypoints: Waypoints | Sequence[ArrayLike] | Array,
    method: str | None = None,
    *,
    duration: float | None = None,
    speed: float | None = None,
    rate: float = RATE,
    clearance: Clearance | None = None,
    **limits: Unpack[LimitOptions],
) -> Plan:
    """Time the waypoints, `resample` the motion at `rate`, and check the result.

    Joint waypoints take the methods "fastest" (the default without times), "spline" (with them), or one that
    stops at each: "cubic", "quintic", "trapezoidal", "jerk-limited". Tool waypoints take "lines" (the
    default), "arcs" (each a via and a target) or "spline", and a top `speed` in m/s.
    """
    require_robot("plan", robot)
    points = waypoints if isinstance(waypoints, Waypoints) else Waypoints(waypoints)
    if not np.iterable(points.values) or not list(points.values):
        raise InputError(f"A plan needs a list of at least one waypoint, not {points.values!r}.")
    judged, robot = robot, _reaching(robot, points)
    allowed, timed = MotionLimits.of(robot, robot.dof, limits), points.times is not None
    method = method or ("lines" if points.tool else "spline" if timed else "fastest")
    if method not in (choices := TOOL_METHODS if points.tool else JOINT_METHODS):
        raise unknown_name(f"method for {'tool' if points.tool else 'joint'} waypoints", method, choices)
    if timed + (duration is not None) + (speed is not None) > 1:
        raise InputError("Give only one of the waypoints' times, a duration and a speed.")
    if speed is not None and not points.tool:
        raise InputError("A speed is the tool's, so it needs tool waypoints.")
    steps_at_once = method in ("fastest", "trapezoidal") or points.tool
    on_time, rounding = timed or duration is not None, _TOOL_ROUNDING if points.tool else ROUNDING
    own = limits  # those that the planner gets
    if steps_at_once and not on_time and allowed.knows("jerk"):
        gentler = smoothable_acceleration(allowed, rounding) / (1.0 - limits.get("margin", 0.0))
        own = limits | {"max_acceleration": gentler}
        allowed = MotionLimits.of(robot, robot.dof, own)
    if steps_at_once and not on_time and not allowed.bounds_acceleration:
        raise allowed.missing("A safe plan", ("acceleration",), np.ones(robot.dof, bool))

    if points.tool:
        move = _tool_motion(robot, points, method, duration, speed, own)
    else:
        move = _joint_motion(allowed, points, method, duration, own)
    if not on_time and speed is None:  # as fast as the torque allows is no speed for a real arm
        moving = np.abs(move.coefficients[:, 1:]).max(axis=(0, 1), initial=0.0) > 1e-9
        if (unknown := moving & np.isinf(allowed.velocity)).any():
            raise allowed.missing("A plan that chooses its own speed", ("velocity",), unknown)
    made = even_rows(move, MotionLimits.of(robot, robot.dof, limits), rate, rounding, keep_time=on_time)
    rows, findings = made.samples.move, list(made.findings)
    cut = np.abs(rows.coefficients[:, 2:3]).max(initial=0.0) / (3.0 * rate**2)  # qdd / (6 rate²)
    if points.tool and rate < RATE and cut > ROUNDING:
        message = f"At {rate:g} Hz the rows leave the tool's path by up to {cut:.2g} rad. Raise the rate."
        findings.append(Finding("warning", "low-rate", robot.name, message))
    warn_of(findings)
    whole_limits = limits | {"margin": 0.0}
    check = check_trajectory(judged, rows, clearance=clearance, **whole_limits)
    return Plan(judged, method, rows, check, (*findings, *check.findings))


def _reaching(robot: Robot, points: Waypoints) -> Robot:
    """Without the soft limits that a waypoint is past. Such a plan is made, and fails its check."""
    limits = robot.limits
    if points.tool or ((limits.soft_lower == limits.lower) & (limits.soft_upper == limits.upper)).all():
        return robot
    q = _joint_rows(robot, points)
    below, above = q.min(axis=0) < limits.soft_lower, q.max(axis=0) > limits.soft_upper
    return robot.cached(_relaxed, tuple(below), tuple(above)) if (below | above).any() else robot


def _relaxed(robot: Robot, below: tuple[bool, ...], above: tuple[bool, ...]) -> Robot:
    lower, upper = robot.limits.soft_lower, robot.limits.soft_upper
    return robot.with_limits(
        soft_lower=np.where(below, -np.inf, lower), soft_upper=np.where(above, np.inf, upper)
    )


def _joint_rows(robot: Robot, points: Waypoints) -> Array:
    rows: Any = [*([] if points.start is None else [points.start]), *points.values]
    for i, q in enumerate(rows):
        if np.shape(q) != (robot.dof,):
            raise InputError(
                f"Waypoint {i + 1} has {np.size(q)} values, but the robot has {robot.dof} free joints: "
                f"{', '.join(robot.joint_names)}."
            )
    return as_waypoints(rows)


def _joint_motion(
    allowed: MotionLimits, points: Waypoints, method: str, duration: float | None, limits: LimitOptions
) -> Trajectory:
    robot = allowed.robot
    assert robot
    q = _joint_rows(robot, points)
    allowed.require_position("Waypoint", q)
    if method in _POINT_TO_POINT:
        spans = _spans(points.times, duration, np.abs(np.diff(q, axis=0)).max(axis=1))
        moves = []
        for i, ((a, b), span) in enumerate(zip(itertools.pairwise(q), spans, strict=True)):
            with _leg(i, i + 1, len(q)):
                moves.append(_POINT_TO_POINT[method](a, b, span, robot=robot, **limits))
        return _joined(moves, q[0])
    if points.times is not None:
        if method == "fastest":
            raise InputError("The method 'fastest' chooses its own times. Leave them out, or use 'spline'.")
        times = as_times(points.times, len(q), repeats=True)
        return spline(q, times - times[0], robot=robot, **limits)
    if duration is not None:
        path = spline_path(q, allowed)
        shape = fastest(path, allowed) if method == "fastest" and allowed.bounds_acceleration else path
        return verified(shape.rescaled(duration), allowed, WITHOUT_JERK)
    if not allowed.knows(*WITHOUT_JERK):
        raise allowed.missing("A plan without times", ("velocity", "acceleration"), np.ones(robot.dof, bool))
    if method == "fastest":
        return fastest(spline_path(q, allowed), allowed)
    return spline(q, robot=robot, **limits)


def _tool_motion(
    robot: Robot,
    points: Waypoints,
    method: str,
    duration: float | None,
    speed: float | None,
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
    if method == "spline":
        if points.times is not None:
            raise InputError(
                "A tool spline takes a duration or a speed, and no times. Use 'lines' for those."
            )
        return tool_spline(robot, q0, targets, duration, speed=speed, **limits)

    count = 2 if method == "arcs" else 1
    if len(targets) % count:
        raise InputError(
            f"Each arc needs a via and a target after the start, but there are {len(targets)} waypoints."
        )
    places = as_poses(robot.pose(q0), targets)[0][:, :3, 3]
    sizes = np.linalg.norm(np.diff(places, axis=0), axis=1).reshape(-1, count).sum(axis=1) + 0.01
    times = None if points.times is None else as_times(points.times, len(places))[::count]
    follow: Callable[..., Trajectory] = arc if method == "arcs" else line
    moves = [hold(q0)]
    for i, span in zip(range(0, len(targets), count), _spans(times, duration, sizes), strict=True):
        with _leg(i, i + count, len(places)):
            moves.append(follow(robot, moves[-1].end, *targets[i : i + count], span, speed=speed, **limits))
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
def _leg(first: int, last: int, count: int) -> Iterator[None]:
    """Says between which waypoints a path fails."""
    try:
        yield
    except InfeasibleError as error:
        message = f"From waypoint {first + 1} to {last + 1} of {count}: {error}" if count > 2 else str(error)
        raise InfeasibleError(message, error.joint, error.place, error.q) from None
