"""Every real solution of a loop of six turning joints, from the roots of one polynomial.

The elimination can begin at any joint and go either way round. Special geometry makes the resultant vanish
for most of those twelve readings, or puts many solutions on one root. So the readings are ranked on examples,
and tried in turn until one accounts for every root. For some poses none does.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from armwright.ik.collection import NEAR_MISS, ROOT, USELESS, Seeds
from armwright.ik.elimination.resultant import Resultant
from armwright.ik.elimination.roots import ANGLES, FOURIER, Series
from armwright.ik.lanes import Lanes
from armwright.ik.loop import Loop, turn
from armwright.spatial import Transform
from armwright.trace import Scalar, equal, less, logical_or, row, scan, sqrt, where
from armwright.values import Array

# The joints of each reading. Backwards, the link after a joint is the inverse of the one before it.
_READINGS = [[(first + way * i) % 6 for i in range(6)] for way in (1, -1) for first in range(6)]
_MOST_READINGS, _EXAMPLES = 6, 5
_ZEROS = np.array([0.31, 0.83, 1.21, 0.57, 1.39, 0.23])  # rad; moves round angles off x = 0 and x = ∞
_NOISIEST = 1e-6  # of a resultant's size; with more noise, it counts as zero
_NOISIER = 1e4  # times the usual noise
_CLOSED, _NEARLY_CLOSED = 1e-5, 0.05  # the gap in the loop


def eliminate(loop: Loop, known: Seeds, lanes: Lanes) -> Seeds:
    """Seeds in place of the `known` ones, unless those are complete or no reading suits the arm."""
    if known.complete is True or any(loop.slides):
        return known
    readings, noisiest = _ranked([loop.example(i) for i in range(_EXAMPLES)])
    if not readings:
        return known
    both_ways, table = _both_ways(loop.links), known.table
    *lengths, span = (sqrt(link.translation @ link.translation) for link in loop.links)
    done = logical_or(known.complete, less(1.01 * sum(lengths) + 0.01, span))  # or far out of reach

    def one_reading(_: tuple[Scalar, Scalar], number: Scalar) -> tuple[tuple[Scalar, Scalar], None, Scalar]:
        count, sure = _solve(loop, both_ways, row(np.array(readings, float), number), noisiest, table, lanes)
        return (count, sure), None, sure

    rows, complete = scan(one_reading, (known.rows, done), where(done, 0.0, len(readings)))[0]
    return known._replace(rows=rows, complete=complete)


def _solve(
    loop: Loop, both_ways: Array, reading: Scalar, noisiest: float, table: Any, lanes: Lanes
) -> tuple[Scalar, Scalar]:
    """Writes seeds to the table. Returns their count, and whether every root was accounted for."""
    resultant = Resultant(_read(both_ways, reading))
    places, way = row(np.argsort(_READINGS).astype(float), reading), where(less(reading, 6.0), 1.0, -1.0)

    def sample(i: Scalar) -> Array:
        return np.array([resultant(i * ANGLES[1])])

    def add(spectrum: Array, i: Scalar, value: Array) -> Array:
        return spectrum + value[0] * row(FOURIER, i)

    series = Series.of(lanes.fold(len(ANGLES), sample, add, np.zeros(FOURIER.shape[1])))
    roots, listed, isolated = series.roots(less(series.noise, noisiest) & resultant.regular, lanes)

    def solution(i: Scalar) -> Array:
        below, above, side, near_miss = row(roots, i)
        angles, square, kind = resultant.solution(series.zero(0, below, above), side)
        closed = less(square, _CLOSED**2) & less(0.0, kind) & equal(near_miss, 0.0)
        settled = closed | less(kind, 0.0) | less(0.0, near_miss)
        quality = where(closed, ROOT, where(less(square, _NEARLY_CLOSED**2), NEAR_MISS, USELESS))
        return np.array([*angles, quality, where(settled, 1.0, 0.0)])

    def keep(state: tuple[Scalar, Scalar], _: Scalar, found: Array) -> tuple[Scalar, Scalar]:
        angles = way * np.array([row(found, place) for place in places]) + _ZEROS
        return loop.add_seeds(table, state[0], angles, found[6]), state[1] & less(0.0, found[7])

    return lanes.fold(where(isolated, listed, 0.0), solution, keep, (0.0, isolated))


def _ranked(examples: Sequence[Sequence[Transform]]) -> tuple[list[int], float]:
    """The best readings for such loops, whose real roots the noise moves least; and the most noise to bear.

    A resultant that is far noisier than the best one's usually is has all but vanished. It does so near a
    continuum of solutions, where its roots say nothing of what is within tolerance.
    """
    loops = [_both_ways(links) for links in examples]

    @functools.cache
    def trial(reading: int, example: int) -> tuple[float, float]:
        resultant = Resultant(_read(loops[example], reading))
        series = Series.of(resultant(ANGLES) @ FOURIER)
        return series.root_error() if resultant.regular and series.noise < _NOISIEST else np.inf, series.noise

    usable = [i for i in range(len(_READINGS)) if min(trial(i, 0)[0], trial(i, 1)[0]) < np.inf]
    usable.sort(key=lambda i: sum(np.log(min(trial(i, k)[0], 1e9)) for k in range(len(loops))))
    usual = np.median([trial(usable[0], k)[1] for k in range(len(loops))]) if usable else 0.0
    return usable[:_MOST_READINGS], min(_NOISIER * float(usual), _NOISIEST)


def _both_ways(links: Sequence[Transform]) -> Array:
    forwards = [turn(zero) @ link for zero, link in zip(_ZEROS, links, strict=True)]
    both = forwards + [forwards[i - 1].inverse() for i in range(6)]
    return np.array([np.column_stack([x.rotation, x.translation]) for x in both])


def _read(both_ways: Array, reading: Scalar) -> list[Transform]:
    places = row(np.array(_READINGS) + np.repeat([0.0, 6.0], 6)[:, None], reading)
    return [Transform(x[:, :3], x[:, 3]) for x in (row(both_ways, place) for place in places)]
