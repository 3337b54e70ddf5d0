"""Motions to play back, for reports and the viewer alike."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from armwright.simulation import Run
from armwright.trajectory import Trajectory
from armwright.values import Array

_SAMPLES = 20_001  # of a trajectory, besides its breaks
_FARTHEST = 1e6  # rad or m; a joint beyond it has run away


@dataclass(frozen=True, eq=False)
class Track:
    """Joint positions, joined by straight lines, and held before the first and after the last."""

    t: Array  # s, rising
    q: Array

    def __post_init__(self) -> None:
        """A run that diverged stops where it did."""
        sound = (np.abs(self.q) < _FARTHEST).all(axis=1)
        end = len(self.q) if sound.all() else max(1, int(sound.argmin()))
        vars(self).update(t=self.t[:end], q=self.q[:end])

    @staticmethod
    def of(move: Trajectory) -> Track:
        t = sample_times(move)
        return Track(t, move(t).q)

    @cached_property
    def _rows(self) -> Array:
        return np.arange(len(self.t), dtype=float)

    def at(self, t: Array | float) -> Array:
        place = np.interp(t, self.t, self._rows)
        before = np.floor(place).astype(int)
        after, share = np.minimum(before + 1, len(self.t) - 1), np.expand_dims(place - before, -1)
        return (1 - share) * self.q[before] + share * self.q[after]


@dataclass(frozen=True, eq=False)
class Clip:
    """One or more ways in which the arm followed a reference, from time 0."""

    tracks: Mapping[str, Track]
    reference: Track | None = None

    @staticmethod
    def of_runs(runs: Mapping[str, Run]) -> Clip:
        """They share a reference, of which a run that diverged holds only the start."""
        references = [Track(run.t, run.q_ref) for run in runs.values()]
        tracks = {name: Track(run.t, run.q) for name, run in runs.items()}
        return Clip(tracks, max(references, key=lambda track: len(track.t)))

    @property
    def every(self) -> list[Track]:
        return [*self.tracks.values(), *filter(None, [self.reference])]

    @property
    def duration(self) -> float:
        return max(float(track.t[-1]) for track in self.every)

    @property
    def lead(self) -> Track:
        """The track for a camera to frame: the reference, which never runs away, if there is one."""
        return self.every[-1]


def sample_times(move: Trajectory) -> Array:
    """Its breaks, and enough times between them for straight lines to follow it."""
    if len(move.breaks) > _SAMPLES:
        return np.unique(move.breaks)
    return np.union1d(move.breaks, np.linspace(0.0, move.duration, _SAMPLES))
