"""Which of a robot's own parts are compared, and which of those keep the margin."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from armwright.collision.levers import travels, way
from armwright.collision.nodes import box_gaps
from armwright.collision.parts import Part, Parts
from armwright.model.description import Description
from armwright.model.model import WORLD, Body, Model
from armwright.model.tree import Tree
from armwright.values import Array

# The reasons to leave a pair out:
EXCLUDED = "excluded by the description"
NEIGHBOURS = "neighbours"
FINGERS = "fingers, or what they hold"
ALWAYS = "always touching"
RUBBING = "near neighbours that often overlap and never part"
MOUNTED = "a first link that is always in a large fixed shape"  # which may be a whole cell

_OFTEN = 0.15  # of all positions
_BESIDE = 0.02  # m; parts that are no further apart are taken to be built together
_NEAR_BY_DESIGN = 3  # joints; links that close along the arm keep no margin
_LONGEST_FINGER = 0.25  # m, unless the arm is large
# As shares of the arm's length:
_FINGER_SHARE = 0.2
_BASE_DEPTH = 0.5  # along the first axis
_BASE_RADIUS, _FITTING_RADIUS = 0.5, 0.25  # of the base's main shape, and of those that are joined to it


class _Base(NamedTuple):
    parts: set[Part]
    mounts: set[Part]  # all that its first axis passes through, such as the table


class Rules:
    """For the pairs of one robot's own parts. `radius` is that of assumed capsules.

    The fixed links may hold a whole cell. Only the base's shapes count as links, and the rest as obstacles.
    """

    def __init__(self, description: Description, model: Model, parts: Parts, radius: float) -> None:
        self._model, self._radius, self._tree = model, radius, Tree.of(description)
        self._excluded = set(map(frozenset, description.excluded_pairs))
        self._chains = {body: model.chain(body) for body in range(WORLD, len(model.bodies))}
        own = [part for part in parts.all if not part.carried]
        self._shaped_bodies, shaped = {part.body for part in own}, {part.link for part in own}
        self._carrier = {link: next((x for x in self._inward(link) if x in shaped), None) for link in shaped}

        lengths = _lengths(model, own) + travels(model, rigid=0.0)
        self._length = lengths.max()
        self._short = set(np.flatnonzero(lengths <= max(_LONGEST_FINGER, _FINGER_SHARE * self._length)))
        self._hands = {model.frames[tip].body for tip in model.tips} - {WORLD}
        # A tip may be anywhere, such as on the waist between two arms, so not all beyond it are fingers.
        knuckles = {i for i in self._short if model.bodies[i].parent in self._hands}
        self._fingers = {i for i, chain in self._chains.items() if knuckles.intersection(chain)}

        firsts = {i: body for i, body in enumerate(model.bodies) if body.parent == WORLD}
        self._bases = {i: self._base_of(description, parts, body, lengths[i]) for i, body in firsts.items()}

    def reason_to_leave_out(
        self, a: Part, b: Part, share_within: Callable[[Part, Part, float], float]
    ) -> str:
        """Empty if there is none. `share_within` tells in what share of all positions a gap is so narrow."""
        either_is_carried = a.carried or b.carried
        if not either_is_carried and frozenset((a.link, b.link)) in self._excluded:
            return EXCLUDED
        if self._is_obstacle(a, b):
            if a.carried or a.body not in self._bases or share_within(a, b, 0.0) < 1:
                return ""
            return MOUNTED if b.root["radius"][0] > _BASE_RADIUS * self._length else ALWAYS
        if self._are_neighbours(a, b):
            return NEIGHBOURS
        if self._are_fingers(a, b):
            return FINGERS
        if (touching := share_within(a, b, 0.0)) == 1:
            return ALWAYS
        may_rub = touching > _OFTEN and not either_is_carried and not self.keep_margin(a, b)
        return RUBBING if may_rub and share_within(a, b, _BESIDE) == 1 else ""

    def keep_margin(self, a: Part, b: Part) -> bool:
        inward, outward = way(self._model, a.body, b.body)
        if self._is_obstacle(a, b):
            return len(outward) > 1 or b not in self._bases[a.body].mounts
        are_two_arms = bool(inward) and self._short.isdisjoint([inward[-1], outward[0]])
        return are_two_arms or len(inward) + len(outward) > _NEAR_BY_DESIGN

    def _is_obstacle(self, a: Part, b: Part) -> bool:
        """Whether b is one for a. So is another arm's base, but not for a head or a wheel."""
        first = self._chains[a.body][0]
        bases = self._bases.values() if first in self._short else [self._bases[first]]
        return b.body == WORLD and not any(b in base.parts for base in bases)

    def _inward(self, link: str) -> list[str]:
        """The links from its parent to the root."""
        links = []
        while link in self._tree.joint_to:
            links.append(link := self._tree.joint_to[link].parent)
        return links

    def _base_of(self, description: Description, parts: Parts, first: Body, length: float) -> _Base:
        """Among the shapes of the links that carry an arm's `first` body. `length` is the arm's.

        It is the small mounts, the small shapes that are joined to those, and the links of locked joints.
        """
        links = self._inward(first.link)
        locked = {joint.child for joint in description.joints if joint.name in description.locked}
        if not (under := [part for part in parts.all if part.link in links]):
            return _Base(set(), set())
        roots = np.concatenate([part.root for part in under])
        radii = roots["radius"] + roots["rounding"]
        depth = 0.0 if first.prismatic else _BASE_DEPTH * length  # a stop may stand on the axis of a slide
        joint = first.placement.translation - parts.origin
        axis = joint + np.outer(np.linspace(-depth, depth, 51), first.placement.rotation[:, 2])
        is_mount = np.min([box_gaps(roots, point) for point in axis], axis=0) < _BESIDE
        is_base = is_mount & (radii < _BASE_RADIUS * length)
        # Each one's box is near the other's sphere.
        near = np.array(
            [box_gaps(roots, x) - r < _BESIDE for x, r in zip(roots["centre"], radii, strict=True)]
        )
        joined = near & near.T & (radii < _FITTING_RADIUS * length)
        while (more := joined[is_base].any(axis=0) & ~is_base).any():
            is_base |= more
        is_base |= [x.assumed or not locked.isdisjoint([x.link, *self._inward(x.link)]) for x in under]
        return _Base(set(itertools.compress(under, is_base)), set(itertools.compress(under, is_mount)))

    def _are_neighbours(self, a: Part, b: Part) -> bool:
        either_is_carried = a.carried or b.carried
        inward, outward = way(self._model, a.body, b.body)
        if not either_is_carried and self._carrier[a.link] == b.link:
            return self._shaped_bodies.isdisjoint(outward[:-1])  # another link may have a body's shapes
        if not (a.assumed or b.assumed):
            return False
        # Capsules meet at the joints. Bent in a half circle, the arm between two must hold both radii.
        links = inward[:-1] + outward[1:] + (inward[-1:] + outward[:1] if inward and outward else [])
        between = sum(math.hypot(*self._model.bodies[i].placement.translation) for i in links)
        return not links if either_is_carried else between <= np.pi * self._radius

    def _are_fingers(self, a: Part, b: Part) -> bool:
        """They are meant to meet: they are fingers of one hand or what it holds, or one joint drives both."""
        if b.body == WORLD:
            return False
        to_a, to_b = set(self._chains[a.body]), set(self._chains[b.body])
        driven_together = self._model.bodies[a.body].coordinate == self._model.bodies[b.body].coordinate
        if driven_together and not self._hands & (to_a ^ to_b):
            return True
        in_hand = (x.body in self._fingers or (x.carried and x.body in self._hands) for x in (a, b))
        return bool(self._hands & to_a & to_b) and all(in_hand)


def own_pairs(parts: list[Part]) -> list[tuple[Part, Part]]:
    """All that can move against each other. The first of each is on the later body."""
    moving = sorted((part for part in parts if part.body != WORLD), key=lambda part: -part.body)
    fixed = [part for part in parts if part.body == WORLD]
    return [(a, b) for i, a in enumerate(moving) for b in moving[i + 1 :] + fixed if a.body != b.body]


def _lengths(model: Model, parts: list[Part]) -> Array:
    """For each body, how far from its joint its shapes and all that it carries can be, m."""
    lengths, slid = np.zeros(len(model.bodies)), travels(model, rigid=0.0)
    for part in parts:
        if part.body != WORLD:
            lengths[part.body] = max(lengths[part.body], part.extent)
    for i, body in reversed(list(enumerate(model.bodies))):
        if body.parent != WORLD:
            beyond = math.hypot(*body.placement.translation) + slid[i] + lengths[i]
            lengths[body.parent] = max(lengths[body.parent], beyond)
    return lengths
