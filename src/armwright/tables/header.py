"""Where a text table's header is, and what it says."""

import collections
import itertools

from armwright.errors import InputError
from armwright.tables.text import LINES_SAMPLED, NO_VALUE, NUMBER, Row, numeric_columns, plain
from armwright.units import is_unit

_SURE_COUNT = 4  # so many cells that count 0, 1, 2, ... above fractions are no row of measurements
_SURE_RISE = 50  # so many rising numbers are no waypoints


def find_header(head: list[Row], source: str) -> tuple[list[str], int]:
    """The names, and where the data starts: the header is the nearest row of text above the typical rows."""
    patterns = [numeric_columns(cells) for _, cells in head]
    counts = collections.Counter(filter(None, reversed(patterns)))
    if not counts:
        raise InputError(
            f"{source} has no row of numbers in its first {LINES_SAMPLED} lines. "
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
        if _numbers_the_columns(head[start:], patterns[start], typical, source):
            return [cell.strip() for cell in head[start][1]], start + 1
        return [], start
    header = wide[-2] if len(wide) > 1 and are_units(above[wide[-1]]) else wide[-1]
    units = above[header + 1] if header + 1 < start and are_units(above[header + 1]) else []
    return with_units(above[header], units), header + 1 + bool(units)


def with_units(names: list[str], units: list[str]) -> list[str]:
    """A header, with the row of units below it joined on."""
    pairs = itertools.zip_longest(names, (unit.strip("[]()- ") for unit in units), fillvalue="")
    return [_with_unit(name, unit) for name, unit in pairs]


def _with_unit(name: str, unit: str) -> str:
    return f"{name} [{unit}]" if unit and not name.endswith((f"[{unit}]", f"({unit})")) else name


def are_units(cells: list[str]) -> bool:
    given = [text for cell in cells if (text := cell.strip("[]()- "))]
    return not given or 2 * sum(map(is_unit, given)) > len(given)


def _numbers_the_columns(
    rows: list[Row], numeric: frozenset[int], typical: frozenset[int], source: str
) -> bool:
    """Whether the first row is 0, 1, 2, ..., as pandas heads columns with no names, or else 1, 2, 3, ..."""
    (line, cells), below = rows[0], [plain(cell) for _, cells in rows[1:] for cell in cells]
    numbers = [plain(cells[i]) for i in sorted(numeric)]
    if not numbers[0].isdecimal() or (first := int(numbers[0][:9])) > 1:
        return False
    if numbers != [str(first + i) for i in range(len(numbers))]:
        return False
    others = [plain(cells[i]) if i < len(cells) else "" for i in sorted(typical - numeric) if i]
    if any(map(NO_VALUE.fullmatch, others)):  # a row with holes
        return False
    if typical - numeric and len(numbers) > first:  # it also heads a column by a name, or pandas' index
        return True
    whole = [cell.lstrip("+-").isdecimal() for cell in below]
    if first == 0 and len(numbers) >= _SURE_COUNT and not all(whole):
        return True
    if not below or (first and len(numbers) < _SURE_COUNT):
        return False
    if len(numbers) == 1 and (any(whole) or _rises_from_zero(below)):
        return False
    raise InputError(
        f"{source}, line {line}: {','.join(numbers[:8])} could be the columns' numbers, as pandas writes "
        "them, or data. If it is data, put a header such as q1,q2,... above it; if not, in its place."
    )


def _rises_from_zero(cells: list[str]) -> bool:
    """Whether they go on from a 0 as times do."""
    if len(cells) < _SURE_RISE or not all(map(NUMBER.fullmatch, cells)):
        return False
    times = [0.0, *(float(cell.replace(",", ".")) for cell in cells)]
    return all(earlier < later for earlier, later in itertools.pairwise(times))
