"""The unknowns of an arm. Each adds value · feature(q) to one of the offsets of `kinematics`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from armwright.calibration.kinematics import Displaced, displaced, measured_chain
from armwright.model.model import sampled_poses
from armwright.robot.robot import Robot
from armwright.values import Array

GEOMETRY = ("zeros", "geometry")
FURTHER = ("compliance", "harmonics", "backlash")  # what a URDF cannot hold
TERMS = (*GEOMETRY, *FURTHER)
FRAMES = "frames"  # of the instrument and markers, which are always fitted
LEVER = 0.2  # m that a radian counts for, for each m of the arm

# The unknowns of a group share the width of their prior, which is fitted. These are its term and its usual
# value, in rad or in m for each m of the arm.
GROUPS = {
    FRAMES: (FRAMES, 0.3),
    "zero": ("zeros", 2e-3),
    "shift": ("geometry", 5e-4),
    "tilt": ("geometry", 1e-3),
    "sag": ("compliance", 5e-4),
    "tool_sag": ("compliance", 2e-4),
    "bend": ("compliance", 2e-4),
    "harmonic1": ("harmonics", 2e-4),
    "harmonic2": ("harmonics", 2e-4),
    "backlash": ("backlash", 2e-4),
}
_ONE, _DIRECTION, _WAVES, _MOMENTS, _FEATURES = 0, 1, 2, 6, 12  # places among a joint's features


class Unknown(NamedTuple):
    name: str
    group: str
    unit: str
    offset: int = -1  # the one that it adds to, if any
    feature: int = _ONE
    factor: float = 1.0

    @property
    def term(self) -> str:
        return GROUPS[self.group][0]


class ErrorModel:
    """A robot's chain to the markers, and all the ways in which it may differ from its file."""

    def __init__(self, robot: Robot, frame: str | None) -> None:
        self.robot, self.chain = robot, measured_chain(robot, frame)
        self.last = 6 * (len(self.chain.bodies) + 1)  # where the frame's own offsets start
        nominal = displaced(robot, self.chain, sampled_poses(robot.model, homing=False))
        self._heaviest = np.linalg.norm(nominal.moments, axis=-1).max(axis=0)
        self._loaded = np.abs(nominal.moments).max(axis=0) > 1e-3 * self._heaviest[..., None] + 1e-9
        self.unknowns = [x for i in range(len(self.chain.bodies)) for x in self._of_joint(i)]

    def at(self, q: Array, offsets: Array | None = None) -> Displaced:
        return displaced(self.robot, self.chain, q, offsets)

    def features(self, unknowns: list[Unknown], q: Array, direction: Array | None) -> Array:
        """Rows × unknowns. Loads are shares of the largest on that joint, over the arm's range."""
        bodies, limits = self.chain.bodies, self.robot.limits
        joints, gears = [b.coordinate for b in bodies], np.array([b.multiplier for b in bodies])
        stroke = np.minimum(limits.upper - limits.lower, 2 * self.chain.size)[joints]
        phase = q[:, joints] * np.where([b.prismatic for b in bodies], np.pi / stroke, gears)
        table = np.ones((len(q), len(bodies) + 2, _FEATURES))
        own = table[:, 1:-1]
        own[..., _DIRECTION] = 0.0 if direction is None else direction[:, joints] * np.sign(gears)
        own[..., _WAVES:_MOMENTS] = np.stack([f(k * phase) for k in (1, 2) for f in (np.sin, np.cos)], -1)
        loads = self.at(q).moments / (self._heaviest[..., None] + 1e-9)
        own[..., _MOMENTS:] = loads.reshape(len(q), len(bodies), 6)
        columns = table[:, [x.offset // 6 for x in unknowns], [x.feature for x in unknowns]]
        return columns * [x.factor for x in unknowns]

    def offsets(self, unknowns: list[Unknown], amounts: Array) -> Array:
        """From each unknown's value · feature."""
        return amounts @ np.equal.outer([x.offset for x in unknowns], np.arange(self.last + 6))

    def along_joints(self) -> Array:
        """Offsets × dof: what a change of q comes to."""
        matrix = np.zeros((self.last + 6, self.robot.dof))
        for i, body in enumerate(self.chain.bodies, start=1):
            matrix[6 * i + (2 if body.prismatic else 5), body.coordinate] = body.multiplier
        return matrix

    def _of_joint(self, i: int) -> Iterator[Unknown]:
        body, first = self.chain.bodies[i], 6 * (i + 1)
        own, unit = (first + 2, "m") if body.prismatic else (first + 5, "rad")
        # Offsets take the names and signs of the axes of the joint's origin, unless the joint is oblique.
        axes = self.robot.model.frames[body.link].placement.rotation
        nearest = np.abs(axes).argmax(axis=1)
        signs = axes[range(3), nearest]
        names = ["xyz"[k] for k in nearest]
        if np.abs(signs).min() < 0.999:
            names, signs = list("uvw"), np.ones(3)

        yield Unknown(f"{body.joint}.zero", "zero", unit, own)
        for k in (k for k in range(6) if first + k != own):
            prefix, group, si = ("", "shift", "m") if k < 3 else ("r", "tilt", "rad")
            name = f"{body.joint}.{prefix}{names[k % 3]}"
            yield Unknown(name, group, si, first + k, _ONE, np.sign(signs[k % 3]))
        for k in np.flatnonzero(self._loaded[i, 0]).tolist():
            name, group = ("sag", "sag") if first + 3 + k == own else (f"bend_{names[k]}", "bend")
            yield Unknown(f"{body.joint}.{name}", group, "rad", first + 3 + k, _MOMENTS + k)
        if self._loaded[i, 1, 2] and not body.prismatic:
            yield Unknown(f"{body.joint}.tool_sag", "tool_sag", "rad", own, _MOMENTS + 5)
        for k, name in enumerate(["sin1", "cos1", "sin2", "cos2"]):
            yield Unknown(f"{body.joint}.{name}", f"harmonic{name[-1]}", unit, own, _WAVES + k)
        yield Unknown(f"{body.joint}.backlash", "backlash", unit, own, _DIRECTION, -0.5)  # the link lags
