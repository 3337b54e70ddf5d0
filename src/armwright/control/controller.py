"""What every controller is: a frozen dataclass with a pure `step`."""

from __future__ import annotations

import copy
import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np

from armwright.backends.arguments import as_finite, batch_axes, common_batch
from armwright.errors import InputError
from armwright.robot.robot import Robot
from armwright.trace import Array, Scalar
from armwright.trajectory import Reference

Gains: TypeAlias = Any  # given as a scalar or an array whose last axis is the joints; kept as such an array
Memory: TypeAlias = Any  # None, or a tree of arrays of fixed shape


@dataclass(frozen=True, eq=False)
class State:
    """What the controller measures."""

    q: Array
    qd: Array


def gain() -> Gains:
    """Declares a gain: a field with a value for each joint, which may carry batch axes."""
    return dataclasses.field(default=None, metadata={"gain": True})


@dataclass(frozen=True, eq=False)
class Controller(ABC):
    """`robot` is the model that the controller believes, which need not be the plant."""

    robot: Robot

    def __post_init__(self) -> None:
        if not isinstance(self.robot, Robot):
            raise InputError(f"A controller's first argument is a Robot, not {type(self.robot).__name__}.")
        given = {name: self._checked(name, value) for name, value in self.gains.items() if value is not None}
        common_batch({name: value.shape[:-1] for name, value in given.items()})
        complete = given if len(given) == len(self.gains) else self._complete_gains(**given)
        for name in self.gains:
            object.__setattr__(self, name, self._checked(name, complete[name]))

    @abstractmethod
    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        """The torques to hold for the next `dt` seconds, and the memory for the next step."""

    def initial_memory(self, state: State) -> Memory:
        return None

    @property
    def gains(self) -> dict[str, Array]:
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.metadata.get("gain")}

    def with_raw_gains(self, gains: Mapping[str, Any]) -> Self:
        """A copy that holds these very values, which may be traced, with no checks or defaults."""
        other = copy.copy(self)
        vars(other).update(gains)
        return other

    def _complete_gains(self, **given: Array) -> Mapping[str, Gains]:
        """All the gains, from those that were given."""
        raise InputError(f"{type(self).__name__} needs all of its gains: {', '.join(self.gains)}.")

    def _checked(self, name: str, value: Gains) -> Array:
        array = as_finite(name, value)
        if array.shape[-1:] in ((), (1,)):
            array = np.broadcast_to(array, (*array.shape[:-1], self.robot.dof))
        batch_axes(name, array, (self.robot.dof,))
        if (array < 0).any():
            raise InputError(f"{name} must not be negative, but holds {array.min():g}.")
        return array
