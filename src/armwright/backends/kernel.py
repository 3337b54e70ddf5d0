"""Traced programs with their machine code, compiled on first use and shared by all who ask."""

from __future__ import annotations

import ctypes
import functools
import math
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from armwright.backends.llvm.emit import emit
from armwright.backends.llvm.jit import MachineCode, Target, compile_lock
from armwright.trace import Argument, Expr, Program, Rows, trace
from armwright.trace.graph import Scope
from armwright.trace.program import collector_paused, digest
from armwright.trace.trees import Structure, flatten, unflatten
from armwright.values import Array

_KERNELS_KEPT = 256  # beside those that a live robot holds
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)
_TYPICAL_STEPS = 4  # of a loop, for a rough cost
_SECONDS_PER_VECTOR_OPERATION = 2e-10


class Recipe(NamedTuple):
    """`function(context, *arguments, **options)`, with no numbers given."""

    function: Callable[..., Any]
    options: tuple[tuple[str, Hashable], ...]
    context: Structure
    arguments: tuple[Argument, ...]  # the caller's
    hidden: tuple[Argument, ...]  # the context's leaves, which follow those in the program

    @staticmethod
    def of(
        function: Callable[..., Any], context: Any, arguments: Sequence[Argument], /, **options: Hashable
    ) -> tuple[Recipe, list[Array]]:
        """With the values of its hidden arguments."""
        leaves, structure = flatten(context, static_integers=True)
        tables = [(True, x.float32) if isinstance(x, Rows) else (False, False) for x in leaves]
        hidden = tuple(
            Argument("context", np.shape(x), table, True, float32)
            for x, (table, float32) in zip(leaves, tables, strict=True)
        )
        values = [
            x.array if a.float32 else np.array(x, float, order="C")
            for x, a in zip(leaves, hidden, strict=True)
        ]
        return Recipe(function, (*options.items(),), structure, tuple(arguments), hidden), values

    def apply(self, context: Any, *values: Any) -> Any:
        return self.function(context, *values, **dict(self.options))

    def program(self) -> Program:
        own = len(self.arguments)
        return trace(
            lambda *inputs: self.apply(unflatten(self.context, inputs[own:]), *inputs[:own]),
            self.arguments + self.hidden,
        )


class Kernel:
    """A program's machine code, for one state at a time or for a batch. `run` releases the GIL."""

    def __init__(self, program: Program, target: Target, batch: bool) -> None:
        self.states = target.vector_width if batch else 1
        source = emit(program, self.states, target.vector_width, target.real)
        self._code = MachineCode(source.ir, "kernel", target)
        self.address = self._code.address
        self._callees = [
            _by_address[x.detail[0].address] for x in program.live if x.op == "call"
        ]  # kept alive
        _by_address[self.address] = self
        self.run = _SIGNATURE(self.address)
        self.scratch_size = source.scratch_size
        self.structure = program.structure
        # Shapes and types only: the graph is let go.
        self.results = [(r.shape, bool if r.boolean else float, r.table) for r in program.results]
        moved = sum(a.size for a in program.arguments) + sum(math.prod(r.shape) for r in program.results)
        operations = _operations(program, program.root) + 2 * self.states * moved
        self.seconds_per_state = max(operations, 1) * _SECONDS_PER_VECTOR_OPERATION / self.states


def _operations(program: Program, scope: Scope) -> int:
    def cost(node: Expr) -> int:
        if node.op == "loop":
            return _TYPICAL_STEPS * _operations(program, node.detail.body)
        return math.prod(node.detail[:3]) if node.op == "product" else 1

    return sum(map(cost, program.nodes(scope)))


def program_of(recipe: Recipe) -> Program:
    """It is not traced again while something holds it."""
    program = _programs[recipe] = _programs.get(recipe) or recipe.program()
    return program


@functools.lru_cache(maxsize=_KERNELS_KEPT)
@collector_paused()
def kernel_for(recipe: Recipe, target: Target, batch: bool) -> Kernel:
    """A known recipe is not traced again, and a known graph is not compiled again.

    Tracing may run a user's code, so it holds no lock. Threads that ask at once still compile once.
    """
    program = program_of(recipe)
    key = digest(program), program.structure, target, batch
    with compile_lock:
        kernel = _by_graph[key] = _by_graph.pop(key) if key in _by_graph else Kernel(program, target, batch)
        if len(_by_graph) > _KERNELS_KEPT:
            del _by_graph[next(iter(_by_graph))]
    return kernel


_by_graph: dict[Hashable, Kernel] = {}  # the least recently used comes first
_programs = weakref.WeakValueDictionary[Recipe, Program]()
_by_address = weakref.WeakValueDictionary[int, Kernel]()
