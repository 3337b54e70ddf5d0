"""Train a network that proposes diverse inverse-kinematics solutions for a robot.

It needs the learn extra. `armwright ik --learned FILE` then uses the weights.

example:
  armwright learn panda -o panda.safetensors --steps 200
  armwright ik panda --learned panda.safetensors --position 0.4,0.1,0.3 --rpy 180deg,0,0
"""

import argparse
import math

from armwright.cli.output import print_json, print_table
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
    add("--steps", type=int, metavar="N", help="or for how many steps, which is repeatable")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="(default: 0)")


def run(args: argparse.Namespace) -> int:
    from armwright.learning import train_ik

    check_output(args.output, [args.robot])
    robot = load_robot(args)
    solver = train_ik(robot, minutes=args.minutes, steps=args.steps, seed=args.seed)
    solver.save(args.output)
    found = solver.accuracy()
    if args.json:
        print_json({"weights": args.output, "frame": solver.frame, "steps": solver.steps, **vars(found)})
        return 0
    rows = [
        ("position (mm)", 1e3 * found.mean_position_error, 1e3 * found.median_position_error),
        ("rotation (deg)", *map(math.degrees, (found.mean_rotation_error, found.median_rotation_error))),
    ]
    print_table(["error", "mean", "median"], rows, f"Raw proposals, after {solver.steps:,} steps")
    print(
        f"Polishing solves {found.solved:.1%} of random poses, and one proposal {found.solved_by_first:.1%}."
    )
    print(f"Wrote {args.output}.")
    return 0
