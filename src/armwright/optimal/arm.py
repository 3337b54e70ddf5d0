"""What the solver needs of an arm: a smooth torque, and its limits as bounded values."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from armwright.mechanics.dynamics import frictionless_torque
from armwright.mechanics.friction import directed_friction
from armwright.model.model import Model
from armwright.trace import sqrt
from armwright.values import Array

_SLIDING = 0.02, 0.004  # rad/s, m/s: dry friction turns over within about this speed


class Bounds(NamedTuple):
    """lower <= values <= upper. Values are scaled so that 1 is a large violation."""

    values: Array
    lower: Array
    upper: Array

    @staticmethod
    def of(values: Array, lower: Array, upper: Array, scale: Array | float = 1.0) -> "Bounds":
        """Of those values that have a bound, over `scale`."""
        kept = ~(is_unbounded(lower) & is_unbounded(upper))
        scale = np.broadcast_to(scale, kept.shape)[kept]
        return Bounds(values[kept] / scale, lower[kept] / scale, upper[kept] / scale)

    @staticmethod
    def symmetric(values: Array, limit: Array) -> "Bounds":
        """|values| <= limit, as shares of it. Where it is 0, as shares of the least other limit."""
        others = limit[(limit > 0) & np.isfinite(limit)]
        return Bounds.of(values, -limit, limit, np.where(limit > 0, limit, min(others, default=1.0)))

    @staticmethod
    def joined(parts: Iterable["Bounds"]) -> "Bounds":
        return Bounds(*map(np.concatenate, zip(Bounds(*np.zeros((3, 0))), *parts, strict=True)))

    def narrowed(self, margin: float) -> "Bounds":
        """By that much on each side, unless the two are equal."""
        margins = np.minimum(margin, 0.5 * (self.upper - self.lower))
        return Bounds(self.values, self.lower + margins, self.upper - margins)


def is_unbounded(limits: Array) -> Array:
    """Whether each is a constant infinity."""
    return np.array([isinstance(x, float) and np.isinf(x) for x in limits], dtype=bool)


def smooth_torque(model: Model, q: Array, qd: Array, qdd: Array) -> Array:
    """Inverse dynamics, with √(v² + s²) for the |v| in friction, whose jump at rest would stop a search."""
    drives, load = model.drives, frictionless_torque(model, q, qd, qdd)
    v = drives.coupling @ qd
    speed = sqrt(v * v + model.by_kind(*_SLIDING) ** 2)
    damping = drives.damping + drives.root_friction / sqrt(speed)
    smooth = replace(drives, damping=damping, root_friction=np.zeros(model.dof))
    return load + directed_friction(smooth, v, v / speed, load)
