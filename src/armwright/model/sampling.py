"""Poses that stand for a robot's whole range of motion."""

import numpy as np

from armwright.model.model import Model
from armwright.values import Array


def sampled_poses(model: Model, count: int = 256, *, homing: bool = True) -> Array:
    """Seeded, and uniform within the limits and within a turn, or a metre, of each other.

    With `homing`, many have some joints at zero, where axes line up and inertias are least.
    """
    lower, upper = model.limits.lower, model.limits.upper
    width = np.minimum(upper - lower, np.where(model.prismatic, 1.0, 2 * np.pi))
    rng = np.random.default_rng(0)
    poses = np.clip(-width / 2, lower, upper - width) + width * rng.random((count, model.dof))
    at_home = homing & (rng.random(poses.shape) < np.linspace(-1.0, 1.0, count)[:, None])
    return np.where(at_home, np.clip(0.0, lower, upper), poses)
