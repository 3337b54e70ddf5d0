"""The proof that a whole piece of path is free. A stretch that no plane settles is cut into shorter ones."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from armwright.backends import Compiled
from armwright.collision import contact
from armwright.collision.placing import Linkage
from armwright.collision.tables import Tables
from armwright.trace import (
    Argument,
    Scalar,
    any_lane,
    lane,
    length,
    local_table,
    maximum,
    row,
    scan,
    set_row,
    spread,
    when,
    where,
)
from armwright.values import Array

FREE, UNPROVED, BLOCKED = 1.0, 0.0, -1.0
_LANES = 8
_MOST_STRETCHES = 4096  # that wait
_SHORTEST = 1e-7  # of a stretch, as a share of its piece
_MOST_ROUNDS = 20_000.0  # for one piece of a curve
_PIECES_AT_ONCE = 64


def _sweep(
    _: None, powers: Any, curvature: Array, slack: Array, margin: Scalar, budget: Scalar, coarse: Scalar,
    *tables: Any, linkage: Linkage,
) -> Scalar:  # fmt: skip
    """The verdict on q(s) = Σ powers[i] sⁿ⁻ⁱ for s in [-1, 1], and on all within `slack` of it in each joint.

    |q''| is at most `curvature`. Each round takes a stretch in each lane, and there are at most `budget`.
    """
    index, stretches = spread(range(_LANES)), local_table(_MOST_STRETCHES, 2, cleared=False)

    def check(middle: Scalar, half: Scalar) -> contact.Verdict:
        def horner(sums: Array, i: Scalar) -> Any:
            (q, slope, sizes), power = sums, row(powers, i + 1.0)
            return np.array([q * middle + power, slope * middle + q, sizes + abs(power)]), None, False

        first = np.array([row(powers, 0), np.zeros(len(slack)), abs(row(powers, 0))])
        q, slope, sizes = np.asarray(scan(horner, first, length(powers) - 1.0)[0])
        stray = slack + curvature * (0.5 * half * half)
        return contact.verdict(linkage, Tables(*tables), q, sizes, margin, coarse > 0.0, slope * half, stray)

    def one_round(carry: tuple[Scalar, Scalar, Scalar, Scalar], _: Scalar) -> Any:
        middle, half, count, _ = carry
        hit, unsure = check(middle, half)
        unsure = unsure & (half > 0.0)

        def split(count: Scalar) -> Scalar:
            doubts = sum(lane(1.0 * unsure, i) for i in range(_LANES))
            cuts = where(doubts < 1.5, 8.0, where(doubts < 2.5, 4.0, 3.0))  # to fill the next round's lanes

            def of_lane(count: Scalar, i: Scalar) -> Any:
                centre, whole = lane(middle, i), lane(half, i)

                def put(count: Scalar, k: Scalar) -> Any:
                    set_row(stretches, count, [centre - whole + (2.0 * k + 1.0) * whole / cuts, whole / cuts])
                    return count + 1.0, None, False

                return scan(put, count, lane(unsure * cuts, i))[0], None, False

            return scan(of_lane, count, _LANES)[0]

        count = when(any_lane(unsure) & ~any_lane(hit), split, count, hoist=False)
        stuck = any_lane(unsure & (half < _SHORTEST)) | (count > _MOST_STRETCHES - 8 * _LANES)
        verdict = where(any_lane(hit), BLOCKED, where(count > 0.0, UNPROVED, FREE))
        middle, half = row(stretches, count - 1.0 - index)
        half = where(index < count, half, 0.0)
        return (middle, half, maximum(count - _LANES, 0.0), verdict), None, (verdict != UNPROVED) | stuck

    return scan(one_round, ((2.0 * index + 1.0) / _LANES - 1.0, 1.0 / _LANES, 0.0, UNPROVED), budget)[0][3]


def _prove(_: None, pieces: Any, budget: Scalar, margin: Scalar, *tables: Any, sweep: Compiled) -> Any:
    """A piece's row is its powers, its curvature and its slack."""
    verdicts, dof = local_table(_PIECES_AT_ONCE), sweep.arguments[0].size

    def of_piece(_: None, i: Scalar) -> Any:
        *powers, curvature, slack = np.asarray(row(pieces, i)).reshape(-1, dof)
        set_row(
            verdicts, i, sweep.subroutine(np.array(powers), curvature, slack, margin, budget, 0.0, *tables)
        )
        return None, None, False

    scan(of_piece, None, length(pieces))
    return verdicts


def prove(
    linkage: Linkage,
    tables: Tables,
    control: Array,
    slack: Array | float,
    margin: float,
    budget: float = _MOST_ROUNDS,
) -> Array:
    """For each piece of Bézier control points (pieces, degree + 1, dof), whether it is proved free."""
    count, degree, dof = len(control), control.shape[1] - 1, control.shape[2]
    rows = np.empty((count, degree + 3, dof), np.float32)
    rows[:, :-2], rows[:, -1] = _to_powers(degree) @ control, slack
    rows[:, -2] = (
        np.abs(np.diff(control, 2, axis=1)).max(axis=1) * (degree * (degree - 1) / 4) if degree > 1 else 0
    )
    kernel, rows = _prove_kernel(dof, linkage, degree), rows.reshape(count, (degree + 3) * dof)
    parts = [
        kernel(rows[i : i + _PIECES_AT_ONCE], budget, margin, *tables)
        for i in range(0, count, _PIECES_AT_ONCE)
    ]
    return np.concatenate([*parts, []])[:count] == FREE


@functools.cache
def _to_powers(degree: int) -> Array:
    """Column k is the Bernstein polynomial k of s in [-1, 1], with its highest power first."""
    roots = ([-1.0] * k + [1.0] * (degree - k) for k in range(degree + 1))
    shares = [math.comb(degree, k) * (-1) ** (degree - k) / 2**degree for k in range(degree + 1)]
    return np.column_stack([np.atleast_1d(np.poly(own)) for own in roots]) * shares


@functools.cache
def sweep_kernel(dof: int, linkage: Linkage) -> Compiled:
    piece = Argument("powers", (dof,), table=True), Argument("curvature", (dof,)), Argument("slack", (dof,))
    arguments = [*piece, *Tables.arguments(dof, "margin", "budget", "coarse")]
    return Compiled(_sweep, None, arguments, dtype="float32", linkage=linkage)


@functools.cache
def _prove_kernel(dof: int, linkage: Linkage, degree: int) -> Compiled:
    pieces = Argument.float32_table("pieces", (degree + 3) * dof)
    arguments = [pieces, *Tables.arguments(dof, "budget", "margin")]
    return Compiled(_prove, None, arguments, sweep=sweep_kernel(dof, linkage))
