"""One C99 source and header, and a self-test."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, Unpack

import numpy as np

from armwright.backends.precision import Precision, precision_named
from armwright.control.guard.envelope import all_laws
from armwright.control.guard.memory import RESUME, Status
from armwright.errors import InputError
from armwright.export import self_test
from armwright.export.folder import Export, write_folder
from armwright.export.functions import (
    DEFAULT_FUNCTIONS,
    PUBLIC_NAMES,
    ExportedFunction,
    Functions,
    exported_functions,
)
from armwright.export.goals import ExportedGoals, exported_goals, sends_goals
from armwright.export.law import Exportable, ExportedLaw, ExportOptions, exported_law, require_drivers_gravity
from armwright.export.text import comment, render, require_name
from armwright.files import PathLike
from armwright.findings import Finding, warn_of
from armwright.ik.velocity import VelocityIK
from armwright.robot.robot import Robot
from armwright.trajectory import Trajectory
from armwright.trajectory.limits import shown

# What the templates call their own things, where that could be a prefix and a public name.
_PRIVATE = {"all_finite", "test_controller"}
_QUARTER = np.sin(np.arange(17) * np.pi / 32)  # mirrored, as larger angles would round worse
_SINES = np.outer([1.0, -1.0], [*_QUARTER, *_QUARTER[15:0:-1]])


def export_c(
    law: Exportable | Robot | VelocityIK,
    folder: PathLike,
    name: str = "ctl",
    *,
    precision: Literal["double", "float"] = "double",
    functions: Functions | None = None,
    moves: Mapping[str, Trajectory] | None = None,
    **safety: Unpack[ExportOptions],
) -> Export:
    """Write `name`.h, `name`.c and the self-test `name`_test.c, for a controller or for a robot alone.

    `functions` lists methods of the robot, or maps names to functions of joint arrays. A robot alone has the
    usual ones by default. `moves` maps names to trajectories. The controller, which may be a `Choice`, gets a
    `Guard`, and `safety` gives that its options. Unless `check=False`, the law and each fault are simulated
    first, and what is unstable is refused. `ShapedGoals` get a `GoalGuard`, and a step that gives goals.
    A `VelocityIK` becomes the function `name`_velocity_ik, and can be among the `functions` too.
    """
    require_name("name", name)
    real = precision_named(precision)
    goals, own = None, {}
    if isinstance(law, VelocityIK):
        law, own, functions = law.robot, {"velocity_ik": law}, functions or ()
    if isinstance(law, Robot):
        if given := [key for key, value in safety.items() if value is not None]:
            raise InputError(f"{given[0]} is for a controller, and a robot alone was given.")
        robot, exported = law, None
        if functions is None and not moves:
            functions = DEFAULT_FUNCTIONS
    elif sends_goals(law):
        goals, exported = exported_goals(law, real, safety), None
        robot = goals.guard.robot
    else:
        exported = exported_law(law, real, safety)
        robot = exported.controller.robot
    chosen = exported_functions(robot, () if functions is None else functions, moves or {}, real)
    chosen += exported_functions(robot, own, {}, real)
    if robot.dof == 0 or not (exported or goals or chosen):
        raise InputError("There is nothing to export: it takes a free joint, and a controller or a function.")
    findings = (*exported.findings, _gravity_finding(exported)) if exported else ()
    done = write_folder(folder, c_files(name, robot, exported, chosen, real, goals))
    warn_of(findings)
    return replace(done, findings=goals.findings if goals else findings)


def _gravity_finding(law: ExportedLaw) -> Finding:
    robot, holds = law.controller.robot, law.envelope.holds_gravity
    if not law.envelope.gravity_stated:
        require_drivers_gravity(robot, carries_weight=not holds)
    message = "The torques leave the weight to the arm." if holds else "The torques carry the arm's weight."
    return Finding("note", "gravity", robot.name, message)


def c_files(
    name: str,
    robot: Robot,
    law: ExportedLaw | None,
    functions: Sequence[ExportedFunction],
    precision: Precision,
    goals: ExportedGoals | None = None,
) -> dict[str, str]:
    private = _PRIVATE | {f"{stem}_{f.name}" for stem in ("compute", "test_function") for f in functions}
    if clash := private & {f"{name}_{x}" for x in (*PUBLIC_NAMES, *(f.name for f in functions))}:
        raise InputError(f"The name {name!r} makes {min(clash)}, which the C file needs for something else.")
    values = {
        "name": name,
        "NAME": name.upper(),
        "precision": precision,
        "real": precision.name,
        "number": precision.literal,
        "robot": robot,
        "facts": _model_facts(robot),
        "law": law,
        "goals": goals,
        "statuses": [x for x in Status if law or goals or x <= Status.BAD_RESULT],
        "functions": functions,
        "sines": _SINES,
        "tolerance": self_test.tolerance(precision),
        "calls": [self_test.function_calls(function, robot.model, precision) for function in functions],
    }
    if law:
        values["title"] = [type(part).__name__ for part in all_laws(law.controller)]
        values["resume"] = RESUME
        values["steps"] = self_test.law_steps(law, precision)
    if goals:
        values |= {
            "title": [type(x).__name__ for x in (goals.guard.admittance, goals.guard.law) if x],
            "steps": goals.steps,
        }
    templates = {f"{name}.h": "header.h", f"{name}.c": "source.c", f"{name}_test.c": "self_test.c"}
    return {file: render(f"c/{template}", **values) for file, template in templates.items()}


def _model_facts(robot: Robot) -> dict[str, str]:
    """For the header's comment. A file is named without its folder, which is of one machine only."""
    description = robot.description
    facts = {"Robot": comment(robot.name)}
    if description.source:
        source = Path(description.source)
        facts["File"] = comment(source.name)
        if source.is_file():
            facts["SHA-256"] = hashlib.sha256(source.read_bytes()).hexdigest()
    facts["Mass"] = f"{sum(body.inertia.mass for body in robot.model.bodies):.6g} kg in the moving links"
    facts["Gravity"] = f"{shown(robot.gravity)} m/s^2, in world axes"
    if robot.tip:
        facts["Tip"] = comment(robot.tip)
    if description.payloads:
        loads = description.payloads.items()
        facts["Payload"] = ", ".join(f"{load.mass:g} kg on {comment(link)}" for link, load in loads)
    if description.locked:
        facts["Locked"] = ", ".join(f"{comment(joint)} at {q:g}" for joint, q in description.locked.items())
    return facts
