"""A step that draws the hand back, and hardly turns it.

A goal in a shelf or a machine has few ways out, and random joint motions seldom find one. But the arm came in
by one: back along the hand, and toward the shoulder.
"""

import functools
from typing import Any

import numpy as np

from armwright.collision.convex import norm, unit
from armwright.collision.placing import Linkage, Placed, body_poses
from armwright.model.model import WORLD
from armwright.spatial import cross
from armwright.trace import when
from armwright.trace.ldl import factorise
from armwright.values import Array

# As shares of the arm's length:
_BACK = 0.15  # a step
_LEVER = 0.07  # at which a turn of the hand is weighed against a shift
_SPIN = 0.1  # the range of a random turn, at that lever
_DAMPING = 0.05
_SCATTER = 1.0  # of the way back, beside the two unit directions


def retreat(
    linkage: Linkage, joints: Any, hands: tuple[int, ...], forwards: Array, q: Array, draw: Array
) -> Array:
    """The change of q for one of the hands. `draw`, nine numbers from 0 to 1, picks it and varies the way.

    Each of `forwards` points where its hand does, in that body's frame, and is as long as the arm.
    """
    bodies, change = list(body_poses(linkage, joints, q, np.zeros(len(q))))[1:], np.zeros(len(q))
    for i, (hand, forward) in enumerate(zip(hands, np.asarray(forwards), strict=True)):
        picked = (draw[8] * len(hands) >= i) & (draw[8] * len(hands) < i + 1)
        of_hand = functools.partial(_of_hand, linkage, bodies, hand, forward, draw)
        change = when(picked, of_hand, change, hoist=False)
    return change


def _of_hand(
    linkage: Linkage, bodies: list[Placed], hand: int, forward: Array, draw: Array, q: Array
) -> Array:
    """By damped least squares."""
    own, size, jacobian, i = bodies[hand], norm(forward), np.zeros((6, len(q)), object), hand
    turning = []
    while i != WORLD:
        (parent, coordinate, slides), axis = linkage[i], bodies[i].rotation[:, 2]
        shift = axis if slides else cross(axis, own.position - bodies[i].position)
        jacobian[:, coordinate] += np.append(shift, axis * (0.0 if slides else _LEVER * size))
        turning += [] if slides else [bodies[i].position]
        i = parent
    outward = unit(own.position - (turning[-2] if len(turning) > 2 else 0.0))  # from the shoulder
    way = _SCATTER * (draw[2:5] - 0.5) - outward * draw[0] - own.rotation @ unit(forward) * draw[1]
    twist = np.append(unit(way) * _BACK, (draw[5:8] - 0.5) * _SPIN) * size
    damped = jacobian @ jacobian.T + np.eye(6) * (_DAMPING * size) ** 2
    return jacobian.T @ factorise(damped, np.zeros(6)).solve(twist)
