"""What the readers share."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from armwright.formats.xml import Node
from armwright.model.description import Description, JointKind, Note
from armwright.model.tree import Tree
from armwright.model.values import LARGEST
from armwright.spatial import Inertia, Transform, rotation_rpy, skew
from armwright.trace import Array

# The joints that cannot be modelled, each with the way out.
WAYS_OUT = {
    "ball": "Write it as three revolute joints, with massless links between them.",
    "planar": "Write it as two prismatic joints and a continuous one, with massless links between them.",
    "universal": "Write it as two revolute joints, with a massless link between them.",
    "revolute2": "Write it as two revolute joints, with a massless link between them.",
    "screw": "Write it as a revolute joint and a prismatic joint that mimics it.",
    "gearbox": "Make the driven joint mimic the driving one.",
}


def check_joint_kind(node: Node, kind: str) -> JointKind:
    """A floating joint reads as fixed, for `weld_free_base` to judge."""
    if kind in WAYS_OUT:
        raise node.error(f"a {kind} joint cannot be modelled. {WAYS_OUT[kind]}")
    return "fixed" if kind == "floating" else cast(JointKind, kind)


def weld_free_base(description: Description, floating: Collection[str]) -> Description:
    """Tell the user of the floating joints that were welded, and refuse those on a moving link."""
    if not floating:
        return description
    tree, notes = Tree.of(description), list(description.notes)
    still = {tree.root}
    for joint in tree.joints:
        if joint.parent in still and not joint.moves:
            still.add(joint.child)
        if joint.name in floating:
            if joint.parent not in still:
                raise joint.error(
                    "floats on a moving link, which cannot be modelled. Make it fixed, or write it as three "
                    "prismatic and three revolute joints."
                )
            notes.append(
                Note(joint.name, f"{joint.label} is a free base. It is welded where the file puts it.")
            )
    return replace(description, notes=tuple(notes))


def repeats(parts: Iterable[Node], paths: Sequence[str]) -> Iterator[Note]:
    """A note for each element that links or joints should hold once, and hold again."""
    for part in parts:
        for path in paths:
            for again in part.all(path)[1:2]:
                yield Note(
                    part.get("name", ""), str(again.error(f"<{path}> is repeated. The first is used."))
                )


def rotation_quaternion(w: float, x: float, y: float, z: float) -> Array:
    """R = 1 + 2 w [v] + 2 [v]², for the quaternion scaled to unit length."""
    length = math.hypot(w, x, y, z)
    v = skew(np.array([x, y, z]) / length)
    return np.eye(3) + 2 * (w / length) * v + 2 * v @ v


def pose_of(node: Node, xyz: Sequence[float], turn: Sequence[float]) -> Transform:
    """From a position, and roll, pitch and yaw or a quaternion x, y, z, w."""
    _check_finite(node, [*xyz, *turn])
    if len(turn) == 4 and not any(turn):
        raise node.error("the quaternion is zero.")
    if not any(turn):
        return Transform(translation=np.array(xyz))
    rotation = rotation_rpy(*turn) if len(turn) == 3 else rotation_quaternion(turn[3], *turn[:3])
    return Transform(rotation, np.array(xyz))


def central_inertia(node: Node, mass: float, entries: Sequence[float], T_link_centre: Transform) -> Inertia:
    """From ixx, ixy, ixz, iyy, iyz and izz, about the centre of mass and in the axes of its frame."""
    _check_finite(node, [mass, *entries])
    return Inertia.from_parameters(np.array([mass, 0.0, 0.0, 0.0, *entries])).transformed(T_link_centre)


def _check_finite(node: Node, values: Sequence[float]) -> None:
    for value in values:
        if abs(value) >= LARGEST:
            raise node.error(
                f"the numbers of <{node.tag}> must be finite and below {LARGEST:g}, not {value:g}."
            )
