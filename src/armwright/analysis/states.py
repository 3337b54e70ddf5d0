"""Joint states that are given as numbers or in a table, and the motion and torques that go with them."""

import functools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError
from armwright.files import PathLike
from armwright.robot.robot import Robot
from armwright.robot.terms import Axes
from armwright.tables.columns import Columns, Quantity
from armwright.tables.table import read_table
from armwright.values import Array, as_array


class JointStates:
    """One state of a robot, or one for each row of the table at `path`.

    `given` has the quantities that are of use, with None for those left to the table. A value holds for
    every row. Without a table, a missing quantity is 0; with one, to ask for it is an error.
    """

    def __init__(
        self, robot: Robot, given: Mapping[Quantity, Sequence[float] | None], path: PathLike | None = None
    ) -> None:
        self.robot = robot
        self.columns = None if path is None else Columns(read_table(path))
        self._values = {name: self._read(name, value) for name, value in given.items()}
        self._values["q"] = self["q"]

    def has(self, name: Quantity) -> bool:
        return self._values.get(name) is not None

    def __getitem__(self, name: Quantity) -> Array:
        values = self._values.get(name)
        if self.columns and values is None:
            return self.columns.require_joints(self.robot.joint_names, name)
        batch = (len(self.columns.table.lines),) if self.columns else ()
        return np.broadcast_to(0.0 if values is None else values, (*batch, self.robot.dof))

    def _read(self, name: Quantity, given: Sequence[float] | None) -> Array | None:
        robot, columns = self.robot, self.columns
        in_table = columns.joints(robot.joint_names, name, robot.model.prismatic) if columns else None
        if given is None:
            return in_table
        if columns and in_table is not None:
            raise InputError(f"{columns.table.source} has columns for {name}, so it cannot be given as well.")
        if len(given) != robot.dof:
            raise InputError(
                f"{name} has {len(given)} values, but the robot has {robot.dof} free joints: "
                f"{', '.join(robot.joint_names)}."
            )
        return np.array(given)


class StateDynamics:
    """The equation of motion at some states. `loads` are wrenches by frame, which add up."""

    def __init__(
        self, states: JointStates, loads: Iterable[tuple[str | None, ArrayLike]], axes: Axes
    ) -> None:
        self.states, self.robot, self.axes = states, states.robot, axes
        self.wrenches: dict[str, Array] = {}
        for name, wrench in loads:
            frame = self.robot.model.frame_name(name)
            self.wrenches[frame] = self.wrenches.get(frame, 0.0) + as_array("A wrench", wrench, (6,))

    @property
    def inputs(self) -> tuple[Array, Array, Array]:
        """q, qd and tau, as forward dynamics takes them."""
        return self.states["q"], self.states["qd"], self.states["tau"]

    @functools.cached_property
    def motion(self) -> tuple[Array, Array, Array]:
        """q, qd and qdd: the accelerations that were given, or else those that the given torques cause."""
        states = self.states
        caused = states.has("tau") and not states.has("qdd")
        return states["q"], states["qd"], self.acceleration() if caused else states["qdd"]

    def acceleration(self) -> Array:
        return self.robot.forward_dynamics(*self.inputs, wrenches=self.wrenches, axes=self.axes)

    def torque(self) -> Array:
        return self.robot.inverse_dynamics(*self.motion, wrenches=self.wrenches, axes=self.axes)

    def friction(self) -> Array:
        loaded = self.robot.model.drives.has("load_friction")  # or else the velocities are all that it needs
        return self.robot.friction_torque(self.states["qd"], tau=self.torque() if loaded else None)
