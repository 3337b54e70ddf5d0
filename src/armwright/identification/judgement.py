"""Whether a finished fit can be trusted: against the file, against rival explanations, and joint by joint."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from armwright.errors import listed
from armwright.findings import Finding
from armwright.identification.corrections import angle_between, tilt_words, tilted
from armwright.identification.diagnosis import CONFIRMED, torque_gains, total_error, zero_shares
from armwright.identification.equations import windows
from armwright.identification.extras import Spring, weight_slopes
from armwright.identification.log import Log
from armwright.identification.problem import Problem, Solution
from armwright.identification.validation import Errors
from armwright.robot.robot import Robot

_POSES = 500
# Of the file's weight. Files leave mass out, and seldom add any.
_WEIGHTLESS, _LIGHT, _HEAVY = 0.15, 0.6, 2.8
_LOADED = 0.05  # of the RMS torque: less weight than that, varying over the log, says nothing
_LEAST_TILT, _STEEP = np.radians([1.0, 20.0])
_ODD_GAIN = 1.4  # a joint's, against the median of the others'
_WORSE, _SLACK = 1.05, 0.5  # a factor and then percentage points, by which a fit may trail the file by chance
_BADLY = 0.5  # of a joint's RMS torque, as its error
_IDLE = 0.01  # of the largest joint's RMS torque
_OFTEN_ZERO = 0.5  # of the rows in which a joint moves
_TOO_EXACT = 0.3, 1.0  # % of error, below 10 Hz and unfiltered


def _offer(name: str) -> str:
    return f'correct="{name}" (--correct {name})'


def wrong_weight(problem: Problem) -> Iterator[Finding]:
    """The fitted links' gravity torques, as a multiple of the file's."""
    model, robot = problem.model, problem.model.robot
    q, tau = (np.concatenate([getattr(x, name) for x in problem.segments]) for name in ("q", "tau"))
    q = q[:: 1 + len(q) // _POSES]
    own, found = (weight_slopes(model, q, x) @ robot.gravity for x in (model.nominal, problem.values))
    held = found + model.spring_torque(q, problem.values) - model.spring_torque(q, model.nominal)
    own, found, held = (x - x.mean(axis=0) for x in (own, found, held))  # a constant may be a sensor's offset
    if np.sqrt(np.mean(own**2)) <= _LOADED * np.std(tau, axis=0).mean():
        return
    share, left = np.sum(own * found) / np.sum(own**2), np.linalg.norm(held, axis=0)
    sizes = np.linalg.norm(own, axis=0)
    loaded = sizes > _LOADED * sizes.max()
    if share < _WEIGHTLESS or (left < _WEIGHTLESS * sizes)[loaded].all():
        yield _no_gravity(robot)
    elif share < _LIGHT or (share > _HEAVY and not problem.unknown_tool):
        message = (
            f"The torques show {share:.2g} times the file's weight. If a torque constant or gear ratio is "
            f"off, {_offer('torque-scale')} fits it. If the file is what is wrong, save with force."
        )
        yield Finding("error", "torque-scale", robot.name, message)


def other_causes(start: Problem, fitted: Solution) -> list[Finding]:
    """No gravity, a tilt or a torque constant, if it explains the log far better than the fit does."""
    chosen, error = fitted.problem, total_error(fitted)
    bare = chosen.with_extras([x for x in chosen.model.extras if not (isinstance(x, Spring) and x.is_new)])
    values = np.append(start.values, bare.values[start.model.size :])
    drives = slice(bare.model.links, bare.model.first_extra)
    values[drives] = bare.values[drives]
    rival = replace(
        bare, values=values, strength=1.0, correlation_length=np.minimum(bare.correlation_length, 10.0)
    )
    return wrong_gravity(rival, error) or _wrong_gain(rival, error)


def wrong_gravity(start: Problem, error: float) -> list[Finding]:
    """If none, or another direction, leaves far less than `error`. `start` has the file's values."""
    if not start.model.robot.gravity.any():
        return []
    return _left_out_gravity(start, error) or _wrong_tilt(start, error)


def _wrong_tilt(start: Problem, error: float) -> list[Finding]:
    robot = start.model.robot
    gravity, solution = tilted(start)
    strength = np.linalg.norm(robot.gravity + solution.free[start.model.size :]) / np.linalg.norm(gravity)
    if (angle := angle_between(robot.gravity, gravity)) < _LEAST_TILT or strength < _LIGHT:
        return []
    if angle > _STEEP:  # the links' errors were taken to act under the file's gravity
        model = start.model.of(robot.with_gravity(gravity))
        solution = replace(
            solution.problem, model=model, values=start.values, prior_values=start.prior_values
        ).solve()
    if total_error(solution) > error - CONFIRMED:
        return []
    message = f"{tilt_words(robot.gravity, gravity)} Give that as gravity=, or fit it with {_offer('tilt')}."
    return [Finding("error", "tilt", robot.name, message)]


