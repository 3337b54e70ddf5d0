"""What a user's controller class relies on: NumPy, the gains in effect, and code that is never stale."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from armwright.backends.recipe import Recipe
from armwright.control.user_code import call_method
from armwright.trace.arrays import call_from_numpy, in_numpy_code
from armwright.trace.digest import digest
from armwright.trace.outline import start_outline
from armwright.trace.purity import SideEffectError, is_ours
from armwright.trace.trees import flatten, from_scalars, shaped
from armwright.trajectory import Reference
from armwright.values import set_fields

if TYPE_CHECKING:
    from armwright.control.controller import Controller

_USER_METHODS = {"step", "initial_memory", "signals"}


def adapt_methods(kind: Any) -> None:
    """Wraps those that a new class defines, so that users' code and ours can call each other."""
    for name in _USER_METHODS & vars(kind).keys():
        method = vars(kind)[name]
        if not is_ours(kind):  # `command` does the rest for `step`, however the class came by it
            setattr(kind, name, _through(_call_with_defaults if name == "step" else call_user_code, method))
        elif name == "step":
            kind.step = _through(functools.partial(_call_built_in, kind), method)


def call_user_code(method: Callable[..., Any], law: Controller, /, *arguments: Any, **keywords: Any) -> Any:
    """`call_method`, on the law with its defaults in its fields."""
    if keywords:
        method = functools.wraps(method)(functools.partial(method, **keywords))
    return _call_with_defaults(functools.partial(call_method, method), law, *arguments)


def behaviour(kind: type[Controller], names: tuple[str, ...], values: tuple[Any, ...]) -> Hashable:
    """A key that changes if the results of the law with these attributes would: an outline of its graph."""

    def run(values: tuple[Any, ...]) -> Any:
        law, free = kind.tree_unflatten((kind, names), values), start_outline()
        law = law.with_raw_gains({path: shaped(free, np.shape(x)[-1:]) for path, x in law.gains.items()})
        q, qd, *reference = shaped(free, (5, law.robot.dof))
        state = law.state_at(q, qd, shaped(free, (6,)))
        first = law.initial_memory(state)
        memory = from_scalars(flatten(first)[1], free)
        stepped = law.command(memory, state, Reference(*reference), next(free))
        return first, stepped, law.signals(memory), law.sensed_frame, law.adds_gravity

    try:
        program = Recipe.of(run, values, ())[0].program()
        return digest(program), program.structure
    except SideEffectError:
        raise
    except Exception:  # the real trace says why, if it fails too; this key matches no cached one
        return object()


def _through(call: Callable[..., Any], method: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(method)(lambda *arguments, **keywords: call(method, *arguments, **keywords))


def _call_with_defaults(
    method: Callable[..., Any], law: Controller, /, *arguments: Any, **keywords: Any
) -> Any:
    """On a copy whose fields hold the defaults, so that in a subclass of PID `self.kp` is never None."""
    if not law.resolved.defaults:
        return method(law, *arguments, **keywords)
    filled = law.with_raw_gains(law.resolved.defaults)
    before = dict(vars(filled))
    result = method(filled, *arguments, **keywords)
    # A law that runs as plain Python may keep state in its attributes.
    set_fields(
        law, {name: x for name, x in vars(filled).items() if name not in before or x is not before[name]}
    )
    return result


def _call_built_in(
    kind: type, step: Callable[..., Any], law: Controller, /, *arguments: Any, **keywords: Any
) -> Any:
    """From a user's traced code, it runs on plain arrays and is one node of the outline, which is quicker."""
    if keywords or not in_numpy_code() or _overrides_helpers(law, kind):
        return step(law, *arguments, **keywords)
    base = next(base for base in type(law).__mro__ if is_ours(base))
    names = tuple(field.name for field in dataclasses.fields(base))
    built_in = law.tree_unflatten((base, names), tuple(getattr(law, name) for name in names))
    return call_from_numpy(step, built_in, *arguments)


def _overrides_helpers(law: Controller, kind: type) -> bool:
    """Whether a user's class replaces something that the built-in `step` of `kind` might call."""
    added = {name for base in type(law).__mro__ if not is_ours(base) for name in vars(base)}
    others = added - _USER_METHODS - vars(law).keys()
    return any(hasattr(kind, name) and not name.startswith(("__", "_abc")) for name in others)
