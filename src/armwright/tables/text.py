"""The lines and cells of a text table, before any of them is a name or a number."""

from __future__ import annotations

import contextlib
import csv
import datetime
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from armwright.errors import InputError
from armwright.files import PathLike, decode
from armwright.values import Progress

MOST_BYTES = 2_000_000_000  # an hour of 7 joints at 1 kHz is a quarter of this
LINES_SAMPLED = 300  # the header must be among them
NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d+|\.)?|\.\d+)(?:[eE][-+]?\d+)?")
NO_VALUE = re.compile(r"|[-+]?(nan|inf|infinity)|#?n/a|na|null|none", re.IGNORECASE)
_BYTES_AT_ONCE = 1 << 20
_SEPARATORS = "\t;, "  # in order of preference
_TOTALS = ("total", "totals", "sum")
_TYPESET = {ord("\N{MINUS SIGN}"): ord("-")} | {
    0xFEE0 + ord(x): ord(x) for x in "0123456789+-."
}  # full-width
_HABIT = 12  # rows from which the look of a column's numbers is known

Row = tuple[int, list[str]]  # a line number and its cells


@contextlib.contextmanager
def open_text(path: PathLike, progress: Progress | None = None, *, logged: bool = False) -> Iterator[Text]:
    """If a logger wrote the file, it may have been stopped in the middle of the last line."""
    try:
        with open(path, "rb") as file:
            yield Text(file, str(path), progress, logged=logged)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV table: {error}.") from None


def check_size(source: PathLike, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"{source} holds more than the limit of {MOST_BYTES / 1e9:g} GB for a table.")


class Text:
    """A file that is read once, as a pipe must be: its `head`, and then the `blocks` of lines below that."""

    def __init__(self, file: BinaryIO, source: str, progress: Progress | None, *, logged: bool) -> None:
        self.source, self.separator = source, ""
        self.cut = False  # whether the last line was left out, which is known once all is read
        self._logged, self._done, self._rest = logged, 0, self._read(file, progress)
        lines: list[str] = []
        while len(lines) < LINES_SAMPLED and (block := next(self._rest, None)) is not None:
            lines += block
        self.separator = self.separator or _separator(lines)
        self._lines = iter(lines)
        self.head = list(itertools.islice(self.rows(self._lines, 0), LINES_SAMPLED))
        self._done = self.head[-1][0] if len(self.head) == LINES_SAMPLED else len(lines)

    def blocks(self) -> Iterator[tuple[list[str], int]]:
        """Lines without their ends, and how many come before them. No quoted cell spans two blocks."""
        for lines in itertools.chain([list(self._lines)], self._rest):
            if lines:
                yield lines, self._done
                self._done += len(lines)

    def all_rows(self) -> Iterator[Row]:
        yield from self.head
        for block in self.blocks():
            yield from self.rows(*block)

    def rows(self, lines: Iterable[str], before: int) -> Iterator[Row]:
        """Those that hold anything, without their trailing empty cells."""
        return _rows(lines, self.separator, before)

    def _read(self, file: BinaryIO, progress: Progress | None) -> Iterator[list[str]]:
        check_size(self.source, size := os.fstat(file.fileno()).st_size)
        count, recent, data = 0, list[str](), file.read(_BYTES_AT_ONCE)
        while data:
            data += file.readline()
            if b'"' in data and data.count(b'"') % 2:  # a quoted cell runs on, unless the quote is a stray
                for line in itertools.islice(file, LINES_SAMPLED):
                    data += line
                    if line.count(b'"') % 2:
                        break
            text, data = decode(data, self.source, count + 1), file.read(_BYTES_AT_ONCE)
            lines = (text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text).split("\n")
            if ended := not lines[-1]:
                lines.pop()
            count, recent = count + len(lines), (recent + lines[-LINES_SAMPLED:])[-LINES_SAMPLED:]
            if self._logged and lines and not data:
                self.separator = self.separator or _separator(lines)
                if _is_cut(recent, self.separator, ended=ended):
                    self.cut = True
                    lines.pop()
            if progress and size:  # a pipe has none
                progress(file.tell() / size)
            yield lines


def plain(cell: str) -> str:
    return (cell if cell.isascii() else cell.translate(_TYPESET)).strip()


def clock(text: str) -> float | None:
    """Seconds, of an ISO 8601 date and time or a time of day. No time zone is UTC."""
    try:
        moment = datetime.datetime.fromisoformat(f"1970-01-01T{text}" if text[2:3] == ":" else text)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()


def is_remark(cells: list[str]) -> bool:
    """A comment, a row of totals, or the fence of a table that was pasted from Markdown."""
    opening = cells[0].strip() or next(filter(None, map(str.strip, cells)), "")
    return _is_comment(opening) or opening.casefold().rstrip(":") in _TOTALS or opening == "```"


def numeric_columns(cells: list[str]) -> frozenset[int]:
    if _is_comment(cells[0]):
        return frozenset()
    return frozenset(i for i, cell in enumerate(cells) if NUMBER.fullmatch(plain(cell)))


def _is_comment(cell: str) -> bool:
    """A `#` on its own starts one, and that of a spreadsheet's #N/A does not."""
    return cell.partition(" ")[0] == "#"


def _split(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader)


def _rows(lines: Iterable[str], separator: str, before: int = 0) -> Iterator[Row]:
    for line, cells in _split(lines, separator):
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield before + line, cells


def _separator(lines: list[str]) -> str:
    def numbers(separator: str) -> int:
        try:
            return sum(len(numeric_columns(cells)) for _, cells in _rows(lines[:LINES_SAMPLED], separator))
        except csv.Error:  # with the wrong separator, a long line is one cell over the library's limit
            return -1

    return max(_SEPARATORS, key=numbers)


def _is_cut(lines: list[str], separator: str, *, ended: bool) -> bool:
    """Whether the last line lacks cells that the others have or, with no line end, digits of its last."""
    if not lines[-1].strip(separator + " "):
        return False
    *rows, last = (cells for _, cells in _split(lines, separator) if cells)
    rows = [cells for cells in rows if numeric_columns(cells)]
    if not rows or is_remark(last):
        return False
    others = [plain(cells[-1]).lstrip("+-") for cells in rows if len(cells) == len(last)]
    if not others:
        return len(last) < max(map(len, rows))
    if ended:
        return False
    if not (cell := plain(last[-1])):
        return all(others)
    numbers, cell = list(filter(NUMBER.fullmatch, others)), cell.lstrip("+-")
    if not NUMBER.fullmatch(cell):
        return bool(numbers) and (not cell or cell not in others)
    if len(numbers) < _HABIT:
        return False
    lengths, decimals = set(map(len, numbers)), set(map(_decimals, numbers))
    if len(decimals) == 1:  # a fixed format
        return _decimals(cell) < decimals.pop()
    return len(cell) < min(lengths) - 2 or (cell.isdecimal() and 0 not in decimals) or cell[-1] == "."


def _decimals(number: str) -> int:
    """The characters after the decimal mark."""
    return len(number.replace(",", ".").partition(".")[2])
