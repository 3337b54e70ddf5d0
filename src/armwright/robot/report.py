"""A robot's page: the arm and its limits."""

import numpy as np

from armwright.report import page
from armwright.report.clips import Clip, Track
from armwright.report.drawing import home
from armwright.report.page import UNITS, Html
from armwright.report.playback import Playback
from armwright.report.protocol import Report
from armwright.robot.robot import Robot


class RobotReport(Report[Robot]):
    def __init__(self, robot: Robot) -> None:
        super().__init__(robot, robot.name)

    def verdict(self) -> str:
        mass = sum(body.inertia.mass for body in self.result.model.bodies)
        tip = f" Its tip is {self.result.tip}." if self.result.tip else ""
        return f"It has {self.result.dof} joints, and {mass:.4g} kg that move.{tip}"

    def parts(self) -> list[Html]:
        robot, playback = self.result, Playback(self.result)
        columns = {x: getattr(robot.limits, x) for x in ("lower", "upper", "velocity", "effort")}
        rows = [
            [name, ", ".join(UNITS[slides]), *(x[j] if np.isfinite(x[j]) else "-" for x in columns.values())]
            for j, (name, slides) in enumerate(zip(robot.joint_names, robot.model.prismatic, strict=True))
        ]
        still = Clip({"": Track(np.zeros(1), home(robot)[None])})
        return [playback.assets, playback.player(still, page.table(["joint", "units", *columns], rows))]
