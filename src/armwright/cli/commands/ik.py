"""Find the joint positions that put the tip on a target.

A CSV of targets has the columns x,y,z, and for an orientation roll,pitch,yaw or qx,qy,qz,qw or
axis_x,axis_y,axis_z. The exit code is 1 if a target is not met. With --scene or another option of
clearance, only a solution that touches nothing counts.

example:
  armwright ik panda --position 0.4,0.1,0.3 --rpy 180deg,0,0
  armwright ik ur5e --position 0.4,0.1,0.3 --rpy 180deg,0,0 --all --scene cell.toml
  armwright ik panda --position 0.4,0.1,0.3 --rpy 180deg,0,0 --all --elbow 20deg
  armwright ik ur5e --targets seam.csv --path -o joints.csv
"""

from __future__ import annotations

import argparse
import functools
import inspect
import math
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import armwright as aw
from armwright.cli import motion_options as motion
from armwright.cli.output import Part, show
from armwright.cli.robot_options import add_robot_arguments, load_robot
from armwright.cli.values import angle, length, numbers, option_name, position, positions, vector
from armwright.errors import InputError
from armwright.files import check_output

if TYPE_CHECKING:
    from armwright.ik.targets import Targets
    from armwright.learning.solver import LearnedIK
    from armwright.values import Array

_NOT_MET = 1
_ROWS_SHOWN = 20
_POINT, _ANGLES, _DIRECTION = (vector("3 numbers", *[unit] * 3) for unit in ("m", "rad", ""))
_QUATERNION = vector("4 numbers", *[""] * 4)


def configure(parser: argparse.ArgumentParser) -> None:
    add_robot_arguments(parser)
    target = parser.add_argument_group("target")
    add = target.add_mutually_exclusive_group(required=True).add_argument
    add("--position", metavar="X,Y,Z", type=_POINT, help="in m and world axes")
    add("--targets", metavar="CSV", help="one target a row")
    add = target.add_mutually_exclusive_group().add_argument
    add("--rpy", metavar="R,P,Y", type=_ANGLES, help="the orientation, as in URDF (default: free)")
    add("--quat-xyzw", metavar="X,Y,Z,W", type=_QUATERNION, help="the orientation, as a quaternion")
    add("--axis", metavar="X,Y,Z", type=_DIRECTION, help="where the tool's axis must point")
    add = target.add_argument
    add("--tool-axis", metavar="X,Y,Z", type=_DIRECTION, help="that axis, in the tip's frame (default: z)")
    add("--weights", metavar="X,Y,Z,RX,RY,RZ", type=numbers, help="of the errors; 0 frees a coordinate")
    add("--tolerance", metavar="M", type=length, help="(default: 1e-6)")
    add("--rotation-tolerance", metavar="RAD", type=angle, help="(default: the same number)")

    solving = parser.add_argument_group("solving")
    add = solving.add_mutually_exclusive_group().add_argument
    add("--all", action="store_true", help="list every branch")
    add("--path", action="store_true", help="join the targets by a continuous joint path")
    add("--learned", metavar="FILE", help="polish the proposals of weights from `armwright learn`")
    add = solving.add_argument
    add("--q0", "--start", metavar="Q,...", type=positions, help="the start (default: mid-range)")
    add("--hold", action="append", metavar="JOINT", help="with --all: keep a spare joint at its --q0")
    add("--elbow", metavar="RAD", type=angle, help="with --all: the elbow angle of a seven-joint arm")
    add("--max-step", metavar="RAD", type=position, help="the most a joint moves between rows (0.25)")
    add("--max-first-step", metavar="RAD", type=position, help="and from --q0 to the first row (the same)")
    add("--posture", metavar="Q,...", type=positions, help="for spare joints to stay near")
    add("--avoid", action="append", choices=["limits", "singularities"], help="with spare joints")
    add("--method", choices=["dls", "newton", "pinv", "transpose"], help="(default: dls)")
    add("--restarts", metavar="N", type=int, help="the most starts to try after the first")
    add("--iterations", metavar="N", type=int, help="the most steps from one start")
    add("--seed", metavar="N", type=int, help="chooses the restarts (default: 0)")
    motion.add_clearance_options(parser)
    parser.add_argument("-o", "--output", metavar="CSV", help="write the joint positions")


