"""The controllers that a study compares, by name, all made for the same bandwidth and setup."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from armwright.control.controller import Controller, Memory, State
from armwright.control.default_gains import BANDWIDTH, PERIOD, tuning_period
from armwright.control.registry import CONTACT_CONTROLLERS, CONTROLLERS, controller_key, named_controller
from armwright.control.shaped_goals import ShapedGoals
from armwright.errors import InputError, unknown_name
from armwright.model.drive import SERVO_TERMS
from armwright.robot.robot import Robot
from armwright.simulation.setup import IDEAL, Setup
from armwright.studies.controller_files import chosen_controller, controller_file
from armwright.trace import Scalar
from armwright.trajectory import Reference
from armwright.values import Array, as_finite

SHAPED = "shaped goals"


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
    """Controllers that believe in `robot`, by label. `names` are in `CONTROLLERS`.

    They may also be "servo", "shaped", "all", or FILE.py[:NAME], with gains by the file's stem.
    The default is PID and computed torque, after the servo alone if there is one; for an arm that
    takes only goals, it is the servo alone and shaped goals. Default gains allow for the setup's period and
    delay. `gains` gives others, by the controller's name.
    """
    chosen = _chosen(robot, [names] if isinstance(names, str) else names, setup)
    given: dict[str, dict[str, ArrayLike]] = {}
    for name, values in (gains or {}).items():
        given.setdefault(controller_key(name), {}).update(values)
    files = {name: path for name in chosen if (path := controller_file(name))}
    keys = {name: controller_key(files[name].stem) if name in files else name for name in chosen}
    if unused := given.keys() - set(keys.values()):
        compared = ", ".join(keys.values())
        raise InputError(
            f"There are gains for {min(unused)!r}, which is not among those compared: {compared}."
        )
    if given.get("servo"):
        raise InputError("The servo's gains are servo_kp and servo_kd.")
    period = tuning_period(setup.control_period or dt, setup.delay)
    shared = {"bandwidth": bandwidth, "period": period, "gravity": not setup.holds_gravity}
    laws: dict[str, Controller] = {}
    for name in chosen:
        if name == "servo":
            laws["servo alone"] = NoTorque(robot)
        elif name in files:
            laws[name] = chosen_controller(robot, name, given.get(keys[name], {}), shared, strict=False)
        elif name == "shaped":
            laws[SHAPED] = shaped_goals(robot, setup, dt, given.get(name, {}))
        else:
            laws[CONTROLLERS[name].label] = named_controller(robot, name, given.get(name, {}), **shared)
    return laws


def chosen_label(name: str | None, ranking: Sequence[str]) -> str:
    """The best of those that were compared, or the one with that label or that name in the commands."""
    if name is None or name in ranking:
        return ranking[0] if name is None else name
    labels = {key: x.label for key, x in (CONTROLLERS | CONTACT_CONTROLLERS).items()} | {"shaped": SHAPED}
    if (label := labels.get(controller_key(name), name)) not in ranking:
        raise unknown_name("controller", name, ranking)
    return label


def shaped_goals(robot: Robot, setup: Setup, dt: float, gains: Mapping[str, ArrayLike]) -> ShapedGoals:
    """For the robot's own servo, or else for the setup's."""
    if unknown := gains.keys() - {"max_shift"}:
        raise unknown_name("gain of shaped", min(unknown), ["max_shift"])
    if setup.servo and not robot.model.drives.has("servo_kp"):
        terms = {term: getattr(setup.servo, term.removeprefix("servo_")) for term in SERVO_TERMS}
        robot = robot.with_drives(None, **terms)
    shift = as_finite("max_shift", gains["max_shift"]) if gains else None
    period = setup.control_period or dt
    return ShapedGoals(robot, shift, period=period, delay=setup.delay, gravity=not setup.holds_gravity)


def _chosen(robot: Robot, names: Iterable[str] | None, setup: Setup) -> list[str]:
    servo = ["servo"] if setup.servo else []
    if servo and robot.model.drives.take_goals_only and (names is None or (names := list(names)) == ["all"]):
        return ["servo", "shaped"]
    if names is None:
        return [*servo, "pid", "computed-torque"]
    unsuited = {
        "cartesian-impedance": robot.tip is None,
        "pid-friction": not robot.model.drives.has("damping", "friction"),
        "mpc": True,  # it takes seconds to compile, so it runs only by name
    }
    chosen: list[str] = []
    for typed in map(str, names):
        name, known = controller_key(typed), [*CONTROLLERS, "servo", "shaped", "all"]
        if controller_file(typed):
            name = typed.strip()
        elif name in CONTACT_CONTROLLERS:
            raise InputError(f"{name!r} controls force, so it is compared in contact. Give press, in N.")
        elif name not in known:
            raise unknown_name("controller", name, [*known, "FILE.py"])
        chosen += (
            [*servo, *(key for key in CONTROLLERS if not unsuited.get(key))] if name == "all" else [name]
        )
    if {"servo", "shaped"} & {*chosen} and not servo:
        raise InputError("To compare the servo alone or shaped goals, give its gains: servo_kp and servo_kd.")
    return list(dict.fromkeys(chosen))
