"""The base parameters: the fewest combinations of the parameters that determine the joint torques."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from armwright.errors import InputError
from armwright.model.model import WORLD, Model
from armwright.model.parameters import LINK_UNITS, split_parameters
from armwright.robot.robot import Robot, require_robot
from armwright.spatial import Transform, cross
from armwright.values import Array, as_flag

MOST_MOVING_JOINTS = 150
_ROUNDED_ANGLE = 5e-3  # rad; 3.14 is π, and 1.57 is π/2
_LEAST_SINGULAR_VALUE = 1e-4  # of the scaled regressor; those of real arms are above 1e-2
_NOTHING = 1e-13  # beside the largest column, one of rounding errors
_STATES = 120
_MOST_TURNS = 1e3
# Which parameter of a link stays, and takes in others: as in Gautier and Khalil's rules, Iyy, mz and m go.
_PREFERENCE = ("Izz", "Ixx", "Ixy", "Ixz", "Iyz", "mx", "my", "Iyy", "mz", "m")


@dataclass(frozen=True, eq=False)
class BaseParameters:
    """`regressor(q, qd, qdd) @ values` is the robot's inverse dynamics. It prints as its combinations."""

    robot: Robot
    indices: NDArray[np.intp]  # of the parameters that stay, each of which names a combination
    matrix: Array = field(repr=False)  # takes the robot's parameters to the base parameters
    combinations: Mapping[str, Mapping[str, float]] = field(repr=False)  # the same, by name

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def names(self) -> tuple[str, ...]:
        """One for each base parameter, after the parameter that leads it."""
        return tuple(self.combinations)

    @property
    def units(self) -> tuple[str, ...]:
        """The SI unit of each."""
        units = self.robot.parameter_units
        return tuple(units[i] for i in self.indices)

    @property
    def values(self) -> Array:
        """The robot's own: `matrix @ robot.parameters`."""
        return self.matrix @ self.robot.parameters

    @property
    def formulas(self) -> tuple[str, ...]:
        """Such as `link1.Izz + link2.Iyy + 0.09 link3.m`."""
        return tuple(map(_formula, self.combinations.values()))

    def regressor(self, q: ArrayLike, qd: ArrayLike, qdd: ArrayLike) -> Array:
        """The columns `indices` of the robot's regressor."""
        return np.take(self.robot.regressor(q, qd, qdd), self.indices, axis=-1)

    def __str__(self) -> str:
        rows = zip(self.formulas, self.values, self.units, strict=True)
        return "\n".join(f"{formula} = {value:.6g} {unit}" for formula, value, unit in rows)


def base_parameters(robot: Robot, *, drives: bool | None = None) -> BaseParameters:
    """Find the base parameters of a robot's geometry, under its gravity.

    `drives` says whether rotor inertia, damping and friction count; by default, they do if the robot has any.
    Axes within 0.3° of parallel or perpendicular count as exactly so: a file's rounding adds no parameter.
    """
    require_robot("base_parameters", robot)
    model, names = robot.model, robot.parameter_names
    if len(model.bodies) > MOST_MOVING_JOINTS:
        raise InputError(f"Base parameters are limited to {MOST_MOVING_JOINTS} moving joints. Lock some.")
    if not model.dof:
        return BaseParameters(robot, np.zeros(0, dtype=int), np.zeros((0, 0)), {})
    if drives is None:
        drives = bool(split_parameters(model, robot.parameters)[1].any())

    real, scales = _sample(robot)
    squared = _squared(robot)
    ideal = real if squared is robot else _sample(squared, scales)[0]
    links, terms = split_parameters(model, np.arange(len(names)))
    order = [*links[:, [list(LINK_UNITS).index(name) for name in _PREFERENCE]].flat, *terms.flat]
    order = order if as_flag("drives", drives) else order[: links.size]
    kept = np.sort(np.array(order)[_independent_columns(ideal[:, order])])

    def coefficients(columns: Array, least: float) -> Array:
        """Every column as a combination of those that stay."""
        fit = np.zeros((len(kept), len(names)))
        fit[:, order] = np.linalg.lstsq(columns[:, kept], columns[:, order])[0]
        fit[np.abs(fit) < least] = 0.0
        fit[:, kept] = np.eye(len(kept))
        return fit * scales / scales[kept, None]

    combinations = {
        names[k]: {names[k]: 1.0} | {names[i]: float(row[i]) for i in np.flatnonzero(row)}
        for k, row in zip(kept, coefficients(ideal, 1e-8), strict=True)
    }
    return BaseParameters(robot, kept, coefficients(real, 1e-13), combinations)


