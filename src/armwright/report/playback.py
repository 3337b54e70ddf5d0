"""Motions to play back, and a page's player: the data that `static/player.js` draws, and its controls."""

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from armwright.errors import InputError
from armwright.model.model import WORLD
from armwright.report.drawing import GHOST, OBSTACLE, TOOL, Arm, Camera, Drawing, draw
from armwright.report.page import Html, static
from armwright.report.solids import STEPS, Solid
from armwright.values import Array

if TYPE_CHECKING:
    from armwright.report.scenery import Mark
    from armwright.scene.obstacles import Obstacle

_POSITIONS = 100_000  # on a page; 0.5 MB
_FACES = 60_000  # so that 16 bits nearly always number a solid's vertices; 0.8 MB
_MESH_BYTES = 16e6  # of files, which take under a second to read
_RATE = 200  # frames a second, at most
SPEEDS = (0.1, 0.25, 0.5, 1, 2, 5, 20)
_FAINT, _GLASS = 0.04, 0.2  # the opacity of each surface of a wall, and of anything else that is seen through
_PART = 0.6  # and of a part that comes and goes
_POINTS = 50_000  # of clouds; 0.4 MB
_FARTHEST = 1e6  # rad or m; a joint beyond it has run away


class Track:
    """Joint positions at rising times, joined by straight lines and held beyond both ends.

    A run that diverged stops where it did.
    """

    def __init__(self, t: Array, q: Array) -> None:
        sound = (np.abs(q) < _FARTHEST).all(axis=1)
        end = len(q) if sound.all() else max(1, int(sound.argmin()))
        self.t, self.q, self._rows = t[:end], q[:end], np.arange(end, dtype=float)

    def at(self, t: Array | float) -> Array:
        place = np.interp(t, self.t, self._rows)
        before = np.floor(place).astype(int)
        after, share = np.minimum(before + 1, len(self.t) - 1), np.expand_dims(place - before, -1)
        return (1 - share) * self.q[before] + share * self.q[after]


@dataclass(frozen=True, eq=False)
class Clip:
    """One or more ways in which the arm followed a reference, from time 0."""

    tracks: Mapping[str, Track]
    reference: Track | None = None

    @property
    def every(self) -> list[Track]:
        return [*self.tracks.values(), *filter(None, [self.reference])]

    @property
    def duration(self) -> float:
        return max(float(track.t[-1]) for track in self.every)

    @property
    def lead(self) -> Track:
        """The track for a camera to frame: the reference, which never runs away, if there is one."""
        return self.every[-1]


@dataclass(frozen=True, eq=False)
class Passing:
    """Solids that are drawn only for a while, such as a part that is carried."""

    solids: "Sequence[Obstacle]"  # in the body's frame
    body: int
    start: float  # s
    end: float


def require_playable(q: Array, dof: int) -> None:
    if q.shape[1:] != (dof,) or not len(q):
        raise InputError(f"Playback needs one recorded run of {dof} joints, but q has the shape {q.shape}.")


class Playback:
    """Makes a page's players. The first one carries the scene and the script, which all of them use."""

    def __init__(self, robot: Arm, players: int = 1) -> None:
        self._drawing, self._players = draw(robot, _FACES, _MESH_BYTES), players
        script = static("stage.js") + static("player.js")
        self._assets = f"{_data('scene', _drawing_data(self._drawing))}<script>{script}</script>"

    def player(
        self,
        clip: Clip,
        *beside: Html,
        obstacles: "Sequence[Obstacle]" = (),
        passing: Sequence[Passing] = (),
        mark: "Mark | None" = None,
    ) -> Html:
        """It stays in view next to `beside`, whose charts over time share its cursor."""
        data, notes = self._clip_data(clip), list(self._drawing.notes)
        if obstacles or passing or mark:
            notes += _add_surroundings(data, obstacles, passing, mark)
        hints = ["Drag to turn, pinch or Ctrl+scroll to zoom."]
        if beside and clip.duration:
            hints.append("Point at a chart to go to that time.")
        if clip.reference:
            hints.append("The green ghost is the reference.")
        assets, self._assets = self._assets, ""
        return Html(
            f'{assets}<section class="motion"><figure class="player">'
            '<canvas role="img" aria-label="The arm"></canvas>'
            f"{_controls(clip, marked=mark is not None)}"
            f"<figcaption>{escape(' '.join([*hints, *notes]))}</figcaption>"
            f"{_data('clip', data)}</figure>"
            f'<div class="beside">{"".join(beside)}</div></section>'
        )

    def _clip_data(self, clip: Clip) -> dict[str, Any]:
        bodies = self._drawing.robot.model.bodies
        most = _POSITIONS // (self._players * len(clip.every) * max(len(bodies), 1))
        t = np.linspace(0.0, clip.duration, max(2, min(most, int(_RATE * clip.duration) + 1)))

        def positions(track: Track) -> str:
            q = track.at(t)[:, [body.coordinate for body in bodies]]
            return _packed(q * [x.multiplier for x in bodies] + [x.offset for x in bodies], "<f4")

        return {
            "duration": clip.duration,
            "frames": len(t),
            "tracks": list(map(positions, clip.tracks.values())),
            "reference": clip.reference and positions(clip.reference),
            "camera": dict(vars(self._drawing.camera(clip.lead.at(t)))),
        }


