"""`JointState` messages as tables, whether they come from a bag or from text."""

from __future__ import annotations

import array
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from armwright.errors import InputError, listed, unknown_name
from armwright.tables.header import with_units
from armwright.tables.table import NumericTable, table_of
from armwright.values import Array

FIELDS = ("position", "velocity", "effort")
_USUAL_TOPIC = "/joint_states"
OTHER_JOINTS = "of other joints"
OTHER_TOPICS = "of other topics"
NO_EFFORT = "with no effort"
NO_STAMP = "with a zero stamp"
_OTHER_PUBLISHER = "from a second publisher, which disagrees with the main one"
_LEAST_LEAP = 0.02  # rad or m
_MOST_LEAPS = 0.005  # of the rows; a fit replaces so few as spikes
_FROM_ZERO = 10**8  # ns; if the first stamp after 0 comes this soon, it is a simulation's clock

Fields = Sequence[list[float] | Array]


def choose_topics(source: str, joints: Mapping[str, Collection[str]], wanted: str | None) -> list[str]:
    """Of topics with the robot's `joints` that they hold: the usual one, or all if no two share a joint."""
    if wanted is not None:
        if not (found := [topic for topic in joints if topic.strip("/") == wanted.strip("/")]):
            raise unknown_name("JointState topic", wanted, joints)
        return found[:1]
    if joints.get(_USUAL_TOPIC):
        return [_USUAL_TOPIC]
    useful = [topic for topic in joints if joints[topic]]
    if sum(map(len, joints.values())) > len({name for names in joints.values() for name in names}):
        raise InputError(f"{source} has the same joints on {listed(useful)}. Name one with topic=.")
    return useful or list(joints)


@dataclass
class _Stream:
    """Messages of one form, which is all that shows who published them."""

    joints: list[str]  # of the robot
    columns: list[int]  # theirs, among a message's names
    width: int
    has_effort: bool
    idle: bool  # every effort is exactly 0, as a publisher that has none may send them
    numbers: array.array[int] = field(default_factory=lambda: array.array("q"))
    stamps: array.array[int] = field(default_factory=lambda: array.array("q"))
    recorded: array.array[float] = field(default_factory=lambda: array.array("d"))
    fields: array.array[float] = field(default_factory=lambda: array.array("d"))

    def values(self, joints: Sequence[str]) -> Array:
        """Messages × fields × joints."""
        columns = [self.columns[self.joints.index(name)] for name in joints]
        return np.frombuffer(self.fields).reshape(-1, len(FIELDS), self.width)[:, :, columns]


class Messages:
    """Gathers messages, and keeps each joint's measurements apart from what else is published about it."""

    def __init__(
        self,
        source: str,
        joint_names: Collection[str],
        recorded: str = "time [s]",
        units: Sequence[str] = ("", "", ""),
    ) -> None:
        """`recorded` is the header for the times of recording, which stand in where there are no stamps.

        `units` are those of the fields, if a header states them.
        """
        self.source, self._joints, self._recorded = source, joint_names, recorded
        self._fields = with_units(list(FIELDS), list(units))
        self.left_out = Counter[str]()
        self._streams: dict[Hashable, _Stream] = {}
        self._seen: dict[str, None] = {}
        self._count = 0

    def add(
        self, sender: Hashable, stamp: int, recorded: float, names: tuple[str, ...], fields: Fields
    ) -> None:
        """`stamp` is in ns, and `recorded` may be NaN. A field of the wrong length counts as empty."""
        count, efforts = len(names), fields[2]
        has_effort = len(efforts) == count
        idle = has_effort and count > 1 and not efforts[0] and not any(efforts)
        if (stream := self._streams.get(key := (sender, names, has_effort, idle))) is None:
            ours = [name for name in self._joints if name in names]
            stream = _Stream(ours, list(map(names.index, ours)), count, has_effort, idle)
            self._streams[key] = stream
            self._seen |= dict.fromkeys(names)
        if not stream.joints:
            self.left_out[OTHER_JOINTS] += 1
            return
        self._count += 1
        stream.numbers.append(self._count)
        stream.stamps.append(stamp)
        stream.recorded.append(recorded)
        for x in fields:
            if len(x) != count:
                stream.fields.extend([np.nan] * count)
            elif isinstance(x, np.ndarray):
                stream.fields.frombytes(x.astype(float, copy=False).tobytes())
            else:
                stream.fields.fromlist(x)

    def tables(self) -> list[NumericTable]:
        """One for each set of joints that come together, with a time and such columns as `elbow/position`."""
        streams = [stream for stream in self._streams.values() if stream.joints]
        if not streams:
            raise InputError(
                f"{self.source} has no message with {listed(list(self._joints))}. "
                f"It names {listed(list(self._seen), 40) or 'no joint'}."
            )
        groups: dict[tuple[int, ...], list[str]] = defaultdict(list)
        for name in self._joints:
            groups[tuple(i for i, stream in enumerate(streams) if name in stream.joints)].append(name)
        groups.pop((), None)
        reasons = np.full(self._count + 1, NO_EFFORT, dtype=object)
        chosen = [(names, _measuring([streams[i] for i in found], names)) for found, names in groups.items()]
        origin = _origin(streams) if all(_is_stamped(found) for _, found in chosen) else None
        tables = [self._table(names, found, origin, reasons) for names, found in chosen]
        self.left_out.update(filter(None, reasons[1:]))
        return [replace(tables[0], left_out=self.left_out), *tables[1:]]

    def _table(
        self, joints: list[str], streams: list[_Stream], origin: int | None, reasons: Array
    ) -> NumericTable:
        """Timed by the stamps, from `origin`, or with none by the recording.

        `reasons` has, by message, why it is left out, or "" once any joint makes use of it.
        """
        parts: list[Array] = []
        for stream in sorted(streams, key=lambda stream: (stream.idle, -len(stream.numbers))):
            numbers, stamps = np.array(stream.numbers), np.array(stream.stamps)
            t, kept = np.array(stream.recorded), np.ones(len(numbers), bool)
            if origin is not None:
                t, kept = (stamps - origin) * 1e-9, stamps != 0
                kept |= (origin == 0) & (numbers <= len(self._streams))
            unused = reasons[numbers] != ""
            reasons[numbers[unused & ~kept]] = NO_STAMP
            part = np.column_stack([numbers, t, stream.values(joints).reshape(len(t), -1)])
            part = part if kept.all() else part[kept]
            if parts and _disagrees(part, parts[0], len(joints)):
                reasons[numbers[unused & kept]] = _OTHER_PUBLISHER
            elif _leaps_to_and_fro(part, len(joints)):
                raise InputError(
                    f"{self.source}: the positions of {listed(joints)} keep leaping away and back, "
                    "as if two publishers sent messages of the same form. Record them on separate topics."
                )
            elif len(part):
                reasons[numbers[kept]] = ""
                parts.append(part)
        table = np.concatenate(parts) if len(parts) > 1 else parts[0]
        table = table[np.argsort(table[:, 0])] if len(parts) > 1 else table
        signals = [f"{name}/{field}" for field in self._fields for name in joints]
        labels = np.array(["", self._recorded if origin is None else "time [s]", *signals])
        filled = ~np.isnan(table).all(axis=0) & (labels != "")
        found = table_of(self.source, labels[filled].tolist(), table[:, filled])
        return replace(found, lines=np.zeros(len(table), int), epoch=(origin or 0) * 1e-9)


