"""A trajectory's clearance: the proof that it is free at all times, and its narrowest gaps."""

import functools
import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from armwright.collision.clearance import Clearance
from armwright.paths.tilt import INSIDE, Cone
from armwright.trajectory.polynomials import padded, stretched
from armwright.trajectory.samples import Samples
from armwright.trajectory.trajectory import Trajectory, parts_of
from armwright.values import Array

_MOST_ORDER = 17  # of what `Clearance.prove` takes
_COARSE = 32  # samples a radian, among which the narrow places are sought
_ZOOMS = (2e-3, 5e-4, 1.2e-4, 0.0)  # rad or m, between the positions tried next
_NO_RIVAL = 1e-4  # m; a gap that is so much wider than one already found need not be measured
_MOST_WITNESSES = 32  # doubtful times that are measured
_MOST_HALVINGS = 16
_MOST_DOUBTS = 4096  # pieces; more than these that stay undecided are not halved again


@dataclass(frozen=True)
class Minimum:
    """The least value of something along the trajectory."""

    value: float
    time: float  # s
    between: tuple[str, ...] = ()  # for a gap, the link and what it comes near


def is_proved(clearance: Clearance, move: Trajectory, slack: float = 0.0) -> bool:
    """Whether one try proves it free, with all that lies within `slack` (rad or m) of it in each joint."""
    return bool(_proved(clearance, _unit_pieces(move), slack).all())


def doubtful_times(clearance: Clearance, move: Trajectory) -> Array:
    """Times at which it collides or, failing those, at which it is too near to tell. Empty if it is free."""
    return np.concatenate([begin + _doubtful_times(clearance, part) for begin, part in parts_of(move)])


def _doubtful_times(clearance: Clearance, move: Trajectory) -> Array:
    pieces, begins, spans = _unit_pieces(move), move.breaks[:-1], np.diff(move.breaks)
    for halvings in range(_MOST_HALVINGS + 1):
        doubtful = ~_proved(clearance, pieces)
        pieces, begins, spans = pieces[doubtful], begins[doubtful], spans[doubtful] / 2
        if not len(pieces):
            break
        first, second = stretched(pieces, 0.5), _second_half(pieces.shape[1]) @ pieces
        if (colliding := ~clearance.free(second[:, 0])).any():
            return (begins + spans)[colliding]
        if halvings == _MOST_HALVINGS or len(pieces) > max(_MOST_DOUBTS, len(move.coefficients)):
            break
        pieces, begins, spans = (
            np.vstack([first, second]),
            np.append(begins, begins + spans),
            np.tile(spans, 2),
        )
    return begins + spans


def tilted_times(cone: Cone, move: Trajectory, slack: float = 0.0) -> Array:
    """Times at which it leaves the cone, or is too near to tell. Empty if it is proved to keep within it."""
    shares = np.concatenate([cone.departures(_unit_pieces(part), slack) for _, part in parts_of(move)])
    return (move.breaks[:-1] + shares * np.diff(move.breaks))[shares != INSIDE]


class LazyGaps(Mapping[str, Minimum]):
    """The narrowest gap of each kind. A verdict needs only the proof, so they are measured on demand."""

    @abstractmethod
    def _measure(self) -> dict[str, Minimum]: ...

    @functools.cached_property
    def _measured(self) -> dict[str, Minimum]:
        return self._measure()

    def __getitem__(self, kind: str) -> Minimum:
        return self._measured[kind]

    def __iter__(self) -> Iterator[str]:
        return iter(self._measured)

    def __len__(self) -> int:
        return len(self._measured)

    def __repr__(self) -> str:
        return repr(self._measured)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self._measured,)


class Gaps(LazyGaps):
    """Those along one sampled motion."""

    def __init__(self, clearance: Clearance, samples: Samples, also: Array) -> None:
        """`also` holds times to look at, besides the samples."""
        self._clearance, self._samples = clearance, samples
        self._also = also[:: len(also) // _MOST_WITNESSES + 1]

    def _measure(self) -> dict[str, Minimum]:
        rows = self._samples.spaced(_COARSE)
        gaps = self._clearance(self._samples.q[rows])
        return {kind: self._least(kind, rows, gap.distance) for kind, gap in gaps.items()}

    def _least(self, kind: str, rows: Array, coarse: Array) -> Minimum:
        """From the `coarse` gaps at some rows: at all round their dips, then ever closer round the least."""
        samples, found = self._samples, Minimum(math.inf, 0.0)
        t = np.append(samples.t[np.union1d(0, samples.near_dips(rows, coarse))], self._also)
        for zoom in _ZOOMS:
            gap = self._clearance.gap(samples.move(t).q, kind, max(coarse.min(), 0.0) + _NO_RIVAL)
            if gap.distance[i := gap.distance.argmin()] < found.value:
                found = Minimum(float(gap.distance[i]), float(t[i]), gap.pairs[gap.pair[i]])
            speed = np.abs(samples.move(found.time).qd).max(initial=1e-9)
            t = (found.time + np.array([-3, -2, -1, 1, 2, 3]) * zoom / speed).clip(0.0, samples.t[-1])
        return found


def _unit_pieces(move: Trajectory) -> Array:
    """Each in powers of its own share, from 0 to 1."""
    pieces = stretched(move.coefficients, move.breaks[1:] - move.breaks[:-1])
    return pieces if pieces.shape[1] > 1 else padded(pieces, 2)


def _proved(clearance: Clearance, pieces: Array, slack: Array | float = 0.0) -> Array:
    """Powers that are too high for the proof move no joint by more than their sum, which joins the slack."""
    if pieces.shape[1] > _MOST_ORDER:
        slack = slack + np.abs(pieces[:, _MOST_ORDER:]).sum(axis=1).max(axis=1)
        pieces = pieces[:, :_MOST_ORDER]
    return clearance.prove(_to_bezier(pieces.shape[1]) @ pieces, slack=slack)


@functools.cache
def _to_bezier(order: int) -> Array:
    return np.array([[math.comb(i, k) / math.comb(order - 1, k) for k in range(order)] for i in range(order)])


@functools.cache
def _second_half(order: int) -> Array:
    """From the coefficients of p(x) to those of p((1 + x) / 2)."""
    return np.array([[math.comb(k, i) / 2**k for k in range(order)] for i in range(order)])
