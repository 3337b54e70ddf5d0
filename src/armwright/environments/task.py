"""What an environment asks of an arm: its episodes, observations, actions and rewards, for any batch."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from armwright import identification
from armwright.errors import InputError, unknown_name
from armwright.files import PathLike
from armwright.mechanics.kinematics import frame_pose, velocity
from armwright.model.model import Model, sampled_poses
from armwright.robot.robot import Robot
from armwright.simulation.servo import Servo, ServoLaw
from armwright.simulation.setup import IDEAL, Setup, require_setup
from armwright.simulation.simulator import Action, Simulator
from armwright.simulation.simulator_state import SimulatorState
from armwright.studies.model_errors import fitted_parameters, fitted_servos, perturbed_parameters
from armwright.trace import Argument, Scalar, cos, sin, sqrt
from armwright.values import Array, as_finite, as_numbers, as_positive, as_whole, per_joint, require_finite

TaskName = Literal["reach", "track"]
Rule = Callable[[SimulatorState, Array, Array], ArrayLike]  # of the state, the action and the target

_PERIOD = 0.02  # s
_FREQUENCIES = 0.5, 2.0  # rad/s, of each joint's sine in a tracked motion
_ACTION_COST = 1e-3  # m, for a full action in every joint
_ACCELERATION = 50.0  # rad/s² or m/s², that a full action gives a joint at most
_MOST_DRAWS = 100_000


@dataclass(frozen=True, kw_only=True)
class Options:
    """What both kinds of environment take by name."""

    action: Action | None = None  # by default "position" if the setup or the robot has a servo, else "torque"
    scale: ArrayLike | None = None  # what an action of 1 is, for each joint
    setup: Setup = IDEAL  # its control period, by default 20 ms, is one step
    dt: float | None = None  # by default the control period, or 1 ms if the setup has a delay
    duration: float = 2.0  # s, after which an episode is truncated
    frame: str | None = None  # that must meet the target; by default the tip
    home: ArrayLike | None = None  # by default the middle of the joints' ranges
    spread: ArrayLike | None = None  # of starts and targets about `home`; by default 0.5 rad or 0.1 m
    reward: Rule | None = None
    terminated: Rule | None = None
    model_error: float | None = None  # a share, by which each episode's parameters and servo are off
    uncertainty: identification.Uncertainty | PathLike | None = None  # of a fit, to draw them from instead
    parameters: ArrayLike | None = None  # rows, to pick them from instead
    draws: int = 256  # how many arms are drawn


class Episodes(NamedTuple):
    state: SimulatorState
    motion: Array  # of each joint, to make the target: mean, amplitude, frequency and phase
    target: Array  # its position and its velocity


class Outcome(NamedTuple):
    observation: Array
    distance: Array


class Task:
    """It never changes: `Episodes` is the state."""

    def __init__(self, robot: Robot, name: TaskName, options: Options) -> None:
        if name not in get_args(TaskName):
            raise unknown_name("task", name, get_args(TaskName))
        if not all(rule is None or callable(rule) for rule in (options.reward, options.terminated)):
            raise InputError("reward and terminated must be functions of (state, action, target).")
        self._options, self._tracks = options, name == "track"
        self.simulator = _simulator(robot, options)
        self.steps = max(1, round(as_positive("duration", options.duration) / self.simulator.period))

        model, dof = robot.model, robot.dof
        poses = sampled_poses(model, homing=False)
        lower, upper = _ranges(model)
        home = (lower + upper) / 2 if options.home is None else per_joint("home", options.home, dof)
        spread = (
            model.by_kind(0.5, 0.1) if options.spread is None else per_joint("spread", options.spread, dof)
        )
        if (spread < 0).any() or (home < model.limits.lower).any() or (home > model.limits.upper).any():
            raise InputError("home must be within the joints' limits, and spread must not be negative.")
        self._box = np.clip([home - spread, home + spread], model.limits.lower, model.limits.upper)
        self._arms = self.simulator.reset(home)
        if self._arms.q.ndim > 2:
            raise InputError("parameters and the servo may have one batch axis, from which episodes pick.")

        # A light wrist's torque limit would spin it to thousands of rad/s within a step.
        drives, speed = model.drives, _finite_or(model.limits.velocity, model.by_kind(math.pi, 0.5))
        inertia = robot.mass_matrix(poses).diagonal(axis1=1, axis2=2).max(axis=0)
        load = np.abs(robot.gravity_torque(poses)).max(axis=0) + _ACCELERATION * inertia
        enough = load + np.abs(robot.friction_torque(speed)) + drives.stiction + drives.load_friction * load
        self._zero, self._scale = {
            "torque": (0.0, np.minimum(model.limits.effort, enough)),
            "position": ((lower + upper) / 2, (upper - lower) / 2),
            "velocity": (0.0, speed),
        }[self.simulator.action]
        if options.scale is not None:
            self._scale = per_joint("scale", options.scale, dof)

        frame, joints = (
            model.frame_name(options.frame),
            (Argument(x, (dof,)) for x in ("q", "told q", "told qd")),
        )
        self._target = robot.kernel(_target, [Argument("motion", (4, dof)), Argument("t", ())], frame=frame)
        self._observe = robot.kernel(
            _observe, [*joints, Argument("target", (2, 3))], frame=frame, tracks=self._tracks
        )
        self.observation_size = 2 * dof + 6 + 3 * self._tracks

    def start(
        self,
        rng: np.random.Generator,
        batch: tuple[int, ...],
        old: Episodes | None = None,
        where: Array | None = None,
    ) -> Episodes:
        """New episodes, in all rows or only `where` a mask is True."""
        size = (*batch, self._box.shape[1])
        q0, goal, other = rng.uniform(self._box[0], self._box[1], (3, *size))
        motion = np.zeros((*batch, 4, size[-1]))
        motion[..., 0, :] = goal
        if self._tracks:  # a sine between two poses
            waves = rng.uniform(*_FREQUENCIES, size), rng.uniform(0, 2 * math.pi, size)
            motion = np.stack([(goal + other) / 2, (goal - other) / 2, *waves], axis=-2)
        arms = self._arms
        arms = arms.take(rng.integers(len(arms.q), size=batch)) if arms.q.ndim > 1 else arms
        if old is None or where is None:
            where = np.ones(batch, dtype=bool)
        else:
            motion = np.where(where[:, None, None], motion, old.motion)
            arms = replace(old.state, hidden=np.where(where[:, None], arms.hidden, old.state.hidden))
        state = self.simulator.reset(q0, state=arms, where=where, seed=rng.integers(1 << 62, size=batch))
        return Episodes(state, motion, self._target(motion, state.t))

    def advance(self, episodes: Episodes, action: ArrayLike) -> tuple[Episodes, Array]:
        """With the action as it was taken, within ±1."""
        state, motion, target = episodes
        if (taken := as_numbers("action", action)).shape != state.q.shape:
            raise InputError(f"The action must have the shape {state.q.shape}, not {taken.shape}.")
        require_finite("action", taken)
        taken = np.minimum(np.maximum(taken, -1.0, dtype=float), 1.0)
        state = self.simulator.step(state, self._zero + self._scale * taken)
        return Episodes(state, motion, self._target(motion, state.t) if self._tracks else target), taken

    def observe(self, episodes: Episodes) -> Outcome:
        state, measured = episodes.state, episodes.state.measured
        observation, distance = self._observe(state.q, measured.q, measured.qd, episodes.target)
        return Outcome(observation.astype(np.float32), distance)

    def judge(self, episodes: Episodes, action: Array, distance: Array) -> tuple[Array, Array, Array]:
        """The reward, and whether the episode is terminated, and truncated.

        A run that diverges is truncated: with rewards below 0, an end would be worth seeking.
        """
        state, options, batch = episodes.state, self._options, action.shape[:-1]

        def asked(name: str, rule: Rule) -> Array:
            answer = np.asarray(rule(state, action, episodes.target[..., 0, :]))
            if answer.shape != batch:
                raise InputError(f"{name} must give the shape {batch}, one value an arm, not {answer.shape}.")
            return answer

        if options.reward is None:
            reward = -distance - np.einsum("...i,...i", action, action) * (_ACTION_COST / action.shape[-1])
        else:
            reward = as_finite("The reward", 1.0 * asked("reward", options.reward)).copy()
        ended = np.zeros(batch) if options.terminated is None else asked("terminated", options.terminated)
        return (
            reward,
            ended.astype(bool),
            (state.t > (self.steps - 0.5) * self.simulator.period) | state.diverged,
        )


def _simulator(robot: Robot, options: Options) -> Simulator:
    require_setup(setup := options.setup)
    servo = setup.servo
    if (
        servo is None
        and options.action != "torque"
        and (options.action or robot.model.drives.has("servo_kp"))
    ):
        servo = Servo.of(robot)
    parameters, draws = options.parameters, as_whole("draws", options.draws, 1, _MOST_DRAWS)
    if sum(x is not None for x in (parameters, options.model_error, options.uncertainty)) > 1:
        raise InputError("Give only one of model_error, uncertainty and parameters.")
    if options.model_error is not None:
        parameters = perturbed_parameters(robot, options.model_error, draws)
        if servo is not None:
            names = [name for name in ServoLaw.FIELDS if name != "enabled"]
            errors = options.model_error * np.random.default_rng(0).uniform(
                -1, 1, (len(names), draws, robot.dof)
            )
            servo = replace(
                servo, **{x: getattr(servo, x) * (1 + e) for x, e in zip(names, errors, strict=True)}
            )
    if options.uncertainty is not None:
        parameters = fitted_parameters(robot, options.uncertainty, draws, 0)
        servo = fitted_servos(robot, replace(setup, servo=servo), options.uncertainty, parameters, 0) or servo
    period = setup.control_period or _PERIOD
    dt = (1e-3 if setup.delay else period) if options.dt is None else options.dt
    setup = replace(setup, control_period=period, servo=servo, seed=0)
    return Simulator(
        robot, setup=setup, dt=dt, action=options.action, parameters=parameters, on_divergence="mark"
    )


def _ranges(model: Model) -> tuple[Array, Array]:
    """Each joint's limits or, where it lacks one, a turn or a metre."""
    lower, upper, width = model.limits.lower, model.limits.upper, model.by_kind(2 * math.pi, 1.0)
    lower = _finite_or(lower, _finite_or(upper - width, -width / 2))
    return lower, _finite_or(upper, lower + width)


def _finite_or(values: Array, others: Array) -> Array:
    return np.where(np.isfinite(values), values, others)


def _target(model: Model, motion: Array, t: Scalar, frame: str) -> Array:
    mean, amplitude, frequency, phase = motion
    q = mean + amplitude * sin(frequency * t + phase)
    qd = amplitude * frequency * cos(frequency * t + phase)
    return np.array([frame_pose(model, q, frame).translation, velocity(model, q, qd, frame)[:3]])


def _observe(
    model: Model, q: Array, told_q: Array, told_qd: Array, target: Array, frame: str, tracks: bool
) -> tuple[Array, Scalar]:
    """A policy sees only what the encoders tell. The distance is the true one."""
    told, miss = (
        frame_pose(model, told_q, frame).translation,
        target[0] - frame_pose(model, q, frame).translation,
    )
    return np.concatenate([told_q, told_qd, told, target[0] - told, *target[1 : 1 + tracks]]), sqrt(
        miss @ miss
    )
