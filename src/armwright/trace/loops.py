"""The one loop construct, and the branch that is made of it."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from armwright.errors import InputError
from armwright.trace.arrays import handed_out
from armwright.trace.blocks import Table, indexable
from armwright.trace.graph import (
    CONDITIONS,
    Expr,
    Operand,
    Scalar,
    Scope,
    active_graph,
    operand,
    require_in_scope,
)
from armwright.trace.tables import Rows, length
from armwright.trace.trees import Leaf, flatten, from_scalars, operands_of, scalars_of, unflatten

Carry = TypeVar("Carry")


@dataclass(frozen=True, eq=False)
class Series(Leaf):
    """One output of every step of a loop over a table. It can only be returned from the traced function."""

    loop: Expr | None
    table: int | None
    shape: tuple[int, ...]  # of one step's output
    values: tuple[Operand, ...]
    # A stack (see `trace.stacks`) has no table, and maybe no loop. Its shape includes its fixed rows.
    index: Operand = 0.0  # the row that a step, or each lane of it, writes
    finiteness_flag: Operand = 0.0  # NaN if any row is not finite


@dataclass(frozen=True, eq=False)
class Loop:
    """At most `count` runs of `body`, each taking `carried` to `updated`; `stop` ends it after the step."""

    body: Scope
    count: Operand
    initial: tuple[Operand, ...]
    carried: tuple[Expr, ...]
    updated: tuple[Operand, ...]
    stop: Operand

    def narrowed(self, numbers: Container[int]) -> Loop:
        """With only those carried scalars whose nodes have these numbers."""
        kept = [x.number in numbers for x in self.carried]
        parts = (tuple(itertools.compress(xs, kept)) for xs in (self.initial, self.carried, self.updated))
        return Loop(self.body, self.count, *parts, self.stop)  # type: ignore[arg-type, call-arg]


def scan(
    step: Callable[[Carry, Any], tuple[Carry, Any, Scalar]], carry: Carry, over: Any
) -> tuple[Carry, Any]:
    """Run `carry, output, stop = step(carry, x)` until `stop`, and return the last carry and all outputs.

    `over` is a table or a tuple of them, whose rows are the `x`, or a count of steps, whose numbers are.
    The carry is a tree of fixed shape. Only an outermost loop over a table argument can have outputs;
    others give None, and can write to a `local_table`. Compiled code leaves the outputs after a stop
    unwritten. Loops nest, and the states of a batch stop each on its own.
    """
    graph = active_graph.get()
    if graph is None:
        return _scan_floats(step, carry, over)

    outer = graph.open_scope
    leaves, structure = flatten(carry)
    initial = operands_of(leaves)
    sources = over if isinstance(over, tuple) else [over] if _has_rows(over) else []
    tables = [indexable(graph, x) for x in sources]
    if len({len(x) for x in tables if not _is_argument(x)}) > 1:
        raise InputError("The tables that a loop runs over must have one length.")
    count: Scalar = length(tables[0]) if tables else operand(over)

    body = graph.open_scope = Scope(outer.depth + 1)
    number = graph.new("step", (), body)
    carried = tuple(graph.new("carry", (), body, i) for i in range(len(initial)))
    rows = tuple(handed_out(table[number]) for table in tables)
    x = rows if isinstance(over, tuple) else rows[0] if rows else number
    stepped, output, stop = step(from_scalars(structure, carried, handed_out), x)
    graph.open_scope = outer

    updated, updated_structure = flatten(stepped)
    if updated_structure != structure:
        raise InputError("A loop's step must return state of the same form and shapes as it was given.")
    loop = Loop(body, count, initial, carried, operands_of(updated), operand(stop))
    outputs, output_structure = flatten(output)
    require_in_scope((count, *initial, *loop.updated, loop.stop, *scalars_of(outputs)))
    node, body.closed = graph.new("loop", (), outer, loop), loop
    for block in body.written.values():
        graph.note_write(block, node)
    final = [graph.new("result", (node,), outer, i) for i in range(len(initial))]
    for i, first in enumerate(initial):
        if type(first) is Expr and loop.updated[i] is carried[i]:  # it need not pass through the loop
            final[i] = first

    if outputs and not (tables and _is_argument(tables[0]) and outer is graph.root):
        raise InputError(
            "Only an outermost loop over a table argument can have an output for each step. "
            "Write each step's to a `local_table`, with `set_row`."
        )
    series = [Series(node, count.detail, getattr(leaf, "shape", ()), operands_of([leaf])) for leaf in outputs]
    return from_scalars(structure, final, handed_out), unflatten(output_structure, series)


def _has_rows(over: Any) -> bool:
    return isinstance(over, Table | Rows | list) or (isinstance(over, np.ndarray) and over.ndim > 0)


def _is_argument(table: Any) -> bool:
    return isinstance(table, Table) and not table.rows


def _scan_floats(step: Callable[[Carry, Any], Any], carry: Carry, over: Any) -> tuple[Carry, Any]:
    rows = []
    _, structure = flatten(None)
    if isinstance(over, tuple):  # a step gets copies, as it may write to the table
        steps: Any = (tuple(map(copy.copy, x)) for x in zip(*over, strict=True))
    elif _has_rows(over):
        steps = map(copy.copy, over)
    else:
        steps = itertools.takewhile(lambda number: number < over, map(np.float64, itertools.count()))
    for x in steps:
        carry, output, stop = step(carry, x)
        leaves, structure = flatten(output)
        rows.append(leaves)
        if stop:
            break
    return carry, unflatten(structure, map(np.array, zip(*rows, strict=True)))


def when(condition: Scalar, change: Callable[[Carry], Carry], carry: Carry, *, hoist: bool = True) -> Carry:
    """`change(carry)` if the condition holds, else `carry`. Unlike `where`, it skips the work.

    As in any loop, what does not depend on `carry` is computed beforehand, unless `hoist` is False.
    """
    if not isinstance(condition, Expr):
        return change(carry) if condition else carry
    graph, outermost = condition.graph, condition.graph.outermost

    def step(value: Carry, _: Scalar) -> tuple[Carry, None, bool]:
        graph.outermost = outermost if hoist else graph.open_scope
        changed = change(value)
        graph.outermost = outermost
        return changed, None, False

    return scan(step, carry, condition if condition.op in CONDITIONS else condition != 0.0)[0]
