"""One step of sensors, controller, delay and plant, and the chunk of steps that a simulation compiles."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from armwright.control.controller import Memory, State
from armwright.control.guard.guard import Guard
from armwright.simulation.closed_loop import ClosedLoop, RunInputs
from armwright.simulation.faults import FaultState, Injection
from armwright.simulation.forces import demanded_torque, limited, outside_wrenches, sensed_wrench
from armwright.simulation.integrator import Inputs, advance
from armwright.simulation.plant import PlantState
from armwright.trace import (
    Scalar,
    all_of,
    less,
    less_equal,
    logical_and,
    logical_not,
    maximum,
    minimum,
    rint,
    scan,
    when,
    where,
)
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
    wrenches: Array  # on each of the loop's frames

    @property
    def reference(self) -> Reference:
        return Reference(self.q_ref, self.qd_ref, self.qdd_ref)


class Sample(NamedTuple):
    """What a step records, as it begins."""

    q: Array
    qd: Array
    tau: Array
    q_motor: Array | None
    measured: State | None
    signals: dict[str, Array]

    @staticmethod
    def of(loop: ClosedLoop, arm: PlantState, controller: ControllerState, tau: Array) -> Sample:
        q, qd = arm.position[: len(tau)], arm.velocity[: len(tau)]
        q_motor = loop.plant.at_motors(arm.position) if loop.plant.elastic.any() else None
        signals = loop.law.signals(controller.memory) if loop.law else {}
        return Sample(q, qd, tau, q_motor, controller.measured, signals)


class Totals(NamedTuple):
    steps: Scalar  # taken without running away
    diverged: Scalar
    squared_error: Array
    peak_error: Array
    squared_torque: Array
    peak_torque: Array
    saturated: Array  # how many steps asked for more than the torque limit
    stopped: Array  # and how many ended on a stop


STEPS, DIVERGED = map(Totals._fields.index, ("steps", "diverged"))  # their places in a state's vector


class ControllerState(NamedTuple):
    memory: Memory
    measured: Any  # the last State that it was told, if the loop stores that
    queue: Array  # commands on their way to the motors, newest first
    faults: FaultState | None


@dataclass(frozen=True)
class LoopState:
    """All that one step hands to the next. Between chunks it is one vector."""

    totals: Totals  # first, so that they lead the vector
    arm: PlantState
    controller: ControllerState
    command: Array  # in force
    phase: Scalar  # steps since the last measurement

    @staticmethod
    def start(loop: ClosedLoop, q: Array, qd: Array) -> LoopState:
        zeros, law = np.zeros(len(q)), loop.law
        arm = loop.plant.start(q, qd)
        measured = State(*_at_encoders(loop, arm), np.zeros(6) if law and law.sensed_frame else None)
        command = np.zeros((3 if loop.plant.servo else 1, len(q)))
        queue = np.array([command] * loop.queue_length)
        faults = FaultState.start(measured) if loop.faults else None
        controller = ControllerState(law and law.initial_memory(measured), measured, queue, faults)
        return LoopState(Totals(0.0, 0.0, *[zeros] * 6), arm, controller, command, 0.0).trimmed(loop)

    def trimmed(self, loop: ClosedLoop) -> LoopState:
        """Without what the next step has no use for."""
        controller = self.controller if loop.stores_measurement else self.controller._replace(measured=None)
        if loop.period is not None:
            return replace(self, controller=controller)
        return replace(
            self, controller=controller._replace(queue=controller.queue[:-1]), command=self.command[:0]
        )

    @staticmethod
    def resume(loop: ClosedLoop, q0: Array, qd0: Array, vector: Array) -> LoopState:
        """From a vector, or from the start if that has taken no step."""
        fresh = LoopState.start(loop, q0, qd0)
        return from_vector(fresh, where(vector[STEPS] + vector[DIVERGED] == 0.0, as_vector(fresh), vector))


def finite_vector(tree: Any) -> Array:
    """What is not finite, in a run that has diverged, becomes 0."""
    vector = as_vector(tree)
    return where(less(abs(vector), np.inf), vector, 0.0)


def split_arguments(arguments: Sequence[Any]) -> tuple[RunInputs, Array, Row]:
    """Those of compiled code: a run's inputs, its state's vector, and a row or a table of rows."""
    count = len(RunInputs._fields)
    return RunInputs(*arguments[:count]), arguments[count], Row(*arguments[count + 1 :])


def run_chunk(loop: ClosedLoop, *arguments: Any) -> tuple[Sample | None, Array]:
    """Each step's `Sample` if the loop records them, and the state's vector. A run that diverges stops."""
    inputs, vector, rows = split_arguments(arguments)
    loop = loop.for_run(inputs)

    def each(state: LoopState, row: tuple[Array, ...]) -> Any:
        state, sample = step(loop, state, Row(*row))
        return state, sample if loop.record else None, state.totals.diverged

    state, samples = scan(each, LoopState.resume(loop, inputs.q0, inputs.qd0, vector), tuple(rows))
    return samples, finite_vector(state)


def step(loop: ClosedLoop, state: LoopState, row: Row) -> tuple[LoopState, Sample]:
    plant, arm, dof = loop.plant, state.arm, loop.plant.model.dof
    wrenches = loop.applied(row.wrenches)
    first, sampled = state.totals.steps == 0.0, loop.period is not None
    controller, due, fault = state.controller, state.phase == 0.0 if sampled else True, None
    if controller.faults is not None:
        fault = Injection.acting(loop.faults, state.totals.steps)
        faults = controller.faults.with_walls(fault, arm.position[:dof], arm.velocity[:dof])
        controller = controller._replace(faults=faults._replace(waited=faults.waited + 1.0))
        due = logical_and(due, fault.late == 0.0)
        if plant.stops is not None:
            (lower, upper), (below, above) = plant.stops, faults.walls
            plant = replace(plant, stops=(maximum(lower, below), minimum(upper, above)))
    controller = when(due, lambda now: _control(loop, now, arm, row, wrenches, first, fault), controller)
    newest, command, phase = controller.queue[0], controller.queue[-1], 0.0
    if sampled:
        command = where((state.phase == loop.delay) | first, command, state.command)
        phase = where(state.phase + 1.0 == loop.period, 0.0, state.phase + 1.0)

    inputs, moved = Inputs(command, wrenches), arm
    if loop.substeps is not None and not loop.external:
        h = loop.dt / loop.substeps
        moved, _ = scan(lambda now, _: (advance(plant, now, inputs, h), None, False), arm, loop.substeps)
    elif not loop.external:
        moved = advance(plant, arm, inputs, loop.dt)

    demand = demanded_torque(plant, command, arm.position, arm.velocity)
    q, tau = arm.position[:dof], limited(plant, demand)
    finite = less(abs(as_vector((controller.memory, newest))), np.inf)
    bounded = all_of(
        [state.totals.diverged == 0.0, *less_equal(abs(moved.velocity), LARGEST_STEP / loop.dt), *finite]
    )
    totals, error = state.totals, abs(row.q_ref - q)
    totals = Totals(
        totals.steps + where(bounded, 1.0, 0.0),
        where(logical_not(bounded), 1.0, 0.0),
        totals.squared_error + error * error,
        maximum(totals.peak_error, error),
        totals.squared_torque + tau * tau,
        maximum(totals.peak_torque, abs(tau)),
        totals.saturated + where(less(plant.model.limits.effort, abs(demand)), 1.0, 0.0),
        totals.stopped + (abs(moved.stop) if moved.stop.size else 0.0),
    )
    after = LoopState(totals, moved, controller, command, phase).trimmed(loop)
    return after, Sample.of(loop, arm, after.controller, tau)


def _control(
    loop: ClosedLoop,
    before: ControllerState,
    arm: PlantState,
    row: Row,
    wrenches: dict[str, Array],
    first: Scalar,
    fault: Injection | None,
) -> ControllerState:
    """Measure, and put a new command in the queue. The first command fills the whole queue."""
    law, period = loop.law, loop.dt * (1.0 if loop.period is None else loop.period)
    if (faults := before.faults) is not None:
        period = where(first, period, loop.dt * faults.waited)
    measured = _measure(loop, arm, row.noise, before.measured, first, period)
    tau, memory = np.zeros(len(row.q_ref)), None
    if law is not None:
        if law.sensed_frame:
            q, qd = arm.position[: len(tau)], arm.velocity[: len(tau)]
            outside = outside_wrenches(loop.plant, wrenches, q, qd)
            measured = replace(measured, wrench=sensed_wrench(loop.plant, outside, q, law.sensed_frame))
        told = measured
        if fault is not None and faults is not None:
            (told, faults), row = faults.told(fault, measured), row._replace(q_ref=row.q_ref + fault.jump)
        if fault is not None and isinstance(law, Guard):
            tau, memory = law.respond(before.memory, told, row.reference, period, fault.request)
        else:
            tau, memory = law.command(before.memory, told, row.reference, period)
    command = np.array([tau, row.q_ref, row.qd_ref] if loop.plant.servo else [tau])
    older = (where(first, command, x) for x in before.queue[: loop.queue_length - 1])
    return ControllerState(memory, measured, np.array([command, *older]), faults)


def _measure(
    loop: ClosedLoop, arm: PlantState, noise: Array, before: State, first: Scalar, period: Scalar
) -> State:
    q, qd = _at_encoders(loop, arm)
    if loop.noisy:
        position_noise, velocity_noise = noise
        q = q + position_noise
    if loop.encoder_step is not None:
        quantised = less(0.0, loop.encoder_step)
        q = where(quantised, rint(q / loop.encoder_step) * loop.encoder_step, q)
        qd = where(quantised, where(first, qd, (q - before.q) * (1.0 / period)), qd)
    return State(q, qd + velocity_noise if loop.noisy else qd)


def _at_encoders(loop: ClosedLoop, arm: PlantState) -> tuple[Array, Array]:
    dof = loop.plant.model.dof
    if loop.link_encoder:
        return arm.position[:dof], arm.velocity[:dof]
    return loop.plant.at_motors(arm.position), loop.plant.at_motors(arm.velocity)
