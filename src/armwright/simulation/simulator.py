"""The plant, one control period at a time, for a loop of the user's own."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, cast, get_args

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends import Call, Compiled, native
from armwright.errors import DivergenceError, InputError, unknown_name
from armwright.files import PathLike
from armwright.foreign import is_foreign, on_host, register_tree
from armwright.mechanics.mass_solver import require_regular_mass
from armwright.robot.robot import Robot, require_robot
from armwright.robot.terms import WrenchesLike
from armwright.simulation.forces import limited
from armwright.simulation.integrator import is_bounded
from armwright.simulation.noise import as_seeds
from armwright.simulation.sampled_plant import SampledPlant, SampledState
from armwright.simulation.servo import Servo
from armwright.simulation.setup import IDEAL, Setup, require_setup
from armwright.simulation.simulator_state import FIELDS, Hidden, SimulatorState, read_state, write_state
from armwright.simulation.variation import own_numbers, varying
from armwright.trace import Argument, Scalar, all_of, clip, less, less_equal, logical_and, row, scan, where
from armwright.trace.lanes import with_spare_lanes
from armwright.trace.trees import as_vector, flatten, from_vector
from armwright.values import Array, as_finite, as_positive

Action = Literal["torque", "position", "velocity"]
OnDivergence = Literal["raise", "mark"]


class Simulator:
    """`state = simulator.step(state, action)` advances an arm by one control period of the `setup`.

    It is the plant of `simulate`, and gives the same numbers. The simulator itself never changes.
    """

    def __init__(
        self,
        plant: Robot,
        *,
        setup: Setup = IDEAL,
        dt: float = 1e-3,
        action: Action | None = None,
        parameters: ArrayLike | None = None,
        sensed_frame: str | None = None,
        on_divergence: OnDivergence = "raise",
    ) -> None:
        """An `action` is torques or, by default if the setup has a servo, its goal positions; or velocities.

        Goals use the robot's own servo if the setup has none. `parameters` stands in for the plant's own, and
        may be a batch. `sensed_frame` has a force sensor.
        """
        require_robot("Simulator", plant)
        require_setup(setup)
        action = action or ("position" if setup.servo else "torque")
        for name, value, known in (
            ("action", action, Action),
            ("on_divergence", on_divergence, OnDivergence),
        ):
            if value not in get_args(known):
                raise unknown_name(name, value, get_args(known))
        if setup.faults:
            raise InputError(
                "Faults need a traced controller, in simulate. Your own loop can spoil its readings."
            )
        if action == "torque" and setup.servo:
            raise InputError(
                "A servo takes goal positions or velocities. For torques, give a setup without one."
            )
        if action != "torque":
            servo = setup.servo or Servo.of(plant)
            setup = replace(setup, servo=replace(servo, tracks_velocity=action == "velocity"))
        self.plant, self.setup, self.dt, self.action = plant, setup, as_positive("dt", dt), action
        frame = sensed_frame and plant.model.frame_name(sensed_frame)
        alike = SampledPlant.of(plant, setup, self.dt, holder=plant, sensed_frame=frame)
        self.period: float = self.dt * alike.period_steps  # s

        # States that have numbers of their own run other code, and are known by their size.
        self._parameters = plant.parameters if parameters is None else as_finite("parameters", parameters)
        self._varied = varying(alike, self._parameters, servo=setup.servo is not None)
        self._is_varied = parameters is not None or bool(setup.servo and setup.servo.batch_shape)
        self._plants = {x.dof + x.own_size: x for x in (self._varied, *[alike] * (not self._is_varied))}
        self._marks, self._timed = on_divergence == "mark", any(map(callable, setup.wrenches.values()))
        self._first_wrenches = setup.wrenches_at(np.zeros(1))[0]
        self._kernels: dict[Any, Compiled] = {}

    def reset(
        self,
        q0: Any,
        qd0: Any = None,
        *,
        state: SimulatorState | None = None,
        where: Any = None,
        parameters: ArrayLike | None = None,
        servo: Servo | None = None,
        seed: ArrayLike | None = None,
    ) -> SimulatorState:
        """A new state, by default at rest; or `state`, with the rows started anew `where` a mask is True.

        Every argument may have batch axes. `parameters`, `servo` and `seed` stand in for the simulator's.
        A row of `state` keeps its plant unless it is given one, and its noise goes on unless it is seeded.
        """
        dof = self.plant.dof
        if (state is None) != (where is None):
            raise InputError("To reset some rows, give both the state and a mask, as state= and where=.")
        if servo is not None and not (isinstance(servo, Servo) and self.setup.servo):
            raise InputError("servo must be an armwright.Servo, for a Simulator whose actions are goals.")
        if parameters is not None or servo is not None:
            given = self._parameters if parameters is None else on_host(parameters)
            own = own_numbers(self.plant, self._varied, given, servo or self.setup.servo)
        elif state is not None:
            own = self._checked(state).hidden[..., self._hidden_size + dof :]
        else:
            own = self._own if self._is_varied else np.zeros(0)
        if state is not None and seed is None and self._places.sensors.generator.size:
            generator = state.hidden[..., self._places.sensors.generator.astype(int).tolist()]
        else:
            seeds = as_seeds("seed", self.setup.seed if seed is None else on_host(seed))
            generator = self._varied.generators(seeds)
        qd0 = np.zeros(dof) if qd0 is None else qd0
        given = {"q0": q0, "qd0": qd0, "parameters": own, "seed": generator}
        sizes = dict(zip(given, (dof, dof, own.shape[-1], generator.shape[-1]), strict=True))
        start = self._kernel(_start, dof + own.shape[-1], *((name, (n,)) for name, n in sizes.items()))
        fresh = start(*given.values())
        register_tree(SimulatorState)
        return fresh if state is None else self._merged(where, fresh, self._checked(state))

    @native
    def step(
        self, state: SimulatorState, action: Any, *, wrenches: WrenchesLike = None, enabled: Any = None
    ) -> SimulatorState:
        """The state one control period later. `state` stays as it is, and the action broadcasts with it.

        `wrenches` act during this period, beside the setup's. Where `enabled` is 0, a servo's torque is off.
        """
        if not isinstance(wrenches := {} if wrenches is None else wrenches, Mapping):
            raise InputError("wrenches must map frame names to wrenches, as in {robot.tip: wrench}.")
        dof, size = self.plant.dof, self._checked(state).hidden.shape[-1]
        more: dict[tuple[str, tuple[int, ...]], Any] = {}
        if enabled is not None:
            if self.action == "torque":
                raise InputError("enabled switches a servo, and this Simulator's actions are torques.")
            more["enabled", (dof,) if np.ndim(enabled) else ()] = _as_mask("enabled", enabled)
        if self._timed:  # at each step of the period, and at its end for the force sensor
            done = np.rint(on_host(state.hidden[..., int(self._places.steps)]))
            steps = done[..., None] + np.arange(self._varied.period_steps + 1)
            table = self.setup.wrenches_at(steps.ravel() * self.dt)
            more["timed", (steps.shape[-1], *table.shape[1:])] = table.reshape(steps.shape + table.shape[1:])
        more |= {(f"wrenches[{frame!r}]", (6,)): wrench for frame, wrench in wrenches.items()}
        sizes = {"q": dof, "qd": dof, "state": size, "action": dof}
        frames = tuple(map(self.plant.model.frame_name, wrenches))
        kernel = self._kernel(
            _step,
            size - self._hidden_size,
            *((name, (n,)) for name, n in sizes.items()),
            *more,
            frames=frames,
        )
        return cast(SimulatorState, Call(kernel, (*state.arrays, action, *more.values())))

    def wrench(self, state: SimulatorState) -> Any:
        """What the force sensor last read: at the origin of `sensed_frame`, in world axes."""
        if (places := self._places.sensors.measured.wrench) is None:
            raise InputError("There is no force sensor. Make the Simulator with a sensed_frame.")
        return self._checked(state).hidden[..., places.astype(int).tolist()]

    def save(self, state: SimulatorState, path: PathLike) -> None:
        """As a .npz file, for `load` on a simulator with the same joints, timing and effects."""
        write_state(path, self._checked(state), self._signature())

    def load(self, path: PathLike) -> SimulatorState:
        """A saved state, in NumPy arrays."""
        register_tree(SimulatorState)
        return self._checked(read_state(path, self._signature()))

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name != "step"} | {"_kernels": {}}

    def __repr__(self) -> str:
        return f"<Simulator of {self.plant.name!r}: {self.action} actions, every {self.period:g} s>"

    def _kernel(
        self,
        function: Callable[..., Any],
        size: int,
        *shapes: tuple[str, tuple[int, ...]],
        frames: tuple[str, ...] = (),
    ) -> Compiled:
        """For states with `size` constants. The function takes its arguments by name."""
        if (key := (function, size, shapes, frames)) not in self._kernels:
            arguments = [Argument(*x) for x in shapes]
            context = _Context(self._plants[size], self._first_wrenches, self.action, self._marks, frames)
            options: dict[str, Any] = {"names": tuple(x.name for x in arguments), "explain": self._explain}
            self._kernels[key] = Compiled(
                function, context, arguments, single=with_spare_lanes(function), **options
            )
        return self._kernels[key]

    def _merged(self, mask: Any, fresh: SimulatorState, old: SimulatorState) -> SimulatorState:
        missing = self._own if old.hidden.shape[-1] < fresh.hidden.shape[-1] else np.zeros(0)
        names = [f"{which} {name}" for which in ("the new", "the state's") for name in FIELDS]
        values = dict(zip(names, (*fresh.arrays, *old.arrays), strict=True)) | {"own": missing}
        arguments = (Argument(name, tuple(x.shape[-1:])) for name, x in values.items())
        merge = Compiled.shared(_merge, Argument("where", ()), *arguments)
        return merge(_as_mask("where", mask), *values.values())

    def _explain(self, context: _Context, given: dict[str, Array], row: str) -> None:
        if "action" not in given:
            return
        hidden, t = given["state"], given["state"][0]
        if not _keeps_time(t, hidden[int(self._places.steps)], self.dt):
            raise InputError(f"This state{row} is of a Simulator with another dt.")
        own = hidden[self._hidden_size + self.plant.dof :]
        require_regular_mass(context.sampled.model_with(own), given["q"], row)
        raise DivergenceError(
            f"The simulation diverged after t = {t:g} s{row}, when joint "
            f"{self.plant.joint_names[np.argmax(np.abs(given['qd']))]!r} was the fastest. Likely cause: the "
            "actions or wrenches are too large for the inertia, or the loop is unstable."
        )

    def _checked(self, state: Any) -> SimulatorState:
        if not isinstance(state, SimulatorState):
            raise InputError(f"state must come from reset or step, and not be a {type(state).__name__}.")
        if state.hidden.shape[-1] - self._hidden_size not in self._plants:
            raise InputError("This state is of a Simulator with another robot or setup.")
        return state

    @functools.cached_property
    def _own(self) -> Array:
        return own_numbers(self.plant, self._varied, self._parameters, self.setup.servo)

    @functools.cached_property
    def _form(self) -> Hidden:
        sampled, ones = self._varied, np.ones(self.plant.dof)
        with np.errstate(all="ignore"):
            return _blank(sampled.for_run(ones, np.ones(sampled.own_size)), sampled.generators(np.array(0)))

    @functools.cached_property
    def _hidden_size(self) -> int:
        return as_vector(self._form).size

    @functools.cached_property
    def _places(self) -> Hidden:
        """Each number's index in `state.hidden`."""
        return from_vector(self._form, np.arange(float(self._hidden_size)))

    def _signature(self) -> dict[str, Any]:
        signature = {
            "joints": self.plant.joint_names,
            "action": self.action,
            "dt": self.dt,
            "control period": self.period,
            "delay": self.setup.delay,
            "hidden state": [np.shape(x) for x in flatten(self._form)[0]],
        }
        return json.loads(json.dumps(signature))


