"""Runs the compiled closed loop, in stretches short enough for Ctrl-C and a progress bar."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends import Compiled
from armwright.backends.arguments import (
    allocate,
    as_finite,
    as_numbers,
    as_positive,
    batch_axes,
    common_batch,
    in_row,
    require_finite,
)
from armwright.control import Controller
from armwright.errors import InputError
from armwright.robot.robot import Robot
from armwright.simulation.closed_loop import Progress, closed_loop, memory_size
from armwright.simulation.divergence import raise_divergence
from armwright.simulation.run import Run
from armwright.trace import Argument, Array
from armwright.trace.lanes import with_spare_lanes
from armwright.trajectory import Reference, Trajectory

MOST_VALUES = 500_000_000  # runs × steps × joints; q, qd and tau then take 12 GB
_VALUES_PER_STRETCH = 1 << 21  # of each signal, over all runs
_MOST_STEPS_PER_STRETCH = 1 << 13

_PARTS = ("q", "qd", "qdd")

Motion = Callable[[Array], Reference]


def simulate(
    plant: Robot,
    law: Controller | None,
    reference: Motion | ArrayLike,
    duration: float | None = None,
    dt: float = 1e-3,
    *,
    q0: ArrayLike | None = None,
    qd0: ArrayLike | None = None,
    progress: Callable[[float], None] | None = None,
) -> Run:
    """Let `law` drive `plant` along `reference`. Each torque is limited, and held for `dt` seconds.

    `reference` is a trajectory, a fixed position, or any function from an array of times to a `Reference`.
    The run starts on it, unless `q0` or `qd0` is given, and lasts as long as it, unless `duration` is. With
    no law the arm is passive. Gains, references and start states may carry batch axes, which broadcast.
    `progress` is told the share of the work that is done.
    """
    _check_pairing(plant, law)
    dof, dt = plant.dof, as_positive("dt", dt)
    motion = reference if callable(reference) else _standing_at(reference)
    samples = _count_steps(motion, duration, dt) + 1

    first = _sample(motion, np.zeros(1), dof)
    q = first[0][..., 0, :] if q0 is None else as_finite("q0", q0)
    qd = first[1][..., 0, :] if qd0 is None else as_finite("qd0", qd0)
    gains = {} if law is None else law.gains
    given = {f"reference.{name}": x[..., 0, :] for name, x in zip(_PARTS, first, strict=True)}
    given |= {"q0": q, "qd0": qd, **gains}
    batch = common_batch({name: batch_axes(name, array, (dof,)) for name, array in given.items()})
    runs = math.prod(batch)
    if max(runs, 1) * samples * dof > MOST_VALUES:
        raise InputError(
            f"{runs:,} run(s) of {samples - 1:,} steps and {dof} joints are more than the limit of "
            f"{MOST_VALUES:,} values. Use a larger dt, a shorter duration or a smaller batch."
        )

    stacked = np.stack(np.broadcast_arrays(*gains.values()), axis=-2) if gains else np.zeros((0, dof))
    vector = Progress.first_vector(q, qd, memory_size(_one_run(law, stacked, batch, None), dof), batch)
    loop = _compile(plant, law, dt, vector.shape[-1])
    t = np.arange(samples) * dt
    signals = [allocate((*batch, samples, dof)) for _ in range(3)]
    q_ref = allocate((*first[0].shape[:-2], samples, dof))
    stretch = max(1, min(_MOST_STEPS_PER_STRETCH, _VALUES_PER_STRETCH // max(runs * dof, 1)))
    for start in range(0, samples, stretch):
        rows = slice(start, stop := min(start + stretch, samples))
        ref = _sample(motion, t[rows], dof)
        q_ref[..., rows, :] = ref[0]
        vector = loop(*ref, stacked, vector, out=[x[..., rows, :] for x in signals])[-1]
        state = Progress.of(vector, dof)
        if (state.steps < stop).any():
            row, step = np.unravel_index(np.argmin(state.steps), batch), int(state.steps.min())
            speeds = np.maximum(np.abs(signals[1][row][step]), np.abs(state.plant.qd[row]))
            culprit = _one_run(law, stacked, batch, row)
            raise_divergence(plant.model, culprit, signals[0][row][step], speeds, t[step], dt, in_row(row))
        if progress:
            progress(stop / samples)

    return Run(
        plant.joint_names,
        t,
        q=signals[0],
        qd=signals[1],
        tau=signals[2],
        q_ref=q_ref if q_ref.shape == signals[0].shape else np.broadcast_to(q_ref, signals[0].shape),
        rms_error=np.sqrt(state.squared_error / samples),
        peak_error=state.peak_error,
        peak_torque=state.peak_torque,
        saturation=state.saturated / samples,
    )


def _check_pairing(plant: Robot, law: Controller | None) -> None:
    if not isinstance(plant, Robot):
        raise InputError(f"The plant must be a Robot, not {type(plant).__name__}.")
    if plant.dof == 0:
        raise InputError(f"{plant.name!r} has no free joints to simulate.")
    if law is None:
        return
    if not isinstance(law, Controller):
        raise InputError(f"The law must be a controller, such as armwright.PID(robot), not {law!r}.")
    ours, theirs = plant.joint_names, law.robot.joint_names
    if len(ours) != len(theirs) or any(a != b and b in ours for a, b in zip(ours, theirs, strict=True)):
        raise InputError(
            f"The plant's joints ({', '.join(ours)}) do not line up with the controller's "
            f"({', '.join(theirs)}). Give both the same joints in the same order."
        )


def _standing_at(position: ArrayLike) -> Motion:
    q = np.atleast_1d(as_finite("reference", position))[..., None, :]

    def motion(t: Array) -> Reference:
        rest = np.zeros((len(t), q.shape[-1]))
        return Reference(q + rest, rest, rest)

    return motion


def _count_steps(motion: Motion, duration: float | None, dt: float) -> int:
    if duration is None:
        if not isinstance(motion, Trajectory):
            raise InputError("Give a duration: only a trajectory has one of its own.")
        duration = np.max(motion.duration, initial=dt)
    steps = as_positive("duration", duration) / dt
    return max(1, math.ceil(min(steps, 1e18) - 1e-6))  # 3.2 / 5e-4 is 6400, whichever way it rounds


def _sample(motion: Motion, t: Array, dof: int) -> list[Array]:
    ref = motion(t)
    if not all(hasattr(ref, name) for name in _PARTS):
        raise InputError(f"The reference must give an armwright.Reference, not {type(ref).__name__}.")
    arrays = {f"reference.{name}": as_numbers(name, getattr(ref, name)) for name in _PARTS}
    for name, array in arrays.items():
        batch_axes(name, array, (dof,))
        batch_axes(name, array, (len(t), dof))
        if not isinstance(motion, Trajectory):
            require_finite(f"From t = {t[0]:g} s, {name}", array)
    return list(arrays.values())


def _one_run(law: Controller | None, gains: Array, batch: tuple[int, ...], row: Any) -> Controller | None:
    """The law with the gains of one row of the batch; with zeros for no row."""
    if law is None:
        return None
    shape = gains.shape[-2:]
    own = np.zeros(shape) if row is None else np.broadcast_to(gains, batch + shape)[row]
    return law.with_raw_gains(dict(zip(law.gains, own, strict=True)))


def _compile(plant: Robot, law: Controller | None, dt: float, progress_size: int) -> Compiled:
    names = () if law is None else tuple(law.gains)
    arguments = [Argument(name, (plant.dof,), table=True) for name in ("q_ref", "qd_ref", "qdd_ref")]
    arguments.append(Argument("gains", (len(names), plant.dof)))
    arguments.append(Argument("progress", (progress_size,)))
    context = plant.model, law and law.with_raw_gains(dict.fromkeys(names)), dt
    return Compiled(closed_loop, context, arguments, single=with_spare_lanes(closed_loop))
