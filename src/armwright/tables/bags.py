"""`JointState` messages in ROS 2 and ROS 1 bags, as tables."""

import itertools
from collections.abc import Collection
from pathlib import Path
from typing import Any

from armwright.errors import ArmwrightError, InputError, missing_extra
from armwright.files import PathLike
from armwright.tables.joint_states import Messages, choose_topics
from armwright.tables.table import NumericTable
from armwright.values import Progress

_SUFFIXES = (".bag", ".db3", ".mcap")
_MESSAGE = "sensor_msgs/msg/JointState"
_SAMPLED = 200  # messages of each topic, to learn its joints


def is_bag(path: PathLike) -> bool:
    return Path(path).is_dir() or Path(path).suffix.lower() in _SUFFIXES


def read_bag(
    path: PathLike, joint_names: Collection[str], topic: str | None, progress: Progress
) -> list[NumericTable]:
    try:
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore
    except ImportError:
        raise ArmwrightError(missing_extra("bags", "Reading a ROS bag")) from None

    try:
        with AnyReader([Path(path)], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
            connections = [c for c in reader.connections if c.msgtype == _MESSAGE]
            if not (topics := sorted({c.topic for c in connections})):
                raise InputError(f"{path} has no topic of {_MESSAGE}.")
            if topic or len(topics) > 1:
                named = {x: _names(reader, [c for c in connections if c.topic == x]) for x in topics}
                topics = choose_topics(str(path), {x: named[x] & set(joint_names) for x in topics}, topic)
            messages = Messages(f"{path} ({', '.join(topics)})", joint_names)
            _gather(reader, [c for c in connections if c.topic in topics], messages, progress)
    except ArmwrightError:
        raise
    except Exception as error:  # rosbags' readers, their decompressors and SQLite share no base class
        raise InputError(f"Cannot read {path} as a ROS bag: {error}") from None
    return messages.tables()


def _names(reader: Any, connections: list[Any]) -> set[str]:
    first = itertools.islice(reader.messages(connections), _SAMPLED)
    return {name for _, _, data in first for name in reader.deserialize(data, _MESSAGE).name}


def _gather(reader: Any, connections: list[Any], messages: Messages, progress: Progress) -> None:
    """A ROS 1 bag has a connection for each publisher, and a ROS 2 bag one for each topic."""
    count = max(1, sum(c.msgcount for c in connections))
    for number, (connection, recorded, data) in enumerate(reader.messages(connections)):
        if number % 10_000 == 0:
            progress(number / count)
        state = reader.deserialize(data, _MESSAGE)
        header, fields = state.header, (state.position, state.velocity, state.effort)
        sender, stamp = (connection.id, header.frame_id), header.stamp.sec * 10**9 + header.stamp.nanosec
        messages.add(sender, stamp, recorded * 1e-9, tuple(state.name), fields)
