"""A LeRobot data set (2.0 to 3.0) as a log: `action` is the goal, and `observation.state` the position.

LeRobot states no unit. With v an encoder's count, and low and high the ends of its calibrated range:

    degrees    (v - (low + high) / 2) · 360 / 4095
    per cent   200 (v - low) / (high - low) - 100, or from 0 to 100 for a gripper, even among degrees

So the step between the values of a joint tells the unit, and for per cent the range too.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError, listed, unknown_name
from armwright.files import PathLike, decode
from armwright.findings import Finding
from armwright.identification.held import held_finding, held_positions
from armwright.identification.log import Log
from armwright.robot.robot import Robot
from armwright.tables.parquet import read_columns
from armwright.values import Array, as_positive, as_whole, per_joint

_GOAL, _STATE = "action", "observation.state"
_TICK = 2 * math.pi / 4096  # rad, of Feetech's and Dynamixel's encoders
_UNITS = {"deg": "deg", "degrees": "deg", "rad": "rad", "%": "%", "percent": "%", "per cent": "%"}
_PER_TICK = {"deg": 360 / 4095, "rad": _TICK}
_RANGES = (200, 4200)  # ticks; a step that implies a range outside these is not an encoder's
_FEWEST_VALUES = 12  # different ones, from which a step is told
# Before its calibration was redesigned, an SO-100's angles counted from the arm stretched out: (sign, shift).
_FIRST_CONVENTION = {"main_shoulder_lift": (-1, 90), "main_elbow_flex": (1, -90)}


@dataclass(frozen=True)
class Reading:
    """`read_log`'s options that bear on a data set."""

    joints: Sequence[str] | None
    unit: str | None
    calibration: PathLike | None
    episodes: Iterable[int] | None
    rate: float | None
    zero: ArrayLike


def is_data_set(path: PathLike) -> bool:
    return (Path(path).expanduser() / "meta" / "info.json").is_file()


def read_data_set(path: PathLike, robot: Robot, options: Reading) -> Log:
    folder = Path(path).expanduser()
    info_path, files = folder / "meta" / "info.json", sorted(folder.glob("data/*/*.parquet"))
    info = _read_json(info_path)
    motors, told = (_feature_names(info, key, info_path) for key in (_STATE, _GOAL))
    if not files:
        raise InputError(f"{path} has no Parquet files in its folder data.")
    parts = (read_columns(file, (_STATE, _GOAL, "episode_index", "frame_index")) for file in files)
    state, action, episode, frame = _joined(list(parts), (len(motors), len(told)), files)
    columns = _columns(motors, told, robot, options.joints, str(path))
    joints = [name for name in robot.joint_names if name in columns]
    state, action = (x[:, [columns[name][k] for name in joints]] for k, x in enumerate((state, action)))
    motors = [motors[columns[name][0]] for name in joints]

    whole = np.isfinite(np.column_stack([state, action, episode, frame])).all(axis=1)
    chosen = _chosen(episode, options.episodes, str(path))
    rows = np.flatnonzero(whole & chosen)
    if not len(rows):
        raise InputError(f"{path} has no frame with all its positions and goals.")
    rows = rows[np.lexsort((frame[rows], episode[rows]))]
    places = list(map(robot.joint_names.index, joints))
    scale, shift, findings = _conversion(state[whole], motors, robot, places, options, str(path))
    shift = shift + per_joint("zero", options.zero, robot.dof)[places]
    held = held_positions(robot, joints, {}, str(path))
    if lacking := int(np.count_nonzero(chosen & ~whole)):
        message = f"{path}: {lacking:,} frames with a position or goal missing were left out."
        findings.append(Finding("warning", "left-out", robot.name, message))
    return Log(
        frame[rows] / as_positive(f"The fps of {info_path}", options.rate or info.get("fps")),
        state[rows] * scale + shift,
        goal=action[rows] * scale + shift,
        starts=(1 + np.flatnonzero(np.diff(episode[rows]))).tolist(),
        source=str(path),
        files=tuple(str(Path(x).absolute()) for x in (info_path, *files, options.calibration) if x),
        joint_names=joints,
        held=held,
        left_out={"with a position or goal missing": lacking} if lacking else {},
        findings=(*findings, *held_finding(robot, held)),
    )


