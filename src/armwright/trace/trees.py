"""Nested tuples, dicts and dataclasses of numbers, taken apart and put together again.

A class can choose its own parts with `tree_flatten(self) -> (children, static)` and the static method
`tree_unflatten(static, children)`.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from armwright.trace.graph import Expr, Operand, operand


class Leaf:
    """Base of objects that a tree holds whole, as it does an array."""

    shape: tuple[int, ...]


class Structure(NamedTuple):
    """All of a tree but the numbers in it. Hashable, so it can key a cache of compiled code."""

    kind: Any  # "leaf", "static", "unhashable", or the class of a container
    static: Any  # a leaf's shape, a static value, or a container's keys
    children: tuple[Structure, ...] = ()


@dataclasses.dataclass(frozen=True)
class _ByIdentity:
    identity: int
    value: Any = dataclasses.field(compare=False)


_structure = functools.partial(tuple.__new__, Structure)  # twice as fast as its constructor


def flatten(tree: Any, static_integers: bool = False) -> tuple[list[Any], Structure]:
    """The arrays and scalars of a tree, and the rest of it. Flags and counts can go with the rest."""
    leaves: list[Any] = []

    def visit(node: Any) -> Structure:
        kind: Any = type(node)
        role, static = _role(kind)
        if role == "static" or (role == "integer" and static_integers):
            return _structure(("static", node, ()))
        if role == "unhashable":
            return _structure(("unhashable", _ByIdentity(id(node), node), ()))
        if role in ("leaf", "integer"):
            leaves.append(node)
            return _structure(("leaf", getattr(node, "shape", ()), ()))
        if role == "custom":
            children, static = node.tree_flatten()
        elif role == "dict":
            children, static = node.values(), tuple(node)
        else:
            children = node if role == "sequence" else [getattr(node, name) for name in static]
        return _structure((kind, static, tuple(map(visit, children))))

    return leaves, visit(tree)


@functools.lru_cache(maxsize=1024)
def _role(kind: type) -> tuple[str, Any]:
    """How objects of a class take part in a tree; for a dataclass, with the names of its fields."""
    if issubclass(kind, Integral | np.bool_):
        return "integer", None
    if issubclass(kind, np.ndarray | Expr | Leaf | Real):
        return "leaf", None
    if hasattr(kind, "tree_flatten"):
        return "custom", None
    if issubclass(kind, tuple | list | dict):
        return "dict" if issubclass(kind, dict) else "sequence", None
    if dataclasses.is_dataclass(kind):
        return "fields", tuple(field.name for field in dataclasses.fields(kind))
    return "static" if issubclass(kind, Hashable) else "unhashable", None


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _build(structure, iter(leaves))


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    kind, static, parts = structure
    if kind == "leaf":
        return next(leaves)
    if kind == "static":
        return static
    if kind == "unhashable":
        return static.value
    children, (role, _) = tuple([_build(part, leaves) for part in parts]), _role(kind)
    if role == "custom":
        return kind.tree_unflatten(static, children)
    if role == "sequence":
        return getattr(kind, "_make", kind)(children)
    if role == "dict":
        return dict(zip(static, children, strict=True))
    instance = object.__new__(kind)  # a constructor's checks are for users' numbers, not traced ones
    for name, child in zip(static, children, strict=True):
        object.__setattr__(instance, name, child)
    return instance


def scalars_of(leaves: Iterable[Any]) -> list[Any]:
    """Every element of some leaves, in C order."""
    return [x for leaf in leaves for x in (leaf.flat if isinstance(leaf, np.ndarray) else [leaf])]


def operands_of(leaves: Iterable[Any]) -> tuple[Operand, ...]:
    """The same, with each constant as a float."""
    return tuple(map(operand, scalars_of(leaves)))


def shaped(scalars: Iterator[Any], shape: tuple[int, ...]) -> Any:
    """The next of some traced scalars, as a leaf of the given shape."""
    if not shape:
        return next(scalars)
    return np.fromiter(scalars, dtype=object, count=math.prod(shape)).reshape(shape)


def from_scalars(
    structure: Structure, scalars: Iterable[Any], wrap: Callable[[Any], Any] = np.asarray
) -> Any:
    """A tree whose arrays are of floats wherever nothing in them is traced."""
    stream = iter(scalars)

    def leaves(part: Structure) -> Iterable[Any]:
        if part.kind == "leaf":
            items = [next(stream) for _ in range(math.prod(part.static))]
            yield wrap(np.array(items).reshape(part.static)) if part.static else items[0]
        for child in part.children:
            yield from leaves(child)

    return unflatten(structure, leaves(structure))


def as_vector(tree: Any) -> Any:
    """All the numbers of a tree, in one array."""
    return np.concatenate([np.zeros(0), *flatten(tree)[0]], axis=None)


def from_vector(like: Any, vector: Iterable[Any]) -> Any:
    """The tree of the form of `like` that holds these numbers. An array's leading axes lead each leaf."""
    return vector_reader(like)(vector)


def vector_reader(like: Any) -> Callable[[Iterable[Any]], Any]:
    """`from_vector` for one form, which is then taken apart only once."""
    leaves, structure = flatten(like)
    shapes = [getattr(leaf, "shape", ()) for leaf in leaves]
    edges = itertools.accumulate(map(math.prod, shapes), initial=0)
    places = [
        ((..., slice(*pair)), shape) for pair, shape in zip(itertools.pairwise(edges), shapes, strict=True)
    ]

    def read(vector: Iterable[Any]) -> Any:
        values = vector if isinstance(vector, np.ndarray) else np.fromiter(vector, dtype=object)
        batch = values.shape[:-1]
        return unflatten(structure, [values[place].reshape(batch + shape)[()] for place, shape in places])

    return read
