"""The numerical solver for one target: the user's start, restarts, and the closest miss with its cause."""

import math

from armwright.ik.chain import Chain
from armwright.ik.descent import Descent, descend
from armwright.ik.goal import Goal, Settings
from armwright.ik.lanes import EIGHT, ONE, Lanes
from armwright.ik.methods import METHODS, Method
from armwright.ik.methods.damped import SETTLING
from armwright.ik.preferences import Preferences, improve
from armwright.ik.result import Cause, IKResult
from armwright.model.model import Model
from armwright.trace import (
    Array,
    Scalar,
    equal,
    less,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    scan,
    sqrt,
    where,
)

_CLEARLY_CLOSER = 0.999  # of the cost; a tie goes to the configuration near the user's start
_STARTS_WITHOUT_LIMITS, _STEPS_WITHOUT_LIMITS = 24, 60


def solve_batch(model: Model, *arrays: Array, **options: object) -> IKResult:
    return _solve(ONE, model, *arrays, **options)  # type: ignore[arg-type]


def solve_single(model: Model, *arrays: Array, **options: object) -> IKResult:
    return _solve(EIGHT, model, *arrays, **options)  # type: ignore[arg-type]


def _solve(
    lanes: Lanes,
    model: Model,
    target: Array,
    q0: Array,
    numbers: Array,
    *extras: Array,
    frame: str,
    method: str,
    with_axis: bool,
    with_preferences: bool,
) -> IKResult:
    """`extras` are the axis, then the posture and the preferences' weights, where the options say so."""
    chain = Chain(model, frame)
    goal = Goal.of(chain, Settings.unpacked(numbers), target, extras[0] if with_axis else None)
    start = q0[chain.joints]

    found = first_solution(goal, start, METHODS[method], lanes)
    x = _closest(goal, start, found)
    if with_preferences:
        x = improve(goal, x, Preferences(extras[-2][chain.joints], *extras[-1]))
    x = chain.nearest_turn(x, start, slack=1e-9)

    # The verdict rests on this forward kinematics of the very numbers that are returned.
    error = goal.error(x)
    met = goal.is_met(error)
    stray = _stray_joint(chain, q0)
    at_limit = chain.joint_at_limit(x)
    missed = where(
        _is_reachable_without_limits(goal, x, logical_not(met), lanes),
        where(less(at_limit, 0.0), float(Cause.NOT_FOUND), float(Cause.JOINT_LIMIT)),
        where(less(len(chain), _conditions(goal)), float(Cause.TOO_FEW_JOINTS), float(Cause.OUT_OF_REACH)),
    )
    cause = where(met, where(less(stray, 0.0), float(Cause.NONE), float(Cause.OTHER_JOINT)), missed)
    position, rotation = goal.squared_distances(error)
    return IKResult(
        q=chain.merged(x, q0),
        success=logical_and(met, less(stray, 0.0)),
        position_error=goal.checked(sqrt(position)),
        rotation_error=sqrt(rotation),
        cause=cause,
        joint=where(met, stray, where(equal(cause, float(Cause.JOINT_LIMIT)), at_limit, -1.0)),
    )


def attempt(
    goal: Goal, start: Array, number: Scalar, method: Method, racing: Lanes, refine: float = 1.0
) -> Descent:
    """Attempt 0 is from `start` and stays on its turn; the others are restarts."""
    settings, restarted = goal.settings, less(0.0, number)
    x = where(restarted, goal.chain.restart(settings.first_restart + number), start)
    iterations = where(less_equal(number, settings.restarts), settings.iterations, 0.0)
    return descend(goal, x, iterations, method=method, wraps=restarted, racing=racing, refine=refine)


def first_solution(goal: Goal, start: Array, method: Method, lanes: Lanes) -> Descent:
    """The lowest-numbered attempt that succeeds, however many run at once; or else the one of least cost."""

    def one_round(best: Descent, number: Scalar) -> tuple[Descent, None, Scalar]:
        tried = attempt(goal, start, number * lanes.count + lanes.index, method, lanes)
        solved = lanes.any(tried.solved)
        cost = where(tried.solved, -1.0, tried.cost)
        winner = lanes.least(cost)
        cost = lanes.scalar(cost, winner)
        better = less(cost, best.cost)
        x = where(better, lanes.vector(tried.x, winner), best.x)
        return Descent(x, where(better, cost, best.cost), solved), None, solved

    rounds = (goal.settings.restarts + 1.0) / lanes.count
    return scan(one_round, Descent(goal.chain.clipped(start), math.inf, False), rounds)[0]


def _closest(goal: Goal, start: Array, found: Descent) -> Array:
    """A solution as it is. After a miss, the least weighted error near the start or near the best attempt."""

    def settle(best: tuple[Array, Scalar], number: Scalar) -> tuple[tuple[Array, Scalar], None, Scalar]:
        x = where(less(number, 1.0), start, found.x)
        settled = descend(goal, x, SETTLING.iterations, method=SETTLING, weights=goal.weights)
        better = logical_or(settled.solved, less(settled.cost, _CLEARLY_CLOSER * best[1]))
        return (where(better, settled.x, best[0]), where(better, settled.cost, best[1])), None, settled.solved

    return scan(settle, (found.x, math.inf), where(found.solved, 0.0, 2.0))[0][0]


def _is_reachable_without_limits(goal: Goal, closest: Array, asked: Scalar, lanes: Lanes) -> Scalar:
    def one_round(_: Scalar, number: Scalar) -> tuple[Scalar, None, Scalar]:
        number = number * lanes.count + lanes.index
        x = where(less(0.0, number), goal.chain.restart(number), closest)
        solved = lanes.any(descend(goal, x, _STEPS_WITHOUT_LIMITS, limited=False).solved)
        return solved, None, solved

    return scan(one_round, False, where(asked, _STARTS_WITHOUT_LIMITS / lanes.count, 0.0))[0]


def _conditions(goal: Goal) -> Scalar:
    """How many numbers the target fixes."""
    counted = goal.counted
    return sum(counted if goal.axis is None else counted[:5])


def _stray_joint(chain: Chain, q0: Array) -> Scalar:
    """The index of the first joint off the chain that is outside its limits, or -1."""
    limits, index = chain.model.limits, -1.0
    for joint in reversed(chain.others):
        outside = logical_or(less(q0[joint], limits.lower[joint]), less(limits.upper[joint], q0[joint]))
        index = where(outside, float(joint), index)
    return index
