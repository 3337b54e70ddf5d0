"""Finds the joints that have a spring or a balancing cylinder, and its geometry.

One pass over the log gives the equations for a polynomial in each joint's position. Every spring's torque is
close to such a polynomial, so all joints and geometries are then tried on the normal matrices alone.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.polynomial import chebyshev

from armwright.identification.equations import NormalEquations, accumulate
from armwright.identification.extras import Extra, Spring
from armwright.identification.prior import arm_length
from armwright.identification.problem import CONVINCING, FOLDS, Problem, Solution, with_correlation
from armwright.identification.torque_model import FilteredMotion, TorqueModel
from armwright.mechanics.springs import cylinder_stroke
from armwright.values import Array

_DEGREE = 11
_NODES = chebyshev.chebpts1(2 * _DEGREE)
_TO_COEFFICIENTS = np.linalg.pinv(chebyshev.chebvander(_NODES, _DEGREE))
_LEAST_TRAVEL = 0.1  # rad, or a tenth as many m
_BASE = 0.2  # of the arm's length; torques show only a cylinder's proportions
_RATIOS = (0.05, 0.5)  # of its crank to its base
_SHORT = 4.0  # rows of correlation, in the search: a missing spring would itself pass for slow noise
_LEAST_GAIN = 1.3  # the factor by which it must lower its joint's cross-validation error
_LEAST_EFFECT = 0.1  # of a joint's RMS torque, as the deviation of its spring's


@dataclass(frozen=True, eq=False)
class _Curves(Extra):
    """Chebyshev's polynomials over each joint's range. The joints share the columns."""

    width: ClassVar[float] = 10.0
    middle: Array
    reach: Array

    @property
    def terms(self) -> dict[str, float]:
        return dict.fromkeys(map(str, range(_DEGREE + 1)), 0.0)

    def nodes(self, joint: int) -> Array:
        positions: Array = self.middle[joint] + self.reach[joint] * _NODES
        return positions

    def columns(self, model: TorqueModel, motion: FilteredMotion) -> Array:
        return chebyshev.chebvander(np.clip((motion.q - self.middle) / self.reach, -1.0, 1.0), _DEGREE)


def with_springs(problem: Problem) -> Problem:
    """One at a time, while one makes the log far more probable. Earlier finds are judged anew."""
    q = np.concatenate([segment.q for segment in problem.segments])
    travel = np.ptp(q, axis=0)
    curves = _Curves(q.min(axis=0) + travel / 2, travel / 2 + 1e-9)
    moves = travel > _LEAST_TRAVEL * problem.model.robot.model.by_kind(1.0, 0.1)
    joints = np.flatnonzero(moves & ~problem.model.dead).tolist()
    strength, problem = problem.strength, replace(problem, strength=1.0)
    problem = problem.with_extras(
        [x for x in problem.model.extras if not (isinstance(x, Spring) and x.is_new)]
    )
    while sprung := _with_another(problem, curves, joints):
        problem, strength = sprung, 1.0
    return replace(problem, strength=strength)


def _with_another(problem: Problem, curves: _Curves, joints: list[int]) -> Problem | None:
    probe = problem.with_extras([*problem.model.extras, curves])
    equations = accumulate(probe.model, probe.segments, probe.settings, probe.values, FOLDS)
    bare = _in_terms_of(equations, 0, np.zeros((_DEGREE + 1, 0)))
    trusting = replace(problem, correlation_length=np.minimum(problem.correlation_length, _SHORT))
    trusting = Solution.reweighted(trusting, bare).advanced()
    if not (trials := [x for j in joints for x in _trials(trusting, curves, equations, j)]):
        return None
    best = min(trials, key=_cost)
    sprung = with_correlation(best.advanced(physical=True))
    best = Solution.reweighted(sprung, best.equations)
    plain = Solution.reweighted(replace(trusting, correlation_length=sprung.correlation_length), bare)
    spring = sprung.model.extras[-1]
    assert isinstance(spring, Spring)
    j = spring.joint
    effect = np.std(spring.shapes(curves.nodes(j)) @ sprung.values[problem.model.size :])
    if effect < _LEAST_EFFECT * best.torque()[j] or (fall := plain.surprise() - _cost(best)) < CONVINCING:
        return None
    before, after = (x.held_out(physical=True)[j] for x in (plain, best))
    # Links can stand in for a spring with no loss of accuracy, but only by implausible masses.
    return sprung if before > (1.0 if fall > 2 * CONVINCING else _LEAST_GAIN) * after else None


def _cost(solution: Solution) -> float:
    """A cylinder has more to choose from."""
    return solution.surprise() + CONVINCING * ("cylinder_force" in solution.problem.model.extras[-1].terms)


def _trials(problem: Problem, curves: _Curves, equations: NormalEquations, j: int) -> Iterator[Solution]:
    """With the best spring on one joint, and with the best cylinder."""
    model, q = problem.model, curves.nodes(j)
    any_curve = problem.with_extras([*model.extras, curves])
    curved = Solution.reweighted(any_curve, _in_terms_of(equations, j, np.eye(_DEGREE + 1)))
    # With all else free, a torque of the values f at the nodes costs |whiten f - wanted|².
    root = np.linalg.inv(np.linalg.qr(curved.root[model.size :].T)[1].T)
    whiten, wanted = root @ _TO_COEFFICIENTS, root @ curved.free[model.size :]

    stiffness, at_zero = np.linalg.lstsq(whiten @ np.column_stack([q, np.ones_like(q)]), wanted)[0]
    drives = (
        [{"parallel_stiffness": 0.0, "rest_position": float(-at_zero / stiffness)}] if stiffness > 0 else []
    )
    if not model.robot.model.prismatic[j]:
        base, (angle, ratio) = _BASE * arm_length(model.robot.model), _best_cylinder(q, whiten, wanted)
        pins = {"cylinder_crank": ratio * base, "cylinder_base": base, "cylinder_angle": angle}
        drives.append({"cylinder_force": 0.0, "cylinder_stiffness": 0.0, **pins})
    taken = [x.drive.keys() for x in model.extras if isinstance(x, Spring) and x.joint == j]
    for spring in (Spring(j, drive) for drive in drives if drive.keys() not in taken):
        forces = np.linalg.lstsq(whiten @ spring.shapes(q), wanted)[0]
        if np.std(spring.shapes(q) @ forces) < _LEAST_EFFECT / 2 * curved.torque()[j]:
            continue
        own = _in_terms_of(equations, j, _TO_COEFFICIENTS @ spring.shapes(q))
        sprung = problem.with_extras([*model.extras, spring])
        yield Solution.reweighted(replace(sprung, values=Solution.reweighted(sprung, own).free), own)


def _best_cylinder(q: Array, whiten: Array, wanted: Array) -> tuple[float, float]:
    """Its angle and its crank's ratio, on ever finer grids. Its stiffness is not negative."""
    best, spans = np.array([q.mean(), np.mean(_RATIOS)]), np.array([np.pi, np.ptp(_RATIOS) / 2])
    for counts in (73, 9), *[(9, 9)] * 6:
        steps = np.array(list(itertools.product(*(np.linspace(-1.0, 1.0, n) for n in counts))))
        grid = np.clip(best + spans * steps, [-np.inf, _RATIOS[0]], [np.inf, _RATIOS[1]])
        stroke, lever = cylinder_stroke(grid[:, 1:], 1.0, q - grid[:, :1])
        pull, growth = lever @ whiten.T, (stroke * lever) @ whiten.T
        pull /= np.linalg.norm(pull, axis=1, keepdims=True)
        growth -= pull * np.sum(pull * growth, axis=1, keepdims=True)
        explained = (pull @ wanted) ** 2 + np.maximum(growth @ wanted, 0.0) ** 2 / np.sum(growth**2, axis=1)
        best, spans = grid[explained.argmax()], spans * 4 / (np.array(counts) - 1)
    return float(best[0]), float(best[1])


def _in_terms_of(equations: NormalEquations, joint: int, shapes: Array) -> NormalEquations:
    """With these sums of the polynomials in place of them, and in one joint's rows alone."""
    size, count = equations.normal.shape[-1] - _DEGREE - 2, shapes.shape[1]
    kept = np.r_[: size + count, -1]
    normal = equations.normal.take(kept, axis=-2).take(kept, axis=-1)
    normal[..., size:-1, :] = normal[..., size:-1] = 0.0
    own = equations.normal[:, :, joint]
    rows = np.concatenate([own[..., :size, :], shapes.T @ own[..., size:-1, :], own[..., -1:, :]], axis=-2)
    normal[:, :, joint] = np.concatenate(
        [rows[..., :size], rows[..., size:-1] @ shapes, rows[..., -1:]], axis=-1
    )
    return NormalEquations(normal, equations.counts)
