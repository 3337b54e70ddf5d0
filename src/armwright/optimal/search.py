"""Runs the compiled solver from one start or several, as an arm's problems have many local minima."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from armwright.backends import Compiled
from armwright.collision.clearance import Clearance
from armwright.errors import InputError
from armwright.model.model import Model
from armwright.optimal.motion import Attempt
from armwright.optimal.solver import Outcome
from armwright.optimal.statement import SLACK
from armwright.values import Array

_STARTS, _STARTS_A_JOINT = 16, 5  # at least; and besides the first
_REACH = 2.5, 0.5  # rad, m
_FAR = 0.5 * math.pi  # rad: a plan that turns a joint further may well have a rival
_NONE = 1e-9
_ROUGH = 60, 1e-3, 1e-2  # iterations, tolerance and slack that tell which start is best
_HARD = 1e5  # a penalty, over the cost, that keeps a free start out of the obstacles
_STIFF = 1e7  # a penalty, over the cost, at which the policies leave an active bound alone
_STIFF_ITERATIONS = 10


@dataclass(frozen=True, eq=False)
class Search:
    """For one state and one set of parameters. A start is as `Attempt.warm_start` gives it."""

    kernel: Compiled
    model: Model
    shape: tuple[int, int]  # of a start
    dt: float
    q0: Array
    qd0: Array
    parameters: list[Array]
    clearance: Clearance | None

    def best(self, start: Array | None, starts: int | None, iterations: int, tolerance: float) -> Attempt:
        """The first start is solved in full; the others roughly, and then the best of them in full."""
        first = self._stopping() if start is None else start.copy()
        best = self._attempt(first, iterations, tolerance)
        easy = best.converged
        if self.clearance is not None and not easy:
            first[-1, 0] = _HARD * best.summary[0]  # a soft obstacle is quicker, but the arm may lodge in it
            best = min(best, self._attempt(first, iterations, tolerance), key=Attempt.rank)
        if starts is None:
            moved = np.abs(best.plan[:, : len(self.q0)] - self.q0).max()
            at_saddle = moved <= _NONE <= best.summary[0]
            settled = start is not None or (easy and moved <= _FAR and not at_saddle)
            starts = 1 if settled else max(_STARTS, 1 + _STARTS_A_JOINT * len(self.q0))
        if starts > 1:
            rival = min(self._rivals(starts - 1, iterations), key=Attempt.rank, default=best)
            if rival.rank() < best.rank():
                best = min(best, self._attempt(rival.warm_start(), iterations, tolerance), key=Attempt.rank)
        return self._stiffened(best, tolerance)

    def through(self, path: Array) -> Array:
        """The start whose accelerations take the arm through path[1:]."""
        qd, start = np.diff(path[1:], axis=0, prepend=self.q0[None]) / self.dt, np.zeros(self.shape)
        start[:-1, : len(self.q0)] = np.diff(qd, axis=0, prepend=self.qd0[None]) / self.dt
        return start

    def _stopping(self) -> Array:
        start = np.zeros(self.shape)
        start[:-1, : len(self.q0)] = -self.qd0 / ((len(start) - 1) * self.dt)
        return start

    def _rivals(self, count: int, iterations: int) -> Iterator[Attempt]:
        """From smooth moves of each joint alone, far each way, and then of all by the same random amounts.

        Minima mostly differ in which way one joint goes round, so the first find more than random ones do.
        """
        q0, limits, units = self.q0, self.model.limits, np.eye(len(self.q0))
        moves = np.concatenate([units, -units, np.random.default_rng(0).uniform(-1, 1, (count, len(q0)))])
        share = np.linspace(0.0, 1.0, self.shape[0])[:, None]
        for end in np.clip(q0 + self.model.by_kind(*_REACH) * moves[:count], limits.lower, limits.upper):
            start = self.through(q0 + (end - q0) * share**2 * (3.0 - 2.0 * share))
            try:
                yield self._attempt(start, min(iterations, _ROUGH[0]), *_ROUGH[1:])
            except InputError:  # the user's functions need not be defined along a path of our choosing
                continue

    def _stiffened(self, best: Attempt, tolerance: float) -> Attempt:
        """The same motion, with policies that know of its active bounds."""
        cost, iterations, outcome, penalty, _ = best.summary.tolist()
        if outcome != Outcome.CONVERGED or not best.found[:, len(self.q0) :].any():
            return best
        start = best.warm_start()
        start[-1, 0] = max(penalty, _STIFF * cost)
        stiff = self._attempt(start, _STIFF_ITERATIONS, tolerance)
        stiff.summary[[1, 3]] = iterations + stiff.summary[1], penalty
        return stiff if stiff.converged else best

    def _attempt(self, start: Array, iterations: int, tolerance: float, slack: float = SLACK) -> Attempt:
        x0, options = (
            np.concatenate([self.q0, self.qd0]),
            [self.dt, iterations, tolerance, slack, start[-1, 0]],
        )
        found = Attempt(*self.kernel(x0, start, np.array(options), *self.parameters))
        if self.clearance is not None and found.converged:
            q = found.plan[:, : len(self.q0)]
            if not self.clearance.prove(np.stack([q[:-1], q[1:]], axis=1)).all():
                found.summary[2] = Outcome.COLLIDES
        return found
