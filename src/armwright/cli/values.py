"""Numbers as they are typed on the command line."""

import argparse
import math
import re


def _measure(text: str, units: dict[str, float], examples: str) -> float:
    """`units` gives how many of each make the SI unit. Of two that end alike, the longer comes first."""
    typed = text.strip().lower()
    unit = next(filter(typed.endswith, units), "")
    try:
        value = float(typed.removesuffix(unit)) / units.get(unit, 1)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise argparse.ArgumentTypeError(f"{text!r} is not a finite number such as {examples}")
    return value


def number(text: str) -> float:
    """A finite number in SI units, or an angle such as `90deg`."""
    return _measure(text, dict.fromkeys(("deg", "°"), math.degrees(1)), "0.5, -1e-3 or 90deg")


def seconds(text: str) -> float:
    return _measure(text, {"ms": 1e3, "us": 1e6, "µs": 1e6, "s": 1}, "0.002 or 2ms")


def share(text: str) -> float:
    return _measure(text, {"%": 100}, "0.2 or 20%")


def numbers(text: str) -> list[float]:
    """Numbers parted by commas or spaces, such as `0,0.5,90deg` or `[0 0.5 1.57]`."""
    return [number(item) for item in re.split(r"\s*,\s*|\s+", text.strip("[]() \t"))]


def named_numbers(text: str) -> tuple[str, list[float]]:
    """`NAME=X,...`, with the name spelt as in Python."""
    name, equals, values = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected a name and values, NAME=X,..., not {text!r}")
    return name.strip().lower().replace("-", "_"), numbers(values)
