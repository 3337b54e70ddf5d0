"""How far a fit may be off: for each quantity, and as plants to draw."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from armwright.errors import InputError
from armwright.files import PathLike, decode, write_text
from armwright.identification.prior import PER_LINK, PhysicalBounds
from armwright.identification.problem import Solution, nearest_physical
from armwright.identification.threads import serial_blas
from armwright.model.drive import SERVO_TERMS
from armwright.model.parameters import FRICTION_TERMS
from armwright.robot.robot import Robot
from armwright.simulation.servo import Servo
from armwright.values import Array, as_whole

PARTS = 16  # that the jackknife leaves out in turn
STUDENT_95 = 2.131  # with 15 degrees of freedom
MOST_DRAWS = 100_000
_FORMAT, _VERSION, _SERVO_VERSION = "armwright-uncertainty", 1, 2
_MOST_LOAD_FRICTION = 0.95
_LEAST_SHARE = 0.1  # of a fitted stiffness, in a draw
UNCERTAINTY_MARK = re.compile(rf'"format":\s*"{_FORMAT}"'.encode())
_BY_DATA, _BY_PRIOR = 0.3, 0.8  # the share of the prior's deviation that the data leave

Evidence = Literal["data", "partly data", "prior", "fixed"]


@dataclass(frozen=True)
class Estimate:
    """A fitted quantity, with how well the log determines it."""

    name: str
    unit: str
    before: float  # in the file
    value: float
    deviation: float  # standard, allowing for correlated residuals
    interval: tuple[float, float]  # 95%
    source: Evidence  # "data", "partly data", "prior", or "fixed" if it was not fitted
    formula: str = ""  # of a base parameter


@dataclass(frozen=True, eq=False)
class Spread:
    """Each matrix takes standard normal numbers to errors of the unknowns."""

    error: Array
    posterior: Array
    prior: Array

    @staticmethod
    def of(solution: Solution) -> Spread:
        """The scatter is a jackknife's over parts of the joint space, and the bias that of the prior's pull.

        Residuals within a part may be correlated in any way: in time, across joints, and between repeats.
        """
        left_out, strength = solution.without_each(PARTS), solution.problem.strength
        scatter = np.sqrt((PARTS - 1) / PARTS) * (left_out - left_out.mean(axis=0)).T
        sizes = np.maximum(np.linalg.eigvalsh(solution.whole[0]), 0.0)
        bias = solution.root * np.sqrt(strength * max(strength, 1.0) / (sizes + strength))
        prior = solution.prior.spread / np.sqrt(strength)
        return Spread(np.hstack([scatter, bias]), solution.root, prior)

    def estimate(
        self, name: str, unit: str, slope: Array, before: float, value: float, formula: str = ""
    ) -> Estimate:
        """Of a quantity with that slope in the unknowns."""
        deviation, left, prior = (
            float(np.linalg.norm(slope @ x)) for x in (self.error, self.posterior, self.prior)
        )
        value, reach = float(value), STUDENT_95 * deviation
        source: Evidence = "prior" if prior else "fixed"
        if left < _BY_PRIOR * prior:
            source = "data" if left < _BY_DATA * prior else "partly data"
        interval = value - reach, value + reach
        return Estimate(name, unit, float(before), value, deviation, interval, source, formula)


@dataclass(frozen=True, eq=False, repr=False)
class Uncertainty:
    """A normal distribution of a fitted robot's parameters, and the bounds that keep them physical.

    For a fit of servos the terms' logarithms are normal, but for offsets, and the servo is drawn too.
    """

    names: tuple[str, ...]
    values: Array
    root: Array  # of the covariance
    bounds: PhysicalBounds
    servo_root: Array | None = None  # more rows of `root`, for the servo's terms × joints

    @staticmethod
    def of(solution: Solution, spread: Spread, robot: Robot, slopes: Mapping[str, Array]) -> Uncertainty:
        """The jackknife has too few parts to span every direction, so it is averaged with the posterior.

        `slopes` are of the parameters that are no unknowns but follow from them, and must stay positive.
        """
        model, bounds, names = solution.problem.model, solution.prior.bounds, robot.parameter_names
        places = {name: i for i, name in enumerate(model.names)} | model.spring_places()
        picked = np.array([np.arange(model.size) == places.get(name, -1) for name in names], float)
        by_unknowns = np.array([slopes.get(name, row) for name, row in zip(names, picked, strict=True)])
        both = by_unknowns @ np.hstack([spread.error, spread.posterior]) / np.sqrt(2)
        root, values = np.linalg.qr(both.T, mode="reduced")[1].T, robot.parameters

        matrix, is_scalar = bounds.matrix @ picked.T, np.arange(len(bounds.margins)) < bounds.scalars
        rows = np.where(is_scalar, np.count_nonzero(matrix, axis=1) == 1, True)  # walls would slow each draw
        positive = np.isin(names, list(slopes)) & (values > 0)
        own = PhysicalBounds(
            np.vstack([np.eye(len(names))[positive] / values[positive, None], matrix[rows]]),
            np.append(np.full(positive.sum(), -_LEAST_SHARE), bounds.margins[rows]),
            int(positive.sum() + rows[is_scalar].sum()),
        )
        return Uncertainty(names, values, root, own)

    @serial_blas()
    def sample(self, robot: Robot, count: int, seed: int = 0) -> Array:
        """`count` physically consistent `parameters` for the fitted robot, which may have gained a payload.

        A draw that is not physical is moved to the nearest that is, as measured by the covariance.
        """
        steps, own = self._draws(robot, count, seed), robot.parameters
        if self.servo_root is None:
            own, others = np.split(own, [len(self.names)])
            rows = (nearest_physical(self.bounds, own + self.root @ x, self.root) for x in steps)
            return np.array([np.append(row, others) for row in rows])
        most = [_MOST_LOAD_FRICTION if name.endswith(".load_friction") else np.inf for name in self.names]
        moves, signed = steps @ self.root.T, [name.endswith(".offset") for name in self.names]
        drawn: Array = np.where(signed, own + moves, np.minimum(own * np.exp(moves), most))
        return drawn

    def servos(self, robot: Robot, count: int, seed: int = 0, *, about: Servo | None = None) -> Servo | None:
        """The servos that go with `sample` for the same count and seed. None for a fit of torques.

        They scatter `about` a servo, by default the robot's own.
        """
        steps = self._draws(robot, count, seed)
        if self.servo_root is None:
            return None
        own, factors = (
            about or Servo.of(robot),
            np.exp(steps @ self.servo_root.T).reshape(len(steps), -1, robot.dof),
        )
        names = [term.removeprefix("servo_") for term in SERVO_TERMS]
        return replace(own, **{name: getattr(own, name) * factors[:, i] for i, name in enumerate(names)})

    def _draws(self, robot: Robot, count: int, seed: int) -> Array:
        if not isinstance(robot, Robot) or not self._is_of(robot):
            raise InputError(
                "This uncertainty is of another robot. Use the identified model that was saved with it, "
                "with the same free joints and the same kinds of drive term."
            )
        count = as_whole("count", count, 1, MOST_DRAWS)
        return np.random.default_rng(seed).normal(size=(count, self.root.shape[1]))

    def _is_of(self, robot: Robot) -> bool:
        """The file that the fit started from may have the same names. A payload changes one link alone."""
        listed, others = robot.parameter_names[: len(self.names)], robot.parameter_names[len(self.names) :]
        if listed != self.names or any(name.rpartition(".")[2] in FRICTION_TERMS for name in others):
            return False
        if self.servo_root is not None and len(self.servo_root) != len(SERVO_TERMS) * robot.dof:
            return False
        ours, theirs = (x[: PER_LINK * len(robot.model.bodies)] for x in (self.values, robot.parameters))
        same = np.isclose(ours, theirs, rtol=1e-4, atol=1e-6).reshape(-1, PER_LINK).all(axis=1)
        return bool(np.sum(~same) <= max(1, len(robot.description.payloads)))

    def save(self, path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
        """Write it as JSON, for `read_uncertainty`, and never over one of `inputs`."""
        bounds = self.bounds
        content = {"format": _FORMAT, "version": _VERSION, "names": self.names, "scalars": bounds.scalars}
        content |= {"values": self.values.tolist(), "root": self.root.tolist()}
        content |= {"bounds": bounds.matrix.tolist(), "margins": bounds.margins.tolist()}
        if self.servo_root is not None:
            content |= {"version": _SERVO_VERSION, "servo_root": self.servo_root.tolist()}
        write_text(path, json.dumps(content, separators=(",", ":")), inputs)


def uncertainty_path(model: PathLike) -> Path:
    """Where the uncertainty of a saved model is. The path of that file itself is kept."""
    path = Path(model).expanduser()
    return path if path.suffix.lower() == ".json" else path.parent / f"{path.stem}.uncertainty.json"


def read_uncertainty(path: PathLike) -> Uncertainty:
    """Read what `Fit.save` wrote beside a model, given that file's path or the model's."""
    path = uncertainty_path(path)
    try:
        content = json.loads(decode(path.read_bytes(), path))
        known = content["format"] == _FORMAT and content["version"] in (_VERSION, _SERVO_VERSION)
        names, scalars = tuple(content["names"]), int(content["scalars"])
        values, margins = (np.array(content[key], float).ravel() for key in ("values", "margins"))
        root = np.array(content["root"], float).reshape(len(names), -1)
        matrix = np.array(content["bounds"], float).reshape(len(margins), len(names))
        servo = None
        if content["version"] == _SERVO_VERSION:
            servo = np.array(content["servo_root"], float).reshape(-1, root.shape[1])
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: this is not JSON. {error.msg}.") from None
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        known = False
    if not known:
        raise InputError(
            f"{path} is not an uncertainty file of version {_VERSION} or {_SERVO_VERSION}, from `identify`."
        )
    is_whole = len(values) == len(names) and root.size and scalars in range(len(margins), -1, -PER_LINK)
    if not (
        is_whole
        and all(np.isfinite(x).all() for x in (values, root, matrix, margins, 0 if servo is None else servo))
    ):
        raise InputError(f"{path} is damaged: some of its numbers are missing or not finite.")
    return Uncertainty(names, values, root, PhysicalBounds(matrix, margins, scalars), servo)
