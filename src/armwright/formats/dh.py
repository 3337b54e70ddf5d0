"""Reading Denavit-Hartenberg tables from TOML."""

import functools
from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from armwright.errors import DescriptionError, InputError, unknown_name
from armwright.formats.common import LARGEST_RADIANS, TENSOR_ENTRIES, connect, describe, mount
from armwright.model.description import (
    POSITION_LIMITS,
    STANDARD_GRAVITY,
    Description,
    Drive,
    Joint,
    JointLimits,
    Link,
    describing,
)
from armwright.model.drive import TERMS
from armwright.model.tree import check_size
from armwright.spatial import Inertia, Transform, rotation_rpy, rotation_z
from armwright.spatial.inertia import as_body
from armwright.tables.toml import parse_toml
from armwright.units import JOINT_UNITS, quantity
from armwright.values import as_array, as_number

VERSION = 1
_LIMITS = [field.name for field in fields(JointLimits)]
_FILE_KEYS = ("version", "name", "convention", "gravity", "base", "joint", "tool")
_FRAME_KEYS = ("name", "xyz", "rpy")
_MOTION_KEYS = (*_LIMITS, *TERMS, "coupling")
_JOINT_KEYS = ("name", "link", "type", "a", "alpha", "d", "theta", "mass", "com", "inertia", *_MOTION_KEYS)
_cached_quantity = functools.lru_cache(256, typed=True)(quantity)  # rows repeat such as "90deg"


@dataclass(frozen=True)
class _Section:
    """A TOML table, in which an unknown key is an error."""

    values: dict[str, Any]
    place: str
    keys: Collection[str]

    def __post_init__(self) -> None:
        if not isinstance(self.values, dict):
            raise self.error(f"expected a table of keys and values, not {self.values!r}.")
        for key in self.values:
            if key not in self.keys:
                raise self.error(str(unknown_name("key", key, self.keys)))

    def error(self, message: str) -> DescriptionError:
        return DescriptionError(f"{self.place}: {message}")

    def table(self, key: str, keys: Collection[str]) -> "_Section":
        return _Section(self.values.get(key, {}), f"{self.place}, {key}", keys)

    def text(self, key: str, default: str, choices: Collection[str] = ()) -> str:
        value = self.values.get(key, default)
        if not isinstance(value, str) or (choices and value.lower() not in choices):
            raise self.error(f"{key} must be {' or '.join(map(repr, choices)) or 'text'}, not {value!r}.")
        return value.lower() if choices else value

    def si(self, key: str, unit: str = "", default: Any = 0.0) -> Any:
        """A value, with any text in it, such as "90deg", read as a number in `unit`."""
        if isinstance(value := self.values.get(key), dict):
            return {name: self._converted(key, item, unit) for name, item in value.items()}
        return default if value is None else self._converted(key, value, unit)

    def number(self, key: str, unit: str = "") -> float:
        return as_number(f"{self.place}: {key}", self.si(key, unit))

    def angle(self, key: str, value: object) -> float:
        radians = as_number(f"{self.place}: {key}", self._converted(key, value, "rad"))
        if abs(radians) > LARGEST_RADIANS and str(value).rstrip()[-1] in "0123456789.":  # it has no unit
            raise self.error(f'{key} is in radians, but {value} looks like degrees. Write "{value}deg".')
        return radians

    def pose(self) -> Transform:
        rpy = self.values.get("rpy", [0, 0, 0])
        if not isinstance(rpy, list) or len(rpy) != 3:
            raise self.error(f"rpy must be 3 angles, not {rpy!r}.")
        xyz = as_array(f"{self.place}: xyz", self.si("xyz", "m", [0, 0, 0]), (3,))
        return Transform(rotation_rpy(*(self.angle("rpy", angle) for angle in rpy)), xyz)

    def _converted(self, key: str, value: Any, unit: str) -> Any:
        if isinstance(value, list):
            return [self._converted(key, item, unit) for item in value]
        if type(value) is float:
            return value
        try:
            return (_cached_quantity if isinstance(value, str | int) else quantity)(key, value, unit)
        except InputError as error:
            raise self.error(str(error)) from None


