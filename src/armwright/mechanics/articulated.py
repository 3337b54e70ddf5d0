"""Solving M(q) x = effort in O(n): the articulated-body algorithm, for bodies at rest.

Spatial vectors have their linear part first. Mimic joints are not covered.
"""

from dataclasses import dataclass

import numpy as np

from armwright.mechanics.joints import Placement, load_on_parent, placements
from armwright.mechanics.regrouping import sparsest
from armwright.mechanics.twins import Twins, find_twins
from armwright.model.model import WORLD, Body, Model
from armwright.spatial import Inertia, skew
from armwright.spatial.inertia import rotate_symmetric, symmetric
from armwright.trace import Scalar, where
from armwright.trace.ldl import invert_pivot
from armwright.values import Array


@dataclass(frozen=True)
class ArticulatedFactors:
    model: Model
    joints: list[Placement]
    inverses: dict[int, Scalar]  # 1 / D: each joint's articulated inertia about its axis, with its rotor's
    gains: dict[int, Array]  # U / D: the wrench that a unit effort of each joint passes on to its parent
    twins: Twins | None  # if `model` is a folded one

    def solve(self, efforts: Array) -> Array:
        """For a vector, or for a matrix of columns."""
        if efforts.ndim == 2:
            return np.column_stack([self.solve(column) for column in efforts.T])
        return (
            self.twins.unfold(self._solve(self.twins.fold(efforts))) if self.twins else self._solve(efforts)
        )

    def _solve(self, efforts: Array) -> Array:
        bodies = list(enumerate(self.model.bodies))

        # Inward: the net effort u = effort - Sᵀ p, and the bias wrench p + U u / D that goes to the parent.
        bias = dict.fromkeys(range(WORLD, len(bodies)), np.zeros(6))
        net = {}
        for i, body in reversed(bodies):
            net[i] = efforts[body.coordinate] - bias[i][_axis(body)]
            wrench = bias[i] + self.gains[i] * net[i]
            bias[body.parent] = bias[body.parent] + np.concatenate(
                load_on_parent(body, self.joints[i].wrench_to_parent(wrench[:3], wrench[3:]))
            )

        # Outward: x = (u - Uᵀ a) / D, where a is the parent's acceleration in the body's frame.
        motions = {WORLD: np.zeros(6)}
        x = [0.0] * len(bodies)
        for i, body in bodies:
            motion = np.concatenate(self.joints[i].twist_to_body(*np.split(motions[body.parent], 2)))
            x[body.coordinate] = self.inverses[i] * net[i] - self.gains[i] @ motion
            motions[i] = motion + np.eye(6)[_axis(body)] * x[body.coordinate]
        return np.array(x)


def factorise_articulated(
    model: Model, q: Array, diagonal: Array, floors: Array, held: Array | None = None
) -> ArticulatedFactors:
    """For the rigid bodies' mass matrix plus `diagonal`. A `held` joint is rigid, and comes out as 0."""
    held = np.zeros(model.dof) if held is None else held
    if twins := find_twins(model):
        model, q, diagonal, floors, held = twins.model, *map(twins.fold, (q, diagonal, floors, held))
    model = sparsest(model)
    joints = placements(model, q)
    inertias = [_spatial(body.inertia) for body in model.bodies]
    inverses, gains = {}, {}
    for i, body in reversed(list(enumerate(model.bodies))):
        k, added, rigid = _axis(body), diagonal[body.coordinate], held[body.coordinate]
        column = inertias[i][:, k]
        inverses[i] = where(rigid, 0.0, invert_pivot(column[k] + added, floors[body.coordinate]))
        gains[i] = column * inverses[i]
        if body.parent != WORLD:
            # Iᵃ = I - U Uᵀ / D, with U = `column`. Along the axis only the rotor's share is left.
            reduced = np.array(inertias[i] - np.outer(gains[i], column), dtype=object)
            reduced[k, :] = reduced[:, k] = where(rigid, column, gains[i] * added)
            inertias[body.parent] = inertias[body.parent] + load_on_parent(
                body, _to_parent(joints[i], reduced)
            )
    return ArticulatedFactors(model, joints, inverses, gains, twins)


def _axis(body: Body) -> int:
    return 2 if body.prismatic else 5


def _spatial(inertia: Inertia) -> Array:
    return np.block(
        [[np.eye(3) * inertia.mass, -skew(inertia.moment)], [skew(inertia.moment), inertia.tensor]]
    )


def _to_parent(joint: Placement, inertia: Array) -> Array:
    """X I Xᵀ, where X takes wrenches to the parent, by 3 × 3 blocks."""
    mass, coupling, tensor = symmetric(inertia[:3, :3]), inertia[:3, 3:], symmetric(inertia[3:, 3:])
    for R in (joint.turn, joint.fixed):
        mass, coupling, tensor = rotate_symmetric(R, mass), R @ coupling @ R.T, rotate_symmetric(R, tensor)
    p = skew(joint.translation)
    shifted = coupling - mass @ p
    return np.block([[mass, shifted], [shifted.T, symmetric(tensor + p @ shifted - coupling.T @ p)]])
