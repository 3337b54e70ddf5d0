"""What `VelocityIK` minimises for one frame."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError
from armwright.mechanics.kinematics import frame_pose, jacobian
from armwright.model.model import Model
from armwright.spatial import Transform, skew
from armwright.spatial.poses import log_and_derivative, rigid_transform
from armwright.values import Array, as_finite, check_fields


@dataclass(frozen=True, eq=False)
class FrameTask:
    """Bring `frame`, by default the tip, to a target in the world or in the frame `relative_to`.

    The weights multiply the errors in m and rad. Each is one number, or one for each of the target's axes of
    reference. A weight of 0 leaves that error free.
    """

    frame: str | None = None
    relative_to: str | None = None
    _: KW_ONLY
    position: ArrayLike = 1.0
    orientation: ArrayLike = 1.0

    def __post_init__(self) -> None:
        check_fields(self, position=_as_weights, orientation=_as_weights)
        if not (np.any(self.position) or np.any(self.orientation)):
            raise InputError("A task's weights cannot all be 0.")

    def linearised(self, model: Model, q: Array, target: Array) -> tuple[Array, Array, Array]:
        """The error e, the J in e(q + dq) ≈ e - J dq, and the weights. A bare position has three rows."""
        pose, rates = self._relative(model, q)
        if target.shape == (3,):
            return target - pose.translation, rates[:3], np.asarray(self.position)
        goal = rigid_transform(target)
        turn, derivative = log_and_derivative(goal.rotation @ pose.rotation.T)
        return (
            np.concatenate([goal.translation - pose.translation, turn]),
            np.vstack([rates[:3], derivative @ rates[3:]]),
            np.concatenate([self.position, self.orientation]),
        )

    def _relative(self, model: Model, q: Array) -> tuple[Transform, Array]:
        """The frame's pose and Jacobian, as seen from `relative_to`."""
        pose, rates = frame_pose(model, q, self.frame), jacobian(model, q, self.frame)
        if self.relative_to is None:
            return pose, rates
        base, carried = frame_pose(model, q, self.relative_to), jacobian(model, q, self.relative_to)
        linear = rates[:3] - carried[:3] + skew(pose.translation - base.translation) @ carried[3:]
        back = base.rotation.T
        return base.inverse() @ pose, np.vstack([back @ linear, back @ (rates[3:] - carried[3:])])


def _as_weights(name: str, value: ArrayLike) -> Array:
    weights = as_finite(name, value)
    if weights.shape not in ((), (3,)) or (weights < 0).any():
        raise InputError(f"{name} must be one weight or three, none negative, not {weights.tolist()}.")
    return weights + np.zeros(3)
