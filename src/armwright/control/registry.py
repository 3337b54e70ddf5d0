"""The built-in controllers, by the names that commands and scenario files use."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from armwright.control.adaptive import Adaptive
from armwright.control.admittance import Admittance
from armwright.control.cartesian_impedance import CartesianImpedance
from armwright.control.computed_torque import ComputedTorque
from armwright.control.controller import Controller, gain_specs
from armwright.control.default_gains import BANDWIDTH
from armwright.control.hybrid import HybridForce
from armwright.control.mpc import MPC
from armwright.control.pid import PID, Feedforward, JointImpedance
from armwright.control.sliding_mode import SlidingMode
from armwright.errors import unknown_name
from armwright.robot.robot import Robot
from armwright.values import as_positive

_STIFFER = 3.0  # times the bandwidth, for the position loop inside an admittance


class Entry(NamedTuple):
    label: str
    kind: type[Controller]
    options: Mapping[str, Any] = {}


CONTROLLERS = {
    "pid": Entry("PID + gravity", PID),
    "pid-friction": Entry("PID + gravity + friction", PID, {"friction": True}),
    "feedforward": Entry("PD + feed-forward", Feedforward),
    "computed-torque": Entry("computed torque", ComputedTorque),
    "computed-torque-integral": Entry("computed torque + integral", ComputedTorque, {"integral": True}),
    "joint-impedance": Entry("joint impedance", JointImpedance),
    "cartesian-impedance": Entry("Cartesian impedance", CartesianImpedance),
    "adaptive": Entry("adaptive", Adaptive),
    "sliding-mode": Entry("sliding mode", SlidingMode),
    "mpc": Entry("MPC", MPC),
}
# These need a wrench sensor, and are compared only in contact.
CONTACT_CONTROLLERS = {
    "hybrid": Entry("hybrid force and motion", HybridForce),
    "admittance": Entry("admittance", Admittance),
}


def controller_key(name: str) -> str:
    """A name as `CONTROLLERS` spells it."""
    return re.sub("[ _]+", "-", str(name).strip().casefold())


def named_controller(robot: Robot, name: str, gains: Mapping[str, ArrayLike], **options: Any) -> Controller:
    """The controller of that name, with these gains and options such as `period`.

    An admittance works through stiff computed torque with an integral, unless the option `goals` is true.
    """
    known = CONTROLLERS | CONTACT_CONTROLLERS
    if (key := controller_key(name)) not in known:
        raise unknown_name("controller", name, known)
    _, kind, fixed = known[key]
    if unknown := gains.keys() - gain_specs(kind).keys():
        raise unknown_name(f"gain of {key}", min(unknown), gain_specs(kind))
    if kind is Admittance and not options.pop("goals", False):
        shared = {x: options[x] for x in ("period", "gravity") if x in options}
        bandwidth = _STIFFER * as_positive("bandwidth", options.get("bandwidth", BANDWIDTH))
        options["law"] = ComputedTorque(robot, integral=True, bandwidth=bandwidth, **shared)
    return kind(robot, **fixed, **options, **gains)
