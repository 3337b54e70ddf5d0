"""Wrenches that the surroundings put on the robot, and those that its joints carry."""

from collections.abc import Mapping

import numpy as np

from armwright.mechanics.joints import placements
from armwright.mechanics.kinematics import body_poses, check_axes, rotate_pair, wrench_torque
from armwright.mechanics.newton_euler import body_motions, carried_wrenches, inertial_wrench
from armwright.model.model import WORLD, Model
from armwright.spatial import Transform, cross
from armwright.values import Array

Wrenches = Mapping[str, Array]  # by frame: the force at its origin, then the torque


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