def _read_json(path: PathLike) -> dict[str, Any]:
    try:
        content = json.loads(decode(Path(path).expanduser().read_bytes(), path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} is not LeRobot's: it holds no JSON object.")
    return content


def _feature_names(info: dict[str, Any], key: str, source: Path) -> list[str]:
    """They may be a list, lists by group, or absent."""
    try:
        feature = info["features"][key]
        names = feature.get("names") or [f"motor_{i + 1}" for i in range(min(feature["shape"][0], 1000))]
        groups = names.values() if isinstance(names, dict) else names
        return [str(x) for group in groups for x in (group if isinstance(group, list) else [group])]
    except (KeyError, TypeError, IndexError, AttributeError):
        raise InputError(f"{source} does not describe the feature {key!r}, which a fit needs.") from None


def _joined(parts: list[list[Array]], widths: tuple[int, int], files: Sequence[Path]) -> list[Array]:
    for file, part in zip(files, parts, strict=True):
        part[:] = [x.reshape(len(x), -1) if i < 2 else x.ravel() for i, x in enumerate(part)]
        if (found := (part[0].shape[1], part[1].shape[1])) != widths:
            raise InputError(f"{file} has {found[0]} positions and {found[1]} goals, unlike meta/info.json.")
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def _motor(name: str) -> str:
    return re.sub(r"^main_|\.pos$", "", name.casefold())


def _columns(
    motors: list[str], told: list[str], robot: Robot, joints: Sequence[str] | None, source: str
) -> dict[str, tuple[int, int]]:
    """By joint: its place among the positions, and among the goals. Names count, and else the order."""
    goals = {_motor(name): i for i, name in enumerate(told)}
    pairs = {_motor(x): (i, goals[_motor(x)]) for i, x in enumerate(motors) if _motor(x) in goals}
    if not pairs:
        raise InputError(
            f"The actions of {source} ({listed(told)}) are not goals for its positions ({listed(motors)})."
        )
    wanted = joints or robot.joint_names
    named = {name: pairs[_motor(name)] for name in wanted if _motor(name) in pairs}
    if len(named) == min(len(wanted), len(pairs)):
        return named
    if len(pairs) != len(wanted):
        raise InputError(
            f"{source} has the motors {listed(list(pairs))}, and the robot the joints {listed(wanted)}. "
            "Name the joint of each motor, in order, with joints=."
        )
    in_order = dict(zip(wanted, pairs.values(), strict=True))
    if not joints and any(in_order[name] != pair for name, pair in named.items()):
        raise InputError(
            f"The motors of {source} are in another order than the joints. Give it with joints=."
        )
    return in_order


def _chosen(episode: Array, wanted: Iterable[int] | None, source: str) -> Array:
    if wanted is None:
        return np.ones(len(episode), bool)
    if not isinstance(wanted, Iterable):
        raise InputError(f"episodes must be a list of numbers, not {wanted!r}.")
    present, numbers = set(episode.tolist()), []
    for number in wanted:
        if as_whole("An episode", number, 0, 2**53) not in present:
            raise InputError(f"{source} has no episode {number}. Its last is {np.nanmax(episode):g}.")
        numbers.append(number)
    return np.isin(episode, numbers)


def _step(values: Array) -> float:
    """Of which all the differences are whole multiples, or NaN. The ends may be clipped, and are left out."""
    gaps = np.diff(np.unique(values)[1:-1])
    if len(gaps) < _FEWEST_VALUES:
        return math.nan
    for parts in 1, 2, 3:  # a joint may never have been read at two neighbouring counts
        counts = np.rint(gaps / (gaps.min() / parts))
        step = gaps[counts < 20].sum() / counts[counts < 20].sum()
        if np.mean(np.abs(gaps / step - counts) < 0.02) > 0.95:
            return float(step)
    return math.nan


def _unit(state: Array, steps: Array, given: str | None, source: str) -> str:
    """Of the arm's joints."""
    if given is not None:
        if str(given).casefold() not in _UNITS:
            raise unknown_name("unit", given, _UNITS)
        return _UNITS[given.casefold()]
    known = steps[np.isfinite(steps)]
    for unit, step in _PER_TICK.items():
        if 2 * np.isclose(known, step, rtol=1e-3).sum() > len(known):
            return unit
    if (largest := np.abs(state).max()) > 100.001 and largest < 720:
        return "deg"
    if largest <= 100.001 and ((_RANGES[0] < 200 / known) & (200 / known < _RANGES[1])).any():
        return "%"
    raise InputError(
        f"The positions of {source} do not show whether they are in degrees, per cent or radians. Say which "
        "with units=, as q: deg, % or rad."
    )


def _conversion(
    state: Array, motors: list[str], robot: Robot, places: list[int], options: Reading, source: str
) -> tuple[Array, Array, list[Finding]]:
    """Angles are value · scale + shift. An arm joint's 0 is the middle of its range, and a jaw's is shut."""
    is_jaw, steps = np.array(["gripper" in x for x in motors]), np.array([_step(x) for x in state.T])
    arm = ~is_jaw if not is_jaw.all() else is_jaw
    unit = _unit(state[:, arm], steps[arm], options.unit, source)
    ticks = _calibrated_ranges(options.calibration, motors) if options.calibration else None
    lower, upper = robot.limits.lower[places], robot.limits.upper[places]
    scale = np.full(len(motors), 1.0 if unit == "rad" else math.pi / 180)
    shift, guessed = np.zeros(len(motors)), []
    for j, motor in enumerate(motors):
        if unit == "%" or (unit == "deg" and is_jaw[j]):
            span = 100 if is_jaw[j] else 200
            shown = span / steps[j] if _RANGES[0] < span / steps[j] < _RANGES[1] else math.nan
            if ticks is not None and abs(shown - ticks[j]) > 0.01 * ticks[j]:
                raise InputError(
                    f"{options.calibration} gives {_motor(motor)} a range of {ticks[j]:g} counts, but "
                    f"{source} was recorded with {shown:.0f}. It is of another arm, such as the leader, or "
                    "of another day. Leave it out, and the ranges are read from the data."
                )
            travel = _TICK * (shown if ticks is None else ticks[j])
            if math.isnan(travel) or robot.model.prismatic[places[j]]:
                travel = upper[j] - lower[j]
                guessed.append(robot.joint_names[places[j]])
            if math.isinf(travel):
                raise InputError(
                    f"{source} has {motor} in per cent of an unknown range. Give its calibration."
                )
            scale[j], shift[j] = travel / span, lower[j] if is_jaw[j] and np.isfinite(lower[j]) else 0.0
        elif unit == "deg" and motor in _FIRST_CONVENTION and state[:, 1:3].mean() > 45:
            sign, degrees = _FIRST_CONVENTION[motor]
            scale[j], shift[j] = sign * scale[j], math.radians(degrees)
    said = {"deg": "degrees", "rad": "radians", "%": "per cent of each joint's range"}[unit]
    if unit == "%":
        said += ", which the calibration gives" if ticks is not None else ", which its encoder's steps give"
    if shift[~is_jaw].any():
        said += ", from LeRobot's earlier zero"
    findings = [Finding("note", "unit", robot.name, f"{source} is in {said}.")]
    if guessed:
        message = (
            f"{source} does not show the calibrated range of {listed(guessed)}, so the model's limits "
            "stand in for it. The follower's calibration file gives the true one."
        )
        findings.append(Finding("warning", "range", robot.name, message))
    return scale, shift, findings


def _calibrated_ranges(path: PathLike, motors: Sequence[str]) -> Array:
    """In counts."""
    content = {_motor(name): entry for name, entry in _read_json(path).items()}
    try:
        ranges = np.array([content[_motor(x)]["range_max"] - content[_motor(x)]["range_min"] for x in motors])
    except (KeyError, TypeError):
        ranges = np.zeros(1)
    if not (ranges > 0).all():
        raise InputError(
            f"{path} is not a LeRobot calibration with a range_min and a greater range_max for each of "
            f"{listed([_motor(x) for x in motors])}."
        )
    return ranges
