"""Numeric CSV tables, as people and spreadsheets save them. `tables.columns` finds the columns' meaning."""

from __future__ import annotations

import array
import collections
import csv
import io
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from armwright.errors import InputError
from armwright.files import PathLike, write_text
from armwright.tables.header import find_header
from armwright.tables.text import (
    LINES_SAMPLED,
    NO_VALUE,
    NUMBER,
    Row,
    Text,
    clock,
    is_remark,
    open_text,
    plain,
)
from armwright.values import Array, Progress

MOST_COLUMNS = 5_000
MOST_CELLS = 500_000_000  # 4 GB as numbers; empty cells count
CUT_OFF = "cut off at the end of the file"
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")

Fault = tuple[int, str]  # a line, and what is wrong there


@dataclass(frozen=True, eq=False)
class NumericTable:
    """A file's rows. A column may hold text, such as labels, as long as nobody asks for its numbers."""

    source: str
    names: tuple[str, ...]  # the header, with any row of units joined on; empty if the file has none
    values: Array  # rows × columns, NaN where a cell is not a finite number
    lines: Array  # the line of the file that each row is on, or 0 where rows are made from messages
    faults: dict[int, Fault]  # by column: its first such cell
    clocks: dict[int, Array] = field(default_factory=dict)  # columns of ISO dates or times of day, in s
    garbled: dict[int, Fault] = field(default_factory=dict)  # the first that is not just empty, NaN or so
    places: tuple[int, ...] = ()  # each column's number in the file, if that has empty columns too
    prefixes: tuple[str, ...] = ()  # that names may be read without, such as a struct's
    unread: str = ""  # a sentence on what else the file holds
    left_out: Mapping[str, int] = field(default_factory=dict)  # rows, by the reason
    epoch: float = 0.0  # s, that were taken off its times to keep them exact

    def numbers(self, columns: Iterable[int] | None = None, *, gaps: bool = False) -> Array:
        """Those columns, or all, as they are written. With `gaps` a cell may lack a value, and gives NaN."""
        columns = list(range(self.values.shape[1]) if columns is None else columns)
        refused = self.garbled if gaps else self.faults
        if faults := [(*refused[column], column) for column in columns if column in refused]:
            line, fault, column = min(faults, key=lambda item: item[0])
            raise InputError(f"{self.source}, line {line}, {self.label(column)}: {fault}.")
        return np.take(self.values, columns, axis=1)

    def is_empty(self, column: int) -> bool:
        lacks = column in self.faults and column not in self.garbled
        return lacks and bool(np.isnan(self.values[:, column]).all())

    def numbered(self) -> Sequence[int]:
        """Each column's number from 1, as a spreadsheet would count."""
        return self.places or range(1, self.values.shape[1] + 1)

    def label(self, column: int) -> str:
        """How a message names a column."""
        return f"column {self.numbered()[column]}" + (f" ({self.names[column]!r})" if self.names else "")


def read_table(path: PathLike, progress: Progress | None = None) -> NumericTable:
    """Read a table parted by commas, semicolons, tabs or spaces, with decimal points or decimal commas.

    The header is optional. Titles above it, empty rows and columns, `#` comments and totals are left out.
    """
    with open_text(path, progress) as text:
        return parse_table(text)


