"""What the solvers return."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, ClassVar

import numpy as np

from armwright.foreign import on_host
from armwright.values import Array


class Cause(IntEnum):
    """Why a target was not met."""

    NONE = 0
    OUT_OF_REACH = 1
    JOINT_LIMIT = 2
    ORIENTATION = 3
    NOT_FOUND = 4
    OTHER_JOINT = 5


_REASONS = {
    Cause.NONE: "",
    Cause.OUT_OF_REACH: "The target is out of reach, even without joint limits.",
    Cause.JOINT_LIMIT: "The target is within reach, but {joint} stops at its limit.",
    Cause.ORIENTATION: (
        "The orientation is out of reach at that position, even without joint limits. "
        "The position alone, or with an axis, asks less of the arm."
    ),
    Cause.NOT_FOUND: (
        "No solution within the joint limits was found, though the target can be reached without them. "
        "More restarts or iterations may find one."
    ),
    Cause.OTHER_JOINT: (
        "The target is met, but q0 has {joint}, which does not move the frame, outside its limits."
    ),
}


@dataclass(frozen=True, eq=False)
class IKResult:
    """For a batch, each field has the batch axes."""

    q: Array  # the solution, or else the closest configuration found
    success: Any  # within tolerance by forward kinematics, and within limits
    position_error: Any  # m
    rotation_error: Any  # rad
    _cause: Any  # compiled code gives these two as floats
    _joint: Any

    _joint_names: ClassVar[tuple[str, ...]] = ()  # set on results that may have a failure to explain

    def __bool__(self) -> bool:
        """`success`, so that `if solve_ik(...)` does not pass a miss. For a batch, whether all succeed."""
        return bool(np.all(on_host(self.success)))

    @property
    def cause(self) -> Any:
        """A `Cause`. For a batch, an array of their values."""
        return on_host(self._cause).astype(int) if np.ndim(self._cause) else Cause(int(self._cause))

    @property
    def joint(self) -> Any:
        """The index of the joint that the cause is about, or -1."""
        return on_host(self._joint).astype(int) if np.ndim(self._joint) else int(self._joint)

    @property
    def reason(self) -> Any:
        """Why the target was not met, or "" if it was. For a batch, an array of these."""
        return np.frompyfunc(self._sentence, 2, 1)(on_host(self._cause), on_host(self._joint))

    def _sentence(self, cause: float, joint: float) -> str:
        index = int(joint)
        named = f"joint {self._joint_names[index]!r}" if self._joint_names else f"q[{index}]"
        return _REASONS[Cause(int(cause))].format(joint=named)

    def __repr__(self) -> str:
        shown = ["q", "success", "position_error", "rotation_error"] + ["reason"] * (self.success is False)
        return f"IKResult({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"


@dataclass(frozen=True, eq=False)
class Branches:
    """For one target, `q[valid]` are its solutions. For a batch, each field has the batch axes first."""

    q: Array  # (k, dof); rows that are not valid mean nothing
    valid: Array  # (k,): meets the target by forward kinematics, is within limits, and repeats no other row
    complete: Any  # the rows come from a closed form, and not from many starts
    _doubtful: Any = field(repr=False)  # no row is valid, but a search might find one

    def __bool__(self) -> bool:
        """Whether there is a solution. For a batch, whether each target has one."""
        return bool(self.valid.any(axis=-1).all())
