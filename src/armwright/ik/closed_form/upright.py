"""An offset wrist, for targets that put the last axis along the first, as a tool that points down does.

The second and third axes are parallel, and all other neighbours are at right angles. The third and fifth
axes are then both across the first and the fourth. So either those two are parallel, or these.
"""

from collections.abc import Sequence

import numpy as np

from armwright.ik.closed_form.axes import Angles, Family, JointAxis
from armwright.ik.closed_form.pairs import Survey, prepare_backwards
from armwright.spatial import Transform
from armwright.trace import Scalar, less, where
from armwright.values import Array


def for_pose(axes: Sequence[JointAxis], tip: Array, survey: Survey) -> Family | None:
    base, shoulder, elbow, fourth, fifth, last = axes
    arm = survey.parallel(shoulder, elbow)
    if not (arm and all(survey.are_square(axes[i], axes[i + 1]) for i in (0, 2, 3, 4))):
        return None
    up, side = base.direction, shoulder.direction

    def fifth_along_third(angles: Angles, motion: Transform, signs: Sequence[Scalar]) -> None:
        angles.align(fourth, fifth.direction, signs[0] * side)
        wrist, tool = (fourth.turned(axis.point, angles[fourth]) for axis in (fifth, last))
        prepare_backwards(arm, angles, base, tool, motion.apply(last.point), signs[1])
        rest = base.motion(-angles[base]) @ motion
        angles.align(last, rest.rotation.T @ side, signs[0] * fifth.direction)
        arm.carry(angles, wrist, rest.apply(last.turned(fifth.point, -angles[last])), signs[2])
        angles.align(fifth, last.direction, angles.undone(axes[:4], motion.rotation @ last.direction))

    def fourth_along_first(angles: Angles, motion: Transform, signs: Sequence[Scalar]) -> None:
        way, wanted = signs[0] * up, motion.apply(last.point)
        angles.align(fifth, last.direction, fourth.direction * (way @ motion.rotation @ last.direction))
        tool = fifth.turned(last.point, angles[fifth])
        height = up @ (wanted - shoulder.point) - signs[0] * (fourth.direction @ (tool - elbow.point))
        angles.project(shoulder, elbow.point - shoulder.point, up, height, signs[1])
        angles.align(elbow, fourth.direction, angles.undone([shoulder], way))
        forearm = shoulder.motion(angles[shoulder]) @ elbow.motion(angles[elbow])
        hand, link = (fourth.across(x - fourth.point) for x in (tool, forearm.inverse().apply(base.point)))
        reach = base.across(wanted - base.point)
        angles.space(fourth, hand, link, reach @ reach, signs[2])
        angles.align(base, forearm.apply(fourth.turned(tool, angles[fourth])) - base.point, reach)
        angles.align(last, last.normal(), angles.undone(axes[:5], motion.rotation @ last.normal()))

    def solve(angles: Angles, motion: Transform, signs: Sequence[Scalar]) -> None:
        other = Angles(angles.start)
        fifth_along_third(angles, motion, signs[1:])
        fourth_along_first(other, motion, signs[1:])
        angles.x = list(where(less(0.0, signs[0]), np.array(angles.x), np.array(other.x)))

    return Family(4, solve)
