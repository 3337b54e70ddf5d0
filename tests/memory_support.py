"""Functions with local tables, and every way to run one."""

import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from c_support import library, pointer

import armwright as aw
from armwright import trace as tr
from armwright.backends import Compiled
from armwright.backends.c import Slot, statements
from armwright.backends.kernel import Kernel
from armwright.backends.llvm.jit import current_target
from armwright.backends.precision import DOUBLE
from armwright.trace.trees import flatten


def lqr_gains(A, B, Q, R, steps):
    """The gains of u = K x at each step, and the first step's cost-to-go."""
    gains = tr.local_table(steps, B.T.shape)

    def backward(P, i):
        Qxx, Quu, Qux = Q + A.T @ P @ A, R + B.T @ P @ B, B.T @ P @ A
        L = np.linalg.cholesky(Quu)
        K = -np.linalg.solve(L.T, np.linalg.solve(L, Qux))
        tr.set_row(gains, steps - 1 - i, K)
        P = Qxx + Qux.T @ K
        return 0.5 * (P + P.T), None, False

    return gains, tr.scan(backward, Q, steps)[0]


def arguments_of(batches):
    return [tr.Argument(f"a{i}", x.shape[1:]) for i, x in enumerate(batches)]


def one_by_one(function, *batches):
    """The leaves of the function's result for each state, stacked."""
    results = [flatten(function(*state))[0] for state in zip(*batches, strict=True)]
    return [np.array(leaves, dtype=float) for leaves in zip(*results, strict=True)]


def _compiled(function, batches, **options):
    return Compiled(lambda _, *x: function(*x), None, arguments_of(batches), **options)


def single(function, *batches, **options):
    return one_by_one(_compiled(function, batches, **options), *batches)


def batch(function, *batches, **options):
    return flatten(_compiled(function, batches, **options)(*batches))[0]


def cuda(function, *batches):
    return flatten(_compiled(function, batches, device=aw.Gpu())(*batches))[0]


def in_dirty_scratch(function, *batches):
    """A batch whose scratch is full of NaN, with a margin on each side that must stay so."""
    program, count = tr.trace(function, arguments_of(batches)), len(batches[0])
    kernel = Kernel(program, current_target(), True)
    results = [np.zeros((count, *result.shape)) for result in program.results]
    slots = np.array([(x.ctypes.data, x.strides[0], 0) for x in (*batches, *results)])
    scratch = np.full(kernel.scratch_size + 2 * 4096, 0xFF, np.uint8)
    assert kernel.run(slots.ctypes.data, count, scratch[4096:].ctypes.data) == -1
    assert (scratch[:4096] == 0xFF).all() and (scratch[-4096:] == 0xFF).all()
    return results


def in_segments(function, *batches):
    """As a very large kernel is compiled. A batch and single calls must agree."""
    sizes = {"_MOST_NODES_UNCUT": 0, "_NODES_PER_SEGMENT": 5, "_MOST_CARRIED_IN_REGISTERS": 1}
    with (
        mock.patch.multiple("armwright.backends.llvm.emit", **sizes),
        mock.patch("armwright.backends.kernel._by_graph", {}),
    ):
        results = batch(function, *batches)
        for together, alone in zip(results, single(function, *batches), strict=True):
            np.testing.assert_allclose(together, alone, rtol=1e-9, atol=1e-9)
    return results


def c(function, *batches, precision=DOUBLE):
    """With each array's bounds checked."""
    program = tr.trace(function, arguments_of(batches))
    inputs, outputs = (
        [Slot(a.name) for a in program.arguments],
        [Slot(f"out{i}") for i in range(len(program.results))],
    )
    parameters = ", ".join(f"{precision.name} *{slot.name}" for slot in inputs + outputs)
    lines = [f"(void){slot.name};" for slot in inputs] + statements(program, inputs, outputs, precision)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "f.c")
        source.write_text("\n".join(["#include <math.h>", f"void f({parameters}) {{", *lines, "}\n"]))
        compiled = library(source, "-fsanitize=bounds", "-fsanitize-undefined-trap-on-error").f

    def call(*state):
        values = [np.array(x, precision.dtype) for x in state]
        results = [np.zeros(result.shape, precision.dtype) for result in program.results]
        compiled(*map(pointer, values + results))
        return results

    return one_by_one(call, *batches)


def assert_agree(run, function, *batches, tolerance=1e-11):
    """With the plain run on floats."""
    for actual, expected in zip(run(function, *batches), one_by_one(function, *batches), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
