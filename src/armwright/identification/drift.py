"""Friction that drifts with the drives' temperature or, in a long log without one, with time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armwright.identification.extras import Drift
from armwright.identification.problem import CONVINCING, Problem, typical, with_correlation
from armwright.identification.segments import Segment

_LEAST_RISE = 2.0  # K
_SHORTEST = 120.0  # s, of a log that can show warming up
_TIME_CONSTANTS = (0.1, 0.3, 1.0)  # of the log's length
_BETTER = 1.05


def with_drift(problem: Problem, segments: Sequence[Segment]) -> tuple[Problem, Sequence[Segment]]:
    """If it lowers the cross-validation error. `problem` is on an excerpt of `segments`, the whole log."""
    dof, times = problem.model.dof, np.array([x.t[[0, -1]] for x in segments]).ravel()
    start, length = times[0], times[-1] - times[0]
    trials: list[tuple[Drift, Sequence[Segment]]] = []
    if segments[0].temperature is not None:
        cold, warm = np.quantile(
            np.concatenate([np.asarray(x.temperature) for x in segments]), [0.02, 0.98], 0
        )
        trials += [(Drift(warm, warm - cold > _LEAST_RISE), problem.segments)]
    elif length > _SHORTEST and (np.diff(times) > 0).all():
        for share in _TIME_CONSTANTS:
            drift = Drift(np.full(dof, -np.expm1(-1 / share)), np.ones(dof, bool), share * length)
            trials += [(drift, _warming(problem.segments, start, share * length))]
    if "friction" not in problem.terms or not any(drift.varies.any() for drift, _ in trials):
        return problem, segments
    extras = problem.model.extras
    solutions = (replace(problem.with_extras([*extras, drift]), segments=x).solve() for drift, x in trials)
    best = min(solutions, key=lambda x: typical(x.held_out()))
    steady = problem.solve()
    if (
        _BETTER * typical(best.held_out()) > typical(steady.held_out())
        or best.surprise() + CONVINCING > steady.surprise()
    ):
        return problem, segments
    seconds = next(x.seconds for x in best.problem.model.extras if isinstance(x, Drift))
    return with_correlation(best.advanced()), _warming(segments, start, seconds) if seconds else segments


def _warming(segments: Sequence[Segment], start: float, seconds: float) -> list[Segment]:
    """With a temperature that rises from 0 towards 1, with that time constant."""
    return [replace(x, temperature=0.0 * x.q - np.expm1((start - x.t[:, None]) / seconds)) for x in segments]
