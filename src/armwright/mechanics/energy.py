"""The centre of mass, and the energy, of the bodies that move."""

import numpy as np

from armwright.errors import InputError
from armwright.mechanics.dynamics import frictionless_torque
from armwright.mechanics.kinematics import body_poses
from armwright.model.model import Model
from armwright.trace import Scalar
from armwright.trace.derivatives import jacobian, jvp
from armwright.values import Array


def first_moment(model: Model, q: Array) -> Array:
    """Σ m c, in the world."""
    poses, total = body_poses(model, q), np.zeros(3)
    for i, body in enumerate(model.bodies):
        total = total + poses[i].rotation @ body.inertia.moment + poses[i].translation * body.inertia.mass
    return total


def center_of_mass(model: Model, q: Array, *, with_base: bool = False) -> Array:
    mass, moment = sum((body.inertia.mass for body in model.bodies), np.float64(0.0)), first_moment(model, q)
    if with_base:
        mass, moment = mass + model.base_inertia.mass, moment + model.base_inertia.moment
    return moment * (1.0 / mass)


def center_of_mass_jacobian(model: Model, q: Array, *, with_base: bool = False) -> Array:
    return jacobian(lambda q: center_of_mass(model, q, with_base=with_base), q)


def require_mass(model: Model, state: dict[str, Array], where: str) -> None:
    if not sum(body.inertia.mass for body in model.bodies):
        raise InputError("There is no centre of mass: the moving links have no mass. Give them inertias.")


def potential_energy(model: Model, q: Array) -> Scalar:
    """-Σ m g·c, which is 0 with all the mass level with the world's origin."""
    return -model.gravity @ first_moment(model, q)


def kinetic_energy(model: Model, q: Array, qd: Array) -> Scalar:
    """½ qdᵀ M qd, with the rotors'. M qd is the torque's slope along qdd = qd, which takes O(n)."""
    rest = np.zeros(model.dof)
    return 0.5 * (qd @ jvp(lambda qdd: frictionless_torque(model, q, rest, qdd), [rest], [qd]))
