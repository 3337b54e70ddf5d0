"""Runs a kernel over arrays of any type, layout and broadcast shape, a piece at a time on each thread."""

import math
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from armwright.backends.kernel import Kernel
from armwright.values import Array, as_whole

SECONDS_WORTH_A_THREAD = 1.5e-4  # waking one costs tens of microseconds
_LONGEST_PIECE = 2e-3  # s; bounds the wait after Ctrl-C
_MOST_STATES_COPIED = 1 << 13  # at a time, by each thread
_PIECES_PER_THREAD = 2
_MOST_THREADS = 1024
_chosen: int | None = None


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="armwright")  # starts them on demand


_pool: ThreadPoolExecutor
_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)  # a child has none of its parent's threads


def set_threads(count: int | None) -> None:
    """Set how many threads a large batch uses. None, the default, is one for each core."""
    global _chosen
    _chosen = None if count is None else as_whole("The number of threads", count, 1, _MOST_THREADS)


def get_threads() -> int:
    """How many threads a large batch uses."""
    if _chosen is not None:
        return _chosen
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Rows:
    """One argument or result, as the kernel needs it: float64 states, each contiguous, evenly spaced."""

    def __init__(self, array: Array, state_ndim: int | None, batch: tuple[int, ...]) -> None:
        """With no `state_ndim`, it is a table for all states, which is read as it is."""
        as_it_is, state_ndim = state_ndim is None, array.ndim if state_ndim is None else state_ndim
        state = array.shape[array.ndim - state_ndim :]
        self.length = state[0] if state else 0
        self.batch, size = batch, math.prod(state)
        plain = (array.dtype == float or array.dtype == bool) and array.flags.aligned
        whole = plain and array.flags.c_contiguous
        if array.size == size:  # one state for all
            self.array = array if whole or as_it_is else np.array(array, float, order="C")
            self.stride, self.in_place = 0, True
        elif whole and array.shape == batch + state:
            self.array, self.stride, self.in_place = array, size * array.itemsize, True
        else:
            self.array = array = np.broadcast_to(array, batch + state)
            axes = [(n, stride) for n, stride in zip(batch, array.strides, strict=False) if n > 1]
            self.stride = axes[-1][1]
            evenly_spaced = all(axes[i][1] == n * stride for i, (n, stride) in enumerate(axes[1:]))
            one = array[(0,) * len(batch) + (...,)]
            self.in_place = plain and evenly_spaced and one.flags.c_contiguous
        self.address = self.array.ctypes.data

    def slot(self, start: int, stop: int, copies: list[Array]) -> tuple[int, int, int]:
        if self.in_place:
            return self.address + start * self.stride, self.stride, self.length
        rows = (
            slice(start, stop)
            if len(self.batch) == 1
            else np.unravel_index(np.arange(start, stop), self.batch)
        )
        copies.append(copy := np.require(self.array[rows], float, ["C", "A"]))
        return copy.ctypes.data, copy.nbytes // len(copy), self.length


def run(
    kernel: Kernel,
    arrays: Sequence[tuple[Array, int | None]],
    results: int,
    batch: tuple[int, ...],
    cost: float,
) -> int | None:
    """Fill the last `results` of `arrays`, each given with the number of axes of one state.

    A state takes about `cost` seconds. Returns the first state with something non-finite, if any.
    """
    count = math.prod(batch)
    if count == 0:
        return None
    sources = [_Rows(array, state_ndim, batch) for array, state_ndim in arrays]
    written = zip(sources[len(sources) - results :], arrays[len(arrays) - results :], strict=True)
    if not all(rows.in_place and (rows.array is array or rows.stride) for rows, (array, _) in written):
        raise ValueError("A result array must be float64, with evenly spaced, contiguous states.")

    seconds = count * cost
    threads = max(1, min(get_threads(), int(seconds / SECONDS_WORTH_A_THREAD), -(-count // kernel.states)))
    pieces = max(seconds / _LONGEST_PIECE, _PIECES_PER_THREAD * threads if threads > 1 else 1)
    if not all(source.in_place for source in sources):
        pieces = max(pieces, count / _MOST_STATES_COPIED)
    size = kernel.states * math.ceil(count / pieces / kernel.states)

    def run_piece(start: int) -> int | None:
        stop = min(start + size, count)
        copies: list[Array] = []
        slots = np.array([source.slot(start, stop, copies) for source in sources], dtype=np.int64)
        scratch = np.empty(kernel.scratch_size, dtype=np.uint8)
        failed = kernel.run(slots.ctypes.data, stop - start, scratch.ctypes.data)
        return None if failed < 0 else start + failed

    return run_piece(0) if size >= count else _run_until_failure(run_piece, range(0, count, size), threads)


def _run_until_failure(task: Callable[[int], int | None], starts: Iterable[int], threads: int) -> int | None:
    """Run `task` on each start, in order of taking, until one returns a failure; return the lowest failure.

    The caller's thread works too, so Ctrl-C takes effect between two tasks.
    """
    pending, taking, halt = iter(starts), threading.Lock(), threading.Event()
    failures: list[int] = []

    def work() -> None:
        try:
            while not halt.is_set():
                with taking:
                    start = next(pending, None)
                if start is None:
                    return
                if (failure := task(start)) is not None:
                    failures.append(failure)
                    return
        finally:
            halt.set()

    helpers = [_pool.submit(work) for _ in range(threads - 1)]
    try:
        work()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return min(failures, default=None)
