"""Monte Carlo trials: one controller on many possible arms."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends.cuda import Gpu, as_gpu
from armwright.control import Controller
from armwright.errors import InputError, unknown_name
from armwright.robot.robot import Robot
from armwright.simulation.setup import IDEAL, Setup
from armwright.studies.model_errors import checked_samples
from armwright.studies.sweeps import Summary, run_sweep
from armwright.studies.work import Experiment, Workers
from armwright.trajectory import Trajectory
from armwright.values import Array, Progress, per_joint

if TYPE_CHECKING:
    from armwright.studies.report import TrialsReport

Figure = Literal["rms_error", "peak_error", "rms_torque", "peak_torque", "saturation", "at_stop"]
_TOLERANCE = 0.1, 0.03  # rad, m


@dataclass(frozen=True, eq=False, repr=False)
class Trials(Summary):
    """The figures of each trial, with the axes (trial, joint)."""

    tolerance: Array  # of each joint's peak error

    @property
    def failed(self) -> Array:
        """Which trials diverged or left the tolerance. Limits keep most unstable arms from diverging."""
        return np.asarray((self.peak_error > self.tolerance).any(axis=-1))

    @property
    def failed_share(self) -> float:
        """The share of the trials that failed, from 0 to 1."""
        return float(self.failed.mean())

    def spread(self, percentiles: ArrayLike = (5, 50, 95), figure: Figure = "rms_error") -> Array:
        """Percentiles of a figure for each joint, over all trials: those that diverged count as the worst."""
        if figure not in get_args(Figure):
            raise unknown_name("figure", figure, get_args(Figure))
        return np.percentile(getattr(self, figure), np.asarray(percentiles), axis=0, method="inverted_cdf")

    def report(self) -> TrialsReport:
        from armwright.studies.report import TrialsReport

        return TrialsReport(self)

    def __repr__(self) -> str:
        return f"<{len(self.diverged)} trials, {self.failed_share:.1%} failed>"


def monte_carlo(
    plant: Robot,
    law: Controller,
    reference: Trajectory,
    parameters: ArrayLike,
    duration: float | None = None,
    dt: float = 1e-3,
    *,
    setup: Setup = IDEAL,
    tolerance: ArrayLike | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    device: Gpu | str | None = None,
) -> Trials:
    """One trial for each row of `parameters`, such as `perturbed_parameters` gives, or draws from a fit.

    Each trial has its own noise, which follows from the setup's seed and the trial's number. It fails if a
    joint's error passes `tolerance`: by default 0.1 rad or 0.03 m.
    """
    experiment = Experiment(plant, law, reference, duration, dt, setup)
    experiment.require_batchable("Monte Carlo")
    rows, bound = checked_samples(plant, parameters), error_tolerance(plant, tolerance)
    return run_trials(experiment, rows, bound, Workers(executor, progress, as_gpu(device)))


def run_trials(experiment: Experiment, rows: Array, tolerance: Array, workers: Workers) -> Trials:
    experiment.require_single()
    seeded = replace(experiment.setup, seed=(experiment.seed << 24) + np.arange(len(rows)))
    summary = run_sweep(replace(experiment, setup=seeded, parameters=rows), workers)
    return Trials(**vars(summary), tolerance=tolerance)


def error_tolerance(plant: Robot, tolerance: ArrayLike | None) -> Array:
    if tolerance is None:
        return plant.model.by_kind(*_TOLERANCE)
    bound = per_joint("tolerance", tolerance, plant.dof)
    if (bound <= 0).any():
        raise InputError(f"tolerance must be above 0, not {bound.min():g}.")
    return bound
