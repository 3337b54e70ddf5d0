"""Mistakes in a log, couplings that the robot does not declare, and other reasons to doubt a fit.

Every possible mistake is tried on a small model of each joint: the file's torque with a free gain, rotor
inertia, and viscous and Coulomb friction. The few that help are then confirmed on the whole model.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from armwright.errors import ArmwrightError, InputError, listed
from armwright.findings import Finding
from armwright.identification.filters import low_pass
from armwright.identification.log import Log
from armwright.identification.prior import PER_LINK, has_mass, has_placeholders, payload_prior
from armwright.identification.problem import NEGLIGIBLE, Problem, Solution
from armwright.identification.segments import BAND, Segment, inner
from armwright.identification.torque_model import FilteredMotion, TorqueModel
from armwright.values import Array

_SAMPLES = 600
_MOVING = 0.05  # of the arm's top speed
_PROMISING, CONFIRMED = np.log(1.5), np.log(3.0)  # the fall of the log of the error, summed over the joints
_MOST_TRIED, _MOST_FOUND = 3, 4
_FEW_JOINTS = 2  # up to which every mistake is tried on the whole model
_OVERLOAD = 5.0  # times a torque limit, which no drive gives as an RMS
_ADVICE = (
    "Are they in N m, and on the joint's side of the gearbox? If so, the file is what is wrong. "
    'correct="torque-scale" (--correct torque-scale) fits a torque constant.'
)
_UNIT_ADVICE = "Put the unit in the header, or give it for q with units=."
_FAR = 3.0  # times a joint's range
_GAINS = (0.2, 5.0, 100.0)  # of the file's torque: too small; too large; and so even for a loaded wrist
_LEAST_TRAVEL = 0.05  # rad, or a tenth as many m
_IMPLAUSIBLE = 3.0  # the factor on a link's mass that deserves a word
_POOR = 0.1  # of the RMS torque, as the residual
_SLOW = 10  # windows, or 0.5 s, for which a residual stays correlated


@dataclass(frozen=True, eq=False)
class _Mistake:
    """The right positions and torques are the logged ones times these matrices, and plus `zero`."""

    finding: Finding
    q: Array
    tau: Array
    zero: Array | float = 0.0

    def undone(self, problem: Problem) -> Problem:
        segments = [
            replace(
                x,
                q=x.q @ self.q + self.zero,
                tau=x.tau @ self.tau,
                qd=None,
                q_motor=None if x.q_motor is None else x.q_motor @ self.q + self.zero,
            )
            for x in problem.segments
        ]
        return replace(problem, segments=segments)


@dataclass(frozen=True, eq=False)
class _Sample:
    q: Array
    qd: Array
    qdd: Array
    tau: Array

    @staticmethod
    def of(problem: Problem) -> _Sample:
        parts = [
            np.array([*low_pass(x.q, x.rate, BAND / 2, 2), *low_pass(x.tau, x.rate, BAND / 2)])[:, inner(x)]
            for x in problem.segments
        ]
        whole = np.concatenate(parts, axis=1)
        speed = np.abs(whole[1]).max(axis=1)
        whole = whole[:, speed >= _MOVING * np.quantile(speed, 0.99)]  # at rest, dry friction is anywhere
        return _Sample(*whole[:, np.random.default_rng(0).permutation(whole.shape[1])[:_SAMPLES]])

    def normal(self, model: TorqueModel, values: Array) -> Array:
        """Drives × 5 × 5, of centred columns: the links' torque, three drive terms, the logged torque."""
        coupling, uncoupling = model.drives.coupling, model.drives.uncoupling
        speed, acceleration = self.qd @ coupling.T, self.qdd @ coupling.T
        motion = FilteredMotion(self.q, self.qd, self.qdd, speed, acceleration, np.sign(speed), speed == 0)
        links = model.link_torque(motion, values) @ uncoupling
        columns = np.array([links, acceleration, speed, motion.direction, self.tau @ uncoupling])
        columns = np.transpose(columns - columns.mean(axis=1, keepdims=True), (2, 0, 1))
        return columns @ np.swapaxes(columns, 1, 2) / len(self.q)


