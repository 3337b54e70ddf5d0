"""Controllers: pure steps with explicit memory."""

from armwright.control.computed_torque import ComputedTorque
from armwright.control.controller import Controller, State
from armwright.control.pid import PID

__all__ = ["PID", "ComputedTorque", "Controller", "State"]
