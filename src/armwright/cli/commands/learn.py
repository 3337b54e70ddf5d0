"""Train a network that proposes diverse inverse-kinematics solutions for a robot.

It needs the learn extra. `armwright ik --learned FILE` then uses the weights.

example:
  armwright learn panda -o panda.safetensors --steps 200
  armwright ik panda --learned panda.safetensors --position 0.4,0.1,0.3 --rpy 180deg,0,0
"""

import argparse
import math

import armwright as aw
from armwright.cli.output import show
from armwright.cli.robot_options import add_robot_arguments, load_robot
from armwright.cli.values import number
from armwright.files import check_output


def configure(parser: argparse.ArgumentParser) -> None:
    add_robot_arguments(parser)
    parser.add_argument(
        "-o", "--output", required=True, metavar="SAFETENSORS", help="the file for the weights"
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--minutes", type=number, help="how long to train (default: 5)")
    add("--steps", type=int, metavar="N", help="train for so many steps instead, which is repeatable")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="(default: 0)")


def run(args: argparse.Namespace) -> int:
    robot = load_robot(args)
    check_output(args.output, robot.description.sources)
    solver = aw.train_ik(robot, minutes=args.minutes, steps=args.steps, seed=args.seed)
    solver.save(args.output)
    found = solver.accuracy()
    rows = [
        ("position (mm)", 1e3 * found.mean_position_error, 1e3 * found.median_position_error),
        ("rotation (deg)", *map(math.degrees, (found.mean_rotation_error, found.median_rotation_error))),
    ]
    show(
        args,
        {"weights": args.output, "frame": solver.frame, "steps": solver.steps, **vars(found)},
        (f"Raw proposals, after {solver.steps:,} steps", ["error", "mean", "median"], rows),
        f"Polishing solves {found.solved:.1%} of random poses, and one proposal {found.solved_by_first:.1%}.",
        f"Wrote {args.output}.",
    )
    return 0
