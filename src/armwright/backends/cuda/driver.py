"""NVRTC and the CUDA driver, through NVIDIA's `cuda-bindings`. Their calls return a status, then values."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from armwright.backends.cuda.source import BLOCK, NAME
from armwright.errors import ArmwrightError, import_extra, missing_extra


def _checked(status: Any, *values: Any) -> Any:
    if status:
        raise ArmwrightError(f"CUDA failed with {status.name}.")
    return values[0] if values else None


def compile_source(source: str, architecture: int) -> bytes:
    """Machine code for a compute capability such as 90. It needs no GPU."""
    nvrtc = import_extra("cuda.bindings.nvrtc", "cuda", "The GPU")
    try:
        program = _checked(*nvrtc.nvrtcCreateProgram(source.encode(), b"armwright.cu", 0, [], []))
    except RuntimeError as error:
        raise ArmwrightError(missing_extra("cuda", "Compiling for the GPU")) from error
    try:
        options = [f"--gpu-architecture=sm_{architecture}".encode()]
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
            log = bytearray(_checked(*nvrtc.nvrtcGetProgramLogSize(program)))
            nvrtc.nvrtcGetProgramLog(program, log)
            raise ArmwrightError(f"NVRTC cannot compile for sm_{architecture}: {log[:-1].decode()[:2000]}")
        code = bytearray(_checked(*nvrtc.nvrtcGetCUBINSize(program)))
        _checked(*nvrtc.nvrtcGetCUBIN(program, code))
        return bytes(code)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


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
        major, minor = (
            _checked(*api.cuDeviceGetAttribute(part, handle))
            for part in (
                attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        self.architecture: int = 10 * major + minor
        self._context = _checked(*api.cuDevicePrimaryCtxRetain(handle))

    def _call(self, function: Any, *arguments: Any) -> Any:
        _checked(*self._api.cuCtxPushCurrent(self._context))
        try:
            return _checked(*function(*arguments))
        finally:
            self._api.cuCtxPopCurrent()

    def load(self, source: str) -> Any:
        """The kernel in it. It is never unloaded, as a stream or a captured graph may still hold it."""
        module = self._call(self._api.cuModuleLoadData, compile_source(source, self.architecture))
        return self._call(self._api.cuModuleGetFunction, module, NAME.encode())

    def launch(self, function: Any, threads: int, parameters: int, stream: int) -> None:
        """`parameters` is the address of a pointer to each one. They are copied before this returns."""
        grid = -(-threads // BLOCK)
        self._call(self._api.cuLaunchKernel, function, grid, 1, 1, BLOCK, 1, 1, 0, stream, parameters, 0)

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
