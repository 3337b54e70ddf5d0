"""A program's own file, in TOML."""

import os
from typing import Any

import numpy as np

from armwright.errors import DescriptionError, InputError
from armwright.files import PathLike
from armwright.formats.assets import read_bytes
from armwright.formats.sections import POSE_KEYS, SHAPE_KEYS, Section
from armwright.paths.tilt import Tilt
from armwright.programs.program import Program
from armwright.robot.robot import Robot, require_robot
from armwright.scene.shapes import as_obstacle
from armwright.tables.toml import parse_toml
from armwright.units import check_joint_units
from armwright.values import Array, as_array

VERSION = 1
_MOTION = (*POSE_KEYS, "blend", "speed", "angular_speed")
_KEYS = {
    "joint": ("q", *_MOTION),
    "move": ("q", *_MOTION, "tilt", "tilt_axis", "tilt_direction"),
    "line": _MOTION,
    "arc": ("via", *_MOTION),
    "wait": ("duration",),
    "grasp": ("mass", "com", "inertia", "shape", "obstacle", "on", "duration"),
    "release": ("on", "stays", "duration"),
}
_UNITS = {"blend": "m", "speed": "m/s", "angular_speed": "rad/s", "duration": "s", "mass": "kg"}
_UNITS |= {"com": "m", "via": "m", "inertia": "kg m²"}
_PLAUSIBLE = {"blend": 4.0, "speed": 15.0}  # robot languages count both in mm
_NEEDED = {"arc": "via", "wait": "duration", "grasp": "mass"}


def read_program(path: PathLike, robot: Robot) -> Program:
    """A TOML file with a `start`, and a `[[step]]` for each call of a `Program`'s methods."""
    require_robot("read_program", robot)
    source = os.path.expanduser(path)
    values = parse_toml(read_bytes(source), source, "a program", VERSION)
    file = Section(values, source, ["start", "step"])
    program, rows = Program(_joints(file, "start", robot)), values.get("step")
    if not isinstance(rows, list) or not rows:
        raise file.error("it needs steps. Start each with two brackets, as [[step]].")
    for number, row in enumerate(rows, start=1):
        place = f"{source}, step {number}"
        kind = Section(row, place, row).text("type", "", _KEYS)
        step = Section(row, place, ("type", "name", *_KEYS[kind]))
        arguments = _arguments(kind, step, robot, os.path.dirname(source))
        try:
            getattr(program, kind)(**arguments)
        except InputError as error:
            raise step.error(str(error)) from None
    return program


def _arguments(kind: str, step: Section, robot: Robot, folder: str) -> dict[str, Any]:
    given = step.values
    if kind in _NEEDED and _NEEDED[kind] not in given:
        raise step.error(f"{_NEEDED[kind]} is missing.")
    found = {key: step.si(key, unit) for key, unit in _UNITS.items() if key in given}
    for key, most in _PLAUSIBLE.items():
        if isinstance(given.get(key), int | float) and found[key] > most:
            advice = f'If that is in millimetres, write "{found[key]:g}m{_UNITS[key]}".'
            raise step.error(f"{key} is {found[key]:g} {_UNITS[key]}, which no arm needs. {advice}")
    found |= {key: step.text(key, "") for key in ("name", "obstacle") if key in given}
    found |= {key: given[key] for key in ("on", "stays") if key in given}
    if "xyz" in _KEYS[kind]:
        found["target"] = _target(step, robot)
    if given.keys() & {"tilt", "tilt_axis", "tilt_direction"}:
        if "tilt" not in given:
            raise step.error("tilt, the cone's angle, is missing.")
        vectors = (step.si(key, default=None) for key in ("tilt_axis", "tilt_direction"))
        found["tilt"] = Tilt(step.angle("tilt", given["tilt"]), *vectors)
    if "shape" in given:
        shapes = [row.shape(solid) for solid, row in step.typed("shape", SHAPE_KEYS)]
        try:
            found["shape"] = [as_obstacle(shape, folder, "") for shape in shapes]
        except InputError as error:
            raise step.error(str(error)) from None
    return found


def _target(step: Section, robot: Robot) -> Array:
    pose_keys = step.values.keys() & set(POSE_KEYS)
    if "q" in step.values:
        if pose_keys:
            raise step.error(f"it has both q and {min(pose_keys)}. Keep one.")
        return _joints(step, "q", robot)
    if "xyz" not in pose_keys:
        raise step.error(f"it needs a target: xyz{' or q' * ('q' in step.keys)}.")
    pose = step.pose()
    if len(pose_keys) > 1:
        return pose.matrix()
    # As a column, since three numbers in a row are joint positions to an arm of three joints.
    return np.reshape(pose.translation, (3, 1))


def _joints(table: Section, key: str, robot: Robot) -> Array:
    if key not in table.values:
        raise table.error(f"{key} is missing. It goes above the first [[step]].")
    values = table.si(key, "rad or m")
    try:
        q = as_array(key, values, (robot.dof,))
        check_joint_units(key, values, robot.joint_names, {x.name: x.kind for x in robot.description.joints})
    except InputError as error:
        raise DescriptionError(f"{table.place}: {error}") from None
    return q
