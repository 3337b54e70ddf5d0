"""Unknowns that only some arms or logs have. The torques are linear in each."""

from __future__ import annotations

import abc
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from armwright.mechanics.kinematics import first_moment
from armwright.mechanics.springs import cylinder_stroke
from armwright.model.drive import SPRING_FORCES, SPRING_TERMS
from armwright.model.model import Drives, Model
from armwright.model.parameters import DRIVE_UNITS, with_parameters
from armwright.trace import Argument
from armwright.trace.derivatives import jacobian
from armwright.values import Array

if TYPE_CHECKING:
    from armwright.identification.torque_model import FilteredMotion, TorqueModel


class Extra(abc.ABC):
    width: ClassVar[float] = 3.0  # of each unknown's prior, as its effect over the RMS torque

    @property
    @abc.abstractmethod
    def terms(self) -> dict[str, float]:
        """Its unknowns, with their values in the file."""

    @abc.abstractmethod
    def columns(self, model: TorqueModel, motion: FilteredMotion) -> Array:
        """Samples × joints × `terms`."""


@dataclass(frozen=True, eq=False)
class Spring(Extra):
    """A joint's spring or cylinder. Its geometry is given, and its forces are the unknowns."""

    joint: int
    drive: dict[str, float]  # its terms of a `Drive`

    @staticmethod
    def of(drives: Drives) -> tuple[Spring, ...]:
        """Those that a robot has."""
        return tuple(
            Spring(j, {name: float(getattr(drives, name)[j]) for name in names})
            for j in range(len(drives.coupling))
            for names in (SPRING_TERMS[:2], SPRING_TERMS[2:])
            if any(getattr(drives, name)[j] for name in names if name in SPRING_FORCES)
        )

    @property
    def terms(self) -> dict[str, float]:
        return {name: x for name, x in self.drive.items() if name in SPRING_FORCES}

    @property
    def is_new(self) -> bool:
        return not any(self.terms.values())

    def shapes(self, q: Array) -> Array:
        """Positions × `terms`."""
        if "rest_position" in self.drive:
            return (q - self.drive["rest_position"])[:, None]
        crank, base, angle = (self.drive[f"cylinder_{x}"] for x in ("crank", "base", "angle"))
        stroke, lever = cylinder_stroke(crank, base, q - angle)
        return np.column_stack([lever, stroke * lever])

    def columns(self, model: TorqueModel, motion: FilteredMotion) -> Array:
        return np.eye(model.dof)[self.joint, :, None] * self.shapes(motion.q[:, self.joint])[:, None]


@dataclass(frozen=True, eq=False)
class Drift(Extra):
    """Each drive's viscous and Coulomb friction change in step with its temperature."""

    width: ClassVar[float] = 0.3
    warm: Array  # the temperatures at which the robot's own terms hold
    varies: Array  # whether the log shows each drive at other temperatures
    seconds: float = 0.0  # the time constant, if the temperature is not measured but rises with time

    @property
    def terms(self) -> dict[str, float]:
        return {f"{j}.{term}": 0.0 for term in ("damping", "friction") for j in range(len(self.warm))}

    def columns(self, model: TorqueModel, motion: FilteredMotion) -> Array:
        rise = 0.0 if motion.temperature is None else (motion.temperature - self.warm) * self.varies
        efforts = np.hstack([rise * motion.speed, rise * motion.direction])
        return efforts[:, None] * np.tile(model.drives.coupling.T, 2)


@dataclass(frozen=True, eq=False)
class Gravity(Extra):
    """A change of the gravity vector, as it acts on links of given parameters."""

    width: ClassVar[float] = 10.0
    links: Array

    @property
    def terms(self) -> dict[str, float]:
        return dict.fromkeys("xyz", 0.0)

    def columns(self, model: TorqueModel, motion: FilteredMotion) -> Array:
        return weight_slopes(model, motion.q, self.links)


def weight_slopes(model: TorqueModel, q: Array, links: Array) -> Array:
    """Samples × joints × 3, which times a gravity vector is the torque that holds the links."""
    parameters = np.pad(links[: model.links], (0, len(DRIVE_UNITS) * model.dof))
    arguments = [Argument("q", (model.dof,)), Argument("parameters", parameters.shape)]
    slopes: Array = model.rigid.kernel(_weight_slopes, arguments)(q, parameters)
    return slopes


def _weight_slopes(model: Model, q: Array, parameters: Array) -> Array:
    return -jacobian(lambda q: first_moment(with_parameters(model, parameters), q), q).T
