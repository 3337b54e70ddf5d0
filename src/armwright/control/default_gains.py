"""Default gains, from a bandwidth, a control period, and the arm's own inertia, damping and friction."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from armwright.control.controller import Controller
from armwright.mechanics.dynamics import gravity_torque
from armwright.mechanics.mass_solver import require_regular_mass
from armwright.model.model import sampled_poses
from armwright.robot.robot import Robot
from armwright.values import Array, as_flag, as_positive, check_fields

BANDWIDTH = 15.0  # rad/s; computed torque then has kp = 225 and kd = 30
PERIOD = 1e-3  # s
MAX_OMEGA_DT = 0.2  # rad a period; a critically damped loop this fast still bears a period of delay
_GAIN_MARGIN = 2.5  # how many times longer the control period can be before the loop is unstable
_DEAD_BAND = 5e-3, 1e-3  # rad, m: the error at which kp alone overcomes dry friction
_LOWERED_BELOW = 0.9  # a gain counts as lowered below this share of what the bandwidth asks for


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

    def _to_send(self, tau: Array, q: Array) -> Array:
        """What to send for the motors to give `tau`."""
        return tau if self.gravity else tau - gravity_torque(self.robot.model, q)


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


def pid_gains(
    robot: Robot,
    bandwidth: float,
    period: float,
    kp: Array | None = None,
    ki: Array | None = None,
    kd: Array | None = None,
    lag: Array | float = 0.0,
) -> tuple[dict[str, Array], Array]:
    """The gains, and for each joint whether `period`, or a filter's `lag` on the velocity, lowered them.

    Each joint is taken as I e'' + (kd + D) e' + kp e = 0, with its mean inertia I and its damping D.
    """
    lowered = np.zeros(robot.dof, dtype=bool)
    if kp is not None and ki is not None and kd is not None:  # which an arm with a singular M can be given
        return {"kp": kp, "ki": ki, "kd": kd}, lowered
    masses = sampled_masses(robot)
    inertia, damping = masses.diagonal(axis1=1, axis2=2).mean(axis=0), robot.model.drives.damping

    # kd = 2 I w and kp = I w² + D w put the poles at -w and -w - D/I. Dry friction asks for more stiffness,
    # and so does a light joint that heavy ones shake: it counts its whole row of M in place of I.
    coupled = np.linalg.norm(masses, axis=2).mean(axis=0)
    dead_band = robot.model.by_kind(*_DEAD_BAND)
    stiffness = coupled * bandwidth**2 + damping * bandwidth + robot.model.drives.friction / dead_band
    if kd is None:
        critical = 2 * np.sqrt((stiffness if kp is None else kp) * inertia) - damping
        wanted = np.maximum(critical, 2 * inertia * bandwidth if kp is None else 0.0)
        kd = _stable_when_sampled(wanted, masses + np.diag(damping * period / 2), period * _GAIN_MARGIN)
        lowered = kd < _LOWERED_BELOW * np.minimum(wanted, 2 * inertia * bandwidth)
    total = kd + damping
    if kp is None:  # a damping ratio of at least 0.5, which the hold's delay of half a period leaves intact
        kp = np.minimum(stiffness, np.minimum(total**2 / inertia, 0.2 * total / (period + lag)))
        lowered = lowered | (kp < _LOWERED_BELOW * inertia * bandwidth**2)
    if ki is None:  # its pole is at a tenth of the joint's own frequency, or lower if that is underdamped
        ki = 0.2 * kp * np.minimum(kp / np.where(total > 0, total, np.inf), total / (4 * inertia))
    return {"kp": kp, "ki": ki, "kd": kd}, lowered


def sampled_masses(robot: Robot) -> Array:
    """The mass matrix in each of the `sampled_poses`."""
    poses = sampled_poses(robot.model)
    masses = robot.mass_matrix(poses)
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


def _stable_when_sampled(kd: Array, masses: Array, period: float) -> Array:
    """Lower kd until each eigenvalue of period · M⁻¹ diag(kd) is at most 2, as a held torque needs.

    Only the joints that take part in a mode that is too fast give way.
    """
    inverses = np.linalg.inv(masses) * period / 2
    kd = np.minimum(kd, least_inertias(inverses))
    while kd.size:
        root = np.sqrt(kd)[..., None, :, None]
        rates, modes = np.linalg.eigh(root * inverses * root.swapaxes(-1, -2))
        if rates.max() <= 1.0:
            break
        excess = np.where(rates > 1.0, 1.05 * rates, 1.0)[..., None, :]
        kd = kd / (excess ** (modes**2)).max(axis=(-3, -1))
    return kd
