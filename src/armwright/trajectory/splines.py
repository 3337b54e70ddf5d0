"""Splines through waypoints."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends import Compiled
from armwright.errors import InputError
from armwright.robot.robot import Robot
from armwright.trace import Argument, Scalar, scan
from armwright.trajectory.limits import WITHOUT_JERK, LimitOptions, MotionLimits
from armwright.trajectory.polynomials import hermite
from armwright.trajectory.shortest import shortest, verified
from armwright.trajectory.trajectory import Trajectory, hold, through
from armwright.values import Array, as_finite

MOST_WAYPOINTS = 1_000_000
_ROUNDED = 2e-3  # rad; π may have been written as 3.142
_SAME = 1e-9  # rad or m; waypoints that differ by less are one


def spline(
    waypoints: Sequence[ArrayLike] | Array,
    times: ArrayLike | None = None,
    *,
    robot: Robot | None = None,
    **limits: Unpack[LimitOptions],
) -> Trajectory:
    """A curve with continuous acceleration through rows of joint positions, from rest to rest.

    With `times` it is at each waypoint at its time, and waits at one that is repeated. Without, it is a
    path for `time_optimal`, which stays within the range that each joint's waypoints span.

    With a `robot`, it bends to stay within the position limits. Given limits and no times, it is evenly
    sped up to the shortest duration that they allow; given both, it is refused if it breaks them.
    """
    points = as_waypoints(waypoints)
    allowed = MotionLimits.of(robot, points.shape[1], limits).admitting(points[0])
    points = points if robot is None else unwrapped(robot, points)
    if times is not None:
        rows, gentle = timed_rows(points, times, allowed), allowed.knows("jerk")
        return verified(
            timed_spline(*rows, allowed.lower, allowed.upper, gentle=gentle), allowed, WITHOUT_JERK
        )
    path = spline_path(points, allowed)
    if path.duration == 0 or not allowed.knows(*WITHOUT_JERK):
        return path
    return shortest(path.rescaled, allowed, "the spline", 0.0, WITHOUT_JERK)


def as_waypoints(waypoints: Sequence[ArrayLike] | Array) -> Array:
    if isinstance(waypoints, Robot):
        raise InputError("A spline takes the waypoints first, and the robot as a keyword: robot=robot.")
    points = as_finite("waypoints", waypoints)
    if points.ndim != 2 or not points.size:
        raise InputError(
            f"waypoints must have one row of joint positions each, not the shape {points.shape}."
        )
    if len(points) > MOST_WAYPOINTS:
        raise InputError(f"There are {len(points):,} waypoints; the limit is {MOST_WAYPOINTS:,}.")
    return points


def spline_path(points: Array, limits: MotionLimits) -> Trajectory:
    """Its time runs with the distance between waypoints, and is one second a waypoint on average."""
    limits.require_position("Waypoint", points)
    points = distinct(points)
    if len(points) == 1:
        return hold(points[0])
    distance = np.cumsum(np.append(0.0, np.linalg.norm(np.diff(points, axis=0), axis=1)))
    bounds = (limits.lower, limits.upper) if limits.robot else (points.min(0), points.max(0))
    return _bounded(distance * ((len(points) - 1) / distance[-1]), points, *bounds)


def unwrapped(robot: Robot, points: Array, expected: Array | float = 0.0) -> Array:
    """Where a continuous joint's rows all lie within ±π, each step is the one nearest to the `expected`."""
    if not (wraps := robot.model.continuous).any():
        return points
    wraps = wraps & (np.abs(points).max(axis=0) <= np.pi + _ROUNDED)
    turns = np.trunc((np.diff(points, axis=0) - expected) / (np.pi + _ROUNDED)).clip(-1.0, 1.0)
    return points - 2.0 * np.pi * np.vstack([0.0 * points[0], turns.cumsum(axis=0)]) * wraps


def distinct(points: Array) -> Array:
    """Without those that repeat the one before."""
    return points[np.append(True, ~_repeats(points))]


def _repeats(points: Array) -> Array:
    """Whether each waypoint after the first repeats the one before it."""
    return np.abs(np.diff(points, axis=0)).max(axis=1) <= _SAME


def as_times(times: ArrayLike, count: int, repeats: Array | bool = False) -> Array:
    """One for each waypoint. Each must be later than the last, or the same where the waypoint `repeats`."""
    t = as_finite("times", times)
    if t.shape != (count,):
        raise InputError(f"times must have one value for each of {count} waypoints, not the shape {t.shape}.")
    if (early := np.where(repeats, np.diff(t) < 0, np.diff(t) <= 0)).any():
        i = early.argmax()
        raise InputError(
            f"times must rise, but waypoint {i + 1} is at {t[i]:g} s and waypoint {i + 2} at {t[i + 1]:g} s."
        )
    return t


def timed_rows(points: Array, times: ArrayLike, limits: MotionLimits) -> tuple[Array, Array]:
    """The times and the waypoints, checked. A row that is there twice counts once."""
    t = as_times(times, len(points), _repeats(points))
    if t[0] < 0:
        raise InputError(f"times must not be negative, but the first is {t[0]:g}.")
    limits.require_position("Waypoint", points)
    twice = np.diff(t) == 0
    return t[np.append(True, ~twice)], points[np.append(True, ~twice)]


