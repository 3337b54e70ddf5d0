"""Where frames are, and how they move with the joints."""

import numpy as np

from armwright.errors import unknown_name
from armwright.mechanics.joints import placements
from armwright.model.model import WORLD, Model
from armwright.spatial import Transform, cross
from armwright.trace import Array

_AXES = ("world", "local")


def body_poses(model: Model, q: Array) -> dict[int, Transform]:
    """T_world_body for every body, and for WORLD."""
    poses = {WORLD: Transform()}
    for i, (body, placement) in enumerate(zip(model.bodies, placements(model, q), strict=True)):
        poses[i] = placement.after(poses[body.parent])
    return poses


def frame_pose(model: Model, q: Array, frame: str | None = None) -> Transform:
    """T_world_frame."""
    target = model.frame(frame)
    return body_poses(model, q)[target.body] @ target.placement


def pose(model: Model, q: Array, frame: str | None = None) -> Array:
    return frame_pose(model, q, frame).matrix()


def jacobian(model: Model, q: Array, frame: str | None = None, axes: str = "world") -> Array:
    """Takes qd to the twist (linear, angular) of the frame's origin."""
    if axes not in _AXES:
        raise unknown_name("axes", axes, _AXES)
    target, poses = model.frame(frame), body_poses(model, q)
    T_world_frame = poses[target.body] @ target.placement
    R_axes_world = T_world_frame.rotation.T if axes == "local" else np.eye(3)

    columns = [np.zeros(6)] * model.dof
    for i in model.chain(target.body):
        body, axis = model.bodies[i], poses[i].rotation[:, 2]
        if body.prismatic:
            linear, angular = axis, np.zeros(3)
        else:
            linear, angular = cross(axis, T_world_frame.translation - poses[i].translation), axis
        twist = np.concatenate([R_axes_world @ linear, R_axes_world @ angular])
        columns[body.coordinate] = columns[body.coordinate] + body.multiplier * twist
    return np.array(columns).reshape(model.dof, 6).T
