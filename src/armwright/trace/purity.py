"""Watches a user's function while it is traced. Whatever it does besides computing would happen only once."""

import contextlib
import functools
import inspect
import io
import pickle
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numpy as np

from armwright.errors import InputError

_TIMERS = ("time", "monotonic", "perf_counter", "process_time", "thread_time", "clock_gettime")
# Built-in functions whose result differs from call to call, by name.
_SOURCES = {
    **dict.fromkeys([*_TIMERS, *(f"{name}_ns" for name in _TIMERS)], "a clock"),
    **dict.fromkeys(
        ["now", "utcnow", "today", "localtime", "gmtime", "times", "generate_time_safe"], "a clock"
    ),
    **dict.fromkeys(["urandom", "getrandom", "getrandbits", "random"], "random numbers"),
    **dict.fromkeys(["rand", "randn", "randint", "rand_like", "randn_like", "normal"], "random numbers"),
    **dict.fromkeys(["recv", "recv_into", "recvfrom", "input"], "outside input"),
}
_HOUSEKEEPING = ("importlib", "logging", "threading", "warnings")  # what these call is no part of a result
_LIBRARIES = {"armwright", "numpy", "scipy", *sys.stdlib_module_names}  # their own state is not looked into
_INSTALLED = (*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), "<frozen")

Function = TypeVar("Function", bound=Callable[..., Any])


class _Hook(functools.partial[None]):
    """Tells our profile function from anyone else's."""


class SideEffectError(InputError):
    """Its message is a predicate, for whoever knows the function's name to finish."""


def is_ours(code: Callable[..., Any]) -> bool:
    """Whether a function or class is the library's, and so depends on nothing but its arguments."""
    inner = code.func if isinstance(code, functools.partial) else code
    return (getattr(inner, "__module__", None) or "").startswith("armwright.")


def call_watched(function: Callable[..., Any], *arguments: Any, owner: object = None) -> Any:
    """Refuses it if it reads a clock or random numbers, or changes `owner`, a global or a closure."""
    package, outside = _package(getattr(function, "__module__", None)), inspect.currentframe()
    entered: dict[int, CodeType] = {}  # by id, as hashing code is slow
    users: list[CodeType] = []
    sources: list[str] = []
    iterators: list[Iterator[Any]] = []  # that outlast the call; not all of them can show their state
    readers: list[tuple[Callable[[], Any], bytes]] = []
    printing = False  # a notebook's output stream reads the clock

    def remember(read: Callable[[], Any]) -> None:
        readers.append((read, _Contents(sources, iterators).of(read())))

    def counts(frame: FrameType) -> bool:
        return not printing and not _is_housekeeping(frame, outside)

    def enter(frame: FrameType, code: CodeType) -> None:
        own = _package(frame.f_globals.get("__name__"))
        if own == "random":  # `gauss` keeps every other draw for its next call
            sources.append(f"random numbers ({code.co_name})")
        elif any(frame is getattr(x, "gi_frame", None) for x in iterators):
            sources.append(f"a generator ({code.co_name})")
        elif own == package or (own != "armwright" and not code.co_filename.startswith(_INSTALLED)):
            remember(functools.partial(_named, frame.f_globals, code.co_names))
            if not any(code in outer.co_consts for outer in users):  # or its closure is this call's own
                remember(lambda: [frame.f_locals.get(name) for name in code.co_freevars])
            users.append(code)

    def hook(frame: FrameType, event: str, callee: Any) -> None:
        nonlocal printing
        if event == "call":
            if id(code := frame.f_code) not in entered:
                entered[id(code)] = code
                if counts(frame):
                    enter(frame, code)
        elif callee is print:
            printing = event == "c_call"
        elif event == "c_call":
            if callee.__name__ in _SOURCES and counts(frame):
                sources.extend(_sources_in(callee))
            elif callee is next and iterators and frame.f_code in users:
                sources.append("an iterator (next)")

    remember(lambda: (function, _attributes(owner), type(owner), np.random.get_state()))
    previous = sys.getprofile()
    sys.setprofile(_Hook(hook))
    try:
        result = function(*arguments)
    finally:
        getattr(previous, "enable", lambda: sys.setprofile(previous))()  # cProfile's is not a function
    if sources:
        raise SideEffectError(f"reads {sources[0]}, which compiled code would do only once")
    if any(_Contents([], []).of(read()) != before for read, before in readers):
        raise SideEffectError(
            "changes an attribute, a global or a random generator, which compiled code would do only once"
        )
    return result


