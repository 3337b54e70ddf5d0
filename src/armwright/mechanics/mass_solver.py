"""Solving with the mass matrix: which method, when the matrix counts as singular, and why it is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from armwright.errors import SingularError, listed
from armwright.mechanics.articulated import ArticulatedFactors, factorise_articulated
from armwright.mechanics.mass import is_deep, mass_matrix
from armwright.mechanics.newton_euler import rigid_momentum
from armwright.mechanics.twins import find_twins
from armwright.model.model import WORLD, Model
from armwright.trace import Scalar
from armwright.trace.derivatives import implicit
from armwright.trace.ldl import Factors, factorise
from armwright.values import Array

_ROUNDING = 1e-13  # a pivot below this share of the inertia that went into it is rounding error
_TOO_DEEP_TO_FORM = 10.5  # the bodies' mean depth above which `UnformedMass` takes fewer operations


@dataclass(frozen=True)
class UnformedMass:
    """The rigid bodies' M(q) + diag(diagonal), whose products and factors take O(n) as it is never formed."""

    model: Model
    q: Array
    diagonal: Array

    def __add__(self, diagonal_matrix: Array) -> UnformedMass:
        return replace(self, diagonal=self.diagonal + diagonal_matrix.diagonal())

    def __matmul__(self, x: Array) -> Array:
        return rigid_momentum(self.model, self.q, x) + self.diagonal * x


def mass_in_drives(model: Model, q: Array, diagonal: Array) -> Array | UnformedMass:
    """M(q) + diag(diagonal) in the drives' coordinates, for products with vectors and for factors."""
    drives = model.drives
    if model.independent and is_deep(model, _TOO_DEEP_TO_FORM):
        return UnformedMass(model, q, drives.rotor_inertia + diagonal)
    matrix = mass_matrix(model, q) + np.diag(diagonal)
    return drives.uncoupling.T @ matrix @ drives.uncoupling if drives.coupled else matrix


def factorise_mass(model: Model, q: Array, diagonal: Array | Scalar = 0.0) -> Factors | ArticulatedFactors:
    """Factors of M(q) + diag(diagonal), whose `solve` gives NaN if it is singular."""
    if model.independent and (is_deep(model) or find_twins(model)):
        return factorise_articulated(model, q, model.drives.rotor_inertia + diagonal, pivot_floors(model))
    return factorise_joint_matrix(model, mass_matrix(model, q) + np.eye(model.dof) * diagonal)


def balancing_acceleration(
    model: Model, q: Array, unbalanced: Callable[[Array], Array], diagonal: Array | Scalar = 0.0
) -> Array:
    """The qdd at which `unbalanced(qdd)`, an effort less (M(q) + diag(diagonal)) qdd, is 0."""
    factors = factorise_mass(model, q, diagonal)
    return implicit(factors.solve(unbalanced(np.zeros(model.dof))), unbalanced, factors)


def factorise_joint_matrix(
    model: Model, matrix: Array | UnformedMass, held: Array | None = None
) -> Factors | ArticulatedFactors:
    """For a matrix with the pattern of M. Going from the leaves inward fills in none of a tree's zeros."""
    if isinstance(matrix, UnformedMass):
        return factorise_articulated(model, matrix.q, matrix.diagonal, pivot_floors(model), held)
    return _factorise_formed(model, matrix, held)


def _factorise_formed(model: Model, matrix: Array, held: Array | None = None) -> Factors:
    order = list(dict.fromkeys(body.coordinate for body in model.bodies))[::-1]
    return factorise(matrix, pivot_floors(model), order, held)


def pivot_floors(model: Model) -> Array:
    """For each joint, the inertia below which it counts as having none."""
    return _ROUNDING * inertia_scales(model)


def inertia_scales(model: Model) -> Array:
    """For each joint, roughly the most inertia that it can have to move."""
    masses = [body.inertia.mass for body in model.bodies]
    moments = [np.trace(body.inertia.tensor) for body in model.bodies]
    scales = [0.0] * model.dof
    for i, body in reversed(list(enumerate(model.bodies))):
        scales[body.coordinate] += body.multiplier**2 * abs(masses[i] if body.prismatic else moments[i])
        if body.parent != WORLD:
            masses[body.parent] += masses[i]
            moments[body.parent] += moments[i] + masses[i] * np.sum(body.placement.translation**2)
    return np.array(scales) + model.drives.rotor_inertia


def require_masses(model: Model) -> None:
    """A description that gives only geometry would have torques of 0, which no real arm has."""
    if model.bodies and model.massless:
        links = listed([body.link for body in model.bodies])
        raise SingularError(
            f"This robot has no dynamics. Its moving links have no mass: {links}. "
            "Give them inertias in the description, or identify them from a log."
        )


def singular_joint(model: Model, q: Array) -> int | None:
    """The index in q of a joint that has no inertia of its own; None if M(q) is positive definite."""
    with np.errstate(all="ignore"):
        steps = _factorise_formed(model, mass_matrix(model, q)).steps
    return next((k for k, inverse, _ in steps if not np.isfinite(inverse)), None)


def require_regular_mass(model: Model, q: Array, where: str = "") -> None:
    """Raise a `SingularError` unless M(q) is positive definite. `where` says which q this is."""
    if (singular := singular_joint(model, q)) is None:
        return
    moved = {i for i, body in enumerate(model.bodies) if body.coordinate == singular}
    massless = [body.link for body in model.bodies if body.inertia.mass <= 0]
    if any(model.bodies[i].inertia.mass <= 0 for i in moved):
        cause = (
            f"These moving links have no mass: {', '.join(massless)}. Give them inertias in the description."
        )
    else:
        links = ", ".join(model.bodies[i].link for i in sorted(moved))
        cause = (
            f"Check the inertia of {links} and of the links beyond it. Armwright's `check` lists such faults."
        )
    raise SingularError(
        f"The mass matrix is singular{where}: joint {model.joint_names[singular]!r} has no positive inertia "
        f"of its own to accelerate. {cause}"
    )
