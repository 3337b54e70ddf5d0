"""Units, as a table's header, a file or the command line states them."""

import math
import re
import reprlib
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from armwright.errors import InputError, listed


class Unit(NamedTuple):
    si: str  # the SI unit of the same kind
    factor: float  # to that unit


class JointValue(float):
    """A value whose unit suits only one kind of joint. It is read before the robot is, and checked after."""

    text: str  # as it was written
    prismatic: bool


_POSITIONS = {
    **dict.fromkeys(["rad", "radian", "radians"], Unit("rad", 1.0)),
    **dict.fromkeys(["deg", "degree", "degrees", "°"], Unit("rad", math.pi / 180)),
    "m": Unit("m", 1.0),
    "cm": Unit("m", 1e-2),
    "inch": Unit("m", 0.0254),
    "mm": Unit("m", 1e-3),
}
_UNITS = {
    **{
        name + per: Unit(unit.si + per, unit.factor)
        for name, unit in _POSITIONS.items()
        for per in ("", "/s", "/s2", "/s3")
    },
    "rpm": Unit("rad/s", math.pi / 30),
    **dict.fromkeys(["s", "sec", "secs", "seconds"], Unit("s", 1.0)),
    **dict.fromkeys(["ms", "msec", "msecs", "millis", "milliseconds"], Unit("s", 1e-3)),
    **dict.fromkeys(["us", "μs", "usec", "usecs", "micros", "microseconds"], Unit("s", 1e-6)),
    **dict.fromkeys(["ns", "nsec", "nsecs", "nanoseconds"], Unit("s", 1e-9)),
    "hz": Unit("Hz", 1.0),
    "khz": Unit("Hz", 1e3),
    "%": Unit("%", 1e-2),
    "kg": Unit("kg", 1.0),
    "nm": Unit("N m", 1.0),
    "mnm": Unit("N m", 1e-3),
    "n": Unit("N", 1.0),
    "a": Unit("A", 1.0),
    "ma": Unit("A", 1e-3),
}
# Of a joint's limits and drive terms, at a revolute or a prismatic joint. The others take bare numbers.
JOINT_UNITS = {
    **dict.fromkeys(["lower", "upper", "soft_lower", "soft_upper", "backlash", "presliding"], "rad or m"),
    **dict.fromkeys(["rest_position", "cylinder_angle"], "rad or m"),
    **dict.fromkeys(["cylinder_crank", "cylinder_base"], "m"),
    **dict.fromkeys(["velocity", "stribeck_velocity"], "rad/s or m/s"),
    "acceleration": "rad/s2 or m/s2",
    "jerk": "rad/s3 or m/s3",
    **dict.fromkeys(["effort", "friction", "stiction", "offset", "sensor_offset"], "N m or N"),
    "load_friction": "%",
}
_DECIMAL = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_QUANTITY = re.compile(rf"\s*([+-]?{_DECIMAL})(?:\s*/\s*({_DECIMAL}))?\s*([^\s0-9.,+/-].*)?")
_EXAMPLES = {
    "rad": "0.5 or 90deg",
    "rad/s": "0.5 or 90deg/s",
    "m": "0.05 or 50mm",
    "rad or m": "0.5, 90deg or 50mm",
    "rad/s or m/s": "0.5, 90deg/s or 50mm/s",
    "s": "0.002, 2ms, 1/30 or 30Hz",
    "Hz": "30 or 30Hz",
    "%": "0.2 or 20%",
}


def quantity(name: str, value: object, si: str = "") -> float:
    """A finite number, or text such as `90deg`, `2ms`, `30Hz`, `1/30` or `20%`, in the unit `si`.

    `si` is "%" for a share, empty for a pure number, and such as "rad or m" where either will do. A time may
    be given as its rate, and a speed or acceleration by the angle or length alone. A bare number is in `si`.
    """
    text = value if isinstance(value, str) else repr(value) if type(value) in (int, float) else ""
    result, units = math.nan, si.split(" or ")
    if parts := _QUANTITY.fullmatch(text):
        unit = find_unit(parts[3]) if parts[3] else Unit(units[0], 1.0)
        if unit and (divisor := float(parts[2] or 1)):
            number, per = float(parts[1]) / divisor, 1 / unit.factor
            number = number / per if per.is_integer() else number * unit.factor  # 9 · 0.001 is not 0.009
            if any(unit.si in (each, each.partition("/")[0]) for each in units):
                result = number
            elif (unit.si, si) == ("Hz", "s") and number:
                result = 1 / number
            elif (unit.si, si) == ("Hz", "rad/s"):
                result = math.tau * number
    if not math.isfinite(result):
        examples = _EXAMPLES.get(si) or f"0.5 or -1e-3{f', in {si}' if si else ''}"
        raise InputError(f"{name} must be a finite number such as {examples}, not {reprlib.repr(value)}.")
    if len(units) > 1 and parts and parts[3] and unit:
        result = JointValue(result)
        result.text, result.prismatic = text, units[1].partition("/")[0] == unit.si.partition("/")[0]
    return result


def check_joint_units(name: str, value: object, free: Sequence[str], kinds: Mapping[str, str]) -> None:
    """Refuse `50mm` for a revolute joint and `90deg` for a prismatic one, anywhere in a setting's value.

    A list has a value for each `free` joint, and one value for all must suit at least one of them. `lock` is
    a table by joint. `kinds` has every joint's kind.
    """
    if isinstance(value, Mapping):
        for key, item in value.items():
            check_joint_units(f"{name}.{key}", item, [key] if name == "lock" else free, kinds)
    elif isinstance(value, list):
        for i, item in enumerate(value):
            own = len(value) == len(free) and not isinstance(item, list)
            check_joint_units(name, item, [free[i]] if own else free, kinds)
    elif isinstance(value, JointValue):
        joints = [joint for joint in free if joint in kinds]
        if joints and all((kinds[joint] == "prismatic") != value.prismatic for joint in joints):
            kind = "revolute" if value.prismatic else "prismatic"
            which = f"joint {joints[0]!r} is" if len(joints) == 1 else f"joints {listed(joints)} are"
            raise InputError(f"The unit of {value.text} in {name} does not fit: {which} {kind}.")


def find_unit(text: str) -> Unit | None:
    """The unit spelt so, in any letter case, such as `deg/s²` or `N·m`."""
    return _UNITS.get(re.sub(r"[\s^*·⋅.-]", "", unicodedata.normalize("NFKC", text).casefold()))


def is_unit(text: str) -> bool:
    return find_unit(text) is not None
