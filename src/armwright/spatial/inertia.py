"""The inertia of a rigid body."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from armwright.spatial.rotations import skew
from armwright.spatial.transform import Transform
from armwright.trace import Array, Scalar

_UPPER = np.triu_indices(3)
_FROM_UPPER = np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])


@dataclass(frozen=True, eq=False)
class Inertia:
    """Mass, first moment and inertia tensor, in one frame's axes and about its origin."""

    mass: Scalar = 0.0  # kg
    moment: Array = field(default_factory=lambda: np.zeros(3))  # m·c, kg m
    tensor: Array = field(default_factory=lambda: np.zeros((3, 3)))  # kg m^2

    @staticmethod
    def from_central(mass: Scalar, com: Array, tensor: Array) -> Inertia:
        """From the centre of mass and the tensor about it."""
        return Inertia(mass, np.zeros(3), tensor).shifted(com)

    @staticmethod
    def from_parameters(parameters: Array) -> Inertia:
        return Inertia(parameters[0], parameters[1:4], parameters[4:][_FROM_UPPER])

    @property
    def parameters(self) -> Array:
        """m, m·cx, m·cy, m·cz, Ixx, Ixy, Ixz, Iyy, Iyz, Izz."""
        return np.array([self.mass, *self.moment, *self.tensor[_UPPER]])

    @property
    def com(self) -> Array:
        """The centre of mass; the origin for a body with no mass."""
        return self.moment / self.mass if self.mass else np.zeros(3)

    @property
    def central_tensor(self) -> Array:
        """The tensor about the centre of mass."""
        return self.shifted(-self.com).tensor

    def __add__(self, other: Inertia) -> Inertia:
        return Inertia(self.mass + other.mass, self.moment + other.moment, self.tensor + other.tensor)

    def rotated(self, R_new_old: Array) -> Inertia:
        tensor = R_new_old @ self.tensor @ R_new_old.T
        return Inertia(self.mass, R_new_old @ self.moment, symmetric(tensor))

    def shifted(self, offset: Array) -> Inertia:
        """About a new origin, from which the old one lies at `offset`."""
        # Parallel axes: I' = I - [p][h] - [h'][p], with h' = h + m p.
        moment = self.moment + self.mass * offset
        tensor = self.tensor - skew(offset) @ skew(self.moment) - skew(moment) @ skew(offset)
        return Inertia(self.mass, moment, symmetric(tensor))

    def transformed(self, T_new_old: Transform) -> Inertia:
        return self.rotated(T_new_old.rotation).shifted(T_new_old.translation)


def symmetric(matrix: Array) -> Array:
    """A 3 × 3 matrix's upper triangle, mirrored: exactly symmetric, and traced only once."""
    return matrix[_UPPER][_FROM_UPPER]
