"""`Robot`'s kinematics."""

from typing import Literal

from numpy.typing import ArrayLike

from armwright.backends import native
from armwright.mechanics import kinematics
from armwright.robot.base import RobotBase
from armwright.trace import Array


class Kinematics(RobotBase):
    @native
    def pose(self, q: ArrayLike, frame: str | None = None) -> Array:
        """The 4 × 4 pose of a frame in the world. The default frame is the tip."""
        return self._call(kinematics.pose, {"q": q}, frame=frame)

    @native
    def jacobian(
        self, q: ArrayLike, frame: str | None = None, axes: Literal["world", "local"] = "world"
    ) -> Array:
        """The 6 × dof matrix from joint velocities to the twist of a frame's origin, linear part first.

        The twist is in the world's axes, or in the frame's own with `axes="local"`.
        """
        return self._call(kinematics.jacobian, {"q": q}, frame=frame, axes=axes)
