"""What every part of `Robot` stands on: the description, the model, and the compiled code."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NoReturn, Self

from armwright.backends import Call, Compiled
from armwright.errors import InputError
from armwright.model.build import build_model
from armwright.model.description import Description
from armwright.model.model import Limits, Model
from armwright.trace import Argument
from armwright.values import Array


class RobotBase:
    description: Description
    model: Model
    _compiled: dict[Hashable, Any]  # compiled code, and solvers built of it

    def __init__(self, description: Description) -> None:
        if not isinstance(description, Description):
            raise InputError("A Robot is made from a Description. To read a file, use armwright.load.")
        self.__dict__.update(description=description, model=build_model(description), _compiled={})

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

    def _call(
        self,
        function: Callable[..., Any],
        arrays: Mapping[str, Any],
        shapes: Mapping[str, tuple[int, ...]] | None = None,
        explain: Callable[[Model, dict[str, Array], str], None] | None = None,
        single: Callable[..., Any] | None = None,
        **options: Hashable,
    ) -> Any:
        """The `Call` of `function(model, *arrays, **options)`, for a `@native` method to return.

        An array has one value a joint unless `shapes` names it. `explain`, which gets the model first, and
        `single` are as for `Compiled`.
        """
        key = (function, *arrays, *options.items(), *(shapes or {}).items())
        try:
            compiled = self._compiled.get(key)
        except TypeError:
            raise InputError(f"These options must each be a single name or value: {options}.") from None
        if compiled is None:
            arguments = [Argument(name, (shapes or {}).get(name, (self.dof,))) for name in arrays]
            bound = functools.partial(explain, self.model) if explain else None
            compiled = Compiled(function, self.model, arguments, explain=bound, single=single, **options)
            compiled = self._compiled.setdefault(key, compiled)
        return Call(compiled, tuple(arrays.values()))

    def tree_flatten(self) -> tuple[tuple[Model], type[Self]]:
        """In compiled code, such as a controller's step, a robot is its model."""
        return (self.model,), type(self)

    @staticmethod
    def tree_unflatten(cls: type[RobotBase], children: tuple[Model]) -> RobotBase:
        robot = object.__new__(cls)
        robot.__dict__.update(model=children[0], _compiled={})
        return robot

    def __reduce__(self) -> tuple[type[Self], tuple[Description]]:
        return type(self), (self.description,)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(
            f"A robot cannot be changed, so {name!r} cannot be set. Its edits return a new one."
        )

    def __repr__(self) -> str:
        return f"<Robot {self.name!r}: {self.dof} joints{f', tip {self.tip!r}' if self.tip else ''}>"
