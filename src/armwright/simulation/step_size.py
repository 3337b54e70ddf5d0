"""How finely the integrator must divide a step. Friction is implicit; springs and servos set the pace."""

import math

import numpy as np

from armwright.errors import InputError
from armwright.mechanics.friction import rotor_matrix
from armwright.mechanics.mass_solver import require_regular_mass
from armwright.mechanics.springs import greatest_stiffness
from armwright.model.drive import SPRING_FORCES
from armwright.model.model import sampled_poses
from armwright.model.parameters import LINK_UNITS, drive_units
from armwright.robot.robot import Robot
from armwright.robot.sampling import mass_matrices
from armwright.settings import Values
from armwright.simulation.integrator import LONGEST_SUBSTEP
from armwright.simulation.plant import Plant
from armwright.values import Array

MOST_SUBSTEPS = 10_000
_RADIANS_PER_SUBSTEP = 0.4  # of the fastest oscillation; the method is stable to 2
_DECAY_PER_SUBSTEP = 1.0  # of the fastest damper
_LIGHTEST_SHARE = 0.5  # of the robot's own inertia, for which its substeps are still enough
_POSES_PER_RUN = 8


def require_divisible(dt: float) -> None:
    if dt > MOST_SUBSTEPS * LONGEST_SUBSTEP:
        raise InputError(f"dt is {dt:g} s, and the limit is {MOST_SUBSTEPS * LONGEST_SUBSTEP:g} s.")


def count_substeps(robot: Robot, plant: Plant, dt: float) -> float | None:
    """None for a plant with nothing springy."""
    require_divisible(dt)
    springs = greatest_stiffness(plant.drives)
    if not (plant.elastic.any() or plant.bristled.any() or plant.servo or plant.planes or springs.any()):
        return None
    poses, dof, drives = sampled_poses(robot.model), robot.dof, plant.drives
    size = dof + plant.elastic.sum()

    # In the state's coordinates, each spring and damper adds its rate times rowᵀ row.
    at_links = np.eye(dof, size)
    at_drives = np.column_stack([plant.at_drives(unit) for unit in np.eye(size)])
    most_friction = drives.friction + drives.stiction + drives.load_friction * _largest_loads(robot, poses)
    dahl = np.divide(most_friction, drives.presliding, out=np.zeros(dof), where=drives.presliding > 0)
    elements: list[tuple[Array, Values, Values]] = [
        (at_drives - drives.coupling @ at_links, *plant.spring),
        (at_links, springs, np.zeros(dof)),
        (at_drives, drives.bristle_stiffness + 2 * dahl, 2 * drives.bristle_damping),  # twice, on reversal
    ]
    if plant.servo:
        elements.append((drives.uncoupling @ at_drives, plant.servo.kp, plant.servo.damping))
    for plane in plant.planes:
        directions = np.eye(3) if plane.friction else np.array([plane.normal])
        row = directions @ robot.jacobian(poses, plane.frame)[:, :3] @ at_links
        elements.append((row, np.array([plane.stiffness]), np.array([plane.damping])))

    links = mass_matrices(robot, poses) - rotor_matrix(drives) + rotor_matrix(plant.links.drives)
    require_regular_mass(plant.links, poses[np.argmin(np.linalg.eigvalsh(links)[:, 0])])
    mass = at_links.T @ links @ at_links + np.diag(
        np.append(np.zeros(dof), drives.rotor_inertia[plant.elastic])
    )

    rows, stiffnesses, dampings = zip(*elements, strict=True)

    def fastest(rates: tuple[Array, ...]) -> float:
        matrix = sum(row.swapaxes(-1, -2) @ (k[:, None] * row) for row, k in zip(rows, rates, strict=True))
        return np.abs(np.linalg.eigvals(np.linalg.solve(mass, matrix))).max()

    rate = max(math.sqrt(fastest(stiffnesses)) / _RADIANS_PER_SUBSTEP, fastest(dampings) / _DECAY_PER_SUBSTEP)
    if rate * dt > MOST_SUBSTEPS:
        raise InputError(
            f"The plant's springs and dampers are so stiff for its inertia that a step of {dt:g} s needs "
            f"{rate * dt:.3g} substeps, and the limit is {MOST_SUBSTEPS}. Check their units, or lower dt."
        )
    return float(max(1, math.ceil(rate * dt)))


def substeps_of_runs(robot: Robot, plant: Plant, substeps: float, parameters: Array) -> Array:
    """Each run's own count, which is more than the robot's where it is much lighter or stiffer."""
    elastic, poses = plant.elastic, sampled_poses(robot.model)[:_POSES_PER_RUN]
    rotors = len(LINK_UNITS) * len(robot.model.bodies) + np.flatnonzero(elastic)  # among the parameters
    linked = ~np.isin(range(parameters.shape[-1]), rotors)
    root = np.linalg.inv(np.linalg.cholesky(robot.mass_matrix(poses, parameters=robot.parameters * linked)))
    rows = parameters.reshape(-1, parameters.shape[-1])
    shares = (rows[:, rotors] / plant.drives.rotor_inertia[elastic]).min(axis=1, initial=1.0)
    for pose, scale in zip(poses, root, strict=True):
        masses = robot.mass_matrix(pose, parameters=rows * linked)
        shares = np.minimum(shares, np.linalg.eigvalsh(scale @ masses @ scale.T)[:, 0])
    # A run with no positive inertia fails in its first step, and is explained then.
    terms = np.repeat(list(drive_units(robot.model)), robot.dof)
    own, given = robot.parameters[-len(terms) :], rows[:, -len(terms) :]
    springy = np.isin(terms, (*SPRING_FORCES, "stiffness", "spring_damping")) & (own != 0)
    stiffer = np.abs(given[:, springy] / own[springy]).max(axis=1, initial=1.0)
    needed = substeps * np.maximum(1.0, _LIGHTEST_SHARE * stiffer / np.where(shares > 0, shares, 1.0))
    return np.minimum(np.ceil(needed), MOST_SUBSTEPS).reshape(parameters.shape[:-1])


def _largest_loads(robot: Robot, poses: Array) -> Array:
    if not robot.model.drives.has("load_friction"):
        return np.zeros(robot.dof)
    return 2 * np.abs(robot.gravity_torque(poses)).max(axis=0)
