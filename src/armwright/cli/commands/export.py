"""Write a controller as plain C, as a ros2_control package, or as gains for ROS 2's stock controller.

  c     a C99 source, header and self-test. With --function or --move and no --controller, just those
  ros2  a colcon package, named after its folder, with a plugin that MoveIt can drive
  jtc   gains for joint_trajectory_controller, and each --move with feed-forward effort for Jazzy

A file that Armwright did not write, or that has been edited since, is never replaced.

examples:
  armwright export c panda -o out --gain kp=400
  armwright export c ur5e -o out --name ur --float --function pose,jacobian,gravity_torque
  armwright export ros2 my_arm.urdf -o ws/src/my_controller --controller my_law.py --limits joint_limits.yaml
  armwright export jtc ur5e -o config --move pick.csv
"""

from __future__ import annotations

import argparse
import re
from pathlib import Path
from typing import Any

import armwright as aw
from armwright.cli.motion_options import add_limit_options
from armwright.cli.output import Part, show
from armwright.cli.robot_options import add_robot_arguments, load_robot
from armwright.cli.values import given, hertz, measure, measures, numbers, option_name, positions, seconds
from armwright.errors import InputError

_GAIN = measures("rad/s or m/s", tables=1)  # a gain may be a position or a speed
_PER_JOINT = {
    "min_position": (positions, "in rad or m"),
    "max_position": (positions, "in rad or m"),
    "position_margin": (positions, "how far past a limit is still no fault (0.05 rad, 0.005 m)"),
    "max_error": (positions, "the tracking error that is a fault (none)"),
    "fault_damping": (numbers, "of the safe torque, in N m s/rad (from the arm's inertia)"),
}
_SAFETY = ("max_effort", "max_velocity", *_PER_JOINT, "max_dt", "holds_gravity", "period")
_OF_A_LAW = ("controller", "gain", "bandwidth", "observer", "limiter", "holds_gravity", "period")
_NOT_FOR = {
    "c": ("rate",),
    "ros2": ("float", "function", "move", "rate"),
    "jtc": ("float", "function", "max_dt", "max_velocity", *_PER_JOINT),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", choices=tuple(_NOT_FOR), help="what to write")
    add_robot_arguments(parser)
    parser.add_argument("-o", "--output", metavar="FOLDER", required=True, help="where to write it")
    parser.add_argument("--name", help="of the C files (ctl), the package, or the stock controller")

    add = parser.add_argument_group("controller").add_argument
    add(
        "--controller",
        metavar="NAME",
        help="a name as for compare, such as pid or adaptive, or your own as FILE.py or FILE.py:NAME "
        "(computed-torque; for jtc, pid)",
    )
    add("--gain", metavar="NAME=X,...", type=_GAIN, action="table", help="one number, or one a joint")
    add("--bandwidth", metavar="W", type=measure("rad/s"), help="of the gains left out, in rad/s (15)")
    add("--period", "--control-period", metavar="S", type=seconds, help="of the control loop (0.001)")
    add("--holds-gravity", action="store_true", default=None, help="the arm adds g(q) by itself")
    add("--observer", action="store_true", default=None, help="estimate the external torque too")
    add("--limiter", action="store_true", default=None, help="keep the reference within the limits")

    add = add_limit_options(parser, "effort", "velocity").add_argument
    for name, (parse, words) in _PER_JOINT.items():
        add(option_name(name), metavar="X,...", type=parse, help=words)
    add("--max-dt", metavar="S", type=seconds, help="the longest step that is no fault (50 periods)")

    add = parser.add_argument_group("contents").add_argument
    add("--float", action="store_true", default=None, help="single precision, for a microcontroller")
    add("--function", metavar="NAME,...", action="append", help="the robot's, such as pose or mass_matrix")
    add("--move", metavar="FILE", action="append", help="a trajectory from `armwright plan`")
    add("--rate", metavar="HZ", type=hertz, help="of a move's points, for jtc (1000)")


def run(args: argparse.Namespace) -> int:
    if misplaced := list(given(args, *_NOT_FOR[args.target])):
        raise InputError(f"{option_name(misplaced[0])} does not apply to `export {args.target}`.")
    robot = load_robot(args)
    alone = args.target == "c" and (args.function or args.move) and not given(args, *_OF_A_LAW)
    law: Any = robot if alone else _law(args, robot)

    options = given(args, "name", "rate", *(["max_effort"] if args.target == "jtc" else _SAFETY))
    if args.move:
        options["moves"] = _moves(args.move, robot)
    if args.function:
        options["functions"] = re.split(r"[,\s]+", ",".join(args.function).replace("-", "_").strip(", "))
    if args.float:
        options["precision"] = "float"
    done = getattr(aw, f"export_{args.target}")(law, args.output, **options)

    kind, gains = (None, {}) if alone else (type(law).__name__, law.gains)
    parts: list[Part] = []
    if gains:
        width = max(value.size for value in gains.values())
        rows = [[name, *value.tolist(), *[""] * (width - value.size)] for name, value in gains.items()]
        parts.append((f"{kind} for {robot.name}", ["gain", *map(str, range(width))], rows))
    parts += [f"Kept your edits to {path}" if path in done.kept else f"Wrote {path}" for path in done.files]
    data = {"robot": robot.name, "joints": robot.joint_names, "controller": kind, "gains": gains}
    show(args, data | {"files": list(map(str, done.files)), "kept": list(map(str, done.kept))}, *parts)
    return 0


def _law(args: argparse.Namespace, robot: aw.Robot) -> aw.Controller:
    from armwright.cli.controller_choice import chosen_controller

    name = args.controller or ("pid" if args.target == "jtc" else "computed-torque")
    options = given(args, "bandwidth", "period") | ({"gravity": False} if args.holds_gravity else {})
    prefix = f"{name.lower().replace('-', '_')}."  # compare's spelling, as in pid.kp
    gains = {gain.removeprefix(prefix): values for gain, values in (args.gain or {}).items()}
    if len(gains) < len(args.gain or ()):
        raise InputError(f"--gain sets a gain twice: with and without {prefix!r} before it.")
    law = chosen_controller(robot, name, gains, options)
    law = aw.MomentumObserver(law) if args.observer else law
    return aw.Limiter(law) if args.limiter else law


def _moves(paths: list[str], robot: aw.Robot) -> dict[str, Any]:
    """Each is named after its file."""
    named = {re.sub(r"[\W_]+", "_", Path(path).stem).strip("_"): path for path in paths}
    if len(named) < len(set(paths)):
        raise InputError("Each --move is named after its file, so the files need different names.")
    return {name: aw.read_trajectory(path, robot) for name, path in named.items()}
