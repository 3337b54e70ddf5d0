"""`identify`: from a log to a `Fit`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import ArmwrightError, InputError, unknown_name
from armwright.findings import Finding, messages, warn_of
from armwright.identification import selection
from armwright.identification.corrections import corrected
from armwright.identification.diagnosis import (
    CONFIRMED,
    doubts_about_log,
    doubts_about_masses,
    doubts_about_residual,
    find_mistakes,
    suggest_coupling,
    total_error,
    zero_shares,
)
from armwright.identification.drift import with_drift
from armwright.identification.extras import Drift, Spring
from armwright.identification.fit import Fit
from armwright.identification.held import check_held_alike, held_finding, held_for, holding
from armwright.identification.judgement import other_causes, poor_result, wrong_gravity, wrong_weight
from armwright.identification.log import Log
from armwright.identification.outlines import within_shapes
from armwright.identification.prior import PhysicalBounds, Prior, has_mass
from armwright.identification.problem import Solution, with_correlation
from armwright.identification.segments import Segment, usable_segments
from armwright.identification.threads import serial_blas
from armwright.identification.torque_model import TorqueModel
from armwright.identification.transmission import of_joints, transmission_matrix
from armwright.identification.uncertainty import PARTS
from armwright.identification.validation import repeated_share
from armwright.model.carried import payload_shapes
from armwright.robot.robot import Robot
from armwright.values import Progress, as_positive, set_fields

MOST_MOVING_JOINTS = 20
METHODS = ("consistent", "wls", "ols")
_PARTIAL = ("payload", "friction")
_REPEAT = 0.8  # the share of repeated states from which a validation tells nothing new
_DEAD = 0.75  # the share of zeros from which a torque column would do the fit more harm than good
_OFFSET = 0.1  # of a joint's RMS torque, from which its offset deserves a word
_HUGE_OFFSET = 0.25  # of the largest joint's RMS torque
_FLAT_PRIOR = 1e4  # spreads so much wider than the prior's leave plain least squares, and keep it solvable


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
    correct: str | Sequence[str] | None = None,
    progress: Progress | None = None,
) -> Fit:
    """Fit a robot's links and drives to a log, with settings that are chosen from that log.

    `transmission` is the matrix for which motor angles = transmission @ q. `validation` is used for the
    fit's `errors` alone. `only` is "payload", "friction" or both, and keeps all else as it is. The methods
    "wls" and "ols" are least squares on the base parameters, with no prior and no constraint. `cutoff` (Hz)
    overrides the position filter. `progress` is told the share done. Joints that the log lacks are locked.

    `correct` takes out a fault that a finding has named: "gravity" if the torques lack the arm's weight,
    "tilt" to fit the direction of gravity, and "torque-scale" to fit torque constants to the file's masses.

    A log with goals in place of torques gives a `ServoFit`, which takes only `validation` and `progress`.
    """
    runs = [*_listed(log), *_listed(() if validation is None else validation)]
    log, report = _joined(log), progress or (lambda _: None)
    if not isinstance(robot, Robot) or not robot.dof:
        raise InputError(f"identify takes a Robot with a free joint first, not {robot!r}.")
    check_held_alike(robot, [x for x in runs if isinstance(x, Log)])
    arm = holding(robot, held := held_for(robot, log))
    if not log.tau.shape[1]:
        from armwright.identification.servo.fitting import identify_servos

        _check_size(arm)
        if transmission is not None or only or correct or method != "consistent" or cutoff is not None:
            raise InputError(
                f"{log.source} has no torques, so transmission, only, method and the like do not apply."
            )
        other = None if validation is None else _joined(validation)
        servos = identify_servos(arm, log, other, held_finding(robot, held), report)
        warn_of(servos.findings)
        return servos
    robot, free = _checked(arm, log, of_joints(transmission, robot, arm, square=True), only, method)
    robot, correction = corrected(robot, log, _named(correct))
    segments = usable_segments(log := correction.applied(log), robot)
    other = None if validation is None else correction.applied(_joined(validation))
    checking = None if other is None else (other, usable_segments(other, robot))
    dead = (zero_shares(log) > _DEAD) & (method == "consistent")
    model = TorqueModel(robot, elastic=log.q_motor is not None and "links" in free, dead=dead & ~dead.all())
    segments = selection.despiked(model, segments, free) if method == "consistent" else segments
    read = (*log.findings, *(other.findings if other else ()))
    findings = [finding for finding in dict.fromkeys(read) if finding.code != "held"]
    findings += [*held_finding(robot, held), *correction.notes]
    findings += [
        Finding("warning", code, robot.name, x) for code, x in doubts_about_log(model, log, segments, free)
    ]

    start = selection.first_problem(model, selection.excerpt(segments), free)
    mistakes, mended = find_mistakes(start, log)
    # Torques without weight, and an arm on a wall or a ceiling, look as if signs or units were wrong.
    if mistakes and has_mass(model) and log.tau.any(axis=0).all():
        slack = 2 * CONFIRMED * (len(mistakes) > 1)  # one cause is likelier than several
        mistakes = wrong_gravity(start, total_error(mended.solve()) + slack) or mistakes
    report(0.1)
    try:
        findings += [] if mistakes else suggest_coupling(start)
        full = method == "consistent" and not mistakes
        given = None if cutoff is None else as_positive("cutoff", cutoff)
        chosen = selection.choose(start, given, springs=full and "links" in free)
        chosen, whole = with_drift(chosen, segments) if full else (chosen, segments)
        trial = selection.with_strength(chosen.solve())
        report(0.2)
        solution = _solved_whole(trial, whole, method, lambda share: report(0.2 + 0.8 * share))
        problem = solution.advanced(physical=True)
    except ArmwrightError as error:
        raise (InputError(" ".join(messages(mistakes, "error"))) if mistakes else error) from None

    if has_mass(model) and full and "links" in free:
        mistakes = other_causes(start, trial) or list(wrong_weight(problem))
    if not mistakes:  # whose effects would only distract from them
        findings += doubts_about_masses(problem, method, free) if has_mass(model) else []
        findings += doubts_about_residual(solution)
    if checking and (share := repeated_share(problem, checking[1])) > _REPEAT:
        message = (
            f"The validation log repeats the training motion ({share:.0%} of its states), so its error says "
            "little about other motions. Validate on a different one."
        )
        findings.append(Finding("warning", "validation", robot.name, message))
    fit = Fit(method, free, (*mistakes, *findings), log, solution, checking, _correction=correction)
    last = [] if mistakes else [*poor_result(problem, log, fit.errors, validated=fit.validated)]
    last += _on_terms(fit, solution) if method == "consistent" and not mistakes else []
    set_fields(fit, {"findings": (*fit.findings, *last)})  # a new Fit would measure its errors again
    warn_of(fit.findings)
    return fit


def _solved_whole(trial: Solution, segments: Sequence[Segment], method: str, progress: Progress) -> Solution:
    """On all of the log, with the settings of a `trial` on an excerpt."""
    problem = with_correlation(trial.advanced(physical=True))
    whole = replace(problem, segments=segments, strength=1.0)
    if sum(len(x.t) for x in problem.segments) < sum(len(x.t) for x in segments):
        whole = with_correlation(whole)  # an excerpt cuts rests short, so they would count for too much
    solution = whole.solve(PARTS, progress)
    return (
        within_shapes(selection.with_strength(solution))
        if method == "consistent"
        else _plain(solution, method)
    )


def _on_terms(fit: Fit, solution: Solution) -> Iterator[Finding]:
    """On what the model has gained that the file lacks, and on what the log could not show."""
    problem, model, robot = solution.problem, solution.problem.model, fit.nominal
    units = dict(zip(robot.joint_names, np.where(robot.model.prismatic, "m", "rad"), strict=True))
    for extra in model.extras:
        if isinstance(extra, Spring) and extra.is_new:
            kind = "spring" if "rest_position" in extra.drive else "balancing cylinder"
            name = robot.joint_names[extra.joint]
            q = np.concatenate([x.q[:, extra.joint] for x in problem.segments])
            message = (
                f"Joint {name!r} acts as if it had a {kind}, as it also may with a stiff cable. The model "
                f"now has one, which was measured only from {q.min():.3g} to {q.max():.3g} {units[name]}."
            )
            yield Finding("note", "spring", name, message)
        elif isinstance(extra, Drift):
            warm = ", ".join(f"{x:.3g}" for x in extra.warm)
            cause, end = (
                ("as the arm warms up", "the log's end") if extra.seconds else ("with temperature", warm)
            )
            yield Finding(
                "note", "drift", robot.name, f"Friction drifts {cause}. The model has it as at {end}."
            )
    offsets, sizes = fit.robot.model.drives.sensor_offset, solution.torque()
    if large := [
        f"{x} {y:.4g}"
        for x, y, size in zip(robot.joint_names, offsets, sizes, strict=True)
        if abs(y) > _OFFSET * size
    ]:
        message = (
            f"Constant torques are taken for the sensors' offsets, and are not commanded: {', '.join(large)}."
        )
        if huge := (np.abs(offsets) > _HUGE_OFFSET * sizes.max()).any():
            message += " That is a lot for a sensor. If the torque is real, the arm will sag without it."
        yield Finding("warning" if huge else "note", "offset", robot.name, message)
    shown = {estimate.name for estimate in fit.springs} if model.elastic else None
    if shown is not None and (rigid := [x for x in robot.joint_names if f"{x}.stiffness" not in shown]):
        message = f"The log does not show the stiffness of {', '.join(rigid)}, which is left as it was."
        yield Finding("warning", "stiffness", robot.name, message)


def _named(names: str | Sequence[str] | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys([names] if isinstance(names, str) else names or ()))


def _joined(log: Log | Sequence[Log]) -> Log:
    return Log.join(_listed(log))


def _listed(log: Log | Sequence[Log]) -> Sequence[Log]:
    return log if isinstance(log, Sequence) else [log]


def _check_size(robot: Robot) -> None:
    if len(robot.model.bodies) > MOST_MOVING_JOINTS:
        raise InputError(f"Identification is limited to {MOST_MOVING_JOINTS} moving joints. Lock the others.")


def _checked(
    robot: Robot, log: Log, transmission: ArrayLike | None, only: str | Sequence[str] | None, method: str
) -> tuple[Robot, tuple[str, ...]]:
    _check_size(robot)
    if method not in METHODS:
        raise unknown_name("method", method, METHODS)
    free = _named(only)
    if unknown := [name for name in free if name not in _PARTIAL]:
        raise unknown_name("partial fit", unknown[0], _PARTIAL)
    if free and not any(body.inertia.mass for body in robot.model.bodies):
        raise InputError(f"A fit of the {free[0]} alone needs the links' masses, and this robot has none.")
    if "payload" in free:
        if robot.model.frame().body < 0 or method != "consistent":
            raise InputError("A payload is fitted with the default method, at a tip that moves.")
        if robot.model.frame_name() in robot.description.payloads:
            robot = robot.with_payload(0.0, shape=payload_shapes(robot.description, robot.model.frame_name()))
    given = log.transmission if transmission is None else transmission_matrix(robot, transmission)
    return robot if given is None else robot.with_transmission(given), free or ("links", "friction")


def _plain(solution: Solution, method: str) -> Solution:
    """The base parameters alone are free, and the others stay as in the file."""
    model, prior = solution.problem.model, solution.prior
    scales = np.linalg.norm(prior.spread, axis=1)
    if solution.problem.bodies:
        base = model.base_parameters()
        scales[np.setdiff1d(np.arange(base.matrix.shape[1]), base.indices)] = 0.0
    unbounded = PhysicalBounds(np.zeros((0, model.size)), np.zeros(0), 0)
    widths = np.where(np.arange(model.size) == model.delay, 1.0, _FLAT_PRIOR) * scales
    plain = Prior(prior.centre, np.diag(widths)[:, scales > 0], unbounded)
    weights = solution.weights.copy()
    if method == "ols":
        weights[:, : model.dof] = weights[0, : model.dof].min()
    return replace(solution, prior=plain, weights=weights)
