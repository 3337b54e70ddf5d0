"""Moves numbers between callers' arrays, a row for each state, and a block, a vector for each element.

Callers' arrays hold doubles, and a block the program's own type.

The work is done in square tiles by a loop, so the code's size does not grow with the row's length.
"""

from collections.abc import Callable, Sequence
from typing import Any

from armwright.backends.llvm.builder import Builder, Repeat, Value, constant


def rows_to_block(b: Builder, rows: Sequence[Value], size: int, block: Value) -> None:
    width = len(rows)

    def tile(start: Any, count: int) -> None:
        pieces = [_resized(b, b.convert(b.load(row, start, width=count), b.real), width) for row in rows]
        target = b.offset(block, b.integer("mul", start, width * b.real_size // 8))
        for i, vector in enumerate(_transposed(b, pieces)[:count]):
            b.store(vector, target, b.real_size * width * i)

    _for_each_tile(b, size, width, tile)


def block_to_rows(b: Builder, block: Value, size: int, rows: Sequence[Value]) -> None:
    width = len(rows)

    def tile(start: Any, count: int) -> None:
        source = b.offset(block, b.integer("mul", start, width * b.real_size // 8))
        vectors = [b.load(source, b.real_size * width * i, b.real, width) for i in range(count)]
        _store_tile(b, vectors, rows, start)

    _for_each_tile(b, size, width, tile)


def vectors_to_rows(b: Builder, vectors: Sequence[Value], rows: Sequence[Value]) -> None:
    """As `block_to_rows`, from registers."""
    width = len(rows)
    for start in range(0, len(vectors), width):
        _store_tile(b, list(vectors[start : start + width]), rows, 8 * start)


def _store_tile(b: Builder, vectors: list[Value], rows: Sequence[Value], start: Any) -> None:
    padding = [Value("poison", b.real, len(rows))] * (len(rows) - len(vectors))
    for row, piece in zip(rows, _transposed(b, vectors + padding), strict=True):
        b.store(b.convert(_resized(b, piece, len(vectors)), "double"), row, start)


def _for_each_tile(b: Builder, size: int, width: int, tile: Callable[[Any, int], None]) -> None:
    """Call `tile(byte offset in a row, elements)`. A last, partial tile overlaps the one before."""
    if size <= width:
        if size:
            tile(0, size)
        return
    loop = Repeat(b, [constant(0, "i64")])
    (start,) = loop.variables
    tile(b.intrinsic("smin", start, 8 * (size - width), kind="i64"), width)
    following = b.integer("add", start, 8 * width)
    loop.close([following], b.compare("slt", following, 8 * size, "i64"))


def _transposed(b: Builder, vectors: list[Value]) -> list[Value]:
    """Swap the off-diagonal blocks of size 1, 2, 4, ... of a square matrix."""
    width, span = len(vectors), 1
    while span < width:
        low = [width + i - span if i & span else i for i in range(width)]
        high = [width + i if i & span else i + span for i in range(width)]
        vectors = [
            b.shuffle(vectors[i & ~span], vectors[i | span], high if i & span else low) for i in range(width)
        ]
        span *= 2
    return vectors


def _resized(b: Builder, vector: Value, width: int) -> Value:
    if vector.width == width:
        return vector
    if width == 1:
        return b.extract(vector, 0)
    if vector.width == 1:
        return b.convert(vector, b.real, width)
    return b.shuffle(
        vector, Value("poison", vector.kind, vector.width), [min(i, vector.width) for i in range(width)]
    )
