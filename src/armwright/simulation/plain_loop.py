"""The loop in Python, for a controller that cannot be traced or a plant that is not ours.

Each step is still the compiled one, so sensors, delay and limits act just as in the native loop.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from armwright.backends import Compiled
from armwright.control import Controller, State
from armwright.control.controller import Gains, Memory, gain
from armwright.mechanics.wrenches import external_torque
from armwright.simulation.stepping import Loop, Row, step
from armwright.simulation.forces import outside_wrenches
from armwright.simulation.recording import Recording
from armwright.simulation.rig import Rig
from armwright.trace import Argument, Scalar, less, where
from armwright.trace.trees import as_vector, flatten, from_vector
from armwright.trajectory import Reference
from armwright.values import Array, as_finite

Policy = Callable[[float, State, Reference], Any]
_RUNAWAY = 1e12  # stands in for what is not finite in an external plant's state

Move = Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class PlainLaw(Controller):
    """A function `policy(t, state, ref) -> tau` as a controller, whose memory counts its steps."""

    policy: Policy = field(kw_only=True)
    traced = False

    def initial_memory(self, state: State) -> Memory:
        return 0.0

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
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
        return self.tau, memory


def relayed(rig: Rig) -> Rig:
    """The rig with a relay in place of a controller that cannot be traced."""
    if rig.law is None or rig.law.traced:
        return rig
    relay = _Relay(rig.law.robot, tau=0.0, frame=rig.law.sensed_frame).with_raw_gains({"tau": None})
    return replace(rig, law=relay, gain_sizes=(rig.plant.model.dof,), relayed=True)


@dataclass(frozen=True)
class _Outcome:
    vector: Array
    sample: Array
    measured: Array
    on_joints: Array  # the motors' torque with that of the surroundings


def _one_step(
    rig: Rig, q: Array, qd: Array, gains: Array, parameters: Array, vector: Array, *row: Array
) -> _Outcome:
    """`q` and `qd` are the start or, for an external plant, its present state."""
    rig = rig.for_run(q, gains, parameters)
    loop = Loop.resume(rig, q, qd, vector)
    if rig.external:
        loop = replace(loop, plant=rig.plant.start(q, qd))
    after, sample = step(rig, loop, Row(*row))
    outside = outside_wrenches(rig.plant, dict(zip(rig.frames, row[-1], strict=True)), sample.q, sample.qd)
    on_joints = sample.tau + external_torque(rig.plant.model, sample.q, outside)
    parts = as_vector(sample), as_vector(after.electronics.measured), on_joints
    return _Outcome(after.sound_vector(), *(where(less(abs(x), np.inf), x, 0.0) for x in parts))


class PlainLoop:
    """Called as the compiled `stretch` is, for one run."""

    def __init__(
        self,
        rig: Rig,
        law: Controller | None,
        arguments: list[Argument],
        recording: Recording,
        move: Move | None,
    ) -> None:
        self._step = Compiled(_one_step, rig, [a._replace(table=False) for a in arguments])
        self._law = None if law is None or law.traced else law
        self._recording, self._move, self._period = recording, move, rig.period or 1.0
        self._seconds = rig.dt * self._period
        self._state: Sequence[Array] = ()
        self._tau = np.zeros(rig.plant.model.dof)
        self._signals: list[dict[str, Array]] = []
        self.memory: Memory = None

    def __call__(
        self,
        q0: Array,
        qd0: Array,
        gains: Array,
        parameters: Array,
        vector: Array,
        *rows: Array,
        out: list[Array],
    ) -> tuple[None, Array]:
        samples, state = [], self._state or (q0, qd0)
        for row in zip(*rows, strict=True):
            if self._law is not None:
                if vector[0] % self._period == 0:  # a trial step tells what the sensors read
                    reading = self._step(*state, self._tau, parameters, vector, *row).measured
                    self._decide(self._law, reading, row, first=vector[0] == 0)
                gains = self._tau
                self._signals += [self._law.signals(self.memory)] if out else []
            outcome = self._step(*state, gains, parameters, vector, *row)
            vector = outcome.vector
            samples.append(outcome.sample)
            if vector[1]:  # diverged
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

    def _decide(self, law: Controller, reading: Array, row: tuple[Array, ...], first: bool) -> None:
        q, qd, wrench = np.split(reading, [len(self._tau), 2 * len(self._tau)])
        measured = State(q, qd, wrench if wrench.size else None)
        if first:
            self.memory = law.initial_memory(measured)
        ref = Reference(*map(np.array, row[:3]))
        tau, self.memory = law.command(self.memory, measured, ref, self._seconds)
        self._tau = as_finite("The controller's torque", tau)
