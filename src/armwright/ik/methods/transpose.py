"""The Jacobian transpose: dx = α Jᵀ e, down the gradient of |e|²."""

from armwright.ik.methods.method import Method
from armwright.ik.methods.pseudo_inverse import shortened
from armwright.trace import Scalar, less, where
from armwright.values import Array

_LONGEST_STEP = 0.5  # rad


def step(jacobian: Array, error: Array, previous: Scalar, improved: Scalar) -> tuple[Array, Scalar]:
    """α is the size that was best for the step before (Barzilai-Borwein), which breaks the usual zigzag."""
    gradient = jacobian.T @ error
    motion = jacobian @ gradient
    best = (gradient @ gradient) / (motion @ motion + 1e-300)
    return shortened(gradient * where(less(0.0, previous), previous, best), _LONGEST_STEP), best


METHOD = Method(step, memory=0.0, iterations=5000, patience=200, progress=0.7)
