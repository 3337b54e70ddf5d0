"""Every solution of a loop of six joints, by continuation from another loop whose solutions are known.

A loop with complex links in general position has the most solutions that there can be. As its links change
into ours, each solution moves along a path, and each of ours is the end of one (Morgan and Sommese's
parameter homotopy). The other paths end at complex positions, or run off to infinity. This takes 10 to 30
times as long as elimination, but it is blind to special geometry, and takes joints that slide.

The links are ours plus e⁻ˢ times the difference. In s, a path that runs off is nearly straight.
Complex positions are kept as six real parts and then six imaginary parts.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from armwright.ik.chain import TURN
from armwright.ik.collection import APPROXIMATE, NEAR_MISS, ROOT, SINGULAR, USELESS, Seeds
from armwright.ik.lanes import Lanes
from armwright.ik.loop import Loop
from armwright.numerics.complex import Complex, joined, parts_of, solve
from armwright.spatial import Transform, cross, rotation_z
from armwright.trace import (
    Scalar,
    atan2,
    equal,
    exp,
    less,
    local_table,
    log,
    maximum,
    minimum,
    rint,
    row,
    scan,
    set_row,
    sqrt,
    where,
)
from armwright.values import Array

_SOLUTIONS = 16, 16, 8, 2  # of a general loop in which none to three joints slide
_BENDS = np.array([0.0, 1.0, -1.0, 2.0])  # of the way between the loops; each try takes another
_FIRST_STEP, _SHORTEST_STEP, _LONGEST_STEP, _MOST_STEPS = 0.05, 1e-4, 3.0, 1000
_LATE, _END = 5.0, 32.0  # in s
# Newton's step from a prediction is within the first; or within the second, and the next within the third.
_ON_PATH, _NEAR_PATH, _CORRECTED = 1e-3, 0.15, 4e-3
_FAR = 18.0  # rad of imaginary parts. Beyond it, rounding soon swamps numbers that grow as their exponential.
_REAL, _NEARLY_REAL = 1e-5, 0.02
# How a path ends. After a lost one, another way may do better.
_LOST, _AT_SINGULARITY, _SETTLED = -1.0, 0.0, 1.0


def follow_paths(loop: Loop, lanes: Lanes) -> Seeds:
    ours = _parameters(loop.links)
    homotopy = _Homotopy.towards(ours, _parameters(loop.example(0)), np.array(loop.slides))
    zeros = np.where(loop.slides, ours[:, 4], ours[:, 0])
    table, ends = loop.seed_table(), local_table(len(homotopy.starts), 12, cleared=False)

    def one_way(_: tuple[Scalar, Scalar], bend: Scalar) -> tuple[tuple[Scalar, Scalar], None, Scalar]:
        def keep(state: tuple[Scalar, ...], number: Scalar, end: Array) -> tuple[Scalar, ...]:
            x, (ending, quality) = end[:12], end[12:]

            def compare(worst: Scalar, i: Scalar) -> tuple[Scalar, None, bool]:
                """Two paths share a regular end only if one has jumped to the other."""
                shared = less(_distance(x, row(ends, i), homotopy.slides), _REAL) & equal(ending, _SETTLED)
                return where(shared, _LOST, worst), None, False

            worst = scan(compare, minimum(state[1], ending), number)[0]
            set_row(ends, number, x)
            parity = where(equal(quality, ROOT), -state[2], state[2])
            return loop.add_seeds(table, state[0], x[:6] - zeros, quality), worst, parity

        follow = functools.partial(homotopy.follow, bend=bend)
        rows, worst, parity = lanes.fold(len(homotopy.starts), follow, keep, (0.0, _SETTLED, 1.0))
        if not any(loop.slides):  # real solutions come in pairs, so an odd count lacks one
            worst = where(equal(worst, _SETTLED) & less(parity, 0.0), _LOST, worst)
        return (rows, worst), None, less(_LOST, worst)

    rows, worst = scan(one_way, (0.0, _LOST), _BENDS)[0]
    return Seeds(table, rows, equal(worst, _SETTLED), loop.mismatch)


class _Point(NamedTuple):
    s: Scalar
    cubic: Array  # x at s + h, by the powers of h
    pivot: Scalar


@dataclass(frozen=True)
class _Homotopy:
    ours: Array
    difference: Array  # of the known loop's parameters from ours
    starts: Array  # that loop's solutions
    slides: Array

    @classmethod
    def towards(cls, ours: Array, example: Array, slides: Array) -> "_Homotopy":
        """From the same arm at a complex pose, for short paths, unless that is too special to be general."""
        blur = np.vstack([np.zeros((5, 5)), [0.0, 0.3, 0.2, -0.3, 0.25]])
        known = joined([*example.flat, *blur.flat])
        if (starts := _solutions(known, slides)) is None:
            known, starts = _general_loop(tuple(slides))
        own = joined([*ours.flat, *np.zeros(30)])
        return cls(own.reshape(6, 5), (known - own).reshape(6, 5), starts, slides)

    def follow(self, number: Scalar, bend: Scalar) -> Array:
        """Where a path ends, how, and its quality as a seed. A step is corrected once or twice."""

        def step(
            state: tuple[_Point, Scalar, Array], _: Scalar
        ) -> tuple[tuple[_Point, Scalar, Array], None, Scalar]:
            last, stride, correction = state
            # Far out, every path stops at whole values of s, so that two which merged end alike.
            whole = where(less(self._remoteness(last), _FAR / 3), np.inf, rint(last.s + 0.500001))
            h = minimum(stride, whole - last.s)
            t, x = exp(-last.s - h), correction + np.array([1.0, h, h * h, h * h * h]) @ last.cubic
            links = self.ours + self.difference * Complex(t, bend * t * (1 - t))
            rates = self.difference * Complex(-t, -bend * t * (1 - 2 * t))
            dx, rate, pivot, _ = _newton(links, rates, joined(x), self.slides)

            room = minimum(
                20 * (sqrt(rate @ rate) + pivot), 1.0
            )  # paths to a double root close in on each other
            first, size = self._length(correction, x) / room, self._length(dx, x) / room
            fresh = equal(first, 0.0)
            good = less(size, where(fresh, _ON_PATH, minimum(_CORRECTED, 0.2 * first)))
            again = fresh & ~good & less(size, _NEAR_PATH)
            miss = where(fresh, size / _NEAR_PATH, maximum(first / _NEAR_PATH, sqrt(size / _CORRECTED)))
            growth = minimum(sqrt(sqrt(0.3 / (miss + 1e-12))), 2.0)  # the prediction's error goes as h⁴
            longer = minimum(growth * where(less(growth, 1.0), h, stride), _LONGEST_STEP)
            stride = where(equal(h, 0.0), _FIRST_STEP, where(good, longer, where(again, stride, 0.5 * h)))

            here = _Point(last.s + h, _hermite(last.cubic, x + dx, rate, h), pivot)
            last = _Point._make(where(good, new, old) for new, old in zip(here, last, strict=True))
            stop = less(_END, last.s) | self._has_run_off(last) | less(stride, _SHORTEST_STEP)
            return (last, stride, where(again, dx, 0.0)), None, stop

        start = _Point(0.0, np.vstack([row(self.starts, number), np.zeros((3, 12))]), 1.0)
        steps = where(less(number, len(self.starts)), _MOST_STEPS, 0.0)
        end = scan(step, (start, 0.0, np.zeros(12)), steps)[0][0]
        (x, rate, *_), run_off = end.cubic, self._has_run_off(end)
        regular = less(_END, end.s) & less(rate @ rate, _REAL**2) & less(SINGULAR, end.pivot)
        ending = where(regular | run_off, _SETTLED, where(less(2 * _LATE, end.s), _AT_SINGULARITY, _LOST))
        imaginary = sqrt(x[6:] @ x[6:])
        useful = less(imaginary, _NEARLY_REAL) | equal(ending, _AT_SINGULARITY)  # it may be on a continuum
        quality = where(
            less(imaginary, _REAL), where(regular, ROOT, APPROXIMATE), where(useful, NEAR_MISS, USELESS)
        )
        return np.array([*x, ending, quality])

    def _length(self, dx: Array, x: Array) -> Scalar:
        """A slide's step is relative to its position, as that runs off exponentially."""
        return sqrt(((dx[:6] ** 2 + dx[6:] ** 2) / (1.0 + self.slides * (x[:6] ** 2 + x[6:] ** 2))).sum())

    def _remoteness(self, point: _Point) -> Scalar:
        return _remoteness(point.cubic[0], self.slides)

    def _has_run_off(self, point: _Point) -> Scalar:
        whole = less(abs(point.s - rint(point.s)), 1e-9)
        return whole & less(_LATE - 0.5, point.s) & less(_FAR, self._remoteness(point))


