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

from armwright.mechanics.dynamics import frictionless_torque, gravity_torque, inverse_dynamics
from armwright.mechanics.friction import dry_friction_level, viscous_slope
from armwright.mechanics.kinematics import velocity as twist
from armwright.model.model import Drives, Model
from armwright.trace import Scalar, clip, less, logical_and, maximum, minimum, scan, sign, sqrt, where
from armwright.trajectory.polynomials import evaluate, largest
from armwright.trajectory.trajectory import REST
from armwright.values import Array

FASTEST = 1e12  # x for the whole path in a microsecond
NO_LIMIT = 1e30  # stands in for an unknown limit
_NO_BOUND = 1e100
_TINY = 1e-100
_CHECKED = 5  # points of an interval, evenly spaced
Band = tuple[list[Array], Array]  # |a s̈ + b x + c| ≤ w: (a, b, c) × joints at each of the `SHARES`, and w

SHARES = (0.0, 0.5, 1.0)  # of an interval
_SPEED_DOUBT = 1.2  # the factor by which a speed may differ from its guess
_OPEN_SIDE = 1e3  # times its width: how far off the unused side of a one-sided band is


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
    """`limits` has rows for velocity, acceleration, effort and tool speed; `kinds` says which of the last
    three to apply.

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
        torques, drag = _torque_bands(model, interval, length, tangents, guess, stops, limits[2])
        bands += torques

    # With s̈ = (x₁ - x₀) / (2 length), each becomes rows (α, β, c, w) of |α x₀ + β x₁ + c| ≤ w.
    rows = []
    for terms, width in bands:
        by_ends = [
            np.array([b * (1.0 - share) - a * (0.5 / length), b * share + a * (0.5 / length), c])
            for share, (a, b, c) in zip(SHARES, terms, strict=True)
        ]
        rows += [(*point[:, j], width[j]) for point in bezier(by_ends) for j in range(model.dof)]
    squares, speeds = [tangent * tangent for tangent in tangents], limits[0]
    if "tool_speed" in kinds:  # as one more joint
        tool = [_squared_tool_speed(model, point[0], x) for point, x in zip(points, tangents, strict=True)]
        squares = [np.array([*own, more]) for own, more in zip(squares, tool, strict=True)]
        speeds = np.array([*speeds, limits[3, 0]])
    return _as_bounds(squares, speeds, rows, drag)


def _squared_tool_speed(model: Model, q: Array, qd: Array) -> Scalar:
    linear = twist(model, q, qd)[:3]
    return linear @ linear


def _as_bounds(squared_tangents: list[Array], velocity: Array, rows: list[Any], drag: Scalar) -> SpeedBounds:
    """Only upper bounds that rise with the other end's speed, so that the fastest choice is always the best.

    A bound on a weighted sum of x₀ and x₁ is not of that kind. It becomes a cap on each, in the ratio that
    the velocity limits would set. Lower bounds need no solving: the fastest timing meets them if any does.
    """
    first, middle, last = (tangent * (1.0 / (velocity * velocity)) for tangent in squared_tangents)
    caps = np.array([1.0 / maximum(largest(end), 1.0 / FASTEST) for end in (first, last)])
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
    caps = minimum(caps, np.array([1.0, ratio]) / maximum(largest(crowding), 0.5 / FASTEST))
    free = [[_NO_BOUND, 0.0]]
    return SpeedBounds(caps, np.array(ahead or free), np.array(behind or free), drag)


def usage(
    model: Model, interval: Array, length: Scalar, x: Array, limits: Array, *, kinds: tuple[str, ...]
) -> Usage:
    """What the timing (x₀, x₁) really asks, on the full model. `limits` ends with the position limits."""
    acceleration = (x[1] - x[0]) * (0.5 / length)

    def add_point(so_far: tuple[Scalar, Scalar, Scalar], step: Scalar) -> Any:
        share = step / (_CHECKED - 1)
        q, slope, curvature = evaluate(interval, share)
        squared = x[0] * (1.0 - share) + x[1] * share
        qd = slope * (sqrt(squared) / length)
        qd = where(less(REST, abs(qd)), qd, 0.0)
        qdd = slope * (acceleration / length) + curvature * (squared / (length * length))
        demands = [qd, qdd, inverse_dynamics(model, q, qd, qdd)] if "effort" in kinds else [qd, qdd]
        used = largest(
            np.concatenate([abs(y) * (1.0 / limit) for y, limit in zip(demands, limits, strict=False)])
        )
        if "tool_speed" in kinds:
            used = maximum(used, sqrt(_squared_tool_speed(model, q, qd)) / limits[3, 0])
        previous, other, overshoot = so_far  # even and odd points take turns
        overshoot = maximum(overshoot, largest(maximum(limits[4] - q, q - limits[5])))
        return (maximum(other, used), previous, overshoot), None, False

    return Usage(*scan(add_point, (0.0, 0.0, 0.0), _CHECKED)[0])


def bezier(values: list[Array]) -> list[Array]:
    """The points that enclose the parabola through values at the `SHARES`."""
    first, middle, last = values
    return [first, 2.0 * middle - 0.5 * (first + last), last]


def _torque_bands(
    model: Model,
    interval: Array,
    length: Scalar,
    tangents: list[Array],
    guess: Array,
    stops: Scalar,
    limit: Array,
) -> tuple[list[Band], Scalar]:
    """The torque limits as bands, and the largest share of a limit that depends on the guess of (x₀, x₁)."""
    drives, to_joints = model.drives, model.drives.coupling.T
    guesses = [guess[0] * (1.0 - share) + guess[1] * share for share in SHARES]
    rates = [drives.coupling @ tangent for tangent in tangents]
    velocities = [rate * sqrt(x) for rate, x in zip(rates, guesses, strict=True)]

    # Dry friction takes a range of values where a drive may stop or reverse, or creeps under stiction.
    least_way, most_way = _directions(bezier(rates), stops)
    one_way = least_way * most_way
    slowest = maximum(one_way, 0.0) * functools.reduce(minimum, map(abs, velocities))
    level = dry_friction_level(drives, slowest / _SPEED_DOUBT, np.zeros(model.dof))
    low = least_way * where(less(least_way, 0.0), level, drives.friction)
    high = most_way * where(less(0.0, most_way), level, drives.friction)
    dry = to_joints @ (0.5 * (low + high) + drives.offset)
    own_load, shared_load = _load_friction(drives, limit)
    width = limit - np.abs(to_joints) @ (0.5 * (high - low) + shared_load)

    loads, frictions = _frictionless_terms(model, interval, length), []
    drag = functools.reduce(maximum, (level - drives.friction) * one_way / limit)
    for load, v, x in zip(loads, velocities, guesses, strict=True):
        # Sliding friction becomes a line through its guessed value. That is the tangent of a viscous
        # term, which goes with √x, unless the tangent would leave no torque to creep with.
        sliding = to_joints @ (viscous_slope(drives, v) * v)
        creeping = load[2] + own_load * sign(sliding) * abs(load[2]) + dry
        room = 0.75 * maximum(width - creeping * sign(sliding), 0.0)
        at_rest = clip(0.5 * sliding, -room, room)
        frictions.append(np.array([np.zeros(model.dof), (sliding - at_rest) / (x + 1e-100), dry + at_rest]))
        drag = functools.reduce(maximum, abs(sliding) / limit, drag)

    def band(gain: Array | float, shift: Array | float) -> list[Array]:
        moved = np.outer([0.0, 0.0, 1.0], shift)
        return [gain * load + friction + moved for load, friction in zip(loads, frictions, strict=True)]

    if not own_load.any():
        return [(band(1.0, 0.0), width)], drag
    # At its upper limit a joint's load is positive, and at its lower one negative. The last band is for
    # where friction alone takes it to a limit, against the load.
    upper = band(1.0 + own_load * most_way, _OPEN_SIDE * limit)
    lower = band(1.0 - own_load * least_way, -_OPEN_SIDE * limit)
    one_sided = width + _OPEN_SIDE * limit
    return [(upper, one_sided), (lower, one_sided), (band(1.0 - own_load, 0.0), width)], drag


def _directions(rates: list[Array], stops: Scalar) -> tuple[Array, Array]:
    """The least and the greatest sign of each drive's velocity, from points that enclose its rate."""
    lowest, highest = (functools.reduce(pick, rates) for pick in (minimum, maximum))
    rounding = 1e-9 * (highest - lowest)
    least, most = (where(less(rounding, abs(rate)), sign(rate), 0.0) for rate in (lowest, highest))
    resting = less(0.0, stops)
    return where(resting, minimum(least, 0.0), least), where(resting, maximum(most, 0.0), most)


def _frictionless_terms(model: Model, interval: Array, length: Scalar) -> tuple[Array, ...]:
    """a = M q′, b = M q″ + C(q, q′) q′ and c = g, at each point; in a loop, which is compiled once."""
    weightless = model.with_potential(0.0)

    def add_point(earlier: tuple[Array, ...], step: Scalar) -> Any:
        q, slope, curvature = evaluate(interval, SHARES[1] * step)
        a = frictionless_torque(weightless, q, np.zeros(model.dof), slope / length)
        b = frictionless_torque(weightless, q, slope / length, curvature / (length * length))
        return (*earlier[1:], np.array([a, b, gravity_torque(model, q)])), None, False

    return scan(add_point, (np.zeros((3, model.dof)),) * len(SHARES), len(SHARES))[0]


def _load_friction(drives: Drives, limit: Array) -> tuple[Array, Array]:
    """Its factor in each drive that serves one joint alone; and the most that it can be in the others."""
    linked = (np.count_nonzero(drives.coupling, axis=0) > 1) | (np.count_nonzero(drives.coupling, axis=1) > 1)
    factor = np.where(linked, drives.load_friction, 0.0)
    return drives.load_friction - factor, factor * (np.abs(drives.uncoupling.T) @ limit)
