"""The obstacles in the viewer, and the pair that is closest in the pose on show."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from armwright.collision.clearance import Clearance
from armwright.collision.shown import kind_to_mark, obstacles_of
from armwright.model.model import WORLD
from armwright.report import solids
from armwright.report.drawing import OBSTACLE, Camera
from armwright.report.scenery import MARK, passing_solid, scenery
from armwright.values import Array
from armwright.viewer.controls import small_text
from armwright.viewer.figure import Figure, add_outline, add_solid

if TYPE_CHECKING:
    from viser import ViserServer

    from armwright.trajectory.report import CheckedMotionReport

_FACES, _POINTS = 500_000, 300_000
_DOT = 0.2  # of the points' spacing, so that a wall of them is seen through


class Surroundings:
    def __init__(
        self,
        server: ViserServer,
        arm: Figure,
        clearance: Clearance,
        camera: Camera,
        planned: CheckedMotionReport[Any] | None,
    ) -> None:
        """What was `planned` tells how they change with time."""
        self._clearance, self._planned, api = clearance, planned, server.scene
        obstacles, passing = planned.surroundings() if planned else (obstacles_of(clearance), ())
        drawn = scenery(obstacles, camera, _FACES, _POINTS)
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
        self._passing = []
        for i, own in enumerate(passing):
            parent = root if own.body == WORLD else arm.bodies[own.body]
            self._passing.append((own, node := api.add_frame(f"{parent.name}/passing{i}", show_axes=False)))
            if solid := passing_solid(own, camera, _FACES // len(passing)):
                add_solid(api, f"{node.name}/solid", solid)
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

    def show(self, q: Array, t: float) -> None:
        for own, frame in self._passing:
            frame.visible = own.start <= t <= own.end
        clearances = self._planned.clearances_at(t) if self._planned else [self._clearance]
        gaps = [{kind: float(gap.distance) for kind, gap in own(q).items()} for own in clearances]
        least = {kind: min(x.get(kind, np.inf) for x in gaps) for own in gaps for kind in own}
        kind = kind_to_mark(least)
        nearest = int(np.argmin([x.get(kind or "", np.inf) for x in gaps]))
        closest = clearances[nearest].closest(q, kind)
        for node in *self._dots, self._line, self._label:
            node.visible = closest is not None
        if closest:
            self._line.points = closest.points[None]
            self._label.text = f"{1000 * closest.distance:.1f} mm"
            self._label.position = closest.points.mean(axis=0)
            for dot, point in zip(self._dots, closest.points, strict=True):
                dot.position = point
            verdict = "Free" if all(own.free(q) for own in clearances) else "Not free"
            self._status.content = small_text(f"{verdict}. At the red dots, {closest}.")
