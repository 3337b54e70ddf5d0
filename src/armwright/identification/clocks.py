"""A log's time column, in seconds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from armwright.errors import InputError
from armwright.tables.columns import Columns
from armwright.units import find_unit
from armwright.values import Array

_UNIX_SECONDS = (1e9, 4e9)  # from 2001 to 2096
_UNITS = {"s": 1.0, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}
_STEPS = (4.5e-4, 0.1)  # s; a clock with no unit has the one that puts its step between these
_SLOWEST_STEP = 0.45  # s; a clock with longer steps counts something other than seconds
_CREEP = 0.01  # rad/s or m/s
_SAMPLED = 100_000


@dataclass(frozen=True, eq=False)
class Clock:
    origin: float  # s; apart, since a Unix stamp has too many digits for its fraction to be exact
    t: Array  # s from there; NaN where a row has none
    zeros: Array | None = None  # the rows that lack a time because their stamp is 0
    guess: str = ""  # the unit, if only the steps say so


@dataclass(frozen=True, eq=False)
class Motion:
    """Rows × joints, by which a guess of a clock's unit is checked."""

    q: Array
    qd: Array | None
    fastest: Array  # the velocity limits


def read_clock(columns: Columns, place: tuple[int, str], motion: Motion | None) -> Clock:
    """The unit is the header's, or else the caller's, or else what the stamps and their steps show."""
    table, (column, stated) = columns.table, place
    if column in table.clocks:
        return _from_first(table.clocks[column], 1.0)
    t, where = table.numbers([column], gaps=True)[:, 0], f"{table.source}, {table.label(column)}"
    if not len(given := t[np.isfinite(t)][:_SAMPLED]):
        raise InputError(f"{where} has no times.")
    if text := stated or columns.units.get("time"):
        if not (unit := find_unit(text)) or unit.si != "s":
            raise InputError(f"{where}: cannot convert {text!r} to s.")
        return _from_first(t, unit.factor)
    steps = np.diff(given)
    step = float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0
    for factor in _UNITS.values():
        if _is_unix(np.median(given) * factor) and step * factor <= _SLOWEST_STEP:
            return _from_first(t, factor)
    if step <= _STEPS[1]:
        return _from_first(t, 1.0)
    measured = motion and _seconds_a_tick(t, motion)
    if measured:
        fitting = [name for name, factor in _UNITS.items() if 0.8 < measured / factor < 1.25]
    else:
        fitting = [name for name, factor in _UNITS.items() if _STEPS[0] <= step * factor < _STEPS[1]]
    if step <= _SLOWEST_STEP and fitting != ["ms"]:
        if not measured and motion and _creeps(t, motion):
            raise InputError(
                f"{where}: its steps of {step:g} could be seconds or milliseconds. Head it 'time [s]' or "
                "'time [ms]', or give its unit with units=."
            )
        return _from_first(t, 1.0)
    if fitting and measured:
        return _from_first(t, _UNITS[fitting[0]])
    if step == 1 and not (given % 1).any():
        raise InputError(
            f"{where} goes up by 1, and nothing shows that these are milliseconds. If they are, head it "
            "'time [ms]', or give that for time with units=. If it counts samples, give their rate=."
        )
    if fitting and not (motion and _too_fast(t * _UNITS[fitting[0]], motion)):
        return _from_first(t, _UNITS[fitting[0]], fitting[0])
    raise InputError(
        f"{where}: its steps of {step:g} are too long to be seconds, and no other unit clearly fits them and "
        "the motion. Put its unit in the header, as in 'time [ms]', or give it for time with units=. If it "
        "counts samples, give their rate=."
    )


def header_stamps(columns: Columns, rows: Array, motion: Motion | None) -> Clock | None:
    """The clock of ROS's header, in one column or two, if those rows have it and most have it set."""
    sec = columns.locate([f"{x}{y}" for x in ("header.stamp.", "stamp.", "") for y in ("sec", "secs")])
    nanosec = columns.locate(
        [f"{x}{y}" for x in ("header.stamp.", "stamp.", "") for y in ("nanosec", "nsecs")]
    )
    stamp = None
    if sec and nanosec:
        t = columns.table.numbers([sec[0], nanosec[0]], gaps=True) @ [1.0, 1e-9]
    elif stamp := columns.locate(["header.stamp"]):
        t = columns.table.numbers([stamp[0]], gaps=True)[:, 0]
    else:
        return None
    if not len(own := t[rows]) or np.isnan(own).any() or not np.median(own) or not np.ptp(own):
        return None
    return read_clock(columns, stamp, motion) if stamp else _from_first(t, 1.0)


def _is_unix(seconds: float) -> bool:
    return bool(_UNIX_SECONDS[0] < seconds < _UNIX_SECONDS[1])


def _from_first(t: Array, factor: float, guess: str = "") -> Clock:
    zeros = t == 0 if _is_unix(np.nanmax(t) * factor) else None
    if zeros is not None:
        t = np.where(zeros, np.nan, t)
    first = t[np.isfinite(t).argmax()]
    return Clock(float(first * factor), (t - first) * factor, zeros, guess)


def _whole_rows(t: Array, *signals: Array) -> tuple[Array, ...]:
    """Of the first rows that are whole: the steps of time, and the signals."""
    t, signals = t[:_SAMPLED], tuple(x[:_SAMPLED] for x in signals)
    whole = np.isfinite(np.column_stack([t, *signals])).all(axis=1)
    return np.diff(t[whole])[:, None], *(x[whole] for x in signals)


def _seconds_a_tick(t: Array, motion: Motion) -> float | None:
    """The k for which Δq = k qd Δt, if the measured velocities follow the positions."""
    if motion.qd is None or motion.qd.shape != motion.q.shape:
        return None
    dt, q, qd = _whole_rows(t, motion.q, motion.qd)
    moved, expected = np.diff(q, axis=0).ravel(), (dt * (qd[1:] + qd[:-1]) / 2).ravel()
    if (both := moved @ expected) <= 0.9 * np.linalg.norm(moved) * np.linalg.norm(expected):
        return None
    return float(both / (expected @ expected))


def _too_fast(t: Array, motion: Motion) -> bool:
    """A count of cycles that is taken for ms speeds a slower log up, often past the joints' limits."""
    return bool((_speeds(t, motion) > 1.2 * motion.fastest).any())


def _creeps(t: Array, motion: Motion) -> bool:
    """Whether the joints move, but so slowly that they could do so a thousand times faster."""
    return bool(0 < _speeds(t, motion).max() < _CREEP)


def _speeds(t: Array, motion: Motion) -> Array:
    """Each joint's, which it exceeds a tenth of the time."""
    dt, q = _whole_rows(t, motion.q)
    if not (dt > 0).any():
        return np.zeros(q.shape[1])
    return np.quantile(np.abs(np.diff(q, axis=0)), 0.9, axis=0) / np.median(dt[dt > 0])
