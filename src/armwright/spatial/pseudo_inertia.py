"""The pseudo-inertia: ∫ [r; 1] [r; 1]ᵀ dm, which is positive semidefinite exactly for real bodies."""

import numpy as np

from armwright.spatial.inertia import Inertia
from armwright.values import Array

_ROUNDING = 1e-12


def pseudo_inertia(inertia: Inertia) -> Array:
    """4 × 4, and linear in the inertia's parameters."""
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
    return bool(np.linalg.eigvalsh(matrix * np.outer(scales, scales))[0] >= -_ROUNDING)
