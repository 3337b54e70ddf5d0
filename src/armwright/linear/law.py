"""A control law, linearised where the arm rests on its reference."""

from __future__ import annotations

import numpy as np

from armwright.backends import Compiled
from armwright.control.controller import Controller, State
from armwright.control.guard.goal_guard import GoalGuard
from armwright.control.guard.guard import Guard
from armwright.control.mpc import MPC
from armwright.errors import InputError
from armwright.linear.plant import sliding
from armwright.linear.system import NUDGE, StateSpace, differences
from armwright.trace import Argument, Scalar
from armwright.trace.trees import as_vector, from_vector
from armwright.trajectory import Reference
from armwright.values import Array

MOST_MEMORY = 400  # values
_WARM_UP = 6  # steps, in which filters and observers get their first sample
_JUMP = 0.05  # of the largest change that a nudge makes in a value


class NotLinearError(InputError):
    """The loop has no linear model, so only a simulation can judge it."""


def linear_law(law: Controller, q: Array, wrench: Array, period: float) -> StateSpace:
    """From the measured q, qd and any wrench, and then the reference's q, qd and qdd, to its command.

    Its states are all of its memory. A guard is taken not to trip, and dry friction to be sliding.
    """
    law = law.law if isinstance(law, Guard | GoalGuard) else law
    law = law.unconstrained() if type(law) is MPC else law
    if not law.traced:
        raise NotLinearError(
            "A law that runs as plain Python may keep hidden state, and cannot be linearised."
        )
    law, dof, rest = law.with_robots(sliding), len(q), np.zeros(len(q))
    memory = as_vector(law.initial_memory(law.state_at(q, rest, wrench)))
    if len(memory) > MOST_MEMORY:
        raise NotLinearError(
            f"{type(law).__name__} remembers {len(memory)} values, and at most {MOST_MEMORY} are linearised."
        )
    inputs = np.concatenate([q, rest, wrench, q, rest, rest])
    size = len(inputs)
    step = Compiled(_step, law, [Argument("x", (size + len(memory),)), Argument("dt", ())], optimise=False)
    step.compile(batch=True)
    try:
        memories = [memory]
        for _ in range(_WARM_UP if len(memory) else 1):
            memories.append(step(np.append(inputs, memories[-1])[None], period)[0, dof:])
        # A memory that goes on changing may be a counter, which lets a part of the law act only now and then.
        steady = np.allclose(memories[-2], memories[-1], rtol=1e-9, atol=1e-9)
        points = [np.append(inputs, x) for x in (memories[-1:] if steady else memories)]
        *earlier, (slopes, jumps) = (differences(lambda rows: step(rows, period), x) for x in points)
    except InputError:
        raise NotLinearError(f"{type(law).__name__} gives values that are not finite in this pose.") from None
    if any(
        (np.abs(x - slopes) > _JUMP * np.abs(slopes).max(axis=1, keepdims=True) + NUDGE).any()
        for x, _ in earlier
    ):
        raise NotLinearError(f"The gains of {type(law).__name__} change from step to step, even at rest.")
    if np.abs(jumps[:dof, :dof]).max() > NUDGE * (_JUMP * np.abs(slopes[:dof, :dof]).max() + 1e-3):
        raise NotLinearError(f"The torque of {type(law).__name__} jumps with the position: it has no slope.")
    return StateSpace(
        slopes[dof:, size:], slopes[dof:, :size], slopes[:dof, size:], slopes[:dof, :size], period
    )


def _step(law: Controller, x: Array, dt: Scalar) -> Array:
    dof = law.robot.dof
    q, qd, wrench, *reference, memory = np.split(
        x, np.cumsum([dof, dof, 6 * bool(law.sensed_frame), *[dof] * 3])
    )
    state: State = law.state_at(q, qd, wrench)
    memory = from_vector(law.initial_memory(state), memory)
    return np.asarray(as_vector(law.command(memory, state, Reference(*reference), dt)))


def with_differenced_velocity(law: StateSpace, joints: Array) -> StateSpace:
    """In these joints the law is given (q - the last q) / dt, and the last q becomes a state."""
    (A, B, C, D), which = law, np.flatnonzero(joints)
    take = np.eye(B.shape[1])[which]  # their positions, from the inputs
    give = np.eye(B.shape[1])[:, len(joints) + which]  # their velocities, into the inputs
    now, last = np.eye(B.shape[1]) - give @ give.T + give @ take / law.dt, -give / law.dt
    A = np.vstack([np.hstack([A, B @ last]), np.zeros((len(which), len(A) + len(which)))])
    return StateSpace(A, np.vstack([B @ now, take]), np.hstack([C, D @ last]), D @ now, law.dt)


def without_idle_states(law: StateSpace) -> StateSpace:
    """Without the states that no input reaches, or that reach no output."""
    (A, B, C, D), links = law, law.A != 0
    reached, seen = B.any(axis=1), C.any(axis=0)
    for _ in range(len(A)):
        before = reached.sum() + seen.sum()
        reached, seen = reached | links @ reached, seen | seen @ links
        if reached.sum() + seen.sum() == before:
            break
    kept = reached & seen
    return StateSpace(A[np.ix_(kept, kept)], B[kept], C[:, kept], D, law.dt)
