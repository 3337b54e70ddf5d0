"""NVRTC and the CUDA driver, through NVIDIA's `cuda-bindings`. Their calls return a status, then values."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from armwright.backends.cuda.source import NAME, Source
from armwright.backends.cuda.staging import USUAL_SHARED_BYTES
from armwright.errors import ArmwrightError, import_extra, missing_extra


def _checked(status: Any, *values: Any) -> Any:
    if status:
        raise ArmwrightError(f"CUDA failed with {status.name}.")
    return values[0] if values else None


def compile_source(source: str, architecture: int) -> bytes:
    """Machine code for a compute capability such as 90. It needs no GPU.

    For a card that this NVRTC does not know, it is PTX for the newest earlier one, which the driver compiles.
    """
    nvrtc = import_extra("cuda.bindings.nvrtc", "cuda", "The GPU")
    try:
        program = _checked(*nvrtc.nvrtcCreateProgram(source.encode(), b"armwright.cu", 0, [], []))
    except RuntimeError as error:
        raise ArmwrightError(missing_extra("cuda", "Compiling for the GPU")) from error
    try:
        known = _checked(*nvrtc.nvrtcGetSupportedArchs())
        if architecture < min(known):
            raise ArmwrightError(
                f"This GPU has compute capability {architecture / 10}, and the installed NVRTC needs "
                f"{min(known) / 10} or more. The extra cuda12 brings one that goes back to 5.0."
            )
        nearest = max(x for x in known if x <= architecture)
        target, kind = (
            (f"sm_{nearest}", "CUBIN") if nearest == architecture else (f"compute_{nearest}", "PTX")
        )
        options = [f"--gpu-architecture={target}".encode()]
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
            log = bytearray(_checked(*nvrtc.nvrtcGetProgramLogSize(program)))
            nvrtc.nvrtcGetProgramLog(program, log)
            raise ArmwrightError(f"NVRTC cannot compile for {target}: {log[:-1].decode()[:2000]}")
        code = bytearray(_checked(*getattr(nvrtc, f"nvrtcGet{kind}Size")(program)))
        _checked(*getattr(nvrtc, f"nvrtcGet{kind}")(program, code))
        return bytes(code)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


class Function(NamedTuple):
    """A kernel on a device, and the blocks that it needs."""

    handle: Any
    threads: int
    shared_bytes: int


@functools.cache
def device(index: int) -> Device:
    return Device(index)


class Device:
    """A GPU's primary context, which PyTorch and CuPy use too. The caller's current one is left as it was."""

    def __init__(self, index: int) -> None:
        self._api = api = import_extra("cuda.bindings.driver", "cuda", "The GPU")
        try:
            _checked(*api.cuInit(0))
        except (RuntimeError, ArmwrightError) as error:
            raise ArmwrightError(
                f"No NVIDIA GPU with a working driver was found: {str(error).splitlines()[0]}"
            ) from error
        if index >= (count := _checked(*api.cuDeviceGetCount())):
            raise ArmwrightError(f"There is no GPU {index}: this machine has {count}, numbered from 0.")
        handle, attribute = _checked(*api.cuDeviceGet(index)), api.CUdevice_attribute
        major, minor, self.most_shared_bytes = (
            _checked(*api.cuDeviceGetAttribute(part, handle))
            for part in (
                attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                attribute.CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
            )
        )
        self.architecture: int = 10 * major + minor
        self._context = _checked(*api.cuDevicePrimaryCtxRetain(handle))
        self._address = int(self._context)

    def _call(self, function: Any, *arguments: Any) -> Any:
        _checked(*self._api.cuCtxPushCurrent(self._context))
        try:
            return _checked(*function(*arguments))
        finally:
            self._api.cuCtxPopCurrent()

    def load(self, source: Source) -> Function:
        """The kernel in it. It is never unloaded, as a stream or a captured graph may still hold it."""
        api = self._api
        module = self._call(api.cuModuleLoadData, compile_source(source.text, self.architecture))
        handle = self._call(api.cuModuleGetFunction, module, NAME.encode())
        if source.shared_bytes > USUAL_SHARED_BYTES:
            limit = api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            self._call(api.cuFuncSetAttribute, handle, limit, source.shared_bytes)
        return Function(handle, source.threads, source.shared_bytes)

    def launch(self, function: Function, states: int, parameters: int, stream: int) -> None:
        """`parameters` is the address of a pointer to each one. They are copied before this returns."""
        api, (handle, threads, shared_bytes) = self._api, function
        arguments = handle, -(-states // threads), 1, 1, threads, 1, 1, shared_bytes, stream, parameters, 0
        if int(api.cuCtxGetCurrent()[1] or 0) != self._address:
            self._call(api.cuLaunchKernel, *arguments)
        elif status := api.cuLaunchKernel(*arguments)[0]:
            _checked(status)

    @contextlib.contextmanager
    def memory(self, size: int) -> Iterator[int]:
        pointer = self._call(self._api.cuMemAlloc, max(size, 1))
        try:
            yield int(pointer)
        finally:
            self._call(self._api.cuMemFree, pointer)

    def upload(self, pointer: int, array: Any) -> None:
        """Like `download`, it keeps its order with the launches on stream 0."""
        if array.size:
            self._call(self._api.cuMemcpyHtoD, pointer, array.ctypes.data, array.nbytes)

    def download(self, pointer: int, array: Any) -> None:
        if array.size:
            self._call(self._api.cuMemcpyDtoH, array.ctypes.data, pointer, array.nbytes)
