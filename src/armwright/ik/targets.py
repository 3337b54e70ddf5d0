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
    positions, t = _group(columns, POSITION_COLUMNS, "m"), columns.time()
    rpy = _group(columns, _RPY, "rad")
    quaternions, axis = _group(columns, _QUATERNION), _group(columns, _AXIS)
    orientations = sum(group is not None for group in (rpy, quaternions, axis))
    spare = np.isfinite(table.values).any(axis=0).sum() - 3 - (t is not None)
    if orientations > 1:
        raise InputError(f"{path} gives the orientation in more than one way. Keep one.")
    if positions is None or (not orientations and spare >= 3):  # those may be an orientation by other names
        raise InputError(f"{path} has the columns {listed(table.names, 40)}. {_LAYOUT}")

    def require(good: Array, fault: str) -> None:
        if not good.all():
            raise InputError(f"{path}, line {table.lines[good.argmin()]}: {fault}.")

    if rpy is not None:
        bare = [not (place and place[1]) for place in map(columns.locate, _RPY)]
        fault = (
            "an angle is beyond a full turn, and has no unit. Head its column as in yaw [deg] or yaw [rad]"
        )
        require(~looks_like_degrees(rpy * bare), fault)
    if quaternions is not None:
        require(is_unit_quaternion(quaternions), "the quaternion does not have length 1")
    if axis is not None:
        require(np.linalg.norm(axis, axis=1) > 0, "the axis is zero, so it has no direction")
    values = poses_from(positions, rpy, quaternions) if orientations and axis is None else positions
    return Targets(values, axis, t, table.lines)


def _group(columns: Columns, names: Sequence[tuple[str, ...]], unit: str | None = None) -> Array | None:
    """All of some columns, side by side, or None if the table has none of them."""
    found = [column for choices in names if (column := columns.named(*choices, unit=unit)) is not None]
    if 0 < len(found) < len(names):
        missing = [choices[0] for choices in names if not columns.has(*choices)]
        raise InputError(f"{columns.table.source} has no column for {listed(missing)}. {_LAYOUT}")
    return np.column_stack(found) if found else None
