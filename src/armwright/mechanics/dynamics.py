"""The equation of motion: tau = M(q) qdd + C(q, qd) qd + g(q) + friction(qd) - Σ Jᵀ wrench.

g(q) is the gradient of the potential: of the links' weight, and of the joints' springs.

With it go the wrenches that the joints carry, and the energy of the bodies that move.
"""

from collections.abc import Mapping

import numpy as np

from armwright.mechanics.friction import friction_torque, rotor_torque, transmitted_torque
from armwright.mechanics.joints import placements
from armwright.mechanics.kinematics import body_poses, check_axes, first_moment, rotate_pair, wrench_torque
from armwright.mechanics.mass_solver import balancing_acceleration, factorise_mass
from armwright.mechanics.newton_euler import (
    body_motions,
    carried_wrenches,
    inertial_wrench,
    rigid_momentum,
    rigid_torque,
)
from armwright.mechanics.springs import spring_energy, spring_torque
from armwright.model.model import WORLD, Model
from armwright.spatial import Transform, cross
from armwright.trace import Scalar
from armwright.trace.derivatives import Linearisation
from armwright.trace.stacks import Layout, stack_rows
from armwright.values import Array

Wrenches = Mapping[str, Array]  # by frame: the force at its origin, then the torque


def frictionless_torque(model: Model, q: Array, qd: Array, qdd: Array) -> Array:
    """M(q) qdd + C(q, qd) qd + g(q), with the rotors' inertia."""
    return rigid_torque(model, q, qd, qdd) + rotor_torque(model.drives, qdd) + spring_torque(model.drives, q)


def bias_torque(model: Model, q: Array, qd: Array) -> Array:
    """C(q, qd) qd + g(q)."""
    return rigid_torque(model, q, qd, np.zeros(model.dof)) + spring_torque(model.drives, q)


def gravity_torque(model: Model, q: Array) -> Array:
    return bias_torque(model, q, np.zeros(model.dof))


def joint_friction(model: Model, qd: Array, tau: Array | None = None) -> Array:
    """While the drives give `tau`, or else while they carry no load."""
    load = 0.0 if tau is None else transmitted_torque(model.drives, qd, tau)
    return friction_torque(model.drives, qd, load)


def inverse_dynamics(
    model: Model, q: Array, qd: Array, qdd: Array, wrenches: Wrenches | None = None, axes: str = "world"
) -> Array:
    load = frictionless_torque(model, q, qd, qdd) - external_torque(model, q, wrenches, axes)
    return load + friction_torque(model.drives, qd, load)


def forward_dynamics(
    model: Model, q: Array, qd: Array, tau: Array, wrenches: Wrenches | None = None, axes: str = "world"
) -> Array:
    load = transmitted_torque(model.drives, qd, tau) + external_torque(model, q, wrenches, axes)
    return balancing_acceleration(model, q, lambda qdd: load - frictionless_torque(model, q, qd, qdd))


def inverse_mass_matrix(model: Model, q: Array, layout: Layout = "unrolled") -> Array:
    return stack_rows(factorise_mass(model, q).solve, model.dof, layout)


def passive_torque(model: Model, q: Array, qd: Array, qd_r: Array, qdd_r: Array) -> Array:
    """M(q) qdd_r + C(q, qd) qd_r + g(q)."""
    at_qd = Linearisation(lambda qd: frictionless_torque(model, q, qd, qdd_r), qd)  # its slope is 2 C
    return at_qd.value + at_qd.push(0.5 * (qd_r - qd))


def coriolis_matrix(model: Model, q: Array, qd: Array, layout: Layout = "unrolled") -> Array:
    """C_ij = Σ_k Γ_ijk qd_k. The Christoffel symbols are symmetric in j and k, so ∂(C qd)/∂qd = 2 C."""
    bias = Linearisation(lambda qd: bias_torque(model, q, qd), qd)
    return stack_rows(lambda unit: bias.pull(0.5 * unit)[0], model.dof, layout)


def mass_matrix_derivative(model: Model, q: Array, qd: Array, layout: Layout = "unrolled") -> Array:
    """dM/dt = C + Cᵀ."""
    bias = Linearisation(lambda qd: bias_torque(model, q, qd), qd)
    return stack_rows(lambda unit: bias.pull(0.5 * unit)[0] + bias.push(0.5 * unit), model.dof, layout)


def external_torque(model: Model, q: Array, wrenches: Wrenches | None, axes: str = "world") -> Array:
    """Σ Jᵀ wrench."""
    torques = (wrench_torque(model, q, wrench, frame, axes) for frame, wrench in (wrenches or {}).items())
    return sum(torques, np.zeros(model.dof))


def joint_wrenches(
    model: Model, q: Array, qd: Array, qdd: Array, wrenches: Wrenches | None = None, axes: str = "world"
) -> Array:
    """For each moving joint, what the parent link exerts on the child, about the child link's origin."""
    joints, poses = placements(model, q), body_poses(model, q)
    motions = body_motions(model, joints, qd, qdd, model.gravity)
    needed = [inertial_wrench(body.inertia, motions[i]) for i, body in enumerate(model.bodies)]
    for name, wrench in (wrenches or {}).items():
        frame = model.frame(name)
        if frame.body != WORLD:
            outside = rotate_pair(_to_body(poses[frame.body], frame.placement, axes), wrench)
            force, torque = needed[frame.body]
            lever = cross(frame.placement.translation, outside[:3])
            needed[frame.body] = force - outside[:3], torque - outside[3:] - lever

    rows = [
        rotate_pair(_to_body(poses[i], model.frames[body.link].placement, axes).T, np.concatenate(carried))
        for i, (body, carried) in enumerate(
            zip(model.bodies, carried_wrenches(model, joints, needed), strict=True)
        )
    ]
    return np.array(rows).reshape(-1, 6)


def _to_body(T_world_body: Transform, T_body_frame: Transform, axes: str) -> Array:
    """R_body_axes."""
    check_axes(axes)
    return T_body_frame.rotation if axes == "local" else T_world_body.rotation.T


def potential_energy(model: Model, q: Array) -> Scalar:
    """The springs', and -Σ m g·c, which is 0 with all the mass level with the world's origin."""
    return spring_energy(model.drives, q) - model.gravity @ first_moment(model, q)


def kinetic_energy(model: Model, q: Array, qd: Array) -> Scalar:
    """½ qdᵀ M qd, with the rotors'."""
    return 0.5 * (qd @ (rigid_momentum(model, q, qd) + rotor_torque(model.drives, qd)))
