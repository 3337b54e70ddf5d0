"""The floor, boxes and a cell's walls, each as boxes in the world: their sizes, and their poses."""

import itertools

import numpy as np
from numpy.typing import ArrayLike

from armwright.spatial import Transform
from armwright.values import Array

Boxes = tuple[Array, Array]

FLOOR = "the mounting plane"  # its name in a pair


def floor(base: Transform, height: float, reach: float) -> Boxes:
    """A cube whose top is at `height` in the base's frame. Its side is a power of 2, which float32 holds."""
    side, pose = 2.0 ** np.ceil(np.log2(4 * (reach + abs(height)) + 1)), np.eye(4)
    pose[2, 3] = height - side / 2
    return np.full((1, 3), side), (base.matrix() @ pose)[None]


def between(corners: ArrayLike) -> Boxes:
    """From the lowest and the highest corner of each."""
    low, high = np.reshape(corners, (-1, 2, 3)).swapaxes(0, 1)
    poses = np.tile(np.eye(4), (len(low), 1, 1))
    poses[:, :3, 3] = 0.5 * (low + high)
    return high - low, poses


def walls(corners: ArrayLike, base: Transform, reach: float) -> Boxes:
    """Six blocks round a space, each so thick that the arm cannot reach through it."""
    inside, beyond = np.reshape(corners, (2, 3)), 2 * (reach + 1)
    outside = (
        np.minimum(inside[0], base.translation) - beyond,
        np.maximum(inside[1], base.translation) + beyond,
    )
    blocks = np.tile(outside, (6, 1, 1))
    for block, (side, axis) in zip(blocks, itertools.product(range(2), range(3)), strict=True):
        block[1 - side, axis] = inside[side, axis]
    return between(blocks)
