"""Raghavan and Roth's elimination: a loop of six turning joints comes down to one equation in one angle.

The loop is Z₁ A₁ Z₂ A₂ ··· Z₆ A₆ = I, where Zᵢ turns about z by θᵢ. So the sixth axis is in the same place
by either way round: A₂ Z₃ A₃ Z₄ A₄ Z₅ A₅ axis = Z₂⁻¹ A₁⁻¹ Z₁⁻¹ A₆⁻¹ axis. With its point p and direction l,
fifteen features of an axis move linearly: p, l, p × l, (p·p) l - 2 (p·l) p, p·p, p·l and 1.
Each side is thus linear in (1, cos θ, sin θ) of each of its angles.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from armwright.ik.loop import turn
from armwright.spatial import Transform, cross, skew
from armwright.trace import Scalar, atan2, cos, equal, less, logical_and, maximum, sign, sin, sqrt, where
from armwright.values import Array

_X, _Y, _KEPT = [0, 3, 6, 9], [1, 4, 7, 10], [2, 5, 8, 11, 12, 13]  # a turn about z keeps the last six
_LEAST_PIVOT = 1e-6  # for a loop of unit size
_ALIKE = 1e-3  # relative
_TINY = 1e-280


class Resultant:
    """Zero at the θ₃ of every solution, and a trigonometric polynomial of degree 8 in it."""

    def __init__(self, links: Sequence[Transform]) -> None:
        self.links = links
        a1, a2, a3, a4, a5, a6 = links
        one, c, s = _harmonics(_features(a6.inverse())[:, None])
        self._right = right = _action(a1.inverse()) @ np.hstack([one, c, -s])  # by (1, cos θ₁, sin θ₁)

        # Four sums of the features that Z₂ keeps are free of θ₁. So is one complex sum of the others.
        reduced = _triangulated(np.hstack([right[_KEPT, 1:], np.eye(6)]), 2)
        self._first = reduced[:2]
        real, imaginary = _null_vector(right[_X], right[_Y])
        square = real @ real + imaginary @ imaginary
        sums = np.zeros((6, 15), right.dtype)
        sums[:4, _KEPT], sums[:4, 14] = reduced[2:, 2:], -reduced[2:, 2:] @ right[_KEPT, 0]
        sums[4:, _X + _Y] = np.array([[*real, *-imaginary], [*imaginary, *real]]) / sqrt(square + _TINY)
        # Whether θ₁ and θ₂ follow from the other angles.
        self.regular = logical_and(
            less(_LEAST_PIVOT**2, square), less(_LEAST_PIVOT, abs(reduced[0, 0] * reduced[1, 1]))
        )

        left = _action(a3) @ _half_angles(_action(a4) @ _half_angles(_features(a5)[:, None]))
        self._terms = (sums @ _action(a2)) @ np.hstack(_harmonics(left))

    def _factors(self, angle: Scalar) -> tuple[Scalar, Array]:
        """The six sums, and the same times x₄, are linear in x₄ⁱ x₅ʲ (i < 4, j < 3), with x = tan θ/2.

        Gives the determinant of those twelve, and a triangular system in the six unknowns with i = 1, 2.
        """
        one, c, s = np.split(self._terms.reshape(6, 27, *[1] * np.ndim(angle)), 3, axis=1)
        sums = one + c * cos(angle) + s * sin(angle)
        low, high = _triangulated(sums, 3), _triangulated(np.roll(sums, 3, axis=1), 3)
        middle = _triangulated(np.concatenate([low[3:, 3:], high[3:, 3:]]), 5)
        pivots = [low[i, i] * high[i, i] for i in range(3)] + [middle[i, i] for i in range(6)]
        return math.prod(pivots), middle

    def __call__(self, angle: Scalar) -> Scalar:
        return self._factors(angle)[0]

    def solution(self, third: Scalar, side: Scalar) -> tuple[Array, Scalar, Scalar]:
        """The six angles at a root, the square of the gap that they leave in the loop, and their kind.

        Two solutions may share θ₃. `side` is 1 or -1 to pick one at such a double root, and else 0.
        The kind is 1 for real angles, -1 for one of a complex pair, and 0 if the two cannot be told apart.
        """
        null = _least_singular_vectors(self._factors(third)[1])
        shared, kind = _monomials_among(null, side)
        y = where(equal(side, 0.0), null[0], shared).reshape(2, 3)
        fourth = atan2(2 * y[0] @ y[1], y[0] @ y[0] - y[1] @ y[1])
        weight = y[:, 0] + y[:, 2]
        fifth = atan2(2 * weight @ y[:, 1], weight @ (y[:, 0] - y[:, 2]))

        a1, a2, a3, a4, a5, a6 = self.links
        arm = a2 @ turn(third) @ a3 @ turn(fourth) @ a4 @ turn(fifth) @ a5
        left = _features(arm)
        (r00, r01), (_, r11) = self._first[:, :2]
        b0, b1 = self._first[:, 2:] @ (left[_KEPT] - self._right[_KEPT, 0])
        first = atan2(b1 * r00 * r00 * r11, (b0 * r11 - r01 * b1) * r00 * r11)
        right = self._right @ np.array([1.0, cos(first), sin(first)])
        second = atan2(
            left[_X] @ right[_Y] - left[_Y] @ right[_X], left[_X] @ right[_X] + left[_Y] @ right[_Y]
        )

        rest = a6 @ turn(first) @ a1 @ turn(second) @ arm  # Z₆⁻¹
        sixth = atan2(rest.rotation[0, 1], rest.rotation[0, 0])
        gap = np.concatenate([rest.translation, rest.rotation[:, 2] - [0.0, 0.0, 1.0]])
        return (
            np.array([first, second, third, fourth, fifth, sixth]),
            gap @ gap,
            where(equal(side, 0.0), 1.0, kind),
        )


def _features(frame: Transform) -> Array:
    """Of its z axis."""
    p, z = frame.translation, frame.rotation[:, 2]
    return np.array([*p, *z, *cross(p, z), *((p @ p) * z - 2 * (p @ z) * p), p @ p, p @ z, 1.0])


def _action(link: Transform) -> Array:
    """The matrix by which the link moves features."""
    r, t = link.rotation, link.translation
    none, zero, moment, back = np.zeros((3, 3)), np.zeros(3), skew(t) @ r, t @ r
    column: Any = t[:, None]
    return np.vstack(
        [
            np.column_stack([r, none, none, none, zero, zero, t]),
            np.column_stack([none, r, none, none, zero, zero, zero]),
            np.column_stack([none, moment, r, none, zero, zero, zero]),
            np.column_stack([none, (t @ t) * r - 2 * column * back, -2 * moment, r, zero, -2 * t, zero]),
            [*(2 * back), *zero, *zero, *zero, 1.0, 0.0, t @ t],
            [*zero, *back, *zero, *zero, 0.0, 1.0, 0.0],
            np.eye(15)[14],
        ]
    )


def _harmonics(features: Array) -> tuple[Array, Array, Array]:
    """Columns of features, turned about z: the terms in 1, cos θ and sin θ."""
    one, c, s = features.copy(), np.zeros_like(features), np.zeros_like(features)
    one[_X + _Y], c[_X + _Y], s[_X], s[_Y] = 0.0, features[_X + _Y], -features[_Y], features[_X]
    return one, c, s


def _half_angles(features: Array) -> Array:
    """The same times 1 + x², side by side as the terms in 1, x and x²."""
    one, c, s = _harmonics(features)
    return np.hstack([one + c, 2 * s, one - c])


def _triangulated(matrix: Array, columns: int) -> Array:
    """Householder's reflections clear that many columns below the diagonal. They need no pivoting."""
    matrix = matrix.copy()
    for k in range(columns):
        v = matrix[k:, k].copy()
        norm = sqrt((v * v).sum(0) + _TINY) * where(less(v[0], 0.0), -1.0, 1.0)
        v[0] += norm
        rest = matrix[k:, k + 1 :]
        rest -= v[:, None] * ((v[:, None] * rest).sum(0) * (1.0 / (norm * v[0])))
        matrix[k, k], matrix[k + 1 :, k] = -norm, 0.0
    return matrix


