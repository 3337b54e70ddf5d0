"""Checks what users pass to the solvers."""

import random
from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError
from armwright.ik.chain import Chain
from armwright.ik.goal import SETTINGS, SolverSettings, is_direction
from armwright.model.model import Model
from armwright.robot.robot import Robot
from armwright.spatial import Transform
from armwright.spatial.poses import pose_matrices, require_rigid
from armwright.trace import Argument
from armwright.values import Array, as_array, as_finite, as_numbers, as_positive, as_whole

TOLERANCE = 1e-6  # m and rad
LEAST_TOLERANCE = 1e-14
MOST_RESTARTS = MOST_ITERATIONS = 100_000


class HasMatrix(Protocol):
    """Such as SciPy's `RigidTransform`."""

    def as_matrix(self) -> Array: ...


# A 4 × 4 pose or a position, or a batch of them.
PoseLike: TypeAlias = ArrayLike | Transform | HasMatrix | Sequence[ArrayLike | Transform | HasMatrix]


def as_target(name: str, value: Any, with_axis: bool) -> tuple[Array, tuple[int, ...]]:
    """Poses or positions as an array, and the shape of one of them."""
    array = as_numbers(name, pose_matrices(value))
    if array.shape[-1:] == (3,):
        return array, (3,)
    if array.shape[-2:] != (4, 4):
        raise InputError(
            f"{name} must hold 4 × 4 poses or positions of 3 values, but its shape is {array.shape}."
        )
    if with_axis:
        raise InputError(f"axis goes with a position, but {name} is a whole pose, which already fixes it.")
    return array, (4, 4)


def chain_of(robot: Robot, frame: str) -> Chain:
    """For `robot.cached`."""
    return Chain(robot.model, frame)


def arguments(robot: Robot, shape: tuple[int, ...], with_axis: bool, *others: Argument) -> list[Argument]:
    """Of a kernel that takes one target of that shape."""
    axis = [Argument("axis", (3,))] if with_axis else []
    return [Argument("target", shape), Argument("q0", (robot.dof,)), SETTINGS, *others, *axis]


def explain_target(_: Model, state: dict[str, Array], place: str) -> None:
    """Say why a kernel refused its target."""
    if state["target"].shape == (4, 4):
        require_rigid("target", state["target"], place)
    if "axis" in state:
        require_direction(state["axis"], place)


def require_direction(axes: Array, place: str = "") -> None:
    """Of one axis, which is from `place`, or of a list of them."""
    with np.errstate(over="ignore"):
        lengths = np.linalg.norm(axes, axis=-1).ravel()
    if not (good := np.asarray(is_direction(lengths))).all():
        i = good.argmin()
        fault = "is zero, so it has no direction" if lengths[i] < 1 else "is too long to normalise"
        raise InputError(f"axis{f'[{i}]' if axes.ndim > 1 else place} {fault}.")


def as_tuple(name: str, values: Any) -> tuple[float, ...]:
    """A list of numbers in a form that can key a cache."""
    array = as_numbers(name, values)
    if array.ndim != 1:
        raise InputError(f"{name} must be one list of numbers, but its shape is {array.shape}.")
    return tuple(array.tolist())


def settings(
    with_axis: bool,
    tolerance: float,
    iterations: int,
    rotation_tolerance: float | None = None,
    tool_axis: ArrayLike | None = None,
    restarts: int = 0,
    seed: int = 0,
    weights: ArrayLike | None = None,
) -> Array:
    """The packed `SolverSettings`."""
    if tool_axis is not None and not with_axis:
        raise InputError("tool_axis needs axis: the direction in the world that it must take.")
    return SolverSettings(
        _tolerance("tolerance", tolerance),
        _tolerance("rotation_tolerance", tolerance if rotation_tolerance is None else rotation_tolerance),
        as_whole("restarts", restarts, 0, MOST_RESTARTS),
        as_whole("iterations", iterations, 1, MOST_ITERATIONS),
        random.Random(as_whole("seed", seed, 0, 2**64)).randrange(2**24),
        np.ones(6) if weights is None else _weights(as_tuple("weights", weights), with_axis),
        _direction((0.0, 0.0, 1.0) if tool_axis is None else tool_axis),
    ).packed()


def _tolerance(name: str, value: Any) -> float:
    if (tolerance := as_positive(name, value)) < LEAST_TOLERANCE:
        raise InputError(
            f"{name} must be at least {LEAST_TOLERANCE:g}, not {tolerance:g}, or rounding decides."
        )
    return tolerance


def _weights(values: tuple[float, ...], with_axis: bool) -> Array:
    weights = as_finite("weights", values)
    if len(weights) not in (3, 6) or weights.min() < 0 or not weights.any():
        raise InputError(
            "weights must be 6 numbers (x, y, z, then rotation about x, y, z) or the first 3 of them, none "
            f"negative and not all zero, not {list(values)}."
        )
    weights = np.concatenate([weights, np.ones(6 - len(weights))])
    if with_axis and np.ptp(weights[3:]):
        raise InputError(
            f"With an axis, the three rotation weights must be equal, not {weights[3:].tolist()}."
        )
    return weights / weights.max()


def _direction(values: ArrayLike) -> Array:
    if not (vector := as_array("tool_axis", values, (3,))).any():
        raise InputError("tool_axis must be 3 numbers that are not all zero.")
    vector = vector / np.abs(vector).max()
    return vector / np.linalg.norm(vector)
