"""Reading Denavit-Hartenberg tables from TOML."""

import math
import re
import tomllib
from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from armwright.errors import DescriptionError, unknown_name
from armwright.formats.common import LARGEST_RADIANS, TENSOR_ENTRIES, connect, describe, mount
from armwright.model.description import STANDARD_GRAVITY, Description, Drive, Joint, JointLimits, Link
from armwright.model.drive import TERMS
from armwright.model.tree import check_size
from armwright.model.values import as_array, as_body, as_bound, as_number
from armwright.spatial import Inertia, Transform, rotation_rpy, rotation_z

VERSION = 1
_LIMITS = [field.name for field in fields(JointLimits)]
_FILE_KEYS = ("version", "name", "convention", "gravity", "base", "joint", "tool")
_FRAME_KEYS = ("name", "xyz", "rpy")
_JOINT_KEYS = (
    "name",
    "link",
    "type",
    "a",
    "alpha",
    "d",
    "theta",
    "mass",
    "com",
    "inertia",
    *_LIMITS,
    *TERMS,
    "coupling",
)
_ANGULAR_TERMS = ("backlash", "presliding", "stribeck_velocity")
_DEGREES = re.compile(r"\s*([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))\s*(deg|°)\s*", re.IGNORECASE)


@dataclass(frozen=True)
class _Table:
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

    def table(self, key: str, keys: Collection[str]) -> "_Table":
        return _Table(self.values.get(key, {}), f"{self.place}, {key}", keys)

    def text(self, key: str, default: str, choices: Collection[str] = ()) -> str:
        value = self.values.get(key, default)
        if not isinstance(value, str) or (choices and value.lower() not in choices):
            raise self.error(f"{key} must be {' or '.join(map(repr, choices)) or 'text'}, not {value!r}.")
        return value.lower() if choices else value

    def number(self, key: str, angular: bool = False) -> float:
        return as_number(self._plain(self.values.get(key, 0.0), key, angular), f"{self.place}: {key}")

    def bound(self, key: str, angular: bool) -> float:
        return as_bound(self._plain(self.values[key], key, angular), f"{self.place}: {key}")

    def angle(self, key: str, value: Any) -> float:
        radians = as_number(self._plain(value, key, angular=True), f"{self.place}: {key}")
        if not isinstance(value, str) and abs(radians) > LARGEST_RADIANS:
            raise self.error(f'{key} is in radians, but {value} looks like degrees. Write "{value}deg".')
        return radians

    def pose(self) -> Transform:
        rpy = self.values.get("rpy", [0, 0, 0])
        if not isinstance(rpy, list) or len(rpy) != 3:
            raise self.error(f"rpy must be 3 angles, not {rpy!r}.")
        xyz = as_array(self.values.get("xyz", [0, 0, 0]), (3,), f"{self.place}: xyz")
        return Transform(rotation_rpy(*(self.angle("rpy", angle) for angle in rpy)), xyz)

    def _plain(self, value: Any, key: str, angular: bool) -> float:
        if angular and isinstance(value, str) and (degrees := _DEGREES.fullmatch(value)):
            return math.radians(float(degrees[1]))
        if type(value) not in (int, float):
            other = ' or degrees such as "90deg"' if angular else ""
            raise self.error(f"{key} must be a number{other}, not {value!r}.")
        return value


def read_dh(data: bytes, source: str) -> Description:
    file = _Table(_parse(data, source), source, _FILE_KEYS)
    standard = file.text("convention", "", ("standard", "modified")) == "standard"
    rows = file.values.get("joint")
    if not isinstance(rows, list) or not rows:
        raise file.error("the file needs a [[joint]] table for each joint.")
    check_size(source, len(rows), len(rows))
    tables = [_Table(row, f"{source}, joint {i}", _JOINT_KEYS) for i, row in enumerate(rows, 1)]
    links = [Link(t.text("link", f"link{i}"), _inertia(t), place=t.place) for i, t in enumerate(tables, 1)]
    names = [table.text("name", f"joint{i}") for i, table in enumerate(tables, 1)]
    base, tool = file.table("base", _FRAME_KEYS), file.table("tool", _FRAME_KEYS)
    root, tip = base.text("name", "base"), tool.text("name", "tool")

    parts: list[Link | Joint] = [Link(root), *links]
    taken, parent = {root, tip, *names, *(link.name for link in links)}, root
    for row, name, link in zip(tables, names, links, strict=True):
        theta, alpha = (row.angle(key, row.values.get(key, 0.0)) for key in ("theta", "alpha"))
        along_z = Transform(rotation_z(theta), np.array([0.0, 0.0, row.number("d")]))
        along_x = Transform(rotation_rpy(alpha, 0.0, 0.0), np.array([row.number("a"), 0.0, 0.0]))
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
        gravity=as_array(file.values.get("gravity", STANDARD_GRAVITY), (3,), f"{source}: gravity"),
        base=base.pose(),
        place=source,
    )


def _parse(data: bytes, source: str) -> dict[str, Any]:
    try:
        values = tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise DescriptionError(f"{source}: TOML must be saved as UTF-8.") from None
    except RecursionError:
        raise DescriptionError(f"{source}: the TOML is nested too deeply.") from None
    except ValueError as error:
        cause = "holds the markers of a merge conflict" if b"<<<<<<<" in data else "is not valid TOML"
        raise DescriptionError(f"{source} {cause}: {error}.") from None
    if "version" not in values:
        raise DescriptionError(f"{source}: a Denavit-Hartenberg file starts with 'version = {VERSION}'.")
    if values["version"] not in (VERSION, str(VERSION)):
        raise DescriptionError(
            f"{source} has version {values['version']!r}, and only {VERSION} is known. Upgrade Armwright."
        )
    return values


def _joint(row: _Table, name: str, parent: str, child: str, origin: Transform) -> Joint:
    kind: Any = row.text("type", "revolute", ("revolute", "prismatic"))
    limits = {
        k: row.bound(k, angular=kind == "revolute" and k != "effort") for k in _LIMITS if k in row.values
    }
    if kind == "revolute" and not limits.keys() & {"lower", "upper"}:
        kind = "continuous"
    terms: dict[str, Any] = {
        key: row.number(key, angular=kind != "prismatic" and key in _ANGULAR_TERMS)
        for key in TERMS
        if key in row.values
    }
    drive = Drive(**terms, coupling=row.values.get("coupling", ()))
    return Joint(
        name, kind, parent, child, origin, limits=JointLimits(**limits), drive=drive, place=row.place
    )


def _inertia(row: _Table) -> Inertia:
    if "mass" not in row.values and row.values.keys() & {"com", "inertia"}:
        raise row.error("com and inertia need a mass.")
    tensor = row.values.get("inertia")
    if isinstance(tensor, dict):
        entries = [row.table("inertia", TENSOR_ENTRIES).number(key) for key in TENSOR_ENTRIES]
        tensor = Inertia.from_parameters(np.array([0.0, 0.0, 0.0, 0.0, *entries])).tensor
    return as_body(row.number("mass"), row.values.get("com", [0, 0, 0]), tensor, row.place)
