"""`time_optimal`: solve on a grid, check on the full model, and refine until the check passes."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, Unpack

import numpy as np

from armwright.backends import Compiled
from armwright.errors import ArmwrightWarning
from armwright.robot.robot import Robot, require_robot
from armwright.trace import Argument, Scalar
from armwright.trajectory.limits import WITHOUT_JERK, InfeasibleError, LimitOptions, MotionLimits, shown
from armwright.trajectory.optimal import constraints, passes
from armwright.trajectory.optimal.constraints import FASTEST, NO_LIMIT
from armwright.trajectory.optimal.grid import MOST_INTERVALS, Grid
from armwright.trajectory.polynomials import composed, each_piece, piece_arguments
from armwright.trajectory.samples import Samples
from armwright.trajectory.trajectory import LARGEST_GAP, Trajectory, hold, require_single
from armwright.values import Array, as_whole

_RESERVE = 3e-4  # of each limit, for what the bounds leave out
_MOST_ROUNDS = 40
_MOST_RETRIES = 2  # on a finer grid, before a path counts as infeasible
_SLIGHT_DRAG = 0.01  # of a torque limit; so little friction need not be linearised twice
_SETTLED = 2e-3  # of the duration, from one round to the next
_UNBOUNDED = 1e4  # rad/s or m/s


def time_optimal(
    robot: Robot, path: Trajectory, *, grid: int | None = None, **limits: Unpack[LimitOptions]
) -> Trajectory:
    """The fastest way along `path`, from rest to rest, under velocity, acceleration and torque limits.

    The torque is the full model's, with payload and friction. The path's own timing is ignored, and the arm
    stops at its corners. Acceleration steps, so jerk limits do not apply. `grid` is the number of intervals
    to start from: fewer are quicker to solve and give a slower motion, which is still within the limits.
    """
    require_robot("time_optimal", robot)
    require_single("path", path, robot.dof)
    grid = None if grid is None else as_whole("grid", grid, 2, MOST_INTERVALS)
    return fastest(path, MotionLimits.of(robot, robot.dof, limits), grid)


def fastest(
    path: Trajectory, limits: MotionLimits, intervals: int | None = None, *, hasten: bool = True
) -> Trajectory:
    """As `time_optimal`. Unless it may `hasten`, it is nowhere faster than the path's own timing."""
    assert limits.robot
    grid = Grid.of(path, intervals)
    _require_holding(path, limits)
    if grid is None:
        limits.admitting(path.start).require_position("The path", path.start)
        return hold(path.start)
    solver = _Solver(path, limits, FASTEST if hasten else path.duration**-2)
    move = solver.solve(grid)
    if (racing := np.abs(move.coefficients[:, 1]).max(axis=0) > _UNBOUNDED).any():
        raise limits.missing("The fastest timing", ("velocity", "acceleration"), racing)
    if not limits.bounds_acceleration:
        warnings.warn(
            f"{limits.robot.name} has no acceleration limits, and no torque limits with masses, so this "
            "timing starts and stops almost at once. Give max_acceleration before an arm follows it.",
            ArmwrightWarning,
            stacklevel=3,
        )
    return move


def paced(
    path: Trajectory, limits: MotionLimits, intervals: int, pace: Callable[[Array], Array]
) -> tuple[Trajectory, Array]:
    """As `fastest`, and the path's own time at each break of the result.

    `pace` takes the path's times at the nodes, and gives the greatest (d time / dt)² between each two.
    """
    _require_holding(path, limits)
    if (grid := Grid.of(path, intervals)) is None:
        return hold(path.start), np.array([0.0, path.duration])
    solver = _Solver(path, limits, FASTEST)
    solver.pace = pace
    return solver.solve(grid), solver.nodes * path.duration


