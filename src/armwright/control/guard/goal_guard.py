"""Shaped goals with the checks and the safe state that an export puts round them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Unpack

import numpy as np

from armwright.control.admittance import Admittance
from armwright.control.controller import Controller, Memory, State
from armwright.control.guard.envelope import SafetyOptions
from armwright.control.guard.guard import require_traced
from armwright.control.guard.memory import Status, beyond
from armwright.control.setpoint import Setpoint
from armwright.control.shaped_goals import ShapedGoals
from armwright.errors import InputError
from armwright.robot.robot import Robot
from armwright.trace import (
    Scalar,
    any_of,
    clip,
    equal,
    less,
    less_equal,
    logical_and,
    logical_not,
    maximum,
    minimum,
    where,
)
from armwright.trace.trees import as_vector, from_vector
from armwright.trajectory import Reference
from armwright.values import Array, as_positive, as_whole, per_joint, set_fields

_DEFAULTS = {"max_error": (0.3, 0.02), "max_jump": (0.1, 0.01), "position_margin": (0.05, 0.005)}  # rad, m
_LIMITS = {"min_position": "lower", "max_position": "upper", "max_velocity": "velocity"}
_OPTIONS = (*_DEFAULTS, *_LIMITS, "max_dt", "max_missed", "period", "setup", "holds_gravity")
_FASTEST = 10.0, 2.0  # rad/s and m/s, where no limit is known
_FURTHEST = 1e3  # rad or m; a reading or a reference beyond it is not one
_LATE = 5.0  # periods


class GoalMemory(NamedTuple):
    """Always finite, after a first reading that is. Each field is a member of the C state."""

    goal: Array  # as last sent
    q: Array  # the last good reading
    q_ref: Array  # the reference, within the limits of position and velocity
    status: Scalar
    joint: Scalar  # that caused it, or -1
    missed: Scalar  # bad readings in a row
    unseen: Scalar  # s since the last good one
    admittance: Array  # its memory, if the law is one


@dataclass(frozen=True, eq=False, init=False)
class GoalGuard(Controller):
    """Sends shaped goals while all is well, and else holds the arm where it is: what `export_c` writes.

    Every fault latches. A gripper's joints may lag without limit, and keep their goals, so that nothing is
    dropped. Its signals are "status" (a `Status`) and "fault_joint".
    """

    law: ShapedGoals
    admittance: Admittance | None  # which shifts the reference first
    max_error: Array
    max_jump: Array
    position_margin: Array
    max_velocity: Array
    max_dt: float
    max_missed: float

    def __init__(self, law: ShapedGoals | Admittance, **safety: Unpack[SafetyOptions]) -> None:
        admittance, sender = (law, law.inner) if isinstance(law, Admittance) else (None, law)
        if not isinstance(sender, ShapedGoals):
            raise InputError(
                f"A GoalGuard takes ShapedGoals, or an Admittance that sends goals, not "
                f"{type(sender).__name__}. For torques, use Guard."
            )
        require_traced(law, goals=True)
        given: dict[str, Any] = {name: value for name, value in safety.items() if value is not None}
        if unused := [name for name in given if name not in _OPTIONS]:
            raise InputError(f"{unused[0]} does not apply to shaped goals, as the servos make the torques.")
        law = _as_used(sender, given)
        admittance = admittance and admittance.with_robots(lambda _: law.robot)
        robot, bounds = law.robot, dict[str, Any]()
        for name, default in _DEFAULTS.items():
            usual = np.where(_jaws(robot) & (name == "max_error"), np.inf, robot.model.by_kind(*default))
            bounds[name] = per_joint(name, given.get(name, usual), robot.dof, finite=False)
            if (bounds[name] < 0).any() or not (name == "position_margin" or bounds[name].all()):
                raise InputError(f"{name} must be above 0.")
        known = np.isfinite(robot.limits.velocity)
        bounds["max_velocity"] = np.where(known, robot.limits.velocity, robot.model.by_kind(*_FASTEST))
        bounds["max_dt"] = as_positive("max_dt", given.get("max_dt", max(_LATE * law.period, 0.05)))
        bounds["max_missed"] = float(as_whole("max_missed", given.get("max_missed", 3), 0, 1000))
        if bounds["max_dt"] < law.period:
            raise InputError(f"max_dt is below the period, {law.period:g} s.")
        set_fields(self, {"robot": robot, "law": law, "admittance": admittance, **bounds})
        self.__post_init__()

    @property
    def sends_goals(self) -> bool:
        return True

    @property
    def adds_gravity(self) -> bool:
        return self.law.adds_gravity

    @property
    def sensed_frame(self) -> str | None:
        return self.admittance.sensed_frame if self.admittance else None

    @property
    def exerts_wrench(self) -> bool:
        return self.admittance is not None

    def initial_memory(self, state: State) -> Memory:
        """With no good reading there is no safe goal: the status is then NOT_INITIALISED, for good."""
        bad = logical_not(less(abs(state.q), _FURTHEST))
        q, status = where(bad, 0.0, state.q), where(any_of(bad), float(Status.NOT_INITIALISED), 0.0)
        yielded = as_vector(self.admittance and self.admittance.at_rest)
        return GoalMemory(self.law.holding(q), q, q, status, -1.0, 0.0, 0.0, yielded)

    def signals(self, memory: Memory) -> dict[str, Array]:
        return {"status": memory.status, "fault_joint": memory.joint}

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        return self.respond(memory, state, ref, dt, 0.0)

    def respond(
        self, memory: GoalMemory, state: State, ref: Reference, dt: Scalar, request: Scalar
    ) -> tuple[Array, GoalMemory]:
        """`step`, while the caller raises a status such as `Status.STOPPED`; 0 for none."""
        with np.errstate(all="ignore"):
            after = self._next(memory, state, self.setpoint(ref), dt, request)
        return after.goal, after

    def _next(self, m: GoalMemory, state: State, ref: Setpoint, dt: Scalar, request: Scalar) -> GoalMemory:
        q, limits, top, margin = state.q, self.robot.limits, self.max_velocity, self.position_margin
        timely = logical_and(less(0.0, dt), less_equal(dt, self.max_dt))
        unseen = m.unseen + where(less(0.0, dt), minimum(dt, _FURTHEST), self.law.period)
        reach = minimum(self.max_jump + 2.0 * top * unseen, _FURTHEST)
        misread = logical_not(less_equal(abs(q - m.q), reach))
        blind = any_of(misread)
        q, missed = where(misread, m.q, q), where(blind, m.missed + 1.0, 0.0)

        sizes = abs(ref.q) + (abs(ref.qd) + abs(ref.qdd)) * 1e-6
        # An arm that starts past a limit may stay there, or come back.
        lower, upper = minimum(limits.lower, m.q_ref), maximum(limits.upper, m.q_ref)
        wanted = clip(ref.q, lower, upper)
        q_ref = m.q_ref + clip(wanted - m.q_ref, -top * dt, top * dt)
        qd_ref = clip(ref.qd, -top, top)
        aim, yielded, wrench = Setpoint(q_ref, qd_ref, ref.qdd, wrench=ref.wrench), m.admittance, np.zeros(0)
        if self.admittance is not None:
            wrench = np.full(6, np.nan) if state.wrench is None else state.wrench
            aim, own = self.admittance.shifted(from_vector(self.admittance.at_rest, yielded), state, aim, dt)
            yielded = as_vector(own)
        shaped, shift = self.law.goal(aim), self.law.value_of("max_shift")
        shaped = clip(shaped, aim.q - shift, aim.q + shift)
        faults = [  # the first that holds counts
            (request, [less(0.0, request)]),
            (Status.BAD_DT, [logical_not(timely)]),
            (Status.BAD_STATE, [beyond(np.sum(abs(wrench)), np.inf)]),
            (Status.BAD_REFERENCE, [beyond(np.sum(abs(ref.wrench)), np.inf)]),
            (Status.BAD_STATE, logical_and(misread, less(self.max_missed, missed))),
            (Status.BAD_REFERENCE, logical_not(less(sizes, _FURTHEST))),
            (Status.POSITION_LIMIT, less(margin, abs(ref.q - wanted))),
            (Status.REFERENCE_JUMP, less(self.max_jump, abs(wanted - q_ref))),
            (Status.TRACKING_LIMIT, logical_and(logical_not(misread), less(self.max_error, abs(aim.q - q)))),
            (Status.BAD_RESULT, logical_not(less(abs(shaped), 2.0 * _FURTHEST))),
        ]
        status, joint = m.status, m.joint
        for k, (fault, holds) in enumerate(faults):
            for j, hit in enumerate(holds):
                new = logical_and(equal(status, 0.0), hit)
                status, joint = where(new, 1.0 * fault, status), where(new, j if k > 3 else -1.0, joint)

        # A joint that cannot be read is most likely at its reference.
        held = where(_jaws(self.robot), m.goal, self.law.holding(where(misread, self._last_aim(m), q)))
        goal = where(equal(status, 0.0), shaped, where(equal(m.status, 0.0), held, m.goal))
        q_ref = where(equal(status, 0.0), q_ref, m.q_ref)
        unseen, yielded = (
            where(blind, minimum(unseen, _FURTHEST), 0.0),
            where(equal(status, 0.0), yielded, m.admittance),
        )
        return GoalMemory(goal, q, q_ref, status, joint, missed, unseen, yielded)

    def _last_aim(self, m: GoalMemory) -> Array:
        return m.q_ref + (
            from_vector(self.admittance.at_rest, m.admittance)["shift"] if self.admittance else 0.0
        )


def _as_used(law: ShapedGoals, given: dict[str, Any]) -> ShapedGoals:
    """With the timing and the limits that the options state."""
    if setup := given.get("setup"):
        period = setup.control_period or law.period
        law = replace(law, period=period, delay=setup.delay, gravity=not setup.holds_gravity)
    law = replace(law, period=given.get("period", law.period))
    law = replace(law, gravity=not given["holds_gravity"]) if "holds_gravity" in given else law
    limits, dof, tighter = law.robot.limits, law.robot.dof, {}
    for option, name in _LIMITS.items():
        if option in given:
            bound = np.maximum if name == "lower" else np.minimum
            tighter[name] = bound(per_joint(option, given[option], dof, finite=False), getattr(limits, name))
    return law.with_limits(**tighter) if tighter else law


def _jaws(robot: Robot) -> Array:
    """The joints that lead to no tip."""
    model = robot.model
    carrying = {model.bodies[i].coordinate for tip in model.tips for i in model.chain(model.frame(tip).body)}
    return np.array([bool(carrying) and j not in carrying for j in range(robot.dof)])
