"""Tables for people, JSON for programs, and reports."""

from __future__ import annotations

import argparse
import dataclasses
import json
import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from armwright.errors import ArmwrightWarning, InputError
from armwright.files import check_output, side_path, write_text

if TYPE_CHECKING:
    from armwright.report.page import TextTable
    from armwright.report.protocol import Report

_UNWRAPPED = 10_000  # columns; a wide table runs on rather than losing digits


def print_json(data: Any) -> None:
    """Arrays and dataclasses are taken as they are. An infinite value, such as an unknown limit, is null."""
    print(json.dumps(_plain(data), indent=2, allow_nan=False))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]], title: str | None = None) -> None:
    """Floats get four significant digits. Columns of numbers are aligned to the right."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    cells = [[f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows]
    columns = [
        Column(Text(header), justify="right" if i and any(_is_number(row[i]) for row in cells) else "left")
        for i, header in enumerate(headers)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in cells:
        table.add_row(*map(Text, row))
    if title:
        print(title)
    Console(width=_UNWRAPPED, highlight=False).print(table)
    print()


def _is_number(cell: str) -> bool:
    return cell.lstrip("+-")[:1].isdigit()


def check_page(args: argparse.Namespace, inputs: Sequence[str], default: str | None = None) -> str | None:
    """Where the report goes: to `--report`, or else to a side file named after `--output` or `default`."""
    from armwright.report.page import WRITTEN_BY_COMMAND

    if args.report:
        if check_output(args.report, inputs).resolve() == Path(args.output or "").resolve():
            raise InputError("--report and --output must be two files.")
        return args.report
    usual = _usual_page(args, default)
    return usual and str(check_output(side_path(Path(usual), WRITTEN_BY_COMMAND), inputs))


def write_page(
    args: argparse.Namespace, report: Report[Any], inputs: Sequence[str], default: str | None = None
) -> str | None:
    """A side file's name is chosen anew, as a file may have appeared during the work."""
    if path := check_page(args, inputs, default):
        write_text(path, report.page(args.command_line))
        if path != (usual := args.report or _usual_page(args, default)):
            message = f"{usual} is not a report that a command wrote, so it was kept. The report is {path}."
            warnings.warn(message, ArmwrightWarning, stacklevel=2)
    return path


def _usual_page(args: argparse.Namespace, default: str | None) -> str | None:
    return str(Path(args.output).with_suffix(".html")) if args.output else default


def print_report(args: argparse.Namespace, report: Report[Any], *more: TextTable) -> None:
    for title, headers, rows in (*report.tables(), *more):
        print_table(headers, rows, title)
    print(*map(args.with_options, report.lines()), sep="\n")


def print_outcome(
    args: argparse.Namespace, report: Report[Any], written: str | None, page: str | None, *more: TextTable
) -> int:
    """The end of a command that has `--output` and `--report`. Gives its exit code."""
    if args.json:
        print_json(report.data() | {"output": written, "report": page})
    else:
        print_report(args, report, *more)
        if args.output:
            print(
                f"Wrote {written}." if written else f"{args.output} was not written; --force would write it."
            )
        print(f"Report: {page}" if page else "Nothing was written: name a file with -o.")
    return int(not report.ok)
