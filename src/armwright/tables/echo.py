"""Tables whose rows name their joints, as `rostopic echo -p` and `ros2 topic echo --csv` print them.

The order and number of the joints may change from row to row, since each row is a message.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from decimal import Decimal

from armwright.errors import InputError
from armwright.tables.columns import meanings
from armwright.tables.header import are_units, with_units
from armwright.tables.joint_states import FIELDS, Fields, Messages
from armwright.tables.table import CUT_OFF, NumericTable
from armwright.tables.text import NO_VALUE, NUMBER, Row, Text, clock, is_remark, plain

_ROLES = {  # of a header's cells, in lower case and without punctuation
    "name": r"(joint)?names?|joint",
    "position": r"positions?|pos|q|angles?",
    "velocity": r"velocity|velocities|vel|qd",
    "effort": r"efforts?|torques?|tau",
    "stamp": r"headerstamp",
    "sec": r"((header)?stamp)?secs?",
    "nanosec": r"((header)?stamp)?(nanosec|nsecs?)",
    "frame": r"(header)?frameid",
    "time": r"t|time|timestamp|stamp|rosbagtimestamp",
}
_HEADERS = {role: re.compile(rf"(field|msg)?({words})\d*") for role, words in _ROLES.items()}
_LIST = re.compile(r"(?:array\((?:'\w', *)?)?[(\[](.*?)[)\]]\)?", re.DOTALL)  # as Python prints one
_DAMAGED = "that are not whole messages"

Message = tuple[str, int, float, tuple[str, ...], Fields]  # frame, stamp in ns, time of recording, ...


def read_echo(text: Text, joint_names: Collection[str]) -> list[NumericTable] | None:
    """None if the text is some other table."""
    rows = [cells for _, cells in text.head]
    for i, header in enumerate(rows[:30]):
        units = next((cells for cells in rows[i + 1 : i + 2] if _is_units(cells)), [])
        if layout := Layout.of(with_units(header, units), rows[i + 1 :], joint_names):
            below = (row for row in text.all_rows() if row[0] > text.head[i][0] and row[1] != header)
            return layout.tables(text.source, below, text)
    split = _Splitter(joint_names)
    names = [message[3] for cells in rows if (message := _ros2_message(cells, split))]
    is_headless = bool(names) and len(names) == len(rows) and len(names[0]) > 1  # of some other robot
    if not (is_headless or any(set(x) & set(joint_names) for x in names)):
        return None
    messages = Messages(text.source, joint_names)
    return _gathered(messages, text.all_rows(), lambda cells: _ros2_message(cells, split), text)


class Layout:
    """Under a header: a column for each name and each value, or one that holds a list of them."""

    def __init__(self, header: Sequence[str], joint_names: Collection[str]) -> None:
        self._header, self._joint_names = [cell.strip() for cell in header], joint_names
        self._is_rostopic = self._header[0].casefold().startswith("%time")
        self._split = _Splitter(joint_names)
        self._columns: dict[str, list[int]] = {role: [] for role in _ROLES}
        self._units: dict[str, set[str]] = {role: set() for role in _ROLES}
        for column, cell in enumerate(self._header):
            roles = ((x, unit) for key, unit in meanings(cell) for x in _ROLES if _HEADERS[x].fullmatch(key))
            for role, unit in itertools.islice(roles, 1):
                self._columns[role].append(column)
                self._units[role].add(unit)

    @staticmethod
    def of(header: Sequence[str], rows: Sequence[list[str]], joint_names: Collection[str]) -> Layout | None:
        """If that is such a header. A lone column `name` may just hold labels."""
        if not re.search("(?i)name|joint", "".join(header)):
            return None
        layout = Layout(header, joint_names)
        if not (layout._columns["name"] and layout._columns["position"]):
            return None
        named = [_items(row, layout._columns["name"]) for row in rows]
        is_ours = any(
            (len(x) > 1 and x[0] and not _is_value(x[0])) or set(x) & set(joint_names) for x in named
        )
        return layout if is_ours or layout._is_rostopic else None

    def tables(self, source: str, rows: Iterable[Row], text: Text | None = None) -> list[NumericTable]:
        time = self._header[self._columns["time"][0]] if self._columns["time"] else ""
        recorded = "time [ns]" if time.casefold() in ("%time", "rosbagtimestamp") else time
        if mixed := [role for role in FIELDS if len(self._units[role]) > 1]:
            raise InputError(f"{source}: its rows name the joints, so each {mixed[0]} needs the same unit.")
        if unit := max(self._units["stamp"] - {"", "s", "ns"}, default=""):
            raise InputError(f"{source}: a header's stamp is in s or ns, not {unit!r}. Head it as time.")
        units = [max(self._units[role], default="") for role in FIELDS]
        return _gathered(Messages(source, self._joint_names, recorded, units), rows, self._message, text)

    def _message(self, cells: list[str]) -> Message | None:
        if self._is_rostopic:
            names, values = self._split(cells[self._columns["name"][0] :])
            if (fields := self._rostopic_fields(len(names), values)) is None:
                return None
        else:
            names = tuple(_items(cells, self._columns["name"]))
            fields = [_floats(_items(cells, self._columns[role])) for role in FIELDS]
        if stamp := self._cell(cells, "stamp"):
            is_ns = stamp.isdecimal() and "s" not in self._units["stamp"]
            ns = int(stamp) if is_ns else round(_exact(stamp) * (1 if _exact(stamp) > 1e12 else 10**9))
        else:
            ns = round(_exact(self._cell(cells, "sec")) * 10**9 + _exact(self._cell(cells, "nanosec")))
        recorded = clock(time) if ":" in (time := self._cell(cells, "time")) else _floats([time])[0]
        return self._cell(cells, "frame"), ns, math.nan if recorded is None else recorded, names, fields

    def _rostopic_fields(self, count: int, values: list[str]) -> Fields | None:
        """The header is that of the first message alone, and an empty array prints not even a comma."""
        columns = self._columns
        last = (columns["effort"] or columns["velocity"] or columns["position"])[-1]
        if last + 1 < len(self._header) and count == len(columns["name"]):  # columns were added
            values = values[: last - columns["name"][-1]]
        numbers = _floats(values)
        if not count or len(values) not in (count, 2 * count, 3 * count):
            return None
        if len(values) == 2 * count and columns["effort"] and not columns["velocity"]:
            return numbers[:count], [], numbers[count:]
        return numbers[:count], numbers[count : 2 * count], numbers[2 * count :]

    def _cell(self, cells: list[str], role: str) -> str:
        columns = self._columns[role]
        return plain(cells[columns[0]]) if columns and columns[0] < len(cells) else ""


class _Splitter:
    """Parts a message's names from its values. A joint may be called 1, but ROS prints a value as 1.0."""

    def __init__(self, joint_names: Collection[str]) -> None:
        self._joints = set(joint_names)
        self._names: tuple[str, ...] = ()  # the last message's, which are likely the next one's

    def __call__(self, cells: list[str]) -> tuple[tuple[str, ...], list[str]]:
        names = self._names if tuple(cells[: len(self._names)]) == self._names else ()
        for cell in map(str.strip, cells[len(names) :]):
            if cell in names or (cell not in self._joints and (not cell or _is_value(cell))):
                break
            names += (cell,)
        self._names = names
        return names, cells[len(names) :]