def _add_surroundings(
    data: dict[str, Any], obstacles: "Sequence[Obstacle]", passing: Sequence[Passing], mark: "Mark | None"
) -> list[str]:
    """To a clip's data. It returns what the caption must say."""
    from armwright.report.scenery import MARK, passing_solid, scenery

    drawn = scenery(obstacles, Camera(**data["camera"]), _FACES, _POINTS)
    data["camera"]["radius"] *= 1.2 if obstacles else 1.0
    parts = (drawn.walls, _FAINT), (drawn.things, _GLASS)
    data["obstacles"] = [_solid_data(solid, opacity) for solid, opacity in parts if solid]
    for own in passing:
        if shown := passing_solid(own, Camera(**data["camera"]), _FACES // len(passing)):
            when = {"body": own.body, "span": [own.start, own.end]}
            data["obstacles"].append(_solid_data(shown, _PART) | when)
    data["cloud"] = {**_points_data(drawn.points), "colour": OBSTACLE} if len(drawn.points) else None
    if mark is None:
        return list(drawn.notes)
    data["mark"] = {"time": mark.time, "points": mark.points, "standing": mark.standing, "colour": MARK}
    return [*drawn.notes, f"At {mark.time:.3f} s, between the red dots, {mark.words}."]


def _controls(clip: Clip, *, marked: bool) -> str:
    def menu(name: str, options: Sequence[tuple[float, str]], chosen: float) -> str:
        items = (
            f'<option value="{x}"{_flag("selected", x == chosen)}>{escape(y)}</option>' for x, y in options
        )
        hidden = _flag("hidden", len(options) == 1)
        return f'<select class="{name}" aria-label="{name}"{hidden}>{"".join(items)}</select>'

    return (
        f'<div class="controls"{_flag("hidden", not clip.duration)}><button class="play">Play</button>'
        f'<button class="closest"{_flag("hidden", not marked)}>Closest</button>'
        f'<input type="range" aria-label="time" min="0" max="{clip.duration}" step="any" value="0">'
        f"<output></output>{menu('speed', [(x, f'{x}×') for x in SPEEDS], 1)}"
        f"{menu('track', list(enumerate(clip.tracks)), 0)}</div>"
    )


def _flag(attribute: str, present: bool) -> str:
    return f" {attribute}" if present else ""


def _drawing_data(drawing: Drawing) -> dict[str, Any]:
    model = drawing.robot.model
    tip = model.frame() if drawing.robot.tip else None
    return {
        "bodies": [
            {"parent": x.parent, "slides": x.prismatic, "placement": x.placement.matrix().T.ravel()}
            for x in model.bodies
        ],
        "parts": [{"body": i, **_solid_data(x, _FAINT if i == WORLD else _GLASS)} for i, x in drawing.parts],
        "tip": tip and {"body": tip.body, "point": tip.placement.translation},
        "base": drawing.robot.description.base.translation,
        "colours": {"ghost": GHOST, "path": TOOL},
    }


def _solid_data(solid: Solid, opacity: float = _GLASS) -> dict[str, Any]:
    solid = solid if solid.smooth and not solid.glass else solid.welded()
    wide = len(solid.vertices) > STEPS
    return {
        **_points_data(solid.vertices),
        "faces": _packed(solid.faces, "<u4" if wide else "<u2"),
        "creases": _packed(solid.creases(), "<u4" if wide else "<u2") if solid.glass else None,
        "opacity": opacity if solid.glass else 1.0,
        "wide": wide,
        "smooth": solid.smooth,
        "colour": solid.colour,
    }


def _points_data(points: Array) -> dict[str, Any]:
    low, step = points.min(axis=0), (np.ptp(points, axis=0).max() or 1.0) / STEPS
    return {"low": low, "step": step, "vertices": _packed(np.rint((points - low) / step), "<u2")}


def _packed(values: Array, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def _data(kind: str, data: dict[str, Any]) -> str:
    """It holds only numbers and base64, and no text of the user's."""
    text = json.dumps(data, default=lambda x: x.tolist(), separators=(",", ":"))
    return f'<script type="application/json" class="{kind}">{text}</script>'
