"""Forward and reverse differentiation of the graph.

A derivative is more nodes in the same graph, so it folds zeros, shares work with the function's value,
compiles like any other code and can be differentiated again. Outside a trace it gives floats.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from armwright.errors import InputError
from armwright.trace.arrays import handed_out
from armwright.trace.blocks import element, row_node
from armwright.trace.functions import sign
from armwright.trace.graph import (
    CONDITIONS,
    OPERATIONS,
    Array,
    Expr,
    Graph,
    Scalar,
    active_graph,
    apply,
    operand,
)
from armwright.trace.program import needed
from armwright.trace.trees import flatten, from_scalars, operands_of

_tree = functools.partial(from_scalars, wrap=handed_out)


def _over(a: Scalar, b: Scalar) -> Scalar:
    return apply("div", a, b)


# From an operation's value and operands, its partial derivative by each operand.
_PARTIALS: dict[str, Callable[..., tuple[Scalar, ...]]] = {
    "neg": lambda z, a: (-1.0,),
    "add": lambda z, a, b: (1.0, 1.0),
    "sub": lambda z, a, b: (1.0, -1.0),
    "mul": lambda z, a, b: (b, a),
    "div": lambda z, a, b: (_over(1.0, b), -z * _over(1.0, b)),
    "abs": lambda z, a: (operand(sign(a)),),
    "sqrt": lambda z, a: (_over(0.5, z),),
    "exp": lambda z, a: (z,),
    "log": lambda z, a: (_over(1.0, a),),
    "sin": lambda z, a: (apply("cos", a),),
    "cos": lambda z, a: (-apply("sin", a),),
    "atan2": lambda z, y, x: (_over(x, x * x + y * y), -_over(y, x * x + y * y)),
}
_STEPWISE = CONDITIONS | {"round", "row", "element"}  # flat between their jumps
_PARTLY_UNDEFINED = {"div", "sqrt", "exp", "log", "atan2"}  # a value or a partial can be NaN or infinite
_ARITHMETIC = {op: getattr(operator, op) for op in ("neg", "add", "sub", "mul")}  # quicker than `apply`


class Linearisation:
    """`function(*arguments)` and its first derivative there, to be applied in any number of directions.

    Arguments and result are trees of scalars and arrays. What the function closes over counts as constant.
    A jump, as in `sign` or `where`, adds nothing. No loop may depend on the arguments, and the function may
    write no table.
    """

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        leaves, self._argument_structure = flatten(arguments)
        graph = active_graph.get() or Graph()
        scope, start = graph.open_scope, len(graph.open_scope.nodes)
        points = operands_of(leaves)
        # The function runs on stand-ins, as the real arguments may be constants, or equal to each other.
        self._variables = [graph.new("variable", (), scope) for _ in points]
        token, before = active_graph.set(graph), (graph.spare_lanes, graph.differentiating)
        graph.spare_lanes, graph.differentiating = False, True  # lanes cannot be differentiated
        try:
            with np.errstate(all="ignore"):
                result = function(*_tree(self._argument_structure, self._variables))
        finally:
            active_graph.reset(token)
            graph.spare_lanes, graph.differentiating = before
        leaves, self._result_structure = flatten(result)
        self._results = operands_of(leaves)

        self._values = {x.number: point for x, point in zip(self._variables, points, strict=True)}
        self._varying = set(self._values)
        self._undefined: set[int] = set()  # nodes that may be NaN on the unused side of a `where`
        self._tape: list[tuple[int, Scalar, list[tuple[int, Scalar]]]] = []
        live = needed(self._results)
        for node in scope.nodes[start + len(points) :]:
            if node.number in live:
                self._record(node)
        self.value = _tree(self._result_structure, map(self._value_of, self._results))

    def push(self, *tangents: Any) -> Any:
        """Forward mode: the result's rate of change, given each argument's."""
        seeds = _scalars(tangents, len(self._variables))
        rates = {x.number: seed for x, seed in zip(self._variables, seeds, strict=True) if _is_nonzero(seed)}
        for number, condition, edges in self._tape:
            if condition is None:
                terms = [partial * rates[source] for source, partial in edges if source in rates]
                rate = sum(terms[1:], terms[0]) if terms else 0.0
            else:
                rate = apply("where", condition, *(rates.get(source, 0.0) for source, _ in edges))
            if _is_nonzero(rate):
                rates[number] = rate
        return _tree(self._result_structure, (rates.get(_number(x), 0.0) for x in self._results))

    def pull(self, cotangent: Any) -> tuple[Any, ...]:
        """Reverse mode: by each argument, the gradient of the result's inner product with `cotangent`."""
        sums: dict[int, Scalar] = {}
        for x, weight in zip(self._results, _scalars(cotangent, len(self._results)), strict=True):
            sums[_number(x)] = sums.get(_number(x), 0.0) + weight
        gated: set[int] = set()  # nodes whose weight is 0 while a `where` leaves them unused
        for number, condition, edges in reversed(self._tape):
            weight = sums.get(number, 0.0)
            if not _is_nonzero(weight):
                continue
            if condition is not None:
                shares = [apply("where", condition, weight, 0.0), apply("where", condition, 0.0, weight)]
            else:
                shares = [partial * weight for _, partial in edges]
                if number in gated and number in self._undefined:
                    # 0 · NaN must be 0 here. A share that is a number stays, for its own derivative's sake.
                    unused = apply("eq", weight, 0.0)
                    shares = [
                        apply("where", apply("eq", x, x), x, apply("where", unused, 0.0, x)) for x in shares
                    ]
            for (source, _), share in zip(edges, shares, strict=True):
                sums[source] = sums[source] + share if source in sums else share
            if condition is not None or number in gated:
                gated.update(source for source, _ in edges)
        return _tree(self._argument_structure, (sums.get(x.number, 0.0) for x in self._variables))

    def _value_of(self, x: Scalar) -> Scalar:
        return self._values.get(x.number, x) if type(x) is Expr else x

    def _record(self, node: Expr) -> None:
        """Compute a node again from the real arguments, and note its partial derivatives."""
        op, sources = node.op, list(map(_number, node.args))
        if op == "loop" and not self._values.keys().isdisjoint(needed([node])):
            raise InputError("A loop cannot be differentiated. Write its steps out with a Python `for`.")
        if self._values.keys().isdisjoint(sources):
            return
        args = list(map(self._value_of, node.args))
        if op in OPERATIONS:
            value = _ARITHMETIC[op](*args) if op in _ARITHMETIC else apply(op, *args)
        elif op == "row":
            value = row_node(args[0], args[1], node.detail)
        elif op == "element":
            value = element(args[0], node.detail)
        elif op in _STEPWISE:
            value = node.graph.shared(op, *args, detail=node.detail)
        else:
            raise InputError(f"The operation {op!r} cannot be differentiated.")
        self._values[node.number] = value
        if op in _STEPWISE or self._varying.isdisjoint(sources):
            return
        self._varying.add(node.number)
        if op in _PARTLY_UNDEFINED or not self._undefined.isdisjoint(sources):
            self._undefined.add(node.number)
        if op == "where":
            self._tape.append((node.number, args[0], [(source, 1.0) for source in sources[1:]]))
        else:
            edges = zip(sources, _PARTIALS[op](value, *args), strict=True)
            self._tape.append((node.number, None, [edge for edge in edges if edge[0] in self._varying]))


