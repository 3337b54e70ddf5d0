"""Tables: arrays whose rows are read, and perhaps written, by an index that is not known until the code runs.

A table is an argument, any array, or local memory. Outside a trace each of them is a NumPy array, on which
these functions mean the same. An index is a float: its whole part counts, and it is clipped to the table.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armwright.errors import InputError
from armwright.trace.arrays import handed_out
from armwright.trace.blocks import MOST_WRITTEN_OUT, Table, as_index, clipped, indexable
from armwright.trace.graph import Array, Expr, Scalar, active_graph, operand
from armwright.trace.trees import Leaf
from armwright.values import as_whole

MOST_LOCAL_NUMBERS = 1 << 24  # in all of a function's local tables; a float32 can count them


@dataclass(frozen=True, eq=False)
class Rows(Leaf):
    """Marks an array in a compiled function's context as a table, so that its length is not compiled in."""

    array: Array
    float32: bool = False  # it is a contiguous float32 array, which the CPU's code reads in place

    def __post_init__(self) -> None:
        if len(self.array) == 0:
            raise InputError("A table needs at least one row.")
        object.__setattr__(self, "shape", self.array.shape[1:])

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: Scalar) -> Any:
        return row(self.array, index)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.array)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.array, dtype, copy=copy)


def local_table(rows: int, row_shape: int | tuple[int, ...] = (), *, cleared: bool = True) -> Any:
    """A new table of zeros, for `set_row` to write. Compiled code clears rows only up to the last written.

    One that is not `cleared` is quicker, but a row of it may hold anything until it is written.
    """
    if isinstance(rows, Expr):
        raise InputError("A local table's size is fixed in the code. Give the most rows that it can need.")
    sides = row_shape if isinstance(row_shape, tuple | list) else (row_shape,)
    shape = tuple(as_whole("Each side of row_shape", side, 1, MOST_WRITTEN_OUT) for side in sides)
    rows, size = as_whole("rows", rows, 1, MOST_LOCAL_NUMBERS), math.prod(shape)
    if size > MOST_WRITTEN_OUT:
        raise InputError(f"A row holds at most {MOST_WRITTEN_OUT:,} numbers, not {size:,}. Use more rows.")
    graph = active_graph.get()
    total = rows * size + (graph.local_numbers if graph else 0)
    if total > MOST_LOCAL_NUMBERS:
        raise InputError(
            f"A function's local tables hold at most {MOST_LOCAL_NUMBERS:,} numbers in all, not {total:,}."
        )
    if graph is None:
        return np.zeros((rows, *shape))
    block = graph.in_order("local", (), (rows, size, cleared))
    graph.local_numbers, graph.writers[block.number] = total, []
    return Table.filling(block, rows, shape)


def length(table: Any) -> Scalar:
    """`len` for a table, traced or not."""
    if isinstance(table, Table) and not table.rows:
        return table.block.graph.shared("length", detail=table.block.detail)
    return len(table)


def either(condition: Scalar, a: Any, b: Any) -> Any:
    """One of two float32 tables with rows of one shape. All lanes must make the same choice."""
    if not isinstance(condition, Expr):
        return a if condition else b
    return replace(a, block=condition.graph.shared("either", condition, a.block, b.block))


def row(table: Any, index: Scalar) -> Any:
    """A copy of one row of a table, or of any array."""
    index = as_index(index)
    if isinstance(table, Table):
        return handed_out(table[index])
    if isinstance(index, Expr):
        return handed_out(indexable(index.graph, table)[index])
    if not len(table):
        raise InputError("A table needs at least one row.")
    found = table[clipped(index, len(table))]
    return np.array(found, subok=True) if isinstance(found, np.ndarray | list | tuple) else found


def set_row(table: Any, index: Scalar, value: Any) -> None:
    """Write one row of a `local_table`. Inside `when` or `scan`, only a step that runs writes."""
    graph, index = active_graph.get(), as_index(index)
    if not (
        isinstance(table, Table) and table.block.op == "local" if graph else isinstance(table, np.ndarray)
    ):
        raise InputError(
            "Only a table from armwright.trace.local_table can be written. Copy the rows into one."
        )
    try:
        values = np.broadcast_to(np.asarray(value), table.shape[1:])
    except ValueError:
        raise InputError(
            f"A row of this table has the shape {table.shape[1:]}, not {np.shape(value)}."
        ) from None
    if graph is None:
        table[clipped(index, len(table))] = values
        return
    if graph.differentiating:
        raise InputError("A function that writes a table cannot be differentiated. Differentiate its steps.")
    args = (table.block, index, *map(operand, values.flat))
    graph.note_write(table.block, graph.in_order("write", args, values.shape[-1] if values.ndim else 1))
