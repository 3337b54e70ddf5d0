"""Spends an arm's spare joints: slides a solution along the target's self-motion to a better one."""

from typing import NamedTuple

import numpy as np

from armwright.ik.descent import descend
from armwright.ik.goal import Goal
from armwright.ik.methods.damped import damped_solution
from armwright.ik.methods.pseudo_inverse import shortened
from armwright.mechanics.linear import factorise
from armwright.trace import (
    Array,
    Scalar,
    equal,
    less,
    less_equal,
    logical_and,
    logical_or,
    scan,
    sqrt,
    where,
)

_SLIDES, _CORRECTIONS = 200, 10
_LONGEST_SLIDE, _SHORTEST_SLIDE = 0.3, 1e-5  # rad
_NUDGE = 1e-6  # rad, for finite differences
_FLOOR = 1e-6  # added to the squared singular values, some of which are 0 for a free axis


class Preferences(NamedTuple):
    posture: Array
    # The weight of each term of the cost.
    near_posture: Scalar
    off_limits: Scalar
    off_singularities: Scalar


def improve(goal: Goal, x: Array, preferences: Preferences) -> Array:
    """Projected gradient descent. A slide is kept only if it meets the goal again, at a lower cost."""
    chain = goal.chain

    def slide(state: tuple[Array, Scalar], _: Scalar) -> tuple[tuple[Array, Scalar], None, Scalar]:
        x, rate = state
        cost = _cost(goal, x, preferences)
        downhill = -_gradient(goal, x, preferences)
        direction = _self_motion(goal, x, downhill)
        dx = shortened(rate * direction, _LONGEST_SLIDE)
        moved = descend(goal, x + dx, _CORRECTIONS, refine=1e-4)
        kept = logical_and(moved.solved, less(_cost(goal, moved.x, preferences), cost))
        length = sqrt(dx @ dx)
        rate = where(kept, 2.0, 0.25) * length / sqrt(direction @ direction + 1e-300)
        return (where(kept, moved.x, x), rate), None, less(length, _SHORTEST_SLIDE)

    return scan(slide, (chain.clipped(x), 1.0), where(goal.is_met(goal.error(x)), float(_SLIDES), 0.0))[0][0]


def _self_motion(goal: Goal, x: Array, wanted: Array) -> Array:
    """The part of `wanted` that leaves the goal met and takes no joint past a limit that it is at."""
    chain = goal.chain
    jacobian = goal.balanced[:, None] * goal.linearised(x)[1]

    def project(state: tuple[Array, Array], _: Scalar) -> tuple[tuple[Array, Array], None, Scalar]:
        free = state[1]
        motion = free * wanted - damped_solution(jacobian * free, jacobian @ (free * wanted), 1e-10)
        blocked = logical_or(
            logical_and(less_equal(x, chain.lower + _NUDGE), less(motion, 0.0)),
            logical_and(less_equal(chain.upper - _NUDGE, x), less(0.0, motion)),
        )
        remaining = where(blocked, 0.0, free)
        return (motion, remaining), None, equal(sum(remaining), sum(free))

    return scan(project, (wanted, np.ones(len(chain))), len(chain))[0][0]


def _cost(goal: Goal, x: Array, preferences: Preferences) -> Scalar:
    return _joint_terms(goal, x, preferences)[0] + preferences.off_singularities * _singularity(goal, x)


def _gradient(goal: Goal, x: Array, preferences: Preferences) -> Array:
    count = len(goal.chain)

    def add_slope(slopes: Array, joint: Scalar) -> tuple[Array, None, bool]:
        unit = where(equal(np.arange(float(count)), joint), 1.0, 0.0)
        slope = (_singularity(goal, x + _NUDGE * unit) - _singularity(goal, x)) / _NUDGE
        return slopes + slope * unit, None, False

    slopes = scan(add_slope, np.zeros(count), where(less(0.0, preferences.off_singularities), count, 0.0))[0]
    return _joint_terms(goal, x, preferences)[1] + preferences.off_singularities * slopes


def _joint_terms(goal: Goal, x: Array, preferences: Preferences) -> tuple[Scalar, Array]:
    """½|x - posture|², and Σ u⁴ with u going from -1 to 1 over a joint's range; and their gradient."""
    chain = goal.chain
    offset = x - preferences.posture
    offset = offset - chain.whole_turns(offset) * np.isinf(chain.upper - chain.lower)
    per_half_range = 2.0 / (chain.upper - chain.lower)
    u = (x - chain.middle) * per_half_range
    cost = preferences.near_posture * 0.5 * (offset @ offset) + preferences.off_limits * sum(u**4)
    return cost, preferences.near_posture * offset + preferences.off_limits * 4.0 * u**3 * per_half_range


def _singularity(goal: Goal, x: Array) -> Scalar:
    """32 w^(-1/32), for the manipulability w = √det(J Jᵀ): close to a constant minus log w."""
    jacobian = goal.balanced[:, None] * goal.linearised(x)[1]
    size = len(jacobian)
    steps = factorise(jacobian @ jacobian.T + _FLOOR * np.eye(size), np.zeros(size)).steps
    root = np.prod([inverse for _, inverse, _ in steps])
    for _ in range(6):
        root = sqrt(root)
    return 32.0 * root
