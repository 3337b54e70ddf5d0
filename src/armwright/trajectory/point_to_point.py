"""Moves from one state to another, in which all joints finish together.

Each takes a `duration`, or limits, or both. The limits are those of `robot`, torque included, and the
keywords of `LimitOptions`. Without a duration a move is the shortest of its shape within them. With one, a
move that would break them is refused.
"""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends import Compiled
from armwright.errors import InputError
from armwright.robot.robot import Robot
from armwright.trace import Argument, Scalar
from armwright.trajectory.limits import RATES, WITHOUT_JERK, InfeasibleError, LimitOptions, MotionLimits
from armwright.trajectory.polynomials import hermite, padded, taylor
from armwright.trajectory.samples import Samples
from armwright.trajectory.shortest import ROUNDING, shortest, verified
from armwright.trajectory.trajectory import REST, Trajectory, hold
from armwright.values import Array, as_finite, batch_axes, common_batch, per_joint

EndState = tuple[Array, ...]  # q and some of its derivatives
Planner = Callable[[EndState, EndState, float | None, MotionLimits], Trajectory]

_NAMES = ("q", "qd", "qdd")
_START_NAMES, _GOAL_NAMES = ("q0", "qd0", "qdd0"), ("q1", "qd1", "qdd1")
_ENDS = {n: [Argument(x, ()) for x in ("duration", *_START_NAMES[:n], *_GOAL_NAMES[:n])] for n in (2, 3)}
# The peak velocity, acceleration and jerk of a move by 1 in 1 s from rest to rest, by the length of a state.
_UNIT_PEAKS = {2: (1.5, 6.0, 0.0), 3: (15 / 8, 10 / 3**0.5, 60.0)}
_USUAL_RAMP, _BRIEFEST_RAMP = 1 / 3, 1e-6  # shares of the duration
RESIDUE = 1e-12  # rad or m
_SEARCHED = ("acceleration", "effort")
_OVER = 0.02  # the share by which a measured start may exceed a limit on its rates
_WORTH_BENDING = 1e-3  # the least share of the duration for which a move leaves the straight line


def cubic(
    q0: ArrayLike,
    q1: ArrayLike,
    duration: ArrayLike | None = None,
    *,
    qd0: ArrayLike = 0.0,
    qd1: ArrayLike = 0.0,
    robot: Robot | None = None,
    **limits: Unpack[LimitOptions],
) -> Trajectory:
    """The cubic from `q0` to `q1`. Its acceleration steps at both ends, so jerk limits do not apply.

    Without a `duration` it is the shortest within the limits. Leading axes, and `duration`'s, are a batch.
    """
    return _polynomial_move((q0, qd0), (q1, qd1), duration, robot, limits)


def quintic(
    q0: ArrayLike,
    q1: ArrayLike,
    duration: ArrayLike | None = None,
    *,
    qd0: ArrayLike = 0.0,
    qd1: ArrayLike = 0.0,
    qdd0: ArrayLike = 0.0,
    qdd1: ArrayLike = 0.0,
    robot: Robot | None = None,
    **limits: Unpack[LimitOptions],
) -> Trajectory:
    """The minimum-jerk move from `q0` to `q1`, at rest at both ends unless their rates are given.

    Without a `duration` it is the shortest within the limits. Leading axes, and `duration`'s, are a batch.
    """
    return _polynomial_move((q0, qd0, qdd0), (q1, qd1, qdd1), duration, robot, limits)


def _polynomial_move(
    start: tuple[ArrayLike, ...],
    goal: tuple[ArrayLike, ...],
    duration: ArrayLike | None,
    robot: Robot | None,
    limits: LimitOptions,
) -> Trajectory:
    if duration is None or robot is not None or limits:
        return plan_each(_limited_polynomial, start, goal, duration, robot, limits)
    first, last, T, batch = _checked(start, goal, duration)
    assert T is not None
    if batch:
        return Trajectory(T[..., None] * [0.0, 1.0], hermite(T, first, last)[..., None, :, :])
    return _polynomial(first, last, float(T))


def _polynomial(start: EndState, goal: EndState, T: float) -> Trajectory:
    """The joints are a batch axis, so one kernel serves any number of them."""
    by_joint = Compiled.shared(_hermite_of_joint, *_ENDS[len(start)])(float(T), *start, *goal)
    return Trajectory(np.array([0.0, T]), by_joint.T[None].copy())


def _hermite_of_joint(_: None, span: Scalar, *ends: Scalar) -> Array:
    start, goal = np.reshape(np.array(ends), (2, -1, 1))
    return hermite(np.array(span), tuple(start), tuple(goal))[:, 0]


def _limited_polynomial(start: EndState, goal: EndState, T: float | None, limits: MotionLimits) -> Trajectory:
    quantities = RATES if len(start) == 3 else WITHOUT_JERK
    make = functools.partial(_polynomial, start, goal)
    if np.count_nonzero(start[1:]):  # what it starts with cannot be helped
        given = zip(RATES, start[1:], strict=False)
        limits = replace(limits, **{name: np.maximum(getattr(limits, name), np.abs(x)) for name, x in given})
    if T is not None:
        return verified(make(T), limits, quantities)
    travel, rates = goal[0] - start[0], (limits.velocity, limits.acceleration, limits.jerk)
    if not np.any([*start[1:], *goal[1:]]):
        peaks = enumerate(zip(_UNIT_PEAKS[len(start)], rates, strict=True), start=1)
        least = max(np.max(peak * np.abs(travel) / limit) ** (1 / k) for k, (peak, limit) in peaks)
        return shortest(make, limits, "the move", least, quantities)
    least = max(np.max(np.abs(b - a) / limit) for a, b, limit in zip(start, goal, rates, strict=False))
    mean = 0.5 * (start[1] + goal[1])
    coasting = travel[mean != 0] / mean[mean != 0]  # the durations at which a joint accelerates evenly
    return shortest(make, limits, "the move", least, quantities, windows=tuple(coasting))


