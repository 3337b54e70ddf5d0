"""Options that are made from `settings`: the robot of every command, and the study of `compare`."""

from __future__ import annotations

import argparse
from dataclasses import fields
from functools import partial
from typing import Any

import armwright as aw
from armwright.cli.values import option_name, parse
from armwright.settings import KINDS, ROBOT_HELP, StudySettings
from armwright.units import check_joint_units

_FIELDS = {field.name: field for field in fields(StudySettings)}


def add_setting(group: argparse._ActionsContainer, name: str) -> None:
    """It is None unless it is given, so that a scenario file keeps what the command line leaves out."""
    field, kind = _FIELDS[name], KINDS[name]
    text = field.metadata["help"].replace("%", "%%")
    if field.default and isinstance(field.default, float | str):
        text += f" ({field.default})"
    if kind.type == "flag":
        group.add_argument(option_name(name), action=argparse.BooleanOptionalAction, help=text)
    else:
        action: Any = "table" if kind.tables else "extend" if kind.type == "names" else None
        read: Any = int if kind.type == "whole" else partial(parse, kind)
        group.add_argument(
            option_name(name), dest=name, type=read, action=action, metavar=kind.metavar, help=text
        )


def add_robot_arguments(parser: argparse.ArgumentParser, name: str = "robot") -> None:
    parser.add_argument(name, help=ROBOT_HELP)
    group = parser.add_argument_group("robot options")
    for setting in ("tip", "lock", "gravity", "payload", "arg", "package"):
        add_setting(group, setting)


def add_srdf_option(group: argparse._ActionsContainer) -> None:
    group.add_argument("--srdf", metavar="FILE", help="MoveIt's pairs of links that are never compared")


def load_robot(args: argparse.Namespace, *, planning: bool = False) -> aw.Robot:
    """With its payload, and the limits of `--limits` if the command has that, scaled for `planning`."""
    robot = with_payload(read_robot(args), args)
    return (
        aw.with_moveit_limits(robot, args.limits, scaled=planning) if getattr(args, "limits", None) else robot
    )


def read_robot(args: argparse.Namespace) -> aw.Robot:
    """Before the payload is put on its tip."""
    robot = aw.load(
        args.robot,
        tip=args.tip,
        lock=args.lock,
        gravity=args.gravity,
        xacro_args=args.arg,
        packages=args.package,
        srdf=getattr(args, "srdf", None),
    )
    check_units(vars(args), robot)
    return robot


def check_units(options: dict[str, Any], robot: aw.Robot) -> None:
    """That the units in these options suit the robot's joints."""
    kinds = {joint.name: joint.kind for joint in robot.description.joints}
    for name, value in options.items():
        check_joint_units(name, value, robot.joint_names, kinds)


def with_payload(robot: aw.Robot, args: argparse.Namespace) -> aw.Robot:
    path = getattr(args, "payload_shape", None)
    if not (args.payload or path):
        return robot
    mass, *centre = args.payload or [0.0]
    return robot.with_payload(mass, centre or (0, 0, 0), shape=aw.read_scene(path) if path else None)
