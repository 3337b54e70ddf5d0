"""Print M, C, g, the energies, the Jacobian and the regressor as formulas.

Up to three joints, and arms like a SCARA, give closed forms. Others give a list of assignments.
The text is also Python.

example:
  armwright derive two_link --symbolic
  armwright derive scara --symbolic --regressor
  armwright derive ur5e --latex -o ur5e.tex
"""

import argparse

import armwright as aw
from armwright.cli.output import show
from armwright.cli.robot_options import add_robot_arguments, load_robot
from armwright.files import check_output, write_text


def configure(parser: argparse.ArgumentParser) -> None:
    add_robot_arguments(parser)
    parser.add_argument("--symbolic", action="store_true", help="lengths, masses and gravity are symbols too")
    parser.add_argument("--regressor", action="store_true", help="add Y, with Y p = M qdd + C qd + g")
    parser.add_argument("--latex", action="store_true", help="print LaTeX, for the package amsmath")
    parser.add_argument("--frame", help="the Jacobian's frame (default: the tip)")
    parser.add_argument("-o", "--output", metavar="FILE", help="write the formulas there")


def run(args: argparse.Namespace) -> int:
    robot = load_robot(args)
    if args.output:
        check_output(args.output, robot.description.sources)
    equations = aw.derive(robot, symbolic=args.symbolic, frame=args.frame, regressor=args.regressor)
    render = equations.latex if args.latex else equations.text
    if args.output:
        write_text(args.output, render(), robot.description.sources)
    if args.json:
        show(args, equations.strings(latex=args.latex))
    else:
        print(f"Wrote {args.output}.\n" if args.output else render(), end="")
    return 0
