"""Writing URDF. What was read from a URDF is written back as it was, but for what has been edited."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from armwright.formats.assets import find_asset, relative_to
from armwright.formats.common import TENSOR_ENTRIES
from armwright.formats.extension import is_extension, new_extension
from armwright.formats.transmissions import update_rotors
from armwright.formats.urdf.limits import ACCELERATIONS
from armwright.formats.urdf.reader import GAZEBO_SPRING, read_inertia, read_joint, read_origin, read_urdf
from armwright.formats.xml import Node, add, copy_of, document, set_attributes, written
from armwright.model.description import POSITION_LIMITS, Description, Joint, JointLimits, Link, Shape
from armwright.model.edits import flatten
from armwright.spatial import Transform
from armwright.spatial.rotations import rpy_of

_MOTION = ("axis", "limit", "dynamics", "safety_controller", "calibration")
_FRICTION = re.compile("friction|damping|coulomb|viscous")  # in the attributes with which makers restate them


def write_urdf(description: Description, folder: str) -> str:
    """The text of a file in `folder`."""
    flat = flatten(description)
    robot = Node("robot") if flat.urdf is None else copy_of(flat.urdf)
    robot.set("name", flat.name)
    parts = [*(_link(link, folder) for link in flat.links), *map(_joint, flat.joints)]
    robot[:] = list(_in_file_order(robot, parts))
    update_rotors(robot, flat.joints)
    _update_control(robot, flat.joints)
    _update_springs(robot, flat.joints)
    extension = new_extension(flat, plain=read_urdf(robot, flat.place, folder))
    robot.extend([extension] if len(extension) else [])
    return document(robot)


def add_origin(parent: Node, pose: Transform) -> None:
    _replace(parent, "origin", xyz=pose.translation, rpy=rpy_of(pose.rotation))


def moved_reference(reference: str, old_folder: str, new_folder: str) -> str:
    """A relative path to a file that exists, as seen from the new folder. Any other stays as it is."""
    path = find_asset(reference, old_folder)
    relative = "://" not in reference and not reference.startswith("/") and reference[1:2] != ":"
    return relative_to(new_folder, path) if path and relative else reference


def _in_file_order(robot: Node, parts: list[Node]) -> Iterator[Any]:
    """Each kind of part takes the places of the old ones in turn, since their order is the order of q."""
    waiting = {tag: iter([part for part in parts if part.tag == tag]) for tag in ("link", "joint")}
    for old in robot:
        if old.tag in waiting:
            yield from itertools.islice(waiting[old.tag], 1)
        elif not is_extension(old, robot):
            yield old
    for rest in waiting.values():
        yield from rest


def _replace(parent: Node, tag: str, **attributes: Any) -> Node:
    _remove(parent, tag)
    return add(parent, tag, **attributes)


def _remove(parent: Node, tag: str) -> None:
    parent[:] = [child for child in parent if child.tag != tag]


def _update(parent: Node, tag: str, **attributes: Any) -> None:
    """Attributes that are not ours stay. A repeat of the element goes, since it would keep the old values."""
    node, *repeats = parent.all(tag) or [add(parent, tag)]
    set_attributes(node, **attributes)
    for repeat in repeats:
        parent.remove(repeat)


def _link(link: Link, folder: str) -> Node:
    node = Node("link") if link.urdf is None else copy_of(link.urdf)
    node.set("name", link.name)
    if not np.array_equal(read_inertia(node).parameters, link.inertia.parameters):
        inertial = _replace(node, "inertial")
        add_origin(inertial, Transform(translation=link.inertia.com))
        add(inertial, "mass", value=link.inertia.mass)
        entries = link.inertia.central_tensor[np.triu_indices(3)]
        add(inertial, "inertia", **dict(zip(TENSOR_ENTRIES, entries, strict=True)))
    for shape in link.shapes if link.urdf is None else ():
        if not shape.assumed:
            _add_shape(node, shape)
    for asset in node.descendants():
        if asset.tag in ("mesh", "texture") and "filename" in asset.attrib:
            asset.set("filename", moved_reference(asset.attrib["filename"], link.folder, folder))
    return node


def _add_shape(link: Node, shape: Shape) -> None:
    if shape.kind == "capsule":  # few readers know it, so it becomes a cylinder between two spheres
        width, straight = shape.size[0], shape.size[2] - shape.size[0]
        _add_shape(link, replace(shape, kind="cylinder", size=np.array([width, width, straight])))
        for end in -0.5, 0.5:
            centre = shape.origin @ Transform(translation=np.array([0.0, 0.0, end * straight]))
            _add_shape(link, replace(shape, kind="sphere", size=np.full(3, width), origin=centre))
        return
    node = add(link, "collision" if shape.collision else "visual")
    add_origin(node, shape.origin)
    sizes: dict[str, dict[str, Any]] = {
        "box": {"size": shape.size},
        "cylinder": {"radius": shape.size[0] / 2, "length": shape.size[2]},
        "sphere": {"radius": shape.size[0] / 2},
        "mesh": {"filename": shape.mesh, "scale": shape.size},
    }
    add(add(node, "geometry"), shape.kind, **sizes[shape.kind])
    if shape.rgba and not shape.collision:
        name = "_".join(["rgba", *(f"{channel:g}" for channel in shape.rgba)])
        add(add(node, "material", name=name), "color", rgba=shape.rgba)


def _joint(joint: Joint) -> Node:
    node = Node("joint") if joint.urdf is None else copy_of(joint.urdf)
    if not joint.moves and node.get("type") != "fixed":
        node[:] = [child for child in node if child.tag not in _MOTION]
    set_attributes(node, name=joint.name, type=joint.kind)
    _update(node, "parent", link=joint.parent)
    _update(node, "child", link=joint.child)
    quaternion = any("quat_xyzw" in origin.attrib for origin in node.all("origin"))  # most readers skip it
    if quaternion or not np.array_equal(read_origin(node).matrix(), joint.origin.matrix()):
        add_origin(node, joint.origin)
    if joint.mimic is None:
        _remove(node, "mimic")
    if joint.moves:
        _update_motion(node, joint)
    return node


def _update_motion(node: Node, joint: Joint) -> None:
    old, drive = read_joint(node), joint.drive
    if joint.urdf is None or not np.array_equal(old.axis, joint.axis):
        _update(node, "axis", xyz=joint.axis)
    _update_limits(node, joint, old.limits)
    if (old.drive.damping, old.drive.friction) != (drive.damping, drive.friction):
        for dynamics in node.all("dynamics"):
            dynamics.attrib = {key: x for key, x in dynamics.items() if not _FRICTION.search(key)}
        _update(node, "dynamics", damping=drive.damping, friction=drive.friction)
    if (mimic := joint.mimic) and mimic != old.mimic:
        _update(node, "mimic", joint=mimic.leader, multiplier=mimic.multiplier, offset=mimic.offset)


def _update_limits(node: Node, joint: Joint, old: JointLimits) -> None:
    """ROS insists on effort and velocity, and takes absent bounds for 0. So an unknown limit is huge."""
    new, given = vars(joint.limits), node.optional("limit")
    changed = {key for key, value in vars(old).items() if value != new[key]}
    required = ["effort", "velocity", *([] if joint.kind == "continuous" else ["lower", "upper"])]
    if given is not None or joint.kind != "continuous" or changed.intersection(required):
        present = {} if given is None else given.attrib
        values = {key: new[key] for key in required if key in changed or key not in present}
        restated = {"jerk": "jerk", **dict.fromkeys(ACCELERATIONS, "acceleration")}
        values |= {key: new[name] for key, name in restated.items() if key in present and name in changed}
        if values:
            _update(node, "limit", **values)
    if changed.intersection(POSITION_LIMITS) and node.all("safety_controller"):
        lower, upper = joint.limits.soft_range
        _update(node, "safety_controller", soft_lower_limit=lower, soft_upper_limit=upper)


def _update_springs(robot: Node, joints: Sequence[Joint]) -> None:
    """Gazebo's tags, where the file has them, must not keep an old value."""
    drives = {joint.name: joint.drive for joint in joints}
    for block in robot.all("gazebo"):
        if drive := drives.get(block.get("reference", "")):
            for term, tag in GAZEBO_SPRING.items():
                for node in block.all(tag):
                    node.text = written(getattr(drive, term))


