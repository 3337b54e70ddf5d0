"""Joint friction in steady sliding."""

from armwright.model.model import Drives
from armwright.trace import Array, sign


def friction_torque(drives: Drives, qd: Array) -> Array:
    """Viscous and Coulomb friction; the latter is 0 at rest."""
    return drives.damping * qd + drives.friction * sign(qd)
