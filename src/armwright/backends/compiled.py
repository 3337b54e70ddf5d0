"""A Python function over one state, made callable on users' arrays at native speed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn

import numpy as np

from armwright.backends import batch as batches
from armwright.backends.kernel import Kernel, shared_kernel
from armwright.backends.llvm.elementary import LARGEST_ANGLE
from armwright.backends.llvm.jit import compile_lock, current_target
from armwright.backends.plan import Plan
from armwright.backends.shortcut import Shortcut
from armwright.errors import InputError
from armwright.foreign import handler
from armwright.trace import Argument, is_tracing
from armwright.trace.arrays import call_from_numpy
from armwright.trace.loops import Rows
from armwright.trace.trees import flatten, unflatten
from armwright.values import (
    Array,
    allocate,
    as_numbers,
    batch_axes,
    common_batch,
    in_row,
    require_finite,
)

# Raises the error for a state whose arguments are finite and whose result is not, if it knows the cause.
# It gets that state's arguments by name, and the words that say which row of the batch it is.
Explain = Callable[[dict[str, Array], str], None]


class Compiled:
    """`function(context, *arguments, **options)`, with the arguments checked and broadcast.

    The context is a tree. Its floats, arrays and `Rows` are hidden inputs of the code, so contexts that
    differ only in those share it. The rest of it, and the options, are fixed in the code and must hash.
    The function returns a tree, and each of its leaves gains the batch axes. A NaN in one is an error.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        context: Any,
        arguments: Sequence[Argument],
        *,
        explain: Explain | None = None,
        single: Callable[..., Any] | None = None,
        **options: Hashable,
    ) -> None:
        """`single` stands in for `function` in calls without batch axes, and may use lanes."""
        self._functions = {True: function, False: single or function}
        self.context, self._options, self._explain = context, options, explain
        self.arguments = tuple(arguments)
        self.plan: Plan | None = None
        self.operation: Any = None  # see `backends.operation`
        self._kernels: dict[bool, Kernel] = {}

    def __call__(self, *values: Any, out: Sequence[Array | None] = ()) -> Any:
        """`out` may give the float64 array to fill for each of the first leaves of the result."""
        if is_tracing():
            traced = [np.asarray(v) if isinstance(v, list | tuple) else v for v in values]
            return call_from_numpy(
                functools.partial(self._functions[True], self.context, **self._options), *traced
            )

        if foreign := handler(values):
            return foreign(self, values)

        arrays, shapes, batch = self._checked(values)
        kernel = self._kernels.get(bool(batch)) or self._compile(bool(batch))
        if self.plan and not batch and not out:
            result = self._strict(*[array.astype(float, order="C") for array in arrays])
            if result is not None:
                return result
        return self._run(kernel, arrays, shapes, batch, out)

    def _checked(self, values: Sequence[Any]) -> tuple[list[Array], list[tuple[int, ...]], tuple[int, ...]]:
        """The arguments as arrays, the shape of one state of each, and the batch axes."""
        arrays = [as_numbers(a.name, value) for a, value in zip(self.arguments, values, strict=True)]
        shapes = [self._state_shape(a, array) for a, array in zip(self.arguments, arrays, strict=True)]
        named = zip(self.arguments, arrays, shapes, strict=True)
        return arrays, shapes, common_batch({a.name: batch_axes(a.name, x, shape) for a, x, shape in named})

    @property
    def key(self) -> tuple[Any, ...]:
        """What decides a batch's program: function, options, structure, arguments, and how many are own."""
        _, hidden, structure = self._bound
        options = tuple(self._options.items())
        return self._functions[True], options, structure, self.arguments + hidden, len(self.arguments)

    @property
    def hidden(self) -> list[Array]:
        """The values of the program's arguments that come from the context."""
        return self._bound[0]

    @functools.cached_property
    def fast(self) -> Callable[..., Any]:
        """The same call, with no Python in between when it can be so."""
        return self._shortcuts[0].function

    @functools.cached_property
    def _shortcuts(self) -> tuple[Shortcut, Shortcut]:
        """With this object as the fallback, and with one that just gives None."""
        return Shortcut(self, len(self.arguments)), Shortcut(lambda *_: None, len(self.arguments))

    @functools.cached_property
    def _bound(self) -> tuple[list[Array], tuple[Argument, ...], Any]:
        """The context's leaves, their places among the kernel's arguments, and its structure."""
        leaves, structure = flatten(self.context, static_integers=True)
        arrays = [
            np.array(leaf.array if isinstance(leaf, Rows) else leaf, float, order="C") for leaf in leaves
        ]
        arguments = tuple(
            Argument("context", np.shape(leaf), table=isinstance(leaf, Rows), shared=True) for leaf in leaves
        )
        return arrays, arguments, structure

    def _compile(self, batch: bool) -> Kernel:
        with compile_lock:
            arrays = self.hidden
            kernel = shared_kernel(self._functions[batch], *self.key[1:], current_target(), batch)
            if self.plan is None and Plan.is_possible(self.arguments, arrays, kernel):
                plan = Plan(self.arguments, arrays, kernel)
                for shortcut in self._shortcuts:
                    shortcut.add(plan)
                self._strict, self.plan = self._shortcuts[1].function, plan
            if self.plan:
                self.plan.use(kernel)
            self._kernels[batch] = kernel
        return kernel

    @staticmethod
    def _state_shape(argument: Argument, array: Array) -> tuple[int, ...]:
        if not argument.table:
            return argument.shape
        rows = array.shape[-1 - len(argument.shape)] if array.ndim > len(argument.shape) else 0
        if rows == 0:
            raise InputError(f"{argument.name} must have at least one row of shape {argument.shape}.")
        return (rows, *argument.shape)

    def _run(
        self,
        kernel: Kernel,
        arrays: list[Array],
        shapes: list[tuple[int, ...]],
        batch: tuple[int, ...],
        out: Sequence[Array | None],
    ) -> Any:
        inputs = [(array, len(shape)) for array, shape in zip(arrays, shapes, strict=True)]
        inputs += [(array, array.ndim) for array in self._bound[0]]
        outputs = []
        for i, (shape, scalar, table) in enumerate(kernel.results):
            if table is not None:
                source, ndim = inputs[table]
                shape = (source.shape[-ndim], *shape)
            result = out[i] if i < len(out) else None
            if result is None:
                result = allocate(batch + shape, scalar, zeroed=table is not None)
            elif result.shape != batch + shape or result.dtype != scalar or not result.flags.writeable:
                raise ValueError(
                    f"out[{i}] must be a writeable {scalar.__name__} array of shape {batch + shape}."
                )
            outputs.append((result, len(shape)))

        steps = max([shape[0] for a, shape in zip(self.arguments, shapes, strict=True) if a.table], default=1)
        failed = batches.run(kernel, inputs + outputs, len(outputs), batch, steps)
        if failed is not None:
            self._fail(arrays, shapes, batch, np.unravel_index(failed, batch))
        return unflatten(
            kernel.structure, [result if result.ndim else result.item() for result, _ in outputs]
        )

    def _fail(
        self, arrays: list[Array], shapes: list[tuple[int, ...]], batch: tuple[int, ...], row: tuple[Any, ...]
    ) -> NoReturn:
        state = {}
        for argument, array, shape in zip(self.arguments, arrays, shapes, strict=True):
            own_batch = array.shape[: array.ndim - len(shape)]
            own_row = tuple(
                min(i, n - 1) for i, n in zip(row[len(row) - len(own_batch) :], own_batch, strict=True)
            )
            state[argument.name] = np.asarray(array[own_row], dtype=float)
            require_finite(argument.name, state[argument.name], own_row)
        for name, value in state.items():
            if (largest := np.abs(value).max(initial=0.0)) > LARGEST_ANGLE:
                raise InputError(
                    f"{name} holds {largest:g}{in_row(row)}, too large for the result to be finite."
                )
        if self._explain:
            self._explain(state, in_row(row))
        raise InputError(f"The result is not finite for these values of {', '.join(state)}{in_row(row)}.")
