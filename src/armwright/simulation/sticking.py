"""An implicit step of viscous and dry friction, in which drives truly stick."""

import math
from functools import partial

from armwright.mechanics.mass_solver import factorise_joint_matrix
from armwright.model.model import Model
from armwright.numerics.box_qp import solve_box_qp
from armwright.trace import is_present, where
from armwright.values import Array


def sliding_velocity(
    model: Model, matrix: Array, momentum: Array, grip: Array, slip: Array
) -> tuple[Array, Array]:
    """Solve matrix · v = momentum - grip · s, where s = sign(v), or anything in [-1, 1] if v = 0.

    `slip` is each joint's last mode: ±1 for sliding that way, 0 for stuck. Returns v, which is NaN if the
    modes do not settle, and the modes. The friction impulse grip · s solves a box QP whose multipliers are v.
    """
    if not is_present(grip).any():
        return factorise_joint_matrix(model, matrix).solve(momentum), slip
    most, factorise = 100 + 20 * is_present(grip).sum(), partial(factorise_joint_matrix, model)
    v, slip, settled = solve_box_qp(matrix, momentum, grip, slip, most, factorise)
    return v * where(settled, 1.0, math.nan), slip
