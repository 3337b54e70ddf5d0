"""The arguments of commands that limit a motion, check its clearance and write it."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from armwright.cli.output import check_page
from armwright.cli.robot_options import load_robot
from armwright.cli.values import accelerations, efforts, hertz, length, measures, vector, velocities

if TYPE_CHECKING:
    from armwright.collision.clearance import Clearance
    from armwright.robot.robot import Robot


_CORNERS = vector("two opposite corners, six numbers", *["m"] * 6)
_LIMITS = {
    "velocity": (velocities, "rad/s"),
    "acceleration": (accelerations, "rad/s²"),
    "jerk": (measures("rad/s3 or m/s3"), "rad/s³"),
    "effort": (efforts, "N m"),
}


def add_limit_options(parser: argparse.ArgumentParser, *names: str) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("limits, each one number or one a joint")
    group.add_argument("--limits", metavar="YAML", help="a MoveIt joint_limits.yaml")
    for name in names:
        parse, unit = _LIMITS[name]
        group.add_argument(f"--max-{name}", metavar="X,...", type=parse, help=f"in {unit}")
    return group


def robot_and_limits(args: argparse.Namespace) -> tuple[Robot, dict[str, Any]]:
    """The robot with the limits of `--limits`, and the `max_` keywords."""
    from armwright.trajectory.exchange import with_moveit_limits

    robot = with_moveit_limits(load_robot(args), args.limits) if args.limits else load_robot(args)
    return robot, {key: value for key, value in vars(args).items() if key.startswith("max_")}


def add_clearance_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("clearance").add_argument
    add("--radius", metavar="M", type=length, help="of links without collision shapes (default: by size)")
    add("--floor", metavar="Z", type=_height, default=0.0, help="the mounting plane's height, or none (0)")
    add(
        "--box",
        metavar="X,Y,Z,X,Y,Z",
        type=_CORNERS,
        action="append",
        help="an obstacle's corners; repeatable",
    )
    add("--cell", metavar="X,Y,Z,X,Y,Z", type=_CORNERS, help="opposite corners of a space to stay inside")


def clearance_of(args: argparse.Namespace, robot: Robot) -> Clearance:
    from armwright.collision.clearance import Clearance

    return Clearance(robot, radius=args.radius, floor=args.floor, box=args.box, cell=args.cell)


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
