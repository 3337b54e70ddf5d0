"""The types of options, as argparse takes them: numbers with units, lists of them, and NAME=VALUE.

The type of an option with `action="table"` returns the keys and then the value. They gather in a dictionary.
"""

import argparse
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from armwright.errors import InputError
from armwright.settings import Kind, read_setting


def parse(kind: Kind, text: str) -> Any:
    """A value, as a scenario file's is read or, for a table, its keys and then the value."""
    name, value = pair(text) if kind.tables else ("it", text)
    if kind.type == "numbers":  # any keys are drive terms or gains, not the robot's own names
        name = name.strip().lower().replace("-", "_")
    if len(keys := name.split(".", kind.tables - 1)) < kind.tables:
        raise argparse.ArgumentTypeError(f"expected {kind.metavar}, not {text!r}")
    try:
        read = read_setting(replace(kind, tables=0), name, items(value) if kind.type == "numbers" else value)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return (*keys, read) if kind.tables else read


def measure(si: str) -> Callable[[str], float]:
    """One number in the unit `si`, as `units.quantity` reads it."""
    return partial(parse, Kind("number", unit=si))


def measures(si: str, tables: int = 0) -> Callable[[str], Any]:
    """Any count of numbers in the unit `si`, such as `0,0.5,90deg` or `[0 0.5 1.57]`."""
    return partial(parse, Kind("numbers", unit=si, tables=tables))


def vector(form: str, *units: str, or_first: int | None = None) -> Callable[[str], list[float]]:
    """A number in each of `units`, or only in the first few. `form` shows that in a message."""

    def counted(text: str) -> list[float]:
        if len(items(text)) not in (len(units), or_first):
            raise argparse.ArgumentTypeError(f"expected {form}, not {text!r}")
        return parse(Kind("numbers", unit=units), text)

    return counted


def items(text: str) -> list[str]:
    return re.split(r"\s*,\s*|\s+", text.strip("[]() \t"))


number, numbers = measure(""), measures("")
seconds, hertz, share = measure("s"), measure("Hz"), measure("%")
length, angle = measure("m"), measure("rad")
position, positions = measure("rad or m"), measures("rad or m")
velocities, accelerations = measures("rad/s or m/s"), measures("rad/s2 or m/s2")
efforts = measures("N m or N")
pose = vector("x,y,z or x,y,z,roll,pitch,yaw", *["m"] * 3, *["rad"] * 3, or_first=3)
wrench = vector("a force and a torque, six numbers", *["N"] * 3, *["N m"] * 3)


def pair(text: str) -> tuple[str, str]:
    """NAME=VALUE, or NAME:=VALUE as ROS writes it."""
    if not (match := re.fullmatch("(.+?):?=(.*)", text)):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return match[1], match[2]


def option_name(name: str) -> str:
    return "--gain" if name == "gains" else "--" + name.replace("_", "-")


def given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of these options that have a value, by name."""
    return {name: value for name in names if (value := getattr(args, name)) is not None}
