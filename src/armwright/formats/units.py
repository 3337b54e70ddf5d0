"""The units that a table's header may state."""

import math
import re
import unicodedata
from typing import NamedTuple


class Unit(NamedTuple):
    si: str  # the SI unit of the same kind
    factor: float  # to that unit


_POSITIONS = {
    **dict.fromkeys(["rad", "radian", "radians"], Unit("rad", 1.0)),
    **dict.fromkeys(["deg", "degree", "degrees", "°"], Unit("rad", math.pi / 180)),
    "m": Unit("m", 1.0),
    "cm": Unit("m", 1e-2),
    "mm": Unit("m", 1e-3),
}
_UNITS = {
    **{
        name + per: Unit(unit.si + per, unit.factor)
        for name, unit in _POSITIONS.items()
        for per in ("", "/s", "/s2", "/s3")
    },
    "rpm": Unit("rad/s", math.pi / 30),
    **dict.fromkeys(["s", "sec", "seconds"], Unit("s", 1.0)),
    "ms": Unit("s", 1e-3),
    **dict.fromkeys(["us", "μs"], Unit("s", 1e-6)),
    "ns": Unit("s", 1e-9),
    "nm": Unit("N m", 1.0),
    "mnm": Unit("N m", 1e-3),
    "n": Unit("N", 1.0),
    "a": Unit("A", 1.0),
    "ma": Unit("A", 1e-3),
}


def find_unit(text: str) -> Unit | None:
    """The unit spelt so, in any letter case, such as `deg/s²` or `N·m`."""
    return _UNITS.get(re.sub(r"[\s^*·⋅.-]", "", unicodedata.normalize("NFKC", text).casefold()))


def is_unit(text: str) -> bool:
    return find_unit(text) is not None
