"""States at which to probe a model."""

import numpy as np

from armwright.model.model import Model
from armwright.trace import Array


def random_positions(model: Model, count: int) -> Array:
    """Always the same ones, uniform within the limits and within a turn, or a metre, of each other."""
    width = np.minimum(model.limits.upper - model.limits.lower, np.where(model.prismatic, 1.0, 2 * np.pi))
    start = np.clip(-width / 2, model.limits.lower, model.limits.upper - width)
    return start + width * np.random.default_rng(0).random((count, model.dof))
