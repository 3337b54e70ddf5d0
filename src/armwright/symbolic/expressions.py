"""A traced graph in SymPy, operation for operation."""

import collections
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy

from armwright.trace import Expr, Scalar

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "neg": operator.neg,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
}
_OPERATIONS = _ARITHMETIC | {"sin": sympy.sin, "cos": sympy.cos}
_LONGEST_LINE = 12  # operations in one assignment


def number(x: float, denominator: int = 1) -> Any:
    """An exact fraction if it is one of that denominator but for rounding, so that 1.0·x is x."""
    rounded = float(f"{x:.14g}")
    return sympy.Rational(rounded) if (rounded * denominator).is_integer() else sympy.Float(rounded)


def expression(x: Scalar, inputs: Mapping[int, Any]) -> Any:
    """A small piece of the graph, written out. `inputs` has the symbol of each input node, by number."""
    if not isinstance(x, Expr):
        return number(x)
    return (
        inputs[x.number] if x.op == "input" else _OPERATIONS[x.op](*(expression(a, inputs) for a in x.args))
    )


def run(nodes: Sequence[Expr], results: Sequence[Scalar], leaf: Callable[[Scalar], Any]) -> list[Any]:
    """The results in another arithmetic, whose constants, inputs, sines and cosines `leaf` gives."""
    values: dict[int, Any] = {}

    def value(x: Scalar) -> Any:
        return values[x.number] if isinstance(x, Expr) else leaf(x)

    for node in nodes:
        function = _ARITHMETIC.get(node.op)
        values[node.number] = function(*map(value, node.args)) if function else leaf(node)
    return list(map(value, results))


def assignments(
    nodes: Sequence[Expr], results: Sequence[Scalar], inputs: Mapping[int, Any]
) -> tuple[list[tuple[Any, Any]], list[Any]]:
    """A new symbol and its value for all that is used twice or grows long; then the results in those."""
    operands = (x for node in nodes for x in node.args)
    uses = collections.Counter(x.number for x in (*operands, *results) if isinstance(x, Expr))
    negated = collections.Counter[int]()  # a sign is not worth a line, so its uses count for its operand
    for node in nodes:
        if node.op == "neg":
            negated[node.args[0].number] += uses[node.number] - 1  # type: ignore[union-attr]
    values, sizes, lines = dict(inputs), collections.Counter[int](), list[tuple[Any, Any]]()

    def value(x: Scalar) -> Any:
        return values[x.number] if isinstance(x, Expr) else number(x)

    for node in nodes:
        if node.op == "input":
            continue
        values[node.number] = _OPERATIONS[node.op](*map(value, node.args))
        sizes[node.number] = 1 + sum(sizes[x.number] for x in node.args if isinstance(x, Expr))
        shared = uses[node.number] + negated[node.number] > 1
        if node.op != "neg" and (shared or sizes[node.number] >= _LONGEST_LINE):
            lines.append((sympy.Symbol(f"x{len(lines) + 1}"), values[node.number]))
            values[node.number], sizes[node.number] = lines[-1][0], 0
    return lines, list(map(value, results))
