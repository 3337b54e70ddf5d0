"""Keeps BLAS to one thread. The matrices here are small, and its spinning threads crawl on a busy machine."""

import contextlib
from collections.abc import Iterator

from threadpoolctl import threadpool_limits


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """As a decorator, it reaches the libraries that are loaded when the function is called."""
    with threadpool_limits(1, "blas"):
        yield
