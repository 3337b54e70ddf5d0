"""What a plan goes through, and the file that holds it."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import ArmwrightWarning, InputError
from armwright.files import PathLike
from armwright.ik.inputs import PoseLike
from armwright.ik.targets import POSITION_COLUMNS, read_targets
from armwright.robot.robot import Robot, require_robot
from armwright.tables.columns import Columns
from armwright.tables.table import read_table
from armwright.values import Array


@dataclass(frozen=True, eq=False)
class Waypoints:
    """Rows of joint positions or, for the `tool`, poses or positions. `start` comes before them."""

    values: Sequence[PoseLike] | Array
    times: ArrayLike | None = None  # s; the first is where the motion starts
    tool: bool = False
    start: ArrayLike | None = None


def read_waypoints(path: PathLike, robot: Robot) -> Waypoints:
    """A CSV of joint positions, or of x, y, z and an orientation; either may have a time column."""
    require_robot("read_waypoints", robot)
    columns = Columns(read_table(path))
    joints = columns.joints(robot.joint_names, "q", robot.model.prismatic)
    if joints is not None:
        times = columns.time()
        if times is None and np.isfinite(columns.table.values).all(axis=0).sum() > robot.dof:
            message = f"{path} has spare columns, which are not used. If one holds times, head it t or time."
            warnings.warn(message, ArmwrightWarning, stacklevel=2)
        return Waypoints(joints, times)
    if not columns.has(*POSITION_COLUMNS[0]):
        raise InputError(
            f"{path} has the columns {', '.join(columns.table.names[:40])}. Head joint waypoints q1 to "
            f"q{robot.dof} or with the joints' names, and tool waypoints x, y, z."
        )
    targets = read_targets(path)
    if targets.axis is not None:
        raise InputError(
            f"{path} gives a tool axis. A plan needs roll, pitch, yaw or a quaternion, or neither."
        )
    return Waypoints(targets.values, targets.t, tool=True)
