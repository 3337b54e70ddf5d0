"""Named arrays, as NumPy, MATLAB and Parquet files hold them, as a table."""

import collections
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from armwright.errors import InputError, listed
from armwright.tables.table import NumericTable, check_shape, table_of
from armwright.values import Array

_SINGULAR = {"velocities": "velocity"} | {
    f"{word}s": word for word in ("time", "timestamp", "position", "angle", "torque", "effort", "current")
}
_JOINT_NAMES = ("jointnames", "jointname", "joints", "names", "name")
_NOT_MEASURED = ("ref", "des", "cmd", "command", "target", "goal", "plan", "setpoint", "err", "action")


def tabulate(
    source: str, arrays: Mapping[str, Array], unread: Mapping[str, str], wanted: Collection[str] = ()
) -> NumericTable:
    """An array `x` of samples is the column x, and one of samples × joints the columns x_1, x_2 and so on.

    If there are `joint_names`, they take the numbers' place. The table has the length of the `wanted`
    arrays, or else of most of the numbers, and arrays of another length are left out.

    A struct's field `log.x` is also known as x, unless the struct's name says that it holds no measurements.
    `unread` says of each other variable what it is.
    """
    if lost := [name for name in unread if _is_joint_names(name) and "joint" in name.casefold()]:
        raise InputError(
            f"{source}: the order of the joints is unknown, since {lost[0]} is {unread[lost[0]]}."
        )
    unused = [f"{name} ({kind})" for name, kind in unread.items()]
    arrays = {name: np.atleast_1d(x.squeeze()) if x.size > 1 else x for name, x in arrays.items()}
    numeric = {name: x for name, x in arrays.items() if x.dtype.kind in "fiu" and x.ndim in (1, 2) and x.size}
    if not numeric:
        raise InputError(f"{source} has no array of numbers. {_also(unused)}".strip())
    length = _length([x for name, x in numeric.items() if _is_among(name, wanted)] or numeric.values())
    texts = [x for name, x in arrays.items() if x.dtype.kind in "US" and _is_joint_names(name)]
    joints = {x.size: np.char.strip(x.ravel().astype(str)).tolist() for x in reversed(texts)}
    names: list[str] = []
    columns, seen = [], dict[str, Array]()
    for name, x in numeric.items():
        struct, dot, field = name.rpartition(".")
        if length not in x.shape:
            unused += [f"{name} ({max(x.shape)} samples, not {length})"] if 2 * max(x.shape) > length else []
        elif x.ndim > 1 or not np.array_equal(seen.get(field, ()), x):  # each struct may have the same clock
            name, seen[field] = struct + dot + _SINGULAR.get(field.casefold(), field), x
            columns.append(x if len(x) == length else x.T)
            labels = joints.get(count := x.size // length) or range(1, count + 1)
            check_shape(source, length, len(names) + count)
            names += [name] if x.ndim == 1 else [f"{name}_{label}" for label in labels]
    structs = {name.rpartition(".")[0] + "." for name in numeric if "." in name}
    prefixes = tuple(x for x in structs if not any(word in x.casefold() for word in _NOT_MEASURED))
    table = table_of(source, names, np.column_stack(columns).astype(float, copy=False))
    return replace(table, prefixes=prefixes, unread=_also(unused))


def _length(arrays: Iterable[Array]) -> int:
    """The number of samples: the longer side of the arrays that hold most of the numbers."""
    sizes = collections.Counter[int]()
    for x in arrays:
        sizes[max(x.shape)] += x.size
    return max(sizes, key=lambda count: sizes[count])


def _is_among(name: str, wanted: Collection[str]) -> bool:
    field = name.rpartition(".")[2]
    return not {name, field, _SINGULAR.get(field.casefold(), field.casefold())}.isdisjoint(wanted)


def _is_joint_names(name: str) -> bool:
    return name.rpartition(".")[2].replace("_", "").casefold() in _JOINT_NAMES


def _also(unread: Sequence[str]) -> str:
    return f"These could not be used: {listed(unread)}." if unread else ""
