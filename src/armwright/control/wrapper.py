"""A controller that works through another."""

from dataclasses import KW_ONLY, dataclass

from armwright.control.computed_torque import ComputedTorque
from armwright.control.controller import Controller, Memory
from armwright.control.default_gains import BANDWIDTH, PERIOD
from armwright.control.tuned import Tuned
from armwright.errors import InputError
from armwright.values import Array

_DEFAULTS = {"bandwidth": BANDWIDTH, "period": PERIOD, "gravity": True}


@dataclass(frozen=True, eq=False)
class Wrapper(Tuned):
    """Made from a law, from a robot and a law, or from a robot alone, whose law is then computed torque.

    Options that are left out are the law's. The law's memory is under "law" in the wrapper's.
    """

    law: Controller = None  # type: ignore[assignment]
    _: KW_ONLY
    bandwidth: float = None  # type: ignore[assignment]
    period: float = None  # type: ignore[assignment]
    gravity: bool = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        own = vars(self)
        if isinstance(own["robot"], Controller) and own["law"] is None:
            own.update(law=own["robot"], robot=own["robot"].robot)
        own.update({key: getattr(self.law, key, x) for key, x in _DEFAULTS.items() if own[key] is None})
        if own["law"] is None:
            own["law"] = ComputedTorque(self.robot, friction=self.friction, **{k: own[k] for k in _DEFAULTS})
        if not isinstance(self.law, Controller):
            raise InputError(f"law must be a controller, such as armwright.PID(robot), not {self.law!r}.")
        super().__post_init__()
        if self.robot.joint_names != self.law.robot.joint_names:
            raise InputError(f"{type(self).__name__} and its law must have robots with the same joints.")

    def signals(self, memory: Memory) -> dict[str, Array]:
        return self.law.signals(memory["law"])

    @property
    def traced(self) -> bool:
        return self.law.traced

    @property
    def lowered(self) -> tuple[str, ...]:
        return self.law.lowered

    @property
    def sensed_frame(self) -> str | None:
        return self.law.sensed_frame

    @property
    def adds_gravity(self) -> bool:
        return self.law.adds_gravity
