"""Which of a table's columns hold a log's quantities, for which joints."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np

from armwright.errors import InputError
from armwright.files import PathLike
from armwright.tables.columns import QUANTITIES, TIME_NAMES, Columns, Quantity
from armwright.tables.table import NumericTable
from armwright.units import find_unit
from armwright.values import Array

Names = str | int | Sequence[str | int]
Place = tuple[int, str]  # a column, and the unit in its header

MEASURED: tuple[Quantity, ...] = tuple(x for x in get_args(Quantity) if x != "qdd")
POSITIONS: tuple[Quantity, ...] = ("q", "q_motor")
TORQUES: tuple[Quantity, ...] = ("tau", "tau_motor", "current")
_RUN_NAMES = ("run", "trial", "experiment", "episode")
_SETTING_NAMES = {
    "gain": ("gain", "kp", "p_gain", "position_p_gain", "p_coefficient"),
    "enabled": ("enabled", "enable", "torque_enable", "torque_enabled", "torque_on"),
    "temperature": ("temperature", "temp", "motor_temperature", "motor_temp", "joint_temperature"),
}
SETTINGS = tuple(_SETTING_NAMES)
_NOT_MEASURED = {"des", "desired", "ref", "reference", "cmd", "command", "target", "goal", "setpoint"}


@dataclass(frozen=True)
class Choices:
    """What the caller says of every table."""

    joint_names: Sequence[str]
    orders: Sequence[Sequence[str]]  # the joints that numbered columns may be of, the longest list first
    columns: Mapping[str, Names]
    units: Mapping[str, str]

    def arrays(self) -> set[str]:
        """The names that tell the log's arrays from the others in a saved workspace."""
        given = {x.partition("_{")[0] for x in self.columns.values() if isinstance(x, str)}
        return given or {word for quantity in TORQUES for word in QUANTITIES[quantity][0] if word != "i"}


