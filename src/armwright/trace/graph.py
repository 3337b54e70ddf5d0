"""Traced scalars, and the graph that arithmetic on them records.

Constants stay Python floats, so they fold by themselves. A few local rules remove zeros, ones and
signs, and equal subexpressions are shared.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NoReturn, TypeAlias

import numpy as np

from armwright.errors import InputError
from armwright.values import Array as Array

Scalar: TypeAlias = Any  # a float or an Expr
Operand: TypeAlias = "Expr | float"

# The elementwise operations, each with its meaning on floats. A condition is 1 or 0.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "neg": np.negative,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "round": np.rint,
    "sin": np.sin,
    "cos": np.cos,
    "atan2": np.arctan2,
    "exp": np.exp,
    "log": np.log,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "where": lambda condition, a, b: np.asarray(np.where(condition, a, b))[()],
}
CONDITIONS = frozenset({"lt", "le", "eq", "and", "or", "not", "any"})
NOT_INDEXABLE = (
    "A traced value cannot become an int, or index a list or a plain array. Write x.astype(int) for int(x), "
    "and armwright.trace.row(array, index) for array[index] or np.take"
)
_numbers = itertools.count()  # one for all graphs, so that no node passes for another graph's


@dataclass(eq=False)
class Scope:
    """The top level of a graph, or the body of one loop."""

    depth: int = 0
    nodes: list[Expr] = field(default_factory=list)
    written: dict[int, Expr] = field(default_factory=dict)  # the outer scopes' local blocks that it writes
    closed: Any = None  # its `Loop`, once that has ended


class Graph:
    """Nodes in the order of their making. Each lives in the outermost scope that knows its operands."""

    def __init__(self) -> None:
        self.root = self.open_scope = Scope()
        self.outermost = self.root  # the scope that new nodes may be hoisted to; see `trace.loops.when`
        self.spare_lanes = False  # see `trace.lanes`
        self.differentiating = 0  # the order; then only what `trace.derivatives` has rules for is recorded
        self.writers: dict[int, list[Expr]] = {}  # by local block: its writes, and the loops round them
        self.local_numbers = 0
        self.call: Callable[..., Any] = operator.call  # how a user's code calls ours; see `trace.outline`
        self._shared: dict[tuple[Any, ...], Expr] = {}

    def new(self, op: str, args: tuple[Operand, ...], scope: Scope, detail: Any = None) -> Expr:
        node = Expr(self, next(_numbers), op, args, scope, detail)
        scope.nodes.append(node)
        return node

    def inputs(self, argument: int, size: int) -> Iterator[Expr]:
        """An argument's elements. There may be thousands, and no scope needs to list them."""
        return (Expr(self, next(_numbers), "input", (), self.root, (argument, i)) for i in range(size))

    def shared(self, op: str, *args: Operand, detail: Any = None) -> Expr:
        key: tuple[Any, ...]
        if len(args) == 2:  # most nodes, and quicker without the loop
            a, b = args
            key = op, detail, a.number if type(a) is Expr else (a,), b.number if type(b) is Expr else (b,)
        else:
            key = (op, detail, *[arg.number if type(arg) is Expr else (arg,) for arg in args])
        node = self._shared.get(key)
        if node is None or node.scope.closed:
            scope = self.outermost
            for arg in args:
                if type(arg) is Expr and arg.scope is not scope:
                    if arg.scope.closed:
                        require_in_scope(args)
                    if arg.scope.depth > scope.depth:
                        scope = arg.scope
            node = self._shared[key] = self.new(op, args, scope, detail)
        return node

    def in_order(self, op: str, args: tuple[Operand, ...], detail: Any) -> Expr:
        """A node that runs just where the program has it: in the open scope, and not shared."""
        require_in_scope(args)
        if any(type(arg) is Expr and arg.graph is not self for arg in args) or active_graph.get() is not self:
            raise InputError("A local table lasts for one call. Make it inside the compiled function.")
        return self.new(op, args, self.open_scope, detail)

    def note_write(self, block: Expr, writer: Expr) -> None:
        """Whatever needs the block needs `writer`, which is a write or a loop round one."""
        self.writers[block.number].append(writer)
        if block.scope is not self.open_scope:
            self.open_scope.written[block.number] = block


active_graph: ContextVar[Graph | None] = ContextVar("active_graph", default=None)


def is_tracing() -> bool:
    return active_graph.get() is not None


