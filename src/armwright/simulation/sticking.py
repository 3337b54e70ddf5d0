"""An implicit step of viscous and dry friction, in which joints truly stick."""

import math
from typing import Any

import numpy as np

from armwright.mechanics.mass import mass_matrix
from armwright.mechanics.mass_solver import factorise_joint_matrix
from armwright.model.model import Model
from armwright.trace import Array, Scalar, all_of, equal, logical_and, logical_not, logical_or, scan, where

_SLACK = 1e-9  # a stuck joint holds this share more than its friction, so that rounding cannot cause a cycle


def sliding_velocity(
    model: Model, q: Array, qd: Array, net_torque: Array, h: Scalar, slip: Array
) -> tuple[Array, Array]:
    """Solve M (v - qd) = h (net_torque - D v - f s), where s = sign(v), or anything in [-1, 1] if v = 0.

    `slip` guesses each joint's mode: ±1 for sliding that way, 0 for stuck. Returns v and the true modes.
    This is a complementarity problem with a positive definite matrix. Correcting the first wrong mode each
    time (Murty's rule) ends after finitely many rounds, and with the last step's modes mostly after one.
    """
    friction, dry = model.drives.friction, np.flatnonzero(model.drives.friction)
    mass = mass_matrix(model, q)
    matrix = mass + np.diag(model.drives.damping) * h
    momentum = mass @ qd + h * net_torque

    def attempt(carry: tuple[Array, Array, Scalar], _: Scalar) -> Any:
        slip = carry[1]
        stuck = stuck_joints(model, slip)
        v = factorise_joint_matrix(model, matrix, held=stuck).solve(momentum - h * friction * slip)
        corrected, settled = list(slip), all_of([])
        for i in dry:
            holding = momentum[i] - matrix[i] @ v  # the impulse that friction must give to keep it stuck
            breaks_away = abs(holding) > h * friction[i] * (1 + _SLACK)
            reverses = v[i] * slip[i] < 0.0
            wrong = logical_or(logical_and(stuck[i], breaks_away), reverses)
            other_mode = where(stuck[i], where(holding > 0.0, 1.0, -1.0), 0.0)
            corrected[i] = where(logical_and(settled, wrong), other_mode, slip[i])
            settled = logical_and(settled, logical_not(wrong))
        return (v, np.array(corrected), settled), None, settled

    (v, slip, settled), _ = scan(attempt, (qd, slip, 0.0), 100 + 20 * len(dry))
    return v * where(settled, 1.0, math.nan), slip


def stuck_joints(model: Model, slip: Array) -> Array:
    return logical_and(model.drives.friction > 0, equal(slip, 0.0))
