"""The GPU if there is one, and otherwise an emulation of it, which checks numbers and calls but not speed.

In the emulation the kernel's own source is compiled for the CPU, and its threads take turns: see
emulated_cuda.c.
"""

import ctypes
import functools
import hashlib
import shutil
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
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
#define __device__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(threads)
template <class To, class From> To bits(From x) { To y; memcpy(&y, &x, 4); return y; }
#define __int_as_float bits<float, int>
#define __uint_as_float bits<float, unsigned>
#define __float_as_uint bits<unsigned, float>
inline int min(int a, int b) { return a < b ? a : b; }
struct Index { unsigned x; };
extern "C" Index blockIdx, threadIdx;
extern "C" void __syncwarp();
"""
_AFTER = """\
static void run(const Call *call) { armwright_kernel(*call); }
struct Kernel { void (*run)(const Call *); unsigned requested_shared; };
Kernel emulated_kernel = {run};
"""
_DRIVER = "libcuda.so.1"
_folder = functools.cache(tempfile.TemporaryDirectory)


def compile_for_cpu(source, _architecture=None, logged=False):
    """The path of a shared library, which the emulated driver takes for a module's image."""
    path = Path(_folder().name, hashlib.sha256(f"{source}{logged}".encode()).hexdigest()).with_suffix(".cpp")
    path.write_text(_BEFORE + source + _AFTER)
    flags = [
        "-Werror=double-promotion",
        "-fPIC",
        "-fno-exceptions",
        *(["-fsanitize=thread"] if logged else []),
    ]
    run("g++", *flags, "-c", path, "-o", path.with_suffix(".o"))
    run(
        "gcc",
        "-shared",
        path.with_suffix(".o"),
        Path(_folder().name, _DRIVER),
        "-lm",
        "-o",
        path.with_suffix(".so"),
    )
    return bytes(path.with_suffix(".so")) + b"\0"


@functools.cache
def emulated_driver():
    target = Path(_folder().name, _DRIVER)
    source = Path(__file__).with_name("emulated_cuda.c")
    run("gcc", "-D_GNU_SOURCE", "-shared", "-fPIC", f"-Wl,-soname,{_DRIVER}", source, "-o", target, "-ldl")
    return ctypes.CDLL(str(target))


def counter(name):
    return ctypes.c_long.in_dll(emulated_driver(), name).value


def traffic(call):
    """Of a call whose kernel is `logged`: the used share of the 32-byte sectors that a warp's loads move, the
    same for its stores, and the most passes that one of its accesses takes through shared memory's banks.
    """
    log, library = np.zeros((1 << 20, 8), np.int64), emulated_driver()
    count, room = (ctypes.c_long.in_dll(library, name) for name in ("access_count", "access_room"))
    ctypes.c_void_p.in_dll(library, "accesses").value, count.value, room.value = log.ctypes.data, 0, len(log)
    try:
        call()
    finally:
        room.value = 0
    assert 0 < count.value < len(log)
    # The lanes of a warp make their nth visits to an instruction together.
    visits, requests = Counter(), defaultdict(set)
    for turn, thread, instruction, address, size, is_shared, is_store, is_outside in log[
        : count.value
    ].tolist():
        assert not is_outside
        visits[turn, thread, instruction] += 1
        lanes = 16 if is_shared and size == 8 else 32  # the banks serve doubles to half a warp at a time
        request = (
            is_shared,
            is_store,
            size,
            turn,
            thread // lanes,
            instruction,
            visits[turn, thread, instruction],
        )
        requests[request].add(address)
    used, moved, passes = [0, 0], [0, 0], 0
    for (is_shared, is_store, size, *_), addresses in requests.items():
        if is_shared:
            passes = max(passes, *Counter(x // 4 % 32 for x in addresses).values())
        else:
            used[is_store] += size * len(addresses)
            moved[is_store] += 32 * len({x // 32 for x in addresses})
    return used[0] / moved[0], used[1] / moved[1], passes


def as_if_on_a_gpu(monkeypatch, stream=0):
    """CPU tensors stand in for device ones, on a made-up stream."""
    from armwright.interop import pytorch

    monkeypatch.setattr(pytorch, "LIBRARY", pytorch.LIBRARY._replace(place=lambda _: (0, stream)))
    monkeypatch.setattr(pytorch, "_on_gpu", lambda _: True)


@pytest.fixture
def gpu(monkeypatch):
    pytest.importorskip("cuda.bindings")
    if not HAS_GPU:
        if sys.platform != "linux" or not shutil.which("g++"):
            pytest.skip("there is no NVIDIA GPU, and the emulation needs Linux and g++")
        emulated_driver()
        monkeypatch.setattr(driver, "compile_source", compile_for_cpu)
    return aw.Gpu()
