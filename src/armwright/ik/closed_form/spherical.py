"""Three turning joints that place a point, alone or followed by a spherical wrist about that point."""

from collections.abc import Sequence

import numpy as np

from armwright.ik.closed_form.axes import Angles, Family, JointAxis
from armwright.ik.closed_form.pairs import ROUNDING, Survey, prepare_backwards
from armwright.spatial import Transform, cross
from armwright.trace import Scalar, less, maximum, scan, sqrt, where
from armwright.values import Array

QUARTIC_ERROR = 1e-8  # at a double root
_HALVINGS = 50


def for_position(axes: Sequence[JointAxis], point: Array, survey: Survey) -> Family | None:
    """Any further joints must not move the point."""
    if len(axes) < 3 or any(axis.prismatic for axis in axes):
        return None
    first, second, third, *wrist = axes
    if not all(survey.lies_on(point, axis) for axis in wrist):
        return None
    if third.distance(point) < ROUNDING * survey.size:
        return None
    if max(first.tilt(second), first.tilt(third)) < ROUNDING:  # planar, and so redundant
        return None
    outer = survey.parallel(second, third)
    inner = None if outer else survey.parallel(first, second) or survey.crossing(first, second)
    pair = outer or inner or survey.crossing(second, third)
    if pair is None:
        if min(first.tilt(second), second.tilt(third)) < ROUNDING:  # two joints on one axis
            return None
        survey.overlooked = max(survey.overlooked, QUARTIC_ERROR)

    def solve(angles: Angles, wanted: Array, signs: Sequence[Scalar]) -> None:
        if pair is None:
            _place_by_quartic(angles, axes[:3], point, wanted, signs)
        elif inner:
            pair.prepare(angles, third, point, wanted, signs[0])
            pair.carry(angles, third.turned(point, angles[third]), wanted, signs[1])
        else:
            reached = prepare_backwards(pair, angles, first, point, wanted, signs[0])
            pair.carry(angles, point, reached, signs[1])

    return Family(2, solve)


def for_pose(axes: Sequence[JointAxis], tip: Array, survey: Survey) -> Family | None:
    if len(axes) != 6:
        return None
    wrist, last = survey.crossing(axes[3], axes[4]), axes[5]
    if wrist is None or axes[4].tilt(last) < ROUNDING:
        return None
    if not (arm := for_position(axes, wrist.centre, survey)):
        return None

    def solve(angles: Angles, motion: Transform, signs: Sequence[Scalar]) -> None:
        def undone(vector: Array, joints: Sequence[JointAxis]) -> Array:
            vector = motion.rotation @ vector
            for axis in joints:
                vector = axis.rotation(-angles[axis]) @ vector
            return vector

        arm.solve(angles, motion.apply(wrist.centre), signs)
        wrist.aim(angles, last.direction, undone(last.direction, axes[:3]), signs[2])
        angles.align(last, last.normal(), undone(last.normal(), axes[:5]))

    return Family(3, solve)


def _place_by_quartic(
    angles: Angles, axes: Sequence[JointAxis], point: Array, wanted: Array, signs: Sequence[Scalar]
) -> None:
    """For three axes of which no neighbours lie in one plane (Pieper's quartic).

    The first joint changes neither the point's height nor its distance from a point of the first axis.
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
    squares = np.outer(x, x) + np.outer(y, y) + np.outer(z, z)
    conic = squares - (np.outer(square, one) + np.outer(one, square)) / 2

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
    A, D = max((high - low) / 2, 1e-9 * high), conic[2, 2] + (high + low) / 2
    B, C = conic[2, :2] @ principal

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
