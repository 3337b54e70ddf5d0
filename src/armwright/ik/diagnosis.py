"""After a miss: the closest configuration, and what stands in the way."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from armwright.ik.descent import Descent, descend
from armwright.ik.goal import Goal
from armwright.ik.lanes import Lanes
from armwright.ik.methods import damped
from armwright.ik.result import Cause
from armwright.trace import Scalar, less, less_equal, logical_not, scan, where
from armwright.values import Array

# Trials are numbered, and share one loop to keep the compiled code small. The first two settle, under the
# user's weights, from the start and from the best attempt. The next ones try the target without joint
# limits, and the last ones its position alone.
_SETTLING, _WHOLE_TARGET, _TRIALS = 2, 24, 32
_CLEARLY_CLOSER = 0.999  # of the cost; a tie goes to the configuration near the user's start


class _Diagnosis(NamedTuple):
    x: Array
    cost: Scalar
    target_reached: Scalar
    position_reached: Scalar


def diagnose(goal: Goal, start: Array, found: Descent, lanes: Lanes) -> tuple[Array, Scalar]:
    """A solution as it is; or else the closest configuration, and the `Cause` but for joint limits."""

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

    rounds = where(logical_not(found.solved), _TRIALS / lanes.count, 0.0)
    known = scan(one_round, _Diagnosis(found.x, math.inf, found.solved, False), rounds)[0]
    beyond = where(known.position_reached, float(Cause.ORIENTATION), float(Cause.OUT_OF_REACH))
    if len(goal.weights) == 3:  # the last trials had the whole target too
        beyond = where(known.position_reached, float(Cause.NOT_FOUND), beyond)
    return known.x, where(known.target_reached, float(Cause.NOT_FOUND), beyond)
