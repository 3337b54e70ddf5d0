"""An arm as segments from joint to joint, which stand in for links that have no shapes."""

from typing import NamedTuple

import numpy as np

from armwright.model.description import Description
from armwright.model.model import WORLD, Model
from armwright.model.tree import Tree
from armwright.values import Array

RADIUS_PER_LENGTH = 0.04  # the usual radius of an arm's links, over their total length
_TOO_SHORT = 1e-6  # m


class Bone(NamedTuple):
    link: str
    body: int
    ends: Array  # (2, 3), in the body's frame


def skeleton(description: Description, model: Model) -> list[Bone]:
    """Segments from each body's joint to the joints that it carries, and to a tip or its centre of mass."""
    bones, tips = [], list(map(model.frame, model.tips))
    for body in model.bodies:
        if body.parent == WORLD:
            base = _base_link(description, body.link)
            ends = model.frames[base].placement.translation, body.placement.translation
            bones.append(Bone(base, WORLD, np.array(ends)))
    for i, own in enumerate(model.bodies):
        points = [body.placement.translation for body in model.bodies if body.parent == i]
        points += [tip.placement.translation for tip in tips if tip.body == i]
        if len(model.bodies) == 1 and not np.any(points):  # a pendulum whose only frame is its pivot
            points = []
        bones += [Bone(own.link, i, np.array([np.zeros(3), end])) for end in points or [own.inertia.com]]
    return [bone for bone in bones if np.linalg.norm(bone.ends[1] - bone.ends[0]) > _TOO_SHORT]


def _base_link(description: Description, first: str) -> str:
    """The nearest link under an arm's `first` that is more than a frame. A cell's root may be far off."""
    joint_to = Tree.of(description).joint_to
    solid = {link.name for link in description.links if link.shapes or link.inertia.mass}
    link = joint_to[first].parent
    while link not in solid and link in joint_to:
        link = joint_to[link].parent
    return link


def default_radius(description: Description, model: Model) -> float:
    """From the length of the longest chain of links."""
    lengths = dict.fromkeys(range(WORLD, len(model.bodies)), 0.0)
    for _, body, ends in skeleton(description, model):
        lengths[body] = max(lengths[body], float(np.linalg.norm(ends[1] - ends[0])))
    longest = max(sum(lengths[i] for i in (WORLD, *model.chain(body))) for body in lengths)
    return round(RADIUS_PER_LENGTH * longest, 3)
