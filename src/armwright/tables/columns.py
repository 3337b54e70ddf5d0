"""Which columns of a table hold which quantity, and their values in SI units.

Names match whatever their letter case, spaces and punctuation. A unit may follow a name, as in `q1 (deg)`,
`x [mm]` or `time_ms`.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

import numpy as np

from armwright.errors import InputError, listed
from armwright.tables.table import NumericTable
from armwright.units import find_unit, is_unit
from armwright.values import Array

Quantity = Literal["q", "qd", "qdd", "tau", "q_motor", "tau_motor", "current"]

TIME_NAMES = ("t", "time", "timestamp", "time_from_start", "stamp", "datetime", "elapsed")
_POSITION = ("q", "pos", "position", "angle", "theta")
_VELOCITY = ("qd", "dq", "qdot", "v", "vel", "velocity", "speed")
_TORQUE = ("tau", "torque", "effort", "trq")
_CURRENT = ("current", "curr", "cur", "i", "iq", "motor_current")


def _qualified(words: Sequence[str], qualifiers: Sequence[str]) -> tuple[str, ...]:
    return tuple(text for word in words for x in qualifiers for text in (f"{word}_{x}", f"{x}_{word}"))


def _measured(words: Sequence[str], *more: str) -> tuple[str, ...]:
    return (*words, *_qualified(words, ("actual", "act", "measured", "meas", *more)))


# For each quantity: the words for it, and its SI units at a revolute and at a prismatic joint.
QUANTITIES = {
    "q": ((*_measured(_POSITION, "link"), "", "joint", "j"), ("rad", "m")),
    "qd": (_measured(_VELOCITY), ("rad/s", "m/s")),
    "qdd": (("qdd", "ddq", "qddot", "acc", "accel", "acceleration"), ("rad/s2", "m/s2")),
    "tau": ((*_measured(_TORQUE), "tau_j"), ("N m", "N")),
    "q_motor": (_qualified(_POSITION, ["motor"]), ("rad", "rad")),
    "tau_motor": (_qualified(_TORQUE, ["motor"]), ("N m", "N m")),
    "current": (_measured(_CURRENT), ("A", "A")),
}
_NUMBERED = ("{w}{n}", "{w}_joint{n}", "joint{n}_{w}", "{w}_j{n}", "j{n}_{w}", "axis{n}_{w}", "a{n}_{w}")
_BRACKETED_UNIT = re.compile(r"(.+)[(\[]([^\d()\[\]][^()\[\]]*)[)\]]")
_TRAILING_UNIT = re.compile(r"(.+?)(?:[_ ]+(?:in )?| */ *|(?=°))([^_ ]+)")


class Columns:
    """Looks up a table's columns by name. `units`, by quantity, are for headers that state none."""

    def __init__(self, table: NumericTable, units: Mapping[str, str] | None = None) -> None:
        self.table, self._units = table, units or {}
        self._found: dict[str, dict[int, str]] = defaultdict(dict)  # by key: columns, each with its unit
        for column, name in enumerate(table.names):
            name = unicodedata.normalize("NFKC", name)
            self._found[_key(name)][column] = ""
            match = _BRACKETED_UNIT.fullmatch(name) or _TRAILING_UNIT.fullmatch(name)
            if match and (match.re is _BRACKETED_UNIT or _ends_in_unit(match[1], match[2])):
                self._found[_key(match[1])][column] = match[2]

    def has(self, *names: str) -> bool:
        return self.locate(names) is not None

    def named(self, *names: str, unit: str | None = None) -> Array | None:
        """The column that has one of `names`, or None. A unit in its header must be of the kind `unit`."""
        place = self.locate(names)
        return None if place is None else self._read([place], [[unit] if unit else []])[:, 0]

    def time(self) -> Array | None:
        return self.named(*TIME_NAMES, unit="s")

    def place(self, *names: str | int) -> tuple[int, str]:
        """The column with one of these names, or a number from 1, and the unit in its header."""
        name, width = names[0], self.table.values.shape[1]
        if isinstance(name, int) and 1 <= name <= width:
            units = (found[name - 1] for found in self._found.values() if name - 1 in found)
            return name - 1, max(units, default="")
        if isinstance(name, str) and name in self.table.names:
            return self.place(1 + self.table.names.index(name))
        if isinstance(name, str) and (place := self.locate(list(map(str, names)))):
            return place
        raise self._lacks(f"column {name!r}", f"It has {width}")

    def _lacks(self, what: str, headless: str = "It has no header") -> InputError:
        has = f"Its columns are {listed(self.table.names, 40)}" if self.table.names else headless
        return InputError(f"{self.table.source} has no {what}. {has}.")

    def chosen(self, names: Sequence[str | int], quantity: Quantity, prismatic: Array) -> Array:
        """Rows × joints of a quantity, from the columns that the caller names."""
        kinds = [[QUANTITIES[quantity][1][int(slides)]] for slides in prismatic]
        return self._read([self.place(name) for name in names], kinds, quantity)

    def joints(
        self, joint_names: Sequence[str], quantity: Quantity = "q", prismatic: Array | None = None
    ) -> Array | None:
        """Rows × joints of a quantity, or None if no column holds it.

        Columns match by joint name (`elbow`, `qd_elbow`, `elbow.velocity`), or else by number (`q1`..`qn`,
        or from 0). A table without a header holds positions, one column a joint.
        """
        if not self.table.names:
            return self._without_header(joint_names) if quantity == "q" else None
        words, units = QUANTITIES[quantity]
        keys = Counter(map(_key, joint_names))  # joints may differ in nothing but case or punctuation

        def by_name(name: str) -> tuple[int, str] | None:
            forms = [x for word in words for x in ((f"{word}_{name}", f"{name}_{word}") if word else (name,))]
            return self.locate(forms) if keys[_key(name)] == 1 else self._locate_exactly(forms)

        places = list(map(by_name, joint_names))
        wanted = [f"{quantity}_{name}" if quantity != "q" else name for name in joint_names]
        if not any(places):
            places, wanted = self._numbered([word for word in words if word], len(joint_names))
        if not any(places):
            return None
        if missing := [name for name, place in zip(wanted, places, strict=True) if place is None]:
            raise self._lacks(f"column for {listed(missing)}")
        kinds = (
            [units] * len(places) if prismatic is None else [units[int(p) : int(p) + 1] for p in prismatic]
        )
        return self._read([place for place in places if place], kinds, quantity)

    def require_joints(
        self, joint_names: Sequence[str], quantity: Quantity = "q", prismatic: Array | None = None
    ) -> Array:
        """As `joints`, but the columns must be there."""
        values = self.joints(joint_names, quantity, prismatic)
        if values is None:
            by_name = f"{quantity}_{joint_names[0]}" if joint_names else quantity
            raise self._lacks(
                f"columns for {quantity}. Name them {quantity}1 to {quantity}{len(joint_names)}, "
                f"or after the joints, as in {by_name!r}"
            )
        return values

    def _numbered(self, words: Sequence[str], count: int) -> tuple[list[tuple[int, str] | None], list[str]]:
        def locate(number: int) -> tuple[int, str] | None:
            return self.locate([form.format(w=word, n=number) for word in words for form in _NUMBERED])

        first = 0 if locate(0) else 1
        if extra := locate(first + count):
            raise InputError(
                f"{self.table.source} has {self.table.label(extra[0])}, but the robot has {count} free "
                "joints. Remove the spare columns, or name the columns after the joints."
            )
        numbers = range(first, first + count)
        return [locate(number) for number in numbers], [f"{words[0]}{number}" for number in numbers]

    def _without_header(self, joint_names: Sequence[str]) -> Array:
        values, source = self.table.numbers(), self.table.source
        if values.shape[1] != len(joint_names):
            raise InputError(
                f"{source} has {values.shape[1]} columns and no header, but the robot has "
                f"{len(joint_names)} free joints. Add a header such as q1,q2,... to say what each column is."
            )
        if {f"{value:g}" for value in values[0]} == set(joint_names):
            raise InputError(f"The first row of {source} could be names or positions. Head it q1,q2,...")
        return values

    def locate(self, names: Sequence[str]) -> tuple[int, str] | None:
        """The one column with any of those names, and its unit."""
        found = {column: unit for name in names for column, unit in self._found.get(_key(name), {}).items()}
        if len(found) > 1:
            labels = " and ".join(map(self.table.label, sorted(found)[:2]))
            raise InputError(f"{self.table.source}: {labels} mean the same. Remove or rename one.")
        return next(iter(found.items()), None)

    def _locate_exactly(self, names: Sequence[str]) -> tuple[int, str] | None:
        return next(((self.table.names.index(name), "") for name in names if name in self.table.names), None)

    def _read(
        self, places: Sequence[tuple[int, str]], kinds: Sequence[Collection[str]], quantity: str = ""
    ) -> Array:
        factors = []
        for (column, text), allowed in zip(places, kinds, strict=True):
            text = text.strip("- ") or self._units.get(quantity, "")
            unit = find_unit(text)
            if text and (unit is None or (allowed and unit.si not in allowed)):
                wanted = f" to {' or '.join(allowed)}" if allowed else ""
                raise InputError(
                    f"{self.table.source}, {self.table.label(column)}: cannot convert {text!r}{wanted}."
                )
            factors.append(unit.factor if unit else 1.0)
        values = self.table.numbers(column for column, _ in places)
        return np.multiply(values, factors, out=values)


def joint_headers(quantity: str, joint_names: Sequence[str]) -> list[str]:
    """Column names that `Columns.joints` reads back."""
    return [f"{quantity}_{name}" for name in joint_names]


def _ends_in_unit(stem: str, ending: str) -> bool:
    """The a of `load_a` is a label, and that of `current1_a` amperes."""
    return is_unit(ending) and (ending.casefold() != "a" or "cur" in stem.casefold())


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())
