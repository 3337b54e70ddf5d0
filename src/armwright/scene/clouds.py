"""Files of points: PCL's PCD, PLY with no faces, NumPy's .npy, and tables."""

import io
import re
from pathlib import Path

import numpy as np

from armwright.errors import InputError, listed
from armwright.files import decode
from armwright.formats.assets import MOST_BYTES, read_bytes
from armwright.tables.columns import Columns
from armwright.tables.table import read_table
from armwright.values import Array

CLOUD_SUFFIXES = (".pcd", ".npy", ".xyz", ".csv", ".tsv", ".txt")
_SPACINGS = 0.002, 0.05  # m, the least and the most that is taken for a cloud's own
_SAMPLED = 1000  # points whose neighbours are looked for
_PCD_DATA = re.compile(rb"^[ \t]*DATA[ \t]+(\w+)[ \t\r]*\n", re.MULTILINE | re.IGNORECASE)
_PLY_POINTS = re.compile(rb"^element\s+vertex\s+(\d+)", re.MULTILINE)
_PLY_FACES = re.compile(rb"^element\s+face\s+0*[1-9]", re.MULTILINE)


def read_cloud(path: str) -> Array | None:
    """Rows of x, y and z, less those that a depth camera marks as unseen. None for a PLY file of a mesh."""
    suffix = Path(path).suffix.lower()
    if suffix not in _READERS:
        return _table(path)
    data = read_bytes(path)
    if suffix == ".ply" and _PLY_FACES.search(data.partition(b"end_header")[0]):
        return None
    try:
        xyz = _READERS[suffix](data, path).astype(float)
    except InputError:
        raise
    except Exception as error:  # each parser fails in its own ways
        raise InputError(f"{path} is damaged or cut off, or is not a {suffix} file: {error}") from None
    if not len(xyz := xyz[np.isfinite(xyz).all(axis=1)]):
        raise InputError(f"{path} holds no points.")
    return xyz


def spacing(xyz: Array) -> float:
    """The distance within which nine points in ten have a neighbour."""
    from scipy.spatial import KDTree

    tree = KDTree(xyz, balanced_tree=False, compact_nodes=False)
    gaps = tree.query(xyz[:: len(xyz) // _SAMPLED + 1], k=8)[0]
    nearest = np.where(gaps > 0, gaps, np.inf).min(axis=1)  # a point may be repeated
    return float(np.quantile(np.clip(nearest, *_SPACINGS), 0.9))


def _table(path: str) -> Array:
    """With no header, x, y and z come first, and an intensity or a colour may follow."""
    table = read_table(path)
    if not table.names and table.values.shape[1] >= 3:
        return table.numbers(range(3))
    columns = Columns(table)
    found = [column for name in "xyz" if (column := columns.named(name, unit="m")) is not None]
    if len(found) < 3:
        raise InputError(f"{path} needs the columns x, y and z, and has {listed(table.names) or 'fewer'}.")
    return np.column_stack(found)


def _npy(data: bytes, path: str) -> Array:
    array = np.load(io.BytesIO(data), allow_pickle=False)
    if array.shape[-1:] != (3,) or array.dtype.kind not in "fiu":
        raise InputError(f"{path} must hold rows of x, y and z, not {array.dtype} of shape {array.shape}.")
    return array.reshape(-1, 3)


def _ply(data: bytes, _: str) -> Array:
    from trimesh.exchange.ply import load_ply

    xyz = np.reshape(load_ply(io.BytesIO(data)).get("vertices", []), (-1, 3))
    if (stated := _PLY_POINTS.search(data)) and int(stated[1]) != len(xyz):
        raise ValueError(f"it should have {int(stated[1]):,} points")
    return xyz


def _pcd(data: bytes, path: str) -> Array:
    if (start := _PCD_DATA.search(data)) is None:
        raise ValueError("it has no DATA line")
    lines = (line.lower().split() for line in decode(data[: start.start()], path).splitlines())
    header = {words[0]: words[1:] for words in lines if words}
    if missing := [key.upper() for key in ("fields", "size", "type", "points") if key not in header]:
        raise ValueError(f"it has no {missing[0]} line")
    names, points, body = header["fields"], int(header["points"][0]), data[start.end() :]
    if not {"x", "y", "z"} <= set(names):
        raise InputError(f"{path} needs the fields x, y and z, and has {listed(names)}.")
    counts = [int(count) for count in header.get("count", ["1"] * len(names))]
    types = [f"<{kind}{size}" for kind, size in zip(header["type"], header["size"], strict=True)]
    wanted = [names.index(name) for name in "xyz"]
    if (form := start[1].lower()) == b"ascii":
        table = np.loadtxt(io.BytesIO(body), ndmin=2) if body.strip() else np.empty((0, sum(counts)))
        if table.shape != (points, sum(counts)):
            raise ValueError(f"it should have {points:,} rows of {sum(counts)} numbers")
        return table[:, [sum(counts[:i]) for i in wanted]]
    fields = [(f"f{i}", kind, (count,)) for i, (kind, count) in enumerate(zip(types, counts, strict=True))]
    if form == b"binary":
        rows = np.frombuffer(body, np.dtype(fields), points)
    elif form == b"binary_compressed":  # two sizes, then field after field
        packed, whole = np.frombuffer(body, "<u4", 2).tolist()
        if whole > MOST_BYTES:
            raise InputError(f"{path} unpacks to more than the limit of {MOST_BYTES >> 20} MiB.")
        by_field = np.dtype([(name, kind, (points, *count)) for name, kind, count in fields])
        rows = np.frombuffer(_unpacked(body[8 : 8 + packed], whole), by_field, 1)[0]
    else:
        raise ValueError("its DATA must be ascii, binary or binary_compressed")
    return np.column_stack([rows[f"f{i}"][:, 0] for i in wanted])


def _unpacked(data: bytes, size: int) -> bytearray:
    """LZF: runs of plain bytes, and copies of earlier ones, which may overlap themselves."""
    out, i = bytearray(), 0
    while i < len(data) and len(out) < size:
        length, low = data[i] >> 5, data[i] & 31
        if not length:
            out += data[i + 1 : i + low + 2]
            i += low + 2
            continue
        if length == 7:
            i += 1
            length += data[i]
        back, length, i = (low << 8) + data[i + 1] + 1, length + 2, i + 2
        if (start := len(out) - back) < 0:
            raise ValueError("its compressed data are broken")
        out += (out[start : start + length] * (length // back + 1))[:length]
    return out


_READERS = {".pcd": _pcd, ".ply": _ply, ".npy": _npy}
