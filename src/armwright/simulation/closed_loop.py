"""The controller and the plant over a stretch of steps: the function that a simulation compiles."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armwright.control import Controller, State
from armwright.model.model import Model
from armwright.simulation.integrator import Plant, advance
from armwright.trace import Array, Scalar, all_of, clip, less, less_equal, logical_not, maximum, scan, where
from armwright.trace.trees import flatten, scalars_of, shaped, unflatten
from armwright.trajectory import Reference

LARGEST_STEP = 1.0  # rad or m; a joint that moves further in one step has run away


@dataclass(frozen=True)
class Progress:
    """All that one stretch hands to the next."""

    plant: Plant
    memory: Array  # the controller's, as one vector
    squared_error: Array  # summed over the steps
    peak_error: Array
    peak_torque: Array
    saturated: Array  # how many steps were at the torque limit
    steps: Scalar  # taken without running away

    @staticmethod
    def start(q: Array, qd: Array, memory_size: int) -> "Progress":
        zeros = np.zeros(q.shape[-1])
        return Progress(Plant(q, qd, np.sign(qd)), np.zeros(memory_size), zeros, zeros, zeros, zeros, 0.0)


def memory_size(law: Controller | None, dof: int) -> int:
    at_rest = State(np.zeros(dof), np.zeros(dof))
    return 0 if law is None else _as_vector(law.initial_memory(at_rest)).size


def closed_loop(
    context: tuple[Model, Controller | None, float],
    q_ref: Any,
    qd_ref: Any,
    qdd_ref: Any,
    gains: Array,
    *flat: Any,
) -> tuple[tuple[Array, Array, Array], Progress, Array]:
    """Gives (q, qd, tau) for each row of the reference, the progress, and the last step's joint speeds.

    `flat` holds the leaves of the `Progress` so far. A run that runs away stops, in its last sound state.
    """
    model, law, dt = context
    before = Progress(Plant(*flat[:3]), *flat[3:])
    if law is not None:
        law = law.with_raw_gains(dict(zip(law.gains, gains, strict=True)))
    fresh = None if law is None else law.initial_memory(State(before.plant.q, before.plant.qd))
    memory = where(before.steps == 0.0, _as_vector(fresh), before.memory)

    def step(carry: tuple[Progress, Array], ref: tuple[Array, Array, Array]) -> Any:
        now, plant = carry[0], carry[0].plant
        command, memory = np.zeros(model.dof), None
        if law is not None:
            state = State(plant.q, plant.qd)
            command, memory = law.step(_like(fresh, now.memory), state, Reference(*ref), dt)
        tau = clip(command, -model.limits.effort, model.limits.effort)
        moved = advance(model, plant, tau, dt)

        error = abs(ref[0] - plant.q)
        after = Progress(
            moved,
            _as_vector(memory),
            now.squared_error + error * error,
            maximum(now.peak_error, error),
            maximum(now.peak_torque, abs(tau)),
            now.saturated + where(less(model.limits.effort, abs(command)), 1.0, 0.0),
            now.steps + 1.0,
        )
        speeds = abs(moved.qd)
        sound = all_of([*less_equal(speeds * dt, LARGEST_STEP), *less(abs(after.memory), np.inf)])
        kept = [where(sound, new, old) for new, old in zip(flatten(after)[0], flatten(now)[0], strict=True)]
        speeds = where(less(speeds, np.inf), speeds, abs(plant.qd))
        return (unflatten(flatten(now)[1], kept), speeds), (plant.q, plant.qd, tau), logical_not(sound)

    start = replace(before, memory=memory)
    (progress, speeds), series = scan(step, (start, np.zeros(model.dof)), (q_ref, qd_ref, qdd_ref))
    return series, progress, speeds


def _as_vector(tree: Any) -> Array:
    return np.array(scalars_of(flatten(tree)[0]))


def _like(tree: Any, vector: Array) -> Any:
    leaves, structure = flatten(tree)
    stream = iter(vector)
    return unflatten(structure, [shaped(stream, np.shape(leaf)) for leaf in leaves])
