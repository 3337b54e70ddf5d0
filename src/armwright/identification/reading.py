"""Logs from files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError, listed, unknown_name
from armwright.files import PathLike
from armwright.identification.log import Log
from armwright.robot.robot import Robot
from armwright.tables.bags import is_bag, read_bag
from armwright.tables.columns import QUANTITIES, TIME_NAMES, Columns, Quantity
from armwright.tables.npz import read_npz
from armwright.tables.table import read_table
from armwright.units import find_unit
from armwright.values import Array, Progress, as_finite, as_number, as_positive, per_joint

Names = str | int | Sequence[str | int]

_KEYS = ("time", "run", *(name for name in QUANTITIES if name != "qdd"))
_RUN_NAMES = ("run", "trial", "experiment", "episode")
_SLOWEST_STEP = 0.45  # s; a clock with longer steps counts something other than seconds
_UNIX_SECONDS = (1e9, 4e9)  # from 2001 to 2096


def read_log(
    path: PathLike | Sequence[PathLike],
    robot: Robot,
    *,
    columns: Mapping[str, Names] | None = None,
    units: Mapping[str, str] | None = None,
    rate: float | None = None,
    transmission: ArrayLike | None = None,
    torque_constant: ArrayLike | None = None,
    zero: ArrayLike = 0.0,
    topic: str | None = None,
    progress: Progress | None = None,
) -> Log:
    """Read a CSV or TSV table, a NumPy .npz archive or a ROS bag; or several, as runs of one log.

    `columns` says where a quantity is if its name does not: time, run, q, qd, tau, q_motor, tau_motor or
    current. Each is a name, a number from 1, a list of those with one a joint, or a pattern with {n}, {n0} or
    {joint}. `units` are by quantity, for headers that state none. `rate` (Hz) stands in for a time column.

    Motor angles are `transmission @ (q - zero)`, by default with the robot's own transmission, and motor
    torques are `torque_constant` (N m/A) times the currents. `topic` chooses among a bag's JointState topics.
    """
    if not isinstance(robot, Robot):
        raise InputError(f"read_log takes a path and then a Robot, not {robot!r}.")
    paths = path if isinstance(path, Sequence) and not isinstance(path, str) else [path]
    if not paths or not all(isinstance(x, str | os.PathLike) for x in paths):
        raise InputError(f"read_log takes a path, or a list of paths, not {path!r}.")
    for option, given in ("columns", columns), ("units", units):
        if not isinstance(given or {}, Mapping):
            raise InputError(f"{option} must map quantities, such as 'q', to their {option}.")
        if unknown := [key for key in given or {} if key not in _KEYS]:
            raise unknown_name("quantity", unknown[0], _KEYS)
    R = robot.transmission if transmission is None else transmission_matrix(robot, transmission)

    def read(number: int, source: PathLike) -> Log:
        def report(share: float) -> None:
            if progress:
                progress((number + share) / len(paths))

        if is_bag(source):
            table = read_bag(source, robot.joint_names, topic, report)
        else:
            table = read_npz(source) if Path(source).suffix.lower() == ".npz" else read_table(source, report)
        file = _File(Columns(table, units), robot, columns or {})
        q, q_motor = file.positions(R, per_joint("zero", zero, robot.dof))
        return Log(
            file.time(rate, (units or {}).get("time", "")),
            q,
            file.torques(R, torque_constant),
            qd=file.velocities(),
            q_motor=q_motor,
            starts=file.starts(),
            transmission=None if transmission is None else R,
            source=table.source,
            files=(str(Path(source).absolute()),),
        )

    return Log.join([read(*entry) for entry in enumerate(paths)])


def transmission_matrix(
    robot: Robot, value: ArrayLike | None = None, couplings: Iterable[tuple[str, str, float]] = ()
) -> Array:
    """R, for motor angles = R @ q: from a matrix, its rows end to end, one ratio a joint, or the robot's own.

    Each of `couplings` is (joint, other, k): the joint's motor turns with joint + k · other.
    """
    R = as_finite("transmission", robot.transmission if value is None else value)
    if R.ndim == 1 and len(R) in (robot.dof, robot.dof**2):
        R = np.diag(R) if len(R) == robot.dof else R.reshape(robot.dof, robot.dof)
    if R.shape != (robot.dof, robot.dof):
        raise InputError(
            f"The transmission must be {robot.dof} ratios or a square matrix, not of shape {R.shape}."
        )
    R, names = R.copy(), robot.joint_names
    for joint, other, k in couplings:
        if unknown := [name for name in (joint, other) if name not in names]:
            raise unknown_name("free joint", unknown[0], names)
        if joint == other:
            raise InputError(f"A coupling needs two different joints, not {joint!r} twice.")
        i = names.index(joint)
        R[i, names.index(other)] = as_number("A coupling's factor", k) * R[i, i]
    return robot.with_transmission(R).transmission


class _File:
    def __init__(self, columns: Columns, robot: Robot, mapping: Mapping[str, Names]) -> None:
        self.columns, self.table, self.robot, self.mapping = columns, columns.table, robot, mapping

    def positions(self, R: Array, zero: Array) -> tuple[Array, Array | None]:
        q, motors = self._joints("q"), self._joints("q_motor")
        if motors is not None:
            motors = np.linalg.solve(R, motors.T).T + zero
        if q is not None:
            return q, motors
        if motors is None:
            raise self._lacks("positions", "q")
        return motors, None

    def velocities(self) -> Array | None:
        """They are optional, so a column that a driver left at 0 or empty means that there are none."""
        try:
            qd = self._joints("qd")
        except InputError:
            if "qd" in self.mapping:
                raise
            return None
        return qd if qd is not None and qd.any() else None

    def torques(self, R: Array, constant: ArrayLike | None) -> Array:
        if constant is not None or "current" in self.mapping:
            sources = ["current"]
        else:
            sources = ["tau_motor"] if "tau_motor" in self.mapping else ["tau", "tau_motor", "current"]
        for quantity in sources:
            if (values := self._joints(cast(Quantity, quantity))) is None:
                continue
            if quantity == "current":
                if constant is None:
                    raise InputError(
                        f"{self.table.source} has currents and no torques. Give each motor's "
                        "torque_constant, in N m/A."
                    )
                values = values * per_joint("torque_constant", constant, self.robot.dof)
            return values if quantity == "tau" else values @ R
        raise self._lacks("currents" if sources[0] == "current" else "torques", sources[0])

    def time(self, rate: float | None, assumed: str) -> Array:
        table = self.table
        if rate is not None:
            return np.arange(len(table.values)) / as_positive("rate", rate)
        if "time" not in self.mapping and not self.columns.has(*TIME_NAMES):
            raise InputError(
                f"{table.source} has no time column. Head one t or time, name it with columns=, or give the "
                "sampling rate=."
            )
        column, stated = self.columns.place(*self._one("time", TIME_NAMES))
        if column in table.clocks:
            return table.clocks[column] - table.clocks[column][0]
        t = table.numbers([column])[:, 0]
        if text := stated or assumed:
            if not (unit := find_unit(text)) or unit.si != "s":
                raise InputError(f"{table.source}, {table.label(column)}: cannot convert {text!r} to s.")
            return (t - t[0]) * unit.factor
        unix = (x for x in (1.0, 1e-3, 1e-6, 1e-9) if _UNIX_SECONDS[0] < t[0] * x < _UNIX_SECONDS[1])
        factor, steps = next(unix, 1.0), np.diff(t)
        if (steps > 0).any() and (step := np.median(steps[steps > 0])) * factor > _SLOWEST_STEP:
            raise InputError(
                f"{table.source}, {table.label(column)}: its steps of {step:g} are too long to be seconds. "
                "Put its unit in the header, as in 'time [ms]', or give it for time with units=."
            )
        return (t - t[0]) * factor

    def starts(self) -> list[int]:
        if "run" not in self.mapping and not self.columns.has(*_RUN_NAMES):
            return []
        labels = self.table.values[:, self.columns.place(*self._one("run", _RUN_NAMES))[0]]
        return (1 + np.flatnonzero(np.abs(np.diff(labels)) > 0)).tolist()

    def _one(self, key: str, usual: Sequence[str]) -> Sequence[str | int]:
        given = self.mapping.get(key, usual)
        return [given] if isinstance(given, str | int) else given

    def _joints(self, quantity: Quantity) -> Array | None:
        robot, given = self.robot, self.mapping.get(quantity)
        if given is None:
            named = self.table.names
            return self.columns.joints(robot.joint_names, quantity, robot.model.prismatic) if named else None
        if isinstance(given, str):
            given = [
                given.replace("{n}", str(i + 1)).replace("{n0}", str(i)).replace("{joint}", name)
                for i, name in enumerate(robot.joint_names)
            ]
        if isinstance(given, int):
            given = range(given, given + robot.dof)
        if len(set(given)) != robot.dof or len(given) != robot.dof:
            raise InputError(
                f"The columns of {quantity} must be {robot.dof} different ones, or a pattern such as "
                f"'axis{{n}}', not {self.mapping[quantity]!r}."
            )
        return self.columns.chosen(given, quantity, robot.model.prismatic)

    def _lacks(self, what: str, quantity: str) -> InputError:
        names = self.table.names
        return InputError(
            f"{self.table.source} has no columns of {what}. Head them {quantity}1 to "
            f"{quantity}{self.robot.dof} or as in {quantity}_{self.robot.joint_names[0]}, or name them "
            f"for {quantity} with columns=. "
            + (f"Its columns are {listed(names, 40)}." if names else "It has no header.")
        )
