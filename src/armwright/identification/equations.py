"""The least-squares equations of a log, streamed into normal matrices of a fixed size.

Regressor and torque are averaged alike under overlapping windows, which keeps the equations true and takes
out the noise above the band. Each window's row goes to one part of the joint space, so that a part can be
left out together with every repeat of it.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from armwright.identification.extras import Spring
from armwright.identification.filters import window_means
from armwright.identification.segments import Segment, inner, stride
from armwright.identification.torque_model import SPRING, TERMS, FilteredMotion, TorqueModel, TorqueSettings
from armwright.values import Array, Progress

_VALUES_AT_ONCE = 2_000_000  # of the regressor
_ROWS_AT_ONCE = 2_000  # windows that are gathered before they are sorted into parts


@dataclass(frozen=True, eq=False)
class NormalEquations:
    """A channel is a joint's torque or, after those, a spring's twist."""

    # Parts × (moving, resting) × channels × [A b]ᵀ [A b], for the rows A · unknowns = b.
    normal: Array
    counts: Array  # of the rows in each

    @functools.cached_property
    def pooled(self) -> Array:
        """`normal`, summed over the parts."""
        return self.normal[0] if len(self.normal) == 1 else self.normal.sum(axis=0)

    def squares(self, values: Array) -> Array:
        """The sums of the squared residuals over all parts: (moving, resting) × channels."""
        x = np.append(values, -1.0)
        return np.maximum((self.pooled.reshape(-1, len(x)) @ x).reshape(2, -1, len(x)) @ x, 0.0)

    def mean_squares(self) -> Array:
        """Channels × columns."""
        return np.einsum("kcii->ci", self.pooled) / self.counts.sum(axis=(0, 1))[:, None]

    def weighted(self, weights: Array) -> Array:
        """One normal matrix a part, for weights of (moving, resting) × channels."""
        parts, size = len(self.normal), self.normal.shape[-1]
        return (weights.ravel() @ self.normal.reshape(parts, weights.size, -1)).reshape(parts, size, size)


def windows(segment: Segment, x: Array) -> Array:
    """The rows of a signal along the segment."""
    return window_means(x[inner(segment)], stride(segment))


def aligned_torque(segment: Segment, delay: float) -> Array:
    """The logged torque at the times of the positions."""
    if not delay:
        return segment.tau
    return np.column_stack([np.interp(segment.t + delay, segment.t, x) for x in segment.tau.T])


def partition(q: Array, parts: int) -> Array:
    """A label for each position: halves of halves, each cut across its longest axis."""
    labels = np.zeros(len(q), dtype=int)
    for level in range(parts.bit_length() - 1):
        labels *= 2
        for label in range(0, 2 << level, 2):
            if len(rows := np.flatnonzero(labels == label)) > 1:
                centred = q[rows] - q[rows].mean(axis=0)
                axis = np.linalg.eigh(centred.T @ centred)[1][:, -1]
                labels[rows[np.argsort(centred @ axis, kind="stable")[len(rows) // 2 :]]] += 1
    return labels


def window_labels(segments: Sequence[Segment], parts: int) -> list[Array]:
    rows = [windows(segment, segment.q) for segment in segments]
    return np.split(partition(np.concatenate(rows), parts), np.cumsum([len(x) for x in rows[:-1]], dtype=int))


def accumulate(
    model: TorqueModel,
    segments: Sequence[Segment],
    settings: TorqueSettings,
    values: Array,
    parts: int,
    progress: Progress | None = None,
) -> NormalEquations:
    """The equations, made linear about `values`."""
    channels, size = model.dof * (1 + model.elastic), model.size + 1
    normal, counts = np.zeros((parts, 2, channels, size, size)), np.zeros((parts, 2, channels))
    labels, done = np.concatenate(window_labels(segments, parts)), 0
    blocks = (block for segment in segments for block in _blocks(model, segment, settings, values))
    for rows, resting in _gathered(blocks):
        groups = 2 * labels[done : done + len(rows), None] + resting
        for channel in range(channels):
            for group in np.unique(groups[:, channel]).tolist():
                chosen = rows[groups[:, channel] == group, channel]
                normal[group // 2, group % 2, channel] += chosen.T @ chosen
                counts[group // 2, group % 2, channel] += len(chosen)
        done += len(rows)
        if progress:
            progress(done / len(labels))
    return NormalEquations(normal, counts)


def residuals(
    model: TorqueModel, segment: Segment, settings: TorqueSettings, values: Array
) -> tuple[Array, Array]:
    """Rows × joints of the torque's residual, and whether each is at rest."""
    motion = model.motion(segment, settings)
    residual = aligned_torque(segment, settings.delay) - model.torque(motion, settings, values)
    return windows(segment, residual), _rests(model, windows(segment, 1.0 * motion.resting))


