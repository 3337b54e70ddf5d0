"""The one loop construct, and tables: arguments whose length is not known until the code runs."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from armwright.errors import InputError
from armwright.trace.graph import Array, Expr, Graph, Operand, Scalar, Scope, operand
from armwright.trace.trees import Leaf, flatten, from_vector, scalars_of, shaped, unflatten

Carry = TypeVar("Carry")

active_graph: ContextVar[Graph | None] = ContextVar("active_graph", default=None)


def is_tracing() -> bool:
    return active_graph.get() is not None


@dataclass(frozen=True, eq=False)
class Table:
    """A traced array of at least one row. Rows are read by a traced index, which is clipped to the ends."""

    graph: Graph
    argument: int
    row_shape: tuple[int, ...]

    def __getitem__(self, index: Scalar) -> Any:
        row = self.graph.shared("row", operand(index), detail=self.argument)
        return shaped(
            (self.graph.shared("element", row, detail=i) for i in itertools.count()), self.row_shape
        )


@dataclass(frozen=True, eq=False)
class Rows(Leaf):
    """Marks an array in a compiled function's context as a table, so that its length is not compiled in."""

    array: Array

    def __post_init__(self) -> None:
        if len(self.array) == 0:
            raise InputError("A table needs at least one row.")
        object.__setattr__(self, "shape", self.array.shape[1:])

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: int) -> Any:
        return self.array[index]


def length(table: Any) -> Scalar:
    """`len` for a table, traced or not."""
    return table.graph.shared("length", detail=table.argument) if isinstance(table, Table) else len(table)


def row(table: Any, index: Scalar) -> Any:
    """`table[index]` for a table, traced or not, and an index that is a whole float."""
    return table[index if isinstance(table, Table) else int(np.clip(index, 0, len(table) - 1))]


@dataclass(frozen=True, eq=False)
class Series(Leaf):
    """One output of every step of a loop over a table. It can only be returned from the traced function."""

    loop: Expr | None
    table: int | None
    shape: tuple[int, ...]  # of one step's output
    values: tuple[Operand, ...]
    # A stack (see `trace.stacks`) has no table, and maybe no loop. Its shape includes its fixed rows.
    index: Operand = 0.0  # the row that a step, or each lane of it, writes
    witness: Operand = 0.0  # NaN if any row is not finite


@dataclass(frozen=True, eq=False)
class Loop:
    """At most `count` runs of `body`, each taking `carried` to `updated`; `stop` ends it after the step."""

    body: Scope
    count: Operand
    initial: tuple[Operand, ...]
    carried: tuple[Expr, ...]
    updated: tuple[Operand, ...]
    stop: Operand


def scan(
    step: Callable[[Carry, Any], tuple[Carry, Any, Scalar]], carry: Carry, over: Any
) -> tuple[Carry, Any]:
    """Run `carry, output, stop = step(carry, x)` until `stop`, and return the last carry and all outputs.

    `over` is a table or a tuple of them, whose rows are the `x`, or a count of steps, whose numbers are.
    The carry is a tree of fixed shape. Only an outermost loop over a table can have outputs; others give
    None. Compiled code leaves the rows after a stop unwritten. Loops nest, and the states of a batch stop
    each on its own.
    """
    graph = active_graph.get()
    if graph is None:
        return _scan_floats(step, carry, over)

    outer = graph.open_scope
    leaves, structure = flatten(carry)
    initial = tuple(map(operand, scalars_of(leaves)))
    tables = [x for x in (over if isinstance(over, tuple) else [over]) if isinstance(x, Table)]
    count = length(tables[0]) if tables else operand(over)

    body = graph.open_scope = Scope(outer.depth + 1)
    number = graph.new("step", (), body)
    carried = tuple(graph.new("carry", (), body, i) for i in range(len(initial)))
    rows = tuple(table[number] for table in tables)
    x = rows if isinstance(over, tuple) else rows[0] if rows else number
    stepped, output, stop = step(from_vector(carry, carried), x)
    graph.open_scope = outer

    updated, updated_structure = flatten(stepped)
    if updated_structure != structure:
        raise InputError("A loop's step must return state of the same form and shapes as it was given.")
    loop = Loop(body, count, initial, carried, tuple(map(operand, scalars_of(updated))), operand(stop))
    node = graph.new("loop", (), outer, loop)
    final = from_vector(carry, [graph.new("result", (node,), outer, i) for i in range(len(initial))])

    outputs, output_structure = flatten(output)
    if outputs and not (tables and outer is graph.root):
        raise InputError("Only an outermost loop over a table can have an output for each step.")
    series = [
        Series(node, tables[0].argument, getattr(leaf, "shape", ()), tuple(map(operand, scalars_of([leaf]))))
        for leaf in outputs
    ]
    return final, unflatten(output_structure, series)


def _scan_floats(step: Callable[[Carry, Any], Any], carry: Carry, over: Any) -> tuple[Carry, Any]:
    rows = []
    _, structure = flatten(None)
    steps = zip(*over, strict=True) if isinstance(over, tuple) else over
    for x in np.arange(float(over)) if isinstance(over, Real) else steps:
        carry, output, stop = step(carry, x)
        leaves, structure = flatten(output)
        rows.append(leaves)
        if stop:
            break
    return carry, unflatten(structure, map(np.array, zip(*rows, strict=True)))


def when(condition: Scalar, change: Callable[[Carry], Carry], carry: Carry) -> Carry:
    """`change(carry)` if the condition holds, else `carry`. Unlike `where`, it skips the work."""
    if not isinstance(condition, Expr):
        return change(carry) if condition else carry
    return scan(lambda value, _: (change(value), None, False), carry, condition)[0]
