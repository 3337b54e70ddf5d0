"""Six turning joints of which the second to fourth are parallel and the last two cross, as on a UR arm."""

from collections.abc import Sequence

from armwright.ik.closed_form.axes import Angles, Family, JointAxis
from armwright.ik.closed_form.pairs import ROUNDING, ParallelPair, Survey, prepare_backwards
from armwright.ik.closed_form.planar import finish_heading
from armwright.spatial import Transform, cross
from armwright.trace import Scalar, clip, equal, less, logical_and, logical_not, where
from armwright.values import Array

_STRAIGHT = 1e-6  # rad; at a wrist this near to straight, the last joint's angle hardly matters


def for_pose(axes: Sequence[JointAxis], tip: Array, survey: Survey) -> Family | None:
    if len(axes) != 6 or any(axis.prismatic for axis in axes):
        return None
    base, shoulder, elbow, fourth, fifth, last = axes
    arm, wrist = survey.parallel(shoulder, elbow), survey.crossing(fifth, last)
    if (
        not (arm and wrist and survey.parallel(elbow, fourth))
        or min(map(shoulder.tilt, (base, fifth))) < ROUNDING
    ):
        return None
    up = shoulder.direction

    def solve(angles: Angles, motion: Transform, signs: Sequence[Scalar]) -> None:
        # The parallel joints change neither the height of the wrist's centre along `up`, nor `up` itself.
        prepare_backwards(arm, angles, base, wrist.centre, motion.apply(wrist.centre), signs[0])
        rest = base.motion(-angles[base]) @ motion
        angles.swing(shoulder, fifth, last.direction, rest.rotation @ last.direction, signs[2])
        angles.align(last, rest.rotation.T @ up, fifth.rotation(-angles[fifth]) @ up)
        _keep_in_reach(angles, arm, fourth.point, fifth, last, rest)

        planar = rest @ last.motion(-angles[last]) @ fifth.motion(-angles[fifth])
        arm.carry(angles, fourth.point, planar.apply(fourth.point), signs[1])
        finish_heading(angles, (shoulder, elbow, fourth), planar.rotation)

    return Family(3, solve)


def _keep_in_reach(
    angles: Angles, arm: ParallelPair, point: Array, fifth: JointAxis, last: JointAxis, rest: Transform
) -> None:
    """At a straight wrist the last joint is free, but swings `point`. Turn it only as the arm needs."""
    upper_arm, forearm = arm.first.distance(arm.second.point), arm.second.distance(point)
    to_tool = rest.inverse()
    offset = last.across(fifth.turned(point, -angles[fifth]) - last.point)
    shoulder = last.across(to_tool.apply(arm.first.point) - last.point)
    turned = last.rotation(angles[last]) @ shoulder
    needed = (turned - offset) @ (turned - offset)
    possible = clip(needed, (upper_arm - forearm) ** 2, (upper_arm + forearm) ** 2)

    trial = Angles(angles.start)
    side = where(less(last.direction @ cross(offset, turned), 0.0), -1.0, 1.0)
    trial.space(last, shoulder, offset, possible, side)
    lean = last.across(to_tool.rotation @ arm.first.direction)
    stranded = logical_and(less(lean @ lean, _STRAIGHT**2), logical_not(equal(needed, possible)))
    angles[last] = angles[last].unless(stranded, trial[last])
