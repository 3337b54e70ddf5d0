"""The arguments of commands that check a motion's clearance and write it."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from armwright.cli.values import hertz, length, lengths
from armwright.errors import InputError
from armwright.files import check_output

if TYPE_CHECKING:
    from armwright.collision.clearance import Clearance
    from armwright.robot.robot import Robot


def add_clearance_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("clearance").add_argument
    add("--radius", metavar="M", type=length, help="of links without collision shapes (default: by size)")
    add("--floor", metavar="Z", type=_height, default=0.0, help="the mounting plane's height, or none (0)")
    add("--box", metavar="X,Y,Z,X,Y,Z", type=lengths, help="opposite corners of an obstacle")
    add("--cell", metavar="X,Y,Z,X,Y,Z", type=lengths, help="opposite corners of a space to stay inside")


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


def checked_page(args: argparse.Namespace, inputs: Sequence[str]) -> str | None:
    """The path of the charts, once it is known that they and the trajectory can be written."""
    from armwright.trajectory.exchange import check_trajectory_output

    if args.output:
        check_trajectory_output(args.output, inputs)
    return report_path(args, inputs)


def report_path(args: argparse.Namespace, inputs: Sequence[str]) -> str | None:
    """`--report`, or the page beside `--output`."""
    page = args.report or (args.output and str(Path(args.output).with_suffix(".html")))
    if page and check_output(page, inputs).resolve() == Path(args.output or "").resolve():
        raise InputError("--report and --output must be two files.")
    return page


def _height(text: str) -> float | None:
    return None if text.casefold() == "none" else length(text)
