"""Compare PID with gravity compensation against computed torque on an arm.

Simulates both along a slow and a fast move, prints errors and torques per joint, and writes a page of
charts. With no robot, it runs a published experiment on a planar two-link arm.

examples:
  armwright compare
  armwright compare panda
  armwright compare my_arm.urdf --goal 0,-45deg,30deg,0,1,0 --duration 1.5 -o my_arm.html
"""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from armwright.cli.output import print_json, print_table, progress
from armwright.cli.robot_options import add_robot_arguments, load_robot
from armwright.cli.values import number, numbers
from armwright.errors import InputError
from armwright.files import check_output, write_text

if TYPE_CHECKING:
    from armwright.studies import Comparison


def configure(parser: argparse.ArgumentParser) -> None:
    add_robot_arguments(parser, optional=True)
    parser.add_argument("--start", type=numbers, metavar="Q", help="where the move starts")
    parser.add_argument("--goal", type=numbers, metavar="Q", help="where the move ends")
    parser.add_argument("--duration", type=number, metavar="S", help="run one move, of this many seconds")
    parser.add_argument("--bandwidth", type=number, metavar="W", help="of both controllers, in rad/s (15)")
    parser.add_argument("--dt", type=number, metavar="S", help="the control period and time step (0.001)")
    parser.add_argument(
        "-o", "--output", default="armwright-compare.html", metavar="PAGE", help="(%(default)s)"
    )


def run(args: argparse.Namespace) -> int:
    from armwright.report import comparison as report

    inputs = [args.robot] if args.robot else []
    check_output(args.output, inputs)
    comparison = _compare(args)
    write_text(args.output, report.comparison_page(comparison, args.command_line), inputs)

    if args.json:
        print_json(_as_json(comparison) | {"report": args.output})
        return 0
    tables = [report.move_table(comparison, move) for move in comparison.moves]
    for title, headers, rows in tables + report.degradation_tables(comparison):
        print_table(headers, rows, title)
    notes = [*report.saturation_notes(comparison), *report.limit_summary(comparison)]
    print(report.verdict(comparison), *notes, f"Charts: {args.output}", sep="\n")
    return 0


def _compare(args: argparse.Namespace) -> Comparison:
    from armwright.studies.comparison import compare, default_controllers, published_comparison
    from armwright.studies.moves import default_moves

    if args.robot is None:
        bare = argparse.ArgumentParser()
        configure(bare)
        given = [name for name, value in vars(bare.parse_args([])).items() if getattr(args, name) != value]
        if given := [name for name in given if name != "output"]:
            raise InputError(
                f"--{given[0]} needs a robot, as the published experiment is fixed. Try two_link."
            )
        return published_comparison()

    robot = load_robot(args)
    step = {} if args.dt is None else {"dt": args.dt}
    bandwidth = {} if args.bandwidth is None else {"bandwidth": args.bandwidth}
    controllers = default_controllers(robot, **bandwidth, **step)
    moves = default_moves(robot, args.start, args.goal, args.duration)
    with progress("Simulating") as advance:
        return compare(robot, controllers, moves, **step, progress=advance)


def _as_json(comparison: Comparison) -> dict[str, Any]:
    def figures(move: str, controller: str) -> dict[str, Any]:
        run = comparison.runs[move][controller]
        names = ("rms_error", "peak_error", "peak_torque", "saturation")
        return {name: getattr(run, name) for name in names} | {"lead": comparison.lead(move, controller)}

    return {
        "robot": comparison.plant.name,
        "joints": comparison.plant.joint_names,
        "units": ["m" if sliding else "rad" for sliding in comparison.plant.model.prismatic],
        "moving": comparison.moving,
        "dt": comparison.dt,
        "gains": {name: law.gains for name, law in comparison.controllers.items()},
        "moves": {
            name: {
                "duration": move.duration,
                "start": move(0.0).q,
                "goal": move(move.duration).q,
                "controllers": {
                    controller: figures(name, controller) for controller in comparison.controllers
                },
            }
            for name, move in comparison.moves.items()
        },
        "degradation": {name: comparison.degradation(name) for name in comparison.controllers},
    }
