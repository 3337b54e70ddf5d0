"""What a picture shows of a clearance."""

from collections.abc import Mapping

import numpy as np

from armwright.collision.clearance import Clearance
from armwright.scene.obstacles import Box, Obstacle
from armwright.scene.shapes import THINNEST


def obstacles_of(clearance: Clearance) -> list[Obstacle]:
    """Its scene, its boxes and its cell."""
    corners = np.reshape([*clearance.box, *clearance.cell], (-1, 2, 3))
    boxes = [Box(np.maximum(high - low, THINNEST), (low + high) / 2) for low, high in corners]
    return [*(clearance.scene or ()), *boxes]


def kind_to_mark(gaps: Mapping[str, float]) -> str | None:
    """That of an overlap, or else of the nearest obstacle: an arm is always near itself and its floor."""
    ranks = {kind: (gap > 0, gap > 0 and kind in ("links", "floor"), gap) for kind, gap in gaps.items()}
    return min(ranks, key=ranks.__getitem__, default=None)
