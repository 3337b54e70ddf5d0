"""A slow and a fast test move that suit an arm."""

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError
from armwright.robot.robot import Robot
from armwright.trajectory import Trajectory
from armwright.trajectory.point_to_point import quintic
from armwright.values import Array, as_finite

SETTLING = 1.6  # a run lasts this many times its move, so that errors include the hold at the end
NEGLIGIBLE = 1e-12  # rad or m: rounding
_QUINTIC_PEAK = 1.875  # of its speed, over the mean
_TRAVEL = 1.0, 0.3  # rad, m; at most, and at most half of the joint's range
_SHARE = 0.7  # of each limit that the fast move may use, which leaves room for feedback
_DURATIONS = np.array([0.4, 0.5, 0.6, 0.8, 1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 15, 20, 30, 60])  # s
_SLOWER = 3
_GRIPPER = re.compile("finger|gripper|jaw|knuckle|thumb", re.IGNORECASE)


def default_moves(
    robot: Robot, start: ArrayLike | None = None, goal: ArrayLike | None = None, duration: float | None = None
) -> dict[str, Trajectory]:
    """Quintic moves about the middle of the joints' ranges.

    One is as fast as the limits allow, and one three times slower. With a `duration` there is one move.
    """
    if (passive := robot.model.drives.passive).any():
        joint = robot.joint_names[np.argmax(passive)]
        raise InputError(f"{joint!r} is passive, and cannot follow a default move. Give one that it can.")
    lower, upper = robot.limits.soft_lower, robot.limits.soft_upper
    travel = np.minimum(robot.model.by_kind(*_TRAVEL), (upper - lower) / 2)
    ends = np.where(np.isfinite(upper - lower), [lower, upper], 0.0)
    middle = np.clip(ends.mean(axis=0), lower + travel, upper - travel)
    travel = travel * _arm_joints(robot)
    q0 = middle - travel / 2 if start is None else _within_limits(robot, "start", start)
    end = np.where(travel > 0, middle + travel / 2, q0)
    q1 = end if goal is None else _within_limits(robot, "goal", goal)
    if duration is not None:
        return {"given": quintic(q0, q1, duration)}
    shortest = _shortest_duration(robot, q0, q1)
    return {"slow": quintic(q0, q1, _SLOWER * shortest), "fast": quintic(q0, q1, shortest)}


def moving_joints(moves: Iterable[Trajectory]) -> Array:
    """Which joints any of the moves turns or slides."""
    return np.max([np.ptp(move(_times(move)).q, axis=0) for move in moves], axis=0) > NEGLIGIBLE


def tuning_move(moves: Iterable[Trajectory]) -> Trajectory:
    """Another move to tune on: across the same ranges, at most as fast, with every other joint reversed."""
    samples = [move(_times(move)) for move in moves]
    q, speed = np.vstack([x.q for x in samples]), np.abs(np.vstack([x.qd for x in samples])).max(axis=0)
    low, high = q.min(axis=0), q.max(axis=0)
    moving = (high - low > NEGLIGIBLE) & (speed > 0)
    if not moving.any():
        raise InputError("Tuning needs a move in which some joint moves.")
    downwards = (q[-1] >= q[0]) == (np.cumsum(moving) % 2 == 1)
    duration = _QUINTIC_PEAK * ((high - low)[moving] / speed[moving]).max()
    return quintic(np.where(downwards, high, low), np.where(downwards, low, high), duration)


def _times(move: Trajectory) -> Array:
    return np.union1d(move.breaks, np.linspace(0.0, move.duration, 201))


def _arm_joints(robot: Robot) -> Array:
    """Which joints carry the tip or, with no tip, are not a gripper's. A lone gripper moves all the same."""
    model = robot.model
    carrying = [] if robot.tip is None else model.chain(model.frame().body)
    chosen = np.zeros(robot.dof, dtype=bool)
    for body in map(model.bodies.__getitem__, carrying or range(len(model.bodies))):
        chosen[body.coordinate] |= not _GRIPPER.search(robot.joint_names[body.coordinate])
    return chosen | ~chosen.any()


def _within_limits(robot: Robot, name: str, value: ArrayLike) -> Array:
    q = as_finite(name, value)
    if q.shape != (robot.dof,):
        joints = ", ".join(robot.joint_names)
        raise InputError(f"The {name} needs {robot.dof} values ({joints}), but has shape {q.shape}.")
    lower, upper = robot.limits.soft_lower, robot.limits.soft_upper
    if (outside := (q < lower) | (q > upper)).any():
        j = outside.argmax()
        joint, limits = robot.joint_names[j], f"[{lower[j]:g}, {upper[j]:g}]"
        raise InputError(f"The {name} puts {joint!r} at {q[j]:g}, outside its limits {limits}.")
    return q


def _shortest_duration(robot: Robot, q0: Array, q1: Array) -> float:
    unit = quintic(q0, q1, 1.0)(np.linspace(0.0, 1.0, 101))
    T, limits = _DURATIONS[:, None, None], robot.limits
    qd, qdd = unit.qd / T, unit.qdd / T**2
    torque = np.abs(needed := robot.inverse_dynamics(unit.q, qd, qdd)).max(axis=1)

    # The move may take its share of what the slowest one leaves. No timing helps a joint that has none left.
    spare = limits.effort - torque[-1]
    fits = (torque <= torque[-1] + _SHARE * spare) | (spare <= 0)
    drives = robot.model.drives  # the same for a servo's voltage, which also has to overcome back-EMF
    voltage, stall = np.abs(needed + drives.servo_back_emf * qd).max(axis=1), drives.servo_stall_torque
    hot = 0.5 + np.sqrt(0.25 + drives.servo_heating * stall**2)  # its resistance after a long stall
    spare = stall / hot - voltage[-1]
    fits &= (voltage <= voltage[-1] + _SHARE * spare) | (spare <= 0)
    fits &= np.abs(qd).max(axis=1) <= _SHARE * limits.velocity
    fits &= np.abs(qdd).max(axis=1) <= _SHARE * limits.acceleration
    if not fits[-1].all():
        joint = robot.joint_names[np.argmin(fits[-1])]
        raise InputError(
            f"The limits of {joint!r} make the move take over {_DURATIONS[-1]:g} s. Give a duration."
        )
    return float(_DURATIONS[np.argmax(fits.all(axis=1))])
