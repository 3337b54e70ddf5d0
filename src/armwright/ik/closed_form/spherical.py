"""Three turning joints that place a point, alone or followed by a spherical wrist about that point."""

from collections.abc import Sequence

from armwright.ik.closed_form.axes import Angles, Family, JointAxis
from armwright.ik.closed_form.pairs import ROUNDING, Survey, prepare_backwards
from armwright.spatial import Transform
from armwright.trace import Scalar
from armwright.values import Array


def for_position(axes: Sequence[JointAxis], point: Array, survey: Survey) -> Family | None:
    """Two neighbours among them must lie in one plane, and any further joints must not move the point."""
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
        return None

    def solve(angles: Angles, wanted: Array, signs: Sequence[Scalar]) -> None:
        if inner:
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
        arm.solve(angles, motion.apply(wrist.centre), signs)
        wrist.aim(angles, last.direction, angles.undone(axes[:3], motion.rotation @ last.direction), signs[2])
        angles.align(last, last.normal(), angles.undone(axes[:5], motion.rotation @ last.normal()))

    return Family(3, solve)
