"""A law with the checks and the safe state that an export puts round it."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Unpack

import numpy as np

from armwright.control.controller import Controller, Memory, State
from armwright.control.guard import reckoning, stopping, trips
from armwright.control.guard.envelope import Envelope, SafetyOptions, envelope_of
from armwright.control.guard.memory import CANCELS, GuardMemory, Inputs, Status, beyond
from armwright.control.guard.payload import with_load
from armwright.control.setpoint import Setpoint, as_reference, as_rows, carried_on, checked_preview
from armwright.errors import InputError
from armwright.mechanics.dynamics import gravity_torque
from armwright.model.model import WORLD, Model
from armwright.robot.robot import Robot
from armwright.trace import (
    Scalar,
    any_of,
    equal,
    is_present,
    less,
    logical_and,
    logical_not,
    logical_or,
    when,
    where,
)
from armwright.trace.trees import as_vector, flatten
from armwright.trajectory import Reference
from armwright.values import Array, set_fields

_LONGEST_PAUSE = 1e6  # s; a longer dt is no time


@dataclass(frozen=True, eq=False, init=False)
class Guard(Controller):
    """Runs a law while all is well, and else brakes the arm and holds it: what `export_c` writes.

    Its signals are the law's, and "status" (a `Status`), "fault_joint", "residual" and "residual_bound".
    """

    law: Controller
    envelope: Envelope

    def __init__(self, law: Controller, **safety: Unpack[SafetyOptions]) -> None:
        envelope = envelope_of(require_traced(law), safety)
        names = "lower", "upper", "velocity", "effort"
        limits = {name: getattr(envelope.limits, name) for name in names}
        if changed := {k: x for k, x in limits.items() if (x != getattr(law.robot.limits, k)).any()}:
            law = law.with_limits(**changed)  # it must know what clamps it, or its integrals would wind up
        set_fields(self, {"robot": law.robot, "law": law, "envelope": envelope})
        self.__post_init__()

    @property
    def sensed_frame(self) -> str | None:
        return self.law.sensed_frame

    @property
    def preview(self) -> Sequence[float] | Array:
        return self.law.preview

    @property
    def exerts_wrench(self) -> bool:
        return self.law.exerts_wrench

    @property
    def adds_gravity(self) -> bool:
        return not self.envelope.holds_gravity

    @property
    def lowered(self) -> tuple[str, ...]:
        return self.law.lowered

    @property
    def loaded_body(self) -> int | None:
        """The one that carries the tip, and so any payload that is set at run time."""
        body = self.robot.model.frame().body if self.robot.tip else WORLD
        return None if body == WORLD else body

    def with_envelope(self, envelope: Envelope) -> Guard:
        """A copy that enforces other bounds, unchecked."""
        return self._with({"envelope": envelope})

    def initial_memory(self, state: State) -> Memory:
        return GuardMemory.blank(
            self.robot.dof,
            law=self.law.initial_memory(state),
            wrench=np.zeros(6 if self.sensed_frame else 0),
            load=np.zeros(0 if self.loaded_body is None else 10),
            holds_gravity=float(self.envelope.holds_gravity),
        )

    def signals(self, memory: Memory) -> dict[str, Array]:
        own = {"status": memory.mode, "fault_joint": memory.joint}
        own |= {"residual": memory.residual, "residual_bound": memory.residual_bound}
        return self.law.signals(memory.law) | own

    def step(self, memory: Memory, state: State, ref: Reference, dt: Scalar) -> tuple[Array, Memory]:
        return self.respond(memory, state, ref, dt, 0.0)

    def respond(
        self, memory: GuardMemory, state: State, ref: Reference, dt: Scalar, request: Scalar
    ) -> tuple[Array, GuardMemory]:
        """`step`, while the caller raises a status such as `Status.STOPPED`; 0 for none."""
        wrench = np.zeros(0) if self.sensed_frame is None or state.wrench is None else state.wrench
        ref = self.setpoint(ref)
        x = Inputs(
            state.q, state.qd, wrench, ref.q, ref.qd, ref.qdd, dt, request, as_rows(ref.ahead), ref.wrench
        )
        with np.errstate(all="ignore"):
            for stage in STAGES:
                memory = stage.apply(self, memory, x)
        return memory.tau, memory


def require_traced(law: object, *, goals: bool = False) -> Controller:
    """One controller, with one set of gains, that can be compiled."""
    if not isinstance(law, Controller):
        raise InputError(f"law must be a controller, such as armwright.PID(robot), not {reprlib.repr(law)}.")
    if law.sends_goals and not goals:
        raise InputError(
            f"{type(law).__name__} sends goal positions, and this takes torques. Its guard is GoalGuard, and "
            "it is exported as C."
        )
    if not law.traced:
        raise InputError(
            f"{type(law).__name__} runs as plain Python (traced = False), so it has no guard and no C form."
        )
    for name, batch in law.gain_batches.items():
        if batch:
            shape = law.gains[name].shape
            raise InputError(f"{name} holds a batch of gains, of shape {shape}. Give one set of them.")
    checked_preview(type(law).__name__, law.preview, law.robot.dof)
    flatten(law)  # refuses a user's law with side effects, which a first run on floats could hide
    return law


def after_reset(m: GuardMemory) -> GuardMemory:
    """The next step starts afresh from its readings."""
    return replace(m, mode=0.0, joint=-1.0, started=0.0, law_started=0.0, was_reset=1.0)


def _loaded(guard: Guard, model: Model, m: GuardMemory) -> Model:
    """With the payload that was set at run time."""
    if (body := guard.loaded_body) is None or not is_present(m.load).any():
        return model
    return with_load(model, body, m.load)


def _as_driven(guard: Guard, m: GuardMemory) -> Model:
    """As the torque that is sent meets it: an arm that holds its own weight has none."""
    model = _loaded(guard, guard.robot.model, m)
    return model.with_potential(1.0 - m.holds_gravity)


def _check_model(guard: Guard, m: GuardMemory, x: Inputs) -> GuardMemory:
    model = _as_driven(guard, m)
    m = trips.check_model(guard.envelope, model, reckoning.over_window(guard.envelope, model, m))
    return trips.check_weight(guard.envelope, _loaded(guard, guard.robot.model, m), m, guard.sensed_frame)


def _start_law(guard: Guard, m: GuardMemory, x: Inputs) -> GuardMemory:
    first = guard.law.initial_memory(guard.law.state_at(m.q, m.qd, m.wrench))
    return replace(_with_law_memory(m, first, m.demand), law_started=1.0, time=-_elapsed(m, x), time_lost=0.0)


def _elapsed(m: GuardMemory, x: Inputs) -> Scalar:
    """A late cycle counts in full."""
    return where(logical_and(less(0.0, x.dt), less(x.dt, _LONGEST_PAUSE)), x.dt, m.dt)


def _setpoint(guard: Guard, m: GuardMemory, x: Inputs) -> tuple[GuardMemory, Setpoint]:
    """Unless the caller's reference is in force, the preview goes on braking, and no wrench is asked for."""
    step = _elapsed(m, x) + m.time_lost  # Kahan's sum, as a float would stop counting within hours
    m = replace(m, time=m.time + step, time_lost=step - (m.time + step - m.time))
    ref = Setpoint(m.q_ref, m.qd_ref, m.qdd_ref, t=m.time)
    if not (len(guard.preview) or guard.exerts_wrench):
        return m, ref
    invalid = beyond(np.sum(x.ahead) + np.sum(x.wrench_ref), np.inf)
    m = m.tripped(Status.BAD_REFERENCE, logical_and(equal(m.mode, 0.0), invalid))
    following = equal(m.mode, 0.0)
    if len(guard.preview):
        ahead = when(logical_not(following), lambda _: carried_on(ref, guard.preview), x.ahead, hoist=False)
        ref = replace(ref, ahead=as_reference(ahead))
    return m, replace(ref, wrench=where(following, x.wrench_ref, 0.0)) if guard.exerts_wrench else ref


