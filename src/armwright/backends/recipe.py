"""All that decides a traced program, as a value that can key a cache."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from armwright.trace import Argument, Program, trace
from armwright.trace.trees import Structure, unflatten


class Recipe(NamedTuple):
    """`function(context, *arguments, **options)`, with no numbers given."""

    function: Callable[..., Any]
    options: tuple[tuple[str, Hashable], ...]
    context: Structure
    arguments: tuple[Argument, ...]  # the caller's
    hidden: tuple[Argument, ...]  # the context's leaves, which follow those in the program

    def apply(self, context: Any, *values: Any) -> Any:
        return self.function(context, *values, **dict(self.options))

    def program(self) -> Program:
        own = len(self.arguments)
        return trace(
            lambda *inputs: self.apply(unflatten(self.context, inputs[own:]), *inputs[:own]),
            self.arguments + self.hidden,
        )


def is_ours(code: Callable[..., Any]) -> bool:
    """Whether a function or class is the library's, and so depends on nothing but its arguments."""
    inner = code.func if isinstance(code, functools.partial) else code
    return (getattr(inner, "__module__", None) or "").startswith("armwright.")
