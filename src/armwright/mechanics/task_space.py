"""The dynamics as felt at a frame. At a singularity the results are NaN, unless they are damped."""

import numpy as np

from armwright.mechanics.dexterity import damped_inverse, task_rows
from armwright.mechanics.kinematics import jacobian
from armwright.mechanics.mass_solver import factorise_mass
from armwright.model.model import Model
from armwright.trace import Scalar
from armwright.trace.stacks import Layout, stack_rows
from armwright.values import Array


def task_terms(
    model: Model,
    q: Array,
    damping: Scalar = 0.0,
    frame: str | None = None,
    axes: str = "world",
    task: str = "pose",
) -> tuple[Array, Array, Array]:
    """The task's J; then J M⁻¹; then Λ = (J M⁻¹ Jᵀ + damping² 1)⁻¹."""
    rows, full, factors = task_rows(task), jacobian(model, q, frame, axes), factorise_mass(model, q)
    mobility = np.array([factors.solve(row) for row in full])
    upper = np.triu(mobility[rows] @ full[rows].T)
    # A row that is nothing but rounding error shows as such beside the three of its unit.
    sizes = np.sum((mobility * full).reshape(2, -1), axis=1)
    inertia = damped_inverse(upper + np.triu(upper, 1).T, damping, [sizes[row // 3] for row in rows])
    return full[rows], mobility[rows], inertia


def task_inertia(
    model: Model,
    q: Array,
    damping: Scalar = 0.0,
    frame: str | None = None,
    axes: str = "world",
    task: str = "pose",
) -> Array:
    upper = np.triu(task_terms(model, q, damping, frame, axes, task)[2])
    return upper + np.triu(upper, 1).T


def nullspace_projector(
    model: Model,
    q: Array,
    damping: Scalar = 0.0,
    frame: str | None = None,
    axes: str = "world",
    task: str = "pose",
    layout: Layout = "unrolled",
) -> Array:
    """N = 1 - Jᵀ Λ J M⁻¹: the torque N τ gives the task no acceleration."""
    J, mobility, inertia = task_terms(model, q, damping, frame, axes, task)
    return stack_rows(lambda unit: unit - (inertia @ (J @ unit)) @ mobility, model.dof, layout)
