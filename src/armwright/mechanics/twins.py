"""Two limbs of one shape, such as a pair of arms, computed at once in two SIMD lanes of a single call.

The folded model has one body for each pair, whose numbers differ between the lanes. The algorithms run on
it unchanged, but for adding up both lanes where a pair meets its common parent.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armwright.mechanics.joints import TwinRoot
from armwright.mechanics.regrouping import sparsest
from armwright.model.model import WORLD, Body, Model
from armwright.trace import lane, spread
from armwright.trace.lanes import lanes_are_spare
from armwright.trace.trees import as_vector, from_vector
from armwright.values import Array

_LEAST_PAIRS = 4  # fewer do not repay the packing


@dataclass(frozen=True)
class Twins:
    model: Model  # folded
    coordinates: list[tuple[int, int]]  # of each folded body, in each lane

    def fold(self, values: Array) -> Array:
        return np.array([spread([values[left], values[right]]) for left, right in self.coordinates])

    def unfold(self, values: Array) -> Array:
        """A vector or a matrix over the folded joints, as one over all joints."""
        whole = np.full((np.max(self.coordinates) + 1,) * values.ndim, 0.0, dtype=object)
        for index, value in np.ndenumerate(values):
            for side in (0, 1):
                whole[tuple(self.coordinates[i][side] for i in index)] = lane(value, side)
        return whole


def find_twins(model: Model) -> Twins | None:
    """None but in a single call with lanes to spare, for independent joints with enough pairs."""
    if not lanes_are_spare() or not model.independent:
        return None
    if any(isinstance(body, TwinRoot) for body in model.bodies):  # it is folded, and its lanes are taken
        return None
    pairs = _pair_up(model)
    if len(model.bodies) - len(pairs) < _LEAST_PAIRS:
        return None

    model = sparsest(model)
    place = {left: i for i, (left, _) in enumerate(pairs)} | {WORLD: WORLD}
    bodies = []
    for i, (left, right) in enumerate(pairs):
        a, b = model.bodies[left], model.bodies[right]
        kind = TwinRoot if left != right and a.parent == b.parent else Body
        placement, inertia, offset = _in_lanes(*((x.placement, x.inertia, x.offset) for x in (a, b)))
        bodies.append(kind(a.link, a.joint, place[a.parent], a.prismatic, placement, inertia, i, 1.0, offset))
    twins = Twins(model, [(model.bodies[a].coordinate, model.bodies[b].coordinate) for a, b in pairs])
    rotors, uncoupled = twins.fold(model.drives.rotor_inertia), np.eye(len(pairs))
    drives = replace(model.drives, rotor_inertia=rotors, coupling=uncoupled)
    names = tuple(body.joint for body in bodies)
    return replace(twins, model=replace(model, bodies=tuple(bodies), joint_names=names, drives=drives))


def _in_lanes(left: Any, right: Any) -> Any:
    return from_vector(left, map(spread, zip(as_vector(left), as_vector(right), strict=True)))


def _pair_up(model: Model) -> list[tuple[int, int]]:
    """Parents first. A body with no twin is paired with itself."""
    children: dict[int, list[int]] = defaultdict(list)
    shapes: dict[Any, int] = {}
    shape: dict[int, int] = {}  # equal for subtrees with the same joints in the same places
    for i, body in reversed(list(enumerate(model.bodies))):
        shape[i] = shapes.setdefault((body.prismatic, *(shape[child] for child in children[i])), len(shapes))
        children[body.parent].append(i)

    pairs = [(WORLD, WORLD)]
    for left, right in pairs:  # grows as it goes
        if left != right:
            pairs += zip(children[left], children[right], strict=True)
            continue
        alike = defaultdict(list)
        for child in children[left]:
            alike[shape[child]].append(child)
        for group in alike.values():
            pairs += [(group[k], group[min(k + 1, len(group) - 1)]) for k in range(0, len(group), 2)]
    return pairs[1:]
