"""How fast a joint may move, if it must be able to stop within its range."""

import numpy as np

from armwright.trace import Scalar, clip, maximum, minimum, sqrt, where
from armwright.values import Array


def approach_speed(gap: Array, braking: Array, rate: Scalar) -> Array:
    """The v for which v² / (2 braking) + v / rate = gap. It is √(2 braking gap) afar, and rate · gap near."""
    return 2.0 * rate * gap / (sqrt(2.0 * rate * rate * abs(gap) * (1.0 / braking) + 1.0) + 1.0)


def allowed_speeds(
    ends: Array, bounded: Array, top: Array, q: Array, braking: Array, rate: Scalar
) -> tuple[Array, Array]:
    """The least and the greatest velocity. The lower and upper `ends` count where they are `bounded`."""
    down, up = clip(approach_speed(where(bounded, ends - q, 0.0), braking, rate), -top, top)
    return where(bounded[0], down, -top), where(bounded[1], up, top)


def narrowed_range(lower: Array, upper: Array, margin: Array) -> tuple[Array, Array]:
    """The ends, each moved in by `margin` but not past the middle; and which are finite."""
    margin, ends = clip(margin, -np.inf, (upper - lower) / 2), np.array([lower, upper])
    return where(np.isfinite(ends), ends + np.array([margin, -margin]), ends), np.isfinite(ends)


def excursion(ends: Array, q: Array, last: Array | None = None) -> Array:
    """How far q is above the upper end or, negative, below the lower; but no further than the `last`.

    A joint that starts outside its range may stay there, or a law would jerk it back on being switched on.
    So its range is `widened` by its first excursion, which then shrinks with that of the reference.
    """
    beyond = q - clip(q, *ends)
    return beyond if last is None else clip(beyond, minimum(last, 0.0), maximum(last, 0.0))


def widened(ends: Array, bounded: Array, beyond: Array) -> Array:
    return where(bounded, ends + np.array([minimum(beyond, 0.0), maximum(beyond, 0.0)]), ends)