def require_in_scope(values: Iterable[Operand]) -> None:
    if any(type(x) is Expr and x.scope.closed for x in values):
        raise InputError(
            "A value or table that was made inside `scan` or `when` is used after it. Return the value in "
            "the loop's state, or write it with `set_row` to a `local_table` that was made before the loop."
        )


def apply(op: str, *values: Scalar) -> Operand:
    """One elementwise operation on scalars, traced or not."""
    args = [operand(value) for value in values]
    graph = next((arg.graph for arg in args if isinstance(arg, Expr)), None)
    if graph is None:
        with np.errstate(all="ignore"):  # the unused side of a `where` may be undefined
            return float(OPERATIONS[op](*args))
    simpler = _RULES[op](*args) if op in _RULES else None
    return graph.shared(op, *args) if simpler is None else simpler


def operand(value: Scalar) -> Operand:
    return value if type(value) is Expr else float(value)


def are_same(values: Sequence[Operand]) -> bool:
    """Whether they are all one node, or all one constant."""
    first = values[0]
    return all(x is first or (type(x) is type(first) is float and x == first) for x in values)


def _negate(a: Expr) -> Any:
    return a.args[0] if a.op == "neg" else a.graph.shared("neg", a)


def _unsigned(a: Any) -> tuple[Any, bool]:
    """Split off a sign, so that x·y and (-x)·y share one node."""
    if type(a) is Expr:
        return (a.args[0], True) if a.op == "neg" else (a, False)
    return abs(a), a < 0


def _ordered(a: Any, b: Any) -> bool:
    """Whether (a, b) is the canonical order: older node first, constant last."""
    return type(b) is not Expr or (type(a) is Expr and a.number <= b.number)


def _add(a: Any, b: Any, subtract: bool = False) -> Any:
    if type(a) is not Expr or type(b) is not Expr:
        if type(b) is not Expr and b == 0.0:
            return a
        if type(a) is not Expr and a == 0.0:
            return _negate(b) if subtract else b
    (a, minus_a), (b, minus_b) = _unsigned(a), _unsigned(b)
    minus_b ^= subtract
    if not _ordered(a, b):
        a, minus_a, b, minus_b = b, minus_b, a, minus_a
    if minus_a == minus_b:
        total = a.graph.shared("add", a, b)
    elif a is b:
        return 0.0
    else:
        total = a.graph.shared("sub", a, b)
    return _negate(total) if minus_a else total


def _multiply(a: Any, b: Any) -> Any:
    if type(a) is not Expr:
        a, b = b, a
    if type(b) is not Expr and b in (0.0, 1.0):  # most products with a rotation's entries
        return a if b else 0.0
    (a, minus_a), (b, minus_b) = _unsigned(a), _unsigned(b)
    if type(b) is not Expr:
        product = a if b == 1.0 else a.graph.shared("mul", a, b)
    else:
        product = a.graph.shared("mul", a, b) if a.number <= b.number else a.graph.shared("mul", b, a)
    return _negate(product) if minus_a != minus_b else product


def _divide(a: Any, b: Any) -> Any:
    if type(b) is not Expr:
        return _multiply(a, 1.0 / b if b else math.inf)
    return 0.0 if type(a) is not Expr and a == 0.0 else b.graph.shared("div", a, b)


def _where(condition: Operand, a: Operand, b: Operand) -> Operand | None:
    if not isinstance(condition, Expr):
        return a if condition else b
    return a if a is b or (type(a) is float and type(b) is float and a == b) else None


def _logic(decisive: bool) -> Callable[[Any, Any], Any]:
    """The rule of `and` (which a false operand decides) or of `or` (a true one)."""

    def rule(a: Any, b: Any) -> Any:
        if not _ordered(a, b):
            a, b = b, a
        if type(b) is Expr:
            return None
        return float(decisive) if bool(b) == decisive else a if a.op in CONDITIONS else None

    return rule


_RULES: dict[str, Callable[..., Any]] = {
    "neg": _negate,
    "add": _add,
    "sub": lambda a, b: _add(a, b, subtract=True),
    "mul": _multiply,
    "div": _divide,
    "sin": lambda a: _negate(a.graph.shared("sin", a.args[0])) if a.op == "neg" else None,
    "cos": lambda a: apply("cos", a.args[0]) if a.op == "neg" else None,
    "where": _where,
    "and": _logic(decisive=False),
    "or": _logic(decisive=True),
}
_ARITHMETIC = {np.add: _add, np.subtract: _RULES["sub"], np.multiply: _multiply}


