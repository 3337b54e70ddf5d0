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
from armwright.control.controller import Controller, Gains, Memory, State, gain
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


@dataclass(frozen=True, eq=False)
class PlainLaw(Controller):
    """A function `policy(t, state, ref) -> tau` as a controller, whose memory counts its steps."""

    policy: Policy = field(kw_only=True)
    traced = False

    def initial_memory(self, state: State) -> Memory:
        return 0.0

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Any, Memory]:
        return self.policy(memory * dt, state, ref), memory + 1.0


@dataclass(frozen=True, eq=False)
class _Relay(Controller):
    """Stands in for a plain controller in compiled code: its one gain is the torque that was chosen."""

    tau: Gains = gain()
    frame: str | None = None

    @property
    def sensed_frame(self) -> str | None:
        return self.frame

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        return self.gains["tau"], memory


def relayed(loop: ClosedLoop) -> ClosedLoop:
    """The loop with a relay in place of a controller that cannot be traced."""
    if loop.law is None or loop.law.traced:
        return loop
    dof, relay = loop.plant.model.dof, _Relay(loop.law.robot, tau=0.0, frame=loop.law.sensed_frame)
    return replace(loop, law=relay.with_raw_gains({"tau": range(dof)}), gain_count=dof, relayed=True)


@dataclass(frozen=True)
class _Outcome:
    vector: Array
    sample: Array
    measured: Array
    on_joints: Array  # the motors' torque with that of the surroundings


def _one_step(loop: ClosedLoop, *arguments: Array) -> _Outcome:
    """For an external plant, `q0` and `qd0` are its present state."""
    inputs, vector, row = split_arguments(arguments)
    loop = loop.for_run(inputs)
    state = LoopState.resume(loop, inputs.q0, inputs.qd0, vector)
    if loop.external:
        state = replace(state, arm=loop.plant.start(inputs.q0, inputs.qd0))
    after, sample = step(loop, state, row)
    outside = outside_wrenches(loop.plant, loop.applied(row.wrenches), sample.q, sample.qd)
    on_joints = sample.tau + external_torque(loop.plant.model, sample.q, outside)
    return _Outcome(*map(finite_vector, (after, sample, after.controller.measured, on_joints)))


class PlainLoop:
    """Called as the compiled `run_chunk` is, for one run."""

    def __init__(
        self,
        loop: ClosedLoop,
        law: Controller | None,
        arguments: Sequence[Argument],
        recording: Recording,
        move: Move | None,
    ) -> None:
        self._step = Compiled(_one_step, loop, [a._replace(table=False) for a in arguments])
        self._law = None if law is None or law.traced else law
        self._recording, self._move, self._period = recording, move, loop.period or 1.0
        self._seconds = loop.dt * self._period
        self._state: Sequence[Array] = ()
        self._tau = np.zeros(loop.plant.model.dof)
        self._signals: list[dict[str, Array]] = []
        self.memory: Memory = None

    def __call__(self, *arguments: Array, out: list[Array]) -> tuple[None, Array]:
        (q0, qd0, gains, *fixed), vector, rows = split_arguments(arguments)
        samples, state = [], self._state or (q0, qd0)
        for row in zip(*rows, strict=True):
            if self._law is not None:
                if vector[STEPS] % self._period == 0:  # a trial step tells what the sensors read
                    reading = self._step(*state, self._tau, *fixed, vector, *row).measured
                    self._control(self._law, reading, Row(*row), first=vector[STEPS] == 0)
                gains = self._tau
                self._signals += [self._law.signals(self.memory)] if out else []
            outcome = self._step(*state, gains, *fixed, vector, *row)
            vector = outcome.vector
            samples.append(outcome.sample)
            if vector[DIVERGED]:
                break
            if self._move is not None:
                state = self._state = [
                    np.fmax(np.fmin(x, _RUNAWAY), -_RUNAWAY) for x in self._move(outcome.on_joints)
                ]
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

    def _control(self, law: Controller, reading: Array, row: Row, *, first: bool) -> None:
        dof = len(self._tau)
        measured = law.state_at(reading[:dof], reading[dof : 2 * dof], reading[2 * dof :])
        if first:
            self.memory = law.initial_memory(measured)
        ref = Reference(row.q_ref.copy(), row.qd_ref.copy(), row.qdd_ref.copy())
        tau, self.memory = law.command(self.memory, measured, ref, self._seconds)
        self._tau = as_finite("The controller's torque", tau)
