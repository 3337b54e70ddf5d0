"""Polynomial pieces, as arrays whose last axes are (rising powers, joints). They may be traced."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from armwright.backends import Compiled
from armwright.trace import Argument, Scalar, maximum
from armwright.values import Array

BLOCK = 16_384  # pieces


def each_piece(function: Callable[..., Any], *arrays: Array, common: int = 0) -> Any:
    """`function(None, *rows)`, compiled, on each row of the arrays. The last `common` are given whole."""
    own = len(arrays) - common
    shapes = [array.shape[i < own :] for i, array in enumerate(arrays)]
    return _compiled(function, *shapes)(*arrays)


@functools.lru_cache(maxsize=256)
def _compiled(function: Callable[..., Any], *shapes: tuple[int, ...]) -> Compiled:
    return Compiled(function, None, piece_arguments(*shapes))


@functools.lru_cache(maxsize=256)
def piece_arguments(*shapes: tuple[int, ...]) -> tuple[Argument, ...]:
    return tuple(Argument(f"part {i} of the path", shape) for i, shape in enumerate(shapes))


def in_blocks(count: int) -> list[slice]:
    """So many rows, in parts whose working arrays stay small."""
    return [slice(first, min(first + BLOCK, count)) for first in range(0, count, BLOCK)]


def largest(values: Iterable[Scalar]) -> Scalar:
    return functools.reduce(maximum, values)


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
    piece = np.arange(len(counts)).repeat(counts)
    return piece, (np.arange(len(piece)) - (counts.cumsum() - counts)[piece]) / counts[piece]
