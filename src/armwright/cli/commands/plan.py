"""Plan a motion through joint or tool waypoints, or a whole program, within the arm's limits.

Checks the motion for limits, singularities and clearance, and writes it as a CSV or a ROS JointTrajectory,
with a page of charts. If the check fails, the exit code is 1 and only the page is written. With --scene,
it goes round the obstacles.

A CSV of waypoints has the columns q1.. or the joints' names, or x,y,z with roll,pitch,yaw or qx,qy,qz,qw or
neither. It may have a column t. A program is a TOML file of moves, lines, arcs, waits, grasps and releases.

examples:
  armwright plan ur5e --start 0,-90deg,90deg,-90deg,-90deg,0 --to 1,-1,1,-1,-1,1 -o move.csv
  armwright plan ur5e --start 0,-90deg,90deg,-90deg,-90deg,0 --tool 0.4,-0.2,0.3 --speed 0.25 -o move.yaml
  armwright plan ur5e --start 0,-1,1,-1,-1,0 --to 2,-1,1,-1,-1,0 --scene cell.toml --keep-clear 10mm
  armwright plan my_arm.urdf --waypoints points.csv --limits joint_limits.yaml --margin 0.2 -o move.csv
  armwright plan ur5e --program pick.toml --scene cell.toml --keep-clear 10mm -o cycle.csv
"""

from __future__ import annotations

import argparse
from dataclasses import replace
from typing import Any

import armwright as aw
from armwright.cli import motion_options as motion
from armwright.cli.output import show_report, write_page
from armwright.cli.robot_options import add_robot_arguments, load_robot
from armwright.cli.values import (
    efforts,
    given,
    measure,
    measures,
    option_name,
    pose,
    positions,
    seconds,
    share,
)
from armwright.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    add_robot_arguments(parser)
    waypoints = parser.add_argument_group("waypoints")
    waypoints.add_argument("--start", metavar="Q", type=positions, help="the joint positions to start from")
    add = waypoints.add_mutually_exclusive_group(required=True).add_argument
    add("--to", metavar="Q", type=positions, action="append", help="a joint waypoint; repeat it for more")
    add("--tool", metavar="X,Y,Z[,R,P,Y]", type=pose, action="append", help="a tool waypoint, in world axes")
    add("--waypoints", metavar="CSV", help="one joint or tool waypoint a row")
    add("--program", metavar="TOML", help="a whole cycle: its start and its steps")

    waypoints.add_argument(
        "--tolerance", metavar="X", type=measure("rad or m"), help="how far the path may stray (0.002 rad)"
    )

    timing = parser.add_argument_group("timing")
    timing.add_argument(
        "--method",
        help="for joints: fastest (default), spline, or stopping at each waypoint: cubic, quintic, "
        "trapezoidal, jerk-limited. For the tool: lines (default), arcs, spline, or fastest, which leaves "
        "the way to the joints",
    )
    add = timing.add_mutually_exclusive_group().add_argument
    add("--times", metavar="T,...", type=measures("s"), help="the times of the start and each waypoint")
    add("--duration", metavar="S", type=seconds, help="the whole motion's time (default: the shortest)")
    add("--speed", metavar="M/S", type=measure("m/s"), help="the tool's top speed")

    limits = motion.add_limit_options(parser, "velocity", "acceleration", "jerk", "effort")
    motion.add_tool_speed_option(limits)
    add = limits.add_argument
    add(
        "--tilt",
        metavar="ANGLE",
        type=measure("rad"),
        help="the most that the tool may tip over, such as 5deg",
    )
    add("--margin", metavar="SHARE", type=_share, default=0.0, help="keep back this share of each limit")

    add("--rated-torque", metavar="X,...", type=efforts, help="for a program: the most RMS torque")
    add("--rated-power", metavar="W,...", type=measures(""), help="for a program: the most power")

    add = motion.add_clearance_options(parser).add_argument
    add("--seed", metavar="N", type=int, help="seeds the search for a way round (0)")
    add("--time-limit", metavar="S", type=seconds, help="after which each search gives up")
    add = motion.add_trajectory_outputs(parser).add_argument
    add("--force", action="store_true", help="write the trajectory even if its check fails")


def run(args: argparse.Namespace) -> int:
    from armwright.trajectory.exchange import write_rows

    robot = load_robot(args, planning=True)
    clearance = motion.clearance_of(args, robot)
    inputs = [*motion.sources_of(args, robot, clearance), *filter(None, [args.waypoints, args.program])]
    motion.check_outputs(args, inputs)

    options = given(args, "duration", "speed", "rate", "margin", "tilt", "tolerance", "seed", "time_limit")
    limits = given(args, "max_velocity", "max_acceleration", "max_jerk", "max_effort", "max_tool_speed")
    if args.program:
        return _run_program(args, robot, clearance, inputs, options | limits)
    if ratings := given(args, "rated_torque", "rated_power"):
        raise InputError(f"{option_name(min(ratings))} is for a --program.")
    result = aw.plan(robot, _waypoints(args, robot), args.method, clearance=clearance, **options, **limits)
    report = result.report()
    written = args.output if report.ok or args.force else None
    if written:
        write_rows(written, robot, result.move, effort=args.effort, inputs=inputs)
    return show_report(args, report, output=written, report=write_page(args, report, inputs))


def _run_program(
    args: argparse.Namespace,
    robot: aw.Robot,
    clearance: aw.Clearance,
    inputs: list[str],
    options: dict[str, Any],
) -> int:
    if stray := given(args, "start", "method", "times", "duration", "speed", "tilt", "tolerance"):
        raise InputError(f"{option_name(min(stray))} is for waypoints. A program's file has its own.")
    ratings = given(args, "rated_torque", "rated_power")
    cycle = aw.read_program(args.program, robot).plan(robot, clearance=clearance, **options, **ratings)
    report = cycle.report()
    written = args.output if report.ok or args.force else None
    if written:
        cycle.write(written, effort=args.effort, inputs=inputs)
    return show_report(args, report, output=written, report=write_page(args, report, inputs))


def _share(text: str) -> float:
    try:
        return share(text)
    except argparse.ArgumentTypeError as error:
        raise argparse.ArgumentTypeError(
            f"{error} For a distance from obstacles, use --keep-clear."
        ) from None


def _waypoints(args: argparse.Namespace, robot: aw.Robot) -> aw.Waypoints:
    from armwright.ik.targets import make_target

    if args.waypoints:
        points = aw.read_waypoints(args.waypoints, robot)
        if points.times is not None and (args.times or args.start):
            raise InputError(
                f"{args.waypoints} has times, from its first row on. Leave out --times and --start."
            )
    elif args.start is None and len(args.to or args.tool) == 1:
        raise InputError("A motion needs two waypoints. Give --start, the joint positions to start from.")
    elif args.tool:
        points = aw.Waypoints([make_target(x[:3], x[3:] or None) for x in args.tool], tool=True)
    else:
        points = aw.Waypoints(args.to)
    return replace(points, start=args.start, times=args.times or points.times)
