"""Starts side by side in the SIMD lanes of one call, or one after another where the lanes hold a batch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from armwright.trace import Scalar, any_lane, equal, lane, less, logical_and, minimum, scan, spread, where
from armwright.values import Array

State = TypeVar("State")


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

    def best(self, x: Array, cost: Scalar, known_x: Array, known_cost: Scalar) -> tuple[Array, Scalar]:
        """The x of least cost, and that cost. A tie goes to the known one, and then to the lowest lane."""
        winner, least = -1.0, known_cost
        for i in range(self.count):
            candidate = self.scalar(cost, float(i))
            lower = less(candidate, least)
            winner, least = where(lower, float(i), winner), where(lower, candidate, least)
        return where(less(winner, 0.0), known_x, self.vector(x, winner)), least

    def scalar(self, value: Scalar, index: Scalar) -> Scalar:
        return lane(value, index) if self.count > 1 else value

    def vector(self, values: Array, index: Scalar) -> Array:
        return np.array([self.scalar(value, index) for value in values])

    def fold(
        self,
        count: Scalar,
        compute: Callable[[Scalar], Array],
        take: Callable[[State, Scalar, Array], State],
        state: State,
        done: Callable[[State], Scalar] = lambda _: False,
    ) -> State:
        """`state = take(state, i, compute(i))` for each i below `count`, until `done` after a round."""

        def one_round(state: State, number: Scalar) -> tuple[State, None, Scalar]:
            first = number * self.count
            values = compute(first + self.index)

            def one_lane(state: State, i: Scalar) -> tuple[State, None, bool]:
                return take(state, first + i, self.vector(values, i)), None, False

            if self.count > 1:
                state = scan(one_lane, state, minimum(count - first, self.count))[0]
            else:
                state = take(state, first, values)
            return state, None, done(state)

        return scan(one_round, state, count / self.count)[0]


ONE, EIGHT = Lanes(1), Lanes(8)
