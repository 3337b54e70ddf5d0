"""NumPy's .npz archives and .npy arrays, as tables."""

import zipfile
import zlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from armwright.errors import InputError
from armwright.files import PathLike
from armwright.tables.arrays import tabulate
from armwright.tables.table import NumericTable
from armwright.tables.text import check_size


def read_npz(path: PathLike, wanted: Collection[str] = ()) -> NumericTable:
    arrays, unread = {}, {}
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(entry.file_size for entry in archive.infolist()))
            for entry in archive.namelist():
                with archive.open(entry) as file:
                    try:
                        arrays[entry.removesuffix(".npy")] = np.lib.format.read_array(file)
                    except ValueError:
                        unread[entry.removesuffix(".npy")] = "pickled, and never loaded; save a plain array"
    except (OSError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    return tabulate(str(path), arrays, unread, wanted)


def read_npy(path: PathLike) -> NumericTable:
    """It has no names, so it is a table with no header."""
    try:
        check_size(path, Path(path).stat().st_size)
        array = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise InputError(f"Cannot read {path} as an array of numbers: {cause}.") from None
    return replace(tabulate(str(path), {"array": array}, {}), names=())
