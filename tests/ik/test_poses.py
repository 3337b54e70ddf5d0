"""Rotation vectors against SciPy, and the check of users' poses."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import armwright as aw
from armwright.backends import Compiled
from armwright.spatial import rotation_rpy
from armwright.spatial.poses import log_and_derivative, poses_from, require_rigid, rotation_log
from armwright.trace import Argument

AXES = np.vstack([np.eye(3), -np.eye(3), Rotation.random(20, rng=0).apply([0, 0, 1])])


def log(_, rotation):
    return rotation_log(rotation)


@pytest.mark.parametrize("angle", [0, 1e-200, 1e-9, 1, 3, np.pi - 1e-9, np.pi])
def test_the_log_keeps_full_precision(angle):
    rotations = Rotation.from_rotvec(angle * AXES).as_matrix()
    compiled = Compiled(log, None, [Argument("rotation", (3, 3))])(rotations)
    for axis, rotation, native in zip(AXES, rotations, compiled, strict=True):
        for vector in (rotation_log(rotation), native):
            sign = np.sign(vector @ axis) if angle == np.pi else 1
            np.testing.assert_allclose(sign * vector, angle * axis, atol=2e-15 * angle + 1e-150)


def test_derivative_of_the_log():
    for rotation in Rotation.random(10, rng=1):
        vector, derivative = log_and_derivative(rotation.as_matrix())
        nudged = (rotation * Rotation.from_rotvec(1e-7 * np.eye(3))).as_rotvec()
        np.testing.assert_allclose(derivative, (nudged - vector).T / 1e-7, atol=1e-6)


def test_roll_pitch_and_yaw_are_those_of_urdf():
    np.testing.assert_allclose(
        poses_from([1, 2, 3], [0.3, -0.8, 2])[:3, :3], rotation_rpy(0.3, -0.8, 2), atol=1e-15
    )


def test_six_decimals_are_rigid_enough_and_three_are_not():
    poses = poses_from(np.ones((500, 3)), quat_xyzw=Rotation.random(500, rng=2).as_quat())
    require_rigid("poses", poses.round(6))
    poses[17] = poses[17].round(3)
    with pytest.raises(aw.InputError, match=r"poses\[17\].*six decimals"):
        require_rigid("poses", poses)
