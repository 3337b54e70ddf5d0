"""Write a controller as plain C, as a ros2_control package, or as gains for ROS 2's stock controller.

  c     a C99 source, header and self-test. With --function or --move and no --controller, just those
  ros2  a colcon package, named after its folder, with a plugin that MoveIt can drive
  jtc   gains for joint_trajectory_controller, and each --move with feed-forward effort for Jazzy

In place of a robot, it takes the *.json that `armwright compare --save` wrote: that controller, with its
model, gains, timing and sensors. The law and each fault are simulated first, and what is unstable is refused.
A file that Armwright did not write, or that has been edited since, is never replaced.

examples:
  armwright export c choice.json -o out
  armwright export c panda -o out --holds-gravity --gain kp=400 --delay 1ms
  armwright export c ur5e -o out --holds-gravity --name ur --float --function pose,jacobian,gravity_torque
  armwright export ros2 my_arm.urdf -o ws/src/my_controller --controller my_law.py --limits joint_limits.yaml
  armwright export c panda -o out --holds-gravity --filter --scene cell.toml
  armwright export c ur5e -o out --velocity-ik --max-acceleration 5
  armwright export jtc ur5e -o config --move pick.csv
"""

from __future__ import annotations

import argparse
import re
from pathlib import Path
from typing import Any

import armwright as aw
from armwright.cli.motion_options import (
    CLEARANCE_OPTIONS,
    add_clearance_options,
    add_limit_options,
    asked_clearance,
    clearance_of,
)
from armwright.cli.output import Part, show
from armwright.cli.robot_options import add_robot_arguments, add_setting, load_robot
from armwright.cli.values import given, hertz, measure, measures, numbers, option_name, positions, seconds
from armwright.errors import InputError
from armwright.findings import messages

