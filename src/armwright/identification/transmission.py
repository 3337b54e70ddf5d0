"""The matrix from joints to motors, in the forms that users give it."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError, unknown_name
from armwright.robot.robot import Robot
from armwright.values import Array, as_finite, as_number

Coupling = tuple[str, str, float]


def transmission_matrix(
    robot: Robot, value: ArrayLike | None = None, couplings: Iterable[Coupling] = ()
) -> Array:
    """R, for motor angles = R @ q: from a matrix, its rows end to end, one ratio a joint, or the robot's own.

    Each of `couplings` is (joint, other, k): the joint's motor turns with joint + k · other.
    """
    R = as_finite("transmission", robot.transmission if value is None else value)
    if R.ndim == 1 and len(R) in (robot.dof, robot.dof**2):
        R = np.diag(R) if len(R) == robot.dof else R.reshape(robot.dof, robot.dof)
    if R.shape != (robot.dof, robot.dof):
        raise InputError(
            f"The transmission must be {robot.dof} ratios or a square matrix, not of shape {R.shape}."
        )
    R, names = R.copy(), robot.joint_names
    for joint, other, k in couplings:
        if unknown := [name for name in (joint, other) if name not in names]:
            raise unknown_name("free joint", unknown[0], names)
        if joint == other:
            raise InputError(f"A coupling needs two different joints, not {joint!r} twice.")
        i = names.index(joint)
        R[i, names.index(other)] = as_number("A coupling's factor", k) * R[i, i]
    return robot.with_transmission(R).transmission


def of_joints(
    value: ArrayLike | None, whole: Robot, part: Robot, *, square: bool = False
) -> ArrayLike | None:
    """The share of `part` in a value that is given for each joint of `whole`. Any other is as it was."""
    if value is None or part.dof == whole.dof:
        return value
    x, kept = as_finite("A value for each joint", value), list(map(whole.joint_names.index, part.joint_names))
    if square and x.size == whole.dof**2:
        return x.reshape(whole.dof, -1)[np.ix_(kept, kept)]
    return x[kept] if x.shape == (whole.dof,) else x
