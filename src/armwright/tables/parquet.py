"""Parquet files, as tables."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from armwright.errors import InputError, import_extra, listed
from armwright.files import PathLike
from armwright.tables.arrays import tabulate
from armwright.tables.columns import TIME_NAMES
from armwright.tables.echo import Layout
from armwright.tables.table import NumericTable, check_shape
from armwright.tables.text import check_size
from armwright.values import Array

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_LFS_POINTER = b"version https://git-lfs"
_PANDAS_INDEX = "__index_level_0__"


def read_parquet(path: PathLike, joint_names: Collection[str]) -> list[NumericTable]:
    """A column of lists is one a joint, and a struct's fields have dotted names. Rows may name joints."""
    arrow = import_extra("pyarrow", "parquet", "Reading Parquet")
    with _opened(path) as reader:
        groups = map(reader.metadata.row_group, range(reader.num_row_groups))
        check_size(path, sum(group.total_byte_size for group in groups))
        table = reader.read()
        while any(arrow.types.is_struct(field.type) for field in table.schema):
            table = table.flatten()
        if layout := Layout.of(table.column_names, list(_rows(table.slice(0, 300))), joint_names):
            return layout.tables(str(path), enumerate(_rows(table), 1))
        arrays, unread = {}, {}
        for name, column in zip(table.column_names, table.columns, strict=True):
            if (values := _numbers(arrow, column.combine_chunks())) is None:
                unread[name] = f"a column of {column.type}"
            elif unit := getattr(column.type, "unit", None):
                is_clock = name == _PANDAS_INDEX and not set(TIME_NAMES) & set(table.column_names)
                arrays[f"{'time' if is_clock else name} [s]"] = values / _PER_SECOND[unit]
            else:
                arrays[name] = values
    return [tabulate(str(path), arrays, unread)]


def read_columns(path: PathLike, names: Sequence[str]) -> list[Array]:
    """These columns alone, so that pictures beside them cost nothing. A column of lists has two axes."""
    arrow = import_extra("pyarrow", "parquet", "Reading Parquet")
    with _opened(path) as reader:
        if missing := [name for name in names if name not in reader.schema_arrow.names]:
            raise InputError(f"{path} has no column {listed(missing)}.")
        table = reader.read(columns=list(names))
        columns = [_numbers(arrow, table[name].combine_chunks()) for name in names]
    if unread := [name for name, x in zip(names, columns, strict=True) if x is None]:
        raise InputError(f"{path}: {listed(unread)} holds no numbers.")
    return [x for x in columns if x is not None]


@contextlib.contextmanager
def _opened(path: PathLike) -> Iterator[Any]:
    arrow = import_extra("pyarrow", "parquet", "Reading Parquet")
    from pyarrow import parquet

    try:
        with open(path, "rb") as file:  # given a name, Arrow would take it for a URL if it looked like one
            if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                raise InputError(f"{path} is only a Git LFS pointer. Fetch its contents with git lfs pull.")
            reader = parquet.ParquetFile(file)
            check_shape(path, reader.metadata.num_rows, reader.metadata.num_columns)
            yield reader
    except (OSError, arrow.ArrowException) as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise InputError(f"Cannot read {path} as Parquet: {cause}.") from None


def _rows(table: Any) -> Iterator[list[str]]:
    for batch in table.to_batches(10_000):
        for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            yield ["" if cell is None else str(cell) for cell in row]


def _numbers(arrow: Any, column: Any) -> Array | None:
    """NaN where there is no value, or where a list is not of the usual length."""
    kind, types = column.type, arrow.types
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        flat, lengths = _numbers(arrow, column.flatten()), column.value_lengths().fill_null(0).to_numpy()
        if flat is None or flat.ndim > 1 or not lengths.any():
            return None
        width = np.bincount(lengths[lengths > 0]).argmax()
        values = np.full((len(column), width), np.nan)
        values[lengths == width] = flat[np.repeat(lengths == width, lengths)].reshape(-1, width)
        return values
    if types.is_timestamp(kind) or types.is_duration(kind) or types.is_time64(kind):
        column = column.cast(arrow.int64())
    elif not (types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind)):
        return None
    return column.cast(arrow.float64(), safe=False).to_numpy(zero_copy_only=False)
