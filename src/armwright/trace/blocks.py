"""Blocks: numbers that lie side by side in memory, where code can reach them by a computed position.

A block is one node of the graph:

    argument    the argument `detail`
    either      the float32 table args[1] if args[0] holds, and else args[2]
    constants   the float64 bytes in `detail`
    pack        the scalars in `args`, in rows of `detail`
    product     args[0] @ args[1], as the `Product` in `detail` lays them out
    local       `detail` = (rows, numbers in a row, whether they are 0 until a `write` node sets the row)

These read and write one:

    row         row args[1] of the block args[0]; `detail` = (rows, stride), with 0 rows for a table argument
    element     the number at offset `detail` of the row or product args[0]
    write       sets row args[1] of the local block args[0] to args[2:], which are in rows of `detail`

Only a local block changes. Its rows and writes are never shared or moved out of a loop, and back ends keep
them, and the elements of those rows, in the order of their numbers.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from armwright.errors import InputError
from armwright.trace.functions import is_present, less_equal, where
from armwright.trace.graph import Array, Expr, Graph, Operand, Scalar, operand
from armwright.trace.trees import Leaf, shaped

STORED = frozenset({"pack", "product", "local"})  # the blocks that the running code needs room for
MOST_CONSTANTS = 2_000_000  # in one block; they pass through source text
MOST_WRITTEN_OUT = 4096  # numbers of a row, or of a table as an array; each is code of its own
_MOST_ROWS_SELECTED = 8  # of computed values; choosing among so few is quicker than storing them
# A product is a loop if it is this large and this dense. Any other is written out, and its zeros fold away.
_FEWEST_MULTIPLICATIONS = 500
_SHORTEST_SIDE = 4
_LEAST_DENSITY = 1 / 3


@dataclass(frozen=True, eq=False)
class Table(Leaf):
    """A traced array of at least one row. Rows are read by a traced index, which is clipped to the ends."""

    block: Expr
    rows: int  # 0 if that is not known until the code runs
    stride: int  # from one row to the next
    offsets: Array  # of the first row's elements, in the shape of a row

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", (self.rows, *self.offsets.shape))

    @staticmethod
    def filling(block: Expr, rows: int, row_shape: tuple[int, ...]) -> Table:
        """The table that is the whole of a block."""
        offsets = np.arange(math.prod(row_shape)).reshape(row_shape)
        return Table(block, rows, offsets.size, offsets)

    def __getitem__(self, index: Scalar) -> Any:
        start = row_node(self.block, as_index(index), (self.rows, self.stride))
        return shaped((element(start, i) for i in self.offsets.ravel().tolist()), self.offsets.shape)

    def __setitem__(self, index: Scalar, value: Any) -> NoReturn:
        raise InputError("A table's row is written with armwright.trace.set_row(table, index, value).")

    def __len__(self) -> int:
        if not self.rows:
            raise InputError("This table's length is not known until the code runs. Use `length` or `scan`.")
        return self.rows

    def __iter__(self) -> Iterator[Any]:
        if len(self) * self.offsets.size > MOST_WRITTEN_OUT:
            raise InputError(
                f"A table of over {MOST_WRITTEN_OUT:,} numbers cannot become an array, or run a Python "
                "loop, as each would become code. Use `row` and `scan`, or return the table itself."
            )
        return (self[i] for i in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """What the table holds now."""
        return np.array(list(self), dtype=object)

    def __float__(self) -> NoReturn:
        raise InputError(
            "A table cannot stand for a number, or be part of a loop's state or of a derivative. Let the "
            "function refer to it by name, and use `row` and `set_row`."
        )


def graph_of(*values: Any) -> Graph | None:
    """That of the first traced scalar in these scalars and arrays."""
    items = (x for array in map(np.asarray, values) if array.dtype == object for x in array.flat)
    return next((x.graph for x in items if type(x) is Expr), None)


def as_index(index: Scalar) -> Operand:
    if isinstance(index, slice | tuple | list) or (isinstance(index, np.ndarray) and index.ndim):
        raise InputError("A table's index is one number. Take the row first, as in row(table, i)[2:].")
    return operand(index[()] if isinstance(index, np.ndarray) else index)


def clipped(index: float, rows: int) -> int:
    """The row that an index means: its whole part, within the table. NaN means the first."""
    return int(min(index, rows - 1)) if index > 0 else 0


def row_node(block: Expr, index: Operand, layout: tuple[int, int]) -> Expr:
    if block.op == "local":
        return block.graph.in_order("row", (block, index), layout)
    return block.graph.shared("row", block, index, detail=layout)


def element(row: Expr, offset: int) -> Operand:
    block, index = row.args
    if isinstance(block, Expr) and block.op == "constants" and not isinstance(index, Expr):
        rows, stride = row.detail
        return float(np.frombuffer(block.detail)[clipped(index, rows) * stride + offset])
    return row.graph.shared("element", row, detail=offset)


def indexable(graph: Graph, array: Any) -> Table | _Choices:
    """An array of floats or traced values, in a form whose rows a traced index can read."""
    if isinstance(array, Table):
        return array
    array = np.asarray(array)
    if not array.ndim or not len(array):
        raise InputError(f"A table needs at least one row, but this one has the shape {array.shape}.")
    if found := _in_place(graph, array):
        block, places = found
        if (stride := _stride(places, 0)) is not None:
            return Table(block, len(array), stride, places[0, ...])
    if graph.differentiating or len(array) <= _MOST_ROWS_SELECTED:
        return _Choices(array)
    return Table.filling(_packed(graph, array), len(array), array.shape[1:])


@dataclass(frozen=True, eq=False)
class _Choices:
    """Reads a row by bisection with `where`, which can be differentiated by the rows' values too."""

    array: Array

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: Scalar) -> Any:
        def among(start: int, stop: int) -> Any:
            if stop - start == 1:
                return self.array[start].copy() if self.array.ndim > 1 else self.array[start]
            middle = (start + stop) // 2
            return where(less_equal(middle, index), among(middle, stop), among(start, middle))

        return among(0, len(self.array))


