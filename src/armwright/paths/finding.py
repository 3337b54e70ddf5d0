"""`find_path`: a way from one position to another that touches nothing."""

from __future__ import annotations

import itertools
import reprlib
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends import Compiled
from armwright.backends.batch import get_threads
from armwright.collision.clearance import Clearance, ClosestPair
from armwright.collision.geometry import Geometry
from armwright.errors import InputError
from armwright.ik.inputs import PoseLike
from armwright.paths.kernel import BAD_END, UNLIMITED, search_kernel
from armwright.paths.limbs import forward_vectors, limbs_of
from armwright.robot.robot import Robot
from armwright.spatial.poses import pose_matrices
from armwright.values import Array, as_array, as_finite, as_positive, as_whole

Goal: TypeAlias = ArrayLike | PoseLike | Sequence[ArrayLike | PoseLike]

TIME_LIMIT = 5.0  # s
MOST_GOALS = 10_000
_FIRST_SAMPLES, _MOST_SAMPLES = 1000.0, 64_000.0  # of one search; each next one may draw twice as many
_FIRST_ROUNDS, _MOST_ROUNDS = (
    12.0,
    500.0,
)  # of the proof of one edge; each next search allows half as many again
_INTO_HOLLOWS = 3  # one search in so many may enter the meshes' hollows, which is slower
_LARGEST_SEED = 2**63
_PAST_A_LIMIT = 4e-6  # rad or m, that an end may be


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


@dataclass(frozen=True, eq=False)
class JointPath:
    """Straight edges in joint space, each of which is proved free along its whole length."""

    waypoints: Array  # (k, dof), from the start to a goal
    goal: int  # which of the goals that were given it ends at

    @property
    def length(self) -> float:
        """In joint space."""
        return float(np.linalg.norm(np.diff(self.waypoints, axis=0), axis=1).sum())


def find_path(
    clearance: Clearance,
    start: ArrayLike,
    goal: Goal,
    *,
    frame: str | None = None,
    seed: int = 0,
    time_limit: float = TIME_LIMIT,
) -> JointPath:
    """A short path from `start` that keeps the clearance's margin from everything, or a `NoPathError`.

    `goal` is joint positions, a 4 × 4 pose of `frame` (by default the tip), or a list of either, of which
    any will do. For a pose it chooses among the solutions of inverse kinematics. The same arguments give
    the same path. It gives up after `time_limit` (s), which does not count compiling.
    """
    if not isinstance(clearance, Clearance):
        raise InputError(
            f"find_path takes an armwright.Clearance(robot, scene=...), not {reprlib.repr(clearance)}."
        )
    if type(seed) is not int or not 0 <= seed <= _LARGEST_SEED or time_limit is not TIME_LIMIT:
        seed, time_limit = as_whole("seed", seed, 0, _LARGEST_SEED), as_positive("time_limit", time_limit)
    search, limits, forwards = clearance.robot.cached(_prepare, clearance.fitted)
    if not (_is_plain(start, limits) and _is_plain(goal, limits)):
        start = _within(clearance.robot, "start", start)
        goals, origins = _free_goals(clearance, start, goal, frame, seed)
    else:  # the kernel checks them
        goals, origins = goal[None], [0]
    ends, context = (
        (start, goals.astype(np.float32), limits, forwards),
        (clearance.margin, *clearance.tables),
    )

    first, samples, rounds, spent = float(seed * 104_729 % 2**24), _FIRST_SAMPLES, _FIRST_ROUNDS, 0.0
    for attempt in itertools.count():
        began = time.perf_counter()
        count, which, rows = search(
            *ends, first, samples, rounds, float((attempt + 1) % _INTO_HOLLOWS), *context
        )
        if count > 0:
            waypoints = rows[: int(count)].copy()
            waypoints[-1] = goals[int(which)]
            return JointPath(waypoints, origins[int(which)])
        if count == BAD_END:
            _free_goals(clearance, _within(clearance.robot, "start", start), goals, frame, seed)
        took = time.perf_counter() - began
        spent, first = spent + took, first + samples
        # Time grows faster than the samples do. A search cut short is part of the whole one.
        affordable = samples * (max(time_limit - spent, 0.0) / took) ** 0.55 * 0.9
        if count == BAD_END or samples < min(_FIRST_SAMPLES * 2**attempt, _MOST_SAMPLES) or affordable < 1:
            break
        samples, rounds = min(2 * samples, _MOST_SAMPLES, affordable), min(1.5 * rounds, _MOST_ROUNDS)
    raise NoPathError(
        f"No path was found in {spent:.2g} s. The obstacles may leave no way, or only a narrow one. "
        "Allow more time, ask for a smaller margin, or give a waypoint in the opening."
    )


