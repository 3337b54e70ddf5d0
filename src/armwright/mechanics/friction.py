"""Rotor inertia and steady friction. Each acts on its drive's coordinate, which is `coupling @ q`."""

import numpy as np

from armwright.model.model import Drives
from armwright.trace import clip, exp, maximum, sign, sqrt
from armwright.values import Array

_SIGN_WIDTH = 1e-6  # rad/s or m/s
_LINEAR_BELOW = 1e-12  # below this speed the square-root term is linear, so that its slope is finite


def drive_efforts(drives: Drives, tau: Array) -> Array:
    """What each drive gives for the joints to get `tau`."""
    return drives.uncoupling.T @ tau


def rotor_matrix(drives: Drives) -> Array:
    """The rotors' part of the mass matrix."""
    return drives.coupling.T @ (drives.rotor_inertia[:, None] * drives.coupling)


def rotor_torque(drives: Drives, qdd: Array) -> Array:
    return drives.coupling.T @ (drives.rotor_inertia * (drives.coupling @ qdd))


def dry_friction_level(drives: Drives, v: Array, load: Array) -> Array:
    """The size of each drive's dry friction, at its own velocity and under its own load."""
    stribeck = exp(-((v / drives.stribeck_velocity) ** 2))
    return drives.friction + drives.stiction * stribeck + drives.load_friction * abs(load)


def viscous_slope(drives: Drives, v: Array) -> Array:
    """Each drive's viscous and square-root friction, over its velocity."""
    return drives.damping + drives.root_friction / sqrt(maximum(abs(v), _LINEAR_BELOW))


def friction_torque(drives: Drives, qd: Array, load: Array | float = 0.0) -> Array:
    """At the joints, while they carry the frictionless torque `load`. Dry friction is 0 at rest."""
    v = drives.coupling @ qd
    return directed_friction(drives, v, sign(v), load)


def friction_compensation(drives: Drives, qd: Array, load: Array | float = 0.0) -> Array:
    """The same, but with sign(v) saturated near rest, so that it does not chatter on rounding errors."""
    v = drives.coupling @ qd
    return directed_friction(drives, v, saturated_sign(v), load)


def static_friction(drives: Drives, qd: Array) -> Array:
    """The most torque that dry friction takes up in each joint whose drives are at rest, with no load."""
    resting = 1.0 - abs(saturated_sign(drives.coupling @ qd))
    return abs(drives.coupling.T) @ (resting * (drives.friction + drives.stiction))


def saturated_sign(v: Array) -> Array:
    return clip(v / _SIGN_WIDTH, -1.0, 1.0)


def transmitted_torque(drives: Drives, qd: Array, tau: Array) -> Array:
    """What friction leaves of `tau`: the load for which load + friction_torque(qd, load) is `tau`."""
    remaining = tau - friction_torque(drives, qd)
    if not drives.has("load_friction"):
        return remaining
    efforts = drive_efforts(drives, remaining)
    return drives.coupling.T @ (efforts / load_gains(drives, qd, remaining))


def load_gains(drives: Drives, qd: Array, load: Array) -> Array:
    """For each drive, the effort that one more unit of its load takes."""
    return 1.0 + drives.load_friction * sign(drives.coupling @ qd) * sign(drive_efforts(drives, load))


def directed_friction(drives: Drives, v: Array, direction: Array, load: Array | float) -> Array:
    """At the joints, from each drive's own velocity and the signed share of its dry friction that acts."""
    dry = dry_friction_level(drives, v, drive_efforts(drives, load + np.zeros(len(v))))
    return drives.coupling.T @ (viscous_slope(drives, v) * v + dry * direction + drives.offset)
