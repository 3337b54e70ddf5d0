"""What the emitter must know beforehand: which nodes are vectors, and in what order to write them."""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from armwright.errors import InputError
from armwright.trace import Expr, Program
from armwright.trace.blocks import STORED, touches_local
from armwright.trace.graph import CONDITIONS, OPERATIONS, Operand, Scope
from armwright.trace.program import operands

TRANSCENDENTAL = {"sin": "sincos", "cos": "sincos", "atan2": "atan2"}
_MOVABLE = OPERATIONS.keys() - TRANSCENDENTAL


class Schedule:
    """For a kernel that handles `states` states at a time."""

    def __init__(self, program: Program, states: int) -> None:
        self._program = program
        self.states = states
        nodes = program.live
        spreads = {len(node.args) for node in nodes if node.op == "spread"}
        if len(spreads) > 1 or (spreads and states > 1):
            raise InputError("Lanes need a single call, and spreads of one length.")
        self.lanes = max(spreads, default=states)
        ops = {node.op for node in nodes}
        self.has_blocks, self.has_locals = not ops.isdisjoint({*STORED, "call"}), "local" in ops
        self._wide: set[int] = set()
        while self.lanes > 1 and self._widen(nodes):
            pass

        self.flags = _flags(nodes)

        # A node's level counts the transcendental functions on the longest path to it.
        # Nodes are written by level, so those that must keep their order never go down a level.
        self._level: dict[int, int] = {}
        floor = 0
        for node in nodes:
            level = 0
            for x in self._sources(node):
                if type(x) is Expr and self._level[x.number] > level:
                    level = self._level[x.number]
            if self.has_locals and (node.op == "loop" or touches_local(node)):
                level = floor = max(level, floor)
            self._level[node.number] = level + self._is_packable(node)

    def width(self, *values: Operand) -> int:
        for x in values:
            if type(x) is Expr and x.number in self._wide:
                return self.lanes
        return 1

    def groups(self, scope: Scope) -> list[list[Expr]]:
        """A scope's nodes in order. Independent scalar sines, or arctangents, share a vector."""
        runs: dict[tuple[int, str], list[Expr]] = defaultdict(list)
        for node in self._program.nodes(scope):
            family = TRANSCENDENTAL[node.op] if self._is_packable(node) else "~"
            runs[self._level[node.number], family].append(node)
        groups: list[list[Expr]] = []
        for (_, family), run in sorted(runs.items()):
            groups += [[node] for node in run] if family == "~" else [run]
        return groups

    def just_in_time(self, scope: Scope) -> list[list[Expr]]:
        """`groups`, with each input, and each operation that is used once, put off until it is needed.

        Arithmetic on long vectors then goes element by element, and leaves fewer values waiting.
        """
        groups, late = self.groups(scope), set()
        here = Counter(_numbers(x for group in groups for node in group for x in node.args))
        ordered: list[list[Expr]] = []
        for group in groups:
            node, uses = group[0], self._uses[group[0].number]
            if 0 < uses == here[node.number] and (node.op == "input" or (uses == 1 and node.op in _MOVABLE)):
                late.add(node.number)
                continue
            pending = [group]
            while pending:
                first = next(
                    (x for y in pending[-1] for x in y.args if type(x) is Expr and x.number in late), None
                )
                if first is None:
                    ordered.append(pending.pop())
                else:
                    late.remove(first.number)
                    pending.append([first])
        return ordered

    @functools.cached_property
    def _uses(self) -> Counter[int]:
        return Counter(_numbers(x for node in self._program.live for x in self._sources(node)))

    def _sources(self, node: Expr) -> tuple[Operand, ...]:
        """What must be written before it. For a loop, that includes the outputs of its steps."""
        if node.op != "loop":
            return node.args
        series = [r.series for r in self._program.results if r.series and r.series.loop is node]
        return *operands(node), *(x for s in series for x in (s.index, *s.values))

    def _is_packable(self, node: Expr) -> bool:
        return node.op in TRANSCENDENTAL and node.number not in self._wide

    def _widen(self, nodes: list[Expr]) -> bool:
        """Mark the nodes that differ between lanes. True if that may reach earlier ones, in another pass."""
        wide, before, again = self._wide, len(self._wide), False
        for node in nodes:
            if node.op == "loop":
                loop = node.detail
                for carried, *sources in zip(loop.carried, loop.initial, loop.updated, strict=True):
                    if carried.number not in wide and self.width(loop.count, loop.stop, *sources) > 1:
                        wide.add(carried.number)
                        again = True
            elif node.op == "local":
                writers = node.graph.writers[node.number]
                causes = [w.args if w.op == "write" else (w.detail.count, w.detail.stop) for w in writers]
                if self.width(*itertools.chain(*causes)) > 1:
                    wide.add(node.number)
            elif node.number not in wide and self._differs_between_lanes(node):
                wide.add(node.number)
        return again or (self.has_locals and len(wide) > before)

    def _differs_between_lanes(self, node: Expr) -> bool:
        if node.op in ("input", "argument"):
            argument = self._program.arguments[node.detail[0] if node.op == "input" else node.detail]
            if self.states > 1 and not argument.shared:
                return True
        if node.op == "result":
            return self.width(node.args[0].detail.carried[node.detail]) > 1  # type: ignore[union-attr]
        if node.op in ("lane", "any"):
            return False
        return node.op == "spread" or self.width(*node.args) > 1


def _numbers(values: Iterable[Operand]) -> list[int]:
    return [x.number for x in values if type(x) is Expr]


def _flags(nodes: list[Expr]) -> set[int]:
    """The carried scalars that are only ever 0 or 1."""
    sources = {
        carried.number: own
        for node in nodes
        if node.op == "loop"
        for carried, *own in zip(node.detail.carried, node.detail.initial, node.detail.updated, strict=True)
    }
    flags = set(sources)

    def is_flag(x: Any) -> bool:
        if not hasattr(x, "op"):
            return x in (0.0, 1.0)
        own = x.args[0].detail.carried[x.detail] if x.op == "result" else x
        return own.op in CONDITIONS or own.number in flags

    while others := {number for number in flags if not all(map(is_flag, sources[number]))}:
        flags -= others
    return flags