def _exact(stamp: str) -> int | Decimal:
    """A stamp in ns has more digits than a float. One that is missing is 0."""
    if stamp.isdecimal():
        return int(stamp)
    return Decimal(stamp.replace(",", ".")) if stamp and math.isfinite(_floats([stamp])[0]) else 0


def _is_units(cells: list[str]) -> bool:
    return not cells[0][:1].isdecimal() and are_units(cells)


def _gathered(
    messages: Messages, rows: Iterable[Row], parse: Callable[[list[str]], Message | None], text: Text | None
) -> list[NumericTable]:
    for line, cells in rows:
        if not cells[0][:1].isdecimal() and (is_remark(cells) or are_units(cells)):
            continue
        try:
            if message := parse(cells):
                messages.add(*message)
            else:
                messages.left_out[_DAMAGED] += 1
        except (ValueError, OverflowError) as error:
            cause = error if isinstance(error, ValueError) else "the stamp is too large"
            raise InputError(f"{messages.source}, line {line}: {cause}.") from None
    if text and text.cut:
        messages.left_out[CUT_OFF] += 1
    return messages.tables()


def _ros2_message(cells: list[str], split: _Splitter) -> Message | None:
    """sec, nanosec, frame_id, names and three arrays, of which an empty one prints an empty cell.

    `--include-message-info` puts more whole numbers in front, or None.
    """
    frame = next((i for i, x in enumerate(cells) if not (x.strip().isdecimal() or x == "None")), 0)
    if frame < 2 or "None" in cells[frame - 2 : frame] or _is_value(cells[frame]):
        return None
    names, values = split(cells[frame + 1 :])
    fields, start = [], 0
    for _ in range(3):
        given = start < len(values) and bool(values[start].strip())
        fields.append(values[start : start + len(names)] if given else [])
        start += len(names) if given else 1
    if not names or start < len(values) or any(x and len(x) != len(names) for x in fields) or not fields[0]:
        return None
    try:
        numbers = list(map(_floats, fields))
    except ValueError:
        return None
    return cells[frame], int(cells[frame - 2]) * 10**9 + int(cells[frame - 1]), math.nan, names, numbers


def _is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(plain(cell)) or (cell.strip() and NO_VALUE.fullmatch(cell.strip())))


def _items(cells: list[str], columns: list[int]) -> list[str]:
    items = [cells[i].strip() if i < len(cells) else "" for i in columns]
    if len(items) == 1 and (listed := _LIST.fullmatch(items[0])):
        return [x.strip("'\"") for x in re.findall(r"""'[^']*'|"[^"]*"|[^\s,]+""", listed[1])]
    while items and not items[-1]:
        items.pop()
    return items


def _floats(cells: Sequence[str]) -> list[float]:
    try:
        return list(map(float, cells))
    except ValueError:
        return list(map(_float, map(plain, cells)))


def _float(cell: str) -> float:
    if NO_VALUE.fullmatch(cell):
        return math.nan
    if not NUMBER.fullmatch(cell):
        raise ValueError(f"{cell[:40]!r} is not a finite number")
    return float(cell.replace(",", "."))
