"""The drive model along a measured motion: its torques, and their slopes in the parameters.

The vector of unknowns holds ten for each link; then each of `TERMS` for every drive; then the logged
torque's delay; then, for an elastic arm, each of `SPRING` for every drive; then those of the `extras`.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armwright.analysis.base_parameters import BaseParameters, base_parameters
from armwright.backends import Compiled
from armwright.errors import InputError
from armwright.identification.extras import Extra, Spring
from armwright.identification.filters import low_pass
from armwright.identification.log import Log
from armwright.identification.segments import FEWEST_SAMPLES, Segment, split
from armwright.identification.stale import stale_rows, without_stale_rows
from armwright.identification.threads import serial_blas
from armwright.mechanics.friction import dry_friction_level, viscous_slope
from armwright.model.model import Drives
from armwright.model.parameters import DRIVE_UNITS, LINK_UNITS
from armwright.robot.robot import Robot, require_robot
from armwright.trace import Argument, exp, scan, sign
from armwright.values import Array, as_finite, as_positive

FURTHER_TERMS = ("stiction", "root_friction", "load_friction", "offset")
TERMS = (*DRIVE_UNITS, *FURTHER_TERMS)
# A spring's twist is compliance · load - lag · d(load)/dt + zero, with load the torque on its link.
SPRING = ("compliance", "lag", "zero")
_REST = 0.01  # of a drive's fastest speed
_LEAST_SPEED = 2e-3  # rad/s or m/s


@dataclass(frozen=True, eq=False)
class TorqueSettings:
    """What the torques depend on, but not linearly."""

    cutoff: float  # Hz, of the position filter
    presliding: Array  # Dahl's distance for each drive, or 0 for the sign of its velocity
    stribeck_velocity: Array
    delay: float = 0.0  # s, by which the logged torque lags the logged position
    measured_velocity: bool = False  # whether the log's own velocities are used, where it has them


@dataclass(frozen=True, eq=False)
class FilteredMotion:
    """Samples × joints. All but the first three are in the drives' coordinates."""

    q: Array
    qd: Array
    qdd: Array
    speed: Array
    acceleration: Array
    direction: Array  # of dry friction, from -1 to 1
    resting: Array
    temperature: Array | None = None

    def __getitem__(self, rows: slice | Array) -> FilteredMotion:
        return FilteredMotion(**{name: x[rows] for name, x in vars(self).items() if x is not None})


