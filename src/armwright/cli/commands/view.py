"""Look at an arm, or a motion, in 3-D in the browser.

It has a slider for each joint, a tool target to drag, frames, centres of mass and inertia ellipsoids. It
plays a file from `plan` or `excite`, a saved run or a log. It serves this machine alone, until Ctrl+C.
It needs the view extra.

examples:
  armwright view panda
  armwright view my_arm.urdf move.csv --scene cell.toml
  armwright view my_arm.urdf log.csv --reference move.csv
"""

import argparse
import sys

import armwright as aw
from armwright.cli.motion_options import add_clearance_options, asked_clearance
from armwright.cli.output import show
from armwright.cli.robot_options import add_robot_arguments, load_robot
from armwright.cli.values import positions


def configure(parser: argparse.ArgumentParser) -> None:
    add_robot_arguments(parser)
    add = parser.add_argument
    add("motion", nargs="?", help="a .csv, .yaml or .npz file of times and joint positions")
    add("--reference", metavar="FILE", help="a motion to show as a ghost (default: a run's own reference)")
    add("--q", type=positions, help="the joint positions to start in")
    add("--port", type=int, default=8080, help="the first to try (%(default)s)")
    add("--no-browser", action="store_true", help="only print the address")
    add_clearance_options(parser)


def run(args: argparse.Namespace) -> int:
    import webbrowser

    robot = load_robot(args)
    clearance = asked_clearance(args, robot)
    viewer = aw.view(
        robot, args.motion, reference=args.reference, q=args.q, port=args.port, clearance=clearance
    )
    address = f"Viewing {viewer.robot.name} at {viewer.url}. Ctrl+C stops it."
    show(args, {"url": viewer.url, "notes": viewer.notes}, *viewer.notes, address)
    sys.stdout.flush()
    if not (args.no_browser or args.json):
        webbrowser.open(viewer.url)
    viewer.wait()
    return 0
