"""The plant as a digital controller meets it: `sense` it, `send` it a command, and let it `actuate`.

`simulate` and `Simulator` are loops round those three, which are traced.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from armwright.control.controller import State
from armwright.errors import InputError
from armwright.mechanics.regrouping import regrouped
from armwright.model.model import Model
from armwright.model.parameters import with_parameters
from armwright.robot.robot import Robot
from armwright.simulation.forces import demanded_torque, outside_wrenches, plane_contacts, sensed_wrench
from armwright.simulation.integrator import FINE_STEP, Inputs, integrate, with_heat, with_ramp
from armwright.simulation.noise import normal_pairs, seeded
from armwright.simulation.plant import Plant, PlantState
from armwright.simulation.servo import ServoLaw
from armwright.simulation.setup import Setup, SharedSetup
from armwright.simulation.step_size import count_substeps
from armwright.trace import Scalar, clip, less, rint, where
from armwright.values import Array, per_joint

MOST_DELAYED_COMMANDS = 100  # control periods

Wrenches = Mapping[str, Array]


class Sensors(NamedTuple):
    measured: State  # the last reading
    generator: Array  # of the noise, if there is any


class Commands(NamedTuple):
    """Each has a row of torques; for a servo also of goal positions and velocities, and maybe of switches."""

    queue: Array  # on their way to the motors, or in force; newest first
    age: Scalar  # of the newest, in steps


class SampledState(NamedTuple):
    steps: Scalar
    arm: PlantState
    sensors: Sensors
    commands: Commands


@dataclass(frozen=True, eq=False)
class SampledPlant:
    """Its floats and arrays are inputs of the code. All else, a None included, decides what code there is."""

    plant: Plant  # without its stops, which depend on the start
    dt: float
    coarse: bool  # whether its substeps are checked
    substeps: float | None  # the least that its springs need in each step, if it has any
    period: float | None  # steps from one command to the next; None if every step has one
    queued: int  # whole periods of the delay
    lag: float  # the rest of it, in steps
    queue_length: int
    encoder_step: Array | None
    link_encoder: bool
    noise: Array | None  # the deviations of position and of velocity
    wrench_noise: Array | None  # and of the sensed wrench
    frames: tuple[str, ...]  # on which wrenches act
    sensed_frame: str | None
    stops: bool
    external: bool  # something else moves the arm
    varied: tuple[bool, ...] = ()  # with parameters as an input: which of them are not 0 in every run
    varied_servo: bool = False

    @staticmethod
    def of(
        robot: Robot,
        setup: Setup,
        dt: float,
        *,
        holder: Robot,
        sensed_frame: str | None,
        external: bool = False,
    ) -> SampledPlant:
        """If the arm holds itself up, it does so with the model of `holder`."""
        model, dof = robot.model, robot.dof
        if dof == 0:
            raise InputError(f"{robot.name!r} has no free joints to simulate.")
        period = _whole_steps("control_period", setup.control_period or dt, dt)
        least = most = delay = _whole_steps("delay", setup.delay, dt)
        if isinstance(setup, SharedSetup):  # the lag, which is an input, takes all beyond the least delay
            least, most = (round(x / dt) for x in setup.delays)
        servo = None if setup.servo is None else ServoLaw.of(setup.servo, dof)
        latest = 0.0 if servo is None or servo.delay is None else float(servo.delay.max())
        queued = least // period
        older = max(math.ceil((most + latest / dt) / period) - queued, int(period > 1))
        spanned = math.ceil((least + latest / dt) / period) if latest else queued
        if spanned > MOST_DELAYED_COMMANDS:
            raise InputError(
                f"A delay of {setup.delay + latest:g} s is {spanned} control periods, and the limit is "
                f"{MOST_DELAYED_COMMANDS}. Give a longer control_period."
            )
        holding = holder.model if setup.holds_gravity else None
        plant = Plant(model, servo, tuple(setup.planes), holding, walled=bool(setup.faults))
        deviations = ("position_noise", "velocity_noise") if setup.noisy else ()
        wrench_noise = np.repeat(setup.wrench_noise, 6 // np.size(setup.wrench_noise))
        return SampledPlant(
            plant,
            dt,
            coarse=dt > FINE_STEP,
            substeps=None if external else count_substeps(robot, plant, dt),
            period=float(period) if period > 1 else None,
            queued=queued,
            lag=float(delay - queued * period),
            queue_length=1 + queued + older,
            encoder_step=per_joint("encoder_step", setup.encoder_step, dof) if setup.quantised else None,
            link_encoder=setup.encoder == "link",
            noise=np.array([per_joint(x, getattr(setup, x), dof) for x in deviations])
            if deviations
            else None,
            wrench_noise=wrench_noise if sensed_frame and wrench_noise.any() else None,
            frames=tuple(map(model.frame_name, setup.wrenches)),
            sensed_frame=sensed_frame,
            stops=setup.stops and not external and plant.has_limits,
            external=external,
        )

    @property
    def dof(self) -> int:
        return self.plant.model.dof

    @property
    def period_steps(self) -> Scalar:
        return 1.0 if self.period is None else self.period

    @property
    def reads_true_state(self) -> bool:
        altered = self.noise is not None or self.encoder_step is not None or self.plant.elastic.any()
        return not (altered or self.sensed_frame or self.period is not None)

    @property
    def own_size(self) -> int:
        """A run's own numbers are those of its parameters, its servo and its substeps that vary."""
        size = len(self.varied) + self.varied_servo * len(ServoLaw.FIELDS) * self.dof
        return size + bool(size and self.substeps is not None)

    def model_with(self, own: Array) -> Model:
        if not self.varied:
            return self.plant.model
        return with_parameters(self.plant.model, own[: len(self.varied)] * np.array(self.varied, dtype=float))

    def for_run(self, q0: Array, own: Array) -> SampledPlant:
        """With one run's own numbers, and the stops for its start, in place."""
        model, servo, substeps = self.model_with(own), self.plant.servo, self.substeps
        if self.varied:
            model = regrouped(model, traced_too=True)
        if self.own_size and substeps is not None:
            own, substeps = own[:-1], own[-1]
        if servo is not None and self.varied_servo:
            servo = servo.with_terms(own[len(self.varied) :])
        plant = replace(self.plant, model=model, servo=servo)
        return replace(self, plant=plant.with_stops(q0) if self.stops else plant, substeps=substeps)

    def generators(self, seeds: Array) -> Array:
        quiet = self.noise is None and self.wrench_noise is None
        return np.zeros((*seeds.shape, 0)) if quiet else seeded(seeds)

    def applied(self, wrenches: Iterable[Array]) -> dict[str, Array]:
        """A wrench for each of `frames`, summed by frame: None and the tip's name are one frame."""
        totals: dict[str, Array] = {}
        for frame, wrench in zip(self.frames, wrenches, strict=True):
            totals[frame] = totals.get(frame, 0.0) + wrench
        return totals

    def start(self, q: Array, qd: Array, generator: Array, *, switched: bool = False) -> SampledState:
        """A reading and a command are due. The commands of a `switched` servo turn its torque on and off."""
        arm = self.plant.start(q, qd)
        measured = State(*self._at_encoders(arm), np.zeros(6) if self.sensed_frame else None)
        queue = np.zeros((self.queue_length, 3 + switched if self.plant.servo else 1, len(q)))
        return SampledState(0.0, arm, Sensors(measured, generator), Commands(queue, self.period_steps))

    def sense(self, state: SampledState, wrenches: Wrenches, elapsed: Scalar) -> Sensors:
        """A new reading, `elapsed` seconds after the last."""
        arm, (before, generator) = state.arm, state.sensors
        (q, qd), noise, wrench = self._at_encoders(arm), np.zeros((2, self.dof)), None
        if self.noise is not None:
            normal, generator = normal_pairs(generator, self.dof)
            noise = self.noise * normal
        q = q + noise[0]
        if self.encoder_step is not None:
            quantised = less(0.0, self.encoder_step)
            q = where(quantised, rint(q / self.encoder_step) * self.encoder_step, q)
            qd = where(quantised, where(state.steps == 0.0, qd, (q - before.q) * (1.0 / elapsed)), qd)
        if self.sensed_frame:
            links = arm.position[: self.dof]
            outside = outside_wrenches(self.plant, wrenches, links, arm.velocity[: self.dof], arm.anchors)
            wrench = sensed_wrench(self.plant, outside, links, self.sensed_frame)
            if self.wrench_noise is not None:
                normal, generator = normal_pairs(generator, 3)
                wrench = wrench + self.wrench_noise * normal.ravel()
        return Sensors(State(q, qd + noise[1], wrench), generator)

    def send(self, state: SampledState, command: Array) -> Commands:
        """Once a period. The first command fills the whole queue, and so acts at once."""
        older = (where(state.steps == 0.0, command, x) for x in state.commands.queue[:-1])
        return Commands(np.array([command, *older]), 0.0)

    def actuate(self, state: SampledState, wrenches: Wrenches) -> tuple[SampledState, Array]:
        """The state after one step of `dt`, and the torque that was demanded as it began."""
        plant, arm, command = self.plant, state.arm, self._in_force(state.commands)
        if plant.servo is not None and len(command) == 4:
            enabled = command[3] * (1.0 if plant.servo.enabled is None else plant.servo.enabled)
            plant, command = replace(plant, servo=replace(plant.servo, enabled=enabled)), command[:3]
        if self.external:  # it moves the links, but knows nothing of the servo
            arm = with_heat(plant, with_ramp(plant, arm, command, self.dt), command, self.dt)
        demand = demanded_torque(plant, command, arm)
        arm = replace(arm, anchors=self.contacts(arm)[1])
        if not self.external:
            arm = integrate(plant, arm, Inputs(command, wrenches), self.dt, self.substeps, coarse=self.coarse)
        commands = state.commands._replace(age=state.commands.age + 1.0)
        return SampledState(state.steps + 1.0, arm, state.sensors, commands), demand

    def contacts(self, arm: PlantState) -> tuple[Array, Array]:
        return plane_contacts(self.plant, arm.position[: self.dof], arm.velocity[: self.dof], arm.anchors)

    def _in_force(self, commands: Commands) -> Array:
        """The delayed command. One that a servo's own delay lets arrive within a step is averaged over it."""
        servo, arrived = self.plant.servo, commands.queue[self.queued :]
        lag = self.lag if servo is None or servo.delay is None else self.lag + servo.delay / self.dt
        command = arrived[-1]
        for k in reversed(range(len(arrived) - 1)):
            share = clip(commands.age + k * self.period_steps + 1.0 - lag, 0.0, 1.0)  # of k, or a newer one
            command = share * arrived[k] + (1.0 - share) * command
        return command

    def _at_encoders(self, arm: PlantState) -> tuple[Array, Array]:
        if self.link_encoder:
            return arm.position[: self.dof], arm.velocity[: self.dof]
        return self.plant.at_motors(arm.position), self.plant.at_motors(arm.velocity)


def _whole_steps(name: str, seconds: float, dt: float) -> int:
    steps = round(min(seconds / dt, 1e15))
    if abs(seconds / dt - steps) > 1e-6 * max(steps, 1) or (seconds and not steps):
        raise InputError(f"{name} is {seconds:g} s, which is not a whole number of steps of dt = {dt:g} s.")
    return steps
