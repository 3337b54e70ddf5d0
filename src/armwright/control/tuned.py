"""What the built-in laws share: their options, and the terms that those switch."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from armwright.control.controller import Controller
from armwright.control.default_gains import BANDWIDTH, PERIOD
from armwright.errors import InputError
from armwright.mechanics.dynamics import gravity_torque
from armwright.mechanics.friction import friction_compensation
from armwright.trace import less, logical_and, where
from armwright.values import Array, as_positive

_FASTEST = 0.2  # rad a period; a critically damped loop this fast still bears a period of delay


@dataclass(frozen=True, eq=False)
class Tuned(Controller):
    """A controller whose gains follow from `bandwidth` and `period` where they are left out."""

    _: KW_ONLY
    bandwidth: float = BANDWIDTH  # rad/s
    period: float = PERIOD  # s
    gravity: bool = True  # False for an arm that adds g(q) itself
    friction: bool = True  # whether to compensate it

    def __post_init__(self) -> None:
        for name in ("bandwidth", "period"):
            vars(self)[name] = as_positive(name, getattr(self, name))
        require_flags(self, "gravity", "friction")
        super().__post_init__()

    def _require_positive(self, *names: str) -> None:
        for name in names:
            if name in self.gains and not self.gains[name].all():
                raise InputError(f"{name} must be above 0.")

    def _frequency(self, multiple: float = 1.0) -> float:
        """That multiple of the bandwidth, or as much of it as the period allows."""
        wanted, fastest = multiple * self.bandwidth, _FASTEST / self.period
        if wanted > fastest:
            self._note_lowered(True)
        return min(wanted, fastest)

    def _compensated(self, load: Array, q: Array, qd: Array) -> Array:
        """From the frictionless torque with gravity: with friction at the speeds `qd`, and the switches."""
        friction = friction_compensation(self.robot.model.drives, qd, load) if self.friction else 0.0
        return self._sent(load + friction, q)

    def _sent(self, tau: Array, q: Array) -> Array:
        """What to send for the motors to give `tau`."""
        return tau if self.gravity else tau - gravity_torque(self.robot.model, q)

    def _unwound(self, before: Array, after: Array, tau: Array) -> Array:
        """An integral waits while it would only push further past the torque limit."""
        winding_up = logical_and(less(self.robot.limits.effort, abs(tau)), less(0.0, tau * (after - before)))
        return where(winding_up, before, after)


def require_flags(owner: object, *names: str) -> None:
    for name in names:
        if not isinstance(getattr(owner, name), bool | np.bool_):
            raise InputError(f"{name} must be True or False, not {getattr(owner, name)!r}.")
