"""Bounds on how fast, and how crookedly, the joints can move a point of one body as seen from another."""

import math

import numpy as np

from armwright.model.model import WORLD, Model
from armwright.values import Array

_UNLIMITED_TRAVEL = 1.0  # m; the proof scales its levers up if a slide goes further
_SLIDE_RADIUS = 0.25  # m; any ρ will do for a slide, and this keeps the bends of a turn and a slide alike
_STRAYING = 1.1  # of a root's radius; the centres of the nodes below it may lie 6% outside its sphere


def way(model: Model, a: int, b: int) -> tuple[list[int], list[int]]:
    """The bodies whose joints lie between: in from b, and then out to a."""
    to_a, to_b = model.chain(a), model.chain(b)
    return [i for i in reversed(to_b) if i not in to_a], [i for i in to_a if i not in to_b]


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


def levers(model: Model, origin: Array, root: Array, a: int, b: int) -> Array:
    """The `lever` and `bend` of a `PairRow`, for the tree under `root` on body a, as seen from body b.

    ρ bounds a point's distance from a joint's axis. Its second derivative by joints i and j, with j the
    nearer to a, is at most ρⱼ if both turn, 1 if only i does, and else 0. bendᵢ bendⱼ is at least that.
    """
    centre = root["centre"][0] + origin * (a == WORLD)
    radii = _radii(model, centre, _STRAYING * float(root["radius"][0]), a, b)
    between = list(reversed(radii))  # from b to a
    result, least_bend = np.zeros((2, model.dof)), math.inf  # of the turning joints so far
    for k, i in enumerate(between):
        body = model.bodies[i]
        if body.prismatic:
            lever, bend = 1.0, 1.0 / least_bend
        else:
            lever = radii[i]
            bend = math.sqrt(
                max(_SLIDE_RADIUS if model.bodies[j].prismatic else radii[j] for j in between[k:])
            )
            if any(model.bodies[j].prismatic for j in between[k:]):
                least_bend = min(least_bend, bend)
        result[:, body.coordinate] += abs(body.multiplier) * np.array([lever, bend])
    return result


def _radii(model: Model, centre: Array, radius: float, a: int, b: int) -> dict[int, float]:
    """ρ of a ball on body a, for each joint from a to b. It grows to hold all that a joint can sweep."""
    inward, outward = way(model, a, b)
    slid, radii = travels(model, rigid=0.0), {}
    for i in reversed(outward):
        radii[i] = math.hypot(*centre[:2]) + radius
        radius += math.hypot(*centre) + slid[i]
        centre = model.bodies[i].placement.translation
    for i in reversed(inward):
        placement = model.bodies[i].placement
        apart = placement.rotation.T @ (centre - placement.translation)
        across = math.hypot(*apart[:2]) + radius
        radius += math.hypot(*apart) + slid[i]
        radii[i] = radius if radii else across  # the first axis stands still in a's body
        centre = np.zeros(3)
    return radii
