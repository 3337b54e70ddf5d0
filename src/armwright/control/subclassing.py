"""Running a user's controller class: with NumPy, the gains in effect, clear errors, and no stale code."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import traceback
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from armwright.backends.kernel import Recipe
from armwright.control.setpoint import Setpoint, as_reference
from armwright.errors import InputError
from armwright.trace import Expr, is_tracing
from armwright.trace.arrays import call_from_numpy, call_with_numpy, in_numpy_code
from armwright.trace.graph import NOT_INDEXABLE
from armwright.trace.lookups import is_refused_index
from armwright.trace.outline import start_outline
from armwright.trace.program import digest
from armwright.trace.purity import SideEffectError, call_watched, is_ours
from armwright.trace.trees import Structure, flatten, from_scalars, scalars_of, shaped, unflatten
from armwright.values import Array, set_fields

if TYPE_CHECKING:
    from armwright.control.controller import Controller

_USER_METHODS = {"step", "initial_memory", "signals"}
_WAY_OUT = "or set `traced = False` in the class to run it as plain Python"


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
        law = law.with_raw_gains({path: shaped(free, shape) for path, shape in law.gain_shapes.items()})
        q, qd, *reference = shaped(free, (5, law.robot.dof))
        state = law.state_at(q, qd, shaped(free, (6,)))
        first = law.initial_memory(state)
        memory = from_scalars(flatten(first)[1], free)
        ahead = as_reference(shaped(free, (len(law.preview), 3, law.robot.dof)))
        ref = Setpoint(*reference, t=next(free), ahead=ahead, wrench=shaped(free, (6 * law.exerts_wrench,)))
        stepped = law.command(memory, state, ref, next(free))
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


def call_method(method: Callable[..., Any], law: Any, *arguments: Any) -> Any:
    """`method(law, *arguments)`, which may use NumPy on traced values, and may overwrite its arguments."""
    if not is_tracing():
        leaves, structure = flatten(arguments)
        copies = [x.copy() if isinstance(x, np.ndarray) else x for x in leaves]
        return method(law, *unflatten(structure, copies))
    name = f"{type(law).__name__}.{method.__name__}"

    def watched(law: Any, *arguments: Any) -> Any:
        try:
            return call_watched(method, law, *arguments, owner=law)
        except (TypeError, ValueError, IndexError, AttributeError) as error:
            if _WAY_OUT in str(error):  # from a controller inside this one
                raise
            if isinstance(error, SideEffectError):
                raise SideEffectError(
                    f"{name} {error}. Keep what changes in the memory that `step` returns, read the "
                    f"time as `ref.t`, {_WAY_OUT}."
                ) from None
            raise InputError(_explain(name, method, error)) from error

    return call_with_numpy(watched, law, *arguments)


def checked_result(name: str, result: Any, memory: Any, dof: int) -> tuple[Array, Any]:
    """The torques and the memory that `step` returned, once they are known to have the right form."""
    if not isinstance(result, tuple) or len(result) != 2:
        raise InputError(f"{name}.step must return a pair: `return tau, memory`.")
    scalars, tau = scalars_of(flatten(result[0])[0]), np.asarray(result[0], dtype=object)
    if tau.shape != (dof,) or len(scalars) != dof:
        found = f"an array of shape {tau.shape}" if scalars else type(result[0]).__name__
        raise InputError(f"{name}.step must return {dof} torques, one for each joint, not {found}.")
    before, after = flatten(memory)[1], flatten(result[1])[1]
    if before != after:
        raise InputError(
            f"{name}.step was given the memory {_describe(before)} and returned {_describe(after)}. The "
            "memory must keep the form that `initial_memory` gives it."
        )
    return tau if any(isinstance(x, Expr) for x in scalars) else tau.astype(float), result[1]


def _explain(name: str, method: Callable[..., Any], error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    frame = [frames[0], *(f for f in frames if f.filename == inspect.unwrap(method).__code__.co_filename)][-1]
    cause = f"{str(error).rstrip('.')}. Correct that"
    if "A traced value is not known" in f"{error} {error.__cause__}":
        cause = (
            "its values are not known until it runs, so they cannot decide an `if`, go into `math` or be "
            "stored in an array of floats. Use np.where, np.sin and np.zeros_like(state.q)"
        )
    elif is_refused_index(error):
        cause = NOT_INDEXABLE[0].lower() + NOT_INDEXABLE[1:]
    line = f" (`{frame.line}`)" if frame.line else ""
    return f"{name} cannot be compiled at line {frame.lineno}{line}: {cause}, {_WAY_OUT}."


def _describe(structure: Structure) -> str:
    kind, static, children = structure
    if kind == "leaf":
        return f"array{static}" if static else "number"
    if kind == "static":
        return repr(static)
    keys = [f"{key}: " for key in static] if isinstance(static, tuple) else [""] * len(children)
    parts = (key + _describe(child) for key, child in zip(keys, children, strict=False))
    return f"{kind.__name__}({', '.join(parts)})"
