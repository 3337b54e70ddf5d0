"""Show a robot's tree, joints and masses, and find what is wrong with its file.

The exit code is 0 with no errors, 1 with errors (or warnings, under --strict), and 2 if the file
cannot be loaded.

example:
  armwright check panda
  armwright check ur.urdf.xacro --arg name=ur --arg ur_type=ur5e --strict
"""

from __future__ import annotations

import argparse
import warnings
from typing import TYPE_CHECKING, Any

import armwright as aw
from armwright.cli.output import Part, show
from armwright.cli.robot_options import add_robot_arguments, load_robot

if TYPE_CHECKING:
    from armwright.model.tree import Tree

_DEEPEST_INDENT = 20


def configure(parser: argparse.ArgumentParser) -> None:
    add_robot_arguments(parser)
    parser.add_argument("--strict", action="store_true", help="fail on warnings too")


def run(args: argparse.Namespace) -> int:
    from armwright.model.tree import Tree

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", aw.ArmwrightWarning)  # they come back as findings
        robot = load_robot(args)
    result, tree = aw.check(robot), Tree.of(robot.description)
    passed = result.ok and not (args.strict and result.count("warning"))
    links, joints = _links(tree), _joints(robot, tree)
    mass = sum(link["mass"] for link in links)
    tip = f"tip {robot.tip}" if robot.tip else f"possible tips {', '.join(robot.model.tips)}"
    rows = (
        [lines + link["name"], link["joint"] or "", _motion(robot, tree, link), link["mass"] or ""]
        for lines, link in zip(_branches(tree), links, strict=True)
    )
    summary = {"name": robot.name, "ok": passed, "dof": robot.dof, "tip": robot.tip, "mass": mass}
    show(
        args,
        {**summary, "links": links, "joints": joints, "findings": result.findings},
        f"{robot.name}: {robot.dof} free joints, {mass:.4g} kg, {tip}\n",
        ("", ["link", "joint", "type", "mass, kg"], rows),
        *([_joint_table(joints)] if joints else []),
        str(result),
    )
    return 0 if passed else 1


def _links(tree: Tree) -> list[dict[str, Any]]:
    rows = [(tree.root, None, None), *((joint.child, joint.parent, joint.name) for joint in tree.joints)]
    return [
        {"name": name, "parent": parent, "joint": joint, "mass": tree.links[name].inertia.mass}
        for name, parent, joint in rows
    ]


def _joints(robot: aw.Robot, tree: Tree) -> list[dict[str, Any]]:
    from armwright.model.drive import TERMS

    kinds = {joint.name: joint.kind for joint in tree.joints}
    limits = {key: getattr(robot.limits, key) for key in ("lower", "upper", "velocity", "effort")}
    drives = {key: getattr(robot.model.drives, key) for key in TERMS}
    names, shares = robot.joint_names, robot.model.drives.coupling
    return [
        {
            "name": name,
            "type": kinds[name],
            **{key: float(x[i]) for key, x in {**limits, **drives}.items()},
            "coupling": {names[j]: float(shares[i, j]) for j in shares[i].nonzero()[0] if j != i},
        }
        for i, name in enumerate(names)
    ]


def _joint_table(joints: list[dict[str, Any]]) -> Part:
    """A drive's term gets a column if any joint has it."""
    plain = {**vars(aw.Drive()), "coupling": {}}
    keys = [key for key in joints[0] if any(joint[key] != plain.get(key) for joint in joints)]
    rows = (
        {**joint, "coupling": " ".join(f"{k:+.4g} × {name}" for name, k in joint["coupling"].items())}
        for joint in joints
    )
    return "", [key.replace("_", " ") for key in keys], ([row[key] for key in keys] for row in rows)


def _motion(robot: aw.Robot, tree: Tree, link: dict[str, Any]) -> str:
    joint = tree.joint_to.get(link["name"])
    if joint is None:
        return ""
    if joint.moves and joint.name not in robot.moving_joint_names:
        return "locked"
    return f"mimics {joint.mimic.leader}" if joint.mimic else joint.kind


def _branches(tree: Tree) -> list[str]:
    """The lines before each link's name. Only a fork indents, so that a chain reads straight down."""
    drawn, below = [""], {tree.root: ""}
    for joint in tree.joints:
        siblings, indent = tree.joints_from[joint.parent], below[joint.parent][-2 * _DEEPEST_INDENT :]
        own, rest = (
            ("", "") if len(siblings) == 1 else ("└ ", "  ") if joint is siblings[-1] else ("├ ", "│ ")
        )
        drawn.append(indent + own)
        below[joint.child] = indent + rest
    return drawn
