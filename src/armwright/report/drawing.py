"""What a robot looks like, for reports and the viewer alike."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from armwright.formats.assets import find_asset
from armwright.mechanics.kinematics import body_poses
from armwright.model.description import Description, Link, Shape
from armwright.model.model import WORLD, Model
from armwright.model.skeleton import RADIUS_PER_LENGTH, default_radius, skeleton
from armwright.report import solids
from armwright.report.solids import Colour, Solid
from armwright.spatial import Transform
from armwright.values import Array

LINK, JOINT, TOOL, GHOST = (0.8, 0.82, 0.85), (0.0, 0.45, 0.7), (0.84, 0.37, 0.0), (0.0, 0.62, 0.45)
OBSTACLE = (0.62, 0.55, 0.85)
_OTHER_LINK = (0.42, 0.66, 0.86)  # so that links with no colours can be told apart
_BASE = (0.36, 0.39, 0.44)
_CARRIED = {"tool": (0.95, 0.6, 0.25), "payload": (0.94, 0.8, 0.25)}
_THINNEST = 0.002  # m, the radius of a stick
_FINEST = 0.002  # of the largest part: the detail that coarsening starts from
_POSES_FRAMED = 24
_ELEVATION, _SIDESTEP = math.radians(20), math.radians(30)

BodySolid = tuple[int, Solid]  # a body, and a solid in its frame


class Arm(Protocol):
    """What drawing needs of a `Robot`, which is in a higher layer."""

    @property
    def description(self) -> Description: ...
    @property
    def model(self) -> Model: ...
    @property
    def tip(self) -> str | None: ...


@dataclass(frozen=True, eq=False)
class Camera:
    centre: Array  # m
    radius: float  # m, of a ball that holds the arm
    toward: Array  # a unit vector from the centre to the eye
    up: Array  # the world axis that is most against gravity


@dataclass(frozen=True, eq=False)
class Drawing:
    robot: Arm
    parts: tuple[BodySolid, ...]
    notes: tuple[str, ...]  # what is not drawn as the description asks, and why

    def camera(self, q: Array) -> Camera:
        """It sees the arm from its broad side, in all of the rows of `q`."""
        gravity, model = self.robot.model.gravity, self.robot.model
        axis = np.abs(gravity).argmax() if gravity.any() else 2
        up = np.eye(3)[axis] * (-1.0 if gravity[axis] > 0 else 1.0)
        rows = q[np.linspace(0, len(q) - 1, min(len(q), _POSES_FRAMED)).astype(int)]
        poses = [body_poses(model, row) for row in rows]
        boxes = [
            (body, _box_round(solid)) for body, solid in self.parts if not (solid.glass and body == WORLD)
        ]
        points = np.vstack([box.placed(pose[body]).vertices for pose in poses for body, box in boxes])
        centre = (points.min(axis=0) + points.max(axis=0)) / 2
        level = np.delete(np.eye(3), axis, axis=0)
        narrow = np.linalg.eigh(np.cov((points @ level.T).T))[1][:, 0] @ level
        narrow *= np.copysign(1.0, narrow @ [1.0, -2.0, 1.0])
        around = math.cos(_SIDESTEP) * narrow + math.sin(_SIDESTEP) * np.cross(up, narrow)
        toward = math.cos(_ELEVATION) * around + math.sin(_ELEVATION) * up
        return Camera(centre, max(np.linalg.norm(points - centre, axis=1).max(), _THINNEST), toward, up)


def home(robot: Arm) -> Array:
    """A pose to show it in: joints at 0, or in the middle of their range if 0 is near an end of it."""
    lower, upper = travel(robot)
    margin = 0.1 * (upper - lower)
    return np.where((lower + margin < 0) & (upper - margin > 0), 0.0, (lower + upper) / 2)


def travel(robot: Arm) -> tuple[Array, Array]:
    """The joints' limits. Where one is unknown, the range is two turns, or a metre."""
    lower, upper = robot.model.limits.lower, robot.model.limits.upper
    width = np.where(robot.model.prismatic, 1.0, 4 * np.pi)
    lower = np.where(np.isfinite(lower), lower, np.where(np.isfinite(upper), upper - width, -width / 2))
    return lower, np.where(np.isfinite(upper), upper, lower + width)


