"""A robot's page: the arm and its limits."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from armwright.report import page
from armwright.report.clips import Clip, Track
from armwright.report.drawing import home
from armwright.report.page import UNITS, Html
from armwright.report.playback import Playback
from armwright.report.protocol import Report

if TYPE_CHECKING:
    from armwright.robot.robot import Robot


class RobotReport(Report["Robot"]):
    @property
    def robot(self) -> Robot:
        return self.result

    def title(self) -> str:
        return self.robot.name

    def verdict(self) -> str:
        mass = sum(body.inertia.mass for body in self.robot.model.bodies)
        tip = f" Its tip is {self.robot.tip}." if self.robot.tip else ""
        return f"It has {self.robot.dof} joints, and {mass:.4g} kg that move.{tip}"

    def parts(self) -> list[Html]:
        robot, playback = self.robot, Playback(self.robot)
        columns = {x: getattr(robot.limits, x) for x in ("lower", "upper", "velocity", "effort")}
        rows = [
            [name, ", ".join(UNITS[slides]), *(x[j] if np.isfinite(x[j]) else "-" for x in columns.values())]
            for j, (name, slides) in enumerate(zip(robot.joint_names, robot.model.prismatic, strict=True))
        ]
        still = Clip({"": Track(np.zeros(1), home(robot)[None])})
        return [playback.assets, playback.player(still, page.table(["joint", "units", *columns], rows))]
