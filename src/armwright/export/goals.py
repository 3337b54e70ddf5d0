"""Guarded shaped goals as C: two routines on a small state, with a simulated check and a self-test."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from armwright.backends.precision import Precision
from armwright.control.admittance import Admittance
from armwright.control.controller import State
from armwright.control.guard.envelope import SafetyOptions
from armwright.control.guard.goal_guard import GoalGuard, GoalMemory
from armwright.control.guard.memory import Status
from armwright.control.setpoint import Setpoint
from armwright.control.shaped_goals import ShapedGoals
from armwright.errors import InputError
from armwright.export.law import Exportable, ExportOptions
from armwright.export.routines import Port, Routine, routine
from armwright.findings import Finding
from armwright.simulation.faults import Fault
from armwright.simulation.servo import Servo
from armwright.simulation.setup import Setup
from armwright.simulation.simulate import simulate
from armwright.studies.choice import Choice
from armwright.studies.moves import default_moves
from armwright.values import Array, as_flag

_STEPS, _MISSED_AT, _STOPPED_AT = 8, 3, 6  # of the self-test
_WRENCHES = "wrench", "wrench_ref"
_FELT, _WANTED = np.array([[8.0, -4.0, 16.0, 0.5, -0.25, 0.125], [1.0, 2.0, -4.0, 0.0, 0.5, 0.25]])  # in it
_SETTLING = 1.0  # s
_FINEST_STEP = 2e-3  # s


class GoalStep(NamedTuple):
    q: Array
    reference: Array
    goal: Array
    status: str
    stop: bool
    wrenches: Array


@dataclass(frozen=True, eq=False)
class ExportedGoals:
    guard: GoalGuard
    members: tuple[Port, ...]  # of the memory
    start: Routine
    advance: Routine
    steps: list[GoalStep]
    findings: tuple[Finding, ...]

    @property
    def extras(self) -> tuple[str, ...]:
        """The wrenches that the step takes after `goal`."""
        return _WRENCHES if self.guard.admittance else ()


def sends_goals(given: object) -> bool:
    return getattr(given.controller if isinstance(given, Choice) else given, "sends_goals", False) is True


def exported_goals(given: Exportable, precision: Precision, options: ExportOptions) -> ExportedGoals:
    guard = _guarded(given, cast(SafetyOptions, {k: x for k, x in options.items() if k != "check"}))
    zeros, shape = np.zeros(guard.robot.dof), (guard.robot.dof,)
    like = guard.initial_memory(State(zeros, zeros))
    members = tuple(Port(name, np.shape(x)) for name, x in like._asdict().items())
    outputs = [f"next->{port.name}" for port in members]
    inputs = [Port(f"last->{port.name}", port.shape) for port in members]
    inputs += [
        *(Port(name, shape) for name in ("q", "q_ref", "qd_ref", "qdd_ref")),
        Port("dt", ()),
        Port("request", ()),
        *(Port(name, (6 * guard.exerts_wrench,)) for name in _WRENCHES),
    ]

    def advance(guard: GoalGuard, *values: Any) -> list[Any]:
        *held, q, q_ref, qd_ref, qdd_ref, dt, request, wrench, wanted = values
        state, ref = guard.state_at(q, zeros, wrench), Setpoint(q_ref, qd_ref, qdd_ref, wrench=wanted)
        return [*guard.respond(GoalMemory(*held), state, ref, dt, request)[1]]

    def start(guard: GoalGuard, q: Array) -> list[Any]:
        return [*guard.initial_memory(State(q, zeros))]

    check = as_flag("check", options.get("check", True))
    return ExportedGoals(
        guard,
        tuple(port for port in members if port.size),
        routine(start, guard, [Port("q", shape)], lambda _: outputs, precision),
        routine(advance, guard, inputs, lambda _: outputs, precision),
        _self_test(guard, precision),
        (
            Finding(
                "note",
                "simulated",
                guard.robot.name,
                _simulated(guard) if check else "Nothing was simulated.",
            ),
        ),
    )


def _guarded(given: Exportable, options: SafetyOptions) -> GoalGuard:
    law = given.controller if isinstance(given, Choice) else given
    if isinstance(law, GoalGuard):
        if stated := [name for name, value in options.items() if value is not None]:
            raise InputError(f"A GoalGuard is exported as it was simulated, so give {stated[0]} to it.")
        return law
    if not isinstance(law, ShapedGoals | Admittance):
        raise InputError(
            f"Of the laws that send goals, ShapedGoals and Admittance export, and not {type(law).__name__}."
        )
    if isinstance(given, Choice):
        if options.get("setup") is not None:
            raise InputError("A Choice has its own setup, so leave setup out.")
        options = options | {"setup": given.setup}
    return GoalGuard(law, **options)


def _simulated(guard: GoalGuard) -> str:
    """On its own model a slow move must raise no fault, and a stop must leave the arm near where it was."""
    robot, law = guard.robot, guard.law
    if not robot.model.drives.has("servo_kp"):
        return "Nothing was simulated, as the robot's servo is not known."
    move, servo = default_moves(robot)["slow"], Servo.of(robot)
    dt, servo = (
        law.period / math.ceil(law.period / _FINEST_STEP),
        replace(servo, delay=servo.delay + np.array(law.delay)),
    )
    at = math.ceil(move.duration / 2 / law.period) * law.period
    setup = Setup(control_period=law.period, servo=servo, holds_gravity=not law.gravity)
    whole, stopped = (
        simulate(robot, guard, move, at + x, dt, setup=replace(setup, faults=[Fault("stop", at + y)]))
        for x, y in ((move.duration / 2, move.duration), (_SETTLING, 0.0))
    )
    if status := Status(int(whole.signals["status"][-1].item())):
        joint = robot.joint_names[int(whole.signals["fault_joint"][-1].item())]
        raise InputError(
            f"In simulation a slow move stops at {joint!r}: {status.text}. Its servo may be too weak for its "
            "load, or the bounds too tight."
        )
    travel = np.abs(stopped.q[round(at / dt) :] - stopped.q[round(at / dt)]).max(axis=0)
    if (travel > guard.max_error).any():
        joint = robot.joint_names[np.argmax(travel - guard.max_error)]
        raise InputError(f"In simulation, {joint!r} goes on by more than max_error after a stop.")
    return (
        f"In simulation a slow move keeps within {whole.peak_error.max():.2g} rad or m, and a stop in its "
        f"middle moves the arm on by {travel.max():.2g}."
    )


def _self_test(guard: GoalGuard, precision: Precision) -> list[GoalStep]:
    """The middle of a slow move, with a lost reading and then a stop."""
    move, dt = default_moves(guard.robot)["slow"], float(precision.dtype(guard.law.period))
    steps, zeros = list[GoalStep](), np.zeros(guard.robot.dof)
    for k in range(_STEPS):
        at = move(0.4 * move.duration + k * dt)
        ref = np.array([at.q, at.qd, at.qdd]).astype(precision.dtype).astype(float)
        state = guard.state_at(ref[0] + (np.nan if k == _MISSED_AT else 0.0), zeros, _FELT)
        if k == 0:
            memory = guard.initial_memory(state)
        goal, memory = guard.respond(
            memory, state, Setpoint(*ref, wrench=_WANTED), dt, float((k == _STOPPED_AT) * Status.STOPPED)
        )
        steps.append(
            GoalStep(
                state.q,
                ref,
                goal,
                Status(int(memory.status)).name,
                k == _STOPPED_AT,
                np.append(_FELT, _WANTED),
            )
        )
    return steps
