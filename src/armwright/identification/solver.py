"""Least squares with a prior, and the nearest physical answer."""

from __future__ import annotations

import clarabel
import numpy as np
import scipy.linalg  # noqa: F401  Clarabel uses its BLAS, which must be loaded before its threads are limited
from scipy import sparse

from armwright.errors import ArmwrightError
from armwright.identification.prior import PER_LINK, SYMMETRIC, PhysicalBounds, Prior
from armwright.values import Array

_INSIDE = 1e-5  # of a link's own size: how far its pseudo-inertia is kept from singular
_IDENTITY = np.trace(SYMMETRIC, axis1=1, axis2=2)
_ROUNDING = 1e-7  # of a term's spread; the solver leaves about this of a term that is 0


def whitened(prior: Prior, normal: Array) -> tuple[Array, Array]:
    """H and g, for which the sum of squares is xᵀ H x - 2 gᵀ x + constant. `normal` may be a batch."""
    right = normal[..., :-1, :-1] @ prior.spread
    gradient = normal[..., -1, :-1] @ prior.spread - prior.centre @ right
    return prior.spread.T @ right, gradient


def ridge(prior: Prior, hessian: Array, gradient: Array, strength: float) -> Array:
    """The unknowns that minimise the sum of squares + strength · |x|², physical or not."""
    x = np.linalg.solve(hessian + strength * np.eye(hessian.shape[-1]), gradient[..., None])[..., 0]
    return prior.centre + x @ prior.spread.T


def posterior_root(prior: Prior, hessian: Array, strength: float) -> Array:
    """The matrix that takes steps of unit cost to steps of the unknowns."""
    sizes, axes = np.linalg.eigh(hessian)
    return prior.spread @ (axes / np.sqrt(np.maximum(sizes, 0.0) + strength))


def nearest_physical(bounds: PhysicalBounds, values: Array, root: Array) -> Array:
    """The physical unknowns values + root @ y with the least |y|: a semidefinite program.

    In these coordinates the cost is perfectly scaled, however ill-conditioned the regressor is.
    """
    inside = np.concatenate([np.zeros(bounds.scalars), np.tile(_IDENTITY, _cones(bounds))])
    slack = bounds.matrix @ values + bounds.margins - _INSIDE * inside
    if _least(bounds, slack) >= 0:
        return values

    slopes = bounds.matrix @ root
    sizes = np.maximum(np.linalg.norm(slopes, axis=1), 1e-12)
    sizes[bounds.scalars :] = np.repeat(sizes[bounds.scalars :].reshape(-1, PER_LINK).max(axis=1), PER_LINK)
    sizes = np.maximum(sizes, 1e-3)
    # Only the steps that move some bound matter, and a triangle of them halves the solver's work.
    steps, triangle = np.linalg.qr((slopes / sizes[:, None]).T)
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads, settings.direct_solve_method = False, 1, "qdldl"
    cones = [clarabel.NonnegativeConeT(bounds.scalars), *[clarabel.PSDTriangleConeT(4)] * _cones(bounds)]
    count = len(triangle)
    for scale in 1.0, 1e2, 1e4:  # a log that contradicts physics by thousands of deviations needs more
        problem = sparse.eye(count, format="csc"), np.zeros(count), sparse.csc_matrix(-triangle.T)
        solution = clarabel.DefaultSolver(*problem, slack / sizes / scale, cones, settings).solve()
        found = values + root @ (steps @ solution.x) * scale
        reached = bounds.matrix @ found + bounds.margins
        if (
            "Solved" in str(solution.status)
            and _least(bounds, reached - 0.1 * _INSIDE * inside) > -_INSIDE / 20
        ):
            at_zero = (reached < _ROUNDING) & (bounds.margins == 0)
            found[bounds.matrix[: bounds.scalars][at_zero[: bounds.scalars]].any(axis=0)] = 0.0
            return found
    raise ArmwrightError(
        f"The solver found no physically consistent fit ({solution.status}). Check the log's signs and units."
    )


def _cones(bounds: PhysicalBounds) -> int:
    return (len(bounds.margins) - bounds.scalars) // PER_LINK


def _least(bounds: PhysicalBounds, slack: Array) -> float:
    matrices = np.tensordot(slack[bounds.scalars :].reshape(-1, PER_LINK), SYMMETRIC, 1)
    return float(
        np.concatenate([slack[: bounds.scalars], np.linalg.eigvalsh(matrices).ravel(), [np.inf]]).min()
    )