class _Solver:
    pace: Callable[[Array], Array] | None = None
    ceiling: Array | float  # on x, for all intervals or for each
    nodes: Array  # of the last grid

    def __init__(self, path: Trajectory, limits: MotionLimits, ceiling: float) -> None:
        assert limits.robot
        self.path, self.limits, self.robot, self.ceiling = path, limits, limits.robot, ceiling
        self.kinds = tuple(kind for kind in ("acceleration", "effort", "tool_speed") if limits.knows(kind))
        rows = [getattr(limits, name) for name in (*WITHOUT_JERK, "lower", "upper")]
        rows.insert(3, np.full(path.dof, limits.tool_speed))
        self.limit_rows = np.maximum(np.minimum(rows, NO_LIMIT), -NO_LIMIT)

    def solve(self, grid: Grid) -> Trajectory:
        guess, previous, retries, fresh = np.zeros(len(grid.piece) + 1), np.inf, 0, True
        for round_ in range(_MOST_ROUNDS):
            if fresh:
                intervals = each_piece(_cut_out, grid.pieces[grid.piece], grid.start, grid.end)
                lengths, stops = grid.lengths, grid.stops
                if self.pace:
                    self.nodes, span = grid.nodes, self.path.duration
                    self.ceiling = np.minimum(self.pace(self.nodes * span)[:, None] / span**2, FASTEST)
            x, drag = self._speeds(intervals, lengths, stops, guess)
            timed = intervals, lengths, _ends(x)
            used = _each(constraints.usage, self.robot, *timed, self.limit_rows, kinds=self.kinds)
            if round_ == 0 and used.overshoot.max() > LARGEST_GAP:
                Samples.of(self.path, self.limits).require_positions("The path")
            speeds = np.sqrt(x)
            durations = 2.0 * lengths / np.maximum(speeds[:-1] + speeds[1:], 1e-30)
            total, stalled = durations.sum(), durations > 1e4
            settled = drag < _SLIGHT_DRAG or abs(total - previous) < _SETTLED * total
            broken = (np.maximum(used.sampled, used.between) > 1.0) | stalled
            if settled and not broken.any():
                pieces = each_piece(_in_time, intervals, lengths, speeds[:-1], x[1:] - x[:-1])
                return Trajectory(np.concatenate([[0.0], durations.cumsum()]), pieces)

            coarse = broken & (used.between > used.sampled + _RESERVE / 2) & (settled | stalled.any())
            if round_ > 3 and (settled or stalled.any()) and (broken & ~coarse).any():
                # Either the grid is too coarse to pass a narrow place, or nothing passes it.
                if (retries := retries + 1) > _MOST_RETRIES:
                    break
                coarse = np.full(len(broken), len(broken) < MOST_INTERVALS / 4) | broken
            guess, previous, fresh = x, total, coarse.any()
            if fresh:
                nodes, grid = grid.nodes, grid.cut(np.where(coarse, 3, 1))
                guess = np.interp(grid.nodes, nodes, x)
        raise _too_heavy(self.path, self.limits, grid.nodes[np.argmax(broken)])

    def _speeds(self, intervals: Array, lengths: Array, stops: Array, guess: Array) -> tuple[Array, float]:
        """x at each node, and the drag."""
        beside_stop, limits = 1.0 * (stops[:-1] | stops[1:]), self.limit_rows[:4] * (1.0 - _RESERVE)
        given = intervals, lengths, _ends(guess), beside_stop, limits
        found = _each(constraints.bounds, self.robot, *given, kinds=self.kinds)
        caps = np.minimum(found.caps, self.ceiling)
        caps[stops[:-1], 0] = 0.0
        x = _passes(found.ahead.shape[1:])(caps, found.ahead, found.behind)
        return np.concatenate([[0.0], x]), found.drag.max()


@functools.cache
def _passes(lines: tuple[int, ...]) -> Compiled:
    rows = {"caps": (2,), "ahead": lines, "behind": lines}
    return Compiled(passes.greatest_speeds, None, [Argument(*own, table=True) for own in rows.items()])


def _ends(x: Array) -> Array:
    return x.repeat(2)[1:-1].reshape(-1, 2)


def _cut_out(_: None, piece: Array, start: Scalar, end: Scalar) -> Array:
    return composed(piece, [start, end - start])


def _in_time(_: None, interval: Array, length: Scalar, speed: Scalar, gain: Scalar) -> Array:
    """σ = (ṡ₀ t + s̈ t² / 2) / length, where s̈ = (x₁ - x₀) / (2 length)."""
    return composed(interval, [0.0, speed / length, 0.25 * gain / (length * length)])


def _each(function: Callable[..., Any], robot: Robot, *arrays: Array, **options: Any) -> Any:
    """`function` on every interval. The last array holds the limits, which all share."""
    arguments = piece_arguments(*(array.shape[1:] for array in arrays[:-1]), arrays[-1].shape)
    return robot.kernel(function, arguments, **options)(*arrays)


def _require_holding(path: Trajectory, limits: MotionLimits) -> None:
    """The arm stands still before and after the motion."""
    if limits.robot and limits.knows("effort"):
        last = (path.breaks[-1] - path.breaks[-2]) ** np.arange(
            path.coefficients.shape[1]
        ) @ path.coefficients[-1]
        q = np.array([path.coefficients[0, 0], last])
        torques = limits.torques(q, 0.0 * q, 0.0 * q)
        for end in (np.abs(torques) > limits.effort).nonzero()[0][:1]:
            raise _overload(limits, end, q[end], torques[end], "to hold the arm still")


def _too_heavy(path: Trajectory, limits: MotionLimits, place: float) -> InfeasibleError:
    """A path along which the arm could creep is feasible, so name the worst place where it cannot."""
    samples = Samples.of(path, limits)
    torque = limits.torques(samples.q, 1e-12 * samples.velocity, 0.0 * samples.q)
    shares = (np.abs(torque) / limits.effort).max(axis=1)
    # The stretch of overload nearest to where the timing broke down.
    heavy = shares >= min(1.0, shares.max())
    stretch = np.cumsum(~heavy)
    nearest = np.where(heavy, np.abs(samples.t - place * path.duration), np.inf).argmin()
    i = np.where(heavy & (stretch == stretch[nearest]), shares, 0.0).argmax()
    place = samples.t[i] / path.duration
    return _overload(limits, place, samples.q[i], torque[i], "against gravity and dry friction alone")


def _overload(limits: MotionLimits, place: float, q: Array, torque: Array, purpose: str) -> InfeasibleError:
    j = int((np.abs(torque) / limits.effort).argmax())
    verdict = "more than" if abs(torque[j]) > limits.effort[j] else "which leaves too little of"
    return InfeasibleError(
        f"No timing of this path is feasible. {place:.1%} of the way along, at q = {shown(q)}, joint "
        f"{limits.name(j)!r} needs {abs(torque[j]):.4g} {limits.unit('effort', j)} {purpose}, "
        f"{verdict} its limit of {limits.effort[j]:.4g}.",
        limits.name(j),
        float(place),
        q,
    )
