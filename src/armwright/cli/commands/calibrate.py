"""Fit an arm's geometry to measured points, poses or distances, or choose the poses to measure.

A table has one row a pose: the joints, as q1.. or by name, and then x,y,z (or x1,y1,z1,x2,.. for several
markers) with any qx,qy,qz,qw, or else distance. The instrument's frame and the markers' places are found too.
Compliance, gear harmonics and backlash are fitted where they predict left-out poses better. -o writes the
model, with a report beside it. If the fit looks wrong, the exit code is 1 and only the report is written.

examples:
  armwright calibrate ur5e --choose 50 --scene cell.toml -o poses.csv
  armwright calibrate robot.urdf tracker.csv --validate check.csv -o calibrated.urdf
  armwright calibrate robot.urdf tracker.csv --correct goals.csv --corrected to_send.csv
  armwright calibrate robot.urdf touches.csv --touches -o with_tcp.urdf
  armwright calibrate robot.urdf board_poses.csv --camera -o with_camera.urdf
"""

from __future__ import annotations

import argparse
import warnings
from pathlib import Path
from typing import Any

import armwright as aw
from armwright.cli import motion_options as motion
from armwright.cli.output import check_page, show, show_report, write_page
from armwright.cli.robot_options import add_robot_arguments, load_robot
from armwright.cli.values import angle, given, items, length, option_name, vector
from armwright.errors import InputError
from armwright.files import check_output

_POINT = vector("x,y,z", *["m"] * 3)
_FITTING = (
    "validate",
    "terms",
    "touches",
    "camera",
    "in_order",
    "correct",
    "corrected",
    "report",
    "parameters",
    "force",
)
_DESIGN = ("measures", "marker", "instrument", "facing", "noise", "seed")


def configure(parser: argparse.ArgumentParser) -> None:
    add_robot_arguments(parser)
    parser.add_argument("measurements", nargs="?", help="the table of joints and measurements")
    add = parser.add_argument_group("fit").add_argument
    add("--validate", metavar="CSV", help="other poses, on which to measure the error")
    add("--frame", help="the link that carries the markers (default: the tip)")
    add(
        "--terms",
        metavar="NAME,...",
        type=items,
        help="any of zeros, geometry, compliance, harmonics and backlash; or none (default: chosen)",
    )
    flag: dict[str, Any] = {"action": "store_const", "const": True}
    add("--touches", **flag, help="the rows are touches of one spot: find the tool's centre point")
    add("--camera", **flag, help="the poses are of a fixed target, as a camera on the arm sees it")
    add("--in-order", **flag, help="the arm went straight from row to row, which lets backlash be fitted")

    add = parser.add_argument_group("choosing poses").add_argument
    add("--choose", metavar="N", type=int, help="choose so many poses to measure, in place of a fit")
    add("--measures", choices=["points", "poses", "distances"], help="what the instrument gives (points)")
    add("--marker", metavar="X,Y,Z", type=_POINT, help="its rough place, in the frame that carries it")
    add("--instrument", metavar="X,Y,Z", type=_POINT, help="its rough place in the world")
    add("--facing", metavar="ANGLE", type=angle, help="the most that z may point away from the instrument")
    add("--noise", metavar="M", type=length, help="the deviation of a measured coordinate (0.05mm)")
    add("--seed", metavar="N", type=int, help="another seed gives other poses, as for validation")
    motion.add_clearance_options(parser)

    add = parser.add_argument_group("output").add_argument
    add(
        "-o", "--output", metavar="FILE", help="the model, as .urdf or .xml; with --choose, the poses as .csv"
    )
    add("--report", metavar="PAGE", help="the report (default: the output's name with .html)")
    add("--correct", metavar="CSV", help="joint goals for the calibrated model, in the order of travel")
    add("--corrected", metavar="CSV", help="where to write them, corrected for what a URDF cannot hold")
    add("--parameters", **flag, help="print every change too")
    add("--force", **flag, help="write the outputs even if the fit looks wrong")


