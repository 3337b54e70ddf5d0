"""Scenarios in TOML. The keys are `Scenario`'s fields, and each field's `Kind` says what it takes."""

from __future__ import annotations

import os
from typing import Any

from armwright.errors import InputError, unknown_name
from armwright.files import PathLike
from armwright.formats.assets import read_bytes
from armwright.settings import KINDS, read_setting
from armwright.studies.scenario import Scenario
from armwright.tables.toml import parse_toml

VERSION = 1


def read_scenario(path: PathLike, **overrides: Any) -> Scenario:
    """Paths in the file count from its folder. `overrides` take the place of its settings."""
    source = os.path.expanduser(path)
    values = parse_toml(read_bytes(source), source, "a scenario", VERSION)
    settings: dict[str, Any] = {}
    try:
        for key, value in values.items():
            if (name := key.casefold().replace("-", "_")) not in KINDS:
                raise unknown_name("key", key, KINDS)
            if name in settings:
                raise InputError(f"{name} is given twice.")
            settings[name] = read_setting(KINDS[name], name, value, os.path.dirname(source))
        if "robot" not in settings | overrides:
            raise InputError('the scenario needs a robot, as in robot = "arm.urdf".')
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    settings.setdefault("robot", "")
    return Scenario(**settings).overridden(overrides)
