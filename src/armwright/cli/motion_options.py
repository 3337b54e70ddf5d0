"""The arguments of commands that limit a motion, check its clearance and write it."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

import armwright as aw
from armwright.cli.output import check_page
from armwright.cli.robot_options import add_srdf_option
from armwright.cli.values import accelerations, efforts, hertz, length, measures, vector, velocities

_CORNERS = vector("two opposite corners, six numbers", *["m"] * 6)
_LIMITS = {
    "velocity": (velocities, "rad/s or m/s"),
    "acceleration": (accelerations, "rad/s² or m/s²"),
    "jerk": (measures("rad/s3 or m/s3"), "rad/s³ or m/s³"),
    "effort": (efforts, "N m or N"),
}


def add_limit_options(parser: argparse.ArgumentParser, *names: str) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("limits, each one number or one a joint")
    group.add_argument("--limits", metavar="YAML", help="a MoveIt joint_limits.yaml")
    for name in names:
        parse, unit = _LIMITS[name]
        group.add_argument(f"--max-{name}", metavar="X,...", type=parse, help=f"in {unit}")
    return group


def add_clearance_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("clearance")
    add = group.add_argument
    add_srdf_option(group)
    add("--radius", metavar="M", type=length, help="of links without collision shapes (default: by size)")
    add("--floor", metavar="Z", type=_height, default=0.0, help="the mounting plane's height, or none (0)")
    box = "X,Y,Z,X,Y,Z"
    add("--box", metavar=box, type=_CORNERS, action="append", help="an obstacle's corners; repeatable")
    add("--cell", metavar=box, type=_CORNERS, help="opposite corners of a space to stay inside")


def clearance_of(args: argparse.Namespace, robot: aw.Robot) -> aw.Clearance:
    return aw.Clearance(robot, radius=args.radius, floor=args.floor, box=args.box, cell=args.cell)


def add_trajectory_outputs(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("output")
    add = group.add_argument
    add("-o", "--output", metavar="FILE", help="the trajectory: .csv, or .yaml for a JointTrajectory")
    add("--rate", metavar="HZ", type=hertz, default=1000.0, help="of its rows (1000)")
    add("--effort", action="store_true", help="put torques in the YAML too, which ROS 2 Humble rejects")
    add("--report", metavar="PAGE", help="the charts (default: the output's name with .html)")
    return group


def check_outputs(args: argparse.Namespace, inputs: Sequence[str]) -> None:
    """That the trajectory and its report can be written."""
    from armwright.trajectory.exchange import check_trajectory_output

    if args.output:
        check_trajectory_output(args.output, inputs)
    check_page(args, inputs)


def _height(text: str) -> float | None:
    return None if text.casefold() == "none" else length(text)
