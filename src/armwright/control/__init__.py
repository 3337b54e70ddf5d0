"""Controllers: pure steps with explicit memory."""

from armwright.control.adaptive import Adaptive
from armwright.control.cartesian_impedance import CartesianImpedance
from armwright.control.computed_torque import ComputedTorque
from armwright.control.controller import Controller, State, gain
from armwright.control.feedforward import Feedforward
from armwright.control.joint_impedance import JointImpedance
from armwright.control.limiter import Limiter
from armwright.control.momentum_observer import MomentumObserver
from armwright.control.pid import PID
from armwright.control.sliding_mode import SlidingMode

__all__ = [
    "PID",
    "Adaptive",
    "CartesianImpedance",
    "ComputedTorque",
    "Controller",
    "Feedforward",
    "JointImpedance",
    "Limiter",
    "MomentumObserver",
    "SlidingMode",
    "State",
    "gain",
]