def draw(robot: Arm, most_faces: float = math.inf, most_bytes: float = math.inf) -> Drawing:
    """Each link is drawn by its visual shapes, or else its collision shapes, or else as sticks.

    Meshes are coarsened to `most_faces` in all, and are not read if their files pass `most_bytes`.
    """
    links, notes = robot.description.links, []
    named = {(x.mesh, link.folder) for link in links for x in link.shapes if x.kind == "mesh"}
    paths = {key: path for key in named if (path := find_asset(*key)) and os.path.isfile(path)}
    if len(paths) < len(named):
        example = min(named - paths.keys())[0]
        notes.append(f"{len(named) - len(paths)} of {len(named)} meshes were not found, such as {example}.")
    for collision, kind in (False, "visual"), (True, "collision"):
        used = {(x.mesh, link.folder) for link in links for x in link.shapes if x.collision == collision}
        if sum(os.path.getsize(paths[key]) for key in used & paths.keys()) > most_bytes:
            paths = {key: path for key, path in paths.items() if key not in used}
            notes.append(f"Its {kind} meshes are too large for a report; the viewer shows them.")

    broken: set[str] = set()
    frames = robot.model.frames
    plain = {name: LINK if frame.body % 2 else _OTHER_LINK for name, frame in frames.items()}
    drawn = {link.name: _link_solids(link, paths, broken, plain[link.name]) for link in links}
    carried = [(link.name, x) for link in links for x in _carried_solids(link, paths, broken)]
    if broken:
        notes.append(f"Could not read {', '.join(sorted(map(os.path.basename, broken)))}.")

    parts = [(frames[x].body, s.placed(frames[x].placement)) for x, found in drawn.items() for s in found]
    held = within([(frames[x].body, s.placed(frames[x].placement)) for x, s in carried], most_faces / 4)
    bare = set(range(WORLD, len(robot.model.bodies)))
    if parts := within(_with_glass_walls(robot, parts), most_faces):
        shown = {body for body, solid in parts if not solid.glass}
        bare = {frames[x.name].body for x in links if not x.massless} - shown
        bare |= {frames[x.name].body for x in links if _own(x) and not drawn[x.name]}
        bare |= set() if shown else set(range(WORLD, len(robot.model.bodies)))
    sticks = (part for part in _sticks(robot) if part[0] in bare)
    return Drawing(robot, (*parts, *sticks, *held), tuple(notes))


def _own(link: Link) -> list[Shape]:
    return [shape for shape in link.shapes if not shape.carried]


def _carried_solids(link: Link, paths: dict[tuple[str, str], str], broken: set[str]) -> Iterator[Solid]:
    """Of a tool or payload. A sphere that is only assumed is seen through."""
    for shape in (shape for shape in link.shapes if shape.carried):
        for solid in _link_solids(replace(link, shapes=[replace(shape, carried="")]), paths, broken):
            yield replace(solid, colour=_CARRIED[shape.carried], glass=shape.assumed)


def _with_glass_walls(robot: Arm, parts: list[BodySolid]) -> list[BodySolid]:
    """A fixed shape that reaches far to the side of the arm's first joints is a fence or a table."""
    firsts = [body.placement.translation for body in robot.model.bodies if body.parent == WORLD]
    level = robot.description.base.rotation[:, :2]
    reach = 0.5 * default_radius(robot.description, robot.model) / RADIUS_PER_LENGTH

    def is_wall(solid: Solid) -> bool:
        aside = [np.linalg.norm((solid.vertices - first) @ level, axis=1) for first in firsts]
        return bool(aside and reach and np.min(aside, axis=0).max() > reach)

    return [
        (i, replace(x, colour=OBSTACLE, glass=True) if i == WORLD and is_wall(x) else x) for i, x in parts
    ]


