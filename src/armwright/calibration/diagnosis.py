"""What is wrong with a set of measurements, before the fit and after it."""

from __future__ import annotations

import reprlib
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from armwright.calibration.measurements import Measurements, inverted
from armwright.calibration.start import first_frames
from armwright.calibration.terms import FRAMES, ErrorModel
from armwright.errors import InputError, listed
from armwright.findings import Finding, Severity
from armwright.spatial.poses import poses_from, quaternions_of
from armwright.values import Array

if TYPE_CHECKING:
    from armwright.calibration.fit import Calibration

_FEWEST = {
    "points": 5,
    "poses": 4,
    "distances": 10,
    "touches": 4,
}  # poses, for the frames and a check on them
_POOR = 0.01  # of the arm's size: a misfit that calls for an explanation
_USELESS = 0.03  # and one that is no calibration
_IMPLAUSIBLE = 0.15  # rad, or m for each m of the arm
_MOST_OUTLIERS = 0.2
_STUCK = 1e-9  # m, by which readings must differ
_NARROW = 0.05  # of a joint's range


def check_measurements(arm: ErrorModel, data: Measurements, validation: Measurements | None) -> Measurements:
    """Gives the poses at which something was seen."""
    check_fits(arm, "measurements", data)
    if validation is not None:
        check_fits(arm, "validation", validation, data)
    seen, fewest = data.seen, _FEWEST[data.kind]
    if (count := len(np.unique(data.q[seen.any(axis=1)][:, arm.chain.joints].round(4), axis=0))) < fewest:
        raise InputError(
            f"A calibration from {data.kind} needs {fewest} different poses or more, not {count}."
        )
    if (counts := seen.sum(axis=0)).min() < fewest:
        i, what = int(counts.argmin()), "Distance" if data.distances is not None else "Marker"
        name = "The orientation" if data.kind == "poses" and i == len(counts) - 1 else f"{what} {i + 1}"
        raise InputError(f"{name} is seen at {counts[i]} poses, and needs {fewest}. Leave it out.")
    values = data.distances if data.points is None else data.points
    if values is not None and not np.nanstd(values, axis=0).max() > _STUCK:
        raise InputError(
            f"{data.source or 'The measurements'}: every pose has the same reading, as from an instrument "
            "that has lost its marker. For touches of one spot, give touches=True."
        )
    return data[seen.any(axis=1)]


def check_fits(arm: ErrorModel, name: str, data: object, like: Measurements | None = None) -> None:
    if not isinstance(data, Measurements):
        raise InputError(f"{name} must be Measurements, as from read_measurements, not {reprlib.repr(data)}.")
    if data.q.shape[1] != arm.robot.dof:
        raise InputError(f"{name} has {data.q.shape[1]} joints, but the robot has {arm.robot.dof}.")
    if like is not None and (data.kind, data.seen.shape[1]) != (like.kind, like.seen.shape[1]):
        raise InputError(
            f"{name} must have the same markers and kind of measurement as those that are fitted."
        )
    if not data.seen[:, : None if data.rotations is None else -1].any():
        raise InputError(f"{data.source or name} holds no measured value.")


def check_start(arm: ErrorModel, data: Measurements, misfit: float) -> None:
    """Refuse measurements that fit far better when they are read in another way."""
    if misfit < _POOR * arm.chain.size:
        return
    others = [(first_frames(arm, other)[1], advice) for other, advice in _misreadings(arm, data)]
    least, advice = min(others)
    if least < min(misfit / 4, _POOR * arm.chain.size):
        raise InputError(
            f"{data.source or 'The measurements'}: the robot misses these by {1e3 * misfit:,.0f} mm, but by "
            f"{1e3 * least:.2g} mm if {advice}."
        )


def _misreadings(arm: ErrorModel, data: Measurements) -> Iterator[tuple[Measurements, str]]:
    slides = arm.robot.model.prismatic
    in_degrees = data.q * np.where(
        slides, 1e-3 if np.abs(data.q[:, slides]).max(initial=0) > 20 else 1, np.pi / 180
    )
    degrees = "the joints are in degrees. Head their columns as in q1 [deg]"
    if np.abs(data.q).max() > 7:
        yield replace(data, q=in_degrees), degrees
    for unit, factor in [] if data.touches else [("mm", 1e-3), ("cm", 1e-2), ("inch", 0.0254)]:
        name, column = ("distances", "distance") if data.points is None else ("points", "x")
        scaled = replace(data, **{name: factor * getattr(data, name)})
        advice = f"lengths are in {unit}. Head their columns as in {column} [{unit}]"
        if factor * np.nanstd(getattr(data, name), axis=0).max() > _POOR * arm.chain.size:
            yield scaled, advice
            yield replace(scaled, q=in_degrees), f"{advice}; and if {degrees}"
    for j in arm.chain.joints:
        flipped = data.q * np.where(np.arange(arm.robot.dof) == j, -1, 1)
        yield replace(data, q=flipped), f"joint {arm.robot.joint_names[j]!r} counts the other way"
    if data.points is not None and data.rotations is None:
        yield replace(data, points=data.points * [1, 1, -1]), "the instrument's axes are left-handed"
    elif data.points is not None and data.rotations is not None:
        data = data[data.seen[:, -1]]
        yield from _misread_poses(data, np.asarray(data.points), np.asarray(data.rotations))


