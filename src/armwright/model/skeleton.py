"""An arm as segments from joint to joint, which stand in for links that have no shapes."""

import numpy as np

from armwright.model.description import Description
from armwright.model.model import WORLD, Model
from armwright.values import Array

RADIUS_PER_LENGTH = 0.04  # the usual radius of an arm's links, over their total length
_TOO_SHORT = 1e-6  # m


def skeleton(description: Description, model: Model) -> list[tuple[str, int, Array]]:
    """Segments from each body's joint to the joints that it carries, and to a tip or its centre of mass."""
    root = next(name for name, frame in model.frames.items() if frame.body == WORLD)
    bones = []
    for i in range(WORLD, len(model.bodies)):
        ends = [body.placement.translation for body in model.bodies if body.parent == i]
        ends += [frame.placement.translation for frame in map(model.frame, model.tips) if frame.body == i]
        link, start = (
            (model.bodies[i].link, np.zeros(3)) if i != WORLD else (root, description.base.translation)
        )
        if i != WORLD and not ends:
            ends = [model.bodies[i].inertia.com]
        bones += [
            (link, i, np.array([start, end])) for end in ends if np.linalg.norm(end - start) > _TOO_SHORT
        ]
    return bones


def default_radius(description: Description, model: Model) -> float:
    """From the length of the longest chain of links."""
    lengths = dict.fromkeys(range(WORLD, len(model.bodies)), 0.0)
    for _, body, ends in skeleton(description, model):
        lengths[body] = max(lengths[body], float(np.linalg.norm(ends[1] - ends[0])))
    longest = max(sum(lengths[i] for i in (WORLD, *model.chain(body))) for body in lengths)
    return round(RADIUS_PER_LENGTH * longest, 3)