def _run_law(guard: Guard, m: GuardMemory, x: Inputs) -> GuardMemory:
    law = guard.law
    if is_present(m.load).any():
        law = law.with_robots(
            lambda robot: Robot.tree_unflatten(type(robot), (_loaded(guard, robot.model, m),))
        )
    m, ref = _setpoint(guard, m, x)
    tau, memory = law.command(m.law, law.state_at(m.q, m.qd, m.wrench), ref, m.dt)
    m = _with_law_memory(m, memory, tau)
    if (shaped := law.shaped_reference(m.law)) is None:
        return m
    # Such a law may be far from the caller's reference. Its own is the one to watch, and to brake.
    q, qd, qdd = (where(equal(m.mode, 0.0), getattr(shaped, x), getattr(ref, x)) for x in ("q", "qd", "qdd"))
    m = replace(m, q_ref=q, qd_ref=qd, qdd_ref=qdd)
    return m.tripped(Status.TRACKING_LIMIT, beyond(q - m.q, guard.envelope.max_error))


def _with_law_memory(m: GuardMemory, memory: Memory, demand: Array) -> GuardMemory:
    finite = less(abs(np.sum(demand) + np.sum(as_vector(memory))), np.inf)
    kept = when(logical_not(finite), lambda _: m.law, memory)
    mode = where(finite, m.mode, float(Status.BAD_RESULT))
    return replace(m, law=kept, demand=where(finite, demand, m.tau), mode=mode)


