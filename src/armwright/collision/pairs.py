"""Which of a robot's parts are compared, and how fast they can close on each other."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

import numpy as np

from armwright.collision.nodes import box_gaps
from armwright.collision.parts import Part, Parts
from armwright.model.description import Description
from armwright.model.model import WORLD, Model
from armwright.model.skeleton import RADIUS_PER_LENGTH, default_radius
from armwright.model.tree import Tree
from armwright.values import Array

EXCLUDED, NEIGHBOURS, FINGERS = "excluded by the description", "neighbours", "fingers, or what they hold"
ALWAYS, RUBBING = "always touching", "near neighbours that often overlap and never part"
_OFTEN, _NEVER_APART = 0.15, 0.02  # a share of all positions; m
_NEAR_BY_DESIGN = 3  # joints; links that close along the arm keep no margin
_BASE_SIZE = 0.35  # of the arm's length
_UNLIMITED_TRAVEL = 1.0  # m; the proof scales its levers up if a slide goes further


class Rules:
    """For the pairs of one robot's own parts."""

    def __init__(self, description: Description, model: Model, parts: Parts, radius: float) -> None:
        self._model, self._radius, tree = model, radius, Tree.of(description)
        self._origin = parts.origin
        self._excluded = set(map(frozenset, description.excluded_pairs))
        self._chains = {body: model.chain(body) for body in range(WORLD, len(model.bodies))}
        self._hands = {model.frames[tip].body for tip in model.tips} - {WORLD}
        shaped = {part.link for part in parts.all if not part.carried}

        def inward(link: str) -> list[str]:
            links = []
            while link in tree.joint_to:
                links.append(link := tree.joint_to[link].parent)
            return links

        self._carrier = {link: next((x for x in inward(link) if x in shaped), None) for link in shaped}
        firsts = [body for body in model.bodies if body.parent == WORLD]
        self._below = {link for body in firsts for link in inward(body.link)}
        # Those links may hold a whole cell. The base is their nearest shape, and the small ones near it.
        under, self._base = [part for part in parts.all if part.link in self._below], set[Part]()
        size = _BASE_SIZE * default_radius(description, model) / RADIUS_PER_LENGTH
        for joint in (body.placement.translation - parts.origin for body in firsts if under):
            roots = np.concatenate([part.root for part in under])
            small = (
                np.linalg.norm(roots["centre"] - joint, axis=1) + roots["radius"] + roots["rounding"] < size
            )
            self._base |= {under[box_gaps(roots, joint).argmin()], *itertools.compress(under, small)}

    def reason_to_leave_out(
        self, a: Part, b: Part, share_within: Callable[[Part, Part, float], float]
    ) -> str:
        """Empty if there is none. `share_within` tells in what share of all positions a gap is so narrow."""
        if not (a.carried or b.carried) and frozenset((a.link, b.link)) in self._excluded:
            return EXCLUDED
        if b.body == WORLD and b not in self._base:  # an obstacle, unless the arm is mounted in it
            return ALWAYS if len(self._chains[a.body]) == 1 and share_within(a, b, 0.0) == 1 else ""
        if self._are_neighbours(a, b):
            return NEIGHBOURS
        if self._are_fingers(a, b):
            return FINGERS
        if (touching := share_within(a, b, 0.0)) == 1:
            return ALWAYS
        may_rub = touching > _OFTEN and not (a.carried or b.carried or self.keep_margin(a, b))
        return RUBBING if may_rub and share_within(a, b, _NEVER_APART) == 1 else ""

    def keep_margin(self, a: Part, b: Part) -> bool:
        inward, outward = self.way(a.body, b.body)
        if b.body == WORLD and b not in self._base:
            return not (b.link in self._below and len(outward) == 1)
        return len(inward) + len(outward) > _NEAR_BY_DESIGN

    def way(self, a: int, b: int) -> tuple[list[int], list[int]]:
        """The bodies whose joints lie between: in from b, and then out to a."""
        own, other = self._chains[a], self._chains[b]
        return [i for i in reversed(other) if i not in own], [i for i in own if i not in other]

    def _are_neighbours(self, a: Part, b: Part) -> bool:
        if not (a.carried or b.carried) and (
            self._carrier[a.link] == b.link or self._carrier[b.link] == a.link
        ):
            return True
        if not (a.assumed or b.assumed):
            return False
        # Capsules meet at the joints. Bent in a half circle, the arm between two must hold both radii.
        inward, outward = self.way(a.body, b.body)
        links = inward[:-1] + outward[1:] + (inward[-1:] + outward[:1] if inward and outward else [])
        between = sum(math.hypot(*self._model.bodies[i].placement.translation) for i in links)
        return between <= np.pi * self._radius and (not (a.carried or b.carried) or not links)

    def _are_fingers(self, a: Part, b: Part) -> bool:
        """They are meant to meet: both lie beyond the tip, one joint drives them, or one holds the other."""
        if b.body == WORLD:
            return False
        own, other = self._chains[a.body], self._chains[b.body]
        holds = any(x.carried and x.body in chain for x, chain in ((a, other), (b, own)))
        driven_together = self._model.bodies[a.body].coordinate == self._model.bodies[b.body].coordinate
        in_one_hand = bool(self._hands & set(own[:-1]) & set(other[:-1]))
        return (
            in_one_hand
            or (holds and bool(self._hands & set(own) & set(other)))
            or (driven_together and not self._hands & {*own, *other})
        )

    def levers(self, root: Array, a: int, b: int) -> Array:
        """The `lever` and `bend` of `walk.PairRow`, for a tree on body a as seen from body b.

        ρ bounds a point's distance from a joint's axis. Its second derivative by joints i and j, with j the
        nearer to a, is at most ρⱼ if both turn, 1 if only i does, and else 0. bendᵢ bendⱼ is at least that.
        """
        bodies, (inward, outward) = self._model.bodies, self.way(a, b)
        slid = travels(self._model, rigid=0.0)
        offset, beyond, radii = (
            root["centre"][0],
            1.1 * float(root["radius"][0]),
            {},
        )  # inner centres stray 6%
        for i in reversed(outward):
            radii[i] = math.hypot(*offset[:2]) + beyond
            offset, beyond = bodies[i].placement.translation, beyond + math.hypot(*offset) + slid[i]
        offset = offset + self._origin * (a == WORLD)
        for i in reversed(inward):
            placement, still = bodies[i].placement, not radii  # if so, its axis stands still in A's body
            across = math.hypot(*(placement.rotation.T @ (offset - placement.translation))[:2]) + beyond
            beyond += math.dist(offset, placement.translation) + slid[i]
            radii[i], offset = across if still else beyond, np.zeros(3)
        way, result, least = inward + outward, np.zeros((2, self._model.dof)), math.inf
        for k, i in enumerate(way):
            if bodies[i].prismatic:
                lever, bend = 1.0, 1.0 / least
            else:
                lever, bend = (
                    radii[i],
                    math.sqrt(max(0.25 if bodies[j].prismatic else radii[j] for j in way[k:])),
                )
                least = min(least, bend) if any(bodies[j].prismatic for j in way[k:]) else least
            result[:, bodies[i].coordinate] += abs(bodies[i].multiplier) * np.array([lever, bend])
        return result


def travels(model: Model, *, rigid: float) -> Array:
    """For each body, how far from 0 its joint can slide; `rigid` for one that turns."""
    ends = np.array([model.limits.lower, model.limits.upper])
    ends = np.where(np.isfinite(ends), ends, _UNLIMITED_TRAVEL)
    return np.array(
        [
            max(np.abs(body.multiplier * ends[:, body.coordinate] + body.offset).max(), 1e-3)
            if body.prismatic
            else rigid
            for body in model.bodies
        ]
    )


def own_pairs(parts: list[Part]) -> list[tuple[Part, Part]]:
    """All that can move against each other. The first of each is on the later body."""
    ordered = sorted(parts, key=lambda part: -part.body)
    return [(a, b) for a, b in itertools.combinations(ordered, 2) if a.body != b.body]
