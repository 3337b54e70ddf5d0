"""Keeps BLAS to one thread. The matrices here are small, and its spinning threads crawl on a busy machine."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from threadpoolctl import threadpool_limits

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


def serial_blas(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """It reaches the libraries that are loaded when the function is called."""

    @functools.wraps(function)
    def limited(*arguments: Arguments.args, **options: Arguments.kwargs) -> Returned:
        with threadpool_limits(1, "blas"):
            return function(*arguments, **options)

    return limited
