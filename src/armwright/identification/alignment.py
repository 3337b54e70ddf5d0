"""Signals with gaps, or on clocks of their own, as whole rows on one clock."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from armwright.errors import InputError
from armwright.identification.clocks import Clock
from armwright.identification.sheets import POSITIONS, Sheet
from armwright.tables.columns import Quantity
from armwright.tables.joint_states import NO_EFFORT, NO_STAMP, OTHER_TOPICS
from armwright.values import Array

_WIDEST_GAP = 3.5  # of a signal's own steps, across which it is interpolated
_OVERHANG = 0.1  # of a step, by which its ends are extended
_RESTART = 0.1  # s; a clock that goes back by more has started again
_UNMATCHED = "at times when another signal has no sample"


@dataclass(frozen=True, eq=False)
class Signal:
    """Some joints' columns of one quantity, from one table, in SI units."""

    quantity: Quantity
    sheet: Sheet
    joints: Sequence[str]
    values: Array  # NaN where there is none


@dataclass
class Tally:
    """The rows that were left out, by the reason, and the line of the first where that is known."""

    counts: Counter[str] = field(default_factory=Counter)
    lines: dict[str, int] = field(default_factory=dict)

    def add(self, reason: str, lines: Array) -> None:
        if len(lines):
            self.counts[reason] += len(lines)
            if lines[0]:
                self.lines.setdefault(reason, int(lines[0]))


class Alignment:
    """Rows are those of the most frequent positions. What is not in those rows is interpolated in time."""

    def __init__(
        self, signals: Sequence[Signal], clocks: dict[Sheet, Clock], angles: Sequence[str], tally: Tally
    ) -> None:
        """All of `signals` are needed in a row. `angles` are the joints whose positions may wrap round."""
        self._clocks, self._angles = clocks, angles
        self._usable: dict[tuple[Quantity, str], Array] = {}  # by column: in which rows
        for sheet in dict.fromkeys(signal.sheet for signal in signals):
            self._sift([x for x in signals if x.sheet is sheet], clocks[sheet], tally)
        positions = [
            (x, (x.quantity, joint)) for x in signals if x.quantity in POSITIONS for joint in x.joints
        ]
        lead, key = max(positions, key=lambda pair: np.count_nonzero(self._usable[pair[1]]))
        self.sheet, self.rows = lead.sheet, self._usable[key]
        self.values = [self.on_clock(signal) for signal in signals]
        taken = (x for x, signal in zip(self.values, signals, strict=True) if not self._is_in_rows(signal))
        if (lacking := np.any([np.isnan(x).any(axis=1) for x in taken], axis=0)).any():
            tally.add(_UNMATCHED, self.sheet.table.lines[self.rows][lacking])
            self.rows = self.rows.copy()
            self.rows[self.rows] = ~lacking
            self.values = [x[~lacking] for x in self.values]

    @property
    def t(self) -> Array:
        return self._clocks[self.sheet].t[self.rows]

    def on_clock(self, signal: Signal) -> Array:
        """Its values at the rows' times, or NaN where it has no sample near."""
        if self._is_in_rows(signal):
            return signal.values if self.rows.all() else signal.values[self.rows]
        clock, lead, columns = self._clocks[signal.sheet], self._clocks[self.sheet], []
        shift = (clock.origin - lead.origin) + (signal.sheet.table.epoch - self.sheet.table.epoch)
        for joint, x in zip(signal.joints, signal.values.T, strict=True):
            rows = self._usable.get((signal.quantity, joint), np.isfinite(x + clock.t))
            t, x = clock.t[rows] + shift, x[rows]
            if not np.array_equal(t, times := self.t):
                wraps = signal.quantity == "q" and joint in self._angles
                x = _interpolated(times, t, np.unwrap(x) if wraps else x, signal.sheet.table.source)
            columns.append(x)
        return np.column_stack(columns)

    def _is_in_rows(self, signal: Signal) -> bool:
        if signal.sheet is not self.sheet:
            return False
        masks = [self._usable.get((signal.quantity, joint)) for joint in signal.joints]
        if masks[0] is None:  # an optional signal
            return not np.isnan(signal.values).any() or not np.isnan(signal.values[self.rows]).any()
        return all(x is self.rows for x in masks)

    def _sift(self, signals: Sequence[Signal], clock: Clock, tally: Tally) -> None:
        """Columns that are mostly filled in the same rows count only there.

        So a position from a publisher with no efforts is not mixed in with the measured ones. That is asked
        of all of a table's columns, or else of each joint's.
        """
        table, timed = signals[0].sheet.table, np.isfinite(clock.t)
        finite = [np.isfinite(x.values) for x in signals]
        keys = [(x.quantity, joint) for x in signals for joint in x.joints]
        if timed.all() and all(x.all() for x in finite):
            self._usable |= dict.fromkeys(keys, timed)
            return
        filled = np.hstack(finite)
        groups = [list(range(len(keys)))]
        if not _come_together(filled):
            joints = dict.fromkeys(joint for _, joint in keys)
            groups = [[i for i, key in enumerate(keys) if key[1] == joint] for joint in joints]
            groups = [x for group in groups for x in _parted(group, filled)]
        used = np.zeros(len(timed), bool)
        for group in groups:
            rows = filled[:, group].all(axis=1) & timed
            self._usable |= {keys[i]: rows for i in group}
            used |= rows
        is_position = np.array([quantity in POSITIONS for quantity, _ in keys])
        some = filled.any(axis=1)
        elsewhere = ~some & (np.isfinite(table.values).sum(axis=1) > 1) & bool(table.prefixes)
        reasons: list[tuple[str, Array | np.bool_ | bool]] = [
            (OTHER_TOPICS, elsewhere),
            (NO_STAMP, False if clock.zeros is None else clock.zeros),
            ("with no time", ~timed),
            (NO_EFFORT, filled[:, is_position].any(axis=1) & ~filled[:, ~is_position].any(axis=1)),
            ("with a position or torque missing", True),
        ]
        for reason, where in reasons:
            tally.add(reason, table.lines[where & ~used])
            used |= where


def _come_together(filled: Array) -> bool:
    return bool(2 * filled.all(axis=1).sum() >= filled.sum(axis=0).min())


def _parted(group: list[int], filled: Array) -> Iterator[list[int]]:
    yield from [group] if _come_together(filled[:, group]) else ([i] for i in group)


def _interpolated(times: Array, t: Array, x: Array, source: str) -> Array:
    """Linear, within each stretch between restarts of the clock."""
    ours, theirs = (1 + np.flatnonzero(np.diff(clock) < -_RESTART) for clock in (times, t))
    if len(ours) != len(theirs):
        raise InputError(
            f"{source}: the signals' clocks do not restart together, so their samples cannot be matched."
        )
    pieces = zip(np.split(times, ours), np.split(t, theirs), np.split(x, theirs), strict=True)
    return np.concatenate([_stretch(*piece) for piece in pieces])


def _stretch(times: Array, t: Array, x: Array) -> Array:
    t, first = np.unique(t, return_index=True)
    if len(t) < 2:
        return np.full(len(times), np.nan)
    step, after = np.median(np.diff(t)), np.clip(np.searchsorted(t, times), 1, len(t) - 1)
    since, until = times - t[after - 1], t[after] - times
    within = (since >= 0) & (until >= 0) & (since + until <= _WIDEST_GAP * step)
    near = np.minimum(np.abs(since), np.abs(until)) <= _OVERHANG * step
    return np.where(within | near, np.interp(times, t, x[first]), np.nan)
