"""Tell whether two descriptions give the same poses and torques, and which link is to blame.

They may be in different formats. The exit code is 0 if they agree, 1 if they differ, and 2 if one
cannot be loaded. The robot options apply to both; --lock, --tip and --arg to those that they fit.

example:
  armwright convert panda -o panda.urdf
  armwright diff panda panda.urdf
"""

import argparse

from armwright.cli.output import print_json
from armwright.cli.robot_options import ROBOT_HELP, add_robot_options, read_robot, with_payload
from armwright.cli.values import position
from armwright.errors import unknown_name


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
    from armwright.analysis.diff import diff
    from armwright.formats.reading import is_xacro

    robots = []
    for source in args.first, args.second:
        plain = {"robot": source, "tip": None, "lock": [], "arg": args.arg if is_xacro(source) else []}
        robots.append(read_robot(argparse.Namespace(**{**vars(args), **plain})))
    _require_in_one("free joint", [name for name, _ in args.lock], [robot.joint_names for robot in robots])
    _require_in_one("frame", [args.tip] if args.tip else [], [robot.frame_names for robot in robots])
    for i, robot in enumerate(robots):
        robot = robot.with_locked({name: q for name, q in args.lock if name in robot.joint_names})
        robot = with_payload(robot.with_tip(args.tip) if args.tip in robot.frame_names else robot, args)
        robots[i] = robot.rigid() if args.rigid else robot

    result = diff(robots[0], robots[1], args.tolerance)
    (print_json if args.json else print)(result)
    return 0 if result.same else 1


def _require_in_one(kind: str, names: list[str], choices: list[tuple[str, ...]]) -> None:
    known = dict.fromkeys(name for group in choices for name in group)
    for name in names:
        if name not in known:
            raise unknown_name(kind, name, known)
