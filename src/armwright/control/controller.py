"""What every controller is: a frozen dataclass with a pure `step`."""

from __future__ import annotations

import copy
import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeAlias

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
    wrench: Array | None = None  # on the controller's `sensed_frame`, at its origin and in world axes


def gain(size: int | None = None) -> Gains:
    """Declares a gain: a field with a value for each joint, or `size` values, which may carry batch axes."""
    return dataclasses.field(default=None, metadata={"gain": size})


@dataclass(frozen=True, eq=False)
class Controller(ABC):
    """`robot` is the model that the controller believes, which need not be the plant.

    Fields that hold floats or arrays are inputs of the compiled code, so changing them never recompiles.
    """

    robot: Robot
    traced: ClassVar[bool] = True  # False runs `step` as plain Python, for a network or a QP

    def __post_init__(self) -> None:
        if not isinstance(self.robot, Robot):
            raise InputError(f"A controller's first argument is a Robot, not {type(self.robot).__name__}.")
        sizes = {f.name: f.metadata["gain"] for f in dataclasses.fields(self) if "gain" in f.metadata}
        values = {name: getattr(self, name) for name in sizes}
        given = {name: self._checked(name, x, sizes[name]) for name, x in values.items() if x is not None}
        common_batch({name: value.shape[:-1] for name, value in given.items()})
        complete = given if len(given) == len(sizes) else self._complete_gains(**given)
        vars(self).update({name: self._checked(name, complete[name], size) for name, size in sizes.items()})

    @abstractmethod
    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        """The torques to hold for the next `dt` seconds, and the memory for the next step."""

    def initial_memory(self, state: State) -> Memory:
        return None

    def signals(self, memory: Memory) -> dict[str, Array]:
        """What a simulation should record of the memory at every step, such as an estimate."""
        return {}

    @property
    def sensed_frame(self) -> str | None:
        """The frame whose external wrench `step` needs as `state.wrench`, if any."""
        return None

    @property
    def adds_gravity(self) -> bool:
        """Whether the torque includes g(q), which an arm that holds itself up must not be given."""
        return bool(getattr(self, "gravity", False))

    @property
    def gains(self) -> dict[str, Array]:
        """By name. Those of a controller that a field holds are named `field.gain`."""
        found = {}
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if "gain" in field.metadata:
                found[field.name] = value
            elif isinstance(value, Controller):
                found |= {f"{field.name}.{name}": inner for name, inner in value.gains.items()}
        return found

    def with_raw_gains(self, gains: Mapping[str, Any]) -> Self:
        """A copy that holds these very values, which may be traced, with no checks or defaults."""
        other = copy.copy(self)
        for path, value in gains.items():
            name, _, inner = path.partition(".")
            vars(other)[name] = getattr(other, name).with_raw_gains({inner: value}) if inner else value
        return other

    def _complete_gains(self, **given: Array) -> Mapping[str, Gains]:
        """All the gains, from those that were given."""
        raise InputError(f"{type(self).__name__} needs all of its gains: {', '.join(self.gains)}.")

    def _checked(self, name: str, value: Gains, size: int | None) -> Array:
        array, size = as_finite(name, value), self.robot.dof if size is None else size
        if array.shape[-1:] in ((), (1,)):
            array = np.broadcast_to(array, (*array.shape[:-1], size))
        batch_axes(name, array, (size,))
        if (array < 0).any():
            raise InputError(f"{name} must not be negative, but holds {array.min():g}.")
        return array
