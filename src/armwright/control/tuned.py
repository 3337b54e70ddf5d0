"""What the built-in laws share: their options, and the terms that those switch."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from armwright.backends.arguments import as_positive
from armwright.control.controller import Controller
from armwright.control.default_gains import BANDWIDTH, PERIOD
from armwright.errors import InputError
from armwright.mechanics.dynamics import gravity_torque
from armwright.mechanics.friction import friction_compensation
from armwright.model.model import Model
from armwright.trace import Array, less, logical_and, maximum, minimum, sign, where

_FASTEST = 0.2  # rad a period; a critically damped loop this fast still bears a period of delay
_STICKING_BAND = {False: 1e-3, True: 2e-4}  # rad, m
_OVERSHOOT = 1.001  # of the torque limit, so that a joint which is held back counts as saturated
_LEAST_ROOM = 0.1  # of the torque limit, for feedback on a joint that has none left
_TINY = 1e-12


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
        self._require_flags("gravity", "friction")
        super().__post_init__()

    def _require_flags(self, *names: str) -> None:
        for name in names:
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}.")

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

    def _compensated(self, load: Array, q: Array, qd: Array, band: Array | None = None) -> Array:
        """From the frictionless torque with gravity: with friction at the speeds `qd`, and the switches.

        Friction fades out below the speeds `band`.
        """
        model, tau = self.robot.model, load
        if self.friction:
            friction = friction_compensation(model.drives, qd, load)
            if band is not None:
                still = friction_compensation(model.drives, np.zeros(model.dof), load)
                friction = still + (friction - still) * minimum(abs(qd) / (band + _TINY), 1.0)
            tau = load + friction
        return tau if self.gravity else tau - gravity_torque(model, q)

    def _within_effort(self, base: Array, feedback: Array) -> Array:
        """base + feedback, with the feedback of all joints scaled alike to fit the torque limits.

        Feedback through M counts on every joint's share; clipping only one would fling the light ones about.
        """
        share, effort = 1.0, self.robot.limits.effort
        for i in np.flatnonzero(np.isfinite(effort)):
            room = maximum(_OVERSHOOT * effort[i] - sign(feedback[i]) * base[i], _LEAST_ROOM * effort[i])
            share = minimum(share, room / (abs(feedback[i]) + _TINY))
        return base + feedback * share

    def _unwound(self, before: Array, after: Array, tau: Array) -> Array:
        """An integral waits while it would only push further past the torque limit."""
        winding_up = logical_and(less(self.robot.limits.effort, abs(tau)), less(0.0, tau * (after - before)))
        return where(winding_up, before, after)


def sticking_band(model: Model) -> Array:
    """The error below which friction is not fully compensated: switching on its sign alone would chatter."""
    return np.where(model.prismatic, _STICKING_BAND[True], _STICKING_BAND[False])
