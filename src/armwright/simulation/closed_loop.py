"""The controller and the plant over a stretch of steps: the function that a simulation compiles."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armwright.control import Controller, State
from armwright.model.model import Model
from armwright.simulation.integrator import Plant, advance
from armwright.trace import Array, Scalar, all_of, clip, less, less_equal, logical_not, maximum, scan, where
from armwright.trace.trees import as_vector, from_vector
from armwright.trajectory import Reference

LARGEST_STEP = 1.0  # rad or m; a joint that moves further in one step has run away
_PER_JOINT = 7  # how many of Progress's arrays have a value for each joint


@dataclass(frozen=True)
class Progress:
    """All that one stretch hands to the next. Between stretches it is one vector, with batch axes."""

    plant: Plant
    squared_error: Array  # summed over the steps
    peak_error: Array
    peak_torque: Array
    saturated: Array  # how many steps were at the torque limit
    steps: Scalar  # taken without running away
    memory: Array  # the controller's

    @staticmethod
    def first_vector(q: Array, qd: Array, memory_size: int, batch: tuple[int, ...]) -> Array:
        dof = q.shape[-1]
        vector = np.zeros((*batch, _PER_JOINT * dof + 1 + memory_size))
        plant = Progress.of(vector, dof).plant
        plant.q[...], plant.qd[...], plant.slip[...] = q, qd, np.sign(qd)
        return vector

    @staticmethod
    def of(vector: Array, dof: int) -> Progress:
        q, qd, slip, squared, error, torque, saturated = (
            vector[..., i * dof :][..., :dof] for i in range(_PER_JOINT)
        )
        rest = vector[..., _PER_JOINT * dof :]
        return Progress(
            Plant(q, qd, slip), squared, error, torque, saturated, rest[..., 0][()], rest[..., 1:]
        )


def memory_size(law: Controller | None, dof: int) -> int:
    return 0 if law is None else as_vector(law.initial_memory(State(np.zeros(dof), np.zeros(dof)))).size


def closed_loop(
    context: tuple[Model, Controller | None, float],
    q_ref: Any,
    qd_ref: Any,
    qdd_ref: Any,
    gains: Array,
    vector: Array,
) -> tuple[Array, Array, Array, Array]:
    """Gives q, qd and tau for each row of the reference, and the vector of the `Progress` after them.

    A run that runs away stops, and what is not finite in its progress becomes 0.
    """
    model, law, dt = context
    before = Progress.of(vector, model.dof)
    if law is not None:
        law = law.with_raw_gains(dict(zip(law.gains, gains, strict=True)))
    fresh = None if law is None else law.initial_memory(State(before.plant.q, before.plant.qd))

    def step(now: Progress, ref: tuple[Array, Array, Array]) -> Any:
        plant, command, memory = now.plant, np.zeros(model.dof), None
        if law is not None:
            state = State(plant.q, plant.qd)
            command, memory = law.step(from_vector(fresh, now.memory), state, Reference(*ref), dt)
        tau = clip(command, -model.limits.effort, model.limits.effort)
        moved = advance(model, plant, tau, dt)

        error, memory = abs(ref[0] - plant.q), as_vector(memory)
        sound = all_of([*less_equal(abs(moved.qd), LARGEST_STEP / dt), *less(abs(memory), np.inf)])
        after = Progress(
            moved,
            now.squared_error + error * error,
            maximum(now.peak_error, error),
            maximum(now.peak_torque, abs(tau)),
            now.saturated + where(less(model.limits.effort, abs(command)), 1.0, 0.0),
            now.steps + where(sound, 1.0, 0.0),
            memory,
        )
        return after, (plant.q, plant.qd, tau), logical_not(sound)

    start = replace(before, memory=where(before.steps == 0.0, as_vector(fresh), before.memory))
    progress, (q, qd, tau) = scan(step, start, (q_ref, qd_ref, qdd_ref))
    vector = as_vector(progress)
    return q, qd, tau, where(less(abs(vector), np.inf), vector, 0.0)
