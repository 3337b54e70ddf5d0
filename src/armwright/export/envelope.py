"""The bounds that an exported controller enforces, and what it commands once one is broken."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends.precision import Precision
from armwright.control.controller import Controller, inner_laws
from armwright.control.default_gains import PERIOD, Tuned, modal_inertias, sampled_masses
from armwright.control.wrapper import Wrapper
from armwright.errors import InputError, listed, unknown_name
from armwright.model.model import Limits, sampled_poses
from armwright.robot.robot import Robot
from armwright.trace.purity import is_ours
from armwright.trajectory import Reference
from armwright.trajectory.limits import MotionLimits
from armwright.values import Array, as_flag, as_positive, per_joint

_MARGIN = 0.05, 0.005  # rad, m; an arm that rests on its stop can read a little past it
_OVERSPEED = 1.25  # a motion that is planned at the velocity limit overshoots it a little
_MAX_DT_PERIODS = 50.0
_BRAKING = 0.4  # the share of its velocity that the lightest mode loses to the fault's damping in a period
_MAX_ANGLE = {"double": 1e9, "float": 1e3}  # rad: up to it, angles resolve 1e-4 rad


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
    fault_below: Array  # rad or m
    fault_above: Array
    fault_speed: Array
    max_error: Array  # infinite where the tracking error is not checked
    period: float  # s; that the gains and the damping are meant for
    max_dt: float
    damping: Array  # N m s/rad or N s/m, in the safe torque
    gravity: bool  # whether the safe torque includes g(q)

    def safe_torque(self, robot: Robot, q: Array, qd: Array) -> Array:
        """What the generated code commands in a fault, at the nominal period."""
        weight = robot.gravity_torque(q) if self.gravity and np.isfinite(q).all() else 0.0
        speed = np.where(np.isfinite(qd), np.clip(qd, -self.fault_speed, self.fault_speed), 0.0)
        return np.clip(weight - self.damping * speed, -self.limits.effort, self.limits.effort)


def all_laws(law: Controller) -> list[Controller]:
    """The law, and then the laws inside it."""
    return [law, *(part for inner in inner_laws(law).values() for part in all_laws(inner))]


def continuous_joints(robot: Robot) -> Array:
    """For each joint, whether it turns without limit, so that its sensor may wrap round."""
    return ~robot.model.prismatic & np.isinf(robot.limits.lower) & np.isinf(robot.limits.upper)


def envelope_of(law: Controller, precision: Precision, options: SafetyOptions) -> Envelope:
    if unknown := options.keys() - SafetyOptions.__annotations__:
        raise unknown_name("option", min(unknown), SafetyOptions.__annotations__)
    robot, limits = law.robot, _limits(law.robot, options)
    period = _period(law, options.get("period"))
    max_dt = as_positive("max_dt", _given(options.get("max_dt"), _MAX_DT_PERIODS * period))
    if max_dt < period:
        raise InputError(f"max_dt is {max_dt:g} s, so a step of the period, {period:g} s, would be a fault.")

    dof, usual_margin = robot.dof, robot.model.by_kind(*_MARGIN)
    margin = _amounts("position_margin", _given(options.get("position_margin"), usual_margin), dof)
    max_error = _amounts("max_error", _given(options.get("max_error"), np.inf), dof)
    if not max_error.all():
        raise InputError("max_error must be above 0.")
    damping = options.get("fault_damping")
    damping = _amounts(
        "fault_damping", _damping(robot, period) if damping is None else damping, dof, finite=True
    )
    max_angle = _MAX_ANGLE[precision.name]
    return Envelope(
        limits,
        fault_below=np.maximum(limits.lower - margin, -max_angle),
        fault_above=np.minimum(limits.upper + margin, max_angle),
        fault_speed=_OVERSPEED * limits.velocity,
        max_error=max_error,
        period=period,
        max_dt=max_dt,
        damping=damping,
        gravity=_safe_torque_has_gravity(law, period, options.get("holds_gravity")),
    )


def _given(value: ArrayLike | None, default: ArrayLike) -> ArrayLike:
    return default if value is None else value


def _period(law: Controller, given: float | None) -> float:
    """Gains that were chosen for a shorter period can be unstable, and the export does not choose again."""
    own = min((x.value_of("period") for x in all_laws(law) if isinstance(x, Tuned | Wrapper)), default=None)
    period = as_positive("period", _given(given, own or getattr(law, "period", PERIOD)))
    if own and period > own * (1 + 1e-9):
        raise InputError(
            f"The controller is tuned for a period of {own:g} s, and may be unstable at {period:g} s. Make "
            f"it with that period, as in PID(robot, period={period:g}), and simulate it again."
        )
    return period


def _amounts(name: str, value: ArrayLike, dof: int, *, finite: bool = False) -> Array:
    array = per_joint(name, value, dof, finite=finite)
    if (array < 0).any():
        raise InputError(f"{name} must not be negative, but holds {array.min():g}.")
    return array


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

    continuous = {joint.name for joint in robot.description.joints if joint.kind == "continuous"}
    ends = []
    for name, given, own in (
        ("min_position", options.get("min_position"), robot.limits.lower),
        ("max_position", options.get("max_position"), robot.limits.upper),
    ):
        lacking = [j for j in itertools.compress(robot.joint_names, np.isinf(own)) if j not in continuous]
        if lacking and given is None:
            raise InputError(
                f"An exported controller needs a limit on the position of {listed(lacking)}. Give {name}, "
                "or take the limits from a joint_limits.yaml by with_moveit_limits."
            )
        ends.append(per_joint(name, _given(given, own), robot.dof, finite=False))
    if empty := list(itertools.compress(robot.joint_names, ends[0] >= ends[1])):
        raise InputError(f"min_position must be below max_position, but is not for {listed(empty)}.")
    return replace(robot.limits, lower=ends[0], upper=ends[1], velocity=rates.velocity, effort=rates.effort)


def _damping(robot: Robot, period: float) -> Array:
    """In proportion to each joint's least inertia, and weak enough to be stable with two periods of delay."""
    try:
        return modal_inertias(np.linalg.inv(sampled_masses(robot))) * (_BRAKING / period)
    except InputError as error:
        raise InputError(
            f"The damping for a fault cannot be chosen, so give fault_damping. {error}"
        ) from error


def _safe_torque_has_gravity(law: Controller, period: float, holds_gravity: object) -> bool:
    """By default the safe torque has g(q) exactly if the law has: an arm never gets its weight twice."""
    own = not all(is_ours(type(part)) for part in all_laws(law))
    adds = law.adds_gravity or (own and _compensates_gravity(law, period))
    if holds_gravity is None:
        return adds
    if as_flag("holds_gravity", holds_gravity) and adds:
        raise InputError(
            "The arm holds itself up and the controller adds gravity too, so it would get its weight twice. "
            "Give the controller gravity=False, or take g(q) out of its step."
        )
    return not holds_gravity


def _compensates_gravity(law: Controller, period: float) -> bool:
    """Whether a user's law, at rest on its reference, commands more nearly g(q) than 0."""
    rest, poses = np.zeros(law.robot.dof), sampled_poses(law.robot.model, 8)
    states = [law.state_at(q, rest) for q in poses]
    tau = [law.command(law.initial_memory(s), s, Reference(s.q, rest, rest), period)[0] for s in states]
    return bool(np.linalg.norm(tau - law.robot.gravity_torque(poses)) < np.linalg.norm(tau))
