"""The controllers that a study compares, by name, all made for the same bandwidth and setup."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from armwright.control.controller import Controller, Memory, State
from armwright.control.default_gains import BANDWIDTH, PERIOD, tuning_period
from armwright.control.registry import CONTROLLERS, controller_key, named_controller
from armwright.errors import InputError, unknown_name
from armwright.robot.robot import Robot
from armwright.simulation.setup import IDEAL, Setup
from armwright.trace import Scalar
from armwright.trajectory import Reference
from armwright.values import Array


@dataclass(frozen=True, eq=False)
class NoTorque(Controller):
    """Leaves the work to the arm's own servo."""

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        return np.zeros(self.robot.dof), memory


def named_controllers(
    robot: Robot,
    names: Iterable[str] | None = None,
    *,
    bandwidth: float = BANDWIDTH,
    dt: float = PERIOD,
    setup: Setup = IDEAL,
    gains: Mapping[str, Mapping[str, ArrayLike]] | None = None,
) -> dict[str, Controller]:
    """Controllers that believe in `robot`, by label. `names` are in `CONTROLLERS`, "servo" or "all".

    The default is PID and computed torque, after the servo alone if there is one. Default gains allow for
    the setup's period and delay. `gains` gives others, by the controller's name.
    """
    chosen = _chosen(robot, [names] if isinstance(names, str) else names, setup)
    given: dict[str, dict[str, ArrayLike]] = {}
    for name, values in (gains or {}).items():
        given.setdefault(controller_key(name), {}).update(values)
    if unused := given.keys() - set(chosen):
        raise InputError(
            f"There are gains for {min(unused)!r}, which is not among those compared: {', '.join(chosen)}."
        )
    if given.get("servo"):
        raise InputError("The servo's gains are servo_kp and servo_kd.")
    period = tuning_period(setup.control_period or dt, setup.delay)
    shared = {"bandwidth": bandwidth, "period": period, "gravity": not setup.holds_gravity}
    laws: dict[str, Controller] = {}
    for name in chosen:
        if name == "servo":
            laws["servo alone"] = NoTorque(robot)
        else:
            laws[CONTROLLERS[name].label] = named_controller(robot, name, given.get(name, {}), **shared)
    return laws


def _chosen(robot: Robot, names: Iterable[str] | None, setup: Setup) -> list[str]:
    servo = ["servo"] if setup.servo else []
    if names is None:
        return [*servo, "pid", "computed-torque"]
    unsuited = {
        "cartesian-impedance": robot.tip is None,
        "pid-friction": not robot.model.drives.has("damping", "friction"),
    }
    chosen: list[str] = []
    for name in map(controller_key, names):
        if name not in (known := [*CONTROLLERS, "servo", "all"]):
            raise unknown_name("controller", name, known)
        chosen += (
            [*servo, *(key for key in CONTROLLERS if not unsuited.get(key))] if name == "all" else [name]
        )
    if "servo" in chosen and not servo:
        raise InputError("To compare the servo alone, give its gains: servo_kp and servo_kd.")
    return list(dict.fromkeys(chosen))
