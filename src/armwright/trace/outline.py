"""A quick trace of a user's code, good only for its digest: each call of the library is one node."""

import functools
import itertools
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from armwright.trace.graph import Expr, active_graph
from armwright.trace.program import Argument, digest, trace
from armwright.trace.purity import is_ours
from armwright.trace.trees import Leaf, Structure, flatten, from_scalars, scalars_of

Known = tuple[float | None, ...]  # for each scalar of a tree: its value, or None if it is traced


def start_outline() -> Iterator[Expr]:
    """Makes the rest of this trace an outline, and gives traced scalars that stand for any input."""
    graph = active_graph.get()
    assert graph is not None
    graph.call = _call_outlined
    return (graph.shared("unknown", detail=i) for i in itertools.count())


def _call_outlined(function: Callable[..., Any], /, *arguments: Any, **options: Hashable) -> Any:
    """A function of ours is traced once for each form of its arguments, and then only named."""
    if not is_ours(function):
        return function(*arguments, **options)
    leaves, structure = flatten(arguments, static_integers=True)
    scalars = scalars_of(leaves)
    traced = [x for x in scalars if type(x) is Expr]
    if not traced or traced[0].graph.differentiating or any(isinstance(x, Leaf) for x in leaves):
        return function(*arguments, **options)
    if (summary := _summary(function, (*options.items(),), structure, _known(scalars))) is None:
        return function(*arguments, **options)
    name, form, known = summary
    call = traced[0].graph.shared("call", *traced, detail=name)
    return _tree(form, known, (call.graph.shared("output", call, detail=i) for i in itertools.count()))


@functools.lru_cache(maxsize=256)
def _summary(
    function: Callable[..., Any], options: tuple[tuple[str, Any], ...], structure: Structure, known: Known
) -> tuple[bytes, Structure, Known] | None:
    """The digest of its graph, and its result's form and constants; None if it may run a user's code."""
    if _holds_users((structure, options)):
        return None
    inputs = [Argument("traced", (known.count(None),))]
    program = trace(lambda x: function(*_tree(structure, known, iter(x)), **dict(options)), inputs)
    return (
        digest(program),
        program.structure,
        _known([x for result in program.results for x in result.values]),
    )


def _holds_users(part: Any) -> bool:
    """Whether a structure names a class or function that is not ours."""
    if isinstance(part, tuple):
        return any(map(_holds_users, part))
    if isinstance(part, str):
        return part == "unhashable"  # which may have changed since
    kind = part if callable(part) else type(part)
    return not (is_ours(kind) or getattr(kind, "__module__", None) in ("builtins", "numpy"))


def _known(scalars: list[Any]) -> Known:
    return tuple(None if type(x) is Expr else float(x) for x in scalars)


def _tree(structure: Structure, known: Known, traced: Any) -> Any:
    return from_scalars(structure, (next(traced) if x is None else x for x in known))
