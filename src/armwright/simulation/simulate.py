"""Runs the closed loop, in chunks short enough for Ctrl-C and a progress bar."""

from __future__ import annotations

import functools
import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends import Compiled
from armwright.backends.cuda.gpu import Gpu, as_gpu
from armwright.control.controller import Controller
from armwright.errors import InputError, unknown_name
from armwright.robot.robot import Robot
from armwright.simulation.closed_loop import ClosedLoop, RunInputs
from armwright.simulation.divergence import raise_divergence
from armwright.simulation.integrator import LONGEST_SUBSTEP
from armwright.simulation.mujoco_plant import MujocoPlant
from armwright.simulation.plain_loop import PlainLaw, PlainLoop, Policy
from armwright.simulation.recording import Recording
from armwright.simulation.rows import ReferenceFunction, RowSource
from armwright.simulation.run import Run
from armwright.simulation.setup import IDEAL, Setup, require_setup
from armwright.simulation.stepping import STEPS, Row, run_chunk
from armwright.simulation.variation import joined, own_numbers, varying
from armwright.trace import Argument
from armwright.trace.lanes import with_spare_lanes
from armwright.trajectory.payloads import part_wrench
from armwright.trajectory.trajectory import Trajectory
from armwright.values import (
    Array,
    Progress,
    as_finite,
    as_flag,
    as_positive,
    batch_axes,
    common_batch,
    in_row,
)

_VALUES_PER_CHUNK = 1 << 21  # of each signal, over all runs
_MOST_STEPS_PER_CHUNK = 1 << 13
_GPU_CHUNK = 32  # times as many values, as the state goes to the device and back each time
_MOST_FLOAT32_STEPS = 1 << 24  # that a float32 can count
_ON_DIVERGENCE = ("raise", "mark")


