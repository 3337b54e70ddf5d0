"""The types of options, as argparse takes them: numbers with units, lists of them, and NAME=VALUE.

A type that returns a tuple gives a setting: its name first and its value last. `main` refuses a name that
comes twice.
"""

import argparse
import re
from collections.abc import Callable

from armwright.errors import InputError
from armwright.units import quantity


def measure(si: str) -> Callable[[str], float]:
    """One number in the unit `si`, as `units.quantity` reads it."""

    def parse(text: str) -> float:
        try:
            return quantity("it", text, si)
        except InputError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parse


def measures(si: str) -> Callable[[str], list[float]]:
    """Any count of numbers in the unit `si`, such as `0,0.5,90deg` or `[0 0.5 1.57]`."""
    return lambda text: list(map(measure(si), items(text)))


def vector(form: str, *units: str, or_first: int | None = None) -> Callable[[str], list[float]]:
    """A number in each of `units`, or only in the first few. `form` shows that in a message."""

    def parse(text: str) -> list[float]:
        if len(parts := items(text)) not in (len(units), or_first):
            raise argparse.ArgumentTypeError(f"expected {form}, not {text!r}")
        return [measure(si)(item) for si, item in zip(units, parts, strict=False)]

    return parse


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
payload = vector("a mass such as 2.5, or 2.5,0,0,0.1 with its centre", "kg", *["m"] * 3, or_first=1)


def pair(text: str) -> tuple[str, str]:
    """NAME=VALUE, or NAME:=VALUE as ROS writes it."""
    if not (match := re.fullmatch("(.+?):?=(.*)", text)):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return match[1], match[2]


def named_numbers(text: str) -> tuple[str, list[float]]:
    """`NAME=X,...`, with the name spelt as in Python. A gain may be a position or a speed."""
    name, values = pair(text)
    return name.strip().lower().replace("-", "_"), velocities(values)
