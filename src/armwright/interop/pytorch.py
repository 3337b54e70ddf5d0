"""Compiled calls on PyTorch tensors. A call is one node of autograd, and its backward is one more kernel."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import itertools
import operator
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

from armwright.backends import Compiled
from armwright.backends.methods import native_methods
from armwright.backends.operation import Operation
from armwright.errors import InputError
from armwright.interop.device import Library, kernel_on, layouts_of, run_on_device
from armwright.trace import is_tracing
from armwright.values import as_numbers

Owner = TypeVar("Owner")
_PLAIN = {Tensor, torch.nn.Parameter}
_FORM, _REQUIRES_GRAD = operator.attrgetter("shape", "dtype", "device"), operator.attrgetter("requires_grad")
_MOST_REMEMBERED = 64  # forms of the arguments of one function
_recorded: dict[str, Operation] = {}  # those that a graph names


def call(compiled: Compiled, values: Sequence[Any]) -> Any:
    """`compiled(*values)`, in the dtype that the tensors among them promote to and on their device."""
    return (_shielded_call if "torch._dynamo" in sys.modules else _call)(compiled, values)


def _call(compiled: Compiled, values: Sequence[Any]) -> Any:
    operation = Operation.of(compiled)
    if (result := _relaunch(operation, values)) is not None:
        return result
    result = operation.tree(_apply(operation, True, _alike(operation, values)))
    if _PLAIN.issuperset(map(type, values)) and _on_gpu(values[0]) and not _is_watched(values):
        _remember(operation, values)
        compiled.relaunch = functools.partial(_relaunch_from_method, operation)
    return result


def _form(tensors: Sequence[Tensor]) -> Hashable:
    """All that a remembered launch takes for granted."""
    return *map(_FORM, tensors), *map(Tensor.is_contiguous, tensors), *map(Tensor.is_neg, tensors)


def _is_watched(tensors: Sequence[Tensor]) -> bool:
    """By autograd, or by anything that transforms or records calls."""
    return _is_differentiated(tensors) or _is_recording() or is_tracing()


def _remember(operation: Operation, tensors: Sequence[Tensor]) -> None:
    """Notes what a call on such tensors comes to, if the kernel reads them just as they are."""
    first = tensors[0]
    batch, count, layouts = layouts_of(operation, *[x.shape for x in tensors])
    if first.dtype not in (torch.float32, torch.float64) or any(spread for _, spread in layouts):
        return
    if all(x.dtype is first.dtype and x.is_contiguous() and not x.is_neg() for x in tensors):
        if len(operation.launches) >= _MOST_REMEMBERED:
            operation.launches.clear()
        kernel = kernel_on(operation, LIBRARY.place(first)[0], first.itemsize)
        slots = [n for varies, _ in layouts for n in (0, varies, 0)] + [0, 1, 0] * len(operation.results)
        forms = [(batch + shape, boolean) for shape, boolean in operation.results]
        operation.launches[_form(tensors)] = kernel, count, slots, forms


def _relaunch(operation: Operation, tensors: Sequence[Any]) -> Any:
    """The result of a call that differs from a remembered one only in its addresses and stream, or None."""
    if not (operation.launches and _PLAIN.issuperset(map(type, tensors))) or _is_watched(tensors):
        return None
    if (known := operation.launches.get(_form(tensors))) is None:
        return None
    kernel, count, slots, forms = known
    first, slots = tensors[0], slots.copy()
    results = [_empty(first, shape, boolean) for shape, boolean in forms]
    slots[::3] = addresses = [*map(Tensor.data_ptr, (*tensors, *results))]
    if not all(addresses):  # see `_stored`
        return None
    kernel.launch(count, slots, LIBRARY.place(first)[1])
    return operation.tree(results)


def _relaunch_from_method(operation: Operation, tensors: Sequence[Any]) -> Any:
    return (_shielded_relaunch if "torch._dynamo" in sys.modules else _relaunch)(operation, tensors)


# Dynamo must not trace our NumPy code. This form of `torch.compiler.disable` does not import it.
_shield: Callable[[Any], Callable[..., Any]] = torch._disable_dynamo  # type: ignore[attr-defined]  # noqa: SLF001
_shielded_call, _shielded_relaunch = _shield(_call), _shield(_relaunch)


def allow_in_graph(robot: Owner) -> Owner:
    """Lets `torch.compile` put this robot's methods in its graphs, without a break. Returns the robot."""
    for name, method in native_methods(type(robot)).items():
        if not dataclasses.is_dataclass(inspect.signature(method).return_annotation):
            torch.compiler.allow_in_graph(getattr(robot, name))
    return robot