def _as_mask(name: str, mask: Any) -> Any:
    if is_foreign(mask):
        return mask * 1.0
    if (array := np.asarray(mask)).dtype != bool:
        raise InputError(f"{name} must be True or False, or an array of those, not {array.dtype}.")
    return array.astype(float)


@dataclass(frozen=True)
class _Context:
    sampled: SampledPlant
    wrenches: Array  # the setup's, at the start
    action: str
    marks: bool
    frames: tuple[str, ...]  # of a step's own wrenches


def _blank(sampled: SampledPlant, generator: Array) -> Hidden:
    zeros = np.zeros(sampled.dof)
    return Hidden.of(sampled.start(zeros, zeros, generator, switched=True), sampled.dt, zeros, zeros)


def _start(context: _Context, q: Array, qd: Array, own: Array, generator: Array, **_: Any) -> SimulatorState:
    sampled = context.sampled.for_run(q, own)
    state = sampled.start(q, qd, generator, switched=True)
    sensors = sampled.sense(state, sampled.applied(context.wrenches), sampled.dt * sampled.period_steps)
    hidden = Hidden.of(state._replace(sensors=sensors), sampled.dt, np.zeros(len(q)), q)
    return SimulatorState(q, qd, np.concatenate([as_vector(hidden), q, own]))


