"""Damped least squares (Levenberg-Marquardt): the dx that minimises |J dx - e|² + λ |dx|²."""

from functools import partial

import numpy as np

from armwright.ik.methods.method import Method
from armwright.numerics.ldl import factorise
from armwright.trace import Scalar, sqrt, where
from armwright.values import Array

_LEAST_DAMPING = 1e-13  # above the rounding of J Jᵀ


def damped_solution(jacobian: Array, error: Array, damping: Scalar) -> Array:
    """Through the smaller of J Jᵀ and Jᵀ J."""
    rows, columns = jacobian.shape
    size = min(rows, columns)
    gram = jacobian @ jacobian.T if rows < columns else jacobian.T @ jacobian
    factors = factorise(gram + (damping + _LEAST_DAMPING) * np.eye(size), np.zeros(size))
    return jacobian.T @ factors.solve(error) if rows < columns else factors.solve(jacobian.T @ error)


def step(
    jacobian: Array, error: Array, gain: Scalar, improved: Scalar, relax: Scalar, tighten: Scalar
) -> tuple[Array, Scalar]:
    """With λ = gain · |e|, a step is at most √(|e| / 4 gain) long: a near start stays near at any rank."""
    gain = gain * where(improved, relax, tighten)
    return damped_solution(jacobian, error, gain * sqrt(error @ error)), gain


def tuned(settles: Scalar) -> Method:
    """Quick to reach a solution or give up; or, if it `settles`, steady where the error cannot reach zero."""
    return Method(
        partial(step, relax=where(settles, 0.7, 0.4), tighten=where(settles, 5.0, 2.0)),
        memory=0.3,
        iterations=where(settles, 300, 100),
        patience=where(settles, 10, 3),
        progress=where(settles, 1 - 1e-8, 0.7),
    )


METHOD = tuned(settles=False)
