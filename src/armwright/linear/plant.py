"""The simulated arm, linearised at rest in a pose."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from armwright.linear.system import StateSpace, differences
from armwright.mechanics.dynamics import external_torque
from armwright.mechanics.friction import rotor_matrix
from armwright.mechanics.mass_solver import require_regular_mass
from armwright.model.model import Model
from armwright.robot.robot import Robot
from armwright.simulation.forces import outside_wrenches, sensed_wrench
from armwright.simulation.sampled_plant import SampledPlant, Wrenches
from armwright.values import Array

_SLIDING = 1.0, 0.25  # rad/s, m/s: where square-root friction's slope is taken
_NEARLY_SINGULAR = 1e-9
_DRY = ("friction", "stiction", "load_friction", "presliding", "bristle_stiffness", "bristle_damping")


class LinearPlant(NamedTuple):
    """Its states are the positions of the joints and of the elastic drives' rotors, then their velocities."""

    system: StateSpace  # from the torques that arrive to the joints' positions
    sensors: Array  # the matrix that gives the measured positions and velocities, and any wrench
    wrench: Array  # that is measured at rest; empty without a sensor


def sliding_damping(model: Model) -> Array:
    """Of each drive while it slides. Dry friction is then a constant torque, and has no slope."""
    return np.asarray(
        model.drives.damping + model.drives.root_friction / np.sqrt(4 * model.by_kind(*_SLIDING))
    )


def sliding(robot: Robot) -> Robot:
    """With only the friction that has a slope while the joints slide."""
    return robot.cached(_sliding) if robot.model.drives.has("root_friction", *_DRY) else robot


def _sliding(robot: Robot) -> Robot:
    own = robot.with_drives(None, damping=0.0, root_friction=0.0, **dict.fromkeys(_DRY, 0.0))
    mimics = own.model.drives.damping  # which a free joint's own terms do not replace
    return own.with_drives(damping=np.maximum(sliding_damping(robot.model) - mimics, 0.0))


def linear_plant(
    robot: Robot, sampled: SampledPlant, holder: Robot, q: Array, applied: Wrenches
) -> LinearPlant:
    """M x'' + D x' + K x = Bᵀ tau. Gaps are closed, and no limit or stop acts."""
    plant, dof, drives = sampled.plant, robot.dof, robot.model.drives
    size = dof + int(plant.elastic.sum())
    at_links = np.eye(dof, size)
    at_drives = np.column_stack([plant.at_drives(unit) for unit in np.eye(size)])
    at_motors, twist = drives.uncoupling @ at_drives, at_drives - drives.coupling @ at_links

    links = robot.mass_matrix(q[None])[0] - rotor_matrix(drives) + rotor_matrix(plant.links.drives)
    if (inertias := np.linalg.eigvalsh(links))[0] <= _NEARLY_SINGULAR * inertias[-1]:
        require_regular_mass(plant.links, q)  # which names the joint, but is slow
    M = at_links.T @ links @ at_links + np.diag(np.append(np.zeros(dof), drives.rotor_inertia[plant.elastic]))
    stiffness, damping = plant.spring
    K = at_links.T @ _gravity_stiffness(robot, q) @ at_links + twist.T @ (stiffness[:, None] * twist)
    D = at_drives.T @ (sliding_damping(robot.model)[:, None] * at_drives) + twist.T @ (
        damping[:, None] * twist
    )

    # The arm's own loops run continuously, on what the motors' encoders tell.
    gain, own_K, own_D = np.ones(dof), np.zeros((dof, dof)), np.zeros((dof, dof))
    if plant.holding is not None:
        own_K = -_gravity_stiffness(holder, q)
    if (servo := plant.servo) is not None:
        gain = gain if servo.enabled is None else servo.enabled
        own_K, own_D = gain[:, None] * (own_K + np.diag(servo.kp)), np.diag(gain * servo.damping)
    forces = np.hstack([K + at_motors.T @ own_K @ at_motors, D + at_motors.T @ own_D @ at_motors])

    sensors = np.kron(np.eye(2), at_links if sampled.link_encoder else at_motors)
    wrench = np.zeros(6 if sampled.sensed_frame else 0)
    felt = np.zeros((len(wrench), 2 * size))
    if plant.planes or applied:
        at_rest, outside = np.append(q, np.zeros(dof)), _surroundings(sampled, applied, q)
        slopes = differences(outside, at_rest)[0] @ np.kron(np.eye(2), at_links)
        forces, felt = forces - at_links.T @ slopes[:dof], slopes[dof:]
        wrench = outside(at_rest[None])[0, dof:]

    A = np.vstack([np.eye(size, 2 * size, size), -np.linalg.solve(M, forces)])
    B = np.vstack([np.zeros((size, dof)), np.linalg.solve(M, at_motors.T * gain)])
    system = StateSpace(A, B, np.eye(dof, 2 * size), np.zeros((dof, dof)))
    return LinearPlant(system, np.vstack([sensors, felt]), wrench)


def _gravity_stiffness(robot: Robot, q: Array) -> Array:
    """∂g/∂q. At rest the inverse dynamics differ from g by a constant, and studies have compiled them."""
    return differences(lambda poses: robot.inverse_dynamics(poses, 0.0 * poses, 0.0 * poses), q)[0]


def _surroundings(sampled: SampledPlant, applied: Wrenches, pose: Array) -> Callable[[Array], Array]:
    """From rows of q and qd to the joint torques from outside, and then the wrench that is sensed."""
    plant, frame = sampled.plant, sampled.sensed_frame

    def one(state: Array) -> Array:
        q, qd = np.split(state, 2)
        wrenches = outside_wrenches(plant, applied, q, qd, plant.touching(pose))  # where friction holds it
        felt = sensed_wrench(plant, wrenches, q, frame) if frame else ()
        return np.append(external_torque(plant.model, q, wrenches), felt).astype(float)

    return lambda states: np.array([one(state) for state in states])
