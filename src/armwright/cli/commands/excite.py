"""Design a motion to log for `identify`.

It is a Fourier series that starts and ends at rest, and makes the base regressor well conditioned. It keeps
within a share of the position, velocity, acceleration and torque limits, and its links keep clear of each
other, of the mounting plane and of any obstacles. Move the arm to the printed start before running it.

examples:
  armwright excite panda -o excitation.csv
  armwright excite ur5e --start 0,-90deg,90deg,-90deg,-90deg,0 --share 0.3 --cycles 3 -o excitation.yaml
  armwright excite my_arm.urdf --limits joint_limits.yaml --scene cell.toml --seed 1 -o validation_motion.csv
"""

import argparse

import armwright as aw
from armwright.cli import motion_options as motion
from armwright.cli.output import show_report, write_page
from armwright.cli.robot_options import add_robot_arguments, load_robot
from armwright.cli.values import given, positions, seconds, share
from armwright.progress import progress_bar


def configure(parser: argparse.ArgumentParser) -> None:
    add_robot_arguments(parser)
    add = parser.add_argument_group("motion").add_argument
    add("--start", metavar="Q", type=positions, help="where it starts and ends (default: chosen)")
    add("--period", metavar="S", type=seconds, default=10.0, help="the Fourier series' period (10)")
    add("--harmonics", metavar="N", type=int, default=5, help="the number of harmonics (5)")
    add("--cycles", metavar="N", type=int, default=1, help="periods to run (1)")
    add("--seed", metavar="N", type=int, default=0, help="another seed gives a motion for validation")

    limits = motion.add_limit_options(parser, "velocity", "acceleration", "effort")
    motion.add_tool_speed_option(limits)
    add = limits.add_argument
    add("--share", type=share, default=0.5, help="how much of each range and limit to use (0.5)")
    motion.add_clearance_options(parser)
    motion.add_trajectory_outputs(parser)


def run(args: argparse.Namespace) -> int:
    robot = load_robot(args, planning=True)
    clearance = motion.clearance_of(args, robot)
    inputs = motion.sources_of(args, robot, clearance)
    motion.check_outputs(args, inputs)
    options = given(args, "start", "period", "harmonics", "cycles", "seed", "share")
    limits = given(args, "max_velocity", "max_acceleration", "max_effort", "max_tool_speed")
    with progress_bar("Designing") as show:
        found = aw.excite(robot, clearance=clearance, progress=show, **options, **limits)
    if args.output:
        aw.write_trajectory(args.output, robot, found.move, args.rate, effort=args.effort, **limits)
    report = found.report()
    return show_report(args, report, output=args.output, report=write_page(args, report, inputs))
