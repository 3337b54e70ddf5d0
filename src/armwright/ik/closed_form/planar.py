"""Planar arms of two or three links, and the SCARA, which adds a slide along their axes."""

from collections.abc import Sequence

import numpy as np

from armwright.ik.closed_form.axes import Angles, Family, JointAxis
from armwright.ik.closed_form.pairs import ParallelPair, Survey
from armwright.spatial import Transform
from armwright.trace import Scalar
from armwright.values import Array


def finish_heading(angles: Angles, axes: Sequence[JointAxis], rotation: Array) -> None:
    """Turn the last of some parallel axes by what the others leave of `rotation`."""
    *others, last = axes
    angles.align(last, last.normal(), rotation @ last.normal())
    angles.x[last.joint] -= sum(np.sign(a.direction @ last.direction) * angles.x[a.joint] for a in others)


def _parts(
    axes: Sequence[JointAxis], survey: Survey
) -> tuple[ParallelPair, list[JointAxis], list[JointAxis]] | None:
    """The first two links, all turning joints, and the slide if there is one."""
    turning, sliding = [a for a in axes if not a.prismatic], [a for a in axes if a.prismatic]
    if len(turning) not in (2, 3) or len(sliding) > 1:
        return None
    if not all(survey.are_parallel(axes[0], axis) for axis in axes):
        return None
    pair = survey.parallel(*turning[:2])
    return (pair, turning, sliding) if pair else None


def _slide(angles: Angles, sliding: Sequence[JointAxis], point: Array, wanted: Array) -> None:
    for axis in sliding:
        angles.x[axis.joint] = axis.direction @ (wanted - point)


def for_pose(axes: Sequence[JointAxis], tip: Array, survey: Survey) -> Family | None:
    if not (parts := _parts(axes, survey)):
        return None
    pair, turning, sliding = parts
    wrist = turning[-1].point
    if len(turning) == 3 and not survey.parallel(*turning[1:]):
        return None

    def solve(angles: Angles, motion: Transform, signs: Sequence[Scalar]) -> None:
        wanted = motion.apply(wrist)
        if len(turning) == 3:
            pair.carry(angles, wrist, wanted, signs[0])
        else:
            angles.align(pair.first, wrist - pair.first.point, wanted - pair.first.point)
        finish_heading(angles, turning, motion.rotation)
        _slide(angles, sliding, wrist, wanted)

    return Family(len(turning) - 2, solve)


def for_position(axes: Sequence[JointAxis], tip: Array, survey: Survey) -> Family | None:
    """A third turning joint is allowed if it does not move the tip."""
    if not (parts := _parts(axes, survey)):
        return None
    pair, turning, sliding = parts
    if not all(survey.lies_on(tip, axis) for axis in turning[2:]):
        return None

    def solve(angles: Angles, wanted: Array, signs: Sequence[Scalar]) -> None:
        pair.carry(angles, tip, wanted, signs[0])
        _slide(angles, sliding, tip, wanted)

    return Family(1, solve)
