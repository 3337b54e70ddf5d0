"""A cell, and references that take no notice of it, for tests and benchmarks."""

import numpy as np

import armwright as aw
from armwright.model.model import sampled_poses

CELL = aw.Scene(
    [
        aw.Box([0.4, 0.6, 0.05], [0.6, 0, 0.3], name="table"),
        aw.Box([1, 0.01, 1], [0, 0.55, 0.5], name="fence"),
        aw.Cylinder(0.05, 1, [-0.4, 0.3, 0.5], name="post"),
        aw.Sphere(0.1, [0.2, -0.5, 0.6], name="lamp"),
    ]
)


def clear_starts(clearance, count):
    """Positions 5 cm from the scene, and 0.1 rad from the joints' limits."""
    q, limits = sampled_poses(clearance.robot.model, 8 * count + 500, homing=False), clearance.robot.limits
    inside = ((q > limits.lower + 0.1) & (q < limits.upper - 0.1)).all(axis=1)
    return q[inside & clearance.free(q) & (clearance.narrowest(q, 0.1)[0] > 0.05)][:count]


def reckless_reference(rng, robot, start):
    """Two seconds: a step, or four dashes, to anywhere in the joints' range and a fifth beyond."""
    anywhere = 1.2 * rng.choice(sampled_poses(robot.model, 1000, homing=False), 4)
    if rng.random() < 0.3:
        return aw.hold(anywhere[0], duration=2.0)
    return aw.spline(np.vstack([start, anywhere]), [0, 0.3, 1, 1.3, 2])