def _link_solids(
    link: Link, paths: dict[tuple[str, str], str], broken: set[str], plain: Colour = LINK
) -> list[Solid]:
    def drawn(shape: Shape) -> list[Solid]:
        if shape.kind != "mesh":
            found = [solids.primitive(shape.kind, shape.size)]
        else:
            path = paths[shape.mesh, link.folder]
            if not (found := [x.scaled(shape.size) for x in solids.of_file(path)]):
                broken.add(path)
        asked = shape.rgba[:3] if shape.rgba else None
        return [x.placed(shape.origin).painted(x.colour or asked or plain) for x in found]

    for collision in False, True:
        shapes = [x for x in _own(link) if x.collision == collision]
        if all(x.kind != "mesh" or (x.mesh, link.folder) in paths for x in shapes):
            found = list(map(drawn, shapes))
            if found and all(found):
                return [solid for group in found for solid in group]
    return []


def within(parts: list[BodySolid], most_faces: float) -> list[BodySolid]:
    """Detail is lost evenly: all parts are coarsened by the same length."""
    size = max((np.ptp(solid.vertices, axis=0).max() for _, solid in parts), default=0.0)
    cell, kept = _FINEST * (size or 1.0), parts
    while (count := sum(len(solid.faces) for _, solid in kept)) > most_faces:
        cell *= max(1.15, math.sqrt(count / most_faces))
        coarse = ((body, solid.coarsened(cell)) for body, solid in parts)
        kept = [(body, solid) for body, solid in coarse if len(solid.faces)]
    return kept


def _sticks(robot: Arm) -> Iterator[BodySolid]:
    """A rod from each joint to the next, a drum for a revolute joint, and a block on a rail for a slide."""
    model = robot.model
    thickest = max(0.75 * default_radius(robot.description, model), _THINNEST)
    bones = [(body, ends) for _, body, ends in skeleton(robot.description, model)]
    lengths = dict.fromkeys(range(WORLD, len(model.bodies)), 0.0)  # of arm, from each body's joint outward
    for carrier, ends in bones:
        lengths[carrier] = max(lengths[carrier], float(np.linalg.norm(ends[1] - ends[0])))
    for i, body in reversed(list(enumerate(model.bodies))):
        reach = lengths[i] + float(np.linalg.norm(body.placement.translation))
        lengths[body.parent] = max(lengths[body.parent], reach)
    radii = {i: thickest * (0.35 + 0.65 * math.sqrt(x / (lengths[WORLD] or 1.0))) for i, x in lengths.items()}

    base = robot.description.base
    for place in dict.fromkeys(tuple(ends[0]) for i, ends in bones if i == WORLD) or [base.translation]:
        foot = Transform(base.rotation, np.array(place) + base.rotation[:, 2] * 0.4 * thickest)
        yield WORLD, solids.cylinder(2.4 * thickest, 0.8 * thickest).placed(foot).painted(_BASE)
    for carrier, ends in bones:
        rod = solids.rod(ends, radii[carrier], rounded=carrier != WORLD)
        yield carrier, rod.painted(LINK)
    for i, body in enumerate(model.bodies):
        r = radii[i]
        joint = solids.box(np.full(3, 3.0 * r)) if body.prismatic else solids.cylinder(1.3 * r, 3.9 * r)
        yield i, joint.painted(JOINT)
        limits = np.array([model.limits.lower[body.coordinate], model.limits.upper[body.coordinate]])
        if body.prismatic and np.isfinite(limits).all():
            stops = [0.0, *(body.multiplier * limits + body.offset)]
            middle = Transform(translation=np.array([0.0, 0.0, (min(stops) + max(stops)) / 2]))
            rail = solids.cylinder(0.5 * r, np.ptp(stops)).placed(body.placement @ middle)
            yield body.parent, rail.painted(_BASE)
    for frame in map(model.frame, model.tips):
        yield frame.body, solids.capsule(1.6 * radii[frame.body]).placed(frame.placement).painted(TOOL)


def _box_round(solid: Solid) -> Solid:
    low, high = solid.vertices.min(axis=0), solid.vertices.max(axis=0)
    return solids.box(high - low).placed(Transform(translation=(low + high) / 2))
