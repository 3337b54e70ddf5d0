"""Print where a frame is and how it moves, for one state or a CSV of states.

terms for --show:
  pose, position, rpy, quat_xyzw, poses, jacobian, jacobian_derivative, velocity, acceleration,
  center_of_mass, center_of_mass_jacobian, manipulability, singularity_distance, wrench_torque,
  resolved_rate, pose_derivatives

example:
  armwright fk ur5e --q 0,-90deg,90deg,0,45deg,0
  armwright fk two_link --q 0,90deg --qd 1,0 --show velocity,jacobian_derivative
  armwright fk ur5e --states joints.csv -o poses.csv
"""

from __future__ import annotations

import argparse
import functools
from typing import TYPE_CHECKING, Any

from armwright.cli.robot_options import add_robot_arguments, load_robot
from armwright.cli.terms import TWIST, Term, add_state_arguments, add_term_arguments, show_terms, states_of
from armwright.cli.values import items, number, wrench
from armwright.errors import InputError
from armwright.units import quantity

if TYPE_CHECKING:
    from armwright.analysis.states import JointStates

_XYZ = ("x", "y", "z")
_RPY = ("roll", "pitch", "yaw")
_POSE = (("1", "2", "3", "4"),) * 2


def configure(parser: argparse.ArgumentParser) -> None:
    add_robot_arguments(parser)
    add_state_arguments(parser, "q", "qd", "qdd")
    add = parser.add_argument_group("frame").add_argument
    add("--frame", help="(default: the tip)")
    add("--link", help="give this moving link's own centre of mass, and its Jacobian")
    add("--relative-to", metavar="FRAME", help="give the pose in this frame (default: the world)")
    add("--axes", choices=["world", "local"], default="world", help="of twists and wrenches (default: world)")
    add("--task", default="pose", help="the directions that count: pose, position, orientation, or as x,y,rz")
    add("--wrench", metavar="FX,FY,FZ,TX,TY,TZ", type=wrench, help="find the torques that exert it")
    add("--twist", metavar="VX,...", type=items, help="find the joint velocities that give this twist")
    add("--damping", type=number, default=0.01, help="for --twist (default: 0.01)")
    add_term_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from armwright.mechanics.dexterity import task_rows

    robot = load_robot(args)
    frame = robot.tip if args.frame is None else robot.model.frame_name(args.frame)
    states = states_of(args, robot)
    if args.twist:
        units = ["m/s" if row < len(_XYZ) else "rad/s" for row in task_rows(args.task)]
        if (count := len(args.twist)) != len(units):
            raise InputError(
                f"--twist has {count} values, but --task {args.task} has {len(units)} directions."
            )
        args.twist = [quantity("--twist", text, si) for text, si in zip(args.twist, units, strict=True)]
    if args.states or args.output:
        default = [*(["pose"] if args.json and not args.output else []), "position", "quat_xyzw"]
    else:
        default = ["pose", "position", "rpy", "jacobian", "manipulability", "singularity_distance"]
    given = {
        "velocity": states.has("qd"),
        "acceleration": states.has("qdd"),
        "wrench_torque": args.wrench,
        "resolved_rate": args.twist,
        "center_of_mass": args.link,
        "center_of_mass_jacobian": args.link,
    }
    default += [name for name, value in given.items() if value]
    show_terms(args, states, _terms(args, states, frame), default, frame=frame, frames=robot.frame_names)
    return 0


def _terms(args: argparse.Namespace, s: JointStates, frame: str | None) -> dict[str, Term]:
    from armwright.spatial.poses import quaternions_of, rpy_angles_of

    robot, joints, q = s.robot, s.robot.joint_names, s["q"]
    at: dict[str, Any] = {"frame": frame, "axes": args.axes}
    task = at | {"task": args.task}
    seen, axes = f"{frame} in {args.relative_to or 'the world'}", f"{frame}, in {args.axes} axes"
    pose = functools.cache(lambda: robot.pose(q, frame, args.relative_to))

    def option(name: str) -> list[float]:
        if getattr(args, name) is None:
            raise InputError(f"A term that was asked for needs --{name}.")
        return getattr(args, name)

    return {
        "pose": Term(f"Pose of {seen}", _POSE, pose),
        "position": Term(f"Position of {seen} (m)", (_XYZ,), lambda: pose()[..., :3, 3], ""),
        "rpy": Term("Turns about fixed x, y and z (rad)", (_RPY,), lambda: rpy_angles_of(pose()), ""),
        "quat_xyzw": Term("Quaternion", (("qx", "qy", "qz", "qw"),), lambda: quaternions_of(pose()), ""),
        "poses": Term("Pose of every frame", (robot.frame_names, *_POSE), lambda: robot.poses(q)),
        "jacobian": Term(f"Jacobian of {axes}", (TWIST, joints), lambda: robot.jacobian(q, **at)),
        "jacobian_derivative": Term(
            "dJ/dt", (TWIST, joints), lambda: robot.jacobian_derivative(q, s["qd"], **at)
        ),
        "velocity": Term(
            f"Velocity of {axes} (m/s, rad/s)", (TWIST,), lambda: robot.velocity(q, s["qd"], **at), ""
        ),
        "acceleration": Term(
            f"Acceleration of {axes} (m/s², rad/s²)",
            (("ax", "ay", "az", "alphax", "alphay", "alphaz"),),
            lambda: robot.acceleration(q, s["qd"], s["qdd"], **at),
            "",
        ),
        "center_of_mass": Term(
            f"Centre of mass of {args.link or 'the moving links'} (m)",
            (_XYZ,),
            lambda: robot.center_of_mass(q, link=args.link),
        ),
        "center_of_mass_jacobian": Term(
            "Jacobian of the centre of mass",
            (_XYZ, joints),
            lambda: robot.center_of_mass_jacobian(q, link=args.link),
        ),
        "manipulability": Term("Manipulability", (), lambda: robot.manipulability(q, **task)),
        "singularity_distance": Term(
            "Least singular value", (), lambda: robot.singularity_distance(q, **task)
        ),
        "wrench_torque": Term(
            "Torques that exert the wrench (N m or N)",
            (joints,),
            lambda: robot.wrench_torque(q, option("wrench"), **at),
        ),
        "resolved_rate": Term(
            "Joint velocities for the twist (rad/s or m/s)",
            (joints,),
            lambda: robot.resolved_rate(q, option("twist"), damping=args.damping, **task),
        ),
        "pose_derivatives": Term(
            "∂pose/∂q", (*_POSE, joints), lambda: robot.pose_derivatives(q, frame, args.relative_to)
        ),
    }
