"""A plant, a controller and a setup, checked against each other and put in the form that is compiled."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from armwright.control.controller import Controller
from armwright.control.guard.guard import Guard
from armwright.errors import InputError
from armwright.mechanics.regrouping import regrouped_inertias
from armwright.model.model import Model
from armwright.model.parameters import with_parameters
from armwright.robot.robot import Robot
from armwright.simulation.faults import NO_WALL, REQUESTS, Injection
from armwright.simulation.plant import Plant
from armwright.simulation.servo import ServoLaw
from armwright.simulation.setup import Setup
from armwright.simulation.step_size import count_substeps
from armwright.trace import maximum, minimum
from armwright.trace.trees import Structure, flatten, unflatten
from armwright.values import Array, as_flag, per_joint

MOST_DELAYED_COMMANDS = 100  # control periods


class RunInputs(NamedTuple):
    """What may differ between the runs of a batch, and stays the same during each. Some may be empty."""

    q0: Array
    qd0: Array
    gains: Array  # all of the controller's, end to end
    parameters: Array
    substeps: Array  # one number, if the run has its own parameters and the plant has substeps


@dataclass(frozen=True, eq=False)
class ClosedLoop:
    """Its floats and arrays are inputs of the code. All else, a None included, decides what code there is."""

    plant: Plant  # without its stops, which depend on the start
    # Each gain, which may be a batch, is only the range of its places in `RunInputs.gains`.
    law: Controller | None
    gain_count: int
    varied: tuple[bool, ...]  # with parameters as an input: which of them are not 0 in every run
    dt: float
    substeps: float | None  # of the integrator in each step
    period: float | None  # steps from one command to the next; None if every step has one, and at once
    delay: float  # steps, beyond the whole periods that the queue holds
    queue_length: int
    encoder_step: Array | None
    link_encoder: bool
    noisy: bool
    frames: tuple[str, ...]  # on which wrenches act
    stops: bool
    record: bool
    external: bool  # something else moves the plant
    faults: tuple[Injection, ...] = ()
    relayed: bool = False  # something else decides the command
    _flat: list[tuple[list[Any], Structure]] = field(default_factory=list, init=False, repr=False)

    @property
    def stores_measurement(self) -> bool:
        """Whether what the controller is told differs from the plant's state, or has to be passed on."""
        sensors = self.noisy or self.encoder_step is not None or bool(self.law and self.law.sensed_frame)
        return sensors or self.period is not None or self.relayed or bool(self.plant.elastic.any())

    def tree_flatten(self) -> tuple[list[Any], Structure]:
        """Done once, as a loop serves one call. A `cached_property` would hold a lock over a user's code."""
        if not self._flat:
            held = {name: x for name, x in vars(self).items() if name != "_flat"}
            self._flat.append(flatten(held, static_integers=True))
        return self._flat[0]

    @staticmethod
    def tree_unflatten(structure: Structure, leaves: tuple[Any, ...]) -> ClosedLoop:
        return ClosedLoop(**unflatten(structure, leaves))

    @staticmethod
    def of(
        robot: Robot, law: Controller | None, setup: Setup, dt: float, *, record: bool, external: bool
    ) -> ClosedLoop:
        _check_pairing(robot, law, setup)
        _check_faults(law, setup, external=external)
        model = robot.model
        period = _whole_steps("control_period", setup.control_period or dt, dt)
        queued, delay = divmod(_whole_steps("delay", setup.delay, dt), period)
        if queued > MOST_DELAYED_COMMANDS:
            raise InputError(
                f"A delay of {setup.delay:g} s is {queued} control periods, and the limit is "
                f"{MOST_DELAYED_COMMANDS}. Give a longer control_period."
            )
        servo = setup.servo and ServoLaw.of(setup.servo, robot.dof)
        holding = (law.robot if law else robot).model if setup.holds_gravity else None
        plant, places, gain_count = (
            Plant(model, servo, tuple(setup.planes), holding, walled=bool(setup.faults)),
            {},
            0,
        )
        for path, gain in law.gains.items() if law else ():
            places[path] = range(gain_count, gain_count + gain.shape[-1])
            gain_count += gain.shape[-1]
        encoder_step = per_joint("encoder_step", setup.encoder_step, robot.dof) if setup.quantised else None
        return ClosedLoop(
            plant,
            law and law.with_raw_gains(places),
            gain_count=gain_count,
            varied=(),
            dt=dt,
            substeps=None if external else count_substeps(robot, plant, dt),
            period=float(period) if period > 1 or setup.faults else None,
            delay=float(delay),
            queue_length=queued + 1,
            encoder_step=encoder_step,
            link_encoder=setup.encoder == "link",
            noisy=setup.noisy,
            frames=tuple(map(model.frame_name, setup.wrenches)),
            stops=bool(
                setup.stops and not external and np.isfinite([model.limits.lower, model.limits.upper]).any()
            ),
            faults=tuple(fault.injection(model, dt) for fault in setup.faults),
            record=as_flag("record", record),
            external=external,
        )

    def for_run(self, inputs: RunInputs) -> ClosedLoop:
        """With one run's own numbers in place. A joint that starts past a stop finds the stop there."""
        model, law, q0 = self.model_with(inputs.parameters), self.law, inputs.q0
        stops = (minimum(q0, model.limits.lower), maximum(q0, model.limits.upper)) if self.stops else None
        if self.faults and not self.external:  # any joint may meet a wall
            lower, upper = stops or np.outer([-np.inf, np.inf], np.ones(model.dof))
            stops = maximum(lower, -NO_WALL), minimum(upper, NO_WALL)
        if self.varied:
            model = model.with_inertias(dict(enumerate(regrouped_inertias(model, traced_too=True))))
        if law is not None and self.gain_count:
            law = law.with_raw_gains({path: inputs.gains[places] for path, places in law.gains.items()})
        substeps = next(iter(inputs.substeps), self.substeps)
        return replace(self, plant=replace(self.plant, model=model, stops=stops), law=law, substeps=substeps)

    def applied(self, wrenches: Array) -> dict[str, Array]:
        """A row's wrenches, summed by frame: None and the tip's name are one frame."""
        totals: dict[str, Array] = {}
        for frame, wrench in zip(self.frames, wrenches, strict=True):
            totals[frame] = totals.get(frame, 0.0) + wrench
        return totals

    def model_with(self, parameters: Array) -> Model:
        if not self.varied:
            return self.plant.model
        return with_parameters(self.plant.model, parameters * np.array(self.varied, dtype=float))


