"""Reading URDF."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from armwright.findings import Finding, Severity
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
    with_zero_efforts,
)
from armwright.formats.extension import apply_extension
from armwright.formats.transmissions import with_transmissions, without_resolved_notes
from armwright.formats.urdf.ignored import ignored_in
from armwright.formats.urdf.limits import Tell, read_limits
from armwright.formats.urdf.loops import read_loops
from armwright.formats.xml import Node
from armwright.model.description import Description, Drive, Joint, Link, Mimic, Shape
from armwright.model.tree import check_size
from armwright.spatial import Inertia, Transform

_ONCE_A_LINK = ("inertial", "inertial/origin", "inertial/mass", "inertial/inertia")
_ONCE_A_JOINT = ("parent", "child", "origin", "axis", "limit", "dynamics", "mimic", "safety_controller")
_ZERO = (0.0, 0.0, 0.0)
GAZEBO_SPRING = {"parallel_stiffness": "springStiffness", "rest_position": "springReference"}


def read_urdf(robot: Node, source: str, folder: str) -> Description:
    """Only direct children of <robot> count: <transmission> and <ros2_control> hold <joint>s too."""
    check_size(source, max(len(robot.all("link")), len(robot.all("joint"))))
    notes = [*repeats(robot.all("link"), _ONCE_A_LINK), *repeats(robot.all("joint"), _ONCE_A_JOINT)]
    colours = {m.get("name"): m.all("color") for m in robot.all("material")}
    links = [_link(node, folder, colours, notes) for node in robot.all("link")]
    joints = [read_joint(node, notes) for node in robot.all("joint")]
    floating = [node.attribute("name") for node in robot.all("joint") if node.get("type") == "floating"]
    notes += ignored_in(robot)
    loops = read_loops(robot, {link.name for link in links}, notes)
    parts: list[Link | Joint] = [*links, *joints, *_scenery_mounts(links, joints, notes)]
    description = describe(
        robot.get("name", ""), parts, notes=tuple(notes), place=source, urdf=robot, loops=loops
    )
    description = with_transmissions(weld_free_base(description, floating), robot)
    description = without_resolved_notes(apply_extension(_with_springs(description, robot), robot))
    unknown = (
        node
        for x, node in zip(joints, robot.all("joint"), strict=True)
        if x.moves and np.isinf(x.limits.effort)
    )
    zero = [
        x.attribute("name")
        for x in unknown
        if x.all("limit") and x.all("limit")[0].number("effort", 1.0) == 0
    ]
    return with_zero_efforts(description, zero)


def _with_springs(description: Description, robot: Node) -> Description:
    """Gazebo's, which become SDF's spring_stiffness and spring_reference."""
    drives, sprung = {joint.name: joint.drive for joint in description.joints}, {}
    for block in robot.all("gazebo"):
        for term, tag in GAZEBO_SPRING.items():
            if (name := block.get("reference", "")) in drives and (node := block.optional(tag)) is not None:
                value: dict[str, Any] = {term: node.numbers(None, 1)[0]}
                sprung[name] = drives[name] = replace(drives[name], **value)
    return description.with_drives(sprung) if sprung else description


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


def read_joint(node: Node, notes: list[Finding] | None = None) -> Joint:
    remarks: list[tuple[Severity, str]] = []
    kind = check_joint_kind(node, node.attribute("type"))
    parent, child = node.one("parent").attribute("link"), node.one("child").attribute("link")
    motion = (
        {} if kind == "fixed" else _motion(node, kind != "continuous", lambda *remark: remarks.append(remark))
    )
    joint = Joint(
        node.attribute("name"), kind, parent, child, read_origin(node), **motion, place=node.place, urdf=node
    )
    if notes is not None:
        notes += [Finding.on(joint, severity, "limits", predicate) for severity, predicate in remarks]
    return joint


def _motion(joint: Node, bounded: bool, tell: Tell) -> dict[str, Any]:
    axis, dynamics, mimic = joint.optional("axis"), joint.optional("dynamics"), joint.optional("mimic")
    motion: dict[str, Any] = {
        "axis": (1.0, 0.0, 0.0) if axis is None else axis.numbers("xyz", 3),
        "limits": read_limits(joint, bounded, tell),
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
