"""Starts side by side in the SIMD lanes of one call, or one after another where the lanes hold a batch."""

from dataclasses import dataclass

import numpy as np

from armwright.trace import Array, Scalar, any_lane, equal, lane, less, logical_and, spread, where


@dataclass(frozen=True)
class Lanes:
    count: int

    @property
    def index(self) -> Scalar:
        return spread(range(self.count)) if self.count > 1 else 0.0

    def any(self, condition: Scalar) -> Scalar:
        return any_lane(condition) if self.count > 1 else condition

    def first(self, condition: Scalar) -> Scalar:
        """The lowest lane in which the condition holds, or else the last."""
        found = self.count - 1.0
        for i in reversed(range(self.count - 1)):
            found = where(any_lane(logical_and(condition, equal(self.index, float(i)))), float(i), found)
        return found

    def after_first(self, condition: Scalar) -> Scalar:
        """Whether the condition holds in a lower lane."""
        return less(self.first(condition), self.index)

    def least(self, value: Scalar) -> Scalar:
        """The lowest of the lanes in which `value` is least."""
        found, least = 0.0, self.scalar(value, 0.0)
        for i in range(1, self.count):
            candidate = lane(value, float(i))
            lower = less(candidate, least)
            found, least = where(lower, float(i), found), where(lower, candidate, least)
        return found

    def scalar(self, value: Scalar, index: Scalar) -> Scalar:
        return lane(value, index) if self.count > 1 else value

    def vector(self, values: Array, index: Scalar) -> Array:
        return np.array([self.scalar(value, index) for value in values])


ONE, EIGHT = Lanes(1), Lanes(8)
