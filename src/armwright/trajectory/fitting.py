"""Paths that keep within a tolerance of their waypoints, and heed only those that matter at that scale."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError
from armwright.robot.robot import Robot
from armwright.spatial.poses import rotation_log
from armwright.trajectory import curves
from armwright.trajectory.limits import MotionLimits
from armwright.trajectory.polynomials import taylor
from armwright.trajectory.splines import distinct, spline_path, timed_rows, timed_spline
from armwright.trajectory.trajectory import Trajectory, hold
from armwright.values import Array, as_positive, per_joint

_OF_JOINTS = 2e-3, 1e-3  # rad and m: the default, which covers waypoints rounded to 0.1° or 1 mm
_OF_TOOL = 2e-4  # m
_OF_SIZE = 0.02  # no default is more than this share of the whole motion's size
_FINEST = 1e-9
_DEEPEST = 24  # splits at the worst point, after which they are in the middle, which bounds their number
_SETTLING = 12  # rounds of moving the corners outward; each at least halves the error
_DENSE = 8  # fewer waypoints than this do not trace a curve
_LONGEST_TURN = 3.0  # rad; a line turns the short way


def joint_tolerance(robot: Robot, points: Array, tolerance: ArrayLike | None) -> Array:
    """For each joint."""
    if tolerance is None and len(points) < 3:  # there is nothing to fit
        return np.zeros(robot.dof) + _FINEST
    if tolerance is None:
        usual = robot.model.by_kind(*_OF_JOINTS)
        return np.minimum(usual, _OF_SIZE * np.ptp(points, axis=0).max() + _FINEST)
    if (given := per_joint("tolerance", tolerance, robot.dof)).min() <= 0:
        raise InputError(f"tolerance must be positive, not {given.min():g}.")
    return given


def near_paths(points: Array, tolerance: Array, limits: MotionLimits) -> list[Trajectory]:
    """Paths within the tolerance of the straight lines between the waypoints. Any may be quickest."""
    points = distinct(points) if len(points) > 2 else points
    if len(points) < 3:
        return [spline_path(points, limits)]
    kept, error = _corners(points / tolerance, 0.5)
    if len(corners := distinct(points[kept])) < 3:
        return [spline_path(corners, limits)]
    paths = [_rounded(corners, (1.0 - error) * tolerance, limits)]
    if len(points) >= _DENSE:
        shares, t = _eased_times(points)
        curve = fitted_spline(points, t, tolerance, limits, boxed=False)
        between = np.linspace(t[:-1], t[1:], 4, endpoint=False)[1:].ravel()
        along = between**2 * (3.0 - 2.0 * between)
        lines = np.column_stack([np.interp(along, shares, joint) for joint in points.T])
        paths += [curve] * bool((np.abs(curve(between).q - lines) <= tolerance).all())
    return paths


def fitted_spline(
    points: Array, times: ArrayLike | None, tolerance: Array, limits: MotionLimits, *, boxed: bool = True
) -> Trajectory:
    """A spline through as few of the waypoints as bring it within the tolerance of all, at their times.

    If it is `boxed`, no joint overshoots the waypoints that it is between by more than the tolerance.
    """
    if times is None:
        if len(points := distinct(points)) == 1:
            return hold(points[0])
        shares, eased = _eased_times(points)
        times = shares if len(points) < _DENSE else eased  # a short first piece cannot reach full speed
    t, points = timed_rows(points, times, limits)

    def spline(kept: Array) -> Trajectory:
        lower, upper = limits.lower, limits.upper
        if boxed and len(kept) > 1:
            low, high = (f(f.reduceat(points, kept[:-1]), points[kept[1:]]) for f in (np.minimum, np.maximum))
            lower, upper = np.maximum(lower, low - tolerance), np.minimum(upper, high + tolerance)
        return timed_spline(t[kept], points[kept], lower, upper, gentle=limits.knows("jerk"))

    return spline(_knots(len(t), lambda kept: (np.abs(spline(kept)(t).q - points) > tolerance).any(axis=1)))


def line_ends(poses: Array, tolerance: ArrayLike | None) -> Array:
    """The poses at which straight lines must end, for all others to be within the tolerance (m) of those."""
    rotations = poses[:, :3, :3]
    turns = np.array([np.zeros(3), *map(rotation_log, rotations[1:] @ rotations[:-1].mT)])
    places = np.hstack([poses[:, :3, 3], curves.TURN_AS_LENGTH * turns.cumsum(axis=0)])
    far = np.flatnonzero(np.diff(np.linalg.norm(turns, axis=1).cumsum() // _LONGEST_TURN))
    return _corners(places / _tool_tolerance(poses, tolerance), 1.0, np.append(far, far + 1))[0]


def curve_knots(poses: Array, tolerance: ArrayLike | None) -> Array:
    """The poses that a smooth curve must pass through, to come within the tolerance (m) of all."""
    most, along = _tool_tolerance(poses, tolerance), curves.distances(poses)

    def misses(kept: Array) -> Array:
        own = curves.distances(poses[kept])
        shares = np.interp(along, along[kept], own / max(own[-1], _FINEST))
        return _sizes(curves.smooth(poses[kept]).poses(shares) - poses) > most

    return _knots(len(poses), misses)


def _tool_tolerance(poses: Array, tolerance: ArrayLike | None) -> float:
    if tolerance is None:
        return min(_OF_TOOL, _OF_SIZE * _sizes(poses - poses[0]).max() + _FINEST)
    return as_positive("tolerance", tolerance)


def _sizes(differences: Array) -> Array:
    """Of differences of poses, in m."""
    return np.asarray(np.abs(differences * [*[curves.TURN_AS_LENGTH] * 3, 1.0]).max(axis=(1, 2)))


def _knots(count: int, misses: Callable[[Array], Array]) -> Array:
    """From the two ends on, halve each stretch in which the curve through the knots `misses` a point."""
    kept = np.unique([0, count - 1])
    while len(kept) < count:
        stretch = kept[1:].searchsorted(np.flatnonzero(misses(kept)))
        if len(more := np.union1d(kept, (kept[stretch] + kept[stretch + 1]) // 2)) == len(kept):
            break
        kept = more
    return kept


def _eased_times(points: Array) -> tuple[Array, Array]:
    """Each one's share of the way, and the time t at which 3 t² - 2 t³ reaches that."""
    way = np.append(0.0, np.linalg.norm(np.diff(points, axis=0), axis=1)).cumsum()
    t = 0.5 - np.sin(np.arcsin(1.0 - 2.0 * way / way[-1]) / 3.0)
    return way / way[-1], t - t[0]


