"""The arguments with which every command names its robot."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from armwright.cli.values import measures, pair, payload, position

if TYPE_CHECKING:
    from armwright.robot.robot import Robot

ROBOT_HELP = "a URDF, xacro, MJCF, SDF or DH file, or one of two_link, ur5e, panda, puma560 and scara"


def add_robot_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("robot", help=ROBOT_HELP)
    add_robot_options(parser)


def add_robot_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("robot options").add_argument
    add("--tip", metavar="FRAME", help="the default frame (default: the evident tool frame)")
    add("--lock", metavar="JOINT=Q", type=_lock, action="append", default=[], help="hold a joint still")
    add("--gravity", metavar="X,Y,Z", type=measures("m/s2"), help="in m/s² and world axes")
    add("--payload", metavar="KG[,X,Y,Z]", type=payload, help="a point mass at, or offset from, the tip")
    add("--arg", metavar="NAME=VALUE", type=pair, action="append", default=[], help="a xacro argument")
    add("--package", metavar="NAME=FOLDER", type=pair, action="append", default=[], help="a xacro package")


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


def _lock(text: str) -> tuple[str, float]:
    name, value = pair(text)
    return name, position(value)
