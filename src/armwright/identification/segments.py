"""A log as unbroken stretches, each on an even clock that is no faster than the fit needs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from armwright.errors import InputError, listed
from armwright.identification.filters import window_means
from armwright.identification.log import SIGNALS, Log
from armwright.identification.stale import stretches
from armwright.robot.robot import Robot
from armwright.values import Array

BAND = 10.0  # Hz; above it an arm is no longer rigid bodies
_EDGE = 0.25  # s at each end of a segment, where the filter lacks its past or future
_LEAST_WINDOWS = 32  # of a log that is fitted or scored
WORKING_RATE = 200.0  # Hz; a faster log is averaged down to between this and twice this
FEWEST_SAMPLES = 12
_LONGEST_GAP = 0.1  # s; a longer one starts a new segment, if it is also this many steps:
_MOST_MISSING = 5
_CURVED_GAP = 0.008  # s; over a longer one, a straight line would be a jolt
_SPIKE = 30.0  # times the steps that a signal usually takes at most
_BURST = 5  # samples, which a spike of torque may last
_CLOCK_SPAN = 25  # samples on each side, over which a jittering clock is evened


@dataclass(frozen=True, eq=False)
class Segment:
    t: Array  # s, even
    q: Array
    tau: Array
    qd: Array | None
    q_motor: Array | None
    temperature: Array | None
    rows: slice  # of the log
    spikes: int  # values that were replaced

    @property
    def rate(self) -> float:
        return float((len(self.t) - 1) / (self.t[-1] - self.t[0]))

    def part(self, start: int, stop: int) -> Segment:
        signals = {name: x[start:stop] for name in ("t", *SIGNALS) if (x := getattr(self, name)) is not None}
        return replace(self, **signals)


def stride(segment: Segment) -> int:
    """The samples from one window of the equations to the next."""
    return max(1, round(segment.rate / (2 * BAND)))


def inner(segment: Segment) -> slice:
    edge = max(3, round(_EDGE * segment.rate))
    return slice(edge, len(segment.t) - edge)


def check_joints(log: Log, robot: Robot) -> None:
    names, some = tuple(log.joint_names), bool(log.held) or set(log.joint_names) == set(robot.joint_names)
    if some and names != robot.joint_names:
        raise InputError(f"{log.source} has the joints {listed(names)}, not {listed(robot.joint_names)}.")


def usable_segments(log: Log, robot: Robot) -> list[Segment]:
    """Those that are longer than their edges."""
    check_joints(log, robot)
    if not log.tau.shape[1]:
        raise InputError(f"{log.source} has goals and no torques, and this fit is of torques.")
    segments = split(log, robot.model.prismatic)
    counts = [(inner(x).stop - inner(x).start) // stride(x) - 1 for x in segments]
    if sum(count for count in counts if count > 1) < _LEAST_WINDOWS:
        seconds = sum(x.t[-1] - x.t[0] for x in segments)
        raise InputError(
            f"{log.source} is too short: it has {seconds:.3g} s in {len(segments)} unbroken "
            f"stretch{'' if len(segments) == 1 else 'es'}, and needs about 2.2 s in one."
            + "".join(f" {x.message}" for x in log.findings if x.code == "left-out")
        )
    return [segment for segment, count in zip(segments, counts, strict=True) if count > 1]


def without_bursts(segment: Segment) -> Segment:
    """With its torques' short leaps replaced, and counted among its spikes."""
    columns = segment.tau.T.copy()
    count = sum(map(_replace_bursts, columns))
    return replace(segment, tau=columns.T, spikes=segment.spikes + count) if count else segment


def split(log: Log, prismatic: Array) -> list[Segment]:
    """Stretches of too few samples to be differentiated are left out."""
    if log.q.shape[1] != len(prismatic):
        raise InputError(f"{log.source} has {log.q.shape[1]} joints, but the robot has {len(prismatic)}.")
    steps = np.diff(log.t)
    if len(log.t) < FEWEST_SAMPLES or not (steps > 0).any():
        raise InputError(f"{log.source} needs at least {FEWEST_SAMPLES} samples, at rising times.")
    longest = max(_LONGEST_GAP, _MOST_MISSING * np.median(steps[steps > 0]))
    breaks = sorted({0, *log.starts, *(1 + np.flatnonzero(np.abs(steps) > longest)).tolist(), len(log.t)})
    found = (_evened(log, slice(a, b), prismatic) for a, b in itertools.pairwise(breaks))
    return [segment for segment in found if segment]


