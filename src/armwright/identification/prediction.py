"""Torques from times and positions alone."""

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError
from armwright.identification.log import Log
from armwright.identification.segments import FEWEST_SAMPLES, split
from armwright.identification.threads import serial_blas
from armwright.identification.torque_model import TorqueModel, TorqueSettings, nominal_settings
from armwright.robot.robot import Robot, require_robot
from armwright.values import Array, as_finite, as_positive


def predict_torques(
    robot: Robot, t: ArrayLike, q: ArrayLike, cutoff: float = 20.0, delay: float = 0.0
) -> Array:
    """The torques that a robot needs along logged positions, with Dahl's friction if it has that.

    The positions are filtered at `cutoff` (Hz), and the torques delayed by `delay` (s).
    """
    require_robot("predict_torques", robot)
    own, model = nominal_settings(robot, as_positive("cutoff", cutoff)), TorqueModel(robot)
    settings = TorqueSettings(
        own.cutoff, own.presliding, own.stribeck_velocity, float(as_finite("delay", delay))
    )
    return predict(model, settings, model.nominal, t, q)


@serial_blas
def predict(model: TorqueModel, settings: TorqueSettings, values: Array, t: ArrayLike, q: ArrayLike) -> Array:
    positions = as_finite("q", q)
    log = Log(as_finite("t", t), positions, positions, source="q")
    tau = np.full(positions.shape, np.nan)
    for segment in split(log, model.robot.model.prismatic):
        even = model.torque(model.motion(segment, settings), settings, values)
        for j in range(model.dof):
            tau[segment.rows, j] = np.interp(log.t[segment.rows] - settings.delay, segment.t, even[:, j])
    if (missed := np.isnan(tau[:, 0])).any():
        raise InputError(
            f"The samples from t = {log.t[missed.argmax()]:g} s lie between gaps, and are fewer than the "
            f"{FEWEST_SAMPLES} that an acceleration needs. Leave them out."
        )
    return tau
