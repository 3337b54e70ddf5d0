"""Why a mass matrix is singular, in the description's own names."""

import numpy as np

from armwright.errors import SingularError
from armwright.mechanics.mass import mass_matrix
from armwright.mechanics.mass_solver import factorise_joint_matrix
from armwright.model.model import Model
from armwright.values import Array


def require_regular_mass(model: Model, q: Array, where: str = "") -> None:
    """Raise a `SingularError` unless M(q) is positive definite. `where` says which q this is."""
    with np.errstate(all="ignore"):
        steps = factorise_joint_matrix(model, mass_matrix(model, q)).steps
    singular = next((k for k, inverse, _ in steps if not np.isfinite(inverse)), None)
    if singular is None:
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
