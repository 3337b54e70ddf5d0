"""From a log to a fit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from armwright.analysis.base_parameters import base_parameters
from armwright.errors import ArmwrightError, InputError, listed, unknown_name
from armwright.findings import Finding, messages, warn_of
from armwright.identification import selection
from armwright.identification.diagnosis import find_mistakes, suggest_coupling
from armwright.identification.fit import Fit
from armwright.identification.log import Log
from armwright.identification.prior import (
    PER_LINK,
    PhysicalBounds,
    Prior,
    has_mass,
    has_placeholders,
    payload_prior,
)
from armwright.identification.problem import Problem, Solution, with_correlation
from armwright.identification.reading import transmission_matrix
from armwright.identification.segments import Segment, usable_segments
from armwright.identification.threads import serial_blas
from armwright.identification.torque_model import TorqueModel
from armwright.identification.uncertainty import PARTS
from armwright.identification.validation import repeated_share
from armwright.robot.robot import Robot
from armwright.values import Progress, as_positive

MOST_MOVING_JOINTS = 20
METHODS = ("consistent", "wls", "ols")
_PARTIAL = ("payload", "friction")
_LEAST_TRAVEL = 0.05  # rad, or a tenth as many m
_REPEAT = 0.8  # the share of repeated states from which a validation tells nothing new
_IMPLAUSIBLE = 3.0  # the factor on a link's mass that deserves a word
_POOR = 0.1  # of the RMS torque, as the residual
_SLOW = 10  # windows, or 0.5 s, for which a residual stays correlated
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
    remarks = _about_the_log(model, log, segments, free)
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
        findings += _about_the_masses(solution.advanced(physical=True), method, free)
    if not mistakes and (left := _unexplained(solution)) > _POOR:
        message = (
            f"The fit leaves {left:.0%} of the torque unexplained, and that is not noise. Look for a "
            "balancing spring, a contact, a tilted base, or wrong units, zeros or order of joints."
        )
        findings.append(Finding("warning", "residual", robot.name, message))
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


def _about_the_log(
    model: TorqueModel, log: Log, segments: list[Segment], free: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """The code and message of each warning."""
    robot = model.robot
    if not log.tau.any():
        raise InputError(f"{log.source} has no torques: they are all 0.")
    travel = np.max([np.ptp(segment.q, axis=0) for segment in segments], axis=0)
    still = travel < _LEAST_TRAVEL * robot.model.by_kind(1.0, 0.1)
    if still.all() and free != ("payload",):
        raise InputError(
            f"{log.source} has too little motion: no joint travels more than {travel.max():.2g} rad or m. "
            "`excite` designs a motion to log."
        )
    if still.any() and "friction" in free:
        names = listed([name for name, idle in zip(robot.joint_names, still, strict=True) if idle])
        yield "little-motion", f"The log has too little motion of {names} to show friction or inertia."
    if (used := sum(x.rows.stop - x.rows.start for x in segments) / len(log.t)) < 0.9:
        yield "gaps", f"{1 - used:.0%} of the log lies in stretches between gaps that are too short to use."
    if (over := np.sqrt(np.mean(log.tau**2, axis=0)) > robot.limits.effort).any():
        names = listed([name for name, above in zip(robot.joint_names, over, strict=True) if above])
        advice = "Check their unit, and those limits."
        yield "torque-limit", f"The RMS torques of {names} are above the file's limits. {advice}"
    if spikes := sum(segment.spikes for segment in segments):
        yield "spikes", f"Lone values far from both their neighbours were replaced: {spikes} of them."
    placeholders = "The file's masses look like placeholders"
    if "links" in free and not has_mass(model):
        lack = f"{placeholders}, and are ignored" if has_placeholders(model) else "The file has no masses"
        yield "no-masses", f"{lack}. The torques are fitted, but how mass is shared among links is a guess."
    elif has_placeholders(model):
        yield "no-masses", f"{placeholders}, and this fit keeps them. Identify the links first."


def _unexplained(solution: Solution) -> float:
    """The share of the torque that is left in joints whose residual is too slow to be noise."""
    slow = solution.problem.correlation_length[0, : solution.problem.model.dof] > _SLOW
    return float(np.linalg.norm(slow * solution.residual(physical=True)) / np.linalg.norm(solution.torque()))


def _about_the_masses(problem: Problem, method: str, free: Sequence[str]) -> Iterator[Finding]:
    model = problem.model
    if problem.unknown_tool:
        message = "The arm seems to carry a tool or load that the file lacks. Its last link takes that in."
        yield Finding("warning", "tool", model.robot.name, message)
    bodies, tool = model.robot.model.bodies, payload_prior(model, 1.0).index if problem.unknown_tool else None
    before, after = (x[: model.links : PER_LINK] for x in (model.nominal, problem.values))
    changed = [
        f"{body.link} from {old:.3g} to {new:.3g} kg"
        for i, (body, old, new) in enumerate(zip(bodies, before, after, strict=True))
        if old > 0 and i != tool and not 1 / _IMPLAUSIBLE < new / old < _IMPLAUSIBLE
    ]
    if changed and method == "consistent" and "links" in free:
        message = (
            f"The fit moves {', '.join(changed)}. Either the file is far off, or the links stand in for what "
            "the model lacks, such as a balancing spring, a wrong zero or a wrong torque constant."
        )
        yield Finding("warning", "mass-change", model.robot.name, message)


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
