"""Sensors, controller, delay and plant: one step, and the stretch of steps that a simulation compiles."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from armwright.control import State
from armwright.simulation.forces import demanded_torque, limited, outside_wrenches, sensed_wrench
from armwright.simulation.integrator import advance
from armwright.simulation.plant import PlantState
from armwright.simulation.rig import Rig
from armwright.simulation.stage import Inputs
from armwright.trace import Scalar, all_of, less, less_equal, logical_not, maximum, rint, scan, when, where
from armwright.trace.trees import as_vector, from_vector
from armwright.trajectory import Reference
from armwright.values import Array

LARGEST_STEP = 1.0  # rad or m; a joint that moves further in one step has run away


class Row(NamedTuple):
    """What a step is given."""

    q_ref: Array
    qd_ref: Array
    qdd_ref: Array
    noise: Array  # of position and of velocity, if there is any
    wrenches: Array  # on each of the rig's frames


class Sample(NamedTuple):
    """What a step records, as it begins."""

    q: Array
    qd: Array
    tau: Array
    q_motor: Array | None
    measured: State | None
    signals: dict[str, Array]

    @staticmethod
    def of(rig: Rig, state: PlantState, electronics: Electronics, tau: Array) -> Sample:
        q_motor = rig.plant.at_motors(state.position) if rig.plant.elastic.any() else None
        signals = rig.law.signals(electronics.memory) if rig.law else {}
        return Sample(
            state.position[: len(tau)],
            state.velocity[: len(tau)],
            tau,
            q_motor,
            electronics.measured,
            signals,
        )


class Totals(NamedTuple):
    steps: Scalar  # taken without running away
    diverged: Scalar
    squared_error: Array
    peak_error: Array
    squared_torque: Array
    peak_torque: Array
    saturated: Array  # how many steps asked for more than the torque limit
    stopped: Array  # and how many ended on a stop


class Electronics(NamedTuple):
    memory: Any  # the controller's
    measured: Any  # a State, if the rig keeps it
    queue: Array  # commands, newest first


@dataclass(frozen=True)
class Loop:
    """All that one step hands to the next. Between stretches it is one vector."""

    totals: Totals  # first, so that `steps` and `diverged` lead the vector
    plant: PlantState
    electronics: Electronics
    command: Array  # in force
    phase: Scalar  # steps since the last measurement

    @staticmethod
    def start(rig: Rig, q: Array, qd: Array) -> Loop:
        zeros, law = np.zeros(len(q)), rig.law
        plant = rig.plant.start(q, qd)
        measured = State(*_sensed_side(rig, plant), np.zeros(6) if law and law.sensed_frame else None)
        command = np.zeros((3 if rig.plant.servo else 1, len(q)))
        queue = np.array([command] * rig.queue_length)
        electronics = Electronics(law and law.initial_memory(measured), measured, queue)
        return Loop(Totals(0.0, 0.0, *[zeros] * 6), plant, electronics, command, 0.0).trimmed(rig)

    def trimmed(self, rig: Rig) -> Loop:
        """Without what the next step has no use for."""
        memory, measured, queue = self.electronics
        electronics = Electronics(memory, measured if rig.keeps_readings else None, queue)
        if rig.period is not None:
            return replace(self, electronics=electronics)
        return replace(self, electronics=electronics._replace(queue=queue[:-1]), command=self.command[:0])

    @staticmethod
    def resume(rig: Rig, q0: Array, qd0: Array, vector: Array) -> Loop:
        """From a vector, or from the start if that is all zeros."""
        fresh = Loop.start(rig, q0, qd0)
        return from_vector(fresh, where(vector[0] + vector[1] == 0.0, as_vector(fresh), vector))

    def sound_vector(self) -> Array:
        """What is not finite, in a run that has diverged, becomes 0."""
        vector = as_vector(self)
        return where(less(abs(vector), np.inf), vector, 0.0)


def stretch(
    rig: Rig, q0: Array, qd0: Array, gains: Array, parameters: Array, vector: Array, *rows: Any
) -> Any:
    """Each step's `Sample` if the rig records them, and the loop's vector. A run that diverges stops."""
    rig = rig.for_run(q0, gains, parameters)

    def each(loop: Loop, row: tuple[Array, ...]) -> Any:
        loop, sample = step(rig, loop, Row(*row))
        return loop, sample if rig.record else None, loop.totals.diverged

    loop, samples = scan(each, Loop.resume(rig, q0, qd0, vector), rows)
    return samples, loop.sound_vector()


def step(rig: Rig, loop: Loop, row: Row) -> tuple[Loop, Sample]:
    plant, state, dof = rig.plant, loop.plant, rig.plant.model.dof
    wrenches: dict[str, Array] = {}
    for frame, wrench in zip(rig.frames, row.wrenches, strict=True):
        wrenches[frame] = wrenches.get(frame, 0.0) + wrench

    first, sampled = loop.totals.steps == 0.0, rig.period is not None
    electronics = when(
        loop.phase == 0.0 if sampled else True,
        lambda now: _decide(rig, now, state, row, wrenches, first),
        loop.electronics,
    )
    command, phase = electronics.queue[-1], 0.0
    if sampled:
        command = where((loop.phase == rig.delay) | first, command, loop.command)
        phase = where(loop.phase + 1.0 == rig.period, 0.0, loop.phase + 1.0)

    inputs, moved = Inputs(command, wrenches), state
    if rig.substeps is not None and not rig.external:
        h = rig.dt / rig.substeps
        moved, _ = scan(lambda now, _: (advance(plant, now, inputs, h), None, False), state, rig.substeps)
    elif not rig.external:
        moved = advance(plant, state, inputs, rig.dt)

    demand = demanded_torque(plant, command, state.position, state.velocity)
    q, tau = state.position[:dof], limited(plant, demand)
    finite = less(abs(as_vector((electronics.memory, electronics.queue[0]))), np.inf)
    sound = all_of(
        [loop.totals.diverged == 0.0, *less_equal(abs(moved.velocity), LARGEST_STEP / rig.dt), *finite]
    )
    totals, error = loop.totals, abs(row.q_ref - q)
    totals = Totals(
        totals.steps + where(sound, 1.0, 0.0),
        where(logical_not(sound), 1.0, 0.0),
        totals.squared_error + error * error,
        maximum(totals.peak_error, error),
        totals.squared_torque + tau * tau,
        maximum(totals.peak_torque, abs(tau)),
        totals.saturated + where(less(plant.model.limits.effort, abs(demand)), 1.0, 0.0),
        totals.stopped + (abs(moved.stop) if moved.stop.size else 0.0),
    )
    after = Loop(totals, moved, electronics, command, phase).trimmed(rig)
    return after, Sample.of(rig, state, after.electronics, tau)


def _decide(
    rig: Rig, before: Electronics, state: PlantState, row: Row, wrenches: dict[str, Array], first: Scalar
) -> Electronics:
    """Measure, and put a new command in the queue. Before the first, the same one is taken to have stood."""
    law, period = rig.law, rig.dt * (1.0 if rig.period is None else rig.period)
    measured = _measure(rig, state, row.noise, before.measured, first, period)
    tau, memory = np.zeros(len(row.q_ref)), None
    if law is not None:
        if law.sensed_frame:
            q, qd = state.position[: len(tau)], state.velocity[: len(tau)]
            outside = outside_wrenches(rig.plant, wrenches, q, qd)
            measured = replace(measured, wrench=sensed_wrench(rig.plant, outside, q, law.sensed_frame))
        tau, memory = law.command(before.memory, measured, Reference(*row[:3]), period)
    command = np.array([tau, row.q_ref, row.qd_ref] if rig.plant.servo else [tau])
    return Electronics(
        memory,
        measured,
        np.array([command, *(where(first, command, x) for x in before.queue[: rig.queue_length - 1])]),
    )


def _measure(
    rig: Rig, state: PlantState, noise: Array, before: State, first: Scalar, period: Scalar
) -> State:
    q, qd = _sensed_side(rig, state)
    if rig.noisy:
        q = q + noise[0]
    if rig.encoder_step is not None:
        counted = less(0.0, rig.encoder_step)
        q = where(counted, rint(q / rig.encoder_step) * rig.encoder_step, q)
        qd = where(counted, where(first, qd, (q - before.q) * (1.0 / period)), qd)
    return State(q, qd + noise[1] if rig.noisy else qd)


def _sensed_side(rig: Rig, state: PlantState) -> tuple[Array, Array]:
    dof = rig.plant.model.dof
    if rig.link_encoder:
        return state.position[:dof], state.velocity[:dof]
    return rig.plant.at_motors(state.position), rig.plant.at_motors(state.velocity)
