"""The shortest of a family of trajectories that keeps within the limits."""

import functools
import math
from collections.abc import Callable

import numpy as np

from armwright.trajectory.limits import RATES, MotionLimits
from armwright.trajectory.samples import Samples
from armwright.trajectory.trajectory import Trajectory

ROUNDING = 1e-7  # a share that exceeds 1 by less is at its limit
_BRIEFEST, _LONGEST = 1e-6, 1e5  # s
_PRECISION = 1e-5  # of the duration
_FINE_GROWTH = 1.03


def shortest(
    make: Callable[[float], Trajectory],
    limits: MotionLimits,
    what: str,
    least: float = 0.0,
    quantities: tuple[str, ...] = RATES,
    windows: tuple[float, ...] | None = None,
    most: float = _LONGEST,
) -> Trajectory:
    """`make(T)` for the smallest T, from `least` to `most`, at which it is within the limits on `quantities`.

    A longer move normally asks less. With moving ends it may not: then pass `windows`, durations that are
    likely to work, and the search takes small steps.
    """
    samples = functools.lru_cache(4)(lambda T: Samples.of(make(T), limits))
    excess = functools.cache(lambda T: samples(T).usage(quantities) - 1.0 - ROUNDING)

    low = high = least or _BRIEFEST
    tried = []
    while excess(high) > 0:
        tried.append(high)
        if high > most:
            best = min(tried, key=excess)
            raise samples(best).excess(f"However long it takes, {what}", quantities)
        # No share falls faster than jerk's, which goes with 1/T³.
        growth = min(1.0 + excess(high), 1e9) ** (1 / 3)
        growth = max(growth, 1.3) if windows is None else min(max(growth, _FINE_GROWTH), 1.15)
        low, high = high, min([high * growth, *(T for T in windows or () if high < T)])
    if high <= _BRIEFEST and (speeds := np.abs(samples(high).velocity).max(axis=0)).max() > 1.0:
        raise limits.missing("A move without a duration", ("velocity", "acceleration"), speeds > 1.0)
    if low < high:
        high = _first_feasible(excess, low, high)
    samples(high).require_positions(what.capitalize())
    return samples(high).move


def _first_feasible(excess: Callable[[float], float], low: float, high: float) -> float:
    """The feasible end of a narrow bracket round the root."""
    from scipy.optimize import brentq

    feasible, ends = [high], {math.log(T): T for T in (low, high)}

    def tried(log_T: float) -> float:
        """A share goes nearly with a power of T, so its logarithm is nearly straight."""
        T = ends.get(log_T) or math.exp(log_T)
        if (value := excess(T)) <= 0:
            feasible.append(T)
        return math.log1p(min(max(value, -0.999), 1e9))

    brentq(tried, math.log(low), math.log(high), xtol=_PRECISION, disp=False)
    return min(feasible)


def verified(move: Trajectory, limits: MotionLimits, quantities: tuple[str, ...] = RATES) -> Trajectory:
    """`move`, whose duration the caller chose, once it is known to be within the limits."""
    if limits.robot or limits.knows(*quantities):
        samples, what = Samples.of(move, limits), f"A move of {move.duration:g} s"
        samples.require_positions(what)
        if samples.usage(quantities) > 1.0 + ROUNDING:
            raise samples.excess(what, quantities, "Give it more time, or leave the duration out.")
    return move
