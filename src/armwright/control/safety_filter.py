"""Changes any law's torque as little as keeps the arm within its limits and clear of a scene."""

from __future__ import annotations

import functools
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from armwright.collision.barriers import Stopping, nearest_safe
from armwright.collision.clearance import Clearance
from armwright.collision.cover import cover_findings, cover_of
from armwright.collision.gaps import Cover
from armwright.control.controller import Controller, Gains, Memory, Resolved, State, gain
from armwright.control.default_gains import sampled_masses, stable_frequency
from armwright.control.limiter import usable_acceleration
from armwright.control.momentum_observer import Momentum
from armwright.control.setpoint import Setpoint
from armwright.control.wrapper import Wrapper
from armwright.errors import InputError
from armwright.findings import warn_of
from armwright.mechanics.braking import allowed_speeds, excursion, narrowed_range, widened
from armwright.mechanics.dynamics import bias_torque, gravity_torque, inverse_mass_matrix
from armwright.mechanics.friction import static_friction
from armwright.mechanics.mass import mass_matrix
from armwright.numerics.qp import SOLVED, Solution
from armwright.robot.robot import Robot
from armwright.trace import (
    Scalar,
    any_of,
    clip,
    equal,
    less,
    logical_and,
    logical_not,
    logical_or,
    maximum,
    minimum,
    sqrt,
    when,
    where,
)
from armwright.trajectory import Reference
from armwright.values import Array

_RATE = 4 / 3  # of the barriers, in bandwidths
_CUTOFF = 5.0  # of the observer, in rates
_BRAKING = 0.5  # of the usable acceleration; the rest is for the errors of the model, and for curved paths
_MARGIN = 0.02, 0.002  # rad and m
_CREEP = 0.02, 0.004  # rad/s and m/s
_RATE_SHARE = 0.9  # of the limit on the rate of torque
_TOP_SPEED = 0.97  # of the velocity limit
_CATCHING_UP = 0.1  # of the rate: how quickly an error that the filter caused stops being excused
_LEARNT = ("integral", "links", "drives")  # what a law learns from its error, by name in its memory