def _update_control(robot: Node, joints: Sequence[Joint]) -> None:
    """What drives the joints must not name one that is now fixed, nor keep to a limit that has changed."""
    before = {joint.name: read_joint(joint.urdf) for joint in joints if isinstance(joint.urdf, Node)}
    locked = {j.name for j in joints if not j.moves and j.name in before and before[j.name].moves}
    limits = {joint.name: joint.limits for joint in joints}

    def is_stale(node: Any) -> bool:
        named = node.all("joint") if node.tag == "transmission" else [node] if node.tag == "joint" else []
        return bool(named) and all(joint.get("name") in locked for joint in named)

    robot[:] = [node for node in robot if node.tag == "joint" or not is_stale(node)]
    for block in robot.all("ros2_control"):
        block[:] = [node for node in block if not is_stale(node)]
    for node in robot.all("ros2_control/joint"):
        if (name := node.get("name", "")) in before:
            for interface in node.all("command_interface"):
                old, new = (_bounds(x, interface.get("name")) for x in (before[name].limits, limits[name]))
                for param in interface.all("param"):
                    if (end := param.get("name", "")) in new and new[end] != old[end]:
                        param.text = written(new[end])


def _bounds(limits: JointLimits, interface: str | None) -> dict[str, float]:
    if interface == "position":
        return {"min": limits.lower, "max": limits.upper}
    most = vars(limits).get(interface or "")
    return {} if most is None else {"min": -most, "max": most}
