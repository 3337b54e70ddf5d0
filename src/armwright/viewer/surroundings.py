"""The obstacles in the viewer, and the pair that is closest in the pose on show."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from armwright.collision.clearance import Clearance
from armwright.collision.shown import kind_to_mark, obstacles_of
from armwright.report import solids
from armwright.report.drawing import OBSTACLE, Camera
from armwright.report.scenery import MARK, scenery
from armwright.values import Array
from armwright.viewer.controls import small_text
from armwright.viewer.figure import add_outline, add_solid

if TYPE_CHECKING:
    from viser import ViserServer

_FACES, _POINTS = 500_000, 300_000
_DOT = 0.2  # of the points' spacing, so that a wall of them is seen through


class Surroundings:
    def __init__(self, server: ViserServer, clearance: Clearance, camera: Camera) -> None:
        self._clearance, api = clearance, server.scene
        drawn = scenery(obstacles := obstacles_of(clearance), camera, _FACES, _POINTS)
        self.notes = drawn.notes
        root = api.add_frame("/obstacles", show_axes=False)
        if drawn.things:
            add_solid(api, "/obstacles/things", drawn.things)
        if drawn.walls:  # viser would not draw one transparent surface behind another
            add_outline(api, "/obstacles/walls", drawn.walls)
        if len(drawn.points):
            size, colour = _DOT * drawn.spacing, np.array(OBSTACLE)
            api.add_point_cloud(
                "/obstacles/points", drawn.points, colour, point_size=size, point_shape="circle"
            )
        dot = solids.capsule(0.018 * camera.radius).painted(MARK)
        self._dots = [add_solid(api, f"/closest{i}", dot) for i in range(2)]
        self._line = api.add_line_segments(
            "/gap", np.zeros((1, 2, 3)), np.array(MARK), thickness=3.0, thickness_units="screen"
        )
        self._label = api.add_label("/width", "")  # it shows where the dots are hidden
        with server.gui.add_folder("Clearance"):
            shown = server.gui.add_checkbox("Obstacles", True, visible=bool(obstacles))
            self._status = server.gui.add_html("")
        shown.on_update(lambda _: setattr(root, "visible", shown.value))

    def show(self, q: Array) -> None:
        kind = kind_to_mark({kind: float(gap.distance) for kind, gap in self._clearance(q).items()})
        closest = self._clearance.closest(q, kind)
        for node in *self._dots, self._line, self._label:
            node.visible = closest is not None
        if closest:
            self._line.points = closest.points[None]
            self._label.text = f"{1000 * closest.distance:.1f} mm"
            self._label.position = closest.points.mean(axis=0)
            for dot, point in zip(self._dots, closest.points, strict=True):
                dot.position = point
            verdict = "Free" if self._clearance.free(q) else "Not free"
            self._status.content = small_text(f"{verdict}. At the red dots, {closest}.")
