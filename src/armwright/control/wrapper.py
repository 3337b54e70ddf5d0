"""A controller that works through another."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

from armwright.control.computed_torque import ComputedTorque
from armwright.control.controller import Controller, Memory, Resolved
from armwright.control.default_gains import BANDWIDTH, PERIOD
from armwright.errors import InputError
from armwright.robot.robot import Robot
from armwright.trajectory import Reference
from armwright.values import Array, as_flag, as_positive, check_fields, set_fields

_OPTIONS = {
    "bandwidth": (BANDWIDTH, as_positive),
    "period": (PERIOD, as_positive),
    "gravity": (True, as_flag),
}


@dataclass(frozen=True, eq=False)
class Wrapper(Controller):
    """Made from a law, from a robot and a law, or from a robot alone, whose law is then computed torque.

    Options that are left out are the law's. The law's memory is under "law" in the wrapper's.
    """

    law: Controller | None = None
    _: KW_ONLY
    bandwidth: float | None = None  # rad/s
    period: float | None = None  # s
    gravity: bool | None = None  # False for an arm that adds g(q) itself
    friction: bool = True  # whether to allow for it
    # Set if `robot` was taken from the law, so that `replace(wrapper, law=other)` takes the other's.
    _robot_of_law: Robot | None = field(default=None, repr=False)
    _passes_goals: ClassVar[bool] = False  # whether its law may send goal positions

    def __post_init__(self) -> None:
        if not isinstance(self.law, Controller | None):
            raise InputError(f"law must be a controller, such as armwright.PID(robot), not {self.law!r}.")
        first: object = self.robot
        if isinstance(first, Controller) and self.law is None:
            set_fields(self, {"law": first, "robot": first.robot, "_robot_of_law": first.robot})
        elif self.law is not None and first is self._robot_of_law:
            set_fields(self, {"robot": self.law.robot, "_robot_of_law": self.law.robot})
        checks = {name: check for name, (_, check) in _OPTIONS.items() if getattr(self, name) is not None}
        check_fields(self, friction=as_flag, **checks)
        super().__post_init__()

    @property
    def inner(self) -> Controller:
        """The law that it runs."""
        return self.value_of("law")

    def signals(self, memory: Memory) -> dict[str, Array]:
        return self.inner.signals(memory["law"])

    def shaped_reference(self, memory: Memory) -> Reference | None:
        return self.inner.shaped_reference(memory["law"])

    @property
    def traced(self) -> bool:
        return self.inner.traced

    @property
    def sends_goals(self) -> bool:
        return self.inner.sends_goals

    @property
    def lowered(self) -> tuple[str, ...]:
        return self.inner.lowered

    @property
    def sensed_frame(self) -> str | None:
        return self.inner.sensed_frame

    @property
    def preview(self) -> Sequence[float] | Array:
        return self.inner.preview

    @property
    def exerts_wrench(self) -> bool:
        return self.inner.exerts_wrench

    @property
    def adds_gravity(self) -> bool:
        return self.inner.adds_gravity

    def _resolve(self, given: dict[str, Array]) -> Resolved:
        if self.law is not None and self.robot.joint_names != self.law.robot.joint_names:
            raise InputError(f"{type(self).__name__} and its law must have robots with the same joints.")
        if self.law is not None and self.law.sends_goals and not self._passes_goals:
            raise InputError(f"{type(self).__name__} works on torques, and its law sends goal positions.")
        options: dict[str, Any] = {}
        for name, (default, check) in _OPTIONS.items():  # its own, or else the law's, or else the default
            values = getattr(self, name), self.law.value_of(name) if self.law else None, default
            options[name] = check(name, next(value for value in values if value is not None))
        return Resolved({"law": self.law or self._default_law(options), **options})

    def _default_law(self, options: dict[str, Any]) -> Controller:
        return ComputedTorque(self.robot, friction=self.friction, **options)
