"""The bounds that an exported controller enforces, and what it commands once one is broken."""

from __future__ import annotations

import reprlib
from dataclasses import dataclass, replace
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends.c import FLOAT, Precision
from armwright.control import Controller, State
from armwright.control.controller import inner_laws
from armwright.control.default_gains import PERIOD, modal_inertias, sampled_masses
from armwright.control.fingerprint import is_ours
from armwright.control.tuned import Tuned
from armwright.control.wrapper import Wrapper
from armwright.errors import InputError, listed, unknown_name
from armwright.model.model import Limits
from armwright.model.sampling import sampled_poses
from armwright.robot.robot import Robot
from armwright.trajectory import Reference
from armwright.trajectory.limits import MotionLimits
from armwright.values import Array, as_numbers, as_positive

_MARGIN = 0.05, 0.005  # rad, m; an arm that rests on its stop can read a little past it
_OVERSPEED = 1.25  # a motion that is planned at the velocity limit overshoots it a little
_LONGEST_PERIODS = 50.0
_BRAKING = 0.4  # the most of any mode's speed that the fault's damping takes in one period
_FARTHEST = {False: 1e9, True: 1e3}  # rad, for double and float: up to it, angles resolve 1e-4 rad


class SafetyOptions(TypedDict, total=False):
    """Each is one number or one a joint, but for the last three. See docs/export-c.md."""

    max_effort: ArrayLike | None
    max_velocity: ArrayLike | None
    min_position: ArrayLike | None
    max_position: ArrayLike | None
    position_margin: ArrayLike | None
    max_error: ArrayLike | None
    fault_damping: ArrayLike | None
    period: float | None
    max_dt: float | None
    holds_gravity: bool | None


@dataclass(frozen=True, eq=False)
class Envelope:
    limits: Limits
    lowest: Array  # a position below it is a fault
    highest: Array
    fastest: Array
    max_error: Array  # infinite where the tracking error is not watched
    period: float  # s; that the gains and the damping are meant for
    max_dt: float
    damping: Array  # N m s/rad or N s/m, in the safe torque
    gravity: bool  # whether the safe torque includes g(q)

    def safe_torque(self, robot: Robot, q: Array, qd: Array) -> Array:
        """What the generated code commands in a fault, at the nominal period."""
        weight = robot.gravity_torque(q) if self.gravity and np.isfinite(q).all() else 0.0
        speed = np.where(np.isfinite(qd), np.clip(qd, -self.fastest, self.fastest), 0.0)
        return np.clip(weight - self.damping * speed, -self.limits.effort, self.limits.effort)


def nested(law: Controller) -> list[Controller]:
    """The law, and then the laws inside it."""
    return [law, *(part for inner in inner_laws(law).values() for part in nested(inner))]


def endless_joints(robot: Robot) -> Array:
    """For each joint, whether it turns without limit, so that its sensor may wrap round."""
    return ~robot.model.prismatic & np.isinf(robot.limits.lower) & np.isinf(robot.limits.upper)


def envelope_of(law: Controller, precision: Precision, options: SafetyOptions) -> Envelope:
    for key in options.keys() - SafetyOptions.__annotations__:
        raise unknown_name("option", key, SafetyOptions.__annotations__)
    robot, limits = law.robot, _limits(law.robot, options)
    period = _period(law, options.get("period"))
    max_dt = as_positive("max_dt", _given(options.get("max_dt"), _LONGEST_PERIODS * period))
    if max_dt < period:
        raise InputError(f"max_dt is {max_dt:g} s, so a step of the period, {period:g} s, would be a fault.")

    usual_margin = robot.model.by_kind(*_MARGIN)
    margin = _per_joint("position_margin", _given(options.get("position_margin"), usual_margin), robot, 0.0)
    max_error = _per_joint("max_error", _given(options.get("max_error"), np.inf), robot, 0.0)
    damping = options.get("fault_damping")
    damping = _per_joint("fault_damping", _damping(robot, period) if damping is None else damping, robot, 0.0)
    if not max_error.all() or not np.isfinite(damping).all():
        raise InputError("max_error must be above 0, and fault_damping finite.")
    farthest = _FARTHEST[precision is FLOAT]
    return Envelope(
        limits,
        lowest=np.maximum(limits.lower - margin, -farthest),
        highest=np.minimum(limits.upper + margin, farthest),
        fastest=_OVERSPEED * limits.velocity,
        max_error=max_error,
        period=period,
        max_dt=max_dt,
        damping=damping,
        gravity=_fault_holds_weight(law, period, options.get("holds_gravity")),
    )


