"""What `armwright.results` calls: a result as a page, a notebook's cell, a CSV or an .npz file."""

import io
from html import escape
from pathlib import Path

import numpy as np

from armwright.errors import InputError
from armwright.files import PathLike, check_output, write_bytes, write_text
from armwright.identification import Excitation, Fit
from armwright.report.comparison import comparison_page
from armwright.report.excitation import excitation_page
from armwright.report.identification import identification_page
from armwright.report.motions import robot_page, run_page, trajectory_page
from armwright.report.plan import plan_page
from armwright.report.records import record_of
from armwright.robot.robot import Robot
from armwright.simulation import Run
from armwright.studies import Comparison
from armwright.tables.columns import joint_headers
from armwright.tables.table import write_table
from armwright.trajectory import Plan, Trajectory

VERSION = 1  # of the CSV and .npz layouts

_PAGES = {
    Robot: robot_page,
    Run: run_page,
    Trajectory: trajectory_page,
    Plan: plan_page,
    Excitation: excitation_page,
    Comparison: comparison_page,
    Fit: identification_page,
}


def page_of(result: object) -> str:
    _refuse_batch(result, "A page")
    return next(page for kind, page in _PAGES.items() if isinstance(result, kind))(result)  # type: ignore[operator]


def write_html(result: object, path: PathLike) -> None:
    _check_output(result, path, ".html", ".htm")
    write_text(path, page_of(result))


def notebook_html(result: object) -> str | None:
    """A frame keeps the page's styles and scripts from the notebook's. A batch shows as text."""
    if _batch_shape(result):
        return None
    style = "width: 100%; height: 640px; border: 0; background: white"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(page_of(result))}"></iframe>'


def write_csv(result: object, path: PathLike) -> None:
    _check_output(result, path, ".csv")
    _refuse_batch(result, "A CSV")
    record = record_of(result)
    if not (rows := len(record.t)):
        raise InputError("It has no signals, as record=False was given. to_npz saves its summaries.")
    names, columns = ["t"], [record.t.round(9)]
    for quantity, values in record.signals.items():
        names += joint_headers(quantity, record.joint_names or [str(i + 1) for i in range(values.shape[1])])
        columns.append(np.pad(values, ((0, rows - len(values)), (0, 0)), constant_values=np.nan))
    write_table(path, [*names, "version"], np.column_stack([*columns, np.full(rows, VERSION)]))


def write_npz(result: object, path: PathLike) -> None:
    _check_output(result, path, ".npz")
    record, archive = record_of(result), io.BytesIO()
    about = {
        "version": VERSION,
        "kind": type(result).__name__,
        "joint_names": np.array(record.joint_names, str),
    }
    np.savez(archive, allow_pickle=False, t=record.t, **about, **record.signals, **record.summaries)  # type: ignore[arg-type]
    write_bytes(path, archive.getvalue())


def _check_output(result: object, path: PathLike, *suffixes: str) -> None:
    """The suffix also keeps a slip from replacing a description."""
    if Path(path).suffix.lower() not in suffixes:
        raise InputError(f"Will not write {path}: its name must end in {suffixes[0]}.")
    check_output(path, result.sources if isinstance(result, Fit) else ())


def _batch_shape(result: object) -> tuple[int, ...]:
    if isinstance(result, Run):
        return result.rms_error.shape[:-1]
    return result.batch_shape if isinstance(result, Trajectory) else ()


def _refuse_batch(result: object, holder: str) -> None:
    if shape := _batch_shape(result):
        raise InputError(
            f"{holder} holds one {type(result).__name__}, not a batch of shape {shape}. Use to_npz."
        )
