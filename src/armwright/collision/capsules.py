"""Capsules round a robot's links, and which of them can meet."""

from dataclasses import dataclass

import numpy as np

from armwright.collision.distances import to_segment
from armwright.collision.meshes import Fit, mesh_capsules
from armwright.mechanics.kinematics import body_poses
from armwright.model.description import Description, Shape
from armwright.model.model import WORLD, Model
from armwright.model.skeleton import skeleton
from armwright.values import Array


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
            fits = mesh_capsules(shape, link.folder) if shape.kind == "mesh" else (_enclosing(shape),)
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
        joints = [i for i in chains[a][::-1] if i not in chains[b]] + [
            i for i in chains[b] if i not in chains[a]
        ]
        return (
            float(np.linalg.norm(np.diff([origins[i] for i in joints], axis=0), axis=-1).sum())
            if joints
            else 0.0
        )

    index = {body: i for i, body in enumerate(chains)}
    lengths = np.array(
        [[0.0 if are_fingers(a, b) else between(a, b) for a in chains] for b in chains]
    ).reshape(len(chains), len(chains))
    bodies = np.array([index[capsule.body] for capsule in capsules], dtype=int)
    radii = np.array([capsule.radius for capsule in capsules])
    # Bent in a half circle, that length must be able to hold both radii.
    apart = lengths[np.ix_(bodies, bodies)] > 0.5 * np.pi * (radii[:, None] + radii)
    return np.argwhere(np.triu(apart))
