"""Rotor inertia and steady friction. Each acts on its drive's coordinate, which is `coupling @ q`."""

import numpy as np

from armwright.model.model import Drives
from armwright.trace import clip, exp, maximum, sign, sqrt
from armwright.values import Array

_CREEP = 1e-6  # rad/s or m/s
_STILL = 1e-12  # below this speed the square-root term is linear, so that its slope is finite


def drive_efforts(drives: Drives, tau: Array) -> Array:
    """What each drive gives for the joints to get `tau`."""
    return drives.uncoupling.T @ tau


def rotor_matrix(drives: Drives) -> Array:
    """The rotors' part of the mass matrix."""
    return drives.coupling.T @ (drives.rotor_inertia[:, None] * drives.coupling)


def rotor_torque(drives: Drives, qdd: Array) -> Array:
    return drives.coupling.T @ (drives.rotor_inertia * (drives.coupling @ qdd))


def dry_level(drives: Drives, v: Array, load: Array) -> Array:
    """The size of each drive's dry friction, at its own velocity and under its own load."""
    stribeck = exp(-((v / drives.stribeck_velocity) ** 2))
    return drives.friction + drives.stiction * stribeck + drives.load_friction * abs(load)


def viscous_slope(drives: Drives, v: Array) -> Array:
    """Each drive's viscous and square-root friction, over its velocity."""
    return drives.damping + drives.root_friction / sqrt(maximum(abs(v), _STILL))


def friction_torque(drives: Drives, qd: Array, load: Array | float = 0.0) -> Array:
    """At the joints, while they carry the frictionless torque `load`. Dry friction is 0 at rest."""
    v = drives.coupling @ qd
    return friction_along(drives, v, sign(v), load)


def friction_compensation(drives: Drives, qd: Array, load: Array | float = 0.0) -> Array:
    """The same, but fading out below a creeping speed, so that it does not chatter on rounding errors."""
    v = drives.coupling @ qd
    return friction_along(drives, v, creeping_sign(v), load)


def creeping_sign(v: Array) -> Array:
    return clip(v / _CREEP, -1.0, 1.0)


def transmitted_torque(drives: Drives, qd: Array, tau: Array) -> Array:
    """What friction leaves of `tau`: the load for which load + friction_torque(qd, load) is `tau`."""
    spare = tau - friction_torque(drives, qd)
    if not drives.has("load_friction"):
        return spare
    efforts = drive_efforts(drives, spare)
    return drives.coupling.T @ (efforts / load_gains(drives, qd, spare))


def load_gains(drives: Drives, qd: Array, load: Array) -> Array:
    """For each drive, the effort that one more unit of its load takes."""
    return 1.0 + drives.load_friction * sign(drives.coupling @ qd) * sign(drive_efforts(drives, load))


def friction_along(drives: Drives, v: Array, direction: Array, load: Array | float) -> Array:
    """At the joints, from each drive's own velocity and the signed share of its dry friction that acts."""
    dry = dry_level(drives, v, drive_efforts(drives, load + np.zeros(len(v))))
    return drives.coupling.T @ (viscous_slope(drives, v) * v + dry * direction + drives.offset)
