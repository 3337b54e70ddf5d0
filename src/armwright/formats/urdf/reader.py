"""Reading URDF."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from armwright.findings import Finding
from armwright.formats.common import (
    TENSOR_ENTRIES,
    central_inertia,
    check_joint_kind,
    describe,
    geometry_of,
    mount,
    pose_of,
    read_shapes,
    repeats,
    round_size,
    weld_free_base,
)
from armwright.formats.extension import apply_extension
from armwright.formats.transmissions import with_transmissions, without_resolved_notes
from armwright.formats.urdf.ignored import ignored_in
from armwright.formats.urdf.loops import read_loops
from armwright.formats.xml import Node
from armwright.model.description import Description, Drive, Joint, JointLimits, Link, Mimic, Shape
from armwright.model.tree import check_size
from armwright.spatial import Inertia, Transform
from armwright.values import LARGEST

ACCELERATIONS = ("acceleration", "deceleration", "drake:acceleration")  # the lowest holds both ways
SOFT_ENDS = ("soft_lower", "soft_upper")
_ONCE_A_LINK = ("inertial", "inertial/origin", "inertial/mass", "inertial/inertia")
_ONCE_A_JOINT = ("parent", "child", "origin", "axis", "limit", "dynamics", "mimic", "safety_controller")
_ZERO = (0.0, 0.0, 0.0)


def read_urdf(robot: Node, source: str, folder: str) -> Description:
    """Only direct children of <robot> count: <transmission> and <ros2_control> hold <joint>s too."""
    check_size(source, max(len(robot.all("link")), len(robot.all("joint"))))
    notes = [*repeats(robot.all("link"), _ONCE_A_LINK), *repeats(robot.all("joint"), _ONCE_A_JOINT)]
    colours = {m.get("name"): m.all("color") for m in robot.all("material")}
    links = [_link(node, folder, colours, notes) for node in robot.all("link")]
    joints = [read_joint(node) for node in robot.all("joint")]
    floating = [node.attribute("name") for node in robot.all("joint") if node.get("type") == "floating"]
    for joint, node in zip(joints, robot.all("joint"), strict=True):
        notes += _limit_notes(joint, node)
    notes += ignored_in(robot)
    loops = read_loops(robot, {link.name for link in links}, notes)
    parts: list[Link | Joint] = [*links, *joints, *_scenery_mounts(links, joints, notes)]
    description = describe(
        robot.get("name", ""), parts, notes=tuple(notes), place=source, urdf=robot, loops=loops
    )
    description = with_transmissions(weld_free_base(description, floating), robot)
    return without_resolved_notes(apply_extension(description, robot))


def _scenery_mounts(links: list[Link], joints: list[Joint], notes: list[Finding]) -> Iterator[Joint]:
    """A link that is only drawn, and that no joint names, stands in the world, as it does in MuJoCo."""
    children, parents = {joint.child for joint in joints}, {joint.parent for joint in joints}
    root = next((link for link in links if link.name in parents and link.name not in children), None)
    for link in links:
        stray = link.name not in children and link.name not in parents
        if root and stray and link.massless and link.shapes and not any(x.collision for x in link.shapes):
            notes.append(
                Finding.on(link, "warning", "ignored", f"has no joint, so it is fixed to {root.name!r}.")
            )
            yield mount(root.name, link.name, Transform(), {joint.name for joint in joints}, link.place)


def read_origin(parent: Node) -> Transform:
    origin = parent.optional("origin")
    if origin is None:
        return Transform()
    if "quat_xyzw" in origin.attrib and "rpy" in origin.attrib:
        raise origin.error("<origin> has both 'rpy' and 'quat_xyzw'. Keep one.")
    turn = origin.numbers("quat_xyzw", 4) if "quat_xyzw" in origin.attrib else origin.numbers("rpy", 3, _ZERO)
    return pose_of(origin, origin.numbers("xyz", 3, _ZERO), turn)


def read_inertia(link: Node) -> Inertia:
    inertial = link.optional("inertial")
    if inertial is None or not inertial.elements():
        return Inertia()
    mass = inertial.one("mass").number("value")
    if mass == 0 and inertial.optional("inertia") is None:
        return Inertia()
    tensor = inertial.one("inertia")
    return central_inertia(
        inertial, mass, [tensor.number(key) for key in TENSOR_ENTRIES], read_origin(inertial)
    )


def _link(node: Node, folder: str, colours: dict[str | None, list[Node]], notes: list[Finding]) -> Link:
    name = node.attribute("name")
    shapes = read_shapes(node, name, lambda part: read_shape(part, colours), notes)
    return Link(name, read_inertia(node), shapes, folder, place=node.place, urdf=node)


def read_shape(part: Node, colours: dict[str | None, list[Node]]) -> Shape:
    form, kind = geometry_of(part)
    if kind == "mesh":
        size = form.numbers("scale", 3, (1.0, 1.0, 1.0))
    elif kind == "box":
        size = form.numbers("size", 3)
    else:
        size = round_size(kind, form.number("radius"), 0.0 if kind == "sphere" else form.number("length"))
    colour = [c for m in part.all("material") for c in m.all("color") or colours.get(m.get("name"), [])]
    rgba = tuple(colour[0].numbers("rgba", 4)) if colour else None
    mesh = form.attribute("filename") if kind == "mesh" else ""
    return Shape(kind, np.array(size), read_origin(part), part.tag == "collision", mesh, rgba)


def read_joint(node: Node) -> Joint:
    kind = check_joint_kind(node, node.attribute("type"))
    parent, child = node.one("parent").attribute("link"), node.one("child").attribute("link")
    motion = {} if kind == "fixed" else _motion(node, bounded=kind != "continuous")
    return Joint(
        node.attribute("name"), kind, parent, child, read_origin(node), **motion, place=node.place, urdf=node
    )


def _motion(joint: Node, bounded: bool) -> dict[str, Any]:
    axis, dynamics, mimic = joint.optional("axis"), joint.optional("dynamics"), joint.optional("mimic")
    motion: dict[str, Any] = {
        "axis": (1.0, 0.0, 0.0) if axis is None else axis.numbers("xyz", 3),
        "limits": _limits(joint, bounded),
    }
    if dynamics is not None:
        motion["drive"] = Drive(
            damping=dynamics.number("damping", 0.0), friction=dynamics.number("friction", 0.0)
        )
    if mimic is not None:
        motion["mimic"] = Mimic(
            mimic.attribute("joint"), mimic.number("multiplier", 1.0), mimic.number("offset", 0.0)
        )
    return motion


def _has_range(joint: Node) -> bool:
    return any("lower" in limit.attrib or "upper" in limit.attrib for limit in joint.all("limit"))


def _is_crossed_mimic(joint: Node) -> bool:
    """Makers negate a leader's range and forget to swap its ends. The leader's own range still holds."""
    limits = joint.all("limit")[:1] if joint.all("mimic") else []
    return any(limit.number("lower", 0.0) > limit.number("upper", 0.0) for limit in limits)


def _limits(joint: Node, bounded: bool) -> JointLimits:
    values = {}
    if (limit := joint.optional("limit")) is not None:
        values = {key: limit.number(key, math.inf) for key in ("velocity", "jerk", "effort")}
        if given := [key for key in ACCELERATIONS if key in limit.attrib]:
            values["acceleration"] = min(abs(limit.number(key)) or math.inf for key in given)
        if bounded and _has_range(joint) and not _is_crossed_mimic(joint):
            values.update(lower=limit.number("lower", 0.0), upper=limit.number("upper", 0.0))
    if bounded and (soft := _soft_limits(joint)):
        lower, upper = JointLimits(**values, **soft).soft_range
        values.update(soft if lower < upper else {})
    return JointLimits(**values)


def _soft_limits(joint: Node) -> dict[str, float]:
    safety = joint.optional("safety_controller")
    if safety is None:
        return {}
    return {end: safety.number(f"{end}_limit") for end in SOFT_ENDS if f"{end}_limit" in safety.attrib}


def _limit_notes(joint: Joint, node: Node) -> Iterator[Finding]:
    limits = joint.limits
    if joint.kind in ("revolute", "prismatic"):
        if not joint.mimic and not _has_range(node):
            yield Finding.on(joint, "warning", "limits", "has no lower and upper limit, so it is unbounded.")
        if joint.mimic and _is_crossed_mimic(node):
            yield Finding.on(
                joint, "warning", "limits", "has a lower limit above its upper. Both are ignored."
            )
        if any(abs(x) < LARGEST and getattr(limits, end) != x for end, x in _soft_limits(node).items()):
            yield Finding.on(
                joint, "warning", "limits", "has soft limits that leave no range. They are ignored."
            )
    limit = node.optional("limit") if limits.acceleration < math.inf else None
    if limit is not None and len({abs(limit.number(key, limits.acceleration)) for key in ACCELERATIONS}) > 1:
        message = f"keeps to the lowest of its limits on acceleration, {limits.acceleration:g}, both ways."
        yield Finding.on(joint, "note", "limits", message)