def plan_each(
    planner: Planner,
    start: tuple[ArrayLike, ...],
    goal: tuple[ArrayLike, ...],
    duration: ArrayLike | None,
    robot: Robot | None,
    limits: LimitOptions,
) -> Trajectory:
    """Check the arguments, and plan each move of their batch."""
    first, last, durations, batch = _checked(start, goal, duration)
    dof = first[0].shape[-1]
    allowed = MotionLimits.of(robot, dof, limits)
    if durations is None and not allowed.knows(*RATES):
        raise InputError(
            "Give a duration, or limits that decide it: a robot whose description has them, or max_velocity "
            "and max_acceleration."
        )

    def one(a: EndState, b: EndState, T: Array | None) -> Trajectory:
        own = allowed.admitting(a[0]) if robot else allowed
        if len(a) > 1 and np.count_nonzero(a[1:]):
            a = (a[0], *(np.where(np.abs(x) < REST, 0.0, x) for x in a[1:]))  # rounding's residue
        _require_allowed(own, a, "0", _OVER)
        _require_allowed(own, b, "1", ROUNDING)
        seconds = None if T is None else float(T)
        if not np.count_nonzero(np.abs(a[0] - b[0]) > RESIDUE) and not np.any([*a[1:], *b[1:]]):
            return hold(a[0], seconds or 0.0)
        return planner(a, b, seconds, own)

    if not batch:
        return one(first, last, durations)
    moves = []
    for index in np.ndindex(batch):
        a, b = (tuple(np.broadcast_to(x, (*batch, dof))[index] for x in state) for state in (first, last))
        moves.append(one(a, b, None if durations is None else np.broadcast_to(durations, batch)[index]))
    return _stacked(moves, batch)


def _checked(
    start: tuple[ArrayLike, ...], goal: tuple[ArrayLike, ...], duration: ArrayLike | None
) -> tuple[EndState, EndState, Array | None, tuple[int, ...]]:
    """Both states and the duration as arrays, and their batch axes."""
    if isinstance(start[0], Robot):
        raise InputError("A move takes q0 and q1 first, and the robot as a keyword: robot=robot.")
    q0, q1 = np.atleast_1d(as_finite("q0", start[0])), np.atleast_1d(as_finite("q1", goal[0]))
    batches = {"q0": q0.shape[:-1], "q1": batch_axes("q1", q1, q0.shape[-1:])}
    rest = np.zeros(q0.shape[-1])

    def rate(name: str, value: ArrayLike) -> Array:
        if isinstance(value, float) and value == 0:
            return rest
        rates = per_joint(name, value, len(rest), batch=True)
        batches[name] = rates.shape[:-1]
        return rates

    first = q0, *map(rate, _START_NAMES[1:], start[1:])
    last = q1, *map(rate, _GOAL_NAMES[1:], goal[1:])
    T = None if duration is None else _durations(duration)
    batch = common_batch(batches | {"duration": () if T is None else T.shape})
    if not len(rest) or 0 in batch:
        raise InputError("A move needs at least one joint, and a batch at least one move.")
    return first, last, T, batch


def _durations(value: ArrayLike) -> Array:
    if isinstance(value, float) and 1e-9 <= value < np.inf:  # the usual case, without NumPy's overhead
        return np.array(value)
    if (T := as_finite("duration", value)).min(initial=1.0) < 1e-9:
        raise InputError(f"duration must be positive, and 1e-9 s at least, not {T.min():g}.")
    return T


def _require_allowed(limits: MotionLimits, state: EndState, end: str, spare: float) -> None:
    if limits.robot:
        limits.require_position(f"q{end}", state[0])
    for name, quantity, values in zip(_NAMES[1:], RATES, state[1:], strict=False):
        if not np.count_nonzero(values):
            continue
        limit = getattr(limits, quantity)
        if (past := np.abs(values) > limit * (1.0 + spare)).any():
            j = int(past.argmax())
            raise InfeasibleError(
                f"{name}{end} has joint {limits.name(j)!r} at {values[j]:.4g} "
                f"{limits.unit(quantity, j)}, past its {quantity} limit of {limit[j]:.4g}.",
                limits.name(j),
                float(end),
            )


def _stacked(moves: list[Trajectory], batch: tuple[int, ...]) -> Trajectory:
    """One batch of them, in which those with fewer pieces begin with empty ones."""
    count, order, dof = np.max([move.coefficients.shape for move in moves], axis=0)
    breaks, pieces = np.zeros((len(moves), count + 1)), np.zeros((len(moves), count, order, dof))
    for i, move in enumerate(moves):
        own = len(move.coefficients)
        breaks[i, -own:], pieces[i, -own:] = move.breaks[1:], padded(move.coefficients, order)
        pieces[i, :-own, 0] = move.coefficients[0, 0]
    return Trajectory(breaks.reshape(*batch, -1), pieces.reshape(*batch, count, order, dof))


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
    return plan_each(_limited_trapezoids, (q0,), (q1,), duration, robot, limits)


def _limited_trapezoids(start: EndState, goal: EndState, T: float | None, limits: MotionLimits) -> Trajectory:
    q0, travel, limits = start[0], goal[0] - start[0], limits.along_line(start[0], goal[0])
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
