"""Printing named vectors and matrices for one state or many: as tables, as JSON or as a CSV."""

from __future__ import annotations

import argparse
import itertools
import math
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from armwright.cli.output import print_json, print_table
from armwright.errors import ArmwrightWarning, InputError, unknown_name
from armwright.files import check_output

if TYPE_CHECKING:
    from armwright.analysis.states import JointStates
    from armwright.values import Array

TWIST = ("vx", "vy", "vz", "wx", "wy", "wz")
WRENCH = ("fx", "fy", "fz", "tx", "ty", "tz")
MOST_NUMBERS = 50_000_000  # about 1 GB of text
_ROWS_SHOWN = 20
_ROUNDING = 1e-14  # beside a table's largest entry, a rounded zero


@dataclass(frozen=True)
class Term:
    title: str
    labels: tuple[Sequence[str], ...]  # of the entries along each axis of one state's value
    compute: Callable[[], Any]
    prefix: str | None = None  # of its columns in a CSV, if not its name


def add_term_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--show", metavar="NAME,...", action="extend", type=_names, help="some of the terms above, or all")
    add("-o", "--output", metavar="CSV", help="write one row for each state")


def _names(text: str) -> list[str]:
    return re.findall(r"[^\s,]+", text.casefold().replace("-", "_")) or [text]


def show_terms(
    args: argparse.Namespace,
    states: JointStates,
    terms: Mapping[str, Term],
    default: Sequence[str],
    **about: Any,
) -> None:
    """Compute and print what --show names. `about` goes into the JSON."""
    columns = states.columns
    inputs = [*states.robot.description.sources, *([args.states] if columns else [])]
    if args.output:
        check_output(args.output, inputs)
    names = list(dict.fromkeys(args.show or default))
    for name in names:
        if name not in terms and name != "all":
            raise unknown_name("term", name, [*terms, "all"])
    wanted = {name: terms[name] for name in (terms if "all" in names else names)}
    count = len(columns.table.lines) if columns else 1
    if (size := count * sum(math.prod(map(len, term.labels)) for term in wanted.values())) > MOST_NUMBERS:
        raise InputError(f"That is {size:,} numbers, and the limit is {MOST_NUMBERS:,}. Show fewer terms.")

    values = {}
    for name, term in wanted.items():
        try:
            values[name] = term.compute()
        except InputError as error:
            if name in names:
                raise
            warnings.warn(f"{name} is left out. {error}", ArmwrightWarning, stacklevel=2)
    try:
        times = columns.time() if columns else None
    except InputError as error:  # nothing is computed from them
        times = None
        warnings.warn(f"the times are left out. {error}", ArmwrightWarning, stacklevel=2)

    if args.output:
        from armwright.tables.table import write_table

        write_table(args.output, *_side_by_side(wanted, values, times, count), inputs)
    if args.json:
        timed = {} if times is None else {"t": times}
        print_json({"joints": states.robot.joint_names, **about, **timed, "q": states["q"], **values})
    elif args.output:
        print(f"Wrote {count:,} {'state' if count == 1 else 'states'} to {args.output}: {', '.join(values)}.")
    elif columns:
        _print_many(wanted, values, columns.table.lines)
    else:
        _print_one(wanted, values)


def _headers(name: str, term: Term) -> list[str]:
    prefix = name if term.prefix is None else term.prefix
    return ["_".join(filter(None, (prefix, *entry))) for entry in itertools.product(*term.labels)]


def _side_by_side(
    terms: Mapping[str, Term], values: Mapping[str, Any], times: Array | None, count: int
) -> tuple[list[str], Array]:
    import numpy as np

    headers = [header for name in values for header in _headers(name, terms[name])]
    blocks = [np.reshape(value, (count, -1)) for value in values.values()]
    return (
        (headers, np.hstack(blocks))
        if times is None
        else (["t", *headers], np.column_stack([times, *blocks]))
    )


def _print_many(terms: Mapping[str, Term], values: Mapping[str, Any], lines: Array) -> None:
    for name, value in values.items():
        rows = value[:_ROWS_SHOWN].reshape(min(len(value), _ROWS_SHOWN), -1)
        headers = [" ".join(entry) or name for entry in itertools.product(*terms[name].labels)]
        _print_matrix(terms[name].title, ["line", *headers], list(map(str, lines[:_ROWS_SHOWN])), rows)
    if len(lines) > _ROWS_SHOWN:
        print(f"These are the first {_ROWS_SHOWN} of {len(lines):,} states. -o and --json give all.")


def _print_one(terms: Mapping[str, Term], values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        title, labels = terms[name].title, terms[name].labels
        if not labels:
            print(f"{title}: {value:.6g}\n")
        elif len(labels) == 1:
            _print_matrix(title, ["", *labels[0]], [""], value[None])
        else:
            rows = [" ".join(entry) for entry in itertools.product(*labels[:-1])]
            _print_matrix(title, ["", *labels[-1]], rows, value.reshape(len(rows), len(labels[-1])))


def _print_matrix(title: str, headers: Sequence[str], labels: Sequence[str], matrix: Array) -> None:
    least = _ROUNDING * max(abs(matrix).max(initial=0.0), 1e-2)
    cells = [[f"{x if abs(x) > least else 0:.6g}" for x in row] for row in matrix.tolist()]
    print_table(headers, [[label, *row] for label, row in zip(labels, cells, strict=True)], title)
