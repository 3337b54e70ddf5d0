"""The torque limits on one interval, as bands |a s̈ + b x + c| ≤ w at three of its points. All is traced."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from armwright.mechanics.dynamics import frictionless_torque, gravity_torque
from armwright.mechanics.friction import dry_friction_level, viscous_slope
from armwright.model.model import Drives, Model
from armwright.trace import Scalar, clip, less, maximum, minimum, scan, sign, sqrt, where
from armwright.trajectory.polynomials import evaluate
from armwright.values import Array

Band = tuple[list[Array], Array]  # (a, b, c) × joints at each of the `SHARES`, and w for each joint

SHARES = (0.0, 0.5, 1.0)  # of an interval
_SPEED_DOUBT = 1.2  # the factor by which a speed may differ from its guess
_OPEN_SIDE = 1e3  # times its width: how far off the unused side of a one-sided band is


def bezier(values: list[Array]) -> list[Array]:
    """The points that enclose the parabola through values at the `SHARES`."""
    first, middle, last = values
    return [first, 2.0 * middle - 0.5 * (first + last), last]


def torque_bands(
    model: Model,
    interval: Array,
    length: Scalar,
    tangents: list[Array],
    guess: Array,
    stops: Scalar,
    limit: Array,
) -> tuple[list[Band], Scalar]:
    """The bands, and the largest share of a limit that depends on the guess of (x₀, x₁)."""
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
    weightless = replace(model, gravity=np.zeros(3))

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
