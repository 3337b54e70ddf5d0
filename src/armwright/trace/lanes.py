"""Several versions of one computation, side by side in the SIMD lanes of a single call.

Whatever is computed from a `spread` value exists once in each lane. A batch has its states in the lanes,
so it needs a function that does without these.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from armwright.errors import InputError
from armwright.trace.graph import Expr, Scalar, active_graph, are_same, operand


def spread(values: Sequence[Scalar]) -> Scalar:
    """A scalar that is `values[i]` in lane i. Every spread of one function has the same length."""
    graph = active_graph.get()
    if graph is None:
        raise InputError("Lanes exist only in compiled code.")
    operands = [operand(value) for value in values]
    return operands[0] if are_same(operands) else graph.shared("spread", *operands)


def lane(value: Scalar, index: Scalar) -> Scalar:
    """`value` as it is in one lane. The index may be traced, and is clipped to the lanes that exist."""
    return value.graph.shared("lane", value, operand(index)) if isinstance(value, Expr) else value


def any_lane(condition: Scalar) -> Scalar:
    return condition.graph.shared("any", condition) if isinstance(condition, Expr) else condition


@functools.cache
def with_spare_lanes(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` as the `single` of a compiled call. It uses no lanes, and lets what it calls do so."""

    def single(*args: Any, **options: Any) -> Any:
        if graph := active_graph.get():
            graph.spare_lanes = True
        return function(*args, **options)

    return single


def lanes_are_spare() -> bool:
    graph = active_graph.get()
    return graph is not None and graph.spare_lanes
