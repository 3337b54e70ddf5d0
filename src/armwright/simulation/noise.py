"""Gaussian noise from a generator that is three numbers of a state, so that it can be kept and branched.

It is Wichmann and Hill's sum of three congruential generators, of period 7e12. Every product is below 2²⁴,
so float32 computes the same sequence.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError
from armwright.trace import cos, log, maximum, rint, sin, sqrt
from armwright.values import Array, as_numbers

_MULTIPLIERS, _MODULI = np.array([171.0, 172.0, 170.0]), np.array([30269.0, 30307.0, 30323.0])
_LEAST_UNIFORM = 1e-12


def as_seeds(name: str, value: ArrayLike) -> Array:
    seeds = as_numbers(name, value)
    if seeds.dtype.kind == "f" or (seeds < 0).any():
        raise InputError(f"{name} must be a whole number that is not negative, not {value!r}.")
    return seeds


def seeded(seeds: ArrayLike) -> Array:
    """A generator for each seed. The SplitMix64 hash makes those of neighbouring seeds unrelated."""
    x = np.asarray(seeds).astype(np.uint64)[..., None] * np.uint64(3) + np.arange(1, 4, dtype=np.uint64)
    x = x * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
    return 1.0 + x % (_MODULI - 1).astype(np.uint64)


def normal_pairs(generator: Array, count: int) -> tuple[Array, Array]:
    """2 × `count` standard normal numbers, by the Box-Muller transform, and the generator after them."""
    uniform = []  # from -1/2 to 1/2
    for _ in range(2 * count):
        generator = generator * _MULTIPLIERS
        generator = generator - _MODULI * rint(generator * (1.0 / _MODULI))
        total = generator @ (1.0 / _MODULI)
        uniform.append(total - rint(total))
    radius = sqrt(-2.0 * log(maximum(2.0 * abs(np.array(uniform[::2])), _LEAST_UNIFORM)))
    angle = 2 * math.pi * np.array(uniform[1::2])
    return np.array([radius * cos(angle), radius * sin(angle)]), generator
