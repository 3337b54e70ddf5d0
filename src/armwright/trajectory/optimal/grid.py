"""The intervals into which a path is cut."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armwright.errors import InputError
from armwright.trace import Scalar, maximum, scan
from armwright.trajectory.polynomials import each_piece, evaluate, largest, stretched, subdivide
from armwright.trajectory.trajectory import LARGEST_GAP, Trajectory, describe_jump
from armwright.values import Array

USUAL_INTERVALS = 1_000
MOST_INTERVALS = 1_000_000
MOST_REFINED = 3 * MOST_INTERVALS
_INTERVALS_PER_BEND = 40  # of one radian, in a joint's position or in the path's direction
_FEWEST_PER_BEND = 5  # with fewer, a few samples of an interval would not show its peaks
_GRADING = np.array([[1 / 64], [1 / 16], [1 / 4]])  # cuts beside a stop, where a short way takes long
_CORNER = 1e-6  # a relative step in the path's derivative that is larger makes a corner
_SURVEYED = 9  # points of a piece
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
        begins, coefficients = path.breaks[:-1], path.coefficients
        spans = path.breaks[1:] - begins
        pieces, ends, sizes, bends = each_piece(_survey, coefficients, spans)
        if np.abs(ends[:-1, 0] - pieces[1:, 0]).max(initial=0.0) > LARGEST_GAP and (
            jump := describe_jump(path)
        ):
            raise InputError(f"The path {jump}.")
        if not (moving := sizes > _STILL).all():
            if not moving.any():
                return None
            pieces, ends, sizes, bends, begins, spans = (
                x[moving] for x in (pieces, ends, sizes, bends, begins, spans)
            )
        offsets, spans = begins / path.duration, spans / path.duration

        steps = np.abs(pieces[1:, 1] / spans[1:, None] - ends[:-1, 1] / spans[:-1, None]).max(axis=1)
        corners = np.concatenate([[True], steps > _CORNER * (sizes / spans)[1:], [True]])
        per_bend, bend = _FEWEST_PER_BEND if intervals else _INTERVALS_PER_BEND, bends.sum()
        wanted = max(intervals or USUAL_INTERVALS, per_bend * bend)
        counts = np.maximum(np.rint(bends * (wanted / bend)), 1.0 + (corners[:-1] & corners[1:]))
        if counts.sum() > MOST_INTERVALS:
            raise InputError(
                f"The path needs {counts.sum():,.0f} intervals, and the limit is "
                f"{MOST_INTERVALS:,}. Time it in parts, or use fewer waypoints."
            )
        counts = counts.astype(int)
        piece, start = subdivide(counts)
        # The intervals beside a stop are cut ever shorter towards it.
        leaving, arriving = corners[:-1].nonzero()[0], corners[1:].nonzero()[0]
        more = [_GRADING / counts[leaving], 1.0 - _GRADING / counts[arriving]]
        piece = np.concatenate([piece, *[leaving] * len(_GRADING), *[arriving] * len(_GRADING)])
        start = np.concatenate([start, *more], axis=None)
        order = np.lexsort([start, piece])
        piece, start = piece[order], start[order]
        return Grid(pieces, offsets, spans, corners, piece, start, _ends(start))

    def cut(self, counts: Array) -> Grid:
        """With each interval in that many equal parts."""
        if counts.sum() > MOST_REFINED:
            raise InputError(f"Timing this path needs over {MOST_REFINED:,} intervals. Time it in parts.")
        parent, share = subdivide(counts)
        start = self.start[parent] + share * (self.end - self.start)[parent]
        return replace(self, piece=self.piece[parent], start=start, end=_ends(start))

    @property
    def stops(self) -> Array:
        """For each node, whether the arm must be at rest there."""
        return np.concatenate([self.corners[self.piece] & (self.start == 0.0), [True]])

    @property
    def nodes(self) -> Array:
        """The s of each node."""
        return np.append(self.offsets[self.piece] + self.start * self.spans[self.piece], 1.0)

    @property
    def lengths(self) -> Array:
        """Of each interval, in s."""
        return (self.end - self.start) * self.spans[self.piece]


def _ends(start: Array) -> Array:
    """Each interval ends where the next starts, or else with its piece."""
    end = np.concatenate([start[1:], [0.0]])
    end[end == 0.0] = 1.0
    return end


def _survey(_: None, coefficients: Array, span: Scalar) -> tuple[Array, Array, Scalar, Scalar]:
    """A piece in powers of its share; its last position and tangent; its largest tangent; and its bend."""
    piece = stretched(coefficients, np.array(span))

    def add_point(so_far: tuple[Array, Scalar, Scalar], step: Scalar) -> Any:
        previous, size, turning = so_far
        tangent = evaluate(piece, step / (_SURVEYED - 1))[1]
        return (
            (tangent, maximum(size, largest(abs(tangent))), turning + largest(abs(tangent - previous))),
            None,
            False,
        )

    last, size, turning = scan(add_point, (evaluate(piece, 0.0)[1], 0.0, 0.0), _SURVEYED)[0]
    return piece, np.array([piece.sum(axis=0), last]), size, size + turning / maximum(size, _STILL)
