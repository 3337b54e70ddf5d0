"""One stage of the integrator: the plant's equations of motion, with friction taken implicitly."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from armwright.mechanics.dynamics import bias_torque
from armwright.mechanics.friction import drive_efforts, dry_level, viscous_slope
from armwright.mechanics.mass import mass_matrix
from armwright.mechanics.mass_solver import factorise_mass
from armwright.mechanics.wrenches import external_torque
from armwright.simulation.forces import (
    bristle_friction,
    demanded_torque,
    limited,
    outside_wrenches,
    spring_torque,
)
from armwright.simulation.plant import Plant, PlantState
from armwright.simulation.sticking import sliding_velocity
from armwright.simulation.stops import Restraint
from armwright.trace import Scalar, clip, is_present, sign, where
from armwright.values import Array


@dataclass(frozen=True)
class Inputs:
    """What is held over a step."""

    command: Array  # see `demanded_torque`
    wrenches: Mapping[str, Array]


def rates(
    plant: Plant, at: PlantState, known: PlantState, h: Scalar, inputs: Inputs, restraint: Restraint
) -> PlantState:
    """The rates of position, velocity and bristles, with the new slip and load.

    All is evaluated `at` one state, but for friction, which acts on `known` + h · rates.
    """
    model, drives, elastic, dof = plant.model, plant.drives, plant.elastic, plant.model.dof
    q, qd, v = at.position[:dof], at.velocity[:dof], plant.at_drives(at.velocity)

    # In the drives' coordinates: what the motors push with, and what resists.
    level = dry_level(drives, v, at.load if at.load.size else np.zeros(dof))
    slope, grip = viscous_slope(drives, v), where(plant.sticky, level, 0.0)
    push = drive_efforts(
        drives, limited(plant, demanded_torque(plant, inputs.command, at.position, at.velocity))
    )
    push, bristle_rates = push - drives.offset, known.bristles
    if plant.bristled.any():
        friction, bristle_rates = bristle_friction(plant, known.bristles, v, level, h)
        push = push - friction
    spring = spring_torque(plant, at.position, at.velocity) if elastic.any() else np.zeros(dof)

    outside = external_torque(model, q, outside_wrenches(plant, inputs.wrenches, q, qd))
    net = drives.coupling.T @ where(elastic, spring, push) + outside - bias_torque(model, q, qd)
    net = net + restraint.inertia * restraint.acceleration
    links = _move_links(
        plant, q, known, net, where(elastic, 0.0, slope), where(elastic, 0.0, grip), h, restraint
    )
    rotors = _move_rotors(
        plant, known.velocity[dof:], (push - spring)[elastic], slope[elastic], grip[elastic], h
    )

    velocity, acceleration = (np.concatenate([a, b]) for a, b in zip(links[:2], rotors[:2], strict=True))
    slip, lost = (np.array(x, dtype=object) for x in links[2:])
    slip[elastic], lost[elastic] = rotors[2:]
    return replace(
        at,
        position=velocity,
        velocity=acceleration,
        bristles=bristle_rates,
        slip=slip[: at.slip.size],
        load=(push - lost)[: at.load.size],
    )


def _move_links(
    plant: Plant,
    q: Array,
    known: PlantState,
    net: Array,
    slope: Array,
    grip: Array,
    h: Scalar,
    restraint: Restraint,
) -> tuple[Array, Array, Array, Array]:
    """The joints' velocity and acceleration; each drive's slip, and the friction that it takes."""
    links, drives, dof = plant.links, plant.drives, plant.model.dof
    qd, slip = known.velocity[:dof], known.slip if known.slip.size else np.zeros(dof)
    if not (is_present(grip).any() or (drives.coupled and is_present(slope).any())):
        qdd = factorise_mass(links, q, h * slope + restraint.inertia).solve(net - slope * qd)
        return qd + h * qdd, qdd, slip, slope * (qd + h * qdd)

    # In the drives' coordinates: (M + h D) v = M v_known + h (net - dry friction).
    mass = drives.uncoupling.T @ (mass_matrix(links, q) + np.diag(restraint.inertia)) @ drives.uncoupling
    momentum = mass @ (drives.coupling @ qd) + h * drive_efforts(drives, net)
    v, slip = sliding_velocity(links, mass + np.diag(slope) * h, momentum, h * grip, slip)
    velocity = drives.uncoupling @ v
    return velocity, (velocity - qd) * (1.0 / h), slip, (momentum - mass @ v) * (1.0 / h)


def _move_rotors(
    plant: Plant, known: Array, net: Array, slope: Array, grip: Array, h: Scalar
) -> tuple[Array, Array, Array, Array]:
    """The same for the elastic drives' rotors, each of which is on its own."""
    inertia = plant.drives.rotor_inertia[plant.elastic]
    if not plant.stiff:
        return known, net / inertia, 0.0 * known, 0.0 * known
    momentum = inertia * known + h * net
    v = (momentum - clip(momentum, -h * grip, h * grip)) / (inertia + h * slope)
    return v, (v - known) * (1.0 / h), sign(v), (momentum - inertia * v) * (1.0 / h)
