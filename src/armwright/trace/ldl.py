"""Solving symmetric positive definite systems, by an LDLᵀ factorisation that keeps structural zeros."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armwright.trace.functions import less, where
from armwright.trace.graph import Expr, Scalar
from armwright.values import Array


def invert_pivot(pivot: Scalar, floor: Scalar) -> Scalar:
    """1 / pivot; or NaN, which reaches every result, if it is not above `floor`."""
    # The division does not wait for the test, as a factorisation is one long chain of pivots.
    return where(less(floor, pivot), np.float64(1.0) / pivot, math.nan)


@dataclass(frozen=True)
class Factors:
    """For each unknown, in the order of elimination: its index, 1 / pivot, and the column below the pivot."""

    steps: list[tuple[int, Scalar, dict[int, Scalar]]]

    def solve(self, rhs: Array) -> Array:
        """For a vector, or for a matrix of columns."""
        x = list(rhs)
        for k, _, column in self.steps:
            for i, ratio in column.items():
                x[i] = x[i] - ratio * x[k]
        for k, inverse, column in reversed(self.steps):
            x[k] = inverse * x[k]
            for i, ratio in reversed(column.items()):
                x[k] = x[k] - ratio * x[i]
        return np.array(x)


def factorise(
    matrix: Array,
    floors: Sequence[Scalar] | Array,
    order: Sequence[int] | None = None,
    held: Sequence[Scalar] | Array | None = None,
) -> Factors:
    """Eliminate in `order`. Unknowns that are `held` come out as 0, and their equations go unused."""
    rest = matrix.tolist()
    order = range(len(rest)) if order is None else order
    steps = []
    for done, k in enumerate(order, start=1):
        inverse = invert_pivot(rest[k][k], floors[k])
        if held is not None:
            inverse = where(held[k], 0.0, inverse)
        coupled = [i for i in order[done:] if isinstance(rest[k][i], Expr) or rest[k][i]]
        column = {i: rest[k][i] * inverse for i in coupled}
        for place, i in enumerate(coupled):
            for j in coupled[place:]:
                rest[i][j] -= column[i] * rest[k][j]
        steps.append((k, inverse, column))
    return Factors(steps)
