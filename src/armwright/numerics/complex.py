"""Complex numbers whose parts may be traced. NumPy computes with arrays of them, as objects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from armwright.trace import Scalar, cos, exp, minimum, sin, sqrt
from armwright.values import Array


@dataclass(frozen=True, eq=False)
class Complex:
    """In arithmetic with a real number, this must be on the left."""

    real: Any
    imag: Any = 0.0

    def __add__(self, other: Any) -> Complex:
        other = _promoted(other)
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Any) -> Complex:
        other = _promoted(other)
        return Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: Any) -> Complex:
        other = _promoted(other)
        return Complex(
            self.real * other.real - self.imag * other.imag, self.real * other.imag + self.imag * other.real
        )

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    def cos_and_sin(self) -> tuple[Complex, Complex]:
        up, c, s = exp(self.imag), cos(self.real), sin(self.real)
        cosh, sinh = 0.5 * (up + 1.0 / up), 0.5 * (up - 1.0 / up)
        return Complex(c * cosh, -s * sinh), Complex(s * cosh, c * sinh)


def _promoted(value: Any) -> Any:
    return value if isinstance(value, Complex) else Complex(value)


def joined(parts: Sequence[Scalar] | Array) -> Array:
    """From the real parts and then the imaginary parts."""
    half = len(parts) // 2
    return np.array([Complex(*pair) for pair in zip(parts[:half], parts[half:], strict=True)])


def parts_of(vector: Array) -> Array:
    return np.array([*(z.real for z in vector), *(z.imag for z in vector)])


def solve(matrix: Array, right: Array) -> tuple[Array, Scalar]:
    """The X in `matrix` X = `right`, and the least pivot. Modified Gram-Schmidt needs no exchange of rows."""
    size, columns, least = len(matrix), np.hstack([matrix, right]), np.inf
    upper = np.empty_like(columns)
    for k in range(size):
        column = columns[:, k]
        square = (np.conj(column) @ column).real
        upper[k, k + 1 :] = [share * (1.0 / square) for share in np.conj(column) @ columns[:, k + 1 :]]
        columns[:, k + 1 :] -= np.outer(column, upper[k, k + 1 :])
        least = minimum(square, least)
    for k in reversed(range(size)):
        upper[:k, size:] -= np.outer(upper[:k, k], upper[k, size:])
    return upper[:, size:], sqrt(least)
