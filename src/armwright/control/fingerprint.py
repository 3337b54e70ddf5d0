"""What a user's `step` can read besides its arguments, so that compiled code is never stale."""

import contextlib
import dis
import functools
import sys
import sysconfig
import types
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from armwright.robot.robot import Robot
from armwright.trace import Expr, Table

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def is_ours(kind: type) -> bool:
    return kind.__module__.startswith("armwright.")


def fingerprint(value: Any) -> Hashable:
    """Changes with any number that `value` holds, or that its code finds in a global or a closure."""
    seen: dict[int, Any] = {}  # keeps each object alive, so that no id is used twice

    def visit(x: Any, names: frozenset[str] = frozenset()) -> Hashable:
        if isinstance(x, Expr):
            return "traced", x.number
        if isinstance(x, Table):
            return "table", x.block.number
        if x is None or isinstance(x, int | float | str | bytes | np.generic):
            return repr(x)
        if isinstance(x, np.ndarray):
            return x.shape, tuple(map(visit, x.flat)) if x.dtype == object else hash(x.tobytes())
        if isinstance(x, types.ModuleType):  # of the user's own, as in config.KP
            used = {} if _is_library(x.__name__) else {n: vars(x)[n] for n in sorted(names) if n in vars(x)}
            return visit({name: item for name, item in used.items() if not isinstance(item, type(x))})
        if id(x) in seen:
            return None
        seen[id(x)] = x
        if isinstance(x, types.FunctionType) and not _is_library(x.__globals__.get("__name__")):
            names, global_names = _names(x.__code__)
            return x.__code__, tuple(visit(item, names) for item in _surroundings(x, global_names))
        return tuple(map(visit, _parts(x))) or id(x if callable(x) else type(x))

    return visit(value)


def _parts(x: Any) -> list[Any]:
    if isinstance(x, Mapping):
        return [part for item in x.items() for part in item]
    if isinstance(x, list | tuple | set | frozenset) or type(x).__name__ == "deque":
        return list(x)
    if isinstance(x, Robot):
        return [hash(x.model), x.model.tree_flatten()[0]]
    if isinstance(x, np.random.Generator):
        return [x.bit_generator.state]
    if isinstance(x, property | functools.cached_property | functools.partial | staticmethod | classmethod):
        return [getattr(x, name, None) for name in ("fget", "func", "args", "keywords", "__func__")]
    if isinstance(x, types.FunctionType):  # a library's, which may decorate a user's
        return [x.__wrapped__] if hasattr(x, "__wrapped__") else []
    if isinstance(x, types.MethodType):
        return [x.__func__, x.__self__]
    if isinstance(x, type):
        own = (kind for kind in x.__mro__ if not _is_library(kind.__module__))
        return [item for kind in own for name, item in vars(kind).items() if _is_written(name)]
    cached = {
        name for name in dir(type(x)) if isinstance(getattr(type(x), name, 0), functools.cached_property)
    }
    held = {name: item for name, item in getattr(x, "__dict__", {}).items() if name not in cached}
    is_record = is_ours(type(x)) or isinstance(x, types.SimpleNamespace) or type(x).__name__ == "Namespace"
    if is_record or not _is_library(type(x).__module__):
        return [type(x), held]
    return [x.__wrapped__] if "__wrapped__" in held else []


def _is_written(name: str) -> bool:
    """Whether a class's author put this in it, rather than Python."""
    return name == "__call__" or not name.startswith(("__", "_abc_"))


def _surroundings(function: types.FunctionType, names: frozenset[str]) -> Iterator[Any]:
    yield from (function.__globals__[name] for name in sorted(names) if name in function.__globals__)
    yield from (function.__defaults__, function.__kwdefaults__)
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # it is still empty
            yield cell.cell_contents


@functools.lru_cache(maxsize=1024)
def _names(code: types.CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """All the names that some code uses, attributes included; and those that are globals."""
    inner = [_names(constant) for constant in code.co_consts if isinstance(constant, types.CodeType)]
    own = frozenset(x.argval for x in dis.get_instructions(code) if x.opname.endswith("_GLOBAL"))
    return frozenset(code.co_names).union(*(x[0] for x in inner)), own.union(*(x[1] for x in inner))


@functools.cache
def _is_library(module: str | None) -> bool:
    package = (module or "").partition(".")[0]
    path = getattr(sys.modules.get(package), "__file__", None) or ""
    return package == "armwright" or package in sys.stdlib_module_names or path.startswith(_INSTALLED)
