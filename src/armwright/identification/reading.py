"""Logs from files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from numpy.typing import ArrayLike

from armwright.errors import InputError, unknown_name
from armwright.files import PathLike
from armwright.findings import warn_of
from armwright.identification.held import arm_joints, check_held_alike
from armwright.identification.lerobot import Reading, is_data_set, read_data_set
from armwright.identification.log import Log
from armwright.identification.runs import Conversion, Run
from armwright.identification.sheets import MEASURED, POSITIONS, SETTINGS, TORQUES, Choices, Names, Sheet
from armwright.identification.transmission import Coupling
from armwright.robot.robot import Robot
from armwright.tables.recordings import read_recording, with_topic
from armwright.values import Progress

Files = PathLike | Mapping[str, PathLike]

_FILE_KEYS = ("time", *MEASURED)
_KEYS = ("time", "run", *MEASURED, *SETTINGS)


def read_log(
    path: Files | Sequence[Files],
    robot: Robot,
    *,
    columns: Mapping[str, Names] | None = None,
    units: Mapping[str, str] | None = None,
    rate: float | None = None,
    transmission: ArrayLike | None = None,
    torque_constant: ArrayLike | None = None,
    zero: ArrayLike = 0.0,
    topic: str | None = None,
    joints: Sequence[str] | None = None,
    couplings: Iterable[Coupling] = (),
    calibration: PathLike | None = None,
    episodes: Iterable[int] | None = None,
    progress: Progress | None = None,
) -> Log:
    """Read a text table, a ROS bag, a LeRobot data set, or a NumPy, MATLAB or Parquet file; or several runs.

    Files that each hold some quantities make up a run together. A mapping, as in `{"q": a, "tau": b}`, says
    what each holds. Rows that cannot be used are counted in the log's `left_out`, with a warning.

    `columns` says where a quantity is if its name does not: time, run, q, qd, tau, q_motor, tau_motor,
    current or temperature. Each is a name, a number from 1, a list of those with one a joint, or a pattern
    with {n}, {n0} or {joint}. `units` are by quantity, for headers that state none. `rate` (Hz) stands in for
    a time column. `joints` are those to read, in the order of numbered columns. `topic` chooses among
    JointState topics.

    Motor angles are `transmission @ (q - zero)`, by default with the robot's own transmission, to which
    `couplings` add as in `transmission_matrix`. Motor torques are `torque_constant` (N m/A) times currents.

    A log of position servos has the quantity goal in place of torques, and may have gain and enabled.
    Of a LeRobot data set, `episodes` are those to read, and `calibration` is the follower's JSON file.
    """
    if not isinstance(robot, Robot) or not robot.dof:
        raise InputError(f"read_log takes a path and then a Robot with a free joint, not {robot!r}.")
    files, names = labelled_files(path), robot.joint_names
    for option, given in ("columns", columns), ("units", units):
        if not isinstance(given or {}, Mapping):
            raise InputError(f"{option} must map quantities, such as 'q', to their {option}.")
        if unknown := [key for key in given or {} if key not in _KEYS]:
            raise unknown_name("quantity", unknown[0], _KEYS)
    if joints is not None:
        if isinstance(joints, str) or not len(joints) or len(set(joints)) < len(joints):
            raise InputError(f"joints must be a list of different joints' names, not {joints!r}.")
        if unknown := [name for name in joints if name not in names]:
            raise unknown_name("free joint", unknown[0], names)
    orders = [names, arm_joints(robot)] if joints is None else [list(joints)]
    choices = Choices(names, orders, columns or {}, units or {})
    options = Conversion(orders[0], rate, transmission, list(couplings), torque_constant, zero)

    def read(number: int, label: str | None, file: PathLike) -> _Part:
        def report(share: float) -> None:
            if progress:
                progress((number + share) / len(files))

        tables = read_recording(file, names, topic, report, choices.arrays())
        if topic or "q" not in choices.columns:
            tables = [with_topic(table, names, topic) for table in tables]
        sheets = [Sheet(table, choices, label) for table in tables]
        if len(files) > 1 and not label and len(sheets) == 1:
            sheets[0].label_by_name(file)
        sheets[0].unit_by_name(file)
        quantities = set().union(*(sheet.quantities() for sheet in sheets))
        return _Part(sheets, [str(Path(file).absolute())], quantities)

    sets = [file for _, file in files if is_data_set(file)]
    if not sets and (calibration is not None or episodes is not None):
        raise InputError("calibration and episodes are for a LeRobot data set: a folder with meta/info.json.")
    if sets and (columns or transmission is not None or torque_constant is not None or topic):
        raise InputError("A LeRobot data set takes no columns, transmission, torque_constant or topic.")
    reading = Reading(joints, (units or {}).get("q"), calibration, episodes, rate, zero)
    logs = [read_data_set(file, robot, reading) for file in sets]
    runs = _gathered(read(number, *file) for number, file in enumerate(files) if file[1] not in sets)
    logs += [Run(run.sheets, robot, choices, options).log(run.files) for run in runs]
    check_held_alike(robot, logs)
    log = Log.join(logs)
    warn_of(log.findings)
    return log


def labelled_files(path: Files | Sequence[Files]) -> list[tuple[str | None, PathLike]]:
    """Each file, after the quantity that it is said to hold."""
    entries = path if isinstance(path, Sequence) and not isinstance(path, str) else [path]
    files: list[tuple[str | None, PathLike]] = [
        pair for x in entries for pair in (x.items() if isinstance(x, Mapping) else [(None, x)])
    ]
    if not files or not all(isinstance(file, str | os.PathLike) for _, file in files):
        raise InputError(f"read_log takes a path, or a list of paths, not {path!r}.")
    if unknown := [label for label, _ in files if label not in (None, *_FILE_KEYS)]:
        raise unknown_name("quantity", unknown[0], _FILE_KEYS)
    return files


@dataclass
class _Part:
    """A run, or as much of one as has been read."""

    sheets: list[Sheet]
    files: list[str]
    quantities: set[str]


def _gathered(parts: Iterable[_Part]) -> list[_Part]:
    """A file that is no run by itself joins the first run that has none of its quantities."""
    runs: list[_Part] = []
    for part in parts:
        is_whole = part.quantities & set(POSITIONS) and part.quantities & set(TORQUES)
        run = next((x for x in runs if x.quantities and not x.quantities & part.quantities), None)
        if run is None or not part.quantities or (is_whole and run.quantities & {*POSITIONS, *TORQUES}):
            runs.append(part)
        else:
            run.sheets += part.sheets
            run.files += part.files
            run.quantities |= part.quantities
    return runs
