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
from armwright.backends.kernel import Recipe, program_of
from armwright.errors import InputError
from armwright.trace import Argument
from armwright.trace.derivatives import Linearisation
from armwright.trace.trees import flatten, unflatten
from armwright.values import Array, batch_axes, common_batch

Mask = tuple[bool, ...]  # one for each argument

_program = functools.lru_cache(maxsize=16)(program_of)


class Operation:
    def __init__(self, compiled: Compiled, primal: tuple[Operation, Mask] | None = None) -> None:
        self.compiled, self.arguments = compiled, compiled.arguments
        self.primal = primal  # what this is the `pushforward` of
        self.recipe, _ = compiled.bound()
        self.program = program = _program(self.recipe)
        if any(a.table for a in program.arguments):
            raise InputError("This function takes NumPy arrays only.")
        self.results = [(result.shape, result.boolean) for result in program.results]
        self.launches: dict[Hashable, Any] = {}  # on a GPU, by the arguments' form: see `interop.pytorch`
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
            more = [Argument(f"direction {i}", shape) for i, shape in enumerate(shapes, len(self.arguments))]
            listed = [*self.arguments, *more]
            compiled = Compiled(mode, self.compiled.context, listed, of=self.recipe, wanted=wanted)
            try:
                derivative = Operation(compiled, (self, wanted) if mode is _pushed else None)
            except InputError as error:
                raise InputError(
                    "A result that is found by iteration has no gradient. Detach its arguments; or use "
                    "stepper in place of a Simulator, LearnedIK.propose for solve_ik, or manipulability for "
                    "singularity_distance."
                ) from error
            self._derivatives[mode, wanted] = derivative
        return self._derivatives[mode, wanted]

    def run(self, arrays: Sequence[Array], raises: bool) -> list[Array]:
        """On the CPU. Unless it `raises`, a state with anything non-finite gets NaN, or False."""
        try:
            return list(map(np.asarray, flatten(self.compiled(*arrays))[0]))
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


def _linearised(context: Any, arrays: Sequence[Any], of: Recipe, wanted: Mask) -> Linearisation:
    def of_wanted(*varied: Any) -> list[Any]:
        stream = iter(varied)
        given = [next(stream) if varies else x for x, varies in zip(arrays, wanted, strict=False)]
        return flatten(of.apply(context, *given))[0]

    return Linearisation(of_wanted, *itertools.compress(arrays, wanted))


def _pulled(context: Any, *arrays: Any, of: Recipe, wanted: Mask) -> Any:
    return tuple(_linearised(context, arrays, of, wanted).pull(arrays[len(wanted) :]))


def _pushed(context: Any, *arrays: Any, of: Recipe, wanted: Mask) -> Any:
    return tuple(_linearised(context, arrays, of, wanted).push(*arrays[len(wanted) :]))
