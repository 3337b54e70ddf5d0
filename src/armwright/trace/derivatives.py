"""Forward and reverse differentiation of the graph.

A derivative is more nodes in the same graph, so it folds zeros, shares work with the function's value,
compiles like any other code and can be differentiated again. Outside a trace it gives floats.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from armwright.errors import InputError
from armwright.trace.arrays import handed_out
from armwright.trace.blocks import MOST_WRITTEN_OUT, element, row_node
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
    is_tracing,
    operand,
)
from armwright.trace.loops import Carry, Loop, scan
from armwright.trace.program import needed, operands
from armwright.trace.tables import local_table, row, set_row
from armwright.trace.trees import flatten, from_scalars, operands_of, scalars_of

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
    "slope": lambda z, a: (1.0,),
    "atan2": lambda z, y, x: (_over(x, x * x + y * y), -_over(y, x * x + y * y)),
}
_STEPWISE = CONDITIONS | {"round", "row", "element", "frozen"}  # flat between their jumps
_PARTLY_UNDEFINED = {"div", "sqrt", "exp", "log", "atan2"}  # a value or a partial can be NaN or infinite
_MARKS = {"frozen", "slope"}  # a value with no derivative, and a derivative whose value is 0
_ARITHMETIC = {op: getattr(operator, op) for op in ("neg", "add", "sub", "mul")}  # quicker than `apply`


class _Sweep(NamedTuple):
    """A loop on the tape. Its steps are recorded again in the loop that differentiates them."""

    loop: Loop
    varying: Loop  # the same, with only the carried scalars that vary
    results: list[int]  # the numbers of their last values
    saved: list[Expr]  # what a step is handed, and what the searches within it find
    history: list[Any]  # tables of those, side by side, with a row for each step


# A node's number, the condition of a `where`, and each source's number with the partial derivative by it.
_Tape = list[tuple[int, Scalar, list[tuple[int, Scalar]]] | _Sweep]


class Linearisation:
    """`function(*arguments)` and its first derivative there, to be applied in any number of directions.

    Arguments and result are trees of scalars and arrays. What the function closes over counts as constant.
    A jump, as in `sign` or `where`, adds nothing. A loop must take a fixed number of steps, unless what it
    finds is only compared, used as an index or `frozen`. The function may write no table.
    """

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        leaves, self._argument_structure = flatten(arguments)
        graph = active_graph.get() or Graph()
        scope, start = graph.open_scope, len(graph.open_scope.nodes)
        points = operands_of(leaves)
        # The function runs on stand-ins, as the real arguments may be constants, or equal to each other.
        self._variables = [graph.new("variable", (), scope) for _ in points]
        token, before = active_graph.set(graph), (graph.spare_lanes, graph.differentiating)
        graph.spare_lanes, graph.differentiating = False, before[1] + 1  # lanes cannot be differentiated
        try:
            with np.errstate(all="ignore"):
                result = function(*_tree(self._argument_structure, self._variables))
        finally:
            active_graph.reset(token)
            graph.spare_lanes, graph.differentiating = before
        leaves, self._result_structure = flatten(result)
        self._results = operands_of(leaves)

        self._values: dict[int, Any] = dict(zip(map(_number, self._variables), points, strict=True))
        self._varying = set(self._values)
        self._undefined: set[int] = set()  # nodes that may be NaN on the unused side of a `where`
        self._tape: _Tape = []
        self._live, self._smooth = needed(self._results), needed(self._results, opaque=_STEPWISE)
        for node in scope.nodes[start + len(points) :]:
            if node.number in self._live:
                self._record(node, self._tape)
        self.value = _tree(self._result_structure, map(self._value_of, self._results))

    def push(self, *tangents: Any) -> Any:
        """Forward mode: the result's rate of change, given each argument's."""
        seeds = _scalars(tangents, len(self._variables))
        rates = {x.number: seed for x, seed in zip(self._variables, seeds, strict=True) if _is_nonzero(seed)}
        self._push(self._tape, rates)
        return _tree(self._result_structure, (rates.get(_number(x), 0.0) for x in self._results))

    def pull(self, cotangent: Any) -> tuple[Any, ...]:
        """Reverse mode: by each argument, the gradient of the result's inner product with `cotangent`."""
        sums: dict[int, Scalar] = {}
        _accumulate(sums, map(_number, self._results), _scalars(cotangent, len(self._results)))
        self._pull(self._tape, sums, set())
        return _tree(self._argument_structure, (sums.get(x.number, 0.0) for x in self._variables))

    def _push(self, tape: _Tape, rates: dict[int, Scalar]) -> None:
        for entry in tape:
            if isinstance(entry, _Sweep):
                self._push_loop(entry, rates)
                continue
            number, condition, edges = entry
            if condition is None:
                terms = [partial * rates[source] for source, partial in edges if source in rates]
                rate = sum(terms[1:], terms[0]) if terms else 0.0
            else:
                rate = apply("where", condition, *(rates.get(source, 0.0) for source, _ in edges))
            if _is_nonzero(rate):
                rates[number] = rate

    def _pull(self, tape: _Tape, sums: dict[int, Scalar], gated: set[int]) -> None:
        """`gated` are the nodes whose weight is 0 while a `where` leaves them unused."""
        for entry in reversed(tape):
            if isinstance(entry, _Sweep):
                self._pull_loop(entry, sums, gated)
                continue
            number, condition, edges = entry
            weight = sums.pop(number, 0.0)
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

    def _value_of(self, x: Scalar) -> Scalar:
        return self._values.get(x.number, x) if type(x) is Expr else x

    def _record(self, node: Expr, tape: _Tape) -> None:
        """Compute a node again from the real arguments, and note its partial derivatives."""
        op, sources = node.op, list(map(_number, node.args))
        inputs = needed(operands(node)) if op == "loop" else sources
        constant = self._values.keys().isdisjoint(inputs) and not node.scope.closed and op not in _MARKS
        if constant and (is_tracing() or op != "loop"):  # outside a trace, even such a loop must give floats
            return
        if op == "loop":
            self._record_loop(node, tape)
            return
        if op == "result":
            self._values[node.number] = self._values[sources[0]][_carried(node)]
            return
        args = list(map(self._value_of, node.args))
        if op in OPERATIONS:
            value = _ARITHMETIC[op](*args) if op in _ARITHMETIC else apply(op, *args)
        elif op == "row":
            value = row_node(args[0], args[1], node.detail)
        elif op == "element":
            value = element(args[0], node.detail)
        elif op in _MARKS:
            value = _marked(op, args[0])
        elif op in _STEPWISE:
            value = node.graph.shared(op, *args, detail=node.detail)
        else:
            raise InputError(f"The operation {op!r} cannot be differentiated.")
        self._values[node.number] = value
        if not self._varies(node):
            return
        self._varying.add(node.number)
        if op in _PARTLY_UNDEFINED or not self._undefined.isdisjoint(sources):
            self._undefined.add(node.number)
        if op == "where":
            tape.append((node.number, args[0], [(source, 1.0) for source in sources[1:]]))
        else:
            edges = zip(sources, _PARTIALS[op](value, *args), strict=True)
            tape.append((node.number, None, [edge for edge in edges if edge[0] in self._varying]))

    def _varies(self, node: Expr) -> bool:
        """Whether a derivative passes through it, from the arguments to the result."""
        return (
            node.number in self._smooth
            and node.op not in _STEPWISE
            and not self._varying.isdisjoint(map(_number, node.args))
        )

    # Loops

    def _record_loop(self, node: Expr, tape: _Tape) -> None:
        loop, sweep = node.detail.narrowed(self._live), None
        if node.number in self._smooth:
            if type(loop.count) is Expr or type(loop.stop) is Expr or loop.stop or loop.count % 1:
                raise InputError(
                    "A loop cannot be differentiated unless it takes a fixed whole number of steps. "
                    "Write its steps out with a Python `for`."
                )
            tape.append(sweep := self._sweep(node, loop))

        def step(state: list[Scalar], number: Scalar) -> Any:
            self._step(loop, number, dict(zip(map(_number, loop.carried), state, strict=True)))
            for table, saved in zip(sweep.history, _as_rows(sweep.saved), strict=True) if sweep else ():
                set_row(table, number, np.array(list(map(self._value_of, saved))))
            return list(map(self._value_of, loop.updated)), None, self._value_of(loop.stop)

        last = scan(step, list(map(self._value_of, loop.initial)), self._value_of(loop.count))[0]
        self._values[node.number] = dict(zip(map(_number, loop.carried), map(operand, last), strict=True))

    def _sweep(self, node: Expr, loop: Loop) -> _Sweep:
        self._mark_varying(loop)
        varying = loop.narrowed(self._varying)
        ends = {_carried(x): x.number for x in node.scope.nodes if x.op == "result" and x.args[0] is node}
        results = [ends[x.number] for x in varying.carried]
        self._varying.update(results)
        self._undefined.update(results, map(_number, varying.carried))
        found = [x for x in self._body(loop) if x.op == "result" and _number(x.args[0]) not in self._smooth]
        saved = [*loop.carried, *found]
        history = [local_table(max(int(loop.count), 1), len(part), cleared=False) for part in _as_rows(saved)]
        return _Sweep(loop, varying, results, saved, history)

    def _body(self, loop: Loop) -> list[Expr]:
        return [x for x in loop.body.nodes if x.number in self._live and x.op not in ("step", "carry")]

    def _mark_varying(self, loop: Loop) -> None:
        """What varies in a loop, in any of its steps."""
        varying, body, before = self._varying, self._body(loop), -1
        while len(varying) > before:
            before = len(varying)
            for carried, *sources in zip(loop.carried, loop.initial, loop.updated, strict=True):
                if carried.number in self._smooth and not varying.isdisjoint(map(_number, sources)):
                    varying.add(carried.number)
            for x in body:
                if x.op == "loop":
                    self._mark_varying(x.detail)
                elif _carried(x) in varying if x.op == "result" else self._varies(x):
                    varying.add(x.number)

    def _step(self, loop: Loop, number: Scalar, known: dict[int, Scalar]) -> _Tape:
        """Record the body, given the values of some nodes. A search whose results are given is left out."""
        body = self._body(loop)
        tape: _Tape = []
        searches = {_number(x.args[0]) for x in body if x.number in known}
        self._values[loop.body.nodes[0].number] = operand(number)
        self._values.update(zip(known, map(operand, known.values()), strict=True))
        for node in body:
            if node.number not in known and node.number not in searches:
                self._record(node, tape)
        return tape

    def _step_again(self, sweep: _Sweep, number: Scalar) -> _Tape:
        values = (x for table in sweep.history for x in row(table, number))
        return self._step(sweep.loop, number, dict(zip(map(_number, sweep.saved), values, strict=True)))

    def _push_loop(self, sweep: _Sweep, rates: dict[int, Scalar]) -> None:
        loop = sweep.varying

        def step(carried: list[Scalar], number: Scalar) -> Any:
            own = rates | dict(zip(map(_number, loop.carried), map(operand, carried), strict=True))
            self._push(self._step_again(sweep, number), own)
            return [own.get(_number(x), 0.0) for x in loop.updated], None, False

        last = scan(step, [rates.get(_number(x), 0.0) for x in loop.initial], loop.count)[0]
        rates.update(zip(sweep.results, map(operand, last), strict=True))

    def _pull_loop(self, sweep: _Sweep, sums: dict[int, Scalar], gated: set[int]) -> None:
        """From the last step to the first. The weights of what the body reads from outside add up."""
        loop = sweep.varying
        outside = sorted(self._read_from_outside(loop, loop.body.depth) & self._varying)
        sources = [*map(_number, loop.carried), *outside]
        if not gated.isdisjoint(sweep.results):
            gated.update(map(_number, (*loop.updated, *loop.initial)))

        def step(weights: list[Scalar], done: Scalar) -> Any:
            own: dict[int, Scalar] = {}
            _accumulate(own, [*map(_number, loop.updated), *outside], weights)
            self._pull(self._step_again(sweep, loop.count - 1.0 - done), own, gated)
            return [own.get(x, 0.0) for x in sources], None, False

        weights = [sums.pop(x, 0.0) for x in sweep.results] + [0.0] * len(outside)
        _accumulate(sums, [*map(_number, loop.initial), *outside], scan(step, weights, loop.count)[0])

    def _read_from_outside(self, loop: Loop, depth: int) -> set[int]:
        """What its body, with the loops in it, reads of the scopes less deep than `depth`."""
        body = [x for x in self._body(loop) if x.number in self._smooth]
        read = [*loop.updated, *(x for node in body for x in operands(node))]
        own = {x.number for x in read if type(x) is Expr and x.scope.depth < depth}
        return own.union(*(self._read_from_outside(x.detail, depth) for x in body if x.op == "loop"))