def _operator(function: Callable[[Any, Any], Any], swap: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Expr, other: Any) -> Any:
        if type(other) is not Expr and type(other) is not float:
            if not isinstance(other, Real | np.bool_):
                return NotImplemented  # an array applies the operator to each of its elements
            other = float(other)
        return function(other, self) if swap else function(self, other)

    return method


def _applying(op: str, swap: bool = False) -> Callable[[Any, Any], Any]:
    return _operator(lambda a, b: apply(op, a, b), swap)


def _numpy(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda *values: ufunc(*values)


class Expr:
    """A scalar that is not known until the compiled code runs.

    Beside the elementwise `OPERATIONS`, `op` may be:

        input          detail = (argument, element)
        length         of the table argument `detail`
        loop, result   a `Loop` in `detail`; the final value of its carried scalar `detail`
        step, carry    inside a loop: the step number; the carried scalar `detail`
        spread, lane, any   see `trace.lanes`
        argument, either, constants, pack, product, local, row, element, write   see `trace.blocks`
        frozen, slope  see `trace.derivatives`; they last only until the derivative is taken
        call           see `trace.calls`; it is a block of its results
    """

    __slots__ = ("args", "detail", "graph", "number", "op", "scope")

    def __init__(
        self, graph: Graph, number: int, op: str, args: tuple[Operand, ...], scope: Scope, detail: Any
    ) -> None:
        self.graph = graph
        self.number = number
        self.op = op
        self.args = args
        self.scope = scope
        self.detail = detail

    __add__ = __radd__ = _operator(_add)
    __sub__ = _operator(_RULES["sub"])
    __rsub__ = _operator(_RULES["sub"], swap=True)
    __mul__ = __rmul__ = _operator(_multiply)
    __truediv__ = _operator(_divide)
    __rtruediv__ = _operator(_divide, swap=True)
    __lt__ = _applying("lt")
    __gt__ = _applying("lt", swap=True)
    __le__ = _applying("le")
    __ge__ = _applying("le", swap=True)
    __eq__ = _applying("eq")
    __ne__ = _operator(lambda a, b: ~(a == b))
    __and__ = __rand__ = _applying("and")
    __or__ = __ror__ = _applying("or")
    __neg__ = _negate

    # On a plain array of objects, np.sin calls each element's method `sin`.
    sin, cos, tan, sinh, cosh, tanh = map(_numpy, (np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh))
    arcsin, arccos, arctan, arctan2 = map(_numpy, (np.arcsin, np.arccos, np.arctan, np.arctan2))
    sqrt, exp, log, hypot, __mod__ = map(_numpy, (np.sqrt, np.exp, np.log, np.hypot, np.remainder))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc in _ARITHMETIC and type(inputs[0]) is np.float64 and method == "__call__" and not options:
            return _ARITHMETIC[ufunc](float(inputs[0]), self)  # most calls are a constant times a node
        from armwright.trace.arrays import apply_ufunc  # its rules are written with this class

        return apply_ufunc(ufunc, method, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        from armwright.trace.arrays import apply_function

        return apply_function(function, args, options)

    __floordiv__ = _numpy(np.floor_divide)

    def astype(self, dtype: Any) -> Scalar:
        """As a NumPy scalar's. A whole number is still held as a float."""
        kind = np.dtype(dtype).kind
        return np.trunc(self) if kind in "iu" else self != 0.0 if kind == "b" else self

    def __pos__(self) -> Expr:
        return self

    def __invert__(self) -> Scalar:
        return apply("not", self)

    def __abs__(self) -> Scalar:
        return apply("abs", _unsigned(self)[0])

    def __pow__(self, exponent: float) -> Scalar:
        if isinstance(exponent, Expr) or 2 * exponent % 1:
            raise InputError("A traced value can be raised only to a fixed whole or half power.")
        if exponent < 0:
            return 1.0 / self**-exponent
        power = apply("sqrt", self) if exponent % 1 else 1.0
        for _ in range(int(exponent)):
            power = operator.mul(power, self)
        return power

    def __bool__(self) -> NoReturn:
        raise InputError(
            "A traced value is not known until the compiled code runs, so it cannot decide an `if` or "
            "become a float. Use armwright.trace.where(condition, a, b) and that package's other functions."
        )

    __float__ = __bool__

    def __int__(self) -> NoReturn:
        raise InputError(f"{NOT_INDEXABLE}.")

    def __repr__(self) -> str:
        return f"<traced {self.op} #{self.number}>"
