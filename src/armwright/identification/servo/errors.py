"""How well a model replays goals that it was not fitted to, beside two baselines."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from armwright.errors import InputError
from armwright.identification.held import arm_joints
from armwright.identification.log import Log
from armwright.identification.segments import check_joints
from armwright.identification.servo.replay import interpolated, replayed, runs_of, usual_step
from armwright.robot.robot import Robot
from armwright.values import Array

_LONGEST_DELAY = 1.0  # s


@dataclass(frozen=True, eq=False)
class ReplaySignals:
    """Samples × joints. Runs follow each other without gaps in `t`."""

    t: Array
    goal: Array
    measured: Array
    before: Array
    delayed: Array
    after: Array


@dataclass(frozen=True, eq=False)
class ReplayErrors:
    """RMS position errors for each joint, in rad or m, with each run replayed from its first state."""

    before: Array  # of the file's servos, or if it has none of the goal itself
    delayed: Array  # of the goal, later by `pure_delay`
    after: Array
    mean_absolute: Array  # of the fitted model
    pure_delay: float  # s, the best for the training log
    rms_before: float  # over all joints but a gripper's, which is not told of what it holds
    rms_delayed: float
    rms: float
    signals: ReplaySignals = field(repr=False)

    @staticmethod
    def of(nominal: Robot, log: Log, after: Array, pure_delay: float, gain: Array | float) -> ReplayErrors:
        """From the positions `after` the fit, and those of the nominal robot and of a pure delay."""
        assert log.goal is not None
        before = replayed(nominal, log, gain) if nominal.model.drives.has("servo_kp") else log.goal
        models = before, _delayed(log, pure_delay), after
        each = [np.sqrt(np.mean((x - log.q) ** 2, axis=0)) for x in models]
        file, late, fitted = (float(np.sqrt(np.mean(x[_arm(nominal)] ** 2))) for x in each)
        steps = np.diff(log.t, prepend=log.t[0])
        steps[[run.start for run in runs_of(log)[1:]]] = usual_step(log)
        signals = ReplaySignals(np.cumsum(steps), log.goal, log.q, *models)
        mean = np.abs(after - log.q).mean(axis=0)
        return ReplayErrors(each[0], each[1], each[2], mean, pure_delay, file, late, fitted, signals)


def best_delay(robot: Robot, log: Log) -> float:
    """With which the goals alone come nearest to the positions: on a grid, and then a finer one."""
    best, reach = _LONGEST_DELAY / 2, _LONGEST_DELAY / 2
    for _ in range(4):
        delays = np.maximum(best + reach * np.linspace(-1, 1, 9), 0.0)
        errors = [np.sum((_delayed(log, x) - log.q)[:, _arm(robot)] ** 2) for x in delays]
        best, reach = float(delays[np.argmin(errors)]), reach / 4
    return best


def check_goal_log(log: Log, robot: Robot, training: Log) -> None:
    check_joints(log, robot)
    if log.goal is None or log.q.shape[1] != robot.dof or not len(log.t):
        raise InputError(f"{log.source} must have goals and positions of the robot's {robot.dof} joints.")
    if (log.gain is None) != (training.gain is None):
        raise InputError(f"Only one of {training.source} and {log.source} states the servo's gain.")


def _arm(robot: Robot) -> Array:
    return np.isin(robot.joint_names, arm_joints(robot))


def _delayed(log: Log, delay: float) -> Array:
    """Until a run's first goal arrives, the arm stays where it is."""
    assert log.goal is not None
    parts = []
    for run in runs_of(log):
        t = log.t[run]
        parts.append(
            np.where(t[:, None] - delay < t[0], log.q[run.start], interpolated(t - delay, t, log.goal[run]))
        )
    return np.concatenate(parts)
