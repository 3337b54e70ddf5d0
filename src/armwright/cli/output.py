"""Tables for people, JSON for programs, and reports."""

from __future__ import annotations

import argparse
import dataclasses
import json
import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from armwright.errors import ArmwrightWarning, InputError
from armwright.files import check_output, side_path, write_text

if TYPE_CHECKING:
    from armwright.report.page import TextTable
    from armwright.report.protocol import Report

# What is printed for people: some text, or a table's title, headers and rows.
Part: TypeAlias = str | tuple[str, Sequence[str], Iterable[Sequence[Any]]]

_UNWRAPPED = 10_000  # columns; a wide table runs on rather than losing digits


def show(args: argparse.Namespace, data: Any, *parts: Part) -> None:
    """Print the tables and lines or, under `--json`, only the data.

    Arrays and dataclasses are taken as they are. An infinite value, such as an unknown limit, is null.
    """
    if args.json:
        print(json.dumps(_plain(data), indent=2, allow_nan=False))
        return
    for part in parts:
        if isinstance(part, str):
            print(part)
        else:
            _print_table(*part)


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


def _print_table(title: str, headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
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


def show_report(
    args: argparse.Namespace, result: Report[Any], more: Sequence[TextTable] = (), **files: str | None
) -> int:
    """`files` are the `report` and any `output`, None if not written. Gives the exit code."""
    if args.json:
        show(args, result.data() | files)
    else:
        lines = list(map(args.with_options, result.lines()))
        if files.get("output"):
            lines.append(f"Wrote {args.output}.")
        elif args.output:
            lines.append(f"{args.output} was not written; --force would write it.")
        if files["report"]:
            lines.append(f"Report: {files['report']}")
        elif not any(files.values()):
            lines.append("Nothing was written: name a file with -o.")
        show(args, None, *map(args.with_options, result.headline()), "", *result.tables(), *more, *lines)
    return int(not result.ok)
