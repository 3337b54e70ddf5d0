"""Keeps a large kernel's long-lived values on the stack, so that the time to compile it is linear.

LLVM's register allocator would put them there too, but in time that grows with the square of their number.
The code is cut into segments. A value is loaded in each later segment that uses it, and stored if one does.
A loop's state stays in memory throughout.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from armwright.backends.llvm.builder import Builder, Value, vector_type


@dataclass(slots=True)
class _Spill:
    value: Value
    made: int  # the line after which it is stored
    loads: list[int] = field(default_factory=list)  # lines, each still without its address
    end: int = 0  # the last line at which it may be needed


class Home(NamedTuple):
    """The place of one carried scalar of a loop."""

    pointer: Value
    width: int


class Spills:
    def __init__(self, b: Builder) -> None:
        self._b = b
        self._made: dict[int, int] = {}  # by node number, its line
        self._spills: dict[int, _Spill] = {}
        self._at_hand: dict[int, Value] = {}  # in this segment
        self.homes: dict[int, Home] = {}
        self._allocations: list[str] = []

    def new_home(self, width: int) -> Home:
        return Home(Value(self._allocate(vector_type(self._b.real, width)), "ptr"), width)

    def _allocate(self, kind: str) -> str:
        self._allocations.append(f"%spill{len(self._allocations)} = alloca {kind}")
        return f"%spill{len(self._allocations) - 1}"

    def define(self, number: int, value: Any) -> None:
        if type(value) is Value and value.kind in (self._b.real, "i1"):
            self._made[number], self._at_hand[number] = len(self._b.lines) - 1, value

    def use(self, number: int, value: Any) -> Any:
        if number in self._at_hand:
            return self._at_hand[number]
        if home := self.homes.get(number):
            self._at_hand[number] = self._b.load(home.pointer, 0, self._b.real, home.width)
        elif number not in self._made:
            return value
        else:
            if (spill := self._spills.get(number)) is None:
                spill = self._spills[number] = _Spill(value, self._made[number])
            spill.end = len(self._b.lines)
            spill.loads.append(spill.end)
            self._at_hand[number] = self._b.emit(f"load {value.type}, ptr ", value.kind, value.width)
        return self._at_hand[number]

    def cut(self) -> None:
        self._at_hand.clear()

    def close_loop(self, start: int) -> None:
        """What a loop from that line on reads of earlier values, its next step needs too."""
        for spill in self._spills.values():
            if spill.made < start <= spill.end:
                spill.end = len(self._b.lines)
        self.cut()

    def finish(self) -> None:
        """Give each value a place, which it hands on when it is no longer needed."""
        lines, spills = self._b.lines, list(self._spills.values())
        free: dict[str, list[str]] = defaultdict(list)
        places: dict[int, str] = {}
        # On one line, the load precedes the store, so an end sorts before a start.
        events = [(x.made, True, i) for i, x in enumerate(spills)]
        events += [(x.end, False, i) for i, x in enumerate(spills)]
        for _, starts, i in sorted(events):
            kind = spills[i].value.type
            if not starts:
                free[kind].append(places[i])
                continue
            places[i] = free[kind].pop() if free[kind] else self._allocate(kind)
            for line in spills[i].loads:
                lines[line] += places[i]
        for i, spill in enumerate(spills):
            lines[spill.made] += f"\nstore {spill.value}, ptr {places[i]}"
        lines[:0] = self._allocations
