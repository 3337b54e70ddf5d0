"""A payload that is set while the controller runs."""

from dataclasses import replace

import numpy as np

from armwright.model.model import Model
from armwright.robot.robot import Robot
from armwright.spatial import Inertia, cross
from armwright.trace import Scalar, all_of, less, less_equal
from armwright.values import LARGEST, Array

_ROUNDING = 1e-4  # of the tensor's size: a thin plate is only as physical as its printed digits


def payload_change(robot: Robot, mass: Scalar, com: Array, central: Array) -> tuple[Scalar, Array]:
    """Whether a real body is like this, and what the tip's body gains if it replaces the robot's payload.

    `com` is in the tip's frame, and `central` is xx, xy, xz, yy, yz and zz about it.
    """
    about_com = Inertia.from_parameters(np.array([mass, 0.0, 0.0, 0.0, *central]))
    # Sylvester's criterion: ∫ r rᵀ dm, with a little added, is positive definite. All zeros is a point mass.
    size = np.sum(abs(central))
    S = about_com.second_moment / (size + 1e-30) + _ROUNDING * np.eye(3)
    minors = S[0, 0], S[0, 0] * S[1, 1] - S[0, 1] * S[1, 0], S[0] @ cross(S[1], S[2])
    finite = less(mass + np.sum(abs(com)) + size, LARGEST**0.5)
    valid = all_of([finite, less_equal(0.0, mass), *less(0.0, np.array(minors))])

    T_body_tip, own = robot.model.frame().placement, robot.description.payloads.get(str(robot.tip), Inertia())
    change = about_com.shifted(com).parameters - own.parameters
    return valid, Inertia.from_parameters(change).transformed(T_body_tip).parameters


def with_load(model: Model, body: int, load: Array) -> Model:
    """With these parameters, which may be traced, added to a body's."""
    inertia = model.bodies[body].inertia + Inertia.from_parameters(load)
    return replace(model.with_inertias({body: inertia}), loaded=tuple(sorted({*model.loaded, body})))
