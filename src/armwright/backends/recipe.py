"""All that decides a traced program, as a value that can key a cache."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from armwright.trace import Argument, Program, Rows, trace
from armwright.trace.trees import Structure, flatten, unflatten
from armwright.values import Array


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
        hidden = tuple(Argument("context", np.shape(x), isinstance(x, Rows), shared=True) for x in leaves)
        values = [np.array(x.array if isinstance(x, Rows) else x, float, order="C") for x in leaves]
        return Recipe(function, (*options.items(),), structure, tuple(arguments), hidden), values

    def apply(self, context: Any, *values: Any) -> Any:
        return self.function(context, *values, **dict(self.options))

    def program(self) -> Program:
        own = len(self.arguments)
        return trace(
            lambda *inputs: self.apply(unflatten(self.context, inputs[own:]), *inputs[:own]),
            self.arguments + self.hidden,
        )
