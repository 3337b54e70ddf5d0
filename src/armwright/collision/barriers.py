"""The acceleration nearest to a wanted one from which an arm can still stop clear of everything.

Braking along a straight line in joint space, the arm comes to rest at about p = q + T qd, where

    T = lag + |qd / braking| / 2.

Each gap h has the control barrier function B = h + T ḣ, which is its value at p to first order. With T taken
as constant, the constraint is

    Ḃ = J (qd + T qdd) + T · drift >= -gain · B.

qdd = -qd / T meets that for all gaps at once, but for the drift, and takes at most twice `braking`. The rate
of T is left out because it would turn the constraint with qd: a large push against it would then act as a
large velocity gain, which a delay makes unstable.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from armwright.collision.gaps import Cover, Gap, for_each_gap
from armwright.model.model import Model
from armwright.numerics.qp import INFEASIBLE, Inequalities, Solution, solve_qp
from armwright.trace import (
    Scalar,
    equal,
    local_table,
    logical_not,
    maximum,
    minimum,
    row,
    scan,
    set_row,
    sqrt,
)
from armwright.values import Array

_TOLERANCE = 1e-5  # rad/s² or m/s²; single precision can meet it, or else ends on a row that is active
_ITERATIONS_PER_JOINT = 6
_HORIZON = 0.1  # of the arm's reach: a wider B gets no constraint
_TINY = 1e-12


class Stopping(NamedTuple):
    braking: Array  # rad/s² or m/s²
    lag: Scalar  # s
    gain: Scalar  # 1/s
    retreat: Array  # rad/s or m/s: how fast p is made to leave a gap that is too narrow, at most
    step: Scalar = 0.0  # s; for a velocity that changes at once and is then held, as part of the lag

    def lookahead(self, qd: Array) -> Scalar:
        """T."""
        times = qd * (1.0 / self.braking)
        return self.lag + 0.5 * sqrt(times @ times + _TINY)


def nearest_safe(
    model: Model,
    cover: Cover | None,
    q: Array,
    qd: Array,
    stopping: Stopping,
    inverse: Array,
    wanted: Array,
    own_rows: Array,
    guess: tuple[Array, ...] = (),
) -> tuple[Solution, Scalar]:
    """The QP's solution, and its number of rows. `inverse` is that of the metric in which qdd is nearest.

    `own_rows` are further rows [*a, lower, upper] on qdd. Gaps that are too narrow are widened. If that
    cannot be done for all, they are only kept from narrowing.
    """
    room, zeros = len(own_rows) + (cover.most_gaps if cover else 0), np.zeros(model.dof)
    table, widening = local_table(room, model.dof + 2, cleared=False), local_table(room)
    for i, own in enumerate(own_rows):
        set_row(table, i, own)
    lookahead, reach = stopping.lookahead(qd), cover.reach if cover else 0.0
    retreat = minimum(stopping.braking * lookahead, stopping.retreat)

    def add(count: Scalar, gap: Gap) -> Scalar:
        rate = gap.jacobian @ qd
        barrier = gap.distance + (lookahead - stopping.step) * rate
        needed = minimum(-stopping.gain * barrier, abs(gap.jacobian) @ retreat)
        # A gap that hardly changes with q keeps a short row, so that rounding asks nothing of it.
        scale = 1.0 / maximum(sqrt(gap.jacobian @ gap.jacobian), 1e-3 * reach)
        lower = ((needed - rate) * (1.0 / lookahead) - gap.drift) * scale
        set_row(table, count, [*gap.jacobian * scale, lower, math.inf])
        set_row(widening, count, maximum(needed, 0.0) * (1.0 / lookahead) * scale)
        return count + 1.0

    def relax(_: None, i: Scalar) -> tuple[None, None, bool]:
        set_row(table, i, row(table, i) - np.eye(model.dof + 2)[-2] * row(widening, i))
        return None, None, False

    def attempt(last: Solution, again: Scalar) -> tuple[Solution, None, Scalar]:
        scan(relax, None, again * count)
        rows, iterations = Inequalities(table, count, _TOLERANCE), _ITERATIONS_PER_JOINT * (model.dof + 2)
        found = solve_qp(inverse, wanted, rows, iterations, last.sides, last.rows)
        return found, None, logical_not(equal(found.status, INFEASIBLE))

    count: Scalar = float(len(own_rows))
    if cover:
        count = for_each_gap(model, cover, q, add, count, _HORIZON * reach, qd, lookahead)
    sides, rows = guess or (zeros, zeros)
    return scan(attempt, Solution(zeros, zeros, sides, rows, 0.0), 2 if cover else 1)[0], count
