"""Ways in which a real arm differs from its model, as rows of `robot.parameters`."""

from __future__ import annotations

import os
import warnings

import numpy as np
from numpy.typing import ArrayLike

from armwright import identification
from armwright.errors import ArmwrightWarning, InputError, unknown_name
from armwright.files import PathLike
from armwright.model.drive import SIGNED_TERMS
from armwright.model.parameters import FRICTION_TERMS, LINK_UNITS, drive_units, split_parameters
from armwright.robot.robot import Robot, require_robot
from armwright.simulation.servo import Servo
from armwright.simulation.setup import Setup
from armwright.spatial import Inertia
from armwright.spatial.inertia import from_pseudo_inertia, pseudo_inertia
from armwright.studies.work import as_seed
from armwright.tables.table import read_table
from armwright.values import Array, as_finite, as_number, as_whole

MOST_TRIALS = 100_000
_USUAL_TRIALS = 100
_LARGEST_ERROR = 4  # a greater number is more likely a percentage
_DRAWS_PER_LINK = 13  # its mass, a shift, and a 3 × 3 distortion
_MOST_LOAD_FRICTION = 0.99  # gears lock at 1
# The ten parameters as a linear map of a pseudo-inertia's entries.
_TO_PARAMETERS = np.array(
    [[from_pseudo_inertia((x + x.T) / 2).parameters for x in row] for row in np.eye(16).reshape(4, 4, 4, 4)]
)


def perturbed_parameters(robot: Robot, error: float, count: int, seed: int = 0) -> Array:
    """`count` rows of parameters, each of an arm that could be built. More rows leave the first unchanged.

    Each link's mass and each drive term is off by up to the share `error`, uniformly. A link's matter is
    also moved, by up to half that share of its RMS distance from the link's origin, and distorted about its
    centre. As that only moves matter about, every inertia stays physical.
    """
    require_robot("perturbed_parameters", robot)
    if not 0 <= (error := as_number("The model error", error)) < 1:
        raise InputError(f"The model error is a share from 0 to below 1, such as 0.2, not {error:g}.")
    count = as_whole("trials", count, 1, MOST_TRIALS)
    links, drives = split_parameters(robot.model, robot.parameters)
    size = (count, len(links) * _DRAWS_PER_LINK + drives.size)
    draws = error * np.random.default_rng(as_seed(seed)).uniform(-1.0, 1.0, size)
    *by_link, by_drive = np.split(draws, _DRAWS_PER_LINK * np.arange(1, len(links) + 1), axis=1)
    terms = drives * (1.0 + by_drive.reshape(count, *drives.shape))
    for i, name in enumerate(drive_units(robot.model)):
        if name == "load_friction":
            terms[:, i] = np.minimum(terms[:, i], np.maximum(drives[i], _MOST_LOAD_FRICTION))
    return np.hstack([*map(_perturbed_link, links, by_link), terms.reshape(count, -1)])


def fitted_parameters(
    robot: Robot, uncertainty: identification.Uncertainty | PathLike, count: int | None, seed: int
) -> Array:
    """Rows of parameters that are drawn from the uncertainty of the fit that gave this robot."""
    count = as_whole("trials", _USUAL_TRIALS if count is None else count, 1, MOST_TRIALS)
    return _opened(uncertainty).sample(robot, count, as_seed(seed))


def fitted_servos(
    robot: Robot,
    setup: Setup,
    uncertainty: identification.Uncertainty | PathLike | None,
    rows: Array | None,
    seed: int,
) -> Servo | None:
    """Those that go with the `rows` of `fitted_parameters`, about the setup's own, if the fit has servos."""
    if uncertainty is None or rows is None or setup.servo is None:
        return None
    return _opened(uncertainty).servos(robot, len(rows), as_seed(seed), about=setup.servo)


