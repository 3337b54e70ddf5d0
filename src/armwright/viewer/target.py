"""The tool's target, which the user drags and the arm follows."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from armwright.ik import solve_ik
from armwright.mechanics.kinematics import frame_pose
from armwright.robot.robot import Robot
from armwright.values import Array
from armwright.viewer.figure import place, transform_of
from armwright.viewer.server import small_text

if TYPE_CHECKING:
    from viser import ViserServer

_POSE_JOINTS = 6  # an arm with fewer cannot hold its tool's orientation while it moves it


class ToolTarget:
    def __init__(self, server: ViserServer, robot: Robot, size: float, *, shown: bool) -> None:
        self._robot, gui, joints = robot, server.gui, robot.model.chain(robot.model.frame().body)
        self.handle = server.scene.add_transform_controls(
            "/target", 0.3 * size, depth_test=False, visible=shown
        )
        with gui.add_folder("Tool"):
            draggable = gui.add_checkbox("Target", shown, hint="Drag it, and the arm follows")
            self._oriented = gui.add_checkbox("Orientation", len(joints) >= _POSE_JOINTS)
            self._status = gui.add_html("")
        draggable.on_update(lambda _: setattr(self.handle, "visible", draggable.value))

    def solve(self, q: Array) -> tuple[Array, str]:
        """The pose that reaches it from `q`, with no jump to another branch, and the outcome in words."""
        goal, oriented = transform_of(self.handle), self._oriented.value
        start = np.clip(q, self._robot.limits.lower, self._robot.limits.upper)
        found = solve_ik(self._robot, goal.matrix() if oriented else goal.translation, start, restarts=0)
        angle = f" and {math.degrees(found.rotation_error):.1f}°" if oriented else ""
        miss = f"It misses by {1000 * found.position_error:.1f} mm{angle}. {found.reason}"
        return found.q, "On target." if found else miss

    def show(self, q: Array, outcome: str = "") -> None:
        """It goes with the tool, unless `q` is the `outcome` of dragging it."""
        tool = frame_pose(self._robot.model, q)
        where = ", ".join(f"{round(x, 3) + 0.0:.3f}" for x in tool.translation)
        self._status.content = small_text(f"{self._robot.tip} is at ({where}) m. {outcome}")
        if not outcome:
            place(self.handle, tool)
