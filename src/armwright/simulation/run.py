"""The result of a simulation."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from armwright.control.controller import Memory, State
from armwright.results import Recorded, Shown
from armwright.robot.robot import Robot
from armwright.values import Array

if TYPE_CHECKING:
    from armwright.simulation.report import RunReport


@dataclass(frozen=True, eq=False, repr=False)
class Run(Shown, Recorded):
    """Signals have the axes (batch..., time, joint), and summaries (batch..., joint)."""

    plant: Robot  # the arm that was simulated
    t: Array  # s, from 0 to the duration, inclusive; empty, as all signals are, if nothing was recorded
    q: Array  # of the links
    qd: Array
    tau: Array  # that the motors give from each time on, within the plant's limits
    q_ref: Array
    q_motor: Array  # on the motors' side of elastic drives; `q` itself for rigid ones
    measured: State  # what the sensors last read, before any injected fault
    signals: dict[str, Array]  # what the controller shows of its memory
    memory: Memory  # the controller's, at the end
    rms_error: Array
    peak_error: Array
    rms_torque: Array
    peak_torque: Array
    saturation: Array  # the share of steps that asked for more than the torque limit
    at_stop: Array  # the share of steps that a joint pressed on a stop
    diverged: bool | Array  # for each run; its errors are then infinite, and its later signals NaN
    # N, of each of the setup's planes on the arm, in world axes: (batch..., time, plane, 3).
    contact: Array = field(default_factory=lambda: np.zeros((0, 0, 3)))

    @property
    def joint_names(self) -> tuple[str, ...]:
        """The plant's free joints, in the order of the signals' last axis."""
        return self.plant.joint_names

    @property
    def error(self) -> Array:
        """q_ref - q."""
        return self.q_ref - self.q

    def report(self) -> RunReport:
        from armwright.simulation.report import RunReport

        return RunReport(self)

    def __repr__(self) -> str:
        batch = f", batch {self.q.shape[:-2]}" if self.q.ndim > 2 else ""
        span = f"of {self.t[-1]:g} s in {len(self.t) - 1} steps" if len(self.t) else "without signals"
        return f"<Run {span}, {len(self.joint_names)} joints{batch}>"
