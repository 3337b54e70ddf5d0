"""`identify`, from a log to a fit, and its result."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from armwright.analysis.base_parameters import base_parameters
from armwright.errors import ArmwrightError, InputError, unknown_name
from armwright.files import PathLike, check_output, is_foreign
from armwright.findings import Finding, messages, warn_of
from armwright.identification import selection
from armwright.identification.diagnosis import (
    doubts_about_log,
    doubts_about_masses,
    doubts_about_residual,
    find_mistakes,
    suggest_coupling,
)
from armwright.identification.log import Log
from armwright.identification.prior import PER_LINK, PhysicalBounds, Prior, has_mass
from armwright.identification.problem import FOLDS, Problem, Solution, with_correlation
from armwright.identification.reading import transmission_matrix
from armwright.identification.segments import Segment, usable_segments
from armwright.identification.threads import serial_blas
from armwright.identification.torque_model import FURTHER_TERMS, TERMS, TorqueModel, predict
from armwright.identification.uncertainty import (
    PARTS,
    UNCERTAINTY_MARK,
    Estimate,
    Spread,
    Uncertainty,
    uncertainty_path,
)
from armwright.identification.validation import Errors, held_out_errors, repeated_share, validation_errors
from armwright.model.parameters import DRIVE_UNITS, drive_units
from armwright.results import Recorded, Shown
from armwright.robot.loading import save
from armwright.robot.robot import Robot
from armwright.spatial import Inertia
from armwright.values import Array, Progress, as_positive

if TYPE_CHECKING:
    from armwright.identification.report import FitReport

MOST_MOVING_JOINTS = 20
METHODS = ("consistent", "wls", "ols")
_PARTIAL = ("payload", "friction")
_REPEAT = 0.8  # the share of repeated states from which a validation tells nothing new
_FLAT_PRIOR = 1e4  # spreads so much wider than the prior's leave plain least squares, and keep it solvable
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
class Fit(Shown, Recorded):
    """What `identify` found. `errors`, `base_parameters` and the like are computed on first use."""

    method: str
    fitted: tuple[str, ...]  # among links, payload and friction
    findings: tuple[Finding, ...]  # an error is a sign that the log is wrong; a warning deserves a look
    _log: Log
    _solution: Solution
    _validation: tuple[Log, list[Segment]] | None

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
        robot = robot.with_drives(None, **terms)
        if load := self.payload:
            robot = robot.with_payload(load.mass, load.com, load.central_tensor)
        first = model.links if self.payload else 0
        robot = robot.with_parameters({name: named[name] for name in robot.parameter_names[first:]})
        for joint, (stiffness, damping) in self._springs.items():
            robot = robot.with_drives([joint], stiffness=stiffness.value, spring_damping=damping.value)
        return robot

    def predict(self, t: ArrayLike, q: ArrayLike) -> Array:
        """The torques along logged positions, as this arm would log them."""
        return predict(self._problem.model, self._problem.settings, self._problem.values, t, q)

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
        log = Log.join([log])
        return validation_errors(self._problem, log, usable_segments(log, self.nominal))

    @functools.cached_property
    @serial_blas()
    def base_parameters(self) -> tuple[Estimate, ...]:
        """The links' and drives' base parameters, and then the further terms of friction."""
        model = self._problem.model
        base = base_parameters(model.rigid, drives=True)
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
        """The stiffness and damping of each joint whose twist the log shows clearly."""
        return tuple(estimate for pair in self._springs.values() for estimate in pair)

    @functools.cached_property
    @serial_blas()
    def uncertainty(self) -> Uncertainty:
        """Draws plants that agree with the log. Only the default method has one."""
        if self.method != "consistent":
            raise InputError("Only the default method's fit is physical, and has plants to draw.")
        return Uncertainty.of(self._solution, self._spread, self.robot)

    def save(self, path: PathLike, *, force: bool = False, inputs: Iterable[PathLike] = ()) -> None:
        """Write `robot`, and its uncertainty beside it. A fit with `problems` needs `force`."""
        if self.problems and not force:
            raise InputError(f"Will not save this fit without force=True. {' '.join(self.problems)}")
        beside = check_model_output(path, self.method, [*inputs, *self.sources])
        save(self.robot, path)
        if beside:
            self.uncertainty.save(beside)

    def report(self) -> FitReport:
        from armwright.identification.report import FitReport

        return FitReport(self)

    def __repr__(self) -> str:
        return f"<Fit of {self.nominal.name!r}: {', '.join(self.fitted)}, {self.method}>"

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

    @functools.cached_property
    def _springs(self) -> dict[str, tuple[Estimate, Estimate]]:
        """Stiffness is 1 / compliance, and damping is lag / compliance²."""
        model, values, found = self._problem.model, self._problem.values, {}
        unit = np.eye(model.size)
        for j, joint in enumerate(model.robot.joint_names if model.elastic else ()):
            i, k, rotor = (model.place(term)[j] for term in ("compliance", "lag", "rotor_inertia"))
            c, lag = values[i], values[k]
            if c > _CLEAR * np.linalg.norm(self._spread.error[i]) and values[rotor] > 0:
                units = ("N/m", "N s/m") if model.robot.model.prismatic[j] else ("N m/rad", "N m s/rad")
                slopes = -unit[i] / c**2, unit[k] / c**2 - 2 * lag * unit[i] / c**3
                terms = zip(("stiffness", "spring_damping"), units, slopes, (1 / c, lag / c**2), strict=True)
                stiffness, damping = (
                    self._spread.estimate(f"{joint}.{term}", si, slope, getattr(model.drives, term)[j], value)
                    for term, si, slope, value in terms
                )
                found[joint] = stiffness, damping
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


@serial_blas()
def identify(
    robot: Robot,
    log: Log | Sequence[Log],
    transmission: ArrayLike | None = None,
    *,
    validation: Log | Sequence[Log] | None = None,
    only: str | Sequence[str] | None = None,
    method: Literal["consistent", "wls", "ols"] = "consistent",
    cutoff: float | None = None,
    progress: Progress | None = None,
) -> Fit:
    """Fit a robot's links and drives to a log, with settings that are chosen from that log.

    `transmission` is the matrix for which motor angles = transmission @ q. `validation` is used for the
    fit's `errors` alone. `only` is "payload", "friction" or both, and keeps all else as it is. The methods
    "wls" and "ols" are least squares on the base parameters, with no prior and no constraint. `cutoff` (Hz)
    overrides the position filter. `progress` is told the share done.
    """
    log, report = _joined(log), progress or (lambda _: None)
    robot, free = _checked(robot, log, transmission, only, method)
    segments = usable_segments(log, robot)
    checking = None if validation is None else (other := _joined(validation), usable_segments(other, robot))
    model = TorqueModel(robot, elastic=log.q_motor is not None and "links" in free)
    remarks = doubts_about_log(model, log, segments, free)
    findings = [Finding("warning", code, robot.name, message) for code, message in remarks]

    problem = selection.first_problem(model, selection.excerpt(segments), free)
    mistakes = find_mistakes(problem, log)
    report(0.1)
    try:
        findings += [] if mistakes else suggest_coupling(problem)
        problem = selection.choose(problem, None if cutoff is None else as_positive("cutoff", cutoff))
        problem = with_correlation(selection.with_strength(problem.solve()).advanced(physical=True))
        report(0.2)
        whole = replace(problem, segments=segments, strength=1.0)
        if sum(len(x.t) for x in problem.segments) < sum(len(x.t) for x in segments):
            whole = with_correlation(whole)  # an excerpt cuts rests short, so they would count for too much
        solution = whole.solve(PARTS, lambda share: report(0.2 + 0.8 * share))
        solution = selection.with_strength(solution) if method == "consistent" else _plain(solution, method)
        solution.advanced(physical=True)
    except ArmwrightError as error:
        raise (InputError(" ".join(messages(mistakes, "error"))) if mistakes else error) from None

    if has_mass(model):
        findings += doubts_about_masses(solution.advanced(physical=True), method, free)
    if not mistakes:
        findings += doubts_about_residual(solution)
    if checking and (share := repeated_share(solution.problem, checking[1])) > _REPEAT:
        message = (
            f"The validation log repeats the training motion ({share:.0%} of its states), so its error says "
            "little about other motions. Validate on a different one."
        )
        findings.append(Finding("warning", "validation", robot.name, message))
    fit = Fit(method, free, (*mistakes, *findings), log, solution, checking)
    shown = {estimate.name for estimate in fit.springs}
    if model.elastic and (rigid := [x for x in robot.joint_names if f"{x}.stiffness" not in shown]):
        message = f"The log does not show the stiffness of {', '.join(rigid)}, which is left as it was."
        fit = replace(fit, findings=(*fit.findings, Finding("warning", "stiffness", robot.name, message)))
    warn_of(fit.findings)
    return fit


def _joined(log: Log | Sequence[Log]) -> Log:
    return Log.join(log if isinstance(log, Sequence) else [log])


def _checked(
    robot: Robot, log: Log, transmission: ArrayLike | None, only: str | Sequence[str] | None, method: str
) -> tuple[Robot, tuple[str, ...]]:
    if not isinstance(robot, Robot) or not robot.dof:
        raise InputError(f"identify takes a Robot with a free joint first, not {robot!r}.")
    if len(robot.model.bodies) > MOST_MOVING_JOINTS:
        raise InputError(f"Identification is limited to {MOST_MOVING_JOINTS} moving joints. Lock the others.")
    if method not in METHODS:
        raise unknown_name("method", method, METHODS)
    free = tuple(dict.fromkeys([only] if isinstance(only, str) else only or ()))
    if unknown := [name for name in free if name not in _PARTIAL]:
        raise unknown_name("partial fit", unknown[0], _PARTIAL)
    if free and not any(body.inertia.mass for body in robot.model.bodies):
        raise InputError(f"A fit of the {free[0]} alone needs the links' masses, and this robot has none.")
    if "payload" in free:
        if robot.model.frame().body < 0 or method != "consistent":
            raise InputError("A payload is fitted with the default method, at a tip that moves.")
        if robot.model.frame_name() in robot.description.payloads:
            robot = robot.with_payload(0.0)
    given = log.transmission if transmission is None else transmission_matrix(robot, transmission)
    return robot if given is None else robot.with_transmission(given), free or ("links", "friction")


def _plain(solution: Solution, method: str) -> Solution:
    """The base parameters alone are free, and the others stay as in the file."""
    model, prior = solution.problem.model, solution.prior
    scales = np.linalg.norm(prior.spread, axis=1)
    if solution.problem.bodies:
        base = base_parameters(model.rigid, drives=True)
        scales[np.setdiff1d(np.arange(base.matrix.shape[1]), base.indices)] = 0.0
    unbounded = PhysicalBounds(np.zeros((0, model.size)), np.zeros(0), 0)
    widths = np.where(np.arange(model.size) == model.delay, 1.0, _FLAT_PRIOR) * scales
    plain = Prior(prior.centre, np.diag(widths)[:, scales > 0], unbounded)
    weights = solution.weights.copy()
    if method == "ols":
        weights[:, : model.dof] = weights[0, : model.dof].min()
    return replace(solution, prior=plain, weights=weights)
