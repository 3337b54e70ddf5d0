"""Arms for the inverse kinematics tests, with ways to draw configurations and to judge results."""

import functools

import numpy as np
import pytest
import support
from scipy.spatial.transform import Rotation

TIPS = {
    "panda": "panda_hand_tcp",
    "ur5e": "tool0",
    "iiwa14": "iiwa_link_ee",
    "kinova_gen3": "end_effector_link",
    "xarm6": "link_eef",
    "kuka_kr6_r900": "tool0",
    "abb_irb120": "tool0",
    "fanuc_m900ib": "tool0",
    "so101": "gripper_frame_link",
    "stretch3": "link_grasp_center",
    "baxter": "left_hand",
    "unitree_g1": "left_rubber_hand",
    "qarm": "END-EFFECTOR",
}


class Arm:
    def __init__(self, robot, urdf=None):
        self.robot, self.lower, self.upper = robot, robot.limits.lower, robot.limits.upper
        self.reference = urdf and support.Reference(urdf, robot.joint_names)

    def draw(self, count, seed=0):
        bounds = np.nan_to_num([self.lower, self.upper], neginf=-np.pi, posinf=np.pi)
        return np.random.default_rng(seed).uniform(*bounds, (count, self.robot.dof))

    def draw_singular(self, count, seed=0):
        """About half of the joints are at a multiple of a quarter turn, or at the limit short of it."""
        rng, q = np.random.default_rng(seed + 100), self.draw(count, seed)
        square = np.clip(rng.integers(-2, 3, q.shape) * np.pi / 2, self.lower, self.upper)
        return np.where(rng.random(q.shape) < 0.5, square, q)

    def near(self, q, spread, seed=1):
        return np.clip(q + np.random.default_rng(seed).normal(0, spread, q.shape), self.lower, self.upper)

    def poses(self, q):
        """By Pinocchio, for an arm that has a URDF."""
        if self.reference is None:
            return self.robot.pose(q)
        return np.array([self.reference.pose(row, self.robot.tip) for row in q])

    def errors(self, q, targets):
        poses = self.poses(q)
        turns = Rotation.from_matrix(poses[:, :3, :3].transpose(0, 2, 1) @ targets[:, :3, :3])
        return np.linalg.norm(poses[:, :3, 3] - targets[:, :3, 3], axis=1), turns.magnitude()

    def assert_solves(self, q, targets, tolerance=1.01e-6):
        assert np.max(self.errors(q, targets)) <= tolerance
        assert ((self.lower <= q) & (q <= self.upper)).all()


@functools.cache
def _arm(source):
    """From a folder of real robots, from `built-in NAME`, or from the text of a URDF."""
    if source.startswith("<"):
        return Arm(support.load_quietly(source, tip="tip"), source)
    if source.startswith("built-in "):
        return Arm(support.load_quietly(source.removeprefix("built-in ")))
    if source not in support.URDF_PATHS:
        pytest.skip("the folder ../shared is absent")
    path = support.URDF_PATHS[source]
    return Arm(support.load_quietly(path, tip=TIPS[source]), path)


@pytest.fixture
def get_arm():
    return _arm


@pytest.fixture
def panda():
    return _arm("built-in panda")


@pytest.fixture
def ur5e():
    return _arm("built-in ur5e")
