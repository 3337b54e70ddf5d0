"""NumPy's .npz archives, as tables."""

import collections
import zipfile

import numpy as np

from armwright.errors import InputError
from armwright.files import PathLike
from armwright.tables.table import MOST_BYTES, MOST_COLUMNS, NumericTable, table_of

_SINGULAR = {"velocities": "velocity"} | {
    f"{word}s": word for word in ("time", "timestamp", "position", "angle", "torque", "effort", "current")
}


def read_npz(path: PathLike) -> NumericTable:
    """An array `x` of samples is the column x, and one of samples × joints the columns x1, x2 and so on.

    If the archive has `joint_names`, they take the numbers' place. Arrays of another length are left out.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MOST_BYTES:
                raise InputError(f"{path} holds more than the limit of {MOST_BYTES / 1e9:g} GB.")
            arrays = {}
            for entry in archive.namelist():
                with archive.open(entry) as file:
                    try:
                        arrays[entry.removesuffix(".npy")] = np.lib.format.read_array(file)
                    except ValueError:  # pickled objects, which are never loaded
                        continue
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None

    joints = np.ravel(arrays.pop("joint_names", [])).astype(str).tolist()
    numeric = {name: x for name, x in arrays.items() if x.dtype.kind in "fiu" and x.ndim in (1, 2) and x.size}
    if not numeric:
        raise InputError(f"{path} has no array of numbers.")
    sizes = collections.Counter[int]()
    for x in numeric.values():
        sizes[max(x.shape)] += x.size
    length = max(sizes, key=lambda count: sizes[count])
    names, columns = [], []
    for name, x in numeric.items():
        if length in x.shape:
            name, x = _SINGULAR.get(name.casefold(), name), x if len(x) == length else x.T
            labels = joints if x.shape[1:] == (len(joints),) else range(1, x.size // length + 1)
            names += [name] if x.ndim == 1 else [f"{name}_{label}" for label in labels]
            columns.append(x)
    if len(names) > MOST_COLUMNS:
        raise InputError(f"{path} has {len(names):,} columns; the limit is {MOST_COLUMNS:,}.")
    return table_of(str(path), names, np.column_stack(columns).astype(float, copy=False))