def _step(context: _Context, *values: Any, names: tuple[str, ...]) -> SimulatorState:
    """Send the action, actuate for a period, and sense."""
    (q, qd, vector, action), given = values[:4], dict(zip(names, values, strict=True))
    dof, pushes = len(q), values[len(values) - len(context.frames) :]
    vector, constants = np.split(vector, [-dof - context.sampled.own_size])
    sampled = context.sampled.for_run(constants[:dof], constants[dof:])
    sampled = replace(sampled, frames=sampled.frames + context.frames)
    hidden = from_vector(_blank(sampled, sampled.generators(np.array(0))), vector)
    state, period = hidden.sampled_state(q, qd), sampled.dt * sampled.period_steps

    def wrenches(k: Scalar) -> dict[str, Array]:
        return sampled.applied([*(row(given["timed"], k) if "timed" in given else context.wrenches), *pushes])

    def each(carry: tuple[SampledState, Array], k: Scalar) -> Any:
        after, demand = sampled.actuate(carry[0], wrenches(k))
        return (after, carry[1] + limited(sampled.plant, demand)), None, False

    zeros, goal = np.zeros(dof), hidden.goal
    if context.action == "torque":
        command = np.array([action])
    else:
        speed = action if context.action == "velocity" else zeros
        goal = (
            action if context.action == "position" else _within_reach(sampled, state, goal + speed * period)
        )
        command = np.array([zeros, goal, speed, given.get("enabled", 1.0) + zeros])
    carry = state._replace(commands=sampled.send(state, command)), zeros
    state, total = each(carry, 0.0)[0] if sampled.period is None else scan(each, carry, sampled.period)[0]
    state = state._replace(sensors=sampled.sense(state, wrenches(sampled.period_steps), period))

    after = Hidden.of(state, sampled.dt, total / sampled.period_steps, goal)
    results = state.arm.position[:dof], state.arm.velocity[:dof], as_vector(after)
    valid, bounded = all_of(less(abs(as_vector(values[3:])), np.inf)), is_bounded(state.arm, sampled.dt)
    valid = logical_and(valid, _keeps_time(hidden.t, hidden.steps, sampled.dt))
    if context.marks:
        bounded = logical_and(bounded, hidden.diverged == 0.0)
        frozen = q, qd, as_vector(hidden._replace(diverged=1.0))
        results = tuple(where(bounded, new, old) for new, old in zip(results, frozen, strict=True))
    spoilt = where(logical_and(valid, context.marks or bounded), 0.0, np.nan)
    return SimulatorState(results[0] + spoilt, results[1] + spoilt, np.concatenate([results[2], constants]))


