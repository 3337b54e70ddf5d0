"""How well a model predicts torques that it was not fitted to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from armwright.identification.equations import window_labels
from armwright.identification.filters import low_pass
from armwright.identification.log import Log
from armwright.identification.problem import FOLDS, Problem
from armwright.identification.segments import BAND, Segment, inner, stride
from armwright.identification.torque_model import FilteredMotion, nominal_settings
from armwright.values import Array

_NEAR = 0.1  # of the spread of the states: a state so near a training one is a repeat of it
_PROBES, _MOST_STATES = 200, 40_000


@dataclass(frozen=True, eq=False)
class Signals:
    """Samples × joints, below 10 Hz. Segments follow each other without gaps in `t`."""

    t: Array
    q: Array  # as logged
    measured: Array
    before: Array
    after: Array


@dataclass(frozen=True, eq=False)
class Errors:
    """RMS values for each joint, in N m or N, and below 10 Hz but for `raw`. NaN where there is no sample."""

    torque: Array  # as measured
    before: Array  # the error of the file's model
    after: Array
    moving: Array  # `after`, while the joint moves
    resting: Array
    noise_floor: Array  # what the residual's noise from 10 to 30 Hz would leave, if it is white
    raw: Array  # `after`, at the log's own samples and with no filter
    resting_share: Array
    percent_before: float  # 100 ‖error‖ / ‖torque‖, over all joints
    percent: float
    percent_moving: float
    percent_raw: float
    signals: Signals = field(repr=False)


def validation_errors(problem: Problem, log: Log, segments: Sequence[Segment]) -> Errors:
    model, settings = problem.model, problem.settings
    return _errors(problem, log, segments, lambda _, motion: model.torque(motion, settings, problem.values))


def held_out_errors(problem: Problem, log: Log, without_fold: Array) -> Errors:
    """Each quarter of the training log's positions, predicted by a fit to the other three."""
    labels = window_labels(problem.segments, FOLDS)

    def predicted(number: int, motion: FilteredMotion) -> Array:
        segment = problem.segments[number]
        window = (np.arange(len(segment.t)) - inner(segment).start) / stride(segment) - 1
        folds, tau = labels[number].take(np.rint(window).astype(int), mode="clip"), np.zeros(motion.q.shape)
        for fold, values in enumerate(without_fold):
            tau[folds == fold] = problem.model.torque(motion[folds == fold], problem.settings, values)
        return tau

    return _errors(problem, log, problem.segments, predicted)


def repeated_share(problem: Problem, segments: Sequence[Segment]) -> float:
    """The share of the moving states of `segments` that the training motion went through too."""

    def states(parts: Sequence[Segment], count: int) -> Array:
        """Positions and velocities."""
        found = []
        for segment in parts:
            q, qd = low_pass(segment.q, segment.rate, min(problem.settings.cutoff, BAND / 2), 1)
            speed = np.linalg.norm(qd, axis=1)
            found.append(np.hstack([q, qd])[speed >= 0.05 * speed.max()])
        rows = np.concatenate(found)
        return rows[np.random.default_rng(0).permutation(len(rows))[:count]]

    known, new = states(problem.segments, _MOST_STATES), states(segments, _PROBES)
    scale = np.repeat(np.sqrt(known.var(axis=0).reshape(2, -1).sum(axis=1)), problem.model.dof) + 1e-9
    known, new = known / scale, new / scale
    distances = ((known**2).sum(axis=1) - 2 * new @ known.T).min(axis=1) + (new**2).sum(axis=1)
    return float(np.mean(distances < _NEAR**2))


def _errors(
    problem: Problem, log: Log, segments: Sequence[Segment], predicted: Callable[[int, FilteredMotion], Array]
) -> Errors:
    model, settings = problem.model, problem.settings
    own = nominal_settings(model.robot, settings.cutoff)
    columns, raw, start = [], np.zeros((3, model.dof)), 0.0
    for number, segment in enumerate(segments):
        before = model.torque(model.motion(segment, own), own, model.nominal)
        motion, span = model.motion(segment, settings), inner(segment)
        after, t = predicted(number, motion), log.t[segment.rows]
        kept = (t >= segment.t[span.start]) & (t <= segment.t[span.stop])
        for j in range(model.dof):
            tau = log.tau[segment.rows, j][kept]
            error = tau - np.interp(t[kept] - settings.delay, segment.t, after[:, j])
            raw[:, j] += error @ error, tau @ tau, len(tau)
            after[:, j] = np.interp(segment.t - settings.delay, segment.t, after[:, j])
        measured, before, smooth = (low_pass(x, segment.rate, BAND)[0] for x in (segment.tau, before, after))
        above = low_pass(segment.tau - after, segment.rate, 3 * BAND)[0] - (measured - smooth)
        clock = start + segment.t - segment.t[0]
        columns.append([x[span] for x in (clock, segment.q, measured, before, smooth, above, motion.resting)])
        start = clock[-1]

    t, q, measured, before, after, above, resting = map(np.concatenate, zip(*columns, strict=True))
    error, all_rows = measured - after, np.ones_like(resting)

    def rms(x: Array, rows: Array = all_rows) -> Array:
        count = rows.sum(axis=0)
        return np.where(count > 0, np.sqrt(np.sum(x**2 * rows, axis=0) / np.maximum(count, 1)), np.nan)

    def percent(x: Array, rows: Array = all_rows) -> float:
        return float(100 * np.linalg.norm(x * rows) / max(np.linalg.norm(measured * rows), 1e-300))

    return Errors(
        torque=rms(measured),
        before=rms(measured - before),
        after=rms(error),
        moving=rms(error, ~resting),
        resting=rms(error, resting),
        noise_floor=rms(above) / np.sqrt(2),  # that band is twice as wide
        raw=np.sqrt(raw[0] / raw[2]),
        resting_share=resting.mean(axis=0),
        percent_before=percent(measured - before),
        percent=percent(error),
        percent_moving=percent(error, ~resting),
        percent_raw=float(100 * np.sqrt(raw[0].sum() / max(raw[1].sum(), 1e-300))),
        signals=Signals(t, q, measured, before, after),
    )
