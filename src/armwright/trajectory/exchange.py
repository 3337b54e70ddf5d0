"""Trajectories in files: a CSV table, or a ROS `JointTrajectory` in YAML."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np

from armwright.errors import InputError
from armwright.files import PathLike, check_output, write_text
from armwright.robot.robot import Robot, require_robot
from armwright.tables.columns import Columns, Quantity, joint_headers
from armwright.tables.table import read_table, table_lines
from armwright.trajectory.limits import LimitOptions
from armwright.trajectory.payloads import payload_columns, read_payloads, torques_along
from armwright.trajectory.polynomials import in_blocks
from armwright.trajectory.resampling import RATE, resample
from armwright.trajectory.splines import spline, unwrapped
from armwright.trajectory.trajectory import Trajectory, through
from armwright.values import Array, as_flag

_STATE: tuple[Quantity, ...] = ("q", "qd", "qdd")


def is_yaml(path: PathLike) -> bool:
    return Path(path).suffix.lower() in (".yaml", ".yml")


def check_trajectory_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    if not is_yaml(path) and Path(path).suffix.lower() != ".csv":
        raise InputError(f"Cannot tell which format {path} should have. End its name in .csv or .yaml.")
    check_output(path, inputs)


def write_trajectory(
    path: PathLike,
    robot: Robot,
    move: Trajectory,
    rate: float = RATE,
    *,
    effort: bool = False,
    **limits: Unpack[LimitOptions],
) -> Trajectory:
    """Write `resample(robot, move, rate)` to a .csv or .yaml file, and return it.

    A CSV has the torques, if the robot has masses. A `JointTrajectory` has them with `effort`, which Jazzy's
    controller adds as feed-forward and Humble's rejects.
    """
    require_robot("write_trajectory", robot)
    check_trajectory_output(path, robot.description.sources)
    rows = resample(robot, move, rate, **limits)
    write_rows(path, robot, rows, effort=effort)
    return rows


def write_rows(
    path: PathLike,
    robot: Robot,
    move: Trajectory,
    *,
    effort: bool = False,
    inputs: Iterable[PathLike] = (),
    more: Mapping[str, Array] | None = None,
) -> None:
    """One row at each break of a trajectory that `resample` made. A CSV also gets the columns in `more`."""
    t, more = np.unique(move.breaks), more or {}
    has_torques = effort or not (is_yaml(path) or robot.model.massless)
    quantities = (*_STATE, "tau") if has_torques else _STATE

    def values(times: Array) -> list[Array]:
        state = move(times)
        own = [state.q, state.qd, state.qdd]
        return [*own, torques_along(robot, move, times, *own)] if has_torques else own

    def table(rows: slice) -> Array:
        others = *(x[rows] for x in more.values()), *payload_columns(move, t[rows]).values()
        return np.column_stack([t[rows].round(9), *values(t[rows]), *others])

    if is_yaml(path):
        from armwright.trajectory.joint_trajectory import STATE_FIELDS, joint_trajectory_lines

        keys = *STATE_FIELDS, "effort"
        blocks = ((t[x], dict(zip(keys, values(t[x]), strict=False))) for x in in_blocks(len(t)))
        lines = joint_trajectory_lines(robot.joint_names, blocks, move.payloads)
    else:
        names = [name for quantity in quantities for name in joint_headers(quantity, robot.joint_names)]
        lines = table_lines(
            ["t", *names, *more, *payload_columns(move, t[:1])], map(table, in_blocks(len(t)))
        )
    write_text(path, lines, [*inputs, *robot.description.sources])


def read_trajectory(path: PathLike, robot: Robot) -> Trajectory:
    """A CSV with a time column, or a `JointTrajectory` in YAML. Joints match by name; time 0 is row 1.

    Rows are joined as ROS joins them: by quintics if they have accelerations, by cubics if only velocities.
    Positions alone get a `spline`. A cycle's CSV keeps its `payloads`.
    """
    require_robot("read_trajectory", robot)
    if is_yaml(path):
        from armwright.trajectory.joint_trajectory import read_joint_trajectory

        t, states = read_joint_trajectory(path, robot.joint_names)
        word, labels, payloads = "point", np.arange(1, len(t) + 1), None
    else:
        t, states, labels, payloads = _read_csv(path, robot)
        word = "line"
    if (early := np.diff(t) <= 0).any():
        i = early.argmax()
        raise InputError(f"{path}, {word} {labels[i + 1]}: the time {t[i + 1]:g} s is not after {t[i]:g} s.")
    expected = 0.5 * (states[1][:-1] + states[1][1:]) * np.diff(t)[:, None] if len(states) > 1 else 0.0
    states[0] = unwrapped(robot, states[0], expected)
    move = through(t - t[0], *states) if len(states) > 1 else spline(states[0], t - t[0])
    return move if payloads is None else replace(move, payloads=payloads)


def _read_csv(path: PathLike, robot: Robot) -> tuple[Array, list[Array], Array, Array | None]:
    columns = Columns(read_table(path))
    if (t := columns.time()) is None:
        raise InputError(
            f"{path} has no time column. Head one t or time, or plan a motion through its rows as waypoints."
        )
    states = [columns.require_joints(robot.joint_names, "q", robot.model.prismatic)]
    for quantity in _STATE[1:]:
        if (values := columns.joints(robot.joint_names, quantity, robot.model.prismatic)) is None:
            break
        states.append(values)
    return t, states, columns.table.lines, read_payloads(columns, t - t[0])


def with_moveit_limits(robot: Robot, path: PathLike, *, scaled: bool = True) -> Robot:
    """The robot with the limits of a MoveIt `joint_limits.yaml` in place of its own.

    They are `scaled` by the file's default factors, as MoveIt's plans are. A guard wants them unscaled.
    """
    from armwright.formats.moveit import with_joint_limits

    require_robot("with_moveit_limits", robot)
    return type(robot)(with_joint_limits(robot.description, path, scaled=as_flag("scaled", scaled)))
