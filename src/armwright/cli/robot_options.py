"""The arguments with which every command names its robot."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from armwright.cli.values import number, numbers

if TYPE_CHECKING:
    from armwright.robot.robot import Robot


def add_robot_arguments(parser: argparse.ArgumentParser, optional: bool = False) -> None:
    parser.add_argument("robot", nargs="?" if optional else None, help="a description file")
    group = parser.add_argument_group("robot options")
    group.add_argument("--tip", metavar="FRAME", help="the default frame (default: the evident tool frame)")
    group.add_argument(
        "--lock", metavar="JOINT=POSITION", type=_lock, action="append", default=[], help="hold a joint still"
    )
    group.add_argument("--gravity", metavar="X,Y,Z", type=numbers, help="in m/s² and world axes")


def load_robot(args: argparse.Namespace) -> Robot:
    from armwright.robot.loading import load

    return load(args.robot, tip=args.tip, lock=dict(args.lock), gravity=args.gravity)


def _lock(text: str) -> tuple[str, float]:
    name, equals, position = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected JOINT=POSITION, such as {text}=0")
    return name, number(position)