def run(args: argparse.Namespace) -> int:
    from armwright.ik.targets import make_target, read_targets

    if args.targets and (args.all or args.rpy or args.quat_xyzw):
        raise InputError("--all, --rpy and --quat-xyzw go with --position, and not with --targets.")
    if args.path and not args.targets:
        raise InputError("--path needs --targets, a CSV of the poses to pass through.")
    robot = load_robot(args)
    args.clearance = motion.asked_clearance(args, robot)
    if args.output:
        check_output(args.output, _inputs(args, robot))
    if not args.targets:
        solve = _proposals if args.learned else _branches if args.all else _one
        return solve(args, robot, make_target(args.position, args.rpy, args.quat_xyzw))
    targets = read_targets(args.targets)
    if targets.axis is not None:
        if args.axis:
            raise InputError(f"{args.targets} has axis columns, so leave out --axis.")
        args.axis = targets.axis
    return (_path if args.path else _many)(args, robot, targets)


def _keywords(args: argparse.Namespace, solver: Callable[..., object]) -> dict[str, Any]:
    """The options that are some solver's keywords. One that this solver lacks is an error."""
    known = {
        key for x in (aw.solve_ik, aw.ik_branches, aw.ik_path) for key in inspect.signature(x).parameters
    }
    given = {key: x for key, x in vars(args).items() if key in known and key != "robot" and x is not None}
    if unused := sorted(given.keys() - inspect.signature(solver).parameters):
        mode = next((f"--{key}" for key in ("all", "path", "learned") if getattr(args, key)), "one solution")
        option = "A check of clearance" if unused[0] == "clearance" else option_name(unused[0])
        raise InputError(f"{option} does not go with {mode}.")
    return given


def _one(args: argparse.Namespace, robot: aw.Robot, target: Array) -> int:
    result = aw.solve_ik(robot, target, **_keywords(args, aw.solve_ik))
    if result.success:
        _write(args, robot, result.q[None])
    rows = [
        (name, f"{q:.7f}", "m" if slides else "rad", "" if slides else f"{math.degrees(q):.2f}")
        for name, q, slides in zip(robot.joint_names, result.q, robot.model.prismatic, strict=True)
    ]
    title = "Solution" if result.success else f"Not solved. {result.reason}\nThe closest configuration"
    error = f"Error: {result.position_error:.3g} m, {result.rotation_error:.3g} rad"
    table = title, ["joint", "position", "unit", "degrees"], rows
    show(args, _data(args, robot, result), table, error, *_checked(args))
    return 0 if result.success else _NOT_MET


def _branches(args: argparse.Namespace, robot: aw.Robot, target: Array) -> int:
    options = _keywords(args, aw.ik_branches)
    found = aw.ik_branches(robot, target, **options)
    q, reason = found.q[found.valid], ""
    if not found:
        fixed = [option_name(key) for key in ("hold", "elbow") if options.pop(key, None) is not None]
        reason = aw.solve_ik(robot, target, **options).reason
        reason = reason or f"The target is within reach{''.join(f', but not with that {x}' for x in fixed)}."
    how = "and there are no others" if found.complete else "and there may be more"
    title = f"Solutions within limits{' and free' if args.clearance else ''}: {len(q)}, {how}"
    collisions = [words for words in found.collisions if words]
    lines = [f"Left out, as {words}." for words in collisions if len(q)]
    data = {"complete": found.complete, "reason": reason, "collisions": collisions}
    return _list(args, robot, q, "branch", title, *lines, **data)


def _proposals(args: argparse.Namespace, robot: aw.Robot, target: Array) -> int:
    solver = _learned(args, robot)
    options = _keywords(args, solver.solutions)
    found = solver.solutions(target, **options)
    q = found.q[found.success]
    reason = "" if len(q) else solver.solve(target, **options).reason
    return _list(args, robot, q, "proposal", f"Solved {len(q)} of {len(found.q)} proposals", reason=reason)


def _list(
    args: argparse.Namespace, robot: aw.Robot, q: Array, heading: str, title: str, *lines: str, **data: object
) -> int:
    """Several solutions of one target, or the `reason` for none."""
    if len(q):
        _write(args, robot, q)
    part = (
        _table(robot, heading, range(1, len(q) + 1), q, title) if len(q) else f"No solution. {data['reason']}"
    )
    show(args, {"joints": robot.joint_names, "q": q, **data}, part, *lines, *_checked(args))
    return 0 if len(q) else _NOT_MET


