"""The limits on one interval, as straight bounds on x₀ and x₁, the squared path speeds at its ends.

Joint acceleration and frictionless torque are linear in (x₀, x₁) at any point of the interval, and so is
squared velocity. Each is taken at the two ends and the middle. The parabola through those three values
lies between its Bézier points, so bounding these bounds the whole interval, up to third-order terms.

Functions here are traced. In them an interval is its polynomial in σ, which runs from 0 to 1 over it.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from armwright.mechanics.dynamics import inverse_dynamics
from armwright.model.model import Model
from armwright.trace import Scalar, clip, less, logical_and, maximum, minimum, scan, sign, sqrt, where
from armwright.trajectory.optimal.torque import SHARES, bezier, torque_bands
from armwright.trajectory.polynomials import evaluate
from armwright.trajectory.trajectory import REST
from armwright.values import Array

FASTEST = 1e12  # x for the whole path in a microsecond
NO_LIMIT = 1e30  # stands in for an unknown limit
_NO_BOUND = 1e100
_TINY = 1e-100
_CHECKED = 5  # points of an interval, evenly spaced


@dataclass(frozen=True, eq=False)
class SpeedBounds:
    caps: Array  # x₀ ≤ caps[0] and x₁ ≤ caps[1]
    ahead: Array  # rows (offset, slope) of x₁ ≤ offset + slope · x₀, with slope ≥ 0
    behind: Array  # rows of x₀ ≤ offset + slope · x₁
    drag: Scalar  # the largest share of a torque limit that went to linearised friction


@dataclass(frozen=True, eq=False)
class Usage:
    sampled: Scalar  # the largest share of a limit at the ends and the middle, which `bounds` looked at
    between: Scalar  # and at points between those
    overshoot: Scalar  # rad or m, past a position limit


def bounds(
    model: Model,
    interval: Array,
    length: Scalar,
    guess: Array,
    stops: Scalar,
    limits: Array,
    *,
    kinds: tuple[str, ...],
) -> SpeedBounds:
    """`limits` has rows for velocity, acceleration and effort; `kinds` says which of the last two to apply.

    Friction is linearised about the (x₀, x₁) of `guess`. `stops` is positive if the arm rests at an end.
    """
    points = [evaluate(interval, share) for share in SHARES]
    tangents = [slope / length for _, slope, _ in points]

    bands, drag = [], 0.0
    if "acceleration" in kinds:
        curvatures = [curvature / (length * length) for _, _, curvature in points]
        terms = [np.array([a, b, np.zeros(model.dof)]) for a, b in zip(tangents, curvatures, strict=True)]
        bands.append((terms, limits[1]))
    if "effort" in kinds:
        torques, drag = torque_bands(model, interval, length, tangents, guess, stops, limits[2])
        bands += torques

    # With s̈ = (x₁ - x₀) / (2 length), each becomes rows (α, β, c, w) of |α x₀ + β x₁ + c| ≤ w.
    rows = []
    for terms, width in bands:
        by_ends = [
            np.array([b * (1.0 - share) - a * (0.5 / length), b * share + a * (0.5 / length), c])
            for share, (a, b, c) in zip(SHARES, terms, strict=True)
        ]
        rows += [(*point[:, j], width[j]) for point in bezier(by_ends) for j in range(model.dof)]
    return _as_bounds([tangent * tangent for tangent in tangents], limits[0], rows, drag)


def _as_bounds(squared_tangents: list[Array], velocity: Array, rows: list[Any], drag: Scalar) -> SpeedBounds:
    """Only upper bounds that rise with the other end's speed, so that the fastest choice is always the best.

    A bound on a weighted sum of x₀ and x₁ is not of that kind. It becomes a cap on each, in the ratio that
    the velocity limits would set. Lower bounds need no solving: the fastest timing meets them if any does.
    """
    first, middle, last = (tangent * (1.0 / (velocity * velocity)) for tangent in squared_tangents)
    caps = np.array([1.0 / maximum(_largest(end), 1.0 / FASTEST) for end in (first, last)])
    ratio = clip(caps[1] / caps[0], 0.5, 2.0)
    crowding = list(maximum(middle - 0.5 * first, 0.0) + ratio * maximum(middle - 0.5 * last, 0.0))

    ahead: list[list[Scalar]] = []
    behind: list[list[Scalar]] = []
    for alpha, beta, c, width in rows:
        flip = where(less(beta - alpha, 0.0), -1.0, 1.0)
        alpha, beta, c = -flip * alpha, flip * beta, flip * c  # now |β x₁ - α x₀ + c| ≤ w
        opposed = logical_and(less(_TINY, alpha), less(_TINY, beta))
        for lines, own, other, room in (ahead, beta, alpha, width - c), (behind, alpha, beta, width + c):
            inverse = 1.0 / own
            lines.append([where(opposed, room * inverse, _NO_BOUND), where(opposed, other * inverse, 0.0)])
        weight = ratio * beta - alpha
        room = maximum(width - c * sign(weight), 1e-9 * abs(width) + _TINY)
        crowding.append(where(opposed, 0.0, abs(weight) / room))
    caps = minimum(caps, np.array([1.0, ratio]) / maximum(_largest(crowding), 0.5 / FASTEST))
    free = [[_NO_BOUND, 0.0]]
    return SpeedBounds(caps, np.array(ahead or free), np.array(behind or free), drag)


def _largest(values: Any) -> Scalar:
    return functools.reduce(maximum, values)


def usage(model: Model, interval: Array, length: Scalar, x: Array, limits: Array, *, torque: bool) -> Usage:
    """What the timing (x₀, x₁) really asks, on the full model. `limits` ends with the position limits."""
    acceleration = (x[1] - x[0]) * (0.5 / length)

    def add_point(so_far: tuple[Scalar, Scalar, Scalar], step: Scalar) -> Any:
        share = step / (_CHECKED - 1)
        q, slope, curvature = evaluate(interval, share)
        squared = x[0] * (1.0 - share) + x[1] * share
        qd = slope * (sqrt(squared) / length)
        qd = where(less(REST, abs(qd)), qd, 0.0)
        qdd = slope * (acceleration / length) + curvature * (squared / (length * length))
        demands = [qd, qdd, inverse_dynamics(model, q, qd, qdd)] if torque else [qd, qdd]
        used = _largest(
            np.concatenate([abs(y) * (1.0 / limit) for y, limit in zip(demands, limits, strict=False)])
        )
        previous, other, overshoot = so_far  # even and odd points take turns
        overshoot = maximum(overshoot, _largest(maximum(limits[3] - q, q - limits[4])))
        return (maximum(other, used), previous, overshoot), None, False

    return Usage(*scan(add_point, (0.0, 0.0, 0.0), _CHECKED)[0])
