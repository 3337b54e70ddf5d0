"""Faults of a whole log that a fit can take out on request: no gravity, a tilted base, a torque constant."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from armwright.errors import InputError, unknown_name
from armwright.findings import Finding
from armwright.identification.diagnosis import torque_gains
from armwright.identification.extras import Gravity
from armwright.identification.log import Log
from armwright.identification.prior import has_mass
from armwright.identification.problem import CONVINCING, Problem, Solution
from armwright.identification.segments import BAND, usable_segments
from armwright.identification.selection import choose, excerpt, first_problem
from armwright.identification.stale import without_stale_rows
from armwright.identification.torque_model import TorqueModel
from armwright.robot.robot import Robot
from armwright.values import Array

CORRECTIONS = ("gravity", "tilt", "torque-scale")
_MOST_TURNS, _SETTLED = 3, np.radians(0.05)
_UNLIKE = 1.4  # the ratio between two drives' factors


@dataclass(frozen=True, eq=False)
class Correction:
    """What is done to every log before it meets the model."""

    holder: Robot | None = None  # whose g(q) the logged torques lack
    unscaling: Array | None = None  # logged torques @ unscaling are the true ones
    temperature: bool = True  # whether the model knows what to make of one
    notes: tuple[Finding, ...] = field(default=())

    def applied(self, log: Log) -> Log:
        if not log.tau.shape[1]:
            return log
        log = without_stale_rows(log)
        if log.temperature is not None and not self.temperature:
            log = replace(log, temperature=None)
        if self.unscaling is not None and log.tau.shape[1] == len(self.unscaling):
            log = replace(log, tau=log.tau @ self.unscaling)
        if self.holder and log.q.shape[1] == self.holder.dof:
            log = replace(log, tau=log.tau + self.holder.gravity_torque(log.q))
        return log

    def as_logged(self, q: Array, tau: Array) -> Array:
        tau = tau - self.holder.gravity_torque(q) if self.holder else tau
        return tau if self.unscaling is None else tau @ np.linalg.inv(self.unscaling)


def corrected(robot: Robot, log: Log, wanted: Collection[str]) -> tuple[Robot, Correction]:
    """The robot, under the gravity that the log shows if "tilt" is wanted, and what to do to its logs."""
    correction, notes, doubts = Correction(temperature=log.temperature is not None), [], []
    if unknown := [name for name in wanted if name not in CORRECTIONS]:
        raise unknown_name("correction", unknown[0], CORRECTIONS)
    if not wanted:
        return robot, correction
    if not has_mass(TorqueModel(robot)) or not robot.gravity.any():
        raise InputError(
            "A correction is found from the arm's weight, so it needs gravity and the links' masses."
        )
    if "gravity" in wanted and len(wanted) > 1:
        raise InputError(
            "A log without gravity shows neither a tilt nor a torque constant. Correct only gravity."
        )

    def problem() -> Problem:
        segments = usable_segments(correction.applied(log), robot)
        return first_problem(TorqueModel(robot), excerpt(segments), ("links", "friction"))

    if "gravity" in wanted:
        correction = replace(correction, holder=robot)
        notes.append(
            "The file's g(q) was added to the torques, so the weight is the file's, and not measured."
        )
    if "tilt" in wanted:
        upright, robot = robot.gravity, robot.with_gravity(_gravity_in(problem()))
        words = f"{tilt_words(upright, robot.gravity)} The model has that gravity."
        notes.append(words if angle_between(upright, robot.gravity) else "The log shows no tilt.")
    if "torque-scale" in wanted:
        gains, drives = torque_gains(problem()), robot.model.drives
        if not (shown := gains > 0).any():
            raise InputError(
                f"{log.source} shows no joint's torque constant: none follows the file's torques."
            )
        gains = np.where(shown, gains, np.median(gains[shown]))
        correction = replace(correction, unscaling=drives.uncoupling / gains @ drives.coupling)
        each = (
            f"{name} {x:.3g}{'' if own else ' (assumed)'}"
            for name, x, own in zip(robot.joint_names, gains, shown, strict=True)
        )
        notes.append(f"The torques were divided by what the file's masses imply: {', '.join(each)}.")
        if gains.max() > _UNLIKE * gains.min():
            message = (
                f"The joints' torque constants are off by unlike factors, from {gains.min():.3g} to "
                f"{gains.max():.3g}. A tool or spring that the file lacks looks the same, and then these "
                "factors are wrong. Check them against the motors' data sheets."
            )
            doubts.append(Finding("warning", "unlike-scales", robot.name, message))
    found = (*doubts, *(Finding("note", "corrected", robot.name, x) for x in notes))
    return robot, replace(correction, notes=found)


def _gravity_in(start: Problem) -> Array:
    """A tool or a spring that the file lacks can pass for a tilt, and a steep tilt for them.

    So the search starts both from the file's gravity and from where the file's links alone point to.
    """

    def under(problem: Problem, gravity: Array) -> Problem:
        return replace(problem, model=problem.model.of(problem.model.robot.with_gravity(gravity)))

    def settled(problem: Problem) -> Problem:
        for _ in range(_MOST_TURNS):
            before, problem = problem.model.robot.gravity, under(problem, tilted(problem)[0])
            if angle_between(before, problem.model.robot.gravity) < _SETTLED:
                break
        return problem

    def cost(problem: Problem) -> float:
        alike = replace(problem, correlation_length=upright.correlation_length, strength=1.0)
        return alike.solve().surprise() + CONVINCING * (problem is not upright)

    upright, turned = (choose(x, BAND / 2, springs=True) for x in (start, settled(start)))
    return min(upright, settled(upright), settled(turned), key=cost).model.robot.gravity


def tilted(problem: Problem) -> tuple[Array, Solution]:
    """The direction of gravity that suits the log best, at the robot's own strength, and the fit with it."""
    model, own = problem.model, problem.model.robot.gravity
    probe = problem.with_extras([*model.extras, Gravity(problem.values[: model.links])])
    solution = replace(probe, correlation_length=np.minimum(problem.correlation_length, 10.0)).solve()
    solution = Solution.reweighted(replace(solution.problem, values=solution.free), solution.equations)
    gravity = own + solution.free[model.size :]
    return gravity * np.linalg.norm(own) / np.linalg.norm(gravity), solution


def angle_between(a: Array, b: Array) -> float:
    return float(np.arctan2(np.linalg.norm(np.cross(a, b)), a @ b))


def tilt_words(own: Array, found: Array) -> str:
    vector = ", ".join(f"{round(x, 2) + 0.0:g}" for x in found)
    return f"The base seems tilted by {np.degrees(angle_between(own, found)):.1f}°: gravity is ({vector})."
