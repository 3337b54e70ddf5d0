"""A hash of what a program computes, which keys compiled code."""

import dataclasses
import hashlib
import marshal
from typing import Any

import numpy as np

from armwright.trace.graph import Expr, Graph, Scope
from armwright.trace.program import Program

_PLAIN = {type(None), bool, int, float, str, bytes}


def digest(program: Program) -> bytes:
    """Equal for programs with the same needed nodes in the same order. Names do not count."""
    places: dict[int, int] = {}  # of the nodes and other objects so far, by their ids

    def nodes(scope: Scope) -> list[Any]:
        rows = []
        for node in program.nodes(scope):
            places[id(node)] = len(places)
            args = [places[id(x)] if type(x) is Expr else (float(x),) for x in node.args]
            rows.append((node.op, args, None if node.detail is None else plain(node.detail)))
        return rows

    def plain(x: Any) -> Any:
        if type(x) in _PLAIN:
            return (x,)
        if isinstance(x, tuple | list):
            return [plain(item) for item in x]
        if type(x) is Expr or id(x) in places:
            return places[id(x)]
        if isinstance(x, np.ndarray | np.generic) and x.dtype != object:
            return x.dtype.str, x.shape, x.tobytes()
        if isinstance(x, Graph):
            return None
        places[id(x)] = len(places)
        return (
            nodes(x) if isinstance(x, Scope) else [plain(getattr(x, f.name)) for f in dataclasses.fields(x)]
        )

    form = [argument[1:] for argument in program.arguments], nodes(program.root), plain(program.results)
    return hashlib.sha256(marshal.dumps(form, 2)).digest()  # later versions depend on objects' identity