class TorqueModel:
    def __init__(self, robot: Robot, *, elastic: bool = False, dead: Array | None = None) -> None:
        """`dead` says of each joint whether its logged torque is 0 whatever the true one is."""
        self.dead = np.zeros(robot.dof, bool) if dead is None else dead
        self.robot, self.elastic, self.dof = robot, elastic, robot.dof
        self.drives = robot.model.drives
        self.links = len(LINK_UNITS) * len(robot.model.bodies)
        self.delay = self.links + len(TERMS) * self.dof  # its place among the unknowns
        self.first_extra = self.delay + 1 + elastic * len(SPRING) * self.dof
        self.extras: tuple[Extra, ...] = Spring.of(self.drives)

    @property
    def size(self) -> int:
        return self.first_extra + sum(len(extra.terms) for extra in self.extras)

    def of(self, robot: Robot) -> TorqueModel:
        """The same unknowns, for the robot with another gravity or transmission."""
        return TorqueModel(robot, elastic=self.elastic, dead=self.dead).with_extras(self.extras)

    def with_extras(self, extras: Sequence[Extra]) -> TorqueModel:
        model = copy.copy(self)
        model.extras, model.rigid = tuple(extras), self.rigid
        vars(model).pop("nominal", None)
        return model

    def placed(self) -> Iterator[tuple[Extra, slice]]:
        """Each of `extras`, with the place of its unknowns."""
        start = self.first_extra
        for extra in self.extras:
            yield extra, slice(start, start := start + len(extra.terms))

    @functools.cached_property
    def rigid(self) -> Robot:
        """The links alone, whose code serves for any coupling. Its links' parameters lead the unknowns."""
        return self.robot.rigid()

    def base_parameters(self) -> BaseParameters:
        """Of the links, and of the drives with their couplings."""
        coupled = self.rigid.with_transmission(self.drives.coupling) if self.drives.coupled else self.rigid
        return base_parameters(coupled, drives=True)

    @functools.cached_property
    def nominal(self) -> Array:
        """The robot's own values."""
        terms = {name: getattr(self.drives, name) for name in TERMS}
        terms["offset"] = terms["offset"] + self.drives.sensor_offset @ self.drives.uncoupling
        extras = [x for extra in self.extras for x in extra.terms.values()]
        unknown = np.zeros(self.first_extra - self.delay)
        return np.concatenate([self.robot.parameters[: self.links], *terms.values(), unknown, extras])

    @property
    def names(self) -> list[str]:
        """Of the unknowns that are parameters of a robot."""
        terms = (f"{joint}.{term}" for term in TERMS for joint in self.robot.joint_names)
        return [*self.robot.parameter_names[: self.links], *terms]

    def spring_places(self) -> dict[str, int]:
        """Of the springs' unknowns, by their names as a robot's parameters."""
        return {
            f"{self.robot.joint_names[extra.joint]}.{term}": i
            for extra, place in self.placed()
            if isinstance(extra, Spring)
            for i, term in enumerate(extra.terms, place.start)
        }

    def place(self, term: str) -> Array:
        """The indices of one of `TERMS` or `SPRING`."""
        first, names = (self.links, TERMS) if term in TERMS else (self.delay + 1, SPRING)
        return first + names.index(term) * self.dof + np.arange(self.dof)

    def motion(self, segment: Segment, settings: TorqueSettings) -> FilteredMotion:
        rate, coupling = segment.rate, self.drives.coupling
        cutoff = min(settings.cutoff, rate / 4)
        q, qd, qdd = rotors = low_pass(segment.q, rate, cutoff, 2)
        if segment.q_motor is not None:
            rotors = low_pass(segment.q_motor, rate, cutoff, 2)
        elif settings.measured_velocity and segment.qd is not None:
            q, qd, qdd = rotors = [q, *low_pass(segment.qd, rate, cutoff, 1)]
        travel, speed, acceleration = (x @ coupling.T for x in rotors)
        resting = np.abs(speed) < np.maximum(_REST * np.abs(speed).max(axis=0), _LEAST_SPEED)
        direction = np.clip(speed / _LEAST_SPEED, -1.0, 1.0)
        if (dahl := settings.presliding > 0).any():
            steps = np.diff(travel, axis=0, prepend=travel[:1]) / np.where(dahl, settings.presliding, 1.0)
            start = np.where(resting[0], 0.0, direction[0])
            bristles = Compiled.shared(
                _dahl, Argument("start", (self.dof,)), Argument("steps", (self.dof,), table=True)
            )
            direction = np.where(dahl, bristles(start, steps), direction)
        return FilteredMotion(q, qd, qdd, speed, acceleration, direction, resting, segment.temperature)

    def link_torque(self, motion: FilteredMotion, values: Array) -> Array:
        """With the springs', which the drives carry too."""
        parameters = np.pad(values[: self.links], (0, len(DRIVE_UNITS) * self.dof))
        tau = self.rigid.inverse_dynamics(motion.q, motion.qd, motion.qdd, parameters=parameters)
        return tau + self.spring_torque(motion.q, values)

    def spring_torque(self, q: Array, values: Array) -> Array:
        tau = np.zeros(q.shape)
        for extra, place in self.placed():
            if isinstance(extra, Spring):
                tau[:, extra.joint] += extra.shapes(q[:, extra.joint]) @ values[place]
        return tau

    def torque(self, motion: FilteredMotion, settings: TorqueSettings, values: Array) -> Array:
        links = self.link_torque(motion, values)
        drives = self._drives(settings, **{term: values[self.place(term)] for term in TERMS})
        tau = links + _efforts(drives, motion, self._load(motion, links, values)) @ self.drives.coupling
        for extra, place in self.placed():
            if not isinstance(extra, Spring) and values[place].any():
                tau += extra.columns(self, motion) @ values[place]
        return tau * ~self.dead

    def regressor(
        self, motion: FilteredMotion, settings: TorqueSettings, values: Array
    ) -> tuple[Array, Array]:
        """Samples × joints × `rigid`'s parameters, and samples × `TERMS` × drives of each drive's effort.

        Load-dependent friction is linear for a known load, which is taken from `values`.
        """
        links = self.rigid.regressor(motion.q, motion.qd, motion.qdd)
        load = self._load(motion, self.link_torque(motion, values), values)
        units = self._drives(settings, **dict(zip(TERMS, np.eye(len(TERMS))[..., None, None], strict=True)))
        return links, np.swapaxes(_efforts(units, motion, load), 0, 1)

    def _load(self, motion: FilteredMotion, links: Array, values: Array) -> Array:
        return links @ self.drives.uncoupling + values[self.place("rotor_inertia")] * motion.acceleration

    def _drives(self, settings: TorqueSettings, **terms: Array) -> Drives:
        zeros = {term: np.zeros(self.dof) for term in TERMS}
        return replace(self.drives, **zeros | terms, stribeck_velocity=settings.stribeck_velocity)


