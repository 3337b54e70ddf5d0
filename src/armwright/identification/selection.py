"""Chooses the filter, the shape of friction and the pull of the prior, from the training log alone."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from armwright.identification.prior import (
    PER_LINK,
    guessed_link,
    has_mass,
    link_priors,
    payload_prior,
    with_unknown_tool,
)
from armwright.identification.problem import NEGLIGIBLE, Problem, Solution, typical, with_correlation
from armwright.identification.segments import BAND, Segment, inner, without_bursts
from armwright.identification.springs import with_springs
from armwright.identification.torque_model import (
    FURTHER_TERMS,
    TERMS,
    TorqueModel,
    TorqueSettings,
    nominal_settings,
)
from armwright.spatial.inertia import from_pseudo_inertia
from armwright.values import Array

_EXCERPT, _PIECES = 12_000, 8  # samples on which settings are compared, and the stretches they come in
_CUTOFFS = (40.0, 28.0, 20.0, 14.0, 10.0, 7.0, 5.0, 3.5, 2.5, 1.8, 1.25)  # Hz
_PRESLIDING = (1e-4, 3e-4, 1e-3, 3e-3, 1e-2)  # rad, or a tenth as many m
_STRIBECK = 0.05  # of a drive's RMS speed
_STRENGTHS = (1e-4, 1e-2, 0.1, 10.0, 100.0, 1e3)
_DELAY_STEP, _LONGEST_DELAY = 0.012, 0.25  # s
_LOOSE = 1e-2
_AS_GOOD = 1.05  # errors within this ratio are not told apart
_CLEARLY_BETTER = 1.15
_FAR_WORSE = 1.5
_SIGNIFICANT = 4.0  # the χ² for each joint that a term must explain; chance gives 1


def excerpt(segments: Sequence[Segment]) -> list[Segment]:
    """Of a long log, stretches that are evenly spread over those in which it moves."""
    if sum(len(segment.t) for segment in segments) <= _EXCERPT:
        return list(segments)
    pieces = [
        segment.part(rows[0], rows[-1] + 1)
        for segment in segments
        for rows in np.array_split(np.arange(len(segment.t)), -(-len(segment.t) * _PIECES // _EXCERPT))
    ]
    travel = np.cumsum([len(piece.t) * (np.ptp(piece.q, axis=0).sum() + 1e-9) for piece in pieces])
    count = round(len(pieces) * _EXCERPT / sum(len(piece.t) for piece in pieces))
    return [
        pieces[i] for i in np.unique(np.searchsorted(travel, (np.arange(count) + 0.5) / count * travel[-1]))
    ]


def despiked(model: TorqueModel, segments: list[Segment], free: Collection[str]) -> list[Segment]:
    """Without short leaps of torque, unless the motion explains them, as it does a real kick."""
    calm = list(map(without_bursts, segments))
    if all(x is y for x, y in zip(calm, segments, strict=True)):
        return segments
    raw, cleaned = (
        typical(first_problem(model, excerpt(x), free).solve().residual()) for x in (segments, calm)
    )
    return calm if cleaned <= raw else segments


def first_problem(model: TorqueModel, segments: Sequence[Segment], free: Collection[str]) -> Problem:
    """With middling settings and the prior's values. `free` is among links, payload and friction."""
    settings, prior_values = nominal_settings(model.robot, BAND), model.nominal.copy()
    terms: tuple[str, ...] = ("delay", "rotor_inertia", "springs") if "links" in free else ("delay",)
    if "friction" in free:
        speeds = np.concatenate([model.motion(x, settings).speed for x in segments])
        stribeck = np.maximum(_STRIBECK * np.sqrt(np.mean(speeds**2, axis=0)), 1e-3)
        own = model.drives.stiction > 0
        settings = replace(settings, stribeck_velocity=np.where(own, settings.stribeck_velocity, stribeck))
        terms += TERMS[1:]
    mass = _typical_mass(model, segments, settings)
    bodies = link_priors(model, mass) if "links" in free else []
    bodies += [payload_prior(model, mass)] if "payload" in free else []
    values = prior_values.copy()
    for body in bodies:
        values[body.place] = body.fixed + body.parameters
    lengths = np.ones((2, model.dof * (1 + model.elastic)))
    return with_correlation(Problem(model, segments, settings, bodies, terms, prior_values, values, lengths))


