"""Moves from rest to rest that accelerate evenly, cruise, and brake evenly."""

import contextlib
import functools
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from armwright.robot.robot import Robot
from armwright.trajectory.limits import InfeasibleError, LimitOptions, MotionLimits
from armwright.trajectory.point_to_point import WITHOUT_JERK, EndState, plan_each
from armwright.trajectory.polynomials import taylor
from armwright.trajectory.samples import Samples
from armwright.trajectory.shortest import shortest, verified
from armwright.trajectory.trajectory import Trajectory
from armwright.values import Array

_USUAL_RAMP, _BRIEFEST_RAMP = 1 / 3, 1e-6  # shares of the duration
_SEARCHED = ("acceleration", "effort")
_WORTH_BENDING = 1e-3  # the least share of the duration for which a move leaves the straight line


def trapezoidal(
    q0: ArrayLike,
    q1: ArrayLike,
    duration: ArrayLike | None = None,
    *,
    robot: Robot | None = None,
    **limits: Unpack[LimitOptions],
) -> Trajectory:
    """The move from `q0` to `q1` with trapezoids of velocity. Jerk limits do not apply.

    Without a `duration` it is the shortest within the limits. With one, each ramp takes a third of it, if
    the limits allow. The path is straight in joint space unless that would take longer.
    """
    return plan_each(_plan, (q0,), (q1,), duration, robot, limits)


def _plan(start: EndState, goal: EndState, T: float | None, limits: MotionLimits) -> Trajectory:
    q0, travel = start[0], goal[0] - start[0]
    coasting, squared = np.abs(travel) / limits.velocity, np.abs(travel) / limits.acceleration

    def make(T: float, wanted: float, straight: bool) -> Trajectory:
        # With ramps of a share r, the velocity is d / (T (1 - r)) and the acceleration d / (T² r (1 - r)).
        longest = np.clip(1.0 - coasting / T, _BRIEFEST_RAMP, 0.5)
        briefest = 0.5 - np.sqrt(np.maximum(0.25 - squared / T**2, 0.0))
        if straight:
            longest, briefest = np.full_like(q0, longest.min()), briefest.max()
        return _trapezoids(q0, travel, T, T * np.minimum(np.maximum(wanted, briefest), longest))

    if T is not None:
        for wanted, straight in (_USUAL_RAMP, True), (0.5, True), (_USUAL_RAMP, False):
            with contextlib.suppress(InfeasibleError):
                return verified(make(T, wanted, straight), limits, WITHOUT_JERK)
        return verified(make(T, 0.5, False), limits, WITHOUT_JERK)

    if not limits.bounds_acceleration:
        raise limits.missing("A trapezoid without a duration", ("acceleration",), travel != 0)
    cruises = coasting**2 > squared
    times = np.where(cruises, coasting + squared / np.where(cruises, coasting, 1.0), 2.0 * np.sqrt(squared))

    def search(straight: bool) -> Trajectory:
        """Its ramps keep each velocity within its limit, at any duration from `times.max()` up."""
        family = functools.partial(make, wanted=0.5, straight=straight)
        return shortest(family, limits, "the move", times.max(), _SEARCHED)

    line = search(straight=True)
    to_beat = line.duration / (1.0 + _WORTH_BENDING)
    if to_beat <= times.max() or Samples.of(make(to_beat, 0.5, False), limits).usage(_SEARCHED) > 1.0:
        return line
    return min(line, search(straight=False), key=lambda move: move.duration)


def _trapezoids(q0: Array, travel: Array, T: float, ramps: Array) -> Trajectory:
    """Each joint accelerates for its own time, `ramps`, and brakes for as long."""
    breaks = np.unique([0.0, T, *ramps[travel != 0], *(T - ramps[travel != 0])])
    t, middle = breaks[:-1, None], 0.5 * (breaks[:-1, None] + breaks[1:, None])
    cruise = travel / (T - ramps)
    rate, left = cruise / ramps, T - t
    phases = [middle < ramps, middle > T - ramps]
    q = np.select(phases, [0.5 * rate * t**2, travel - 0.5 * rate * left**2], cruise * (t - 0.5 * ramps))
    qd = np.select(phases, [rate * t, rate * left], cruise)
    return Trajectory(breaks, taylor(q0 + q, qd, np.select(phases, [rate, -rate], 0.0)))
