"""Tables whose rows name their joints, as `rostopic echo -p` and `ros2 topic echo --csv` print them.

The order and number of the joints may change from row to row, since each row is a message.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal

from armwright.errors import InputError
from armwright.tables.header import are_units
from armwright.tables.joint_states import Fields, Messages
from armwright.tables.table import CUT_OFF, NumericTable
from armwright.tables.text import NO_VALUE, NUMBER, Row, Text, clock, is_remark, plain

_ROLES = {
    "name": r"(joint_?)?names?|joint",
    "position": r"positions?|pos|q",
    "velocity": r"velocity|velocities|vel|qd",
    "effort": r"efforts?|torques?|tau",
    "stamp": r"header.stamp",
    "sec": r"((header.)?stamp.)?secs?",
    "nanosec": r"((header.)?stamp.)?(nanosec|nsecs?)",
    "frame": r"(header.)?frame_id",
    "time": r"%?(t|time|timestamp|stamp|rosbagtimestamp)([ _]*[(\[]?[mun]?s[)\]]?)?",
}
_HEADERS = {role: re.compile(rf"(?i)(field|msg)?\.?({x})([_.\[]?\d+\]?)?") for role, x in _ROLES.items()}
_LIST = re.compile(r"(?:array\((?:'\w', *)?)?[(\[](.*?)[)\]]\)?", re.DOTALL)  # as Python prints one
_DAMAGED = "that are not whole messages"

Message = tuple[str, int, float, tuple[str, ...], Fields]  # frame, stamp in ns, time of recording, ...


def read_echo(text: Text, joint_names: Collection[str]) -> list[NumericTable] | None:
    """None if the text is some other table."""
    rows = [cells for _, cells in text.head]
    for i, header in enumerate(rows[:30]):
        if layout := Layout.of(header, rows[i + 1 :], joint_names):
            below = (row for row in text.all_rows() if row[0] > text.head[i][0] and row[1] != header)
            return layout.tables(text.source, below, joint_names, text)
    names = [message[3] for cells in rows if (message := _ros2_message(cells, joint_names))]
    is_headless = bool(names) and len(names) == len(rows) and len(names[0]) > 1  # of some other robot
    if not (is_headless or any(set(x) & set(joint_names) for x in names)):
        return None
    messages = Messages(text.source, joint_names)
    return _gathered(messages, text.all_rows(), lambda cells: _ros2_message(cells, joint_names), text)


@dataclass(frozen=True)
class Layout:
    """Under a header: a column for each name and each value, or one that holds a list of them."""

    header: Sequence[str]
    columns: dict[str, list[int]]  # by role

    @staticmethod
    def of(header: Sequence[str], rows: Sequence[list[str]], joint_names: Collection[str]) -> Layout | None:
        """If that is such a header. A lone column `name` may just hold labels."""
        cells = [cell.strip() for cell in header]
        columns = {role: [i for i, x in enumerate(cells) if y.fullmatch(x)] for role, y in _HEADERS.items()}
        if not (columns["name"] and columns["position"]):
            return None
        named = [_items(row, columns["name"]) for row in rows]
        is_ours = any(len(names) > 1 or set(names) & set(joint_names) for names in named)
        return Layout(cells, columns) if is_ours or cells[0] == "%time" else None

    def tables(
        self, source: str, rows: Iterable[Row], joint_names: Collection[str], text: Text | None = None
    ) -> list[NumericTable]:
        time = self.header[self.columns["time"][0]] if self.columns["time"] else ""
        unit = {"%time": "time [ns]", "rosbagtimestamp": "time [ns]"}.get(time.casefold(), time)
        messages = Messages(source, joint_names, unit)
        return _gathered(messages, rows, lambda cells: self._message(cells, joint_names), text)

    def _message(self, cells: list[str], joint_names: Collection[str]) -> Message | None:
        columns = self.columns

        def first(role: str) -> str:
            return plain(cells[columns[role][0]]) if columns[role] and columns[role][0] < len(cells) else ""

        fields: Fields
        if self.header[0].casefold() == "%time":  # the header is that of the first message alone
            names, values = _names_and_values(cells[columns["name"][0] :], joint_names)
            last = max(columns["position"] + columns["velocity"] + columns["effort"])
            if last + 1 < len(self.header) and len(names) == len(columns["name"]):  # columns were added
                values = values[: last - columns["name"][-1]]
            count, numbers = len(names), _floats(values)
            if not names or len(values) not in (count, 2 * count, 3 * count):
                return None
            fields = [numbers[i * count : (i + 1) * count] for i in range(3)]
            if len(values) == 2 * count and columns["effort"] and not columns["velocity"]:
                fields = fields[0], [], fields[1]  # an empty array prints nothing, not even a comma
        else:
            names = tuple(_items(cells, columns["name"]))
            fields = [_floats(_items(cells, columns[role])) for role in ("position", "velocity", "effort")]
        if stamp := first("stamp"):  # whole ns, or else seconds
            ns = round(_exact(stamp) * (1 if stamp.isdecimal() or _exact(stamp) > 1e12 else 10**9))
        else:
            ns = round(_exact(first("sec")) * 10**9 + _exact(first("nanosec")))
        recorded = clock(time) if ":" in (time := first("time")) else _floats([time])[0]
        return first("frame"), ns, math.nan if recorded is None else recorded, names, fields


def _exact(stamp: str) -> int | Decimal:
    """A stamp in ns has more digits than a float. One that is missing is 0."""
    if stamp.isdecimal():
        return int(stamp)
    return Decimal(stamp.replace(",", ".")) if math.isfinite(_floats([stamp])[0]) else 0


def _gathered(
    messages: Messages, rows: Iterable[Row], parse: Callable[[list[str]], Message | None], text: Text | None
) -> list[NumericTable]:
    for line, cells in rows:
        if is_remark(cells) or (not cells[0][:1].isdecimal() and are_units(cells)):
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


def _ros2_message(cells: list[str], joint_names: Collection[str]) -> Message | None:
    """sec, nanosec, frame_id, names and three arrays, of which an empty one prints an empty cell.

    `--include-message-info` puts more whole numbers in front, or None.
    """
    frame = next((i for i, x in enumerate(cells) if not (x.strip().isdecimal() or x == "None")), 0)
    if frame < 2 or "None" in cells[frame - 2 : frame] or _is_value(cells[frame]):
        return None
    names, values = _names_and_values(cells[frame + 1 :], joint_names)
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


def _names_and_values(cells: list[str], joint_names: Collection[str]) -> tuple[tuple[str, ...], list[str]]:
    """A joint may be called 1, but ROS prints a value as 1.0."""
    names: list[str] = []
    for cell in map(str.strip, cells):
        if cell in names or (cell not in joint_names and (not cell or _is_value(cell))):
            break
        names.append(cell)
    return tuple(names), cells[len(names) :]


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
