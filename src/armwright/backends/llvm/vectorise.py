"""Stores rows of scalar nodes by whole vectors, where neighbours are computed alike.

In `Q + A.T @ P @ A` each entry is a node. Four neighbouring ones add four neighbours of one block to four of
another, which is one vector addition. The scalar code then has no user, and LLVM drops it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from armwright.backends.llvm.builder import Builder, Value
from armwright.backends.llvm.memory import Block, pieces
from armwright.trace.graph import Expr, Operand, Scope, are_same

_ARITHMETIC = {"neg", "add", "sub", "mul"}  # each is a method of `Builder`
_DEEPEST = 64  # operations between a load and a store
_DEEPEST_REPEATED = 4  # the same, for scalars


class Vectoriser:
    def __init__(self, b: Builder, value_of: Callable[[Operand], Any], vector_width: int) -> None:
        self._b, self._value_of, self._vector_width = b, value_of, vector_width
        self.places: dict[int, tuple[Block, int]] = {}  # of the nodes that memory still holds, by number
        self._made: dict[tuple[Any, ...], Value | None] = {}

    def store(self, values: Sequence[Operand], row_length: int, block: Block, scope: Scope) -> None:
        """Fill a block, by code that goes at the present end of `scope`."""
        width, starts = pieces(row_length, self._vector_width if block.lanes == 1 else 1)
        for row in range(0, len(values), row_length):
            for start in starts:
                piece = values[row + start : row + start + width]
                vector = self._vector(piece, scope, _DEEPEST) if width > 1 else None
                block.store(
                    self._b.convert(vector or self._gathered(piece, scope), self._b.real, width), row + start
                )

    def _gathered(self, values: Sequence[Operand], scope: Scope) -> Any:
        if are_same(values):
            return self._reloaded(values[0], scope, 0) or self._value_of(values[0])
        scalars = [self._reloaded(x, scope, _DEEPEST_REPEATED) or self._value_of(x) for x in values]
        return self._b.pack(scalars, len(scalars))

    def _reloaded(self, x: Operand, scope: Scope, depth: int) -> Value | None:
        """Computed again from memory, if it is that near. Its first value would have had to be spilled."""
        if not isinstance(x, Expr):
            return None
        if x.number in self.places:
            block, element = self.places[x.number]
            return block.load(element)
        if not depth or x.op not in _ARITHMETIC or x.scope is not scope:
            return None
        args = [self._reloaded(a, scope, depth - 1) if isinstance(a, Expr) else a for a in x.args]
        return None if any(a is None for a in args) else getattr(self._b, x.op)(*args)

    def _vector(self, values: Sequence[Operand], scope: Scope, depth: int) -> Value | None:
        """None unless the values come, by like operations, from neighbours in memory."""
        nodes = [x for x in values if isinstance(x, Expr)]
        if len(nodes) < len(values) or are_same(nodes) or not depth:
            return None
        key = (scope, *(node.number for node in nodes))
        if key not in self._made:
            self._made[key] = self._loaded(nodes) or self._computed(nodes, scope, depth)
        return self._made[key]

    def _loaded(self, nodes: list[Expr]) -> Value | None:
        if nodes[0].number not in self.places:
            return None
        block, start = self.places[nodes[0].number]
        adjacent = all(self.places.get(node.number) == (block, start + i) for i, node in enumerate(nodes))
        return block.load(start, len(nodes)) if adjacent else None

    def _computed(self, nodes: list[Expr], scope: Scope, depth: int) -> Value | None:
        op = nodes[0].op
        if op not in _ARITHMETIC or any(node.op != op or node.scope is not scope for node in nodes):
            return None
        operands = list(zip(*(node.args for node in nodes), strict=True))
        vectors = [self._vector(values, scope, depth - 1) for values in operands]
        if not any(vectors):
            return None
        args = (v or self._gathered(x, scope) for v, x in zip(vectors, operands, strict=True))
        return getattr(self._b, op)(*args)
