"""The iteration from one start. Each of its methods turns an error e, with Jacobian J, into a step dx."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from armwright.ik.goal import Goal
from armwright.ik.lanes import ONE, Lanes
from armwright.numerics.least_squares import damped_solution, least_norm_solution
from armwright.trace import (
    Scalar,
    any_of,
    clip,
    less,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    minimum,
    scan,
    sqrt,
    when,
    where,
)
from armwright.values import Array

_LONGEST_STEP = 0.5  # rad, over which the linearisation holds
_WORTHWHILE = 0.9  # within tolerance, refining ends with a step that leaves more than this share of the cost
_THRIVING = 0.99  # a step that leaves less than this share of the cost is making headway
_LATE = 3.0  # steps
_CLOSE = 1e-3  # the cost below which a start is worth more patience
_CLOSE_PATIENCE = 8  # times as much


@dataclass(frozen=True)
class Method:
    """`step(J, e, memory, improved)` gives dx and the next memory; `improved` tells of the last step."""

    step: Callable[[Array, Array, Scalar, Scalar], tuple[Array, Scalar]]
    memory: float  # at the first step
    iterations: Scalar  # the default for one start
    # A start is given up after `patience` steps in which its cost did not fall to the share `progress`.
    patience: Scalar
    progress: Scalar


def shortened(dx: Array, longest: Scalar) -> Array:
    return dx * minimum(longest / sqrt(dx @ dx + 1e-300), 1.0)


def _levenberg_marquardt(
    jacobian: Array, error: Array, gain: Scalar, improved: Scalar, relax: Scalar, tighten: Scalar
) -> tuple[Array, Scalar]:
    """With λ = gain · |e|, a step is at most √(|e| / 4 gain) long: a near start stays near at any rank."""
    gain = gain * where(improved, relax, tighten)
    return damped_solution(jacobian, error, gain * sqrt(error @ error)), gain


def _newton(jacobian: Array, error: Array, share: Scalar, improved: Scalar) -> tuple[Array, Scalar]:
    """dx = share · J⁺ e. The share halves while the error grows."""
    share = where(improved, minimum(2.0 * share, 1.0), 0.5 * share)
    return share * least_norm_solution(jacobian, error), share


def _pseudo_inverse(jacobian: Array, error: Array, memory: Scalar, improved: Scalar) -> tuple[Array, Scalar]:
    return shortened(least_norm_solution(jacobian, error), _LONGEST_STEP), memory


def _transpose(jacobian: Array, error: Array, previous: Scalar, improved: Scalar) -> tuple[Array, Scalar]:
    """dx = α Jᵀ e, with the α that was best for the step before (Barzilai-Borwein), which avoids zigzags."""
    gradient = jacobian.T @ error
    motion = jacobian @ gradient
    best = (gradient @ gradient) / (motion @ motion + 1e-300)
    return shortened(gradient * where(less(0.0, previous), previous, best), _LONGEST_STEP), best


def damped(settles: Scalar) -> Method:
    """Quick to reach a solution or give up; or, if it `settles`, steady where the error cannot reach zero."""
    return Method(
        partial(_levenberg_marquardt, relax=where(settles, 0.7, 0.4), tighten=where(settles, 5.0, 2.0)),
        memory=0.3,
        iterations=where(settles, 300, 100),
        patience=where(settles, 10, 3),
        progress=where(settles, 1 - 1e-8, 0.7),
    )


DAMPED = damped(settles=False)
METHODS = {
    "dls": DAMPED,
    "newton": Method(_newton, memory=1.0, iterations=100, patience=8, progress=0.7),
    "pinv": Method(_pseudo_inverse, memory=0.0, iterations=100, patience=12, progress=0.7),
    "transpose": Method(_transpose, memory=0.0, iterations=5000, patience=200, progress=0.7),
}


class Descent(NamedTuple):
    """The best that a start has come to."""

    x: Array
    cost: Scalar
    solved: Scalar


class _Iterate(NamedTuple):
    best: Descent
    x: Array
    memory: Scalar
    last_cost: Scalar
    milestone: Scalar  # the cost to get below
    idle: Scalar  # steps since that was last done
    stopped: Scalar


def descend(
    goal: Goal,
    start: Array,
    iterations: Scalar,
    *,
    method: Method = DAMPED,
    weights: Array | None = None,
    limited: Scalar = True,
    wraps: Scalar = False,
    refine: float = 1.0,
    racing: Lanes = ONE,
) -> Descent:
    """Step from `start` until the goal is met or the cost stops falling.

    limited    the joint limits apply
    wraps      a joint may pass a limit and come back in a turn away
    refine     go on to this share of the tolerance, for as long as the steps gain
    racing     a lane that meets the goal stops the lanes above it
    """
    chain = goal.chain
    scale = goal.balanced if weights is None else weights
    lower, upper = where(limited, chain.lower, -math.inf), where(limited, chain.upper, math.inf)

    def step(state: _Iterate, number: Scalar) -> tuple[_Iterate, None, Scalar]:
        raw_error, raw_jacobian = goal.linearised(state.x)
        error, jacobian = scale * raw_error, scale[:, None] * raw_jacobian
        cost = error @ error
        solved = logical_and(goal.is_met(raw_error), logical_not(state.stopped))
        better = where(
            state.best.solved, logical_and(solved, cost < state.best.cost), solved | (cost < state.best.cost)
        )
        here = Descent(state.x, cost, solved)
        best = Descent._make(where(better, new, old) for new, old in zip(here, state.best, strict=True))

        advanced = cost < state.milestone
        idle = where(advanced, 0.0, state.idle + where(cost < _CLOSE, 1.0 / _CLOSE_PATIENCE, 1.0))
        finished = solved
        if refine < 1.0:
            finished = solved & (goal.is_met(raw_error, refine) | (cost > _WORTHWHILE * state.last_cost))
        stop = finished | (idle >= method.patience) | racing.after_first(solved)
        milestone = where(advanced, method.progress * cost, state.milestone)

        low, high = less_equal(state.x, lower), less_equal(upper, state.x)

        def pressed(_: Array) -> Array:
            # A joint at a limit sits out a step if the error presses it there. That test alone can zigzag
            # among several such joints, so late in a descent they all sit out while the others make headway.
            pull = jacobian.T @ error
            thriving = less(_LATE, number) & (cost < _CLOSE) & (cost < _THRIVING * state.last_cost)
            down, up = logical_or(thriving, less(pull, 0.0)), logical_or(thriving, less(0.0, pull))
            return logical_or(logical_and(low, down), logical_and(high, up))

        def move(now: tuple[Array, Scalar]) -> tuple[Array, Scalar]:
            held = when(any_of([*low, *high]), pressed, np.zeros(len(low)), hoist=False)
            dx, memory = method.step(where(held, 0.0, jacobian), error, now[1], cost < state.last_cost)
            x = now[0] + dx
            return clip(where(wraps, x - chain.whole_turns(x - chain.middle), x), lower, upper), memory

        x, memory = when(logical_not(stop), move, (state.x, state.memory), hoist=False)
        return _Iterate(best, x, memory, cost, milestone, idle, stop), None, stop

    start = clip(start, lower, upper)
    first = _Iterate(Descent(start, math.inf, False), start, method.memory, math.inf, math.inf, 0.0, False)
    return scan(step, first, iterations)[0].best