@dataclass(frozen=True, eq=False)
class SafetyFilter(Wrapper):
    """Runs a law, and changes its torque by the least, in the norm of M⁻¹, that lets the arm stop in time.

    That keeps it within its limits of position, velocity and torque, and clear of all that `clearance`
    checks. A momentum observer allows for what the model lacks. The change is the signal "correction".
    While there is one, the law's integrals and estimates are held.
    """

    _: KW_ONLY
    clearance: Clearance | None = None
    margin: Gains = gain()  # rad or m, kept from each end of a joint's range
    braking: Gains = gain(positive=True)  # rad/s² or m/s²
    rate: Gains = gain(1, positive=True)  # 1/s, at which the arm closes in on a limit
    cutoff: Gains = gain()  # rad/s, of the observer

    if TYPE_CHECKING:  # `robot` may be given as a law, which a field's type cannot say

        def __init__(
            self,
            robot: Robot | Controller,
            law: Controller | None = None,
            *,
            bandwidth: float | None = None,
            period: float | None = None,
            gravity: bool | None = None,
            friction: bool = True,
            clearance: Clearance | None = None,
            margin: Gains = None,
            braking: Gains = None,
            rate: Gains = None,
            cutoff: Gains = None,
        ) -> None: ...

    def initial_memory(self, state: State) -> Memory:
        names = "tau", "correction", "excused", "sides", "rows", "qd", "qdd"
        own = {name: np.zeros(self.robot.dof) for name in names} | {"q": state.q, "constraints": 0.0}
        own["beyond"] = excursion(self._range()[0], state.q)
        return {"law": self.inner.initial_memory(state), **own, **Momentum.first_memory(self.robot.dof)}

    def signals(self, memory: Memory) -> dict[str, Array]:
        return super().signals(memory) | {name: memory[name] for name in ("correction", "constraints")}

    def shaped_reference(self, memory: Memory) -> Reference | None:
        """The law's, less the error that the filter caused. So a guard does not take that for a fault."""
        return Reference(memory["q"], memory["qd"], memory["qdd"])

    def step(self, memory: Memory, state: State, ref: Setpoint, dt: Scalar) -> tuple[Array, Memory]:
        model, q, qd, (rate,) = self.robot.model, state.q, state.qd, self.value_of("rate")
        asked, inner = self.inner.command(memory["law"], state, ref, dt)
        gravity, cutoff, effort = self.value_of("gravity"), self.value_of("cutoff"), model.limits.effort
        sticking = static_friction(model.drives, qd) if self.friction else np.zeros(model.dof)
        momentum = Momentum.observed(
            model, memory, state, cutoff, gravity=gravity, friction=self.friction, sticking=sticking
        )

        # What is sent is M qdd + bias, and the motors add `held` to it. Over a step, damping acts at the
        # velocity that is reached, as more inertia would. In a light wrist, that is most of M.
        held = np.zeros(model.dof) if gravity else gravity_torque(model, q)
        bias = bias_torque(model, q, qd) - held + momentum.friction - momentum.external_torque
        rotors = model.drives.rotor_inertia + dt * model.drives.damping * self.friction
        stepped = replace(model, drives=replace(model.drives, rotor_inertia=rotors))
        mass, inverse = mass_matrix(stepped, q), inverse_mass_matrix(stepped, q)
        stopping = Stopping(self.value_of("braking"), 1.0 / rate, rate, np.full(model.dof, np.inf))
        followed = self.inner.shaped_reference(inner) or ref
        beyond = excursion(self._range()[0], followed.q, memory["beyond"])
        torques, joint_rows = np.array([-effort - held, effort - held]), self._joint_rows(q, qd, rate, beyond)

        def nearest(tau: Array, within: Array, cover: Cover | None, *guess: Array) -> tuple[Solution, Scalar]:
            own = np.column_stack([mass, *(within - bias)]) * (1.0 / sqrt((mass * mass).sum(axis=1)))[:, None]
            rows, wanted = np.vstack([own, joint_rows]), tau - bias - clip(tau - bias, -sticking, sticking)
            return nearest_safe(model, cover, q, qd, stopping, inverse, inverse @ wanted, rows, guess)

        def torque(qdd: Array) -> Array:
            """A joint at rest is broken free, unless it is only to creep."""
            return mass @ qdd + bias + sticking * clip(qdd / (rate * model.by_kind(*_CREEP)), -1.0, 1.0)

        def in_time(tau: Array) -> Array:
            """For a torque that cannot be reached in this step, the nearest that keeps the joints' limits."""
            step = np.array([[-dt], [dt]]) * self.resolved.constants["effort_rate"]
            found, _ = nearest(tau, clip(torques, *(memory["tau"] + step)), None)
            return self._eased(where(equal(found.status, SOLVED), torque(found.x), tau), memory, dt)[0]

        eased, is_eased = self._eased(asked, memory, dt)
        cover = self.resolved.constants["cover"]
        found, count = nearest(eased, torques, cover, memory["sides"], memory["rows"])
        # With no solution, it brakes in a straight line, at twice the usual deceleration.
        solved = equal(found.status, SOLVED)
        qdd = where(solved, found.x, qd * (-1.0 / stopping.lookahead(qd)))
        acts = logical_or(logical_not(solved), any_of(abs(found.sides)))
        tau = where(acts, clip(torque(qdd), *torques), eased)
        tau = when(self._eased(tau, memory, dt)[1], in_time, tau, hoist=False)

        error, kept = followed.q - q, 1.0 - minimum(_CATCHING_UP * rate * dt, 1.0)
        shrunk = kept * abs(memory["excused"])
        excused = where(logical_or(acts, is_eased), error, clip(error, -shrunk, shrunk))
        return tau, {
            "law": _held(memory["law"], inner, acts),
            "tau": tau,
            "correction": tau - asked,
            "excused": excused,
            "sides": where(solved, found.sides, 0.0),
            "rows": found.rows,
            "qd": where(acts, qd, followed.qd),
            "qdd": where(acts, 0.0, followed.qdd),
            "q": followed.q - excused,
            "constraints": count,
            "beyond": beyond,
            **momentum.memory(model, tau, dt),
        }

    def tree_flatten(self) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Compiled code knows the clearance by its cover alone, so another scene compiles nothing."""
        return Controller.tree_flatten(self._with({"clearance": None}))

    def _eased(self, asked: Array, memory: Memory, dt: Scalar) -> tuple[Array, Scalar]:
        """The torque as far as the driver's rate limit lets it get, and whether that is short of `asked`."""
        if (most := self.resolved.constants["effort_rate"]) is None:
            return asked, any_of([])
        change = asked - memory["tau"]
        excess = functools.reduce(maximum, abs(change) * (1.0 / (most * dt)))
        is_short = logical_and(less(1.000001, excess), less(0.0, memory["last_dt"]))
        return where(is_short, memory["tau"] + change * (1.0 / excess), asked), is_short

    def _range(self) -> tuple[Array, Array]:
        return narrowed_range(self.robot.limits.lower, self.robot.limits.upper, self.value_of("margin"))

    def _joint_rows(self, q: Array, qd: Array, rate: Scalar, beyond: Array) -> Array:
        """qd goes at `rate` towards the speeds that are allowed where it will be by then."""
        ends, bounded = self._range()
        ends = widened(ends, bounded, beyond)
        ahead, top = q + qd * (1.0 / rate), _TOP_SPEED * self.robot.limits.velocity
        speeds = allowed_speeds(ends, bounded, top, ahead, self.value_of("braking"), rate)
        limited = np.isfinite(top) | bounded
        bounds = where(limited, rate * (where(limited, np.array(speeds), 0.0) - qd), [[-np.inf], [np.inf]])
        if self.resolved.constants["effort_rate"] is not None:  # more would take too long to undo
            bounds = clip(bounds, -2.0 * self.value_of("braking"), 2.0 * self.value_of("braking"))
        return np.column_stack([np.eye(len(q)), *bounds])

    def _resolve(self, given: dict[str, Array]) -> Resolved:
        defaults = super()._resolve(given).defaults
        sampled_masses(self.robot)  # refuses a model with no inertia
        if not self.robot.limits.effort.all():
            raise InputError("SafetyFilter needs a motor on each joint, as it cannot brake a passive one.")
        rate, _ = stable_frequency(_RATE * defaults["bandwidth"], _CUTOFF * defaults["period"])
        own = {"margin": self.robot.model.by_kind(*_MARGIN), "rate": rate, "cutoff": _CUTOFF * rate}
        own["braking"] = None if "braking" in given else _BRAKING * usable_acceleration(self.robot)
        constants: dict[str, Any] = {"cover": None, "effort_rate": self.robot.description.driver.effort_rate}
        if constants["effort_rate"] and np.isfinite(effort := self.robot.limits.effort).all():
            # A barrier takes a torque away at `rate` times its size.
            own["rate"] = min(rate, _RATE_SHARE * (constants["effort_rate"] / effort).min())
        if self.clearance is not None:
            constants["cover"] = cover_of(self.robot, self.clearance)
            warn_of(cover_findings(self.clearance))
        return Resolved({**defaults, **own}, constants)


def _held(before: Memory, after: Memory, acts: Scalar) -> Memory:
    if not isinstance(after, dict):
        return after
    return {
        name: where(acts, before[name], x) if name in _LEARNT else _held(before[name], x, acts)
        for name, x in after.items()
    }
