"""The robot that users hold."""

from __future__ import annotations

import reprlib
from typing import TYPE_CHECKING

from armwright.errors import InputError
from armwright.results import Shown
from armwright.robot.derivatives import Derivatives
from armwright.robot.dynamics import Dynamics
from armwright.robot.edits import Edits
from armwright.robot.kinematics import Kinematics
from armwright.robot.parameters import Parameters

if TYPE_CHECKING:
    from armwright.robot.report import RobotReport


class Robot(Kinematics, Dynamics, Derivatives, Parameters, Edits, Shown):
    """A fixed-base arm, or tree of joints. It is immutable, thread-safe and picklable.

    Every method takes one state or, on leading axes that broadcast, a batch, and compiles on first use.
    """

    def report(self) -> RobotReport:
        from armwright.robot.report import RobotReport

        return RobotReport(self)


def require_robot(what: str, robot: object) -> None:
    """`what` names the function that was given it."""
    if not isinstance(robot, Robot):
        raise InputError(f"{what} takes a Robot, as armwright.load returns, not {reprlib.repr(robot)}.")
