"""Write a robot as URDF or MJCF, with any edits.

The output's name gives the format: *.urdf, or *.xml or *.mjcf. A POSE is x,y,z or
x,y,z,roll,pitch,yaw. Edits apply in the order in which they are listed below, and the payload last.

example:
  armwright convert ur5e -o ur5e.xml
  armwright convert panda --tool 0,0,0.2 --payload 1.5 --mount 0,0,2,180deg,0,0 -o ceiling.urdf
"""

from __future__ import annotations

import argparse

import armwright as aw
from armwright.cli.output import show
from armwright.cli.robot_options import add_robot_arguments, add_srdf_option, read_robot, with_payload
from armwright.cli.values import pose


def configure(parser: argparse.ArgumentParser) -> None:
    add_robot_arguments(parser)
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the file to write")
    parser.add_argument("--format", choices=["urdf", "mjcf"], help="(default: from the output's name)")
    edits = parser.add_argument_group("edits")
    add = edits.add_argument
    add_srdf_option(edits)
    add("--attach", metavar="FILE", help="fix a gripper or other robot at the tip")
    add("--attach-pose", metavar="POSE", type=_pose, default=(0, 0, 0), help="the part's pose on the tip")
    add("--attach-prefix", metavar="TEXT", default="", help="a prefix for the attached part's names")
    add("--tool", metavar="POSE", type=_pose, help="add a new tip, 'tcp', at this pose in the tip's frame")
    add("--mount", metavar="POSE", type=_pose, help="the pose of the root link in the world")
    add("--order", metavar="JOINT,...", help="the order of the free joints")


def run(args: argparse.Namespace) -> int:
    robot = read_robot(args)
    if args.attach:
        robot = robot.with_attached(args.attach, pose=args.attach_pose, prefix=args.attach_prefix)
    if args.tool:
        robot = robot.with_tool(args.tool)
    if args.mount:
        robot = robot.with_base(args.mount)
    if args.order:
        robot = robot.with_joint_order(name.strip() for name in args.order.split(","))
    aw.save(with_payload(robot, args), args.output, args.format)
    data = {"output": args.output, "name": robot.name, "joints": robot.joint_names, "tip": robot.tip}
    show(args, data, f"Wrote {args.output}: {robot.name}, {robot.dof} free joints.")
    return 0


def _pose(text: str) -> aw.Transform:
    import numpy as np

    from armwright.spatial import rotation_rpy

    values = pose(text)
    return aw.Transform(rotation_rpy(*(values[3:] or (0.0, 0.0, 0.0))), np.array(values[:3]))
