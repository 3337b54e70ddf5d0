"""Joint friction in steady sliding."""

from armwright.model.model import Drives
from armwright.trace import Array, clip, sign

_CREEP = 1e-6  # rad/s or m/s


def friction_torque(drives: Drives, qd: Array) -> Array:
    """Viscous and Coulomb friction; the latter is 0 at rest."""
    return drives.damping * qd + drives.friction * sign(qd)


def friction_compensation(drives: Drives, qd: Array) -> Array:
    """The same, but fading out below a creeping speed, so that it does not chatter on rounding errors."""
    return drives.damping * qd + drives.friction * clip(qd / _CREEP, -1.0, 1.0)
