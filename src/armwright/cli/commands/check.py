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

from armwright.cli.output import print_json, print_table
from armwright.cli.robot_options import add_robot_arguments, load_robot
from armwright.errors import ArmwrightWarning

if TYPE_CHECKING:
    from armwright.model.tree import Tree
    from armwright.robot.robot import Robot

_DEEPEST_INDENT = 20


def configure(parser: argparse.ArgumentParser) -> None:
    add_robot_arguments(parser)
    parser.add_argument("--strict", action="store_true", help="fail on warnings too")


def run(args: argparse.Namespace) -> int:
    from armwright.analysis.check import check
    from armwright.model.tree import Tree

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ArmwrightWarning)  # they come back as findings
        robot = load_robot(args)
    result, tree = check(robot), Tree.of(robot.description)
    passed = result.ok and not (args.strict and result.count("warning"))
    links, joints = _links(tree), _joints(robot, tree)
    mass = sum(link["mass"] for link in links)
    if args.json:
        summary = {"name": robot.name, "ok": passed, "dof": robot.dof, "tip": robot.tip, "mass": mass}
        print_json({**summary, "links": links, "joints": joints, "findings": result.findings})
    else:
        tip = f"tip {robot.tip}" if robot.tip else f"possible tips {', '.join(robot.model.tips)}"
        print(f"{robot.name}: {robot.dof} free joints, {mass:.4g} kg, {tip}\n")
        rows = zip(_branches(tree), links, strict=True)
        print_table(
            ["link", "joint", "type", "mass, kg"],
            (
                [lines + link["name"], link["joint"] or "", _motion(tree, link), link["mass"] or ""]
                for lines, link in rows
            ),
        )
        if joints:
            _print_joints(joints)
        print(result)
    return 0 if passed else 1


def _links(tree: Tree) -> list[dict[str, Any]]:
    rows = [(tree.root, None, None), *((joint.child, joint.parent, joint.name) for joint in tree.joints)]
    return [
        {"name": name, "parent": parent, "joint": joint, "mass": tree.links[name].inertia.mass}
        for name, parent, joint in rows
    ]


def _joints(robot: Robot, tree: Tree) -> list[dict[str, Any]]:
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


def _print_joints(joints: list[dict[str, Any]]) -> None:
    """A drive's term gets a column if any joint has it."""
    from armwright.model.drive import Drive

    plain = {**vars(Drive()), "coupling": {}}
    keys = [key for key in joints[0] if any(joint[key] != plain.get(key) for joint in joints)]
    rows = (
        {**joint, "coupling": " ".join(f"{k:+.4g} × {name}" for name, k in joint["coupling"].items())}
        for joint in joints
    )
    print_table([key.replace("_", " ") for key in keys], ([row[key] for key in keys] for row in rows))


def _motion(tree: Tree, link: dict[str, Any]) -> str:
    joint = tree.joint_to.get(link["name"])
    if joint is None:
        return ""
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
