"""Code for the blocks of `trace.blocks`: local tables, and products of matrices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from armwright.backends.llvm.builder import SIZES, Builder, Repeat, Value, constant
from armwright.trace.blocks import Product

RUN = 16  # numbers that a loop over a whole block takes at a time
# A tile of a product stays in registers: 12 sums, and 4 more for its factors.
_MOST_SUMS = 12
_MOST_TILE_COLUMNS = 4


@dataclass(frozen=True)
class Block:
    """Numbers in memory. Each element is `lanes` of them side by side: one for each lane, or one for all."""

    b: Builder
    start: Value
    lanes: int
    stored_as: str = ""  # the type in a caller's array; else the numbers are of the program's own

    @property
    def kind(self) -> str:
        return self.stored_as or self.b.real

    def at(self, element: Any) -> Block:
        """The block from that element on."""
        size = SIZES[self.kind] * self.lanes
        offset = element * size if type(element) is int else self.b.integer("mul", element, size)
        return Block(self.b, self.b.offset(self.start, offset), self.lanes, self.stored_as)

    def lane(self, index: int) -> Value:
        """Where a lane's number of the first element is."""
        return self.b.offset(self.start, SIZES[self.kind] * (index % self.lanes))

    def load(self, element: Any = 0, count: int = 1) -> Value:
        loaded = self.b.load(self.at(element).start, kind=self.kind, width=self.lanes * count)
        return self.b.convert(loaded, self.b.real)

    def store(self, value: Any, element: Any = 0) -> None:
        self.b.store(self.b.convert(value, self.kind, self.lanes), self.at(element).start)


class Gathered(NamedTuple):
    """A row that each lane has in a place of its own."""

    rows: list[Block]

    def load(self, element: int) -> Value:
        b = self.rows[0].b
        places = [row.at(element).lane(lane) for lane, row in enumerate(self.rows)]
        return b.pack([b.load(place, kind=self.rows[0].kind) for place in places], len(places))


class Local:
    """A local table. Only its rows up to `last` are initialised, and any later one reads as that row.

    A write first clears the rows up to the one after its own. So row `last` is all zeros, unless it is the
    table's last, and the time to clear does not grow with the rows that go unused.
    """

    def __init__(self, block: Block, last: Value, rows: int, size: int, cleared: bool) -> None:
        """`last` points to an integer. A table that is not `cleared` is plain memory."""
        self.b, self.block, self.rows, self.size, self._last = block.b, block, rows, size, last
        self._cleared = cleared
        if cleared:
            self.b.store(constant(0, "i64"), last)
            self._clear(block)

    def readable(self, index: Value) -> Value:
        if not self._cleared:
            return index
        return self.b.intrinsic("smin", index, self.b.load(self._last, kind="i64"), kind="i64")

    def initialise(self, index: Value) -> None:
        """Make ready for a write to that row, or to each lane's."""
        if not self._cleared:
            return
        b = self.b
        last = wanted = b.load(self._last, kind="i64")
        for lane in range(index.width):
            wanted = b.intrinsic("smax", wanted, b.integer("add", b.extract(index, lane), 1), kind="i64")
        wanted = b.intrinsic("smin", wanted, self.rows - 1, kind="i64")
        b.store(wanted, self._last)
        with b.each(b.integer("sub", wanted, last)) as i:
            self._clear(self.row(b.integer("sub", wanted, i)))

    def row(self, index: Value) -> Block:
        return self.block.at(self.b.integer("mul", index, self.size))

    def write_lanes(self, index: Value, values: Sequence[Any], active: Value | None) -> None:
        """Each lane's row, of those lanes that are active."""
        b = self.b
        if index.width == 1:
            row = self.row(index)
            for i, value in enumerate(values):
                row.store(value if active is None else b.select(active, value, row.load(i), b.real), i)
            return
        vectors = [b.convert(value, b.real) for value in values]
        for lane in range(index.width):
            with b.when(constant(True, "i1") if active is None else b.extract(active, lane)):
                row = self.row(b.extract(index, lane))
                for i, vector in enumerate(vectors):
                    b.store(b.extract(vector, lane), row.at(i).lane(lane))

    def _clear(self, row: Block) -> None:
        count = self.size * row.lanes
        if count > 4 * RUN:
            self.b.zero(row.start, count, row.kind)
        else:
            self.b.store(constant(0.0, self.b.real, count), row.start)


