"""One step of the plant under a held command.

A plant without damping or friction gets the classical RK4. Otherwise the same four stages follow a
semi-implicit pair of tableaux: inertia, springs and the bias torque are taken from the explicit one, while
friction and the change of position come from the implicit one. That is L-stable and of third order, and
a stuck joint has no velocity in any stage, so it does not creep.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armwright.simulation.plant import Plant, PlantState
from armwright.simulation.stage import Inputs, rates
from armwright.simulation.stops import JointStops
from armwright.trace import Scalar, equal, logical_and, row, scan, where
from armwright.values import Array

_STAGES = 4


@dataclass(frozen=True)
class Tableaux:
    explicit: Array  # below the diagonal
    implicit: Array  # below the diagonal
    diagonal: float  # of the implicit one
    weights: Array


def _classical() -> Tableaux:
    lower = np.diag([0.5, 0.5, 1.0], k=-1)
    return Tableaux(lower, lower, 0.0, np.array([1.0, 2.0, 2.0, 1.0]) / 6)


def _semi_implicit() -> Tableaux:
    """Alexander's three-stage SDIRK after one extra stage, and an explicit partner with the same weights."""
    g = 0.43586652150845899941601945  # the root of 6g³ - 18g² + 9g - 1 that is L-stable
    c3 = (1 + g) / 2
    b2, b3 = -(6 * g * g - 16 * g + 1) / 4, (6 * g * g - 20 * g + 5) / 4
    implicit = np.array([[0, 0, 0, 0], [0, 0, 0, 0], [0, c3 - g, 0, 0], [0, b2, b3, 0]])

    # The explicit stages are at times c = (0, g, c3, 1), the implicit ones at (g, g, c3, 1). Third order asks
    # that b·A·c = 1/6 for both, and b·A·A·c = 1/24 gives the explicit part RK4's region of stability.
    a43 = (1 / 6 - g / 2) / (g * (c3 - g))
    a32 = 1 / (24 * g * g * a43)
    a42 = (1 / 2 - b3 * a32) / g - a43
    explicit = np.array([[0, 0, 0, 0], [g, 0, 0, 0], [c3 - a32, a32, 0, 0], [1 - a42 - a43, a42, a43, 0]])
    return Tableaux(explicit, implicit, g, np.array([0.0, b2, b3, g]))


def advance(
    plant: Plant, state: PlantState, inputs: Inputs, dt: Scalar, *, unrolled: bool = False
) -> PlantState:
    """The stages are a loop, which keeps the code in the cache, or else `unrolled`, to be differentiated."""
    method, dof = _semi_implicit() if plant.stiff else _classical(), plant.model.dof
    depth = 3 if plant.stiff else 1  # how many earlier stages a stage can draw on
    start, stops = _integrated(state), JointStops.of(plant, state, dt)

    def stage(carry: tuple[Array, Array, Array, Array], number: Scalar) -> Any:
        changes, total, slip, load = carry  # dt · rates of the last stages, newest first; their weighted sum

        def combined(tableau: Array) -> PlantState:
            by_age = (np.append(np.zeros(age), tableau.diagonal(-age)) for age in range(1, depth + 1))
            change = sum(row(column, number) * x for column, x in zip(by_age, changes, strict=True))
            return _with_integrated(replace(state, slip=slip, load=load), start + change)

        at, known, h = combined(method.explicit), combined(method.implicit), method.diagonal * dt
        # The explicit tableau's own positions are as accurate, but would slowly feed an undamped spring.
        at = replace(at, position=known.position + h * at.velocity)
        found = rates(plant, at, known, h, inputs, stops)
        change = dt * _integrated(found)
        total = total + row(method.weights, number) * change
        return (np.array([change, *changes[:-1]]), total, found.slip, found.load), None, False

    nothing = np.zeros((depth, len(start)))
    carry = nothing, nothing[0], state.slip, state.load
    if unrolled:
        for number in range(_STAGES):
            carry = stage(carry, float(number))[0]
    else:
        carry = scan(stage, carry, _STAGES)[0]
    _, total, slip, load = carry
    moved = _with_integrated(replace(state, slip=slip, load=load), start + total)
    if plant.stops is not None:
        mean_acceleration = _with_integrated(state, total).velocity[:dof] * (1.0 / dt)
        moved = replace(moved, stop=stops.still_pressing(mean_acceleration))
    return replace(moved, velocity=_zeroed_where_stuck(plant, moved)) if plant.sticky.any() else moved


def _integrated(state: PlantState) -> Array:
    return np.concatenate([state.position, state.velocity, state.bristles])


def _with_integrated(state: PlantState, values: Array) -> PlantState:
    position, velocity, bristles = np.split(values, [state.position.size, 2 * state.position.size])
    return replace(state, position=position, velocity=velocity, bristles=bristles)


def _zeroed_where_stuck(plant: Plant, state: PlantState) -> Array:
    """The velocities, rid of what rounding leaves in a drive that is stuck."""
    drives, dof = plant.drives, plant.model.dof
    stuck = logical_and(plant.sticky, equal(state.slip, 0.0))
    links = where(logical_and(~plant.elastic, stuck), 0.0, drives.coupling @ state.velocity[:dof])
    return np.concatenate([drives.uncoupling @ links, where(stuck[plant.elastic], 0.0, state.velocity[dof:])])
