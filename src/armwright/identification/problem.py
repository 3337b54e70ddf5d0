"""One weighted least-squares problem, and its solution under the prior and the bounds of physics."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import clarabel
import numpy as np
import scipy.linalg  # noqa: F401  Clarabel uses its BLAS, which must be loaded before its threads are limited
from scipy import sparse

from armwright.errors import ArmwrightError
from armwright.identification.equations import NormalEquations, accumulate, residuals
from armwright.identification.extras import Extra
from armwright.identification.prior import PER_LINK, SYMMETRIC, LinkPrior, PhysicalBounds, Prior, build_prior
from armwright.identification.segments import Segment
from armwright.identification.torque_model import TorqueModel, TorqueSettings
from armwright.values import Array, Progress

FOLDS = 4
CONVINCING = 16.0  # the fall in `Solution.surprise` by which a further term earns its place
NEGLIGIBLE = 0.01  # of a joint's RMS torque: errors below it are no reason to change anything
_ENOUGH_ROWS = 100  # in motion, to be weighted by their own residual however long the rests are
_FINEST = 1e-4  # of a joint's RMS torque: no residual is trusted to be smaller
_FINEST_OF_ALL = 1e-6  # the same, of the largest joint's
_INSIDE = 1e-5  # of a link's own size: how far its pseudo-inertia is kept from singular
_IDENTITY = np.trace(SYMMETRIC, axis1=1, axis2=2)
_ROUNDING = 1e-7  # of a term's spread; the solver leaves about this of a term that is 0


@dataclass(frozen=True, eq=False)
class Problem:
    """What is fitted to which data, and the estimate so far."""

    model: TorqueModel
    segments: Sequence[Segment]
    settings: TorqueSettings
    bodies: list[LinkPrior]
    terms: tuple[str, ...]
    prior_values: Array  # of the drives' terms, and the fixed values of what is not fitted
    values: Array
    correlation_length: Array  # of the residual, in rows: (moving, resting) × channels
    strength: float = 1.0  # the prior's weight; at 1 its deviations hold as stated
    unknown_tool: bool = False  # whether the last link's prior allows for one

    def prior(self, equations: NormalEquations) -> Prior:
        return build_prior(self.model, self.bodies, self.terms, equations, self.prior_values)

    def with_extras(self, extras: Sequence[Extra]) -> Problem:
        """Those that it has keep their values."""
        model = self.model.with_extras(extras)
        places, both = dict(self.model.placed()), []
        for old in self.values, self.prior_values:
            parts = (old[places[x]] if x in places else model.nominal[place] for x, place in model.placed())
            both.append(np.concatenate([old[: model.first_extra], *parts]))
        return replace(self, model=model, values=both[0], prior_values=both[1])

    def solve(self, parts: int = FOLDS, progress: Progress | None = None) -> Solution:
        equations = accumulate(self.model, self.segments, self.settings, self.values, parts, progress)
        return Solution.reweighted(self, equations)


@dataclass(frozen=True, eq=False)
class Solution:
    problem: Problem
    equations: NormalEquations
    prior: Prior
    weights: Array  # (moving, resting) × channels

    @staticmethod
    def reweighted(problem: Problem, equations: NormalEquations) -> Solution:
        """Each channel is weighted by its own residual, starting from that of the estimate so far."""
        prior = problem.prior(equations)
        first = Solution(problem, equations, prior, _weights(problem, equations, problem.values))
        return replace(first, weights=_weights(problem, equations, first.free))

    def with_prior_of(self, problem: Problem) -> Solution:
        """With the same equations and weights."""
        return replace(self, problem=problem, prior=problem.prior(self.equations))

    @functools.cached_property
    def by_part(self) -> tuple[Array, Array]:
        return _whitened(self.prior, self.equations.weighted(self.weights))

    @functools.cached_property
    def whole(self) -> tuple[Array, Array]:
        return _whitened(self.prior, np.tensordot(self.weights, self.equations.pooled))

    @functools.cached_property
    def free(self) -> Array:
        """The best unknowns, physical or not."""
        return _ridge(self.prior, *self.whole, self.problem.strength)

    @functools.cached_property
    def root(self) -> Array:
        return _posterior_root(self.prior, self.whole[0], self.problem.strength)

    @functools.cached_property
    def values(self) -> Array:
        return nearest_physical(self.prior.bounds, self.free, self.root)

    def without_each(self, groups: int, *, physical: bool = False, strength: float | None = None) -> Array:
        """The unknowns with each of some groups of neighbouring parts left out."""
        strength = strength or self.problem.strength
        left_out = (x.reshape(groups, -1, *x.shape[1:]).sum(axis=1) for x in self.by_part)
        hessians, gradients = (x.sum(axis=0) - x for x in left_out)
        found = _ridge(self.prior, hessians, gradients, strength)
        if physical:
            roots = (_posterior_root(self.prior, hessian, strength) for hessian in hessians)
            return np.array([nearest_physical(self.prior.bounds, *x) for x in zip(found, roots, strict=True)])
        return found

    def held_out(self, strength: float | None = None, *, physical: bool = False) -> Array:
        """Each joint's RMS residual, with every fold predicted by a fit to the others. Rests count less."""
        equations, found = self.equations, self.without_each(FOLDS, physical=physical, strength=strength)
        folds = zip(np.split(equations.normal, FOLDS), np.split(equations.counts, FOLDS), found, strict=True)
        squares = sum(NormalEquations(normal, counts).squares(x) for normal, counts, x in folds)
        return self._rms(np.asarray(squares), self.weights)

    def residual(self, *, physical: bool = False, weighted: bool = True) -> Array:
        """Each joint's RMS residual. Unweighted, the friction at rests can hide what the motion shows."""
        squares = self.equations.squares(self.values if physical else self.free)
        return self._rms(squares, self.weights if weighted else 1.0)

    def surprise(self) -> float:
        """-2 log of the log's probability under this prior, by Laplace's method about the physical fit.

        It counts the residual, how far the unknowns have moved, and how many of them the log had to pin.
        """
        problem, equations, strength = self.problem, self.equations, self.problem.strength
        weights, rows = _weights(problem, equations, self.values), equations.counts.sum(axis=0)
        lengths, squares = problem.correlation_length, equations.squares(self.values)
        misfit = np.sum(weights * squares - rows / lengths * np.log(weights * lengths))
        sizes = np.linalg.norm(self.prior.spread, axis=1, keepdims=True) + 1e-300
        spread, step = self.prior.spread / sizes, (self.values - self.prior.centre) / sizes[:, 0]
        moved = step @ np.linalg.solve(spread @ spread.T + 1e-12 * np.eye(len(step)), step)
        pinned = np.linalg.slogdet(np.eye(spread.shape[1]) + self.whole[0] / strength)[1]
        return float(misfit + strength * moved + pinned)

    def torque(self) -> Array:
        """Each joint's RMS torque."""
        return np.sqrt(self.equations.mean_squares()[: self.problem.model.dof, -1])

    def advanced(self, *, physical: bool = False) -> Problem:
        """The problem, made linear about this solution."""
        problem, values = self.problem, self.values if physical else self.free
        settings = replace(problem.settings, delay=float(values[problem.model.delay]))
        return replace(problem, values=values, settings=settings)

    def _rms(self, squares: Array, weights: Array | float) -> Array:
        counts = weights * self.equations.counts.sum(axis=0)
        variance = np.sum(weights * squares, axis=0) / counts.sum(axis=0)
        return np.sqrt(variance + _least_variance(self.problem, self.equations))[: self.problem.model.dof]


