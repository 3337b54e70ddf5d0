"""One stage of the integrator: the plant's equations of motion, with friction taken implicitly."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from armwright.mechanics.dynamics import bias_torque, external_torque
from armwright.mechanics.friction import drive_efforts, dry_friction_level, viscous_slope
from armwright.mechanics.mass import mass_matrix
from armwright.mechanics.mass_solver import factorise_joint_matrix, factorise_mass
from armwright.model.model import Model
from armwright.numerics.box_qp import solve_box_qp
from armwright.simulation.forces import (
    bristle_friction,
    demanded_torque,
    limited,
    outside_wrenches,
    spring_torque,
)
from armwright.simulation.plant import Plant, PlantState
from armwright.simulation.stops import JointStops
from armwright.trace import Scalar, clip, is_present, sign, where
from armwright.values import Array


@dataclass(frozen=True)
class Inputs:
    """What is held over a step."""

    command: Array  # see `demanded_torque`
    wrenches: Mapping[str, Array]


class _Solved(NamedTuple):
    """Of the links, or of the elastic drives' rotors."""

    velocity: Array
    acceleration: Array
    slip: Array  # of each drive
    friction: Array


def rates(
    plant: Plant, at: PlantState, known: PlantState, h: Scalar, inputs: Inputs, stops: JointStops
) -> PlantState:
    """The rates of position, velocity and bristles, with the new slip and load.

    All is evaluated `at` one state, but for friction, which acts on `known` + h · rates.
    """
    model, drives, elastic, dof = plant.model, plant.drives, plant.elastic, plant.model.dof
    q, qd, v = at.position[:dof], at.velocity[:dof], plant.at_drives(at.velocity)

    # In the drives' coordinates: what the motors push with, and what resists.
    level = dry_friction_level(drives, v, at.load if at.load.size else np.zeros(dof))
    slope, dry = viscous_slope(drives, v), where(plant.sticky, level, 0.0)
    push = drive_efforts(
        drives, limited(plant, demanded_torque(plant, inputs.command, at.position, at.velocity))
    )
    push, bristle_rates = push - drives.offset, known.bristles
    if plant.bristled.any():
        bristles, bristle_rates = bristle_friction(plant, known.bristles, v, level, h)
        push = push - bristles
    spring = spring_torque(plant, at.position, at.velocity) if elastic.any() else np.zeros(dof)

    outside = external_torque(model, q, outside_wrenches(plant, inputs.wrenches, q, qd))
    net = drives.coupling.T @ where(elastic, spring, push) + outside - bias_torque(model, q, qd)
    net = net + stops.inertia * stops.acceleration
    links = _move_links(plant, q, known, net, where(elastic, 0.0, slope), where(elastic, 0.0, dry), h, stops)
    rotors = _move_rotors(
        plant, known.velocity[dof:], (push - spring)[elastic], slope[elastic], dry[elastic], h
    )

    slip, friction = np.array(links.slip, dtype=object), np.array(links.friction, dtype=object)
    slip[elastic], friction[elastic] = rotors.slip, rotors.friction
    return replace(
        at,
        position=np.concatenate([links.velocity, rotors.velocity]),
        velocity=np.concatenate([links.acceleration, rotors.acceleration]),
        bristles=bristle_rates,
        slip=slip[: at.slip.size],
        load=(push - friction)[: at.load.size],
    )


def _move_links(
    plant: Plant,
    q: Array,
    known: PlantState,
    net: Array,
    slope: Array,
    dry: Array,
    h: Scalar,
    stops: JointStops,
) -> _Solved:
    """`slope` is each drive's viscous friction per speed, and `dry` the level of its dry friction."""
    links, drives, dof = plant.links, plant.drives, plant.model.dof
    qd, slip = known.velocity[:dof], known.slip if known.slip.size else np.zeros(dof)
    if not (is_present(dry).any() or (drives.coupled and is_present(slope).any())):
        qdd = factorise_mass(links, q, h * slope + stops.inertia).solve(net - slope * qd)
        return _Solved(qd + h * qdd, qdd, slip, slope * (qd + h * qdd))

    # In the drives' coordinates: (M + h D) v = M v_known + h (net - dry friction).
    mass = drives.uncoupling.T @ (mass_matrix(links, q) + np.diag(stops.inertia)) @ drives.uncoupling
    momentum = mass @ (drives.coupling @ qd) + h * drive_efforts(drives, net)
    v, slip = sliding_velocity(links, mass + np.diag(slope) * h, momentum, h * dry, slip)
    velocity = drives.uncoupling @ v
    return _Solved(velocity, (velocity - qd) * (1.0 / h), slip, (momentum - mass @ v) * (1.0 / h))


def _move_rotors(plant: Plant, known: Array, net: Array, slope: Array, dry: Array, h: Scalar) -> _Solved:
    """The same for the elastic drives' rotors, each of which is on its own."""
    inertia = plant.drives.rotor_inertia[plant.elastic]
    if not plant.stiff:
        return _Solved(known, net / inertia, 0.0 * known, 0.0 * known)
    momentum = inertia * known + h * net
    v = (momentum - clip(momentum, -h * dry, h * dry)) / (inertia + h * slope)
    return _Solved(v, (v - known) * (1.0 / h), sign(v), (momentum - inertia * v) * (1.0 / h))


def sliding_velocity(
    model: Model, matrix: Array, momentum: Array, bound: Array, slip: Array
) -> tuple[Array, Array]:
    """Solve matrix · v = momentum - bound · s, where s = sign(v), or anything in [-1, 1] if v = 0.

    `slip` is each joint's last mode: ±1 for sliding that way, 0 for stuck. Returns v, which is NaN if the
    modes do not settle, and the modes. The impulse bound · s solves a box QP whose multipliers are v.
    """
    if not is_present(bound).any():
        return factorise_joint_matrix(model, matrix).solve(momentum), slip
    most, factorise = 100 + 20 * is_present(bound).sum(), partial(factorise_joint_matrix, model)
    v, slip, settled = solve_box_qp(matrix, momentum, bound, slip, most, factorise)
    return v * where(settled, 1.0, math.nan), slip
