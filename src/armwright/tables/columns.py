"""Which columns of a table hold which quantity, and their values in SI units.

Names match whatever their letter case, spaces and punctuation. A unit may follow a name, as in `q1 (deg)`,
`x [mm]` or `time_ms`.
"""

import functools
import itertools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal

import numpy as np

from armwright.errors import InputError, listed
from armwright.tables.table import NumericTable
from armwright.units import find_unit, is_unit
from armwright.values import Array

Quantity = Literal["q", "qd", "qdd", "tau", "q_motor", "tau_motor", "current", "goal"]

TIME_NAMES = ("t", "time", "timestamp", "time_from_start", "stamp", "datetime", "elapsed", "elapsed_time")
_POSITION = ("q", "pos", "position", "angle", "theta")
_VELOCITY = ("qd", "dq", "qdot", "v", "vel", "velocity", "speed")
_TORQUE = ("tau", "torque", "effort", "eff", "trq")
_GOAL = ("goal", "target", "setpoint", "command", "cmd")
_CURRENT = ("current", "curr", "cur", "i", "iq", "motor_current")


def _qualified(words: Sequence[str], qualifiers: Sequence[str]) -> tuple[str, ...]:
    return tuple(text for word in words for x in qualifiers for text in (f"{word}_{x}", f"{x}_{word}"))


def _measured(words: Sequence[str], *more: str) -> tuple[str, ...]:
    return (*words, *_qualified(words, ("actual", "act", "measured", "meas", *more)))


# For each quantity: the words for it, and its SI units at a revolute and at a prismatic joint.
QUANTITIES = {
    "q": ((*_measured(_POSITION, "link", "present"), "", "joint", "j"), ("rad", "m")),
    "qd": (_measured(_VELOCITY), ("rad/s", "m/s")),
    "qdd": (("qdd", "ddq", "qddot", "acc", "accel", "acceleration"), ("rad/s2", "m/s2")),
    "tau": ((*_measured(_TORQUE), "tau_j"), ("N m", "N")),
    "q_motor": (_qualified(_POSITION, ["motor"]), ("rad", "rad")),
    "tau_motor": (_qualified(_TORQUE, ["motor"]), ("N m", "N m")),
    "current": (_measured(_CURRENT), ("A", "A")),
    "goal": ((*_GOAL, "action", *_qualified(_POSITION, (*_GOAL, "des", "desired", "ref"))), ("rad", "m")),
}
_MOST_LISTED = 40
_NUMBERED = ("{w}{n}", "{w}_joint{n}", "joint{n}_{w}", "{w}_j{n}", "j{n}_{w}", "axis{n}_{w}", "a{n}_{w}")
_BRACKETED_UNIT = re.compile(r"(.+)[(\[]([^\d()\[\]][^()\[\]]*)[)\]]")
_TRAILING_UNIT = re.compile(r"(.+?)(?:[_ ]+(?:in )?| */ *|(?=°))([^_ ]+)")
_INNER_UNIT = re.compile(r"(?i)(.+?)_((?:deg|rad|mm|m?nm|rpm)(?:_per_s|_s)?)_?(\d+)")  # as in pos_deg_1
_CLOCK = re.compile(
    r"(?i)(t|time|timestamp|)_?([mun]s|[mun]?secs?|(?:milli|micro|nano)?seconds|millis|micros)"
)
_LIKE_DEGREES = str.maketrans(dict.fromkeys("º˚∘⁰", "°"))
_SIGN = re.compile(r"[°?\ufffd′″]")  # of a unit, or of one that an encoding lost; never mere punctuation