def find_paths(
    clearance: Clearance | Sequence[Clearance],
    starts: ArrayLike,
    goals: Sequence[Goal] | Array,
    *,
    frame: str | None = None,
    seed: int = 0,
    time_limit: float = TIME_LIMIT,
) -> list[JointPath | NoPathError]:
    """`find_path` for each goal, on all cores. A query that fails has its error in place of a path.

    There is one clearance and one start for all, or one for each.
    """
    begins = as_finite("starts", starts)
    each: list[Sequence[Any]] = [
        [clearance] * len(goals) if isinstance(clearance, Clearance) else clearance,
        [begins] * len(goals) if begins.ndim < 2 else list(begins),
        list(goals),
    ]
    if len(set(map(len, each))) > 1:
        raise InputError(
            f"There are {len(each[0])} clearances, {len(each[1])} starts and {len(goals)} goals."
        )

    def solve(query: tuple[Clearance, Array, Goal]) -> JointPath | NoPathError:
        try:
            return find_path(*query, frame=frame, seed=seed, time_limit=time_limit)
        except NoPathError as error:
            return error

    queries, threads = list(zip(*each, strict=True)), get_threads()
    size = max(1, min(16, len(queries) // (4 * threads)))  # a task costs about as much as an easy query
    with ThreadPoolExecutor(threads) as pool:
        parts = pool.map(
            lambda i: [solve(query) for query in queries[i : i + size]], range(0, len(queries), size)
        )
        return [result for part in parts for result in part]


def _prepare(robot: Robot, geometry: Geometry) -> tuple[Compiled, Array, Array]:
    """The kernel, compiled, and what it takes of the robot."""
    own, limbs = robot.limits, limbs_of(robot.model)
    search = search_kernel(*geometry.size, limbs)
    search.compile()
    limits = own.soft_lower, own.soft_upper, own.lower - _PAST_A_LIMIT, own.upper + _PAST_A_LIMIT
    return search, np.clip(limits, -UNLIMITED, UNLIMITED), forward_vectors(robot.model, geometry, limbs.hands)


def _is_plain(q: object, limits: Array) -> TypeGuard[Array]:
    return type(q) is np.ndarray and q.dtype == limits.dtype and q.shape == limits.shape[1:]


def _within(robot: Robot, name: str, value: object) -> Array:
    q, (lower, upper) = as_array(name, value, (robot.dof,)), (robot.limits.lower, robot.limits.upper)
    if (past := np.flatnonzero(np.maximum(lower - q, q - upper) > 0.5 * _PAST_A_LIMIT)).size:
        i = past[0]
        raise InputError(
            f"The {name} has {robot.joint_names[i]} at {q[i]:.7g}, "
            f"outside its limits of {lower[i]:.7g} to {upper[i]:.7g}."
        )
    return q


def _free_goals(
    clearance: Clearance, start: Array, goal: Any, frame: str | None, seed: int
) -> tuple[Array, list[int]]:
    """As joint positions, the nearest first, with the number of the goal that each came from."""
    robot, given = clearance.robot, pose_matrices(goal, "goal")
    if (
        not hasattr(given, "__len__")
        or getattr(given, "ndim", 1) == 0
        or not len(given)
        or len(given) > MOST_GOALS
    ):
        raise InputError(
            f"goal must be joint positions, a pose, or 1 to {MOST_GOALS:,} of them, not {reprlib.repr(goal)}."
        )
    given = [pose_matrices(item, "goal") for item in given]
    is_one = np.ndim(given[0]) == 0 or _is_pose(given)
    found = []
    for item in [given] if is_one else given:
        if np.ndim(item) < 2:
            found.append(_within(robot, "goal", item)[None])
        else:
            from armwright.ik.branches import ik_branches

            branches = ik_branches(
                robot, as_array("A goal's pose", item, (4, 4)), start, frame=frame, seed=seed
            )
            found.append(branches.q[branches.valid])
    goals, origins = np.concatenate(found), np.repeat(np.arange(len(found)), list(map(len, found)))
    if not len(goals):
        raise NoPathError("No joint positions within the limits reach the goal's pose.", "unreachable")
    _require_free(clearance, "start", start[None])
    free = _require_free(clearance, "goal", goals)
    order = np.argsort(np.linalg.norm(goals[free] - start, axis=1), kind="stable")
    return goals[free][order], origins[free][order].tolist()


def _is_pose(rows: list[Any]) -> bool:
    """Four rows of four could be positions of four joints, unless they have a pose's last row and axes."""
    if len(rows) != 4 or any(np.shape(own) != (4,) for own in rows):
        return False
    matrix = as_finite("goal", rows)
    return bool(
        np.array_equal(matrix[3], [0, 0, 0, 1])
        and np.allclose(matrix[:3, :3].T @ matrix[:3, :3], np.eye(3), atol=0.01)
    )


def _require_free(clearance: Clearance, name: Literal["start", "goal"], positions: Array) -> Array:
    """Which are free. If none is, the error tells of the one that is nearest to it."""
    free = clearance.prove(np.stack([positions, positions], axis=1))  # as the search will
    if free.any():
        return free
    best = positions[clearance.smallest(positions).argmax()]
    closest = clearance.obstruction(best) or clearance.closest(best)
    assert closest is not None
    subject = (
        f"The {name} is not free:"
        if len(positions) == 1
        else f"None of the {len(positions)} goals is free. At best,"
    )
    margin = (
        f", within the margin of {1000 * clearance.margin:.3g} mm"
        if clearance.margin and closest.distance > 0
        else ""
    )
    raise NoPathError(f"{subject} {closest}{margin}.", name, closest)
