"""`view`: joint sliders, a target to drag, overlays and playback."""

from __future__ import annotations

import contextlib
import functools
import io
import math
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from armwright.collision.checks import require_clearance
from armwright.collision.clearance import Clearance
from armwright.errors import ArmwrightError, InputError, missing_extra
from armwright.findings import Finding
from armwright.report.drawing import Camera, draw, home, travel
from armwright.report.playback import Clip
from armwright.results import Reported, Shown
from armwright.robot.robot import Robot
from armwright.scene.scene import Scene
from armwright.trajectory.report import CheckedMotionReport
from armwright.values import Array, as_array, as_whole
from armwright.viewer.controls import Player, ToolTarget, small_text
from armwright.viewer.figure import Figure
from armwright.viewer.sources import Playable, clips_of, robot_and_motion
from armwright.viewer.surroundings import Surroundings

if TYPE_CHECKING:
    from viser import GuiEvent, GuiSliderHandle, SceneNodeHandle, ViserServer

_HOST, _HIGHEST_PORT = "127.0.0.1", 65535
_FACES = 1_000_000
_FIELD_OF_VIEW = 0.7  # rad


def view(
    robot: Robot | Shown,
    motion: Playable | None = None,
    *,
    reference: Playable | None = None,
    q: ArrayLike | None = None,
    port: int = 8080,
    scene: Scene | None = None,
    clearance: Clearance | None = None,
) -> Viewer:
    """Serve a 3-D view on 127.0.0.1, at `port` or the next free one, and return at once.

    robot       a `Robot`; or a `Plan`, `Cycle`, `Excitation`, `Run` or `Comparison`, which is also the motion
    motion      one of those results, a `Trajectory`, a `Log`, or a .csv, .yaml or .npz file
    reference   a motion to show as a ghost, in place of a run's own reference
    q           the pose to start in
    scene       obstacles to draw, with the closest pair marked; by default a plan's or excitation's own
    clearance   in place of `scene`, if its floor, boxes or margin matter too
    """
    robot, motion = robot_and_motion(robot, motion)
    planned = None
    if clearance is not None:
        require_clearance(clearance, robot)
    elif isinstance(motion, Reported) and isinstance(report := motion.report(), CheckedMotionReport):
        clearance = report.clearance if report.robot is robot else None
        planned = report if scene is None else None
    if scene is not None:
        clearance = (clearance or Clearance(robot)).with_scene(scene)
    if motion is None and reference is not None:
        raise InputError("A reference needs a motion to be shown beside.")
    clips = {} if motion is None else clips_of(robot, motion, reference)
    pose = None if q is None else as_array("q", q, (robot.dof,))
    return Viewer(robot, clips, pose, port, clearance, planned)


