"""Joint positions with what an instrument measured at each, and the tables that hold them."""

import functools
import itertools
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any, Literal

import numpy as np

from armwright.calibration.kinematics import measured_chain
from armwright.errors import InputError, listed
from armwright.files import PathLike
from armwright.findings import Finding, warn_of
from armwright.ik.targets import POSITION_COLUMNS, read_group, read_rotations
from armwright.robot.robot import Robot, require_robot
from armwright.spatial.poses import pose_matrices, require_rigid
from armwright.tables.columns import TIME_NAMES, Columns, meanings
from armwright.tables.table import NumericTable, read_table
from armwright.values import Array, as_finite, as_flag, as_numbers, set_fields

MOST_POSES, MOST_MARKERS = 20_000, 16
_STILL = 1e-4  # rad or m; a smaller step is an encoder's jitter
_DISTANCE = ("distance", "dist", "length", "len", "cable", "cable_length", "wire_length", "range", "d", "l")
_DIRECTION = ("direction", "dir", "approach", "sign")
_MARKER = ("{c}{n}", "p{c}{n}", "p{n}{c}", "m{n}{c}", "marker{n}{c}", "point{n}{c}")
_LAYOUT = (
    "Head the columns x,y,z, or x1,y1,z1,x2,... for several markers, with qx,qy,qz,qw or roll,pitch,yaw for "
    "an orientation; or distance, or distance1,distance2,... For touches of one spot, give touches=True"
)


@dataclass(frozen=True, eq=False)
class Measurements:
    """Where the arm stood, and what was measured there, in the instrument's frame. NaN is "not seen".

    Give `points`, with or without `rotations`; or `poses`; or `distances`; or `touches=True`.
    """

    q: Array  # (n, dof)
    points: Array | None = None  # (n, markers, 3) or (n, 3), m
    _: KW_ONLY
    rotations: Array | None = None  # (n, 3, 3), of the body that carries the markers
    poses: Array | None = field(default=None, repr=False)  # (n, 4, 4), in place of those two
    distances: Array | None = None  # (n, anchors) or (n,), m: from one marker to fixed anchors
    touches: bool = False  # the tool's tip was on one spot each time
    camera: bool = False  # `poses` are of a fixed target, as a camera on the arm saw it
    direction: Array | None = None  # (n, dof): 1 or -1, as each joint last moved up or down; 0 is unknown
    source: str = ""  # the file that they came from
    lines: Array | None = field(default=None, repr=False)  # of that file
    findings: tuple[Finding, ...] = ()

    def __post_init__(self) -> None:
        q = as_finite("q", self.q)
        if q.ndim != 2 or not 0 < len(q) <= MOST_POSES:
            raise InputError(f"q must have the shape (1 to {MOST_POSES:,} poses, joints), not {q.shape}.")
        found: dict[str, Any] = {"q": q, "poses": None, "camera": as_flag("camera", self.camera)}
        kinds = [x is not None for x in (self.points, self.poses, self.distances)]
        if sum(kinds) + as_flag("touches", self.touches) != 1:
            raise InputError("Measurements need one of points, poses, distances and touches=True.")
        if self.rotations is not None and self.points is None:
            raise InputError("rotations go with points.")
        if self.camera and self.poses is None and self.rotations is None:
            raise InputError("camera=True needs the target's whole pose: a position and an orientation.")
        points, rotations = self.points, self.rotations
        if self.poses is not None:
            poses = _rows("poses", pose_matrices(self.poses, "poses"), len(q), (4, 4))
            require_rigid("poses", poses[_seen(poses)])
            points, rotations = poses[:, :3, 3], poses[:, :3, :3]
            if self.camera:
                points, rotations = inverted(points, rotations)
        if points is not None:
            found["points"] = points = _rows("points", points, len(q), (-1, 3))
            points[np.isnan(points).any(axis=-1)] = np.nan
        if rotations is not None:
            found["rotations"] = turns = _rows("rotations", rotations, len(q), (3, 3))
            whole = np.pad(turns[_seen(turns)], ((0, 0), (0, 1), (0, 1))) + np.diag([0, 0, 0, 1.0])
            require_rigid("rotations", whole)
        if self.distances is not None:
            found["distances"] = _rows("distances", self.distances, len(q), (-1,))
        if self.direction is not None:
            direction = as_finite("direction", self.direction)
            found["direction"] = np.sign(_rows("direction", direction, len(q), q.shape[1:]))
        set_fields(self, found)

    def __len__(self) -> int:
        return len(self.q)

    def __getitem__(self, rows: Any) -> "Measurements":
        """Some of the poses, by a slice, a mask or their indices."""
        arrays = {f.name: x[rows] for f in fields(self) if isinstance(x := getattr(self, f.name), np.ndarray)}
        return replace(self, **arrays)

    def __repr__(self) -> str:
        return f"<Measurements: {self.kind} at {len(self)} poses>"

    @property
    def kind(self) -> Literal["points", "poses", "distances", "touches"]:
        """What was measured."""
        if self.points is None:
            return "touches" if self.touches else "distances"
        return "points" if self.rotations is None else "poses"

    @property
    def seen(self) -> Array:
        """Poses × (each marker or anchor, then any orientation): whether it was measured."""
        if self.points is None:
            return np.ones((len(self), 1), bool) if self.distances is None else ~np.isnan(self.distances)
        turns = [] if self.rotations is None else [_seen(self.rotations)]
        return np.column_stack([~np.isnan(self.points).any(axis=-1), *turns])

    @functools.cached_property
    def repeats(self) -> Array:
        """A number for each pose, which it shares with those that repeat it to about 1 mrad."""
        ways = [] if self.direction is None else [self.direction]
        return np.unique(
            np.column_stack([self.q.round(3) + 0.0, self.seen, *ways]), axis=0, return_inverse=True
        )[1]

    def place(self, row: int) -> str:
        """How a message names a pose."""
        return f"row {row}" if self.lines is None else f"line {self.lines[row]}"


