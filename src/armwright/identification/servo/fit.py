"""The result of `identify` on a log of goals and positions."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from armwright.files import PathLike
from armwright.findings import Finding, warn_of
from armwright.identification.fit import Fit
from armwright.identification.log import Log
from armwright.identification.prior import PhysicalBounds
from armwright.identification.problem import FOLDS
from armwright.identification.servo.errors import ReplayErrors, best_delay, check_goal_log
from armwright.identification.servo.replay import TERMS, replayed, runs_of, terms_of
from armwright.identification.servo.search import DELAY, OFFSET, Found, Slopes
from armwright.identification.threads import serial_blas
from armwright.identification.uncertainty import PARTS, Estimate, Spread, Uncertainty
from armwright.model.drive import SERVO_TERMS
from armwright.robot.loading import save
from armwright.robot.robot import Robot
from armwright.values import Array

if TYPE_CHECKING:
    from armwright.identification.servo.report import ServoFitReport

_UNITS = {  # at a revolute joint
    "servo_kp": "N m/rad",
    "servo_stall_torque": "N m",
    "servo_heating": "1/(N m)^2",
    "servo_thermal_time": "s",
    "servo_max_velocity": "rad/s",
    "servo_max_acceleration": "rad/s^2",
    "servo_dead_band": "rad",
    "servo_delay": "s",
    "rotor_inertia": "kg m^2",
    "load_friction": "1",
    "stribeck_velocity": "rad/s",
    **dict.fromkeys(["servo_kd", "servo_back_emf", "damping"], "N m s/rad"),
    **dict.fromkeys(["friction", "stiction", "offset"], "N m"),
}
_NOTICEABLE = 1.1  # times the fit's error, from which that of MuJoCo's model gets a warning
_OVERLAP = 2e-3  # m
_WIDEST = 0.5  # deviation of a drawn logarithm; wider draws leave the region in which the slopes hold


@dataclass(frozen=True, eq=False, repr=False)
class ServoFit(Fit):
    """A `Fit` of position servos. It has no filter, masses or springs, and replays in place of predicting."""

    _nominal: Robot
    _found: Found
    gain: Array | None  # the firmware's number for which `servo_kp` holds, if the log states one
    _plain: Found  # the best that suits MuJoCo

    @property
    def nominal(self) -> Robot:
        """The robot that the fit started from."""
        return self._nominal

    @property
    def delay(self) -> float:
        """From a goal to its effect, in s."""
        return float(self._found.terms[DELAY, 0])

    @property
    def terms(self) -> tuple[str, ...]:
        """The drive terms that were fitted."""
        return self._found.search.free

    @functools.cached_property
    def robot(self) -> Robot:
        """The identified robot. `Servo.of` gives its servo."""
        return self._with_terms(self._found.terms)

    @functools.cached_property
    def stand_in(self) -> Robot:
        """What MuJoCo gets: the best fit with only the terms that suit it. That may be `robot`."""
        return self.robot if self._plain is self._found else self._with_terms(self._plain.terms)

    @functools.cached_property
    @serial_blas()
    def errors(self) -> ReplayErrors:  # type: ignore[override]
        """On the validation log, or else on each quarter of the runs as replayed by a fit to the others."""
        if self._validation:
            return self.errors_on(self._validation[0])
        log, found, runs = self._log, self._found, runs_of(self._log)
        folds = np.arange(len(log.t)) * FOLDS // len(log.t)
        if len(runs) >= FOLDS:
            folds = np.concatenate([np.full(x.stop - x.start, i % FOLDS) for i, x in enumerate(runs)])
        others = (folds[found.search.tape.origin, None] != k for k in range(FOLDS))
        rows = np.array([replace(found.search, counted=1.0 * x).descend(found.x, 6).x for x in others])
        each = replayed(self.robot, log, self._gain, found.search.terms(rows))
        return ReplayErrors.of(
            self.nominal, log, each[folds, np.arange(len(folds))], self._pure_delay, self._gain
        )

    def errors_on(self, log: Log) -> ReplayErrors:  # type: ignore[override]
        """On any other log."""
        return self._errors_of(self.robot, Log.join([log]))

    @functools.cached_property
    def stand_in_ratio(self) -> float:
        """The RMS error of `stand_in` over that of `robot`, on the validation or else the training log."""
        if self.stand_in is self.robot:
            return 1.0
        log = self._validation[0] if self._validation else self._log
        own = self.errors if self._validation else self.errors_on(log)
        return self._errors_of(self.stand_in, log).rms / own.rms

    @functools.cached_property
    def base_parameters(self) -> tuple[Estimate, ...]:
        """Each fitted term of each joint. Torques are in proportion to the file's masses."""
        slopes, robot, found = self._found.search.sensitivities(self._found.x), self.nominal, []
        before, values = terms_of(robot.model), self._found.terms
        for i in map(TERMS.index, self.terms):
            for j, (joint, slides) in enumerate(zip(robot.joint_names, robot.model.prismatic, strict=True)):
                unit, value = _UNITS[TERMS[i]], float(values[i, j])
                unit = unit.replace("N m", "N").replace("rad", "m").replace(" m^2", "") if slides else unit
                x = self._spread.estimate(f"{joint}.{TERMS[i]}", unit, slopes[i, j], before[i, j], value)
                if i != OFFSET:  # the others' slopes are of their logarithms
                    low, high = (value * np.exp(np.subtract(x.interval, value))).tolist()
                    x = replace(x, deviation=value * x.deviation, interval=(low, high))
                found.append(x)
        return tuple(found)

    @functools.cached_property
    @serial_blas()
    def uncertainty(self) -> Uncertainty:
        """Draws plants and servos that agree with the log."""
        robot, spread = self.robot, self._spread
        both = np.hstack([spread.error, spread.posterior]) / np.sqrt(2)
        directions, sizes, _ = np.linalg.svd(both, full_matrices=False)
        roots = self._found.search.sensitivities(self._found.x) @ (directions * np.minimum(sizes, _WIDEST))
        named = {
            f"{x}.{term}": roots[i, j]
            for i, term in enumerate(TERMS)
            for j, x in enumerate(robot.joint_names)
        }
        root = np.array([named.get(name, 0.0 * sizes) for name in robot.parameter_names])
        free = PhysicalBounds(np.zeros((0, len(root))), np.zeros(0), 0)
        servo = roots[: len(SERVO_TERMS)].reshape(-1, len(sizes))
        return Uncertainty(robot.parameter_names, robot.parameters, root, free, servo)

    def report(self) -> ServoFitReport:  # type: ignore[override]
        from armwright.identification.servo.report import ServoFitReport

        return ServoFitReport(self)

    def __repr__(self) -> str:
        return f"<ServoFit of {self.nominal.name!r}: {', '.join(self.terms)}>"

    def _save_robot(self, path: PathLike) -> None:
        if Path(path).suffix.lower() == ".urdf":
            return save(self.robot, path)
        save(self.robot, path, stand_in=self.stand_in)
        said = [self.report().stand_in_line()] * (self.stand_in_ratio > _NOTICEABLE)
        if find_spec("mujoco") and (pair := _deepest_contact(path, self.robot, self._log.q)):
            said.append(
                f"In logged poses, MuJoCo finds {pair[0]!r} inside {pair[1]!r}, and will push them apart "
                "where the real arm stays. Correct the joints' zero, or exclude that contact in the file."
            )
        return warn_of([Finding("warning", "mujoco", self.nominal.name, text) for text in said])

    def _with_terms(self, terms: Array) -> Robot:
        named: dict[str, Any] = dict(zip(TERMS, terms, strict=True))
        robot = self._found.search.robot.with_drives(None, **named)
        unloaded = named["servo_stall_torque"] / (named["servo_back_emf"] + named["damping"])
        speeds = np.array([robot.limits.velocity, unloaded, named["servo_max_velocity"]])
        rates = np.array([robot.limits.acceleration, named["servo_max_acceleration"]])
        velocity, acceleration = (x.min(axis=0, where=x > 0, initial=np.inf) for x in (speeds, rates))
        return robot.with_limits(velocity=velocity, acceleration=acceleration)

    def _errors_of(self, robot: Robot, log: Log) -> ReplayErrors:
        check_goal_log(log, robot, self._log)
        return ReplayErrors.of(
            self.nominal, log, replayed(robot, log, self._gain), self._pure_delay, self._gain
        )

    @property
    def _nominal_gain(self) -> Array | None:
        return self.gain

    @property
    def _gain(self) -> Array | float:
        return 1.0 if self.gain is None else self.gain

    @functools.cached_property
    def _pure_delay(self) -> float:
        return best_delay(self.nominal, self._log)

    @functools.cached_property
    def _slopes(self) -> Slopes:
        return self._found.search.slopes(self._found.x, exact=True)

    @functools.cached_property
    @serial_blas()
    def _spread(self) -> Spread:
        """As for torques: a jackknife's scatter, here over stretches of time, and the prior's pull."""
        search, x, rows = self._found.search, self._found.x, len(self._found.residuals)
        parts = np.arange(rows) * PARTS // rows
        left_out = np.array([search.without(x, self._slopes, parts == k) for k in range(PARTS)])
        scatter = np.sqrt((PARTS - 1) / PARTS) * (left_out - left_out.mean(axis=0)).T
        posterior = np.linalg.inv(search.normal_equations(x, self._slopes)[0])
        prior = np.linalg.cholesky(search.covariance)
        bias = posterior @ search.precision @ prior
        return Spread(np.hstack([scatter, bias]), np.linalg.cholesky(posterior), prior)


def _deepest_contact(path: PathLike, robot: Robot, q: Array) -> tuple[str, str] | None:
    """The two bodies of a saved file that overlap most at those positions, if any do."""
    import mujoco

    model = mujoco.MjModel.from_xml_path(str(Path(path).expanduser()))
    data, depth, pair = mujoco.MjData(model), _OVERLAP, None
    places = [model.joint(name).qposadr[0] for name in robot.joint_names]
    for pose in q[:: 1 + len(q) // 200]:
        data.qpos[places] = pose
        mujoco.mj_fwdPosition(model, data)
        for contact in data.contact:
            if -contact.dist > depth:
                a, b = (model.body(model.geom_bodyid[geom]).name for geom in contact.geom)
                depth, pair = -contact.dist, (a, b)
    return pair
