"""What a URDF says about physics beyond what the reader takes from it."""

import difflib
import functools
from collections.abc import Iterator

from armwright.findings import Finding
from armwright.formats.common import TENSOR_ENTRIES, degrees_note
from armwright.formats.xml import Node

_CHILDREN = {
    "robot": {"link", "joint", "material", "transmission", "gazebo", "ros2_control", "mujoco"},
    "link": {"inertial", "visual", "collision"},
    "inertial": {"origin", "mass", "inertia"},
    "joint": {
        "parent",
        "child",
        "origin",
        "axis",
        "limit",
        "dynamics",
        "mimic",
        "calibration",
        "safety_controller",
    },
}
_ATTRIBUTES = {
    "origin": {"xyz", "rpy", "quat_xyzw"},
    "mass": {"value"},
    "axis": {"xyz"},
    "inertia": set(TENSOR_ENTRIES),
    "limit": {
        "lower",
        "upper",
        "effort",
        "velocity",
        "acceleration",
        "deceleration",
        "jerk",
        "drake:acceleration",
    },
    "safety_controller": {"soft_lower_limit", "soft_upper_limit", "k_position", "k_velocity"},
    "dynamics": {"damping", "friction"},
    "mimic": {"joint", "multiplier", "offset"},
}
_PHYSICAL = {
    *("gravity", "mass", "inertia", "inertial", "origin", "axis", "limit", "dynamics", "mimic"),
    *("pose", "damping", "friction", "armature", "include", "drake:rotor_inertia"),
}
# Franka's files give every joint the same four numbers, with no unit or meaning.
_FRANKA_DYNAMICS = {"K", "D", "mu_coulomb", "mu_viscous"}
_MUJOCO_SETTINGS = {  # with which MuJoCo changes a URDF's physics
    "compiler": ("settotalmass", "boundmass", "boundinertia", "balanceinertia", "inertiafromgeom"),
    "option": ("gravity",),
    "default/joint": ("armature", "damping", "frictionloss", "stiffness"),
}
_SPRINGS = {"spring_stiffness", "stiffness"}
_FORCES = ("drake:joint", "drake:linear_bushing_rpy", "drake:linear_spring_damper", "mujoco/equality/joint")


def ignored_in(robot: Node) -> Iterator[Finding]:
    yield from _unknown_children(robot)
    for part in (*robot.all("link"), *robot.all("link/inertial"), *robot.all("joint")):
        yield from _unknown_children(part)
    for path in _FORCES:
        for node in robot.all(path):
            yield node.note(f"<{path}> is ignored, and with it the forces that it adds.")
    yield from _controlled_mimics(robot)
    for path, keys in _MUJOCO_SETTINGS.items():
        for node in robot.all(f"mujoco/{path}"):
            if given := [key for key in keys if node.get(key, "false") != "false"]:
                yield node.note(f"MuJoCo's settings are ignored: {', '.join(given)}.", warn=False)
    for block in robot.all("gazebo"):
        yield from _gazebo(block)


def _unknown_children(parent: Node) -> Iterator[Finding]:
    """Misspelt and misplaced elements and attributes, whose values would be lost without a word."""
    known = _CHILDREN[parent.tag]
    for node in parent.elements():
        if node.tag not in known:
            meant = _near(node.tag, parent.tag)
            if meant or node.tag in _PHYSICAL:
                advice = f" Did you mean <{meant}>?" if meant else ""
                message = f"<{node.tag}> in <{parent.tag}> is not URDF, so it is ignored.{advice}"
                values = (node.content, *node.attrib.values())
                yield node.note(message, warn=len(node) > 0 or not all(map(_is_zero, values)))
        elif node.tag in _ATTRIBUTES:
            if not node.attrib or not _ATTRIBUTES[node.tag].issuperset(node.attrib):
                yield from _unknown_attributes(node)
            if node.tag == "origin" and node.get("rpy", "0 0 0") != "0 0 0":
                yield from degrees_note(node, node.numbers("rpy", 3))


def _unknown_attributes(node: Node) -> Iterator[Finding]:
    known = _ATTRIBUTES[node.tag]
    keys = [key for key, value in node.items() if key not in known and not _is_zero(value)]
    if keys:
        warn = any(_near(key, node.tag) for key in keys) or (
            node.tag != "limit" and not _FRANKA_DYNAMICS.issuperset(keys)
        )
        yield node.note(f"<{node.tag}> has attributes that are ignored: {', '.join(keys)}.", warn=warn)
    if not node.attrib and node.content:
        yield node.note(f"the text in <{node.tag}> is ignored: URDF gives values as attributes.")


def _controlled_mimics(robot: Node) -> Iterator[Finding]:
    followers = {joint.get("name") for joint in robot.all("joint") if joint.all("mimic")}
    for joint in robot.all("ros2_control/joint"):
        if joint.get("name") not in followers and any(x.get("name") == "mimic" for x in joint.all("param")):
            yield joint.note("ros2_control's mimic is ignored, so the joint is free. Give it a <mimic>.")


def _gazebo(block: Node) -> Iterator[Finding]:
    for node in block.elements():
        text = node.content.lower()
        spring = node.tag in _SPRINGS and not _is_zero(text)
        weightless = (node.tag, text) in (("turnGravityOff", "true"), ("gravity", "false"), ("gravity", "0"))
        coupling = node.tag == "plugin" and "mimic" in node.get("filename", "").lower()
        if spring or weightless or coupling or node.tag == "dampingFactor":
            target = f" for {block.get('reference')!r}" if "reference" in block.attrib else ""
            yield node.note(f"Gazebo's <{node.tag}>{target} is ignored.", warn=spring)


@functools.lru_cache(maxsize=256)
def _near(word: str, within: str) -> str:
    """The child or attribute of <within> that `word` may be a misspelling of."""
    known = _CHILDREN.get(within) or _ATTRIBUTES[within]
    return "".join(difflib.get_close_matches(word.lower(), known, n=1, cutoff=0.8))


def _is_zero(text: str) -> bool:
    return not text.strip("0.+- ")
