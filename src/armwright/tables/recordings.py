"""The tables of a recording, in whichever format it was saved."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from armwright.files import PathLike
from armwright.tables.bags import is_bag, read_bag
from armwright.tables.columns import Columns
from armwright.tables.echo import read_echo
from armwright.tables.joint_states import choose_topics
from armwright.tables.matlab import read_matlab
from armwright.tables.npz import read_npy, read_npz
from armwright.tables.parquet import read_parquet
from armwright.tables.table import NumericTable, parse_table
from armwright.tables.text import open_text
from armwright.values import Progress


def read_recording(
    path: PathLike,
    joint_names: Collection[str],
    topic: str | None,
    progress: Progress,
    wanted: Collection[str],
) -> list[NumericTable]:
    """One table, or for messages one for each set of joints that come together.

    Of arrays, it has those of the length of the `wanted` ones.
    """
    suffix = Path(path).suffix.lower()
    if suffix in (".parquet", ".pq"):
        return read_parquet(path, joint_names)
    if is_bag(path):
        return read_bag(path, joint_names, topic, progress)
    if suffix == ".npy":
        return [read_npy(path)]
    if suffix in (".npz", ".mat"):
        return [(read_npz if suffix == ".npz" else read_matlab)(path, wanted)]
    with open_text(path, progress, logged=True) as text:
        return read_echo(text, joint_names) or [parse_table(text)]


def with_topic(table: NumericTable, joint_names: Collection[str], topic: str | None) -> NumericTable:
    """PlotJuggler heads a series TOPIC/JOINT/position. The chosen topics' are then known by their ends."""
    joints: dict[str, set[str]] = {}
    for name in table.names:
        series, _, word = name.rpartition("/")
        for joint in joint_names if word.casefold() in ("position", "pos") else ():
            if series.casefold().endswith(end := "/" + joint.casefold().lstrip("/")):
                joints.setdefault(series[: -len(end)], set()).add(joint)
    if not joints or (topic is None and any(Columns(table).by_name(list(joint_names), "q"))):
        return table
    return replace(table, prefixes=tuple(f"{x}/" for x in choose_topics(table.source, joints, topic)))