def parse_table(text: Text) -> NumericTable:
    names, start = find_header(text.head, text.source)
    widths = [len(cells) for _, cells in text.head[start:]]  # the first row may end in empty cells
    data = _DataRows(names, len(names) or max(widths[0], sorted(widths)[len(widths) // 2]), text)
    data.add_rows(text.head[start:])
    for lines, before in text.blocks():
        if not data.add_plain(lines, before):
            data.add_rows(text.rows(lines, before))
    return data.table()


def table_of(source: str, names: Sequence[str], values: Array) -> NumericTable:
    """Rows that are numbers already, which the table keeps. A row's line is its number, from 1."""
    lacking = ~np.isfinite(values)
    values[lacking] = np.nan
    columns = np.flatnonzero(lacking.any(axis=0)).tolist()
    faults = {i: (int(lacking[:, i].argmax()) + 1, "the value is missing or not finite") for i in columns}
    return NumericTable(source, tuple(names), values, np.arange(len(values)) + 1, faults)


def check_shape(source: PathLike, rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(f"{source} has {columns:,} columns; the limit is {MOST_COLUMNS:,}.")
    if rows * columns > MOST_CELLS:
        raise InputError(f"{source} has more than the limit of {MOST_CELLS:,} cells. Save fewer columns.")


def table_lines(names: Sequence[str], blocks: Iterable[Array]) -> Iterator[str]:
    """CSV text, with every digit of each number. A name that a spreadsheet would run gets a leading `'`."""
    header = io.StringIO()
    safe = ["'" + name if name.lstrip().startswith(("=", "+", "-", "@")) else name for name in names]
    csv.writer(header, lineterminator="\n").writerow(safe)
    yield header.getvalue()
    for values in blocks:
        yield from (",".join(map(repr, row.tolist())) + "\n" for row in values + 0.0)


def write_table(path: PathLike, names: Sequence[str], values: Array, inputs: Iterable[PathLike] = ()) -> None:
    """Write `table_lines`, whole or not at all, and never over one of `inputs`."""
    write_text(path, table_lines(names, [values]), inputs)


class _DataRows:
    """The rows below the header, as they are read."""

    def __init__(self, names: list[str], width: int, text: Text) -> None:
        check_shape(text.source, 0, width)
        self._names, self._width, self._text = names, width, text
        self._cells = _Cells(text.separator)
        self._values, self._lines = array.array("d"), array.array("q")

    def add_plain(self, lines: list[str], before: int) -> bool:
        """Many lines in one step, if they are all rows in the manner of those before them."""
        numbers = np.arange(before + 1, before + 1 + len(lines))
        table = None if self._cells.clocks else self._in_bulk(lines, numbers, self._text.separator)
        if table is not None:
            self._add(table, numbers)
        return table is not None

    def add_rows(self, rows: Iterable[Row]) -> None:
        """Any rows. Columns of dates go cell by cell; so do the rest if they must."""
        reader, rows = self._cells, self._data_rows(rows)
        while batch := list(itertools.islice(rows, LINES_SAMPLED)):
            numbers = np.array([line for line, _ in batch])
            table = self._in_bulk(["\x1f".join(cells) for _, cells in batch], numbers, "\x1f")
            columns = range(self._width) if table is None else list(reader.clocks)
            table = np.empty((len(batch), self._width)) if table is None else table
            for column in columns:
                table[:, column] = [reader.one(cells[column], line, column) for line, cells in batch]
            self._add(table, numbers)

    def _in_bulk(self, lines: list[str], numbers: Array, separator: str) -> Array | None:
        """Columns that have held text are not read: nobody can have their numbers."""
        reader = self._cells
        wanted = [column for column in range(self._width) if column not in reader.garbled]
        if (found := reader.in_bulk(lines, separator, self._width, wanted)) is None:
            return None
        table = found
        if reader.garbled:
            table = np.full((len(lines), self._width), np.nan)
            table[:, wanted] = found
        if not (finite := np.isfinite(found)).all():
            if not finite.any(axis=1).all():  # an empty row, or a remark
                return None
            for i in np.flatnonzero(~finite.all(axis=0)):
                row = int(finite[:, i].argmin())
                cell = lines[row].split(separator.strip(" ") or None)[wanted[i]]
                reader.one(cell, int(numbers[row]), wanted[i])
            table[np.isinf(table)] = np.nan
        return table

    def _add(self, table: Array, numbers: Array) -> None:
        check_shape(self._text.source, len(self._lines) + len(table), self._width)
        self._values.frombytes(table.tobytes())
        self._lines.frombytes(numbers.astype(np.int64).tobytes())

    def _data_rows(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Without remarks and repeats of the header, and filled out to the table's width."""
        for line, cells in rows:
            if is_remark(cells) or (cells == self._names and not cells[-1].isdecimal()):
                continue
            if len(cells) > self._width:
                raise InputError(
                    f"{self._text.source}, line {line}: {len(cells)} cells, where the "
                    f"{'header' if self._names else 'table'} has {self._width}."
                )
            cells += [""] * (self._width - len(cells))
            yield line, cells

    def table(self) -> NumericTable:
        names, lines, reader = self._names, self._lines, self._cells
        if not lines:
            raise InputError(f"{self._text.source} has no row of numbers.")
        table = np.frombuffer(self._values).reshape(-1, self._width)
        nameless = (i for i in reader.faulty if not (names and names[i]) and i not in reader.with_text)
        blank = {i for i in nameless if np.isnan(table[:, i]).all()}
        kept = [i for i in range(self._width) if i not in blank]
        faults, garbled = (
            {new: found[old] for new, old in enumerate(kept) if old in found}
            for found in (reader.unclear() | reader.faulty, reader.unclear() | reader.garbled)
        )
        return NumericTable(
            self._text.source,
            tuple(names[i] for i in kept) if names else (),
            table[:, kept] if blank else table,
            np.frombuffer(lines, dtype=np.int64),
            faults,
            {kept.index(i): np.frombuffer(x) for i, x in reader.clocks.items() if len(x) == len(lines)},
            garbled,
            tuple(i + 1 for i in kept) if blank else (),
            left_out={CUT_OFF: 1} if self._text.cut else {},
        )


class _Cells:
    """Turns cells into numbers, and remembers each column's first fault and the decimal marks in use."""

    def __init__(self, separator: str) -> None:
        self.with_text: set[int] = set()  # the columns with text in some cell, if only NaN
        self.faulty: dict[int, Fault] = {}  # each column's first cell that is no number
        self.garbled: dict[int, Fault] = {}  # and its first that does not just say that it has none
        self.clocks: dict[int, array.array[float]] = collections.defaultdict(lambda: array.array("d"))
        self._commas: dict[int, Fault] = {}  # each column's first number with a comma
        self._has_points = False
        self._commas_are_decimal = separator == ";"

    def in_bulk(self, lines: list[str], separator: str, width: int, wanted: list[int]) -> Array | None:
        """Those columns, if each line is `width` cells with nothing new to say about the decimal mark."""
        text, some = "\n".join(lines), len(wanted) < width
        if not (wanted and lines[0].strip()) or '"' in text:
            return None
        if some and not self._are_rows(lines, separator, width):
            return None
        points = "." in text
        if separator != "," and "," in text:
            if points or self._has_points or not (self._commas_are_decimal and self._commas):
                return None
            lines = (text := text.replace(",", ".")).split("\n")
        elif some and points and not self._has_points:  # they may be the labels' alone
            return None
        if separator != " " and len(self.faulty) > len(self.garbled):
            lines = _filled(text, separator).split("\n")
        try:
            columns = wanted if some else None
            numbers = np.loadtxt(
                lines, delimiter=separator.strip(" ") or None, comments=None, usecols=columns, ndmin=2
            )
        except ValueError:
            return None
        self._has_points = self._has_points or points
        return numbers if numbers.shape == (len(lines), len(wanted)) else None

    def _are_rows(self, lines: list[str], separator: str, width: int) -> bool:
        """What NumPy would notice if it read every column."""
        if separator == " ":
            return False
        labels = {line.partition(separator)[0] for line in lines} if 0 in self.faulty else ()
        if any(not label.strip() or is_remark([label]) for label in labels):
            return False
        return {line.count(separator) for line in lines} == {width - 1}

    def one(self, cell: str, line: int, column: int) -> float:
        text = plain(cell)
        if NUMBER.fullmatch(text) and math.isfinite(number := float(text.replace(",", "."))):
            self._has_points = self._has_points or "." in text
            if "," in text:
                self._commas.setdefault(column, (line, text))
                self._commas_are_decimal = self._commas_are_decimal or not _MAYBE_THOUSANDS.fullmatch(text)
            return number
        if text:
            self.with_text.add(column)
        if ":" in text and (seconds := clock(text)) is not None:
            self.clocks[column].append(seconds)
        if column not in self.garbled:
            fault = line, f"{text[:40]!r} is not a finite number" if text else "the cell is empty"
            self.faulty.setdefault(column, fault)
            if not NO_VALUE.fullmatch(text):
                self.garbled[column] = fault
        return math.nan

    def unclear(self) -> dict[int, Fault]:
        """Where it is not clear that commas are decimal marks, a number with one is a fault too."""
        if self._commas_are_decimal and not self._has_points:
            return {}
        advice = "Use one decimal mark throughout, and no thousands separators"
        return {
            column: (line, f"the comma in {text!r} could mark decimals or thousands. {advice}")
            for column, (line, text) in self._commas.items()
        }


def _filled(text: str, separator: str) -> str:
    """With NaN in the empty cells. A match takes up both separators, so a run of them needs two passes."""
    text, two = f"\n{text}\n", separator * 2
    for empty in two, two, f"\n{separator}", f"{separator}\n":
        text = text.replace(empty, f"{empty[0]}nan{empty[1]}")
    return text[1:-1]
