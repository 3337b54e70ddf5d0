"""Arms that differ from their files, and what an instrument would read on them."""

import numpy as np
from scipy.spatial.transform import RigidTransform, Rotation

import armwright as aw


def rigid(shift, turn):
    return RigidTransform.from_components(shift, Rotation.from_rotvec(turn)).as_matrix()


def random_poses(robot, count, rng, share=0.9):
    lower, upper = np.maximum(robot.limits.lower, -np.pi), np.minimum(robot.limits.upper, np.pi)
    return (lower + upper) / 2 + share * (upper - lower) * (rng.random((count, robot.dof)) - 0.5)


class RealArm:
    """A serial arm. Each joint's origin is off by `shift` (m) and `turn` (rad) in each axis, RMS.

    `sag` is each joint's deflection under its largest load; `wave` and `backlash` are in rad too.
    """

    def __init__(self, robot, seed, shift=1e-3, turn=2e-3, *, sag=0.0, wave=0.0, backlash=0.0, markers=1):
        self.robot, self.rng = robot, (rng := np.random.default_rng(seed))
        joints = {joint.child: joint for joint in robot.description.joints}
        self.joints, link = [], robot.tip
        while link in joints:
            self.joints.insert(0, joints[link])
            link = joints[link].parent
        self.changes = {
            x.name: rigid(shift * rng.normal(size=3), turn * rng.normal(size=3))
            for x in self.joints
            if x.moves
        }
        self.instrument = rigid(2 * rng.normal(size=3), Rotation.random(rng=rng).as_rotvec())  # in the world
        self.markers = [0.05, 0.05, 0.1] + 0.04 * rng.normal(size=(markers, 3))
        self.turned = Rotation.random(rng=rng).as_matrix()  # the markers' axes
        self.waves = wave * rng.normal(size=(4, robot.dof))
        self.backlash = backlash * rng.uniform(0.5, 1.5, robot.dof)
        self.compliance = np.zeros(robot.dof)
        if sag:
            loads = np.abs(robot.gravity_torque(random_poses(robot, 200, rng))).max(axis=0)
            self.compliance = sag * rng.uniform(0.5, 1.5, robot.dof) * (loads > 1e-3) / (loads + 1e-9)

    def pose(self, q, direction=0.0):
        """Of the tip, in the world."""
        x = q + sum(self.waves[:, None] * [np.sin(q), np.cos(q), np.sin(2 * q), np.cos(2 * q)])
        x = x - self.backlash / 2 * direction
        if self.compliance.any():
            x = x - self.compliance * self.robot.gravity_torque(q)
        pose = self.robot.description.base.matrix()
        for joint in self.joints:
            pose = pose @ joint.origin.matrix()
            if joint.moves:
                along = np.outer(x[:, self.robot.joint_names.index(joint.name)], joint.axis)
                motion = rigid(along, 0 * along) if joint.kind == "prismatic" else rigid(0 * along, along)
                pose = pose @ self.changes[joint.name] @ motion
        return pose

    def points(self, q, direction=0.0):
        seen = np.linalg.inv(self.instrument) @ self.pose(q, direction)
        return self.markers @ seen[:, :3, :3].swapaxes(1, 2) + seen[:, None, :3, 3]

    def rotations(self, q, direction=0.0):
        return self.instrument[:3, :3].T @ self.pose(q, direction)[:, :3, :3] @ self.turned

    def distances(self, q, direction=0.0):
        return np.linalg.norm(self.points(q, direction)[:, :1], axis=-1) - 0.3

    def measure(self, q, noise=2e-5, kind="points", *, turn_noise=1e-4, direction=None):
        way, rng = 0.0 if direction is None else direction, self.rng
        if kind == "distances":
            lengths = self.distances(q, way)
            return aw.Measurements(q, distances=rng.normal(lengths, noise), direction=direction)
        jitter = Rotation.from_rotvec(turn_noise * rng.normal(size=(len(q), 3))).as_matrix()
        rotations = jitter @ self.rotations(q, way) if kind == "poses" else None
        return aw.Measurements(
            q, rng.normal(self.points(q, way), noise), rotations=rotations, direction=direction
        )

    def error(self, fit, q, direction=None):
        """RMS, in m, against the truth."""
        way = 0.0 if direction is None else direction
        if fit.measurements.kind == "distances":
            return np.sqrt(np.mean((fit.predict_distances(q, direction) - self.distances(q, way)) ** 2))
        return np.sqrt(3 * np.mean((fit.predict(q, direction) - self.points(q, way)) ** 2))
