"""The mass matrix, by the composite-rigid-body algorithm."""

import numpy as np

from armwright.mechanics.joints import Placement, Z, placements
from armwright.model.model import WORLD, Model
from armwright.spatial import Inertia, cross
from armwright.trace import Array


def composite_inertias(model: Model, joints: list[Placement]) -> list[Inertia]:
    """Each body with all beyond it frozen on, in its own frame."""
    composite = [body.inertia for body in model.bodies]
    for i, body in reversed(list(enumerate(model.bodies))):
        if body.parent != WORLD:
            composite[body.parent] += joints[i].inertia_to_parent(composite[i])
    return composite


def mass_matrix(model: Model, q: Array) -> Array:
    """M(q), with the rotors' inertia."""
    joints = placements(model, q)
    matrix = np.diag(model.drives.rotor_inertia).tolist()
    for i, (body, inertia) in enumerate(zip(model.bodies, composite_inertias(model, joints), strict=True)):
        # The wrench that gives joint i unit acceleration, and what each joint on the way in feels of it.
        if body.prismatic:
            force, torque = Z * inertia.mass, cross(inertia.moment, Z)
        else:
            force, torque = cross(Z, inertia.moment), inertia.tensor[:, 2]
        for j in reversed(model.chain(i)):
            inner = model.bodies[j]
            entry = body.multiplier * inner.multiplier * (force[2] if inner.prismatic else torque[2])
            matrix[body.coordinate][inner.coordinate] += entry
            if j != i:
                matrix[inner.coordinate][body.coordinate] += entry
            force, torque = joints[j].wrench_to_parent(force, torque)
    return np.array(matrix).reshape(model.dof, model.dof)