def _rests(model: TorqueModel, shares: Array) -> Array:
    """A joint's row is at rest if any drive that acts on the joint is, for some of the window."""
    return shares @ np.abs(model.drives.coupling) > 0.1


def _gathered(blocks: Iterator[tuple[Array, Array]]) -> Iterator[tuple[Array, Array]]:
    while True:
        rows, resting, count = [], [], 0
        while count < _ROWS_AT_ONCE and (block := next(blocks, None)):
            rows.append(block[0])
            resting.append(block[1])
            count += len(block[0])
        if not rows:
            return
        yield np.concatenate(rows), np.concatenate(resting)


def _blocks(
    model: TorqueModel, segment: Segment, settings: TorqueSettings, values: Array
) -> Iterator[tuple[Array, Array]]:
    """Rows × channels × [A b], and whether each is at rest."""
    motion, tau = model.motion(segment, settings), aligned_torque(segment, settings.delay)
    slope = np.gradient(model.torque(motion, settings, values), 1 / segment.rate, axis=0)
    span, step, dof = inner(segment), stride(segment), model.dof
    length = step * max(1, _VALUES_AT_ONCE // (step * dof * model.links))
    for start in range(span.start, span.stop - 2 * step + 1, length):
        part = slice(start, min(start + length + step, span.stop))
        links, efforts = (window_means(x, step) for x in model.regressor(motion[part], settings, values))
        rows = np.zeros((len(links), dof, model.size + 1))
        rows[..., : model.links] = links[..., : model.links]
        terms = efforts[:, None] * model.drives.coupling.T[:, None]
        rows[..., model.links : model.delay] = terms.reshape(len(rows), dof, len(TERMS) * dof)
        for extra, place in model.placed():
            rows[..., place] = window_means(extra.columns(model, motion[part]), step)
        rows[..., model.delay] = -window_means(slope[part], step)
        rows[..., -1] = window_means(tau[part], step) + settings.delay * rows[..., model.delay]
        resting = _rests(model, window_means(1.0 * motion.resting[part], step))
        if model.elastic:
            springs = _spring_rows(model, segment, part, motion[part], rows, values)
            rows, resting = np.hstack([rows, springs]), np.hstack([resting, np.zeros_like(resting)])
        rows[:, np.flatnonzero(model.dead), :-1] = 0.0
        yield rows, resting


def _spring_rows(
    model: TorqueModel, segment: Segment, part: slice, motion: FilteredMotion, torques: Array, values: Array
) -> Array:
    """The twist is the measured side, so its noise biases nothing. It tells link from rotor inertia too."""
    assert segment.q_motor is not None
    step, drives, each = stride(segment), model.drives, np.arange(model.dof)
    load = model.link_torque(motion, values) @ drives.uncoupling
    compliance = values[model.place("compliance")]
    columns = [load, -np.gradient(load, 1 / segment.rate, axis=0), np.ones_like(load)]
    rows = np.zeros(torques.shape)
    for place in slice(model.links), *(x for extra, x in model.placed() if isinstance(extra, Spring)):
        rows[..., place] = compliance[:, None] * (drives.uncoupling.T @ torques[..., place])
    for term, column in zip(SPRING, columns, strict=True):
        rows[:, each, model.place(term)] = window_means(column, step)
    twist = (segment.q_motor[part] - segment.q[part]) @ drives.coupling.T
    rows[..., -1] = window_means(twist + compliance * load, step)
    return rows
