"""Motions to play back, for reports and the viewer alike."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from armwright.errors import InputError
from armwright.values import Array

_FARTHEST = 1e6  # rad or m; a joint beyond it has run away


class Track:
    """Joint positions at rising times, joined by straight lines and held beyond both ends.

    A run that diverged stops where it did.
    """

    def __init__(self, t: Array, q: Array) -> None:
        sound = (np.abs(q) < _FARTHEST).all(axis=1)
        end = len(q) if sound.all() else max(1, int(sound.argmin()))
        self.t, self.q, self._rows = t[:end], q[:end], np.arange(end, dtype=float)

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


def require_playable(q: Array, dof: int) -> None:
    if q.shape[1:] != (dof,) or not len(q):
        raise InputError(f"Playback needs one recorded run of {dof} joints, but q has the shape {q.shape}.")
