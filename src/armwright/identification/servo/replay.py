"""A log's goals, played open loop on the simulator's plant."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends import Compiled
from armwright.errors import InputError
from armwright.identification.log import Log
from armwright.model.drive import SERVO_TERMS
from armwright.model.model import Model
from armwright.robot.robot import Robot
from armwright.simulation.integrator import LONGEST_SUBSTEP, Inputs, advance
from armwright.simulation.plant import Plant, PlantState
from armwright.simulation.servo import Servo, ServoLaw
from armwright.simulation.step_size import count_substeps
from armwright.trace import Argument, Scalar, all_of, clip, less, maximum, rint, row, scan, when, where
from armwright.values import Array, as_finite, per_joint

JOINT_TERMS = (
    "rotor_inertia",
    "offset",
    "damping",
    "friction",
    "load_friction",
    "stiction",
    "stribeck_velocity",
)
TERMS = (*SERVO_TERMS, *JOINT_TERMS)  # the rows of a set of terms, which has one column a joint
LONGEST_STEP = 0.012  # s, in a search; beyond it, friction would catch and let go visibly late
RUNAWAY = 1e6  # rad or m: the position of a joint whose simulation has failed
MOST_SAMPLES = 20_000_000
_FINE_STEP = 1e-3  # s, on which an uneven clock is played
_PAUSE = 1.0  # s; after a longer gap, and this many steps, nothing is known of the goals:
_MOST_MISSING = 10
_SETTLING = 0.4  # s
_JUMP, _JUMP_TIME = (0.5, 0.02), 0.5  # rad and m; s
_MOVING = 0.1  # rad/s, or m/s


@dataclass(frozen=True, eq=False)
class Tape:
    """Runs on one even clock, end to end."""

    step: float  # s
    origin: Array  # for each row, the log's row that is then in force
    first: Array  # for each row, the row at which its run starts
    q: Array
    qd: Array  # read only where a run starts
    goal: Array  # from each row's time to the next
    gain: Array  # the share of servo_kp
    enabled: Array

    @staticmethod
    def of(log: Log, runs: Sequence[slice], step: float, nominal_gain: Array | float) -> Tape:
        assert log.goal is not None
        ones = np.ones(log.q.shape)
        gain = ones if log.gain is None else log.gain / nominal_gain
        commands = np.hstack([log.goal, gain, ones if log.enabled is None else log.enabled])
        counts = [math.ceil((log.t[run][-1] - log.t[run][0]) / step - 1e-3) + 1 for run in runs]
        if sum(counts) > MOST_SAMPLES:
            raise InputError(f"{log.source} takes {sum(counts):,} steps, and the limit is {MOST_SAMPLES:,}.")
        parts, origins = [], []
        for run, count in zip(runs, counts, strict=True):
            t, edges = log.t[run] - log.t[run][0], step * np.arange(count + 1)
            # A command is held, so its mean over a step is a difference of its integral.
            ends = np.append(t, edges[-1] + step)
            sums = np.cumsum(np.diff(ends)[:, None] * commands[run], axis=0)
            means = np.diff(interpolated(edges, ends, np.pad(sums, ((1, 0), (0, 0)))), axis=0) / step
            origins.append(run.start + np.searchsorted(t, edges[:-1] + 1e-3 * step, "right") - 1)
            qd = np.zeros(log.q.shape[1]) if log.qd is None else log.qd[run][0]
            parts.append(np.hstack([interpolated(edges[:-1], t, log.q[run]), np.tile(qd, (count, 1)), means]))
        first = np.repeat(np.cumsum([0.0, *counts[:-1]]), counts)
        signals = map(np.ascontiguousarray, np.hsplit(np.concatenate(parts), 5))
        return Tape(step, np.concatenate(origins), first, *signals)

    @cached_property
    def trusted(self) -> Array:
        """A column with 0 just after a start in motion, which unknown goals from before it still drive."""
        is_early = (np.arange(len(self.first)) - self.first) * self.step < _SETTLING
        speeds = np.abs(np.diff(self.q, axis=0, append=self.q[-1:])).max(axis=1) / self.step
        is_unknown = is_early & (speeds[self.first.astype(int)] > _MOVING)
        trusted: Array = 1.0 - is_unknown[:, None] * (is_unknown.mean() < 0.5)  # unless little is left
        return trusted

    def played(self, robot: Robot, terms: Array, substeps: float) -> Array:
        """Positions, of shape (sets, rows, joints), for each of some sets of terms."""
        tables = self.first, self.q, self.qd, self.goal, self.gain, self.enabled
        positions: Array = _compiled(robot)(terms, self.step, substeps, np.arange(len(self.first)), *tables)
        return positions

    def with_jumps(self, robot: Robot, terms: Array, share: float) -> Tape:
        """After it, for that share of its length, how those terms answer jumps between its poses."""
        size = math.ceil(_JUMP_TIME / self.step)
        count = math.ceil(share * len(self.q) / size)
        start, end = np.repeat(np.random.default_rng(0).choice(self.q, (2, count)), size, axis=1)
        rows, ones, most = np.arange(count * size), np.ones(start.shape), robot.model.by_kind(*_JUMP)
        goal = start + np.clip(end - start, -most, most) * (rows % size > 0)[:, None]
        jumps = Tape(self.step, 0 * rows, 1.0 * (rows - rows % size), start, 0 * ones, goal, ones, ones)
        q = jumps.played(robot, terms[None], math.ceil(self.step / _FINE_STEP))[0]
        jumps = replace(jumps, q=q, first=jumps.first + len(self.q))
        both = (np.concatenate([getattr(self, x.name), getattr(jumps, x.name)]) for x in fields(self)[1:])
        return Tape(self.step, *both)


def interpolated(times: Array, t: Array, values: Array) -> Array:
    return np.column_stack([np.interp(times, t, x) for x in values.T])


def runs_of(log: Log) -> list[slice]:
    """A run also ends where the clock goes back or pauses."""
    steps = np.diff(log.t)
    breaks = (steps < 0) | (steps > max(_PAUSE, _MOST_MISSING * usual_step(log)))
    cuts = sorted({0, *log.starts, *(1 + np.flatnonzero(breaks)).tolist(), len(log.t)})
    return [slice(a, b) for a, b in itertools.pairwise(cuts)]


def usual_step(log: Log) -> float:
    steps = np.diff(log.t)
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else _FINE_STEP


def terms_of(model: Model) -> Array:
    return np.array([getattr(model.drives, name) for name in TERMS])


def replayed(
    robot: Robot, log: Log, nominal_gain: Array | float, terms: Array | None = None, *, whole: bool = False
) -> Array:
    """The robot's positions at the log's times, with each run from its first logged state.

    With `terms`, which are near the robot's own, there is a first axis for their sets. A `whole` log is one
    run, whatever its pauses.
    """
    step, runs = usual_step(log), [slice(0, len(log.t))] if whole else runs_of(log)
    if any(np.abs(np.diff(log.t[run]) - step).max(initial=0) > 1e-3 * step for run in runs):
        step = min(step, _FINE_STEP)
    tape, law = Tape.of(log, runs, step, nominal_gain), ServoLaw.of(Servo.of(robot), robot.dof)
    stiffest = Plant(robot.model, replace(law, kp=law.kp * tape.gain.max(axis=0)))
    substeps = max(count_substeps(robot, stiffest, step) or 1, math.ceil(step / LONGEST_SUBSTEP))
    positions = tape.played(robot, terms_of(robot.model)[None] if terms is None else terms, substeps)
    if (np.abs(positions) >= RUNAWAY).any():
        raise InputError(f"{robot.name!r} runs away on these goals. Check their unit, and its servo's terms.")
    pairs = zip(runs, np.unique(tape.first), strict=True)
    places = np.concatenate([first + (log.t[run] - log.t[run][0]) / step for run, first in pairs])
    found = np.array([interpolated(places, np.arange(len(x)), x) for x in positions])
    return found[0] if terms is None else found


def replay_goals(
    robot: Robot,
    t: ArrayLike,
    goal: ArrayLike,
    q0: ArrayLike | None,
    qd0: ArrayLike,
    commands: Mapping[str, ArrayLike | None],
    nominal_gain: Array | float,
) -> Array:
    """`Fit.replay`. `commands` are the gain and enabled."""
    times, goals, dof = as_finite("t", t), as_finite("goal", goal), robot.dof
    if dof == 1 and goals.ndim == 1:
        goals = goals[:, None]
    if times.ndim != 1 or not len(times) or goals.shape != (len(times), dof):
        raise InputError(
            f"t must be (samples,) and goal (samples, {dof}), not {times.shape} and {goals.shape}."
        )
    if (np.diff(times) < 0).any():
        raise InputError("t must not go back. Replay each run on its own.")
    q, qd = per_joint("q0", goals[0] if q0 is None else q0, dof), per_joint("qd0", qd0, dof)
    given: dict[str, Any] = {name: np.asarray(x) for name, x in commands.items() if x is not None}
    given |= {name: np.full(goals.shape, x) for name, x in given.items() if x.shape in ((), (dof,))}
    still = np.zeros(goals.shape)
    return replayed(
        robot, Log(times, q + still, qd=qd + still, goal=goals, **given), nominal_gain, whole=True
    )


def _compiled(robot: Robot) -> Compiled:
    """The terms are inputs, so robots that differ only in those share the code."""
    dof, blank = robot.dof, dict[str, Any].fromkeys(TERMS, np.ones(robot.dof))
    arguments = [Argument("terms", (len(TERMS), dof)), Argument("step", ()), Argument("substeps", ())]
    arguments += [Argument(name, (), table=True) for name in ("number", "first")]
    arguments += [Argument(name, (dof,), table=True) for name in ("q", "qd", "goal", "gain", "enabled")]
    return Compiled(_play, replace(robot.model, drives=replace(robot.model.drives, **blank)), arguments)


def _play(model: Model, terms: Array, step: Scalar, substeps: Scalar, *tables: Array) -> Any:
    numbers, firsts, positions, speeds, goals, gains, switches = tables
    named: dict[str, Any] = dict(zip(TERMS, terms, strict=True))
    law = ServoLaw(**{name.removeprefix("servo_"): named[name] for name in SERVO_TERMS})
    joints: dict[str, Any] = {name: named[name] for name in JOINT_TERMS}
    plant = Plant(replace(model, drives=replace(model.drives, **joints)), law)
    zeros, late = np.zeros(model.dof), named["servo_delay"] / step  # in rows
    whole = rint(late - 0.5)

    def each(state: PlantState, now: tuple[Any, ...]) -> Any:
        number, first, q, qd, gain, enabled = now
        state = when(number == first, lambda _: plant.start(q, qd), state)
        driven = replace(plant, servo=replace(law, kp=law.kp * gain, enabled=enabled))

        def goal_in(sent: Array) -> Any:
            """Each joint's, from its own row. Until the first arrives, it is where the run starts."""
            logged = np.array([row(goals, maximum(x, first))[j] for j, x in enumerate(sent)])
            return where(less(sent, first), row(positions, first), logged)

        old, new = goal_in(number - whole - 1.0), goal_in(number - whole)

        def substep(arm: PlantState, i: Scalar) -> Any:
            share = clip(i + 1.0 - (late - whole) * substeps, 0.0, 1.0)  # for which the new goal holds
            command = np.array([zeros, old + share * (new - old), zeros])
            return advance(driven, arm, Inputs(command, {}), step / substeps), None, False

        sound = all_of(less(abs(state.velocity), RUNAWAY))
        after = when(sound, lambda arm: scan(substep, arm, substeps)[0], state)
        return after, where(sound, plant.at_motors(state.position), RUNAWAY), False

    rows = numbers, firsts, positions, speeds, gains, switches
    return scan(each, plant.start(zeros, zeros), rows)[1]
