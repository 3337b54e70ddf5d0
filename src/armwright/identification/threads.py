"""Keeps BLAS to one thread. The matrices here are small, and its spinning threads crawl on a busy machine."""

import contextlib
import functools
import sys
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """As a decorator, it reaches NumPy's, and SciPy's if that is loaded when the function is called."""
    with _libraries("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas"):
        yield


@functools.cache
def _libraries(_with_scipy: bool) -> ThreadpoolController:
    """Found once, since the search walks all that the process has mapped, every kernel included."""
    return ThreadpoolController()