def _alike(operation: Operation, values: Sequence[Any]) -> Sequence[Tensor]:
    """All as tensors of one floating dtype on one device."""
    given = [x for x in values if isinstance(x, Tensor)]
    dtype, device = given[0].dtype, given[0].device
    alike = [x for x in given if x.dtype is dtype and x.device == device]
    if len(alike) == len(values) and dtype.is_floating_point:
        return alike
    named = [(a.name, x) for a, x in zip(operation.arguments, values, strict=True) if isinstance(x, Tensor)]
    for name, x in named:
        if x.is_complex() or x.dtype is torch.bool:
            raise InputError(f"{name} must hold real numbers, not {x.dtype}.")
        if x.device != device:
            raise InputError(
                f"{named[0][0]} is on {device} and {name} on {x.device}. Move them to one device."
            )
        dtype = torch.promote_types(dtype, x.dtype)
    dtype = dtype if dtype.is_floating_point else torch.get_default_dtype()
    return [
        x.to(dtype) if isinstance(x, Tensor) else _from_host(a.name, x, dtype, device)
        for a, x in zip(operation.arguments, values, strict=True)
    ]


def _from_host(name: str, value: Any, dtype: torch.dtype, device: torch.device) -> Tensor:
    if type(value) is float:  # with no transfer, so that a CUDA graph can capture it
        return torch.full((), value, dtype=dtype, device=device)
    host = torch.tensor(as_numbers(name, value).astype(float), dtype=dtype, device="cpu")
    return host.to(device, non_blocking=device.type == "cuda")  # CUDA has read `host` before it returns