def _switch_gravity(guard: Guard, m: GuardMemory, x: Inputs) -> GuardMemory:
    """The motors get the same torque in all, whichever of the two adds the weight."""
    weight = gravity_torque(_loaded(guard, guard.robot.model, m), m.q)
    return replace(m, demand=m.demand + (weight if guard.envelope.holds_gravity else -weight))


def _law_runs(m: GuardMemory) -> Scalar:
    """A late cycle leaves the law in charge of an arm that stands. One that moves has strayed meanwhile."""
    ending = logical_or(m.among((Status.CANCELLED,)), logical_and(m.among(CANCELS), m.at_rest))
    return logical_or(m.among((Status.OK,)), logical_and(ending, equal(m.holding + m.unsettled, 0.0)))


class Stage(NamedTuple):
    """A part of the step. In C it is a function that writes only what it changes, behind an `if`."""

    name: str
    due: Callable[[Guard, GuardMemory], Scalar] | None  # None: always
    run: Callable[[Guard, GuardMemory, Inputs], GuardMemory]

    def apply(self, guard: Guard, m: GuardMemory, x: Inputs) -> GuardMemory:
        return when(self.due is None or self.due(guard, m), lambda m: self.run(guard, m, x), m)


STAGES = (
    Stage("Screen", None, lambda g, m, x: trips.screen(g.envelope, m, x)),
    Stage("Accept", lambda g, m: equal(m.alert, 0.0), lambda g, m, x: trips.accept(m, x)),
    Stage("Start", lambda g, m: equal(m.started, 0.0), lambda g, m, x: trips.start(g.envelope, m, x)),
    Stage("Read", lambda g, m: less(0.0, m.alert), lambda g, m, x: trips.read(g.envelope, m, x)),
    Stage("CheckModel", lambda g, m: trips.window_is_full(g.envelope, m), _check_model),
    Stage(
        "Reckon",
        lambda g, m: logical_and(m.holding, any_of(m.lost)),
        lambda g, m, x: reckoning.over_step(g.envelope, _as_driven(g, m), m),
    ),
    Stage(
        "Brake",
        lambda g, m: logical_and(
            m.alert, logical_and(logical_or(m.among((Status.CANCELLED,)), m.holding), logical_not(m.at_rest))
        ),
        lambda g, m, x: stopping.brake(g.envelope, _as_driven(g, m), m),
    ),
    Stage("StartLaw", lambda g, m: logical_and(equal(m.law_started, 0.0), _law_runs(m)), _start_law),
    Stage("Law", lambda g, m: _law_runs(m), _run_law),
    Stage(
        "SwitchGravity",
        lambda g, m: logical_and(equal(m.holds_gravity, 1.0 - g.envelope.holds_gravity), _law_runs(m)),
        _switch_gravity,
    ),
    Stage(
        "TakeOver",
        lambda g, m: logical_and(equal(m.holding, 0.0), logical_not(_law_runs(m))),
        lambda g, m, x: stopping.take_over(g.envelope, _as_driven(g, m), m),
    ),
    Stage(
        "Hold",
        lambda g, m: less(0.0, m.holding),
        lambda g, m, x: stopping.hold(g.envelope, _as_driven(g, m), m),
    ),
    Stage("Limit", None, lambda g, m, x: stopping.limit(g.envelope, m)),
    Stage(
        "LimitRate",
        lambda g, m: stopping.is_too_steep(g.envelope, m),
        lambda g, m, x: stopping.limit_rate(g.envelope, m),
    ),
)
