"""The equation of motion: tau = M(q) qdd + C(q, qd) qd + g(q) + friction(qd)."""

import numpy as np

from armwright.mechanics.friction import friction_torque
from armwright.mechanics.mass_solver import factorise_mass
from armwright.mechanics.newton_euler import rigid_torque
from armwright.model.model import Model
from armwright.trace import Array


def frictionless_torque(model: Model, q: Array, qd: Array, qdd: Array) -> Array:
    """M(q) qdd + C(q, qd) qd + g(q), with the rotors' inertia."""
    return rigid_torque(model, q, qd, qdd) + model.drives.rotor_inertia * qdd


def bias_torque(model: Model, q: Array, qd: Array) -> Array:
    """C(q, qd) qd + g(q)."""
    return rigid_torque(model, q, qd, np.zeros(model.dof))


def gravity_torque(model: Model, q: Array) -> Array:
    return bias_torque(model, q, np.zeros(model.dof))


def inverse_dynamics(model: Model, q: Array, qd: Array, qdd: Array) -> Array:
    return frictionless_torque(model, q, qd, qdd) + friction_torque(model.drives, qd)


def forward_dynamics(model: Model, q: Array, qd: Array, tau: Array) -> Array:
    return factorise_mass(model, q).solve(tau - friction_torque(model.drives, qd) - bias_torque(model, q, qd))
