"""Recognises, from the model's geometry, the arms whose inverse kinematics has a closed form."""

from dataclasses import dataclass

import numpy as np

from armwright.ik.chain import Chain
from armwright.ik.closed_form import planar, spherical, three_parallel
from armwright.ik.closed_form.axes import Angles, Family, JointAxis
from armwright.ik.closed_form.pairs import Survey
from armwright.ik.goal import Goal
from armwright.mechanics.kinematics import body_poses
from armwright.spatial import Transform, snap
from armwright.trace import Scalar
from armwright.values import Array

_EXACT = 1e-9  # m for each m of arm; below it, the formula's answer needs no polish
_FOR_POSE = (planar.for_pose, spherical.for_pose, three_parallel.for_pose)
_FOR_POSITION = (planar.for_position, spherical.for_position)


@dataclass(frozen=True)
class ClosedForm:
    family: Family
    home: Transform  # the frame's pose at x = 0
    mismatch: float  # how far the geometry is from the family's own

    @property
    def exact(self) -> bool:
        return self.mismatch < _EXACT

    @property
    def rough(self) -> bool:
        """Whether the arm is only near the family, and so may have other solutions near a singularity."""
        return self.mismatch > spherical.QUARTIC_ERROR

    @property
    def branches(self) -> int:
        return 2**self.family.choices

    def branch(self, goal: Goal, start: Array, signs: list[Scalar]) -> tuple[Array, Scalar]:
        """The joint positions for those signs, on any turn, and whether a joint is free or nearly so."""
        angles = Angles(start, 0.0 if self.exact else self.mismatch)
        if goal.rotation is None:
            self.family.solve(angles, goal.position, signs)
        else:
            self.family.solve(angles, Transform(goal.rotation, goal.position) @ self.home.inverse(), signs)
        return np.array(angles.x), angles.singular


def recognise(chain: Chain, whole_pose: bool) -> ClosedForm | None:
    """The closed form for poses of the chain's frame, or for its positions. An exact fit comes first."""
    if len(chain.bodies) != len(chain) or any(abs(body.multiplier) != 1 for body in chain.bodies):
        return None  # coupled joints
    poses = body_poses(chain.model, np.zeros(chain.model.dof))
    home = chain.pose(np.zeros(len(chain))).snapped()
    axes = [
        JointAxis(
            snap(body.multiplier * poses[i].rotation[:, 2]),
            snap(poses[i].translation),
            chain.joints.index(body.coordinate),
            body.prismatic,
        )
        for i, body in zip(chain.indices, chain.bodies, strict=True)
    ]
    fits = []
    for fit in _FOR_POSE if whole_pose else _FOR_POSITION:
        survey = Survey(chain.size)
        if family := fit(axes, home.translation, survey):
            fits.append((survey.overlooked, family))
    if not fits:
        return None
    overlooked, family = min(fits, key=lambda fit: fit[0])
    return ClosedForm(family, home, overlooked)
