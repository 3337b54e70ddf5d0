"""Solutions that touch nothing: more attempts for those that do, and what blocks the rest."""

import dataclasses
import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from armwright.collision.checks import require_clearance
from armwright.collision.clearance import Clearance
from armwright.ik.chain import Chain
from armwright.ik.descent import METHODS
from armwright.ik.goal import Goal, SolverSettings
from armwright.ik.inputs import arguments
from armwright.ik.result import Cause, IKResult
from armwright.ik.search import attempt, verdict
from armwright.model.model import Model
from armwright.robot.robot import Robot
from armwright.trace import Argument, Scalar
from armwright.values import Array

_FIRST_ROUND = 16  # attempts; each later round has as many as all before it
_MOST_AT_ONCE = 2**16  # attempts, of all targets together


def cleared(
    robot: Robot,
    clearance: Clearance,
    found: IKResult,
    problem: tuple[Array, ArrayLike, Array, ArrayLike | None],
    frame: str,
    method: str,
) -> IKResult:
    """`problem` is the target, start, packed settings and axis that `found` answers.

    Of the free solutions in the first round that has any, the one nearest the start is taken.
    """
    require_clearance(clearance, robot)
    if not np.any(blocked := found.success & ~np.asarray(clearance.free(found.q))):
        return found
    target, start, numbers, axis = problem
    shape = (3,) if target.shape[-1] == 3 else (4, 4)
    given = [(target, shape), (start, (robot.dof,)), *([] if axis is None else [(axis, (3,))])]
    targets, starts, *axes = (np.broadcast_to(x, blocked.shape + own)[blocked] for x, own in given)
    listed = arguments(robot, shape, axis is not None, Argument("number", ()))
    solver = robot.kernel(_attempt, listed, frame=frame, method=method)

    fields = {x.name: np.array(getattr(found, x.name)) for x in dataclasses.fields(found)}
    rows = {name: values[blocked] for name, values in fields.items()}
    rows["success"][:], rows["_cause"][:] = False, Cause.COLLISION
    waiting, tried, most = np.arange(len(starts)), 0, int(SolverSettings.unpacked(numbers).restarts)
    while len(waiting) and tried < most:
        count = min(max(tried, _FIRST_ROUND), most - tried, max(_MOST_AT_ONCE // len(waiting), 1))
        target_rows, start_rows, *axis_rows = (x[waiting, None] for x in (targets, starts, *axes))
        tries = solver(target_rows, start_rows, numbers, tried + 1.0 + np.arange(count), *axis_rows)
        free = tries.success.copy()
        free[tries.success] = clearance.free(tries.q[tries.success])
        nearest = np.where(free, np.linalg.norm(tries.q - start_rows, axis=-1), np.inf).argmin(axis=1)
        solved = free.any(axis=1)
        for name, values in rows.items():
            values[waiting[solved]] = getattr(tries, name)[solved, nearest[solved]]
        waiting, tried = waiting[~solved], tried + count
    for name, values in fields.items():
        values[blocked] = rows[name]
    plain: dict[str, Any] = {name: x if x.ndim else x.item() for name, x in fields.items()}
    return IKResult(**plain)


class Obstructions:
    """As an array: for each position that is `blocked`, the pair and its depth in words, and else "".

    Depths cost far more than solutions, so they are measured only when asked for, or when this is pickled.
    """

    def __init__(self, clearance: Clearance, q: Array, blocked: ArrayLike) -> None:
        self._clearance, self._blocked = clearance, np.array(blocked)
        self._q = q[self._blocked]

    @functools.cached_property
    def _words(self) -> NDArray[np.object_]:
        words = np.full(self._blocked.shape, "", object)
        words[self._blocked] = [str(self._clearance.obstruction(q)) for q in self._q]
        return words

    def __array__(self, *_: object, **__: object) -> NDArray[np.object_]:
        return self._words

    def __reduce__(self) -> tuple[object, ...]:
        return np.array, (self._words,)


def _attempt(
    model: Model,
    target: Array,
    q0: Array,
    numbers: Array,
    number: Scalar,
    *axis: Array,
    frame: str,
    method: str,
) -> IKResult:
    """One of the attempts of `search`, by itself."""
    goal = Goal.of(Chain(model, frame), numbers, target, *axis)
    own = q0[goal.chain.joints]
    x = attempt(goal, goal.chain.admitted(own), number, METHODS[method]).x
    return verdict(goal, goal.chain.nearest_turn(x, own, slack=1e-9), q0, float(Cause.NOT_FOUND))
