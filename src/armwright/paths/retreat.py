"""A step that draws the hand back, and hardly turns it.

A goal in a shelf or a machine has few ways out, and random joint motions seldom find one. But the arm came in
by one: back along the hand, and toward the shoulder.
"""

from typing import Any

import numpy as np

from armwright.collision.convex import norm, unit
from armwright.collision.placing import Linkage, body_poses
from armwright.model.model import WORLD
from armwright.spatial import cross
from armwright.trace.ldl import factorise
from armwright.values import Array

# As shares of the arm's length:
_BACK = 0.15  # a step
_LEVER = 0.1  # at which a turn of the hand is weighed against a shift
_SPIN = 0.1  # the range of a random turn, at that lever
_DAMPING = 0.05
_SCATTER = 1.0  # of the way back, beside the two unit directions


def retreat(linkage: Linkage, joints: Any, hand: int, forward: Array, q: Array, draw: Array) -> Array:
    """The change of q, by damped least squares. `draw` is eight numbers from 0 to 1, which vary the way.

    `forward` points where the body `hand` does, in its frame, and is as long as the arm.
    """
    bodies, size = list(body_poses(linkage, joints, q, np.zeros(len(q)))), norm(forward)
    own, jacobian, i = bodies[hand + 1], np.zeros((6, len(q)), object), hand
    while i != WORLD:
        (parent, coordinate, slides), axis = linkage[i], bodies[i + 1].rotation[:, 2]
        shift = axis if slides else cross(axis, own.position - bodies[i + 1].position)
        jacobian[:, coordinate] += np.append(shift, axis * (0.0 if slides else _LEVER * size))
        i = parent
    way = _SCATTER * (draw[2:5] - 0.5) - unit(own.position) * draw[0] - own.rotation @ unit(forward) * draw[1]
    twist = np.append(unit(way) * _BACK, (draw[5:] - 0.5) * _SPIN) * size
    damped = jacobian @ jacobian.T + np.eye(6) * (_DAMPING * size) ** 2
    return jacobian.T @ factorise(damped, np.zeros(6)).solve(twist)