def _opened(uncertainty: identification.Uncertainty | PathLike) -> identification.Uncertainty:
    if isinstance(uncertainty, str | os.PathLike):
        return identification.read_uncertainty(uncertainty)
    if not isinstance(uncertainty, identification.Uncertainty):
        raise InputError(
            f"uncertainty must be `fit.uncertainty` or a path, not a {type(uncertainty).__name__}."
        )
    return uncertainty


def _perturbed_link(parameters: Array, draws: Array) -> Array:
    """The map r → A r + b of its matter takes the pseudo-inertia J to T J Tᵀ, with T = [A b; 0 1]."""
    J, mass = pseudo_inertia(Inertia.from_parameters(parameters)), parameters[0]
    centre, size = (J[:3, 3] / mass, np.sqrt(abs(np.trace(J[:3, :3])) / mass)) if mass else (np.zeros(3), 0.0)
    distortion = draws[:, 4:].reshape(-1, 3, 3) / 4
    T = np.tile(np.eye(4), (len(draws), 1, 1))
    T[:, :3, :3] += distortion
    T[:, :3, 3] = draws[:, 1:4] * size / (2 * np.sqrt(3)) - distortion @ centre
    moved = (1.0 + draws[:, :1, None]) * (T @ J @ T.swapaxes(1, 2))
    return np.einsum("nij,ijk->nk", moved, _TO_PARAMETERS)


def error_factors(robot: Robot, mass: float = 0.0, friction: float = 0.0) -> Array:
    """On each parameter, for links that are heavier and friction that is greater by these shares."""
    for name, share in (("mass_error", mass), ("friction_error", friction)):
        if not -1 < as_number(name, share) <= _LARGEST_ERROR:
            raise InputError(
                f"{name} is a share above -1 and up to {_LARGEST_ERROR}, such as 0.2 for 20%, not {share:g}."
            )
    drives = [1.0 + friction * (name in FRICTION_TERMS) for name in drive_units(robot.model)]
    links = np.full(len(robot.model.bodies) * len(LINK_UNITS), 1.0 + mass)
    return np.append(links, np.repeat(drives, robot.dof))


def checked_samples(robot: Robot, parameters: ArrayLike) -> Array:
    """Rows of parameters, once they are known to fit the robot and to create no energy."""
    rows, names = as_finite("parameters", parameters), robot.parameter_names
    if rows.ndim != 2 or rows.shape[1] != len(names) or not 0 < len(rows) <= MOST_TRIALS:
        raise InputError(
            f"parameters must be 1 to {MOST_TRIALS:,} rows of {len(names)} values, not of shape {rows.shape}."
        )
    signed = {*LINK_UNITS, *SIGNED_TERMS} - {"m"}
    unsigned = [name.rpartition(".")[2] not in signed for name in names]
    if (negative := (rows < 0) & unsigned).any():
        row, column = np.argwhere(negative)[0]
        raise InputError(f"Sample {row + 1} has a negative {names[column]}, {rows[row, column]:g}.")
    return rows


def read_samples(path: PathLike, robot: Robot) -> Array:
    """A table with a row a trial, headed by some of `robot.parameter_names`. The others keep their values."""
    table, names = read_table(path), robot.parameter_names
    places = {name.casefold(): i for i, name in enumerate(names)}
    columns: dict[int, int] = {}
    for column, header in enumerate(table.names):
        if "." not in header:  # a remark, or the trial's number
            continue
        if (place := places.get(header.casefold())) is None:
            raise InputError(f"{path}: {unknown_name('parameter', header, names)}")
        if columns.setdefault(place, column) != column:
            raise InputError(f"{path} has two columns for {names[place]}.")
    if not columns:
        raise InputError(f"{path} needs a header of parameter names, such as {names[0]}.")
    if others := [name for name in table.names if "." not in name]:
        message = f"{path}: these columns are not parameters, and are ignored: {', '.join(others)}."
        warnings.warn(message, ArmwrightWarning, stacklevel=2)
    rows = np.tile(robot.parameters, (len(table.lines), 1))
    rows[:, list(columns)] = table.numbers(columns.values())
    return checked_samples(robot, rows)
