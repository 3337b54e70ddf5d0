"""What a frame must reach, and how far a configuration is from it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from armwright.ik.chain import Chain
from armwright.spatial import Transform, cross
from armwright.spatial.poses import is_rigid, log_and_derivative, rigid_transform
from armwright.trace import Argument, Scalar, atan2, less, less_equal, logical_and, sqrt, where
from armwright.values import Array

SETTINGS = Argument("settings", (14,), shared=True)


class SolverSettings(NamedTuple):
    """The numbers that tune a solver. They reach compiled code as one array, so they never recompile it."""

    tolerance: Scalar  # m
    rotation_tolerance: Scalar  # rad
    restarts: Scalar
    iterations: Scalar  # of one start
    first_restart: Scalar  # its number in `Chain.restart`'s sequence
    weights: Array  # 6, the largest being 1
    tool_axis: Array  # 3, of unit length

    def packed(self) -> Array:
        return np.concatenate(self, axis=None, dtype=float)

    @classmethod
    def unpacked(cls, numbers: Array) -> SolverSettings:
        return cls._make([*numbers[:5], numbers[5:11], numbers[11:]])


def is_direction(length: Scalar) -> Scalar:
    """Whether a vector of that length can be normalised. One that overflows would become zero."""
    return logical_and(less(1e-12, length), less(length, math.inf))


@dataclass(frozen=True)
class Goal:
    """A position, alone or with an orientation or with a direction for the tool's axis. All in world axes."""

    chain: Chain
    settings: SolverSettings
    position: Array
    rotation: Array | None = None
    axis: Array | None = None
    well_formed: Scalar = True

    @classmethod
    def of(cls, chain: Chain, numbers: Array, target: Array, axis: Array | None = None) -> Self:
        """`numbers` are the packed `SolverSettings`."""
        settings = SolverSettings.unpacked(numbers)
        if target.shape == (4, 4):
            pose = rigid_transform(target)
            return cls(chain, settings, pose.translation, pose.rotation, well_formed=is_rigid(target))
        if axis is None:
            return cls(chain, settings, target)
        length = sqrt(axis @ axis)
        return cls(chain, settings, target, axis=axis * (1.0 / length), well_formed=is_direction(length))

    @property
    def weights(self) -> Array:
        """One for each row of the error."""
        return self.settings.weights[: 3 if self.rotation is None and self.axis is None else 6]

    @property
    def counted(self) -> Array:
        """1 for each row that must be met, and 0 for one that is free."""
        return where(less(0.0, self.weights), 1.0, 0.0)

    @property
    def coordinates(self) -> Scalar:
        """How many the target fixes. Spin about an axis is free."""
        return sum(self.counted) - float(self.axis is not None)

    @property
    def balanced(self) -> Array:
        """Weights under which arms of all sizes converge alike. A solution is one under any weights."""
        return self.counted * np.repeat([2.0 / self.chain.size, 1.0], [3, len(self.weights) - 3])

    def linearised(self, x: Array) -> tuple[Array, Array]:
        """The error e, linear part first, and the J in e(x + dx) ≈ e - J dx."""
        pose, jacobian = self.chain.pose(x), self.chain.jacobian(x)
        offset = self.position - pose.translation
        if self.rotation is not None:
            turn, derivative = log_and_derivative(self.rotation @ pose.rotation.T)
        elif self.axis is not None:
            turn, derivative = self._swing(pose, self.axis)
        else:
            return offset, jacobian[:3]
        return np.concatenate([offset, turn]), np.vstack([jacobian[:3], derivative @ jacobian[3:]])

    def _swing(self, pose: Transform, wanted: Array) -> tuple[Array, Array]:
        """The shortest turn that takes the tool's axis to `wanted`; spin about that axis is free."""
        actual = pose.rotation @ self.settings.tool_axis
        normal = cross(actual, wanted)
        angle = atan2(sqrt(normal @ normal), actual @ wanted)
        x, y, z = actual
        any_normal = where(less(abs(z), 0.7), np.array([y, -x, 0.0]), np.array([0.0, z, -y]))
        normal = where(less(1e-28, normal @ normal), normal, any_normal)
        return normal * (angle / sqrt(normal @ normal)), np.eye(3) - np.outer(actual, actual)

    def error(self, x: Array) -> Array:
        return self.linearised(x)[0]

    def squared_distances(self, error: Array) -> tuple[Scalar, Scalar]:
        """In m² and rad², over the rows that count."""
        counted = self.counted * error
        return counted[:3] @ counted[:3], sum(counted[3:] * counted[3:], 0.0)

    def is_met(self, error: Array, share: Scalar = 1.0) -> Scalar:
        """Whether the error is within that share of the tolerances."""
        position, rotation = self.squared_distances(error)
        return logical_and(
            less_equal(position, (share * self.settings.tolerance) ** 2),
            less_equal(rotation, (share * self.settings.rotation_tolerance) ** 2),
        )

    def checked(self, value: Scalar) -> Scalar:
        """`value`, or for a malformed target the NaN that makes the call fail."""
        return where(self.well_formed, value, math.nan)
