"""The numerical solver for one target: the user's start, then restarts, then the verdict."""

import math

from armwright.ik.chain import Chain
from armwright.ik.descent import Descent, descend
from armwright.ik.diagnosis import diagnose
from armwright.ik.goal import Goal
from armwright.ik.lanes import ONE, Lanes
from armwright.ik.methods import METHODS, Method
from armwright.ik.result import Cause, IKResult
from armwright.model.model import Model
from armwright.trace import Scalar, equal, less, less_equal, logical_and, scan, sqrt, where
from armwright.values import Array

_NEAR = 0.4  # rad, or as much of a distance for the arm's size
_NEAR_RESTARTS = 7.0
_SHAKE = 0.02  # of a joint's range, for each restart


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
    x, cause = diagnose(goal, start, first_solution(goal, start, METHODS[method], lanes), lanes)
    return verdict(goal, goal.chain.nearest_turn(x, q0[goal.chain.joints], slack=1e-9), q0, cause)


def attempt(
    goal: Goal, start: Array, number: Scalar, method: Method, racing: Lanes = ONE, refine: float = 1.0
) -> Descent:
    """Attempt 0 is from `start`, and so are the next few, more and more shaken, if it is near the goal.

    Those stay on the start's turn. The others are from anywhere in the joints' ranges.
    """
    chain, settings = goal.chain, goal.settings
    error = goal.balanced * goal.error(start)
    afar = less(where(less(error @ error, _NEAR**2), _NEAR_RESTARTS, 0.0), number)
    anywhere = chain.restart(settings.first_restart + number)
    x = where(afar, anywhere, start + _SHAKE * number * (anywhere - chain.middle))
    iterations = where(less_equal(number, settings.restarts), settings.iterations, 0.0)
    return descend(goal, x, iterations, method=method, wraps=afar, racing=racing, refine=refine)


def first_solution(goal: Goal, start: Array, method: Method, lanes: Lanes) -> Descent:
    """The lowest-numbered attempt that succeeds, however many run at once; or else the one of least cost."""

    def one_round(best: Descent, number: Scalar) -> tuple[Descent, None, Scalar]:
        tried = attempt(goal, start, number * lanes.count + lanes.index, method, lanes)
        x, cost = lanes.best(tried.x, where(tried.solved, -1.0, tried.cost), best.x, best.cost)
        solved = lanes.any(tried.solved)
        return Descent(x, cost, solved), None, solved

    return scan(one_round, Descent(start, math.inf, False), (goal.settings.restarts + 1.0) / lanes.count)[0]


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
