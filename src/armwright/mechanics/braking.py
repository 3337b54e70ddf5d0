"""How fast a joint may move, if it must be able to stop within its range."""

import numpy as np

from armwright.trace import Scalar, clip, sqrt, where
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
