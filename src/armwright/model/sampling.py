"""Poses that stand for a robot's whole range of motion."""

import numpy as np

from armwright.model.model import Model
from armwright.trace import Array


def sampled_poses(model: Model, count: int = 256) -> Array:
    """Seeded, and within limits. Joints are at zero in many: there axes line up and inertias are least."""
    lower, upper = model.limits.lower, model.limits.upper
    home, reach = np.clip(0.0, lower, upper), np.where(model.prismatic, 0.5, np.pi)
    rng = np.random.default_rng(0)
    poses = rng.uniform(np.maximum(lower, home - reach), np.minimum(upper, home + reach), (count, model.dof))
    return np.where(rng.random(poses.shape) < np.linspace(-1.0, 1.0, count)[:, None], home, poses)
