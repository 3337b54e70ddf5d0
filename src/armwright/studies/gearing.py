"""Puts an arm behind other gearboxes without inventing what its file does not state."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError, unknown_name
from armwright.findings import Finding
from armwright.model.drive import Drive
from armwright.robot.robot import Robot
from armwright.values import Array, per_joint

MOTOR_TERMS = ("rotor_inertia", "damping", "friction", "stiction")


def geared(
    robot: Robot, ratio: ArrayLike | None = None, motor: Mapping[str, ArrayLike] | None = None
) -> tuple[Robot, list[Finding]]:
    """The robot with that gear ratio and with terms given at the motors' shafts, and warnings.

    A drive whose file states a ratio keeps its motor, so its terms scale. Where the file states none, its
    terms belong to an unknown gearbox and stay as they are. Torque limits stay too.
    """
    if ratio is None and not motor:
        return robot, []
    motor = motor or {}
    if unknown := motor.keys() - set(MOTOR_TERMS):
        raise unknown_name("motor term", min(unknown), MOTOR_TERMS)
    before = robot.model.drives
    ratios = before.gear_ratio if ratio is None else per_joint("gear_ratio", ratio, robot.dof)
    if not ratios.all():
        raise InputError("A gear ratio cannot be 0.")
    stated = np.abs(before.gear_ratio) != 1
    robot = robot.with_gear_ratio(np.where(stated, ratios, before.gear_ratio)).with_drives(gear_ratio=ratios)
    for term, values in motor.items():
        given: list[Any] = [{term: value} for value in per_joint(f"The motors' {term}", values, robot.dof)]
        drives = (Drive(**own).regeared(n) for own, n in zip(given, ratios, strict=True))
        seen: dict[str, Any] = {term: [getattr(drive, term) for drive in drives]}
        robot = robot.with_drives(**seen)

    after, changed = robot.model.drives, ratios != before.gear_ratio
    same = np.all([getattr(before, term) == getattr(after, term) for term in MOTOR_TERMS], axis=0)
    rotorless = changed & ~same & (after.rotor_inertia == 0)
    doubts = {
        "The file states no gear ratio for {}, so it is taken as 1.": ~stated & (ratio is None),
        "The gear ratio changes nothing in {}: the file does not state the motor behind the gearbox. "
        "Give its rotor_inertia.": changed & same,
        "The gearing adds no inertia to {}: no rotor inertia is given.": rotorless,
    }
    return robot, [_warning(robot, text, joints) for text, joints in doubts.items() if joints.any()]


def _warning(robot: Robot, text: str, joints: Array) -> Finding:
    names = "any joint" if joints.all() else ", ".join(np.compress(joints, robot.joint_names))
    return Finding("warning", "gearing", robot.name, text.format(names))