def _learned(args: argparse.Namespace, robot: aw.Robot) -> LearnedIK:
    solver = aw.load_ik(args.learned, robot)
    if solver.frame != robot.tip:
        raise InputError(f"{args.learned} was trained for the frame {solver.frame!r}. Name it with --tip.")
    return solver


def _many(args: argparse.Namespace, robot: aw.Robot, targets: Targets) -> int:
    solve = _learned(args, robot).solve if args.learned else functools.partial(aw.solve_ik, robot)
    result = solve(targets.values, **_keywords(args, solve))
    extra = {name: getattr(result, name) for name in ("success", "position_error", "rotation_error")}
    _write(args, robot, result.q, t=targets.t, **extra)
    solved, parts = result.success, []
    if solved.any() and not args.output:
        parts.append(_table(robot, "line", targets.lines[solved], result.q[solved], "Solutions"))
    if not solved.all():
        columns = (targets.lines, result.position_error, result.rotation_error, result.reason)
        rows = [[column[i] for column in columns] for i in (~solved).nonzero()[0][:_ROWS_SHOWN]]
        parts.append(("Not solved", ["line", "error (m)", "error (rad)", "reason"], rows))
    count = f"Solved {solved.sum()} of {len(solved)} targets.{_wrote(args)}"
    show(args, _data(args, robot, result), *parts, count, *_checked(args))
    return 0 if solved.all() else _NOT_MET


def _path(args: argparse.Namespace, robot: aw.Robot, targets: Targets) -> int:
    try:
        q = aw.ik_path(robot, targets.values, **_keywords(args, aw.ik_path))
    except aw.PathError as error:
        line = targets.lines[error.index]
        if args.json:
            fields = {name: getattr(error, name) for name in ("index", "cause", "joint", "reason")}
            show(args, {"success": False, "line": line, **fields})
        else:
            print(f"The path fails at {args.targets}, line {line}. {error.reason}", file=sys.stderr)
        return _NOT_MET
    _write(args, robot, q, t=targets.t)
    table = [] if args.output else [_table(robot, "line", targets.lines, q, "Joint path")]
    data = {"joints": robot.joint_names, "q": q, "success": True}
    show(args, data, *table, f"Followed all {len(q)} targets.{_wrote(args)}")
    return 0


def _checked(args: argparse.Namespace) -> list[str]:
    return [args.clearance.geometry] if args.clearance else []


def _data(args: argparse.Namespace, robot: aw.Robot, result: aw.IKResult) -> dict[str, Any]:
    names = ("q", "success", "position_error", "rotation_error", "reason")
    checked = {"geometry": args.clearance.geometry} if args.clearance else {}
    return {"joints": robot.joint_names, **{name: getattr(result, name) for name in names}, **checked}


def _table(robot: aw.Robot, heading: str, labels: Iterable[int], q: Array, title: str) -> Part:
    rows = [(label, *(f"{x:.7f}" for x in row)) for label, row in zip(labels, q[:_ROWS_SHOWN], strict=False)]
    cut = f" (the first {_ROWS_SHOWN}; -o and --json give all)" if len(q) > _ROWS_SHOWN else ""
    return title + cut, [heading, *robot.joint_names], rows


def _write(
    args: argparse.Namespace, robot: aw.Robot, q: Array, t: Array | None = None, **extra: Array
) -> None:
    import numpy as np

    from armwright.tables.columns import joint_headers
    from armwright.tables.table import write_table

    if args.output:
        columns = {} if t is None else {"t": t}
        columns |= dict(zip(joint_headers("q", robot.joint_names), q.T, strict=True)) | extra
        write_table(args.output, list(columns), np.column_stack(list(columns.values())), _inputs(args, robot))


def _wrote(args: argparse.Namespace) -> str:
    return f" Wrote {args.output}." if args.output else ""


def _inputs(args: argparse.Namespace, robot: aw.Robot) -> list[str]:
    return [*motion.sources_of(args, robot, args.clearance), *filter(None, (args.targets, args.learned))]
