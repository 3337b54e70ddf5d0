"""The pose of a frame when every joint is mounted a little off. The offsets are inputs of one kernel.

    T_world_frame = D₀ · Π (placementᵢ · Dᵢ · jointᵢ(q)) · T_body_frame · D_last

Each D shifts along x, y and z, then turns about them in that order. A joint's axis is its z, so its zero is
one of its six offsets. D₀ moves the whole arm, and D_last the frame alone.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from armwright.ik.chain import Chain
from armwright.mechanics.joints import placements
from armwright.mechanics.kinematics import body_poses
from armwright.model.model import WORLD, Model
from armwright.robot.robot import Robot
from armwright.spatial import Transform, cross, rotation_rpy, rotation_z, skew
from armwright.trace import Argument
from armwright.values import Array

_SKEWS = np.array([skew(axis).ravel() for axis in np.eye(3)])


class Displaced(NamedTuple):
    rotation: Array  # R_world_frame
    position: Array
    jacobian: Array  # 6 × offsets: the twist of the frame's origin, in world axes
    moments: Array  # (joints, 2, 3): of the links' weight and of 1 kg at the frame, in each joint's axes


def measured_chain(robot: Robot, frame: str | None) -> Chain:
    """The joints that move the markers. Where the candidates for the tip are on one link, any will do."""
    model = robot.model
    bodies = {model.frames[tip].body for tip in model.tips} - {WORLD}
    if frame is None and len(model.tips) > 1 and len(bodies) == 1:
        frame = model.bodies[bodies.pop()].link
    return Chain(model, frame)


def displaced(robot: Robot, chain: Chain, q: Array, offsets: Array | None = None) -> Displaced:
    """For rows of `q`. `offsets` has six for D₀, for each joint and for D_last, and may differ by row."""
    count = 6 * (len(chain.bodies) + 2)
    arguments = [Argument("q", (robot.dof,)), Argument("offsets", (count,))]
    kernel = robot.kernel(
        _displaced, arguments, optimise=False, frame=chain.frame, massless=robot.model.massless
    )
    return kernel(q, np.zeros(count) if offsets is None else offsets)


def displacement(offset: Array) -> Transform:
    """The D of six offsets."""
    return Transform(_turns(offset)[-1], offset[:3])


def turn_between(start: Array, end: Array) -> Array:
    """log(end startᵀ) for stacks of rotations. At half a turn only its length is right."""
    turn = end @ start.swapaxes(-1, -2)
    sine = 0.5 * (turn[..., [2, 0, 1], [1, 2, 0]] - turn[..., [1, 2, 0], [2, 0, 1]]) + 1e-100
    length = np.linalg.norm(sine, axis=-1)
    return sine * (np.arctan2(length, 0.5 * (np.einsum("...ii", turn) - 1.0)) / length)[..., None]


def skews(vectors: Array) -> Array:
    """The matrix of v × for each of a stack of vectors."""
    return (vectors.reshape(-1, 3) @ _SKEWS).reshape(*vectors.shape, 3)


def _turns(offset: Array) -> list[Array]:
    """Rx, Rx Ry and Rx Ry Rz."""
    first = rotation_rpy(offset[3], 0.0, 0.0)
    second = first @ rotation_rpy(0.0, offset[4], 0.0)
    return [first, second, second @ rotation_z(offset[5])]


def _displaced(model: Model, q: Array, offsets: Array, frame: str, massless: bool) -> Displaced:
    target, rows, mounts = model.frame(frame), iter(offsets.reshape(-1, 6)), []
    unmounted = tuple(replace(body, placement=Transform()) for body in model.bodies)
    joints = placements(replace(model, bodies=unmounted), q)

    def mounted(T_world_mount: Transform) -> Transform:
        offset, R = next(rows), T_world_mount.rotation
        about_x, about_y, about_z = _turns(offset)
        after = T_world_mount @ Transform(about_z, offset[:3])
        mounts.append((R.T, [R[:, 0], R @ about_x[:, 1], R @ about_y[:, 2]], after.translation))
        return after

    pose = mounted(Transform())
    for i in model.chain(target.body):
        pose = joints[i].after(mounted(pose @ model.bodies[i].placement))
    pose = mounted(pose @ target.placement)

    twists = []
    for shifts, axes, origin in mounts:
        twists += [[*shift, 0.0, 0.0, 0.0] for shift in shifts]
        twists += [[*cross(axis, pose.translation - origin), *axis] for axis in axes]
    moments = _moments(model, q, [joint.turn for joint in joints], frame, massless)
    return Displaced(pose.rotation, pose.translation, np.array(twists).T, moments)


def _moments(model: Model, q: Array, turns: list[Array], frame: str, massless: bool) -> Array:
    """Σ (c - joint) × m g over what each joint carries. With no masses, links are rods of 1 kg/m."""
    poses, target = body_poses(model, q), model.frame(frame)
    tip = poses[target.body].apply(target.placement.translation)
    weights = []  # the body, its mass, and its first moment in the world
    if massless:
        for body, end in [*((b.parent, b.placement) for b in model.bodies), (target.body, target.placement)]:
            length = float(np.linalg.norm(end.translation))
            weights.append((body, length, length * poses[body].apply(end.translation / 2)))
    else:
        for i, inertia in enumerate(body.inertia for body in model.bodies):
            moment = poses[i].rotation @ inertia.moment + poses[i].translation * inertia.mass
            weights.append((i, inertia.mass, moment))

    result = []
    for i in model.chain(target.body):
        origin, R_mount_world = poses[i].translation, turns[i] @ poses[i].rotation.T
        carried = (moment - origin * mass for body, mass, moment in weights if i in model.chain(body))
        levers = sum(carried, np.zeros(3)), tip - origin
        result.append([R_mount_world @ cross(lever, model.gravity) for lever in levers])
    return np.array(result)