class Sheet:
    """A table of a log. With a `label`, it holds that one quantity, whatever its header says."""

    def __init__(self, table: NumericTable, choices: Choices, label: str | None = None) -> None:
        self.table, self.label, self._choices = table, label, choices
        self.columns = Columns(table, choices.units, gaps=True)

    def places(self, quantity: Quantity) -> dict[str, Place]:
        """By joint. A column with no value at all is as good as none."""
        if self.label not in (None, quantity):
            return {}
        if quantity in self._choices.columns:
            found = self._chosen(quantity, self._choices.columns[quantity])
        else:
            found = self._headed(quantity)
            if self.label and not found:
                found = self._headed("q") or self._in_order()
        return {joint: place for joint, place in found.items() if not self.table.is_empty(place[0])}

    def quantities(self) -> set[str]:
        """Those that it has columns for, even if wrongly headed."""

        def has(quantity: Quantity) -> bool:
            try:
                return bool(self.places(quantity))
            except InputError:
                return quantity not in self._choices.columns

        if self.label:
            return {self.label}
        return {x for x in MEASURED if x != "goal" and has(x)} or ({"goal"} if has("goal") else set())

    def time(self) -> Place | None:
        """A table of one quantity with no header has its times first, if it has a column to spare."""
        given, width = self._choices.columns.get("time"), self.table.values.shape[1]
        if given is not None:
            return self.columns.find(*_listed(given))
        if self.label == "time" and width == 1:
            return self.columns.find(self.table.numbered()[0])
        if self.table.names:
            return self.columns.locate(TIME_NAMES)
        if self.label and width - 1 in map(len, self._choices.orders):
            steps = np.diff(self.table.values[:, 0])
            return (0, "") if (steps >= 0).all() and 2 * np.count_nonzero(steps) > len(steps) else None
        return None

    def run(self) -> Place | None:
        given = self._choices.columns.get("run")
        return self.columns.locate(_RUN_NAMES) if given is None else self.columns.find(*_listed(given))

    def setting(self, key: str, joints: Sequence[str]) -> Array | None:
        """Rows × joints of one of `SETTINGS`, from one column for all joints or one for each."""
        given = self._choices.columns.get(key)
        if given is not None:
            places = [self.columns.place(name) for name in _listed(given)]
        else:
            words, locate = _SETTING_NAMES[key], self.columns.locate
            forms = "{w}{n}", "{w}_{joint}", "{joint}_{w}"
            own = (
                locate([spelt(form.replace("{w}", w), i, joint) for form in forms for w in words])
                for i, joint in enumerate(joints)
            )
            places = [x for x in own if x] or [x for x in [locate(words)] if x]
        if len(places) not in (0, 1, len(joints)):
            raise self.columns.lacks(f"column of {key} for each of the {len(joints)} joints")
        return self.table.numbers([column for column, _ in places], gaps=True) if places else None

    def label_by_name(self, path: PathLike) -> None:
        """A file such as torques.csv says by its name what its columns hold, if they name joints alone."""
        words, has = set().union(*map(_singulars, _words(path))), self.quantities()
        said = [x for x in ("q", "qd", "qdd", "tau", "current") if words & _words_for(x)]
        if not said and words & _words_for("time") and self.table.values.shape[1] == 1:
            said = ["time"]
        is_bare = not any(re.search(r"(?i)pos|angle|theta|^q", name) for name in self.table.names)
        if said and len(has) <= 1 and (unwanted := words & _NOT_MEASURED):
            raise InputError(
                f"{path} has {min(unwanted)!r} in its name, so it may hold commands and not measurements. "
                "Leave it out, or say which quantity it holds."
            )
        if len(said) == 1 and is_bare and has <= {"q"}:
            self.label = f"{said[0]}_motor" if "motor" in words and said[0] in ("q", "tau") else said[0]

    def unit_by_name(self, path: PathLike) -> None:
        """Of a table of one quantity, as in positions_deg.csv. The unit must follow the quantity's word."""
        if not (label := self.label):
            return
        kinds = QUANTITIES[label][1] if label in QUANTITIES else ("s",)
        for word, text in itertools.pairwise(_words(path)):
            unit, follows = find_unit(text), _singulars(word) & _words_for(label.removesuffix("_motor"))
            if follows and unit and unit.si in kinds and unit.factor != 1:
                self.columns.units.setdefault(label, text)

    def _headed(self, quantity: Quantity) -> dict[str, Place]:
        names, orders = self._choices.joint_names, self._choices.orders
        if not self.table.names:
            return {}
        if any(places := self.columns.by_name(names, quantity)):
            return {name: place for name, place in zip(names, places, strict=True) if place}
        places, wanted = self.columns.by_number(len(orders[0]), quantity)
        return self._numbered(places, wanted) if any(places) else {}

    def _numbered(self, places: Sequence[Place | None], wanted: Sequence[str | int]) -> dict[str, Place]:
        found = [place for place in places if place]
        for order in self._choices.orders:
            if len(order) == len(found) and all(places[: len(order)]):
                return dict(zip(order, found, strict=True))
        missing = next(name for name, place in zip(wanted, places, strict=True) if not place)
        advice = ". If it holds only some of the joints, name those with joints=" * all(places[: len(found)])
        raise self.columns.lacks(f"column for {missing!r}{advice}")

    def _in_order(self) -> dict[str, Place]:
        """All the columns but the time."""
        time, numbers = self.time(), self.table.numbered()
        others = [x for i, x in enumerate(numbers) if not time or i != time[0]]
        for order in self._choices.orders:
            if len(order) == len(others):
                return dict(zip(order, map(self.columns.place, others), strict=True))
        raise InputError(
            f"{self.table.source} has {len(others)} columns of {self.label}, but the robot has "
            f"{len(self._choices.orders[0])} free joints. Head them with the joints' names, or say where "
            "they are with columns=."
        )

    def _chosen(self, quantity: Quantity, given: Names) -> dict[str, Place]:
        orders, find = self._choices.orders, self.columns.find
        if isinstance(given, str):
            for pattern in [given] if "{" in given else [f"{given}_{{joint}}", f"{given}_{{n}}", given]:
                joints = (
                    self._choices.joint_names if "{joint}" in pattern and "{n" not in pattern else orders[0]
                )
                names = [spelt(pattern, i, name) for i, name in enumerate(joints)]
                if not any(places := list(map(find, names))):
                    continue
                if len(set(names)) < len(names):
                    raise self._miscounted(quantity)
                if "{joint}" in pattern:
                    return {name: place for name, place in zip(joints, places, strict=True) if place}
                return self._numbered(places, names)
            return {}
        if isinstance(given, int):
            count = next((len(x) for x in orders if len(x) <= self._room()), len(orders[0]))
            given = range(given, given + count)
        order = next((x for x in orders if len(x) == len(set(given)) == len(given)), None)
        if order is None:
            raise self._miscounted(quantity)
        return dict(zip(order, map(self.columns.place, given), strict=True)) if any(map(find, given)) else {}

    def _room(self) -> int:
        """The most joints that the columns which are given by their first have room for."""
        chosen = {x: y for x, y in self._choices.columns.items() if isinstance(y, int)}
        firsts = [y for x, y in chosen.items() if x in MEASURED and self.label in (None, x)]
        ends = [*chosen.values(), self.table.numbered()[-1] + 1]
        return min(min((end - first for end in ends if end > first), default=0) for first in firsts)

    def _miscounted(self, quantity: Quantity) -> InputError:
        return InputError(
            f"The columns of {quantity} must be {len(self._choices.orders[0])} different ones, or a pattern "
            f"such as 'axis{{n}}', not {self._choices.columns[quantity]!r}. For fewer joints, name them with "
            "joints=."
        )


def spelt(pattern: str, index: int, joint: str) -> str:
    return pattern.replace("{n}", str(index + 1)).replace("{n0}", str(index)).replace("{joint}", joint)


def _listed(given: Names) -> Sequence[str | int]:
    return [given] if isinstance(given, str | int) else given


def _words(path: PathLike) -> list[str]:
    return re.findall(r"[a-z]+|\d+", Path(path).stem.casefold())


def _words_for(quantity: str) -> set[str]:
    """In a file's name, where a lone letter says little."""
    return set(TIME_NAMES if quantity == "time" else QUANTITIES[quantity][0]) - {"i", "j", "v", "joint"}


def _singulars(word: str) -> set[str]:
    return {word, word.removesuffix("s"), word.replace("ities", "ity")} - {""}
