"""Monte Carlo trials: one controller on many possible arms."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends.cuda import Gpu
from armwright.control import Controller
from armwright.errors import InputError
from armwright.robot.robot import Robot
from armwright.simulation import Setup
from armwright.simulation.rig import per_joint
from armwright.studies.model_errors import checked_samples
from armwright.studies.sweeps import IDEAL, Summary, require_batchable, sweep
from armwright.studies.work import Progress, as_seed
from armwright.trajectory import Trajectory
from armwright.values import Array, as_finite

if TYPE_CHECKING:
    from armwright.studies.report import TrialsReport

_TOLERANCE = {False: 0.1, True: 0.03}  # rad, m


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

    def spread(self, percentiles: ArrayLike = (5, 50, 95), figure: str = "rms_error") -> Array:
        """Percentiles of a figure for each joint, over all trials: those that diverged count as the worst."""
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
    progress: Progress = None,
    device: Gpu | str | None = None,
) -> Trials:
    """One trial for each row of `parameters`, such as `perturbed_parameters` gives, or draws from a fit.

    Each trial has its own noise, which follows from the setup's seed and the trial's number. It fails if a
    joint's error passes `tolerance`: by default 0.1 rad or 0.03 m.
    """
    require_batchable(plant, law, setup, "Monte Carlo")
    require_single(law, reference, setup)
    rows, bound = checked_samples(plant, parameters), error_tolerance(plant, tolerance)
    seeded = replace(setup, seed=(as_seed(setup.seed.item()) << 24) + np.arange(len(rows)))
    summary = sweep(
        plant,
        law,
        reference,
        duration,
        dt,
        setup=seeded,
        parameters=rows,
        executor=executor,
        progress=progress,
        device=device,
    )
    return Trials(**vars(summary), tolerance=bound)


def error_tolerance(plant: Robot, tolerance: ArrayLike | None) -> Array:
    if tolerance is None:
        return np.where(plant.model.prismatic, _TOLERANCE[True], _TOLERANCE[False])
    bound = per_joint("tolerance", as_finite("tolerance", tolerance), plant.dof)
    if (bound <= 0).any():
        raise InputError(f"tolerance must be above 0, not {bound.min():g}.")
    return bound


def require_single(law: Controller, reference: Trajectory, setup: Setup) -> None:
    batched = [name for name, gain in law.gains.items() if gain.ndim > 1]
    batched += ["the move"] * bool(getattr(reference, "batch_shape", ())) + ["the seed"] * bool(
        setup.seed.ndim
    )
    if batched:
        raise InputError(f"Here {batched[0]} must not be a batch. Use `sweep` for batches.")