def find_mistakes(problem: Problem, log: Log) -> tuple[list[Finding], Problem]:
    """And the problem without them. It must hold the prior's values, which no mistake has bent."""
    if plain := _beyond_reach(problem.model, log) or _unlogged(problem, log):
        return plain, problem
    found, problem = [], replace(problem, settings=replace(problem.settings, cutoff=BAND / 2))
    for _ in range(_MOST_FOUND):
        if not (mistake := _worst_mistake(problem)):
            break
        found.append(mistake.finding)
        problem = mistake.undone(problem)
    return [*found, *_wrong_scales(problem)], problem


def suggest_coupling(problem: Problem) -> list[Finding]:
    """A drive that also turns with another joint loads that joint with its own friction and inertia."""
    model, names = problem.model, problem.model.robot.joint_names
    sample = _Sample.of(problem)
    joints, options, trials = [body.coordinate for body in model.robot.model.bodies], [], []
    for drive, joint in itertools.permutations(range(model.dof), 2):
        if abs(joints.index(drive) - joints.index(joint)) > 2 or model.drives.coupling[drive, joint]:
            continue
        for share in 1.0, -1.0:
            coupling = model.drives.coupling.copy()
            coupling[drive, joint] = share
            if abs(np.linalg.det(coupling)) > 0.1:
                trial = TorqueModel(model.robot, elastic=model.elastic)
                trial.rigid, trial.drives = model.rigid, replace(model.drives, coupling=coupling)
                options.append((drive, joint, share, coupling))
                trials.append(sample.normal(trial, problem.values))
    if not options:
        return []
    errors = _small_errors(np.array([sample.normal(model, problem.values), *trials]), model)
    if errors[0] - errors[1:].min() < _PROMISING:
        return []
    drive, joint, share, coupling = options[errors[1:].argmin()]
    coupled = model.of(model.robot.with_transmission(coupling))
    if _whole_error(problem) - _whole_error(replace(problem, model=coupled)) < CONFIRMED:
        return []
    message = (
        f"The residual points to a coupling: the motor of {names[drive]!r} seems to turn with "
        f"{names[drive]} {'+' if share > 0 else '-'} {names[joint]}. If so, declare the coupling "
        f"{names[drive]}={share:g}*{names[joint]} with transmission_matrix."
    )
    return [Finding("warning", "coupling", names[drive], message)]


