"""Which joints a detour may use, and where the hands are. It must not open a gripper, or wave an idle arm."""

from typing import NamedTuple

import numpy as np

from armwright.collision.geometry import Geometry
from armwright.collision.levers import travels
from armwright.model.model import WORLD, Model
from armwright.values import Array

_LONGEST_FINGER = 3  # joints


class Limbs(NamedTuple):
    # For each joint, those of which one must differ between the ends, for it to leave the range between them.
    freed_by: tuple[tuple[int, ...], ...]
    hands: tuple[int, ...]  # the last body of each arm


def limbs_of(model: Model) -> Limbs:
    """A short branch is a finger, a jaw or a head, unless a tip is on it. All other bodies are of arms."""
    bodies = range(len(model.bodies))
    chains = [model.chain(i) for i in bodies]
    to_tips = {i for tip in model.tips for i in model.chain(model.frames[tip].body)} or set(bodies)
    arms = {i for chain in chains if len(set(chain) - to_tips) > _LONGEST_FINGER for i in chain} | to_tips
    beyond = {i: frozenset(k for k in arms if i in chains[k]) for i in arms}
    ends = {i: frozenset(k for k in beyond[i] if len(beyond[k]) == 1) for i in arms}
    freed_by: list[set[int]] = [set() for _ in range(model.dof)]
    for i in arms:  # its own limb, and all that it carries
        freed_by[model.bodies[i].coordinate] |= {
            model.bodies[k].coordinate for k in arms if ends[k] <= ends[i]
        }
    return Limbs(
        tuple(tuple(sorted(own)) for own in freed_by), tuple(i for i in sorted(arms) if len(beyond[i]) == 1)
    )


def forward_vectors(model: Model, geometry: Geometry, hands: tuple[int, ...]) -> Array:
    """For each hand, in its frame: toward its tip and its shapes, and as long as its arm."""
    vectors, slid = [], travels(model, rigid=0.0)
    for hand in hands:
        tips = [x.placement.translation for x in map(model.frame, model.tips) if x.body == hand]
        forward = np.mean([np.array([0.0, 0.0, 1e-6]), *tips, *geometry.centres(hand)], axis=0)
        chain = [i for i in model.chain(hand) if model.bodies[i].parent != WORLD]
        size = np.linalg.norm(
            [forward, *(model.bodies[i].placement.translation for i in chain)], axis=1
        ).sum()
        vectors.append(forward * (size + slid[model.chain(hand)].sum()) / np.linalg.norm(forward))
    return np.array(vectors)
