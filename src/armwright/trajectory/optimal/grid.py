"""The intervals into which a path is cut."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from armwright.errors import InputError
from armwright.trajectory.polynomials import stretched, subdivide
from armwright.trajectory.trajectory import Trajectory, describe_jump
from armwright.values import Array

USUAL_INTERVALS = 1_000
MOST_INTERVALS = 1_000_000
_INTERVALS_PER_BEND = 40  # of one radian, in a joint's position or in the path's direction
_FEWEST_PER_BEND = 5  # with fewer, a few samples of an interval would not show its peaks
_GRADING = np.array([0.0, 1 / 64, 1 / 16, 1 / 4])  # cuts beside a stop, where a short way takes long
_CORNER = 1e-6  # a relative step in the path's derivative that is larger makes a corner
_STILL = 1e-13  # rad or m; a piece that moves less is a pause


@dataclass(frozen=True, eq=False)
class Grid:
    """Interval i covers the share from `start[i]` to `end[i]` of the piece `piece[i]`."""

    pieces: Array  # the path's pieces that move, each in powers of its own share, from 0 to 1
    offsets: Array  # the s at which each starts; the whole path runs from 0 to 1
    spans: Array  # and its length in s
    corners: Array  # whether the arm must stop at the start of each, and at the end of the last
    piece: Array
    start: Array
    end: Array

    @staticmethod
    def of(path: Trajectory, intervals: int | None) -> Grid | None:
        """About that many intervals, or as many as the path's bends need. None if it does not move."""
        spans = np.diff(path.breaks)
        pieces = stretched(path.coefficients, spans)
        if jump := describe_jump(path):
            raise InputError(f"The path {jump}.")
        moving = np.abs(pieces[:, 1:]).max(axis=(1, 2), initial=0.0) > _STILL
        if not moving.any():
            return None
        pieces, offsets, spans = pieces[moving], path.breaks[:-1][moving], spans[moving]
        offsets, spans = offsets / path.duration, spans / path.duration

        powers = np.arange(1, pieces.shape[1])
        tangents = (powers * np.linspace(0.0, 1.0, 9)[:, None] ** (powers - 1)) @ pieces[:, 1:]
        sizes = np.abs(tangents).max(axis=(1, 2))
        steps = np.abs(tangents[1:, 0] / spans[1:, None] - tangents[:-1, -1] / spans[:-1, None]).max(axis=1)
        corners = np.concatenate([[True], steps > _CORNER * (sizes / spans)[1:], [True]])
        bends = sizes + np.abs(np.diff(tangents, axis=1)).max(axis=2).sum(axis=1) / sizes
        per_bend = _FEWEST_PER_BEND if intervals else _INTERVALS_PER_BEND
        wanted = max(intervals or USUAL_INTERVALS, per_bend * bends.sum())
        counts = np.maximum(np.rint(bends * (wanted / bends.sum())), 2.0 * (corners[:-1] & corners[1:]))
        if np.maximum(counts, 1).sum() > MOST_INTERVALS:
            raise InputError(
                f"The path needs {np.maximum(counts, 1).sum():,.0f} intervals, and the limit is "
                f"{MOST_INTERVALS:,}. Time it in parts, or use fewer waypoints."
            )
        whole = np.arange(len(pieces))
        grid = Grid(pieces, offsets, spans, corners, whole, np.zeros(len(whole)), np.ones(len(whole)))
        return grid.cut(np.maximum(counts, 1).astype(int)).graded()

    def cut(self, counts: Array) -> Grid:
        """With each interval in that many equal parts."""
        return self._cut_at(*subdivide(counts))

    def graded(self) -> Grid:
        """With ever shorter intervals towards each stop."""
        stops = self.stops
        parent, share = subdivide(np.where(stops[:-1] | stops[1:], len(_GRADING), 1))
        step = np.rint(share * len(_GRADING)).astype(int)
        return self._cut_at(
            parent, np.where(stops[parent] | (step == 0), _GRADING[step], 1 - _GRADING[-step])
        )

    def _cut_at(self, parent: Array, share: Array) -> Grid:
        piece = self.piece[parent]
        start = self.start[parent] + share * (self.end - self.start)[parent]
        end = np.append(np.where(piece[1:] == piece[:-1], start[1:], 1.0), 1.0)
        return replace(self, piece=piece, start=start, end=end)

    @property
    def stops(self) -> Array:
        """For each node, whether the arm must be at rest there."""
        return np.append(self.corners[self.piece] & (self.start == 0.0), True)

    @property
    def nodes(self) -> Array:
        """The s of each node."""
        return np.append(self.offsets[self.piece] + self.start * self.spans[self.piece], 1.0)

    @property
    def lengths(self) -> Array:
        """Of each interval, in s."""
        return (self.end - self.start) * self.spans[self.piece]