def zero_shares(log: Log) -> Array:
    """Of the rows in which each joint moves, those whose torque is 0. A column of only zeros has 0."""
    some = slice(None, None, 1 + len(log.t) // 100_000)
    moves = np.diff(log.q[some], axis=0) != 0
    zeros = np.sum(moves & (log.tau[some][1:] == 0), axis=0) * log.tau.any(axis=0)
    shares: Array = zeros / np.maximum(moves.sum(axis=0), 1)
    return shares


def doubts_about_log(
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
        yield "spikes", f"Values far from their neighbours on both sides were replaced: {spikes} of them."
    placeholders = "The file's masses look like placeholders"
    if "links" in free and not has_mass(model):
        lack = f"{placeholders}, and are ignored" if has_placeholders(model) else "The file has no masses"
        yield "no-masses", f"{lack}. The torques are fitted, but how mass is shared among links is a guess."
    elif has_placeholders(model):
        yield "no-masses", f"{placeholders}, and this fit keeps them. Identify the links first."


def doubts_about_residual(solution: Solution) -> Iterator[Finding]:
    """It counts the torque that is left in joints whose residual is too slow to be noise."""
    model = solution.problem.model
    slow = solution.problem.correlation_length[0, : model.dof] > _SLOW
    left = np.linalg.norm(slow * solution.residual(physical=True)) / np.linalg.norm(solution.torque())
    if left > _POOR:
        message = (
            f"The fit leaves {left:.0%} of the torque unexplained, and that is not noise. Look for a "
            "contact, a cable, a coupling, or wrong units, zeros or order of joints."
        )
        yield Finding("warning", "residual", model.robot.name, message)


def doubts_about_masses(problem: Problem, method: str, free: Sequence[str]) -> Iterator[Finding]:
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
            "the model lacks, such as a cable, a wrong zero or a wrong torque constant."
        )
        yield Finding("warning", "mass-change", model.robot.name, message)


def _beyond_reach(model: TorqueModel, log: Log) -> list[Finding]:
    """Positions that span several times a joint's range. This needs no masses, as the other tests do."""
    limits, names, slides = model.robot.limits, model.robot.joint_names, model.robot.model.prismatic
    travel = np.ptp(np.quantile(log.q[:: 1 + len(log.q) // 50_000], [0.01, 0.99], axis=0), axis=0)
    allowed = np.maximum(limits.upper - limits.lower, model.robot.model.by_kind(2 * np.pi, 0.5))
    if not (far := travel > _FAR * allowed).any():
        return []
    j = far.argmax()
    message = (
        f"The positions of {names[j]!r} span {travel[j]:.3g}, far more than its range. They seem to be in "
        f"{'mm' if slides[j] else 'degrees'}, or to be the motor's. {_UNIT_ADVICE}"
    )
    return [Finding("error", "position-unit", names[j], message)]


def _unlogged(problem: Problem, log: Log) -> list[Finding]:
    """Columns of zeros, where the file's links need a torque."""
    if not (blank := ~log.tau.any(axis=0)).any():
        return []
    needed = _Sample.of(problem).normal(problem.model, problem.values)[:, 0, 0]
    names = np.array(problem.model.robot.joint_names)[blank & (needed > 1e-6 * needed.max())].tolist()
    return [Finding("error", "torque-scale", x, f"The torques of {x!r} are all 0.") for x in names]


def _worst_mistake(problem: Problem) -> _Mistake | None:
    model, sample = problem.model, _Sample.of(problem)
    mistakes = [*_wrong_unit(problem, sample), *_possible_mistakes(model)]
    samples = (
        _Sample(sample.q @ x.q + x.zero, sample.qd @ x.q, sample.qdd @ x.q, sample.tau @ x.tau)
        for x in mistakes
    )
    errors = _small_errors(np.array([x.normal(model, problem.values) for x in (sample, *samples)]), model)
    gains = errors[0] - errors[1:]
    best = [i for i in np.argsort(-gains, kind="stable")[:_MOST_TRIED] if gains[i] > _PROMISING]
    tried = mistakes if model.dof <= _FEW_JOINTS else [mistakes[i] for i in best]
    if not tried:
        return None
    after = [_whole_error(mistake.undone(problem)) for mistake in tried]
    return tried[int(np.argmin(after))] if min(after) < _whole_error(problem) - CONFIRMED else None


def _wrong_unit(problem: Problem, sample: _Sample) -> Iterator[_Mistake]:
    model, normal = problem.model, sample.normal(problem.model, problem.values)
    ratio = np.sqrt(normal[:, -1, -1].sum() / (normal[:, 0, 0].sum() + 1e-300))
    if has_mass(model) and ratio and not _GAINS[0] / 2 < ratio < 4 * _GAINS[1]:
        words = f"The torques are about {ratio:.2g} times what the file's masses need. {_ADVICE}"
        finding = Finding("error", "torque-scale", model.robot.name, words)
        yield _Mistake(finding, np.eye(model.dof), np.eye(model.dof) / ratio)


def _possible_mistakes(model: TorqueModel) -> Iterator[_Mistake]:
    robot, same = model.robot, np.eye(model.dof)
    names, prismatic, small = robot.joint_names, robot.model.prismatic, robot.model.by_kind(np.pi / 180, 1e-3)

    def each_signal(change: Array, code: str, subject: str, rest: str) -> Iterator[_Mistake]:
        yield _Mistake(Finding("error", code, subject, f"The torques of {rest}"), same, change)
        yield _Mistake(Finding("error", code, subject, f"The positions of {rest}"), change, same)
        both = Finding("error", code, subject, f"The positions and torques of {rest}")
        yield _Mistake(both, change, change)

    unit = "degrees or mm" if prismatic.any() else "degrees"
    words = f"The positions seem to be in {unit}. {_UNIT_ADVICE}"
    yield _Mistake(Finding("error", "position-unit", robot.name, words), np.diag(small), same)
    yield from each_signal(-same, "sign", robot.name, "all joints seem to have the wrong sign.")
    for j, name in enumerate(names):
        only = np.arange(model.dof) == j
        flip, scale = np.diag(np.where(only, -1.0, 1.0)), np.diag(np.where(only, small, 1.0))
        yield from each_signal(flip, "sign", name, f"{name!r} seem to have the wrong sign.")
        words = (
            f"The positions of {name!r} seem to be in {'mm' if prismatic[j] else 'degrees'}. {_UNIT_ADVICE}"
        )
        yield _Mistake(Finding("error", "position-unit", name, words), scale, same)
        for turn in () if prismatic[j] else (90, -90, 180):
            words = f"The positions of {name!r} seem to count from another zero: add {turn}° to them."
            yield _Mistake(Finding("error", "zero", name, words), same, same, only * np.radians(turn))
    for i, j in itertools.combinations(range(model.dof), 2):
        swap = same.copy()
        swap[[i, j]] = swap[[j, i]]
        yield from each_signal(
            swap, "swapped", names[i], f"{names[i]!r} and {names[j]!r} seem to be swapped."
        )


def _small_errors(normal: Array, model: TorqueModel) -> Array:
    """Σ log(residual / torque) for each trial, by bounded least squares: no term may give energy."""
    least, most = (0.5, 10.0) if has_mass(model) else (0.0, np.inf)
    x = np.zeros(normal.shape[:-1])
    x[..., -1] = -1.0
    for k in list(range(4)) * 30:
        step = np.sum(normal[..., k, :] * x, axis=-1) / (normal[..., k, k] + 1e-300)
        x[..., k] = np.clip(x[..., k] - step, *((least, most) if k == 0 else (0.0, np.inf)))
    squares = np.einsum("...i,...ij,...j", x, normal, x)
    torque = normal[..., -1, -1] + 1e-8 * normal[..., -1, -1].max(axis=-1, keepdims=True) + 1e-300
    return 0.5 * np.log(np.maximum(squares, 0.0) / torque + NEGLIGIBLE**2).sum(axis=-1)


def _whole_error(problem: Problem) -> float:
    return total_error(problem.solve())


def total_error(solution: Solution, torque: Array | None = None) -> float:
    """Σ log(residual / torque), of the physical fit. The torque is by default that log's RMS."""
    torque = solution.torque() if torque is None else torque
    torque = torque + 1e-4 * torque.max()
    try:
        return float(np.log(np.hypot(solution.residual(physical=True) / torque, NEGLIGIBLE)).sum())
    except ArmwrightError:  # nothing physical comes near
        return np.inf


def torque_gains(problem: Problem) -> Array:
    """Each drive's logged effort over what the file's links need, or 0 where that is not evident."""
    normal = _Sample.of(problem).normal(problem.model, problem.values)
    gains = np.zeros(len(normal))
    for j, (H, g, total) in enumerate((x[:4, :4], x[:4, 4], x[4, 4]) for x in normal):
        x, rest = np.linalg.lstsq(H, g)[0], np.linalg.lstsq(H[1:, 1:], g[1:])[0]
        if total - g @ x < 0.25 * (total - g[1:] @ rest) and g @ x > 0.9 * total:
            gains[j] = max(x[0], 0.0)
    return gains


def _wrong_scales(problem: Problem) -> Iterator[Finding]:
    model, sample = problem.model, _Sample.of(problem)
    normal, limits = sample.normal(model, problem.values), model.robot.limits.effort
    heaviest, rms = normal[:, 0, 0].argmax(), np.sqrt(np.mean(sample.tau**2, axis=0))
    # Limits say nothing if they are one number for every joint, or less than the file's own links need.
    if (model.dof > _FEW_JOINTS and (limits == limits[0]).all()) or (
        has_mass(model) and (np.sqrt(normal[:, 0, 0]) > _OVERLOAD / 2 * limits).any()
    ):
        limits = np.full(model.dof, np.inf)
    gains = torque_gains(problem) * has_mass(model)
    for j, (name, gain) in enumerate(zip(model.robot.joint_names, gains, strict=True)):
        if gain and not _GAINS[0] < gain < _GAINS[1 if j == heaviest else 2]:
            size = f"{gain:.3g} times what the file's masses need. {_ADVICE}"
        elif rms[j] > _OVERLOAD * limits[j]:
            size = f"{rms[j]:.3g} RMS, but its limit is {limits[j]:.3g}. {_ADVICE}"
        else:
            continue
        yield Finding("error", "torque-scale", name, f"The torques of {name!r} are {size}")