def _in_place(graph: Graph, array: Array) -> tuple[Expr, Array] | None:
    """The block that already holds every element of `array`, and each one's position there."""
    items = array.ravel().tolist() if array.dtype == object else []
    if Expr not in (kinds := set(map(type, items))):
        if array.size > MOST_CONSTANTS:
            raise InputError(
                f"A constant table holds at most {MOST_CONSTANTS:,} numbers, not {array.size:,}."
            )
        block = graph.shared("constants", detail=array.astype(float).tobytes())
        return block, np.arange(array.size).reshape(array.shape)
    first = items[0]
    if len(kinds) > 1 or len({x.op for x in items}) > 1:
        return None
    if first.op == "input" and len({x.detail[0] for x in items}) == 1:
        block, places = graph.shared("argument", detail=first.detail[0]), [x.detail[1] for x in items]
    elif (
        first.op == "element"
        and first.args[0].op == "product"
        and all(x.args[0] is first.args[0] for x in items)
    ):
        block, places = first.args[0], [x.detail for x in items]
    else:
        return None
    return block, np.array(places).reshape(array.shape)


def _stride(places: Array, axis: int) -> int | None:
    """The step between positions along an axis, if it is always the same."""
    steps = np.diff(places, axis=axis).ravel()
    return None if (steps != steps[:1]).any() else int(steps[:1].sum())


def _packed(graph: Graph, array: Array) -> Expr:
    return graph.shared("pack", *map(operand, array.flat), detail=array.shape[-1])


class Strided(NamedTuple):
    """Element (i, j) of a matrix is at start + i·down + j·across of its block."""

    start: int
    down: int
    across: int


class Product(NamedTuple):
    """Of a rows × inner matrix and an inner × columns one, whose rows are contiguous, as the result's are."""

    rows: int
    inner: int
    columns: int
    left: Strided
    right: Strided


def dense_product(a: Array, b: Array, written_out: Callable[[Array, Array], Any] = np.matmul) -> Any:
    """a @ b as one node, which back ends turn into a loop, unless it is better written out."""
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != len(b):
        return written_out(a, b)
    (rows, inner), columns = a.shape, b.shape[1]
    if rows * inner * columns < _FEWEST_MULTIPLICATIONS or min(rows, inner, columns) < _SHORTEST_SIDE:
        return written_out(a, b)
    graph, terms = graph_of(a, b), is_present(a).astype(float) @ is_present(b)
    if graph is None or graph.differentiating or terms.mean() < _LEAST_DENSITY * inner:
        return written_out(a, b)
    (left, left_layout), (right, right_layout) = _factor(graph, a, by_rows=False), _factor(graph, b)
    node = graph.shared(
        "product", left, right, detail=Product(rows, inner, columns, left_layout, right_layout)
    )
    entries = (graph.shared("element", node, detail=i) if n else 0.0 for i, n in enumerate(terms.flat))
    return shaped(entries, terms.shape)


def _factor(graph: Graph, matrix: Array, by_rows: bool = True) -> tuple[Expr, Strided]:
    """A block that holds the matrix; `by_rows`, with each row contiguous."""
    if not by_rows and matrix.flags.f_contiguous:  # so that A.T and A share a block
        block, layout = _factor(graph, matrix.T)
        return block, Strided(layout.start, layout.across, layout.down)
    if found := _in_place(graph, matrix):
        block, places = found
        down, across = _stride(places, 0), _stride(places, 1)
        if down is not None and across is not None and (across == 1 or not by_rows):
            return block, Strided(int(places[0, 0]), down, across)
    return _packed(graph, matrix), Strided(0, matrix.shape[1], 1)


def size_of(block: Expr) -> int:
    """How many numbers one of the `STORED` blocks holds."""
    if block.op == "product":
        return block.detail.rows * block.detail.columns
    return len(block.args) if block.op == "pack" else math.prod(block.detail[:2])


def touches_local(node: Expr) -> bool:
    """Whether it is a row of a local block, or a write to one."""
    return node.op in ("row", "write") and node.args[0].op == "local"  # type: ignore[union-attr]
