"""MATLAB's .mat files, as tables: up to version 7 through SciPy, and 7.3, which is HDF5, through h5py."""

import math
import os
import warnings
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from armwright.errors import ArmwrightError, InputError, import_extra
from armwright.files import PathLike
from armwright.tables.arrays import tabulate
from armwright.tables.table import NumericTable
from armwright.tables.text import check_size
from armwright.values import Array

_OBJECT = "a table, timeseries or string, which only MATLAB can read; save plain arrays or cells"
_SIMULINK = ".signals.values"  # of a "Structure With Time"


def read_matlab(path: PathLike, wanted: Collection[str] = ()) -> NumericTable:
    from scipy.io import matlab

    try:
        check_size(path, os.path.getsize(path))
        with open(path, "rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore", matlab.MatReadWarning)  # all objects have the same name
            is_hdf5 = matlab.matfile_version(file)[0] == 2
            variables = _read_hdf5(path) if is_hdf5 else matlab.loadmat(file, simplify_cells=True)
        found = dict(pair for name, x in variables.items() if name[:2] != "__" for pair in _flat(name, x))
    except ArmwrightError:
        raise
    except Exception as error:  # SciPy raises whatever a damaged file leads it to
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path} as a MATLAB file of version 4 to 7.3: {cause}.") from None
    if "tout" in found and not {"t", "time"} & set(found):  # Simulink's name for the times
        found["time"] = found.pop("tout")
    unread = {name: _OBJECT for name, x in found.items() if x is None}
    return tabulate(str(path), {name: x for name, x in found.items() if x is not None}, unread, wanted)


def _flat(name: str, value: Any) -> Iterator[tuple[str, Array | None]]:
    """Each array with its dotted name, or None for an object. An array of structs has a sample in each."""
    if isinstance(value, list) and value and all(isinstance(x, dict) for x in value):
        value = {field: [x.get(field) for x in value] for field in value[0]}
    if isinstance(value, dict):
        for field, inner in value.items():
            yield from _flat(f"{name}.{field}", inner)
    elif value is None:
        yield name, None
    elif type(value).__name__ == "MatlabOpaque":  # SciPy may leave a variable's name inside it
        yield value["s0"][0].decode("ascii") if name == "None" else name, None
    elif isinstance(value, list) or (np.ndim(value) and value.dtype.kind == "O"):  # cells
        are_plain = all(isinstance(x, np.ndarray | str | float | int) for x in value)
        if are_plain and len({np.shape(x) for x in value}) == 1:
            yield name, np.array(list(value))
    else:
        yield name.removesuffix(_SIMULINK), np.asarray(value)


def _read_hdf5(path: PathLike) -> dict[str, Any]:
    """As SciPy gives older files: a struct is a dict, a cell array a list, and a row of characters text."""
    h5py, size = import_extra("h5py", "matlab", "Reading a MATLAB 7.3 file"), 0

    def value(node: Any) -> Any:
        nonlocal size
        if "MATLAB_object_decode" in node.attrs:
            return None
        if isinstance(node, h5py.Group):  # MATLAB writes no links, and #refs# holds the cells' contents
            own = (x for x in node if x[0] != "#" and isinstance(node.get(x, getlink=True), h5py.HardLink))
            return {} if "MATLAB_sparse" in node.attrs else {name: value(node[name]) for name in own}
        if node.attrs.get("MATLAB_empty") or node.external or node.is_virtual:
            return np.zeros(0)
        check_size(path, size := size + math.prod(node.shape) * node.dtype.itemsize)
        array = np.asarray(node[()]).T  # MATLAB's first index runs fastest
        if h5py.check_ref_dtype(node.dtype):
            return [value(node.file[reference]) for reference in array.ravel()]
        if node.attrs.get("MATLAB_class") == b"char" and array.ndim == 2:
            return np.array(["".join(map(chr, row)) for row in array.tolist()]).squeeze()
        return array.squeeze()

    with h5py.File(path, "r") as file:
        return value(file)
