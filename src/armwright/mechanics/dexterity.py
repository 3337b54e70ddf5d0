"""How freely a frame moves in a task's directions, and the joint velocities and inertia that go with that.

At a singularity an inverse is NaN, unless it is damped.
"""

import itertools
import math
import re

import numpy as np

from armwright.errors import InputError, unknown_name
from armwright.mechanics.kinematics import jacobian
from armwright.mechanics.mass_solver import factorise_mass
from armwright.model.model import Model
from armwright.numerics.least_squares import factorise_damped
from armwright.trace import Scalar, all_of, less, less_equal, minimum, scan, sqrt, where
from armwright.trace.stacks import Layout, stack_rows
from armwright.values import Array

DIRECTIONS = ("x", "y", "z", "rx", "ry", "rz")
_TASKS = {"pose": "x y z rx ry rz", "position": "x y z", "orientation": "rx ry rz"}
_WORST_CONDITION = 1e12  # beyond it an inverse has under four good digits
_TINY = 1e-150  # keeps 0 / 0 at 0
_MOST_SWEEPS = 30  # five or six are usual


def task_rows(task: str) -> list[int]:
    """The rows of a twist that a task such as "position" or "x y rz" is about."""
    if not isinstance(task, str):
        raise InputError(f"task must be text such as 'position' or 'x y rz', not {task!r}.")
    words = re.findall(r"[^\s,]+", _TASKS.get(task, task)) or [task]
    for word in words:
        if word not in DIRECTIONS:
            raise unknown_name("task", word, [*_TASKS, *DIRECTIONS])
    if len(set(words)) < len(words):
        raise InputError(f"The task {task!r} names a direction twice.")
    return [DIRECTIONS.index(word) for word in words]


def moving_coordinates(model: Model, frame: str | None) -> list[int]:
    """The free joints that move a frame."""
    return sorted({model.bodies[i].coordinate for i in model.chain(model.frame(frame).body)})


def manipulability(model: Model, q: Array, frame: str | None, axes: str, task: str) -> Scalar:
    """The product of the task Jacobian's singular values: √det(J Jᵀ), or √det(Jᵀ J) if J is tall."""
    rest = list(_wide_jacobian(model, q, frame, axes, task))
    volume = 1.0 if rest else 0.0
    while rest:  # Gram-Schmidt; det(J Jᵀ) would lose half of the digits near a singularity
        edge = rest.pop()
        square = edge @ edge
        volume = volume * sqrt(square)
        rest = [other - edge * ((edge @ other) / (square + _TINY)) for other in rest]
    return volume


def singularity_distance(model: Model, q: Array, frame: str | None, axes: str, task: str) -> Scalar:
    """The task Jacobian's least singular value, by the one-sided Jacobi method."""
    start = _wide_jacobian(model, q, frame, axes, task)
    if not len(start):
        return 0.0
    negligible = 1e-32 * np.sum(start * start)

    def sweep(matrix: Array, _: Scalar) -> tuple[Array, None, Scalar]:
        vectors, settled = list(matrix), []
        # In this order neighbouring pairs share no vector, so the processor can overlap them.
        for i, j in sorted(
            itertools.combinations(range(len(vectors)), 2), key=lambda p: sum(p) % len(vectors)
        ):
            a, b = vectors[i], vectors[j]
            aa, bb, ab = a @ a, b @ b, a @ b
            settled.append(less_equal(ab * ab, 1e-16 * aa * bb + negligible * negligible))
            gap = 0.5 * (bb - aa)
            tangent = where(less(gap, 0.0), -ab, ab) / (abs(gap) + sqrt(gap * gap + ab * ab) + _TINY)
            cosine = 1.0 / sqrt(1.0 + tangent * tangent)
            vectors[i], vectors[j] = (a - b * tangent) * cosine, (b + a * tangent) * cosine
        return np.array(vectors), None, all_of(settled)

    first, *others = scan(sweep, start, _MOST_SWEEPS)[0]
    least = first @ first
    for vector in others:
        least = minimum(least, vector @ vector)
    return sqrt(least)


def resolved_rate(
    model: Model, q: Array, twist: Array, damping: Scalar, frame: str | None, axes: str, task: str
) -> Array:
    """The qd that minimises |J qd - twist|² + damping² |qd|², for the task's rows of J."""
    J, columns = _task_jacobian(model, q, frame, axes, task), moving_coordinates(model, frame)
    wide = J.shape[0] <= J.shape[1]
    gram = J @ J.T if wide else J.T @ J  # the smaller one, which stays regular with no damping
    size = np.sum(jacobian(model, q, frame, axes) ** 2)
    inverse = damped_inverse(gram, damping, [size] * len(gram))
    rates = dict(zip(columns, (inverse @ twist) @ J if wide else inverse @ (twist @ J), strict=True))
    return np.array([rates.get(i, 0.0) for i in range(model.dof)])


def damped_inverse(matrix: Array, damping: Scalar, scales: list[Scalar]) -> Array:
    """(matrix + damping² 1)⁻¹, or NaN if that is singular beside the size `scales` of each row."""
    inverse = factorise_damped(matrix, damping * damping).solve(np.eye(len(matrix)))
    regular = all_of(less(inverse[i, i] * scale, _WORST_CONDITION) for i, scale in enumerate(scales))
    return inverse.reshape(matrix.shape) * where(regular, 1.0, math.nan)


def _task_jacobian(model: Model, q: Array, frame: str | None, axes: str, task: str) -> Array:
    """Without the joints that do not move the frame, which would make every pose look singular."""
    return jacobian(model, q, frame, axes)[task_rows(task)][:, moving_coordinates(model, frame)]


def _wide_jacobian(model: Model, q: Array, frame: str | None, axes: str, task: str) -> Array:
    """J or Jᵀ, whichever has fewer rows."""
    J = _task_jacobian(model, q, frame, axes, task)
    return J if J.shape[0] <= J.shape[1] else J.T


def task_terms(
    model: Model, q: Array, damping: Scalar, frame: str | None, axes: str, task: str
) -> tuple[Array, Array, Array]:
    """The task's J; then J M⁻¹; then Λ = (J M⁻¹ Jᵀ + damping² 1)⁻¹."""
    rows, full, factors = task_rows(task), jacobian(model, q, frame, axes), factorise_mass(model, q)
    mobility = np.array([factors.solve(row) for row in full])
    upper = np.triu(mobility[rows] @ full[rows].T)
    # A row that is nothing but rounding error shows as such beside the three of its unit.
    sizes = np.sum((mobility * full).reshape(2, -1), axis=1)
    inertia = damped_inverse(upper + np.triu(upper, 1).T, damping, [sizes[row // 3] for row in rows])
    return full[rows], mobility[rows], inertia


def task_inertia(model: Model, q: Array, damping: Scalar, frame: str | None, axes: str, task: str) -> Array:
    upper = np.triu(task_terms(model, q, damping, frame, axes, task)[2])
    return upper + np.triu(upper, 1).T


def nullspace_projector(
    model: Model, q: Array, damping: Scalar, frame: str | None, axes: str, task: str, layout: Layout
) -> Array:
    """N = 1 - Jᵀ Λ J M⁻¹: the torque N τ gives the task no acceleration."""
    J, mobility, inertia = task_terms(model, q, damping, frame, axes, task)
    return stack_rows(lambda unit: unit - (inertia @ (J @ unit)) @ mobility, model.dof, layout)