@describing
def read_dh(data: bytes, source: str) -> Description:
    file = _Section(parse_toml(data, source, "a Denavit-Hartenberg file", VERSION), source, _FILE_KEYS)
    standard = file.text("convention", "", ("standard", "modified")) == "standard"
    rows = file.values.get("joint")
    if not isinstance(rows, list) or not rows:
        raise file.error("the file needs a [[joint]] table for each joint.")
    check_size(source, len(rows), len(rows))
    tables = [_Section(row, f"{source}, joint {i}", _JOINT_KEYS) for i, row in enumerate(rows, 1)]
    links = [Link(t.text("link", f"link{i}"), _inertia(t), place=t.place) for i, t in enumerate(tables, 1)]
    names = [table.text("name", f"joint{i}") for i, table in enumerate(tables, 1)]
    base, tool = file.table("base", _FRAME_KEYS), file.table("tool", _FRAME_KEYS)
    root, tip = base.text("name", "base"), tool.text("name", "tool")

    parts: list[Link | Joint] = [Link(root), *links]
    taken, parent = {root, tip, *names, *(link.name for link in links)}, root
    for row, name, link in zip(tables, names, links, strict=True):
        theta, alpha = (row.angle(key, row.values.get(key, 0.0)) for key in ("theta", "alpha"))
        along_z = Transform(rotation_z(theta), np.array([0.0, 0.0, row.number("d", "m")]))
        along_x = Transform(rotation_rpy(alpha, 0.0, 0.0), np.array([row.number("a", "m"), 0.0, 0.0]))
        # Standard: T = Z(theta, d) X(alpha, a). Modified: T = X(alpha, a) Z(theta, d). The joint adds to Z.
        before, after = (along_z, along_x) if standard else (along_x @ along_z, Transform())
        parts += connect(_joint(row, name, parent, link.name, before), after, f"{name}_axis", taken)
        parent = link.name
    if "tool" in file.values:
        parts += [Link(tip, place=tool.place), mount(parent, tip, tool.pose(), taken)]
    return describe(
        file.text("name", "robot"),
        parts,
        tip=tip if "tool" in file.values else parent,
        gravity=as_array(f"{source}: gravity", file.si("gravity", "m/s2", STANDARD_GRAVITY), (3,)),
        base=base.pose(),
        place=source,
    )


def _joint(row: _Section, name: str, parent: str, child: str, origin: Transform) -> Joint:
    kind: Any = row.text("type", "revolute", ("revolute", "prismatic"))
    side = -1 if kind == "prismatic" else 0
    units = {key: JOINT_UNITS.get(key, "").split(" or ")[side] for key in _MOTION_KEYS if key in row.values}
    given = {key: row.si(key, unit) for key, unit in units.items()}
    limits = {key: given.pop(key) for key in _LIMITS if key in given}
    if kind == "revolute" and not limits.keys() & POSITION_LIMITS:
        kind = "continuous"
    return Joint(
        name, kind, parent, child, origin, limits=JointLimits(**limits), drive=Drive(**given), place=row.place
    )


def _inertia(row: _Section) -> Inertia:
    if "mass" not in row.values and row.values.keys() & {"com", "inertia"}:
        raise row.error("com and inertia need a mass.")
    tensor = row.values.get("inertia")
    if isinstance(tensor, dict):
        entries = map(row.table("inertia", TENSOR_ENTRIES).number, TENSOR_ENTRIES)
        tensor = Inertia.from_parameters(np.array([0.0, 0.0, 0.0, 0.0, *entries])).tensor
    elif tensor is not None:
        tensor = row.si("inertia")
    return as_body(row.place, row.number("mass", "kg"), row.si("com", "m", [0, 0, 0]), tensor)
