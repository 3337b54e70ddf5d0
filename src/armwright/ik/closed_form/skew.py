"""Three turning joints that place a point, with no neighbouring axes in one plane (Pieper's quartic)."""

from collections.abc import Sequence

import numpy as np

from armwright.ik.closed_form.axes import Angles, JointAxis
from armwright.spatial import cross
from armwright.trace import Scalar, less, maximum, scan, sqrt, where
from armwright.values import Array

_HALVINGS = 50


def place(
    angles: Angles, axes: Sequence[JointAxis], point: Array, wanted: Array, signs: Sequence[Scalar]
) -> None:
    """The first joint changes neither the point's height nor its distance from a point of the first axis.

    Those two fix the parts X and Y, across the second axis, of the vector v from that axis to the point.
    With Z the part along it, X² + Y² + Z² = |v|², and each of the four is affine in (cos x₃, sin x₃).
    """
    first, second, third = axes
    foot, knee = first.nearest_to(second), second.nearest_to(first)
    offset, slant = knee - foot, second.across(first.direction)
    goal, one = wanted - foot, np.array([0.0, 0.0, 1.0])

    # Affine functions are rows of coefficients of (cos, sin, 1).
    radius = third.across(point - third.point)
    v = np.column_stack([radius, cross(third.direction, radius), point - radius - knee])
    square = np.array([*(2 * v[:, 2] @ v[:, :2]), radius @ radius + v[:, 2] @ v[:, 2]])
    z = second.direction @ v
    x = ((goal @ goal - offset @ offset) * one - square) / (2 * np.linalg.norm(offset))
    y = ((first.direction @ goal) * one - (first.direction @ second.direction) * z) / np.linalg.norm(slant)
    conic = (
        np.outer(x, x) + np.outer(y, y) + np.outer(z, z) - (np.outer(square, one) + np.outer(one, square)) / 2
    )

    a, b, c = _line_of(conic, signs[0])
    angles.intersect(third, a, b, -c, signs[1])
    turn = angles[third]
    at = np.array([turn.cos, turn.sin, 1.0])
    across = (x @ at) * offset / np.linalg.norm(offset) + (y @ at) * slant / np.linalg.norm(slant)
    angles.align(second, v @ at, across)
    angles.align(first, second.turned(knee + v @ at, angles[second]) - foot, goal)


def _line_of(conic: Array, sign: Scalar) -> Array:
    """One of two lines that cross the unit circle just where a conic of constant upper 2 × 2 does.

    In its principal axes, and on the circle, the conic is A (c² - s²) + 2 B c + 2 C s + D. Adding
    (c² + s² - 1) times some shift makes it a difference of two squares; the shift is between -A and A.
    """
    (low, high), principal = np.linalg.eigh(conic[:2, :2].astype(float))
    principal = principal[:, ::-1]
    A, (B, C), D = (
        max((high - low) / 2, 1e-9 * high),
        conic[2, :2] @ principal,
        conic[2, 2] + (high + low) / 2,
    )

    def halve(state: tuple[Scalar, Scalar], _: Scalar) -> tuple[tuple[Scalar, Scalar], None, bool]:
        shift, width = state
        excess = B * B * (A - shift) - C * C * (A + shift) - (D - shift) * (A * A - shift * shift)
        return (shift + where(less(0.0, excess), width, -width), width / 2), None, False

    shift = scan(halve, (0.0, A / 2), _HALVINGS)[0][0]
    p, m = sqrt(A + shift), sqrt(A - shift)
    # beta = B / p and gamma = C / m, of which one may be 0 / 0; but beta² - gamma² = D - shift.
    beta = where(less(p, m), _signed_root(B, D - shift + (C / m) ** 2), B / p)
    gamma = where(less(p, m), C / m, _signed_root(C, (B / p) ** 2 - D + shift))
    return np.array([*(principal @ np.array([p, sign * m])), beta - sign * gamma])


def _signed_root(like: Scalar, square: Scalar) -> Scalar:
    return where(less(like, 0.0), -1.0, 1.0) * sqrt(maximum(square, 0.0))
