"""Fit an arm's links and drives to a log of positions and torques, or its servos to goals and positions.

A log is a text table (PlotJuggler's and ROS's topic echoes too), a ROS bag, or a NumPy, MATLAB or Parquet
file. A table has a time column, q1.. and tau1.., or columns named after the joints. Files that each hold one
quantity are joined. Joints that the log lacks, such as a gripper's, are locked. Filters, springs and the
shape of friction are chosen from the log. -o writes the model, with its uncertainty and a report beside it.
If the log looks wrong, or the fit is worse than the file, the exit code is 1 and only the report is written.

A log with goals (goal1..) and no torques, or the folder of a LeRobot data set, is fitted by simulation. It
gives each servo's gain, delay, voltage limit and friction.

examples:
  armwright identify robot.urdf train.csv --validate validation.csv -o identified.urdf
  armwright identify robot.urdf run1.mcap run2.mcap --couple "joint_6=1*joint_5" -o identified.urdf
  armwright identify robot.urdf motors.csv --rate 5000 --transmission 32,32,45 --torque-constant 0.4
  armwright identify robot.urdf q=angles.txt tau=loads.txt --rate 1000
  armwright identify identified.urdf loaded.csv --only payload
  armwright identify robot.urdf commanded.csv --correct gravity -o identified.urdf
  armwright identify so101.urdf my_data_set -o so101_fitted.xml
"""

import argparse
import os
import re
import warnings

import armwright as aw
from armwright.cli.output import check_page, show_report, write_page
from armwright.cli.robot_options import add_robot_arguments, load_robot
from armwright.cli.values import given, hertz, items, number, numbers, positions
from armwright.progress import progress_bar

_READING = 0.4  # its share of the time, for a long log


def configure(parser: argparse.ArgumentParser) -> None:
    add_robot_arguments(parser)
    parser.add_argument(
        "logs", nargs="+", metavar="log", type=_file, help="a run to fit, or WHAT=FILE for one quantity of it"
    )
    add = parser.add_argument_group("fit").add_argument
    add(
        "--validate",
        metavar="LOG",
        type=_file,
        action="append",
        help="another motion, on which to measure the error",
    )
    add("--only", choices=["payload", "friction"], action="append", help="fit only this; repeat it for both")
    add(
        "--method",
        choices=["consistent", "wls", "ols"],
        default="consistent",
        help="wls and ols are plain least squares on the base parameters, for comparison",
    )
    add("--cutoff", metavar="HZ", type=hertz, help="the position filter's cut-off (default: chosen)")
    add(
        "--correct",
        choices=["gravity", "tilt", "torque-scale"],
        action="append",
        help="add the weight that the torques lack; fit the base's tilt; fit the torque constants",
    )

    add = parser.add_argument_group("transmission").add_argument
    add(
        "--transmission",
        metavar="R",
        type=_rows,
        help="motor angles = R q: one ratio a joint, or the matrix, with ; between rows or all in one",
    )
    add(
        "--couple",
        metavar="JOINT=K*OTHER",
        type=_coupling,
        action="table",
        help="JOINT's motor turns with JOINT + K times OTHER",
    )
    add("--torque-constant", metavar="K,...", type=numbers, help="N m/A at the motor, for a log of currents")
    add("--zero", metavar="Q", type=positions, help="the joint positions where motor angles are 0")

    add = parser.add_argument_group("reading").add_argument
    add(
        "--column",
        dest="columns",
        metavar="WHAT=NAMES",
        type=_column,
        action="table",
        help="where time, run, q, qd, tau, q_motor, tau_motor, current, temperature, goal, gain or enabled "
        "is: names or numbers parted by commas, or a pattern with {n}, {n0} or {joint}",
    )
    add("--unit", dest="units", metavar="WHAT=UNIT", type=_setting, action="table", help="as q=deg, time=ms")
    add("--rate", metavar="HZ", type=hertz, help="rows a second, in place of a time column")
    add("--topic", help="the JointState topic (default: /joint_states, or those with the robot's joints)")
    add("--joints", metavar="NAME,...", type=items, help="the joints of the numbered columns, in order")
    add(
        "--calibration",
        metavar="JSON",
        help="a LeRobot follower's calibration (default: from the data)",
    )
    add("--episodes", metavar="N,A-B", type=_episodes, help="the episodes of a LeRobot data set to fit")
    add("--validate-episodes", metavar="N,A-B", type=_episodes, help="those on which to measure the error")

    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", metavar="FILE", help="the identified model: .urdf, or .xml for MJCF")
    add("--report", metavar="PAGE", help="the report (default: the output's name with .html)")
    add("--parameters", action="store_true", help="print every base parameter too")
    add("--force", action="store_true", help="write the model even if the log or the fit looks wrong")