def _corners(points: Array, within: float, needed: ArrayLike = 0) -> tuple[Array, float]:
    """Douglas and Peucker's choice of points, and how far the lines between those are from the rest.

    Each point is compared with a place that never moves back along its line, so a reversal is kept.
    """
    kept = np.union1d([0, len(points) - 1], np.asarray(needed, int))
    for depth in range(len(points) if len(kept) > 1 else 0):
        line = np.arange(len(kept) - 1).repeat(np.diff(kept))
        ways, offsets = np.diff(points[kept], axis=0)[line], points[:-1] - points[kept[line]]
        shares = (np.vecdot(offsets, ways) / (np.vecdot(ways, ways) + 1e-300)).clip(0.0, 1.0)
        shares = np.maximum.accumulate(line + shares) - line
        errors = np.abs(offsets - shares[:, None] * ways).max(axis=1)
        errors[kept[:-1]] = 0.0
        worst = np.maximum.reduceat(errors, kept[:-1])
        if worst.max() <= within:
            return kept, float(worst.max())
        splits = (kept[:-1] + kept[1:]) // 2
        if depth < _DEEPEST:
            at = np.flatnonzero(errors == worst[line])
            splits[line[at]] = at
        kept = np.union1d(kept, splits[worst > within])
    return kept, 0.0


def _rounded(points: Array, room: Array, limits: MotionLimits) -> Trajectory:
    """Lines, and a parabola through each corner. Its time is the distance along the lines.

    A parabola that reaches r along both edges passes its control point at r (b - a) / 4, where a and b are
    their directions. So that point is moved out by as much, and r is what keeps that within the `room`.
    """
    spans = np.linalg.norm(np.diff(points, axis=0), axis=1)[:, None]
    most, control = 0.5 * np.minimum(spans[:-1], spans[1:]), points.copy()
    for round_ in range(_SETTLING + 1):
        slopes = np.diff(control, axis=0) / spans
        turns = np.diff(slopes, axis=0)
        reach = np.minimum(most, 4.0 / (np.abs(turns / room).max(axis=1, keepdims=True) + _FINEST))
        if round_ < _SETTLING:
            control[1:-1] = (points[1:-1] - 0.25 * reach * turns).clip(limits.lower, limits.upper)
    reaches = np.vstack([[0.0], reach, [0.0]])
    pieces, times = np.zeros((2 * len(spans) - 1, 3, points.shape[1])), np.zeros((2 * len(spans) - 1, 1))
    pieces[::2, :2] = taylor(control[:-1] + reaches[:-1] * slopes, slopes)
    pieces[1::2] = taylor(control[1:-1] - reach * slopes[:-1], slopes[:-1], turns / (2.0 * reach))
    times[::2], times[1::2] = spans - reaches[:-1] - reaches[1:], 2.0 * reach
    kept = times[:, 0] > 1e-12
    return Trajectory(np.append(0.0, times[kept].cumsum()), pieces[kept])
