"""Hard, inelastic joint stops.

A joint that would pass a stop gets, for one step, a huge virtual inertia and the force that gives it just
the acceleration it needs. That costs a diagonal term, and the other joints feel the impact as they should.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from armwright.mechanics.mass_solver import inertia_scales
from armwright.simulation.plant import Plant, PlantState
from armwright.trace import Scalar, any_of, less, logical_and, logical_or, maximum, minimum, when, where
from armwright.trace.derivatives import is_differentiating
from armwright.values import Array

_HEAVIER = 1e6  # than all that the joint moves
_MARGIN = 1e-7  # rad/s or m/s; rounding alone does not catch a joint that has just been let go
_RECOVERY = 0.1  # the share of an overshoot that is taken back each step
_OVERSHOOT = 1e-2, 1e-3  # rad, m


@dataclass(frozen=True)
class JointStops:
    """Those that act in one step."""

    side: Array  # ±1 at the upper or lower stop; 0 for a free joint
    inertia: Array
    acceleration: Array

    @staticmethod
    def of(plant: Plant, state: PlantState, h: Scalar) -> JointStops:
        dof = plant.model.dof
        free = JointStops(*np.zeros((3, dof)))
        if plant.stops is None:
            return free
        lower, upper = stops = plant.stops
        if is_differentiating():
            return JointStops.near(plant, stops, state, h)
        # Most steps are far from every stop, and skip the rest.
        ahead = state.position[:dof] + 2.0 * h * state.velocity[:dof]
        beyond = [
            *(lower - ahead)[plant.stopped[0]],
            *(ahead - upper)[plant.stopped[1]],
            state.stop @ state.stop,
        ]
        return when(
            functools.reduce(maximum, beyond) > 0.0,
            lambda _: JointStops.near(plant, stops, state, h),
            free,
            hoist=False,
        )

    @staticmethod
    def near(plant: Plant, stops: tuple[Array, Array], state: PlantState, h: Scalar) -> JointStops:
        dof = plant.model.dof
        q, qd = state.position[:dof], state.velocity[:dof]
        side, acceleration = np.zeros(dof), np.zeros(dof)
        for direction, stop, present in zip((-1.0, 1.0), stops, plant.stopped, strict=True):
            # With v' = gap / h - v / 2 it comes to rest on the stop in two steps.
            gap, speed = direction * (stop - q) * (1.0 / h), direction * qd
            allowed = maximum(gap - speed / 2, 0.0) + _RECOVERY * minimum(gap, 0.0)
            caught = logical_or(less(0.0, direction * state.stop), less(allowed + _MARGIN, speed))
            caught = logical_and(present, caught)
            side = where(caught, direction, side)
            acceleration = where(caught, direction * (allowed - speed) * (1.0 / h), acceleration)
        return JointStops(side, abs(side) * (_HEAVIER * inertia_scales(plant.model)), acceleration)

    def still_pressing(self, mean_acceleration: Array) -> Array:
        """`side` where the stop had to push, and 0 where it would have had to pull."""
        return where(less(0.0, self.side * (mean_acceleration - self.acceleration)), self.side, 0.0)


def overshoots(plant: Plant, before: Array, after: Array) -> Scalar:
    """Whether a joint has gone too far past a stop between two positions, as it sped up within the step."""
    if plant.stops is None:
        return False
    (lower, upper), allowed = plant.stops, plant.model.by_kind(*_OVERSHOOT)
    beyond = maximum(minimum(before, lower) - after, after - maximum(before, upper))
    return any_of(less(allowed, beyond))