def directions_along(q: Array) -> Array:
    """Which way each joint last moved, if the arm goes straight from row to row. 0 until it has moved."""
    steps = np.diff(q, axis=0, prepend=q[:1])
    last = np.maximum.accumulate((np.abs(steps) > _STILL) * np.arange(len(q))[:, None])
    return np.sign(np.take_along_axis(steps, last, axis=0))


def inverted(points: Array, rotations: Array) -> tuple[Array, Array]:
    """The inverse of each pose."""
    return -np.einsum("nji,nj->ni", rotations, points), rotations.swapaxes(1, 2)


def _seen(matrices: Array) -> Array:
    return np.isfinite(matrices.sum(axis=(1, 2)))


def _rows(name: str, value: Any, count: int, shape: tuple[int, ...]) -> Array:
    """A copy with `count` rows. A first axis of -1 has any length, and may be left out."""
    array = as_numbers(name, value).astype(float)
    if shape[0] == -1 and array.ndim == len(shape):
        array = array[:, None]
    if shape[0] == -1 and array.ndim > 1 and 0 < array.shape[1] <= MOST_MARKERS:
        shape = (array.shape[1], *shape[1:])
    if array.shape != (count, *shape):
        wanted = str((count, *shape)).replace("-1", f"1 to {MOST_MARKERS}")
        raise InputError(f"{name} must have the shape {wanted}, not {np.shape(value)}.")
    if np.isinf(array).any() or (np.abs(array) > 1e9).any():
        raise InputError(f"{name} holds an infinite or huge value. Write NaN for what was not seen.")
    return array


