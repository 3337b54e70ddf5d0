"""Capsules round a robot's links, their primitives and their meshes, and which of them can meet."""

import functools
import itertools
import math
import os
from dataclasses import dataclass

import numpy as np

from armwright.collision.distances import to_segment
from armwright.formats.assets import find_asset, read_meshes
from armwright.mechanics.kinematics import body_poses
from armwright.model.description import Description, Shape
from armwright.model.model import WORLD, Model
from armwright.model.skeleton import skeleton
from armwright.values import Array

Fit = tuple[Array, float]  # a capsule's ends, (2, 3), and its radius

_HALVINGS = 2  # so a mesh gets up to four capsules
_THINNEST = 1e-4  # m; a segment with no radius would never count as inside a box


@dataclass(frozen=True, eq=False)
class Capsule:
    """All points within `radius` of a segment."""

    link: str
    body: int
    ends: Array  # (2, 3), m, in the body's frame
    radius: float  # m
    assumed: bool  # it is drawn between joints, and not round a shape that the description gives


def link_capsules(description: Description, model: Model, radius: float) -> tuple[list[Capsule], list[str]]:
    """Capsules round the collision shapes, and the links that have a mesh which could not be read.

    Those links, and links with no shapes, get one of `radius` from each joint to the next. So does a tip
    that stands clear of its body's shapes, as a tool's does.
    """
    capsules, unread = [], []
    for link in description.links:
        frame = model.frames[link.name]
        for shape in (shape for shape in link.shapes if shape.collision):
            fits = _mesh_capsules(shape, link.folder) if shape.kind == "mesh" else (_enclosing(shape),)
            if not fits and link.name not in unread:
                unread.append(link.name)
            for ends, size in fits:
                placed = [(frame.placement @ shape.origin).apply(end) for end in ends]
                capsules.append(Capsule(link.name, frame.body, np.array(placed), size, assumed=False))
    covered = {capsule.body for capsule in capsules} - {model.frames[name].body for name in unread}
    bones = [bone for bone in skeleton(description, model) if bone[1] not in covered]
    for tip in model.tips:
        body, point = model.frames[tip].body, model.frames[tip].placement.translation
        gaps = (to_segment(np.array([point, point]), c.ends) - c.radius for c in capsules if c.body == body)
        if body in covered - {WORLD} and min(gaps) > radius:
            bones.append((tip, body, np.array([np.zeros(3), point])))
    return capsules + [Capsule(link, body, ends, radius, assumed=True) for link, body, ends in bones], unread


def _enclosing(shape: Shape) -> Fit:
    """A capsule that holds a primitive."""
    half, sides = 0.5 * shape.size, np.array([[-1.0], [1.0]])
    if shape.kind == "box":
        axis = np.eye(3)[half.argmax()]
        return sides * half * axis, float(np.linalg.norm(half * (1.0 - axis)))
    radius = float(half.max() if shape.kind == "sphere" else half[:2].max())
    return sides * [0.0, 0.0, half[2] if shape.kind == "cylinder" else max(half[2] - radius, 0.0)], radius


def separable_pairs(model: Model, capsules: list[Capsule]) -> Array:
    """Rows of two capsules' indices, without neighbours along the arm, or a gripper's fingers."""
    middle = 0.5 * (np.clip(model.limits.lower, -np.pi, np.pi) + np.clip(model.limits.upper, -np.pi, np.pi))
    origins = {i: pose.translation for i, pose in body_poses(model, middle).items()}
    chains = {capsule.body: model.chain(capsule.body) for capsule in capsules}

    hands = {model.frames[tip].body for tip in model.tips}

    def are_fingers(a: int, b: int) -> bool:
        """They are meant to meet: both lie beyond the tip, or one joint drives them."""
        if WORLD in (a, b):
            return False
        beyond = hands & set(chains[a][:-1]) & set(chains[b][:-1])
        return bool(beyond) or model.bodies[a].coordinate == model.bodies[b].coordinate

    def between(a: int, b: int) -> float:
        """The length of arm from the first joint to the last, on the way from one body to the other."""
        inward, outward = ([i for i in chains[x] if i not in chains[y]] for x, y in ((a, b), (b, a)))
        return sum(math.dist(origins[i], origins[k]) for i, k in itertools.pairwise(inward[::-1] + outward))

    lengths = np.zeros((len(model.bodies) + 1,) * 2)  # by body; the last is the world's
    for a, b in itertools.product(chains, chains):
        lengths[a, b] = 0.0 if are_fingers(a, b) else between(a, b)
    bodies = np.array([capsule.body for capsule in capsules], dtype=int)
    radii = np.array([capsule.radius for capsule in capsules])
    # Bent in a half circle, that length must be able to hold both radii.
    apart = lengths[np.ix_(bodies, bodies)] > 0.5 * np.pi * (radii[:, None] + radii)
    return np.argwhere(np.triu(apart))


def _mesh_capsules(shape: Shape, folder: str) -> tuple[Fit, ...]:
    """In the shape's frame. There are none if its file is missing, too large or unreadable."""
    path = find_asset(shape.mesh, folder)
    if path is None or not os.path.isfile(path):
        return ()
    return _of_file(path, tuple(shape.size), os.stat(path).st_mtime_ns)


@functools.lru_cache(256)
def _of_file(path: str, scale: tuple[float, ...], _version: int) -> tuple[Fit, ...]:
    triangles = [mesh.triangles for mesh in read_meshes(path)]
    return _covering(np.concatenate(triangles) * scale, _HALVINGS) if triangles else ()


def _covering(triangles: Array, halvings: int) -> tuple[Fit, ...]:
    """One capsule, or those of the two halves if they are smaller. Each holds whole triangles."""
    points = triangles.reshape(-1, 3)
    axes = np.linalg.eigh(np.cov(points.T))[1].T
    whole = (min((_along(points, frame) for frame in _cycles(axes) + _cycles(np.eye(3))), key=_volume),)
    heights = triangles.mean(axis=1) @ axes[2]
    upper = heights > 0.5 * (heights.min() + heights.max())
    if not halvings or upper.all() or not upper.any():
        return whole
    parts = _covering(triangles[upper], halvings - 1) + _covering(triangles[~upper], halvings - 1)
    return min(whole, parts, key=lambda fits: sum(map(_volume, fits)))


def _cycles(axes: Array) -> list[Array]:
    return [np.roll(axes, shift, axis=0) for shift in range(3)]


def _along(points: Array, axes: Array) -> Fit:
    """The capsule round `points` whose segment is parallel to the last of three orthonormal rows."""
    local = axes @ points.T
    centre = 0.5 * (local[:2].min(axis=1) + local[:2].max(axis=1))
    squared = ((local[:2] - centre[:, None]) ** 2).sum(axis=0)
    radius = max(float(np.sqrt(squared.max())), _THINNEST)
    reach = np.sqrt(np.maximum(radius**2 - squared, 0.0))  # of an end cap, at each point's distance
    heights = (local[2] + reach).min(), (local[2] - reach).max()
    return np.array([[*centre, height] for height in heights]) @ axes, radius


def _volume(fit: Fit) -> float:
    ends, radius = fit
    return float(np.pi * radius**2 * (np.linalg.norm(ends[1] - ends[0]) + 4.0 / 3.0 * radius))