def run(args: argparse.Namespace) -> int:
    from armwright.identification.fit import check_model_output
    from armwright.identification.reading import labelled_files

    robot = load_robot(args)
    logs = labelled_files([*args.logs, *(args.validate or [])])
    inputs = [*robot.description.sources, *(str(file) for _, file in logs)]
    inputs += [args.calibration] if args.calibration else []
    if args.output:
        check_model_output(args.output, args.method, inputs)
    check_page(args, inputs)
    options = given(
        args, "rate", "torque_constant", "zero", "topic", "columns", "units", "joints", "calibration"
    )
    couplings = [(joint, *term) for joint, terms in (args.couple or {}).items() for term in terms.items()]
    options |= {"transmission": args.transmission, "couplings": couplings}
    with progress_bar("Identifying") as show, warnings.catch_warnings():
        warnings.simplefilter("ignore", aw.ArmwrightWarning)  # they are printed below, with the fit's
        log = aw.read_log(
            args.logs, robot, episodes=args.episodes, progress=lambda share: show(_READING * share), **options
        )
        checked = args.validate or (args.logs if args.validate_episodes else None)
        validation = (
            aw.read_log(checked, robot, episodes=args.validate_episodes, **options) if checked else None
        )
        fit = aw.identify(
            robot,
            log,
            validation=validation,
            only=args.only,
            method=args.method,
            cutoff=args.cutoff,
            correct=args.correct,
            progress=lambda share: show(_READING + (0.9 - _READING) * share),
        )
        report = fit.report()
        report.data()  # the errors and deviations, while the bar is up

    page = write_page(args, report, inputs)
    if written := (args.output if report.ok or args.force else None):
        fit.save(written, force=True, inputs=inputs)
    more = report.base_parameter_tables() if args.parameters else []
    return show_report(args, report, more, output=written, report=page)


def _file(text: str) -> str | dict[str, str]:
    match = re.fullmatch(r"(time|qd?|tau|q_motor|tau_motor|current|goal)=(.+)", text)
    return {match[1]: match[2]} if match and not os.path.exists(text) else text


def _episodes(text: str) -> list[int]:
    spans = [re.fullmatch(r"(\d{1,6})(?:-(\d{1,6}))?", x) for x in items(text)]
    found = [range(int(x[1]), int(x[2] or x[1]) + 1) for x in spans if x]
    if len(found) < len(spans) or not all(found):
        raise argparse.ArgumentTypeError(f"expected numbers and ranges, as in 0-7,9, not {text!r}")
    return [number for span in found for number in span]


def _rows(text: str) -> list[float]:
    return numbers(re.sub(r"[\[\]]", "", text).strip("; ").replace(";", ","))


def _coupling(text: str) -> tuple[str, str, float]:
    if not (match := re.fullmatch(r"(.+?)=(?:([^*]+)\*)?(.+)", text)):
        raise argparse.ArgumentTypeError(f"expected JOINT=K*OTHER, as in joint_6=1*joint_5, not {text!r}")
    return match[1], match[3], number(match[2] or "1")


def _setting(text: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    if not value:
        raise argparse.ArgumentTypeError(f"expected WHAT=VALUE, not {text!r}")
    return key.strip().lower(), value


def _column(text: str) -> tuple[str, str | int | list[str | int]]:
    key, value = _setting(text)
    names: list[str | int] = [int(x) if x.isdecimal() else x for x in map(str.strip, value.split(","))]
    return key, names if len(names) > 1 else names[0]