def _sample(robot: Robot, scales: Array | None = None) -> tuple[Array, Array]:
    """The regressor at random states, reduced to a triangle, and the scales its columns were divided by.

    The states are such that gravity, speed and acceleration weigh the same, whatever the robot's size.
    """
    model = robot.model
    offsets = [np.linalg.norm(body.placement.translation) for body in model.bodies if body.parent != WORLD]
    length = float(max(offsets, default=0.0)) or 1.0
    rate = np.sqrt((np.linalg.norm(model.gravity) or 1.0) / length)  # 1/s
    travel = model.by_kind(1.0, length)  # m or rad
    q, qd, qdd = np.random.default_rng(0).normal(size=(3, _STATES, model.dof)) * travel
    qd = rate * qd
    if model.drives.has("stiction"):  # which shows only in a drive that creeps
        creeping = qd[::4] / (rate * travel) * model.drives.stribeck_velocity
        qd[::4] = creeping @ model.drives.uncoupling.T
    energies = robot.regressor(2.0 * _turns(model) * q, qd, rate**2 * qdd) * travel[:, None]
    triangle = np.linalg.qr(energies.reshape(_STATES * model.dof, -1) / np.sqrt(_STATES), mode="r")
    if scales is None:
        # A column may be small only because it should be zero, so none is scaled up past its unit's size.
        lever = {"kg": length**2, "kg m": length, "kg m^2": 1.0}
        least = np.tile([rate**2 * lever[unit] for unit in LINK_UNITS.values()], len(model.bodies))
        least = np.pad(least, (0, energies.shape[-1] - len(least)))
        scales = np.maximum(np.linalg.norm(triangle, axis=0), least)
        scales[scales < _NOTHING * scales.max()] = scales.max()  # such as load friction with no load
    return triangle / scales, scales


def _turns(model: Model) -> Array:
    """The turns of each free joint for one of its slowest mimic joint; 1 if any of them slides."""
    turns = np.ones(model.dof)
    for body in model.bodies:
        if body.multiplier:
            turns[body.coordinate] = max(turns[body.coordinate], 1.0 / abs(body.multiplier))
    turns[[body.coordinate for body in model.bodies if body.prismatic]] = 1.0
    return np.minimum(turns, _MOST_TURNS)


def _squared(robot: Robot) -> Robot:
    """The robot with the right angles that its file has rounded made exact; itself, if they all are."""
    bodies = [
        replace(body, placement=Transform(_square(body.placement.rotation), body.placement.translation))
        for body in robot.model.bodies
    ]
    pairs = zip(bodies, robot.model.bodies, strict=True)
    if all(np.abs(new.placement.rotation - old.placement.rotation).max() < 1e-9 for new, old in pairs):
        return robot
    return Robot.tree_unflatten(Robot, (replace(robot.model, bodies=tuple(bodies)),))


def _square(rotation: Array) -> Array:
    x, _, z = np.where(np.abs(rotation) < _ROUNDED_ANGLE, 0.0, rotation).T
    z = z / np.linalg.norm(z)
    y = cross(z, x) / np.linalg.norm(cross(z, x))
    return np.column_stack([cross(y, z), y, z])


def _independent_columns(matrix: Array) -> list[int]:
    """As many columns as the rank, the earliest first. One that adds very little waits for a later pass."""
    _, values, directions = np.linalg.svd(matrix, full_matrices=False)
    rank = int(np.sum(values > _LEAST_SINGULAR_VALUE))
    rest, chosen = values[:rank, None] * directions[:rank], list[int]()
    for least in 1e-2, 1e-4, 1e-7:
        for k in range(matrix.shape[1]):
            if len(chosen) < rank and (size := np.linalg.norm(rest[:, k])) > least:
                chosen.append(k)
                rest = rest - np.outer(rest[:, k] / size, rest[:, k] @ rest / size)
    return chosen


def _formula(combination: Mapping[str, float]) -> str:
    factors = ((name, "-" if x < 0 else "+", f"{abs(x):.6g} ") for name, x in combination.items())
    return " ".join(f"{sign} {'' if size == '1 ' else size}{name}" for name, sign, size in factors)[2:]
