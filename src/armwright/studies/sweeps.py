"""Sweeps and Monte Carlo trials: large batches of runs, in chunks for any executor, with summaries only."""

from __future__ import annotations

import math
from concurrent.futures import Executor
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends.cuda.gpu import Gpu, as_gpu
from armwright.control.controller import Controller
from armwright.errors import InputError, unknown_name
from armwright.results import Recorded
from armwright.robot.robot import Robot
from armwright.simulation.servo import Servo
from armwright.simulation.setup import IDEAL, Setup
from armwright.studies.model_errors import checked_samples
from armwright.studies.work import Experiment, Workers
from armwright.trajectory import Trajectory
from armwright.values import Array, Progress, as_finite, as_whole, batch_axes, common_batch, per_joint

if TYPE_CHECKING:
    from armwright.studies.report import SummaryReport

Figure = Literal["rms_error", "peak_error", "rms_torque", "peak_torque", "saturation", "at_stop"]
_TOLERANCE = 0.1, 0.03  # rad, m
MOST_RUNS = 10_000_000
_CHUNK, _GPU_CHUNK = 512, 1 << 17  # runs


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Recorded):
    """A `Run`'s summary figures, with the axes (batch..., joint). A run that diverged has infinite errors."""

    rms_error: Array
    peak_error: Array
    rms_torque: Array
    peak_torque: Array
    saturation: Array
    at_stop: Array
    diverged: Array  # (batch...)

    def report(self) -> SummaryReport:
        from armwright.studies.report import SummaryReport

        return SummaryReport(self)

    def __repr__(self) -> str:
        return f"<Summary of {self.diverged.shape} runs, {self.diverged.sum()} diverged>"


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

    def __repr__(self) -> str:
        return f"<{len(self.diverged)} trials, {self.failed_share:.1%} failed>"


def sweep(
    plant: Robot,
    law: Controller,
    reference: Trajectory,
    duration: float | None = None,
    dt: float = 1e-3,
    *,
    setup: Setup = IDEAL,
    parameters: ArrayLike | None = None,
    executor: Executor | None = None,
    chunk: int | None = None,
    progress: Progress | None = None,
    device: Gpu | str | None = None,
) -> Summary:
    """`simulate` for every run that the batch axes of the gains, reference, parameters and seed make.

    The runs go to `executor` in tasks of `chunk`. The figures are the same to the last bit for any chunk
    size, executor and number of threads, on CPUs of one kind. A run that diverges is marked.
    """
    varied = None if parameters is None else as_finite("parameters", parameters)
    experiment = Experiment(plant, law, reference, duration, dt, setup, varied)
    return _sweep(experiment, Workers(executor, progress, as_gpu(device)), chunk)


def _sweep(experiment: Experiment, workers: Workers, chunk: int | None = None) -> Summary:
    experiment.require_batchable("A sweep")
    law, reference, varied = experiment.law, experiment.move, experiment.parameters
    chunk = (_GPU_CHUNK if workers.gpu else _CHUNK) if chunk is None else chunk
    chunk, seeds = as_whole("chunk", chunk, 1, MOST_RUNS), np.asarray(experiment.setup.seed)
    if experiment.duration is None:  # every chunk lasts as long as the longest move
        experiment = replace(experiment, duration=np.max(reference.duration, initial=experiment.dt))
    batches, shapes = law.gain_batches, law.gain_shapes
    batches |= {"reference": reference.batch_shape, "seed": seeds.shape}
    if varied is not None:
        batches["parameters"] = batch_axes("parameters", varied, experiment.plant.parameters.shape)
    servo = experiment.setup.servo
    batch = common_batch(batches | {"the servo": servo.batch_shape if servo else ()})
    count = as_whole("The number of runs", math.prod(batch), 1, MOST_RUNS)
    present = None if varied is None else np.abs(varied).reshape(-1, varied.shape[-1]).max(axis=0)

    def rows(array: Array, own_axes: int, runs: Array) -> Array:
        whole = np.broadcast_to(array, (batch or (1,)) + array.shape[array.ndim - own_axes :])
        return whole[np.unravel_index(runs, batch or (1,))]

    def task(runs: Array) -> partial[Summary]:
        wanted, own = len(runs), None if varied is None else rows(varied, 1, runs)
        if own is not None and present is not None and (lacking := (present > 0) & ~own.any(axis=0)).any():
            # A drive term that is 0 in a whole chunk would select other code, so a spare run carries it.
            runs, own = np.append(runs, runs[0]), np.vstack([own, np.where(lacking, present, own[0])])
        gains = {
            name: rows(x, len(shapes[name]), runs) if batches[name] else x for name, x in law.gains.items()
        }
        move = reference
        if reference.batch_shape:
            move = Trajectory(rows(reference.breaks, 1, runs), rows(reference.coefficients, 3, runs))
        # The seeds always have a batch axis, so that a lone run takes the batch kernel too.
        seeded = replace(experiment.setup, seed=rows(seeds, 0, runs))
        if servo and servo.batch_shape:
            terms: dict[str, Any] = {
                name: rows(x, 1, runs) for name, x in vars(servo).items() if np.ndim(x) > 1
            }
            seeded = replace(seeded, servo=replace(servo, **terms))
        part = replace(experiment, law=law.with_raw_gains(gains), move=move, setup=seeded, parameters=own)
        return partial(_summarise, part, wanted, workers.gpu)

    tasks = [task(np.arange(start, min(start + chunk, count))) for start in range(0, count, chunk)]
    parts = workers.run(tasks)
    joined = (np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Summary))
    return Summary(*(figure.reshape(batch + figure.shape[1:]) for figure in joined))


def _summarise(part: Experiment, count: int, gpu: Gpu | None, progress: Progress | None = None) -> Summary:
    run = part.simulate(record=False, on_divergence="mark", device=gpu, progress=progress)
    return Summary(*(getattr(run, field.name)[:count] for field in fields(Summary)))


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
    return run_trials(experiment, parameters, tolerance, Workers(executor, progress, as_gpu(device)))


def run_trials(
    experiment: Experiment,
    rows: ArrayLike,
    tolerance: ArrayLike | None,
    workers: Workers,
    servos: Servo | None = None,
) -> Trials:
    experiment.require_batchable("Monte Carlo")
    experiment.require_single()
    rows, bound = checked_samples(experiment.plant, rows), error_tolerance(experiment.plant, tolerance)
    seeded = replace(experiment.setup, seed=(experiment.seed << 24) + np.arange(len(rows)))
    seeded = replace(seeded, servo=servos or seeded.servo)
    summary = _sweep(replace(experiment, setup=seeded, parameters=rows), workers)
    return Trials(**vars(summary), tolerance=bound)


def error_tolerance(plant: Robot, tolerance: ArrayLike | None) -> Array:
    if tolerance is None:
        return plant.model.by_kind(*_TOLERANCE)
    bound = per_joint("tolerance", tolerance, plant.dof)
    if (bound <= 0).any():
        raise InputError(f"tolerance must be above 0, not {bound.min():g}.")
    return bound
