"""MoveIt's `joint_limits.yaml`."""

import warnings
from dataclasses import replace
from typing import Any

from armwright.errors import ArmwrightWarning, InputError, listed, unknown_name
from armwright.files import PathLike
from armwright.model.description import POSITION_LIMITS, Description, Joint
from armwright.tables.ros_yaml import read_yaml, yaml_number

# Each key's flag, and the limit that it sets. Pilz's planner adds a deceleration, which is negative.
_KEYS = {
    "min_position": ("has_position_limits", "lower"),
    "max_position": ("has_position_limits", "upper"),
    "soft_lower_limit": ("has_soft_limits", "soft_lower"),
    "soft_upper_limit": ("has_soft_limits", "soft_upper"),
    **{
        f"max_{name}": (f"has_{name}_limits", name) for name in ("velocity", "acceleration", "jerk", "effort")
    },
    "max_deceleration": ("has_deceleration_limits", "acceleration"),
}
_FLAGS = {flag for flag, _ in _KEYS.values()}
_UNUSED = {"angle_wraparound", "k_position", "k_velocity"}
_WRAPPERS = ("/**", "ros__parameters", "robot_description_planning")  # of a parameter file


def with_joint_limits(description: Description, path: PathLike, *, scaled: bool) -> Description:
    """The file's limits replace the description's. One that is switched off, or 0, leaves it as it was."""
    data = read_yaml(path)
    for wrapper in _WRAPPERS:
        data = data.get(wrapper, data) if isinstance(data, dict) else data
    if not isinstance(data, dict) or not isinstance(data.get("joint_limits"), dict):
        raise InputError(f"{path} has no `joint_limits:` section that lists joints by name.")
    entries = {str(name): entry for name, entry in data["joint_limits"].items()}
    names = [joint.name for joint in description.joints if joint.moves]
    if unknown := [name for name in entries if name not in names]:
        if len(unknown) == len(entries):
            raise InputError(f"{path}: {unknown_name('joint', unknown[0], names)}")
        message = f"{path} has limits for {listed(unknown)}, which the robot lacks. They are not used."
        warnings.warn(message, ArmwrightWarning, stacklevel=3)
    joints = [
        _limited(joint, entries[joint.name], f"{path}: joint {joint.name!r}")
        if joint.name in entries
        else joint
        for joint in description.joints
    ]
    for name in ("velocity", "acceleration") if scaled else ():
        key = f"default_{name}_scaling_factor"
        if not 0 < (factor := yaml_number(data.get(key, 1.0), f"{path}: {key}")) <= 1:
            raise InputError(f"{path}: {key} must be above 0 and at most 1, not {factor:g}.")
        joints = [x.with_limits(**{name: factor * getattr(x.limits, name)}) if x.moves else x for x in joints]
    return replace(description, joints=tuple(joints), other_sources=(*description.other_sources, str(path)))


def _limited(joint: Joint, entry: Any, label: str) -> Joint:
    if not isinstance(entry, dict):
        raise InputError(f"{label} must have keys such as max_velocity under it.")
    for key, value in entry.items():
        if key not in _KEYS.keys() | _FLAGS | _UNUSED:
            raise InputError(f"{label}: {unknown_name('key', key, [*_KEYS, *sorted(_FLAGS)])}")
        if key in _FLAGS and not isinstance(value, bool):
            raise InputError(f"{label}: {key} must be true or false, not {value!r}.")
    given: dict[str, float] = {}
    for key, (flag, name) in _KEYS.items():
        if not entry.get(flag, key in entry) or (name.startswith("soft") and key not in entry):
            continue
        value = yaml_number(entry.get(key), f"{label}: {key}")
        if name in POSITION_LIMITS:
            given[name] = value
        elif value < 0 and key != "max_deceleration":
            raise InputError(f"{label}: {key} must be positive, not {value:g}.")
        elif value:
            given[name] = min(abs(value), given.get(name, abs(value)))
    return joint.with_limits(**given)
