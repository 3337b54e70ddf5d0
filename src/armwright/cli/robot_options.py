"""The arguments with which every command names its robot."""

from __future__ import annotations

import argparse
import re
from typing import TYPE_CHECKING

from armwright.cli.values import number, numbers

if TYPE_CHECKING:
    from armwright.robot.robot import Robot

ROBOT_HELP = "a URDF, xacro, MJCF, SDF or DH file, or one of two_link, ur5e, panda, puma560 and scara"


def add_robot_arguments(parser: argparse.ArgumentParser, optional: bool = False) -> None:
    parser.add_argument("robot", nargs="?" if optional else None, help=ROBOT_HELP)
    add_robot_options(parser)


def add_robot_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("robot options").add_argument
    add("--tip", metavar="FRAME", help="the default frame (default: the evident tool frame)")
    add("--lock", metavar="JOINT=Q", type=_lock, action="append", default=[], help="hold a joint still")
    add("--gravity", metavar="X,Y,Z", type=numbers, help="in m/s² and world axes")
    add("--payload", metavar="KG[,X,Y,Z]", type=_payload, help="a point mass at, or offset from, the tip")
    add("--arg", metavar="NAME=VALUE", type=_pair, action="append", default=[], help="a xacro argument")
    add("--package", metavar="NAME=FOLDER", type=_pair, action="append", default=[], help="a xacro package")


def load_robot(args: argparse.Namespace) -> Robot:
    return with_payload(read_robot(args), args)


def read_robot(args: argparse.Namespace) -> Robot:
    """Before the payload is put on its tip."""
    from armwright.robot.loading import load

    return load(
        args.robot,
        tip=args.tip,
        lock=dict(args.lock),
        gravity=args.gravity,
        xacro_args=dict(args.arg) or None,
        packages=dict(args.package),
    )


def with_payload(robot: Robot, args: argparse.Namespace) -> Robot:
    return robot.with_payload(args.payload[0], args.payload[1:] or (0, 0, 0)) if args.payload else robot


def _pair(text: str) -> tuple[str, str]:
    """NAME=VALUE, or NAME:=VALUE as ROS writes it."""
    if not (match := re.fullmatch("(.+?):?=(.*)", text)):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return match[1], match[2]


def _lock(text: str) -> tuple[str, float]:
    name, position = _pair(text)
    return name, number(position)


def _payload(text: str) -> list[float]:
    values = numbers(text)
    if len(values) not in (1, 4):
        raise argparse.ArgumentTypeError(
            f"expected a mass such as 2.5, or 2.5,0,0,0.1 with its centre, not {text!r}"
        )
    return values
