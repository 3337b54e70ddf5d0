"""Springs from a joint's parent to its child. Their energy is a potential, as the links' weight is.

A balancing cylinder joins a pin on the parent, b from the axis, to a pin on the child, a from it. At the
angle θ between them its length is L = √(a² + b² - 2ab cos θ), and its stroke s = L - |a - b|.
"""

import numpy as np

from armwright.model.model import Drives
from armwright.trace import Scalar, cos, sin, sqrt
from armwright.values import Array


def cylinder_stroke(crank: Scalar, base: Scalar, angle: Scalar | Array) -> tuple[Array, Array]:
    """s, and the lever ds/dθ."""
    length = sqrt(crank**2 + base**2 - 2 * crank * base * cos(angle))
    return length - abs(crank - base), crank * base * sin(angle) / length


def spring_energy(drives: Drives, q: Array) -> Scalar:
    stroke, _ = _cylinders(drives, q)
    coils = 0.5 * drives.parallel_stiffness * (q - drives.rest_position) ** 2
    return np.sum(coils + (drives.cylinder_force + 0.5 * drives.cylinder_stiffness * stroke) * stroke)


def spring_torque(drives: Drives, q: Array) -> Array:
    """The gradient of `spring_energy`: the torques that hold the springs."""
    stroke, lever = _cylinders(drives, q)
    tension = drives.cylinder_force + drives.cylinder_stiffness * stroke
    return drives.parallel_stiffness * (q - drives.rest_position) + tension * lever


def greatest_stiffness(drives: Drives) -> Array:
    """A bound on each joint's |d(spring_torque)/dq|, from |s'| ≤ min(a, b) and |s''| ≤ ab / |a - b|."""
    a, b = drives.cylinder_crank, drives.cylinder_base
    lever, curvature = np.minimum(a, b), np.divide(a * b, abs(a - b), out=np.zeros(len(a)), where=a != b)
    tension = abs(drives.cylinder_force) + 2 * lever * drives.cylinder_stiffness
    return drives.parallel_stiffness + drives.cylinder_stiffness * lever**2 + tension * curvature


def _cylinders(drives: Drives, q: Array) -> tuple[Array, Array]:
    """Each joint's stroke and lever, which are 0 where it has no cylinder."""
    pins = zip(drives.cylinder_crank, drives.cylinder_base, q - drives.cylinder_angle, strict=True)
    pairs = [cylinder_stroke(a, b, angle) if a and b and a != b else (0.0, 0.0) for a, b, angle in pins]
    stroke, lever = np.array(pairs).reshape(-1, 2).T
    return stroke, lever
