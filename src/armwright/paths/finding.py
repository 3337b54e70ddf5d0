"""`find_path`: a way from one position to another that touches nothing."""

from __future__ import annotations

import itertools
import reprlib
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends import Compiled
from armwright.backends.batch import get_threads
from armwright.collision.clearance import Clearance
from armwright.collision.geometry import Geometry
from armwright.errors import InputError
from armwright.paths.ends import PAST_A_LIMIT, Goal, NoPathError, free_goals, upright_goals, within_limits
from armwright.paths.kernel import BAD_END, UNLIMITED, search_kernel
from armwright.paths.limbs import forward_vectors, limbs_of
from armwright.paths.tilt import NUMBERS, Cone, Tilt
from armwright.robot.robot import Robot
from armwright.values import Array, as_finite, as_positive, as_whole

TIME_LIMIT = 5.0  # s
_FIRST_SAMPLES, _MOST_SAMPLES = 1000.0, 64_000.0  # of one search; each next one may draw twice as many
# Of the proof of one edge. Each next search allows half as many again.
_FIRST_ROUNDS, _MOST_ROUNDS = 12.0, 500.0
_INTO_HOLLOWS = 3  # one search in so many may enter the meshes' hollows, which is slower
_LARGEST_SEED = 2**63
_NO_CONE = np.zeros(NUMBERS.shape)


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
    tilt: Tilt | float | None = None,
    seed: int = 0,
    time_limit: float = TIME_LIMIT,
) -> JointPath:
    """A short path from `start` that keeps the clearance's margin from everything, or a `NoPathError`.

    `goal` is joint positions, a 4 × 4 pose of `frame` (by default the tip), or a list of either, of which
    any will do. For a pose it chooses among the solutions of inverse kinematics. The same arguments give
    the same path. It gives up after `time_limit` (s), which does not count compiling.

    With a `tilt`, which is a `Tilt` or its angle, the tool is proved to keep within that cone all the way.
    """
    if not isinstance(clearance, Clearance):
        raise InputError(
            f"find_path takes an armwright.Clearance(robot, scene=...), not {reprlib.repr(clearance)}."
        )
    if type(seed) is not int or not 0 <= seed <= _LARGEST_SEED or time_limit is not TIME_LIMIT:
        seed, time_limit = as_whole("seed", seed, 0, _LARGEST_SEED), as_positive("time_limit", time_limit)
    cone, numbers = None, _NO_CONE
    if tilt is not None:
        cone = Cone.of(clearance.robot, tilt, within_limits(clearance.robot, "start", start))
    search, limits, forwards = clearance.robot.cached(_prepare, clearance.fitted, cone.body if cone else None)
    if not (_is_plain(start, limits) and _is_plain(goal, limits)):
        start = within_limits(clearance.robot, "start", start)
        goals, origins = free_goals(clearance, start, goal, frame, seed)
    else:  # the kernel checks them
        goals, origins = goal[None], [0]

    first_sample, samples, rounds, spent = float(seed * 104_729 % 2**24), _FIRST_SAMPLES, _FIRST_ROUNDS, 0.0
    was_cut_short = False
    for attempt in itertools.count(1):
        if cone:
            numbers, goals, origins = upright_goals(cone, np.asarray(start), goals, origins)
        began, by_hulls = time.perf_counter(), float(attempt % _INTO_HOLLOWS)
        given = numbers, first_sample, samples, rounds, by_hulls
        count, which, rows = search(
            start, goals.astype(np.float32), limits, forwards, *given, clearance.margin, *clearance.tables
        )
        if count > 0:
            waypoints = rows[: int(count)].copy()
            waypoints[-1] = goals[int(which)]
            return JointPath(waypoints, origins[int(which)])
        if count == BAD_END:  # this raises the error that says why
            free_goals(clearance, within_limits(clearance.robot, "start", start), goals, frame, seed)
            break
        took = time.perf_counter() - began
        spent, first_sample = spent + took, first_sample + samples
        # Time grows faster than the samples do. A search cut short is part of the whole one.
        affordable = samples * (max(time_limit - spent, 0.0) / took) ** 0.55 * 0.9
        if was_cut_short or affordable < 1:
            break
        samples, rounds = min(2 * samples, _MOST_SAMPLES), min(1.5 * rounds, _MOST_ROUNDS)
        samples, was_cut_short = min(samples, affordable), affordable < samples
        if attempt == 1:  # a joint may have to go the long way round
            goals, origins = free_goals(clearance, start, goal, frame, seed, other_turns=True)
    raise NoPathError(
        f"No path was found in {spent:.2g} s. The obstacles {'and the cone of tilt ' * bool(cone)}may leave "
        "no way, or only a narrow one. Allow more time, ask for a smaller margin, or give a waypoint in the "
        "opening."
    )


def find_paths(
    clearance: Clearance | Sequence[Clearance],
    starts: ArrayLike,
    goals: Sequence[Goal] | Array,
    *,
    frame: str | None = None,
    tilt: Tilt | float | None = None,
    seed: int = 0,
    time_limit: float = TIME_LIMIT,
) -> list[JointPath | NoPathError]:
    """`find_path` for each goal, on all cores. A query that fails has its error in place of a path.

    There is one clearance and one start for all, or one for each.
    """
    begins = as_finite("starts", starts)
    clearances = [clearance] * len(goals) if isinstance(clearance, Clearance) else clearance
    each_start = [begins] * len(goals) if begins.ndim < 2 else list(begins)
    if not len(clearances) == len(each_start) == len(goals):
        raise InputError(
            f"There are {len(clearances)} clearances, {len(each_start)} starts and {len(goals)} goals."
        )
    threads, abandoned = get_threads(), threading.Event()
    size = max(1, min(16, len(goals) // (4 * threads)))  # a task costs about as much as an easy query

    def solve(i: int) -> JointPath | NoPathError:
        try:
            return find_path(
                clearances[i],
                each_start[i],
                goals[i],
                frame=frame,
                tilt=tilt,
                seed=seed,
                time_limit=time_limit,
            )
        except NoPathError as error:
            return error

    def solve_from(first: int) -> list[JointPath | NoPathError]:
        return [solve(i) for i in range(len(goals))[first : first + size] if not abandoned.is_set()]

    with ThreadPoolExecutor(threads) as pool:
        try:
            return list(itertools.chain.from_iterable(pool.map(solve_from, range(0, len(goals), size))))
        finally:  # after Ctrl-C or an error, only the searches under way are waited for
            abandoned.set()


def _prepare(robot: Robot, geometry: Geometry, tilted: int | None) -> tuple[Compiled, Array, Array]:
    """The kernel, compiled, and what it takes of the robot."""
    own, limbs = robot.limits, limbs_of(robot.model)
    search = search_kernel(*geometry.size, limbs, tilted)
    search.compile()
    limits = own.soft_lower, own.soft_upper, own.lower - PAST_A_LIMIT, own.upper + PAST_A_LIMIT
    return search, np.clip(limits, -UNLIMITED, UNLIMITED), forward_vectors(robot.model, geometry, limbs.hands)


def _is_plain(q: object, limits: Array) -> TypeGuard[Array]:
    return type(q) is np.ndarray and q.dtype == limits.dtype and q.shape == limits.shape[1:]
