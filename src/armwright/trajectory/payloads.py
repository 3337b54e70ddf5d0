"""The parts that a motion takes up and puts down: what they weigh on the tip, and their columns in a file."""

from collections.abc import Sequence

import numpy as np

from armwright.errors import InputError
from armwright.mechanics import kinematics
from armwright.model.model import Model
from armwright.robot.robot import Robot
from armwright.spatial import Inertia, cross
from armwright.tables.columns import Columns
from armwright.trace import Argument
from armwright.trajectory.trajectory import Trajectory
from armwright.values import Array

_UNITS = {"mass": "kg"} | dict.fromkeys("xyz", "m")
_UNITS |= dict.fromkeys(("ixx", "ixy", "ixz", "iyy", "iyz", "izz"), "kg m²")


def payload_rows(changes: Sequence[tuple[float, Inertia]]) -> Array | None:
    """As `Trajectory.payloads`, from each time at which the tip's load changes."""
    rows = [[t, x.mass, *x.com, *x.shifted(-x.com).parameters[4:]] for t, x in changes]
    return np.array(rows) if rows else None


def held_at(move: Trajectory, t: Array) -> Array:
    """The ten values of the part at each time, which are 0 with none."""
    assert move.payloads is not None
    rows = np.vstack([np.zeros(len(_UNITS)), move.payloads[:, 1:]])
    return rows[move.payloads[:, 0].searchsorted(t + 1e-10, "right")]


def part_wrench(robot: Robot, move: Trajectory, t: Array) -> Array:
    """What the part exerts on the tip while the arm keeps to the motion: at its origin, in world axes."""
    state = move(t)
    return _wrenches(robot, state.q, state.qd, state.qdd, held_at(move, t))


def torques_along(robot: Robot, move: Trajectory, t: Array, q: Array, qd: Array, qdd: Array) -> Array:
    """The inverse dynamics of states at the times `t` of a motion, with what it then carries."""
    if move.payloads is None:
        return robot.inverse_dynamics(q, qd, qdd)
    wrenches = {robot.model.frame_name(): _wrenches(robot, q, qd, qdd, held_at(move, t))}
    return robot.inverse_dynamics(q, qd, qdd, wrenches=wrenches)


def _wrenches(robot: Robot, *values: Array) -> Array:
    arguments = [*(Argument(x, (robot.dof,)) for x in ("q", "qd", "qdd")), Argument("part", (len(_UNITS),))]
    return np.asarray(robot.kernel(_wrench, arguments)(*values))


def _wrench(model: Model, q: Array, qd: Array, qdd: Array, part: Array) -> Array:
    """f = m (g - a) at the centre of mass, and n = -(I ω' + ω × I ω) about it."""
    R = kinematics.frame_pose(model, q).rotation
    w = kinematics.velocity(model, q, qd, axes="local")[3:]
    a, wd = kinematics.acceleration(model, q, qd, qdd, axes="local").reshape(2, 3)
    mass, c, tensor = part[0], part[1:4], Inertia.from_parameters(part).tensor
    force = mass * (R.T @ model.gravity - a - cross(wd, c) - cross(w, cross(w, c)))
    moment = cross(c, force) - tensor @ wd - cross(w, tensor @ w)
    return np.concatenate([R @ force, R @ moment])


def payload_columns(move: Trajectory, t: Array) -> dict[str, Array]:
    if move.payloads is None:
        return {}
    return {f"payload_{name}": x for name, x in zip(_UNITS, held_at(move, t).T, strict=True)}


def read_payloads(columns: Columns, t: Array) -> Array | None:
    """Of a table's rows at the times `t`. A column that is left out counts as 0."""
    if not columns.has("payload_mass"):
        return None
    found = (columns.named(f"payload_{name}", unit=unit) for name, unit in _UNITS.items())
    values = np.column_stack([np.zeros(len(t)) if x is None else x for x in found])
    if values[:, 0].min() < 0:
        line = columns.table.lines[values[:, 0].argmin()]
        raise InputError(f"{columns.table.source}, line {line}: payload_mass is negative.")
    changes = np.diff(values, axis=0, prepend=0.0).any(axis=1)
    return np.column_stack([t, values])[changes] if changes.any() else None
