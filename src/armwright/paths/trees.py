"""RRT-Connect: a tree from the start and one from the goals grow toward samples, and then toward each other.

It knows nothing of robots. `is_free(a, b)` says whether the straight edge between two points is, and
`escape(point, draw)` proposes a step out of a tight place. Where only a thin part of the space is allowed,
`project(point)` gives a point of it nearby.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from armwright.trace import (
    Scalar,
    clip,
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
from armwright.trace.functions import remainder
from armwright.values import Array

IsFree = Callable[[Array, Array], Scalar]

MOST_NODES = 20_000  # of each tree
ESCAPE_DRAWS = 9
# As shares of the diagonal of the box that is sampled:
_STEP = 0.08  # toward a sample
_STRIDE = 0.14  # toward the other tree
_DOMAIN = 0.3  # a node that was blocked ignores samples beyond this
_BALANCE = 3.0  # a tree that is hemmed in stays small, so one that is this much smaller gets every turn
_FOCUS = 0.85  # the first samples are drawn this share of the way to the straight line
_FADING = 60.0  # and after so many, half as far
_ESCAPE_STEPS, _ESCAPE_TRIES = 3.0, 6.0  # in a row; and from one node, before another is taken
_FROM_LEAD = 0.4  # of the samples are tried from where the last escape ended, and not from the nearest node
_NOWHERE = 1e9


def distance(a: Array, b: Array) -> Scalar:
    return sqrt((a - b) @ (a - b))


def even_sample(number: Scalar, size: int) -> Array:
    """That point of a sequence which fills the unit cube evenly: the fractions of multiples of √prime."""
    primes = [n for n in range(2, 20 * size + 2) if all(n % k for k in range(2, int(n**0.5) + 1))][:size]
    multiples = np.sqrt(primes) % 1 * number
    return multiples - rint(multiples) + 0.5


class Trees:
    """Tree 0 is the start's and tree 1 the goals'. Node i of tree t is known by the number 2 i + t.

    `box` is the lowest and the highest corner of the space. No step is meant to exceed `longest`.
    """

    def __init__(
        self, is_free: IsFree, escape: Callable[[Array, Array], Array], start: Array, goals: Any, box: Array,
        project: Callable[[Array], Array] | None = None, longest: Scalar = _NOWHERE,
    ) -> None:  # fmt: skip
        self._is_free, self._escape, self._start, self._goals, self._box = is_free, escape, start, goals, box
        self._diagonal, self._project = distance(*box), project or (lambda point: point)
        self._step, self._stride = (minimum(share * self._diagonal, longest) for share in (_STEP, _STRIDE))
        self._points = local_table(2 * MOST_NODES, len(start), cleared=False)
        self._parents, self._domains = (local_table(2 * MOST_NODES, cleared=False) for _ in range(2))
        self._sizes, self._leads, self._failures = (local_table(2) for _ in range(3))
        set_row(self._leads, 1, 1.0)
        self._add(0.0, start, -1.0)
        scan(lambda _, i: (self._add(1.0, row(goals, i), -1.0), None, False), 0.0, length(goals))

    def connect(self, first: Scalar, samples: Scalar, path: Any) -> tuple[Scalar, Scalar]:
        """Draw the `samples` after the `first`. Writes a path to the table `path`.

        Returns its number of rows, which is 0 if the trees did not meet, and which goal it ends at.
        """

        def turn(carry: tuple[Scalar, Array, Scalar], number: Scalar) -> Any:
            tree, ends, met = carry
            own, other = row(self._sizes, tree), row(self._sizes, 1.0 - tree)
            tree = where(_BALANCE * own <= other, tree, 1.0 - tree)
            new = self._grow(tree, even_sample(first + number, len(self._start) + 2 + ESCAPE_DRAWS), number)

            def reach(_: object) -> tuple[Array, Scalar]:
                last, met = self._reach(1.0 - tree, row(self._points, new))
                return where(tree, np.array([last, new]), np.array([new, last])), met

            ends, met = when(new >= 0.0, reach, (ends, met), hoist=False)
            return (tree, ends, met), None, met | (maximum(own, other) > MOST_NODES - 100)

        _, ends, met = scan(turn, (0.0, np.zeros(2), False), samples)[0]
        middle = self._write_branch(ends[0], path, 0.0, 0.0)[1]  # only to count its edges
        self._write_branch(ends[0], path, middle, -1.0)
        root, edges = self._write_branch(ends[1], path, middle, 1.0)
        return met * (middle + edges + 1.0), 0.5 * (root - 1.0)

    def _grow(self, tree: Scalar, draw: Array, number: Scalar) -> Scalar:
        """Toward a sample or, if that is blocked, by escaping. Returns the newest node, or -1."""
        (along, odds, *shares), (low, high) = draw[:-ESCAPE_DRAWS], self._box
        on_line = (
            self._start + (row(self._goals, remainder(number, length(self._goals))) - self._start) * along
        )
        sample = low + (high - low) * np.array(shares)
        sample = sample + (on_line - sample) * (_FOCUS * _FADING / (_FADING + number))
        node = when(
            odds >= _FROM_LEAD, lambda _: self._nearest(tree, sample)[0], row(self._leads, tree), hoist=False
        )
        here, domain = row(self._points, node), row(self._domains, node)
        far = distance(here, sample)
        there = here + (sample - here) * (self._step / maximum(far, self._step))
        new = when(far < domain, lambda _: self._extend(tree, node, self._project(there)), node, hoist=False)

        def blocked(_: Scalar) -> Scalar:
            set_row(self._domains, node, _DOMAIN * self._diagonal)
            return self._back_out(tree, node, draw[-ESCAPE_DRAWS:])

        return when(new == node, blocked, new, hoist=False)

    def _back_out(self, tree: Scalar, other: Scalar, draw: Array) -> Scalar:
        """From where the last escape ended, or from the `other` node if that leads nowhere."""

        def step(node: Scalar, _: Scalar) -> Any:
            here = row(self._points, node)
            new = self._extend(tree, node, self._project(clip(here + self._escape(here, draw), *self._box)))
            return new, None, new == node

        stuck = row(self._failures, tree) >= _ESCAPE_TRIES
        lead = where(stuck, other, row(self._leads, tree))
        last = scan(step, lead, _ESCAPE_STEPS)[0]
        set_row(self._leads, tree, last)
        set_row(self._failures, tree, where(stuck | (last != lead), 0.0, row(self._failures, tree) + 1.0))
        return where(last == lead, -1.0, last)

    def _reach(self, tree: Scalar, point: Array) -> tuple[Scalar, Scalar]:
        """Grow toward a point for as long as the way is free. Returns the last node, and if it got there."""
        node, far = self._nearest(tree, point)
        strides = rint(far / self._stride + 0.501)

        def stride(carry: tuple[Scalar, Scalar], done: Scalar) -> Any:
            node, left = carry[0], strides - done
            here = row(self._points, node)
            there = self._project(here + (point - here) * (1.0 / left))
            new = self._extend(tree, node, where(left > 1.0, there, point))
            return (new, new != node), None, new == node

        return scan(stride, (node, False), strides)[0]

    def _extend(self, tree: Scalar, node: Scalar, point: Array) -> Scalar:
        """The new node, or `node` itself if the way is blocked."""
        free = self._is_free(row(self._points, node), point)
        return when(free, lambda _: self._add(tree, point, node), node, hoist=False)

    def _add(self, tree: Scalar, point: Array, parent: Scalar) -> Scalar:
        node = 2.0 * row(self._sizes, tree) + tree
        set_row(self._sizes, tree, row(self._sizes, tree) + 1.0)
        for table, value in (self._points, point), (self._parents, parent), (self._domains, _NOWHERE):
            set_row(table, node, value)
        return node

    def _nearest(self, tree: Scalar, point: Array) -> tuple[Scalar, Scalar]:
        def nearer(best: tuple[Scalar, Scalar], i: Scalar) -> Any:
            gap = row(self._points, 2.0 * i + tree) - point
            return (where(gap @ gap < best[1], i, best[0]), minimum(best[1], gap @ gap)), None, False

        i, square = scan(nearer, (0.0, np.inf), row(self._sizes, tree))[0]
        return 2.0 * i + tree, sqrt(square)

    def _write_branch(self, node: Scalar, path: Any, first_row: Scalar, way: float) -> tuple[Scalar, Scalar]:
        """From a node to its root, at rows that go by `way`. Returns the root, and the number of edges."""

        def inward(carry: tuple[Scalar, Scalar], edges: Scalar) -> Any:
            parent = row(self._parents, carry[0])
            set_row(path, first_row + way * edges, row(self._points, carry[0]))
            return (where(parent < 0.0, carry[0], parent), edges), None, parent < 0.0

        return scan(inward, (node, 0.0), MOST_NODES)[0]