def _left_out_gravity(start: Problem, error: float) -> list[Finding]:
    model, segments = start.model, []
    for x in start.segments:
        weight = weight_slopes(model, x.q, model.nominal) @ model.robot.gravity
        segments.append(
            replace(x, tau=x.tau + (weight + model.spring_torque(x.q, model.nominal)) * ~model.dead)
        )
    logged = np.vstack([windows(x, x.tau) for x in start.segments])
    left = total_error(replace(start, segments=segments).solve(), np.sqrt(np.mean(logged**2, axis=0)))
    return [_no_gravity(model.robot)] if left < error - CONFIRMED else []


def _no_gravity(robot: Robot) -> Finding:
    message = (
        "The torques lack the arm's weight, as from a driver that holds gravity itself. If so, "
        f"{_offer('gravity')} adds the file's."
    )
    return Finding("error", "no-gravity", robot.name, message)


def _wrong_gain(start: Problem, error: float) -> list[Finding]:
    """If another torque constant for one drive leaves far less than `error`."""
    gains, drives = torque_gains(start), start.model.drives
    if len(shown := np.flatnonzero(gains > 0)) < 2:
        return []
    ratios = {j: gains[j] / np.median(gains[shown[shown != j]]) for j in shown.tolist()}
    trials = {}
    for j in (j for j, ratio in ratios.items() if not 1 / _ODD_GAIN < ratio < _ODD_GAIN):
        unscaling = drives.uncoupling / np.where(np.arange(len(gains)) == j, ratios[j], 1.0) @ drives.coupling
        segments = [replace(x, tau=x.tau @ unscaling) for x in start.segments]
        trials[total_error(replace(start, segments=segments).solve())] = j
    if not trials or min(trials) > error - CONFIRMED:
        return []
    name = start.model.robot.joint_names[j := trials[min(trials)]]
    message = (
        f"The torques of {name!r} seem to be {ratios[j]:.2g} times what the other joints' imply. Check its "
        f"torque constant and gear ratio, or fit them with {_offer('torque-scale')}."
    )
    return [Finding("error", "torque-scale", name, message)]


def poor_result(problem: Problem, log: Log, errors: Errors, *, validated: bool) -> Iterator[Finding]:
    robot = problem.model.robot
    names, data = np.array(robot.joint_names), "the validation log" if validated else "left-out data"
    if errors.percent >= 100 or errors.percent > _WORSE * errors.percent_before + _SLACK:
        rival = (
            "predicting no torque" if errors.percent >= 100 else f"the file's {errors.percent_before:.1f}%"
        )
        message = (
            f"The fit's error on {data} is {errors.percent:.1f}%, which is worse than {rival}. Check the "
            "log's columns, or log a richer motion: `excite` designs one."
        )
        yield Finding("error", "worse", robot.name, message)

    if (dead := (zeros := zero_shares(log)) > _OFTEN_ZERO).any():
        message = (
            f"The torque of {listed(names[dead].tolist())} reads 0 in {zeros[dead].min():.0%} or more of the "
            "motion, as a current below its sensor's range does. "
        )
        ignored = listed(names[problem.model.dead].tolist())
        message += (
            f"The fit ignores {ignored}, and predicts 0 there."
            if problem.model.dead.any()
            else "That bends the fit."
        )
        yield Finding("warning", "dead-current", ", ".join(names[dead]), message)

    bad = (errors.after > _BADLY * errors.torque) & (errors.after > 2 * errors.noise_floor) & ~dead
    if (bad := bad & (errors.after > _IDLE * errors.torque.max()) & (errors.torque > 0)).any():
        shares = 100 * errors.after[bad] / errors.torque[bad]
        each = ", ".join(f"{name!r} ({x:.0f}%)" for name, x in zip(names[bad].tolist(), shares, strict=True))
        message = f"These joints are fitted badly, with an error of over half their torque: {each}."
        yield Finding("warning", "poor-joint", ", ".join(names[bad]), message)

    if errors.percent < _TOO_EXACT[0] and errors.percent_raw < _TOO_EXACT[1] and not _is_noise(errors):
        message = (
            f"The fit is within {errors.percent:.2g}%, closer than a real drive's friction allows. The "
            "torque column looks computed, by a simulator or from the controller's model, and not measured."
        )
        yield Finding("warning", "computed", robot.name, message)


def _is_noise(errors: Errors) -> bool:
    """Whether what is left is a sensor's white noise, of a usual size."""
    return errors.percent_raw > _TOO_EXACT[0] and np.linalg.norm(errors.after) < 2 * np.linalg.norm(
        errors.noise_floor
    )
