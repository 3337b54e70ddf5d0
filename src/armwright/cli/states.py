"""The joint states that a command is given: one that is typed, or a CSV of them."""

from __future__ import annotations

import argparse
import math
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

from armwright.cli.values import accelerations, efforts, positions, velocities
from armwright.errors import ArmwrightWarning, InputError

if TYPE_CHECKING:
    from armwright.robot.robot import Robot
    from armwright.tables.columns import Quantity
    from armwright.trace import Array

_MEANINGS: dict[Quantity, tuple[Callable[[str], list[float]], str]] = {
    "q": (positions, "positions, such as 0,90deg"),
    "qd": (velocities, "velocities"),
    "qdd": (accelerations, "accelerations"),
    "tau": (efforts, "torques"),
}


def add_state_arguments(parser: argparse.ArgumentParser, *quantities: Quantity) -> None:
    add = parser.add_argument_group("state").add_argument
    for name in quantities:
        parse, meaning = _MEANINGS[name]
        add(f"--{name}", metavar="X,...", type=parse, help=f"joint {meaning} (default: 0)")
    add("--states", metavar="CSV", help="one state a row, in columns q1.., qd1.., or named after the joints")


class States:
    """What is typed holds for every row of a file. A file's missing columns are never taken as 0."""

    def __init__(self, args: argparse.Namespace, robot: Robot) -> None:
        from armwright.tables.columns import Columns
        from armwright.tables.table import read_table

        self.args, self.robot = args, robot
        self.columns = None if args.states is None else Columns(read_table(args.states))
        if self.columns and args.q is not None:
            raise InputError("Give --q or --states, not both.")
        self._given = {name: self._read(name) for name in _MEANINGS if hasattr(args, name)}
        self._given["q"] = self["q"]

    def has(self, name: Quantity) -> bool:
        return self._given[name] is not None

    def __getitem__(self, name: Quantity) -> Array:
        import numpy as np

        given = self._given[name]
        if self.columns and given is None:
            return self.columns.require_joints(self.robot.joint_names, name)
        batch = (len(self.columns.table.lines),) if self.columns else ()
        return np.broadcast_to(0.0 if given is None else given, (*batch, self.robot.dof))

    def _read(self, name: Quantity) -> Array | None:
        robot, typed = self.robot, getattr(self.args, name)
        filed = self.columns.joints(robot.joint_names, name, robot.model.prismatic) if self.columns else None
        if typed is None:
            return filed
        if filed is not None:
            raise InputError(f"{self.args.states} has columns for {name}, so leave out --{name}.")
        if len(typed) != robot.dof:
            raise InputError(
                f"--{name} has {len(typed)} values, but the robot has {robot.dof} free joints: "
                f"{', '.join(robot.joint_names)}."
            )
        if name == "q":
            _warn_of_degrees(robot, typed)
        return typed


def _warn_of_degrees(robot: Robot, q: list[float]) -> None:
    """Any position can be computed, but one beyond both a whole turn and its limit was hardly meant."""
    limits = robot.limits
    for i, name in enumerate(robot.joint_names):
        if abs(q[i]) > math.tau and not limits.lower[i] <= q[i] <= limits.upper[i]:
            hint = "It is in m." if robot.model.prismatic[i] else f"For degrees, write {q[i]:g}deg."
            warnings.warn(
                f"{q[i]:g} is far past the limits of {name}. {hint}", ArmwrightWarning, stacklevel=2
            )