def choose(problem: Problem, cutoff: float | None, *, springs: bool) -> Problem:
    """One setting after another, each from a short list: a wider search would fit the noise."""
    problem = with_correlation(_choose_tool(_trusting(problem)).advanced())
    problem = _choose_shapes(problem, cutoff)
    if springs and (sprung := with_springs(problem)).model.size > problem.model.size:
        before, after = (np.linalg.norm(x.solve().residual()) for x in (problem, sprung))
        hid_finer_things = before > _CLEARLY_BETTER * after
        problem = with_springs(_choose_shapes(sprung, cutoff)) if hid_finer_things else sprung
    solution = problem.solve()
    if all(segment.qd is not None for segment in problem.segments):
        measured = _with(solution.problem, measured_velocity=True).solve()
        solution = min(solution, measured, key=lambda x: typical(x.residual()))
    return with_correlation(_without_idle_terms(solution).advanced())


def _choose_shapes(problem: Problem, cutoff: float | None) -> Problem:
    """The presliding distance, the filter and the delay.

    A delay makes friction late as presliding does, and as noise does, so those have the first try.
    """
    problem = _trusting(problem)
    solution = _choose_filter(with_correlation(with_strength(problem.solve()).advanced()), cutoff)
    problem = solution.advanced(physical=True)
    if late := _choose_delay(_with(problem, presliding=0 * problem.settings.presliding)):
        other = _choose_presliding(late)
        left, before = _AS_GOOD * other.residual(), solution.residual()
        if typical(left) < typical(before) and np.linalg.norm(left) < np.linalg.norm(before):
            problem = _choose_filter(_choose_delay(other.advanced()) or other.advanced(), cutoff).advanced(
                physical=True
            )
    return with_correlation(problem)


def _choose_filter(problem: Problem, cutoff: float | None) -> Solution:
    """A low filter smooths friction as presliding does, so presliding has the first try."""
    solution = _choose_presliding(_with(problem, cutoff=cutoff or 2 * BAND))
    if cutoff:
        return solution
    solution = _choose_cutoff(solution.advanced(physical=True))
    if solution.problem.settings.cutoff == 2 * BAND:
        return solution
    return _choose_presliding(with_correlation(solution.advanced()))


def with_strength(solution: Solution) -> Solution:
    """The prior's own spreads stand, unless left-out folds clearly ask for a firmer or a looser pull."""
    errors = {strength: _overall(solution.held_out(strength)) for strength in (1.0, *_STRENGTHS)}
    enough = [x for x, error in errors.items() if error <= _CLEARLY_BETTER * min(errors.values())]
    strength = min(enough, key=lambda x: abs(np.log(x)))
    if strength == solution.problem.strength:
        return solution
    return replace(solution, problem=replace(solution.problem, strength=strength))


def _overall(errors: Array) -> float:
    """Between the typical joint's and the whole arm's, so that no wrist or shoulder is overlooked."""
    return float(np.sqrt(typical(errors) * np.linalg.norm(errors)))


def _with(problem: Problem, **changes: Any) -> Problem:
    return replace(problem, settings=replace(problem.settings, **changes))


def _trusting(problem: Problem) -> Problem:
    """With the correlation of what a close fit leaves.

    The file's own error varies slowly. Taken for noise, it would leave the log too little weight to mend it.
    """
    lengths = problem.correlation_length.copy()
    lengths[0] = 1.0
    loose = replace(problem, correlation_length=lengths, strength=_LOOSE).solve()
    close = Solution.reweighted(loose.advanced(), loose.equations).advanced()
    return replace(with_correlation(close), strength=problem.strength)


def _choose_delay(problem: Problem) -> Problem | None:
    """The equations are linear in the delay for a few ms, so a longer one is searched for. None if none."""

    def tried(delay: float) -> Solution:
        prior_values = problem.prior_values.copy()
        prior_values[problem.model.delay] = delay
        return replace(_with(problem, delay=delay), prior_values=prior_values).solve()

    best = tried(start := problem.settings.delay)
    for step in _DELAY_STEP, -_DELAY_STEP:
        while abs(delay := best.problem.settings.delay + step) < _LONGEST_DELAY:
            if typical((trial := tried(delay)).residual()) >= typical(best.residual()):
                break
            best = trial
        if best.problem.settings.delay != start:
            return best.advanced()
    return None


