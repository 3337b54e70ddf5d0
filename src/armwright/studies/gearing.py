"""Puts an arm behind other gearboxes without inventing what its file does not state."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError, unknown_name
from armwright.model.drive import Drive
from armwright.robot.robot import Robot
from armwright.simulation.rig import per_joint
from armwright.values import as_finite

MOTOR_TERMS = ("rotor_inertia", "damping", "friction", "stiction")


def geared(
    robot: Robot, ratio: ArrayLike | None = None, motor: Mapping[str, ArrayLike] | None = None
) -> tuple[Robot, list[str]]:
    """The robot with that gear ratio and with terms given at the motors' shafts, and what there is to say.

    A drive whose file states a ratio keeps its motor, so its terms scale. Where the file states none, its
    terms belong to an unknown gearbox and stay as they are. Torque limits stay too.
    """
    if ratio is None and not motor:
        return robot, []
    for term in (motor := motor or {}):
        if term not in MOTOR_TERMS:
            raise unknown_name("motor term", term, MOTOR_TERMS)
    before, names = robot.model.drives, np.array(robot.joint_names)
    ratios = before.gear_ratio if ratio is None else _each("gear_ratio", ratio, robot.dof)
    if not ratios.all():
        raise InputError("A gear ratio cannot be 0.")
    stated = np.abs(before.gear_ratio) != 1
    robot = robot.with_gear_ratio(np.where(stated, ratios, before.gear_ratio)).with_drives(gear_ratio=ratios)
    for term, values in motor.items():
        given: list[Any] = [{term: value} for value in _each(f"The motors' {term}", values, robot.dof)]
        drives = (Drive(**own).regeared(n) for own, n in zip(given, ratios, strict=True))
        seen: dict[str, Any] = {term: [getattr(drive, term) for drive in drives]}
        robot = robot.with_drives(**seen)

    notes, after = [], robot.model.drives
    if ratio is None and not stated.all():
        notes.append(f"The file states no gear ratio for {_listed(names, ~stated)}, so it is taken as 1.")
    same = np.all([getattr(before, term) == getattr(after, term) for term in MOTOR_TERMS], axis=0)
    if (idle := same & (ratios != before.gear_ratio)).any():
        notes.append(
            f"The gear ratio changes nothing in {_listed(names, idle)}: the file does not state the motor "
            "behind the gearbox. Give its rotor inertia (--rotor-inertia)."
        )
    if (rotorless := ~idle & (ratios != before.gear_ratio) & (after.rotor_inertia == 0)).any():
        notes.append(
            f"The gearing adds no inertia to {_listed(names, rotorless)}: no rotor inertia is given."
        )
    return robot, notes


def _each(name: str, value: ArrayLike, dof: int) -> Any:
    return per_joint(name, as_finite(name, value), dof)


def _listed(names: Any, chosen: Any) -> str:
    return "any joint" if chosen.all() else ", ".join(names[chosen])
