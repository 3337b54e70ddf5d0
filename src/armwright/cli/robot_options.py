"""Options that are made from `settings`: the robot of every command, and the study of `compare`."""

from __future__ import annotations

import argparse
from dataclasses import fields, replace
from functools import partial
from typing import Any

import armwright as aw
from armwright.cli.values import items, option_name, pair
from armwright.settings import KINDS, ROBOT_HELP, Kind, StudySettings, read_setting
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
        parse: Any = int if kind.type == "whole" else partial(_parse, kind)
        group.add_argument(
            option_name(name), dest=name, type=parse, action=action, metavar=kind.metavar, help=text
        )


def _parse(kind: Kind, text: str) -> Any:
    """A value or, for a table, its keys and then the value."""
    name, value = pair(text) if kind.tables else ("it", text)
    if isinstance(kind.unit, dict):  # the keys are drive terms or gains, not the robot's own names
        name = name.strip().lower().replace("-", "_")
    if len(keys := name.split(".", kind.tables - 1)) < kind.tables:
        raise argparse.ArgumentTypeError(f"expected {kind.metavar}, not {text!r}")
    try:
        read = read_setting(replace(kind, tables=0), name, items(value) if kind.type == "numbers" else value)
    except aw.InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return (*keys, read) if kind.tables else read


def add_robot_arguments(parser: argparse.ArgumentParser, name: str = "robot") -> None:
    parser.add_argument(name, help=ROBOT_HELP)
    group = parser.add_argument_group("robot options")
    for setting in ("tip", "lock", "gravity", "payload", "arg", "package"):
        add_setting(group, setting)


def load_robot(args: argparse.Namespace) -> aw.Robot:
    """With its payload, and the limits of `--limits` if the command has that."""
    robot = with_payload(read_robot(args), args)
    return aw.with_moveit_limits(robot, args.limits) if getattr(args, "limits", None) else robot


def read_robot(args: argparse.Namespace) -> aw.Robot:
    """Before the payload is put on its tip."""
    robot = aw.load(
        args.robot,
        tip=args.tip,
        lock=args.lock,
        gravity=args.gravity,
        xacro_args=args.arg,
        packages=args.package,
    )
    check_units(args, robot)
    return robot


def check_units(args: argparse.Namespace, robot: aw.Robot) -> None:
    """That the units in every option suit the robot's joints."""
    kinds = {joint.name: joint.kind for joint in robot.description.joints}
    for name, value in vars(args).items():
        check_joint_units(name, value, robot.joint_names, kinds)


def with_payload(robot: aw.Robot, args: argparse.Namespace) -> aw.Robot:
    return robot.with_payload(args.payload[0], args.payload[1:] or (0, 0, 0)) if args.payload else robot