class Columns:
    """Looks up a table's columns by name. `units`, by quantity, are for headers that state none.

    With `gaps`, a cell with no value is NaN rather than an error.
    """

    def __init__(
        self, table: NumericTable, units: Mapping[str, str] | None = None, *, gaps: bool = False
    ) -> None:
        self.table, self.units, self._gaps = table, dict(units or {}), gaps
        self._found: dict[str, dict[int, str]] = defaultdict(dict)  # by key: columns, each with its unit
        for column, name in enumerate(table.names):
            for key, unit in meanings(name):
                self._found[key][column] = unit
        whole = set(self._found)
        for prefix, (column, name) in itertools.product(table.prefixes, enumerate(table.names)):
            for key, unit in meanings(name[len(prefix) :]) if name.startswith(prefix) else ():
                if key not in whole:
                    self._found[key][column] = unit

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
        if place := self.find(*names):
            return place
        name, last = names[0], self.table.numbered()[-1]
        if isinstance(name, int) and 1 <= name <= last:
            raise InputError(f"{self.table.source}: column {name} is empty.")
        raise self.lacks(f"column {name!r}", f"It has {last}")

    def find(self, *names: str | int) -> tuple[int, str] | None:
        """As `place`, or None."""
        name, table = names[0], self.table
        if name not in (places := table.names if isinstance(name, str) else table.numbered()):
            return self.locate(list(map(str, names))) if isinstance(name, str) else None
        column = places.index(name)
        return column, max((found[column] for found in self._found.values() if column in found), default="")

    def lacks(self, what: str, headless: str = "It has no header") -> InputError:
        has = f"Its columns are {listed_columns(self.table.names)}" if self.table.names else headless
        return InputError(f"{self.table.source} has no {what}. {has}. {self.table.unread}".strip())

    def read(self, places: Sequence[tuple[int, str]], quantity: Quantity, prismatic: Array) -> Array:
        """Rows × joints of a quantity, from those columns."""
        kinds = [[QUANTITIES[quantity][1][int(slides)]] for slides in prismatic]
        return self._read(places, kinds, quantity)

    def joints(
        self, joint_names: Sequence[str], quantity: Quantity = "q", prismatic: Array | None = None
    ) -> Array | None:
        """Rows × joints of a quantity, or None if no column holds it.

        Columns match by joint name (`elbow`, `qd_elbow`, `elbow.velocity`), or else by number (`q1`..`qn`,
        or from 0). A table without a header holds positions, one column a joint.
        """
        if not self.table.names:
            return self._without_header(joint_names) if quantity == "q" else None
        places = self.by_name(joint_names, quantity)
        wanted = [f"{quantity}_{name}" if quantity != "q" else name for name in joint_names]
        if not any(places):
            places, wanted = self.by_number(len(joint_names), quantity)
        if not any(places):
            return None
        if missing := [name for name, place in zip(wanted, places, strict=True) if place is None]:
            raise self.lacks(f"column for {listed(missing)}")
        found = [place for place in places if place]
        if prismatic is None:
            return self._read(found, [QUANTITIES[quantity][1]] * len(found), quantity)
        return self.read(found, quantity, prismatic)

    def by_name(self, joint_names: Sequence[str], quantity: Quantity) -> list[tuple[int, str] | None]:
        """Each joint's column, if it has one that is named after it."""
        words = QUANTITIES[quantity][0]
        keys = Counter(map(_key, joint_names))  # joints may differ in nothing but case or punctuation

        def locate(name: str) -> tuple[int, str] | None:
            forms = [x for word in words for x in ((f"{word}_{name}", f"{name}_{word}") if word else (name,))]
            return self.locate(forms) if keys[_key(name)] == 1 else self._locate_exactly(forms)

        # joint1 is the second joint of a file that counts from joint0, whatever the robot calls its first
        zeros = {_key(re.sub(r"\d+$", "0", name)) for name in joint_names} - set(keys)
        if len(joint_names) > 1 and any(self._counts_from(zero, words) for zero in zeros):
            if not all(places := list(map(locate, joint_names))):
                return [None] * len(joint_names)
            return places
        return list(map(locate, joint_names))

    def _counts_from(self, zero: str, words: Sequence[str]) -> bool:
        return any(_key(x) in self._found for word in words for x in (word + zero, zero + word))

    def by_number(self, count: int, quantity: Quantity) -> tuple[list[tuple[int, str] | None], list[str]]:
        """The columns of `count` joints that are numbered from 0 or 1, and the names they should have."""
        words = QUANTITIES[quantity][0]

        def locate(number: int) -> tuple[int, str] | None:
            names = [form.format(w=word, n=number) for word in words if word for form in _NUMBERED]
            return self.locate([*names, str(number)] if "" in words else names)

        first = 0 if locate(0) else 1
        if extra := locate(first + count):
            raise InputError(
                f"{self.table.source} has {self.table.label(extra[0])}, but the robot has {count} free "
                "joints. Remove the spare columns, or name the columns after the joints."
            )
        numbers = range(first, first + count)
        places = [locate(number) for number in numbers]
        if count == 1 and not places[0]:
            places = [self.locate([word for word in words if word not in ("", "i", "j", "v", "joint")])]
        return places, [f"{words[0]}{number}" for number in numbers]

    def require_joints(
        self, joint_names: Sequence[str], quantity: Quantity = "q", prismatic: Array | None = None
    ) -> Array:
        """As `joints`, but the columns must be there."""
        values = self.joints(joint_names, quantity, prismatic)
        if values is None:
            by_name = f"{quantity}_{joint_names[0]}" if joint_names else quantity
            raise self.lacks(
                f"columns for {quantity}. Name them {quantity}1 to {quantity}{len(joint_names)}, "
                f"or after the joints, as in {by_name!r}"
            )
        return values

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
            text = text.strip("- ") or self.units.get(quantity, "")
            unit = find_unit(text)
            if text and (unit is None or (allowed and unit.si not in allowed)):
                wanted = f" to {' or '.join(allowed)}" if allowed else ""
                raise InputError(
                    f"{self.table.source}, {self.table.label(column)}: cannot convert {text!r}{wanted}."
                )
            factors.append(unit.factor if unit else 1.0)
        values = self.table.numbers((column for column, _ in places), gaps=self._gaps)
        return np.multiply(values, factors, out=values)


