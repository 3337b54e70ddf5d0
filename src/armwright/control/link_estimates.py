"""Estimates of a link's inertia that are physical whatever their numbers.

An estimate is a lower triangular L, kept as its ten entries, and stands for the pseudo-inertia
L Lᵀ = ∫ [1; r] [1; r]ᵀ dm in the body's frame. Any such matrix is that of a real body.
"""

import numpy as np

from armwright.model.model import Model
from armwright.spatial import Inertia
from armwright.spatial.inertia import from_pseudo_inertia
from armwright.trace import Scalar, maximum, sqrt
from armwright.values import Array

LOWER = np.tril_indices(4)
_MASS_LAST = np.ix_([1, 2, 3, 0], [1, 2, 3, 0])
_LEAST_MASS = 1e-3  # of the lightest link that has one
_LEAST_RADIUS = 0.02  # of the link's own size
_LEAST_SHARE = 0.2  # of its start, for a diagonal entry
_PAYLOAD_REACH = 0.25  # of the arm's length
_LARGEST_STEP = 0.05  # relative, in one period


def as_factor(entries: Array) -> Array:
    factor = np.full((4, 4), 0.0, dtype=entries.dtype)
    factor[LOWER] = entries
    return factor


def as_inertia(entries: Array) -> Inertia:
    factor = as_factor(entries)
    upper = np.triu(factor @ factor.T)
    return from_pseudo_inertia((upper + np.triu(upper, 1).T)[_MASS_LAST])


def natural_step(entries: Array, gradient: Array, size: Scalar) -> Array:
    """P + size · P G P to first order, where tr(G dP) = gradient · d(the inertia's parameters).

    That is the gradient step in the metric of -log det P, which no choice of frame or unit changes.
    """
    mass, x, y, z, xx, xy, xz, yy, yz, zz = gradient
    G = np.array(
        [
            [mass, x / 2, y / 2, z / 2],
            [x / 2, yy + zz, -xy / 2, -xz / 2],
            [y / 2, -xy / 2, xx + zz, -yz / 2],
            [z / 2, -xz / 2, -yz / 2, xx + yy],
        ]
    )
    factor = as_factor(entries)
    change = (factor.T @ (G @ factor) * (1.0 - 0.5 * np.eye(4)))[LOWER]
    size = size / maximum(1.0, size * sqrt(change @ change) / _LARGEST_STEP)
    return entries + (factor @ as_factor(change * size))[LOWER]


def first_estimates(model: Model, payload: float) -> Array:
    """Bodies × 3 × 10: the model's own inertias, then the least and the most that each entry may become.

    A point, a rod, a massless link or an impossible inertia is filled out a little, to give it room to grow.
    """
    lightest = min(body.inertia.mass for body in model.bodies if body.inertia.mass > 0)
    offsets = np.array([np.linalg.norm(body.placement.translation) for body in model.bodies])
    coms = np.array([np.linalg.norm(body.inertia.com) for body in model.bodies])
    length = max(offsets[model.chain(i)[1:]].sum() + com for i, com in enumerate(coms))
    estimates = []
    for body, com in zip(model.bodies, coms, strict=True):
        mass = max(body.inertia.mass, _LEAST_MASS * lightest)
        spreads, axes = np.linalg.eigh(Inertia(tensor=body.inertia.central_tensor).second_moment / mass)
        size = np.sqrt(spreads[-1]) if spreads[-1] > 1e-12 else max(com, 0.1 * length, 0.01)
        spread = axes * np.maximum(spreads, (_LEAST_RADIUS * size) ** 2) @ axes.T
        factor = np.sqrt(mass) * np.block(
            [[np.eye(1, 4)], [body.inertia.com[:, None], np.linalg.cholesky(spread)]]
        )
        reach = com + size + _PAYLOAD_REACH * length
        most = np.sqrt(np.sum(factor**2, axis=1) + payload * np.array([1.0, *[reach**2] * 3]))[:, None]
        least = np.where(np.eye(4), _LEAST_SHARE * factor, -most)
        estimates.append([factor[LOWER], least[LOWER], np.broadcast_to(most, (4, 4))[LOWER]])
    return np.array(estimates)