def repeat(step: Callable[[Carry, Scalar], Carry], carry: Carry, count: int) -> Carry:
    """`carry = step(carry, i)` for each i below `count`, as a loop. A second derivative writes it out."""
    if _order() > 1:
        return functools.reduce(step, map(float, range(count)), carry)
    return scan(lambda state, number: (step(state, number), None, False), carry, count)[0]


def frozen(tree: Any) -> Any:
    """The same numbers, which a derivative takes for constants."""
    if not is_differentiating():
        return tree
    leaves, structure = flatten(tree, static_integers=True)
    return from_scalars(structure, [_marked("frozen", x) for x in scalars_of(leaves)])


def implicit(x: Array, residual: Callable[[Array], Array], factors: Any) -> Array:
    """A root x of `residual`, with the derivatives of that equation, not of the way in which x was found.

    `factors.solve` inverts -∂residual/∂x. Each step x + factors.solve(residual(x)) leaves the value as it
    is, and makes one more order of its derivatives right.
    """
    if not is_differentiating():
        return x
    x, factors = frozen((x, factors))
    moved = x
    for _ in range(_order()):
        moved = moved + factors.solve(residual(moved))
    return x + np.array([_marked("slope", scalar) for scalar in moved])


def is_differentiating() -> bool:
    """Whether a derivative is being taken of this code, whose loops then need a fixed number of steps."""
    return _order() > 0


