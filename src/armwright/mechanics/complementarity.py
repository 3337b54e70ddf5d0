"""A joint-space system with a bounded reaction on each joint: dry friction, or a motor at its limit."""

from typing import Any

import numpy as np

from armwright.mechanics.mass_solver import factorise_joint_matrix
from armwright.model.model import Model
from armwright.trace import (
    Scalar,
    all_of,
    equal,
    is_present,
    logical_and,
    logical_not,
    logical_or,
    scan,
    where,
)
from armwright.values import Array

_SLACK = 1e-9  # a stuck drive holds this share more than its friction, so that rounding cannot cause a cycle


def solve_with_grip(
    model: Model, matrix: Array, momentum: Array, grip: Array, slip: Array, rounds: int
) -> tuple[Array, Array, Scalar]:
    """Solve matrix · v = momentum - grip · s, where s = sign(v), or anything in [-1, 1] if v = 0.

    `slip` guesses each joint's mode: ±1 for sliding that way, 0 for stuck. Returns v, the modes, and whether
    they settled within `rounds`. The matrix is positive definite, so correcting the first wrong mode each
    time (Murty's rule) ends after finitely many rounds, and from a good guess mostly after one.
    """
    dry = is_present(grip)

    def attempt(carry: tuple[Array, Array, Scalar], _: Scalar) -> Any:
        slip = carry[1]
        stuck = logical_and(dry, equal(slip, 0.0))
        v = factorise_joint_matrix(model, matrix, held=stuck).solve(momentum - grip * slip)
        corrected, settled = list(slip), all_of([])
        for i in np.flatnonzero(dry):
            holding = momentum[i] - matrix[i] @ v  # the impulse that friction must give to keep it stuck
            breaks_away = abs(holding) > grip[i] * (1 + _SLACK)
            wrong = logical_or(logical_and(stuck[i], breaks_away), v[i] * slip[i] < 0.0)
            other_mode = where(stuck[i], where(holding > 0.0, 1.0, -1.0), 0.0)
            corrected[i] = where(logical_and(settled, wrong), other_mode, slip[i])
            settled = logical_and(settled, logical_not(wrong))
        return (v, np.array(corrected), settled), None, settled

    return scan(attempt, (np.zeros(len(slip)), slip, 0.0), rounds)[0]
