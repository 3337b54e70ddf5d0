"""Rigid transforms."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from armwright.spatial.rotations import snap
from armwright.values import Array


@dataclass(frozen=True, eq=False)
class Transform:
    """`T_a_b`: the pose of frame b in frame a, which takes b's coordinates to a's."""

    rotation: Array = field(default_factory=np.eye(3).copy)
    translation: Array = field(default_factory=np.zeros(3).copy)

    def __matmul__(self, other: Transform) -> Transform:
        return Transform(self.rotation @ other.rotation, self.apply(other.translation))

    def apply(self, point: Array) -> Array:
        """A point's coordinates in a, from those in b."""
        return self.rotation @ point + self.translation

    def inverse(self) -> Transform:
        """`T_b_a`."""
        return Transform(self.rotation.T, -(self.rotation.T @ self.translation))

    def matrix(self) -> Array:
        """The 4 × 4 homogeneous form."""
        return np.vstack([np.column_stack([self.rotation, self.translation]), [0.0, 0.0, 0.0, 1.0]])

    def snapped(self) -> Transform:
        """With entries that miss 0 or ±1 only by rounding made exact."""
        entries = snap(np.concatenate((self.rotation, self.translation), axis=None))
        return Transform(entries[:9].reshape(3, 3), entries[9:])