def each_run(block: Block, size: int, copy_to: Block | None = None) -> Value:
    """For each lane, NaN if one of the first `size` elements is not finite, and else 0. It can copy them."""
    b, count = block.b, min(RUN // block.lanes, 1 << (size.bit_length() - 1))
    loop = Repeat(b, [constant(0, "i64"), constant(0.0, b.real, count * block.lanes)])
    start = b.intrinsic("smin", loop.variables[0], size - count, kind="i64")  # the last run overlaps
    numbers = block.load(start, count)
    if copy_to:
        copy_to.store(numbers, start)
    following, total = b.integer("add", start, count), b.add(loop.variables[1], b.mul(numbers, 0.0))
    total = loop.close([following, total], b.compare("slt", following, size, "i64"))[1]
    while (half := total.width // 2) >= block.lanes:
        parts = [range(half), range(half, 2 * half)]
        total = b.add(*(b.shuffle(total, total, p) if half > 1 else b.extract(total, p[0]) for p in parts))
    return total


def pieces(length: int, vector_width: int) -> tuple[int, list[int]]:
    """The width and the starts of vectors that cover a row. The last may overlap the one before."""
    width = min(vector_width, 1 << (length.bit_length() - 1))
    return width, [min(start, length - width) for start in range(0, length, width)]


def multiply(left: Block, right: Block, result: Block, shape: Product, vector_width: int) -> None:
    """A tile at a time: each step adds a column of `left` times a row of `right` to the tile's sums."""
    b = result.b
    width = pieces(shape.columns, vector_width if result.lanes == 1 else 1)[0]
    across, tiles_across = _tiling(-(-shape.columns // width), _MOST_TILE_COLUMNS)
    down, tiles_down = _tiling(shape.rows, _MOST_SUMS // across)
    span = min(across * width, shape.columns)
    columns = pieces(span, width)[1]
    zero = constant(0.0, b.real, width * result.lanes)

    with b.each(tiles_down) as tile_row, b.each(tiles_across) as tile_column:  # the last tiles overlap
        i = b.intrinsic("smin", b.integer("mul", tile_row, down), shape.rows - down, kind="i64")
        j = b.intrinsic("smin", b.integer("mul", tile_column, span), shape.columns - span, kind="i64")
        lefts = left.at(shape.left.start).at(b.integer("mul", i, shape.left.down))
        rights = right.at(shape.right.start).at(j)
        loop = Repeat(b, [constant(0, "i64"), *[zero] * (down * across)])
        k, *sums = loop.variables
        lefts = lefts.at(b.integer("mul", k, shape.left.across))
        rights = rights.at(b.integer("mul", k, shape.right.down))
        xs = [b.convert(lefts.load(row * shape.left.down), b.real, zero.width) for row in range(down)]
        for c, column in enumerate(columns):
            y = rights.load(column, width)
            for row, x in enumerate(xs):
                sums[row * across + c] = b.add(sums[row * across + c], b.mul(x, y))
        following = b.integer("add", k, 1)
        sums = loop.close([following, *sums], b.compare("slt", following, shape.inner, "i64"))[1:]
        tile = result.at(b.integer("add", b.integer("mul", i, shape.columns), j))
        for n, total in enumerate(sums):
            tile.store(total, n // across * shape.columns + columns[n % across])


def _tiling(length: int, most: int) -> tuple[int, int]:
    """The size and the count of the fewest equal tiles that cover a length."""
    count = -(-length // most)
    return -(-length // count), count
