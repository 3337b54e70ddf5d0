"""The bounds that a guard enforces: as given, or from the arm, the law and the setup."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, fields, replace
from typing import Any, TypedDict, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from armwright.control.computed_torque import ComputedTorque
from armwright.control.controller import Controller, inner_laws
from armwright.control.default_gains import (
    BANDWIDTH,
    PERIOD,
    Tuned,
    modal_inertias,
    sampled_masses,
    stable_frequency,
    tuning_period,
)
from armwright.control.friction import drive_inertias
from armwright.control.wrapper import Wrapper
from armwright.errors import InputError, listed, unknown_name
from armwright.model.model import Limits, sampled_poses
from armwright.robot.robot import Robot
from armwright.settings import Hardware
from armwright.trace.purity import is_ours
from armwright.trajectory import Reference
from armwright.trajectory.limits import LimitOptions, MotionLimits
from armwright.values import Array, as_flag, as_positive, as_whole, per_joint

Stated = TypeVar("Stated")

WINDOW = 0.01  # s, from one check of the model to the next
FILTER_TIME = 0.02  # s, of the low-pass on the residual

# Pairs are in rad and in m.
_MARGIN = 0.05, 0.005  # an arm that rests on its stop can read a little past it
_ERROR, _CONTACT_ERROR, _MOST_SAG = (0.2, 0.05), (1.0, 0.3), (1.5, 0.2)
_JUMP = 0.05, 0.01
_MISMATCH = 0.01, 0.002
_RETREAT = 0.015, 0.004
_SETTLED, _CREEP = (0.03, 0.0075), (0.01, 0.0025)  # a second
_SWING = 1.2, 0.3  # a second
_OVERSPEED = 1.25  # a motion that is planned at the velocity limit overshoots it a little
_MAX_DT_PERIODS = 50.0
_MAX_MISSED = 3
_MAX_LAG = 0.08  # s
_MAX_POSITION = 1e9  # rad: up to it, a double resolves 1e-4 rad with room to spare
_MODEL_ERROR = 0.2
_ERROR_SPREAD = 1.25  # links that are each off by a share can add up to more of a torque
# Shares of the effort limit: for friction that the model lacks; beside friction that it has; for contact.
_UNKNOWN_FRICTION, _KNOWN_FRICTION, _CONTACT = 0.06, 0.03, 0.5
# A model with no rotor has not been identified, and may lack a whole gearbox:
_ROTOR_TIME = 0.1  # s, that the effort limit would take to bring the rotor to full speed
_GEAR_FRICTION = 0.25  # of the effort limit; logs of a Stäubli TX40 and a TIAGo need 0.22 and 0.18
_NUDGE = 0.2  # of a jump: beyond the band in which friction compensation is a spring
_SIGMAS = 6.0
_STOP_TIME, _RAMP_TIME = 0.2, 0.03  # s: from full speed, and to full deceleration, where no limit says
_BRAKING_SHARE, _LEAST_SPARE = 0.7, 0.1  # of the effort that gravity leaves, and the least that it does
_HOLD_FREQUENCY = 5.0, 30.0  # rad/s: the least and the most
_DAMPING_SHARE = 0.7  # of a law's own damping on each joint, which leaves room for the safe state's
_PASSIVE_RATE = 4.0  # times that frequency: at which the lightest mode is damped without the mass matrix


class SafetyOptions(TypedDict, total=False):
    """Each array is one number, or one a joint. See docs/safety.md."""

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
    setup: Hardware | None
    max_effort_rate: ArrayLike | None
    max_acceleration: ArrayLike | None
    max_jerk: ArrayLike | None
    max_residual: ArrayLike | None
    max_mismatch: ArrayLike | None
    max_jump: ArrayLike | None
    max_missed: int | None
    model_error: float | None


@dataclass(frozen=True, eq=False)
class Envelope:
    """Arrays are by joint, in SI units. An infinite bound never trips."""

    limits: Limits
    period: float
    max_dt: float
    holds_gravity: bool  # whether the arm adds g(q) by itself
    gravity_stated: bool  # whether that was said, and is no mere default
    effort_rate: Array | None
    hardware: dict[str, Any]  # the setup's timing and sensors, which the bounds allow for

    margin: Array
    fault_below: Array
    fault_above: Array
    fault_speed: Array
    max_position: float  # beyond it, a number is no reading
    max_lag: float  # s, that the rate limit may need to reach the law's torque
    max_missed: int
    max_reading_jump: Array
    shapes_reference: bool  # whether the law makes its own from any that it is given
    max_error: Array
    max_jump: Array
    max_mismatch: Array
    # The residual trips at max_residual + by_inertia (|qdd_ref| + qd²) + by_speed |qd| + model_error |tau|.
    max_residual: Array
    residual_by_inertia: Array
    residual_by_speed: Array
    model_error: float
    unknown_rotors: Array  # the most inertia that the model may lack
    unknown_drag: Array  # and friction, beyond that in max_residual, while the joint moves
    contact: Array | None  # the part of max_residual that a compliant law gets

    settled_speed: Array
    creep_speed: Array
    deceleration: Array
    jerk: Array
    braking_effort: Array
    retreat: Array  # from an obstacle
    swing: Array  # the speed error at which the integral is halved
    hold_rate: float  # 1/s: the safe state's kd
    joint_damping: Array  # N m s/rad, on top of that: it holds a joint that is heavier than its model
    damping: Array  # N m s/rad, for when the mass matrix cannot be relied on
    drive_inertia: Array | None  # for its friction compensation; None if the mass matrix is singular

    def within(self, max_position: float) -> Envelope:
        """With no position allowed beyond this, as a float resolves large angles poorly."""
        below, above = np.maximum(self.fault_below, -max_position), np.minimum(self.fault_above, max_position)
        return replace(self, fault_below=below, fault_above=above)

    def without_trips(self) -> Envelope:
        """Only the limits on the torque are left, and the checks for what is not finite."""
        far = np.full(len(self.margin), 1e6)
        names = "fault_above", "fault_speed", "max_error", "max_jump", "max_mismatch", "max_residual"
        bounds: dict[str, Any] = dict.fromkeys(names, far)
        return replace(self, fault_below=-far, max_lag=np.inf, **bounds)


def all_laws(law: Controller) -> list[Controller]:
    """The law, and then the laws inside it."""
    return [law, *(part for inner in inner_laws(law).values() for part in all_laws(inner))]


def envelope_of(law: Controller, options: SafetyOptions) -> Envelope:
    if unknown := options.keys() - SafetyOptions.__annotations__:
        raise unknown_name("option", min(unknown), SafetyOptions.__annotations__)
    if not isinstance(setup := options.get("setup"), Hardware | None):
        raise InputError(f"setup must be an armwright.Setup, not {type(setup).__name__}.")
    require_no_servo(setup)
    robot, limits, by_kind = law.robot, _limits(law.robot, options), law.robot.model.by_kind
    simulated = setup.control_period if setup else None  # the law need not have been tuned for it
    _agreed("period", options.get("period"), simulated)
    period = simulated or _period(law, options.get("period"))
    stated = _agreed("holds_gravity", options.get("holds_gravity"), setup.holds_gravity if setup else None)
    setup = setup or Hardware()
    max_dt = as_positive("max_dt", _given(options.get("max_dt"), _MAX_DT_PERIODS * period))
    if max_dt < period:
        raise InputError(f"max_dt is {max_dt:g} s, so a step of the period, {period:g} s, would be a fault.")
    model_error = as_positive("model_error", _given(options.get("model_error"), _MODEL_ERROR))
    if model_error >= 1:
        raise InputError(f"model_error is a share below 1, such as 0.2, not {model_error:g}.")

    def bound(name: str, default: ArrayLike) -> Array:
        value = _amounts(name, _given(options.get(name), default), robot.dof)  # type: ignore[arg-type]
        if not value.all():
            raise InputError(f"{name} must be above 0.")
        return value

    masses, drive_inertia = _inertias(robot, needed=options.get("fault_damping") is None)
    weight, drives = np.abs(robot.gravity_torque(sampled_poses(robot.model))).max(axis=0), robot.model.drives
    inertia, frequency = np.abs(masses).max(axis=0), _frequency(law, tuning_period(period, setup.delay))
    damping = (
        0.0 if drive_inertia is None else modal_inertias(np.linalg.inv(masses)) * (_PASSIVE_RATE * frequency)
    )
    position_noise, velocity_noise = _noise(setup, period, robot.dof)

    # What the residual may be at rest with nothing wrong. Dry friction there is anything up to its level.
    dry = np.abs(drives.coupling.T) @ (drives.friction + drives.stiction + drives.load_friction * weight)
    unknown_friction = limits.effort * np.where(dry > 0, _KNOWN_FRICTION, _UNKNOWN_FRICTION)
    explained = _ERROR_SPREAD * model_error * weight + (1 + 2 * model_error) * dry
    unidentified = np.where(drives.rotor_inertia > 0, 0.0, limits.effort)
    noise = inertia @ velocity_noise / FILTER_TIME
    deceleration = np.where(
        np.isfinite(limits.acceleration), limits.acceleration, limits.velocity / _STOP_TIME
    )
    # The error at which the law bears that much torque, if its spring is shaped by M; and if it is not, and
    # must also make up for a lack of feed-forward.
    sag = np.linalg.norm(np.linalg.pinv(masses) * explained, axis=2).mean(axis=0) / frequency**2
    stiffness, joint_damping = _joint_gains(law, period)
    sag = np.maximum(sag, (explained + inertia @ deceleration) / stiffness)

    compliant, contact = any(part.compliant for part in all_laws(law)), _CONTACT * limits.effort
    middle = law.state_at(np.clip(0.0, limits.lower, limits.upper), np.zeros(robot.dof))
    shapes_reference = law.shaped_reference(law.initial_memory(middle)) is not None
    max_error = by_kind(*(_CONTACT_ERROR if compliant else _ERROR)) + np.minimum(sag, by_kind(*_MOST_SAG))
    margin = _amounts("position_margin", _given(options.get("position_margin"), by_kind(*_MARGIN)), robot.dof)
    effort_rate = bound("max_effort_rate", robot.description.driver.effort_rate or np.inf)
    return Envelope(
        limits,
        period,
        max_dt,
        holds_gravity=_arm_holds_gravity(law, period, stated),
        gravity_stated=bool(stated) or options.get("holds_gravity") is not None,
        effort_rate=np.minimum(effort_rate, 4 * limits.effort / period)
        if min(effort_rate) < np.inf
        else None,
        hardware={each.name: getattr(setup, each.name) for each in fields(Hardware)},
        margin=np.minimum(margin, _MAX_POSITION),
        fault_below=limits.lower - margin,
        fault_above=limits.upper + margin,
        fault_speed=_OVERSPEED * limits.velocity,
        max_position=_MAX_POSITION,
        max_lag=_MAX_LAG,
        max_missed=as_whole("max_missed", _given(options.get("max_missed"), _MAX_MISSED), 0, 1000),
        max_reading_jump=by_kind(*_JUMP) + 2 * position_noise,
        shapes_reference=shapes_reference,
        max_error=bound("max_error", max_error),
        max_jump=bound("max_jump", np.inf if shapes_reference else by_kind(*_JUMP) + position_noise),
        max_mismatch=bound("max_mismatch", by_kind(*_MISMATCH) + position_noise + WINDOW * velocity_noise),
        max_residual=bound("max_residual", explained + unknown_friction + noise + compliant * contact),
        residual_by_inertia=model_error * inertia,
        residual_by_speed=2 * model_error * drives.damping + unknown_friction / limits.velocity,
        model_error=model_error,
        unknown_rotors=_ROTOR_TIME * unidentified / limits.velocity,
        unknown_drag=_GEAR_FRICTION * unidentified,
        contact=contact if compliant else None,
        settled_speed=by_kind(*_SETTLED) + velocity_noise,
        creep_speed=by_kind(*_CREEP) + velocity_noise,
        deceleration=deceleration,
        jerk=np.where(np.isfinite(limits.jerk), limits.jerk, deceleration / _RAMP_TIME),
        braking_effort=_BRAKING_SHARE * np.maximum(limits.effort - weight, _LEAST_SPARE * limits.effort),
        retreat=by_kind(*_RETREAT),
        swing=by_kind(*_SWING),
        hold_rate=2 * frequency,
        damping=_amounts(
            "fault_damping", _given(options.get("fault_damping"), damping), robot.dof, finite=True
        ),
        joint_damping=_DAMPING_SHARE * joint_damping,
        drive_inertia=drive_inertia,
    ).within(_MAX_POSITION)


def require_no_servo(setup: Hardware | None) -> None:
    if getattr(setup, "servo", None):
        raise InputError(
            "The setup has a servo, which would go on following its target after a fault. "
            "A guarded controller must be all that drives the arm."
        )


def _given(value: ArrayLike | None, default: ArrayLike) -> ArrayLike:
    return default if value is None else value


def _agreed(name: str, option: Stated, of_setup: Stated) -> Stated:
    if option is not None and of_setup is not None and option != of_setup:
        raise InputError(f"{name} is {option!r}, but the setup says {of_setup!r}. Leave {name} out.")
    return of_setup if option is None else option


def _period(law: Controller, given: float | None) -> float:
    """Gains that were chosen for a shorter period can be unstable, and the guard does not choose again."""
    own = min((x.value_of("period") for x in all_laws(law) if isinstance(x, Tuned | Wrapper)), default=None)
    if given is None:
        usual = own or getattr(law, "period", PERIOD)
        return as_positive("period", max(usual, law.robot.description.driver.period or 0.0))
    period = as_positive("period", given)
    if own and period > own * (1 + 1e-9):
        raise InputError(
            f"The controller is tuned for a period of {own:g} s, and may be unstable at {period:g} s. Make "
            f"it with that period, as in PID(robot, period={period:g}), and simulate it again."
        )
    return period


def _frequency(law: Controller, lag: float) -> float:
    """Of the safe state: the law's own, so that it bears the delay that the law does."""
    core = all_laws(law)[-1]
    own = core.bandwidth if isinstance(core, Tuned) else BANDWIDTH
    if isinstance(core, ComputedTorque):
        own = float(core.gains["kd"].max()) / 2
    lag = max(lag, core.period) if isinstance(core, Tuned) else lag
    return stable_frequency(float(np.clip(own, *_HOLD_FREQUENCY)), lag)[0]


