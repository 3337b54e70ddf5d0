"""What a closed form consists of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from armwright.ik.closed_form.axes import Angles
from armwright.trace import Scalar


@dataclass(frozen=True)
class Family:
    """`solve(angles, wanted, signs)` fills in the branch that some signs, each 1 or -1, pick.

    For a pose, `wanted` is the motion T T(0)⁻¹. For a position, it is that position.
    """

    name: str
    choices: int  # the number of signs
    solve: Callable[[Angles, Any, Sequence[Scalar]], None]
