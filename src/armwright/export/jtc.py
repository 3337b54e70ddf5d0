"""Gains and trajectories for ROS 2's stock joint_trajectory_controller."""

from __future__ import annotations

from collections.abc import Mapping
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from armwright.control.guard.guard import require_traced
from armwright.control.pid import PID, Feedforward, JointImpedance
from armwright.errors import InputError
from armwright.export.folder import Export, write_folder
from armwright.export.law import require_drivers_gravity
from armwright.export.text import render, require_word
from armwright.files import PathLike
from armwright.robot.robot import Robot
from armwright.studies.choice import Choice
from armwright.trajectory import Trajectory
from armwright.trajectory.joint_trajectory import STATE_FIELDS, format_joint_trajectory
from armwright.trajectory.limits import MotionLimits
from armwright.trajectory.payloads import torques_along
from armwright.trajectory.resampling import RATE, resample
from armwright.values import Array, as_flag

# The gains of each law that are in the stock controller's units.
_AS_PID = {
    PID: {"p": "kp", "i": "ki", "d": "kd"},
    Feedforward: {"p": "kp", "i": "ki", "d": "kd"},
    JointImpedance: {"p": "stiffness", "d": "damping"},
}


def export_jtc(
    law: PID | Feedforward | JointImpedance | Choice,
    folder: PathLike,
    name: str = "joint_trajectory_controller",
    *,
    moves: Mapping[str, Trajectory] | None = None,
    rate: float = RATE,
    max_effort: ArrayLike | None = None,
    holds_gravity: bool | None = None,
) -> Export:
    """Write the law's gains as humble.yaml and jazzy.yaml, for the stock controller called `name`.

    Each move is written for both too, with `rate` points a second. Jazzy's carries the inverse dynamics as
    feed-forward effort. That leaves the arm's weight out where an integral gain takes it up, and everywhere
    if the law has `gravity=False` or the arm `holds_gravity`. If the robot's driver does, that must be stated
    before a move may carry the weight.
    """
    require_word("name", name)
    judged = None
    if isinstance(law, Choice):
        judged, law = law.setup.control_period, cast(PID, law.controller)  # its class is checked next
    if type(require_traced(law)) not in _AS_PID:
        raise InputError(
            f"The stock controller is a PID, and cannot run {type(law).__name__}. Export a PID, Feedforward "
            "or JointImpedance for it, or this law as a plugin of its own."
        )
    if "derivative_filter" in law.gains:
        raise InputError("The stock controller has no derivative_filter. Give a PID without one.")
    if law.resolved.matrices:
        raise InputError(
            f"The stock controller has one loop a joint, so {min(law.resolved.matrices)} cannot be a matrix."
        )
    if not isinstance(moves or {}, Mapping):
        raise InputError("moves must map names to trajectories, as in {'pick': move}.")
    robot, zeros = law.robot, np.zeros(law.robot.dof)
    limits = MotionLimits.of(robot, robot.dof, {"max_effort": max_effort})
    if (unknown := np.isinf(limits.effort)).any():
        raise limits.missing("A gains file", ("effort",), unknown)

    gains = dict.fromkeys("pid", zeros) | {k: law.gains.get(x, zeros) for k, x in _AS_PID[type(law)].items()}
    period = judged or max(law.period, robot.description.driver.period or 0.0)
    values = {"name": name, "robot": robot, "law": law, "gains": gains, "effort": limits.effort}
    values |= {"continuous": robot.model.continuous, "rate": max(round(1 / period), 1)}
    files = {f"{d}.yaml": render("jtc/gains.yaml", distribution=d, **values) for d in ("humble", "jazzy")}
    # An integrator that has held the arm already carries its weight when a move starts.
    held = holds_gravity is not None and as_flag("holds_gravity", holds_gravity)
    weighted = (law.gravity and not held) & (gains["i"] == 0)
    if moves and holds_gravity is None and weighted.any():
        require_drivers_gravity(robot, carries_weight=True)
    for label, move in (moves or {}).items():
        require_word("A move's name", label)
        rows = resample(robot, move, rate, max_effort=max_effort)
        t = np.unique(rows.breaks)
        state = rows(t)
        limits.require_position(f"The move {label!r}: point", state.q)
        fields = dict(zip(STATE_FIELDS, (state.q, state.qd, state.qdd), strict=True))
        files[f"{label}.humble.yaml"] = format_joint_trajectory(robot.joint_names, t, fields, rows.payloads)
        fields["effort"] = _feed_forward(robot, rows, t, weighted)
        files[f"{label}.jazzy.yaml"] = format_joint_trajectory(robot.joint_names, t, fields, rows.payloads)
    return write_folder(folder, files)


def _feed_forward(robot: Robot, move: Trajectory, t: Array, weighted: Array) -> Array:
    """The controller repeats the last point for ever, so that one's effort only holds the arm still."""
    state, moving = move(t), (t < t[-1])[:, None]
    tau = torques_along(robot, move, t, state.q, state.qd * moving, state.qdd * moving)
    return np.where(weighted, tau, tau - robot.gravity_torque(state.q))
