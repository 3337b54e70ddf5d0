"""An implicit step of viscous and dry friction, in which drives truly stick."""

import math

from armwright.mechanics.complementarity import solve_with_grip
from armwright.mechanics.mass_solver import factorise_joint_matrix
from armwright.model.model import Model
from armwright.trace import is_present, where
from armwright.values import Array


def sliding_velocity(
    model: Model, matrix: Array, momentum: Array, grip: Array, slip: Array
) -> tuple[Array, Array]:
    """`solve_with_grip`'s velocity and modes, from the last step's modes. NaN if they do not settle."""
    if not is_present(grip).any():
        return factorise_joint_matrix(model, matrix).solve(momentum), slip
    v, slip, settled = solve_with_grip(model, matrix, momentum, grip, slip, 100 + 20 * is_present(grip).sum())
    return v * where(settled, 1.0, math.nan), slip
