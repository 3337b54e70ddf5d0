"""Where frames and the centre of mass are, and how they move with the joints."""

import numpy as np

from armwright.errors import InputError, unknown_name
from armwright.mechanics.joints import placements
from armwright.model.model import WORLD, Model
from armwright.spatial import Transform, cross
from armwright.trace import derivatives, is_present
from armwright.values import Array

_AXES = ("world", "local")


def check_axes(axes: object) -> None:
    if not isinstance(axes, str) or axes not in _AXES:
        raise unknown_name("axes", axes, _AXES)


def to_axes(T_world_frame: Transform, axes: str) -> Array:
    """R_axes_world: from the world's axes to those that `axes` names."""
    check_axes(axes)
    return T_world_frame.rotation.T if axes == "local" else np.eye(3)


def rotate_pair(rotation: Array, pair: Array) -> Array:
    """A twist or wrench in other axes, about the same point."""
    return np.concatenate([rotation @ pair[:3], rotation @ pair[3:]])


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


def pose(model: Model, q: Array, frame: str | None = None, relative_to: str | None = None) -> Array:
    T_world_frame = frame_pose(model, q, frame)
    if relative_to is None:
        return T_world_frame.matrix()
    return (frame_pose(model, q, relative_to).inverse() @ T_world_frame).matrix()


def poses(model: Model, q: Array) -> Array:
    """Of every frame."""
    bodies = body_poses(model, q)
    return np.array([(bodies[frame.body] @ frame.placement).matrix() for frame in model.frames.values()])


def jacobian(model: Model, q: Array, frame: str | None = None, axes: str = "world") -> Array:
    """Takes qd to the twist (linear, angular) of the frame's origin."""
    target, bodies = model.frame(frame), body_poses(model, q)
    T_world_frame = bodies[target.body] @ target.placement
    R_axes_world = to_axes(T_world_frame, axes)

    columns = [np.zeros(6)] * model.dof
    for i in model.chain(target.body):
        body, axis = model.bodies[i], bodies[i].rotation[:, 2]
        if body.prismatic:
            linear, angular = axis, np.zeros(3)
        else:
            linear, angular = cross(axis, T_world_frame.translation - bodies[i].translation), axis
        twist = rotate_pair(R_axes_world, np.concatenate([linear, angular]))
        columns[body.coordinate] = columns[body.coordinate] + body.multiplier * twist
    return np.array(columns).reshape(model.dof, 6).T


def jacobian_derivative(
    model: Model, q: Array, qd: Array, frame: str | None = None, axes: str = "world"
) -> Array:
    """dJ/dt."""
    return derivatives.jvp(lambda q: jacobian(model, q, frame, axes), [q], [qd])


def velocity(model: Model, q: Array, qd: Array, frame: str | None = None, axes: str = "world") -> Array:
    """The twist of the frame's origin."""
    return rotate_pair(to_axes(frame_pose(model, q, frame), axes), jacobian(model, q, frame) @ qd)


def acceleration(
    model: Model, q: Array, qd: Array, qdd: Array, frame: str | None = None, axes: str = "world"
) -> Array:
    """The origin's second time derivative, and the angular acceleration. Gravity is no part of it."""
    in_world = derivatives.jvp(lambda q, qd: velocity(model, q, qd, frame), [q, qd], [qd, qdd])
    return rotate_pair(to_axes(frame_pose(model, q, frame), axes), in_world)


def wrench_torque(
    model: Model, q: Array, wrench: Array, frame: str | None = None, axes: str = "world"
) -> Array:
    """Jᵀ wrench."""
    return rotate_pair(to_axes(frame_pose(model, q, frame), axes).T, wrench) @ jacobian(model, q, frame)


def first_moment(model: Model, q: Array) -> Array:
    """Σ m c, in the world."""
    poses, total = body_poses(model, q), np.zeros(3)
    for i, body in enumerate(model.bodies):
        total = total + poses[i].rotation @ body.inertia.moment + poses[i].translation * body.inertia.mass
    return total


def center_of_mass(model: Model, q: Array, *, with_base: bool = False, link: str | None = None) -> Array:
    if link is not None:
        if (body := model.frame(link).body) == WORLD:
            raise InputError(f"The link {link!r} is fixed to the world. Name one that moves.")
        if with_base:
            raise InputError("with_base is for the whole arm, so leave it out for one link.")
        pose, inertia = body_poses(model, q)[body], model.bodies[body].inertia
        if not is_present(inertia.mass):
            raise InputError(f"There is no centre of mass: the link {link!r} has no mass.")
        return pose.translation + pose.rotation @ inertia.moment * (1.0 / inertia.mass)
    mass, moment = sum((body.inertia.mass for body in model.bodies), np.float64(0.0)), first_moment(model, q)
    if with_base:
        mass, moment = mass + model.base_inertia.mass, moment + model.base_inertia.moment
    return moment * (1.0 / mass)


def center_of_mass_jacobian(
    model: Model, q: Array, *, with_base: bool = False, link: str | None = None
) -> Array:
    return derivatives.jacobian(lambda q: center_of_mass(model, q, with_base=with_base, link=link), q)
