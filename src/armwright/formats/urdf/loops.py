"""The tags with which simulators close a loop that a URDF's tree leaves open."""

from collections.abc import Callable, Collection

import numpy as np

from armwright.findings import Finding
from armwright.formats.common import pose_of
from armwright.formats.xml import Node
from armwright.model.description import Loop
from armwright.model.loops import WELD
from armwright.model.tree import OPEN_THE_LOOP
from armwright.spatial import Transform
from armwright.values import Array

Closure = tuple[tuple[str, str], Array, Array | None]  # two links, and points of each that coincide
_ZERO = (0.0, 0.0, 0.0)


def read_loops(robot: Node, links: Collection[str], notes: list[Finding]) -> tuple[Loop, ...]:
    loops = []
    for path, read in _CLOSURES.items():
        for node in robot.all(path):
            if any(parent.content == "world" for parent in node.all("parent")):
                continue
            ends, points, targets = read(node)
            mimics = robot.all("joint/mimic")
            if all(end in links for end in ends) and (len(points) or not mimics):
                driven = frozenset(joint.get("name", "") for joint in robot.all("transmission/joint"))
                loops.append(Loop(node.located(f"<{path}>"), ends, points, targets, driven=driven))
            elif mimics:  # as where the simulator adds a screw, or links of its own
                notes.append(
                    node.note(
                        f"<{path}> closes a loop. It is ignored, so the mimic joints must stand for it."
                    )
                )
            else:
                raise node.error(f"<{path}> closes a loop, which cannot be modelled. {OPEN_THE_LOOP}")
    return tuple(loops)


def _points(kind: str | None, pose: Transform, axis: list[float]) -> Array:
    """Those that a joint holds together; none for a kind that is not known to hold any."""
    hinge = np.array([_ZERO, axis]) * 0.1
    points = {"ball": WELD[:1], "spherical": WELD[:1], "revolute": hinge, "continuous": hinge, "fixed": WELD}
    return points.get(kind or "", WELD[:0]) @ pose.rotation.T + pose.translation


def _attribute(node: Node, path: str, key: str) -> str:
    return next((child.get(key, "") for child in node.all(path)), "")


def _vector(node: Node, path: str, key: str | None, default: tuple[float, ...] = _ZERO) -> list[float]:
    child = node.optional(path)
    return list(default) if child is None else child.numbers(key, len(default), default)


def _jointed(node: Node, ends: tuple[str, str], origins: tuple[str, str]) -> Closure:
    axis = _vector(node, "axis", "xyz", (1.0, 0.0, 0.0))
    poses = (pose_of(node, _vector(node, tag, "xyz"), _vector(node, tag, "rpy")) for tag in origins)
    first, second = (_points(node.get("type"), pose, axis) for pose in poses)
    return (_attribute(node, ends[0], "link"), _attribute(node, ends[1], "link")), first, second


def _ball_constraint(node: Node) -> Closure:
    first, second = (_attribute(node, f"{node.tag}_body_{end}", "name") for end in "AB")
    points, targets = (np.array([_vector(node, f"{node.tag}_p_{end}", "value")]) for end in ("AP", "BQ"))
    return (first, second), points, targets


def _connect(node: Node) -> Closure:
    return (node.get("body1", ""), node.get("body2", "")), np.array([node.numbers("anchor", 3, _ZERO)]), None


def _gazebo_joint(node: Node) -> Closure:
    """It is SDF, so its pose is in the child link."""
    child, parent = ("".join(x.content for x in node.all(tag)[:1]) for tag in ("child", "parent"))
    pose = _vector(node, "pose", None, (0.0,) * 6)
    axis = _vector(node, "axis/xyz", None, (0.0, 0.0, 1.0))
    return (child, parent), _points(node.get("type"), pose_of(node, pose[:3], pose[3:]), axis), None


_CLOSURES: dict[str, Callable[[Node], Closure]] = {
    "loop_joint": lambda node: _jointed(node, ("link1", "link2"), ("link1", "link2")),
    "constraint": lambda node: _jointed(node, ("parent", "child"), ("parent_origin", "child_origin")),
    "drake:ball_constraint": _ball_constraint,
    "mujoco/equality/connect": _connect,
    "gazebo/joint": _gazebo_joint,
}