def joint_headers(quantity: str, joint_names: Sequence[str]) -> list[str]:
    """Column names that `Columns.joints` reads back."""
    return [f"{quantity}_{name}" for name in joint_names]


def listed_columns(names: Sequence[str]) -> str:
    """For a message. Where there are many, x_1 to x_6 is one entry."""
    if len(names) > _MOST_LISTED:
        runs = (list(run) for _, run in itertools.groupby(names, lambda name: name.rstrip("0123456789")))
        names = [run[0] if len(run) == 1 else f"{run[0]} to {run[-1].rpartition('_')[2]}" for run in runs]
    return listed(names, _MOST_LISTED)


def meanings(name: str) -> Iterator[tuple[str, str]]:
    """The keys by which a column is found, each with the unit that the rest of its name then states."""
    name = unicodedata.normalize("NFKC", name.translate(_LIKE_DEGREES))
    sign = _SIGN.search(name)
    yield _key(name), sign[0] if sign else ""
    match = _BRACKETED_UNIT.fullmatch(name) or _TRAILING_UNIT.fullmatch(name)
    if match and (match.re is _BRACKETED_UNIT or _ends_in_unit(match[1], match[2])):
        yield _key(match[1]), match[2]
    elif match := _INNER_UNIT.fullmatch(name):
        yield _key(match[1] + match[3]), re.sub(r"(?i)_(per_)?", "/", match[2])
    elif (match := _CLOCK.fullmatch(name)) and (match[1] or match[2].casefold().startswith(("mi", "seco"))):
        yield "time", match[2]


def _ends_in_unit(stem: str, ending: str) -> bool:
    """The a of `load_a` is a label, and that of `current1_a` amperes."""
    return is_unit(ending) and (ending.casefold() != "a" or "cur" in stem.casefold())


@functools.lru_cache(maxsize=1 << 14)  # a log is searched for some thousands of spellings
def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())
