"""Explains why a simulation ran away."""

from typing import NoReturn

import numpy as np

from armwright.control import Controller, State
from armwright.errors import DivergenceError
from armwright.mechanics.mass import mass_matrix
from armwright.mechanics.singularity import require_regular_mass
from armwright.model.model import Model
from armwright.trace import Array
from armwright.trajectory import Reference

_NUDGE = 1e-6  # rad, or rad/s


def raise_divergence(
    model: Model, law: Controller | None, q: Array, speeds: Array, t: float, dt: float, where: str
) -> NoReturn:
    """`q` is the last sound position, `speeds` those of the step that failed, and `where` names the run."""
    require_regular_mass(model, q, f" at t = {t:g} s{where}")
    joint = model.joint_names[np.argmax(speeds)]
    raise DivergenceError(
        f"The simulation diverged at t = {t:g} s{where}, in joint {joint!r}, whose speed reached "
        f"{speeds.max():.3g}. {_likely_cause(model, law, q, dt)}"
    )


def _likely_cause(model: Model, law: Controller | None, q: Array, dt: float) -> str:
    too_fast = f"the arm moves too fast for a step of {dt:g} s. Try a smaller dt."
    if law is None:
        return f"Likely cause: {too_fast}"

    # The controller's stiffness and damping about a standstill at q, by differences.
    rest = np.zeros(model.dof)
    memory = law.initial_memory(State(q, rest))

    def torque(dq: Array, dqd: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(
                law.step(memory, State(q + dq, dqd), Reference(q, rest, rest), dt)[0], dtype=float
            )

    nudges, still = np.eye(model.dof) * _NUDGE, torque(rest, rest)
    kp = np.array([still - torque(nudge, rest) for nudge in nudges]).T / _NUDGE
    kd = np.array([still - torque(rest, nudge) for nudge in nudges]).T / _NUDGE
    if not (np.isfinite(kp).all() and np.isfinite(kd).all()):
        return "The controller's torque is not finite there."

    # A torque held over dt needs kd dt / M < 2, and kp dt / 2 < kd to outweigh the delay.
    inertia = mass_matrix(model, q) + np.diag(model.drives.damping) * dt / 2
    damping = np.linalg.eigvals(np.linalg.solve(inertia, kd)).real.max() * dt
    if damping > 2:
        return (
            f"Likely cause: kd is too high for the inertia and a step of {dt:g} s (kd·dt/inertia is "
            f"{damping:.3g}, and must stay below 2). Lower the gains, or use a smaller dt."
        )
    if (kp.diagonal() * dt / 2 > kd.diagonal() + model.drives.damping).any():
        return (
            f"Likely cause: kp is too high for kd and a step of {dt:g} s (kp·dt/2 must stay below kd). "
            "Lower kp, raise kd, or use a smaller dt."
        )
    return f"Likely cause: ki is too high, the controller's model is far from the plant, or {too_fast}"
