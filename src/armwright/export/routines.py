"""A traced Python function as the parameters and the body of one C function."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from armwright.backends.c import Slot, statements
from armwright.backends.precision import Precision
from armwright.trace import Argument, Program, trace


@dataclass(frozen=True)
class Port:
    """An input or an output of a C function. An input with no axes is passed by value.

    A name with "->" is a member of a struct.
    """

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
    """Of `function(context, *inputs)`. The context's numbers and tables become constants."""
    program = trace(
        functools.partial(function, context), [Argument(port.name, port.shape) for port in inputs]
    )
    outputs = [Port(name, r.shape) for name, r in zip(name_outputs(program), program.results, strict=True)]
    slots = [Slot(port.name, scalar=not port.shape) for port in inputs]
    results = [Slot(port.name, scalar=not port.shape and "->" in port.name) for port in outputs]
    lines = statements(program, slots, results, precision)

    words = set(re.findall(r"[A-Za-z_]\w*", "\n".join(lines)))
    names = dict.fromkeys(port.name.partition("->")[0] for port in (*inputs, *outputs))
    preamble = [f"(void){name};" for name in names if name not in words]
    return Routine(tuple(inputs), tuple(outputs), "\n".join(preamble + lines))
