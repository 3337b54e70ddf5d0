"""The numbers in which the plants of a batch differ: their parameters and their servos."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError
from armwright.model.drive import SIGNED_TERMS, SPRING_FORCES
from armwright.model.parameters import (
    drive_units,
    parameter_count,
    parameter_names,
    parameters_of,
    split_parameters,
)
from armwright.robot.robot import Robot
from armwright.simulation.plant import Plant
from armwright.simulation.sampled_plant import SampledPlant
from armwright.simulation.servo import Servo, ServoLaw
from armwright.simulation.step_size import count_substeps, substeps_of_runs
from armwright.values import Array, as_finite, batch_axes, common_batch, in_row


def varying(sampled: SampledPlant, parameters: ArrayLike | None, *, servo: bool) -> SampledPlant:
    """With parameters like these, and the servo's numbers, as inputs. Terms that are all 0 need no code."""
    if parameters is None:
        return replace(sampled, varied_servo=True) if servo else sampled
    if sampled.external:
        raise InputError("parameters cannot be given to MuJoCo. Use robot.with_parameters first.")
    values = _as_parameters(sampled.plant, parameters)
    rows = values.reshape(-1, values.shape[-1])
    links, drives = split_parameters(sampled.plant.model, np.count_nonzero(rows, axis=0) > 0)
    return replace(sampled, varied=(True,) * links.size + tuple(drives.ravel().tolist()), varied_servo=servo)


def own_numbers(
    robot: Robot, sampled: SampledPlant, parameters: ArrayLike | None, servo: Servo | None
) -> Array:
    """What `sampled.for_run` takes, for each run."""
    if not sampled.own_size:
        return np.zeros(0)
    plant, substeps, parts = sampled.plant, sampled.substeps, {}
    if parameters is not None:
        values = parts["parameters"] = _as_parameters(plant, parameters)
        _check_drives(sampled, values)
    if servo is not None and sampled.varied_servo:
        parts["the servo"] = servo.terms(sampled.dof)
        plant = replace(plant, servo=_checked_servo(sampled, servo))
        substeps = substeps and count_substeps(robot, plant, sampled.dt)
    common_batch({name: x.shape[:-1] for name, x in parts.items()})
    if substeps is not None:
        counts = substeps if parameters is None else substeps_of_runs(robot, plant, substeps, values)
        parts["substeps"] = np.asarray(counts)[..., None]
    return joined(list(parts.values()))


def joined(parts: list[Array]) -> Array:
    """End to end, with their batch axes broadcast."""
    batch = np.broadcast_shapes(*(x.shape[:-1] for x in parts))
    spread = (x if x.shape[:-1] == batch else x + np.zeros((*batch, 1)) for x in parts)
    return np.concatenate([np.zeros((*batch, 0)), *spread], axis=-1)


def _as_parameters(plant: Plant, parameters: ArrayLike) -> Array:
    values = as_finite("parameters", parameters)
    batch_axes("parameters", values, (parameter_count(plant.model),))
    return values


def _check_drives(sampled: SampledPlant, parameters: Array) -> None:
    """Drive terms must be those that a robot could have. Links need only add up to a regular mass matrix."""
    model = sampled.plant.model
    terms = np.repeat(list(drive_units(model)), model.dof)
    values, elastic = parameters[..., -len(terms) :], np.resize(sampled.plant.elastic, len(terms))
    own = parameters_of(model)[-len(terms) :]
    is_needed = np.isin(terms, ("rotor_inertia", "stiffness")) & (own != 0)
    lacking = np.isin(terms, (*SPRING_FORCES, "stiffness", "spring_damping")) & (own == 0)
    absent = ~np.array(sampled.varied[-len(terms) :])
    faults = {
        "must not be negative, which would create energy": (values < 0) & ~np.isin(terms, SIGNED_TERMS),
        "must be below 1, or the gears lock": (values >= 1) & (terms == "load_friction"),
        "must be above 0, as the drive is elastic": (values == 0) & elastic & is_needed,
        "must stay 0, as the joint has no such spring. Give it one with with_drives": (values != 0) & lacking,
        "was 0 when the Simulator was made. Make it with such parameters": (values != 0) & absent,
    }
    for fault, broken in faults.items():
        if broken.any():
            *row, column = place = tuple(np.argwhere(broken)[0])
            name = parameter_names(model)[column - len(terms)]
            raise InputError(f"In parameters, {name} is {values[place]:g}{in_row(tuple(row))}. It {fault}.")


def _checked_servo(sampled: SampledPlant, servo: Servo) -> ServoLaw:
    """The code must have each of its terms, and the queue must have room for its delay."""
    law, known = ServoLaw.of(servo, sampled.dof), sampled.plant.servo
    beyond = [x for x in ServoLaw.FIELDS if getattr(law, x) is not None and getattr(known, x) is None]
    room = ((sampled.queue_length - sampled.queued - 1) * sampled.period_steps - sampled.lag) * sampled.dt
    if beyond or (law.delay is not None and law.delay.max() > room * (1 + 1e-9)):
        what = beyond[0] if beyond else f"a delay above {room:g} s"
        raise InputError(f"This servo has {what}, unlike the setup's. Make the Simulator with such a servo.")
    return law
