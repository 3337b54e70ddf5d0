"""Several controllers on the same moves."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from armwright.control import PID, ComputedTorque, Controller
from armwright.control.default_gains import BANDWIDTH, PERIOD
from armwright.errors import DivergenceError, InputError
from armwright.robot.loading import two_link
from armwright.robot.robot import Robot
from armwright.simulation import Run, simulate
from armwright.studies.moves import default_moves
from armwright.trace import Array
from armwright.trajectory import Trajectory, quintic

SETTLING = 1.6  # a run lasts this many times its move, so that errors include the hold at the end
_NEGLIGIBLE = 1e-12  # rad or m: an error below it is rounding, and makes no ratio


@dataclass(frozen=True, eq=False)
class Comparison:
    """Every figure is per joint, so metres and radians are never pooled."""

    plant: Robot
    controllers: Mapping[str, Controller]  # the first is the baseline
    moves: Mapping[str, Trajectory]
    dt: float
    runs: Mapping[str, Mapping[str, Run]]  # by move, then by controller

    @property
    def baseline(self) -> str:
        return next(iter(self.controllers))

    @property
    def moving(self) -> Array:
        """Which joints any of the moves turns or slides."""
        travel = [np.ptp(runs[self.baseline].q_ref, axis=0) for runs in self.runs.values()]
        return np.max(travel, axis=0) > _NEGLIGIBLE

    def lead(self, move: str, controller: str) -> Array:
        """The baseline's RMS error over this controller's. It is infinite where that has none."""
        return _ratio(self.runs[move][self.baseline].rms_error, self.runs[move][controller].rms_error)

    def degradation(self, controller: str) -> Array:
        """The RMS error on the last move over that on the first."""
        runs = [by_controller[controller] for by_controller in self.runs.values()]
        return _ratio(runs[-1].rms_error, runs[0].rms_error)


def _ratio(errors: Array, others: Array) -> Array:
    fallback = np.where(errors > _NEGLIGIBLE, np.inf, 1.0)
    return np.divide(errors, others, out=fallback, where=others > _NEGLIGIBLE)


def default_controllers(
    robot: Robot, bandwidth: float = BANDWIDTH, dt: float = PERIOD
) -> dict[str, Controller]:
    return {
        "PID + gravity": PID(robot, bandwidth=bandwidth, period=dt),
        "computed torque": ComputedTorque(robot, bandwidth=bandwidth),
    }


def compare(
    plant: Robot,
    controllers: Mapping[str, Controller] | None = None,
    moves: Mapping[str, Trajectory] | None = None,
    dt: float = PERIOD,
    progress: Callable[[float], None] | None = None,
) -> Comparison:
    """Simulate each named controller on each named move, and on a hold of 0.6 times its duration after it.

    The defaults are PID with gravity compensation against computed torque, on a slow and a fast move.
    """
    controllers = default_controllers(plant, dt=dt) if controllers is None else controllers
    moves = default_moves(plant) if moves is None else moves
    for name, items, kind in (("controllers", controllers, Controller), ("moves", moves, Trajectory)):
        if not (isinstance(items, Mapping) and items and all(isinstance(x, kind) for x in items.values())):
            raise InputError(f"{name} must be a dict from names to at least one {kind.__name__}.")

    runs: dict[str, dict[str, Run]] = {name: {} for name in moves}
    pairs = [(move, law) for move in moves for law in controllers]
    for done, (move, law) in enumerate(pairs):

        def report(share: float, done: int = done) -> None:
            if progress:
                progress((done + share) / len(pairs))

        duration = SETTLING * np.max(moves[move].duration)
        try:
            run = runs[move][law] = simulate(
                plant, controllers[law], moves[move], duration, dt, progress=report
            )
        except DivergenceError as error:
            raise DivergenceError(f"With {law}, on the {move} move: {error}") from None
        if run.q.ndim > 2:
            raise InputError(f"{law!r} on {move!r} is a batch. Use `simulate` for batches.")
    return Comparison(plant, dict(controllers), dict(moves), dt, runs)


def published_comparison() -> Comparison:
    """The two-link experiment of the AEGLOSLAB control engineering handbook, section 7.10.6."""
    arm = two_link()
    controllers = {
        "PID + gravity": PID(arm, kp=225, ki=20, kd=30),
        "computed torque": ComputedTorque(arm, kp=225, kd=30),
        "computed torque believing m2 = 1.2": ComputedTorque(two_link(m2=1.2), kp=225, kd=30),
    }
    moves = {name: quintic([0.0, 0.0], [math.pi / 2] * 2, T) for name, T in (("slow", 2.0), ("fast", 0.4))}
    return compare(arm, controllers, moves, dt=5e-4)
