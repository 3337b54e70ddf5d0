"""Scenarios in TOML. The keys are `Scenario`'s fields, and each field's type says what it takes."""

from __future__ import annotations

import math
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

from armwright.errors import InputError, unknown_name
from armwright.files import PathLike
from armwright.formats.assets import read_bytes
from armwright.studies.scenario import Scenario
from armwright.units import find_unit

VERSION = 1
_WITH_UNIT = re.compile(r"\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*([a-zµ°%]+)\s*", re.IGNORECASE)
_TIMES = ("dt", "control_period", "delay", "duration")
_TYPES = {field.name: str(field.type).removesuffix(" | None") for field in fields(Scenario)}
_TABLE = re.compile(r"Mapping\[str, (.*)\]")


def read_scenario(path: PathLike, **overrides: Any) -> Scenario:
    """Paths in the file count from its folder. `overrides` take the place of its settings."""
    source = os.path.expanduser(path)
    values = _parse(source)
    settings: dict[str, Any] = {}
    try:
        for key, value in values.items():
            if (name := key.casefold().replace("-", "_")) not in _TYPES:
                raise unknown_name("key", key, _TYPES)
            if name in settings:
                raise InputError(f"{name} is given twice.")
            settings[name] = _converted(_TYPES[name], value, name, os.path.dirname(source))
        if "robot" not in settings | overrides:
            raise InputError('the scenario needs a robot, as in robot = "arm.urdf".')
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    settings.setdefault("robot", "")
    return Scenario(**settings).overridden(overrides)


def _parse(source: str) -> dict[str, Any]:
    data = read_bytes(source)
    try:
        values = tomllib.loads(data.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is not valid TOML in UTF-8: {error}.") from None
    if (version := values.pop("version", None)) is None:
        raise InputError(f"{source}: a scenario starts with 'version = {VERSION}'.")
    if str(version) not in (str(VERSION), f"{VERSION}.0"):
        raise InputError(f"{source} has version {version!r}, and only {VERSION} is known. Upgrade Armwright.")
    return values


def _converted(kind: str, value: Any, key: str, folder: str) -> Any:
    def require(holds: bool, wanted: str) -> None:
        if not holds:
            raise InputError(f"{key} must be {wanted}, not {value!r}.")

    if table := _TABLE.fullmatch(kind):
        require(isinstance(value, Mapping), f"a table, under the heading [{key}]")
        for name in value.keys() & (_TYPES.keys() - {"rotor_inertia", "gear_ratio"}) if key != "arg" else ():
            raise InputError(f"{name} stands under the heading [{key}]. Move it above the first heading.")
        return {name: _converted(table[1], item, f"{key}.{name}", folder) for name, item in value.items()}
    match kind:
        case "bool":
            require(isinstance(value, bool), "true or false")
        case "int":
            require(type(value) is int, "a whole number")
        case "float":
            return _number(value, require, is_time=key in _TIMES)
        case "Values":
            return (
                [_number(x, require) for x in value] if isinstance(value, list) else _number(value, require)
            )
        case "Sequence[str]":
            value = value.split(",") if isinstance(value, str) else value
            require(isinstance(value, list) and all(isinstance(x, str) for x in value), "a list of names")
        case "str" if key.startswith("arg."):
            return str(value).lower() if isinstance(value, bool) else str(value)
        case _:
            require(isinstance(value, str), "text in quotes")
            return value if kind == "str" else _located(value, folder, key in ("robot", "plant"))
    return value


def _number(value: Any, require: Callable[[bool, str], None], *, is_time: bool = False) -> float:
    if isinstance(value, str) and (parts := _WITH_UNIT.fullmatch(value)):
        if (unit := find_unit(parts[2])) and unit.si == ("s" if is_time else "rad"):
            return float(parts[1]) * unit.factor
        if parts[2] == "%" and not is_time:
            return float(parts[1]) * 0.01
    wanted = 'a time such as 0.002 or "2ms"' if is_time else 'made of finite numbers, "90deg" or "20%"'
    require(type(value) in (int, float) and abs(value) < math.inf, wanted)
    return float(value)


def _located(name: str, folder: str, may_be_built_in: bool) -> str:
    path = os.path.join(folder, os.path.expanduser(name))
    return name if may_be_built_in and re.fullmatch(r"[\w -]*", name) and not os.path.isfile(path) else path
