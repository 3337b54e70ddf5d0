"""Rows at an even rate that stay within the limits when a controller interpolates them.

A controller joins rows of (q, qd, qdd) by quintics. Across a step in acceleration those overshoot by a
good share of the step, so plain samples of a time-optimal motion break its limits. Instead the samples
become the control points of a cubic B-spline. Its velocity and acceleration are averages of the original's,
and quintics through its knots give it back exactly.
"""

import functools
import math
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from armwright.errors import InputError
from armwright.findings import Finding, warn_of
from armwright.robot.robot import Robot, require_robot
from armwright.trace import Scalar
from armwright.trajectory.checking import TOLERANCE
from armwright.trajectory.limits import RATES, LimitOptions, MotionLimits
from armwright.trajectory.polynomials import each_piece, evaluate, in_blocks
from armwright.trajectory.samples import Samples
from armwright.trajectory.trajectory import (
    LARGEST_GAP,
    Trajectory,
    hold,
    require_single,
    through,
    with_payloads_of,
)
from armwright.values import Array, as_positive

RATE = 1000.0  # Hz
ROUNDING = 1e-4  # rad or m
MOST_ROWS = 1_000_000
_MOST_SLOWINGS = 40
_NOTICEABLE = 1.02  # a factor on the duration
_SAMPLING = 0.01  # far more than the share of a peak that samples can miss
_SMOOTHABLE = 0.9  # of the bound, as the width is a whole number of periods


@dataclass(frozen=True, eq=False)
class Resampled:
    samples: Samples  # of the rows, which are its `move`
    findings: tuple[Finding, ...] = ()
    deviation: float = np.inf  # rad or m; no joint is ever further than this from the original path


def resample(
    robot: Robot,
    move: Trajectory,
    rate: float = RATE,
    *,
    rounding: float = ROUNDING,
    keep_time: bool = False,
    **limits: Unpack[LimitOptions],
) -> Trajectory:
    """`move` with a break every 1/`rate` seconds, continuous acceleration, and no more demand on a limit.

    Steps in acceleration are smoothed, which adds a few periods. To meet jerk limits they are smoothed
    further, until the position has moved by about `rounding`. If that is not enough, all is slowed evenly;
    with `keep_time`, a motion that needs slowing by over 2% is refused.
    """
    require_robot("resample", robot)
    require_single("move", move, robot.dof)
    rows = even_rows(move, MotionLimits.of(robot, robot.dof, limits), rate, rounding, keep_time=keep_time)
    warn_of(rows.findings)
    return with_payloads_of(move, rows.samples.move)


def even_rows(
    move: Trajectory,
    allowed: MotionLimits,
    rate: float,
    rounding: float,
    *,
    keep_time: bool,
    sharpest: float = np.inf,
) -> Resampled:
    """A finite `sharpest` spares sampling `move`. It vouches that this goes from rest to rest, with steps in
    acceleration alone, and bounds that."""
    assert allowed.robot
    original, known = functools.cache(lambda: Samples.of(move, allowed)), sharpest < np.inf
    if not known and (jump := original().jump):
        raise InputError(f"The trajectory {jump}. Put a move there.")
    period = max(round(1e9 / as_positive("rate", rate)), 1) / 1e9  # ROS counts time in nanoseconds
    if move.duration == 0:
        return Resampled(Samples.of(hold(move.start), allowed))
    if move.duration / period > MOST_ROWS:
        raise InputError(
            f"{move.duration:.4g} s at {rate:g} Hz is more than {MOST_ROWS:,} rows. Lower the rate."
        )

    def usage(candidate: Trajectory) -> tuple[Samples, dict[str, float], bool]:
        """What was too much before may stay so, for the check to report."""
        samples = Samples.of(candidate, allowed)
        shares = {name: samples.share(name).max() for name in RATES}
        for name in RATES:
            if shares[name] > 1.0 + TOLERANCE / 2:
                tolerated = np.nan_to_num(np.maximum(original().share(name), 1.0), posinf=1.0)
                shares[name] = (samples.share(name) / tolerated).max()
        if (tool := samples.tool_peak()[0]) > 1.0 + TOLERANCE / 2:
            shares["tool_speed"] = tool / max(original().tool_peak()[0], 1.0)
        inside = samples.overshoot <= 0.0 or samples.overshoot <= original().overshoot
        return samples, shares, inside and max(shares.values()) <= 1.0 + TOLERANCE / 2

    count = _periods(move, period)
    smooth = not known and np.isinf(original().steps).all()
    if not known and original().velocity[[0, -1]].any():  # slowing it would change the states at its ends
        period = max(round(1e9 * move.duration / count), 1) / 1e9
        whole = move.rescaled(count * period)
        samples, _, fits = usage(_sampled(whole, count))
        if not (fits and smooth):
            samples, _, fits = usage(_b_spline(_continued(whole, count), period))
        if not fits:
            raise samples.excess(f"Between rows at {rate:g} Hz, this motion", advice="Plan it with a margin.")
        return Resampled(samples)
    if smooth and not (allowed.knows("jerk") and np.abs(original().acceleration[[0, -1]]).max() > 1e-6):
        samples, _, fits = usage(_sampled(move.rescaled(count * period), count))
        if fits:
            return Resampled(samples)

    # An average over w seconds moves the position by qdd w² / 24.
    sharpest = sharpest if known else np.abs(original().acceleration).max() + 1e-9
    widest, width, slowing = math.sqrt(24.0 * as_positive("rounding", rounding) / sharpest) / period, 1, 1.0
    for _ in range(_MOST_SLOWINGS):
        points = _averaged(move, period / slowing, width)
        samples, shares, fits = usage(_b_spline(points, period))
        if fits:
            # Each position is a mean, over times whose variance is that of the B-spline plus the average's.
            variance = period**2 * (1 / 3 + (width**2 - 1) / 12)
            deviation = 0.5 * variance * sharpest * (1.0 + _SAMPLING) + LARGEST_GAP
            has_corner = not known and np.isfinite(original().steps[:2]).any()
            return Resampled(samples, _slowed(allowed.robot, slowing), np.inf if has_corner else deviation)
        if (wider := min(math.ceil(width * shares["jerk"]), int(widest * slowing))) > width:
            width = wider
        else:
            slowing *= min(max(shares["jerk"] ** (1 / 3), shares["effort"] ** 0.5, 1.001), 1.5)
            if keep_time and slowing > _NOTICEABLE:
                advice = "Give it more time, or choose a smoother method such as quintic."
                raise samples.excess(f"Kept to {move.duration:.4g} s, this motion", advice=advice)
            if slowing * move.duration / period > MOST_ROWS:
                break
    raise samples.excess(f"Between rows at {rate:g} Hz, this motion", advice="Plan it with a margin.")


