"""The inertia of a rigid body, and the checks of one that a user or a file gives."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError
from armwright.spatial.rotations import Transform
from armwright.trace import is_present
from armwright.values import Array, as_array, as_number

_UPPER = np.triu_indices(3)
_FROM_UPPER = np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])
_MIRRORED = np.array([[0, 1, 2], [1, 4, 5], [2, 5, 8]])  # places in the flattened matrix
_IDENTITY = np.eye(3).tobytes()
_ASYMMETRY = 1e-5  # admits a tensor that was rounded to float32
_PRINTED_DIGITS = 1e-4  # a thin plate meets the triangle inequality only as well as its file rounds
_ROUNDING = 1e-13
_LEAST_EIGENVALUE = -1e-12  # of a scaled pseudo-inertia: 0, but for rounding


@dataclass(frozen=True, eq=False)
class Inertia:
    """Mass, first moment and inertia tensor, in one frame's axes and about its origin."""

    mass: float = 0.0  # kg
    moment: Array = field(default_factory=lambda: np.zeros(3))  # m·c, kg m
    tensor: Array = field(default_factory=lambda: np.zeros((3, 3)))  # kg m^2

    @staticmethod
    def from_central(mass: float, com: Array, tensor: Array) -> Inertia:
        """From the centre of mass and the tensor about it."""
        return Inertia(mass, np.zeros(3), tensor).shifted(com)

    @staticmethod
    def from_parameters(parameters: Array) -> Inertia:
        """From ten values, in the order of `parameters`."""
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

    @property
    def second_moment(self) -> Array:
        """∫ r rᵀ dm."""
        (xx, xy, xz), (_, yy, yz), (_, _, zz) = self.tensor
        return np.array([(yy + zz - xx) / 2, -xy, -xz, (xx + zz - yy) / 2, -yz, (xx + yy - zz) / 2])[
            _FROM_UPPER
        ]

    def __add__(self, other: Inertia) -> Inertia:
        return Inertia(self.mass + other.mass, self.moment + other.moment, self.tensor + other.tensor)

    def rotated(self, R_new_old: Array) -> Inertia:
        """In new axes, about the same origin."""
        return Inertia(self.mass, R_new_old @ self.moment, rotate_symmetric(R_new_old, self.tensor))

    def shifted(self, offset: Array) -> Inertia:
        """About a new origin, from which the old one lies at `offset`."""
        # Parallel axes: I' = I + 2 (p·k) 1 - p kᵀ - k pᵀ, with k = h + m p / 2.
        px, py, pz = offset.tolist()
        kx, ky, kz = (self.moment + self.mass / 2 * offset).tolist()
        x, y, z = 2.0 * px * kx, 2.0 * py * ky, 2.0 * pz * kz
        xy, xz, yz = -(px * ky + py * kx), -(px * kz + pz * kx), -(py * kz + pz * ky)
        growth = np.array([[y + z, xy, xz], [xy, x + z, yz], [xz, yz, x + y]])
        return Inertia(self.mass, self.moment + self.mass * offset, symmetric(self.tensor + growth))

    def transformed(self, T_new_old: Transform) -> Inertia:
        """In a new frame's axes and about its origin."""
        return self.rotated(T_new_old.rotation).shifted(T_new_old.translation)


def as_inertia(name: str, inertia: object) -> Inertia:
    """A checked, read-only copy."""
    if not isinstance(inertia, Inertia):
        raise InputError(f"{name} must be an Inertia, not {inertia!r}.")
    return Inertia(
        as_number(f"{name}: the mass", inertia.mass),
        as_array(f"{name}: the first moment", inertia.moment, (3,)),
        _as_tensor(f"{name}: the tensor", inertia.tensor),
    )


def as_body(name: str, mass: float, com: ArrayLike, central: ArrayLike | None) -> Inertia:
    """From a mass, its centre, and the tensor about that centre: 3 × 3, its diagonal, or None."""
    tensor_name = f"{name}: the inertia"
    if central is None:
        central = np.zeros((3, 3))
    elif np.array(central, dtype=object).ndim == 1:
        central = np.diag(as_array(tensor_name, central, (3,)))
    centre = as_array(f"{name}: the centre of mass", com, (3,))
    return Inertia.from_central(
        as_number(f"{name}: the mass", mass), centre, _as_tensor(tensor_name, central)
    )


