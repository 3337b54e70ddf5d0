"""What `fk` and `dynamics` share: one joint state or a CSV of them in, and named vectors and matrices out."""

from __future__ import annotations

import argparse
import itertools
import math
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import armwright as aw
from armwright.cli.output import Part, show
from armwright.cli.values import accelerations, efforts, positions, velocities
from armwright.errors import ArmwrightWarning, InputError, unknown_name
from armwright.files import check_output

if TYPE_CHECKING:
    from armwright.analysis.states import JointStates
    from armwright.tables.columns import Quantity
    from armwright.values import Array

TWIST = ("vx", "vy", "vz", "wx", "wy", "wz")
WRENCH = ("fx", "fy", "fz", "tx", "ty", "tz")
MOST_NUMBERS = 50_000_000  # about 1 GB of text
_ROWS_SHOWN = 20
_ROUNDING = 1e-14  # beside a table's largest entry, a rounded zero
_STATE: dict[Quantity, tuple[Callable[[str], list[float]], str]] = {
    "q": (positions, "positions, such as 0,90deg"),
    "qd": (velocities, "velocities"),
    "qdd": (accelerations, "accelerations"),
    "tau": (efforts, "torques"),
}


class Term(NamedTuple):
    title: str
    labels: tuple[Sequence[str], ...]  # of the entries along each axis of one state's value
    compute: Callable[[], Any]
    prefix: str | None = None  # of its columns in a CSV, if not its name


def add_state_arguments(parser: argparse.ArgumentParser, *quantities: Quantity) -> None:
    group = parser.add_argument_group("state")
    either = group.add_mutually_exclusive_group()
    either.add_argument(
        "--states", metavar="CSV", help="one state a row, in columns q1.., qd1.., or named after the joints"
    )
    for name in quantities:
        parse, meaning = _STATE[name]
        add = (either if name == "q" else group).add_argument
        add(f"--{name}", metavar="X,...", type=parse, help=f"joint {meaning} (default: 0)")


def states_of(args: argparse.Namespace, robot: aw.Robot) -> JointStates:
    """Any position can be computed, but one beyond both a whole turn and its limit was hardly meant."""
    from armwright.analysis.states import JointStates

    states = JointStates(robot, {name: getattr(args, name) for name in _STATE if name in args}, args.states)
    for i, q in enumerate(args.q or []):
        if abs(q) > math.tau and not robot.limits.lower[i] <= q <= robot.limits.upper[i]:
            hint = "It is in m." if robot.model.prismatic[i] else f"For degrees, write {q:g}deg."
            message = f"{q:g} is far past the limits of {robot.joint_names[i]}. {hint}"
            warnings.warn(message, ArmwrightWarning, stacklevel=2)
    return states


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

    timed = {} if times is None else {"t": times}
    parts: Iterable[Part]
    if args.output:
        _write(args.output, wanted, timed | values, count, inputs)
        parts = [
            f"Wrote {count:,} {'state' if count == 1 else 'states'} to {args.output}: {', '.join(values)}."
        ]
    else:
        parts = _of_many(wanted, values, columns.table.lines) if columns else _of_one(wanted, values)
    show(args, {"joints": states.robot.joint_names, **about, **timed, "q": states["q"], **values}, *parts)


def _write(
    path: str, terms: Mapping[str, Term], values: Mapping[str, Any], count: int, inputs: list[str]
) -> None:
    import numpy as np

    from armwright.tables.table import write_table

    headers = ["t"] if "t" in values else []
    for name in (name for name in terms if name in values):
        prefix = name if terms[name].prefix is None else terms[name].prefix
        headers += [
            "_".join(filter(None, (prefix, *entry))) for entry in itertools.product(*terms[name].labels)
        ]
    write_table(
        path, headers, np.hstack([np.reshape(value, (count, -1)) for value in values.values()]), inputs
    )


def _of_many(terms: Mapping[str, Term], values: Mapping[str, Any], lines: Array) -> Iterator[Part]:
    for name, value in values.items():
        rows = value[:_ROWS_SHOWN].reshape(min(len(value), _ROWS_SHOWN), -1)
        headers = [" ".join(entry) or name for entry in itertools.product(*terms[name].labels)]
        yield _matrix(terms[name].title, ["line", *headers], list(map(str, lines[:_ROWS_SHOWN])), rows)
    if len(lines) > _ROWS_SHOWN:
        yield f"These are the first {_ROWS_SHOWN} of {len(lines):,} states. -o and --json give all."


def _of_one(terms: Mapping[str, Term], values: Mapping[str, Any]) -> Iterator[Part]:
    for name, value in values.items():
        title, labels = terms[name].title, terms[name].labels
        if labels:
            rows = [" ".join(entry) for entry in itertools.product(*labels[:-1])]
            yield _matrix(title, ["", *labels[-1]], rows, value.reshape(len(rows), len(labels[-1])))
        else:
            yield f"{title}: {value:.6g}\n"


def _matrix(title: str, headers: Sequence[str], labels: Sequence[str], matrix: Array) -> Part:
    least = _ROUNDING * max(abs(matrix).max(initial=0.0), 1e-2)
    cells = ([f"{x if abs(x) > least else 0:.6g}" for x in row] for row in matrix.tolist())
    return title, headers, ([label, *row] for label, row in zip(labels, cells, strict=True))
