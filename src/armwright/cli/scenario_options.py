"""The options of `armwright compare`, which are made from the fields of `Scenario`."""

from __future__ import annotations

import argparse
from dataclasses import fields, replace
from functools import partial
from typing import Any

from armwright.cli.values import items, pair
from armwright.errors import InputError
from armwright.settings import KINDS, Kind, StudySettings, read_setting

# The groups of the help in order, each by the field that starts it.
_GROUPS = {
    "controllers": "controllers",
    "start": "the move",
    "robot": "the arm and its drives, which the controllers know of",
    "plant": "the plant, which the controllers do not know of",
    "control_period": "timing, sensors and servo",
    "trials": "Monte Carlo",
}


def option_name(setting: str) -> str:
    return "--gain" if setting == "gains" else "--" + setting.replace("_", "-")


def add_scenario_options(parser: argparse.ArgumentParser) -> None:
    """Each is None unless it is given, so that a scenario file keeps what the command line leaves out."""
    groups = {name: parser.add_argument_group(title) for name, title in _GROUPS.items()}
    for field in fields(StudySettings):
        if field.name in groups:
            add = groups[field.name].add_argument
        option, kind = option_name(field.name), KINDS[field.name]
        text = field.metadata["help"].replace("%", "%%")
        if field.default and isinstance(field.default, float | str):
            text += f" ({field.default})"
        if field.name == "robot":
            parser.add_argument("robot", nargs="?", help=text)
        elif kind.type == "flag":
            add(option, action=argparse.BooleanOptionalAction, help=text)
        else:
            action: Any = "append" if kind.tables else "extend" if kind.type == "names" else None
            parse: Any = int if kind.type == "whole" else partial(_parse, kind)
            add(option, dest=field.name, type=parse, action=action, metavar=kind.metavar, help=text)


def given_settings(args: argparse.Namespace) -> dict[str, Any]:
    """Those that were typed, in the form that `Scenario` takes."""
    given = {name: value for name in KINDS if (value := getattr(args, name)) not in (None, [])}
    for name in [name for name in given if KINDS[name].tables]:
        given[name] = {}
        for *keys, last, value in getattr(args, name):
            table = given[name]
            for key in keys:
                table = table.setdefault(key, {})
            table[last] = value
    return given


def _parse(kind: Kind, text: str) -> Any:
    """A value or, for a table, its keys and then the value."""
    name, value = pair(text) if kind.tables else ("it", text)
    if isinstance(kind.unit, dict):  # the keys are drive terms or gains, not the robot's own names
        name = name.strip().lower().replace("-", "_")
    if len(keys := name.split(".", kind.tables - 1)) < kind.tables:
        raise argparse.ArgumentTypeError(f"expected {kind.metavar}, not {text!r}")
    try:
        read = read_setting(replace(kind, tables=0), name, items(value) if kind.type == "numbers" else value)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return (*keys, read) if kind.tables else read
