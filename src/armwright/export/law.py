"""A guarded controller as the members of a C struct, and the C functions that change them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from armwright.backends.precision import Precision
from armwright.control.controller import Controller
from armwright.control.gains import GainSpec
from armwright.control.guard.envelope import Envelope, SafetyOptions
from armwright.control.guard.guard import STAGES, Guard, Stage, after_reset
from armwright.control.guard.memory import GuardMemory, Inputs
from armwright.control.guard.payload import payload_change
from armwright.errors import InputError
from armwright.export.routines import Port, Routine, routine
from armwright.export.text import identifiers
from armwright.export.validation import simulate_faults
from armwright.findings import Finding
from armwright.robot.robot import Robot
from armwright.studies.choice import Choice
from armwright.trace.trees import as_vector, from_vector
from armwright.values import Array, as_flag

Exportable: TypeAlias = Controller | Choice
_MAX_ANGLE = {"double": 1e9, "float": 1e3}  # rad: up to it, angles resolve 1e-4 rad


class ExportOptions(SafetyOptions, total=False):
    check: bool  # whether to simulate the law and each fault first; True by default


@dataclass(frozen=True, eq=False)
class Gain:
    name: str  # in Python
    member: str  # of the C struct
    values: Array
    spec: GainSpec
    symmetric: bool  # a matrix in place of values: symmetric, and positive semi-definite


class StageCode(NamedTuple):
    name: str
    due: Routine | None  # None: always
    run: Routine


@dataclass(frozen=True, eq=False)
class ExportedLaw:
    guard: Guard
    gains: tuple[Gain, ...]
    members: tuple[Port, ...]  # of the state
    stages: tuple[StageCode, ...]
    reset: Routine
    report: Routine
    payload: Routine | None
    signals: Routine
    signal_names: tuple[str, ...]
    findings: tuple[Finding, ...] = ()

    @property
    def controller(self) -> Controller:
        """The law, with the limits that the export enforces."""
        return self.guard.law

    @property
    def envelope(self) -> Envelope:
        return self.guard.envelope

    @property
    def needs_wrench(self) -> bool:
        return self.guard.sensed_frame is not None

    @property
    def preview(self) -> Array:
        return np.array(self.guard.preview, dtype=float)

    @property
    def extras(self) -> dict[str, int]:
        """The sizes of the arrays that this law's step takes after `tau`."""
        sizes = {"wrench": 6 * self.needs_wrench, "wrench_ref": 6 * self.guard.exerts_wrench}
        sizes["ahead"] = len(self.preview) * 3 * self.guard.robot.dof
        return {name: size for name, size in sizes.items() if size}


def exported_law(given: Exportable, precision: Precision, options: ExportOptions) -> ExportedLaw:
    guard = _guarded(given, cast(SafetyOptions, {k: x for k, x in options.items() if k != "check"}))
    guard = _in_precision(guard, precision)
    law, dof = guard.law, guard.robot.dof
    gains = tuple(
        Gain(name, member, values, spec, spec.matrix and values.ndim == 2 and not spec.signed)
        for (name, values), member in zip(law.gains.items(), identifiers(law.gains), strict=True)
        for spec in [law.gain_spec(name)]
    )
    for gain in gains:
        if np.abs(gain.values).max(initial=0.0) > np.finfo(precision.dtype).max:
            raise InputError(f"{gain.name} is too large for a {precision.name}.")
    middle = np.clip(0.0, guard.envelope.limits.lower, guard.envelope.limits.upper)
    writer = _Writer(guard, gains, guard.initial_memory(guard.state_at(middle, np.zeros(dof))), precision)

    names = tuple(law.signals(writer.like.law))
    members = dict(zip(identifiers(names), names, strict=True))

    def signals(guard: Guard, m: GuardMemory, x: Inputs) -> dict[str, Array]:
        found = guard.law.signals(m.law)
        return {f"signals->{member}": np.ravel(found[name]) for member, name in members.items()}

    def report(guard: Guard, m: GuardMemory, x: Inputs) -> dict[str, Array]:
        return {"report": np.array([m.mode, m.latched, m.joint, m.stopped, m.misses])}

    check = as_flag("check", options.get("check", True))
    unchecked = Finding("note", "simulated", guard.robot.name, "Nothing was simulated: it may be unstable.")
    payload = None
    if guard.loaded_body is not None:
        ports = Port("mass", ()), Port("com", (3,)), Port("inertia", (6,))
        payload = routine(payload_change, guard.robot, ports, lambda _: ["valid", "load"], precision)
    return ExportedLaw(
        guard,
        gains,
        tuple(Port(name, np.shape(x)) for name, x in _by_member(writer.like).items() if np.size(x)),
        tuple(map(writer.stage, STAGES)),
        reset=writer.changing(lambda guard, m, x: after_reset(m)),
        report=writer.reading(report),
        payload=payload,
        signals=writer.reading(signals),
        signal_names=names,
        findings=tuple(simulate_faults(guard) if check else [unchecked]),
    )


