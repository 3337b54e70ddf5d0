"""Tell whether two descriptions give the same poses and torques, and which link is to blame.

They may be in different formats. The exit code is 0 if they agree, 1 if they differ, and 2 if one
cannot be loaded. The robot options apply to both; --lock, --tip and --arg to those that they fit.

example:
  armwright convert panda -o panda.urdf
  armwright diff panda panda.urdf
"""

import argparse

from armwright.cli.output import print_json
from armwright.cli.robot_options import ROBOT_HELP, add_robot_options, with_payload
from armwright.cli.values import position


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", help=ROBOT_HELP)
    parser.add_argument("second", help="another")
    parser.add_argument(
        "--tolerance", type=position, default=1e-6, help="in m and rad for poses, relative for torques (1e-6)"
    )
    parser.add_argument(
        "--rigid", action="store_true", help="leave out the drives: rotors, friction and gearing"
    )
    add_robot_options(parser)


def run(args: argparse.Namespace) -> int:
    from armwright.analysis.diff import diff, diff_data, edited_alike
    from armwright.formats.reading import is_xacro
    from armwright.robot.loading import load
    from armwright.robot.robot import Robot

    def read(source: str) -> Robot:
        arguments = dict(args.arg) if is_xacro(source) else {}
        return load(source, gravity=args.gravity, xacro_args=arguments or None, packages=dict(args.package))

    robots = edited_alike([read(args.first), read(args.second)], dict(args.lock), args.tip)
    first, second = (with_payload(robot.rigid() if args.rigid else robot, args) for robot in robots)
    result = diff(first, second, args.tolerance)
    if args.json:
        print_json(diff_data(result))
    else:
        print(result)
    return 0 if result.same else 1
