"""A robot's page: the arm and its limits."""

import numpy as np

from armwright.report import page
from armwright.report.drawing import home
from armwright.report.page import Html
from armwright.report.playback import Clip, Playback, Track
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
        robot = self.result
        columns = {x: getattr(robot.limits, x) for x in ("lower", "upper", "velocity", "effort")}
        rows = [
            [name, f"{length}, {effort}", *(x[j] if np.isfinite(x[j]) else "-" for x in columns.values())]
            for j, (name, length, effort, _) in enumerate(page.shown_joints(robot.model))
        ]
        still = Clip({"": Track(np.zeros(1), home(robot)[None])})
        return [Playback(robot).player(still, page.table(["joint", "units", *columns], rows))]
