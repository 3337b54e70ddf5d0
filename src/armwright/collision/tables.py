"""What compiled code is given of a robot and a scene. It depends only on how the joints are connected."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from armwright.collision import hulls, nodes
from armwright.collision.placing import JOINT_WIDTH
from armwright.trace import Argument, Scalar, row
from armwright.values import Array


class Tables(NamedTuple):
    """All are float32. World coordinates are from the robot's shoulder, which keeps their digits."""

    joints: Any  # see `placing`
    pairs: Any  # see `PairRow`
    nodes: Any  # of the robot and of all that is fixed with it
    corners: Any  # of hulls
    cells: Any  # see `grids`
    scene: Any  # more nodes; the first is a group of all

    @staticmethod
    def arguments(dof: int, *numbers: str) -> list[Argument]:
        """After those of some plain numbers."""
        widths = JOINT_WIDTH, PairRow.width(dof), nodes.WIDTH, hulls.WIDTH, 1, nodes.WIDTH
        return [
            *(Argument(name, ()) for name in numbers),
            *map(Argument.float32_table, Tables._fields, widths),
        ]


class PairRow(NamedTuple):
    """Two trees to compare."""

    a: Scalar  # its root's row
    b: Scalar
    a_body: Scalar  # 0 is the world, and the model's bodies follow
    b_body: Scalar
    in_scene: Scalar  # 1 if B is in the scene's table
    keeps_margin: Scalar  # 1 or 0
    grid: Scalar  # the first of its cells, or 0
    first_joint: Scalar  # of the grid
    second_joint: Scalar
    # Seen from B, a point of A moves at most lever·|Δq|, and leaves its tangent by at most (bend·|Δq|)² / 2.
    lever: Array
    bend: Array

    @staticmethod
    def width(dof: int) -> int:
        return len(PairRow._fields) - 2 + 2 * dof

    @staticmethod
    def at(table: Any, index: Scalar) -> PairRow:
        numbers = np.asarray(row(table, index))
        return PairRow(*numbers[: PairRow.width(0)], *numbers[PairRow.width(0) :].reshape(2, -1))
