"""Follows a table of targets from one start, each from the solution of the one before.

Where smallest steps cannot finish a path, or take it onto a limit, spare joints are steered. They slide in
proportion to the distance that the target moves, under wishes that change smoothly with that distance. So
the path stays smooth, rests where the target rests, and hardly depends on sampling.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from armwright.ik.chain import Chain
from armwright.ik.descent import DAMPED, descend, shortened
from armwright.ik.goal import SETTINGS, Goal, SolverSettings
from armwright.ik.preferences import self_motion
from armwright.model.model import Model
from armwright.robot.robot import Robot
from armwright.trace import Argument, Scalar, all_of, less, less_equal, logical_and, logical_not, scan, where
from armwright.values import Array

_REFINE = 1e-4  # of the tolerance, so that differences of the path are smooth
_ROUNDING = 1e-9  # m or rad
_TUNING = SETTINGS, Argument("max_step", ()), Argument("spare", ())
_PATIENT = replace(DAMPED, patience=10, progress=0.9)  # there are no restarts to fall back on
_PUSHES = (2.0, 8.0)  # away from the limits, in rad for each unit of distance
_BACK_UP = (0.3, 16.0)  # the least and most distance
_SWERVE = 2.0  # rad for each unit of distance, of a typical wish
_MOST_SEARCHES = 8  # as one may end in a blind alley
_MOST_TRIES, _MOST_FRUITLESS = 150, 25  # of one search
_ROWS_RETRIED = 400_000  # a long path gets fewer searches


class PathAttempt(NamedTuple):
    followed: int  # rows
    met: bool  # by the last row of `q`, which may yet be a jump away
    q: Array  # the rows that were followed, then the attempt at the next one if there is one


@dataclass(frozen=True, eq=False)
class Follower:
    robot: Robot
    chain: Chain
    table: Array  # a row is a pose, a position, or a position above a unit axis
    numbers: Array  # the packed `SolverSettings`
    max_step: float

    @property
    def has_spare_joints(self) -> bool:
        settings = SolverSettings.unpacked(self.numbers)
        kind = self.table.shape[1:], tuple(settings.weights > 0), tuple(settings.tool_axis)
        return bool(self.robot.cached(_has_spare_joints, self.chain.frame, *kind))

    def finishes(self, run: PathAttempt) -> bool:
        return run.followed == len(self.table)

    def run(self, start: Array, steering: Array | None = None, first: int = 0) -> PathAttempt:
        """From `start` at the row `first`, which the result counts from. See `_slide` for `steering`."""
        tables = [self.table[first:]] if steering is None else [self.table[first:], steering[first:]]
        named = zip(("poses", "steering"), tables, strict=False)
        arguments = [Argument("q0", (self.robot.dof,)), *_TUNING]
        arguments += [Argument(name, x.shape[1:], table=True) for name, x in named]
        kernel = self.robot.kernel(_follow, arguments, frame=self.chain.frame)
        followed, met, q = kernel(start, self.numbers, self.max_step, float(self.has_spare_joints), *tables)
        return PathAttempt(int(followed), bool(met), q[: int(followed) + 1])


def _goal(chain: Chain, numbers: Array, row: Array) -> Goal:
    return Goal.of(chain, numbers, *(row if row.shape == (2, 3) else [row]))


def _has_spare_joints(
    robot: Robot, frame: str, shape: tuple[int, ...], counted: tuple[bool, ...], tool_axis: tuple[float, ...]
) -> bool:
    """By the Jacobian's rank at an arbitrary place: a planar arm meets some conditions at no cost."""
    chain = Chain(robot.model, frame)
    x = chain.restart(1.0)
    pose = chain.pose(x)
    reached = pose.matrix() if shape == (4, 4) else np.array([pose.translation, pose.rotation @ tool_axis])
    numbers = SolverSettings(0, 0, 0, 0, 0, np.array(counted), np.array(tool_axis)).packed()
    goal = _goal(chain, numbers, reached[0] if shape == (3,) else reached)
    jacobian = goal.balanced[:, None] * goal.linearised(x)[1]
    return bool(np.linalg.matrix_rank(jacobian.astype(float), rtol=1e-9) < len(chain))


class _FollowState(NamedTuple):
    x: Array
    step: Array
    rows: Scalar  # followed so far
    met: Scalar  # by the last row that was tried