def _remoteness(x: Array, slides: Array) -> Scalar:
    parts = zip(x[:6], x[6:], slides, strict=True)
    return sum(log(1.0 + a * a + b * b) if sliding else abs(b) for a, b, sliding in parts)


def _distance(a: Array, b: Array, slides: Array) -> Scalar:
    gap = a - b
    gap = gap - TURN * rint(gap * (np.append(~slides, np.zeros(6)) / TURN))
    return sqrt(gap @ gap)


def _hermite(before: Array, x: Array, rate: Array, h: Scalar) -> Array:
    """The cubic about x that had the position and rate `before`, h earlier; or at first, the tangent."""
    inverse = where(equal(h, 0.0), 0.0, 1.0 / (h + 1e-300))
    slope = (x - before[0]) * inverse
    bend, twist = before[1] + 2 * rate - 3 * slope, before[1] + rate - 2 * slope
    return np.array([x, rate, bend * inverse, twist * (inverse * inverse)])


def _parameters(links: Sequence[Transform]) -> Array:
    """Rows of (θ, α, x, y, z), which give the same loop as a product of Rz(θ) T(x, y, z) Rx(α)."""
    rows, after = [], []
    for link in links:
        before = atan2(link.rotation[0, 2], -link.rotation[1, 2])
        rest, offset = rotation_z(-before) @ link.rotation, rotation_z(-before) @ link.translation
        rows.append([before, atan2(-rest[1, 2], rest[2, 2]), *offset])
        after.append(atan2(-rest[0, 1], rest[0, 0]))
    return np.array([[after[i - 1] + before, *rest] for i, (before, *rest) in enumerate(rows)])