def _slowed(robot: Robot, slowing: float) -> tuple[Finding, ...]:
    message = f"The motion is slowed by {slowing - 1:.0%} to keep within the limits between its rows."
    return (Finding("warning", "slowed", robot.name, message),) if slowing > _NOTICEABLE else ()


def smoothable_acceleration(limits: MotionLimits, rounding: float) -> Array:
    """Acceleration limits whose steps `resample` can smooth to the jerk limits without slowing the motion.

    A reversal of a takes w = 2a / jerk to smooth, which moves the position by a w² / 24. The joints share w.
    Some joint must have a jerk limit.
    """
    jerk = limits.jerk
    width = np.cbrt(48.0 * rounding / jerk[np.isfinite(jerk)].max())
    return np.minimum(limits.acceleration, _SMOOTHABLE * 0.5 * width * jerk)


def quickest_rounding(limits: MotionLimits, travel: Array) -> float:
    """The `rounding` with which a motion that takes each joint so far ends soonest; 0 without a jerk limit.

    Smoothing adds w = 2a / jerk. So more acceleration stops paying where it minimises w + velocity / a, or in
    a short motion w + 2 √(travel / a).
    """
    if not limits.knows("jerk"):
        return 0.0
    known = np.isfinite(limits.jerk)
    jerk = limits.jerk[known]
    best = np.minimum(np.sqrt(0.5 * limits.velocity[known] * jerk), np.cbrt(0.25 * jerk**2 * travel[known]))
    width = 2.0 * (np.minimum(best, limits.acceleration[known]) / jerk).max() / _SMOOTHABLE
    return width**3 * jerk.max() / 48.0


def _periods(move: Trajectory, period: float) -> int:
    return max(math.ceil(move.duration / period - 1e-6), 1)


def _sampled(move: Trajectory, count: int) -> Trajectory:
    t = np.linspace(0.0, move.duration, count + 1)
    state = move(t)
    return through(t, state.q, state.qd, state.qdd)


def _continued(move: Trajectory, count: int) -> Array:
    """Samples, and one beyond each end, as if the motion went on."""
    state, h = move(np.linspace(0.0, move.duration, count + 1)), move.duration / count
    before, after = (
        state.q[i] + step * state.qd[i] + 0.5 * h * h * state.qdd[i] for i, step in [(0, -h), (-1, h)]
    )
    return np.vstack([before, state.q, after])


def _averaged(move: Trajectory, period: float, width: int) -> Array:
    """The means of `width` samples in a row, of which the first three and the last three are at rest."""
    t = (period * np.arange(-1 - width, _periods(move, period) + width + 2)).clip(0.0, move.duration)
    piece = move.breaks[1:-1].searchsorted(t, "right")
    since = t - move.breaks[piece]
    q = np.concatenate(
        [each_piece(_position, move.coefficients.take(piece[x], axis=0), since[x]) for x in in_blocks(len(t))]
    )
    if width == 1:
        return q
    return q[0] + np.lib.stride_tricks.sliding_window_view(q - q[0], width, axis=0).mean(axis=-1)


def _position(_: None, piece: Array, since: Scalar) -> Array:
    return evaluate(piece, since)[0]


def _b_spline(points: Array, period: float) -> Trajectory:
    windows = points[:-3], points[1:-2], points[2:-1], points[3:]
    pieces = each_piece(_b_spline_piece, *windows, np.array(period), common=1)
    return Trajectory(period * np.arange(len(pieces) + 1), pieces)


def _b_spline_piece(_: None, a: Array, b: Array, c: Array, d: Array, period: Scalar) -> Array:
    rate, bend, next_bend = 1.0 / period, (c - b) - (b - a), (d - c) - (c - b)
    terms = (
        b + bend / 6.0,
        (c - a) * (0.5 * rate),
        bend * (0.5 * rate**2),
        (next_bend - bend) * (rate**3 / 6.0),
    )
    return np.array(terms)
