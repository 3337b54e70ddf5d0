"""The options that the built-in laws share."""

from dataclasses import KW_ONLY, dataclass

from armwright.control.controller import Controller
from armwright.control.default_gains import BANDWIDTH, PERIOD
from armwright.mechanics.dynamics import gravity_torque
from armwright.values import Array, as_flag, as_positive, check_fields


@dataclass(frozen=True, eq=False)
class Tuned(Controller):
    """A controller whose gains follow from `bandwidth` and `period` where they are left out."""

    _: KW_ONLY
    bandwidth: float = BANDWIDTH  # rad/s
    period: float = PERIOD  # s
    gravity: bool = True  # False for an arm that adds g(q) itself
    friction: bool = True  # whether to compensate it

    def __post_init__(self) -> None:
        check_fields(self, bandwidth=as_positive, period=as_positive, gravity=as_flag, friction=as_flag)
        super().__post_init__()

    def _to_send(self, tau: Array, q: Array) -> Array:
        """What to send for the motors to give `tau`."""
        return tau if self.gravity else tau - gravity_torque(self.robot.model, q)
