"""A solution of the arm without limits, put within them and judged."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from armwright.ik.descent import DAMPED, descend
from armwright.ik.goal import Goal
from armwright.trace import Scalar, less, logical_and, logical_not, logical_or, maximum, when, where
from armwright.values import Array

SAME, SAME_BY_SEARCH = 1e-6, 1e-3  # rad; solutions that are closer than this are one
REFINE = 1e-6  # of the tolerance
_LIMIT_SLACK = 1e-6  # rad; rounding may put a solution so far past the limit that it lies on
_NEAR_MISS = 1e-3  # m, or ten times a coarser tolerance; and in proportion for rotation
_FITTING, _STEPS = replace(DAMPED, memory=0.01), 40


class Candidate(NamedTuple):
    """The flags are 1 or 0, so that a row of a table can hold it."""

    x: Array
    met: Scalar
    doubtful: Scalar  # it is not met, but a position near it may be
    radius: Scalar  # within which another is the same

    @classmethod
    def placed(
        cls,
        goal: Goal,
        x: Array,
        start: Array,
        radius: Scalar = SAME,
        hopeful: Scalar = False,
        slack: float = _LIMIT_SLACK,
    ) -> "Candidate":
        """On the turn within limits that is nearest `start`, or else on the nearest limit.

        A miss is doubtful if it is a near one, or if the caller is `hopeful`, as at a singularity.
        """
        x = goal.chain.nearest_turn(x, start, slack)
        error, share = goal.error(x), maximum(_NEAR_MISS / goal.settings.tolerance, 10.0)
        met, near = goal.is_met(error), logical_or(hopeful, goal.is_met(error, share))
        return cls(x, where(met, 1.0, 0.0), where(logical_and(near, logical_not(met)), 1.0, 0.0), radius)

    @classmethod
    def unpacked(cls, numbers: Array) -> "Candidate":
        return cls(numbers[:-3], *numbers[-3:])

    def packed(self) -> Array:
        return np.array([*self.x, *self[1:]])

    def fitted(self, goal: Goal, start: Array) -> "Candidate":
        """If doubtful, moved within limits to where the errors, as shares of their tolerances, are least.

        The exact solution for a rounded target may be past a limit, or not exist, where this one will do.
        """
        position, rotation = goal.settings.tolerance, goal.settings.rotation_tolerance
        weights = np.repeat([rotation, position], [3, len(goal.weights) - 3]) / maximum(position, rotation)

        def fit(own: Candidate) -> Candidate:
            x = descend(goal, own.x, _STEPS, method=_FITTING, weights=weights, wraps=True, refine=REFINE).x
            return Candidate.placed(goal, x, start, SAME_BY_SEARCH, hopeful=True, slack=0.0)

        return when(less(0.0, self.doubtful), fit, self, hoist=False)
