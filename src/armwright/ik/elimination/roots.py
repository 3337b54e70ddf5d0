"""The real roots of a trigonometric polynomial of degree 8, from samples that carry rounding noise.

Its extrema are found first. A simple root lies between two of opposite sign, and a double root at one that
is zero to within the noise. Where roots crowd together the values between them drown in it, and the
list is then in doubt.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import polynomial

from armwright.ik.collection import appended
from armwright.ik.lanes import Lanes
from armwright.trace import (
    Scalar,
    cos,
    less,
    local_table,
    logical_not,
    row,
    scan,
    set_row,
    sin,
    sqrt,
    when,
    where,
)
from armwright.values import Array

DEGREE = 8
ANGLES = np.arange(24) * (2 * math.pi / 24)  # of the samples; the harmonics 9 to 12 then measure the noise
_ORDERS = np.arange(1.0, DEGREE + 1)
_SAFETY = 100.0  # times the measured noise
_NEAR_MISS = 0.05  # rad, the imaginary part of a root that may be a solution within tolerance
_QUARTER, _NARROWEST = math.pi / 2, 1e-7  # rad


def _harmonics(angles: Array, orders: Array) -> Array:
    phase = np.outer(angles, orders)
    return np.hstack([np.cos(phase), np.sin(phase)])


# Row i is the share of sample i in the constant, the cosines and sines of `_ORDERS`, and the noise.
FOURIER = (
    np.hstack([np.full((24, 1), 0.5), _harmonics(ANGLES, _ORDERS), _harmonics(ANGLES, np.arange(9, 13))]) / 12
)


def _bernstein() -> Array:
    """[quarter, harmonic]: the coefficients of its derivative, as a form of degree 16 in (cos θ/2, sin θ/2).

    With that vector as α z₀ + β z₁, for z = e^(iθ/2) at the quarter's ends, e^(ikθ) is z⁸⁺ᵏ z̄⁸⁻ᵏ.
    """
    table = np.zeros((4, 2, DEGREE, 2 * DEGREE + 1))
    for quarter, k in np.ndindex(4, DEGREE):
        z = np.exp(0.5j * _QUARTER * np.array([quarter, quarter + 1]))
        wave = np.convolve(
            polynomial.polypow(z, DEGREE + k + 1), polynomial.polypow(z.conj(), DEGREE - k - 1)
        )
        table[quarter, :, k] = -(k + 1) * wave.imag, (k + 1) * wave.real
    return table.reshape(4 * 2 * DEGREE, -1) / [math.comb(2 * DEGREE, i) for i in range(2 * DEGREE + 1)]


@dataclass(frozen=True)
class Series:
    coefficients: Array  # the constant, then by cos kθ and by sin kθ; of unit norm
    noise: Scalar  # a bound on the error of a value

    @classmethod
    def of(cls, spectrum: Array) -> "Series":
        """From samples times `FOURIER`."""
        signal, noise = np.split(spectrum, [2 * DEGREE + 1])
        scale = 1.0 / sqrt(signal @ signal + 1e-300)
        return cls(signal * scale, _SAFETY * (sqrt(noise @ noise + 1e-300) * scale + 1e-16))

    def derivatives(self, angle: Scalar) -> list[Scalar]:
        """The value and the first four."""
        waves = [(cos(angle), sin(angle))]
        for k in range(1, DEGREE):
            (c, s), (d, t) = waves[k // 2], waves[(k - 1) // 2]
            waves.append((c * d - s * t, s * d + c * t))
        (c, s), (a, b) = np.array(waves).T, self.coefficients[1:].reshape(2, DEGREE)
        even, odd = a * c + b * s, b * c - a * s
        terms = odd, -even, -odd, even
        return [self.coefficients[0] + even.sum(), *(x @ _ORDERS**n for n, x in enumerate(terms, start=1))]

    def root_error(self) -> float:
        """In rad, the most by which the noise may move a real root. In floats."""
        half = np.array([1, -1j]) @ self.coefficients[1:].reshape(2, DEGREE) / 2
        roots = np.roots([*half[::-1], self.coefficients[0], *half.conj()])
        slopes = [abs(self.derivatives(x)[1]) for x in np.angle(roots[abs(abs(roots) - 1) < _NEAR_MISS])]
        return float(self.noise / (min(slopes, default=1.0) + 1e-12))

    def zero(self, order: int, below: Scalar, above: Scalar) -> Scalar:
        """Of that derivative, between angles at which it is below and above 0: by Newton, or halving."""

        def step(state: Array, _: Scalar) -> tuple[Array, None, Scalar]:
            x, below, above = state
            value, slope = self.derivatives(x)[order : order + 2]
            below, above = where(less(value, 0.0), np.array([x, above]), np.array([below, x]))
            newton = x - value / (slope + 1e-100)
            inside = logical_not(less(0.0, (newton - below) * (newton - above)))
            following = where(inside, newton, 0.5 * (below + above))
            return np.array([following, below, above]), None, less(abs(following - x), 1e-11)

        return scan(step, np.array([0.5 * (below + above), below, above]), 60)[0][0]

    def _extrema(self, wanted: Scalar) -> tuple[Any, Scalar]:
        """Their brackets in rising order, and count. Arcs are halved until Descartes' rule decides."""
        size, bernstein, quarters = 2 * DEGREE + 1, _bernstein(), where(wanted, 4.0, 0.0)
        stack, brackets = local_table(32, size + 2, cleared=False), local_table(2 * DEGREE + 1, 2)

        def quarter(_: None, i: Scalar) -> tuple[None, None, bool]:
            def add(total: Array, k: Scalar) -> tuple[Array, None, bool]:
                return total + row(self.coefficients, k + 1) * row(bernstein, i * 2 * DEGREE + k), None, False

            set_row(
                stack, quarters - 1 - i, [*scan(add, np.zeros(size), 2 * DEGREE)[0], i * _QUARTER, _QUARTER]
            )
            return None, None, False

        def examine(state: tuple[Scalar, Scalar], _: Scalar) -> tuple[tuple[Scalar, Scalar], None, Scalar]:
            top, count = state
            *b, start, width = row(stack, top)
            negative = where(less(np.array(b), 0.0), 1.0, 0.0)
            changes = abs(np.diff(negative)).sum()
            split = less(1.5, changes) & less(_NARROWEST, width)
            found = less(0.5, abs(negative[0] - negative[-1])) & logical_not(split)
            ends = where(less(b[0], 0.0), np.array([start, start + width]), np.array([start + width, start]))

            def halve(_: None) -> None:  # de Casteljau's algorithm, on a circle
                levels, weight = [np.array(b)], 0.5 / cos(0.25 * width)
                while len(levels) < size:
                    levels.append((levels[-1][:-1] + levels[-1][1:]) * weight)
                set_row(stack, top, [*(x[-1] for x in levels[::-1]), start + 0.5 * width, 0.5 * width])
                set_row(stack, top + 1, [*(x[0] for x in levels), start, 0.5 * width])

            when(split, halve, None, hoist=False)
            top += where(split, 1.0, -1.0)
            return (top, appended(brackets, count, ends, found)), None, less(top, 0.0)

        scan(quarter, None, quarters)
        return brackets, scan(examine, (quarters - 1, 0.0), 250 * quarters)[0][1]

    def roots(self, wanted: Scalar, lanes: Lanes) -> tuple[Any, Scalar, Scalar]:
        """A table, its count of rows, and whether it is sure to hold every root, none being more than double.

        A row is a bracket for `zero`; a side, which is 0 for a simple root, and ±1 for a double one;
        and 1 if it is really a near miss, a pair of complex roots close to the real line.
        """
        brackets, count = self._extrema(wanted)
        roots = local_table(6 * DEGREE + 2, 4)

        def extremum(i: Scalar) -> Array:
            """The angles 0 and 2π count as the first and the last."""
            inner = less(0.5, i) & less(i, count + 0.5)
            end = where(less(0.5, i), 4 * _QUARTER, 0.0)
            angle = self.zero(1, *where(inner, row(brackets, i - 1), end))
            value, _, second, third, fourth = self.derivatives(angle)
            double = less(abs(value), self.noise)
            # Within this distance the parabola leaves the noise, and higher terms must not matter.
            reach = 2 * sqrt(self.noise / (abs(second) + 1e-100))
            unclear = double & (~inner | less(abs(second), reach * (abs(third) + reach * abs(fourth))))
            near = inner & less(0.0, value * second) & less(abs(value), 0.5 * _NEAR_MISS**2 * abs(second))
            sign = where(double, 0.0, where(less(value, 0.0), -1.0, 1.0))
            return np.array([angle, sign, where(near & ~double, 1.0, 0.0), where(unclear, 1.0, 0.0)])

        def list_roots(state: tuple[Scalar, ...], _: Scalar, this: Array) -> tuple[Scalar, ...]:
            (found, sure, before, sign_before), (angle, sign, near, unclear) = state, this
            ends = where(less(sign, 0.0), np.array([angle, before]), np.array([before, angle]))
            found = appended(roots, found, [*ends, 0.0, 0.0], less(sign * sign_before, 0.0))
            for side in 1.0, -1.0:
                found = appended(roots, found, [angle, angle, side, near], less(abs(sign) - near, 0.5))
            return found, sure & less(unclear, 0.5) & less(0.5, abs(sign) + abs(sign_before)), angle, sign

        found, sure, *_ = lanes.fold(
            where(wanted, count + 2, 0.0), extremum, list_roots, (0.0, wanted, 0.0, 0.0)
        )
        return roots, found, sure
