"""The built-in controllers by name, all made for the same bandwidth and electronics."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armwright import control
from armwright.control import Controller, State
from armwright.control.controller import Memory
from armwright.control.default_gains import BANDWIDTH, PERIOD
from armwright.errors import InputError, unknown_name
from armwright.robot.robot import Robot
from armwright.simulation import Setup
from armwright.studies.sweeps import IDEAL
from armwright.trace import Scalar
from armwright.trajectory import Reference
from armwright.values import Array


@dataclass(frozen=True, eq=False)
class NoTorque(Controller):
    """Leaves the work to the arm's own servo."""

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        return np.zeros(self.robot.dof), memory


# The label, the class and its options.
CONTROLLERS: dict[str, tuple[str, type[Controller], dict[str, Any]]] = {
    "pid": ("PID + gravity", control.PID, {}),
    "pid-friction": ("PID + gravity + friction", control.PID, {"friction": True}),
    "feedforward": ("PD + feed-forward", control.Feedforward, {}),
    "computed-torque": ("computed torque", control.ComputedTorque, {}),
    "computed-torque-integral": ("computed torque + integral", control.ComputedTorque, {"integral": True}),
    "joint-impedance": ("joint impedance", control.JointImpedance, {}),
    "cartesian-impedance": ("Cartesian impedance", control.CartesianImpedance, {}),
    "adaptive": ("adaptive", control.Adaptive, {}),
    "sliding-mode": ("sliding mode", control.SlidingMode, {}),
    "servo": ("servo alone", NoTorque, {}),
}


def named_controllers(
    robot: Robot,
    names: Iterable[str] | None = None,
    *,
    bandwidth: float = BANDWIDTH,
    dt: float = PERIOD,
    setup: Setup = IDEAL,
    gains: Mapping[str, Mapping[str, ArrayLike]] | None = None,
) -> dict[str, Controller]:
    """Controllers that believe in `robot`, by label. `names` are among `CONTROLLERS`, or "all".

    The default is PID and computed torque, after the servo alone if there is one. Default gains allow for
    the setup's period and delay. `gains` gives others, by the controller's name.
    """
    chosen = _chosen(robot, [names] if isinstance(names, str) else names, setup)
    given = {controller_key(name): values for name, values in (gains or {}).items()}
    for name in sorted(given.keys() - set(chosen)):
        raise InputError(
            f"There are gains for {name!r}, which is not among those compared: {', '.join(chosen)}."
        )
    # A torque that is held for T and comes d late lags as much as one that is held for T + 2d.
    period = (setup.control_period or dt) + 2 * setup.delay
    shared = {"bandwidth": bandwidth, "period": period, "gravity": not setup.holds_gravity}
    laws = {}
    for name in chosen:
        label, kind, options = CONTROLLERS[name]
        own, known = given.get(name, {}), [field.name for field in fields(kind) if "gain" in field.metadata]
        for gain in sorted(own.keys() - set(known)):
            raise unknown_name(f"gain of {name}", gain, known)
        laws[label] = kind(robot) if kind is NoTorque else kind(robot, **shared, **options, **own)
    return laws


def _chosen(robot: Robot, names: Iterable[str] | None, setup: Setup) -> list[str]:
    servo = ["servo"] if setup.servo else []
    if names is None:
        return [*servo, "pid", "computed-torque"]
    unsuited = {
        "servo": True,
        "cartesian-impedance": robot.tip is None,
        "pid-friction": not robot.model.drives.has("damping", "friction"),
    }
    chosen: list[str] = []
    for name in map(controller_key, names):
        if name not in CONTROLLERS and name != "all":
            raise unknown_name("controller", name, [*CONTROLLERS, "all"])
        chosen += (
            [*servo, *(key for key in CONTROLLERS if not unsuited.get(key))] if name == "all" else [name]
        )
    if "servo" in chosen and not servo:
        raise InputError("To compare the servo alone, give its gains: servo_kp and servo_kd.")
    return list(dict.fromkeys(chosen))


def controller_key(name: str) -> str:
    return re.sub("[ _]+", "-", str(name).strip().casefold())
