"""Running the methods of a controller that a user wrote, and saying what is wrong with them."""

import inspect
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from armwright.errors import InputError
from armwright.trace import Expr, is_tracing
from armwright.trace.arrays import call_with_numpy
from armwright.trace.graph import NOT_INDEXABLE
from armwright.trace.lookups import is_refused_index
from armwright.trace.purity import SideEffectError, call_watched
from armwright.trace.trees import Structure, flatten, scalars_of, unflatten
from armwright.values import Array

_WAY_OUT = "or set `traced = False` in the class to run it as plain Python"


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
                    f"{name} {error}. Keep what changes in the memory that `step` returns, where time is "
                    f"the sum of `dt`, {_WAY_OUT}."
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
