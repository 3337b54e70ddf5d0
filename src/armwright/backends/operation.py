"""A compiled function as other array libraries see it: a list of arrays in, a list out, and derivatives.

A derivative is one more compiled function, so it runs wherever the first does and has derivatives itself.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from armwright.backends.compiled import Compiled
from armwright.errors import InputError
from armwright.trace import Argument, Program
from armwright.trace.derivatives import Linearisation
from armwright.trace.program import trace_with_context
from armwright.trace.trees import Structure, flatten, unflatten
from armwright.values import Array, batch_axes, common_batch

Options = tuple[tuple[str, Hashable], ...]
Mask = tuple[bool, ...]  # one for each argument


@functools.lru_cache(maxsize=16)
def traced(
    function: Callable[..., Any],
    options: Options,
    context: Structure,
    arguments: tuple[Argument, ...],
    own: int,
) -> Program:
    """The program of a `Compiled.key`."""
    return trace_with_context(functools.partial(function, **dict(options)), context, arguments, own)


class Operation:
    def __init__(self, compiled: Compiled, primal: tuple[Operation, Mask] | None = None) -> None:
        self.compiled, self.arguments = compiled, compiled.arguments
        self.primal = primal  # what this is the `pushforward` of
        self.program = program = traced(*compiled.key)
        if any(a.table for a in program.arguments):
            raise InputError("This function takes NumPy arrays only.")
        self.results = [(result.shape, result.boolean) for result in program.results]
        self.device_kernels: dict[Hashable, Any] = {}
        self._derivatives: dict[Hashable, Operation] = {}

    @staticmethod
    def of(compiled: Compiled) -> Operation:
        if compiled.operation is None:
            compiled.operation = Operation(compiled)
        return compiled.operation

    def batch(self, arrays: Sequence[Any]) -> tuple[int, ...]:
        """The arguments' batch axes, broadcast together."""
        named = zip(self.arguments, arrays, strict=True)
        return common_batch({a.name: tuple(batch_axes(a.name, array, a.shape)) for a, array in named})

    def tree(self, leaves: Sequence[Any]) -> Any:
        """The results in the form that the function gives them."""
        return unflatten(self.program.structure, leaves)

    @property
    def unrolled_key(self) -> tuple[Any, ...]:
        """`Compiled.key`, with no loop where there is a choice of layouts. Loops cannot be differentiated."""
        function, options, *rest = self.compiled.key
        return function, tuple((k, "unrolled" if k == "layout" else value) for k, value in options), *rest

    def pullback(self, wanted: Mask) -> Operation:
        """From the arguments and a gradient by each result, to each state's gradient by those `wanted`."""
        return self._derivative(_pulled, wanted, [shape for shape, _ in self.results])

    def pushforward(self, wanted: Mask) -> Operation:
        """From the arguments and the rates of those `wanted`, to the results' rates."""
        return self._derivative(
            _pushed, wanted, [a.shape for a in itertools.compress(self.arguments, wanted)]
        )

    def _derivative(self, mode: Callable[..., Any], wanted: Mask, shapes: list[tuple[int, ...]]) -> Operation:
        if (mode, wanted) not in self._derivatives:
            function, options, *_ = self.unrolled_key
            more = [Argument(f"direction {i}", shape) for i, shape in enumerate(shapes, len(self.arguments))]
            listed = [*self.arguments, *more]
            compiled = Compiled(mode, self.compiled.context, listed, of=(function, options), wanted=wanted)
            try:
                derivative = Operation(compiled, (self, wanted) if mode is _pushed else None)
            except InputError as error:
                raise InputError(
                    "A result that is found by iteration, such as solve_ik's or singularity_distance, has no "
                    "gradient. Detach its arguments, or use manipulability or LearnedIK.propose."
                ) from error
            self._derivatives[mode, wanted] = derivative
        return self._derivatives[mode, wanted]

    def run(self, arrays: Sequence[Array], raises: bool) -> list[Array]:
        """On the CPU. Unless it `raises`, a state with anything non-finite gets NaN, or False."""
        try:
            return list(map(np.asarray, flatten(self.compiled.fast(*arrays))[0]))
        except InputError:
            if raises:
                raise
        batch = self.batch(arrays)
        count = math.prod(batch)
        rows = [
            np.broadcast_to(x, batch + a.shape).reshape(count, *a.shape)
            for a, x in zip(self.arguments, arrays, strict=True)
        ]
        results = [np.full((count, *shape), False if boolean else np.nan) for shape, boolean in self.results]
        pending = [
            np.flatnonzero(np.all([np.isfinite(x).reshape(count, -1).all(axis=1) for x in rows], axis=0))
        ]
        while pending:  # halve until the states that fail stand alone
            states = pending.pop()
            try:
                for result, part in zip(results, self.run([x[states] for x in rows], True), strict=True):
                    result[states] = part
            except InputError:
                pending += np.array_split(states, 2) if len(states) > 1 else []
        return [result.reshape(batch + result.shape[1:]) for result in results]


def _linearised(context: Any, arrays: Sequence[Any], of: Any, wanted: Mask) -> Linearisation:
    function, options = of

    def of_wanted(*varied: Any) -> list[Any]:
        stream = iter(varied)
        given = [next(stream) if varies else x for x, varies in zip(arrays, wanted, strict=False)]
        return flatten(function(context, *given, **dict(options)))[0]

    return Linearisation(of_wanted, *itertools.compress(arrays, wanted))


def _pulled(context: Any, *arrays: Any, of: Any, wanted: Mask) -> Any:
    return _bare(_linearised(context, arrays, of, wanted).pull(arrays[len(wanted) :]))


def _pushed(context: Any, *arrays: Any, of: Any, wanted: Mask) -> Any:
    return _bare(_linearised(context, arrays, of, wanted).push(*arrays[len(wanted) :]))


def _bare(results: Sequence[Any]) -> Any:
    """A lone array can go through the native entry."""
    return results[0] if len(results) == 1 else tuple(results)
