"""Mass matrices in a few hundred poses, where the wait is for compiling and not for computing."""

import numpy as np

from armwright.mechanics.friction import rotor_matrix
from armwright.mechanics.newton_euler import rigid_momentum
from armwright.robot.robot import Robot
from armwright.trace import Argument
from armwright.values import Array

_MOST_JOINTS_WRITTEN_OUT = 20


def mass_matrices(robot: Robot, poses: Array) -> Array:
    """`robot.mass_matrix(poses)`. Many joints go a row at a time, as the whole matrix's code is O(n²)."""
    if robot.dof <= _MOST_JOINTS_WRITTEN_OUT:
        return robot.mass_matrix(poses)
    arguments = tuple(Argument(name, (robot.dof,)) for name in ("q", "qd"))
    momentum = robot.kernel(rigid_momentum, arguments, optimise=False)
    rows = momentum(poses[:, None], np.eye(robot.dof))
    return (rows + rows.swapaxes(1, 2)) / 2 + rotor_matrix(robot.model.drives)
