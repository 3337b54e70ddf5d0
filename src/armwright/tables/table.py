"""Numeric CSV tables, as people and spreadsheets save them. `tables.columns` finds the columns' meaning."""

from __future__ import annotations

import array
import collections
import csv
import datetime
import io
import itertools
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from armwright.errors import InputError
from armwright.files import PathLike, write_text
from armwright.units import is_unit
from armwright.values import Array, Progress

MOST_BYTES = 2_000_000_000  # an hour of 7 joints at 1 kHz is a quarter of this
MOST_COLUMNS = 5_000
_LINES_SAMPLED = 300  # the header must be among them
_BYTES_AT_ONCE = 1 << 20
_SEPARATORS = "\t;, "  # in order of preference
_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d+|\.)?|\.\d+)(?:[eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_TOTALS = ("total", "totals", "sum")

Row = tuple[int, list[str]]  # a line number and its cells


@dataclass(frozen=True, eq=False)
class NumericTable:
    """A file's rows. A column may hold text, such as labels, as long as nobody asks for its numbers."""

    source: str
    names: tuple[str, ...]  # the header, with any row of units joined on; empty if the file has none
    values: Array  # rows × columns, NaN where a cell is not a finite number
    lines: Array  # the line of the file that each row is on
    faults: dict[int, tuple[int, str]]  # by column: the line of its first such cell, and what is wrong
    clocks: dict[int, Array] = field(default_factory=dict)  # columns of ISO dates or times of day, in s

    def numbers(self, columns: Iterable[int] | None = None) -> Array:
        """Those columns, or all, as they are written. Each of their cells must be a finite number."""
        columns = list(range(self.values.shape[1]) if columns is None else columns)
        if faults := [(*self.faults[column], column) for column in columns if column in self.faults]:
            line, fault, column = min(faults, key=lambda item: item[0])
            raise InputError(f"{self.source}, line {line}, {self.label(column)}: {fault}.")
        return np.take(self.values, columns, axis=1)

    def label(self, column: int) -> str:
        """How a message names a column."""
        return f"column {column + 1}" + (f" ({self.names[column]!r})" if self.names else "")


def read_table(path: PathLike, progress: Progress | None = None) -> NumericTable:
    """Read a table parted by commas, semicolons, tabs or spaces, with decimal points or decimal commas.

    The header is optional. Titles above it, empty rows and columns, `#` comments and totals are left out.
    """
    try:
        if (size := os.path.getsize(path)) > MOST_BYTES:
            raise InputError(f"{path} is larger than the limit of {MOST_BYTES / 1e9:g} GB for a table.")
        with open(path, encoding="utf-8-sig", errors="replace", newline="") as file:
            sample = list(itertools.islice(file, _LINES_SAMPLED))
            separator = max(_SEPARATORS, key=lambda candidate: _count_numbers(sample, candidate))
            head = list(itertools.islice(_rows(itertools.chain(sample, file), separator), _LINES_SAMPLED))
            names, start = _find_header(head, str(path))
            data = _DataRows(names, len(names) or len(head[start][1]), separator, str(path))
            data.add_rows(head[start:])
            done = head[-1][0]  # the head's rows take up the whole sample, or the whole file
            while lines := file.readlines(_BYTES_AT_ONCE):
                if any('"' in line for line in lines):  # a quoted cell may run on into the next batch
                    data.add_rows(_rows(itertools.chain(lines, file), separator, done))
                elif not data.add_plain(lines, done):
                    data.add_rows(_rows(lines, separator, done))
                done += len(lines)
                if progress and size:  # a pipe has none
                    progress(os.lseek(file.fileno(), 0, os.SEEK_CUR) / size)
            return data.table()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV table: {error}.") from None


def format_table(names: Sequence[str], values: Array) -> str:
    """CSV text, with every digit of each number. A name that a spreadsheet would run gets a leading `'`."""
    header = io.StringIO()
    safe = ["'" + name if name.lstrip().startswith(("=", "+", "-", "@")) else name for name in names]
    csv.writer(header, lineterminator="\n").writerow(safe)
    return header.getvalue() + "".join(",".join(map(repr, row.tolist())) + "\n" for row in values + 0.0)


def write_table(path: PathLike, names: Sequence[str], values: Array, inputs: Iterable[PathLike] = ()) -> None:
    """Write `format_table`'s text, whole or not at all, and never over one of `inputs`."""
    write_text(path, format_table(names, values), inputs)


def _rows(lines: Iterable[str], separator: str, before: int = 0) -> Iterator[Row]:
    """The rows that hold anything, without their trailing empty cells."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield before + reader.line_num, cells


def _plain(cell: str) -> str:
    return cell.strip().replace("\N{MINUS SIGN}", "-")


def _clock(text: str) -> float | None:
    """Seconds, of an ISO 8601 date and time or a time of day. No time zone is UTC."""
    try:
        moment = datetime.datetime.fromisoformat(f"1970-01-01T{text}" if text[2:3] == ":" else text)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()


def _is_comment(cell: str) -> bool:
    """A `#` on its own starts one, and that of a spreadsheet's #N/A does not."""
    return cell.partition(" ")[0] == "#"


def _numeric_columns(cells: list[str]) -> frozenset[int]:
    if _is_comment(cells[0]):
        return frozenset()
    return frozenset(i for i, cell in enumerate(cells) if _NUMBER.fullmatch(_plain(cell)))


def _count_numbers(lines: list[str], separator: str) -> int:
    try:
        return sum(len(_numeric_columns(cells)) for _, cells in _rows(lines, separator))
    except csv.Error:  # with the wrong separator, a long line is one cell over the library's limit
        return -1


def _find_header(head: list[Row], source: str) -> tuple[list[str], int]:
    """The names, and where the data starts: the header is the nearest row of text above the typical rows."""
    patterns = [_numeric_columns(cells) for _, cells in head]
    counts = collections.Counter(filter(None, reversed(patterns)))
    if not counts:
        raise InputError(
            f"{source} has no row of numbers in its first {_LINES_SAMPLED} lines. "
            "It must be a CSV table, saved as UTF-8."
        )
    typical = max(counts, key=lambda pattern: counts[pattern] * len(pattern))
    start = patterns.index(typical)
    while start and patterns[start - 1] & typical:  # a damaged first row is data, and never a header
        start -= 1
    above = [[cell.strip() for cell in cells] for _, cells in head[:start]]
    for cells in above:  # NumPy writes its header as a comment
        cells[:1] = [] if cells[0] == "#" and len(cells) > max(typical) + 1 else [cells[0].removeprefix("# ")]
    wide = [i for i, cells in enumerate(above) if sum(map(bool, cells)) >= min(2, len(typical))]
    if not wide:  # nothing, or just titles
        return [], start
    header = wide[-2] if len(wide) > 1 and _are_units(above[wide[-1]]) else wide[-1]
    units = above[header + 1] if header + 1 < start and _are_units(above[header + 1]) else []
    pairs = itertools.zip_longest(above[header], (unit.strip("[]()- ") for unit in units), fillvalue="")
    return [f"{name} [{unit}]" if unit else name for name, unit in pairs], header + 1 + bool(units)


def _are_units(cells: list[str]) -> bool:
    given = [text for cell in cells if (text := cell.strip("[]()- "))]
    return not given or 2 * sum(map(is_unit, given)) > len(given)


class _DataRows:
    """The rows below the header, as they are read."""

    def __init__(self, names: list[str], width: int, separator: str, source: str) -> None:
        if width > MOST_COLUMNS:
            raise InputError(f"{source} has {width:,} columns; the limit is {MOST_COLUMNS:,}.")
        self._names, self._width, self._separator, self._source = names, width, separator, source
        self._cells = _Cells(separator)
        self._values, self._lines = array.array("d"), array.array("q")

    def add_plain(self, lines: list[str], before: int) -> bool:
        """Many lines in one step, if they are all full of numbers in the manner of those before them."""
        numbers = None if self._cells.faulty else self._cells.in_bulk(lines, self._separator, self._width)
        if numbers is not None:
            self._values.frombytes(numbers.tobytes())
            self._lines.extend(range(before + 1, before + 1 + len(lines)))
        return numbers is not None

    def add_rows(self, rows: Iterable[Row]) -> None:
        """Any rows. Columns with faults, such as labels, go cell by cell; so do the rest if they must."""
        reader, rows = self._cells, self._data_rows(rows)
        while batch := list(itertools.islice(rows, _LINES_SAMPLED)):
            plain = [column for column in range(self._width) if column not in reader.faulty]
            texts = [";".join([cells[column] for column in plain]) for _, cells in batch]
            table = np.empty((len(batch), self._width))
            if (numbers := reader.in_bulk(texts, ";", len(plain))) is not None:
                table[:, plain] = numbers
            for column in range(self._width) if numbers is None else list(reader.faulty):
                table[:, column] = [reader.one(cells[column], line, column) for line, cells in batch]
            self._values.frombytes(table.tobytes())
            self._lines.extend([line for line, _ in batch])

    def _data_rows(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Without comments and totals, and filled out to the table's width."""
        for line, cells in rows:
            opening = cells[0].strip() or next(filter(None, map(str.strip, cells)))
            if _is_comment(opening) or opening.casefold().rstrip(":") in _TOTALS:
                continue
            if len(cells) > self._width:
                raise InputError(
                    f"{self._source}, line {line}: {len(cells)} cells, where the "
                    f"{'header' if self._names else 'first row'} has {self._width}."
                )
            cells += [""] * (self._width - len(cells))
            yield line, cells

    def table(self) -> NumericTable:
        names, lines, faults = self._names, self._lines, self._cells.faults()
        if not lines:
            raise InputError(f"{self._source} has no row of numbers.")
        table = np.frombuffer(self._values).reshape(-1, self._width)
        blank = [i for i in faults if not (names and names[i]) and np.isnan(table[:, i]).all()]
        kept = [i for i in range(self._width) if i not in blank or i in self._cells.with_text]
        return NumericTable(
            self._source,
            tuple(names[i] for i in kept) if names else (),
            table if len(kept) == self._width else table[:, kept],
            np.frombuffer(lines, dtype=np.int64),
            {new: faults[old] for new, old in enumerate(kept) if old in faults},
            {kept.index(i): np.frombuffer(x) for i, x in self._cells.clocks.items() if len(x) == len(lines)},
        )


class _Cells:
    """Turns cells into numbers, and remembers each column's first fault and the decimal marks in use."""

    def __init__(self, separator: str) -> None:
        self.with_text: set[int] = set()  # the columns with text in some cell
        self.faulty: dict[int, tuple[int, str]] = {}  # each column's first cell that is no number
        self.clocks: dict[int, array.array[float]] = collections.defaultdict(lambda: array.array("d"))
        self._commas: dict[int, tuple[int, str]] = {}  # each column's first number with a comma
        self._has_points = False
        self._commas_are_decimal = separator == ";"

    def in_bulk(self, lines: list[str], separator: str, width: int) -> Array | None:
        """If each line is `width` finite numbers, and none has anything new to say about the decimal mark."""
        if not lines[0].strip():
            return None
        text = "".join(lines)
        points = "." in text
        if separator != "," and "," in text:
            if points or self._has_points or not (self._commas_are_decimal and self._commas):
                return None
            lines = [line.replace(",", ".") for line in lines]
        try:
            numbers = np.loadtxt(lines, delimiter=separator.strip(" ") or None, comments=None, ndmin=2)
        except ValueError:
            return None
        self._has_points = self._has_points or points
        return numbers if numbers.shape == (len(lines), width) and np.isfinite(numbers).all() else None

    def one(self, cell: str, line: int, column: int) -> float:
        text = _plain(cell)
        if _NUMBER.fullmatch(text) and math.isfinite(number := float(text.replace(",", "."))):
            self._has_points = self._has_points or "." in text
            if "," in text:
                self._commas.setdefault(column, (line, text))
                self._commas_are_decimal = self._commas_are_decimal or not _MAYBE_THOUSANDS.fullmatch(text)
            return number
        if text:
            self.with_text.add(column)
        if ":" in text and (seconds := _clock(text)) is not None:
            self.clocks[column].append(seconds)
        if column not in self.faulty:
            fault = f"{text[:40]!r} is not a finite number" if text else "the cell is empty"
            self.faulty[column] = line, fault
        return math.nan

    def faults(self) -> dict[int, tuple[int, str]]:
        """Where it is not clear that commas are decimal marks, a number with one is a fault too."""
        if self._commas_are_decimal and not self._has_points:
            return self.faulty
        advice = "Use one decimal mark throughout, and no thousands separators"
        unclear = {
            column: (line, f"the comma in {text!r} could mark decimals or thousands. {advice}")
            for column, (line, text) in self._commas.items()
        }
        return unclear | self.faulty


def table_of(source: str, names: Sequence[str], values: Array) -> NumericTable:
    """Rows that are numbers already. A row's line is its number, from 1."""
    firsts = ((i, np.flatnonzero(~np.isfinite(column))) for i, column in enumerate(values.T))
    faults = {i: (int(rows[0]) + 1, "the value is missing or not finite") for i, rows in firsts if len(rows)}
    return NumericTable(source, tuple(names), values, np.arange(len(values)) + 1, faults)
