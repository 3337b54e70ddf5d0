"""`calibrate`: finds the outliers, chooses the terms by cross-validation, and fits them."""

import reprlib
from collections.abc import Iterable

import numpy as np

from armwright.calibration.diagnosis import check_measurements, check_start
from armwright.calibration.fit import Calibration
from armwright.calibration.measurements import Measurements
from armwright.calibration.problem import Problem
from armwright.calibration.solver import Solution, solve
from armwright.calibration.start import first_frames
from armwright.calibration.terms import FURTHER, GEOMETRY, TERMS, ErrorModel
from armwright.errors import InputError, unknown_name
from armwright.findings import warn_of
from armwright.identification.threads import serial_blas
from armwright.robot.robot import Robot, require_robot

_CLEAR_GAIN = 1.0  # standard errors by which the left-out error must fall
_FEWEST_FOR_FURTHER = 15  # poses; with fewer, a term would pass by chance
_DISCOUNT = 3.0  # a camera's errors of orientation are largely systematic, and so do not average out


def calibrate(
    robot: Robot,
    measurements: Measurements,
    *,
    validation: Measurements | None = None,
    frame: str | None = None,
    terms: Iterable[str] | None = None,
) -> Calibration:
    """Fit an arm's geometry to measurements, with the instrument's frame and the markers' places.

    validation  other poses, with the instrument and markers left where they were, on which errors are stated
    frame       the link that carries the markers, by default the tip
    terms       some of "zeros", "geometry", "compliance", "harmonics" and "backlash". By default
                cross-validation chooses. With none, only the instrument and the markers are found
    """
    require_robot("calibrate", robot)
    arm = ErrorModel(robot, frame)
    data = check_measurements(arm, measurements, validation)
    possible = tuple(x for x in TERMS if x != "backlash" or data.direction is not None)
    asked = _as_terms(terms, possible, data)
    if data.repeats.max() + 1 < _FEWEST_FOR_FURTHER:
        possible = GEOMETRY
    with serial_blas():
        frames, misfit = first_frames(arm, data)
        check_start(arm, data, misfit)
        widest = _without_outliers(Problem(arm, frames, possible if asked is None else asked), data)
        nominal = _weighed(solve(Problem(arm, frames, ()), data, widest), data)
        if asked is None:
            chosen, trials = _choose(nominal, _weighed(widest, data), data)
        else:
            chosen = _weighed(widest, data) if asked else nominal
            trials = [chosen] if asked else []
        final = solve(chosen.problem, data, chosen, sparse=True)
        fit = Calibration(data, validation, final, [nominal, *trials])
        warn_of(x for x in fit.findings if x not in data.findings)
    return fit


def _as_terms(
    terms: Iterable[str] | None, possible: tuple[str, ...], data: Measurements
) -> tuple[str, ...] | None:
    if terms is None:
        return () if data.touches else None
    if not isinstance(terms, Iterable):
        raise InputError(f"terms must be a list of names, not {reprlib.repr(terms)}.")
    names = [terms] if isinstance(terms, str) else list(terms)
    for name in names:
        if name not in TERMS:
            raise unknown_name("term", name, TERMS)
        if name not in possible:
            raise InputError(
                "Backlash needs the direction in which each joint last moved. Add the columns direction1.., "
                "or read the measurements with in_order=True."
            )
        if data.touches and name != "zeros":
            raise InputError(
                f"Touches of one spot hold no length, so they cannot give {name!r}; only 'zeros'."
            )
    return tuple(x for x in TERMS if x in names)


def _without_outliers(problem: Problem, data: Measurements) -> Solution:
    """The geometry comes first, so that further terms cannot bend to an outlier."""
    rigid = tuple(x for x in problem.terms if x in GEOMETRY)
    found = solve(Problem(problem.arm, problem.frames, rigid), data, robust=True)
    if rigid != problem.terms:
        found = solve(problem, data, found, robust=True)
    found = solve(problem, data, found, weights=1.0 * ~found.outliers())
    kept = 1.0 * ((found.weights > 0) | ~found.outliers())  # the suspects may have vouched for some
    return found if np.array_equal(kept, found.weights) else solve(problem, data, found, weights=kept)


def _weighed(found: Solution, data: Measurements) -> Solution:
    """With orientations discounted, if that predicts positions better."""
    if data.rotations is None:
        return found
    other = solve(
        Problem(found.problem.arm, found.problem.frames, found.problem.terms, _DISCOUNT), data, found
    )
    return other if _gain(found, other) > _CLEAR_GAIN else found


def _choose(nominal: Solution, widest: Solution, data: Measurements) -> tuple[Solution, list[Solution]]:
    """Forward selection. Gives the choice, and all that was tried."""

    def tried(terms: tuple[str, ...], start: Solution) -> Solution:
        whole = widest.problem
        problem = Problem(whole.arm, whole.frames, tuple(x for x in TERMS if x in terms), whole.discount)
        trials.append(widest if problem.terms == whole.terms else solve(problem, data, start))
        return trials[-1]

    trials: list[Solution] = []
    best = tried(GEOMETRY, widest)
    while rest := [x for x in widest.problem.terms if x in FURTHER and x not in best.problem.terms]:
        options = [tried((*best.problem.terms, term), widest) for term in rest]
        if not (better := [x for x in options if _gain(best, x) > _CLEAR_GAIN]):
            break
        best = min(better, key=lambda x: x.squares().mean())
    return best if _gain(nominal, best) > _CLEAR_GAIN else nominal, trials


def _gain(old: Solution, new: Solution) -> float:
    """How much the left-out error of position falls, pose for pose, in standard errors."""
    falls = np.sqrt(old.squares()) - np.sqrt(new.squares())
    if new.squares().mean() >= old.squares().mean():
        return 0.0
    return float(falls.mean() * np.sqrt(len(falls) - 1) / (falls.std() + 1e-8))
