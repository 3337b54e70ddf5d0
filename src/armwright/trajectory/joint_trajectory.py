"""ROS's `trajectory_msgs/JointTrajectory`, as the YAML that `ros2 topic pub` takes and `echo` prints."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import yaml

from armwright.errors import InputError, listed
from armwright.files import PathLike
from armwright.tables.ros_yaml import read_yaml, yaml_number
from armwright.values import Array

STATE_FIELDS = ("positions", "velocities", "accelerations")
_HEADING = """# trajectory_msgs/msg/JointTrajectory, written by Armwright (layout 1)
header:
  stamp: {sec: 0, nanosec: 0}
  frame_id: ''
"""


def format_joint_trajectory(
    joint_names: Sequence[str], t: Array, fields: Mapping[str, Array], payloads: Array | None = None
) -> str:
    """`fields` holds rows × joints for `positions` and a point's other arrays. PyYAML is too slow here."""
    return "".join(joint_trajectory_lines(joint_names, [(t, fields)], payloads))


def joint_trajectory_lines(
    joint_names: Sequence[str], blocks: Iterable[tuple[Array, Mapping[str, Array]]], payloads: Array | None
) -> Iterator[str]:
    """The same, from blocks of times and their fields."""
    names = yaml.safe_dump(
        list(joint_names), default_style='"', default_flow_style=True, allow_unicode=True, width=math.inf
    )
    yield _HEADING
    for time, mass, *_ in () if payloads is None else payloads:
        yield f"# From {time:.9g} s, it holds {mass:g} kg.\n"
    yield f"joint_names: {names.strip()}\npoints:\n"
    for t, fields in blocks:
        columns = {name: (values + 0.0).tolist() for name, values in fields.items()}
        for i, nanoseconds in enumerate(np.rint(t * 1e9).astype(np.int64).tolist()):
            yield "- time_from_start: {{sec: {}, nanosec: {}}}\n".format(*divmod(nanoseconds, 10**9))
            yield from (f"  {name}: [{', '.join(map(_number, rows[i]))}]\n" for name, rows in columns.items())


def _number(value: float) -> str:
    """YAML 1.1 takes 1e-05 for text, and 1.0e-05 for a number."""
    text = repr(value)
    return text if "." in text else text.replace("e", ".0e")


def read_joint_trajectory(path: PathLike, joint_names: Sequence[str]) -> tuple[Array, list[Array]]:
    """The times, and rows × joints of the positions and of as many derivatives as every point has."""
    message = read_yaml(path, as_text=True)
    if isinstance(message, dict):
        message = message.get("trajectory", message.get("joint_trajectory", message))  # in a goal or a plan
    if not isinstance(message, dict) or not all(
        isinstance(message.get(k), list) for k in ("joint_names", "points")
    ):
        raise InputError(f"{path} is not a JointTrajectory: it needs the lists `joint_names` and `points`.")
    names, points = [str(name) for name in message["joint_names"]], message["points"]
    if sorted(names) != sorted(joint_names):
        raise InputError(
            f"{path} moves the joints {listed(names, 40)}, but the robot's are {listed(joint_names, 40)}."
        )
    if not points or not all(isinstance(point, dict) for point in points):
        raise InputError(f"{path} needs at least one point, each with `positions` and `time_from_start`.")

    labelled = {f"{path}, point {i}": point for i, point in enumerate(points, start=1)}
    order, states = [names.index(name) for name in joint_names], []
    for field in STATE_FIELDS:
        if field != "positions" and not any(point.get(field) for point in points):
            break
        rows = [_row(point.get(field), len(names), f"{label}: {field}") for label, point in labelled.items()]
        states.append(np.array(rows)[:, order])
    return np.array([_seconds(point, label) for label, point in labelled.items()]), states


def _row(values: Any, count: int, label: str) -> list[float]:
    if not isinstance(values, list) or len(values) != count:
        raise InputError(f"{label} must be a list of {count} numbers, one a joint.")
    return [yaml_number(value, label) for value in values]


def _seconds(point: dict[str, Any], label: str) -> float:
    """ROS 2 writes sec and nanosec, and ROS 1 secs and nsecs."""
    time, label = point.get("time_from_start"), f"{label}: time_from_start"
    per_second = {"sec": 1, "secs": 1, "nanosec": 1e9, "nsecs": 1e9}
    if not isinstance(time, dict):
        return yaml_number(time, label)
    if time.keys() - per_second:
        raise InputError(f"{label} must have the keys sec and nanosec.")
    return sum(yaml_number(value, label) / per_second[key] for key, value in time.items())
