"""The ways in which the arm can do a chain: a joint or free move, and the lines and arcs after it.

Lines never change the branch of inverse kinematics, so a chain has one choice: the joint positions in which
its first move ends. Whole turns of a joint change nothing but the room to its limits. So each branch is
followed once, with those limits lifted, and is then shifted to each turn on which it fits.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armwright.ik.branches import ik_branches
from armwright.ik.chain import TURN, Chain
from armwright.ik.path import PathError, ik_path
from armwright.ik.solve import solve_ik
from armwright.programs.legs import Leg, timed, tool_leg
from armwright.programs.stages import Stage
from armwright.robot.robot import Robot
from armwright.trajectory.limits import InfeasibleError, MotionLimits
from armwright.values import Array

ROUGH_INTERVALS = 24  # of a timing that only ranks choices
_SURVEY_STEP = 0.05  # m or rad, between the poses on which a branch is first tried
_LARGEST_STEP = 0.6  # rad or m, of a joint between two of those
_MOST_TURNS = 3  # of one joint: those nearest the start
_MOST_ENTRIES = 512  # of a chain: those nearest the start


@dataclass(frozen=True, eq=False)
class Turning:
    """Which joints have more than one turn to choose from."""

    unwound: Robot  # without their limits
    wide: Array  # a mask of them
    endless: Array  # and of those that have no limits, which always take the short way

    @staticmethod
    def of(robot: Robot) -> Turning:
        chain, limits, wide = Chain(robot.model, None), robot.limits, np.zeros(robot.dof, bool)
        wide[chain.joints] = chain.periodic
        wide &= limits.soft_upper - limits.soft_lower > TURN
        ends = {"lower": -np.inf, "soft_lower": -np.inf, "upper": np.inf, "soft_upper": np.inf}
        lifted = {key: np.where(wide, end, getattr(limits, key)) for key, end in ends.items()}
        endless = wide & np.isinf(limits.soft_lower) & np.isinf(limits.soft_upper)
        return Turning(robot.with_limits(**lifted) if (wide & ~endless).any() else robot, wide, endless)


class Branch:
    """The lines and arcs of a chain, from one solution of inverse kinematics."""

    def __init__(self, stages: Sequence[Stage], robot: Robot, entry: Array) -> None:
        self.stages, self.robot, self.entry = stages, robot, entry

    def survey(self, course: Sequence[Array] | None) -> tuple[Array, float] | None:
        """Some positions along it, and a lower bound on its time. None if those show it to be impossible."""
        if not course:
            with contextlib.suppress(InfeasibleError):
                return self.closely()
            return None
        try:
            q = ik_path(self.robot, np.concatenate(course), self.entry, max_step=_LARGEST_STEP)
        except PathError as error:  # a jump may be for want of poses, so that branch keeps its chance
            return (np.vstack([self.entry, error.q]), 0.0) if error.cause == "jump" else None
        least, ends = 0.0, np.cumsum([len(poses) for poses in course])
        for stage, rows in zip(self.stages, np.split(q, ends[:-1]), strict=True):
            if not stage.free(rows).all():
                return None
            curve = stage.curve(rows[0])
            paces = curve.length / stage.step.speed, curve.angle / stage.step.angular_speed
            least += max(*paces, float(least_time(stage.gentle, np.abs(rows[-1] - rows[0]))))
        return np.vstack([self.entry, q]), least

    def closely(self) -> tuple[Array, float]:
        """As `survey`, from the true paths. It raises what is wrong with them."""
        legs, seconds = self.followed
        ends = [leg.end[None] for leg in legs]
        return np.concatenate([self.entry[None], *(x.path.coefficients[:, 0] for x in legs), *ends]), seconds

    @property
    def followed(self) -> tuple[list[Leg], float]:
        """The proved legs, and their time with a stop after each."""
        if isinstance(self._outcome, InfeasibleError):
            raise self._outcome
        return self._outcome

    @functools.cached_property
    def _outcome(self) -> tuple[list[Leg], float] | InfeasibleError:
        legs: list[Leg] = []
        try:
            for stage in self.stages:
                legs.append(tool_leg(stage, self.robot, legs[-1].end if legs else self.entry))
            return legs, sum(timed([leg], ROUGH_INTERVALS)[0].duration for leg in legs)
        except InfeasibleError as error:
            return error


@dataclass(frozen=True, eq=False)
class Ways:
    """Those of one chain, with a row for each."""

    lead: Stage | None  # the joint or free move; None for lines from the program's start
    branches: list[Branch]
    entries: Array  # where that move ends
    exits: Array  # and, about, where the chain does
    least: Array  # s; a lower bound for the lines and arcs


def ways_of(lead: Stage | None, stages: Sequence[Stage], robot: Robot, start: Array, seed: int) -> Ways:
    turning, is_fixed = robot.cached(Turning.of), lead is None or lead.step.q is not None
    if lead is None:
        solutions = start[None]
    elif lead.step.q is not None:
        solutions = lead.step.q[None]
        lead.allowed.require_position(f"{lead.label}: Its target", lead.step.q)
    else:
        solutions = _solutions(lead, robot, start, seed)
    if lead and not (free := lead.free(solutions)).all():
        if not free.any():
            clearance = lead.clearances[0]
            pair = clearance.obstruction(solutions[clearance.smallest(solutions).argmax()])
            raise lead.refusal(f"Its target is not free. At best, {pair}.")
        solutions = solutions[free]

    # With no turn to choose, the true limits say best what is wrong.
    branches = [Branch(stages, robot if is_fixed else turning.unwound, q) for q in solutions]
    course = _course(stages, start)
    surveys = {branch: survey for branch in branches if (survey := branch.survey(course))}
    if not surveys:
        surveys = {branches[0]: branches[0].closely()}
    owners, entries, exits, least = list[Branch](), [], [], []
    for branch, (q, seconds) in surveys.items():
        shifts = np.zeros((1, robot.dof)) if is_fixed else _shifts(robot, turning, q, start)
        owners += [branch] * len(shifts)
        entries.append(q[0] + shifts)
        exits.append(q[-1] + shifts)
        least += [seconds] * len(shifts)
    if not owners:
        Branch(stages, robot, next(iter(surveys)).entry).closely()
        raise stages[0].refusal("On every turn, a joint reaches its limit in this step or a later line.")
    kept = np.abs(np.concatenate(entries) - start).sum(axis=1).argsort(kind="stable")[:_MOST_ENTRIES]
    rows = np.concatenate(entries)[kept], np.concatenate(exits)[kept], np.array(least)[kept]
    return Ways(lead, [owners[i] for i in kept], *rows)


def least_time(limits: MotionLimits, travel: Array) -> Array:
    """From rest to rest, with each joint on its own trapezoid. The joints are on the first axis."""
    shape = (-1,) + (1,) * (travel.ndim - 1)
    speed, rate = (
        np.minimum(x, 1e9).astype(travel.dtype).reshape(shape) for x in (limits.velocity, limits.acceleration)
    )
    peak = np.minimum(np.sqrt(travel * rate), speed) + 1e-12
    return (travel / peak + peak / rate).max(axis=0)


def _course(stages: Sequence[Stage], start: Array) -> list[Array] | None:
    """A few poses along each step. None if an orientation is free, and so differs by branch."""
    if not all(stage.is_known and stage.is_oriented for stage in stages):
        return None
    curves = [stage.curve(start) for stage in stages]
    return [x.poses(np.linspace(0.0, 1.0, 3 + int(max(x.length, x.angle) / _SURVEY_STEP))) for x in curves]


def _solutions(lead: Stage, robot: Robot, start: Array, seed: int) -> Array:
    """The nearest to the start first."""
    assert lead.target is not None
    found = ik_branches(robot, lead.target, start, seed=seed, tolerance=1e-8)
    if not found:
        if not (last := solve_ik(robot, lead.target, start, seed=seed, tolerance=1e-8)):
            raise lead.refusal(last.reason)
        return last.q[None]
    q = found.q[found.valid]
    return q[np.abs(q - start).sum(axis=1).argsort(kind="stable")]


def _shifts(robot: Robot, turning: Turning, q: Array, start: Array) -> Array:
    """The whole turns that leave all these rows within the limits."""
    below, above = robot.limits.soft_lower - q.min(axis=0), robot.limits.soft_upper - q.max(axis=0)
    each = []
    for j, chooses in enumerate(turning.wide & ~turning.endless):
        centre = min(max(start[j] - q[0, j], below[j]), above[j]) / TURN
        near = sorted(range(math.floor(centre) - 1, math.floor(centre) + 3), key=lambda k: abs(k - centre))
        fitting = [k * TURN for k in near if below[j] - 1e-9 <= k * TURN <= above[j] + 1e-9]
        each.append(fitting[:_MOST_TURNS] if chooses else [0.0])
    return np.array(list(itertools.product(*each))).reshape(-1, robot.dof)
