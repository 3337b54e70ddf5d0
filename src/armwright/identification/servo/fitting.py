"""`identify` for a log of goals and positions: which terms to fit, on which part of the log."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from armwright.errors import InputError, listed
from armwright.findings import Finding
from armwright.identification.held import arm_joints
from armwright.identification.log import Log
from armwright.identification.segments import Segment
from armwright.identification.servo.errors import check_goal_log
from armwright.identification.servo.fit import ServoFit
from armwright.identification.servo.replay import LONGEST_STEP, TERMS, Tape, runs_of, usual_step
from armwright.identification.servo.search import STALL, Found, Search
from armwright.mechanics.friction import rotor_matrix
from armwright.model.drive import HIDDEN_TERMS
from armwright.model.model import sampled_poses
from armwright.robot.robot import Robot
from armwright.values import Array, Progress

# What MuJoCo can model too. Only with the torque off does damping differ from back-EMF.
_PLAIN = (
    "servo_kp",
    "servo_kd",
    "servo_stall_torque",
    "servo_back_emf",
    "servo_delay",
    "rotor_inertia",
    "offset",
    "friction",
)
_RAMP = ("servo_max_velocity", "servo_max_acceleration")
_FURTHER = (
    "servo_heating",
    "servo_thermal_time",
    "servo_dead_band",
    "load_friction",
    "stiction",
    "stribeck_velocity",
)
_OPTIONAL = (  # each group is kept or left out as a whole
    ("servo_max_velocity",),
    ("servo_max_acceleration",),
    ("servo_heating", "servo_thermal_time"),
    ("servo_dead_band",),
    ("stiction", "stribeck_velocity"),
    ("load_friction",),
    ("offset",),
    ("servo_stall_torque",),
)
# Of the plain model's error, below which the further terms are worth a MuJoCo file that moves otherwise.
_WORTHWHILE = 0.8
_ALIKE = 1.07  # times the error with a delay, below which MuJoCo gets none
_JUMPS = 0.1  # the share of a tape's length that is added in jumps
_LOW_STALL = 0.2  # rad of error, at which a jump reaches the torque limit
_HEADROOM = 1.5  # times the arm's own weight
_SEARCHED, _FITTED = 10_000, 48_000  # values of a tape: rows × joints
_PIECE = 10.0  # s, into which runs are cut if not all of them fit on a tape
_SHORTEST = 2.0  # s
_STILL = (0.01, 1e-3)  # rad and m of travel
_PAST_LIMIT = 0.1  # rad beyond the furthest logged position, to which a stop in the way is moved


def identify_servos(
    robot: Robot, log: Log, validation: Log | None, held: Sequence[Finding], progress: Progress
) -> ServoFit:
    logs = [log] if validation is None else [log, validation]
    for each in logs:
        check_goal_log(each, robot, log)
    findings = [x for each in logs for x in each.findings if x.code != "held"]
    findings = [*dict.fromkeys(findings), *held, *_doubts(robot, log, validation)]
    gain = (
        None
        if log.gain is None
        else np.array([np.quantile(x[x > 0], 0.5, method="lower") for x in log.gain.T])
    )
    plant, notes = _prepared(robot, log)
    short, whole = (_excerpt(log, size // robot.dof, gain) for size in (_SEARCHED, _FITTED))

    free = (*_PLAIN, *(["damping"] if (whole.enabled < 1).any() else []))
    first = _search(plant, short, free)
    plain = _best(first, first.starts(96, 3))
    plain = plain.search.rescaled(plain.residuals).descend(plain.x, 20)
    progress(0.25)
    ramped = min(plain, _widened(plain, _RAMP, 96, 1), key=lambda found: found.cost)
    full = _widened(ramped, _FURTHER, 192, 4)
    progress(0.5)
    is_worthwhile = _error(full, robot) < _WORTHWHILE * _error(ramped, robot)
    plain = _refined(plain, whole)
    progress(0.75)
    found = _pruned(_refined(full if is_worthwhile else ramped, whole))
    found = found.search.descend(found.x, 2, exact=True)
    progress(1.0)
    checking: tuple[Log, list[Segment]] | None = None if validation is None else (validation, [])
    stand_in = _for_mujoco(found, plain, robot)
    fit = ServoFit(
        "consistent", ("servo",), (*findings, *notes), log, None, checking, robot, found, gain, stand_in
    )
    return replace(fit, findings=(*fit.findings, *_doubts_about_fit(fit, found)))


def _prepared(robot: Robot, log: Log) -> tuple[Robot, list[Finding]]:
    """With rigid drives, and stops that let the logged motion through. Plans keep to the old range."""
    limits, notes = robot.limits, []
    if robot.model.drives.has(*HIDDEN_TERMS):
        message = "The fit's drives are rigid: it leaves out the file's springs, backlash and bristles."
        notes.append(Finding("warning", "rigid", robot.name, message))
        robot = robot.with_drives(None, **dict.fromkeys(HIDDEN_TERMS, 0.0))
    low, high, spare = log.q.min(axis=0), log.q.max(axis=0), robot.model.by_kind(_PAST_LIMIT, 2e-3)
    if (past := (low < limits.lower) | (high > limits.upper)).any():
        names = [name for name, x in zip(robot.joint_names, past, strict=True) if x]
        most = np.maximum(limits.lower - low, high - limits.upper).max()
        message = (
            f"The log passes the limits of {listed(names)}, by up to {most:.2g}. The fitted model's stops "
            "are moved out, and the old ones become its soft limits."
        )
        notes.append(Finding("warning" if most > 0.5 else "note", "limits", robot.name, message))
        robot = robot.with_limits(
            lower=np.where(low < limits.lower, low - spare, limits.lower),
            upper=np.where(high > limits.upper, high + spare, limits.upper),
            soft_lower=limits.soft_lower,
            soft_upper=limits.soft_upper,
        )
    return robot, notes


def _doubts(robot: Robot, log: Log, validation: Log | None) -> Iterator[Finding]:
    assert log.goal is not None
    if not any(body.inertia.mass for body in robot.model.bodies) and robot.model.massless:
        raise InputError(f"{robot.name!r} has no masses. Positions tell torques only against a load.")
    if (seconds := sum(np.ptp(log.t[run]) for run in runs_of(log))) < _SHORTEST:
        raise InputError(f"{log.source} is too short: it has {seconds:.3g} s, and needs {_SHORTEST:g} s.")
    moves = np.maximum(np.ptp(log.q, axis=0), np.ptp(log.goal, axis=0)) > robot.model.by_kind(*_STILL)
    if not moves.any():
        raise InputError(f"Nothing moves in {log.source}, so it tells nothing of the servos.")
    if any(np.mean(log.goal[: len(log.t) - k, moves] == log.q[k:, moves]) > 0.9 for k in (0, 1)):
        raise InputError(
            f"The goals of {log.source} are copies of its positions, so it tells nothing of the servos."
        )
    for j, name in enumerate(robot.joint_names):
        on = slice(None) if log.enabled is None else log.enabled[:, j] > 0
        q, goal, fault = log.q[on, j], log.goal[on, j], ""
        if not moves[j] or not len(q):
            yield Finding(
                "warning", "still", name, f"Joint {name!r} is never driven, so its terms are the others'."
            )
        elif np.mean((q - q.mean()) * (goal - goal.mean())) < -0.5 * q.std() * goal.std():
            fault = "moves against its goal. One of the two has the wrong sign"
        elif not 0.1 * goal.std() <= q.std() <= 10 * goal.std():
            fault = f"travels {np.ptp(q):.3g}, and its goal {np.ptp(goal):.3g}. Check their units and columns"
        elif min(np.ptp(q), np.ptp(goal)) > 3 * (robot.limits.upper[j] - robot.limits.lower[j]):
            fault = f"travels {np.ptp(q):.3g}, far more than its range. Check the unit"
        if fault:
            yield Finding("error", "goal", name, f"Joint {name!r} {fault}.")
    if validation is not None and any(_is_in(validation.q[run], log.q) for run in runs_of(validation)):
        message = (
            "The validation log has runs of the training log, so its error says little about other motions."
        )
        yield Finding("warning", "validation", robot.name, message)


def _is_in(run: Array, q: Array) -> bool:
    starts = np.flatnonzero((q == run[0]).all(axis=1) & (np.roll(q, 1 - len(run), 0) == run[-1]).all(axis=1))
    return bool(np.ptp(run, axis=0).any()) and any(
        np.array_equal(q[i : i + len(run)], run) for i in starts[:100]
    )


def _doubts_about_fit(fit: ServoFit, found: Found) -> Iterator[Finding]:
    tape, name = found.search.tape, fit.nominal.name
    if _error(found, fit.nominal) > 0.5 * np.abs(tape.q - tape.q.mean(axis=0)).mean():
        message = (
            "The fit explains little of the logged motion. Check the joints' order, and the goals' columns."
        )
        yield Finding("error", "residual", name, message)


def _excerpt(log: Log, rows: int, gain: Array | None) -> Tape:
    """All the runs, or else pieces from all over the log."""
    usual, runs = usual_step(log), runs_of(log)
    step = usual * max(1, math.floor(LONGEST_STEP / usual))
    if (seconds := sum(np.ptp(log.t[run]) + step for run in runs)) > rows * step:
        size = max(2, round(_PIECE / usual))
        runs = [slice(i, min(i + size, run.stop)) for run in runs for i in range(run.start, run.stop, size)]
        count = max(1, round(len(runs) * rows * step / seconds))
        assert log.goal is not None
        travel = np.array([np.ptp(log.goal[run], axis=0).sum() for run in runs])
        chances = np.sqrt(travel) + 1e-9  # drawn, since every n-th piece may be the same part of each episode
        chosen = np.random.default_rng(0).choice(len(runs), count, replace=False, p=chances / chances.sum())
        runs = [runs[i] for i in np.sort(chosen)]
    return Tape.of(log, runs, step, 1.0 if gain is None else gain)


def _search(robot: Robot, tape: Tape, free: Sequence[str]) -> Search:
    """The guess of the gain holds the heaviest load, or speeds up the arm at 10 rad/s, at the usual error."""
    poses = tape.q[:: 1 + len(tape.q) // 100]
    errors = np.maximum(np.abs((tape.goal - tape.q) * tape.enabled).mean(axis=0), 1e-4)
    links = np.linalg.eigvalsh(robot.mass_matrix(poses) - rotor_matrix(robot.model.drives)).clip(min=0.0)
    inertia = max(links.max(), robot.model.drives.rotor_inertia.max())
    gain = max(np.abs(robot.gravity_torque(poses)).mean(axis=0).max() / errors.mean(), 100.0 * inertia)
    lightest = np.full(robot.dof, links.min())
    return Search(robot, tape, tuple(name for name in TERMS if name in free), gain, lightest, errors)


def _best(search: Search, starts: Array) -> Found:
    return min((search.descend(x, 20) for x in starts), key=lambda found: found.cost)


def _widened(found: Found, terms: Collection[str], count: int, kept: int) -> Found:
    """With those terms too: from where it is, and from the best of `count` fresh starts."""
    search, x = found.search.freeing({*found.search.free, *terms}, found.x)
    return _best(search, np.array([x, *search.starts(count, kept)]))


def _refined(found: Found, tape: Tape) -> Found:
    return replace(found.search.rescaled(found.residuals), tape=tape).descend(found.x, 10)


def _error(found: Found, robot: Robot) -> float:
    return float(
        np.abs(found.residuals * found.search.tape.trusted)[
            :, np.isin(robot.joint_names, arm_joints(robot))
        ].mean()
    )


def _for_mujoco(found: Found, plain: Found, robot: Robot) -> Found:
    """At each reset MuJoCo fills a delay with goals of 0, which jerks the arm. More lag may do as well."""
    if has_ramp := bool({*_RAMP} & {*found.search.free}):
        plain = _like_ramp(found, plain)
    else:
        plain = found if {*found.search.free} <= {*plain.search.free} else _pruned(plain)
    search, x = plain.search.freeing({*plain.search.free} - {"servo_delay"}, plain.x)
    prompt = search.descend(x, 20)
    best = prompt if _error(prompt, robot) < _ALIKE * _error(plain, robot) else plain
    return _lifting(best) if has_ramp else best


def _like_ramp(found: Found, plain: Found) -> Found:
    """A torque limit bounds speed and acceleration too. It is fitted to the log and to the ramp's jumps."""
    search, x = plain.search, plain.x.copy()
    x[search.places[STALL]] = math.log(_LOW_STALL)
    tape = search.tape.with_jumps(search.robot, found.terms, _JUMPS)
    return _best(replace(search, tape=tape), np.array([plain.x, x]))


def _lifting(found: Found) -> Found:
    """With torque limits that lift the arm and a load in any pose, though the log may have no such pose."""
    robot, stall, x = found.search.robot, found.search.places[STALL], found.x.copy()
    terms = dict(zip(TERMS, found.terms, strict=True))
    weight = np.abs(robot.gravity_torque(sampled_poses(robot.model, homing=False))).max(axis=0)
    least = _HEADROOM * weight + terms["friction"] + abs(terms["offset"])
    x[stall] = np.maximum(x[stall], np.log(least / terms["servo_kp"]))
    return found.search.at(x)


def _pruned(found: Found) -> Found:
    """Without the terms that the log does not show, such as a voltage limit that it never reaches."""
    for names in _OPTIONAL:
        if names[0] in found.search.free:
            search, x = found.search.freeing({*found.search.free} - {*names}, found.x)
            less = search.at(x)
            if found.search.costs(found.x[None], less.residuals[None])[0] < found.cost + 0.5:
                found = less
    return found
