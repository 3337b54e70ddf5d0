"""Runs independent pieces of work, here or on an executor."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import TypeVar

from armwright.errors import InputError
from armwright.values import as_whole

Progress = Callable[[float], None] | None  # is told the share done
Result = TypeVar("Result")


def run_all(
    tasks: Sequence[Callable[..., Result]], executor: Executor | None, progress: Progress = None
) -> list[Result]:
    """The results, in order. A task takes the keyword `progress`, which only works without an executor."""
    if executor is None:
        return [task(progress=part_of(progress, i, len(tasks))) for i, task in enumerate(tasks)]
    if not hasattr(executor, "submit"):
        raise InputError(f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}.")
    futures, results = [executor.submit(task) for task in tasks], []
    try:
        for future in futures:
            results.append(future.result())
            if progress:
                progress(len(results) / len(tasks))
    finally:
        for future in futures[len(results) :]:
            future.cancel()
    return results


def part_of(progress: Progress, index: int, count: int) -> Progress:
    """The progress of one among `count` equal parts."""
    return None if progress is None else lambda share: progress((index + share) / count)


def as_seed(value: object) -> int:
    return as_whole("seed", value, 0, 2**32 - 1)
