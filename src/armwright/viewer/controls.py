"""The viewer's controls that move the arm: playback, and a target for the tool to follow."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Mapping
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from armwright.ik.solve import solve_ik
from armwright.mechanics.kinematics import frame_pose
from armwright.report.drawing import TOOL, Drawing
from armwright.report.playback import SPEEDS, Clip
from armwright.robot.robot import Robot
from armwright.values import Array
from armwright.viewer.figure import Figure, place, transform_of

if TYPE_CHECKING:
    from viser import GuiEvent, ViserServer

_FRAME = 1 / 30  # s
_PATH_POINTS = 2000
_POSE_JOINTS = 6  # an arm with fewer cannot hold its tool's orientation while it moves it


class Player:
    """Plays a viewer's motion."""

    def __init__(
        self,
        server: ViserServer,
        robot: Robot,
        drawing: Drawing,
        clips: Mapping[str, Clip],
        show: Callable[[Array], None],
        lock: threading.RLock,
    ) -> None:
        """`show` puts the arm in a pose. Whatever moves the arm holds `lock`."""
        self._server, self._robot, self._clips = server, robot, clips
        self._show, self._lock = show, lock
        self._time, self._playing, self._closed = 0.0, False, threading.Event()
        has_reference = any(clip.reference for clip in clips.values())
        self._ghost = Figure(server.scene, "ghost", drawing, ghost=True) if has_reference else None
        gui = server.gui
        with gui.add_folder("Playback"):
            self._choice = gui.add_dropdown("Motion", list(clips), visible=len(clips) > 1)
            self._button = gui.add_button("Play")
            self._scrubber = gui.add_slider("Time (s)", 0.0, 1.0, 0.001, 0.0)
            self._speed = gui.add_dropdown("Speed", [f"{x}×" for x in SPEEDS], initial_value="1×")
            self._ghost_checkbox = gui.add_checkbox(
                "Reference", True, visible=has_reference, hint="As a green ghost"
            )
        self._choice.on_update(lambda _: self._load())
        self._button.on_click(lambda _: self.pause() if self._playing else self.play())
        self._scrubber.on_update(self._scrubbed)
        self._ghost_checkbox.on_update(lambda _: self.seek(self._time))
        self._load()
        self._thread = threading.Thread(target=self._tick, daemon=True)
        self._thread.start()

    @property
    def _clip(self) -> Clip:
        return self._clips[self._choice.value]

    @property
    def time(self) -> float:
        """That on show, in s."""
        return self._time

    def play(self) -> None:
        """From the present time or, at the end, from the start."""
        with self._lock:
            self._playing, self._button.label = True, "Pause"
            if self._time >= self._clip.duration:
                self.seek(0.0)

    def pause(self) -> None:
        """Stay at the present time."""
        with self._lock:
            self._playing, self._button.label = False, "Play"

    def seek(self, t: float) -> None:
        """Show the motion at `t`, in s."""
        with self._lock, self._server.atomic():
            clip = self._clip
            self._time = min(max(t, 0.0), clip.duration)
            self._scrubber.value = round(self._time, 3)  # type: ignore[misc]  # mypy misses viser's setter
            self._show(clip.every[0].at(self._time))
            if self._ghost and clip.reference:
                self._ghost.move(clip.reference.at(self._time))
                self._ghost.root.visible = self._ghost_checkbox.value

    def close(self) -> None:
        """Stop its clock, as closing the viewer does."""
        self._closed.set()
        self._thread.join()

    def _scrubbed(self, event: GuiEvent[Any]) -> None:
        if event.client:  # and not `seek` itself
            self.pause()
            self.seek(self._scrubber.value)

    def _load(self) -> None:
        clip = self._clip
        self._scrubber.max = max(round(clip.duration, 3), 0.001)
        if self._robot.tip:
            q = clip.every[0].at(np.linspace(0.0, clip.duration, _PATH_POINTS))
            path = self._robot.pose(q)[:, :3, 3]
            segments = np.stack([path[:-1], path[1:]], axis=1)
            self._server.scene.add_line_segments(
                "/path", segments, np.array(TOOL), thickness=2.0, thickness_units="screen"
            )
        self.seek(self._time)

    def _tick(self) -> None:
        now = time.monotonic()
        while not self._closed.wait(_FRAME):
            before, now = now, time.monotonic()
            with self._lock:
                if self._playing:
                    self.seek(self._time + float(self._speed.value.removesuffix("×")) * (now - before))
                    if self._time >= self._clip.duration:
                        self.pause()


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


def small_text(text: str) -> str:
    """As HTML for the panel."""
    return f'<p style="font-size: .8em; margin: .2em .9em .6em; overflow-wrap: anywhere">{escape(text)}</p>'
