"""Inputs, and Python's results for them, which the generated self-test replays on the user's target."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from armwright.backends.precision import DOUBLE, Precision
from armwright.control.guard.memory import Status
from armwright.control.setpoint import Setpoint, as_reference, carried_on
from armwright.errors import InputError
from armwright.export.functions import ExportedFunction
from armwright.export.law import ExportedLaw
from armwright.model.model import Model, sampled_poses
from armwright.trace.trees import as_vector
from armwright.trajectory import Reference
from armwright.values import Array

_RUNS, _STEPS, _CALLS = 3, 4, 4
_MISSED_AT, _LAST_STEPS = 11, 15  # of the last run, which is long enough for a check of the model
_ERROR = 1e-3  # rad or m; small, as a torque at its limit would hide a mistake


def tolerance(precision: Precision) -> float:
    """Of a result, as a share of the largest of its array, or of 1."""
    return 1e-10 if precision is DOUBLE else 2e-3


@dataclass(frozen=True, eq=False)
class Step:
    q: Array
    qd: Array
    reference: Array  # q, qd and qdd
    extras: dict[str, Array]  # by their names in C
    tau: Array
    status: str
    restart: bool
    stop: bool


def law_steps(exported: ExportedLaw, precision: Precision) -> list[Step]:
    """Short runs near a smooth reference, so that the memory counts. The last loses a reading, and stops."""
    guard, envelope, rng = exported.guard, exported.envelope, np.random.default_rng(0)
    robot, dt, steps = guard.robot, float(precision.dtype(envelope.period)), []
    span = envelope.fault_above - envelope.fault_below
    top = np.minimum(envelope.limits.velocity, 0.02 * span / (_LAST_STEPS * dt))
    error = np.minimum(
        np.minimum(_ERROR, 0.25 * np.minimum(envelope.max_error, envelope.max_jump)), 0.01 * span
    )
    for run, start in enumerate(_poses(robot.model, _RUNS), 1):
        speed = np.minimum(top, 2.0) * rng.uniform(0.1, 0.3, robot.dof) * rng.choice([-1, 1], robot.dof)
        rate, offset = speed * rng.uniform(-1, 1, robot.dof), rng.uniform(-1, 1, (2, robot.dof))
        for k in range(_LAST_STEPS if run == _RUNS else _STEPS):
            ref = np.array([start + speed * k * dt + 0.5 * rate * (k * dt) ** 2, speed + rate * k * dt, rate])
            values = ref[0] + error * offset[0], ref[1] * (1 + 0.05 * offset[1]), ref, rng.normal(size=6)
            q, qd, ref, wrench = (_rounded(x, precision) for x in values)
            q[0], stop = np.nan if k == _MISSED_AT else q[0], k == _MISSED_AT + 1
            state = guard.state_at(q, qd, wrench)
            if k == 0:
                memory = guard.initial_memory(state)
            ahead = _rounded(carried_on(Reference(*ref), exported.preview), precision)
            wanted = -2.0 * wrench[: 6 * guard.exerts_wrench]
            extras = {"wrench": wrench, "wrench_ref": wanted, "ahead": ahead.ravel()}
            setpoint = Setpoint(*ref, ahead=as_reference(ahead), wrench=wanted)
            tau, memory = guard.respond(memory, state, setpoint, dt, float(stop * Status.STOPPED))
            status = Status(int(memory.mode))
            if status is Status.BAD_RESULT:
                kind = type(guard.law).__name__
                raise InputError(f"{kind} gives a torque or memory that is not finite at q = {q}.")
            steps.append(Step(q, qd, ref, extras, tau, status.name, restart=k == 0, stop=stop))
    return [*steps, steps[0]]


def function_calls(function: ExportedFunction, model: Model, precision: Precision) -> list[Array]:
    """For each call, its inputs and then its outputs, in one row."""
    rng, rows = np.random.default_rng(0), []
    for i, q in enumerate(_poses(model, _CALLS)):
        if function.inputs_at:
            inputs = function.inputs_at(q)
        elif function.duration is None:
            inputs = [
                q if port.name == "q" else rng.uniform(0.1, 1, port.shape) for port in function.code.inputs
            ]
        else:
            inputs = [np.array(function.duration * (0.377 * i - 0.05))]
        inputs = [_rounded(x, precision) for x in inputs]
        rows.append(as_vector([inputs, function.python(*inputs)]))
        if not np.isfinite(rows[-1]).all():
            raise InputError(f"The function {function.name!r} gives a result that is not finite at q = {q}.")
    return rows


def _poses(model: Model, count: int) -> Array:
    """Clear of the limits, and of the poses where axes line up."""
    poses = sampled_poses(model)
    return 0.8 * poses[:count] + 0.2 * poses[: len(poses) // 2].mean(axis=0)


def _rounded(values: Array, precision: Precision) -> Array:
    return values.astype(precision.dtype).astype(float)
