"""One step of the plant under a held torque.

A plant without damping or friction gets the classical RK4. Otherwise the same four stages follow a
semi-implicit pair of tableaux: M(q) and the bias torque are taken from the explicit one, while friction
and the change of position use the velocity of the implicit one. That is L-stable and of third order, and
a stuck joint has no velocity in any stage, so it does not creep.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from armwright.mechanics.dynamics import bias_torque
from armwright.mechanics.mass_solver import factorise_mass
from armwright.model.model import Model
from armwright.simulation.sticking import sliding_velocity, stuck_joints
from armwright.trace import Array, Scalar, scan, where

_STAGES = 4


@dataclass(frozen=True)
class Plant:
    q: Array
    qd: Array
    slip: Array  # dry friction's mode: ±1 sliding, 0 stuck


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


def advance(model: Model, plant: Plant, tau: Array, dt: Scalar) -> Plant:
    stiff = model.drives.damping.any() or model.drives.friction.any()
    method = _semi_implicit() if stiff else _classical()
    start = np.array([plant.q, plant.qd])
    remembered = 3 if stiff else 1  # how many earlier stages a stage can draw on

    def stage(carry: tuple[Array, Array, Array], number: Scalar) -> Any:
        changes, total, slip = carry  # dt · (qd, qdd) of the latest stages, newest first; their weighted sum

        def drawn(tableau: Array) -> Array:
            by_age = (np.append(np.zeros(age), tableau.diagonal(-age)) for age in range(1, remembered + 1))
            return start + sum(_pick(number, column) * x for column, x in zip(by_age, changes, strict=True))

        q, qd = drawn(method.explicit)
        known = drawn(method.implicit)[1]
        net_torque = tau - bias_torque(model, q, qd)
        velocity, qdd, slip = _implicit_stage(model, q, known, net_torque, method.diagonal * dt, slip)
        change = dt * np.array([velocity, qdd])
        return (
            (np.array([change, *changes[:-1]]), total + _pick(number, method.weights) * change, slip),
            None,
            False,
        )

    nothing = np.zeros((remembered, *start.shape))
    (_, total, slip), _ = scan(stage, (nothing, nothing[0], plant.slip), _STAGES)
    q, qd = start + total
    return Plant(q, where(stuck_joints(model, slip), 0.0, qd), slip)


def _implicit_stage(
    model: Model, q: Array, known: Array, net_torque: Array, h: Scalar, slip: Array
) -> tuple[Array, Array, Array]:
    """The velocity v = known + h qdd and the acceleration, with M qdd = net_torque - friction(v)."""
    if model.drives.friction.any():
        velocity, slip = sliding_velocity(model, q, known, net_torque, h, slip)
        return velocity, (velocity - known) * (1.0 / h), slip
    damping = model.drives.damping
    qdd = factorise_mass(model, q, h * damping).solve(net_torque - damping * known)
    return known + h * qdd, qdd, slip


def _pick(number: Scalar, values: Array) -> Scalar:
    """values[number]. The stages are a loop, not four copies, which keeps the code in the CPU's cache."""
    picked = values[0]
    for i in range(1, len(values)):
        picked = where(number == i, values[i], picked)
    return picked
