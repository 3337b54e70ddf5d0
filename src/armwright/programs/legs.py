"""The joint path of one step, and the timing of several in a row."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from armwright.paths.finding import find_path
from armwright.paths.tilt import Cone
from armwright.programs.stages import Stage, named
from armwright.robot.robot import Robot
from armwright.trajectory.limits import InfeasibleError, MotionLimits, shown
from armwright.trajectory.optimal.constraints import bezier
from armwright.trajectory.optimal.timing import paced
from armwright.trajectory.polynomials import padded
from armwright.trajectory.proof import doubtful_times, is_proved, tilted_times
from armwright.trajectory.resampling import ROUNDING
from armwright.trajectory.smoothing import smoothed
from armwright.trajectory.tool_paths import CurveFollower, faded_in
from armwright.trajectory.trajectory import Trajectory, hold
from armwright.values import Array

STILL = 1e-8  # rad or m
_RESERVE = 1e-3  # of a squared speed
_SHARES = np.array([1e-9, 0.5, 1.0 - 1e-9])  # of an interval; its very ends may be corners


@dataclass(frozen=True, eq=False)
class Leg:
    """All or some of a step's path. Its time is only a parameter, and is 0 if the arm is there already."""

    stage: Stage
    path: Trajectory
    cone: Cone | None = None

    @property
    def end(self) -> Array:
        return state_at(self.path, self.path.duration)[0]

    def shifted(self, turns: Array) -> Leg:
        if not turns.any():
            return self
        pieces = self.path.coefficients.copy()
        pieces[:, 0] += turns
        return replace(self, path=Trajectory(self.path.breaks, pieces))

    def is_proved(self, slack: float) -> bool:
        """Free and within its cone, with all that is within `slack` of it."""
        free = all(is_proved(clearance, self.path, slack) for clearance in self.stage.clearances)
        return free and not (self.cone and len(tilted_times(self.cone, self.path, slack)))

    def proved(self) -> Leg:
        """Itself, or an error that names what is in the way."""
        for clearance in self.stage.clearances:
            if len(times := doubtful_times(clearance, self.path)):
                q = self.path(times).q
                worst = q[clearance.smallest(q[:: len(q) // 32 + 1]).argmin() * (len(q) // 32 + 1)]
                pair = clearance.obstruction(worst) or clearance.closest(worst)
                where = shown(self.stage.robot.pose(worst)[:3, 3])
                advice = " A move would go round." * (self.stage.step.kind == "joint")
                message = f"{self.stage.label}: It is not free. With the tip at {where} m, {pair}.{advice}"
                raise InfeasibleError(message, q=worst)
        if self.cone and len(tilted_times(self.cone, self.path)):
            raise self.stage.refusal("The tool leaves its cone. Allow more tilt, or raise the rate.")
        return self


def joint_leg(stage: Stage, start: Array, goal: Array, seed: int, time_limit: float) -> Leg:
    """Straight or, for a free move where that is blocked, round the scene if there is time to search."""
    tilt, (clearance,) = stage.step.tilt, stage.clearances
    with named(stage.label):
        cone = None if tilt is None else Cone.of(stage.robot, tilt, start)
        moves = np.abs(goal - start).max() > STILL
        edge = Trajectory(np.array([0.0, 1.0]), np.array([[start, goal - start]])) if moves else hold(start)
        if stage.step.kind == "joint":
            return Leg(stage, edge).proved()
        if (straight := Leg(stage, edge, cone)).is_proved(ROUNDING):
            return straight
        if not time_limit:
            raise InfeasibleError("The straight way is not free.")
        way = find_path(
            clearance, start, goal, seed=seed, time_limit=time_limit, tilt=cone.tilt if cone else None
        )
        return Leg(stage, smoothed(clearance, [way.waypoints], stage.gentle, ROUNDING, cone), cone)


def tool_leg(stage: Stage, robot: Robot, start: Array) -> Leg:
    """`robot` has the position limits that inverse kinematics keeps."""
    limits, oriented = MotionLimits.of(robot, robot.dof, {}), stage.is_oriented
    curve = stage.curve(inside := start.clip(limits.lower, limits.upper))
    if max(curve.length, curve.angle) < 10 * STILL:
        return Leg(stage, hold(start)).proved()
    with named(stage.label):
        path = CurveFollower(limits, curve, None, oriented, eased=False).joint_path(inside)
    return Leg(stage, faded_in(path, start - inside)).proved()


def timed(legs: Sequence[Leg], intervals: int) -> tuple[Trajectory, Array]:
    """The fastest motion along legs with one payload, from rest to rest; and the time at the end of each."""
    stages, path = [leg.stage for leg in legs], joined([leg.path for leg in legs])
    ends = np.cumsum([leg.path.duration for leg in legs])
    caps = np.array([(stage.step.speed, stage.step.angular_speed) for stage in stages])

    def pace(nodes: Array) -> Array:
        if np.isinf(caps).all():
            return np.full(len(nodes) - 1, np.inf)
        t = nodes[:-1] + _SHARES[:, None] * (nodes[1:] - nodes[:-1])
        twists = stages[0].robot.velocity(*state_at(path, t)).reshape(3, -1, 2, 3)
        squares = np.max(bezier(list((twists * twists).sum(axis=3))), axis=0) + 1e-30
        return (1.0 - _RESERVE) * (caps[ends[:-1].searchsorted(t[1])] ** 2 / squares).min(axis=1)

    try:
        move, places = paced(path, stages[0].gentle, intervals, pace)
    except InfeasibleError as error:
        with named(stages[ends[:-1].searchsorted((error.place or 0.0) * ends[-1])].label):
            raise
    return move, np.interp(ends, places, move.breaks)


def state_at(path: Trajectory, t: Array | float) -> tuple[Array, Array]:
    """Position and velocity, with no sampler to set up: most paths here are looked at once or twice."""
    piece = path.breaks[1:-1].searchsorted(t, "right")
    terms, since = path.coefficients[piece], (t - path.breaks[piece])[..., None]
    q, qd = terms[..., -1, :], np.zeros_like(terms[..., 0, :])
    for k in range(terms.shape[-2] - 2, -1, -1):
        q, qd = q * since + terms[..., k, :], qd * since + q
    return q, qd


def joined(paths: Sequence[Trajectory]) -> Trajectory:
    """As `Trajectory.then`, for paths that are known to meet."""
    order, starts = (
        max(x.coefficients.shape[1] for x in paths),
        np.cumsum([0.0, *(x.duration for x in paths)]),
    )
    breaks = np.concatenate([[0.0], *(start + x.breaks[1:] for start, x in zip(starts, paths, strict=False))])
    return Trajectory(breaks, np.concatenate([padded(x.coefficients, order) for x in paths]))


def between(path: Trajectory, begin: float, end: float) -> Trajectory:
    """That stretch of it, from time 0."""
    first = int(path.breaks[1:-1].searchsorted(begin + 1e-12, "right"))
    last = max(int(path.breaks[1:-1].searchsorted(end - 1e-12)), first)
    pieces, offset = path.coefficients[first : last + 1].copy(), begin - path.breaks[first]
    powers = range(pieces.shape[1])
    pieces[0] = (
        np.array([[math.comb(k, i) * offset ** max(k - i, 0) for k in powers] for i in powers]) @ pieces[0]
    )
    return Trajectory(np.concatenate([[begin], path.breaks[first + 1 : last + 1], [end]]) - begin, pieces)
