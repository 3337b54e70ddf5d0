"""Body frames in which the joints' placements are sparse, as Denavit and Hartenberg's are.

A frame may slide along its joint's axis and turn about it, and the joints' efforts stay the same.
"""

import math
from dataclasses import replace

from armwright.mechanics.joints import Z
from armwright.model.model import WORLD, Model
from armwright.spatial import Transform, rotation_z
from armwright.trace import is_traced

_CROSSED = 0.5  # the sine of the least angle between two axes at which their common normal is near by


def reframed(model: Model) -> Model:
    """For results in joint space alone, as its `frames` are no longer where their links are.

    Each origin goes to the common normal with the parent's axis, and each fixed rotation becomes one in a
    single plane. What is left of it, a turn about the joint's own axis, goes into the joint's offset.
    """
    if any(is_traced(body.placement.matrix()) for body in model.bodies):
        return model
    first_child = {body.parent: body.placement for body in reversed(model.bodies)}
    moves, bodies = {WORLD: Transform()}, []  # T_old_new
    for i, body in enumerate(model.bodies):
        T_parent_old = moves[body.parent].inverse() @ body.placement
        T_old_child = first_child.get(i, Transform())
        slide = _slide_to_normal(T_parent_old)
        if body.parent == WORLD:  # which is at rest, so this origin may as well be level with the next
            slide = T_old_child.apply(Z * _slide_to_normal(T_old_child))[2]
        moves[i] = Transform(rotation_z(_turn_to_normal(T_old_child)), Z * slide)
        T = (T_parent_old @ moves[i]).snapped()
        rest = 0.0 if body.prismatic or body.parent == WORLD else _turn_to_normal(T.inverse())
        placement = (T @ Transform(rotation_z(rest))).snapped()
        inertia = body.inertia.transformed(moves[i].inverse())
        bodies.append(replace(body, placement=placement, inertia=inertia, offset=body.offset - rest))
    return replace(model, bodies=tuple(bodies))


def _turn_to_normal(T_a_b: Transform) -> float:
    """The least turn of a about its z that lays its x or y along the common normal of the two z axes."""
    x, y, _ = T_a_b.rotation[:, 2]
    return math.remainder(math.atan2(y, x), math.pi / 2) if x and y else 0.0


def _slide_to_normal(T_a_b: Transform) -> float:
    """How far along b's z the common normal of the two z axes is; for near-parallel ones, a's xy plane."""
    axis, origin = T_a_b.rotation[:, 2], T_a_b.translation
    across = axis[:2] @ axis[:2]
    return -(origin[:2] @ axis[:2]) / across if across > _CROSSED**2 else -origin[2] / axis[2]
