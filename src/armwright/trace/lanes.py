"""Several versions of one computation, side by side in the SIMD lanes of a single call.

Whatever is computed from a `spread` value exists once in each lane. A batch has its states in the lanes,
so it needs a function that does without these.
"""

from collections.abc import Sequence

from armwright.errors import InputError
from armwright.trace.graph import Expr, Scalar, operand
from armwright.trace.loops import active_graph


def spread(values: Sequence[Scalar]) -> Scalar:
    """A scalar that is `values[i]` in lane i. Every spread of one function has the same length."""
    graph = active_graph.get()
    if graph is None:
        raise InputError("Lanes exist only in compiled code.")
    first, *others = operands = [operand(value) for value in values]
    if all(x is first or (type(x) is type(first) is float and x == first) for x in others):
        return first
    return graph.shared("spread", *operands)


def lane(value: Scalar, index: Scalar) -> Scalar:
    """`value` as it is in one lane. The index may be traced, and is clipped to the lanes that exist."""
    return value.graph.shared("lane", value, operand(index)) if isinstance(value, Expr) else value


def any_lane(condition: Scalar) -> Scalar:
    return condition.graph.shared("any", condition) if isinstance(condition, Expr) else condition
