"""What a comparison was not told, and how each law fares if that is otherwise."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from armwright.control.default_gains import sampled_masses
from armwright.linear.margins import Margins
from armwright.robot.robot import Robot
from armwright.simulation.sampled_plant import MOST_DELAYED_COMMANDS, SampledPlant
from armwright.simulation.setup import Setup, SharedSetup
from armwright.studies.model_errors import perturbed_parameters
from armwright.studies.soundness import (
    Endurance,
    Flaw,
    endurance_spans,
    endure,
    linear_loops,
    poses_along,
    with_some_noise,
)
from armwright.studies.work import Experiment, part_of
from armwright.values import Array, Progress

MODEL_ERROR = 0.1
_ROTOR_PER_TORQUE = 0.01  # kg m² per N m of the limit: about what geared arms have, from hobby servos up
_LEAST_DELAY = 1e-3  # s
_ABSENT = 1e-30  # a parameter that is 0 would have no code
_BRIEF_STEPS = 150_000  # both a step and the optimising cost in proportion to the loop's size
_STRAYS = 2.0  # times its peak error without the doubt


class Doubt(NamedTuple):
    """One thing that may be otherwise on the real arm."""

    condition: str  # such as "with sensor noise"
    remedy: str  # how to settle it
    parameters: Array
    setup: Setup


class Outcome(NamedTuple):
    """Of one law under one doubt."""

    rms_error: Array  # by move and joint
    failure: str  # a predicate, such as "turns unstable", or empty


@dataclass(frozen=True, eq=False)
class Scrutiny:
    """What was found of one law, beyond its errors on the moves."""

    margins: Margins | None  # in the pose with the least delay margin; None if it cannot be linearised
    flaw: Flaw | None  # a law with one cannot win
    endurance: Endurance | None  # None if it is unstable anyway
    outcomes: Mapping[str, Outcome]  # by the doubt's condition; empty for a law with a flaw


def on_shared_code(experiment: Experiment, doubt: Doubt | None = None) -> Experiment:
    """The same run, or that under a doubt. One compiled loop serves them all."""
    plant, delay = experiment.plant, experiment.setup.delay
    setup, parameters = (doubt.setup, doubt.parameters) if doubt else (experiment.setup, plant.parameters)
    parameters = np.where(_rotors(plant) & (parameters == 0), _ABSENT, parameters)
    shared = SharedSetup(**vars(setup), delays=(delay, delay + _more_delay(experiment)), any_noise=True)
    return replace(experiment, setup=shared, parameters=parameters)


def paced(experiments: Sequence[Experiment], doubts: Sequence[Doubt]) -> list[Experiment]:
    """Those of one law: `quick` if all its runs are over before optimising its loop would have paid."""
    first = experiments[0]
    on_moves = (1 + len(doubts)) * sum(x.duration or x.move.duration for x in experiments)
    enduring = sum(endurance_spans(first))
    sampled = SampledPlant.of(first.plant, first.setup, first.dt, holder=first.plant, sensed_frame=None)
    steps = (on_moves + enduring) / first.dt * (sampled.substeps or 1.0)
    return [replace(x, quick=x.quick or steps < _BRIEF_STEPS) for x in experiments]


def _more_delay(experiment: Experiment) -> float:
    """A period, or more if that is short; but none if a simulation has no room for it."""
    setup, dt = experiment.setup, experiment.dt
    period, servo = setup.control_period or dt, np.max(setup.servo.delay) if setup.servo else 0.0
    more = dt * math.ceil(max(period, _LEAST_DELAY) / dt - 1e-6)
    return more if setup.delay + servo + more < (MOST_DELAYED_COMMANDS - 1) * period else 0.0


def lacks_rotors(robot: Robot) -> bool:
    return not robot.model.drives.has("rotor_inertia")


def doubts_of(experiment: Experiment, *, trials: bool) -> list[Doubt]:
    """`trials` have tried errors in the model already."""
    plant, setup, own = experiment.plant, experiment.setup, experiment.plant.parameters
    found = []
    if lacks_rotors(plant):
        geared = own.copy()
        geared[_rotors(plant)] = _usual_rotors(plant)
        condition = "with a geared arm's rotors, which the model lacks"
        found.append(Doubt(condition, "add the drives' rotor inertia, or identify the arm", geared, setup))
    if not trials:
        wrong = perturbed_parameters(plant, MODEL_ERROR, 1, experiment.seed)[0]
        found.append(Doubt(f"with a model that is {MODEL_ERROR:.0%} off", "identify the arm", wrong, setup))
    if more := _more_delay(experiment):
        late = replace(setup, delay=setup.delay + more)
        found.append(Doubt(f"with {1e3 * more:.3g} ms more delay", "measure the delay", own, late))
    if (noisy := with_some_noise(setup)) is not setup:
        found.append(Doubt("with sensor noise", "state the encoders' steps or noise", own, noisy))
    return found


def scrutinise(
    experiments: Sequence[Experiment],
    doubts: Sequence[Doubt],
    bound: Array,
    peak_errors: Array,
    progress: Progress | None = None,
) -> Scrutiny:
    """Of one law, from its experiment on each move and its peak errors there. Past `bound` it strays."""
    loops = linear_loops(experiments[0], poses_along(x.move for x in experiments))
    margins = min(map(Margins, loops), key=lambda x: (not x.loop.unstable, x.delay), default=None)
    if margins and margins.loop.unstable:
        return Scrutiny(margins, Flaw("unstable", f"is unstable in {margins.weakest_joint}"), None, {})
    if np.isinf(peak_errors).any():
        return Scrutiny(margins, Flaw("unstable", "diverged"), None, {})
    fastest = min(experiments, key=lambda x: x.move.duration)
    noisy = replace(fastest, setup=with_some_noise(fastest.setup))
    endurance, outcomes, on_noise = endure(on_shared_code(noisy), part_of(progress, 0, 2)), {}, ""
    if endurance.flaw and endurance.flaw.kind == "chatters" and noisy.setup is not fastest.setup:
        on_noise = endurance.flaw.text  # the noise was only assumed, so that alone is a doubt and no flaw
        endurance = endurance._replace(flaw=endure(on_shared_code(fastest)).flaw)
    for i, doubt in enumerate(() if endurance.flaw else doubts):
        runs = [on_shared_code(x, doubt).simulate(on_divergence="mark") for x in experiments]
        more, peaks = doubt.setup.delay - fastest.setup.delay, np.array([run.peak_error for run in runs])
        failure = on_noise if doubt.setup.noisy else ""
        if np.isinf(peaks).any() or (more and any(loop.delayed(more).unstable for loop in loops)):
            failure = "turns unstable"
        elif (peaks > np.maximum(bound, _STRAYS * peak_errors)).any():
            failure = strays(fastest.plant, peaks.max(axis=0), bound)
        outcomes[doubt.condition] = Outcome(np.array([run.rms_error for run in runs]), failure)
        if progress:
            progress(0.5 + 0.5 * (i + 1) / len(doubts))
    return Scrutiny(margins, endurance.flaw, endurance, outcomes)


def strays(plant: Robot, errors: Array, bound: Array) -> str:
    """A predicate, of the joint that is farthest past its bound."""
    joint = np.argmax(errors / bound)
    return f"strays by {errors[joint]:.2g} {'m' if plant.model.prismatic[joint] else 'rad'}"


def _rotors(robot: Robot) -> Array:
    """Which of its parameters are rotor inertias."""
    return np.array([name.endswith(".rotor_inertia") for name in robot.parameter_names])


def _usual_rotors(robot: Robot) -> Array:
    """No more than the most that the links give a joint of the same kind, as files overstate their limits."""
    inertia = sampled_masses(robot).diagonal(axis1=1, axis2=2).mean(axis=0)
    alike = np.equal.outer(robot.model.prismatic, robot.model.prismatic)
    effort = robot.limits.effort
    return np.where(
        np.isfinite(effort),
        np.minimum(_ROTOR_PER_TORQUE * effort, (alike * inertia).max(axis=1)),
        inertia / 2,
    )