def _misread_poses(data: Measurements, points: Array, rotations: Array) -> Iterator[tuple[Measurements, str]]:
    if points.shape[1] == 1:
        position, turned = inverted(points[:, 0], rotations)
        advice = "the poses are of the target as a camera on the arm sees it. Give camera=True"
        if data.camera:
            advice = "the poses are of the arm as the instrument sees it. Leave out camera=True"
        yield replace(data, points=position, rotations=turned), advice
    yield replace(data, rotations=rotations.swapaxes(1, 2)), "each orientation is inverted"
    rolled = poses_from(np.zeros((len(data), 3)), quat_xyzw=np.roll(quaternions_of(rotations), -1, axis=1))
    yield replace(data, rotations=rolled[:, :3, :3]), "the quaternions are in the order qw,qx,qy,qz"


def findings_of(fit: Calibration) -> Iterator[Finding]:
    data, chain, errors = fit.measurements, fit.arm.chain, fit.errors

    def finding(severity: Severity, code: str, message: str, subject: str = fit.nominal.name) -> Finding:
        return Finding(severity, code, subject, message)

    yield from data.findings
    if (left_out := fit.trials[fit.terms]).rms > _USELESS * chain.size:
        yield finding(
            "error",
            "misfit",
            f"The measurements are missed by {1e3 * left_out.rms:,.0f} mm. Check the units, the joints' "
            f"order and signs, that the rows match, and that the markers move with {chain.frame!r}.",
        )
    elif fit.validation is not None and errors.rms > 1.5 * fit.errors_before.rms + 1e-6:
        yield finding("error", "worse", "On the validation poses it is much worse than the file.")
    elif fit.validation is not None and errors.rms > 3 * left_out.rms + 1e-6:
        yield finding(
            "warning",
            "validation",
            f"The validation error is {errors.rms / left_out.rms:.0f} times that of left-out poses. The "
            "instrument or a marker may have moved, or those poses hold outliers or lie far from the rest.",
        )

    if len(fit.outliers):
        places = ", ".join(map(data.place, fit.outliers[:8])) + " and more" * (len(fit.outliers) > 8)
        severity: Severity = "error" if len(fit.outliers) > _MOST_OUTLIERS * len(data) else "warning"
        message = f"Outliers, left out of the fit: {len(fit.outliers)} of {len(data)} poses, at {places}."
        yield finding(severity, "outliers", message)

    problem, values = fit.solution.problem, fit.solution.values
    sizes = np.abs(values) / problem.lengths * [x.group != FRAMES for x in problem.unknowns]
    if sizes.max() > _IMPLAUSIBLE:
        worst = problem.unknowns[sizes.argmax()]
        yield finding(
            "warning",
            "large-change",
            f"{worst.name} changes by {values[sizes.argmax()]:.3g} {worst.unit}, which is no tolerance. "
            "Check that the file is of this arm, and counts its joints as the controller does.",
            worst.name,
        )

    if (doubt := fit.marker_deviations.max()) > max(_POOR * chain.size, 5 * left_out.rms):
        what = "tool's tip" if data.touches else "camera" if data.camera else "markers"
        yield finding(
            "error" if data.touches or data.camera else "note",
            "undetermined",
            f"These poses leave the place of the {what} open by {1e3 * doubt:.0f} mm. Finding it takes "
            f"turns of {chain.frame!r} about two different axes.",
        )
    shares = np.ptp(data.q[:, chain.joints], axis=0) / chain.span
    if fit.terms and (
        still := [fit.nominal.joint_names[chain.joints[i]] for i in np.flatnonzero(shares < _NARROW)]
    ):
        message = (
            f"The fit holds only where it was measured: under {_NARROW:.0%} of the range of {listed(still)}."
        )
        yield finding("warning", "still-joint", message, still[0])
