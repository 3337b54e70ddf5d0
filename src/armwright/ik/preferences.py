"""Spends an arm's spare joints: slides a solution along the target's self-motion to a better one."""

import math
from typing import NamedTuple

import numpy as np

from armwright.ik.chain import Chain
from armwright.ik.descent import descend, shortened
from armwright.ik.goal import Goal
from armwright.ik.result import Cause, IKResult
from armwright.ik.search import verdict
from armwright.model.model import Model
from armwright.numerics.least_squares import damped_solution, factorise_damped
from armwright.trace import Scalar, equal, less, less_equal, logical_not, scan, sqrt, where
from armwright.values import Array

_SLIDES, _CORRECTIONS = 200, 10
_LONGEST_SLIDE, _SHORTEST_SLIDE = 0.3, 1e-5  # rad
_NUDGE = 1e-6  # rad, for finite differences
_FLOOR = 1e-6  # added to the squared singular values, some of which are 0 for a free axis


class _Slide(NamedTuple):
    x: Array
    cost: Scalar
    direction: Array
    rate: Scalar


def prefer(
    model: Model,
    target: Array,
    q: Array,
    numbers: Array,
    posture: Array,
    weights: Array,
    *axis: Array,
    frame: str,
) -> IKResult:
    """Projected gradient descent from a solution `q`. A slide is kept if it meets the goal at less cost."""
    chain = Chain(model, frame)
    goal = Goal.of(chain, numbers, target, *axis)

    def slide(state: _Slide, _: Scalar) -> tuple[_Slide, None, Scalar]:
        dx = shortened(state.rate * state.direction, _LONGEST_SLIDE)
        moved = descend(goal, state.x + dx, _CORRECTIONS, refine=1e-4)
        cost, gradient = _cost_and_gradient(goal, moved.x, posture[chain.joints], weights)
        kept, first = moved.solved & less(cost, state.cost), equal(state.cost, math.inf)
        length = sqrt(dx @ dx)
        rate = where(kept, 2.0, 0.25) * length / sqrt(state.direction @ state.direction + 1e-300)
        found = (moved.x, cost, self_motion(goal, moved.x, -gradient))
        x, cost, direction = (where(kept, new, old) for new, old in zip(found, state, strict=False))
        stop = where(first, logical_not(kept), less(length, _SHORTEST_SLIDE))
        return _Slide(x, cost, direction, where(first, 1.0, rate)), None, stop

    x = scan(slide, _Slide(q[chain.joints], math.inf, np.zeros(len(chain)), 0.0), _SLIDES)[0].x
    return verdict(goal, x, q, float(Cause.NOT_FOUND))


def self_motion(goal: Goal, x: Array, wanted: Array) -> Array:
    """The part of `wanted` that leaves the goal met and takes no joint past a limit that it is at."""
    chain, jacobian = goal.chain, goal.balanced[:, None] * goal.linearised(x)[1]
    at_lower, at_upper = less_equal(x, chain.lower + _NUDGE), less_equal(chain.upper - _NUDGE, x)

    def project(state: tuple[Array, Array], _: Scalar) -> tuple[tuple[Array, Array], None, Scalar]:
        free = state[1]
        motion = free * wanted - damped_solution(jacobian * free, jacobian @ (free * wanted), 1e-10)
        blocked = (at_lower & less(motion, 0.0)) | (at_upper & less(0.0, motion))
        remaining = where(blocked, 0.0, free)
        return (motion, remaining), None, equal(sum(remaining), sum(free))

    return scan(project, (wanted, np.ones(len(chain))), len(chain))[0][0]


def _cost_and_gradient(goal: Goal, x: Array, posture: Array, weights: Array) -> tuple[Scalar, Array]:
    """The weighted sum of ½|x - posture|², Σ u⁴ with u from -1 to 1 over each range, and `_singularity`."""
    chain, (near_posture, off_limits, off_singularities) = goal.chain, weights
    offset = x - posture
    offset = offset - chain.whole_turns(offset) * np.isinf(chain.upper - chain.lower)
    u, per_half_range = chain.off_centre(x), chain.off_centre(chain.middle + 1.0)
    places = np.arange(len(x) + 1.0)

    def sample(values: Array, place: Scalar) -> tuple[Array, None, bool]:
        """With one joint nudged, and at the last place with none."""
        here = where(equal(places, place), 1.0, 0.0)
        return values + here * _singularity(goal, x + _NUDGE * here[:-1]), None, False

    values = scan(sample, np.zeros(len(places)), where(less(0.0, off_singularities), len(places), 0.0))[0]
    cost = near_posture * 0.5 * (offset @ offset) + off_limits * sum(u**4) + off_singularities * values[-1]
    gradient = near_posture * offset + off_limits * 4.0 * u**3 * per_half_range
    return cost, gradient + (values[:-1] - values[-1]) * (off_singularities / _NUDGE)


def _singularity(goal: Goal, x: Array) -> Scalar:
    """32 w^(-1/32), for the manipulability w = √det(J Jᵀ): close to a constant minus log w."""
    jacobian = goal.balanced[:, None] * goal.linearised(x)[1]
    steps = factorise_damped(jacobian @ jacobian.T, _FLOOR).steps
    root = np.prod([inverse for _, inverse, _ in steps])
    for _ in range(6):
        root = sqrt(root)
    return 32.0 * root
