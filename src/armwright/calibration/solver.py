"""Least squares with a Gaussian prior, whose widths and whose noise are themselves fitted.

Both maximise the evidence, by MacKay's fixed point. Poses are left out in closed form, which gives the
cross-validation and the outliers.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from armwright.calibration.measurements import Measurements
from armwright.calibration.problem import Problem
from armwright.calibration.terms import FRAMES, GROUPS
from armwright.values import Array

_MOST_STEPS, _WIDTH_STEPS, _HALVINGS = 60, 3, 12
_SETTLED, _STEADY = 0.1, 0.03  # the last step's fall in χ², and its relative change of widths and weights
_GROUP_SPREAD = 1.5  # the deviation of the logarithm of a group's width, about its usual value
_OWN_SPREAD = 0.6  # and of one unknown's, about its group's: a file may have a single large error
_GROWTH = 1.0  # of the logarithm of a width that an earlier fit has settled
_LEAST_NOISE = 1e-7  # m or rad
_SUSPECT, _OUTLIER = 2.5, 5.0  # standard deviations


@dataclass(frozen=True, eq=False)
class Solution:
    problem: Problem
    values: Array
    covariance: Array
    widths: Array  # of the prior
    noise: Array  # the deviation of each number of a pose: one for all lengths, and one for all angles
    weights: Array  # of the poses; 0 for an outlier
    left_out: Array  # rows × numbers: each pose's residuals in a fit without it
    surprise: Array  # their size, as that of a standard normal variable

    def squares(self) -> Array:
        """For each pose but the outliers, the sum of the squares of its left-out lengths."""
        return np.nansum(self.left_out[self.weights > 0][:, ~self.problem.is_angle] ** 2, axis=1)

    def outliers(self) -> Array:
        return self.surprise > _OUTLIER * (1 + 5 / len(self.surprise))  # few poses tell the noise less well


def solve(
    problem: Problem,
    data: Measurements,
    start: Solution | None = None,
    *,
    weights: Array | None = None,
    robust: bool = False,
    sparse: bool = False,
) -> Solution:
    """If `robust`, poses that surprise count for less. If `sparse`, each unknown has a width of its own."""
    features = problem.features(data.q, data.direction)
    if weights is None:
        weights = start.weights if start else np.ones(len(data))
    values, prior = np.zeros(len(problem.names)), _Prior(problem, sparse)
    if start is not None:
        known = dict(zip(start.problem.names, start.values, strict=True))
        values = np.array([known.get(name, 0.0) for name in problem.names])
        prior.resume(start)

    def linearised(values: Array) -> tuple[Array, Array]:
        reading = problem.read(values, data.q, features)
        return problem.residuals(reading, data), reading.jacobian

    raw, jacobian = linearised(values)
    seen, repeats = ~np.isnan(raw), data.repeats
    noise = start.noise if start else _noise(problem, np.nan_to_num(raw), seen * 1.0)
    for number in range(_MOST_STEPS):
        whiten = seen / noise
        r, J = whiten * np.nan_to_num(raw), whiten[..., None] * jacobian
        weighted = (J * np.sqrt(weights)[:, None, None]).reshape(-1, len(values))
        gram = weighted.T @ weighted
        pull = weighted.T @ (r * np.sqrt(weights)[:, None]).ravel()
        before = prior.widths
        for _ in range(_WIDTH_STEPS):
            widths = prior.widths
            covariance = posterior(gram, widths)
            step = covariance @ (pull - values / widths**2)
            prior.update(values + step, covariance)

        cost = weights @ np.sum(r**2, axis=1) + np.sum((values / widths) ** 2)
        for halvings in range(_HALVINGS):
            tried = values + step / 2**halvings
            raw, jacobian = linearised(tried)
            r = whiten * np.nan_to_num(raw)
            gain = cost - weights @ np.sum(r**2, axis=1) - np.sum((tried / widths) ** 2)
            if gain > -_SETTLED:
                break
        values = tried

        # H = J Σ Jᵀ is the fit's own scatter at a pose. Without that pose, r becomes (1 - w H)⁻¹ r.
        H = (J.reshape(-1, len(values)) @ covariance).reshape(J.shape) @ J.swapaxes(1, 2)
        eye, w = np.eye(H.shape[1]), weights[:, None, None]
        without = np.linalg.inv((1 + 1e-9) * eye - w * H)
        left_out = (without @ r[..., None])[..., 0]
        squares = np.sum(left_out * np.linalg.solve(eye + without @ H, left_out[..., None])[..., 0], axis=1)
        surprise = _surprise(squares, seen.sum(axis=1))
        if repeats.max() + 1 < len(data):  # a pose's repeats go with it, or they would vouch for it
            shares, pulls = np.bincount(repeats, weights), np.zeros_like(r)
            np.add.at(pulls, repeats, weights[:, None] * r)
            rest = (1 + 1e-9) * eye - shares[repeats, None, None] * H
            left_out = r + np.linalg.solve(rest, H @ pulls[repeats, :, None])[..., 0]
        left_out = np.where(seen, noise * left_out, np.nan)
        solution = Solution(problem, values, covariance, widths, noise, weights, left_out, surprise)

        freedom = seen * weights[:, None] * np.clip(1 - np.einsum("nii->ni", w * H), 1e-6, 1)
        noise = _noise(problem, np.nan_to_num(raw) * np.sqrt(weights)[:, None], freedom)
        if robust:
            weights = np.sqrt(weights) * (_SUSPECT / np.maximum(surprise, _SUSPECT)) ** 2
        changes = np.log(np.r_[noise / solution.noise, prior.widths / before])
        if gain < _SETTLED and np.abs(np.r_[changes, weights - solution.weights]).max() < _STEADY:
            break
        if start and number > 5 and halvings > 2:  # it crawls along a valley in which the fit hardly changes
            break
    return solution


def posterior(gram: Array, widths: Array) -> Array:
    """(Jᵀ J + 1 / widths²)⁻¹, scaled so that its diagonal does not matter to rounding."""
    information = gram + np.diag(widths**-2.0)
    scale = np.outer(*[np.diag(information) ** -0.5] * 2)
    return np.linalg.inv(information * scale + 1e-12 * np.eye(len(gram))) * scale


class _Prior:
    """width = usual · exp(u_group + u_own), where each u is normal."""

    def __init__(self, problem: Problem, sparse: bool) -> None:
        self._usual, self._sparse = problem.usual, sparse
        self._groups = _groups(problem)
        self._fitted = np.array([x.group != FRAMES for x in problem.unknowns])
        self._of_group, self._own = np.zeros(len(GROUPS)), np.zeros(len(self._groups))
        self._widest = np.full(len(GROUPS), np.inf)

    def resume(self, start: Solution) -> None:
        """Left to grow, the geometry would imitate an absent term by large changes that nearly cancel."""
        groups, logarithms = _groups(start.problem), np.log(start.widths / start.problem.usual)
        counts = np.bincount(groups, minlength=len(GROUPS))
        self._of_group = np.bincount(groups, logarithms, len(GROUPS)) / np.maximum(counts, 1)
        self._widest = np.where(counts, np.maximum(self._of_group, 0) + _GROWTH, np.inf)

    @property
    def widths(self) -> Array:
        return self._usual * np.exp(self._of_group[self._groups] + self._own)

    def update(self, values: Array, covariance: Array) -> None:
        """At the optimum, Σ (value / width)² - Σ (1 - variance / width²) = u / spread²."""
        squares = self._fitted * (values / self.widths) ** 2
        determined = self._fitted * np.clip(1 - np.diag(covariance) / self.widths**2, 0, 1)

        def moved(u: Array, squares: Array, determined: Array, spread: float) -> Array:
            pull, damping = u / spread**2, 0.5 / spread**2
            ratio = (squares + np.maximum(-pull, 0) + damping) / (determined + np.maximum(pull, 0) + damping)
            return u + 0.5 * np.log(ratio)

        sums = (np.bincount(self._groups, x, len(GROUPS)) for x in (squares, determined))
        step = (
            np.minimum(moved(self._of_group, next(sums), next(sums), _GROUP_SPREAD), self._widest)
            - self._of_group
        )
        self._of_group = self._of_group + step
        if self._sparse:
            self._own = moved(self._own, squares * np.exp(-2 * step[self._groups]), determined, _OWN_SPREAD)


def _groups(problem: Problem) -> Array:
    return np.array([list(GROUPS).index(x.group) for x in problem.unknowns])


def _noise(problem: Problem, residuals: Array, freedom: Array) -> Array:
    """σ² = Σ r² / the degrees of freedom that the fit leaves."""
    alike = np.equal.outer(problem.is_angle, problem.is_angle)
    variance = alike @ np.sum(residuals**2, axis=0) / (alike @ freedom.sum(axis=0) + 1e-9)
    return np.sqrt(variance + _LEAST_NOISE**2) * np.where(problem.is_angle, problem.discount, 1.0)


def _surprise(squares: Array, counts: Array) -> Array:
    """χ² as a normal variable (Wilson and Hilferty), scaled so that the median pose is ordinary."""
    counts = np.maximum(counts, 1)
    variance = 2 / (9 * counts)
    roots = np.cbrt(np.maximum(squares, 0) / counts)
    scale = max(np.median(roots / (1 - variance)), 0.7)
    return (roots / scale - 1 + variance) / np.sqrt(variance)
