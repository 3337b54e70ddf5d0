"""Runs the closed loop, in stretches short enough for Ctrl-C and a progress bar."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends import Compiled
from armwright.backends.cuda import Gpu, as_gpu
from armwright.control import Controller
from armwright.errors import InputError, unknown_name
from armwright.model.parameters import drive_units, parameter_count, parameter_names, split_parameters
from armwright.robot.robot import Robot
from armwright.simulation.stepping import Row, stretch
from armwright.simulation.divergence import raise_divergence
from armwright.simulation.mujoco_plant import MujocoPlant
from armwright.simulation.plain_loop import PlainLaw, PlainLoop, Policy, relayed
from armwright.simulation.plant import Plant
from armwright.simulation.recording import Recording
from armwright.simulation.rig import Rig
from armwright.simulation.run import Run
from armwright.simulation.rows import Motion, Schedule
from armwright.simulation.setup import IDEAL, Setup
from armwright.simulation.step_size import substeps_of_runs
from armwright.trace import Argument
from armwright.trace.lanes import with_spare_lanes
from armwright.values import Array, as_finite, as_positive, batch_axes, common_batch, in_row

_VALUES_PER_STRETCH = 1 << 21  # of each signal, over all runs
_MOST_STEPS_PER_STRETCH = 1 << 13
_GPU_STRETCH = 32  # times as many values, as the state goes to the device and back each time
_MOST_FLOAT32_STEPS = 1 << 24  # that a float32 can count
_ON_DIVERGENCE = ("raise", "mark")


def simulate(
    plant: Robot | MujocoPlant,
    law: Controller | Policy | None,
    reference: Motion | ArrayLike,
    duration: float | None = None,
    dt: float = 1e-3,
    *,
    q0: ArrayLike | None = None,
    qd0: ArrayLike | None = None,
    setup: Setup = IDEAL,
    parameters: ArrayLike | None = None,
    record: bool = True,
    on_divergence: Literal["raise", "mark"] = "raise",
    progress: Callable[[float], None] | None = None,
    device: Gpu | str | None = None,
) -> Run:
    """Let `law` drive `plant` along `reference`, in steps of `dt` seconds.

    `law` is a controller, any function `law(t, state, ref) -> tau`, or None for no torque. `reference` is a
    trajectory, a fixed position, or any function from an array of times to a `Reference`. The run starts on
    it, unless `q0` or `qd0` is given, and lasts as long as it, unless `duration` is. `parameters` stands in
    for the plant's own. Gains, references, start states, parameters and the setup's seed may carry batch
    axes, which broadcast. With `record=False` only summaries are kept. `progress` is told the share done.
    With `device="cuda"` or a `Gpu`, each run is one thread of that GPU.
    """
    robot, law = _checked(plant, law, setup, on_divergence)
    dof, dt, gpu = robot.dof, as_positive("dt", dt), as_gpu(device)
    rig = relayed(Rig.of(robot, law, setup, dt, record, external=isinstance(plant, MujocoPlant)))
    schedule = Schedule(reference, setup, dof)
    samples = schedule.count_steps(duration, dt) + 1

    q = schedule.first[0][..., 0, :] if q0 is None else as_finite("q0", q0)
    qd = schedule.first[1][..., 0, :] if qd0 is None else as_finite("qd0", qd0)
    gains = law.gains if law else {}
    batches = schedule.batches | {"q0": batch_axes("q0", q, (dof,)), "qd0": batch_axes("qd0", qd, (dof,))}
    batches |= {name: gain.shape[:-1] for name, gain in gains.items()}
    varied, substeps = np.zeros(0), rig.substeps or 1.0
    if parameters is not None:
        varied = as_finite("parameters", parameters)
        batches["parameters"] = batch_axes("parameters", varied, (parameter_count(robot.model),))
        rig = _varying(rig, varied)
        if rig.substeps is not None:
            own = substeps_of_runs(robot, rig.plant, rig.substeps, varied)
            varied, substeps = np.concatenate([varied, own[..., None]], axis=-1), own.max(initial=1.0)
    batch = common_batch(batches)

    recording = Recording(rig, batch, samples)
    arguments = _arguments(rig, recording.vector.shape[-1])
    loop: Any
    if isinstance(plant, MujocoPlant) or (law and not law.traced):
        if batch:
            raise InputError("A plain Python controller, or MuJoCo, takes one run at a time, not a batch.")
        if gpu:
            raise InputError("A plain Python controller, or MuJoCo, cannot run on a GPU.")
        move = plant.start(q, qd, dt, setup.stops) if isinstance(plant, MujocoPlant) else None
        loop = PlainLoop(rig, law, arguments, recording, move)
    else:
        if gpu and gpu.dtype == "float32" and samples > _MOST_FLOAT32_STEPS:
            raise InputError(f"In float32 a run has at most {_MOST_FLOAT32_STEPS:,} steps, not {samples:,}.")
        loop = Compiled(stretch, rig, arguments, single=with_spare_lanes(stretch), device=gpu)

    given = q, qd, _joined(list(gains.values())), varied
    work = max(1, math.prod(batch) * dof)
    if gpu:  # only what differs between runs at every step fills a stretch
        per_step = record or rig.noisy or any(x.ndim > 2 for x in schedule.first)
        work = max(1, work // _GPU_STRETCH) if per_step else dof
    length = max(1, min(int(_MOST_STEPS_PER_STRETCH / substeps), _VALUES_PER_STRETCH // work))
    moving = True
    for start in range(0, samples, length):
        stop = min(start + length, samples)
        rows, steps = schedule.rows(np.arange(start, stop) * dt), slice(start, stop)
        if moving:
            recording.take(loop, given, rows, steps)
        else:
            recording.keep_reference(rows, steps)
        diverged = recording.vector[..., 1] > 0
        if on_divergence == "raise" and diverged.any():
            _explain(rig, law, recording, given)
        if progress:
            progress(stop / samples)
        moving = not diverged.all()
        if not (moving or rig.record):
            break
    run = recording.run(robot)
    return (
        replace(run, memory=loop.memory, signals=loop.signals(len(run.t))) if law and not law.traced else run
    )


def _checked(plant: Any, law: Any, setup: Any, on_divergence: str) -> tuple[Robot, Controller | None]:
    robot = plant.robot.rigid() if isinstance(plant, MujocoPlant) else plant
    if not isinstance(robot, Robot):
        raise InputError(f"The plant must be a Robot or a MujocoPlant, not {type(plant).__name__}.")
    if not isinstance(setup, Setup):
        raise InputError(f"setup must be an armwright.Setup, not {type(setup).__name__}.")
    if on_divergence not in _ON_DIVERGENCE:
        raise unknown_name("on_divergence", on_divergence, _ON_DIVERGENCE)
    if law is None or isinstance(law, Controller):
        return robot, law
    if isinstance(law, type) or not callable(law):
        raise InputError(
            f"The law must be a controller, such as armwright.PID(robot), or a function of (t, state, ref), "
            f"not {law!r}."
        )
    return robot, PlainLaw(robot, policy=law)


def _varying(rig: Rig, parameters: Array) -> Rig:
    """Drive terms that are 0 in every run need no code."""
    if rig.external:
        raise InputError("parameters cannot be given to MuJoCo. Use robot.with_parameters first.")
    _check_drives(rig.plant, parameters)
    rows = parameters.reshape(-1, parameters.shape[-1])
    links, drives = split_parameters(rig.plant.model, np.count_nonzero(rows, axis=0) > 0)
    return replace(rig, varied=(True,) * links.size + tuple(drives.ravel().tolist()))


def _check_drives(plant: Plant, parameters: Array) -> None:
    """Drive terms must be those that a robot could have. Links need only add up to a regular mass matrix."""
    model = plant.model
    terms = np.repeat(list(drive_units(model)), model.dof)
    values, elastic = parameters[..., -len(terms) :], np.resize(plant.elastic, len(terms))
    faults = {
        "must not be negative, which would create energy": (values < 0) & (terms != "offset"),
        "must be below 1, or the gears lock": (values >= 1) & (terms == "load_friction"),
        "must be above 0, as the drive is elastic": (values == 0) & (terms == "rotor_inertia") & elastic,
    }
    for fault, broken in faults.items():
        if broken.any():
            *row, column = place = tuple(np.argwhere(broken)[0])
            name = parameter_names(model)[column - len(terms)]
            raise InputError(f"In parameters, {name} is {values[place]:g}{in_row(tuple(row))}. It {fault}.")


def _joined(gains: list[Array]) -> Array:
    batch = np.broadcast_shapes(*(gain.shape[:-1] for gain in gains))
    spread = (gain if gain.shape[:-1] == batch else gain + np.zeros((*batch, 1)) for gain in gains)
    return np.concatenate([np.zeros((*batch, 0)), *spread], axis=-1)


def _arguments(rig: Rig, vector_size: int) -> list[Argument]:
    dof = rig.plant.model.dof
    sizes = {
        "q0": dof,
        "qd0": dof,
        "gains": sum(rig.gain_sizes),
        "parameters": rig.parameter_size,
        "state": vector_size,
    }
    rows = [(dof,)] * 3 + [(2 * rig.noisy, dof), (len(rig.frames), 6)]
    return [
        *(Argument(name, (size,)) for name, size in sizes.items()),
        *(Argument(name, shape, table=True) for name, shape in zip(Row._fields, rows, strict=True)),
    ]


def _explain(rig: Rig, law: Controller | None, recording: Recording, given: tuple[Array, ...]) -> None:
    """Raise the error of the run that diverged first."""
    vector, batch = recording.vector, recording.vector.shape[:-1]
    row = np.unravel_index(np.argmin(np.where(vector[..., 1] > 0, vector[..., 0], np.inf)), batch)
    q0, _, gains, parameters = (np.broadcast_to(x, (*batch, x.shape[-1]))[row] for x in given)
    own = rig.for_run(q0, gains, parameters).law if law and law.traced else None
    raise_divergence(rig, rig.model_with(parameters), own, q0, recording.loop(row), in_row(row))
