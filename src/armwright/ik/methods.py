"""The ways to turn an error e, with its Jacobian J, into a step dx of the joints."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from armwright.numerics.least_squares import damped_solution, least_norm_solution
from armwright.trace import Scalar, less, minimum, sqrt, where
from armwright.values import Array

_LONGEST_STEP = 0.5  # rad, over which the linearisation holds


@dataclass(frozen=True)
class Method:
    """`step(J, e, memory, improved)` gives dx and the next memory; `improved` tells of the last step."""

    step: Callable[[Array, Array, Scalar, Scalar], tuple[Array, Scalar]]
    memory: float  # at the first step
    iterations: Scalar  # the default for one start
    # A start is given up after `patience` steps in which its cost did not fall to the share `progress`.
    patience: Scalar
    progress: Scalar


def shortened(dx: Array, longest: Scalar) -> Array:
    return dx * minimum(longest / sqrt(dx @ dx + 1e-300), 1.0)


def _levenberg_marquardt(
    jacobian: Array, error: Array, gain: Scalar, improved: Scalar, relax: Scalar, tighten: Scalar
) -> tuple[Array, Scalar]:
    """With λ = gain · |e|, a step is at most √(|e| / 4 gain) long: a near start stays near at any rank."""
    gain = gain * where(improved, relax, tighten)
    return damped_solution(jacobian, error, gain * sqrt(error @ error)), gain


def _newton(jacobian: Array, error: Array, share: Scalar, improved: Scalar) -> tuple[Array, Scalar]:
    """dx = share · J⁺ e. The share halves while the error grows."""
    share = where(improved, minimum(2.0 * share, 1.0), 0.5 * share)
    return share * least_norm_solution(jacobian, error), share


def _pseudo_inverse(jacobian: Array, error: Array, memory: Scalar, improved: Scalar) -> tuple[Array, Scalar]:
    return shortened(least_norm_solution(jacobian, error), _LONGEST_STEP), memory


def _transpose(jacobian: Array, error: Array, previous: Scalar, improved: Scalar) -> tuple[Array, Scalar]:
    """dx = α Jᵀ e, with the α that was best for the step before (Barzilai-Borwein), which avoids zigzags."""
    gradient = jacobian.T @ error
    motion = jacobian @ gradient
    best = (gradient @ gradient) / (motion @ motion + 1e-300)
    return shortened(gradient * where(less(0.0, previous), previous, best), _LONGEST_STEP), best


def damped(settles: Scalar) -> Method:
    """Quick to reach a solution or give up; or, if it `settles`, steady where the error cannot reach zero."""
    return Method(
        partial(_levenberg_marquardt, relax=where(settles, 0.7, 0.4), tighten=where(settles, 5.0, 2.0)),
        memory=0.3,
        iterations=where(settles, 300, 100),
        patience=where(settles, 10, 3),
        progress=where(settles, 1 - 1e-8, 0.7),
    )


DAMPED = damped(settles=False)
METHODS = {
    "dls": DAMPED,
    "newton": Method(_newton, memory=1.0, iterations=100, patience=8, progress=0.7),
    "pinv": Method(_pseudo_inverse, memory=0.0, iterations=100, patience=12, progress=0.7),
    "transpose": Method(_transpose, memory=0.0, iterations=5000, patience=200, progress=0.7),
}