def _order() -> int:
    graph = active_graph.get()
    return graph.differentiating if graph else 0


def _marked(op: str, x: Scalar) -> Scalar:
    """One of `_MARKS`. It is not hoisted, so that the `Linearisation` round it comes upon it."""
    if type(x) is Expr and is_differentiating():
        return x.graph.new(op, (x,), x.graph.open_scope)
    return x if op == "frozen" else 0.0


def _as_rows(nodes: list[Expr]) -> list[list[Expr]]:
    return [nodes[i : i + MOST_WRITTEN_OUT] for i in range(0, len(nodes), MOST_WRITTEN_OUT)]


def _carried(result: Any) -> int:
    """The number of the carried scalar whose last value this is."""
    return result.args[0].detail.carried[result.detail].number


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


def _accumulate(sums: dict[int, Scalar], numbers: Iterable[int], weights: Iterable[Scalar]) -> None:
    for number, weight in zip(numbers, weights, strict=True):
        sums[number] = sums.get(number, 0.0) + operand(weight)


def _number(x: Scalar) -> int:
    return x.number if type(x) is Expr else -1


def _is_nonzero(x: Scalar) -> bool:
    return type(x) is Expr or x != 0.0


def _scalars(tree: Any, count: int) -> Sequence[Scalar]:
    scalars = operands_of(flatten(tree)[0])
    if len(scalars) != count:
        raise InputError(f"A direction must have {count} numbers in all, but it has {len(scalars)}.")
    return scalars
