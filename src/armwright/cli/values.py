"""Numbers as they are typed on the command line."""

import argparse
import math
import re


def number(text: str) -> float:
    """A finite number in SI units, or an angle such as `90deg`."""
    digits, degrees = re.subn(r"(deg|°)$", "", text.strip(), flags=re.IGNORECASE)
    try:
        value = float(digits)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise argparse.ArgumentTypeError(f"{text!r} is not a finite number such as 0.5, -1e-3 or 90deg")
    return math.radians(value) if degrees else value


def numbers(text: str) -> list[float]:
    """Numbers parted by commas or spaces, such as `0,0.5,90deg` or `[0 0.5 1.57]`."""
    return [number(item) for item in re.split(r"\s*,\s*|\s+", text.strip("[]() \t"))]