def _apply(operation: Operation, raises: bool, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    # PyTorch has no public test for its old vmap, nor a quick one for an active transform or forward mode.
    if not raises and any(map(torch._C._functorch.is_legacy_batchedtensor, tensors)):  # noqa: SLF001
        raise InputError(
            "vectorize=True and is_grads_batched=True use PyTorch's old vmap, which cannot run these "
            "kernels. Use torch.func.jacrev, jacfwd or hessian, or leave the option out."
        )
    if _is_differentiated(tensors):
        return _Differentiable.apply(operation, raises, *tensors)
    return _dispatch(operation, raises, tensors)


def _is_differentiated(tensors: Sequence[Tensor]) -> bool:
    return (
        (torch.is_grad_enabled() and any(map(_REQUIRES_GRAD, tensors)))
        or torch._C._are_functorch_transforms_active()  # noqa: SLF001
        or forward_ad._current_level >= 0  # noqa: SLF001
    )


def _is_recording() -> bool:
    modes = torch._C._len_torch_dispatch_stack()  # noqa: SLF001 (it has no public form)
    return bool(modes or torch._C._is_tracing())  # noqa: SLF001 (without the public form's Python)


def _on_gpu(x: Tensor) -> bool:
    return x.is_cuda and not torch.version.hip


class _Differentiable(torch.autograd.Function):
    """Derivatives never raise for what is not finite: a gradient scaler relies on seeing it."""

    @staticmethod
    def forward(operation: Operation, raises: bool, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(_dispatch(operation, raises, [x.detach() for x in tensors]))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.operation, _, *tensors = inputs
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
        tensors, wanted = ctx.saved_tensors, ctx.needs_input_grad[2:]
        rows = iter(_apply(ctx.operation.pullback(wanted), False, [*tensors, *cotangents]))
        summed = (
            next(rows).sum_to_size(x.shape) if w else None for x, w in zip(tensors, wanted, strict=True)
        )
        return None, None, *summed

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> tuple[Tensor, ...]:
        wanted = tuple(x is not None for x in tangents[2:])
        given = [*ctx.saved_tensors, *itertools.compress(tangents[2:], wanted)]
        return tuple(_apply(ctx.operation.pushforward(wanted), False, given))

    @staticmethod
    def vmap(_: Any, axes: Sequence[int | None], operation: Operation, raises: bool, *tensors: Tensor) -> Any:
        """The mapped axis becomes the first batch axis."""
        moved = [x[None] if i is None else x.movedim(i, 0) for x, i in zip(tensors, axes[2:], strict=True)]
        ranks = [x.ndim - len(a.shape) for x, a in zip(moved, operation.arguments, strict=True)]
        operation.batch([x.new_empty(x.shape[1:], device="meta") for x in moved])  # checks the shapes
        aligned = [x[:, *[None] * (max(ranks) - rank)] for x, rank in zip(moved, ranks, strict=True)]
        results = tuple(_apply(operation, raises, aligned))
        return results, (0,) * len(results)


def _dispatch(operation: Operation, raises: bool, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    """Whatever records a graph sees a custom operator. Eager calls are spared its overhead."""
    if not _is_recording() and _PLAIN.issuperset(map(type, tensors)) and not tensors[0].is_meta:
        return _run(operation, raises, tensors)
    key = f"{id(operation)} {operation.results}"  # Inductor's disk cache must see the results' shapes
    _recorded[key] = operation
    return _operator(key, raises, list(tensors))


@torch.library.custom_op("armwright::call", mutates_args=())
def _operator(key: str, raises: bool, tensors: list[Tensor]) -> list[Tensor]:
    return _run(_recorded[key], raises, tensors)


@_operator.register_fake
def _result_shapes(key: str, raises: bool, tensors: list[Tensor]) -> list[Tensor]:
    operation = _recorded[key]
    pairs = list(zip(operation.arguments, tensors, strict=True))
    if any(x.shape[max(0, x.ndim - len(a.shape)) :] != a.shape for a, x in pairs):
        operation.batch(tensors)  # raises; otherwise it would pin sizes that are symbolic
    batch = torch.broadcast_shapes(*(x.shape[: x.ndim - len(a.shape)] for a, x in pairs))
    return [_empty(tensors[0], (*batch, *shape), boolean) for shape, boolean in operation.results]


def _run(operation: Operation, raises: bool, tensors: Sequence[Tensor]) -> list[Tensor]:
    first = tensors[0]
    if _on_gpu(first):
        if first.element_size() >= 4:
            return run_on_device(operation, LIBRARY, tensors)
        results = run_on_device(operation, LIBRARY, [x.float() for x in tensors])
    else:
        arrays = [x.cpu().double().numpy(force=True) for x in tensors]
        results = list(map(torch.from_numpy, operation.run(arrays, raises)))
    return [x.to(first.device, x.dtype if x.dtype is torch.bool else first.dtype) for x in results]


def _empty(like: Tensor, shape: tuple[int, ...], boolean: bool) -> Tensor:
    return like.new_empty(shape, dtype=torch.bool) if boolean else like.new_empty(size=shape)


def _stored(x: Tensor) -> Tensor:
    """With its values in memory, in order. Autograd's zeros may have none, and a negation may be lazy."""
    return x.resolve_neg().contiguous() if x.data_ptr() else x.new_zeros(x.shape)


def _place(x: Tensor) -> tuple[int, int]:
    """The public `torch.cuda.current_stream` builds a Python object on each call."""
    index = x.get_device()
    return index, torch._C._cuda_getCurrentRawStream(index)  # noqa: SLF001


LIBRARY = Library(_place, Tensor.data_ptr, _stored, torch.broadcast_to, _empty)
