"""A controller as C functions: its initial memory, its step, its signals, and g(q) for the safe torque."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from armwright.backends.precision import Precision
from armwright.control.controller import Controller, GainSpec, gain_specs
from armwright.errors import InputError
from armwright.export.envelope import Envelope, SafetyOptions, envelope_of
from armwright.export.routines import Port, Routine, routine
from armwright.export.text import identifiers
from armwright.mechanics.dynamics import gravity_torque
from armwright.trace.trees import as_vector, flatten, from_vector
from armwright.trajectory import Reference
from armwright.values import Array


@dataclass(frozen=True, eq=False)
class Gain:
    name: str  # in Python
    member: str  # of the C struct
    values: Array
    positive: bool  # 0 is not allowed


@dataclass(frozen=True, eq=False)
class ExportedLaw:
    controller: Controller  # with the limits that the export enforces
    envelope: Envelope
    gains: tuple[Gain, ...]
    memory_size: int
    start: Routine
    step: Routine
    signals: Routine
    signal_names: tuple[str, ...]
    gravity: Routine

    @property
    def needs_wrench(self) -> bool:
        return self.controller.sensed_frame is not None


def require_exportable(law: object) -> Controller:
    if not isinstance(law, Controller):
        raise InputError(f"law must be a controller, such as armwright.PID(robot), not {reprlib.repr(law)}.")
    if not law.traced:
        raise InputError(f"{type(law).__name__} runs as plain Python (traced = False), so it has no C form.")
    for name, value in law.gains.items():
        if value.ndim > 1:
            raise InputError(
                f"{name} holds a batch of gains, of shape {value.shape}. Export one set of them."
            )
    flatten(law)  # refuses a user's law with side effects, which a first run on floats could hide
    return law


def exported_law(given: Controller, precision: Precision, options: SafetyOptions) -> ExportedLaw:
    envelope = envelope_of(require_exportable(given), precision, options)
    changed = {k: x for k, x in vars(envelope.limits).items() if (x != getattr(given.robot.limits, k)).any()}
    # A law must know the limits that clamp it, or its integrals would wind up.
    law, dof = given.with_limits(**changed) if changed else given, given.robot.dof
    gains = tuple(
        Gain(name, member, values, _spec(law, name).positive)
        for (name, values), member in zip(law.gains.items(), identifiers(law.gains), strict=True)
    )
    for gain in gains:
        if gain.values.max(initial=0.0) > np.finfo(precision.dtype).max:
            raise InputError(f"{gain.name} is too large for a {precision.name}.")
    middle = np.clip(0.0, envelope.limits.lower, envelope.limits.upper)
    like = law.initial_memory(law.state_at(middle, np.zeros(dof)))
    signal_names = tuple(law.signals(like))

    def start(law: Controller, *measured: Array) -> Array:
        return as_vector(law.initial_memory(law.state_at(*measured)))

    def step(law: Controller, memory: Array, *values: Any) -> tuple[Array, Array]:
        measured, ref, dt = law.state_at(*values[:3]), Reference(*values[3:6]), values[6]
        tau, following = law.command(from_vector(like, memory), measured, ref, dt)
        return tau, as_vector(following)

    def signals(law: Controller, memory: Array) -> list[Array]:
        found = law.signals(from_vector(like, memory))
        return [np.ravel(found[name]) for name in signal_names]

    def traced(function: Callable[..., Any], inputs: Sequence[Port], *outputs: str) -> Routine:
        """The gains are inputs too, so that they can change at run time."""

        def with_gains(law: Controller, *values: Any) -> Any:
            own = dict(zip((gain.name for gain in gains), values[len(inputs) :], strict=False))
            return function(law.with_raw_gains(own), *values[: len(inputs)])

        members = [Port(f"gains->{gain.member}", gain.values.shape) for gain in gains] or [
            Port("gains", (0,))
        ]
        return routine(with_gains, law, [*inputs, *members], lambda _: outputs, precision)

    memory = Port("memory", as_vector(like).shape)
    measured = [Port("q", (dof,)), Port("qd", (dof,)), Port("wrench", (6,))]
    reference = [Port(f"{name}_ref", (dof,)) for name in ("q", "qd", "qdd")]
    model = law.robot.model
    return ExportedLaw(
        law,
        envelope,
        gains,
        memory.size,
        start=traced(start, measured, "memory"),
        step=traced(step, [memory, *measured, *reference, Port("dt", ())], "tau", "next"),
        signals=traced(signals, [memory], *(f"signals->{name}" for name in identifiers(signal_names))),
        signal_names=signal_names,
        gravity=routine(
            lambda _, q: gravity_torque(model, q), None, measured[:1], lambda _: ["tau"], precision
        ),
    )


def _spec(law: Controller, path: str) -> GainSpec:
    name, _, rest = path.partition(".")
    return _spec(law.value_of(name), rest) if rest else gain_specs(type(law))[name]