def require_drivers_gravity(robot: Robot, *, carries_weight: bool) -> None:
    """For an export that does not state who holds gravity: it must suit the arm's own driver."""
    if robot.description.driver.holds_gravity != carries_weight:
        return
    if carries_weight:
        raise InputError(
            f"A real {robot.name} holds its own weight, and these torques carry it too, so it would get it "
            "twice. For the real arm, set holds_gravity to true, with a law that has gravity=False. For a "
            "simulator or a bare drive, set holds_gravity to false."
        )
    raise InputError(
        f"A real {robot.name} does not hold its own weight, and nor do these torques, so it would fall. Give "
        "the law gravity=True, or set holds_gravity to true if something else holds it."
    )


@dataclass(frozen=True, eq=False)
class _Writer:
    """Traces functions of a guard, its memory and a step's inputs, which C calls `state` and `in`."""

    guard: Guard
    gains: Sequence[Gain]  # are inputs too, so that they can change at run time
    like: GuardMemory
    precision: Precision

    def stage(self, stage: Stage) -> StageCode:
        name, due, run = stage
        return StageCode(name, due and self.reading(lambda g, m, x: {"due": due(g, m)}), self.changing(run))

    def changing(self, change: Callable[[Guard, GuardMemory, Inputs], GuardMemory]) -> Routine:
        """In place. Members that stay as they are get no code."""

        def changed(guard: Guard, m: GuardMemory, x: Inputs) -> dict[str, Any]:
            before, after = _by_member(m), _by_member(change(guard, m, x))
            return {
                f"state->{name}": value
                for name, value in after.items()
                if any(a is not b for a, b in zip(np.ravel(value), np.ravel(before[name]), strict=True))
            }

        return self.reading(changed)

    def reading(self, function: Callable[[Guard, GuardMemory, Inputs], Mapping[str, Any]]) -> Routine:
        """`function` gives its results by their names in C."""
        dof, outputs = self.guard.robot.dof, list[str]()
        shapes = [(dof,), (dof,), self.like.wrench.shape, (dof,), (dof,), (dof,), (), ()]
        shapes += [(len(self.guard.preview), 3, dof), (6 * self.guard.exerts_wrench,)]
        inputs = [Port(f"in->{name}", shape) for name, shape in zip(Inputs._fields, shapes, strict=True)]
        memory = [Port(f"state->{name}", np.shape(x)) for name, x in _by_member(self.like).items()]
        gains = [Port(f"state->gains.{gain.member}", gain.values.shape) for gain in self.gains]

        def traced(guard: Guard, *values: Any) -> list[Any]:
            stream = iter(values)
            x = Inputs(*(next(stream) for _ in inputs))
            held = {each.name: next(stream) for each in fields(GuardMemory)}
            m = GuardMemory(**held | {"law": from_vector(self.like.law, held["law"])})
            results = function(
                guard.with_raw_gains({f"law.{g.name}": next(stream) for g in self.gains}), m, x
            )
            outputs.extend(results)
            return list(results.values())

        return routine(traced, self.guard, [*inputs, *memory, *gains], lambda _: outputs, self.precision)


def _by_member(m: GuardMemory) -> dict[str, Any]:
    """The law's memory is one array, `memory`."""
    return dict(("memory", as_vector(x)) if name == "law" else (name, x) for name, x in vars(m).items())


def _guarded(given: Exportable, options: SafetyOptions) -> Guard:
    if isinstance(given, Choice):
        if options.get("setup") is not None:
            raise InputError("A Choice has its own setup, so leave setup out.")
        if not isinstance(given.controller, Guard):
            return Guard(given.controller, **options | {"setup": given.setup})
        given = given.controller
    if not isinstance(given, Guard):
        return Guard(given, **options)
    if stated := [name for name, value in options.items() if value is not None]:
        raise InputError(f"A Guard is exported as it was simulated, so give {stated[0]} to the Guard.")
    return given


def _in_precision(guard: Guard, precision: Precision) -> Guard:
    """With angles that it can resolve, and effort limits that rounding does not raise."""
    envelope = guard.envelope.within(_MAX_ANGLE[precision.name])
    effort = envelope.limits.effort
    nearest = np.minimum(effort, np.finfo(precision.dtype).max).astype(precision.dtype)
    effort = np.where(nearest > effort, np.nextafter(nearest, precision.dtype(0)), nearest).astype(float)
    return guard.with_envelope(replace(envelope, limits=replace(envelope.limits, effort=effort)))
