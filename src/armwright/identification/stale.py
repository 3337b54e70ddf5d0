"""Rows that hold no measurement: a driver's repeats of its last sample, and its rows of zeros."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from armwright.findings import Finding
from armwright.identification.log import COMMANDS, SIGNALS, Log
from armwright.values import Array

FROZEN, ZEROS = "that repeat the last sample while the arm moves", "of zeros"
_LEAP = 2.5  # times the step that follows, or the finest of all: a step that motion does not explain
_ABRUPT = 0.3  # of a signal's usual size
_LONG = 0.05  # s, for which a moving arm's torques cannot all stay the same
_MOST_ZEROS = 0.2  # of the rows; more torques of 0 are how the arm logs


def stale_rows(log: Log) -> dict[str, Array]:
    """Masks, by the reason."""
    zeros = _zeros(log)
    frozen = np.zeros(len(log.t), bool)
    rows = slice(None) if not zeros.any() else ~zeros
    frozen[rows] = _frozen(log.t[rows], log.q[rows], log.tau[rows])
    return {reason: mask for reason, mask in ((FROZEN, frozen), (ZEROS, zeros)) if mask.any()}


def without_stale_rows(log: Log) -> Log:
    """They become gaps, and are counted in `left_out`."""
    if not (stale := stale_rows(log)):
        return log
    kept, counts = ~np.any([*stale.values()], axis=0), {x: int(mask.sum()) for x, mask in stale.items()}
    reasons = (f"{counts[x]:,} rows {x} (from t = {log.t[mask.argmax()]:g} s)" for x, mask in stale.items())
    finding = Finding("warning", "left-out", "", f"{log.source}: {' and '.join(reasons)} are taken as gaps.")
    return replace(
        log,
        **{name: x[kept] for name in ("t", *SIGNALS, *COMMANDS) if (x := getattr(log, name)) is not None},
        starts=[int(kept[:row].sum()) for row in log.starts],
        left_out=Counter(log.left_out) + Counter(counts),
        findings=(*log.findings, finding),
    )


def stretches(mask: Array) -> Iterator[tuple[int, int]]:
    """The start and stop of each stretch of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True)


def _frozen(t: Array, q: Array, tau: Array) -> Array:
    """An arm comes to rest and leaves it gently. A frozen reading stops dead, or ends with a leap."""
    frozen = np.zeros(len(t), bool)
    if (differs := (q[1:] != q[:-1]).any(axis=1)).all() or not differs.any():
        return frozen
    steps = np.abs(np.diff(q, axis=0)).max(axis=1)
    moves = np.flatnonzero(differs)
    finest, usual = steps[moves].min(), np.quantile(steps[moves], 0.9)
    for start, stop in stretches(~differs):  # rows start to stop are alike
        following = np.searchsorted(moves, stop) + 1
        leaps = following < len(moves) and steps[stop] > _LEAP * max(steps[moves[following]], finest)
        is_held = (tau[start : stop + 1] == tau[start]).all()
        stops_dead = start > 0 and steps[start - 1] > max(_ABRUPT * usual, _LEAP * finest)
        if (leaps and (is_held or steps[stop] > usual)) or (
            stops_dead and is_held and t[stop] - t[start] > _LONG
        ):
            frozen[start + 1 : stop + 1] = True
    return frozen


def _zeros(log: Log) -> Array:
    """All positions or all torques are 0, and leap there or back."""
    zeros = np.zeros(len(log.t), bool)
    for x in log.q, log.tau:
        if (
            not (blank := ~x.any(axis=1)).any()
            or blank.all()
            or (x is log.tau and blank.mean() > _MOST_ZEROS)
        ):
            continue
        sizes = np.abs(x).max(axis=1)
        leap = max(_ABRUPT * np.median(sizes[~blank]), 10 * np.median(np.abs(np.diff(sizes[~blank]))))
        for start, stop in stretches(np.asarray(blank)):
            zeros[start:stop] |= sizes[max(start - 1, 0) : stop + 1].max() > leap and x.shape[1] > 1
    return zeros
