"""Matrices that are computed a row at a time, by one function of the row's unit vector.

The same function can be laid out in four ways, which give the same numbers:

    unrolled   once for each row, with the unit vector's zeros folded away: the least arithmetic
    direct     the same, and written straight to the caller's array
    loop       once, in a loop over the rows: the least code
    lanes      once, with a row in each SIMD lane of a single call
"""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from armwright.trace.functions import equal, less, logical_not, minimum, where
from armwright.trace.graph import Array, Operand, Scalar, active_graph, operand
from armwright.trace.lanes import any_lane, spread
from armwright.trace.loops import Series, scan
from armwright.trace.trees import flatten, operands_of, scalars_of, unflatten

Layout = Literal["unrolled", "direct", "loop", "lanes"]
_MOST_LANES = 8
_MOST_WRITTEN_DIRECTLY = 1024  # entries; the code for it grows with them


def stack_rows(row: Callable[[Array], Any], count: int, layout: Layout = "unrolled") -> Any:
    """`row(e)` for each row e of the identity, with every array of that tree stacked on a new first axis.

    In the other layouts than "unrolled", the result can only be returned from the traced function.
    """
    graph = active_graph.get()
    if graph and graph.differentiating:
        layout = "unrolled"
    if graph is None or layout in ("unrolled", "direct") or count < 2:
        units = np.eye(max(count, 1), count)  # with no rows, one is still needed for the shapes
        rows, structures = zip(*(flatten(row(unit)) for unit in units), strict=True)
        matrices = [np.array(parts)[:count] for parts in zip(*rows, strict=True)]
        return unflatten(
            structures[0], map(_written_directly, matrices) if graph and layout == "direct" else matrices
        )

    width = 1 if layout == "loop" else min(_MOST_LANES, 1 << (count - 1).bit_length())
    steps, made = -(-count // width), []

    def step(total: Scalar, number: Scalar) -> tuple[Scalar, None, bool]:
        if steps == 1:  # spare lanes repeat the last row
            picks = np.minimum(np.arange(width), count - 1)
            index, unit = spread(list(picks)), np.array([spread(list(e[picks])) for e in np.eye(count)])
        else:
            index = minimum(number * width + spread(range(width)), count - 1.0)
            unit = where(equal(index, np.arange(float(count))), 1.0, 0.0)
        leaves, structure = flatten(row(unit))
        made.append((index, leaves, structure))
        return total + _sum_in_pairs(scalars_of(leaves)), None, False

    total: Scalar = step(0.0, 0.0)[0] if steps == 1 else scan(step, 0.0, steps)[0]
    loop, flag = None if steps == 1 else total.args[0], _finiteness_flag(total, width > 1)
    ((index, leaves, structure),) = made
    return unflatten(
        structure, [Series(loop, None, (count, *np.shape(x)), operands_of([x]), index, flag) for x in leaves]
    )


def _written_directly(matrix: Array) -> Any:
    """As a stack of one long row, which goes to the result without a stop in a batch's scratch memory."""
    if not 0 < matrix.size <= _MOST_WRITTEN_DIRECTLY:
        return matrix
    values = operands_of([matrix])
    return Series(None, None, matrix.shape, values, 0.0, _finiteness_flag(_sum_in_pairs(list(values))))


def _finiteness_flag(total: Scalar, rows_in_lanes: bool = False) -> Operand:
    """NaN unless `total` is finite. The lanes of a batch are states, each of which keeps its own."""
    wrong = logical_not(less(abs(total), np.inf))
    return operand(where(any_lane(wrong) if rows_in_lanes else wrong, np.nan, 0.0))


def _sum_in_pairs(values: list[Scalar]) -> Scalar:
    """Finite only if every value is, and with no long chain of additions to wait for."""
    half = len(values) // 2
    return _sum_in_pairs(values[:half]) + _sum_in_pairs(values[half:]) if half else sum(values, 0.0)