def _null_vector(real: Array, imaginary: Array) -> tuple[Array, Array]:
    """The n with nᵀ M = 0, for a complex 4 × 3 matrix M: its signed minors."""

    def minor(i: int, j: int, k: int) -> Array:
        a = cross(real[j], real[k]) - cross(imaginary[j], imaginary[k])
        b = cross(real[j], imaginary[k]) + cross(imaginary[j], real[k])
        return np.array([real[i] @ a - imaginary[i] @ b, real[i] @ b + imaginary[i] @ a])

    minors = np.array([minor(1, 2, 3), -minor(0, 2, 3), minor(3, 0, 1), -minor(2, 0, 1)])
    return minors[:, 0], minors[:, 1]


def _least_singular_vectors(upper: Array) -> Array:
    """The last two, as rows, by a step of inverse iteration with Rᵀ R."""
    size = len(upper)
    inverse = [1.0 / where(less(abs(upper[i, i]), 1e-20), 1e-20, upper[i, i]) for i in range(size)]
    y = np.cos(np.outer(np.arange(size), [1.1, 2.3])).astype(upper.dtype)
    for matrix, order in (upper.T, range(size)), (upper, range(size)[::-1]):
        for done, i in enumerate(order):
            y[i] = (y[i] - sum(matrix[i, j] * y[j] for j in order[:done])) * inverse[i]
        y[:, 0] *= 1.0 / sqrt(y[:, 0] @ y[:, 0])
        y[:, 1] -= y[:, 0] * (y[:, 0] @ y[:, 1])
        y[:, 1] *= 1.0 / sqrt(y[:, 1] @ y[:, 1] + _TINY)
    return y.T


def _monomials_among(plane: Array, side: Scalar) -> tuple[Array, Scalar]:
    """One of the two vectors (1, x₄) ⊗ (1, x₅, x₅²) in a plane, and their kind.

    Such a vector has yᵢ yⱼ = yₖ yₗ for the indices below. If the plane holds two, then at the angle φ/2 in
    it all of those are one equation, a cos φ + b sin φ + c = 0.
    """
    u, v = plane
    i, j, k, m = np.array([(0, 4, 1, 3), (0, 5, 2, 3), (1, 5, 2, 4), (0, 2, 1, 1), (3, 5, 4, 4)]).T
    uu, vv, uv, vu = (a[i] * b[j] - a[k] * b[m] for a, b in ((u, u), (v, v), (u, v), (v, u)))
    equations = np.column_stack([uu - vv, uv + vu, uu + vv])
    gram = equations.T @ equations
    a, b, c = best = functools.reduce(lambda x, y: where(less(x @ x, y @ y), y, x), equations)
    size, reach = best @ best, a * a + b * b - c * c
    root = side * sqrt(maximum(reach, 0.0))
    half = 0.5 * atan2(a * root - b * c, -a * c - b * root)
    alike = less(np.trace(gram) * size - best @ gram @ best, (_ALIKE * size) ** 2)
    distinct = logical_and(alike, less(_ALIKE * (size + _ALIKE), abs(reach)))
    return u * cos(half) + v * sin(half), where(distinct, sign(reach), 0.0)