def _joint_gains(law: Controller, period: float) -> tuple[Array, Array]:
    """Each joint's stiffness, and its damping if the law damps each joint on its own, or else 0.

    They are found by differences, at rest in one pose.
    """
    while isinstance(law, Wrapper):
        law = law.inner
    q, rest = sampled_poses(law.robot.model)[0], np.zeros(law.robot.dof)
    memory, steps = law.initial_memory(law.state_at(q, rest)), _NUDGE * law.robot.model.by_kind(*_JUMP)

    def torque(error: Array, qd: Array) -> Array:
        return law.command(memory, law.state_at(q, qd), Reference(q + error, rest, rest), period)[0]

    with np.errstate(all="ignore"):
        still = torque(rest, rest)
        stiffness = np.array([(torque(x, rest) - still) @ x for x in np.diag(steps)]) / steps**2
        # A diagonal damping is the same whichever way the other joints move.
        signs = np.array([np.ones(len(q)), (-1.0) ** np.arange(len(q)), np.sign(np.arange(len(q)) % 3 - 0.5)])
        dampings = np.array([(still - torque(rest, qd)) / qd for qd in 1e-3 * steps * signs])
        diagonal = np.allclose(dampings, dampings[0], rtol=0.01, atol=0.0)
        return np.fmax(stiffness, 1e-9), np.fmax(dampings[0], 0.0) if diagonal else rest


