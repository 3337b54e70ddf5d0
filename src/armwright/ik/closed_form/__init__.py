"""Recognises, from the model's geometry, the arms whose inverse kinematics has a closed form."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from armwright.ik.chain import Chain
from armwright.ik.closed_form import planar, spherical, three_parallel, upright
from armwright.ik.closed_form.axes import Angles, Family, JointAxis
from armwright.ik.closed_form.pairs import Survey
from armwright.mechanics.kinematics import body_poses
from armwright.spatial import Transform, snap
from armwright.trace import Scalar, rint
from armwright.values import Array

_EXACT = 1e-9  # m for each m of arm; below it, the formula's answer needs no polish
FOR_POSE = (planar.for_pose, spherical.for_pose, three_parallel.for_pose)
FOR_UPRIGHT_POSE = (*FOR_POSE, upright.for_pose)  # the last axis is along the first
FOR_POSITION = (planar.for_position, spherical.for_position)


@dataclass(frozen=True)
class ClosedForm:
    family: Family
    home: Transform  # the frame's pose at x = 0
    mismatch: float  # how far the geometry is from the family's own

    @property
    def exact(self) -> bool:
        return self.mismatch < _EXACT

    @property
    def branches(self) -> int:
        return 2**self.family.choices

    def branch(self, wanted: Transform | Array, start: Array, number: Scalar) -> tuple[Array, Scalar]:
        """For a pose or a position: that branch on any turn, and whether a joint is free or nearly so."""
        angles = Angles(start)
        motion = wanted @ self.home.inverse() if isinstance(wanted, Transform) else wanted
        self.family.solve(angles, motion, _signs(number, self.family.choices))
        return np.array(angles.x), angles.singular


def joint_axes(chain: Chain) -> list[JointAxis]:
    """From base to tip; none if joints are coupled or held."""
    if len(chain.bodies) != len(chain) or any(abs(body.multiplier) != 1 for body in chain.bodies):
        return []
    poses = body_poses(chain.model, np.zeros(chain.model.dof))
    return [
        JointAxis(
            snap(body.multiplier * poses[i].rotation[:, 2]),
            snap(poses[i].translation),
            chain.joints.index(body.coordinate),
            body.prismatic,
        )
        for i, body in zip(chain.indices, chain.bodies, strict=True)
    ]


def recognise(
    axes: list[JointAxis], home: Transform, size: float, kinds: Sequence[Callable[..., Family | None]]
) -> ClosedForm | None:
    """The closed form of those kinds that fits best, for a frame that is at `home` at x = 0."""
    if not axes:
        return None
    home = home.snapped()
    fits = []
    for fit in kinds:
        survey = Survey(size)
        if family := fit(axes, home.translation, survey):
            fits.append((survey.overlooked, family))
    if not fits:
        return None
    overlooked, family = min(fits, key=lambda fit: fit[0])
    return ClosedForm(family, home, overlooked)


def _signs(number: Scalar, count: int) -> list[Scalar]:
    """1 or -1 for each binary digit of a whole number, the highest first."""
    shifted = [rint(number / 2**place - 0.49) for place in range(count, -1, -1)]
    return [1.0 - 2.0 * (low - 2.0 * high) for high, low in itertools.pairwise(shifted)]
