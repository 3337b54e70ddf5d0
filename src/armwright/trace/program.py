"""A traced function: its arguments, its results, the nodes that those need, and its hash."""

from __future__ import annotations

import dataclasses
import functools
import gc
import hashlib
import marshal
import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from armwright.errors import InputError
from armwright.trace.arrays import handed_out
from armwright.trace.blocks import Table
from armwright.trace.graph import (
    CONDITIONS,
    NOT_INDEXABLE,
    Expr,
    Graph,
    Operand,
    Scope,
    active_graph,
    operand,
    require_in_scope,
)
from armwright.trace.lookups import is_refused_index
from armwright.trace.loops import Series
from armwright.trace.trees import Structure, flatten, scalars_of, shaped

_PLAIN = {type(None), bool, int, float, str, bytes}


class Argument(NamedTuple):
    name: str
    shape: tuple[int, ...]  # of one state's value, or of one row of a table
    table: bool = False  # it has one more leading axis, of any length
    shared: bool = False  # all states of a batch have the same value
    float32: bool = False  # a shared table that is given as a contiguous float32 array, and read in place

    @staticmethod
    def float32_table(name: str, width: int) -> Argument:
        return Argument(name, (width,), table=True, shared=True, float32=True)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Result:
    shape: tuple[int, ...]
    values: tuple[Operand, ...]
    boolean: bool = False
    series: Series | None = None  # set if there is one such result for each step of a loop
    local: Expr | None = None  # set, in place of `values`, if it is all that a local block holds at the end

    @property
    def table(self) -> int | None:
        """The argument that it has a row for each row of, if any."""
        return self.series.table if self.series else None


@dataclass(frozen=True, eq=False)
class Program:
    arguments: tuple[Argument, ...]
    results: tuple[Result, ...]
    structure: Structure  # of the function's return value, whose leaves are `results`
    root: Scope
    live: list[Expr]  # the needed nodes of all scopes, each after its operands

    def nodes(self, scope: Scope) -> list[Expr]:
        """Those of one scope."""
        return self._by_scope[scope]

    @functools.cached_property
    def _by_scope(self) -> dict[Scope, list[Expr]]:
        nodes = defaultdict(list)
        for node in self.live:
            nodes[node.scope].append(node)
        return nodes


@contextmanager
def collector_paused() -> Iterator[None]:
    """A graph is many objects and no garbage. Searching it for some would take as long as making it."""
    if not gc.isenabled():  # by the user, or by another thread that will enable it again
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@collector_paused()
def trace(function: Callable[..., Any], arguments: Sequence[Argument]) -> Program:
    """Call `function` on traced arguments, and record what it computes."""
    graph = Graph()
    token = active_graph.set(graph)
    try:
        with np.errstate(all="ignore"):
            inputs = [_traced(graph, i, argument) for i, argument in enumerate(arguments)]
            leaves, structure = flatten(function(*inputs))
    except (IndexError, TypeError) as error:
        if is_refused_index(error):
            raise InputError(f"{NOT_INDEXABLE}.") from error
        raise
    finally:
        active_graph.reset(token)
    results = tuple(map(_result, leaves))
    roots = [value for result in results for value in result.values]
    roots += [result.local for result in results if result.local is not None]
    require_in_scope(x for r in results if not r.series for x in (r.values if r.local is None else [r.local]))
    for series in (result.series for result in results if result.series):
        roots += [0.0 if series.loop is None else series.loop, series.index, series.finiteness_flag]
    found = needed(roots)
    live = [found[number] for number in sorted(found)]
    if any(node.graph is not graph for node in live):
        raise InputError(
            "A traced value was kept, and used outside the loop or the traced call that made it."
        )
    _drop_unused_state(live)
    return Program(tuple(arguments), results, structure, graph.root, live)


def operands(node: Expr) -> tuple[Operand, ...]:
    """What a node is computed from; for a loop, that includes its body's results."""
    if node.op != "loop":
        return node.args
    loop = node.detail
    return (loop.count, loop.stop, *loop.initial, *loop.carried, *loop.updated)


def needed(roots: Iterable[Operand], opaque: Container[str] = ()) -> dict[int, Expr]:
    """The nodes that `roots` depend on, by number, but not by way of an `opaque` operation.

    Each scalar of a loop's state counts on its own.
    """
    found: dict[int, Expr] = {}
    pending: list[Any] = list(roots)
    while pending:
        node = pending.pop()
        if type(node) is not Expr or node.number in found:
            continue
        found[node.number], op = node, node.op
        if op in opaque:
            continue
        pending += node.args
        if op == "result":
            pending.append(node.args[0].detail.carried[node.detail])  # type: ignore[union-attr]
        elif op == "carry" and (loop := node.scope.closed):
            pending += loop.initial[node.detail], loop.updated[node.detail]
        elif op == "loop":
            pending += node.detail.count, node.detail.stop
        elif op == "local":
            pending += node.graph.writers[node.number]
    return found


def _drop_unused_state(live: list[Expr]) -> None:
    """Leave each loop the carried scalars that are needed, and number them anew."""
    numbers, results = {node.number for node in live}, [node for node in live if node.op == "result"]
    carried = [node.args[0].detail.carried[node.detail] for node in results]  # type: ignore[union-attr]
    for node in live:
        if node.op == "loop":
            loop = node.detail.narrowed(numbers)
            node.detail = loop.body.closed = loop
            for place, x in enumerate(loop.carried):
                x.detail = place
    for node, x in zip(results, carried, strict=True):
        node.detail = x.detail


def _traced(graph: Graph, index: int, argument: Argument) -> Any:
    if argument.table:
        return Table.filling(graph.shared("argument", detail=index), 0, argument.shape)
    return handed_out(shaped(graph.inputs(index, argument.size), argument.shape))


def _result(leaf: Any) -> Result:
    if isinstance(leaf, Series):
        return Result(leaf.shape, leaf.values, series=leaf)
    if isinstance(leaf, Table) and leaf.block.op == "local":
        return Result(leaf.shape, (), local=leaf.block)
    scalars = scalars_of([leaf])
    boolean = bool(scalars) and all(
        x.op in CONDITIONS if isinstance(x, Expr) else isinstance(x, bool | np.bool_) for x in scalars
    )
    return Result(getattr(leaf, "shape", ()), tuple(map(operand, scalars)), boolean)


def digest(program: Program) -> bytes:
    """Equal for programs with the same needed nodes in the same order. Names do not count."""
    places: dict[int, int] = {}  # of the nodes and other objects so far, by their ids

    def nodes(scope: Scope) -> list[Any]:
        rows = []
        for node in program.nodes(scope):
            places[id(node)] = len(places)
            args = [places[id(x)] if type(x) is Expr else (float(x),) for x in node.args]
            rows.append((node.op, args, None if node.detail is None else plain(node.detail)))
        return rows

    def plain(x: Any) -> Any:
        if type(x) in _PLAIN:
            return (x,)
        if isinstance(x, tuple | list):
            return [plain(item) for item in x]
        if type(x) is Expr or id(x) in places:
            return places[id(x)]
        if isinstance(x, np.ndarray | np.generic) and x.dtype != object:
            return x.dtype.str, x.shape, x.tobytes()
        if isinstance(x, Graph):
            return None
        places[id(x)] = len(places)
        return (
            nodes(x) if isinstance(x, Scope) else [plain(getattr(x, f.name)) for f in dataclasses.fields(x)]
        )

    form = [argument[1:] for argument in program.arguments], nodes(program.root), plain(program.results)
    return hashlib.sha256(marshal.dumps(form, 2)).digest()  # later versions depend on objects' identity
