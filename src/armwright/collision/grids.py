"""Pairs that are always near and have only two turning joints between them, proved free once for all.

A grid covers a whole turn of both joints. A cell holds how far both may turn from anywhere in it, in rad, and
stay proved free; or -1 if it is not proved itself.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from armwright.trace import Scalar, clip, maximum, rint, row
from armwright.values import Array

_CELLS = 128  # to a turn
_RUN = 4  # cells, along the first joint, that are proved together
_WIDEST = 24  # cells
_CELL = 2 * np.pi / _CELLS


def proved_grid(prove: Callable[[Array, Array], Array], dof: int, first: int, second: int) -> Array:
    """`prove(edges, slack)` proves edges (n, 2, dof), and all within `slack` of them in each joint."""
    edges = np.zeros((_CELLS // _RUN, _CELLS, 2, dof))
    starts = np.arange(0, _CELLS, _RUN)[:, None, None] + np.array([-0.01, _RUN + 0.01])
    edges[..., first] = starts * _CELL - np.pi
    edges[..., second] = (np.arange(_CELLS)[:, None] + 0.5) * _CELL - np.pi
    proved = prove(edges.reshape(-1, 2, dof), 0.51 * _CELL * np.eye(dof)[second])
    proved, cells = proved.reshape(-1, _CELLS).repeat(_RUN, axis=0), np.zeros((_CELLS, _CELLS))
    for _ in range(_WIDEST):
        cells += proved
        for axis in range(2):
            proved = proved & np.roll(proved, 1, axis) & np.roll(proved, -1, axis)
    return np.where(cells, (cells - 0.995) * _CELL, -1.0).reshape(-1, 1)


def is_proved(grids: Any, start: Scalar, angles: list[Scalar], extents: list[Scalar]) -> Scalar:
    """For all positions within `extents` of the two `angles`, by the grid that begins at row `start`."""
    turns = np.array(angles) / (2 * np.pi)
    first, second = clip(rint((turns - rint(turns) + 0.5) * _CELLS - 0.5), 0.0, _CELLS - 1.0)
    return maximum(*extents) < row(grids, start + first * _CELLS + second)[0]
