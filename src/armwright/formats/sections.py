"""The tables of our TOML files of arms and scenes: numbers with units, poses and shapes."""

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from armwright.errors import DescriptionError, InputError, unknown_name
from armwright.formats.common import LARGEST_RADIANS, round_size
from armwright.model.description import Shape
from armwright.spatial import Transform, rotation_rpy
from armwright.spatial.poses import is_unit_quaternion
from armwright.spatial.rotations import rotation_quaternion
from armwright.units import quantity
from armwright.values import Array, as_array, as_number

POSE_KEYS = ("xyz", "rpy", "quat_xyzw")
SHAPE_KEYS = {
    "box": ("size",),
    "cylinder": ("radius", "length"),
    "capsule": ("radius", "length"),
    "sphere": ("radius",),
    "mesh": ("file", "scale"),
}
_cached_quantity = functools.lru_cache(256, typed=True)(quantity)  # rows repeat such as "90deg"


@dataclass(frozen=True)
class Section:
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

    def table(self, key: str, keys: Collection[str]) -> "Section":
        return Section(self.values.get(key, {}), f"{self.place}, {key}", keys)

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
        xyz = as_array(f"{self.place}: xyz", self.si("xyz", "m", [0, 0, 0]), (3,))
        if "quat_xyzw" in self.values:
            quaternion = as_array(f"{self.place}: quat_xyzw", self.si("quat_xyzw"), (4,))
            if "rpy" in self.values or not is_unit_quaternion(quaternion):
                raise self.error("quat_xyzw must have length 1, and stands in place of rpy.")
            return Transform(rotation_quaternion(*np.roll(quaternion, 1)), xyz)
        rpy = self.values.get("rpy", [0, 0, 0])
        if not isinstance(rpy, list) or len(rpy) != 3:
            raise self.error(f"rpy must be 3 angles, not {rpy!r}.")
        return Transform(rotation_rpy(*(self.angle("rpy", angle) for angle in rpy)), xyz)

    def typed(self, key: str, kinds: Mapping[str, Collection[str]]) -> list[tuple[Any, "Section"]]:
        """A list of tables, each with its `type`, which says what keys it may have beside a name and pose."""
        rows = self.values.get(key, [])
        if not isinstance(rows, list):
            raise self.error(f"{key} must be a list of tables. Start each with two brackets, as [[{key}]].")
        found = []
        for i, row in enumerate(rows, 1):
            place = f"{self.place}, {key} {i}"
            kind = Section(row, place, row).text("type", "", kinds)
            found.append((kind, Section(row, place, ("type", "name", *kinds[kind], *POSE_KEYS))))
        return found

    def lengths(self, key: str, shape: tuple[int, ...] = ()) -> Array:
        if key not in self.values:
            raise self.error(f"{key} is missing.")
        lengths = as_array(f"{self.place}: {key}", self.si(key, "m"), shape)
        if min(lengths.flat) <= 0:
            raise self.error(f"{key} must be positive, not {self.values[key]!r}.")
        return lengths

    def scale(self) -> Array:
        factors = self.si("scale", default=1.0)
        return as_array(f"{self.place}: scale", factors if isinstance(factors, list) else [factors] * 3, (3,))

    def shape(self, kind: Any) -> Shape:
        """A collision shape, from a table with `SHAPE_KEYS`."""
        if kind == "mesh" and not self.text("file", ""):
            raise self.error("file is missing.")
        if kind in ("box", "mesh"):
            size = self.lengths("size", (3,)) if kind == "box" else self.scale()
        else:
            length = 0.0 if kind == "sphere" else float(self.lengths("length"))
            size = np.array(round_size(kind, float(self.lengths("radius")), length))
        return Shape(kind, size, self.pose(), True, self.text("file", ""), name=self.text("name", ""))

    def _converted(self, key: str, value: Any, unit: str) -> Any:
        if isinstance(value, list):
            return [self._converted(key, item, unit) for item in value]
        if type(value) is float:
            return value
        try:
            return (_cached_quantity if isinstance(value, str | int) else quantity)(key, value, unit)
        except InputError as error:
            raise self.error(str(error)) from None
