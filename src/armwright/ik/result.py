"""What the solvers return."""

import functools
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from armwright.foreign import on_host
from armwright.values import Array, set_fields


class Cause(IntEnum):
    """Why a target was not met."""

    NONE = 0
    OUT_OF_REACH = 1
    JOINT_LIMIT = 2
    ORIENTATION = 3
    NOT_FOUND = 4
    OTHER_JOINT = 5
    COLLISION = 6


# One target gives Python scalars and a batch gives arrays. A type checker sees no shapes, so to it each of
# these is both: a union would refuse `success.sum()` and `reason.lower()` alike.
if TYPE_CHECKING:

    class _OrArray(Array):
        def __getitem__(self, other: Any) -> Any: ...

        __lt__ = __le__ = __gt__ = __ge__ = __add__ = __sub__ = __mul__ = __rmul__ = __truediv__ = __getitem__

    class BoolOrArray(_OrArray, bool): ...  # type: ignore[misc]

    class IntOrArray(_OrArray, int): ...  # type: ignore[misc]

    class FloatOrArray(_OrArray, float): ...  # type: ignore[misc]

    class TextOrArray(_OrArray, str): ...  # type: ignore[misc]

    class CauseOrArray(_OrArray, Cause): ...  # type: ignore[misc]

else:
    BoolOrArray, IntOrArray, FloatOrArray = bool | Array, int | Array, float | Array
    TextOrArray, CauseOrArray = str | Array, Cause | Array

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
    Cause.COLLISION: "The target is within reach, but no free solution was found. In this one, {pair}.",
}


@dataclass(frozen=True, eq=False)
class IKResult:
    """For a batch, each field has the batch axes. For one target, all but `q` are Python scalars."""

    # Compiled code fills slots directly. The dict is made only for the names that a miss needs.
    __slots__ = ("__dict__", "_cause", "_joint", "position_error", "q", "rotation_error", "success")

    q: Array  # the solution, or else the closest configuration found
    success: BoolOrArray  # within tolerance by forward kinematics, and within limits
    position_error: FloatOrArray  # m
    rotation_error: FloatOrArray  # rad
    _cause: Array  # compiled code gives these two as floats
    _joint: Array

    _joint_names: ClassVar[tuple[str, ...]] = ()  # see `name_joints`
    _obstructions: ClassVar[ArrayLike] = ""  # see `name_obstructions`

    def __setstate__(self, state: tuple[dict[str, Any] | None, dict[str, Any]]) -> None:
        set_fields(self, (state[0] or {}) | state[1])

    def __bool__(self) -> bool:
        """`success`, so that `if solve_ik(...)` does not pass a miss. For a batch, whether all succeed."""
        return bool(np.all(on_host(self.success)))

    @property
    def cause(self) -> CauseOrArray:
        """A `Cause`. For a batch, an array of their values."""
        return _whole(self._cause, Cause)

    @property
    def joint(self) -> IntOrArray:
        """The index of the joint that the cause is about, or -1."""
        return _whole(self._joint, int)

    @property
    def reason(self) -> TextOrArray:
        """Why the target was not met, or "" if it was. For a batch, an array of these."""
        return np.frompyfunc(functools.cache(self._sentence), 3, 1)(
            on_host(self._cause), on_host(self._joint), np.asarray(self._obstructions, object)
        )

    def _sentence(self, cause: float, joint: float, pair: str) -> str:
        index = int(joint)
        named = f"joint {self._joint_names[index]!r}" if self._joint_names else f"q[{index}]"
        return _REASONS[Cause(int(cause))].format(joint=named, pair=pair)

    def __repr__(self) -> str:
        shown = ["q", "success", "position_error", "rotation_error"]
        if isinstance(self.success, bool) and not self.success:
            shown.append("reason")
        return f"IKResult({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"


def _whole(values: Array, kind: type[int]) -> Any:
    return on_host(values).astype(int) if np.ndim(values) else kind(int(values))


def name_joints(result: IKResult, names: tuple[str, ...]) -> None:
    """For its `reason`. The names are no field, as compiled code and JAX's pytrees hold only numbers."""
    object.__setattr__(result, "_joint_names", names)


def name_obstructions(result: "IKResult | Branches", words: ArrayLike) -> None:
    """What is in the way of each position, or "". Like the joints' names, these are no field."""
    object.__setattr__(result, "_obstructions", words)


@dataclass(frozen=True, eq=False)
class Branches:
    """For one target, `q[valid]` are its solutions. For a batch, each field has the batch axes first."""

    q: Array  # (k, dof); rows that are not valid mean nothing
    valid: NDArray[np.bool_]  # (k,): meets the target, is within limits, is free, and repeats no other row
    complete: BoolOrArray  # the rows hold every solution within limits

    _obstructions: ClassVar[ArrayLike] = ""

    @property
    def collisions(self) -> Array:
        """(k,): the pair and its depth, in words, for each solution that is not free; else empty."""
        return np.where(self.valid, "", np.asarray(self._obstructions, object))

    def __bool__(self) -> bool:
        """Whether there is a solution. For a batch, whether each target has one."""
        return bool(self.valid.any(axis=-1).all())
