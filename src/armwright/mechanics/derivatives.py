"""Derivatives of the dynamics and of a pose, by state and by parameters. The graph's own, not new formulas.

One reverse sweep through inverse dynamics gives a row of every derivative. Dry friction adds nothing to
them: it is flat on both sides of its jump at rest.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from armwright.mechanics.dynamics import (
    Wrenches,
    external_torque,
    forward_dynamics,
    frictionless_torque,
    inverse_dynamics,
    passive_torque,
)
from armwright.mechanics.friction import friction_torque, transmitted_torque
from armwright.mechanics.kinematics import body_poses, frame_pose, pose
from armwright.mechanics.mass_solver import factorise_mass
from armwright.model.model import Model
from armwright.model.parameters import parameters_of, with_parameters
from armwright.spatial import Transform, skew
from armwright.trace.derivatives import Linearisation, jacobian
from armwright.trace.stacks import Layout, stack_rows
from armwright.values import Array


@dataclass(frozen=True, eq=False)
class InverseDynamicsDerivatives:
    """Entry [i, j] is the derivative of tau[i] by the argument's [j]."""

    dq: Array
    dqd: Array
    dqdd: Array  # the mass matrix, unless friction depends on the load


@dataclass(frozen=True, eq=False)
class ForwardDynamicsDerivatives:
    """Entry [i, j] is the derivative of qdd[i] by the argument's [j]."""

    dq: Array
    dqd: Array
    dtau: Array  # the inverse mass matrix, likewise


def inverse_dynamics_derivatives(
    model: Model, q: Array, qd: Array, qdd: Array, axes: str, layout: Layout, wrenches: Wrenches | None = None
) -> InverseDynamicsDerivatives:
    torque = Linearisation(lambda q, qd, qdd: inverse_dynamics(model, q, qd, qdd, wrenches, axes), q, qd, qdd)
    return stack_rows(lambda unit: InverseDynamicsDerivatives(*torque.pull(unit)), model.dof, layout)


def forward_dynamics_derivatives(
    model: Model, q: Array, qd: Array, tau: Array, axes: str, layout: Layout, wrenches: Wrenches | None = None
) -> ForwardDynamicsDerivatives:
    """The imbalance stays 0, so ∂qdd = -M⁻¹ ∂(imbalance): a row of M⁻¹ seeds the sweep."""
    factors, qdd = factorise_mass(model, q), forward_dynamics(model, q, qd, tau, wrenches, axes)
    imbalance = Linearisation(
        lambda q, qd, tau: _imbalance(model, q, qd, qdd, tau) - external_torque(model, q, wrenches, axes),
        q,
        qd,
        tau,
    )
    return stack_rows(
        lambda unit: ForwardDynamicsDerivatives(*imbalance.pull(-factors.solve(unit))), model.dof, layout
    )


def _imbalance(model: Model, q: Array, qd: Array, qdd: Array, tau: Array) -> Array:
    """What the motion takes, less what friction leaves of tau. Its slope by qdd is always M."""
    return frictionless_torque(model, q, qd, qdd) - transmitted_torque(model.drives, qd, tau)


def by_parameters(model: Model, torque: Callable[[Model], Array]) -> Callable[[Array], Array]:
    """s ↦ Yᵀ s in O(n), where Y is a torque's derivative by the model's parameters."""
    linear = Linearisation(lambda p: torque(with_parameters(model, p)), parameters_of(model))
    return lambda weights: linear.pull(weights)[0]


def regressor(model: Model, q: Array, qd: Array, qdd: Array, layout: Layout) -> Array:
    return _regressor(model, lambda m: frictionless_torque(m, q, qd, qdd), qd, layout)


def slotine_li_regressor(
    model: Model, q: Array, qd: Array, qd_r: Array, qdd_r: Array, layout: Layout
) -> Array:
    return _regressor(model, lambda m: passive_torque(m, q, qd, qd_r, qdd_r), qd, layout)


def _regressor(model: Model, frictionless: Callable[[Model], Array], qd: Array, layout: Layout) -> Array:
    """Load-dependent friction is linear only for a known load, which is taken from the model as it is."""
    load = frictionless(model) if model.drives.has("load_friction") else 0.0
    pull = by_parameters(model, lambda m: frictionless(m) + friction_torque(m.drives, qd, load))
    return stack_rows(pull, model.dof, layout)


def inverse_dynamics_parameter_derivatives(
    model: Model, q: Array, qd: Array, qdd: Array, axes: str, layout: Layout, wrenches: Wrenches | None = None
) -> Array:
    """The regressor, where friction does not depend on the load."""
    pull = by_parameters(model, lambda m: inverse_dynamics(m, q, qd, qdd, wrenches, axes))
    return stack_rows(pull, model.dof, layout)


def forward_dynamics_parameter_derivatives(
    model: Model, q: Array, qd: Array, tau: Array, axes: str, layout: Layout, wrenches: Wrenches | None = None
) -> Array:
    """-M⁻¹ Y, where friction does not depend on the load."""
    factors, qdd = factorise_mass(model, q), forward_dynamics(model, q, qd, tau, wrenches, axes)
    pull = by_parameters(model, lambda m: _imbalance(m, q, qd, qdd, tau))
    return stack_rows(lambda unit: pull(-factors.solve(unit)), model.dof, layout)


def pose_derivatives(model: Model, q: Array, frame: str | None, relative_to: str | None) -> Array:
    """4 × 4 × dof."""
    return jacobian(lambda q: pose(model, q, frame, relative_to), q)


def pose_geometry_derivatives(model: Model, q: Array, frame: str | None) -> Array:
    """4 × 4 × 6 for each moving joint: by shifts along, then turns about, the axes of the joint's origin."""
    poses, T_world_frame = body_poses(model, q), frame_pose(model, q, frame)

    def by_origin(i: int) -> Array:
        body = model.bodies[i]
        T_world_origin = poses[body.parent] @ body.placement @ model.frames[body.link].placement
        T_origin_frame = T_world_origin.inverse() @ T_world_frame
        return jacobian(  # 1 + [turn] is a rotation to first order
            lambda x: (
                T_world_origin @ (Transform(np.eye(3) + skew(x[3:]), x[:3]) @ T_origin_frame)
            ).matrix(),
            np.zeros(6),
        )

    chain = set(model.chain(model.frame(frame).body))
    blocks = [by_origin(i) if i in chain else np.zeros((4, 4, 6)) for i in range(len(model.bodies))]
    return np.concatenate([np.zeros((4, 4, 0)), *blocks], axis=2)
