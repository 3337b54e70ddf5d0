"""Traced programs with their machine code, compiled on first use and shared by all who ask."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Callable, Hashable
from typing import Any

from armwright.backends.llvm.emit import emit
from armwright.backends.llvm.jit import MachineCode, Target, compile_lock
from armwright.trace import Argument, Program
from armwright.trace.graph import Scope
from armwright.trace.program import trace_with_context
from armwright.trace.trees import Structure

_KERNELS_KEPT = 256  # beside those that a live robot holds
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)
_TYPICAL_STEPS = 4  # of a loop, for a rough cost
_SECONDS_PER_VECTOR_OPERATION = 2e-10


class Kernel:
    """A program's machine code, for one state at a time or for a batch. `run` releases the GIL."""

    def __init__(self, program: Program, target: Target, batch: bool) -> None:
        self.states = target.vector_width if batch else 1
        source = emit(program, self.states, target.vector_width)
        self._code = MachineCode(source.ir, "kernel", target)
        self.address = self._code.address
        self.run = _SIGNATURE(self.address)
        self.scratch_size = source.scratch_size
        self.structure = program.structure
        # Shapes and types only: the graph is let go.
        self.results = [
            (result.shape, bool if result.boolean else float, result.series.table if result.series else None)
            for result in program.results
        ]
        moved = sum(a.size for a in program.arguments) + sum(math.prod(r.shape) for r in program.results)
        operations = _operations(program, program.root) + 2 * self.states * moved
        self.seconds_per_state = max(operations, 1) * _SECONDS_PER_VECTOR_OPERATION / self.states


def _operations(program: Program, scope: Scope) -> int:
    return sum(
        _TYPICAL_STEPS * _operations(program, node.detail.body) if node.op == "loop" else 1
        for node in program.nodes(scope)
    )


@functools.lru_cache(maxsize=_KERNELS_KEPT)
def _cached(
    function: Callable[..., Any],
    options: tuple[tuple[str, Hashable], ...],
    context: Structure,
    arguments: tuple[Argument, ...],
    own: int,
    target: Target,
    batch: bool,
) -> Kernel:
    program = trace_with_context(functools.partial(function, **dict(options)), context, arguments, own)
    return Kernel(program, target, batch)


def shared_kernel(*key: Any) -> Kernel:
    """The kernel for `_cached`'s arguments. Threads that ask at once compile it once."""
    with compile_lock:
        return _cached(*key)
