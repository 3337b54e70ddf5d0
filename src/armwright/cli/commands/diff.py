"""Tell whether two descriptions give the same poses and torques, and which link is to blame.

They may be in different formats. The exit code is 0 if they agree, 1 if they differ, and 2 if one
cannot be loaded. The robot options apply to both; --lock, --tip and --arg to those that they fit.

example:
  armwright convert panda -o panda.urdf
  armwright diff panda panda.urdf
"""

import argparse

import armwright as aw
from armwright.cli.output import show
from armwright.cli.robot_options import add_robot_arguments, check_units, with_payload
from armwright.cli.values import position


def configure(parser: argparse.ArgumentParser) -> None:
    add_robot_arguments(parser, "first")
    parser.add_argument("second", help="another")
    parser.add_argument(
        "--tolerance", type=position, default=1e-6, help="in m and rad for poses, relative for torques (1e-6)"
    )
    parser.add_argument(
        "--rigid", action="store_true", help="leave out the drives: rotors, friction and gearing"
    )


def run(args: argparse.Namespace) -> int:
    from armwright.analysis.diff import diff_data, edited_alike
    from armwright.formats.reading import is_xacro

    robots = []
    for source in (args.first, args.second):
        arguments = args.arg if is_xacro(source) else None
        robots.append(aw.load(source, gravity=args.gravity, xacro_args=arguments, packages=args.package))
        check_units({"lock": args.lock}, robots[-1])
    edited = edited_alike(robots, args.lock or {}, args.tip)
    first, second = (with_payload(robot.rigid() if args.rigid else robot, args) for robot in edited)
    result = aw.diff(first, second, args.tolerance)
    show(args, diff_data(result), str(result))
    return 0 if result.same else 1
