"""The mass matrix, by the composite-rigid-body algorithm."""

from collections.abc import Iterator

import numpy as np

from armwright.mechanics.friction import rotor_matrix
from armwright.mechanics.joints import Placement, Z, load_on_parent, placements
from armwright.mechanics.newton_euler import Wrench
from armwright.mechanics.regrouping import sparsest
from armwright.mechanics.twins import find_twins
from armwright.model.model import WORLD, Body, Model
from armwright.spatial import Inertia, Transform, cross
from armwright.trace import Scalar
from armwright.values import Array

_DEEP = 6.5  # the mean depth of the bodies above which the methods for long chains take fewer operations
_MEETING = 2  # the depth to which twists are still sparse, and cheaper to carry than every wrench


def composite_inertias(model: Model, joints: list[Placement]) -> list[Inertia]:
    """Each body with all beyond it frozen on, in its own frame."""
    composite = [body.inertia for body in model.bodies]
    for i, body in reversed(list(enumerate(model.bodies))):
        if body.parent != WORLD:
            composite[body.parent] += load_on_parent(body, joints[i].inertia_to_parent(composite[i]))
    return composite


def is_deep(model: Model, depth: float = _DEEP) -> bool:
    return sum(len(model.chain(i)) for i in range(len(model.bodies))) > depth * len(model.bodies)


def mass_matrix(model: Model, q: Array) -> Array:
    """M(q), with the rotors' inertia."""
    if twins := find_twins(model):
        return twins.unfold(mass_matrix(twins.model, twins.fold(q)))
    model = sparsest(model)
    joints = placements(model, q)
    composite = composite_inertias(model, joints)

    # The wrench that gives each joint unit acceleration, whose share at each joint inward is an entry of M.
    wrenches = [
        (Z * inertia.mass, cross(inertia.moment, Z))
        if body.prismatic
        else (cross(Z, inertia.moment), inertia.tensor[:, 2])
        for body, inertia in zip(model.bodies, composite, strict=True)
    ]
    matrix = rotor_matrix(model.drives).tolist()
    for outer, inner, effort in (_entries_in_root_frame if is_deep(model) else _entries_in_body_frames)(
        model, joints, wrenches
    ):
        entry = outer.multiplier * inner.multiplier * effort
        matrix[outer.coordinate][inner.coordinate] += entry
        if inner is not outer:
            matrix[inner.coordinate][outer.coordinate] += entry
    return np.array(matrix).reshape(model.dof, model.dof)


def _entries_in_body_frames(
    model: Model, joints: list[Placement], wrenches: list[Wrench]
) -> Iterator[tuple[Body, Body, Scalar]]:
    """Carry each wrench inward, body by body, to meet the twists of the first joints on their way out."""
    twists = {}  # of joint j at unit speed, in the frame of body i
    for i, wrench in enumerate(wrenches):
        chain, frame = model.chain(i), i
        twists[i, i] = (Z, np.zeros(3)) if model.bodies[i].prismatic else (np.zeros(3), Z)
        if len(chain) <= _MEETING + 1:
            twists |= {(j, i): joints[i].twist_to_body(*twists[j, chain[-2]]) for j in chain[:-1]}
        for depth, j in reversed(list(enumerate(chain))):
            if j != i and depth >= _MEETING:
                frame, wrench = j, joints[frame].wrench_to_parent(*wrench)
            yield model.bodies[i], model.bodies[j], np.concatenate(twists[j, frame]) @ np.concatenate(wrench)


def _entries_in_root_frame(
    model: Model, joints: list[Placement], wrenches: list[Wrench]
) -> Iterator[tuple[Body, Body, Scalar]]:
    """Take wrenches and axes to the frame of the chain's first body, where a pair is one dot product."""
    poses: dict[int, Transform] = {}
    twists = {}
    for i, (body, (force, torque)) in enumerate(zip(model.bodies, wrenches, strict=True)):
        T = poses[i] = Transform() if body.parent == WORLD else joints[i].after(poses[body.parent])
        axis, force = T.rotation[:, 2], T.rotation @ force
        twists[i] = np.concatenate(
            [axis, np.zeros(3)] if body.prismatic else [cross(T.translation, axis), axis]
        )
        wrench = np.concatenate([force, T.rotation @ torque + cross(T.translation, force)])
        yield body, body, wrenches[i][0 if body.prismatic else 1][2]
        for j in model.chain(body.parent):
            yield body, model.bodies[j], twists[j] @ wrench
