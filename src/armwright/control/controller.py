"""What every controller is: a frozen dataclass with a pure `step`."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from armwright.control.fingerprint import fingerprint, is_ours
from armwright.control.user_code import call_method, checked_result
from armwright.errors import InputError
from armwright.robot.robot import Robot, require_robot
from armwright.trace import Scalar, is_tracing
from armwright.trace.trees import Structure, flatten
from armwright.trajectory import Reference
from armwright.values import Array, as_finite, batch_axes, common_batch

Gains: TypeAlias = Any  # given as a scalar or an array whose last axis is the joints; kept as such an array
Memory: TypeAlias = Any  # None, or a tree of arrays of fixed shape


@dataclass(frozen=True, eq=False)
class State:
    """What the controller measures."""

    q: Array
    qd: Array
    wrench: Array | None = None  # on the controller's `sensed_frame`, at its origin and in world axes


def gain(size: int | None = None, *, default: ArrayLike | None = None, optional: bool = False) -> Gains:
    """Declares a gain: a field with a value for each joint, or `size` values, which may carry batch axes.

    An `optional` one that is left out stays None, and is not among the controller's `gains`.
    """
    value = default if default is None or np.isscalar(default) else tuple(np.ravel(default))
    return dataclasses.field(default=value, metadata={"gain": size, "optional": optional})


@dataclass(frozen=True, eq=False)
class Controller(ABC):
    """`robot` is the model that the controller believes, which need not be the plant.

    Attributes that hold floats or arrays are inputs of the compiled code, so changing them never recompiles.
    """

    robot: Robot

    def __new__(cls, *args: Any, **keywords: Any) -> Self:
        for name, value in _class_attributes(cls).items():
            if isinstance(value, dataclasses.Field):
                raise InputError(
                    f"{cls.__name__} declares {name}, so it needs @dataclass(frozen=True) above its class."
                )
        return super().__new__(cls)

    def __init_subclass__(cls) -> None:
        for name in ("initial_memory", "signals"):  # these may use NumPy on traced values, as `step` may
            if name in vars(cls) and not is_ours(cls):
                setattr(cls, name, _as_user_code(vars(cls)[name]))

    def __post_init__(self) -> None:
        require_robot("A controller", self.robot)
        if self.robot.dof == 0:
            raise InputError(f"{self.robot.name!r} has no free joints to control.")
        declared = {f.name: f.metadata for f in dataclasses.fields(self) if "gain" in f.metadata}

        def checked(values: Mapping[str, Gains]) -> dict[str, Array]:
            present = (name for name in declared if values.get(name) is not None)
            return {name: self._checked(name, values[name], declared[name]["gain"]) for name in present}

        gains = checked(vars(self))
        common_batch({name: value.shape[:-1] for name, value in gains.items()})
        if any(name not in gains and not kind["optional"] for name, kind in declared.items()):
            gains = checked({**self._complete_gains(**gains), **gains})
        vars(self).update(gains, _unused=tuple(name for name in declared if name not in gains))

    @abstractmethod
    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        """The torques to hold for the next `dt` seconds, and the memory for the next step."""

    def command(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        """`step`, on floats or traced values, with its result checked. Whatever runs a law calls this."""
        kind = type(self)
        if self.sensed_frame is not None and state.wrench is None:
            raise InputError(f"{kind.__name__} needs the wrench on {self.sensed_frame!r} as state.wrench.")
        if is_ours(kind):
            result = self.step(memory, state, ref, dt)
        else:
            result = call_method(kind.step, self, memory, state, ref, dt)
        return checked_result(kind.__name__, result, memory, self.robot.dof)

    def initial_memory(self, state: State) -> Memory:
        """What `step` starts from, given the first measured state; None for a law with no memory."""
        return None

    def signals(self, memory: Memory) -> dict[str, Array]:
        """What a simulation should record of the memory at every step, such as an estimate."""
        return {}

    @property
    def traced(self) -> bool:
        """A class that sets `traced = False` has its `step` run as plain Python, for a network or a QP."""
        return True

    @property
    def lowered(self) -> tuple[str, ...]:
        """The joints whose default gains are below what `bandwidth` asks for, to be stable at `period`."""
        return vars(self).get("_lowered", ())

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
        found: dict[str, Any] = {}
        for name, is_gain in _fields(type(self)):
            value = getattr(self, name, None)
            if is_gain and name not in vars(self).get("_unused", ()):
                found[name] = value
            elif isinstance(value, Controller):
                found |= {f"{name}.{path}": inner for path, inner in value.gains.items()}
        return found

    def with_raw_gains(self, gains: Mapping[str, Any]) -> Self:
        """A copy that holds these very values, which may be traced, with no checks or defaults."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        for path, value in gains.items():
            name, _, inner = path.partition(".")
            vars(other)[name] = getattr(other, name).with_raw_gains({inner: value}) if inner else value
        return other

    def tree_flatten(self) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Every attribute, field or not. A user's code is compiled anew if anything else it reads changes."""
        held = {name: value for name, value in sorted(vars(self).items()) if name != "_lowered"}
        surroundings = None
        if not is_ours(type(self)) and not is_tracing():
            fixed = list(_static_values(flatten(held)[1]))
            surroundings = fingerprint((type(self), fixed))
        return tuple(held.values()), (type(self), tuple(held), surroundings)

    @staticmethod
    def tree_unflatten(static: tuple[Any, ...], children: tuple[Any, ...]) -> Controller:
        law = object.__new__(static[0])
        vars(law).update(zip(static[1], children, strict=True))
        return law

    def _complete_gains(self, **given: Array) -> Mapping[str, Gains]:
        """The gains that were left out, from those that were given."""
        missing = ", ".join(name for name in self.gains if name not in given)
        raise InputError(f"{type(self).__name__} needs all of its gains. Give {missing}.")

    def _note_lowered(self, joints: Array | bool) -> None:
        """`joints` holds a flag for each, perhaps with batch axes."""
        flags = (joints | np.zeros((1, self.robot.dof), dtype=bool)).reshape(-1, self.robot.dof).any(axis=0)
        vars(self)["_lowered"] = tuple(itertools.compress(self.robot.joint_names, np.ravel(flags)))

    def _checked(self, name: str, value: Gains, size: int | None) -> Array:
        array, size = as_finite(name, value), self.robot.dof if size is None else size
        if array.shape[-1:] in ((), (1,)):
            array = np.broadcast_to(array, (*array.shape[:-1], size))
        batch_axes(name, array, (size,))
        if (array < 0).any():
            raise InputError(f"{name} must not be negative, but holds {array.min():g}.")
        return array


@functools.lru_cache(maxsize=256)
def _fields(kind: Any) -> tuple[tuple[str, bool], ...]:
    """Each field's name, and whether it is a gain."""
    return tuple((field.name, "gain" in field.metadata) for field in dataclasses.fields(kind))


def gain_names(kind: type[Controller]) -> list[str]:
    """The gains that a class declares."""
    return [name for name, is_gain in _fields(kind) if is_gain]


def _class_attributes(kind: type) -> dict[str, Any]:
    return {name: value for base in reversed(kind.__mro__) for name, value in vars(base).items()}


def _static_values(structure: Structure) -> Iterator[Any]:
    if structure.kind == "static":
        yield structure.static
    for child in structure.children:
        yield from _static_values(child)


def _as_user_code(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def run(law: Controller, *arguments: Any) -> Any:
        return call_method(method, law, *arguments)

    return run
