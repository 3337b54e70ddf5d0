"""From waypoints to rows that a controller can follow, with their check."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Unpack

import numpy as np
from numpy.typing import ArrayLike

from armwright.collision.clearance import Clearance
from armwright.errors import InputError, unknown_name
from armwright.findings import Finding, warn_of
from armwright.ik.inputs import PoseLike
from armwright.paths.finding import TIME_LIMIT
from armwright.paths.tilt import Cone, Tilt
from armwright.results import Judged, Recorded
from armwright.robot.robot import Robot, require_robot
from armwright.trajectory.checking import TrajectoryCheck, as_clearance, checked
from armwright.trajectory.drafts import JOINT_METHODS, TOOL_METHODS, Task
from armwright.trajectory.limits import (
    InfeasibleError,
    LimitOptions,
    MotionLimits,
    with_safe_defaults,
)
from armwright.trajectory.proof import doubtful_times, is_proved, tilted_times
from armwright.trajectory.resampling import (
    RATE,
    ROUNDING,
    even_rows,
)
from armwright.trajectory.route import Route
from armwright.trajectory.trajectory import Trajectory
from armwright.trajectory.waypoints import Waypoints
from armwright.values import Array

if TYPE_CHECKING:
    from armwright.trajectory.report import PlanReport


@dataclass(frozen=True, eq=False)
class Plan(Judged, Recorded):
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

    def __repr__(self) -> str:
        return f"<Plan for {self.robot.name!r}: {self.method}, {self.move.duration:.6g} s>"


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
        task = Task(allowed, limits, method, points.times, duration, speed, tolerance)
        drafts = task.along_tool(points)
    else:
        route = Route(
            clearance, robot, points.start, points.values, seed, time_limit, tool=points.tool, tilt=tilt
        )
        reaching, start = _reaching(robot, route.waypoints), route.waypoints[0]
        differs = "margin" in limits or notes or reaching is not robot
        allowed = (MotionLimits.of(reaching, robot.dof, limits) if differs else whole).admitting(start)
        task = Task(allowed, limits, method, points.times, duration, speed, tolerance)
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
