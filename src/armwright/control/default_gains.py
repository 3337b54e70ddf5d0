"""Default gains, from a bandwidth, a control period, and the arm's own inertia, damping and friction."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from armwright.control.controller import Controller
from armwright.mechanics.dynamics import gravity_torque
from armwright.mechanics.mass_solver import require_masses, require_regular_mass
from armwright.model.model import sampled_poses
from armwright.robot.robot import Robot
from armwright.robot.sampling import mass_matrices
from armwright.values import Array, as_flag, as_positive, check_fields

BANDWIDTH = 15.0  # rad/s; computed torque then has kp = 225 and kd = 30
PERIOD = 1e-3  # s
MAX_OMEGA_DT = 0.2  # rad a period; a critically damped loop this fast still bears a period of delay


@dataclass(frozen=True, eq=False)
class Tuned(Controller):
    """A controller whose gains follow from `bandwidth` and `period` where they are left out."""

    _: KW_ONLY
    bandwidth: float = BANDWIDTH  # rad/s
    period: float = PERIOD  # s
    gravity: bool = True  # False for an arm that adds g(q) itself
    friction: bool = True  # whether to compensate it

    def __post_init__(self) -> None:
        check_fields(self, bandwidth=as_positive, period=as_positive, gravity=as_flag, friction=as_flag)
        super().__post_init__()
        require_masses(self.robot.model)

    def _to_send(self, tau: Array, q: Array) -> Array:
        """What to send for the motors to give `tau`."""
        return tau if self.gravity else tau - gravity_torque(self.robot.model, q)


def tuning_period(period: float, delay: float) -> float:
    """A torque that is held for T and comes d late lags as much as one that is held for T + 2d."""
    return period + 2 * delay


def stable_frequency(wanted: float, period: float) -> tuple[float, bool]:
    """As much of a frequency, in rad/s, as the period allows; and whether that is less than was wanted."""
    return min(wanted, MAX_OMEGA_DT / period), wanted > MAX_OMEGA_DT / period


def critically_damped(
    bandwidth: float, period: float, kp: Array | None, kd: Array | None
) -> tuple[Array, Array, bool]:
    """kp = ω² and kd = 2 ω where they are None, and whether the period lowered ω from `bandwidth`."""
    if kp is not None:
        return kp, 2 * kp**0.5 if kd is None else kd, False
    frequency, lowered = stable_frequency(bandwidth, period) if kd is None else (kd / 2, False)
    return np.square(frequency), np.multiply(2, frequency), lowered


def sampled_masses(robot: Robot) -> Array:
    """The mass matrix in each of the `sampled_poses`."""
    poses = sampled_poses(robot.model)
    masses = mass_matrices(robot, poses)
    weakest = np.argmin(np.linalg.eigvalsh(masses).min(axis=1, initial=np.inf))
    require_regular_mass(robot.model, poses[weakest], " in some poses" if masses[0].diagonal().all() else "")
    return masses


def least_inertias(inverse_masses: Array) -> Array:
    """The least inertia that each coordinate shows, with the others free, over some samples of M⁻¹."""
    return 1 / inverse_masses.diagonal(axis1=1, axis2=2).max(axis=0)


def modal_inertias(inverse_masses: Array) -> Array:
    """The largest multiple J of the `least_inertias` for which diag(J) <= M in every sample."""
    least = least_inertias(inverse_masses)
    root = np.sqrt(least)
    return least / np.linalg.eigvalsh(root[:, None] * inverse_masses * root).max()