def _newton(links: Array, rates: Array, x: Array, slides: Array) -> tuple[Array, Array, Scalar, Complex]:
    """Newton's step for x, which takes the place of each link's θ or z, and x's rate as the links change.

    Then the Jacobian's least pivot, and the trace of the loop's rotation R. The gap in the loop is the skew
    part of its adjoint, so it is the same screw in any frame.
    """
    (u, v, w), point = joined([*np.eye(3).flat, *np.zeros(9)]).reshape(3, 3), joined(np.zeros(6))
    screws, drift = [], joined(np.zeros(12))
    for link, rate, position, sliding in zip(links, rates, x, slides, strict=True):
        about, along = np.append(w, cross(point, w)), np.append(w * 0.0, w)
        screws.append(along if sliding else about)
        c, s = (link[0] if sliding else position).cos_and_sin()
        u, v = u * c + v * s, v * c - u * s
        point = point + u * link[2] + v * link[3] + w * (position if sliding else link[4])
        drift += np.append(u, cross(point, u)) * rate[1] + (about * rate[0] if sliding else along * rate[4])
        drift[3:] += u * rate[2] + v * rate[3]
        c, s = link[1].cos_and_sin()
        v, w = v * c + w * s, w * c - v * s
    trace = u[0] + v[1] + w[2]
    gap = (
        np.append([v[2] - w[1], w[0] - u[2], u[1] - v[0]], point * trace - point @ np.array([u, v, w])) * 0.5
    )
    steps, pivot = solve(np.column_stack(screws), np.column_stack([gap, drift]))
    return -parts_of(steps[:, 0]), -parts_of(steps[:, 1]), pivot, trace


@functools.cache
def _general_loop(slides: tuple[bool, ...]) -> tuple[Array, Array]:
    """Its parameters and solutions."""
    random = np.random.default_rng(0)
    while True:
        parameters = joined(random.normal([0.0, 1.5, 0.0, 0.0, 0.0] * 6 + [0.0] * 30, 0.3))
        if (solutions := _solutions(parameters, np.array(slides))) is not None:
            return parameters, solutions


def _solutions(parameters: Array, slides: Array) -> Array | None:
    """By Newton's method from many starts, in floats. None if some are remote, or not found."""
    links, found = parameters.reshape(6, 5), list[Array]()
    x = np.random.default_rng(0).normal(0.0, np.repeat([2.0, 1.0], 6)[:, None], (12, 500))
    with np.errstate(all="ignore"):
        for _ in range(22):
            dx, _, _, trace = _newton(links, links, joined(x), slides)
            size = np.linalg.norm(dx, axis=0)
            x += dx / np.maximum(size / 1.2, 1.0)
    closed = (size < 1e-9) & (trace.real > 2)  # at a half turn, too, the skew part vanishes
    for new in x.T[closed & (_remoteness(x, slides) < 0.75 * _FAR)]:
        if all(_distance(new, old, slides) > _REAL for old in found):
            found.append(new)
    return np.array(found) if len(found) == _SOLUTIONS[slides.sum()] else None
