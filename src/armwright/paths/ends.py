"""The start and the goals of a search, as joint positions that are within limits and free."""

from __future__ import annotations

import reprlib
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from armwright.collision.clearance import Clearance, ClosestPair
from armwright.collision.fixtures import FLOOR
from armwright.errors import InputError
from armwright.ik.inputs import PoseLike
from armwright.paths.tilt import Cone
from armwright.robot.robot import Robot
from armwright.spatial.poses import pose_matrices
from armwright.values import Array, as_array, as_finite

Goal: TypeAlias = ArrayLike | PoseLike | Sequence[ArrayLike | PoseLike]

MOST_GOALS = 10_000
_WIDEST_DOUBT = 0.01  # m, that rounding leaves in a cell of any real size
MEASURED = 1e-3  # rad or m, that a start may be past a limit
PAST_A_LIMIT = 4e-6  # rad or m, that a goal may be
_TILT_RESERVE = 2e-3  # rad, for the rounding of the path's corners


class NoPathError(InputError):
    """`cause` is "start" or "goal" if that is not free, and then `closest` has the pair and the depth.

    It is "unreachable" for a pose with no joint positions, and "time" if the search gave up.
    """

    def __init__(
        self,
        message: str,
        cause: Literal["start", "goal", "unreachable", "time"] = "time",
        closest: ClosestPair | None = None,
    ) -> None:
        super().__init__(message)
        self.cause, self.closest = cause, closest


def within_limits(robot: Robot, name: str, value: object) -> Array:
    q, lower, upper = as_array(name, value, (robot.dof,)), robot.limits.lower, robot.limits.upper
    most = MEASURED if name == "start" else 0.5 * PAST_A_LIMIT
    if (past := np.flatnonzero(np.maximum(lower - q, q - upper) > most)).size:
        i = past[0]
        raise InputError(
            f"The {name} has {robot.joint_names[i]} at {q[i]:.7g}, "
            f"outside its limits of {lower[i]:.7g} to {upper[i]:.7g}."
        )
    return q


def free_goals(
    clearance: Clearance, start: Array, goal: Goal, frame: str | None, seed: int, *, other_turns: bool = False
) -> tuple[Array, list[int]]:
    """As joint positions, the nearest first, with the number of the goal that each came from.

    With `other_turns`, a pose also gives those that one joint reaches by going the other way round.
    """
    robot, found = clearance.robot, []
    for item in _each_goal(goal):
        if np.ndim(item) < 2:
            found.append(within_limits(robot, "goal", item)[None])
        else:
            solutions = _solutions(clearance, start, as_array("A goal's pose", item, (4, 4)), frame, seed)
            found.append(_with_other_turns(robot, start, solutions, frame) if other_turns else solutions)
    goals, origins = np.concatenate(found), np.repeat(np.arange(len(found)), list(map(len, found)))
    if not len(goals):
        raise NoPathError("No joint positions within the limits reach the goal's pose.", "unreachable")
    _require_free(clearance, "start", start[None])
    free = _require_free(clearance, "goal", goals)
    order = np.argsort(np.linalg.norm(goals[free] - start, axis=1), kind="stable")[:MOST_GOALS]
    return goals[free][order], origins[free][order].tolist()


def upright_goals(
    cone: Cone, start: Array, goals: Array, origins: list[int]
) -> tuple[Array, Array, list[int]]:
    """The numbers of the cone to search in, and the goals within it."""
    angles = cone.angles(np.vstack([start, goals]))
    inside = angles < cone.angle - _TILT_RESERVE / 100
    if not inside[0]:
        raise NoPathError(f"At the start the tool is {cone.excess(angles[0])}.", "start")
    if not len(kept := np.flatnonzero(inside[1:])):
        raise NoPathError(f"At the goal the tool is {cone.excess(angles[1:].min())}.", "goal")
    reserve = min(_TILT_RESERVE, 0.25 * (cone.angle - angles[inside].max()))
    return cone.narrowed(reserve).numbers, goals[kept], [origins[i] for i in kept]


def _each_goal(goal: Goal) -> list[Any]:
    """Each is joint positions or a matrix."""
    given: Any = pose_matrices(goal, "goal")
    has_length = hasattr(given, "__len__") and getattr(given, "ndim", 1) > 0
    if not has_length or not 0 < len(given) <= MOST_GOALS:
        raise InputError(
            f"goal must be joint positions, a pose, or 1 to {MOST_GOALS:,} of them, not {reprlib.repr(goal)}."
        )
    items = [pose_matrices(item, "goal") for item in given]
    return [items] if np.ndim(items[0]) == 0 or _is_pose(items) else items


def _is_pose(rows: list[Any]) -> bool:
    """Four rows of four could be positions of four joints, unless they have a pose's last row and axes."""
    if len(rows) != 4 or any(np.shape(own) != (4,) for own in rows):
        return False
    matrix = as_finite("goal", rows)
    return bool(
        np.array_equal(matrix[3], [0, 0, 0, 1])
        and np.allclose(matrix[:3, :3].T @ matrix[:3, :3], np.eye(3), atol=0.01)
    )


def _solutions(clearance: Clearance, start: Array, pose: Array, frame: str | None, seed: int) -> Array:
    """If none of the branches is free, a spare joint may still give a solution that is."""
    from armwright.ik.branches import ik_branches
    from armwright.ik.solve import solve_ik

    branches = ik_branches(clearance.robot, pose, start, frame=frame, seed=seed)
    solutions = branches.q[branches.valid]
    if not len(solutions) or _are_free(clearance, solutions).any():
        return solutions
    found = solve_ik(clearance.robot, pose, start, frame=frame, seed=seed, clearance=clearance)
    return found.q[None] if found.success else solutions


def _with_other_turns(robot: Robot, start: Array, solutions: Array, frame: str | None) -> Array:
    from armwright.ik.chain import TURN, Chain

    chain, found = Chain(robot.model, frame), [solutions]
    for joint in np.compress(chain.periodic, chain.joints):
        turned = solutions.copy()
        turned[:, joint] -= np.copysign(TURN, solutions[:, joint] - start[joint])
        lower, upper = robot.limits.soft_lower[joint], robot.limits.soft_upper[joint]
        found.append(turned[(lower <= turned[:, joint]) & (turned[:, joint] <= upper)])
    return np.concatenate(found)


def _are_free(clearance: Clearance, positions: Array) -> Array:
    """By the proof that the search will use."""
    return clearance.prove(np.stack([positions, positions], axis=1))


def _require_free(clearance: Clearance, name: Literal["start", "goal"], positions: Array) -> Array:
    """Which are free. If none is, the error tells of the one that is nearest to it."""
    free = _are_free(clearance, positions)
    if free.any():
        return free
    best = positions[clearance.smallest(positions).argmax()]
    closest = clearance.obstruction(best) or clearance.closest(best)
    if closest is None or closest.distance > clearance.margin + _WIDEST_DOUBT:
        raise InputError(f"The {name} cannot be proved free: a joint position or an obstacle is too large.")
    message = f"The {name} is not free: {closest}"
    if len(positions) > 1:
        message = f"None of the {len(positions)} goals is free. At best, {closest}"
    if clearance.margin and closest.distance > 0:
        message += f", within the margin of {1000 * clearance.margin:.3g} mm"
    if closest.pair[1] == FLOOR:
        message += ". If the arm may reach below its base, lower the floor or have none"
    raise NoPathError(f"{message}.", name, closest)
