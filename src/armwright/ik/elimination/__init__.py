"""Every real solution of a loop of six turning joints, from the roots of one polynomial.

The elimination can begin at any joint and go either way round. Special geometry makes the resultant vanish
for most of those twelve readings, or puts many solutions on one root. So the readings are ranked on examples,
and tried in turn until one accounts for every root. For some poses none does.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from armwright.ik.collection import NEAR_MISS, ROOT, USELESS, Seeds
from armwright.ik.elimination.resultant import Resultant
from armwright.ik.elimination.roots import ANGLES, FOURIER, Series
from armwright.ik.lanes import Lanes
from armwright.ik.loop import Loop, turn
from armwright.spatial import Transform
from armwright.trace import Scalar, equal, less, row, scan, sqrt, where
from armwright.values import Array

# The joints of each reading. Backwards, the link after a joint is the inverse of the one before it.
_READINGS = [[(first + way * i) % 6 for i in range(6)] for way in (1, -1) for first in range(6)]
_MOST_READINGS, _EXAMPLES = 6, 5
_ZEROS = np.array([0.31, 0.83, 1.21, 0.57, 1.39, 0.23])  # rad; moves round angles off x = 0 and x = ∞
_NOISIEST = 1e-6  # of a resultant's size; with more noise, it counts as zero
_CLOSED, _NEARLY_CLOSED = 1e-5, 0.05  # the gap in the loop


def eliminate(loop: Loop, lanes: Lanes) -> Seeds | None:
    """None if no reading suits the arm."""
    if any(loop.slides) or not (readings := _ranked([loop.example(i) for i in range(_EXAMPLES)])):
        return None
    both_ways, table = _both_ways(loop.links), loop.seed_table()
    *lengths, span = (sqrt(link.translation @ link.translation) for link in loop.links)
    beyond = less(1.01 * sum(lengths) + 0.01, span)

    def one_reading(_: tuple[Scalar, Scalar], number: Scalar) -> tuple[tuple[Scalar, Scalar], None, Scalar]:
        count, sure = _solve(loop, both_ways, row(np.array(readings, float), number), table, lanes)
        return (count, sure), None, sure

    return Seeds(table, *scan(one_reading, (0.0, beyond), where(beyond, 0.0, len(readings)))[0])


def _solve(loop: Loop, both_ways: Array, reading: Scalar, table: Any, lanes: Lanes) -> tuple[Scalar, Scalar]:
    """Writes seeds to the table. Returns their count, and whether every root was accounted for."""
    resultant = Resultant(_read(both_ways, reading))
    places, way = row(np.argsort(_READINGS).astype(float), reading), where(less(reading, 6.0), 1.0, -1.0)

    def sample(i: Scalar) -> Array:
        return np.array([resultant(i * ANGLES[1])])

    def add(spectrum: Array, i: Scalar, value: Array) -> Array:
        return spectrum + value[0] * row(FOURIER, i)

    series = Series.of(lanes.fold(len(ANGLES), sample, add, np.zeros(FOURIER.shape[1])))
    roots, listed, isolated = series.roots(less(series.noise, _NOISIEST) & resultant.regular, lanes)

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


def _ranked(examples: Sequence[Sequence[Transform]]) -> list[int]:
    """The best readings for loops like these: those whose real roots the noise moves least."""
    loops = [_both_ways(links) for links in examples]

    def error(reading: int, both_ways: Array) -> float:
        resultant = Resultant(_read(both_ways, reading))
        series = Series.of(resultant(ANGLES) @ FOURIER)
        return series.root_error() if resultant.regular and series.noise < _NOISIEST else np.inf

    usable = [i for i in range(len(_READINGS)) if any(error(i, loop) < np.inf for loop in loops[:2])]
    return sorted(usable, key=lambda i: sum(np.log(min(error(i, x), 1e9)) for x in loops))[:_MOST_READINGS]


def _both_ways(links: Sequence[Transform]) -> Array:
    forwards = [turn(zero) @ link for zero, link in zip(_ZEROS, links, strict=True)]
    both = forwards + [forwards[i - 1].inverse() for i in range(6)]
    return np.array([np.column_stack([x.rotation, x.translation]) for x in both])


def _read(both_ways: Array, reading: Scalar) -> list[Transform]:
    places = row(np.array(_READINGS) + np.repeat([0.0, 6.0], 6)[:, None], reading)
    return [Transform(x[:, :3], x[:, 3]) for x in (row(both_ways, place) for place in places)]