def _whole_steps(name: str, seconds: float, dt: float) -> int:
    steps = round(min(seconds / dt, 1e15))
    if abs(seconds / dt - steps) > 1e-6 * max(steps, 1) or (seconds and not steps):
        raise InputError(f"{name} is {seconds:g} s, which is not a whole number of steps of dt = {dt:g} s.")
    return steps


def _check_pairing(robot: Robot, law: Controller | None, setup: Setup) -> None:
    if robot.dof == 0:
        raise InputError(f"{robot.name!r} has no free joints to simulate.")
    if law is None:
        return
    ours, theirs = robot.joint_names, law.robot.joint_names
    if len(ours) != len(theirs) or any(a != b and b in ours for a, b in zip(ours, theirs, strict=True)):
        raise InputError(
            f"The plant's joints ({', '.join(ours)}) do not line up with the controller's "
            f"({', '.join(theirs)}). Give both the same joints in the same order."
        )
    if setup.holds_gravity and law.adds_gravity:
        raise InputError(
            "The arm holds itself up and the controller adds gravity too, so it would be added twice. "
            "Give the controller gravity=False."
        )


def _check_faults(law: Controller | None, setup: Setup, *, external: bool) -> None:
    if setup.faults and not (law and law.traced):
        raise InputError("Faults need a traced controller. A plain function can spoil its own readings.")
    kinds = {fault.kind for fault in setup.faults}
    if (requests := kinds & REQUESTS.keys()) and not isinstance(law, Guard):
        raise InputError(f"Only a guard answers a {min(requests)!r}. Simulate armwright.Guard(law).")
    if external and "blocked" in kinds:
        raise InputError("MuJoCo's joints cannot be blocked. Put a Plane in the arm's way.")