def run(args: argparse.Namespace) -> int:
    choosing = args.choose is not None
    if choosing == bool(args.measurements):
        raise InputError("Give either a table of measurements, or --choose N for poses to measure.")
    for name in given(args, *(_FITTING if choosing else _DESIGN + motion.CLEARANCE_OPTIONS)):
        raise InputError(f"{option_name(name)} {'does not go' if choosing else 'only goes'} with --choose.")
    suffixes = (".csv",) if choosing else (".urdf", ".xml", ".mjcf")
    if args.output and Path(args.output).suffix.lower() not in suffixes:
        raise InputError(f"Will not write {args.output}: its name must end in {' or '.join(suffixes[:2])}.")
    return (_choose if choosing else _fit)(args, load_robot(args))


def _choose(args: argparse.Namespace, robot: aw.Robot) -> int:
    clearance = motion.clearance_of(args, robot)
    if args.output:
        check_output(args.output, motion.sources_of(args, robot, clearance))
    found = aw.calibration_poses(robot, args.choose, clearance=clearance, **given(args, "frame", *_DESIGN))
    verdict = (
        f"After these {len(found.q)} poses, expect an error of {1e3 * found.expected_error:.2g} mm, against "
        f"{1e3 * found.random_error:.2g} mm after random ones. Each pose is free; the moves between them "
        f"are not checked, so plan them with `armwright plan`. {found.checked}"
    )
    if args.output:
        found.to_csv(args.output)
    table = (
        "",
        ["pose", *robot.joint_names],
        [[i + 1, *(f"{x:.4f}" for x in q)] for i, q in enumerate(found.q)],
    )
    data = vars(found) | {"robot": robot.name, "joint_names": robot.joint_names, "output": args.output}
    show(args, data, verdict, f"Wrote {args.output}." if args.output else table)
    return 0


def _fit(args: argparse.Namespace, robot: aw.Robot) -> int:
    if bool(args.correct) != bool(args.corrected):
        raise InputError("--correct and --corrected go together.")
    inputs = [*robot.description.sources, *given(args, "measurements", "validate", "correct").values()]
    outputs = [*given(args, "output", "corrected").values(), *filter(None, [check_page(args, inputs)])]
    if len({check_output(path, inputs).resolve() for path in outputs}) < len(outputs):
        raise InputError("--corrected must be a file of its own.")
    goals = aw.read_waypoints(args.correct, robot) if args.correct else None
    if goals is not None and goals.tool:
        raise InputError(f"{args.correct} holds tool poses. Turn them into joint goals with `armwright ik`.")

    options = given(args, "frame", "touches", "camera", "in_order")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", aw.ArmwrightWarning)  # they are printed with the fit's
        data = aw.read_measurements(args.measurements, robot, **options)
        checks = aw.read_measurements(args.validate, robot, **options) if args.validate else None
        terms = [] if args.terms == ["none"] else args.terms
        fit = aw.calibrate(robot, data, validation=checks, frame=args.frame, terms=terms)

    report = fit.report()
    files = {"report": write_page(args, report, inputs), "output": None, "corrected": None}
    if report.ok or args.force:
        files |= given(args, "output", "corrected")
        if args.output:
            fit.save(args.output, force=True)
        if goals is not None:
            _write_corrected(args.corrected, fit, goals)
    code = show_report(args, report, [report.changes()] if args.parameters else [], **files)
    if args.corrected and not args.json:
        print(f"Wrote {args.corrected}." if files["corrected"] else f"{args.corrected} was not written.")
    return code


def _write_corrected(path: str, fit: aw.Calibration, goals: aw.Waypoints) -> None:
    import numpy as np

    from armwright.calibration.measurements import directions_along
    from armwright.tables.columns import joint_headers
    from armwright.tables.table import write_table

    names, q = joint_headers("q", fit.nominal.joint_names), np.asarray(goals.values)
    table = fit.correct(q, directions_along(q))
    if goals.times is not None:
        names, table = ["t", *names], np.column_stack([np.asarray(goals.times), table])
    write_table(path, names, table)
