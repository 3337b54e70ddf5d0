"""Periodic motions."""

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError
from armwright.trajectory.polynomials import taylor
from armwright.trajectory.trajectory import Trajectory
from armwright.values import as_finite, as_positive, as_whole

MOST_PIECES = 2_000_000
_PIECES_PER_WAVE, _ORDER = 48, 10  # Taylor's remainder in acceleration is (2π/48)⁸ / 8! = 2e-12


def fourier(
    mean: ArrayLike, sines: ArrayLike, cosines: ArrayLike, period: float, cycles: int = 1
) -> Trajectory:
    """q(t) = mean + Σₖ sines[k-1] sin(2πkt/period) + cosines[k-1] cos(2πkt/period), for `cycles` periods.

    `sines` and `cosines` have a row for each harmonic and a column for each joint. The motion starts and
    ends at rest if Σₖ k sines[k-1] = 0.
    """
    centre, a, b = as_finite("mean", mean), as_finite("sines", sines), as_finite("cosines", cosines)
    if centre.ndim != 1 or a.shape != b.shape or a.shape[1:] != centre.shape or not a.size:
        raise InputError(
            "mean must have the shape (joints,), and sines and cosines (harmonics, joints), not "
            f"{centre.shape}, {a.shape} and {b.shape}."
        )
    count, seconds = _PIECES_PER_WAVE * len(a), as_positive("period", period)
    cycles = as_whole("cycles", cycles, 1, MOST_PIECES // count)

    rates = 2j * np.pi * np.arange(1, len(a) + 1) / seconds
    waves = np.exp(np.outer(np.arange(count) * (seconds / count), rates))
    pieces = taylor(*(((waves * rates**k) @ (b - 1j * a)).real for k in range(_ORDER)))
    pieces[:, 0] += centre
    return Trajectory(np.linspace(0.0, cycles * seconds, cycles * count + 1), np.tile(pieces, (cycles, 1, 1)))
