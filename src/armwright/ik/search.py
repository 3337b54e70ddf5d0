"""The numerical solver for one target: the user's start, restarts, a diagnosis of a miss, and the verdict."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from armwright.ik.chain import Chain
from armwright.ik.descent import METHODS, Descent, Method, damped, descend
from armwright.ik.goal import Goal
from armwright.ik.lanes import ONE, Lanes
from armwright.ik.result import Cause, IKResult
from armwright.model.model import Model
from armwright.trace import (
    Scalar,
    equal,
    less,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    scan,
    sqrt,
    when,
    where,
)
from armwright.values import Array

_NEAR = 0.4  # rad, or as much of a distance for the arm's size
_NEAR_RESTARTS = 7.0
_SHAKE = 0.02  # of a joint's range, for each restart
# A diagnosis has numbered trials, in one loop to keep the compiled code small. The first two settle,
# under the user's weights, from the start and from the best attempt. The next ones try the target without
# joint limits, and the last ones its position alone.
_SETTLING, _WHOLE_TARGET, _TRIALS = 2, 24, 32
_CLEARLY_CLOSER = 0.999  # of the cost; a tie goes to the configuration near the user's start


def search(
    model: Model,
    target: Array,
    q0: Array,
    numbers: Array,
    *axis: Array,
    frame: str,
    method: str,
    lanes: Lanes = ONE,
) -> IKResult:
    """`numbers` are the packed `SolverSettings`. The answer does not depend on the number of lanes."""
    goal = Goal.of(Chain(model, frame), numbers, target, *axis)
    start = goal.chain.admitted(q0[goal.chain.joints])
    found = _first_solution(goal, start, METHODS[method], lanes)
    unexplained, missed = (found.x, float(Cause.NOT_FOUND)), logical_not(found.solved)
    x, cause = when(missed, lambda _: _diagnose(goal, start, found, lanes), unexplained, hoist=False)
    return verdict(goal, goal.chain.nearest_turn(x, q0[goal.chain.joints], slack=1e-9), q0, cause)


def attempt(
    goal: Goal, start: Array, number: Scalar, method: Method, racing: Lanes = ONE, refine: float = 1.0
) -> Descent:
    """Attempt 0 is from `start`, and so are the next few, more and more shaken, if it is near the goal.

    Those stay on the start's turn. The others are from anywhere in the joints' ranges. From a far start,
    attempt 0 too may change turns, unless a spare joint could make up for one that stops at its limit.
    """
    chain, settings = goal.chain, goal.settings
    error = goal.balanced * goal.error(start)
    near = less(error @ error, _NEAR**2)
    afar = less(where(near, _NEAR_RESTARTS, 0.0), number)
    wraps = logical_or(afar, logical_and(logical_not(near), less_equal(len(chain), goal.coordinates)))
    anywhere = chain.restart(settings.first_restart + number)
    x = where(afar, anywhere, start + _SHAKE * number * (anywhere - chain.middle))
    iterations = where(less_equal(number, settings.restarts), settings.iterations, 0.0)
    return descend(goal, x, iterations, method=method, wraps=wraps, racing=racing, refine=refine)


def _first_solution(goal: Goal, start: Array, method: Method, lanes: Lanes) -> Descent:
    """The lowest-numbered attempt that succeeds, however many run at once; or else the one of least cost."""
    alone = float(lanes.count > 1)  # attempt 0 mostly succeeds, and is quicker without the lanes

    def one_round(best: Descent, number: Scalar) -> tuple[Descent, None, Scalar]:
        tried = attempt(goal, start, alone + number * lanes.count + lanes.index, method, lanes)
        x, cost = lanes.best(tried.x, where(tried.solved, -1.0, tried.cost), best.x, best.cost)
        solved = lanes.any(tried.solved)
        return Descent(x, cost, solved), None, solved

    first = attempt(goal, start, 0.0, method) if alone else Descent(start, math.inf, False)
    rounds = (goal.settings.restarts + 1.0 - alone) / lanes.count
    return when(logical_not(first.solved), lambda best: scan(one_round, best, rounds)[0], first, hoist=False)


def verdict(goal: Goal, x: Array, q0: Array, cause: Scalar) -> IKResult:
    """Judges the very numbers that are returned, which are within limits. `cause` is for if they miss."""
    chain, error = goal.chain, goal.error(x)
    met, stray, at_limit = goal.is_met(error), chain.stray_joint(q0), chain.joint_at_limit(x)
    limited = logical_and(equal(cause, float(Cause.NOT_FOUND)), less_equal(0.0, at_limit))
    position, rotation = goal.squared_distances(error)
    return IKResult(
        q=chain.merged(x, q0),
        success=logical_and(met, less(stray, 0.0)),
        position_error=goal.checked(sqrt(position)),
        rotation_error=sqrt(rotation),
        _cause=where(
            met,
            where(less(stray, 0.0), float(Cause.NONE), float(Cause.OTHER_JOINT)),
            where(limited, float(Cause.JOINT_LIMIT), cause),
        ),
        _joint=where(met, stray, where(limited, at_limit, -1.0)),
    )


class _Diagnosis(NamedTuple):
    x: Array
    cost: Scalar
    target_reached: Scalar
    position_reached: Scalar


def _diagnose(goal: Goal, start: Array, found: Descent, lanes: Lanes) -> tuple[Array, Scalar]:
    """After a miss: the closest configuration, and the `Cause` but for joint limits."""

    def one_round(known: _Diagnosis, number: Scalar) -> tuple[_Diagnosis, None, Scalar]:
        last = (number + 1.0) * lanes.count - 1.0
        number = number * lanes.count + lanes.index
        settles, whole = less(number, _SETTLING), less(number, _WHOLE_TARGET)
        weights = goal.settings.weights * np.repeat([1.0, where(whole, 1.0, 0.0)], 3)
        eased = replace(goal, settings=goal.settings._replace(weights=weights))
        x = where(less_equal(number, _SETTLING), found.x, goal.chain.restart(number))
        method = damped(settles)
        tried = descend(
            eased,
            where(less(number, 1.0), start, x),
            method.iterations,
            method=method,
            weights=where(settles, goal.weights, eased.balanced),
            limited=settles,
        )
        cost = where(tried.solved, 0.0, tried.cost * where(less(number, 1.0), _CLEARLY_CLOSER, 1.0))
        closest, cost = lanes.best(tried.x, where(settles, cost, math.inf), known.x, known.cost)
        reached = known.target_reached | lanes.any(tried.solved & whole)
        known = _Diagnosis(closest, cost, reached, known.position_reached | lanes.any(tried.solved))
        return known, None, reached & less(0.0, last)

    known = scan(one_round, _Diagnosis(found.x, math.inf, False, False), _TRIALS / lanes.count)[0]
    beyond = where(known.position_reached, float(Cause.ORIENTATION), float(Cause.OUT_OF_REACH))
    if len(goal.weights) == 3:  # the last trials had the whole target too
        beyond = where(known.position_reached, float(Cause.NOT_FOUND), beyond)
    return known.x, where(known.target_reached, float(Cause.NOT_FOUND), beyond)
