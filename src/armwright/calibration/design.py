"""The poses that are worth measuring: those that leave the least expected error over the arm's range."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from armwright.calibration.problem import Frames, Problem, Reading
from armwright.calibration.solver import posterior
from armwright.calibration.terms import GEOMETRY, LEVER, ErrorModel
from armwright.errors import InputError, unknown_name
from armwright.files import PathLike
from armwright.findings import Finding
from armwright.identification.threads import serial_blas
from armwright.model.model import sampled_poses
from armwright.robot.robot import Robot, require_robot
from armwright.spatial import Transform
from armwright.tables.columns import joint_headers
from armwright.tables.table import write_table
from armwright.values import Array, as_array, as_positive, as_whole

if TYPE_CHECKING:
    from armwright.collision.clearance import Clearance

KINDS = ("points", "poses", "distances")
_MOST_POSES, _CANDIDATES, _MOST_ROUNDS = 1000, 1000, 200
_INSIDE = 0.95  # of each joint's range
_RANDOM_SETS = 15
_MARKER = (0.05, 0.05, 0.1)  # of the arm's size; off the last axis, as it must be to show that joint


@dataclass(frozen=True, eq=False)
class CalibrationPoses:
    """Poses to measure. Each is free; the way from one to the next is for `plan` to find."""

    robot: Robot
    q: Array  # (count, dof), with each followed by the nearest that is left
    expected_error: float  # m, RMS over the free range, of the marker after a fit of the geometry
    random_error: float  # the same for the median set of as many random free poses
    checked: str  # what they are clear of, in words
    findings: tuple[Finding, ...]

    def to_csv(self, path: PathLike) -> None:
        """Write them as waypoints. With the measured columns added, `read_measurements` reads the file."""
        write_table(path, joint_headers("q", self.robot.joint_names), self.q, self.robot.description.sources)


def calibration_poses(
    robot: Robot,
    count: int = 50,
    *,
    clearance: Clearance | None = None,
    measures: Literal["points", "poses", "distances"] = "points",
    frame: str | None = None,
    marker: ArrayLike | None = None,
    instrument: ArrayLike | None = None,
    facing: float | None = None,
    noise: float = 5e-5,
    seed: int = 0,
) -> CalibrationPoses:
    """Choose poses for `calibrate`, within the limits and free by `clearance`.

    clearance   by default, the links keep clear of each other and of the mounting plane
    marker      roughly where it is in `frame`, by default the tip
    instrument  roughly where it is in the world; distances and `facing` need it
    facing      the largest angle between the frame's z axis and the line from the marker to the instrument
    noise       of a measured coordinate, in m
    """
    from armwright.collision.checks import require_clearance
    from armwright.collision.clearance import Clearance

    require_robot("calibration_poses", robot)
    count, noise = as_whole("count", count, 4, _MOST_POSES), as_positive("noise", noise)
    rng = np.random.default_rng(as_whole("seed", seed, 0, 2**63))
    if measures not in KINDS:
        raise unknown_name("kind of measurement", measures, KINDS)
    if instrument is None and (measures == "distances" or facing is not None):
        raise InputError("For distances, or with facing=, give the position of the instrument=.")
    clearance = Clearance(robot) if clearance is None else clearance
    require_clearance(clearance, robot)
    arm = ErrorModel(robot, frame)
    point = arm.chain.size * np.array(_MARKER) if marker is None else as_array("marker", marker, (3,))
    place = np.zeros(3) if instrument is None else as_array("instrument", instrument, (3,))
    widest = math.pi if facing is None else as_positive("facing", facing)

    frames = Frames(
        Transform(),
        point[None],
        np.eye(3) if measures == "poses" else None,
        np.append(place, 0.0)[None] if measures == "distances" else None,
    )
    problem = Problem(arm, frames, GEOMETRY)
    free, q = _candidates(arm, clearance, rng, max(_CANDIDATES, 3 * count), point, place, widest)

    def read(q: Array) -> Reading:
        return problem.read(0 * problem.usual, q, problem.features(q))

    def mean_square(q: Array) -> Array:
        """The W for which the marker's mean squared error over these poses is tr(W Σ)."""
        rows = read(q).by_points.reshape(-1, len(problem.names))
        return rows.T @ rows / len(q)

    with serial_blas():
        angle_noise = noise / (LEVER * arm.chain.size)
        jacobian = read(q).jacobian / np.where(problem.is_angle, angle_noise, noise)[:, None]
        # The fit should outlast the scene, so the joints' whole range counts as much as the free part.
        weight, anywhere = (mean_square(x) for x in (free, sampled_poses(robot.model, 500, homing=False)))

        def error(chosen: Array | list[int]) -> float:
            return math.sqrt(np.sum(weight * _covariance(jacobian[chosen], problem.usual)))

        chosen = _exchange(jacobian, weight + anywhere, problem.usual, count)
        usual = np.median([error(rng.choice(len(q), count, replace=False)) for _ in range(_RANDOM_SETS)])
    poses = _in_short_order(q[chosen], arm.chain.default_start())
    return CalibrationPoses(robot, poses, error(chosen), float(usual), clearance.geometry, clearance.findings)