def _given(value: ArrayLike | None, default: ArrayLike) -> ArrayLike:
    return default if value is None else value


def _period(law: Controller, given: float | None) -> float:
    """Gains that were chosen for a shorter period can be unstable, and the export does not choose again."""
    own = min((x.value_of("period") for x in nested(law) if isinstance(x, Tuned | Wrapper)), default=None)
    period = as_positive("period", _given(given, own or getattr(law, "period", PERIOD)))
    if own and period > own * (1 + 1e-9):
        raise InputError(
            f"The controller is tuned for a period of {own:g} s, and may be unstable at {period:g} s. Make "
            f"it with that period, as in PID(robot, period={period:g}), and simulate it again."
        )
    return period


def _per_joint(name: str, value: ArrayLike, robot: Robot, least: float = -np.inf) -> Array:
    array = as_numbers(name, value).astype(float)
    if array.shape not in ((), (1,), (robot.dof,)) or not (array >= least).all():
        floor = "" if least == -np.inf else f", none below {least:g}"
        raise InputError(
            f"{name} must be one number or {robot.dof} of them{floor}, not {reprlib.repr(value)}."
        )
    return np.broadcast_to(array, robot.dof)


def _limits(robot: Robot, options: SafetyOptions) -> Limits:
    """The robot's, with those that were given. Only a continuous joint may lack one, and only a position."""
    rates = MotionLimits.of(
        robot,
        robot.dof,
        {"max_effort": options.get("max_effort"), "max_velocity": options.get("max_velocity")},
    )
    for name in ("effort", "velocity"):
        if (unknown := ~np.isfinite(getattr(rates, name))).any():
            raise rates.missing("An exported controller", (name,), unknown)

    endless = {joint.name for joint in robot.description.joints if joint.kind == "continuous"}
    ends = []
    for name, given, own in (
        ("min_position", options.get("min_position"), robot.limits.lower),
        ("max_position", options.get("max_position"), robot.limits.upper),
    ):
        lacking = [j for j, x in zip(robot.joint_names, own, strict=True) if np.isinf(x) and j not in endless]
        if lacking and given is None:
            raise InputError(
                f"An exported controller needs a limit on the position of {listed(lacking)}. Give {name} "
                f"(--{name.replace('_', '-')}, or --limits joint_limits.yaml, on the command line)."
            )
        ends.append(_per_joint(name, _given(given, own), robot))
    for j in np.flatnonzero(ends[0] >= ends[1])[:1]:
        raise InputError(f"min_position must be below max_position, but is not for {robot.joint_names[j]!r}.")
    return replace(robot.limits, lower=ends[0], upper=ends[1], velocity=rates.velocity, effort=rates.effort)


def _damping(robot: Robot, period: float) -> Array:
    """In proportion to each joint's least inertia, and weak enough to be stable with two periods of delay."""
    try:
        return modal_inertias(np.linalg.inv(sampled_masses(robot))) * (_BRAKING / period)
    except InputError as error:
        raise InputError(
            f"The damping for a fault cannot be chosen, so give fault_damping (--fault-damping). {error}"
        ) from error


def _fault_holds_weight(law: Controller, period: float, holds_gravity: object) -> bool:
    """By default the safe torque has g(q) exactly if the law has: an arm never gets its weight twice."""
    if holds_gravity is not None and not isinstance(holds_gravity, bool | np.bool_):
        raise InputError(f"holds_gravity must be True or False, not {holds_gravity!r}.")
    own = not all(is_ours(type(part)) for part in nested(law))
    adds = law.adds_gravity or (own and _carries_weight(law, period))
    if holds_gravity and adds:
        raise InputError(
            "The arm holds itself up and the controller adds gravity too, so it would get its weight twice. "
            "Give the controller gravity=False, or take g(q) out of its step."
        )
    return adds if holds_gravity is None else not holds_gravity


def _carries_weight(law: Controller, period: float) -> bool:
    """Whether a user's law, at rest on its reference, commands more nearly g(q) than 0."""
    rest, poses = np.zeros(law.robot.dof), sampled_poses(law.robot.model, 8)
    states = [State(q, rest, np.zeros(6) if law.sensed_frame else None) for q in poses]
    tau = [law.command(law.initial_memory(s), s, Reference(s.q, rest, rest), period)[0] for s in states]
    return bool(np.linalg.norm(tau - law.robot.gravity_torque(poses)) < np.linalg.norm(tau))
