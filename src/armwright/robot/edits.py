"""Edits. Each returns a new robot and leaves the old one as it was."""

from dataclasses import replace
from typing import Self

from numpy.typing import ArrayLike

from armwright.model.description import Drive
from armwright.model.values import as_array
from armwright.robot.base import RobotBase


class Edits(RobotBase):
    def rigid(self) -> Self:
        """The rigid bodies alone: no rotor inertia, damping or friction."""
        joints = tuple(replace(joint, drive=Drive()) for joint in self.description.joints)
        return type(self)(replace(self.description, joints=joints))

    def with_gravity(self, vector: ArrayLike) -> Self:
        """Under another gravity, in m/s² and world axes."""
        return type(self)(replace(self.description, gravity=as_array(vector, (3,), "Gravity")))
