"""Whether a law can be left running: it settles, and neither chatters nor drifts.

Comparisons, tuning and the check before an export all judge by what is here.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from armwright.control.computed_torque import ComputedTorque
from armwright.control.controller import Controller
from armwright.control.default_gains import sampled_masses
from armwright.control.pid import PID
from armwright.linear.law import NotLinearError
from armwright.linear.loop import LinearLoop, linearise
from armwright.model.model import Model
from armwright.robot.robot import Robot
from armwright.simulation.run import Run
from armwright.simulation.setup import Setup
from armwright.simulation.simulate import simulate
from armwright.studies.work import Experiment, part_of
from armwright.trace.purity import is_ours
from armwright.trace.trees import as_vector
from armwright.trajectory import Reference, Trajectory
from armwright.values import Array, Progress

ASSUMED_NOISE = (1e-5, 2e-3)  # rad or m, and per second; for a setup with perfect sensors
HEADROOM = 2.0  # a joint with no torque limit may use this many times what the move needs
STILL = 0.05, 0.0125  # rad/s, m/s
_SPANS = 0.5, 10.0  # s
_DECAYING = 0.8  # the speed in the second span, over that in the first
_JIGGLE = 5.0  # times the sensors' resolution: an arm that swings less is as still as they allow
_CHATTER = 0.1  # torque noise, as a share of the limit
_GROWTH = 1.25  # from the early part of a run to its end
_LEAST_ERROR, _LEAST_NOISE = (2e-4, 5e-5), 1e-3  # rad and m, and a share of the limit: less is no drift
_BRIEF, _LONG = (10.0, 5.0), (600.0, 120.0)  # s of the move repeated, and of the hold
_FEWEST_CYCLES, _WINDOWS = 4, 10
_FIGURES = "error", "torque noise"
_CREEP = 1.08  # from the first tenth of a long run to the last
_UNMEASURABLE = 1e-6  # rad or m, and N m or N
_MOST_VALUES = 4_500_000  # of each signal in a long run


class Flaw(NamedTuple):
    """Why a law cannot be recommended."""

    kind: str  # "unstable", "chatters" or "drifts"
    text: str  # a predicate, such as "chatters in elbow"


class Endurance(NamedTuple):
    flaw: Flaw | None
    torque_noise: Array  # RMS, while it moves
    repeated: float  # s
    held: float


def with_some_noise(setup: Setup) -> Setup:
    """`ASSUMED_NOISE` stands in for perfect sensors."""
    if setup.noisy or setup.quantised:
        return setup
    return replace(setup, position_noise=ASSUMED_NOISE[0], velocity_noise=ASSUMED_NOISE[1])


def torque_noise(commands: Array) -> Array:
    """White noise of variance v has second differences of variance 6 v. A smooth torque has next to none."""
    steps = np.diff(commands, 2, axis=-2)
    return np.sqrt(np.einsum("...tj,...tj->...j", steps, steps) / (6 * max(1, steps.shape[-2])))


def torque_scale(plant: Robot, move: Trajectory) -> Array:
    """The limit or, with none, `HEADROOM` times what a joint needs if it moves like the fastest one."""
    if (known := np.isfinite(effort := plant.limits.effort) & (effort > 0)).all():
        return effort
    ref = move(np.linspace(0.0, move.duration, 101))
    inertia = sampled_masses(plant).diagonal(axis1=1, axis2=2).max(axis=0)
    alike = np.equal.outer(plant.model.prismatic, plant.model.prismatic)
    acceleration = (alike * np.abs(ref.qdd).max(axis=0)).max(axis=1, initial=1.0)
    needed = np.abs(plant.inverse_dynamics(ref.q, ref.qd, ref.qdd)).max(axis=0)
    speed, drives = (alike * np.abs(ref.qd).max(axis=0)).max(axis=1), plant.model.drives
    if_moved = inertia * acceleration + drives.damping * speed + drives.friction
    return np.where(known, effort, HEADROOM * np.maximum(needed, if_moved))


def poses_along(moves: Iterable[Trajectory]) -> Array:
    """Where margins are taken: the ends and the middle of a simple move, and more of any other."""
    poses = [move(np.linspace(0.0, move.duration, 3 if len(move.breaks) == 2 else 7)).q for move in moves]
    return np.unique(np.vstack(poses).round(9), axis=0)


def linear_loops(experiment: Experiment, poses: Array) -> list[LinearLoop]:
    """Empty if the law cannot be linearised."""
    plant, law, dt, setup = experiment.plant, experiment.law, experiment.dt, experiment.setup
    try:
        return [linearise(plant, law, q, dt, setup=setup) for q in poses]
    except NotLinearError:
        return []


def settled(
    simulate: Callable[[float], Run], start: float, model: Model, jiggle: Array | float = 0.0
) -> tuple[Run, int | None]:
    """A run, and any joint that swings hardly less in the second of two spans from `start`.

    A soft law settles slowly, so a doubt is resolved over longer spans. A swing under `jiggle` is none.
    """
    still = model.by_kind(*STILL)
    for span in _SPANS:
        run = simulate(start + 2 * span)
        count = max(1, round(span / run.t[1]))
        before, last = (np.ptp(x, axis=0) / 2 for x in (run.qd[-2 * count : -count], run.qd[-count:]))
        swings = (last > still) & (last > _DECAYING * before) & (np.ptp(run.q[-count:], axis=0) / 2 >= jiggle)
        if not run.diverged and not swings.any():
            return run, None
    return run, _fastest_joint(run) if run.diverged else int(np.argmax(swings * last / still))


def endurance_spans(experiment: Experiment) -> tuple[float, float]:
    """About how many seconds the move is repeated, and how many it is held."""
    most = _MOST_VALUES * experiment.dt / experiment.plant.dof
    repeated, held = _LONG if _may_drift(experiment.law) else _BRIEF
    return min(repeated, most), min(held, most)


def endure(experiment: Experiment, progress: Progress | None = None) -> Endurance:
    """The move there and back again and again, and then in another run a long hold after it."""
    plant, law, move, dt = experiment.plant, experiment.law, experiment.move, experiment.dt
    steady = {frame: x for frame, x in experiment.setup.wrenches.items() if not callable(x)}
    setup = replace(experiment.setup, wrenches=steady, faults=())
    repeated, held = endurance_spans(experiment)
    every, scale = round((setup.control_period or dt) / dt), torque_scale(plant, move)
    half = every * max(4, math.ceil(move.duration / (every * dt)))  # steps, so that all cycles are alike
    cycles = max(_FEWEST_CYCLES, math.ceil(repeated / (2 * half * dt)))
    size = 2 * half * max(1, round(cycles / _WINDOWS))
    repeated = size * dt * round(2 * half * cycles / size)

    def run(reference: Callable[[Array], Reference], part: int, seconds: float) -> Run:
        own: dict[str, Any] = {"parameters": experiment.parameters, "optimise": not experiment.quick}
        own["progress"] = part_of(progress, part, 2)
        return simulate(plant, law, reference, seconds, dt, setup=setup, on_divergence="mark", **own)

    cycle = _there_and_back(move, half * dt)
    if (moving := run(cycle, 0, repeated)).diverged:
        return Endurance(
            _divergence(moving, "of the move repeated"), np.full(plant.dof, np.nan), repeated, 0.0
        )
    figures, when = _by_window(moving, 0, size, every), f"over {repeated:.0f} s of the move repeated"
    del moving  # which may be large
    ref, least = (
        cycle(np.arange(0, 2 * half, every) * dt),
        [plant.model.by_kind(*_LEAST_ERROR), _LEAST_NOISE * scale],
    )
    smooth = 2 * torque_noise(plant.inverse_dynamics(ref.q, ref.qd, ref.qdd))  # at a slow rate, it is not 0
    noise = figures[-1, 1]
    flaw = _drift(plant, figures, np.array(least), when) or _chatter(plant, noise, smooth, scale)
    if flaw := flaw or (_creep(plant, figures, when) if _may_drift(law) else None):
        return Endurance(flaw, noise, repeated, 0.0)

    jiggle = _JIGGLE * (np.asarray(setup.encoder_step) + setup.position_noise)
    still, joint = settled(partial(run, move, 1), move.duration + held, plant.model, jiggle)
    if still.diverged:
        flaw = _divergence(still, "of holding")
    elif joint is not None:
        flaw = Flaw("unstable", f"does not settle in {plant.joint_names[joint]}")
    else:  # a joint that sticks and then hunts may grow to what it has while it moves
        at_rest = _by_window(still, half, every * max(1, int(held / (_WINDOWS * every * dt))), every)
        flaw = _drift(plant, at_rest, figures[-1] + least, f"over {held:.0f} s of holding")
        flaw = flaw or _chatter(plant, at_rest[-1, 1], 0.0 * smooth, scale)
    return Endurance(flaw, noise, repeated, held)


def _by_window(run: Run, start: int, size: int, every: int) -> Array:
    """The `_FIGURES` of each joint, in windows of `size` steps that end with the run."""
    count = (len(run.t) - 1 - start) // size
    error, tau = (x[-1 - count * size : -1].reshape(count, size, -1) for x in (run.error, run.tau))
    return np.stack(
        [np.sqrt(np.einsum("wtj,wtj->wj", error, error) / size), torque_noise(tau[:, ::every])], 1
    )


def _drift(plant: Robot, figures: Array, least: Array, when: str) -> Flaw | None:
    """In any joint, against the first half of the run. The first window has the start's own transient."""
    early = figures[min(1, len(figures) - 1) : max(2, len(figures) // 2)].max(axis=0)
    excess = figures[-1] / (_GROWTH * early + least)
    kind, joint = np.unravel_index(np.argmax(excess), excess.shape)
    growth = figures[-1, kind, joint] / max(early[kind, joint], 1e-3 * least[kind, joint])
    return _growing(plant, int(kind), int(joint), growth, when) if excess.max() > 1 else None


def _creep(plant: Robot, figures: Array, when: str) -> Flaw | None:
    """Long windows average the noise out, so that a slight growth of the worst joint's figure is real."""
    growth = figures[-1].max(axis=1) / np.maximum(figures[0].max(axis=1), _UNMEASURABLE)
    kind = int(np.argmax(growth))
    return (
        _growing(plant, kind, int(np.argmax(figures[-1, kind])), growth[kind], when)
        if growth[kind] > _CREEP
        else None
    )


def _growing(plant: Robot, kind: int, joint: int, growth: float, when: str) -> Flaw:
    where = f"{_FIGURES[kind]} in {plant.joint_names[joint]}"
    return Flaw("drifts", f"drifts: its {where} grows {float(f'{growth:.2g}'):g} times {when}")


def _chatter(plant: Robot, noise: Array, smooth: Array, scale: Array) -> Flaw | None:
    joint = np.argmax(share := (noise - smooth) / scale)
    name, used = plant.joint_names[joint], noise[joint] / scale[joint]
    text = f"chatters in {name}, with torque noise of {used:.0%} of the limit"
    return Flaw("chatters", text) if share[joint] > _CHATTER else None


def _divergence(run: Run, when: str) -> Flaw:
    seconds, joint = run.t[np.isfinite(run.q).all(axis=1)][-1], run.joint_names[_fastest_joint(run)]
    return Flaw("unstable", f"diverges in {joint} after {seconds:.3g} s {when}")


def _may_drift(law: Controller) -> bool:
    """Not if its memory keeps nothing but an integral. Plain Python is too slow for the long runs."""
    rest = np.zeros(law.robot.dof)
    if (isinstance(law, PID | ComputedTorque) and is_ours(type(law))) or not law.traced:
        return False
    return bool(as_vector(law.initial_memory(law.state_at(rest, rest))).size)


def _there_and_back(move: Trajectory, seconds: float) -> Callable[[Array], Reference]:
    """Each way takes `seconds`. The way back is the move in reverse."""

    def reference(t: Array) -> Reference:
        phase = t % (2 * seconds) - seconds
        ref = move(seconds - np.abs(phase))
        return Reference(ref.q, ref.qd * np.where(phase > 0, -1.0, 1.0)[:, None], ref.qdd)

    return reference


def _fastest_joint(run: Run) -> int:
    return int(np.argmax(np.nan_to_num(np.abs(run.qd)).max(axis=0)))