def _as_tensor(name: str, value: ArrayLike) -> Array:
    tensor = as_array(name, value, (3, 3))
    if tensor.tolist() == tensor.T.tolist():
        return tensor
    if np.abs(tensor - tensor.T).max() > _ASYMMETRY * np.abs(tensor).max():
        raise InputError(f"{name} must be symmetric, not {tensor.tolist()}.")
    return as_array(name, (tensor + tensor.T) / 2, (3, 3))


def inertia_fault(inertia: Inertia) -> str | None:
    """Why no real body has this inertia, if none has."""
    if inertia.mass < 0:
        return f"has a negative mass, {inertia.mass:g} kg"
    if not np.count_nonzero(inertia.tensor) and not np.count_nonzero(inertia.moment):
        return None
    (xx, xy, xz), (_, yy, yz), (_, _, zz) = (central := inertia.central_tensor).tolist()
    a, b, c = (yy + zz - xx) / 2, (xx + zz - yy) / 2, (xx + yy - zz) / 2  # the second moments
    if a > 0 and a * b > xy * xy and a * b * c - 2 * xy * xz * yz > a * yz * yz + b * xz * xz + c * xy * xy:
        return None  # their matrix is positive definite, by Sylvester's criterion
    least, middle, most = np.linalg.eigvalsh(central).tolist()
    largest_entry = max(map(abs, inertia.tensor.ravel().tolist()))
    if most - least - middle <= _PRINTED_DIGITS * most + _ROUNDING * largest_entry:
        return None
    cause = "one is negative" if least < 0 else "the largest exceeds the sum of the other two"
    moments = f"{least:.4g}, {middle:.4g}, {most:.4g} kg m²"
    return f"has principal moments that no real body can have ({moments}): {cause}"


def placed(inertia: Inertia, T_new_old: Transform) -> Inertia:
    """`Inertia.transformed` for plain floats, without the steps that would change nothing."""
    R, offset = T_new_old.rotation, T_new_old.translation
    if R.tobytes() != _IDENTITY:
        inertia = Inertia(inertia.mass, R.dot(inertia.moment), symmetric(R.dot(inertia.tensor).dot(R.T)))
    return inertia.shifted(offset) if any(offset.tolist()) else inertia


def symmetric(matrix: Array) -> Array:
    """A 3 × 3 matrix's upper triangle, mirrored: exactly symmetric, and traced only once."""
    return matrix.take(_MIRRORED)


def rotate_symmetric(R: Array, S: Array) -> Array:
    """R S Rᵀ, in half the operations if R is a turn in one plane, give or take a permutation."""
    zero = ~is_present(R)
    axes = np.argwhere(~zero & (zero.sum(axis=0) == 2) & (zero.sum(axis=1) == 2)[:, None])
    rotated = R @ S @ R.T
    if len(axes) == 1:
        (i, j), (k, m) = (np.delete(np.arange(3), axis) for axis in axes[0])
        (p, q), (r, s) = R[np.ix_([i, j], [k, m])]
        gap, off = S[k, k] - S[m, m], S[k, m]
        moved = p * p * gap + 2.0 * p * q * off
        rotated[i, i], rotated[j, j] = S[m, m] + moved, S[k, k] - moved
        rotated[i, j] = p * r * gap + (p * s + q * r) * off
    return symmetric(rotated)


def pseudo_inertia(inertia: Inertia) -> Array:
    """∫ [r; 1] [r; 1]ᵀ dm: linear in the parameters, and positive semidefinite exactly for real bodies."""
    return np.vstack(
        [np.column_stack([inertia.second_moment, inertia.moment]), np.array([*inertia.moment, inertia.mass])]
    )


def from_pseudo_inertia(matrix: Array) -> Inertia:
    return Inertia(matrix[3, 3], matrix[:3, 3], np.eye(3) * np.trace(matrix[:3, :3]) - matrix[:3, :3])


def is_physical(inertia: Inertia) -> bool:
    """Whether some spread of mass has this inertia. A point, a rod, a plate and no mass at all count."""
    matrix = pseudo_inertia(inertia)
    spread, mass = np.trace(matrix[:3, :3]), inertia.mass
    if mass <= 0 or spread <= 0:
        return bool(mass >= 0 and not matrix[:3].any())
    scales = np.array([spread, spread, spread, mass]) ** -0.5  # so that units play no part
    return bool(np.linalg.eigvalsh(matrix * np.outer(scales, scales))[0] >= _LEAST_EIGENVALUE)