_PERIOD = 1e-3  # s
_GAIN = measures("rad/s or m/s", tables=1)  # a gain may be a position or a speed
_PER_JOINT = {
    "min_position": (positions, "in rad or m"),
    "max_position": (positions, "in rad or m"),
    "position_margin": (positions, "how far past a limit is still no fault (0.05 rad, 0.005 m)"),
    "max_error": (positions, "the following error that is a fault (0.2 rad, and more on a light joint)"),
    "max_jump": (positions, "of the reference in one step, beyond its speed (0.05 rad, 0.01 m)"),
    "max_mismatch": (positions, "of a position with the integral of its velocity (0.01 rad, 0.002 m)"),
    "max_residual": (
        numbers,
        "the external torque that is a fault at rest (from the arm's weight and limits)",
    ),
    "max_effort_rate": (numbers, "in N m/s or N/s (the driver's, if known)"),
    "fault_damping": (
        numbers,
        "in N m s/rad, for when the mass matrix is of no use (from the arm's inertia)",
    ),
}
_SENSING = ("delay", "encoder", "encoder_step", "position_noise", "velocity_noise")
_OF_THE_GUARD = ("max_velocity", "max_acceleration", "max_jerk", *_PER_JOINT, "max_dt", "max_missed")
_OF_THE_GUARD += ("model_error", "check")
_WRAPPERS = ("observer", "limiter", "filter")
_OF_A_LAW = ("controller", "gain", "bandwidth", *_WRAPPERS, "holds_gravity", "period", *_SENSING)
_OF_A_ROBOT = ("tip", "lock", "gravity", "payload", "arg", "package", "limits")
_NOT_FOR = {
    "c": ("rate",),
    "ros2": ("float", "function", "velocity_ik", "move", "rate"),
    "jtc": ("float", "function", "velocity_ik", "filter", *_OF_THE_GUARD, *_SENSING),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", choices=tuple(_NOT_FOR), help="what to write")
    add_robot_arguments(parser)
    parser.add_argument("-o", "--output", metavar="FOLDER", required=True, help="where to write it")
    parser.add_argument("--name", help="names the C files (ctl), the package, or the stock controller")

    add = parser.add_argument_group("controller").add_argument
    add(
        "--controller",
        metavar="NAME",
        help="a name as for compare, such as pid or adaptive, or your own as FILE.py or FILE.py:NAME "
        "(computed-torque; for jtc, pid; for fitted servos, shaped)",
    )
    add("--gain", metavar="NAME=X,...", type=_GAIN, action="table", help="one number, or one a joint")
    add("--bandwidth", metavar="W", type=measure("rad/s"), help="sets the default gains, in rad/s (15)")
    add(
        "--period",
        "--control-period",
        metavar="S",
        type=seconds,
        help="the control period (the driver's, or 0.001)",
    )
    add("--holds-gravity", action=argparse.BooleanOptionalAction, help="whether the arm adds g(q) by itself")
    add("--observer", action="store_true", default=None, help="estimate the external torque too")
    add("--limiter", action="store_true", default=None, help="keep the reference within the limits")
    add("--filter", action="store_true", default=None, help="keep the arm in its limits and collision-free")
    add_clearance_options(parser)

    group = parser.add_argument_group(
        "timing and sensors, which the gains, the trips and the check allow for"
    )
    for name in _SENSING:
        add_setting(group, name)
    group.add_argument("--check", action=argparse.BooleanOptionalAction, help="simulate before writing (yes)")

    add = add_limit_options(parser, "effort", "velocity", "acceleration", "jerk").add_argument
    for name, (parse, words) in _PER_JOINT.items():
        add(option_name(name), metavar="X,...", type=parse, help=words)
    add("--max-dt", metavar="S", type=seconds, help="a longer step aborts the motion (50 periods)")
    add("--max-missed", metavar="N", type=int, help="bad readings in a row that are ridden out (3)")
    add("--model-error", metavar="SHARE", type=measure("%"), help="how wrong the model may be (20%%)")

    add = parser.add_argument_group("contents").add_argument
    add("--float", action="store_true", default=None, help="single precision, for a microcontroller")
    add("--function", metavar="NAME,...", action="append", help="export methods too, such as pose")
    add("--velocity-ik", action="store_true", default=None, help="write velocity IK, and no controller")
    add("--move", metavar="FILE", action="append", help="a trajectory from `armwright plan`")
    add("--rate", metavar="HZ", type=hertz, help="a move's points a second, for jtc (1000)")


def run(args: argparse.Namespace) -> int:
    if misplaced := list(given(args, *_NOT_FOR[args.target])):
        raise InputError(f"{option_name(misplaced[0])} does not apply to `export {args.target}`.")
    if not (args.filter or args.velocity_ik) and (unused := list(given(args, *CLEARANCE_OPTIONS))):
        raise InputError(f"{option_name(unused[0])} is for --filter or --velocity-ik. Give one of them.")
    options = given(args, "name", "rate", "max_effort", "holds_gravity", *_OF_THE_GUARD)
    law: aw.Controller | None
    exported: object
    if args.velocity_ik:
        if misplaced := list(given(args, *_OF_A_LAW)):
            raise InputError(f"{option_name(misplaced[0])} is for a controller, and not for --velocity-ik.")
        robot, law = load_robot(args), None
        limits = {name: options.pop(f"max_{name}", None) for name in ("velocity", "acceleration")}
        exported = aw.VelocityIK(robot, **limits, clearance=asked_clearance(args, robot))
    elif args.robot.lower().endswith(".json"):
        if retyped := [x for x in given(args, *_OF_A_LAW, *_OF_A_ROBOT) if x not in options]:
            raise InputError(
                f"{args.robot} is exported as it was judged. Give {option_name(retyped[0])} to compare."
            )
        choice = aw.read_choice(args.robot)
        robot, law = choice.controller.robot, choice.controller
        exported = choice
    elif args.target == "c" and (args.function or args.move) and not given(args, *_OF_A_LAW):
        exported = robot = load_robot(args)
        law = None
    else:
        robot = load_robot(args)
        period = args.period or robot.description.driver.period
        exported = law = _law(args, robot, period)
        if args.target != "jtc":
            options |= given(args, "period") | _setup(args, period)
    if args.move:
        options["moves"] = _moves(args.move, robot)
    if args.function:
        options["functions"] = re.split(r"[,\s]+", ",".join(args.function).replace("-", "_").strip(", "))
    if args.float:
        options["precision"] = "float"
    done = getattr(aw, f"export_{args.target}")(exported, args.output, **options)

    kind, gains = (None, {}) if law is None else (type(law).__name__, law.gains)
    parts: list[Part] = list(messages(done.findings, "note"))  # the others were warnings
    if gains:
        width = max(value.size for value in gains.values())
        rows = [
            [name, *value.ravel().tolist(), *[""] * (width - value.size)] for name, value in gains.items()
        ]
        parts.append((f"{kind} for {robot.name}", ["gain", *map(str, range(width))], rows))
    parts += [f"Kept your edits to {path}" if path in done.kept else f"Wrote {path}" for path in done.files]
    data = {"robot": robot.name, "joints": robot.joint_names, "controller": kind, "gains": gains}
    data["findings"] = done.findings
    show(args, data | {"files": list(map(str, done.files)), "kept": list(map(str, done.kept))}, *parts)
    return 0


def _setup(args: argparse.Namespace, period: float | None) -> dict[str, aw.Setup]:
    if not (sensing := given(args, *_SENSING)):
        return {}
    return {
        "setup": aw.Setup(**sensing, control_period=period or _PERIOD, holds_gravity=bool(args.holds_gravity))
    }


def _law(args: argparse.Namespace, robot: aw.Robot, period: float | None) -> aw.Controller:
    from armwright.control.default_gains import tuning_period
    from armwright.studies.controller_files import chosen_controller

    if args.controller == "shaped" or (not args.controller and robot.model.drives.take_goals_only):
        return _shaped(args, robot, period)
    name = args.controller or ("pid" if args.target == "jtc" else "computed-torque")
    options = given(args, "bandwidth") | ({"gravity": False} if args.holds_gravity else {})
    if period or args.delay:
        options["period"] = tuning_period(period or _PERIOD, args.delay or 0.0)
    prefix = f"{name.lower().replace('-', '_')}."  # compare's spelling, as in pid.kp
    gains = {gain.removeprefix(prefix): values for gain, values in (args.gain or {}).items()}
    if len(gains) < len(args.gain or ()):
        raise InputError(f"--gain sets a gain twice: with and without {prefix!r} before it.")
    law = chosen_controller(robot, name, gains, options)
    law = aw.MomentumObserver(law) if args.observer else law
    law = aw.Limiter(law) if args.limiter else law
    return aw.SafetyFilter(law, clearance=clearance_of(args, robot)) if args.filter else law


def _shaped(args: argparse.Namespace, robot: aw.Robot, period: float | None) -> aw.Controller:
    from armwright.studies.controllers import shaped_goals

    if misplaced := list(given(args, "bandwidth", *_WRAPPERS)):
        raise InputError(f"{option_name(misplaced[0])} does not apply to shaped goals.")
    if period is None:
        raise InputError("Shaped goals allow for how often they are sent, so give --period, as in 1/30.")
    setup = aw.Setup(delay=args.delay or 0.0, holds_gravity=bool(args.holds_gravity))
    return shaped_goals(robot, setup, period, args.gain or {})


def _moves(paths: list[str], robot: aw.Robot) -> dict[str, Any]:
    """Each is named after its file."""
    named = {re.sub(r"[\W_]+", "_", Path(path).stem).strip("_"): path for path in paths}
    if len(named) < len(set(paths)):
        raise InputError("Each --move is named after its file, so the files need different names.")
    return {name: aw.read_trajectory(path, robot) for name, path in named.items()}
