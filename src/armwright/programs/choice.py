"""The branch and turn of each pose that make the whole cycle shortest.

It is a shortest path through the chains' ways. Lower bounds on the time still to come are worked out
backwards, for every way. Going forwards, only the moves whose bound could still win are planned and timed.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armwright.ik.chain import TURN
from armwright.paths.ends import NoPathError
from armwright.programs.branches import ROUGH_INTERVALS, Turning, Ways, least_time, ways_of
from armwright.programs.legs import Leg, joint_leg, timed
from armwright.programs.program import OF_JOINTS, OF_TOOL
from armwright.programs.stages import Stage
from armwright.robot.robot import Robot
from armwright.trajectory.limits import InfeasibleError
from armwright.values import Array

_NEAR = 0.2  # s; blends may yet change the order of choices that are this near with stops
_MOST_KEPT = 6  # choices, after each chain
_MOST_TIMED = 24  # moves of one chain, once any is feasible
_THRIFT = 1e-3  # s for each radian of all joints, which breaks ties
_ONE_ROUND = 1e-9  # s; a time limit under which a search makes only its first attempt
_MOST_POSTPONED = 12, 100  # such attempts that fail in one chain: at first, and when it is thorough
_IMPATIENCE = 0.02  # the share of the time limit for a search that could only save time
_MOST_LONG_SEARCHES = 2  # for one chain


@dataclass(frozen=True, eq=False)
class _Choice:
    """Up to the end of some chain."""

    seconds: float  # with a stop after each step
    promise: float  # the least that the whole cycle can then take
    q: Array
    legs: tuple[Leg, ...] = ()  # of that chain
    before: _Choice | None = None

    def all_legs(self) -> list[Leg]:
        chains, choice = [], self
        while choice.before:
            chains.append(choice.legs)
            choice = choice.before
        return [leg for legs in reversed(chains) for leg in legs]


def best_choices(
    stages: Sequence[Stage], robot: Robot, start: Array, seed: int, time_limit: float
) -> list[list[Leg]]:
    """A leg for each motion: of the choice that is shortest with stops, and of any that come near it."""
    chains: list[tuple[Stage | None, list[Stage]]] = []
    for stage in stages:
        if stage.step.kind in OF_JOINTS:
            chains.append((stage, []))
        elif stage.step.kind in OF_TOOL:
            chains = chains or [(None, [])]
            chains[-1][1].append(stage)
    search = _Search([ways_of(*chain, robot, start, seed) for chain in chains], robot, seed, time_limit)
    return [choice.all_legs() for choice in search.solve(start)]


class _Search:
    def __init__(self, chains: list[Ways], robot: Robot, seed: int, time_limit: float) -> None:
        self.chains, self.seed, self.time_limit = chains, seed, time_limit
        self.endless, self.pruned, self.gave_up = robot.cached(Turning.of).endless, False, False
        self.to_come = [np.zeros(len(ways.least)) for ways in chains]  # after each way's exit
        for i in reversed(range(1, len(chains))):
            onwards = self._bounds(chains[i - 1].exits, chains[i]) + self.to_come[i].astype(np.float32)
            self.to_come[i - 1] = onwards.min(axis=1).astype(float)

    def solve(self, start: Array) -> list[_Choice]:
        """After a dead end it keeps a choice for every way; and last, it gives its searches their time."""
        with contextlib.suppress(InfeasibleError):
            return self._run(start, thorough=False, patient=False)
        try:
            return self._run(start, thorough=self.pruned, patient=False)
        except InfeasibleError:
            if not self.gave_up:
                raise
        return self._run(start, thorough=False, patient=True)

    def _run(self, start: Array, *, thorough: bool, patient: bool) -> list[_Choice]:
        choices = [_Choice(0.0, 0.0, start)]
        for ways, to_come in zip(self.chains, self.to_come, strict=True):
            choices = self._advance(choices, ways, to_come, thorough, patient)
            self.pruned = self.pruned or len(to_come) > 1
        return [x for x in choices if x.promise <= choices[0].promise + _NEAR][:_MOST_KEPT]

    def _advance(
        self, choices: list[_Choice], ways: Ways, to_come: Array, thorough: bool, patient: bool
    ) -> list[_Choice]:
        so_far = np.array([[choice.seconds] for choice in choices])
        bounds = so_far + self._bounds(np.array([choice.q for choice in choices]), ways) + to_come
        found, reached, best = list[_Choice](), set[int](), np.inf
        errors, postponed = list[InfeasibleError](), list[tuple[int, int]]()

        def attempt(i: int, k: int, time_limit: float) -> float:
            try:
                ceiling = np.inf if thorough else best + _NEAR
                choice = self._extended(choices[i], ways, k, to_come[k], time_limit, ceiling)
            except NoPathError as error:
                postponed.extend([(i, k)] * (error.cause == "time"))
                errors.insert(0 if time_limit > _ONE_ROUND else len(errors), InfeasibleError(str(error)))
            except InfeasibleError as error:
                errors.append(error)
            else:
                if choice:
                    found.append(choice)
                    reached.add(k)
                    return choice.promise
            return np.inf

        for count, flat in enumerate(bounds.argsort(axis=None, kind="stable").tolist()):
            i, k = divmod(flat, bounds.shape[1])
            if found and not thorough and (bounds[i, k] > best + _NEAR or count >= _MOST_TIMED):
                break
            if len(postponed) >= _MOST_POSTPONED[thorough]:
                break
            if not (thorough and k in reached):  # a way round is sought only for what may be the best
                best = min(
                    best, attempt(i, k, _ONE_ROUND * bool(thorough or bounds[i, k] < best + _NEAR / 2))
                )
        for i, k in postponed[:_MOST_LONG_SEARCHES]:
            if bounds[i, k] < best - _NEAR and (found or patient):
                best = min(best, attempt(i, k, self.time_limit * (_IMPATIENCE if found else 1.0)))
        if not found:
            self.gave_up = self.gave_up or bool(postponed)
            raise errors[0]
        found.sort(key=lambda choice: choice.promise)
        return found if thorough else [x for x in found if x.promise <= best + 2 * _NEAR][:_MOST_KEPT]

    def _extended(
        self, choice: _Choice, ways: Ways, k: int, to_come: float, time_limit: float, ceiling: float
    ) -> _Choice | None:
        """None if its first move already takes its promise past the `ceiling`."""
        branch, entry = ways.branches[k], ways.entries[k]
        entry = entry + self.endless * TURN * np.rint((choice.q - entry) / TURN)
        legs, seconds = list[Leg](), choice.seconds + _THRIFT * np.abs(entry - choice.q).sum()
        if ways.lead:
            try:
                legs.append(joint_leg(ways.lead, choice.q, entry, self.seed, time_limit))
            except NoPathError:
                branch.closely()  # a way to lines that cannot be done is not worth more time
                raise
            seconds += timed(legs, ROUGH_INTERVALS)[0].duration
        if seconds + ways.least[k] + to_come > ceiling:
            return None
        lines, own = branch.followed
        for line in lines:
            legs.append(leg := line.shifted(entry - branch.entry))
            q = np.vstack([leg.path.coefficients[:, 0], leg.end])
            leg.stage.allowed.require_position(f"{leg.stage.label}: Its position", q)
        return _Choice(seconds + own, seconds + own + to_come, legs[-1].end, tuple(legs), choice)

    def _bounds(self, q: Array, ways: Ways) -> Array:
        """From each row of `q` through each way."""
        if ways.lead is None:
            return ways.least[None]
        travel = np.abs(q.T.astype(np.float32)[:, :, None] - ways.entries.T.astype(np.float32)[:, None])
        if self.endless.any():
            travel[self.endless] = np.abs((travel[self.endless] + np.pi) % TURN - np.pi)
        return least_time(ways.lead.gentle, travel) + ways.least.astype(np.float32)
