"""`JointState` messages in ROS 2 and ROS 1 bags, as tables."""

import array
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from armwright.errors import ArmwrightError, InputError, listed, missing_extra, unknown_name
from armwright.files import PathLike
from armwright.tables.table import NumericTable, table_of
from armwright.values import Progress

_SUFFIXES = (".bag", ".db3", ".mcap")
_MESSAGE = "sensor_msgs/msg/JointState"
_FIELDS = ("position", "velocity", "effort")
_USUAL_TOPIC = "/joint_states"


def is_bag(path: PathLike) -> bool:
    return Path(path).is_dir() or Path(path).suffix.lower() in _SUFFIXES


def read_bag(
    path: PathLike, joint_names: Sequence[str], topic: str | None, progress: Progress
) -> NumericTable:
    """Columns `time [s]` and such as `elbow/position`, with a row for each message that names every joint.

    The time is the header's stamp, or the time of recording if that is never set. A field that no message
    fills is left out.
    """
    try:
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore
    except ImportError:
        raise ArmwrightError(missing_extra("bags", "Reading a ROS bag")) from None

    try:
        with AnyReader([Path(path)], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
            topics = sorted({c.topic for c in reader.connections if c.msgtype == _MESSAGE})
            topic = _choose_topic(path, topics, topic)
            return _tabulated(f"{path} ({topic})", _messages(reader, topic, progress), joint_names)
    except ArmwrightError:
        raise
    except Exception as error:  # rosbags' readers, their decompressors and SQLite share no base class
        raise InputError(f"Cannot read {path} as a ROS bag: {error}") from None


def _messages(reader: Any, topic: str, progress: Progress) -> Iterator[tuple[int, Any]]:
    """Each with the time of its recording, in ns."""
    connections = [c for c in reader.connections if c.topic == topic]
    count = max(1, sum(c.msgcount for c in connections))
    for number, (connection, stamp, data) in enumerate(reader.messages(connections)):
        if number % 10_000 == 0:
            progress(number / count)
        yield stamp, reader.deserialize(data, connection.msgtype)


def _choose_topic(path: PathLike, topics: list[str], wanted: str | None) -> str:
    if not topics:
        raise InputError(f"{path} has no topic of {_MESSAGE}.")
    if wanted is None and len(topics) > 1 and _USUAL_TOPIC not in topics:
        raise InputError(f"{path} has JointState on {listed(topics)}. Name one with topic=.")
    topic = wanted or (_USUAL_TOPIC if _USUAL_TOPIC in topics else topics[0])
    if topic not in topics:
        raise unknown_name("JointState topic", topic, topics)
    return topic


def _tabulated(source: str, messages: Iterable[tuple[int, Any]], joint_names: Sequence[str]) -> NumericTable:
    orders: dict[tuple[str, ...], Any] = {}  # by a message's names: where the joints are in it, if all are
    stamps, values, missing = array.array("q"), array.array("d"), np.full(len(joint_names), np.nan)
    for recorded, message in messages:
        names = tuple(message.name)
        if names not in orders:
            complete = set(joint_names) <= set(names)
            orders[names] = np.array([names.index(name) for name in joint_names]) if complete else None
        if (order := orders[names]) is not None:
            stamps.extend((message.header.stamp.sec * 10**9 + message.header.stamp.nanosec, recorded))
            for x in (getattr(message, field) for field in _FIELDS):
                values.frombytes((x[order].astype(float) if len(x) == len(names) else missing).tobytes())
    if not stamps:
        seen = list(dict.fromkeys(name for names in orders for name in names))
        absent = [name for name in joint_names if name not in seen] or joint_names
        raise InputError(f"{source} has no message with {listed(absent)}. It names {listed(seen, 40)}.")

    stamped, recorded_at = np.frombuffer(stamps, dtype=np.int64).reshape(-1, 2).T
    clock = stamped if stamped.any() else recorded_at
    table = np.frombuffer(values).reshape(len(clock), -1)
    filled = ~np.isnan(table).all(axis=0)
    labels = np.array([f"{name}/{field}" for field in _FIELDS for name in joint_names])[filled].tolist()
    return table_of(
        source, ["time [s]", *labels], np.column_stack([(clock - clock[0]) * 1e-9, table[:, filled]])
    )
