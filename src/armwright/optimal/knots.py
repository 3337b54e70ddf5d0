"""Work on every knot of a horizon, with neighbouring knots side by side in the SIMD lanes."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from armwright.trace import (
    Scalar,
    lane,
    less,
    local_table,
    maximum,
    minimum,
    row,
    scan,
    set_row,
    spread,
    where,
)
from armwright.trace.functions import floor
from armwright.values import Array

# From the number of a group of knots, and each lane's knot: what to add up, and what to find the largest of.
Visit = Callable[[Scalar, Scalar], tuple[list[Scalar], Scalar]]


@dataclass(frozen=True)
class Knots:
    count: int
    lanes: int = 1  # a power of two; 1 in C and in a batch, which have no lanes to spare

    @property
    def groups(self) -> int:
        return -(-self.count // self.lanes)

    def table(self, size: int) -> Any:
        """With a row for each group, which `each` writes, and `read` reads knot by knot."""
        return local_table(self.groups, max(size, 1), cleared=False)

    def each(self, visit: Visit, sums: int = 0) -> tuple[Array, Scalar]:
        """Visits all knots. Gives the `sums` totals, and the largest of a value that is not negative."""

        def step(carried: tuple[Array, Scalar], group: Scalar) -> tuple[tuple[Array, Scalar], None, bool]:
            knot = group * self.lanes + spread(range(self.lanes))
            terms, value = visit(group, minimum(knot, self.count - 1.0))  # spare lanes repeat the last
            counted = less(knot, self.count) if self.count % self.lanes else True
            return (
                (carried[0] + where(counted, np.array(terms), 0.0), maximum(value, carried[1])),
                None,
                False,
            )

        totals, largest = scan(step, (np.zeros(sums), 0.0), self.groups)[0]
        return np.array([sum(self._lanes(x)) for x in totals]), functools.reduce(
            maximum, self._lanes(largest)
        )

    def read(self, table: Any, knot: Scalar) -> Array:
        if self.lanes == 1:
            return row(table, knot)
        group = floor(knot / self.lanes)
        return np.array([lane(x, knot - self.lanes * group) for x in row(table, group)])

    def _lanes(self, value: Scalar) -> list[Scalar]:
        return [lane(value, i) for i in range(self.lanes)] if self.lanes > 1 else [value]


def store(table: Any, index: Scalar, values: Array) -> None:
    """`set_row`, of which no values need nothing."""
    if len(values):
        set_row(table, index, values)
