"""A Python function over one state, made callable on users' arrays at native speed."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from armwright.backends import batch as batches
from armwright.backends.arguments import Explain, Given
from armwright.backends.kernel import Kernel, Recipe, kernel_for
from armwright.backends.llvm.jit import compile_lock, current_target
from armwright.backends.plan import CallPlan
from armwright.backends.precision import FLOAT, precision_of
from armwright.backends.shortcut import Shortcut
from armwright.errors import InputError
from armwright.foreign import handler
from armwright.trace import Argument, is_tracing
from armwright.trace.arrays import call_from_numpy
from armwright.trace.calls import Subroutine, call
from armwright.trace.purity import is_ours
from armwright.trace.trees import unflatten
from armwright.values import Array, allocate

if TYPE_CHECKING:
    from armwright.backends.cuda.gpu import Gpu
    from armwright.backends.cuda.kernel import DeviceKernel


class Compiled:
    """`function(context, *arguments, **options)`, with the arguments checked and broadcast.

    The context is a tree. Its floats, arrays and `Rows` are hidden inputs of the code, so contexts that
    differ only in those share it. The rest of it, and the options, are fixed in the code and must hash.
    The function returns a tree, and each of its leaves gains the batch axes. A NaN in one is an error.
    In a call, `out` may give the float64 array to fill for each of the first leaves.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        context: Any,
        arguments: Sequence[Argument],
        *,
        explain: Explain | None = None,
        single: Callable[..., Any] | None = None,
        device: Gpu | None = None,
        dtype: Literal["float64", "float32"] = "float64",
        seconds: float | None = None,
        optimise: bool = True,
        **options: Hashable,
    ) -> None:
        """`single` stands in for `function` in calls without batch axes on the CPU, and may use lanes.

        `dtype` is that of the arithmetic on the CPU: float32 has twice the lanes. Results are float64.
        `seconds` is a state's usual cost, by which threads are planned, where loops hide it from the graph.
        Without `optimise`, the code compiles five to ten times as fast, and runs about four times as slowly.
        """
        self.context, self.arguments = context, tuple(arguments)
        if len({argument.name for argument in self.arguments}) < len(self.arguments):
            raise InputError("Each argument of a compiled function needs a name of its own.")
        own_settings = {
            "explain": explain,
            "single": single,
            "device": device,
            "dtype": dtype,
            "seconds": seconds,
            "optimise": optimise,
        }
        self._settings: dict[str, Any] = options | own_settings
        self._options, self._explain, self._device = options, explain, device
        self._seconds, self._optimise = seconds, optimise
        self._in_float32 = precision_of(dtype) is FLOAT
        self._functions = [single or function, function]  # by whether the call is a batch
        if not is_ours(function):  # what it reads may have changed, so it must equal no cached function
            self._functions = [functools.partial(own) for own in self._functions]
        self.plan: CallPlan | None = None
        self.operation: Any = None  # see `backends.operation`
        # Set by `interop`: the result for device arrays like those of an earlier call, and None for others.
        self.relaunch: Callable[[Sequence[Any]], Any] | None = None
        self._bound: tuple[Recipe, list[Array]] | None = None
        self._kernels: dict[bool, Kernel] = {}
        self._device_kernels: dict[Gpu, DeviceKernel] = {}
        self.entry: Callable[..., Any] = self._call_from_python  # what `__call__` is

    if TYPE_CHECKING:

        def __call__(self, *values: Any, out: Sequence[Array | None] = ()) -> Any: ...

    else:  # once there is a plan, a call goes through no Python
        __call__ = property(operator.attrgetter("entry"))

    @staticmethod
    @functools.lru_cache(maxsize=256)
    def shared(function: Callable[..., Any], *arguments: Argument) -> Compiled:
        """For a function that needs no context: made once for each form of its arguments."""
        return Compiled(function, None, arguments)

    def bound(self) -> tuple[Recipe, list[Array]]:
        """The recipe of a batch's program, and the values of its hidden arguments."""
        if self._bound is None:  # no `cached_property`, whose lock would be held while a user's code runs
            self._bound = Recipe.of(self._functions[1], self.context, self.arguments, **self._options)
        return self._bound

    def compile(self, *, batch: bool = False) -> Kernel:
        """Now, and not at the first call."""
        return self._kernels.get(batch) or self._compile(batch)

    def subroutine(self, *values: Any) -> Any:
        """In the trace of a single call on the CPU: a call of this machine code, and not a copy of its graph.

        It has no context, and its results are numbers. It keeps its own precision and its own lanes.
        """
        kernel = self.compile()
        if self.bound()[1] or any(kind is bool or table is not None for _, kind, table in kernel.results):
            raise InputError("A subroutine has no context, and returns numbers and arrays of fixed shape.")
        sizes = tuple(math.prod(shape) for shape, _, _ in kernel.results)
        called = Subroutine(kernel.address, kernel.scratch_size, self.arguments, sizes)
        return call(called, kernel.structure, values)

    def on_gpu(self, gpu: Gpu) -> DeviceKernel:
        if gpu not in self._device_kernels:
            from armwright.backends.cuda.kernel import DeviceKernel

            self._device_kernels[gpu] = DeviceKernel(*self.bound(), gpu)
        return self._device_kernels[gpu]

    def __reduce__(self) -> tuple[Any, ...]:
        make = functools.partial(Compiled, **self._settings)
        return make, (self._functions[1], self.context, self.arguments)

    def _call_from_python(self, *values: Any, out: Sequence[Array | None] = ()) -> Any:
        if is_tracing():
            traced = [np.asarray(v) if isinstance(v, list | tuple) else v for v in values]
            return call_from_numpy(self._functions[1], self.context, *traced, **self._options)
        if foreign := handler(values):
            return foreign(self, values)

        given = Given.of(self.arguments, values)
        kernel: Kernel | DeviceKernel
        if self._device:
            kernel = self.on_gpu(self._device)
            results, failed = kernel.run(given, out)
        else:
            kernel = self.compile(batch=bool(given.batch))
            if self.plan and not given.batch and not out:
                result = self._or_none(
                    *[
                        x if a.float32 else x.astype(float, order="C")
                        for a, x in zip(self.arguments, given.arrays, strict=True)
                    ]
                )
                if result is not None:
                    return result
            results, failed = self._run(kernel, given, out)
        if failed is not None:
            given.fail(failed, self._explain, self.context)
        return unflatten(kernel.structure, [x if x.ndim else x.item() for x in results])

    def _compile(self, batch: bool) -> Kernel:
        recipe, hidden = self.bound()
        target = current_target().in_float32() if self._in_float32 else current_target()
        target = target if self._optimise else target.unoptimised()
        kernel = kernel_for(recipe._replace(function=self._functions[batch]), target, batch)
        with compile_lock:
            if self.plan is None and CallPlan.is_possible(self.arguments, hidden, kernel):
                plan, count = CallPlan(self.arguments, hidden, kernel), len(self.arguments)
                self._or_none = Shortcut(lambda *_: None, count, plan=plan).function
                self.entry, self.plan = Shortcut(self._call_from_python, count, plan=plan).function, plan
            if self.plan:
                self.plan.use(kernel, self._seconds or kernel.seconds_per_state)
            self._kernels[batch] = kernel
        return kernel

    def _run(
        self, kernel: Kernel, given: Given, out: Sequence[Array | None]
    ) -> tuple[list[Array], int | None]:
        """The results, and the first state with something that is not finite."""
        _, arrays, shapes, batch = given
        described = list(zip(self.arguments, arrays, shapes, strict=True))
        inputs = [(array, None if a.float32 else len(shape)) for a, array, shape in described]
        recipe, hidden = self.bound()
        inputs += [(x, None if a.float32 else x.ndim) for a, x in zip(recipe.hidden, hidden, strict=True)]
        outputs = []
        for i, (shape, scalar, table) in enumerate(kernel.results):
            if table is not None:
                source, ndim = inputs[table]
                shape = (source.shape[-(ndim or 2)], *shape)
            result = out[i] if i < len(out) else None
            if result is None:
                result = allocate(batch + shape, scalar, zeroed=table is not None)
            elif result.shape != batch + shape or result.dtype != scalar or not result.flags.writeable:
                raise ValueError(
                    f"out[{i}] must be a writeable {scalar.__name__} array of shape {batch + shape}."
                )
            outputs.append((result, len(shape)))

        steps = max([shape[0] for a, _, shape in described if a.table], default=1)
        cost = self._seconds or steps * kernel.seconds_per_state
        return [result for result, _ in outputs], batches.run(
            kernel, inputs + outputs, len(outputs), batch, cost
        )
