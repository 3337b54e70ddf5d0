"""The GPU if there is one, and otherwise an emulation of it, which checks numbers and calls but not speed.

In the emulation the kernel's own source is compiled for the CPU, and its threads run one after another.
"""

import ctypes
import functools
import hashlib
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from c_support import run

import armwright as aw
from armwright.backends.cuda import driver

HAS_GPU = shutil.which("nvidia-smi") is not None
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="there is no NVIDIA GPU")
needs_emulation = pytest.mark.skipif(HAS_GPU, reason="the real driver is loaded")

_BEFORE = """\
#include <math.h>
#include <string.h>
#undef NAN
#undef INFINITY
#define __global__
#define __device__ static
#define __forceinline__ inline
#define __launch_bounds__(threads)
template <class To, class From> To bits(From x) { To y; memcpy(&y, &x, 4); return y; }
#define __int_as_float bits<float, int>
#define __uint_as_float bits<float, unsigned>
#define __float_as_uint bits<unsigned, float>
static struct { unsigned x; } blockIdx, threadIdx;
"""
_AFTER = """\
extern "C" void run_grid(unsigned blocks, unsigned threads, const Call *call) {
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
        for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) armwright_kernel(*call);
}
"""
_folder = functools.cache(tempfile.TemporaryDirectory)


def compile_for_cpu(source, _architecture=None):
    """The path of a shared library, which the emulated driver takes for a module's image."""
    path = Path(_folder().name, hashlib.sha256(source.encode()).hexdigest()).with_suffix(".cpp")
    path.write_text(_BEFORE + source + _AFTER)
    run("g++", "-Werror=double-promotion", "-shared", "-fPIC", path, "-o", path.with_suffix(".so"))
    return bytes(path.with_suffix(".so")) + b"\0"


@functools.cache
def emulated_driver():
    target = Path(_folder().name, "libcuda.so.1")
    source = Path(__file__).with_name("emulated_cuda.c")
    run("gcc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", source, "-o", target, "-ldl")
    return ctypes.CDLL(str(target))


def counter(name):
    return ctypes.c_long.in_dll(emulated_driver(), name).value


@pytest.fixture
def gpu(monkeypatch):
    pytest.importorskip("cuda.bindings")
    if not HAS_GPU:
        if sys.platform != "linux" or not shutil.which("g++"):
            pytest.skip("there is no NVIDIA GPU, and the emulation needs Linux and g++")
        emulated_driver()
        monkeypatch.setattr(driver, "compile_source", compile_for_cpu)
    return aw.Gpu()
