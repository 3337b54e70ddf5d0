"""One weighted least-squares problem, and the settings under which it predicts left-out data best."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from armwright.identification.equations import Equations, Progress, accumulate, residuals
from armwright.identification.prior import Body, Prior, build_prior
from armwright.identification.segments import Segment
from armwright.identification.solver import nearest_physical, posterior_root, ridge, whitened
from armwright.identification.torque_model import Settings, TorqueModel
from armwright.trace import Array

FOLDS = 4
_FINEST = 1e-4  # of a joint's RMS torque: no residual is trusted to be smaller
_FINEST_OF_ALL = 1e-6  # the same, of the largest joint's


@dataclass(frozen=True, eq=False)
class Problem:
    """What is fitted to which data, and the estimate so far."""

    model: TorqueModel
    segments: Sequence[Segment]
    settings: Settings
    bodies: list[Body]
    terms: tuple[str, ...]
    kept: Array  # the values of what is not fitted, and the prior of the drives' terms
    values: Array
    memory: Array  # for each channel, how many rows in a row share one error
    strength: float = 1.0  # of the pull towards the prior, where 1 is what its spreads say

    def solve(self, parts: int = FOLDS, progress: Progress | None = None) -> Solution:
        equations = accumulate(self.model, self.segments, self.settings, self.values, parts, progress)
        return Solution.reweighted(self, equations)


@dataclass(frozen=True, eq=False)
class Solution:
    problem: Problem
    equations: Equations
    prior: Prior
    weights: Array  # (moving, resting) × channels

    @staticmethod
    def reweighted(problem: Problem, equations: Equations) -> Solution:
        """Each channel is weighted by its own residual, starting from that of the estimate so far."""
        prior = build_prior(problem.model, problem.bodies, problem.terms, equations, problem.kept)
        first = Solution(problem, equations, prior, _weights(problem, equations, problem.values))
        return replace(first, weights=_weights(problem, equations, first.free))

    @functools.cached_property
    def by_part(self) -> tuple[Array, Array]:
        return whitened(self.prior, self.equations.weighted(self.weights))

    @functools.cached_property
    def whole(self) -> tuple[Array, Array]:
        return whitened(self.prior, self.equations.weighted(self.weights).sum(axis=0))

    @functools.cached_property
    def free(self) -> Array:
        """The best unknowns, physical or not."""
        return ridge(self.prior, *self.whole, self.problem.strength)

    @functools.cached_property
    def root(self) -> Array:
        return posterior_root(self.prior, self.whole[0], self.problem.strength)

    @functools.cached_property
    def values(self) -> Array:
        return nearest_physical(self.prior.bounds, self.free, self.root)

    def without_each(self, groups: int, physical: bool = False, strength: float | None = None) -> Array:
        """The unknowns with each of some groups of neighbouring parts left out."""
        strength = strength or self.problem.strength
        left_out = (x.reshape(groups, -1, *x.shape[1:]).sum(axis=1) for x in self.by_part)
        hessians, gradients = (x.sum(axis=0) - x for x in left_out)
        found = ridge(self.prior, hessians, gradients, strength)
        if physical:
            roots = (posterior_root(self.prior, hessian, strength) for hessian in hessians)
            return np.array([nearest_physical(self.prior.bounds, *x) for x in zip(found, roots, strict=True)])
        return found

    def held_out(self, strength: float | None = None) -> Array:
        """Each joint's RMS residual, with every fold predicted by a fit to the others."""
        equations, found = self.equations, self.without_each(FOLDS, strength=strength)
        folds = zip(np.split(equations.normal, FOLDS), np.split(equations.counts, FOLDS), found, strict=True)
        squares = sum(Equations(normal, counts).squares(x).sum(axis=(0, 1)) for normal, counts, x in folds)
        return self._rms(squares)

    def residual(self, physical: bool = False) -> Array:
        """Each joint's RMS residual."""
        return self._rms(self.equations.squares(self.values if physical else self.free).sum(axis=(0, 1)))

    def advanced(self, physical: bool = False) -> Problem:
        """The problem, made linear about this solution."""
        problem, values = self.problem, self.values if physical else self.free
        settings = replace(problem.settings, delay=float(values[problem.model.delay]))
        return replace(problem, values=values, settings=settings)

    def _rms(self, squares: Array) -> Array:
        variance = squares / self.equations.counts.sum(axis=(0, 1)) + _least_variance(
            self.problem, self.equations
        )
        return np.sqrt(variance[: self.problem.model.dof])


def with_memory(problem: Problem) -> Problem:
    """With the integrated autocorrelation time of each joint's residual, summed until it turns negative."""
    rows = [residuals(problem.model, x, problem.settings, problem.values) for x in problem.segments]
    residual = np.concatenate([np.where(resting, 0.0, x) for x, resting in rows])
    power = np.abs(np.fft.rfft(residual, 2 * len(residual), axis=0)) ** 2
    covariance = np.fft.irfft(power, axis=0)[: len(residual)]
    correlation = covariance[1:] / np.maximum(covariance[0], 1e-300)
    memory = 1 + 2 * (correlation * np.logical_and.accumulate(correlation > 0)).sum(axis=0)
    return replace(problem, memory=np.resize(memory, len(problem.memory)))


def typical(errors: Array) -> float:
    """The geometric mean over the joints, so that a wrist counts as much as a shoulder."""
    return float(np.exp(np.log(errors).mean()))


def _least_variance(problem: Problem, equations: Equations) -> Array:
    sizes = equations.mean_squares()[:, -1].reshape(-1, problem.model.dof)
    return (_FINEST**2 * sizes + _FINEST_OF_ALL**2 * sizes.max(axis=1, keepdims=True) + 1e-30).ravel()


def _weights(problem: Problem, equations: Equations, values: Array) -> Array:
    """At rest, dry friction is anywhere within its level, and stays so for as long as the rest lasts."""
    model, counts = problem.model, equations.counts.sum(axis=0)
    squares, enough = equations.squares(values).sum(axis=0), counts[0] > 0.1 * counts.sum(axis=0)
    moving = np.where(enough, squares[0] / np.maximum(counts[0], 1), squares.sum(axis=0) / counts.sum(axis=0))
    variance = (moving + _least_variance(problem, equations)) * problem.memory
    level = sum(np.abs(values[model.place(term)]) for term in ("friction", "stiction"))
    doubt = np.resize(level**2 @ model.drives.coupling**2, len(variance))
    return 1 / np.stack([variance, variance + doubt * problem.memory])