def _keeps_time(t: Scalar, steps: Scalar, dt: Scalar) -> Scalar:
    """False for the state of a simulator with another `dt`. It allows for the rounding of float32."""
    return less_equal(abs(steps * dt - t), 1e-5 * t)


def _within_reach(sampled: SampledPlant, state: SampledState, goal: Array) -> Array:
    """A goal that integrates velocities must not wind up: past a stop, or past the servo's full torque."""
    plant, servo = sampled.plant, sampled.plant.servo
    assert servo is not None
    most = plant.model.limits.effort
    if servo.stall_torque is not None:
        most = where(less(0.0, servo.stall_torque), clip(servo.stall_torque, 0.0, most), most)
    lead = most / servo.kp + (0.0 if servo.dead_band is None else servo.dead_band)
    here = plant.at_motors(state.arm.position)
    lag = sampled.dt * (sampled.lag + (1 + sampled.queued) * sampled.period_steps)
    lead = lead + abs(plant.at_motors(state.arm.velocity)) * (
        lag + (0.0 if servo.delay is None else servo.delay)
    )
    goal = clip(goal, here - lead, here + lead)
    return goal if plant.stops is None else clip(goal, *plant.stops)


def _merge(_: None, mask: Scalar, *parts: Array) -> SimulatorState:
    fresh, (*old, hidden, missing) = parts[:3], parts[3:]
    pairs = zip(fresh, (*old, np.concatenate([hidden, missing])), strict=True)
    return SimulatorState(*(where(mask != 0.0, new, kept) for new, kept in pairs))
