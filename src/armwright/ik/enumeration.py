"""Every branch of one target: from the closed form, or as the distinct results of many starts."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from armwright.ik.chain import Chain
from armwright.ik.closed_form import ClosedForm, recognise
from armwright.ik.descent import descend
from armwright.ik.goal import Goal
from armwright.ik.lanes import ONE, Lanes
from armwright.ik.methods import DAMPED
from armwright.ik.result import Branches
from armwright.ik.search import attempt
from armwright.model.model import Model
from armwright.trace import (
    Scalar,
    any_of,
    equal,
    less,
    logical_and,
    logical_not,
    logical_or,
    rint,
    scan,
    where,
)
from armwright.values import Array

MOST_FOUND = 16  # the most solutions that six turning joints can have
_SAME_BY_FORMULA, _SAME_BY_ITERATION = 1e-6, 1e-3  # rad; branches that are closer than this are one
_REFINE = 1e-6  # of the tolerance
_POLISHING_STEPS = 40
_NEAR_MISS = 1000.0  # times the tolerance
_LIMIT_SLACK = 1e-6  # rad; rounding may put a solution so far past the limit that it lies on


def branches(
    model: Model, target: Array, q0: Array, numbers: Array, *axis: Array, frame: str, lanes: Lanes = ONE
) -> Branches:
    chain = Chain(model, frame)
    goal, start = Goal.of(chain, numbers, target, *axis), q0[chain.joints]
    form = None if axis else recognise(chain, whole_pose=goal.rotation is not None)
    rows, valid, doubtful = (
        _by_formula(goal, start, form, lanes) if form else _by_iteration(goal, start, lanes)
    )
    valid = [logical_and(row, less(chain.stray_joint(q0), 0.0)) for row in valid]
    q = np.array([chain.merged(x, q0) for x in rows])
    q[0, chain.joints[0]] = goal.checked(q[0, chain.joints[0]])
    complete: Any = form is not None
    return Branches(q, np.array(valid), complete, logical_and(doubtful, logical_not(any_of(valid))))


def _by_formula(goal: Goal, start: Array, form: ClosedForm, lanes: Lanes) -> tuple[Any, list[Scalar], Scalar]:
    chain = goal.chain

    def branch(number: Scalar) -> Array:
        """The joint positions, then whether they meet the goal, then whether a search might do better."""
        x, singular = form.branch(goal, chain.admitted(start), _signs(number, form.family.choices))
        if not form.exact:
            x = descend(goal, x, _POLISHING_STEPS, limited=False, refine=_REFINE).x
        x = chain.nearest_turn(x, start, _LIMIT_SLACK)
        error = goal.error(x)
        doubtful = logical_or(singular, goal.is_met(error, _NEAR_MISS))
        return np.array([*x, where(goal.is_met(error), 1.0, 0.0), where(doubtful, 1.0, 0.0)])

    if lanes.count >= form.branches:
        together = branch(lanes.index)
        rows = np.array([lanes.vector(together, float(i)) for i in range(form.branches)])
    elif form.exact:  # written out, so that branches share what they have in common
        rows = np.array([branch(float(i)) for i in range(form.branches)])
    else:  # each step pushes one row in at the end
        rows = np.zeros((form.branches, len(chain) + 2))
        rows = scan(lambda rows, i: (np.vstack([rows[1:], branch(i)]), None, False), rows, form.branches)[0]

    valid: list[Scalar] = []
    for *x, met, _ in rows:
        same = _SAME_BY_FORMULA if form.exact else _SAME_BY_ITERATION
        valid.append(logical_and(less(0.0, met), _is_new(chain, np.array(x), rows[:, :-2], valid, same)))
    return rows[:, :-2], valid, less(0.0, sum(rows[:, -1]))


def _signs(number: Scalar, count: int) -> list[Scalar]:
    """1 or -1 for each binary digit of a whole number, the highest first."""
    shifted = [rint(number / 2**place - 0.49) for place in range(count, -1, -1)]
    return [1.0 - 2.0 * (low - 2.0 * high) for high, low in itertools.pairwise(shifted)]


def _is_new(chain: Chain, x: Array, rows: Array, valid: Sequence[Scalar] | Array, same: float) -> Scalar:
    """Whether `x` differs, by more than whole turns, from all the rows that are valid."""
    repeats = []
    for row, counts in zip(rows, valid, strict=False):
        difference = x - row - chain.whole_turns(x - row)
        repeats.append(logical_and(counts, less(difference @ difference, same**2)))
    return logical_not(any_of(repeats))


def _by_iteration(goal: Goal, start: Array, lanes: Lanes) -> tuple[Any, list[Scalar], Scalar]:
    """The first row is the start's own solution, if it has one."""
    chain, places = goal.chain, np.arange(float(MOST_FOUND))
    own = chain.admitted(start)

    def one_round(found: tuple[Array, Scalar], number: Scalar) -> tuple[tuple[Array, Scalar], None, Scalar]:
        tried = attempt(goal, own, number * lanes.count + lanes.index, DAMPED, refine=_REFINE)
        nearest = chain.nearest_turn(tried.x, start, _LIMIT_SLACK)
        met = where(logical_and(tried.solved, goal.is_met(goal.error(nearest))), 1.0, 0.0)

        def add(found: tuple[Array, Scalar], lane: Scalar) -> tuple[tuple[Array, Scalar], None, bool]:
            rows, count = found
            x = lanes.vector(nearest, lane)
            new = logical_and(
                lanes.scalar(met, lane), _is_new(chain, x, rows, less(places, count), _SAME_BY_ITERATION)
            )
            here = logical_and(new, equal(places, count))
            return (where(here[:, None], x, rows), count + where(new, 1.0, 0.0)), None, False

        found = scan(add, found, lanes.count)[0]
        return found, None, less(MOST_FOUND - 0.5, found[1])

    empty = np.array([own] * MOST_FOUND)
    rows, count = scan(one_round, (empty, 0.0), (goal.settings.restarts + 1.0) / lanes.count)[0]
    return rows, list(less(places, count)), False
