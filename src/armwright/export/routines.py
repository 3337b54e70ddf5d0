"""A traced Python function as the parameters and the body of one C function."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from armwright.backends.c import Precision, Slot, statements
from armwright.errors import InputError
from armwright.export.rendering import c_array
from armwright.trace import Argument, Program, Rows, trace
from armwright.trace.trees import flatten, unflatten

MOST_TABLE_NUMBERS = 2_000_000


@dataclass(frozen=True)
class Port:
    """An input or an output of a C function. An input with no axes is passed by value."""

    name: str
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Routine:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    body: str


def routine(
    function: Callable[..., Any],
    context: Any,
    inputs: Sequence[Port],
    name_outputs: Callable[[Program], Sequence[str]],
    precision: Precision,
) -> Routine:
    """Of `function(context, *inputs)`. The context's numbers and `Rows` become constants."""
    leaves, structure = flatten(context, static_integers=True)
    tables = [leaf for leaf in leaves if isinstance(leaf, Rows)]
    if (count := sum(table.array.size for table in tables)) > MOST_TABLE_NUMBERS:
        raise InputError(f"The tables hold {count:,} numbers. C source can take {MOST_TABLE_NUMBERS:,}.")

    def with_tables(*values: Any) -> Any:
        traced = iter(values[len(inputs) :])
        own = unflatten(structure, [next(traced) if isinstance(x, Rows) else x for x in leaves])
        return function(own, *values[: len(inputs)])

    hidden = [Argument(f"table{i}", table.shape, table=True) for i, table in enumerate(tables, start=1)]
    program = trace(with_tables, [*(Argument(port.name, port.shape) for port in inputs), *hidden])
    if any(result.series and result.series.table is not None for result in program.results):
        raise InputError("An exported function cannot return an output for each step of a loop.")
    outputs = [Port(name, r.shape) for name, r in zip(name_outputs(program), program.results, strict=True)]
    slots = [Slot(port.name, scalar=not port.shape) for port in inputs]
    slots += [Slot(a.name, rows=str(len(table))) for a, table in zip(hidden, tables, strict=True)]
    lines = statements(program, slots, [Slot(port.name) for port in outputs], precision)

    words = set(re.findall(r"[A-Za-z_]\w*", "\n".join(lines)))
    unused = dict.fromkeys(port.name.partition("->")[0] for port in (*inputs, *outputs))
    preamble = [f"(void){name};" for name in unused if name not in words]
    preamble += [
        f"static const {precision.name} {a.name}[] = {c_array(table.array, precision)};"
        for a, table in zip(hidden, tables, strict=True)
        if a.name in words
    ]
    return Routine(tuple(inputs), tuple(outputs), "\n".join(preamble + lines))


def renamed(ports: Sequence[Port], prefix: str) -> list[Port]:
    """The ports as members of the struct that `prefix` points to."""
    return [replace(port, name=f"{prefix}->{port.name}") for port in ports]
