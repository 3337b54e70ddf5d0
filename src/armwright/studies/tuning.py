"""Tunes any controller's gains, by one search and under one budget, so that a comparison is fair."""

from __future__ import annotations

import math
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armwright.control import Controller
from armwright.control.default_gains import sampled_masses
from armwright.control.tuned import Tuned
from armwright.errors import InputError
from armwright.robot.robot import Robot
from armwright.simulation import Setup, simulate
from armwright.studies.model_errors import checked_samples
from armwright.studies.moves import SETTLING, moving_joints
from armwright.studies.sweeps import IDEAL, require_batchable
from armwright.studies.trials import require_single
from armwright.studies.work import Progress, as_seed, part_of, run_all
from armwright.trajectory import Trajectory
from armwright.values import Array, as_positive

ASSUMED_NOISE = (1e-5, 2e-3)  # rad or m, and per second; for a setup with perfect sensors
HEADROOM = 2.0  # a joint with no torque limit may use this many times what the move needs
ROUNDS, CANDIDATES = 30, 48
_BANDWIDTHS = 2.0 ** np.arange(-3, 4.1, 0.5)  # of the first round, over the controller's own
_WIDEST, _NARROWEST = 0.5, 0.1  # the search's steps in log(gain), first and last
# With twice the lag, the torque at rest may swing by this many times its noise, plus this share of its limit.
_RINGING, _CALM = 2.0, 0.002
_RESOLUTION = 1e-7  # rad or m; a smaller error earns nothing
_VALUES_PER_TASK = 1 << 21  # of each recorded signal


@dataclass(frozen=True)
class Budget:
    """What every controller may spend, in each joint."""

    torque: float = 0.9  # peak, as a share of the limit
    noise: float = 0.01  # RMS jitter of the torque from command to command, as a share of the limit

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
    progress: Progress = None,
) -> Tuning:
    """The gains with the least RMS error on `move` that keep to the budget, and settle with twice the lag.

    With rows of `parameters`, that goes for each of those plants. If no gains keep to the budget, the
    result has those that come nearest, and `within_budget` is False. The search follows the setup's seed.
    """
    require_batchable(plant, law, setup, "Tuning")
    if not isinstance(move, Trajectory) or not (moving := moving_joints([move])).any():
        raise InputError("Tuning needs a Trajectory in which some joint moves.")
    require_single(law, move, setup)
    if not law.gains:
        raise InputError(f"{type(law).__name__} has no gains to tune. Declare them with armwright.gain().")
    budget, random = budget or Budget(), np.random.default_rng([as_seed(setup.seed.item()), 1])
    perfect = not (setup.position_noise.any() or setup.velocity_noise.any() or setup.encoder_step.any())
    if perfect:
        setup = replace(setup, position_noise=ASSUMED_NOISE[0], velocity_noise=ASSUMED_NOISE[1])
    rows = None if parameters is None else checked_samples(plant, parameters)
    plants = 1 if rows is None else len(rows)
    setup = replace(setup, seed=random.integers(2**62, size=(1, plants)))  # not the noise it is judged with
    limit = _torque_scale(plant, move)
    trial = _Trial(plant, move, dt, setup, rows, moving, budget, limit)
    size = max(1, int(_VALUES_PER_TASK * dt / (SETTLING * move.duration * plant.dof * plants)))

    best, start, kept = law.gains, 0.0, np.zeros(4)
    widths = np.geomspace(_WIDEST, _NARROWEST, ROUNDS - 1)
    for number, width in enumerate([None, *widths]):
        gains = _ladder(law) if width is None else _neighbours(best, width, moving, random)
        count = max(map(len, gains.values()))
        chunks = ({name: x[i : i + size, None] for name, x in gains.items()} for i in range(0, count, size))
        tasks = [partial(trial.judge, law.with_raw_gains(chunk)) for chunk in chunks]
        figures = np.vstack(run_all(tasks, executor, part_of(progress, number, ROUNDS)))
        winner = np.lexsort([figures[:, 0], figures[:, 1:].max(axis=1, initial=1.0)])[0]
        best, kept = {name: x[winner] for name, x in gains.items()}, figures[winner]
        start = figures[0, 0] if width is None else start
    improvement = math.exp(start - kept[0]) if np.isfinite(kept[0]) else 1.0
    return Tuning(law.with_raw_gains(best), budget, limit, perfect, improvement, *map(float, kept[1:]))


@dataclass(frozen=True, eq=False)
class _Trial:
    plant: Robot
    move: Trajectory
    dt: float
    setup: Setup
    parameters: Array | None
    moving: Array
    budget: Budget
    limit: Array

    def judge(self, law: Controller, progress: Progress = None) -> Array:
        """For each candidate: its mean log error, and the shares it uses of torque, noise and margin."""
        period, dt = self.setup.control_period or self.dt, self.dt
        extra = dt * math.ceil((period / 2 + self.setup.delay) / dt - 1e-6)
        run = partial(simulate, self.plant, law, self.move, SETTLING * self.move.duration, dt)
        options: dict[str, Any] = {"parameters": self.parameters, "on_divergence": "mark"}
        usual = run(setup=self.setup, **options, progress=part_of(progress, 0, 2))
        late = run(setup=replace(self.setup, delay=self.setup.delay + extra), **options)

        # White noise of variance v has second differences of variance 6 v. A smooth torque has next to none.
        jitter = _rms(np.diff(usual.tau[..., :: round(period / dt), :], 2, axis=-2)) / math.sqrt(6)
        at_rest = np.s_[..., -max(1, len(usual.t) // 5) :, :]
        ringing = (late.tau[at_rest] - usual.tau[at_rest]).std(axis=-2)
        peak = usual.peak_torque * (1.0 + usual.saturation)  # which a limit would otherwise hide
        torque, noise = self.budget.torque * self.limit, self.budget.noise * self.limit
        used = np.array([peak / torque, jitter / noise, ringing / (_RINGING * jitter + _CALM * self.limit)])
        error = np.log(usual.rms_error[..., self.moving] + _RESOLUTION).mean(axis=(1, 2))
        figures = np.column_stack([error, *used.max(axis=(2, 3))])
        return np.where(np.isnan(figures), np.inf, figures)


def _rms(signal: Array) -> Array:
    return np.sqrt(np.einsum("...tj,...tj->...j", signal, signal) / max(1, signal.shape[-2]))


def _torque_scale(plant: Robot, move: Trajectory) -> Array:
    """The limit or, with none, `HEADROOM` times what a joint needs if it moves like the fastest one."""
    ref = move(np.linspace(0.0, move.duration, 101))
    inertia = sampled_masses(plant).diagonal(axis1=1, axis2=2).max(axis=0)
    alike = np.equal.outer(plant.model.prismatic, plant.model.prismatic)
    acceleration = (alike * np.abs(ref.qdd).max(axis=0)).max(axis=1, initial=1.0)
    needed = np.abs(plant.inverse_dynamics(ref.q, ref.qd, ref.qdd)).max(axis=0)
    stand_in = HEADROOM * np.maximum(needed, inertia * acceleration)
    return np.where(np.isfinite(plant.limits.effort), plant.limits.effort, stand_in)


def _ladder(law: Controller) -> dict[str, Array]:
    """Its own gains, and then its defaults for other bandwidths or, if it has none, multiples of its own."""
    own = law.gains
    if isinstance(law, Tuned) and not any("." in name for name in own):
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
        name: gain * np.exp(common + steps(1) + (by_joint if gain.shape == moving.shape else 0.0))
        for name, gain in best.items()
    }
