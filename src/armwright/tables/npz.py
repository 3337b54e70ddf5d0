"""NumPy's .npz archives, as tables."""

import zipfile
import zlib
from collections.abc import Collection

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
