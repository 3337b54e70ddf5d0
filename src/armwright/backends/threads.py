"""The threads that batches run on."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral

from armwright.errors import InputError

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
    if count is not None and not (isinstance(count, Integral) and 1 <= count <= _MOST_THREADS):
        raise InputError(f"The number of threads must be None or from 1 to {_MOST_THREADS}, not {count!r}.")
    _chosen = count


def get_threads() -> int:
    """How many threads a large batch uses."""
    if _chosen is not None:
        return _chosen
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_until_failure(task: Callable[[int], int | None], starts: Iterable[int], threads: int) -> int | None:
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