def simulate(
    plant: Robot | MujocoPlant,
    law: Controller | Policy | None,
    reference: ReferenceFunction | ArrayLike,
    duration: float | None = None,
    dt: float = 1e-3,
    *,
    q0: ArrayLike | None = None,
    qd0: ArrayLike | None = None,
    setup: Setup = IDEAL,
    parameters: ArrayLike | None = None,
    record: bool = True,
    on_divergence: Literal["raise", "mark"] = "raise",
    progress: Progress | None = None,
    device: Gpu | str | None = None,
    optimise: bool = True,
) -> Run:
    """Let `law` drive `plant` along `reference`, in steps of `dt` seconds.

    `law` is a controller, any function `law(t, state, ref) -> tau`, or None for no torque. `reference` is a
    trajectory, a fixed position, or any function from an array of times to a `Reference`. The run starts on
    it, unless `q0` or `qd0` is given, and lasts as long as it, unless `duration` is. `parameters` stands in
    for the plant's own. Gains, references, starts, parameters and the setup's seed and servo may have batch
    axes, which broadcast. With `record=False` only summaries are kept. `progress` is told the share done.
    With `device="cuda"` or a `Gpu`, each run is one thread of that GPU. With `optimise=False` the loop
    compiles several times sooner, and runs about four times as slowly.
    """
    robot, law = _checked(plant, law, setup, on_divergence)
    setup = _carrying(setup, robot, reference)
    dof, dt, gpu = robot.dof, as_positive("dt", dt), as_gpu(device)
    loop = ClosedLoop.of(robot, law, setup, dt, record=record, external=isinstance(plant, MujocoPlant))
    source = RowSource(reference, setup, robot.model.continuous, law)
    samples = source.count_steps(duration, dt) + 1

    q = source.first.q[..., 0, :] if q0 is None else as_finite("q0", q0)
    qd = source.first.qd[..., 0, :] if qd0 is None else as_finite("qd0", qd0)
    gains, by_gain = (law.gains, law.gain_batches) if law else ({}, {})
    flat = [x.reshape(*by_gain[name], math.prod(x.shape[len(by_gain[name]) :])) for name, x in gains.items()]
    batches = source.batches | {"q0": batch_axes("q0", q, (dof,)), "qd0": batch_axes("qd0", qd, (dof,))}
    batches |= by_gain
    servos = setup.servo.batch_shape if setup.servo else ()
    sampled = varying(loop.sampled, parameters, servo=bool(servos))
    loop, own = replace(loop, sampled=sampled), own_numbers(robot, sampled, parameters, setup.servo)
    generator = sampled.generators(np.asarray(setup.seed))
    batches |= {
        "the servo" if parameters is None else "parameters": own.shape[:-1],
        "seed": generator.shape[:-1],
    }
    batch = common_batch(batches)

    recording = Recording(loop, batch, samples)
    inputs = RunInputs(q, qd, joined(flat if loop.law else []), own, generator)
    sizes = tuple(x.shape[-1] for x in (*inputs, recording.vector))
    arguments = _arguments(sizes, len(sampled.frames), len(source.preview), source.first.wrench.shape[-1])
    chunk: Any
    if isinstance(plant, MujocoPlant) or (law and not law.traced):
        if batch:
            raise InputError("A plain Python controller, or MuJoCo, takes one run at a time, not a batch.")
        if gpu:
            raise InputError("A plain Python controller, or MuJoCo, cannot run on a GPU.")
        move = feel = None
        if isinstance(plant, MujocoPlant):
            move = plant.start(q, qd, dt, stops=setup.stops)
            feel = move.sensor(sampled.sensed_frame) if sampled.sensed_frame else None
        chunk = PlainLoop(loop, law, arguments, recording, move, feel)
    else:
        if gpu and gpu.dtype == "float32" and samples > _MOST_FLOAT32_STEPS:
            raise InputError(f"In float32 a run has at most {_MOST_FLOAT32_STEPS:,} steps, not {samples:,}.")
        single, optimise = with_spare_lanes(run_chunk), as_flag("optimise", optimise)
        chunk = Compiled(run_chunk, loop, arguments, single=single, device=gpu, optimise=optimise)

    work = max(1, math.prod(batch) * dof)
    if gpu:  # only what differs between runs at every step fills a chunk
        per_step = record or any(source.batches.values())
        work = max(1, work // _GPU_CHUNK) if per_step else dof
    work = max(work, len(source.preview) * dof * max(map(math.prod, source.batches.values())))
    springs = sampled.substeps and (own[..., -1].max() if own.size else sampled.substeps)
    finest = max(springs or 1.0, dt / LONGEST_SUBSTEP)
    length = max(1, min(int(_MOST_STEPS_PER_CHUNK / finest), _VALUES_PER_CHUNK // work))
    moving = True
    for start in range(0, samples, length):
        stop = min(start + length, samples)
        rows, steps = source.rows(np.arange(start, stop) * dt), slice(start, stop)
        if moving:
            recording.take(chunk, inputs, rows, steps)
        else:
            recording.record_reference(rows, steps)
        diverged = recording.diverged
        if on_divergence == "raise" and diverged.any():
            _explain(loop, recording, inputs)
        if progress:
            progress(stop / samples)
        moving = not diverged.all()
        if not (moving or loop.record):
            break
    run = recording.run(robot)
    if law and not law.traced:
        return replace(run, memory=chunk.memory, signals=chunk.signals(len(run.t)))
    return run


def _carrying(setup: Setup, robot: Robot, move: object) -> Setup:
    """A part that the motion carries loads the tip as it would on the reference, unknown to the law."""
    if not isinstance(move, Trajectory) or move.payloads is None or move.dof != robot.dof:
        return setup

    def on_tip(t: Array) -> Array:
        others = dict(zip(setup.wrenches, setup.wrenches_at(t).swapaxes(0, 1), strict=True))
        return part_wrench(robot, move, t) + others.get(None, 0.0)

    return replace(setup, wrenches={**setup.wrenches, None: on_tip})


def _checked(plant: Any, law: Any, setup: Any, on_divergence: str) -> tuple[Robot, Controller | None]:
    robot = plant.robot.rigid() if isinstance(plant, MujocoPlant) else plant
    if not isinstance(robot, Robot):
        raise InputError(f"The plant must be a Robot or a MujocoPlant, not {type(plant).__name__}.")
    require_setup(setup)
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


@functools.lru_cache(maxsize=256)
def _arguments(sizes: tuple[int, ...], frames: int, ahead: int, wrench: int) -> tuple[Argument, ...]:
    """`sizes` are those of the run's inputs and of the state."""
    names, rows = (
        (*RunInputs._fields, "state"),
        [sizes[:1]] * 3 + [(frames, 6), (ahead, 3, sizes[0]), (wrench,)],
    )
    return (
        *(Argument(name, (size,)) for name, size in zip(names, sizes, strict=True)),
        *(Argument(name, shape, table=True) for name, shape in zip(Row._fields, rows, strict=True)),
    )


def _explain(loop: ClosedLoop, recording: Recording, inputs: RunInputs) -> None:
    """Raise the error of the run that diverged first."""
    steps = np.where(recording.diverged, recording.vector[..., STEPS], np.inf)
    row = np.unravel_index(np.argmin(steps), steps.shape)
    its = RunInputs(*(np.broadcast_to(x, (*steps.shape, x.shape[-1]))[row] for x in inputs))
    model, law = loop.sampled.model_with(its.own), loop.for_run(its).law
    raise_divergence(loop, model, law, its.q0, recording.state(row), in_row(row))
