"""What a method consists of."""

from collections.abc import Callable
from dataclasses import dataclass

from armwright.trace import Scalar
from armwright.values import Array


@dataclass(frozen=True)
class Method:
    """`step(J, e, memory, improved)` gives dx and the next memory; `improved` tells of the last step."""

    step: Callable[[Array, Array, Scalar, Scalar], tuple[Array, Scalar]]
    memory: float  # at the first step
    iterations: Scalar  # the default for one start
    # A start is given up after `patience` steps in which its cost did not fall to the share `progress`.
    patience: Scalar
    progress: Scalar