class Viewer:
    """It serves until it is closed or the program ends.

    `server` is viser's, for adding to the scene. `player` is None unless there is a motion.
    """

    def __init__(
        self,
        robot: Robot,
        clips: Mapping[str, Clip],
        q: Array | None,
        port: int,
        clearance: Clearance | None = None,
        planned: CheckedMotionReport[Any] | None = None,
    ) -> None:
        self.robot, drawing = robot, draw(robot, _FACES)
        self._q = home(robot) if q is None else q
        self._lock, self._closed = threading.RLock(), threading.Event()
        self.player: Player | None = None
        self.server = _start_server(port, robot.name)
        self.url = f"http://{_HOST}:{self.server.get_port()}"

        camera = drawing.camera(next(iter(clips.values())).lead.q if clips else self._q[None])
        self._set_stage(camera)
        self._figure = Figure(self.server.scene, "arm", drawing)
        self._sliders: list[GuiSliderHandle[float]] = []
        self.target: ToolTarget | None = None  # if the robot has a tip
        self._surroundings = clearance and Surroundings(self.server, self._figure, clearance, camera, planned)
        self.notes = drawing.notes + (self._surroundings.notes if self._surroundings else ())
        self.findings = tuple(Finding("note", "mesh", robot.name, note) for note in self.notes)
        if clips:
            self.player = Player(self.server, robot, drawing, clips, self._show, self._lock)
        self._add_sliders()
        if robot.tip:
            self.target = target = ToolTarget(self.server, robot, camera.radius, shown=not clips)
            target.handle.on_update(lambda _: self._follow(target))
        self._add_overlays(camera.radius)
        for note in self.notes:
            self.server.gui.add_html(small_text(note))
        self._show(self._q if q is None else q)

    @property
    def q(self) -> Array:
        """The pose on show. Setting it pauses playback."""
        return self._q.copy()

    @q.setter
    def q(self, q: ArrayLike) -> None:
        with self._lock:
            self._pause()
            self._show(as_array("q", q, (self.robot.dof,)))

    def wait(self) -> None:
        """Serve until Ctrl+C or `close`, then close and return, so that the script goes on."""
        with self, contextlib.suppress(KeyboardInterrupt):  # it is what the caller waits for
            while not self._closed.wait(0.5):  # Windows cannot interrupt an endless wait
                pass

    def close(self) -> None:
        """Stop playback and the server. A second call does nothing."""
        if not self._closed.is_set():
            self._closed.set()
            if self.player:
                self.player.close()
            self.server.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Viewer of {self.robot.name!r} at {self.url}>"

    def _repr_html_(self) -> str:
        return f'<iframe src="{self.url}" style="width: 100%; height: 600px; border: 0"></iframe>'

    def _set_stage(self, camera: Camera) -> None:
        api, eye = self.server.scene, self.server.initial_camera
        api.set_up_direction(camera.up)
        api.configure_environment_map(None)  # plain lights load at once
        api.add_light_ambient("/ambient", intensity=1.2)
        eye.up, eye.look_at, eye.fov = camera.up, camera.centre, _FIELD_OF_VIEW
        eye.position = camera.centre + camera.toward * 1.35 * camera.radius / math.sin(_FIELD_OF_VIEW / 2)
        cell = 10.0 ** round(math.log10(camera.radius / 5))
        plane: Any = "xyz".replace("xyz"[np.abs(camera.up).argmax()], "")
        size, base = 2 * cell * math.ceil(2 * camera.radius / cell), self.robot.description.base.translation
        api.add_grid("/grid", size, size, plane=plane, cell_size=cell, section_size=5 * cell, position=base)

    def _add_sliders(self) -> None:
        joints = zip(self.robot.joint_names, *travel(self.robot), strict=True)
        with self.server.gui.add_folder("Joints (rad or m)"):
            for j, (name, lower, upper) in enumerate(joints):
                step = 10.0 ** min(math.floor(math.log10((upper - lower) / 1000)), -3)
                ends = math.ceil(lower / step) * step, math.floor(upper / step) * step
                lower, upper = (round(x, 12) for x in ends)
                self._sliders.append(self.server.gui.add_slider(name, lower, upper, step, lower))
                self._sliders[j].on_update(functools.partial(self._slid, j))

    def _slid(self, j: int, event: GuiEvent[Any]) -> None:
        if event.client:  # and not `_show`
            with self._lock:
                self.q = np.where(np.arange(self.robot.dof) == j, event.target.value, self._q)

    def _follow(self, target: ToolTarget) -> None:
        with self._lock:
            self._pause()
            self._show(*target.solve(self._q))

    def _add_overlays(self, size: float) -> None:
        figure = self._figure
        makers: dict[str, Callable[[], list[SceneNodeHandle]]] = {
            "Frames": functools.partial(figure.add_frames, size),
            "Frame names": figure.add_names,
            "Centres of mass": functools.partial(figure.add_centres, size),
            "Inertia ellipsoids": figure.add_ellipsoids,
        }
        with self.server.gui.add_folder("Show"):
            boxes = {label: self.server.gui.add_checkbox(label, False) for label in makers}
        nodes: dict[str, list[SceneNodeHandle]] = {}

        def update(_: object) -> None:
            with self._lock:
                for label, box in boxes.items():
                    if box.value and label not in nodes:
                        nodes[label] = makers[label]()
                    for node in nodes.get(label, ()):
                        node.visible = box.value
                figure.restyle(transparent=any(box.value for box in boxes.values()))

        for box in boxes.values():
            box.on_update(update)

    def _pause(self) -> None:
        if self.player:
            self.player.pause()

    def _show(self, q: Array, outcome: str = "") -> None:
        with self._lock, self.server.atomic():
            self._q = q
            self._figure.move(q)
            for slider, position in zip(self._sliders, q.tolist(), strict=False):
                slider.value = round(position, 4)  # type: ignore[misc]  # mypy misses viser's setter
            if self._surroundings:
                self._surroundings.show(q, self.player.time if self.player else 0.0)
            if self.target:
                self.target.show(q, outcome)


def _start_server(port: int, label: str) -> ViserServer:
    """For this machine alone, on `port` or the next free one. 0 lets the system choose."""
    port = as_whole("port", port, 0, _HIGHEST_PORT)
    try:
        from viser import ViserServer
    except ImportError:
        raise ArmwrightError(missing_extra("view", "The viewer")) from None

    class LocalServer(ViserServer):
        def request_share_url(self, *_: Any, **__: Any) -> None:
            """viser would open a public tunnel for any client that asks."""

        def stop(self) -> None:
            with _quiet():
                super().stop()

    with _quiet():
        server = LocalServer(_HOST, port, label, verbose=False)
    server.gui.configure_theme(control_width="large", show_logo=False, show_share_button=False)
    server.gui.main_panel.dock_right()
    return server


def _quiet() -> contextlib.redirect_stdout[io.StringIO]:
    """viser prints banners, whatever `verbose` says."""
    return contextlib.redirect_stdout(io.StringIO())
