"""What every controller is: a frozen dataclass with a pure `step`."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np

from armwright.control.gains import Gains as Gains
from armwright.control.gains import GainSpec, checked_gain
from armwright.control.gains import gain as gain
from armwright.control.gains import gain_specs as gain_specs
from armwright.control.setpoint import Setpoint, as_reference, carried_on
from armwright.control.subclassing import adapt_methods, behaviour, call_user_code, checked_result
from armwright.errors import InputError
from armwright.robot.robot import Robot, require_robot
from armwright.trace import Scalar, is_tracing
from armwright.trace.purity import is_ours
from armwright.trajectory import Reference
from armwright.values import Array, common_batch, set_fields

Memory: TypeAlias = Any  # None, or a tree of arrays of fixed shape


@dataclass(frozen=True, eq=False)
class State:
    """What the controller measures."""

    q: Array
    qd: Array
    wrench: Array | None = None  # on the controller's `sensed_frame`, at its origin and in world axes


@dataclass(frozen=True, eq=False)
class Resolved:
    """All that a controller worked out from its fields."""

    defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # for fields that were left out
    constants: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # of the robot, for `step`
    lowered: Array | bool = False  # by joint: whether the period lowered a default gain
    matrices: frozenset[str] = frozenset()  # the gains that were given as full matrices


@dataclass(frozen=True, eq=False)
class Controller(ABC):
    """`robot` is the model that the controller believes, which need not be the plant.

    Its fields hold what it was given, so a gain that was left out is None; `gains` has those in effect.
    Attributes that hold floats or arrays are inputs of the compiled code, so changing them never recompiles.
    """

    robot: Robot
    resolved: Resolved = dataclasses.field(default=Resolved(), init=False, repr=False, compare=False)

    def __new__(cls, *args: Any, **keywords: Any) -> Self:
        _require_decorator(cls)
        return super().__new__(cls)

    def __init_subclass__(cls) -> None:
        adapt_methods(cls)

    def __post_init__(self) -> None:
        require_robot("A controller", self.robot)
        if self.robot.dof == 0:
            raise InputError(f"{self.robot.name!r} has no free joints to control.")
        specs = gain_specs(type(self))
        given, matrices = self._checked({name: getattr(self, name) for name in specs})
        set_fields(self, {**given, "resolved": Resolved(matrices=matrices)})
        common_batch({name: x.shape[: -len(self._shape_of(name))] for name, x in given.items()})

        found = self._resolve(given | {name: given[name].diagonal(axis1=-2, axis2=-1) for name in matrices})
        defaults = {name: x for name, x in found.defaults.items() if getattr(self, name) is None}
        chosen = {name: defaults.pop(name) for name in specs if name in defaults}
        gains = {name: self._as_default(name, x) for name, x in chosen.items() if x is not None}
        if missing := [name for name, x in specs.items() if not (x.optional or name in given | gains)]:
            raise InputError(f"{type(self).__name__} needs all of its gains. Give {', '.join(missing)}.")
        dof = self.robot.dof  # a joint counts if it was lowered in any run of a batch, and a default is used
        lowered = np.reshape(found.lowered & np.full(dof, bool(gains)), (-1, dof)).max(axis=0, initial=False)
        set_fields(self, {"resolved": Resolved(defaults | gains, found.constants, lowered, matrices)})

    @abstractmethod
    def step(self, memory: Memory, state: State, ref: Setpoint, dt: Scalar) -> tuple[Array, Memory]:
        """The torques to hold for the next `dt` seconds, and the memory for the next step."""

    def command(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        """`step`, on floats or traced values, with its result checked. Whatever runs a law calls this."""
        kind, ref = type(self), self.setpoint(ref)
        if self.sensed_frame is not None and state.wrench is None:
            raise InputError(f"{kind.__name__} needs the wrench on {self.sensed_frame!r} as state.wrench.")
        if is_ours(kind):
            result = self.step(memory, state, ref, dt)
        else:
            result = call_user_code(kind.step, self, memory, state, ref, dt)
        return checked_result(kind.__name__, result, memory, self.robot.dof)

    def initial_memory(self, state: State) -> Memory:
        """What `step` starts from, given the first measured state; None for a law with no memory."""
        return None

    def signals(self, memory: Memory) -> dict[str, Array]:
        """What a simulation should record of the memory at every step, such as an estimate."""
        return {}

    def shaped_reference(self, memory: Memory) -> Reference | None:
        """What the last step followed, for a law that makes its own reference from the one it is given."""
        return None

    @property
    def traced(self) -> bool:
        """A class that sets `traced = False` has its `step` run as plain Python, for a network or a QP."""
        return True

    @property
    def lowered(self) -> tuple[str, ...]:
        """The joints whose default gains are below what `bandwidth` asks for, to be stable at `period`."""
        return tuple(itertools.compress(self.robot.joint_names, np.ravel(self.resolved.lowered)))

    @property
    def sensed_frame(self) -> str | None:
        """The frame whose external wrench `step` needs as `state.wrench`, if any."""
        return None

    @property
    def preview(self) -> Sequence[float] | Array:
        """The seconds ahead at which `step` needs the reference, as `ref.ahead`."""
        return ()

    @property
    def exerts_wrench(self) -> bool:
        """Whether `step` reads `ref.wrench`, which its `sensed_frame` is to exert."""
        return False

    @property
    def adds_gravity(self) -> bool:
        """Whether the torque includes g(q), which an arm that holds itself up must not be given."""
        return bool(getattr(self, "gravity", False))

    @property
    def sends_goals(self) -> bool:
        """Whether `step` gives goal positions for the arm's own servo, in place of torques."""
        return False

    @property
    def compliant(self) -> bool:
        """Whether it is meant to be pushed, so that a guard must allow contact and a large error."""
        return False

    @property
    def gains(self) -> dict[str, Array]:
        """Those in effect, by name. Those of a controller that a field holds are named `field.gain`."""
        found, specs = {}, gain_specs(type(self))
        for name in self.__dataclass_fields__:
            value = self.value_of(name)
            if name in specs and value is not None:
                found[name] = value
            elif isinstance(value, Controller):
                found |= {f"{name}.{path}": inner for path, inner in value.gains.items()}
        return found

    @property
    def gain_shapes(self) -> dict[str, tuple[int, ...]]:
        """Of one set of each of the `gains`."""
        return {path: law._shape_of(name) for path in self.gains for law, name in [self._owner(path)]}  # noqa: SLF001

    @property
    def gain_batches(self) -> dict[str, tuple[int, ...]]:
        """The axes that each of the `gains` has in front of that."""
        gains = self.gains
        return {path: gains[path].shape[: -len(shape)] for path, shape in self.gain_shapes.items()}

    def gain_spec(self, path: str) -> GainSpec:
        """How one of the `gains` was declared."""
        law, name = self._owner(path)
        return gain_specs(type(law))[name]

    def state_at(self, q: Array, qd: Array, wrench: Array | None = None) -> State:
        """The state that `step` takes. Only a law with a `sensed_frame` gets a wrench, by default 0."""
        if self.sensed_frame is None:
            return State(q, qd)
        return State(q, qd, np.zeros(6) if wrench is None else wrench)

    def setpoint(self, ref: Reference) -> Setpoint:
        """The `ref` that `step` takes. What is left out is a time of 0, no wrench, and more of the same."""
        full = ref if isinstance(ref, Setpoint) else Setpoint(ref.q, ref.qd, ref.qdd)
        if len(times := self.preview) and len(full.ahead.q) != len(times):
            full = dataclasses.replace(full, ahead=as_reference(carried_on(ref, times)))
        if self.exerts_wrench and not len(full.wrench):
            full = dataclasses.replace(full, wrench=np.zeros(6))
        return full

    def value_of(self, name: str) -> Any:
        """What an option or a gain was given as or, if it was left out, what the controller chose for it."""
        value = getattr(self, name, None)
        return self.resolved.defaults.get(name) if value is None else value

    def with_raw_gains(self, gains: Mapping[str, Any]) -> Self:
        """A copy that holds these very values, which may be traced, with no checks or defaults."""
        own: dict[str, Any] = {}
        inner: dict[str, dict[str, Any]] = {}
        for path, value in gains.items():
            name, _, rest = path.partition(".")
            if rest:
                inner.setdefault(name, {})[rest] = value
            else:
                own[name] = value
        return self._with(own | {name: self.value_of(name).with_raw_gains(x) for name, x in inner.items()})

    def with_limits(self, **limits: Any) -> Self:
        """A copy with the same gains, in which every robot has these limits, as in `Robot.with_limits`."""
        return self.with_robots(lambda robot: robot.with_limits(**limits))

    def with_robots(self, change: Callable[[Robot], Robot]) -> Self:
        """A copy with the same gains, in which it and each law inside it believe in `change(robot)`."""
        inner = {name: law.with_robots(change) for name, law in inner_laws(self).items()}
        return self._with(inner | {"robot": change(self.robot)})

    def tree_flatten(self) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Every attribute, field or not. A user's code may read anything, so its graph joins the form."""
        held = dict(sorted(vars(self).items()))
        kind, names, values = type(self), tuple(held), tuple(held.values())
        own_code = not is_ours(kind) and not is_tracing() and self.traced
        return values, (kind, names, behaviour(kind, names, values) if own_code else None)

    @staticmethod
    def tree_unflatten(static: tuple[Any, ...], children: tuple[Any, ...]) -> Controller:
        law = object.__new__(static[0])
        set_fields(law, dict(zip(static[1], children, strict=True)))
        return law

    def _resolve(self, given: dict[str, Array]) -> Resolved:
        """What follows from the options and the gains that were `given`, of a matrix only its diagonal."""
        return Resolved()

    def _checked(self, gains: Mapping[str, Gains]) -> tuple[dict[str, Array], frozenset[str]]:
        """Those that were given, and the names of the matrices."""
        specs, ours = gain_specs(type(self)), gain_specs(next(filter(is_ours, type(self).__mro__)))
        read = {
            name: checked_gain(name, x, specs[name], self.robot.dof, by_joint=name in ours)
            for name, x in gains.items()
            if x is not None
        }
        return {name: x for name, (x, _) in read.items()}, frozenset(name for name in read if read[name][1])

    def _as_default(self, name: str, value: Any) -> Array:
        """An axis is put in while it is checked, so that a batch is not taken for a matrix."""
        batched = np.ndim(value) > 1 and len(self._shape_of(name)) == 1
        checked = self._checked({name: value[..., None, :] if batched else value})[0][name]
        return checked[..., 0, :] if batched else checked

    def _owner(self, path: str) -> tuple[Controller, str]:
        *fields, name = path.split(".")
        return functools.reduce(Controller.value_of, fields, self), name

    def _shape_of(self, name: str) -> tuple[int, ...]:
        return gain_specs(type(self))[name].shape_for(
            self.robot.dof, as_matrix=name in self.resolved.matrices
        )

    def _with(self, values: Mapping[str, Any]) -> Self:
        """A copy that was given these values, unchecked."""
        defaults = {name: x for name, x in self.resolved.defaults.items() if name not in values}
        resolved = Resolved(defaults, self.resolved.constants, self.resolved.lowered, self.resolved.matrices)
        other = object.__new__(type(self))  # every simulation makes one, and copy.copy takes twice as long
        set_fields(other, {**vars(self), **values, "resolved": resolved})
        return other


def inner_laws(law: Controller) -> dict[str, Controller]:
    """The controllers that `law` holds, by attribute."""
    held = {**vars(law), **law.resolved.defaults}
    return {name: value for name, value in held.items() if isinstance(value, Controller)}


@functools.lru_cache(maxsize=256)
def _require_decorator(kind: Any) -> None:
    attributes = {name: value for base in reversed(kind.__mro__) for name, value in vars(base).items()}
    if declared := [name for name, value in attributes.items() if isinstance(value, dataclasses.Field)]:
        raise InputError(
            f"{kind.__name__} declares {declared[0]}, so it needs @dataclass(frozen=True) above its class."
        )
