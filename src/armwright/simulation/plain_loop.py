"""The loop in Python, for a controller that cannot be traced or a plant that is not ours.

Each step is still the compiled one, so sensors, delay and limits act just as in the native loop.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends import Compiled
from armwright.control.controller import Controller, Memory, State
from armwright.mechanics.dynamics import external_torque
from armwright.simulation.closed_loop import ClosedLoop
from armwright.simulation.forces import outside_wrenches
from armwright.simulation.recording import Recording
from armwright.simulation.stepping import (
    DIVERGED,
    STEPS,
    LoopState,
    Row,
    finite_vector,
    split_arguments,
    step,
)
from armwright.trace import Argument, Scalar
from armwright.trace.trees import flatten, from_vector
from armwright.trajectory import Reference
from armwright.values import Array, as_finite

Policy = Callable[[float, State, Reference], ArrayLike]
_RUNAWAY = 1e12  # stands in for what is not finite in an external plant's state

Move = Callable[[Array], tuple[Array, Array]]
Feel = Callable[[], Array]


@dataclass(frozen=True, eq=False)
class PlainLaw(Controller):
    """A function `policy(t, state, ref) -> tau` as a controller, whose memory counts its steps."""

    policy: Policy = field(kw_only=True)
    traced = False
    exerts_wrench = True  # it gets whatever the reference has

    def initial_memory(self, state: State) -> Memory:
        return 0.0

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Any, Memory]:
        return self.policy(memory * dt, state, ref), memory + 1.0


def _resumed(
    loop: ClosedLoop, now: Array, touch: Array, *arguments: Array
) -> tuple[ClosedLoop, LoopState, Row]:
    """`now` is the position and velocity of an external plant, and `touch` the wrench of its own contacts."""
    inputs, vector, row = split_arguments(arguments)
    loop = loop.for_run(inputs)
    state = LoopState.resume(loop, inputs, vector)
    if loop.sampled.external:
        kept = {name: getattr(state.plant.arm, name) for name in ("heat", "ramp", "anchors")}
        arm = replace(loop.sampled.plant.start(*now), **kept)
        state = state._replace(plant=state.plant._replace(arm=arm))
        if frame := loop.sampled.sensed_frame:  # a last wrench, which only the sensor is to feel
            loop = replace(loop, sampled=replace(loop.sampled, frames=(*loop.sampled.frames, frame)))
            row = row._replace(wrenches=np.vstack([row.wrenches, touch]))
    return loop, state, row


def _sense(loop: ClosedLoop, *arguments: Array) -> Array:
    """What the next step's sensors read."""
    loop, state, row = _resumed(loop, *arguments)
    sampled = loop.sampled
    sensors = sampled.sense(state.plant, sampled.applied(row.wrenches), sampled.dt * sampled.period_steps)
    return finite_vector(sensors.measured)


def _step(given: ClosedLoop, tau: Array, *arguments: Array) -> tuple[Array, ...]:
    """The state, the sample and, for an external plant, the motors' torque with that of the surroundings."""
    loop, state, row = _resumed(given, *arguments)
    (after, sample), plant, on_joints = step(loop, state, row, tau), loop.sampled.plant, np.zeros(0)
    if loop.sampled.external:
        applied = given.sampled.applied(row.wrenches[: len(given.sampled.frames)])
        outside = outside_wrenches(plant, applied, sample.q, sample.qd, state.plant.arm.anchors)
        on_joints = sample.tau + external_torque(plant.model, sample.q, outside)
    return tuple(map(finite_vector, (after, sample, on_joints)))


class PlainLoop:
    """Called as the compiled `run_chunk` is, for one run."""

    def __init__(
        self,
        loop: ClosedLoop,
        law: Controller | None,
        arguments: Sequence[Argument],
        recording: Recording,
        move: Move | None,
        feel: Feel | None,
    ) -> None:
        sampled = loop.sampled
        shared = [Argument("now", (2, sampled.dof)), Argument("touch", (6,))]
        shared += [a._replace(table=False) for a in arguments]
        self._feel = feel or (lambda: np.zeros(6))
        self._sense = Compiled(_sense, loop, shared)
        self._step = Compiled(_step, loop, [Argument("tau", (sampled.dof,)), *shared])
        self._law = None if law is None or law.traced else law
        self._recording, self._move, self._period = recording, move, sampled.period_steps
        self._seconds = sampled.dt * self._period
        self._now: Array | None = None
        self._tau = np.zeros(sampled.dof)
        self._signals: list[dict[str, Array]] = []
        self.memory: Memory = None

    def __call__(self, *arguments: Array, out: list[Array]) -> tuple[None, Array]:
        inputs, vector, rows = split_arguments(arguments)
        samples, now = [], np.array([inputs.q0, inputs.qd0]) if self._now is None else self._now
        for row in zip(*rows, strict=True):
            touch = self._feel()
            if self._law is not None:
                if vector[STEPS] % self._period == 0:
                    reading = self._sense(now, touch, *inputs, vector, *row)
                    self._control(self._law, reading, Row(*(x.copy() for x in row)), vector[STEPS])
                self._signals += [self._law.signals(self.memory)] if out else []
            vector, sample, on_joints = self._step(self._tau, now, touch, *inputs, vector, *row)
            samples.append(sample)
            if vector[DIVERGED]:
                break
            if self._move is not None:
                now = self._now = np.fmax(np.fmin(self._move(on_joints), _RUNAWAY), -_RUNAWAY)
        recorded = flatten(from_vector(self._recording.sample_like, np.array(samples)))[0]
        for target, values in zip(out, recorded, strict=False):
            target[: len(values)] = values
        return None, vector

    def signals(self, samples: int) -> dict[str, Array]:
        """The plain controller's, which are NaN after a divergence."""
        first = self._signals[0] if self._signals else {}
        missing = samples - len(self._signals)
        return {
            name: np.array([s[name] for s in self._signals] + [x * np.nan] * missing)
            for name, x in first.items()
        }

    def _control(self, law: Controller, reading: Array, row: Row, steps: float) -> None:
        dof = len(self._tau)
        measured = law.state_at(reading[:dof], reading[dof : 2 * dof], reading[2 * dof :])
        if steps == 0:
            self.memory = law.initial_memory(measured)
        ref = row.setpoint(steps / self._period * self._seconds)
        tau, self.memory = law.command(self.memory, measured, ref, self._seconds)
        self._tau = as_finite("The controller's torque", tau)