def predict_torques(
    robot: Robot, t: ArrayLike, q: ArrayLike, cutoff: float = 20.0, delay: float = 0.0
) -> Array:
    """The torques that a robot needs along logged positions, with Dahl's friction if it has that.

    The positions are filtered at `cutoff` (Hz), and the torques delayed by `delay` (s).
    """
    require_robot("predict_torques", robot)
    own, model = nominal_settings(robot, as_positive("cutoff", cutoff)), TorqueModel(robot)
    return predict(model, replace(own, delay=float(as_finite("delay", delay))), model.nominal, t, q)


@serial_blas()
def predict(
    model: TorqueModel,
    settings: TorqueSettings,
    values: Array,
    t: ArrayLike,
    q: ArrayLike,
    temperature: ArrayLike | None = None,
) -> Array:
    """Stale rows, and the scraps between them, take the torques of their neighbours."""
    positions, heat = (
        as_finite("q", q),
        None if temperature is None else as_finite("temperature", temperature),
    )
    whole = Log(as_finite("t", t), positions, positions, temperature=heat, source="q")
    fresh = ~np.any([np.zeros(len(positions), bool), *stale_rows(whole).values()], axis=0)
    log = whole if fresh.all() else without_stale_rows(whole)
    tau = np.full(log.q.shape, np.nan)
    for segment in split(log, model.robot.model.prismatic):
        even = model.torque(model.motion(segment, settings), settings, values)
        for j in range(model.dof):
            tau[segment.rows, j] = np.interp(log.t[segment.rows] - settings.delay, segment.t, even[:, j])
    missed = np.isnan(tau[:, 0])
    if not fresh.all() and not missed.all():
        rows, known = np.arange(len(fresh)), np.flatnonzero(fresh)[~missed]
        return np.column_stack([np.interp(rows, known, x) for x in tau[~missed].T])
    if missed.any():
        raise InputError(
            f"The samples from t = {log.t[missed.argmax()]:g} s lie between gaps, and are fewer than the "
            f"{FEWEST_SAMPLES} that an acceleration needs. Leave them out."
        )
    return tau


def nominal_settings(robot: Robot, cutoff: float) -> TorqueSettings:
    """With the robot's own shapes of friction. LuGre's bristles count as Dahl's of the same reach."""
    drives = robot.model.drives
    lugre = drives.bristle_stiffness > 0
    reach = np.divide(drives.friction, drives.bristle_stiffness, out=drives.presliding.copy(), where=lugre)
    return TorqueSettings(cutoff, reach, drives.stribeck_velocity)


def _efforts(drives: Drives, motion: FilteredMotion, load: Array) -> Array:
    v = motion.speed
    friction = (
        viscous_slope(drives, v) * v + dry_friction_level(drives, v, load) * motion.direction + drives.offset
    )
    return drives.rotor_inertia * motion.acceleration + friction


def _dahl(_: None, start: Array, steps: Any) -> Any:
    """The simulator's dz/dx = 1 - z sign(dx), with x in presliding distances, solved exactly over a step."""

    def advance(z: Array, step: Array) -> Any:
        z = sign(step) + (z - sign(step)) * exp(-abs(step))
        return z, z, False

    return scan(advance, start, steps)[1]