def timed_spline(t: Array, points: Array, lower: Array, upper: Array, *, gentle: bool) -> Trajectory:
    """As `_bounded`, with a pause at each waypoint that is repeated."""
    bounds = [np.broadcast_to(x, points[1:].shape) for x in (lower, upper)]
    moves, end = [], 0.0
    for run in np.split(np.arange(len(t)), np.flatnonzero(_repeats(points)) + 1):
        if t[run[0]] > end:
            moves.append(hold(points[run[0]], t[run[0]] - end))
        if len(run) > 1:
            own = (x[run[:-1]] for x in bounds)
            moves.append(_bounded(t[run] - t[run[0]], points[run], *own, gentle=gentle))
        end = t[run[-1]]
    return moves[0].then(*moves[1:]) if moves else hold(points[0])


def _clamped_rates(t: Array, points: Array) -> tuple[Array, Array]:
    """The velocity v and acceleration at the knots of the cubic spline that is at rest at both ends.

    With spans h and mean slopes m: hᵢ vᵢ₋₁ + 2 (hᵢ₋₁ + hᵢ) vᵢ + hᵢ₋₁ vᵢ₊₁ = 3 (hᵢ mᵢ₋₁ + hᵢ₋₁ mᵢ).
    SciPy solves the same, but takes a third of a second to import.
    """
    h, qd = np.diff(t)[:, None], np.zeros(points.shape)
    m = np.diff(points, axis=0) / h
    if len(t) > 2:
        tables = Argument("diagonals", (3,), table=True), Argument("sums", qd.shape[1:], table=True)
        eliminate = Compiled.shared(_eliminate, *tables)
        above, sums = eliminate(
            np.hstack([h[1:], 2 * (h[:-1] + h[1:]), h[:-1]]), 3 * (h[1:] * m[:-1] + h[:-1] * m[1:])
        )
        qd[-2:0:-1] = eliminate(np.outer(above[::-1], [1, 0, 0]) + np.array([0, 1, 0]), sums[::-1])[1]
    starts = (6 * m - 4 * qd[:-1] - 2 * qd[1:]) / h
    return qd, np.vstack([starts, (2 * qd[-2] - 6 * m[-1]) / h[-1]])


def _eliminate(_: None, diagonals: Any, sums: Any) -> tuple[Array, Array]:
    """A sweep of Thomas's algorithm, which leaves a tridiagonal system with ones and the diagonal above."""

    def step(last: tuple[Scalar, Array], rows: tuple[Array, Array]) -> Any:
        (below, own, above), total = rows
        pivot = own - below * last[0]
        new = above / pivot, (total - below * last[1]) / pivot
        return new, new, False

    return scan(step, (0.0, np.zeros(sums.shape[-1])), (diagonals, sums))[1]


def _bounded(t: Array, points: Array, lower: Array, upper: Array, *, gentle: bool = False) -> Trajectory:
    """The clamped cubic spline; in the joints where that leaves the bounds, quintics that do not.

    The bounds hold for all pieces, or have a row for each. A `gentle` one also starts and ends with no
    acceleration, so its jerk is finite.
    """
    qd, qdd = _clamped_rates(t, points)
    if gentle:
        qdd[[0, -1]] = 0.0
    lower = np.minimum(lower, np.minimum(points[:-1], points[1:]))
    upper = np.maximum(upper, np.maximum(points[:-1], points[1:]))
    low, high = _cubic_range(np.diff(t), points, qd)
    leaves = ((low < lower - 1e-12) | (high > upper + 1e-12)).any(axis=0) | gentle
    if not leaves.any():
        return through(t, points, qd)

    # A quintic lies between its Bézier points, of which q + h qd/5 and q + 2h qd/5 + h² qdd/20 belong to
    # a knot. Here h is the signed length of the piece on either side, and nearly 0 where there is none.
    spans = np.diff(t, prepend=-1e-30, append=t[-1])[:, None]
    lower, upper = (np.where(leaves, x, far) for x, far in ((lower, -np.inf), (upper, np.inf)))
    beside = np.arange(-1, len(t)).clip(0, len(t) - 2)
    sides = [
        (h, lower[pieces] - points, upper[pieces] - points)
        for h, pieces in ((-spans[:-1], beside[:-1]), (np.maximum(spans[1:], 1e-30), beside[1:]))
    ]
    for h, below, above in sides:
        qd = np.clip(0.4 * h * qd, below, above) / (0.4 * h)
    for h, below, above in sides:
        qdd = np.clip(qdd, (below - 0.4 * h * qd) * 20 / h**2, (above - 0.4 * h * qd) * 20 / h**2)
    return through(t, points, qd, qdd)


def _cubic_range(spans: Array, points: Array, qd: Array) -> tuple[Array, Array]:
    """Each joint's lowest and highest position on each cubic, which are where the velocity is 0."""
    q, c, b, a = hermite(spans, (points[:-1], qd[:-1]), (points[1:], qd[1:])).swapaxes(0, 1)
    pivot = -(b + np.copysign(np.sqrt(np.maximum(b * b - 3 * a * c, 0.0)), b))
    with np.errstate(all="ignore"):
        x = np.clip(np.nan_to_num([pivot / (3 * a), c / pivot]), 0.0, spans[:, None])
    values = q + x * (c + x * (b + x * a))
    return values.min(axis=0), values.max(axis=0)