def _noise(setup: Hardware, period: float, dof: int) -> tuple[Array, Array]:
    """The most that a position and a velocity reading are off by."""
    names = "encoder_step", "position_noise", "velocity_noise"
    step, position, velocity = (per_joint(name, getattr(setup, name), dof) for name in names)
    position = _SIGMAS * position + step
    return position, _SIGMAS * velocity + np.where(step > 0, position / period, 0.0)


def _inertias(robot: Robot, *, needed: bool) -> tuple[Array, Array | None]:
    """Samples of M, and the drives' inertias. A joint with none is held only by `fault_damping`."""
    try:
        return sampled_masses(robot), drive_inertias(robot)
    except InputError as error:
        if needed:
            raise InputError(
                f"The gains for a fault cannot be chosen, so give fault_damping. {error}"
            ) from error
        return robot.mass_matrix(sampled_poses(robot.model)), None


def _amounts(name: str, value: ArrayLike, dof: int, *, finite: bool = False) -> Array:
    array = per_joint(name, value, dof, finite=finite)
    if (array < 0).any():
        raise InputError(f"{name} must not be negative, but holds {array.min():g}.")
    return array


def _limits(robot: Robot, options: SafetyOptions) -> Limits:
    """The robot's, with those that were given. Only a continuous joint may lack one, and only a position."""
    names = "effort", "velocity", "acceleration", "jerk"
    stated = cast(LimitOptions, {f"max_{name}": options.get(f"max_{name}") for name in names})
    rates = MotionLimits.of(robot, robot.dof, stated)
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
    return replace(
        robot.limits, lower=ends[0], upper=ends[1], **{name: getattr(rates, name) for name in names}
    )


def _arm_holds_gravity(law: Controller, period: float, stated: object) -> bool:
    """Unless it is stated, the law says: one that adds no g(q) is for an arm that does."""
    own = not all(is_ours(type(part)) for part in all_laws(law))
    adds = law.adds_gravity or (own and _compensates_gravity(law, period))
    if stated is None:
        return not adds
    if as_flag("holds_gravity", stated) and adds:
        raise InputError(
            "The arm holds itself up and the controller adds gravity too, so it would get its weight twice. "
            "Give the controller gravity=False, or take g(q) out of its step."
        )
    return bool(stated)


def _compensates_gravity(law: Controller, period: float) -> bool:
    """Whether a user's law, at rest on its reference, commands more nearly g(q) than 0."""
    rest, poses = np.zeros(law.robot.dof), sampled_poses(law.robot.model, 8)
    states = [law.state_at(q, rest) for q in poses]
    tau = [law.command(law.initial_memory(s), s, Reference(s.q, rest, rest), period)[0] for s in states]
    return bool(np.linalg.norm(tau - law.robot.gravity_torque(poses)) < np.linalg.norm(tau))
