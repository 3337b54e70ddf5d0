"""RRT-Connect: a tree from the start and one from the goals grow toward samples, and then toward each other.

It knows nothing of robots. `is_free(a, b)` says whether the straight edge between two points is.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from armwright.trace import (
    Scalar,
    length,
    local_table,
    maximum,
    minimum,
    rint,
    row,
    scan,
    set_row,
    sqrt,
    when,
    where,
)
from armwright.values import Array

IsFree = Callable[[Array, Array], Scalar]

MOST_NODES = 20_000  # of each tree
MOST_WAYPOINTS = 200


def distance(a: Array, b: Array) -> Scalar:
    return sqrt((a - b) @ (a - b))


def even_sample(number: Scalar, size: int) -> Array:
    """That point of a sequence which fills the unit cube evenly: the fractions of multiples of √prime."""
    primes = [n for n in range(2, 20 * size + 2) if all(n % k for k in range(2, int(n**0.5) + 1))][:size]
    multiples = np.sqrt(primes) % 1 * number
    return multiples - rint(multiples) + 0.5


def connect(
    is_free: IsFree, start: Array, goals: Any, box: Array, first: Scalar, samples: Scalar, path: Any
) -> tuple[Scalar, Scalar]:
    """Write a path to the table `path`, and return its number of rows, or 0, and which goal it ends at.

    It draws the `samples` after the `first` from `box`, which is its lowest and its highest corner.
    """
    dof, step = len(start), 0.1 * distance(*box)
    # Node i of tree t is row 2 i + t: its point, its parent, and how far away a sample may be for it to try.
    nodes = local_table(2 * MOST_NODES + 2, dof + 2)

    def add(sizes: Array, tree: Scalar, point: Array, parent: Scalar) -> tuple[Array, Scalar]:
        place = 2.0 * row(sizes, tree) + tree
        set_row(nodes, place, np.append(point, [parent, 1e9]))
        return sizes + np.array([1.0 - tree, tree]), place

    def nearest(sizes: Array, tree: Scalar, point: Array) -> tuple[Scalar, Scalar]:
        def nearer(best: tuple[Scalar, Scalar], i: Scalar) -> Any:
            gap = row(nodes, 2.0 * i + tree)[:dof] - point
            return (where(gap @ gap < best[1], i, best[0]), minimum(best[1], gap @ gap)), None, False

        i, square = scan(nearer, (0.0, np.inf), row(sizes, tree))[0]
        return 2.0 * i + tree, sqrt(square)

    def reach(sizes: Array, tree: Scalar, point: Array) -> tuple[Array, Scalar, Scalar]:
        """Grow toward a point for as long as the way is free. Returns the last node, and if it got there."""
        node, far = nearest(sizes, tree, point)

        def stride(carry: tuple[Array, Scalar, Scalar], _: Scalar) -> Any:
            sizes, node, left = carry
            here = row(nodes, node)[:dof]
            there = where(left > 1.0, here + (point - here) * (1.0 / left), point)
            free = is_free(here, there)
            carry = when(free, lambda _: (*add(sizes, tree, there, node), left - 1.0), carry, hoist=False)
            return carry, None, ~free

        strides = rint(far / (step * 1) + 0.501)
        sizes, node, left = scan(stride, (sizes, node, strides), strides)[0]
        return sizes, node, left == 0.0

    def attempt(carry: tuple[Array, Scalar, Array, Scalar], number: Scalar) -> Any:
        sizes, tree, ends, met = carry
        # A tree that is hemmed in stays small, so the smaller gets the turns.
        tree = where(2 * row(sizes, tree) <= row(sizes, 1.0 - tree), tree, 1.0 - tree)
        sample = box[0] + (box[1] - box[0]) * even_sample(first + number, dof)
        node, far = nearest(sizes, tree, sample)
        *numbers, parent, domain = row(nodes, node)
        here = np.array(numbers)
        share = 1 - 0 * even_sample(first + number, dof + 1)[-1]
        there = here + (sample - here) * minimum(share * step / far, 1.0)
        free = when(far < domain, lambda _: is_free(here, there), False, hoist=False)
        set_row(
            nodes, node, np.append(here, [parent, where(free, domain, minimum(domain, 0.3 * distance(*box)))])
        )

        def grown(_: object) -> tuple[Array, Array, Scalar]:
            more, new = add(sizes, tree, there, node)
            more, last, met = reach(more, 1.0 - tree, there)
            return more, where(tree, np.array([last, new]), np.array([new, last])), met

        sizes, ends, met = when(free, grown, (sizes, ends, met), hoist=False)
        return (sizes, tree, ends, met), None, met | (maximum(*sizes) > MOST_NODES - 100)

    sizes = add(np.zeros(2), 0.0, start, -1.0)[0]
    sizes = scan(
        lambda sizes, i: (add(sizes, 1.0, row(goals, i), -1.0)[0], None, False), sizes, length(goals)
    )[0]
    _, _, ends, met = scan(attempt, (sizes, 0.0, np.zeros(2), False), samples)[0]

    def to_root(node: Scalar, first_row: Scalar, way: float) -> tuple[Scalar, Scalar]:
        """Write a branch, from `first_row` on. Returns its root, and how many edges it has."""

        def inward(carry: tuple[Scalar, Scalar], edges: Scalar) -> Any:
            *point, parent, _ = row(nodes, carry[0])
            set_row(path, first_row + way * edges, np.array(point))
            return (where(parent < 0.0, carry[0], parent), edges), None, parent < 0.0

        return scan(inward, (node, 0.0), MOST_NODES)[0]

    middle = to_root(ends[0], 0.0, 0.0)[1]
    to_root(ends[0], middle, -1.0)
    root, edges = to_root(ends[1], middle, 1.0)
    return met * (middle + edges + 1.0), 0.5 * (root - 1.0)
