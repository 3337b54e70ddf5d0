"""Methods that become built-in functions, which saves the tens of nanoseconds of a Python frame."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Concatenate, NamedTuple, ParamSpec, Protocol, TypeVar, cast, overload

from armwright.backends.compiled import Compiled
from armwright.backends.shortcut import Shortcut, builtin_doc, split_options
from armwright.errors import CallError

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned", covariant=True)
_NO_OPTIONS: tuple[Hashable, ...] = ()


class TorchTensor(Protocol):
    def backward(self) -> Any: ...


class JaxArray(Protocol):
    def block_until_ready(self) -> Any: ...


class BoundNative(Protocol[Parameters, Returned]):
    """For type checkers: a method gives another library's arrays if it gets them, and else NumPy's."""

    @overload
    def __call__(self, first: TorchTensor | JaxArray, /, *args: Any, **keywords: Any) -> Any: ...
    @overload
    def __call__(self, *args: Parameters.args, **keywords: Parameters.kwargs) -> Returned: ...


class Call(NamedTuple):
    """A call of compiled code that is yet to be made."""

    compiled: Compiled
    arrays: tuple[Any, ...]


def native(method: Callable[Concatenate[Any, Parameters], Returned]) -> BoundNative[Parameters, Returned]:
    """Decorates a method of an immutable object that returns a `Call`; callers get that call's result.

    When every argument but strings and None went into the call unchanged and in order, a dict as its values,
    later calls with those strings and dict keys skip the method and go straight to the kernel.
    The first may be an earlier result, if that is a frozen dataclass with slots, and go in as its fields.
    """
    return cast(Any, _NativeMethod(cast(Any, method)))


def native_methods(owner: type) -> dict[str, Callable[..., Any]]:
    return dict(inspect.getmembers(owner, lambda member: isinstance(member, _NativeMethod)))


class _NativeMethod:
    def __init__(self, method: Callable[..., Call]) -> None:
        self._method = method
        functools.update_wrapper(self, method)

    def __call__(self, instance: Any, /, *args: Any, **keywords: Any) -> Any:
        compiled, arrays = self._prepare(instance, args, keywords)
        return compiled(*arrays)

    def _prepare(self, instance: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Call:
        try:
            return self._method(instance, *args, **keywords)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next:  # from inside it
                raise
            usage = self._signature[2].partition("\n")[0]
            raise CallError(f"These arguments do not fit {usage}. Those after * need their names.") from error

    @functools.cached_property
    def _signature(self) -> tuple[int, str, str]:
        parameters = inspect.signature(self._method).parameters.values()
        required = sum(p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters) - 1
        return required, self._method.__name__, builtin_doc(self._method)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        required, name, _ = self._signature
        relaunches: dict[Hashable, Callable[[Sequence[Any]], Any]] = {}  # by options and keywords

        def fallback(*args: Any, **keywords: Any) -> Any:
            options, given = _NO_OPTIONS, args
            if keywords or len(args) > required:
                options, optional = split_options((*args[required:], *keywords.values()))
                given = (*args[:required], *optional)
            if (relaunch := relaunches.get((options, *keywords))) and (result := relaunch(given)) is not None:
                return result
            compiled, arrays = self._prepare(instance, args, keywords)
            result = compiled(*arrays)
            if args and type(args[0]) is type(result) and dataclasses.is_dataclass(result):
                given = (*(getattr(args[0], field.name) for field in dataclasses.fields(result)), *given[1:])
            if (
                (compiled.plan or compiled.relaunch)
                and required <= len(args)
                and len(arrays) == len(given)
                and all(map(operator.is_, arrays, given))
            ):
                if compiled.plan:
                    shortcut.add(compiled.plan, options, tuple(keywords))
                if compiled.relaunch:
                    relaunches[options, *keywords] = compiled.relaunch
            return result

        shortcut = Shortcut(fallback, *self._signature, owner=instance)
        shortcut.function.__module__ = self._method.__module__  # torch.compile asks for it
        if getattr(type(instance), name) is self:  # not if a subclass overrides it and came here by super()
            instance.__dict__[name] = shortcut.function
        return shortcut.function