def unwatched(function: Function) -> Function:
    """Decorates the library's own code, which watching would only slow down."""

    @functools.wraps(function)
    def run(*arguments: Any, **options: Any) -> Any:
        if type(hook := sys.getprofile()) is not _Hook:
            return function(*arguments, **options)
        sys.setprofile(None)
        try:
            return function(*arguments, **options)
        finally:
            sys.setprofile(hook)

    return cast(Function, run)


def _sources_in(builtin: Callable[..., Any]) -> list[str]:
    return [f"{_SOURCES[builtin.__name__]} ({builtin.__name__})"] if builtin.__name__ in _SOURCES else []


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _is_housekeeping(frame: FrameType | None, outside: FrameType | None) -> bool:
    while frame and frame is not outside and _package(frame.f_globals.get("__name__")) not in _HOUSEKEEPING:
        frame = frame.f_back
    return frame is not outside


def _named(space: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    """What some code can reach from these globals by its names, as in `config.noise.rng`."""
    found = {}
    for name in filter(space.__contains__, names):
        if not isinstance(value := space[name], ModuleType):
            found[name] = value
        elif _package(value.__name__) not in _LIBRARIES:
            inner = _named(vars(value), tuple(other for other in names if other != name))
            found |= {f"{name}.{path}": x for path, x in inner.items()}
    return found


def _attributes(value: object) -> dict[str, Any]:
    cached = _cached_names(type(value))
    return {name: x for name, x in getattr(value, "__dict__", {}).items() if name not in cached}


def _cached_names(kind: type) -> set[str]:
    """Filling a `cached_property` changes nothing."""
    members = (member for base in kind.__mro__ for member in vars(base).items())
    return {name for name, x in members if isinstance(x, functools.cached_property)}


class _Contents(pickle.Pickler):
    """Its output is only compared. An object that cannot say what it holds counts by its identity."""

    def __init__(self, sources: list[str], iterators: list[Iterator[Any]]) -> None:
        """It adds those that it comes across to these lists."""
        self._stream, self._sources, self._iterators = io.BytesIO(), sources, iterators
        super().__init__(self._stream)

    def of(self, value: Any) -> bytes:
        """Differs once anything within `value` has changed."""
        with contextlib.suppress(RecursionError):
            self.dump(value)
        return self._stream.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if value is object:
            return NotImplemented
        if isinstance(value, Iterator):
            self._iterators.append(value)
        elif type(value) is functools.partial and inspect.isbuiltin(
            call := value.func
        ):  # no hook sees it run
            self._sources += _sources_in(call)
        contents: Any = id(value)
        if isinstance(value, type):
            if _package(value.__module__) not in _LIBRARIES:
                own = {k: x for k, x in vars(value).items() if not k.startswith(("__", "_abc_"))}
                contents = own, value.__bases__
        elif isinstance(value, FunctionType):
            if _package(value.__module__) not in _LIBRARIES:
                contents = contents, value.__defaults__, value.__kwdefaults__, vars(value)
        elif isinstance(value, np.ndarray):  # the bytes of a traced array are its nodes' addresses
            contents = (
                value.tolist() if value.dtype == object and not is_ours(type(value)) else value.tobytes()
            )
        elif _cached_names(type(value)) and not is_ours(type(value)):
            contents = _attributes(value)
        elif not (isinstance(value, ModuleType) or is_ours(type(value))):
            with contextlib.suppress(Exception):  # a lock, a file, a socket
                contents = [list(x) if isinstance(x, Iterator) else x for x in value.__reduce_ex__(4)[1:]]
        return object, (), (contents,)