def with_correlation(problem: Problem) -> Problem:
    """With the residual's autocorrelation length: in motion 1 + 2 Σ ρ(k), summed until ρ turns negative.

    At rest it is the length of a rest, as static friction holds one unknown value for that long.
    """
    rows = [residuals(problem.model, x, problem.settings, problem.values) for x in problem.segments]
    residual = np.concatenate([np.where(resting, 0.0, x) for x, resting in rows])
    power = np.abs(np.fft.rfft(residual, 2 * len(residual), axis=0)) ** 2
    covariance = np.fft.irfft(power, axis=0)[: len(residual)]
    correlation = covariance[1:] / np.maximum(covariance[0], 1e-300)
    moving = 1 + 2 * (correlation * np.logical_and.accumulate(correlation > 0)).sum(axis=0)
    edges = np.diff(np.concatenate([resting for _, resting in rows]).T, prepend=0, append=0)
    rests = [np.flatnonzero(x < 0) - np.flatnonzero(x > 0) for x in edges]
    at_rest = np.maximum(moving, [x @ x / max(x.sum(), 1) for x in rests])
    return replace(problem, correlation_length=np.tile([moving, at_rest], 1 + problem.model.elastic))


def typical(errors: Array) -> float:
    """The geometric mean over the joints, so that a wrist counts as much as a shoulder."""
    return float(np.exp(np.log(errors).mean()))


def _least_variance(problem: Problem, equations: NormalEquations) -> Array:
    sizes = equations.mean_squares()[:, -1].reshape(-1, problem.model.dof)
    return (_FINEST**2 * sizes + _FINEST_OF_ALL**2 * sizes.max(axis=1, keepdims=True) + 1e-30).ravel()


