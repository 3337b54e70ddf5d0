import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import assert_close

import armwright as aw


@pytest.mark.parametrize("angle", [0.0, 1e-9, 1.0, np.pi - 1e-9])
def test_it_is_the_turn_in_world_axes_from_one_to_the_other(angle):
    rng = np.random.default_rng(0)
    current, axes = Rotation.random(50, rng=rng), Rotation.random(50, rng=rng).apply([1.0, 0.0, 0.0])
    target = Rotation.from_rotvec(angle * axes) * current
    found = aw.rotation_error(current.as_matrix(), target.as_matrix())
    np.testing.assert_allclose(found, angle * axes, atol=1e-14)


def test_it_takes_poses_and_rounded_rotations():
    turned = [[0.71, -0.71, 0], [0.71, 0.71, 0], [0, 0, 1]]
    assert_close(aw.rotation_error(np.eye(4), turned), [0, 0, np.pi / 4], 0.01)


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (np.diag([1, 1, -1]), "target is not a rotation"),
        ([np.eye(3), np.zeros((3, 3))], r"target \(row 1 of the batch\) is not a rotation"),
        ([0, 0, 0, 1], "3 × 3 rotations or 4 × 4 poses"),
    ],
)
def test_what_is_no_rotation_is_refused(target, cause):
    with pytest.raises(aw.InputError, match=cause):
        aw.rotation_error(np.eye(3), target)
