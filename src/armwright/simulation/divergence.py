"""Explains why a simulation ran away."""

from typing import NoReturn

import numpy as np

from armwright.control.controller import Controller
from armwright.errors import DivergenceError
from armwright.mechanics.mass import mass_matrix
from armwright.mechanics.mass_solver import require_regular_mass
from armwright.model.model import Model
from armwright.simulation.closed_loop import ClosedLoop
from armwright.simulation.stepping import LoopState
from armwright.trajectory import Reference
from armwright.values import Array

_NUDGE = 1e-6  # rad, or rad/s


def raise_divergence(
    loop: ClosedLoop, model: Model, law: Controller | None, q0: Array, state: LoopState, where: str
) -> NoReturn:
    """`state` is the run's after the step that failed, and `where` names the run."""
    sampled, arm = loop.sampled, state.plant.arm
    t, dof = state.totals.steps * sampled.dt, model.dof
    require_regular_mass(model, q0, where)
    speeds = np.abs(sampled.plant.at_motors(arm.velocity)) + np.abs(arm.velocity[:dof])
    # A state that is not finite has been set to 0, and then the errors so far point to the joint.
    joint = model.joint_names[np.argmax(speeds if speeds.any() else state.totals.peak_error)]
    period, lag = sampled.dt * sampled.period_steps, sampled.dt * sampled.lag
    cause = _likely_cause(model, law, q0, period, lag + period * sampled.queued)
    if sampled.frames:
        cause += " An applied wrench that is too large does the same."
    raise DivergenceError(f"The simulation diverged at t = {t:g} s{where}, in joint {joint!r}. {cause}")


def _likely_cause(model: Model, law: Controller | None, q: Array, period: float, delay: float) -> str:
    too_fast = "the arm moves too fast for the step. Try a smaller dt."
    if law is None:
        return (
            f"Likely cause: the torques are unstable, the mass matrix is singular on the way, or {too_fast}"
        )

    # The controller's stiffness and damping about a standstill at q, by differences.
    rest = np.zeros(model.dof)
    memory = law.initial_memory(law.state_at(q, rest))

    def torque(dq: Array, dqd: Array) -> Array:
        with np.errstate(all="ignore"):
            return law.command(memory, law.state_at(q + dq, dqd), Reference(q, rest, rest), period)[0]

    nudges, still = np.eye(model.dof) * _NUDGE, torque(rest, rest)
    kp = np.array([still - torque(nudge, rest) for nudge in nudges]).T / _NUDGE
    kd = np.array([still - torque(rest, nudge) for nudge in nudges]).T / _NUDGE
    if not (np.isfinite(kp).all() and np.isfinite(kd).all()):
        return "The controller's torque is not finite there."

    # A torque that is held for T and comes d late needs kd (T + 2d) / M < 2, and kp (T/2 + d) < kd.
    lag, drives = period / 2 + delay, model.drives
    timing = f"a control period of {period:g} s" + (f" and a delay of {delay:g} s" if delay else "")
    inertia = mass_matrix(model, q).astype(float) + np.diag(drives.damping) * lag
    damping = np.linalg.eigvals(np.linalg.solve(inertia, kd)).real.max() * lag
    if damping > 1:
        return (
            f"Likely cause: kd is too high for the inertia, by {damping:.3g} times, at {timing}. "
            "Lower the gains, or shorten the period."
        )
    if (kp.diagonal() * lag > kd.diagonal() + drives.damping).any():
        return f"Likely cause: kp is too high for kd at {timing}. Lower kp, raise kd, or shorten the period."
    return f"Likely cause: ki is too high, the controller's model is far from the plant, or {too_fast}"
