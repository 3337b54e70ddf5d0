"""Built-in functions that reach kernels through the native entry, and Python for everything else."""

from __future__ import annotations

import ctypes
import functools
import inspect
import operator
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from armwright.backends.cpython import verify_layout
from armwright.backends.llvm.entry import entry_source
from armwright.backends.llvm.jit import MachineCode, compile_lock, current_target
from armwright.backends.plan import CallPlan

_FASTCALL_WITH_KEYWORDS = 0x80 | 0x02
_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def _immortal(value: Any) -> Any:
    """A built-in points to its definition and code without owning them, and may outlive this module."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


@functools.cache
def _entry_address() -> int:
    verify_layout()
    return _immortal(MachineCode(entry_source(), "entry", current_target())).address


@functools.cache
def _definition(name: str, doc: str) -> int:
    with compile_lock:
        address = _entry_address()
    return ctypes.addressof(
        _immortal(_MethodDef(name.encode(), address, _FASTCALL_WITH_KEYWORDS, doc.encode()))
    )


def builtin_doc(method: Callable[..., Any]) -> str:
    """A method's docstring, with the header from which `help` reads a built-in's signature."""
    _, *parameters = inspect.signature(method).parameters.values()
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    return f"{method.__name__}{bare}\n--\n\n{inspect.getdoc(method)}"


def split_options(options: Iterable[Any]) -> tuple[tuple[Hashable, ...], list[Any]]:
    """What tells plans apart, and the arrays among the options. A dict holds arrays by name."""
    parts, arrays = list[Hashable](), list[Any]()
    for option in options:
        if option is None or type(option) is str:
            parts.append(option)
        elif type(option) is dict:
            parts.append(tuple(option))
            arrays += option.values()
        else:
            parts.append(...)
            arrays.append(option)
    return tuple(parts), arrays


class _BoundSelf(list[Any]):
    """A built-in's `self`. Python pickles a built-in as an attribute of that, so it pickles as `owner`."""

    owner: object = None

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ((self.owner,), 0)


class Shortcut:
    """`function(*arrays, *options)` follows the plan added for those options, or calls `fallback`."""

    def __init__(
        self,
        fallback: Callable[..., Any],
        arrays: int,
        name: str = "__call__",
        doc: str = "",
        *,
        owner: object = None,
        plan: CallPlan | None = None,
    ) -> None:
        self._memories: dict[Hashable, Any] = {}
        self._plans: dict[int, CallPlan] = {}
        self._state = _BoundSelf([fallback, float(arrays), None, self._memories, self._plans])
        self._state.owner = owner
        self.function: Callable[..., Any] = _new_builtin(_definition(name, doc), self._state, None)
        if plan:
            self.add(plan)

    def add(self, plan: CallPlan, options: tuple[Hashable, ...] = (), keywords: tuple[str, ...] = ()) -> None:
        """In place of any for the same `options`, from `split_options`. `keywords` name the last of them."""
        self._plans[id(plan)] = plan  # never dropped: a call in another thread may be following it
        if options:
            lone = len(options) == 1 and not keywords and type(options[0]) is str  # it needs no tuple
            self._memories[options[0] if lone else (keywords or None, *options)] = plan.memory
        else:
            self._state[2] = plan.memory