def _evened(log: Log, rows: slice, prismatic: Array) -> Segment | None:
    stamps = log.t[rows]
    if len(stamps) < FEWEST_SAMPLES or len(np.unique(stamps[:: -(-len(stamps) // 10_000)])) < FEWEST_SAMPLES:
        return None
    kept, t = min(_clocks(log, rows), key=lambda clock: _roughness(clock[1], log.q[rows], clock[0]))
    grid = np.linspace(t[0], t[-1], len(t))
    factor = max(1, min(int(1.001 / (grid[1] - grid[0]) / WORKING_RATE), len(t) // (FEWEST_SAMPLES + 1)))
    curved = np.diff(t).max() > max(_CURVED_GAP, 1.5 * np.median(np.diff(t)))

    spikes: list[int] = []

    def thinned(x: Array) -> Array:
        return window_means(x, factor) if factor > 1 else x

    def column(x: Array, position: bool, wraps: bool) -> Array:
        x = x[kept]
        spikes.append(_replace_spikes(x))
        if wraps and np.abs(np.diff(x)).max() > np.pi:
            x = np.unwrap(x)
        if position and curved:
            from scipy.interpolate import CubicSpline

            return thinned(CubicSpline(t, x)(grid))
        return thinned(np.interp(grid, t, x))

    def signal(name: str) -> Array | None:
        if (values := getattr(log, name)) is None:
            return None
        position, pairs = name in ("q", "q_motor"), zip(values[rows].T, prismatic, strict=True)
        return np.column_stack([column(x, position, position and not slides) for x, slides in pairs])

    q, tau = signal("q"), signal("tau")
    assert q is not None and tau is not None
    return Segment(
        thinned(grid), q, tau, signal("qd"), signal("q_motor"), signal("temperature"), rows, sum(spikes)
    )


def _replace_spikes(x: Array) -> int:
    """Replace each lone value that leaps out and back, as from a corrupt message, and count them."""
    steps = np.diff(x)
    leap = np.minimum(np.abs(steps[:-1]), np.abs(steps[1:])) * (steps[:-1] * steps[1:] < 0)
    some = slice(None, None, 1 + len(x) // 50_000)
    usual = max(_SPIKE * np.quantile(np.abs(steps[some]), 0.98), 0.05 * x[some].std(), 1e-3)
    rows = 1 + np.flatnonzero(leap > usual)
    x[rows] = x[rows - 1] + np.where(
        np.abs(x[rows + 1] - x[rows - 1]) < usual, (x[rows + 1] - x[rows - 1]) / 2, 0.0
    )
    return len(rows)


def _replace_bursts(x: Array) -> int:
    """Replace each few values that leap out of the signal's usual range and back, and count them."""
    low, median, high = np.quantile(x[:: 1 + len(x) // 50_000], [0.02, 0.5, 0.98])
    if median in (0.0, low, high):  # it mostly stands still, so its range says nothing
        return 0
    span, count = high - low, 0
    for start, stop in stretches(np.abs(x - (low + high) / 2) > 1.25 * span):
        if start > 0 and stop < len(x) and stop - start <= _BURST:
            line = np.linspace(x[start - 1], x[stop], stop - start + 2)[1:-1]
            if np.abs(x[start:stop] - line).min() > span:
                x[start:stop], count = line, count + stop - start
    return count


def _clocks(log: Log, rows: slice) -> Iterator[tuple[Array, Array]]:
    """The rows to keep and their times: as stamped, and as if an even clock were stamped late or coarsely."""
    stamps = log.t[rows]
    t, kept = np.unique(stamps, return_index=True)
    yield kept, t
    steps = np.diff(stamps)
    if np.ptp(steps) > 1e-3 * steps.mean():
        again = 1 + np.flatnonzero(steps == 0)
        copies = again[(log.q[rows][again] == log.q[rows][again - 1]).all(axis=1)]
        kept = np.delete(np.arange(len(stamps)), copies)
        span = min(_CLOCK_SPAN, len(kept) - 1)
        padded, window = np.pad(stamps[kept], span, "reflect", reflect_type="odd"), np.hanning(2 * span + 1)
        t = np.convolve(padded, window / window.sum(), "valid")
        if (np.diff(t) > 0).all():
            yield kept, t


def _roughness(t: Array, q: Array, kept: Array) -> float:
    """A wrong clock shows as jumps in velocity."""
    some = slice(0, 200_000)
    velocity = np.diff(q[kept[some]], axis=0) / np.diff(t[some])[:, None]
    return float(np.abs(np.diff(velocity, axis=0)).mean())