def read_measurements(
    path: PathLike,
    robot: Robot,
    *,
    frame: str | None = None,
    touches: bool = False,
    camera: bool = False,
    in_order: bool = False,
) -> Measurements:
    """A table with one row a pose: the joints, as q1.. or by name, and then what was measured.

    That is x,y,z or x1,y1,z1,x2,.. with any qx,qy,qz,qw or roll,pitch,yaw; or distance, or distance1,..
    An empty cell is a marker that was not seen. direction1.. say which way each joint last moved.

    frame     the link that carries the markers, by default the tip. Joints that do not move it may be absent
    touches   there are only joints, with the tool's tip on one spot in each row
    camera    the poses are of a fixed target, in the frame of a camera on the arm
    in_order  the arm went straight from each row to the next, which gives the directions
    """
    require_robot("read_measurements", robot)
    table = read_table(path)
    if len(table.values) > MOST_POSES:
        raise InputError(f"{path} has {len(table.values):,} rows; the limit is {MOST_POSES:,} poses.")
    q, joints = _read_joints(Columns(table), robot, frame)
    columns = _Noting(table)
    names = [robot.joint_names[j] for j in joints]
    columns.joints(names, "q")
    columns.locate(TIME_NAMES)

    found: dict[str, Any] = {"direction": _read_directions(columns, q, joints, names, in_order)}
    if not as_flag("touches", touches):
        others = set(columns.used)
        found |= _read_readings(columns, camera)
        if empty := [i for i in sorted(columns.used - others) if table.is_empty(i)]:
            raise InputError(f"{path}: {table.label(empty[0])} is empty. Fill it, or remove its group.")
    spare = [
        name
        for i, name in enumerate(table.names)
        if name and i not in columns.used and np.isfinite(table.values[:, i]).any()
        if not re.fullmatch(r"(?i)index|id|no?|pose|point|row|sample|version|unnamed.*|#", name)
    ]
    message = f"{path}: the columns {listed(spare)} are not used."
    findings = [Finding("warning", "spare-columns", table.source, message)] if spare else []
    if table.left_out:
        findings.append(Finding("warning", "cut-off", table.source, f"{path}: the last row is cut off."))
    warn_of(findings)
    return Measurements(
        q, touches=touches, camera=camera, source=str(path), lines=table.lines, findings=(*findings,), **found
    )


class _Noting(Columns):
    """Remembers which columns were asked for. Their cells may be empty."""

    def __init__(self, table: NumericTable) -> None:
        super().__init__(table, gaps=True)
        self.used: set[int] = set()

    def locate(self, names: Sequence[str]) -> tuple[int, str] | None:
        if place := super().locate(names):
            self.used.add(place[0])
        return place


def _read_joints(columns: Columns, robot: Robot, frame: str | None) -> tuple[Array, list[int]]:
    """Every joint's positions, and the joints that the table has."""
    names, slides = robot.joint_names, robot.model.prismatic
    try:
        return columns.require_joints(names, "q", slides), list(range(robot.dof))
    except InputError:
        chain = measured_chain(robot, frame)
        if not chain.others:
            raise
    q = np.tile(chain.default_start(), (len(columns.table.values), 1))
    q[:, chain.joints] = columns.require_joints([names[j] for j in chain.joints], "q", slides[chain.joints])
    return q, chain.joints


def _read_directions(
    columns: Columns, q: Array, joints: list[int], names: list[str], in_order: bool
) -> Array | None:
    direction = np.zeros(q.shape)
    for number, (j, name) in enumerate(zip(joints, names, strict=True), start=1):
        forms = [x for word in _DIRECTION for x in (f"{word}{number}", f"{word}q{number}", word + name)]
        if (column := columns.named(*forms)) is not None:
            direction[:, j] = np.nan_to_num(column)
    if as_flag("in_order", in_order):
        if direction.any():
            raise InputError(f"{columns.table.source} has columns of directions, so leave out in_order=True.")
        direction = directions_along(q)
    return direction if direction.any() else None


def _read_readings(columns: Columns, camera: bool) -> dict[str, Any]:
    table = columns.table
    numbers = {int(x) for name in table.names for key, _ in meanings(name) for x in re.findall(r"\d+", key)}
    groups = [POSITION_COLUMNS] + [
        [tuple(form.format(c=c, n=n) for form in _MARKER) for c in "xyz"] for n in sorted(numbers)
    ]
    markers = [x for group in groups if (x := read_group(columns, group, "m", _LAYOUT)) is not None]
    if markers:
        points, rotations = np.stack(markers, axis=1), read_rotations(columns, _LAYOUT)
        if not camera or rotations is None:
            return {"points": points, "rotations": rotations}
        if len(markers) > 1:
            raise InputError(f"{table.source} has {len(markers)} points in a row, but a pose has one.")
        poses = np.tile(np.eye(4), (len(points), 1, 1))
        poses[:, :3, :3], poses[:, :3, 3] = rotations, points[:, 0]
        return {"poses": poses}
    endings = itertools.chain([""], map(str, sorted(numbers)))
    lengths = [columns.named(*(word + ending for word in _DISTANCE), unit="m") for ending in endings]
    if not (found := [x for x in lengths if x is not None]):
        raise columns.lacks(f"columns of measurements. {_LAYOUT}")
    return {"distances": np.column_stack(found)}
