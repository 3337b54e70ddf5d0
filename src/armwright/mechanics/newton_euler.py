"""The recursive Newton-Euler algorithm, on classical accelerations and in each body's own frame."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from armwright.mechanics.joints import Placement, Z, joint_rates, load_on_parent, placements, to_coordinates
from armwright.mechanics.regrouping import sparsest
from armwright.mechanics.twins import find_twins
from armwright.model.model import WORLD, Model
from armwright.spatial import Inertia, cross, skew
from armwright.values import Array

Wrench = tuple[Array, Array]  # force, and torque about the body's origin


@dataclass(frozen=True)
class BodyMotion:
    omega: Array  # angular velocity
    alpha: Array  # angular acceleration
    acceleration: Array  # of the origin

    @functools.cached_property
    def gradient(self) -> Array:
        """[α] + [ω]²: a point at r accelerates by gradient @ r more than the origin."""
        return skew(self.alpha) + skew(self.omega) @ skew(self.omega)


def body_motions(
    model: Model, joints: list[Placement], qd: Array, qdd: Array, gravity: Array
) -> dict[int, BodyMotion]:
    """The outward pass. Gravity enters as an upward acceleration of the base."""
    motions = {WORLD: BodyMotion(np.zeros(3), np.zeros(3), -gravity)}
    rates = zip(joint_rates(model, qd), joint_rates(model, qdd), strict=True)
    for i, (body, joint, (rate, rate_change)) in enumerate(zip(model.bodies, joints, rates, strict=True)):
        parent = motions[body.parent]
        omega, alpha = joint.to_body(parent.omega), joint.to_body(parent.alpha)
        acceleration = joint.to_body(parent.acceleration + parent.gradient @ joint.translation)
        carried = cross(omega, Z * rate)  # the joint's velocity, turned by the parent
        if body.prismatic:
            motions[i] = BodyMotion(omega, alpha, acceleration + Z * rate_change + 2.0 * carried)
        else:
            motions[i] = BodyMotion(omega + Z * rate, alpha + Z * rate_change + carried, acceleration)
    return motions


def inertial_wrench(inertia: Inertia, motion: BodyMotion) -> Wrench:
    """Newton's and Euler's equations, about an origin that is not the centre of mass."""
    force = inertia.mass * motion.acceleration + motion.gradient @ inertia.moment
    # I α + ω × I ω = ∫ r × (gradient @ r) dm, which takes fewer products.
    spin = sum(
        cross(row, column) for row, column in zip(inertia.second_moment, motion.gradient.T, strict=True)
    )
    return force, spin + cross(inertia.moment, motion.acceleration)


def carried_wrenches(model: Model, joints: list[Placement], needed: list[Wrench]) -> list[Wrench]:
    """The inward pass: each joint carries what its own body needs, and all beyond it."""
    carried = list(needed)
    for i, body in reversed(list(enumerate(model.bodies))):
        if body.parent != WORLD:
            force, torque = load_on_parent(body, joints[i].wrench_to_parent(*carried[i]))
            carried[body.parent] = carried[body.parent][0] + force, carried[body.parent][1] + torque
    return carried


def joint_efforts(model: Model, carried: list[Wrench]) -> Array:
    """The part of each joint's wrench that lies along its axis."""
    pairs = zip(model.bodies, carried, strict=True)
    return to_coordinates(
        model, [force[2] if body.prismatic else torque[2] for body, (force, torque) in pairs]
    )


def rigid_torque(model: Model, q: Array, qd: Array, qdd: Array) -> Array:
    """M(q) qdd + C(q, qd) qd + g(q), for the bodies without their drives."""
    if twins := find_twins(model):
        return twins.unfold(rigid_torque(twins.model, *map(twins.fold, (q, qd, qdd))))
    model = sparsest(model)
    joints = placements(model, q)
    motions = body_motions(model, joints, qd, qdd, model.gravity)
    needed = [inertial_wrench(body.inertia, motions[i]) for i, body in enumerate(model.bodies)]
    return joint_efforts(model, carried_wrenches(model, joints, needed))


def rigid_momentum(model: Model, q: Array, qd: Array) -> Array:
    """M(q) qd, for the bodies without their drives."""
    return rigid_torque(replace(model, gravity=np.zeros(3)), q, np.zeros(len(qd)), qd)