def _weights(problem: Problem, equations: NormalEquations, values: Array) -> Array:
    """A row at rest never counts for more than one in motion."""
    counts, squares = equations.counts.sum(axis=0), equations.squares(values)
    variance, pooled = squares / np.maximum(counts, 1), squares.sum(axis=0) / counts.sum(axis=0)
    moving = np.where(counts[0] > np.minimum(0.1 * counts.sum(axis=0), _ENOUGH_ROWS), variance[0], pooled)
    variances = np.array([moving, np.maximum(variance[1], moving)]) + _least_variance(problem, equations)
    return 1 / (variances * problem.correlation_length)


def _whitened(prior: Prior, normal: Array) -> tuple[Array, Array]:
    """H and g, for which the sum of squares is xᵀ H x - 2 gᵀ x + constant. `normal` may be a batch."""
    right = normal[..., :-1, :-1] @ prior.spread
    gradient = normal[..., -1, :-1] @ prior.spread - prior.centre @ right
    return prior.spread.T @ right, gradient


def _ridge(prior: Prior, hessian: Array, gradient: Array, strength: float) -> Array:
    """The unknowns that minimise the sum of squares + strength · |x|², physical or not."""
    x = np.linalg.solve(hessian + strength * np.eye(hessian.shape[-1]), gradient[..., None])[..., 0]
    return prior.centre + x @ prior.spread.T


def _posterior_root(prior: Prior, hessian: Array, strength: float) -> Array:
    """The matrix that takes steps of unit cost to steps of the unknowns."""
    sizes, axes = np.linalg.eigh(hessian)
    return prior.spread @ (axes / np.sqrt(np.maximum(sizes, 0.0) + strength))


def nearest_physical(bounds: PhysicalBounds, values: Array, root: Array) -> Array:
    """The physical unknowns values + root @ y with the least |y|: a semidefinite program.

    In these coordinates the cost is perfectly scaled, however ill-conditioned the regressor is.
    """
    if _least(bounds, _slack(bounds, values)) >= 0:
        return values

    # Most walls round a centre of mass stay far off. Each joins the program only once it has been crossed.
    kept = (np.arange(len(bounds.margins)) >= bounds.scalars) | (np.count_nonzero(bounds.matrix, axis=1) < 2)
    while True:
        some = PhysicalBounds(bounds.matrix[kept], bounds.margins[kept], int(kept[: bounds.scalars].sum()))
        found = _projected(some, values, root)
        if not (crossed := ~kept & (_slack(bounds, found) < -_ROUNDING)).any():
            return found
        kept |= crossed


def _projected(bounds: PhysicalBounds, values: Array, root: Array) -> Array:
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
    problem = sparse.eye(count, format="csc"), np.zeros(count), sparse.csc_matrix(-triangle.T)
    # A log that contradicts physics by thousands of deviations needs a larger scale. So long a step then
    # misses the bounds by its rounding, which a short step from there mends.
    for scale in (1.0, 1e2, 1e4) * 2:
        slack = _slack(bounds, values) / sizes / scale
        solution = clarabel.DefaultSolver(*problem, slack, cones, settings).solve()
        if "Solved" not in str(solution.status):
            continue
        values = values + root @ (steps @ solution.x) * scale
        if _least(bounds, reached := _slack(bounds, values, 0.1)) > -_INSIDE / 20:
            at_zero = (
                (reached < _ROUNDING) & (bounds.margins == 0) & (np.count_nonzero(bounds.matrix, axis=1) == 1)
            )
            values[bounds.matrix[: bounds.scalars][at_zero[: bounds.scalars]].any(axis=0)] = 0.0
            return values
    raise ArmwrightError(
        f"The solver found no physically consistent fit ({solution.status}). Check the log's signs and units."
    )


def _slack(bounds: PhysicalBounds, values: Array, share: float = 1.0) -> Array:
    """With that share of the distance that a link keeps from singular."""
    inside = np.concatenate([np.zeros(bounds.scalars), np.tile(_IDENTITY, _cones(bounds))])
    return bounds.matrix @ values + bounds.margins - share * _INSIDE * inside


def _cones(bounds: PhysicalBounds) -> int:
    return (len(bounds.margins) - bounds.scalars) // PER_LINK


def _least(bounds: PhysicalBounds, slack: Array) -> float:
    matrices = np.tensordot(slack[bounds.scalars :].reshape(-1, PER_LINK), SYMMETRIC, 1)
    return float(np.append(slack[: bounds.scalars], np.linalg.eigvalsh(matrices)).min(initial=np.inf))
