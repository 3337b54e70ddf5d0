"""The arguments of commands that limit a motion, check its clearance and write it."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

import armwright as aw
from armwright.cli.output import check_page
from armwright.cli.robot_options import add_srdf_option
from armwright.cli.values import (
    accelerations,
    efforts,
    given,
    hertz,
    length,
    measure,
    measures,
    vector,
    velocities,
)

_CORNERS = vector("two opposite corners, six numbers", *["m"] * 6)
_SCENE_HELP = "obstacles: TOML, URDF, SDF, MJCF, MoveIt's .scene, a mesh or a point cloud; repeatable"
CLEARANCE_OPTIONS = "scene", "keep_clear", "payload_shape", "srdf", "radius", "floor", "box", "cell"
_LIMITS = {
    "velocity": (velocities, "rad/s or m/s"),
    "acceleration": (accelerations, "rad/s² or m/s²"),
    "jerk": (measures("rad/s3 or m/s3"), "rad/s³ or m/s³"),
    "effort": (efforts, "N m or N"),
}


def add_limit_options(parser: argparse.ArgumentParser, *names: str) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("limits, each one number or one a joint")
    group.add_argument("--limits", metavar="YAML", help="a MoveIt joint_limits.yaml")
    for name in names:
        parse, unit = _LIMITS[name]
        group.add_argument(f"--max-{name}", metavar="X,...", type=parse, help=f"in {unit}")
    return group


def add_tool_speed_option(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--max-tool-speed", metavar="M/S", type=measure("m/s"), help="a cap on the tip's speed"
    )


def add_clearance_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("clearance")
    add = group.add_argument
    add("--scene", metavar="FILE", action="append", help=_SCENE_HELP)
    add("--keep-clear", metavar="M", type=length, help="the margin to keep from obstacles, such as 10mm (0)")
    add("--payload-shape", metavar="FILE", help="the load's shape: a scene or mesh in the tip's frame")
    add_srdf_option(group)
    add("--radius", metavar="M", type=length, help="the radius of links that have no shapes (by size)")
    add("--floor", metavar="Z", type=_height, help="the mounting plane's height, or none (0)")
    box = "X,Y,Z,X,Y,Z"
    add("--box", metavar=box, type=_CORNERS, action="append", help="an obstacle's corners; repeatable")
    add("--cell", metavar=box, type=_CORNERS, help="opposite corners of a space to stay inside")
    return group


def clearance_of(args: argparse.Namespace, robot: aw.Robot) -> aw.Clearance:
    options = given(args, "radius", "floor", "box", "cell")
    if args.floor == "none":
        options["floor"] = None
    if args.scene:
        first, *others = (aw.read_scene(path, robot, packages=args.package) for path in args.scene)
        options["scene"] = sum(others, first)
    return aw.Clearance(robot, margin=args.keep_clear or 0.0, **options)


def asked_clearance(args: argparse.Namespace, robot: aw.Robot) -> aw.Clearance | None:
    """None unless one of its options is given."""
    return clearance_of(args, robot) if given(args, *CLEARANCE_OPTIONS) else None


def sources_of(args: argparse.Namespace, robot: aw.Robot, clearance: aw.Clearance | None) -> list[str]:
    """The files that no output may overwrite."""
    scene = () if clearance is None or clearance.scene is None else clearance.scene.sources
    return [*robot.description.sources, *scene, *filter(None, [args.payload_shape])]


def add_trajectory_outputs(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("output")
    add = group.add_argument
    add("-o", "--output", metavar="FILE", help="the trajectory: .csv, or .yaml for a JointTrajectory")
    add("--rate", metavar="HZ", type=hertz, default=1000.0, help="rows a second (1000)")
    add("--effort", action="store_true", help="put torques in the YAML too, which ROS 2 Humble rejects")
    add("--report", metavar="PAGE", help="the charts (default: the output's name with .html)")
    return group


def check_outputs(args: argparse.Namespace, inputs: Sequence[str]) -> None:
    """That the trajectory and its report can be written."""
    from armwright.trajectory.exchange import check_trajectory_output

    if args.output:
        check_trajectory_output(args.output, inputs)
    check_page(args, inputs)


def _height(text: str) -> float | str:
    return "none" if text.casefold() == "none" else length(text)
