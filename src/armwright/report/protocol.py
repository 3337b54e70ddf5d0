"""`Report`: the one place in which a type of result says what its page, its record and its data are."""

from __future__ import annotations

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from armwright.errors import InputError
from armwright.files import PathLike, check_output, write_bytes, write_text
from armwright.report import page
from armwright.report.drawing import Arm
from armwright.report.page import Html, TextTable
from armwright.report.playback import Clip
from armwright.tables.columns import joint_headers
from armwright.tables.table import write_table
from armwright.values import Array

VERSION = 1  # of the CSV and .npz layouts

ResultType = TypeVar("ResultType")
Column = tuple[str, Array]


@dataclass(frozen=True, eq=False)
class Record:
    """A result's numbers by name."""

    joint_names: tuple[str, ...]  # empty if the joints have only numbers
    t: Array
    signals: Mapping[str, Array]  # (batch..., time, joint); one may end before `t` does
    summaries: Mapping[str, Any] = field(default_factory=dict)


class Report(Generic[ResultType]):
    """How a result is shown and saved. Each type of result has a subclass, which overrides what it has."""

    robot: Arm | None = None  # on which the viewer plays it
    ok = True  # if not, the verdict is red and a command exits with 1
    batch_shape: tuple[int, ...] = ()
    sources: Sequence[str] = ()  # the files that it was made from, which saving never replaces

    def __init__(self, result: ResultType, title: str = "") -> None:
        self.result, self.kind = result, type(result).__name__
        self.title = title or self.kind

    def verdict(self) -> str:
        """The outcome, in a sentence or two."""
        return repr(self.result)

    def headline(self) -> list[str]:
        """What a command prints first: the verdict, and what is wrong."""
        return [self.verdict()]

    def tables(self) -> list[TextTable]:
        """Those that a command prints."""
        return []

    def lines(self) -> list[str]:
        """What a command prints below the tables."""
        return []

    def parts(self) -> list[Html]:
        """The page below its verdict."""
        return []

    def record(self) -> Record:
        """What its CSV and .npz files hold."""
        raise InputError(f"A {self.kind} has no signals to save.")

    def data(self) -> dict[str, Any]:
        """What a command prints as JSON. Its values may be arrays and dataclasses."""
        return dict(self.record().summaries)

    def clips(self, robot: Arm) -> dict[str, Clip]:
        """Its motions by name, each with one track, for the viewer to play on `robot`."""
        raise InputError(f"Cannot play a {self.kind}. Give a trajectory, run, log or file.")

    def page(self, command: str | None = None) -> str:
        """The whole HTML page, which ends with the `command` that reproduces it."""
        self._refuse_batch("A page")
        return page.page(self.title, self.verdict(), self.parts(), command, ok=self.ok)

    def notebook_html(self) -> str | None:
        """The page in a frame, which keeps its styles and scripts from the notebook's. None for a batch."""
        if self.batch_shape:
            return None
        style = "width: 100%; height: 640px; border: 0; background: white"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(self.page())}"></iframe>'

    def write_html(self, path: PathLike) -> None:
        """Write `page`."""
        self._check_output(path, ".html", ".htm")
        write_text(path, self.page())

    def write_csv(self, path: PathLike) -> None:
        """Write `record` as a table."""
        self._check_output(path, ".csv")
        self._refuse_batch("A CSV")
        names, columns = zip(*self._columns(), strict=True)
        write_table(path, [*names, "version"], np.column_stack([*columns, np.full(len(columns[0]), VERSION)]))

    def write_npz(self, path: PathLike) -> None:
        """Write `record` as an archive with no pickles."""
        self._check_output(path, ".npz")
        record, archive = self.record(), io.BytesIO()
        about = {"version": VERSION, "kind": self.kind, "joint_names": np.array(record.joint_names, str)}
        arrays: dict[str, Any] = {"t": record.t, **about, **record.signals, **record.summaries}
        np.savez(archive, allow_pickle=False, **arrays)
        write_bytes(path, archive.getvalue())

    def _columns(self) -> Iterator[Column]:
        """Of the CSV: the time, then each signal of each joint."""
        record = self.record()
        if not (rows := len(record.t)):
            raise InputError("It has no signals, as record=False was given. to_npz saves its summaries.")
        yield "t", record.t.round(9)
        for quantity, values in record.signals.items():
            padded = np.pad(values, ((0, rows - len(values)), (0, 0)), constant_values=np.nan)
            yield from joint_columns(quantity, padded, record.joint_names)

    def _check_output(self, path: PathLike, *suffixes: str) -> None:
        """The suffix also keeps a slip from replacing a description."""
        if Path(path).suffix.lower() not in suffixes:
            raise InputError(f"Will not write {path}: its name must end in {suffixes[0]}.")
        check_output(path, self.sources)

    def _refuse_batch(self, holder: str) -> None:
        if shape := self.batch_shape:
            raise InputError(f"{holder} holds one {self.kind}, not a batch of shape {shape}. Use to_npz.")


def joint_columns(quantity: str, values: Array, joint_names: Sequence[str] = ()) -> Iterator[Column]:
    """Of rows × joints. Joints without names are numbered from 1."""
    names = joint_names or [str(i + 1) for i in range(values.shape[1])]
    return zip(joint_headers(quantity, names), values.T, strict=True)
