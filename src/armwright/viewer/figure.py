"""A robot's nodes in viser's scene. Their names hold numbers, as a link's name may hold a slash."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.spatial.transform import Rotation

from armwright.mechanics.kinematics import body_poses
from armwright.model.model import WORLD
from armwright.report import solids
from armwright.report.drawing import GHOST, Drawing
from armwright.spatial import Inertia, Transform
from armwright.values import Array

if TYPE_CHECKING:
    from viser import MeshHandle, SceneApi, SceneNodeHandle

_MASS, _ELLIPSOID = (0.85, 0.1, 0.15), (0.9, 0.62, 0.0)
_TRANSPARENT = 0.3  # the opacity of a ghost, of glass, and of links with something inside them
_THINNEST = 1e-3  # m, a semi-axis


class Figure:
    """One node a body, which carries all that is drawn on it."""

    def __init__(self, api: SceneApi, name: str, drawing: Drawing, *, ghost: bool = False) -> None:
        self._api, self._drawing = api, drawing
        self.root = api.add_frame(f"/{name}", show_axes=False, visible=not ghost)
        bodies = range(WORLD, len(drawing.robot.model.bodies))
        self.bodies = {i: api.add_frame(f"/{name}/{i}", show_axes=False) for i in bodies}
        self._meshes: list[MeshHandle] = []  # those that are opaque unless an overlay is on
        for i, (body, solid) in enumerate(drawing.parts):
            if ghost and body != WORLD and not solid.glass:
                self._add(body, f"part{i}", solid.painted(GHOST), _TRANSPARENT)
            elif not ghost:
                mesh = self._add(body, f"part{i}", solid)
                self._meshes += [] if solid.glass else [mesh]

    def move(self, q: Array) -> None:
        for i, pose in body_poses(self._drawing.robot.model, q).items():
            place(self.bodies[i], pose)

    def restyle(self, *, transparent: bool) -> None:
        for part in self._meshes:
            part.opacity = _TRANSPARENT if transparent else None

    def add_frames(self, size: float) -> list[SceneNodeHandle]:
        return [
            self._api.add_frame(
                f"{self.bodies[frame.body].name}/frame{i}",
                axes_length=0.12 * size,
                axes_radius=0.004 * size,
                **pose_of(frame.placement),
            )
            for i, frame in enumerate(self._drawing.robot.model.frames.values())
        ]

    def add_names(self) -> list[SceneNodeHandle]:
        return [
            self._api.add_label(f"{self.bodies[x.body].name}/name{i}", name, position=x.placement.translation)
            for i, (name, x) in enumerate(self._drawing.robot.model.frames.items())
        ]

    def add_centres(self, size: float) -> list[SceneNodeHandle]:
        """A ball's volume goes with the mass."""
        masses = self._masses()
        most = max((x.mass for x in masses.values()), default=0.0)
        balls = {i: solids.capsule(0.04 * size * np.cbrt(x.mass / most)) for i, x in masses.items()}
        return [
            self._add(i, "centre", ball.placed(Transform(translation=masses[i].com)).painted(_MASS))
            for i, ball in balls.items()
        ]

    def add_ellipsoids(self) -> list[SceneNodeHandle]:
        return [
            self._add(i, "ellipsoid", ellipsoid(x).painted(_ELLIPSOID), 0.45)
            for i, x in self._masses().items()
        ]

    def _masses(self) -> dict[int, Inertia]:
        model = self._drawing.robot.model
        inertias = enumerate([model.base_inertia, *(body.inertia for body in model.bodies)], start=WORLD)
        return {i: inertia for i, inertia in inertias if inertia.mass > 0}

    def _add(self, body: int, name: str, solid: solids.Solid, opacity: float | None = None) -> MeshHandle:
        return add_solid(self._api, f"{self.bodies[body].name}/{name}", solid, opacity)


def add_outline(api: SceneApi, name: str, solid: solids.Solid) -> None:
    welded, colour = solid.welded(), 0.7 * np.array(solid.colour)
    if len(creases := welded.creases()):
        api.add_line_segments(name, welded.vertices[creases], colour, thickness=1.2, thickness_units="screen")


def add_solid(api: SceneApi, name: str, solid: solids.Solid, opacity: float | None = None) -> MeshHandle:
    """Glass is faint, and has an outline."""
    if solid.glass:
        add_outline(api, f"{name}_outline", solid)
    return api.add_mesh_simple(
        name,
        solid.vertices,
        solid.faces,
        color=np.array(solid.colour),
        opacity=_TRANSPARENT if solid.glass else opacity,
        side="double" if solid.glass else "front",
        flat_shading=not solid.smooth,
        cast_shadow=opacity is None and not solid.glass,
        receive_shadow=False,
    )


def ellipsoid(inertia: Inertia) -> solids.Solid:
    """The uniform solid one with the same mass and inertia: along a semi-axis a, ∫ x² dm = m a² / 5."""
    spreads, axes = np.linalg.eigh(inertia.shifted(-inertia.com).second_moment)
    semi_axes = np.sqrt(np.maximum(5 * spreads / inertia.mass, _THINNEST**2))
    return solids.capsule(1.0).scaled(semi_axes).placed(Transform(axes * np.linalg.det(axes), inertia.com))


def pose_of(pose: Transform) -> dict[str, Any]:
    wxyz = Rotation.from_matrix(np.array(pose.rotation)).as_quat(scalar_first=True)
    return {"wxyz": wxyz, "position": pose.translation}


def place(node: SceneNodeHandle, pose: Transform) -> None:
    node.wxyz, node.position = pose_of(pose).values()


def transform_of(node: SceneNodeHandle) -> Transform:
    return Transform(Rotation.from_quat(node.wxyz, scalar_first=True).as_matrix(), np.array(node.position))
