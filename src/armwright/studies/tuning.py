"""Tunes any controller's gains, by one search and under one budget, so that a comparison is fair."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armwright.control.controller import Controller
from armwright.control.default_gains import Tuned
from armwright.errors import InputError
from armwright.linear.loop import GROWING, LinearLoop
from armwright.linear.margins import Margins
from armwright.robot.robot import Robot
from armwright.settings import StudySettings
from armwright.simulation.run import Run
from armwright.simulation.setup import IDEAL, Setup, SharedSetup
from armwright.studies.model_errors import checked_samples
from armwright.studies.moves import SETTLING, moving_joints
from armwright.studies.soundness import linear_loops, poses_along, torque_noise, torque_scale, with_some_noise
from armwright.studies.work import Experiment, Workers
from armwright.trajectory import Trajectory
from armwright.values import Array, Progress, as_positive

ROUNDS, CANDIDATES = 30, 48
_LEADERS = 8  # candidates that are tried with twice the lag at once, in SIMD lanes
_BANDWIDTHS = 2.0 ** np.arange(-3, 4.1, 0.5)  # of the first round, over the controller's own
_WIDEST, _NARROWEST = 0.5, 0.1  # the search's steps in log(gain), first and last
# With twice the lag, the torque at rest may swing by this many times its noise, plus this share of its limit.
_RINGING, _CALM = 2.0, 0.002
_GAIN_MARGIN = 1.5  # the factor by which the arm may be lighter than was thought
_MOST_QUEUED = 100  # delayed torques; with more, the margins take longer than the whole search
_RESOLUTION = 1e-7  # rad or m; a smaller error earns nothing
_VALUES_PER_TASK = 1 << 21  # of each recorded signal


@dataclass(frozen=True)
class Budget:
    """What every controller may spend, in each joint."""

    torque: float = StudySettings.torque_budget  # peak, as a share of the limit
    noise: float = StudySettings.noise_budget  # RMS jitter from command to command, as a share of the limit

    def __post_init__(self) -> None:
        for name in ("torque", "noise"):
            if as_positive(f"The {name} budget", share := getattr(self, name)) > 1:
                raise InputError(f"The {name} budget is a share of the torque limit, up to 1, not {share:g}.")


@dataclass(frozen=True, eq=False)
class Tuning:
    """The best gains found, and what they spend on the move that they were tuned on."""

    law: Controller
    budget: Budget
    limit: Array  # N m or N, of which the budget takes its shares
    assumed_noise: bool  # the setup had none, so `ASSUMED_NOISE` stood in
    improvement: float  # the starting gains' RMS error over these gains': a geometric mean over the joints
    torque_used: float  # the largest share of its budget that a joint takes
    noise_used: float
    margin_used: float  # at most 1 if the loop still settles with twice its lag

    @property
    def within_budget(self) -> bool:
        """Whether the gains keep to the budgets of torque, noise and stability margin."""
        return max(self.torque_used, self.noise_used, self.margin_used) <= 1


def tune(
    plant: Robot,
    law: Controller,
    move: Trajectory,
    dt: float = 1e-3,
    *,
    setup: Setup = IDEAL,
    budget: Budget | None = None,
    parameters: ArrayLike | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Tuning:
    """The gains with the least RMS error on `move` that keep to the budget, and settle with twice the lag.

    With rows of `parameters`, that goes for each of those plants. If no gains keep to the budget, the
    result has those that come nearest, and `within_budget` is False. The search follows the setup's seed.
    """
    experiment = Experiment(plant, law, move, None, dt, setup)
    return run_tuning(experiment, parameters, budget or Budget(), Workers(executor, progress))


def run_tuning(
    experiment: Experiment,
    rows: ArrayLike | None,
    budget: Budget,
    workers: Workers,
    others: Iterable[Trajectory] = (),
) -> Tuning:
    """A random search in log(gain) about the best so far, with steps that narrow from round to round.

    The margins must hold along the `others` moves too.
    """
    plant, law, move, setup = experiment.plant, experiment.law, experiment.move, experiment.setup
    experiment.require_batchable("Tuning")
    experiment.require_single()
    if not (moving := moving_joints([move])).any():
        raise InputError("Tuning needs a Trajectory in which some joint moves.")
    if not law.gains:
        raise InputError(f"{type(law).__name__} has no gains to tune. Declare them with armwright.gain().")
    random = np.random.default_rng([experiment.seed, 1])
    perfect, setup = not (setup.noisy or setup.quantised), with_some_noise(setup)
    margins = _MarginCheck(experiment, poses_along([move, *others]))
    rows = None if rows is None else checked_samples(plant, rows)
    plants = 1 if rows is None else len(rows)
    setup = replace(setup, seed=random.integers(2**62, size=(1, plants)))  # not the noise it is judged with
    setup = SharedSetup(**vars(setup), delays=(setup.delay, setup.delay + _lag(experiment)))
    limit, duration = torque_scale(plant, move), SETTLING * move.duration
    experiment = replace(experiment, duration=duration, setup=setup, parameters=rows)
    objective = _Objective(experiment, moving, budget, limit, margins)
    size = max(1, int(_VALUES_PER_TASK * experiment.dt / (duration * plant.dof * plants)))

    best, first_error = law.gains, 0.0
    for number, width in enumerate([None, *np.geomspace(_WIDEST, _NARROWEST, ROUNDS - 1)]):
        gains = _ladder(law) if width is None else _neighbours(best, width, moving, random)
        count = max(map(len, gains.values()))
        tasks = [partial(objective, _among(gains, slice(i, i + size))) for i in range(0, count, size)]
        errors, used = map(np.concatenate, zip(*workers.part(number, ROUNDS).run(tasks), strict=True))
        best = _among(gains, winner := _ranked(errors, used)[0])
        first_error = errors[0] if width is None else first_error
    improvement = math.exp(first_error - errors[winner]) if np.isfinite(errors[winner]) else 1.0
    used[winner, 2] = max(used[winner, 2], margins.used(law := law.with_raw_gains(best)))
    return Tuning(law, budget, limit, perfect, improvement, *map(float, used[winner]))


def _among(gains: Mapping[str, Array], candidates: Any) -> dict[str, Array]:
    return {name: x[candidates] for name, x in gains.items()}


def _ranked(errors: Array, used: Array) -> Array:
    """The candidates by overspending, and then by error."""
    return np.lexsort([errors, used.max(axis=1, initial=1.0)])


def _lag(experiment: Experiment) -> float:
    """Of the loop, in whole steps: half a period of the hold, and the delay."""
    setup, dt = experiment.setup, experiment.dt
    return dt * math.ceil(((setup.control_period or dt) / 2 + setup.delay) / dt - 1e-6)


@dataclass(frozen=True, eq=False)
class _MarginCheck:
    """In each pose the linear loop must bear twice its lag, and `_GAIN_MARGIN`, which a run can miss."""

    experiment: Experiment
    poses: Array

    def excess(self, law: Controller) -> float:
        """0 if it does, and else above 1 by as much as it grows in a period."""
        lag = _lag(self.experiment)
        for loop in self._loops(law):
            for changed, gain in (loop.delayed(lag), 1.0), (loop, 1.0), (loop, _GAIN_MARGIN):
                if (growth := changed.growth(gain)) > GROWING:
                    return 1.0 + growth * loop.law.dt
        return 0.0

    def used(self, law: Controller) -> float:
        """The share of the least delay margin that the doubled lag takes."""
        delays = [margins.delay for margins in map(Margins, self._loops(law)) if margins.stable]
        return _lag(self.experiment) / min(delays, default=math.inf)

    def _loops(self, law: Controller) -> list[LinearLoop]:
        setup = self.experiment.setup
        queued = 2 * setup.delay / (setup.control_period or self.experiment.dt) * self.experiment.plant.dof
        return linear_loops(replace(self.experiment, law=law), self.poses) if queued <= _MOST_QUEUED else []


@dataclass(frozen=True, eq=False)
class _Objective:
    experiment: Experiment
    moving: Array
    budget: Budget
    limit: Array
    margins: _MarginCheck

    def __call__(self, gains: Mapping[str, Array], progress: Progress | None = None) -> tuple[Array, Array]:
        """For each candidate: its mean log error, and the shares it uses of torque, noise and margin.

        The margin costs the most, and can only lower a rank. So it is found only for whoever leads.
        """
        setup, dt, law = self.experiment.setup, self.experiment.dt, self.experiment.law
        usual = self._run(gains, setup, progress)
        jitter = torque_noise(usual.tau[..., :: round((setup.control_period or dt) / dt), :])
        peak = usual.peak_torque * (1.0 + usual.saturation)  # which a limit would otherwise hide
        torque, noise = self.budget.torque * self.limit, self.budget.noise * self.limit
        used = np.column_stack([_worst(peak / torque), _worst(jitter / noise), np.zeros(len(peak))])
        errors = np.log(usual.rms_error[..., self.moving] + _RESOLUTION).mean(axis=(1, 2))
        errors[np.isnan(errors)] = np.inf

        late, at_rest = replace(setup, delay=setup.delay + _lag(self.experiment)), -max(1, len(usual.t) // 5)
        delayed, linearised = np.zeros((2, len(errors)), bool)
        while not linearised[leader := (order := _ranked(errors, used))[0]]:
            if delayed[leader]:
                excess = self.margins.excess(law.with_raw_gains(_among(gains, leader)))
                used[leader, 2], linearised[leader] = max(used[leader, 2], excess), True
            else:
                some = order[~delayed[order]][:_LEADERS]
                later = self._run(_among(gains, some), late)
                change = later.tau[:, :, at_rest:] - usual.tau[some, :, at_rest:]
                ringing = change.std(axis=-2) / (_RINGING * jitter[some] + _CALM * self.limit)
                used[some, 2], delayed[some] = _worst(ringing), True
        return errors, used

    def _run(self, gains: Mapping[str, Array], setup: Setup, progress: Progress | None = None) -> Run:
        """Its batch axes are the candidates and the plants."""
        law = self.experiment.law.with_raw_gains(_among(gains, np.s_[:, None]))
        return replace(self.experiment, law=law, setup=setup).simulate(
            on_divergence="mark", progress=progress
        )


def _worst(shares: Array) -> Array:
    """Of each candidate, over plants and joints. A run that diverged has NaN."""
    return np.where(np.isnan(shares), np.inf, shares).max(axis=(1, 2))


def _ladder(law: Controller) -> dict[str, Array]:
    """Its own gains, and then its defaults for other bandwidths or, if it has none, multiples of its own."""
    own = law.gains
    if isinstance(law, Tuned) and not any("." in name or x.ndim > 1 for name, x in own.items()):
        unset: dict[str, Any] = dict.fromkeys(own)
        others = [own | replace(law, bandwidth=k * law.bandwidth, **unset).gains for k in _BANDWIDTHS]
    else:
        others = [{name: k * gain for name, gain in own.items()} for k in _BANDWIDTHS]
    return {name: np.array([gains[name] for gains in (own, *others)]) for name in own}


def _neighbours(
    best: Mapping[str, Array], width: float, moving: Array, random: np.random.Generator
) -> dict[str, Array]:
    """The best so far, and random multiples: of all its gains, of each gain, and of some joints' gains."""

    def steps(size: int) -> Array:
        drawn = random.normal(0.0, width, (CANDIDATES, size)) * (random.random((CANDIDATES, size)) < 0.4)
        drawn[0] = 0.0
        return drawn

    common, by_joint = steps(1), steps(len(moving)) * moving
    return {
        name: gain
        * np.exp(common + steps(1) + (by_joint if gain.shape == moving.shape else 0.0)).reshape(
            CANDIDATES, *[1] * (gain.ndim - 1), -1
        )
        for name, gain in best.items()
    }
