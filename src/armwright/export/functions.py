"""The robot's own functions, the user's, and trajectories, as C functions."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from armwright.backends.precision import Precision
from armwright.errors import InputError, unknown_name
from armwright.export.routines import Port, Routine, routine
from armwright.export.text import identifiers, require_word
from armwright.ik.velocity import VelocityIK
from armwright.robot.robot import Robot
from armwright.trace import Program, Rows
from armwright.trace.arrays import call_with_numpy
from armwright.trace.purity import SideEffectError, call_watched
from armwright.trajectory import Trajectory
from armwright.trajectory.limits import MotionLimits
from armwright.trajectory.trajectory import require_single, sample_tables
from armwright.values import Array

Functions = Iterable[str] | Mapping[str, Callable[..., Any] | VelocityIK]

# Each method of `Robot` that can be exported: the name of its output, and what that holds.
MODEL_FUNCTIONS = {
    "pose": ("pose", "The tip's homogeneous transform in the world."),
    "jacobian": ("jacobian", "The tip's Jacobian, at its origin and in world axes, linear rows first."),
    "jacobian_derivative": ("rate", "The time derivative of the tip's Jacobian."),
    "velocity": ("twist", "The tip's velocity in world axes, linear part first."),
    "acceleration": ("rate", "The tip's acceleration in world axes, linear part first."),
    "center_of_mass": ("point", "The moving links' centre of mass in the world."),
    "inverse_dynamics": ("tau", "M(q) qdd + C(q, qd) qd + g(q) + friction."),
    "forward_dynamics": ("qdd", "The accelerations that the torques cause."),
    "mass_matrix": ("mass", "M(q), with the rotors' inertia."),
    "inverse_mass_matrix": ("inverse", "The inverse of M(q)."),
    "coriolis_matrix": ("coriolis", "C(q, qd), for which dM/dt - 2 C is skew-symmetric."),
    "gravity_torque": ("tau", "g(q)."),
    "friction_torque": ("tau", "The drives' steady-state friction."),
    "kinetic_energy": ("energy", "In J."),
    "potential_energy": ("energy", "In J."),
    "regressor": ("regressor", "Y, for which Y parameters is the inverse dynamics."),
    "inverse_dynamics_derivatives": ("", "The derivatives of the inverse dynamics; a row for each torque."),
    "forward_dynamics_derivatives": ("", "The derivatives of the forward dynamics; a row for each joint."),
}
DEFAULT_FUNCTIONS = (
    "pose",
    "jacobian",
    "inverse_dynamics",
    "forward_dynamics",
    "mass_matrix",
    "gravity_torque",
)
_HELPERS = ("all_finite", "fill", "sineAhead", "status")  # what the C around a routine calls its own things
PUBLIC_NAMES = (
    *("init", "step", "reset", "stop", "set_gains", "read_signals", "self_test", "joint_name", "status_text"),
    *("cancel", "abort", "resume", "set_holds_gravity", "set_payload"),
    *("state", "memory", "gains", "signals", "real"),
)


@dataclass(frozen=True, eq=False)
class ExportedFunction:
    name: str
    summary: str
    code: Routine
    python: Callable[..., Any]
    duration: float | None = None  # of a trajectory
    inputs_at: Callable[[Array], list[Array]] | None = None  # for its self-test, from a position


def exported_functions(
    robot: Robot, functions: Functions, moves: Mapping[str, Trajectory], precision: Precision
) -> list[ExportedFunction]:
    if not isinstance(moves, Mapping):
        raise InputError("moves must map names to trajectories, as in {'pick': move}.")
    if isinstance(functions, Mapping):
        made = [_own(robot, name, function, precision) for name, function in functions.items()]
    elif isinstance(functions, Iterable):
        names = [functions] if isinstance(functions, str) else functions
        made = [_of_model(robot, name, precision) for name in dict.fromkeys(map(str, names))]
    else:
        raise InputError("functions must list names of the robot's methods, or map names to functions.")
    made += [_of_move(robot, name, move, precision) for name, move in moves.items()]
    taken = list(PUBLIC_NAMES)
    for function in made:
        if function.name.lower() in taken:
            raise InputError(f"The name {function.name!r} is taken by another part of the export.")
        taken.append(function.name.lower())
    return made


def _of_model(robot: Robot, name: str, precision: Precision) -> ExportedFunction:
    if name not in MODEL_FUNCTIONS:
        raise unknown_name("function", name, MODEL_FUNCTIONS)
    output, summary = MODEL_FUNCTIONS[name]
    method, inputs = getattr(robot, name), _joint_inputs(robot, getattr(Robot, name), skipped=1)
    code = routine(lambda _, *values: method(*values), None, inputs, _naming(output, inputs), precision)
    return ExportedFunction(name, summary, code, method)


def _own(robot: Robot, name: str, function: object, precision: Precision) -> ExportedFunction:
    require_word("A function's name", name)
    if isinstance(function, VelocityIK):
        return _of_velocity_ik(name, function, precision)
    if not callable(function):
        raise InputError(f"functions[{name!r}] must be a function of arrays with one value a joint.")
    inputs = _joint_inputs(robot, function)
    try:
        watched = functools.partial(call_with_numpy, functools.partial(call_watched, function))
        code = routine(lambda _, *x: watched(*x), None, inputs, _naming("out", inputs), precision)
    except SideEffectError as error:
        raise InputError(f"functions[{name!r}] {error}.") from None
    if not code.outputs or not all(port.size for port in code.outputs):
        raise InputError(f"functions[{name!r}] must return numbers.")
    return ExportedFunction(name, "A function of the user's own.", code, function)


def _of_velocity_ik(name: str, ik: VelocityIK, precision: Precision) -> ExportedFunction:
    kernel, limits = ik.kernel(with_qd=True), ik.robot.limits
    inputs = [Port(argument.name, argument.shape) for argument in kernel.arguments]

    def inputs_at(q: Array) -> list[Array]:
        near = np.clip(q + 0.005, limits.lower, limits.upper)
        targets = [ik.robot.pose(near, task.frame, relative_to=task.relative_to) for task in ik.tasks]
        return [q, np.reshape(targets, inputs[1].shape), np.array(0.01), np.zeros(len(q))]

    code = routine(lambda _, *values: kernel(*values), None, inputs, lambda _: ["velocity"], precision)
    summary = "Velocities to hold for dt s, towards a 4 x 4 pose for each task. qd are the present ones."
    return ExportedFunction(name, summary, code, kernel, inputs_at=inputs_at)


def _of_move(robot: Robot, name: str, move: Trajectory, precision: Precision) -> ExportedFunction:
    require_word("A move's name", name)
    require_single(f"moves[{name!r}]", move, robot.dof)
    limits = MotionLimits.of(robot, robot.dof, {})
    q = move(np.union1d(move.breaks, np.linspace(0.0, move.duration, 1001))).q
    limits.require_position(f"The move {name!r}", q[limits.overshoot(q).max(axis=1).argmax()])
    code = routine(
        lambda tables, t: sample_tables(None, t, *tables),
        (Rows(move.breaks), Rows(move.coefficients)),
        [Port("t", ())],
        lambda _: ["q_ref", "qd_ref", "qdd_ref"],
        precision,
    )
    summary = "A trajectory at t seconds from its start. It holds still before that, and after its end."
    return ExportedFunction(name, summary, code, move, move.duration)


def _joint_inputs(robot: Robot, function: Callable[..., Any], skipped: int = 0) -> list[Port]:
    """An array with one value a joint for each required argument."""
    parameters = list(inspect.signature(function).parameters.values())[skipped:]
    names = [p.name for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
    return [Port(name, (robot.dof,)) for name in identifiers(names, _HELPERS)]


def _naming(single: str, inputs: list[Port]) -> Callable[[Program], list[str]]:
    """Outputs are named after the fields or keys that hold them, or else are numbered."""

    def names(program: Program) -> list[str]:
        (kind, keys, _), count = program.structure, len(program.results)
        keyed = (kind is dict or dataclasses.is_dataclass(kind)) and len(keys) == count
        wanted = keys if keyed else [single] if count == 1 else [f"out{i + 1}" for i in range(count)]
        return identifiers(wanted, [*_HELPERS, *(port.name for port in inputs)])

    return names
