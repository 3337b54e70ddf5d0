"""Clearance as a penalty. Which gaps are near changes from plan to plan, so they have no multipliers."""

from typing import NamedTuple

import numpy as np

from armwright.collision.gaps import Cover, Gap, for_each_gap
from armwright.model.model import Model
from armwright.optimal.riccati import symmetric, upper
from armwright.trace import Scalar, maximum
from armwright.values import Array

_LARGE = 0.1  # of the arm's reach: the depth that counts as a violation of 1
_SPENT = 0.25  # of a gap's buffer, which the penalty may give way by


class Intrusion(NamedTuple):
    """Of the gaps h that are below 0, each scaled as a bounded value is."""

    quadratic: Array  # Σ [J h]ᵀ [J h], in (δq, 1); or only its last entry
    excess: Scalar  # the sum of the squares of what is beyond the buffer
    worst: Scalar  # the largest of that


def intrusion(model: Model, cover: Cover, q: Array, *, slopes: bool) -> Intrusion:
    scale, size = 1.0 / (_LARGE * cover.reach), len(q) * slopes + 1

    def add(total: Intrusion, gap: Gap) -> Intrusion:
        line = scale * np.append(gap.jacobian[: size - 1], gap.distance)
        beyond = scale * maximum(-gap.distance - _SPENT * gap.buffer, 0.0)
        quadratic = total.quadratic + upper(np.outer(line, line))
        return Intrusion(quadratic, total.excess + beyond * beyond, maximum(beyond, total.worst))

    total = for_each_gap(model, cover, q, add, Intrusion(np.zeros(size * (size + 1) // 2), 0.0, 0.0), 0.0)
    return total._replace(quadratic=symmetric(np.asarray(total.quadratic)))
