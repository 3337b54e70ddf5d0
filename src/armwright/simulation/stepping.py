"""One step of the closed loop, and the chunk of steps that a simulation compiles."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from armwright.control.controller import Memory, State
from armwright.control.guard.goal_guard import GoalGuard
from armwright.control.guard.guard import Guard
from armwright.control.setpoint import Setpoint, as_reference
from armwright.simulation.closed_loop import ClosedLoop, RunInputs
from armwright.simulation.faults import FaultState, Injection
from armwright.simulation.forces import limited
from armwright.simulation.integrator import is_bounded
from armwright.simulation.sampled_plant import SampledState, Sensors
from armwright.trace import Scalar, all_of, less, logical_and, maximum, minimum, scan, when, where
from armwright.trace.trees import as_vector, from_vector
from armwright.values import Array


class Row(NamedTuple):
    """What a step is given."""

    q_ref: Array
    qd_ref: Array
    qdd_ref: Array
    wrenches: Array  # on each of the plant's frames
    ahead: Array  # the law's preview, as (time, derivative, joint)
    wrench_ref: Array  # empty, unless the law exerts one

    def setpoint(self, t: Scalar) -> Setpoint:
        ahead = as_reference(self.ahead)
        return Setpoint(self.q_ref, self.qd_ref, self.qdd_ref, t=t, ahead=ahead, wrench=self.wrench_ref)


class Sample(NamedTuple):
    """What a step records, as it begins."""

    q: Array
    qd: Array
    tau: Array
    q_motor: Array | None
    measured: State | None
    signals: dict[str, Array]
    contact: Array | None

    @staticmethod
    def of(loop: ClosedLoop, state: SampledState, memory: Memory, tau: Array) -> Sample:
        plant, arm = loop.sampled.plant, state.arm
        q, qd = arm.position[: len(tau)], arm.velocity[: len(tau)]
        q_motor = plant.at_motors(arm.position) if plant.elastic.any() else None
        measured = None if loop.sampled.reads_true_state and not loop.faults else state.sensors.measured
        signals, contact = loop.law.signals(memory) if loop.law else {}, loop.sampled.contacts(arm)[0]
        return Sample(q, qd, tau, q_motor, measured, signals, contact if plant.planes else None)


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


class LoopState(NamedTuple):
    """All that one step hands to the next. Between chunks it is one vector."""

    totals: Totals  # first, so that they lead the vector
    plant: SampledState
    memory: Memory
    faults: FaultState | None

    @staticmethod
    def start(loop: ClosedLoop, inputs: RunInputs) -> LoopState:
        plant = loop.sampled.start(inputs.q0, inputs.qd0, inputs.generator)
        totals, measured = Totals(0.0, 0.0, *np.zeros((6, len(inputs.q0)))), plant.sensors.measured
        faults = FaultState.start(measured) if loop.faults else None
        return LoopState(totals, plant, loop.law and loop.law.initial_memory(measured), faults)

    @staticmethod
    def resume(loop: ClosedLoop, inputs: RunInputs, vector: Array) -> LoopState:
        """From a vector, or from the start if that has taken no step."""
        fresh = LoopState.start(loop, inputs)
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
        state, sample = step(loop, state, Row(*row), np.zeros(len(inputs.q0)))
        return state, sample if loop.record else None, state.totals.diverged

    state, samples = scan(each, LoopState.resume(loop, inputs, vector), tuple(rows))
    return samples, finite_vector(state)


class _Decision(NamedTuple):
    sensors: Sensors
    memory: Memory
    faults: FaultState | None
    command: Array


def step(loop: ClosedLoop, state: LoopState, row: Row, tau: Array) -> tuple[LoopState, Sample]:
    """`tau` is the command's torque if the loop has no law of its own."""
    sampled, now, faults, dof = loop.sampled, state.plant, state.faults, loop.sampled.dof
    due = on_time = True if sampled.period is None else now.commands.age == sampled.period
    fault, q = None, now.arm.position[:dof]
    if faults is not None:
        fault = Injection.acting(loop.faults, now.steps)
        faults = faults.with_walls(fault, q, now.arm.velocity[:dof])._replace(waited=faults.waited + 1.0)
        on_time = logical_and(due, fault.late == 0.0)
        if sampled.plant.stops is not None:
            (lower, upper), (below, above) = sampled.plant.stops, faults.walls
            stops = maximum(lower, below), minimum(upper, above)
            sampled = replace(sampled, plant=replace(sampled.plant, stops=stops))

    # While the controller is late, its last command is sent again.
    last = _Decision(now.sensors, state.memory, faults, now.commands.queue[0])
    sensors, memory, faults, command = when(on_time, lambda x: _decide(loop, x, now, row, tau, fault), last)
    commands = when(due, lambda x: sampled.send(now._replace(commands=x), command), now.commands)
    now = now._replace(sensors=sensors, commands=commands)
    after, demand = sampled.actuate(now, sampled.applied(row.wrenches))

    totals, error, tau = state.totals, abs(row.q_ref - q), limited(sampled.plant, demand)
    finite = less(abs(as_vector((memory, command))), np.inf)
    bounded = all_of([totals.diverged == 0.0, is_bounded(after.arm, sampled.dt), *finite])
    totals = Totals(
        totals.steps + where(bounded, 1.0, 0.0),
        where(bounded, 0.0, 1.0),
        totals.squared_error + error * error,
        maximum(totals.peak_error, error),
        totals.squared_torque + tau * tau,
        maximum(totals.peak_torque, abs(tau)),
        totals.saturated + where(less(sampled.plant.model.limits.effort, abs(demand)), 1.0, 0.0),
        totals.stopped + (abs(after.arm.stop) if after.arm.stop.size else 0.0),
    )
    if sampled.reads_true_state and sampled.queue_length == 1 and faults is None:  # spare carrying them on
        after = state.plant._replace(steps=after.steps, arm=after.arm)
    return LoopState(totals, after, memory, faults), Sample.of(loop, now, memory, tau)


def _decide(
    loop: ClosedLoop, last: _Decision, now: SampledState, row: Row, tau: Array, fault: Injection | None
) -> _Decision:
    sampled, law, (sensors, memory, faults, _) = loop.sampled, loop.law, last
    period = sampled.dt * sampled.period_steps
    if faults is not None:
        period = where(now.steps == 0.0, period, sampled.dt * faults.waited)
    sensors = sampled.sense(now._replace(sensors=sensors), sampled.applied(row.wrenches), period)
    told, ref = sensors.measured, row.setpoint(now.steps * sampled.dt)
    if fault is not None and faults is not None:
        (told, faults), ref = faults.told(fault, told), replace(ref, q=ref.q + fault.jump)
    if fault is not None and isinstance(law, Guard | GoalGuard):
        tau, memory = law.respond(memory, told, ref, period, fault.request)
    elif law is not None:
        tau, memory = law.command(memory, told, ref, period)
    command = [tau, ref.q, ref.qd] if sampled.plant.servo else [tau]
    if law is not None and law.sends_goals:
        command = [np.zeros(len(tau)), tau, np.zeros(len(tau))]
    return _Decision(sensors, memory, faults, np.array(command))
