"""The combinations of unknowns that measurements can tell apart, and how well they do."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from armwright.calibration.solver import Solution
from armwright.calibration.terms import FRAMES, FURTHER, GROUPS, LEVER
from armwright.model.model import sampled_poses

_DEPENDENT = 2e-3  # of a unit offset's effect; covers a file that writes π as 3.14
_BY_DATA, _BY_PRIOR = 0.3, 0.8  # shares of the prior's deviation that are left


@dataclass(frozen=True)
class Offset:
    """A change to the file, such as `elbow.zero`, together with any that no measurement tells from it."""

    name: str
    term: str
    value: float
    deviation: float
    unit: str
    source: Literal["data", "both", "prior"]  # what determines it
    parts: dict[str, float]  # the value is the sum of these changes, each times its factor


def determined_offsets(found: Solution) -> dict[str, Offset]:
    """Over the joints' whole range, the unknowns' effects are J = J_kept K. The result is K · values.

    The frames are kept first, then zeros, shifts and tilts. Changes to the frames are not listed.
    """
    problem, unknowns = found.problem, found.problem.unknowns
    q = sampled_poses(problem.arm.robot.model, homing=False)
    rigid = np.array([x.term not in FURTHER for x in unknowns])
    of_frames = np.array([x.group == FRAMES for x in unknowns])
    J = problem.read(found.values * of_frames, q, problem.features(q)).jacobian
    J = J * np.where(problem.is_angle, LEVER, 1 / problem.arm.chain.size)[:, None] * problem.lengths
    J = J.reshape(-1, len(unknowns)) / np.sqrt(len(q))

    kept, rest = [], J.copy()
    for i in sorted(np.flatnonzero(rigid), key=lambda i: list(GROUPS).index(unknowns[i].group)):
        if (length := np.linalg.norm(rest[:, i])) > _DEPENDENT:
            kept.append(i)
            rest -= np.outer(rest[:, i], rest[:, i] @ rest / length**2)
    K = np.diag(1.0 * ~rigid)
    K[np.ix_(kept, rigid)] = np.linalg.lstsq(J[:, kept], J[:, rigid])[0]
    K = np.where(np.abs(K) < 1e-6, 0.0, K) * np.outer(problem.lengths, 1 / problem.lengths)

    offsets = {}
    for x, row in zip(unknowns, K, strict=True):
        if x.group != FRAMES and row.any():
            deviation = float(np.sqrt(abs(row @ found.covariance @ row)))
            left = deviation / np.linalg.norm(row * found.widths)
            parts = {problem.names[j]: float(row[j]) for j in np.flatnonzero(row)}
            source: Literal["data", "both", "prior"]
            source = "data" if left < _BY_DATA else "prior" if left > _BY_PRIOR else "both"
            offsets[x.name] = Offset(
                x.name, x.term, float(row @ found.values), deviation, x.unit, source, parts
            )
    return offsets
