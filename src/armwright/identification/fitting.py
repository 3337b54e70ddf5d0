"""From a log to a fit."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from armwright.analysis.base_parameters import base_parameters
from armwright.errors import ArmwrightError, ArmwrightWarning, InputError, listed, unknown_name
from armwright.identification import selection
from armwright.identification.account import repeated_share
from armwright.identification.diagnosis import find_mistakes, suggest_coupling
from armwright.identification.equations import Progress
from armwright.identification.fit import Fit
from armwright.identification.log import Log
from armwright.identification.prior import PER_LINK, Bounds, Prior, has_mass, has_placeholders, payload_prior
from armwright.identification.problem import Problem, Solution, with_memory
from armwright.identification.reading import as_transmission
from armwright.identification.segments import Segment, usable_segments
from armwright.identification.threads import serial_blas
from armwright.identification.torque_model import TorqueModel
from armwright.identification.uncertainty import PARTS
from armwright.robot.robot import Robot
from armwright.values import as_positive

MOST_MOVING_JOINTS = 20
METHODS = ("consistent", "wls", "ols")
_PARTIAL = ("payload", "friction")
_LEAST_TRAVEL = 0.05  # rad, or a tenth as many m
_REPEAT = 0.8  # the share of repeated states from which a validation tells nothing new
_IMPLAUSIBLE = 3.0  # the factor on a link's mass that deserves a word
_POOR = 0.1  # of the RMS torque, as the residual
_SLOW = 10  # windows, or 0.5 s, for which a residual stays correlated
_NO_PULL = 1e4  # spreads so much wider than the prior's leave plain least squares, and keep it solvable


@serial_blas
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
    cautions = list(_about_the_log(model, log, segments, free))

    problem = selection.first_problem(model, selection.excerpt(segments), free)
    problems = find_mistakes(problem, log)
    report(0.1)
    try:
        cautions += [] if problems else suggest_coupling(problem)
        problem = selection.choose(problem, None if cutoff is None else as_positive("cutoff", cutoff))
        problem = with_memory(selection.with_strength(problem.solve()).advanced(physical=True))
        report(0.2)
        whole = replace(problem, segments=segments, strength=1.0)
        if sum(len(x.t) for x in problem.segments) < sum(len(x.t) for x in segments):
            whole = with_memory(whole)  # an excerpt cuts rests short, and they would then count for too much
        solution = whole.solve(PARTS, lambda share: report(0.2 + 0.8 * share))
        solution = selection.with_strength(solution) if method == "consistent" else _plain(solution, method)
        solution.advanced(physical=True)
    except ArmwrightError as error:
        raise (InputError(" ".join(problems)) if problems else error) from None

    if problem.unknown_tool and has_mass(model):
        cautions.append(
            "The arm seems to carry a tool or load that the file lacks. Its last link takes that in."
        )
    if method == "consistent" and "links" in free and has_mass(model):
        cautions += _about_the_masses(solution.advanced(physical=True))
    if not problems and (left := _unexplained(solution)) > _POOR:
        cautions.append(
            f"The fit leaves {left:.0%} of the torque unexplained, and that is not noise. Look for a "
            "balancing spring, a contact, a tilted base, or wrong units, zeros or order of joints."
        )
    if checking and (share := repeated_share(solution.problem, checking[1])) > _REPEAT:
        cautions.append(
            f"The validation log repeats the training motion ({share:.0%} of its states), so its error says "
            "little about other motions. Validate on a different one."
        )
    fit = Fit(method, free, tuple(problems), tuple(cautions), log, solution, checking)
    for message in (*fit.problems, *fit.notes):
        warnings.warn(message, ArmwrightWarning, stacklevel=2)
    return fit


def _joined(log: Log | Sequence[Log]) -> Log:
    return Log.join(log if isinstance(log, list | tuple) else [log])  # type: ignore[list-item]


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
    for name in (name for name in free if name not in _PARTIAL):
        raise unknown_name("partial fit", name, _PARTIAL)
    if free and not any(body.inertia.mass for body in robot.model.bodies):
        raise InputError(f"A fit of the {free[0]} alone needs the links' masses, and this robot has none.")
    if "payload" in free:
        if robot.model.frame().body < 0 or method != "consistent":
            raise InputError("A payload is fitted with the default method, at a tip that moves.")
        if robot.model.frame_name() in robot.description.payloads:
            robot = robot.with_payload(0.0)
    given = log.transmission if transmission is None else as_transmission(robot, transmission)
    return robot if given is None else robot.with_transmission(given), free or ("links", "friction")


def _about_the_log(
    model: TorqueModel, log: Log, segments: list[Segment], free: Sequence[str]
) -> Iterator[str]:
    robot = model.robot
    if not log.tau.any():
        raise InputError(f"{log.source} has no torques: they are all 0.")
    travel = np.max([np.ptp(segment.q, axis=0) for segment in segments], axis=0)
    still = travel < _LEAST_TRAVEL * np.where(robot.model.prismatic, 0.1, 1.0)
    if still.all() and free != ("payload",):
        raise InputError(
            f"{log.source} has too little motion: no joint travels more than {travel.max():.2g} rad or m. "
            "`armwright excite` designs a motion to log."
        )
    if still.any() and "friction" in free:
        names = listed([name for name, idle in zip(robot.joint_names, still, strict=True) if idle])
        yield f"The log has too little motion of {names}, whose friction and inertia it cannot show."
    if (used := sum(x.rows.stop - x.rows.start for x in segments) / len(log.t)) < 0.9:
        yield f"{1 - used:.0%} of the log lies in stretches between gaps that are too short to use."
    if (over := np.sqrt(np.mean(log.tau**2, axis=0)) > robot.limits.effort).any():
        names = listed([name for name, above in zip(robot.joint_names, over, strict=True) if above])
        yield f"The RMS torques of {names} are above the file's limits. Check their unit, and those limits."
    if glitches := sum(segment.glitches for segment in segments):
        yield f"Lone values that leap away from both their neighbours were replaced: {glitches} of them."
    if "links" in free and not has_mass(model):
        lack = (
            "'s masses look like placeholders, and are ignored"
            if has_placeholders(model)
            else " has no masses"
        )
        yield f"The file{lack}. The torques are fitted, but how mass is shared among links is a guess."
    elif has_placeholders(model):
        yield "The file's masses look like placeholders, and this fit keeps them. Identify the links first."


def _unexplained(solution: Solution) -> float:
    """The share of the torque that is left in joints whose residual is too slow to be noise."""
    slow = solution.problem.memory[0, : solution.problem.model.dof] > _SLOW
    return float(np.linalg.norm(slow * solution.residual(physical=True)) / np.linalg.norm(solution.torque()))


def _about_the_masses(problem: Problem) -> Iterator[str]:
    model = problem.model
    bodies, tool = model.robot.model.bodies, payload_prior(model, 1.0).index if problem.unknown_tool else None
    before, after = (x[: model.links : PER_LINK] for x in (model.own, problem.values))
    changed = [
        f"{body.link} from {old:.3g} to {new:.3g} kg"
        for i, (body, old, new) in enumerate(zip(bodies, before, after, strict=True))
        if old > 0 and i != tool and not 1 / _IMPLAUSIBLE < new / old < _IMPLAUSIBLE
    ]
    if changed:
        yield (
            f"The fit moves {', '.join(changed)}. Either the file is far off, or the links stand in for what "
            "the model lacks, such as a balancing spring, a wrong zero or a wrong torque constant."
        )


def _plain(solution: Solution, method: str) -> Solution:
    """The base parameters alone are free, and the others stay as in the file."""
    model, prior = solution.problem.model, solution.prior
    scales = np.linalg.norm(prior.spread, axis=1)
    if solution.problem.bodies:
        base = base_parameters(model.bare, drives=True)
        scales[np.setdiff1d(np.arange(base.matrix.shape[1]), base.indices)] = 0.0
    unbounded = Bounds(np.zeros((0, model.size)), np.zeros(0), 0)
    widths = np.where(np.arange(model.size) == model.delay, 1.0, _NO_PULL) * scales
    plain = Prior(prior.centre, np.diag(widths)[:, scales > 0], unbounded)
    weights = solution.weights.copy()
    if method == "ols":
        weights[:, : model.dof] = weights[0, : model.dof].min()
    return replace(solution, prior=plain, weights=weights)