def is_differentiating() -> bool:
    """Whether a derivative is being taken of this code, which then must unroll its loops."""
    graph = active_graph.get()
    return graph is not None and graph.differentiating


def jvp(function: Callable[..., Any], arguments: Sequence[Any], tangents: Sequence[Any]) -> Any:
    """The derivative of `function(*arguments)` along `tangents`; with velocities, its time derivative."""
    return Linearisation(function, *arguments).push(*tangents)


def vjp(function: Callable[..., Any], arguments: Sequence[Any], cotangent: Any) -> tuple[Any, ...]:
    """The gradient of ⟨cotangent, function(*arguments)⟩ by each argument."""
    return Linearisation(function, *arguments).pull(cotangent)


def jacobian(function: Callable[[Array], Any], x: Array) -> Array:
    """The derivative of an array by a vector, on a new last axis, in whichever mode takes fewer sweeps."""
    linear = Linearisation(function, x)
    shape, size = np.shape(linear.value), np.size(linear.value)
    if size < len(x):
        rows = np.array([linear.pull(unit.reshape(shape))[0] for unit in np.eye(size)])
    else:
        rows = np.array([np.ravel(linear.push(unit)) for unit in np.eye(len(x))]).T
    return rows.reshape(*shape, len(x))


def _number(x: Scalar) -> int:
    return x.number if type(x) is Expr else -1


def _is_nonzero(x: Scalar) -> bool:
    return type(x) is Expr or x != 0.0


def _scalars(tree: Any, count: int) -> Sequence[Scalar]:
    scalars = operands_of(flatten(tree)[0])
    if len(scalars) != count:
        raise InputError(f"A direction must have {count} numbers in all, but it has {len(scalars)}.")
    return scalars
