"""Polynomial pieces, as arrays whose last axes are (rising powers, joints). They may be traced."""

import math

import numpy as np

from armwright.trace import Scalar
from armwright.values import Array


def evaluate(piece: Array, x: Scalar) -> tuple[Array, Array, Array]:
    """One piece's value and two derivatives, by Horner's scheme."""
    value = slope = half_curvature = np.zeros(piece.shape[-1])
    for coefficient in piece[::-1]:
        value, slope, half_curvature = value * x + coefficient, slope * x + value, half_curvature * x + slope
    return value, slope, 2.0 * half_curvature


def composed(piece: Array, inner: list[Scalar]) -> Array:
    """One piece p as the polynomial p(inner(x)), where `inner` has rising powers too."""
    result = [piece[-1]]
    for coefficient in piece[-2::-1]:
        product = [coefficient] + [np.zeros(1)] * (len(result) + len(inner) - 2)
        for i, term in enumerate(result):
            for k, factor in enumerate(inner):
                product[i + k] = product[i + k] + term * factor
        result = product
    return np.array(np.broadcast_arrays(*result))


def derivative(pieces: Array) -> Array:
    if pieces.shape[-2] == 1:
        return np.zeros_like(pieces)
    return pieces[..., 1:, :] * np.arange(1.0, pieces.shape[-2])[:, None]


def stretched(pieces: Array, factor: Array | float) -> Array:
    """The pieces p(factor · x), with one factor or one for each piece."""
    return pieces * (np.asarray(factor)[..., None] ** np.arange(pieces.shape[-2]))[..., None]


def padded(pieces: Array, order: int) -> Array:
    """With zeros for the higher powers."""
    zeros = np.zeros((*pieces.shape[:-2], order - pieces.shape[-2], pieces.shape[-1]))
    return np.concatenate([pieces, zeros], axis=-2)


def taylor(*derivatives: Array) -> Array:
    """The pieces that begin with these derivatives, from the zeroth."""
    terms = (value / math.factorial(k) for k, value in enumerate(derivatives))
    return np.stack(np.broadcast_arrays(*terms), axis=-2)


def hermite(span: Array, start: tuple[Array, ...], end: tuple[Array, ...]) -> Array:
    """The cubics that have (q, qd) at both ends of `span`, or the quintics that have (q, qd, qdd)."""
    h = np.asarray(span)[..., None]
    mean = (end[0] - start[0]) / h
    v0, v1 = start[1] - mean, end[1] - mean
    if len(start) == 2:
        terms = [*start, -(2 * v0 + v1) / h, (v0 + v1) / h**2]
    else:
        a0, a1 = 0.5 * h * start[2], 0.5 * h * end[2]
        terms = [
            *start[:2],
            0.5 * start[2],
            (a1 - 3 * a0 - 6 * v0 - 4 * v1) / h**2,
            (3 * a0 - 2 * a1 + 8 * v0 + 7 * v1) / h**3,
            (a1 - a0 - 3 * (v0 + v1)) / h**4,
        ]
    return np.stack(np.broadcast_arrays(*terms), axis=-2)


def subdivide(counts: Array) -> tuple[Array, Array]:
    """For pieces cut into `counts` equal parts: each part's piece, and the share at which it starts."""
    piece = np.repeat(np.arange(len(counts)), counts)
    return piece, (np.arange(len(piece)) - (np.cumsum(counts) - counts)[piece]) / counts[piece]
