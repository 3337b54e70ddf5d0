"""A call of machine code that is compiled apart, so that many places and many kernels share one copy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from armwright.errors import InputError
from armwright.trace.blocks import Table
from armwright.trace.graph import Operand, active_graph
from armwright.trace.program import Argument
from armwright.trace.trees import Structure, from_scalars, operands_of


@dataclass(frozen=True)
class Subroutine:
    """What a caller knows of a single-call kernel, whose results are numbers."""

    address: int
    scratch_size: int  # bytes
    arguments: tuple[Argument, ...]
    results: tuple[int, ...]  # the size of each


def call(subroutine: Subroutine, structure: Structure, values: Sequence[Any]) -> Any:
    """Record a call. A float32 table is passed on by its address, and all else is copied."""
    graph = active_graph.get()
    assert graph is not None
    args: list[Operand] = []
    sizes = []
    for argument, value in zip(subroutine.arguments, values, strict=True):
        if argument.float32:
            if not isinstance(value, Table) or value.block.op != "argument":
                raise InputError(f"{argument.name} must be one of the caller's own float32 tables.")
            given: Sequence[Operand] = [value.block]
        else:
            if np.shape(value)[argument.table :] != argument.shape:
                raise InputError(f"{argument.name} has the shape {np.shape(value)}, not {argument.shape}.")
            given = operands_of([np.asarray(value)])
        args += given
        sizes.append(len(given))
    node = graph.in_order("call", tuple(args), (subroutine, tuple(sizes)))
    outputs = [graph.shared("element", node, detail=i) for i in range(sum(subroutine.results))]
    return from_scalars(structure, outputs)