def _candidates(
    arm: ErrorModel,
    clearance: Clearance,
    rng: np.random.Generator,
    count: int,
    marker: Array,
    instrument: Array,
    widest: float,
) -> tuple[Array, Array]:
    """Free poses, and free ones at which the marker faces the instrument."""
    chain, free, visible = arm.chain, [], []
    for _ in range(_MOST_ROUNDS):
        q = np.tile(chain.default_start(), (count, 1))
        q[:, chain.joints] += _INSIDE * chain.span * (rng.random((count, len(chain))) - 0.5)
        free.append(q := q[clearance.free(q)])
        frame = arm.at(q)
        sight = instrument - frame.position - frame.rotation @ marker
        cosines = np.sum(sight * frame.rotation[:, :, 2], axis=1) / np.linalg.norm(sight, axis=1)
        visible.append(q[np.arccos(np.clip(cosines, -1, 1)) <= widest])
        if (found := sum(map(len, visible))) >= count:
            break
    if found < count / 3:
        raise InputError(
            f"Of {_MOST_ROUNDS * count:,} random poses, {sum(map(len, free)):,} are free"
            + (f" and {found} face the instrument" if widest < math.pi else "")
            + f", which is too few. Narrow the joints' limits to the space that is free. {clearance.geometry}"
        )
    return np.concatenate(free)[:count], np.concatenate(visible)[:count]


def _covariance(jacobians: Array, widths: Array) -> Array:
    rows = jacobians.reshape(-1, len(widths))
    return posterior(rows.T @ rows, widths)


def _exchange(jacobians: Array, weight: Array, widths: Array, count: int) -> list[int]:
    """Adds the best pose until there are enough, then swaps the early ones, which were chosen blind.

    A pose takes tr((1 + J Σ Jᵀ)⁻¹ J Σ W Σ Jᵀ) off the mean squared error tr(W Σ).
    """
    rows, chosen = jacobians.reshape(-1, len(widths)), list[int]()
    for _ in range(count + min(count, 60)):
        chosen = chosen[len(chosen) == count :]
        spread = (rows @ _covariance(jacobians[chosen], widths)).reshape(jacobians.shape)
        own = np.eye(jacobians.shape[1]) + spread @ jacobians.swapaxes(1, 2)
        felt = (spread.reshape(rows.shape) @ weight).reshape(spread.shape) @ spread.swapaxes(1, 2)
        gains = np.einsum("nii->n", np.linalg.solve(own, felt))
        gains[chosen] = -np.inf
        chosen.append(int(gains.argmax()))
    return chosen


def _in_short_order(q: Array, start: Array) -> Array:
    left, order = np.ones(len(q), bool), []
    for _ in q:
        order.append(np.where(left, np.abs(q - start).max(axis=1), np.inf).argmin())
        start, left[order[-1]] = q[order[-1]], False
    return q[order]
