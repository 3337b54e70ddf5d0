"""What every part of `Robot` stands on: the description, the model, and the compiled code."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NoReturn, Protocol, Self, TypeVar

from numpy.typing import ArrayLike

from armwright.backends import Call, Compiled
from armwright.backends.arguments import Explain
from armwright.errors import InputError
from armwright.model.build import build_model
from armwright.model.description import Description
from armwright.model.model import Limits, Model
from armwright.robot.terms import RowKind, WrenchesLike, compile_term
from armwright.trace import Argument, is_tracing
from armwright.values import Array

Made = TypeVar("Made")

_MOST_CACHED = 1024


class Cache(Protocol):
    def __call__(self, make: Callable[..., Made], /, *args: Any, **keywords: Any) -> Made: ...


class RobotBase:
    description: Description
    model: Model

    def __init__(self, description: Description) -> None:
        if not isinstance(description, Description):
            raise InputError("A Robot is made from a Description. To read a file, use armwright.load.")
        self.__dict__.update(description=description, model=build_model(description))

    @property
    def name(self) -> str:
        """As the description gives it."""
        return self.description.name

    @property
    def dof(self) -> int:
        """The number of free joints."""
        return self.model.dof

    @property
    def joint_names(self) -> tuple[str, ...]:
        """The free joints, in the order of `q`."""
        return self.model.joint_names

    @property
    def moving_joint_names(self) -> tuple[str, ...]:
        """The free joints and their mimic joints, parents first."""
        return tuple(body.joint for body in self.model.bodies)

    @property
    def frame_names(self) -> tuple[str, ...]:
        """Every name that a `frame` argument takes."""
        return tuple(self.model.frames)

    @property
    def tip(self) -> str | None:
        """The default frame, if one was given or is evident."""
        return self.model.tips[0] if len(self.model.tips) == 1 else None

    @property
    def limits(self) -> Limits:
        """`lower`, `upper`, `velocity`, `acceleration`, `jerk` and `effort` by joint; infinite if unknown."""
        return self.model.limits

    @property
    def gravity(self) -> Array:
        """In m/s² and world axes."""
        return self.model.gravity

    @functools.cached_property
    def cached(self) -> Cache:
        """`cached(make, *args)` is `make(robot, *args)`, made once. The arguments must hash."""
        return functools.lru_cache(_MOST_CACHED)(lambda make, /, *args, **named: make(self, *args, **named))

    def kernel(self, function: Callable[..., Any], arguments: Sequence[Argument], **options: Any) -> Compiled:
        """`Compiled(function, model, arguments, **options)`, made once for this robot."""
        return self.cached(_kernel, function, *arguments, **options)

    def term(
        self,
        function: Callable[..., Any],
        arrays: Mapping[str, Any],
        wrenches: WrenchesLike = None,
        parameters: ArrayLike | None = None,
        *,
        shapes: Mapping[str, tuple[int, ...]] | None = None,
        rows: RowKind | None = None,
        explain: Explain | None = None,
        **options: Hashable,
    ) -> Any:
        """The `Call` of `function(model, *arrays, **options)`, with any wrenches and parameters as inputs.

        It is for a `@native` method to return. An array has one value a joint unless `shapes` names it.
        """
        if wrenches is not None and not isinstance(wrenches, Mapping):
            raise InputError("wrenches must map frame names to wrenches, as in {robot.tip: wrench}.")
        values = (*arrays.values(), *(wrenches or {}).values(), *([] if parameters is None else [parameters]))
        form = (*arrays,), (*(shapes or {}).items(),), (*(wrenches or ()),), parameters is not None
        try:
            return Call(self.cached(_term, function, *form, rows, is_tracing(), explain, **options), values)
        except TypeError:
            raise InputError(f"These options must each be a single name or value: {options}.") from None

    def _damped(
        self, function: Callable[..., Any], arrays: dict[str, Any], damping: Any, default: float, **more: Any
    ) -> Any:
        """Left out, the damping is compiled in, which spares the call all Python. Given, it is an input."""
        if damping is default:
            return self.term(function, arrays, damping=default, **more)
        shapes = {**more.pop("shapes", {}), "damping": ()}
        return self.term(function, {**arrays, "damping": damping}, shapes=shapes, **more)

    def tree_flatten(self) -> tuple[tuple[Model], type[Self]]:
        """In compiled code, such as a controller's step, a robot is its model."""
        return (self.model,), type(self)

    @staticmethod
    def tree_unflatten(cls: type[RobotBase], children: tuple[Model]) -> RobotBase:
        robot = object.__new__(cls)
        robot.__dict__.update(model=children[0])
        return robot

    def __reduce__(self) -> tuple[type[Self], tuple[Description]]:
        return type(self), (self.description,)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(
            f"A robot cannot be changed, so {name!r} cannot be set. Its edits return a new one."
        )

    def __repr__(self) -> str:
        return f"<Robot {self.name!r}: {self.dof} joints{f', tip {self.tip!r}' if self.tip else ''}>"


def _kernel(robot: RobotBase, function: Callable[..., Any], *arguments: Argument, **options: Any) -> Compiled:
    return Compiled(function, robot.model, arguments, **options)


def _term(robot: RobotBase, *form: Any, **options: Any) -> Compiled:
    return compile_term(robot.model, *form, **options)
