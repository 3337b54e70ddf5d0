"""The result of `identify`: its robot, its estimates and its files."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError
from armwright.files import PathLike, check_output, is_foreign
from armwright.findings import Finding, messages
from armwright.identification.corrections import Correction
from armwright.identification.extras import Drift, Spring, weight_slopes
from armwright.identification.log import Log
from armwright.identification.prior import PER_LINK
from armwright.identification.problem import FOLDS, Problem, Solution
from armwright.identification.segments import Segment, usable_segments
from armwright.identification.threads import serial_blas
from armwright.identification.torque_model import FURTHER_TERMS, TERMS, predict
from armwright.identification.uncertainty import (
    UNCERTAINTY_MARK,
    Estimate,
    Spread,
    Uncertainty,
    uncertainty_path,
)
from armwright.identification.validation import Errors, held_out_errors, validation_errors
from armwright.model.carried import payload_shapes
from armwright.model.drive import SPRING_TERMS
from armwright.model.parameters import DRIVE_UNITS, drive_units
from armwright.results import Judged, Recorded
from armwright.robot.loading import save
from armwright.robot.robot import Robot
from armwright.spatial import Inertia
from armwright.values import Array

if TYPE_CHECKING:
    from armwright.identification.report import FitReport

_MODEL_SUFFIXES = (".urdf", ".xml", ".mjcf")
_CLEAR = 3.0  # deviations by which a spring's compliance must differ from 0 to be kept


class FitSettings(TypedDict):
    """What a fit chose from its training log."""

    cutoff: float  # Hz
    delay: float  # s
    presliding: Array  # Dahl's distance for each drive, or 0 for friction by the sign of the velocity
    measured_velocity: bool  # whether the log's own velocities were used
    drive_terms: list[str]  # that were fitted
    prior_strength: float  # the prior's weight; at 1 its deviations hold as stated


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Judged, Recorded):
    """What `identify` found. `errors`, `base_parameters` and the like are computed on first use."""

    method: str
    fitted: tuple[str, ...]  # among links, payload and friction
    findings: tuple[Finding, ...]  # an error is a sign that the log is wrong; a warning deserves a look
    _log: Log
    _of_torques: Solution | None
    _validation: tuple[Log, list[Segment]] | None
    _correction: Correction = field(default_factory=Correction, kw_only=True)

    @property
    def problems(self) -> tuple[str, ...]:
        """The messages of the errors among `findings`."""
        return messages(self.findings, "error")

    @property
    def notes(self) -> tuple[str, ...]:
        """The messages of the warnings among `findings`."""
        return messages(self.findings, "warning")

    @property
    def cautions(self) -> tuple[str, ...]:
        """`notes`, without the one on joint stiffness."""
        return messages((x for x in self.findings if x.code != "stiffness"), "warning")

    @property
    def nominal(self) -> Robot:
        """The robot that the fit started from."""
        return self._problem.model.robot

    @property
    def sources(self) -> tuple[str, ...]:
        """The files of its robot and its logs."""
        validation = self._validation[0].files if self._validation else ()
        return (*self.nominal.description.sources, *self._log.files, *validation)

    @property
    def left_out(self) -> Mapping[str, int]:
        """The rows of the training log's files that could not be used, by the reason."""
        return self._log.left_out

    @property
    def cutoff(self) -> float:
        """Of the position filter, in Hz."""
        return self._problem.settings.cutoff

    @property
    def delay(self) -> float:
        """By which the logged torques lag the logged positions, in s."""
        return self._problem.settings.delay

    @property
    def settings(self) -> FitSettings:
        """What was chosen from the training log."""
        problem = self._problem
        return {
            "cutoff": self.cutoff,
            "delay": self.delay,
            "presliding": problem.settings.presliding,
            "measured_velocity": problem.settings.measured_velocity,
            "drive_terms": [term for term in TERMS if term in problem.terms],
            "prior_strength": problem.strength,
        }

    @property
    def validated(self) -> bool:
        """Whether `errors` are of a validation log, rather than of left-out parts of the training log."""
        return self._validation is not None

    @functools.cached_property
    def robot(self) -> Robot:
        """The identified robot."""
        model, values, settings = self._problem.model, self._problem.values, self._problem.settings
        robot, named = model.robot, dict(zip(model.names, values.tolist(), strict=False))
        terms = {term: values[model.place(term)] for term in TERMS if term in self._problem.terms}
        if negative := [name for name in model.names[model.links : -model.dof] if named[name] < 0]:
            raise InputError(
                f"This {self.method} fit has a negative {negative[0]}, which no robot can have. "
                "It can predict torques, for comparison; the default method gives a robot."
            )
        if "friction" in self.fitted:
            terms |= {term: values[model.place(term)] for term in FURTHER_TERMS}
            dry = sum(terms[term] for term in ("friction", "stiction", "load_friction")) > 0
            sticks = terms["stiction"] > 0
            stribeck = np.where(sticks, settings.stribeck_velocity, model.drives.stribeck_velocity)
            terms |= {"presliding": dry * settings.presliding, "stribeck_velocity": stribeck}
            terms |= dict.fromkeys(["bristle_stiffness", "bristle_damping"], np.zeros(model.dof))
        if "rotor_inertia" in terms:  # a spring or a gap needs a rotor behind it
            sprung = (model.drives.stiffness > 0) | (model.drives.backlash > 0)
            least = 1e-3 * sprung * model.drives.rotor_inertia
            terms["rotor_inertia"] = np.maximum(terms["rotor_inertia"], least)
            names = (f"{joint}.rotor_inertia" for joint in robot.joint_names)
            named |= zip(names, terms["rotor_inertia"].tolist(), strict=True)
        robot = robot.with_drives(None, **terms | self._static_terms())
        named = {name: x for name, x in named.items() if not name.endswith(".offset")}
        if load := self.payload:
            shapes = payload_shapes(robot.description, robot.model.frame_name())
            robot = robot.with_payload(load.mass, load.com, load.central_tensor, shape=shapes)
        first = model.links if self.payload else 0
        robot = robot.with_parameters(
            {name: named[name] for name in robot.parameter_names[first:] if name in named}
        )
        for joint, ((stiffness, _), (damping, _)) in self._springs.items():
            robot = robot.with_drives([joint], stiffness=stiffness.value, spring_damping=damping.value)
        return robot

    def predict(self, t: ArrayLike, q: ArrayLike, *, temperature: ArrayLike | None = None) -> Array:
        """The torques along logged positions, as this arm would log them: warm, or at that `temperature`."""
        if temperature is not None and not self._correction.temperature:
            raise InputError("The fitted log had no temperature, so what one does is unknown.")
        problem = self._problem
        tau = predict(problem.model, problem.settings, problem.values, t, q, temperature)
        return self._correction.as_logged(np.asarray(q, float), tau)

    def replay(
        self,
        t: ArrayLike,
        goal: ArrayLike,
        q0: ArrayLike | None = None,
        *,
        qd0: ArrayLike = 0.0,
        gain: ArrayLike | None = None,
        enabled: ArrayLike | None = None,
    ) -> Array:
        """The positions of `robot` at the times `t`, open loop, as its servos are sent one `goal` at each.

        It starts at `q0`, by default the first goal, and has no stops. `gain` is the firmware's number, and
        `enabled` is False for torque off. Each is one value, one a joint, one a sample, or samples × joints.
        """
        from armwright.identification.servo.replay import replay_goals

        if (nominal := self._nominal_gain) is None and gain is not None:
            raise InputError("The fitted log stated no gain, so what another one does is unknown.")
        commands = {"gain": gain, "enabled": enabled}
        return replay_goals(self.robot, t, goal, q0, qd0, commands, 1.0 if nominal is None else nominal)

    @functools.cached_property
    @serial_blas()
    def errors(self) -> Errors:
        """On data that the fit did not use."""
        if self._validation:
            return validation_errors(self._problem, *self._validation)
        return held_out_errors(self._problem, self._log, self._solution.without_each(FOLDS, physical=True))

    @serial_blas()
    def errors_on(self, log: Log) -> Errors:
        """On any other log."""
        log = self._correction.applied(Log.join([log]))
        return validation_errors(self._problem, log, usable_segments(log, self.nominal))

    @functools.cached_property
    @serial_blas()
    def base_parameters(self) -> tuple[Estimate, ...]:
        """The links' and drives' base parameters, and then the further terms of friction."""
        model = self._problem.model
        base = model.base_parameters()
        slopes = np.pad(base.matrix, ((0, 0), (0, model.size - base.matrix.shape[1])))
        found = list(map(self._estimate, base.names, base.units, slopes, base.formulas))
        all_terms = model.robot.with_drives(None, **dict.fromkeys(FURTHER_TERMS, 0.5))
        for term, units in drive_units(all_terms.model).items():
            if term not in DRIVE_UNITS and term in self._problem.terms:
                for place, slides in zip(model.place(term), model.robot.model.prismatic, strict=True):
                    found.append(self._unknown(model.names[place], units[int(slides)], place))
        return tuple(found)

    @functools.cached_property
    def masses(self) -> tuple[Estimate, ...]:
        """Of each moving link with all that it carries. Torques determine few of them."""
        model = self._problem.model
        return tuple(self._unknown(model.names[i], "kg", i) for i in range(0, model.links, PER_LINK))

    @functools.cached_property
    def payload(self) -> Inertia | None:
        """In the tip's frame, if it was fitted."""
        if "payload" not in self.fitted:
            return None
        (body,), tree = self._problem.bodies, self.nominal.model
        added = Inertia.from_parameters(self._problem.values[body.place] - body.fixed)
        in_body = added.rotated(tree.frames[tree.bodies[body.index].link].placement.rotation)
        return in_body.transformed(tree.frame().placement.inverse())

    @property
    def payload_mass(self) -> Estimate | None:
        """The mass of `payload` with its deviation, or None if no payload was fitted."""
        if not self.payload:
            return None
        slope = np.eye(self._problem.model.size)[self._problem.bodies[0].place.start]
        return self._spread.estimate("payload.m", "kg", slope, 0.0, self.payload.mass)

    @property
    def springs(self) -> tuple[Estimate, ...]:
        """The forces of springs and cylinders, and each clearly elastic drive's stiffness and damping."""
        model, robot = self._problem.model, self.robot
        units = dict(zip(robot.parameter_names, robot.parameter_units, strict=True))
        forces = (
            self._unknown(name, units[name], i) for name, i in model.spring_places().items() if name in units
        )
        return (*forces, *(estimate for pair in self._springs.values() for estimate, _ in pair))

    @functools.cached_property
    def drift(self) -> tuple[Estimate, ...]:
        """How each drive's damping and friction change: for each K, or from cold to warm if by time."""
        model, found = self._problem.model, []
        for drift, place in model.placed():
            if isinstance(drift, Drift):
                terms = itertools.product(("damping", "friction"), enumerate(self.nominal.joint_names))
                for i, (term, (j, joint)) in enumerate(terms, place.start):
                    unit = DRIVE_UNITS[term][int(self.nominal.model.prismatic[j])] + " per K" * (
                        not drift.seconds
                    )
                    slope = (np.arange(model.size) == i) * (drift.warm[j] if drift.seconds else 1.0)
                    found += [self._estimate(f"{joint}.{term}", unit, slope)] if drift.varies[j] else []
        return tuple(found)

    @functools.cached_property
    @serial_blas()
    def uncertainty(self) -> Uncertainty:
        """Draws plants that agree with the log. Only the default method has one."""
        if self.method != "consistent":
            raise InputError("Only the default method's fit is physical, and has plants to draw.")
        slopes = {x.name: slope for pair in self._springs.values() for x, slope in pair}
        return Uncertainty.of(self._solution, self._spread, self.robot, slopes)

    def save(self, path: PathLike, *, force: bool = False, inputs: Iterable[PathLike] = ()) -> None:
        """Write `robot`, and its uncertainty beside it. A fit with `problems` needs `force`."""
        if self.problems and not force:
            raise InputError(f"Will not save this fit without force=True. {' '.join(self.problems)}")
        beside = check_model_output(path, self.method, [*inputs, *self.sources])
        self._save_robot(path)
        if beside:
            self.uncertainty.save(beside)

    def report(self) -> FitReport:
        from armwright.identification.report import FitReport

        return FitReport(self)

    def __repr__(self) -> str:
        return f"<Fit of {self.nominal.name!r}: {', '.join(self.fitted)}, {self.method}>"

    def _save_robot(self, path: PathLike) -> None:
        save(self.robot, path)

    @property
    def _solution(self) -> Solution:
        if self._of_torques is None:
            raise InputError("This fit is of goals and positions. Only a fit of torques has that.")
        return self._of_torques

    @property
    def _nominal_gain(self) -> Array | float | None:
        return None

    @functools.cached_property
    def _problem(self) -> Problem:
        return self._solution.advanced(physical=True)

    @functools.cached_property
    @serial_blas()
    def _spread(self) -> Spread:
        return Spread.of(self._solution)

    def _estimate(self, name: str, unit: str, slope: Array, formula: str = "") -> Estimate:
        own, values = self._problem.model.nominal, self._problem.values
        return self._spread.estimate(name, unit, slope, float(slope @ own), float(slope @ values), formula)

    def _unknown(self, name: str, unit: str, place: int) -> Estimate:
        return self._estimate(name, unit, 1.0 * (np.arange(self._problem.model.size) == place))

    def _static_terms(self) -> dict[str, Array]:
        """The springs and the offsets.

        A log cannot tell a constant torque from a sensor's bias, and a bias must not be commanded. So it
        counts as torque only where it has a cause: a spring's preload, or the weight on a sliding joint.
        """
        model, values = self._problem.model, self._problem.values
        drives, terms = model.drives, {name: getattr(model.drives, name).copy() for name in SPRING_TERMS}
        for spring, place in model.placed():
            if isinstance(spring, Spring):
                for name, x in (spring.drive | dict(zip(spring.terms, values[place], strict=True))).items():
                    terms[name][spring.joint] = x
        if "friction" not in self.fitted:
            return terms
        offset = drives.offset * ("offset" in self._problem.terms)
        constant, stiffness = (
            (values[model.place("offset")] - offset) @ drives.coupling,
            terms["parallel_stiffness"],
        )
        terms["rest_position"] -= np.divide(constant, stiffness, out=0.0 * constant, where=stiffness > 0)
        constant, lifts = constant * (stiffness == 0), model.robot.model.prismatic
        if lifts.any():
            weight = weight_slopes(model, self._problem.segments[0].q, values) @ model.robot.gravity
            lifts = lifts & (np.abs(weight.mean(axis=0)) > np.abs(constant))
        return terms | {
            "offset": offset + constant * lifts @ drives.uncoupling,
            "sensor_offset": constant * ~lifts,
        }

    @functools.cached_property
    def _springs(self) -> dict[str, list[tuple[Estimate, Array]]]:
        """Stiffness is 1 / compliance, and damping is lag / compliance². Each comes with its slope."""
        model, values, found = self._problem.model, self._problem.values, {}
        unit = np.eye(model.size)
        for j, joint in enumerate(model.robot.joint_names if model.elastic else ()):
            i, k, rotor = (model.place(term)[j] for term in ("compliance", "lag", "rotor_inertia"))
            c, lag = values[i], values[k]
            if c > _CLEAR * np.linalg.norm(self._spread.error[i]) and values[rotor] > 0:
                units = ("N/m", "N s/m") if model.robot.model.prismatic[j] else ("N m/rad", "N m s/rad")
                slopes = -unit[i] / c**2, unit[k] / c**2 - 2 * lag * unit[i] / c**3
                terms = zip(("stiffness", "spring_damping"), units, slopes, (1 / c, lag / c**2), strict=True)
                found[joint] = [
                    (
                        self._spread.estimate(
                            f"{joint}.{term}", si, slope, getattr(model.drives, term)[j], x
                        ),
                        slope,
                    )
                    for term, si, slope, x in terms
                ]
        return found


def check_model_output(path: PathLike, method: str, inputs: Sequence[PathLike]) -> Path | None:
    """Refuse a path at which such a fit cannot be saved. Gives the path of its uncertainty, if it has one."""
    if check_output(Path(path).expanduser(), inputs).suffix.lower() not in _MODEL_SUFFIXES:
        raise InputError(f"Cannot tell which format {path} should have. End its name in .urdf or .xml.")
    if method != "consistent":
        return None
    if is_foreign(beside := uncertainty_path(path), UNCERTAINTY_MARK):
        raise InputError(
            f"The uncertainty of {path} would replace {beside}, which Armwright did not write. Move that "
            "away, or give the model another name."
        )
    return check_output(beside, inputs)
