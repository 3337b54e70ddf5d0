"""Jerk-limited moves, which Ruckig plans. It is never given waypoints, as it would send them to a server."""

import math
from itertools import accumulate, pairwise
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends import Compiled
from armwright.robot.robot import Robot
from armwright.trace import Argument, Scalar, where
from armwright.trajectory.limits import InfeasibleError, LimitOptions, MotionLimits
from armwright.trajectory.point_to_point import RESIDUE, EndState, plan_each
from armwright.trajectory.shortest import shortest
from armwright.trajectory.trajectory import Trajectory
from armwright.values import Array

_PHASES = 10  # two that brake a start beyond a limit, Ruckig's seven, and what follows them
_BRAKED = 1.02  # times the velocity limit: the most that a start's acceleration may carry a joint to
_PIECE = Argument("begin", ()), Argument("end", ()), Argument("phases", (5, _PHASES))
_INSTANT = 1e-12  # s; phases that end closer together than this end together
_UNLIMITED = 1e4  # stands in for a limit that is unknown and not needed


def jerk_limited(
    q0: ArrayLike,
    q1: ArrayLike,
    duration: ArrayLike | None = None,
    *,
    qd0: ArrayLike = 0.0,
    qd1: ArrayLike = 0.0,
    qdd0: ArrayLike = 0.0,
    qdd1: ArrayLike = 0.0,
    robot: Robot | None = None,
    **limits: Unpack[LimitOptions],
) -> Trajectory:
    """The fastest move from `q0` to `q1` under velocity, acceleration and jerk limits, or one of `duration`.

    Where the robot's torque would not suffice, the acceleration limits are lowered until it does.
    """
    return plan_each(_plan, (q0, qd0, qdd0), (q1, qd1, qdd1), duration, robot, limits)


def _plan(start: EndState, goal: EndState, T: float | None, limits: MotionLimits) -> Trajectory:
    for name in ("acceleration", "jerk"):
        if np.count_nonzero(unknown := np.isinf(getattr(limits, name))):
            moving = (start[0] != goal[0]) | np.any([*start[1:], *goal[1:]], axis=0)
            if (moving & unknown).any():
                raise limits.missing("A jerk-limited move", (name,), moving & unknown)
    if np.count_nonzero(start[2]):
        peak = np.abs(start[1] + start[2] * np.abs(start[2]) / (2.0 * limits.jerk))
        if (past := peak > _BRAKED * limits.velocity).any():
            j = int(past.argmax())
            raise InfeasibleError(
                f"There is no jerk-limited move from this start: joint {limits.name(j)!r} will "
                f"inevitably reach {peak[j]:.4g} {limits.unit('velocity', j)}, past its velocity limit of "
                f"{limits.velocity[j]:.4g}.",
                limits.name(j),
                0.0,
            )
    goal = np.where(np.abs(goal[0] - start[0]) < RESIDUE, start[0], goal[0]), *goal[1:]
    at_ends = np.maximum(np.minimum(abs(start[2]), limits.acceleration), abs(goal[2]))
    if limits.knows("tool_speed") and not np.any([start[1], goal[1]]):
        limits = limits.along_line(start[0], goal[0])

    def make(slowing: float) -> Trajectory:
        acceleration = np.maximum(limits.acceleration / slowing**2, at_ends)
        return _ruckig(start, goal, T, limits.velocity, acceleration, limits.jerk)

    move = shortest(make, limits, "the move", 1.0, ("effort",), most=100.0) if limits.robot else make(1.0)
    if T is not None and move.duration > T * (1.0 + 1e-9):
        raise InfeasibleError(
            f"The limits do not allow this move in {T:g} s. The next duration that they allow is "
            f"{move.duration:.6g} s."
        )
    return move


def _ruckig(start: EndState, goal: EndState, T: float | None, *limits: Array) -> Trajectory:
    import ruckig

    dof = len(start[0])
    task, result, planner = ruckig.InputParameter(dof), ruckig.Trajectory(dof), ruckig.Ruckig(dof)
    task.current_position, task.current_velocity, task.current_acceleration = (x.tolist() for x in start)
    task.target_position, task.target_velocity, task.target_acceleration = (x.tolist() for x in goal)
    task.max_velocity, task.max_acceleration, task.max_jerk = (
        [_UNLIMITED if x == math.inf else x for x in limit.tolist()] for limit in limits
    )
    task.synchronization, task.minimum_duration = ruckig.Synchronization.Phase, T
    try:
        task.validate(False, True)
        if (outcome := planner.calculate(task, result)) != ruckig.Result.Working:
            raise RuntimeError(f"Ruckig ends with {outcome.name}.")
    except (ruckig.RuckigError, RuntimeError, ValueError) as error:  # its bindings lack some of its codes
        cause = str(error).strip().removeprefix("[ruckig] ").splitlines()[0].removesuffix(" input: ")
        raise InfeasibleError(f"There is no jerk-limited move between these states: {cause}") from None
    return _as_pieces(result)


def _as_pieces(result: Any) -> Trajectory:
    """Each joint's profile is seven phases of constant jerk; a piece ends wherever one of those does."""
    profiles, duration = result.profiles[0], result.duration
    times, values = set(), []
    for profile in profiles:
        brake, p, v, a, j = profile.brake, profile.p, profile.v, profile.a, profile.j
        if brake.duration > 0:
            begins = [0.0, *accumulate([*brake.t, *profile.t])]
            values += [*begins, *brake.p, *p, *brake.v, *v, *brake.a, *a, *brake.j, *j, 0.0]
        else:
            begins = [0.0, 0.0, 0.0, *accumulate(profile.t)]
            values += [*begins, 0.0, 0.0, *p, 0.0, 0.0, *v, 0.0, 0.0, *a, 0.0, 0.0, *j, 0.0]
        times.update(begins)
    inner = (t for before, t in pairwise(sorted(times)) if before + _INSTANT < t < duration - _INSTANT)
    breaks = np.array([0.0, *inner, duration])
    # A row for each piece and joint, so that one kernel serves any number of joints.
    count, dof = len(breaks) - 1, len(profiles)
    edges = breaks.repeat(dof)
    phases = np.fromiter(values, float, len(values))[None].repeat(count, axis=0).reshape(-1, 5, _PHASES)
    cubics = Compiled.shared(_cubic, *_PIECE)(edges[:-dof], edges[dof:], phases)
    return Trajectory(breaks, cubics.reshape(count, dof, 4).mT.copy())


def _cubic(_: None, begin: Scalar, end: Scalar, phases: Array) -> Array:
    """One joint's piece from `begin` to `end`, given the t, q, qd, qdd and jerk at each phase's start."""
    current, *later = phases.T
    for phase in later:
        current = where(phase[0] < 0.5 * (begin + end), phase, current)
    t, q, qd, qdd, jerk = current
    h = begin - t
    position, velocity = q + h * (qd + h * (qdd / 2 + h * jerk / 6)), qd + h * (qdd + h * jerk / 2)
    return np.array([position, velocity, (qdd + h * jerk) / 2, jerk / 6])
