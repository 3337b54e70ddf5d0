"""Newton-Raphson: the whole step that solves J dx = e, in the least-squares sense if J has no inverse."""

from armwright.ik.methods.method import Method
from armwright.ik.methods.pseudo_inverse import least_norm_solution
from armwright.trace import Scalar, minimum, where
from armwright.values import Array


def step(jacobian: Array, error: Array, share: Scalar, improved: Scalar) -> tuple[Array, Scalar]:
    """The share of the step that is taken halves while the error grows."""
    share = where(improved, minimum(2.0 * share, 1.0), 0.5 * share)
    return share * least_norm_solution(jacobian, error), share


METHOD = Method(step, memory=1.0, iterations=100, patience=8, progress=0.7)
