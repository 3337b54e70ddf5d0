"""A plant, a controller and a setup, checked against each other and put in the form that is compiled."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from armwright.control.controller import Controller
from armwright.control.guard.goal_guard import GoalGuard
from armwright.control.guard.guard import Guard
from armwright.errors import InputError
from armwright.robot.robot import Robot
from armwright.simulation.faults import NO_WALL, REQUESTS, Injection
from armwright.simulation.sampled_plant import SampledPlant
from armwright.simulation.setup import Setup
from armwright.trace import maximum, minimum
from armwright.trace.trees import Structure, flatten, unflatten
from armwright.values import Array, as_flag


class RunInputs(NamedTuple):
    """What may differ between the runs of a batch, and stays the same during each. Some may be empty."""

    q0: Array
    qd0: Array
    gains: Array  # all of the controller's, end to end
    own: Array  # see `SampledPlant.own_size`
    generator: Array  # of the noise, at the start


@dataclass(frozen=True, eq=False)
class ClosedLoop:
    """Its floats and arrays are inputs of the code. All else, a None included, decides what code there is."""

    sampled: SampledPlant
    # If it is traced. Each gain, which may be a batch, is only the range of its places in `RunInputs.gains`.
    law: Controller | None
    gain_count: int
    record: bool
    faults: tuple[Injection, ...]
    _flat: list[tuple[list[Any], Structure]] = field(default_factory=list, init=False, repr=False)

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
        if law is not None:
            _check_pairing(robot, law, setup)
        _check_faults(law, setup, external=external)
        holder, frame = (law.robot, law.sensed_frame) if law else (robot, None)
        sampled = SampledPlant.of(robot, setup, dt, holder=holder, sensed_frame=frame, external=external)
        law, places, gain_count = law if law and law.traced else None, {}, 0
        for path, shape in law.gain_shapes.items() if law else ():
            places[path] = range(gain_count, gain_count + math.prod(shape))
            gain_count += math.prod(shape)
        faults = tuple(fault.injection(robot.model, dt) for fault in setup.faults)
        return ClosedLoop(
            sampled, law and law.with_raw_gains(places), gain_count, as_flag("record", record), faults
        )

    def for_run(self, inputs: RunInputs) -> ClosedLoop:
        """With one run's own numbers in place."""
        sampled, law = self.sampled.for_run(inputs.q0, inputs.own), self.law
        if self.faults and not sampled.external:  # any joint may meet a wall
            lower, upper = sampled.plant.stops or np.outer([-np.inf, np.inf], np.ones(sampled.dof))
            stops = maximum(lower, -NO_WALL), minimum(upper, NO_WALL)
            sampled = replace(sampled, plant=replace(sampled.plant, stops=stops))
        if law is not None and self.gain_count:
            places = law.gains
            law = law.with_raw_gains(
                {x: inputs.gains[places[x]].reshape(shape) for x, shape in law.gain_shapes.items()}
            )
        return replace(self, sampled=sampled, law=law)


def _check_pairing(robot: Robot, law: Controller, setup: Setup) -> None:
    ours, theirs = robot.joint_names, law.robot.joint_names
    if len(ours) != len(theirs) or any(a != b and b in ours for a, b in zip(ours, theirs, strict=True)):
        raise InputError(
            f"The plant's joints ({', '.join(ours)}) do not line up with the controller's "
            f"({', '.join(theirs)}). Give both the same joints in the same order."
        )
    if law.sends_goals and not setup.servo:
        raise InputError(
            "This controller sends goals, which need a servo: Setup(servo=armwright.Servo.of(robot))."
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
    if (requests := kinds & REQUESTS.keys()) and not isinstance(law, Guard | GoalGuard):
        raise InputError(f"Only a guard answers a {min(requests)!r}. Simulate armwright.Guard(law).")
    if external and "blocked" in kinds:
        raise InputError("MuJoCo's joints cannot be blocked. Put a Plane in the arm's way.")
