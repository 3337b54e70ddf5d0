"""What every study shares: the simulation that it repeats, and where the work runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from armwright.backends.cuda.gpu import Gpu
from armwright.control.controller import Controller
from armwright.errors import InputError
from armwright.robot.robot import Robot
from armwright.simulation.mujoco_plant import MujocoPlant
from armwright.simulation.run import Run
from armwright.simulation.setup import Setup
from armwright.simulation.simulate import simulate
from armwright.trajectory import Trajectory
from armwright.values import Array, Progress, as_whole

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Experiment:
    """One controller on one move, or a batch of such runs."""

    plant: Robot
    law: Controller
    move: Trajectory
    duration: float | None
    dt: float
    setup: Setup
    parameters: Array | None = None
    quick: bool = False  # to compile, and slower to run

    @property
    def seed(self) -> int:
        return as_seed(np.asarray(self.setup.seed).item())

    def simulate(self, mujoco: MujocoPlant | None = None, **options: Any) -> Run:
        given = mujoco or self.plant, self.law, self.move, self.duration, self.dt
        return simulate(
            *given, setup=self.setup, parameters=self.parameters, optimise=not self.quick, **options
        )

    def require_batchable(self, study: str) -> None:
        for what, value, suits in (
            ("its plant must be a Robot", self.plant, isinstance(self.plant, Robot)),
            ("it needs a traced Controller", self.law, isinstance(self.law, Controller) and self.law.traced),
            ("it follows a Trajectory", self.move, isinstance(self.move, Trajectory)),
        ):
            if not suits:
                raise InputError(f"{study} runs batches, so {what}, not {type(value).__name__}.")
        if not isinstance(self.setup, Setup):
            raise InputError(f"setup must be an armwright.Setup, not {type(self.setup).__name__}.")

    def require_single(self) -> None:
        batches = self.law.gain_batches
        batches |= {"the move": self.move.batch_shape, "the seed": np.shape(self.setup.seed)}
        batches |= {"the servo": self.setup.servo.batch_shape if self.setup.servo else ()}
        if batched := [name for name, shape in batches.items() if shape]:
            raise InputError(f"Here {batched[0]} must not be a batch. Use `sweep` for batches.")


@dataclass(frozen=True)
class Workers:
    """Where tasks run, and who is told how far they are."""

    executor: Executor | None = None
    progress: Progress | None = None
    gpu: Gpu | None = None  # for sweeps and trials

    def part(self, index: int, count: int) -> Workers:
        """For one among `count` equal parts of the work."""
        return replace(self, progress=part_of(self.progress, index, count))

    def run(self, tasks: Sequence[Callable[..., T]]) -> list[T]:
        """The results, in order. A task is given the keyword `progress`, unless an executor runs it."""
        if self.executor is None:
            return [task(progress=part_of(self.progress, i, len(tasks))) for i, task in enumerate(tasks)]
        if not hasattr(self.executor, "submit"):
            kind = type(self.executor).__name__
            raise InputError(f"executor must be a concurrent.futures.Executor, not {kind}.")
        futures: list[Future[T]] = []
        results: list[T] = []
        try:
            futures.extend(map(self.executor.submit, tasks))
            for future in futures:
                results.append(future.result())
                if self.progress:
                    self.progress(len(results) / len(tasks))
        finally:  # after an error or Ctrl-C, nothing stays in the executor's queue
            for future in reversed(futures[len(results) :]):
                future.cancel()
        return results


def part_of(progress: Progress | None, index: int, count: int) -> Progress | None:
    """The progress of one among `count` equal parts."""
    return None if progress is None else lambda share: progress((index + share) / count)


def as_seed(value: object) -> int:
    return as_whole("seed", value, 0, 2**32 - 1)