def _origin(streams: list[_Stream]) -> int:
    """The first stamp that is set, in ns; or 0, for a simulation's clock that starts there."""
    stamps = np.concatenate([stream.stamps for stream in streams])
    return first if (first := int(stamps[stamps != 0].min())) > _FROM_ZERO else 0


def _measuring(streams: list[_Stream], joints: list[str]) -> list[_Stream]:
    """Those with efforts for these joints, if there are any."""
    found = [x for x in streams if x.has_effort and np.isfinite(x.values(joints)[:, 2]).any()]
    return found or streams


def _is_stamped(streams: list[_Stream]) -> bool:
    """Whether most stamps are set, and not all to the same."""
    stamps = np.concatenate([stream.stamps for stream in streams])
    given = stamps[stamps != 0]
    return 2 * len(given) >= len(stamps) and (len(given) == 1 or bool(np.ptp(given)))


def _leaps_to_and_fro(rows: Array, count: int) -> bool:
    """Whether many rows with efforts lie far from their neighbours, which are close to each other.

    Far is 30 times a usual step, or a step of the encoder. The columns are those of `_disagrees`.
    """
    q = rows[np.isfinite(rows[:, -count:]).any(axis=1), 2 : 2 + count]
    steps, across = (np.abs((q[k:] - q[:-k] + np.pi) % (2 * np.pi) - np.pi).max(axis=1) for k in (1, 2))
    if not (across > 0).any():
        return False
    usual = max(np.nanquantile(across, 0.25), min(x[x > 0].min(initial=np.inf) for x in (steps, across)))
    leaps = steps[1:] > np.maximum(5 * across, max(30 * usual, _LEAST_LEAP))
    return bool(leaps.sum() > max(3, _MOST_LEAPS * len(q)))


def _disagrees(other: Array, main: Array, count: int) -> bool:
    """Whether the rows that fall among the main publisher's lie further off its course than its own do.

    The columns are a number, the time, and `count` each of positions, velocities and efforts.
    """
    if len(main) < 3:
        return False
    main = main[np.argsort(main[:, 1], kind="stable")]
    t = main[:, 1]
    after = np.clip(np.searchsorted(t, other[:, 1]), 1, len(t) - 1)
    close = t[after] - t[after - 1] <= 3.5 * np.median(np.diff(t))
    among = other[close & (t[0] <= other[:, 1]) & (other[:, 1] <= t[-1])]
    for column in (*range(2, 2 + count), *range(2 + 2 * count, 2 + 3 * count)):
        x = main[:, column]
        off, own = np.abs(among[:, column] - np.interp(among[:, 1], t, x)), np.abs(np.diff(x, 2))
        off, own = off[np.isfinite(off)], own[np.isfinite(own)]
        if len(off) and len(own) and off.mean() > 3 * own.mean() + 1e-9:
            return True
    return False
