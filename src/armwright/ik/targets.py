"""Targets from a position and angles, or from a CSV table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError, listed
from armwright.files import PathLike
from armwright.spatial import Transform, rotation_rpy
from armwright.spatial.poses import is_unit_quaternion, looks_like_degrees, poses_from
from armwright.spatial.rotations import rotation_quaternion
from armwright.tables.columns import Columns
from armwright.tables.table import read_table
from armwright.values import Array, as_array

# The names that each column of a group may have; the first is the one that messages use.
POSITION_COLUMNS = [(c, f"p{c}", f"pos_{c}", f"position_{c}") for c in "xyz"]
_RPY = [("roll",), ("pitch",), ("yaw",)]
_QUATERNION = [(f"q{c}", f"quat_{c}", f"quaternion_{c}", f"orientation_{c}") for c in "xyzw"]
_AXIS = [(f"axis_{c}",) for c in "xyz"]
_TWO_WAYS = "gives the orientation in more than one way. Keep one."
_LAYOUT = (
    "Head the columns x,y,z, and for an orientation roll,pitch,yaw or qx,qy,qz,qw or axis_x,axis_y,axis_z."
)


@dataclass(frozen=True, eq=False)
class Targets:
    values: Array  # (n, 4, 4) poses, or (n, 3) positions
    axis: Array | None  # (n, 3), with positions
    t: Array | None  # s
    lines: Array  # of the file


def make_target(
    position: ArrayLike, rpy: ArrayLike | None = None, quat_xyzw: ArrayLike | None = None
) -> Array:
    """The position alone, or a 4 × 4 pose with roll, pitch and yaw as in URDF, or else with a quaternion."""
    point = as_array("position", position, (3,))
    if rpy is not None:
        if looks_like_degrees(angles := as_array("rpy", rpy, (3,))):
            raise InputError(
                "Roll, pitch or yaw is beyond a full turn. They are in rad; for degrees, write 90deg."
            )
        return Transform(rotation_rpy(*angles), point).matrix()
    if quat_xyzw is None:
        return point
    if not is_unit_quaternion(quaternion := as_array("quat_xyzw", quat_xyzw, (4,))):
        raise InputError(f"The quaternion must have length 1, not {np.linalg.norm(quaternion):.3g}.")
    x, y, z, w = quaternion
    return Transform(rotation_quaternion(w, x, y, z), point).matrix()


def read_targets(path: PathLike) -> Targets:
    """Positions, with an orientation or a tool axis and with times if the table has those columns."""
    table = read_table(path)
    if not table.names:
        if table.values.shape[1] != 3:
            raise InputError(f"{path} has {table.values.shape[1]} columns and no header. {_LAYOUT}")
        return Targets(table.numbers(), None, None, table.lines)

    columns = Columns(table)
    positions, t = read_group(columns, POSITION_COLUMNS, "m"), columns.time()
    rotations, axis = read_rotations(columns), read_group(columns, _AXIS)
    spare = np.isfinite(table.values).any(axis=0).sum() - 3 - (t is not None)
    if rotations is not None and axis is not None:
        raise InputError(f"{path} {_TWO_WAYS}")
    if positions is None or (rotations is None and axis is None and spare >= 3):  # perhaps an orientation
        raise InputError(f"{path} has the columns {listed(table.names, 40)}. {_LAYOUT}")
    if axis is not None:
        _refuse(columns, np.linalg.norm(axis, axis=1) == 0, "the axis is zero, so it has no direction")
    if rotations is None:
        return Targets(positions, axis, t, table.lines)
    poses = np.tile(np.eye(4), (len(positions), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = rotations, positions
    return Targets(poses, None, t, table.lines)


def read_rotations(columns: Columns, layout: str = _LAYOUT) -> Array | None:
    """(n, 3, 3), from roll, pitch and yaw or from a quaternion; None if the table has neither.

    A row with a gap gives NaN.
    """
    rpy, quaternions = (
        read_group(columns, _RPY, "rad", layout),
        read_group(columns, _QUATERNION, None, layout),
    )
    if (given := quaternions if rpy is None else rpy) is None:
        return None
    whole = ~np.isnan(given).any(axis=1)
    if rpy is None:
        _refuse(columns, whole & ~is_unit_quaternion(given), "the quaternion does not have length 1")
    elif quaternions is not None:
        raise InputError(f"{columns.table.source} {_TWO_WAYS}")
    else:
        bare = [not (place and place[1]) for place in map(columns.locate, _RPY)]
        fault = (
            "an angle is beyond a full turn, and has no unit. Head its column as in yaw [deg] or yaw [rad]"
        )
        _refuse(columns, looks_like_degrees(rpy * bare), fault)
    rotations, angles = (
        np.full((len(given), 3, 3), np.nan),
        {"quat_xyzw" if rpy is None else "rpy": given[whole]},
    )
    rotations[whole] = poses_from(np.zeros((whole.sum(), 3)), **angles)[:, :3, :3]
    return rotations


def read_group(
    columns: Columns, names: Sequence[tuple[str, ...]], unit: str | None = None, layout: str = _LAYOUT
) -> Array | None:
    """All of some columns, side by side, or None if the table has none of them."""
    found = [column for choices in names if (column := columns.named(*choices, unit=unit)) is not None]
    if 0 < len(found) < len(names):
        missing = [choices[0] for choices in names if not columns.has(*choices)]
        raise InputError(f"{columns.table.source} has no column for {listed(missing)}. {layout}")
    return np.column_stack(found) if found else None


def _refuse(columns: Columns, bad: Array, fault: str) -> None:
    if bad.any():
        raise InputError(f"{columns.table.source}, line {columns.table.lines[bad.argmax()]}: {fault}.")
