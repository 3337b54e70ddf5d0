"""The arguments of one call of compiled code, checked against those that it declares."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from armwright.backends.llvm.elementary import LARGEST_ANGLE
from armwright.errors import InputError
from armwright.trace import Argument
from armwright.values import Array, as_numbers, batch_axes, common_batch, in_row, require_finite

# Raises the error for a state whose arguments are finite and whose result is not, if it knows the cause.
# It gets the context, that state's arguments by name, and the words that say which row of the batch it is.
Explain = Callable[[Any, dict[str, Array], str], None]


class Given(NamedTuple):
    arguments: Sequence[Argument]
    arrays: list[Array]
    shapes: list[tuple[int, ...]]  # of one state of each
    batch: tuple[int, ...]

    @staticmethod
    def of(arguments: Sequence[Argument], values: Sequence[Any]) -> Given:
        arrays = [_as_given(a, value) for a, value in zip(arguments, values, strict=True)]
        shapes = list(map(_state_shape, arguments, arrays))
        named = zip(arguments, arrays, shapes, strict=True)
        batch = common_batch({a.name: batch_axes(a.name, x, shape) for a, x, shape in named})
        return Given(arguments, arrays, shapes, batch)

    def fail(self, index: int, explain: Explain | None, context: Any) -> NoReturn:
        """Say why the state of this flat index has something that is not finite."""
        row, state = np.unravel_index(index, self.batch), {}
        for argument, array, shape in zip(self.arguments, self.arrays, self.shapes, strict=True):
            if argument.float32:
                continue
            own_batch = array.shape[: array.ndim - len(shape)]
            own_row = tuple(
                min(int(i), n - 1) for i, n in zip(row[len(row) - len(own_batch) :], own_batch, strict=True)
            )
            state[argument.name] = np.asarray(array[own_row], dtype=float)
            require_finite(argument.name, state[argument.name], own_row)
        for name, value in state.items():
            if (largest := np.abs(value).max(initial=0.0)) > LARGEST_ANGLE:
                raise InputError(
                    f"{name} holds {largest:g}{in_row(row)}, too large for the result to be finite."
                )
        if explain:
            explain(context, state, in_row(row))
        raise InputError(f"The result is not finite for these values of {', '.join(state)}{in_row(row)}.")


def _as_given(argument: Argument, value: Any) -> Array:
    array = as_numbers(argument.name, value)
    if argument.float32 and array.ndim != 2:
        raise InputError(f"{argument.name} must be one table for all states, not of shape {array.shape}.")
    return np.require(array, np.float32, ["C", "A"]) if argument.float32 else array


def _state_shape(argument: Argument, array: Array) -> tuple[int, ...]:
    if not argument.table:
        return argument.shape
    rows = array.shape[-1 - len(argument.shape)] if array.ndim > len(argument.shape) else 0
    if rows == 0:
        raise InputError(f"{argument.name} must have at least one row of shape {argument.shape}.")
    return (rows, *argument.shape)