def _follow(
    model: Model, q0: Array, numbers: Array, max_step: Scalar, spare: Scalar, *tables: Any, frame: str
) -> tuple[Scalar, Scalar, Array]:
    """The fields of a `PathAttempt`."""
    chain = Chain(model, frame)

    def advance(state: _FollowState, rows: tuple[Array, ...]) -> tuple[_FollowState, Array, Scalar]:
        goal = _goal(chain, numbers, rows[0])
        if len(rows) == 2:
            lead = shortened(_slide(goal, state.x, rows[1]), 0.5 * max_step)
        else:  # spare joints would drift on for ever if they repeated their steps
            lead = where(logical_and(_repeats(goal, state), less(spare, 0.5)), state.step, 0.0)
        found = descend(goal, state.x + lead, goal.settings.iterations, method=_PATIENT, refine=_REFINE)
        step = found.x - state.x
        followed = logical_and(found.solved, all_of(less_equal(abs(step), max_step)))
        state = _FollowState(found.x, step, state.rows + where(followed, 1.0, 0.0), found.solved)
        return state, chain.merged(found.x, q0), logical_not(followed)

    last, path = scan(advance, _FollowState(q0[chain.joints], np.zeros(len(chain)), 0.0, False), tables)
    return last.rows, last.met, path


def _repeats(goal: Goal, state: _FollowState) -> Scalar:
    """Whether the last step once more is clearly closer. Taking it crosses a singularity smoothly."""
    here, ahead = (goal.balanced * goal.error(x) for x in (state.x, state.x + state.step))
    return less(ahead @ ahead + _ROUNDING**2, 0.25 * (here @ here))


def _slide(goal: Goal, x: Array, steering: Array) -> Array:
    """A move of the spare joints. `steering` is a wish for each joint, then a push away from the limits."""
    return self_motion(goal, x, steering[:-1] - steering[-1] * goal.chain.off_centre(x) ** 5)


def steered(follower: Follower, plain: PathAttempt, is_reachable: Callable[[int], bool]) -> PathAttempt:
    """The best run from the start of `plain`. `is_reachable` says if a row has any solution at all."""
    if _is_clear(follower, plain) or not plain.followed or not follower.has_spare_joints:
        return plain
    lengths = _lengths(follower)
    tried = []
    for push in _PUSHES:
        steering = np.zeros((len(lengths), len(follower.chain) + 1))
        steering[:, -1] = push * lengths
        if _is_clear(follower, run := follower.run(plain.q[0], steering)):
            return run
        tried.append((run, steering))
    best, rng = plain, np.random.default_rng(0)
    for search in range(int(np.clip(_ROWS_RETRIED / (_MOST_FRUITLESS * len(lengths)), 1, _MOST_SEARCHES))):
        if follower.finishes(best) or not is_reachable(best.followed):
            break
        run = _swerved(follower, *tried[search % len(tried)], lengths, rng)
        best = max(best, run, key=lambda run: run.followed)
    return best


def _is_clear(follower: Follower, run: PathAttempt) -> bool:
    """Whether it finishes without running onto a limit, which would put a kink in it."""
    if not follower.finishes(run):
        return False
    chain = follower.chain
    x = run.q[:, chain.joints]
    on_limit = (x <= chain.lower) | (chain.upper <= x)
    return not (on_limit[1:] > on_limit[:-1]).any()


def _lengths(follower: Follower) -> Array:
    """The distance to each target from the one before: in rad, and in halves of the arm's size."""
    change, per_metre = np.diff(follower.table, axis=0, prepend=follower.table[:1]), 2.0 / follower.chain.size
    scales = {(3,): per_metre, (2, 3): [[per_metre], [1.0]], (4, 4): [0.5**0.5] * 3 + [per_metre]}
    return np.linalg.norm((change * np.array(scales[change.shape[1:]])).reshape(len(change), -1), axis=1)


def _swerved(
    follower: Follower, best: PathAttempt, steering: Array, lengths: Array, rng: np.random.Generator
) -> PathAttempt:
    """Back up from where the run stops and swerve at random, keeping each swerve that gets further."""
    distance, fruitless = np.cumsum(lengths), 0
    for _ in range(_MOST_TRIES):
        if follower.finishes(best) or fruitless == _MOST_FRUITLESS:
            break
        width = np.exp(rng.uniform(*np.log(_BACK_UP)))
        phase = np.clip((distance - distance[best.followed]) / width, -1.0, 1.0)
        first = max(min(int(np.argmax(phase > -1.0)), best.followed) - 1, 0)
        swerve = steering.copy()
        wish = rng.normal(0.0, _SWERVE, len(follower.chain))
        swerve[:, :-1] += np.outer((1.0 - phase**2) ** 2 * lengths, wish)
        # The run goes on from a row that it has reached, so that row must not slide again.
        resumed = np.where(np.arange(len(swerve))[:, None] > first, swerve, 0.0)
        run = follower.run(best.q[first], resumed, first)
        fruitless += 1
        if first + run.followed > best.followed:
            best = PathAttempt(first + run.followed, run.met, np.concatenate([best.q[:first], run.q]))
            steering, fruitless = swerve, 0
    return best