def _choose_tool(problem: Problem) -> Solution:
    """A gripper that the file lacks is far outside the last link's prior, and would bend all the others."""
    solution = problem.solve()
    if "rotor_inertia" not in problem.terms:
        return solution
    loaded = replace(problem, bodies=with_unknown_tool(problem.model, problem.bodies), unknown_tool=True)
    other = Solution.reweighted(replace(loaded, values=solution.free), solution.equations)
    solution = Solution.reweighted(replace(problem, values=solution.free), solution.equations)
    return other if _CLEARLY_BETTER * typical(other.held_out()) < typical(solution.held_out()) else solution


def _choose_cutoff(problem: Problem) -> Solution:
    """Twice the band, unless another is clearly better: then the highest that is about as good as the best.

    A low filter must earn its place, since another motion may be faster than this one.
    """
    highest = min(segment.rate for segment in problem.segments) / 4
    errors: dict[float, float] = {}
    solutions = {}
    for cutoff in np.unique(np.minimum(_CUTOFFS, highest))[::-1].tolist():
        solution = solutions[cutoff] = _with(problem, cutoff=cutoff).solve()
        # Noise in the accelerations can be cancelled by negative inertias, so only a physical fit shows it.
        misfit = solution.held_out() * solution.residual(physical=True) / solution.residual()
        left = np.hypot(misfit, NEGLIGIBLE * solution.torque())
        errors[cutoff] = _overall(left)
        if cutoff < BAND and errors[cutoff] > _FAR_WORSE * min(errors.values()):
            break  # the filter has begun to cut into the motion
    least, usual = min(errors.values()), min(errors, key=lambda cutoff: abs(cutoff - 2 * BAND))
    good = max(cutoff for cutoff, error in errors.items() if error <= _AS_GOOD * least)
    return solutions[good if errors[usual] > _CLEARLY_BETTER * least else usual]


def _choose_presliding(problem: Problem) -> Solution:
    """Only Dahl's friction remembers its direction at rest, so the plain sign must be clearly better.

    The distance is judged in motion: a long one that forgets at rest would blur every reversal.
    """
    if "friction" not in problem.terms:
        return problem.solve()
    unit = problem.model.robot.model.by_kind(1.0, 0.1)

    def error(solution: Solution, *, weighted: bool = True) -> float:
        return typical(solution.residual(physical=True, weighted=weighted))

    plain = _with(problem, presliding=0 * unit).solve()
    dahl = min((_with(problem, presliding=distance * unit).solve() for distance in _PRESLIDING), key=error)
    better_at_rest = _AS_GOOD * error(plain, weighted=False) < error(dahl, weighted=False)
    if better_at_rest and error(plain) < _AS_GOOD * error(dahl):
        return plain
    return plain if _CLEARLY_BETTER * error(plain) < error(dahl) else dahl


def _without_idle_terms(solution: Solution) -> Solution:
    """Real drives have every further term, so one goes only if white noise would explain as much."""
    while True:
        problem, model = solution.problem, solution.problem.model
        evidence = {}
        for term in (term for term in FURTHER_TERMS if term in problem.terms):
            found, root = solution.free[model.place(term)], solution.root[model.place(term)]
            allowed = found if term == "offset" else np.maximum(found, 0.0)
            chi_squared = problem.correlation_length[0, : model.dof] * allowed**2 / np.sum(root**2, axis=1)
            evidence[term] = chi_squared.mean()
        if not evidence or min(evidence.values()) > _SIGNIFICANT:
            return solution
        idle, prior_values = min(evidence, key=lambda term: evidence[term]), problem.prior_values.copy()
        prior_values[model.place(idle)] = 0.0
        terms = tuple(term for term in problem.terms if term != idle)
        solution = solution.with_prior_of(replace(problem, terms=terms, prior_values=prior_values))


def _typical_mass(model: TorqueModel, segments: Sequence[Segment], settings: TorqueSettings) -> float:
    """Of a link: the file's mean or, if it has none, what would need about half the logged torques."""
    if has_mass(model):
        return float(model.nominal[: model.links : PER_LINK].mean())
    tree = model.robot.model
    links = [from_pseudo_inertia(guessed_link(tree, i)).parameters for i in range(len(tree.bodies))]
    values = np.pad(np.concatenate(links), (0, model.size - model.links))
    needed = [model.link_torque(model.motion(x, settings)[inner(x)], values) for x in segments]
    logged: Array = np.concatenate([x.tau[inner(x)] for x in segments])
    return float(0.5 * np.linalg.norm(logged) / max(np.linalg.norm(np.concatenate(needed)), 1e-9))
