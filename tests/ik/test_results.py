"""Results read as Python users expect, and input that would make a verdict meaningless is refused."""

import pytest
from scipy.spatial.transform import RigidTransform

import armwright as aw

NEAR, FAR = [1.0, 1.0, 0.0], [3.0, 0.0, 0.0]


@pytest.mark.parametrize("solve", [aw.solve_ik, aw.ik_branches])
def test_a_result_is_true_only_if_every_target_is_met(solve):
    robot = aw.two_link()
    assert solve(robot, NEAR) and solve(robot, [NEAR, NEAR])
    assert not solve(robot, FAR) and not solve(robot, [NEAR, FAR])


def test_cause_and_joint_can_index():
    robot = aw.two_link()
    miss, batch = aw.solve_ik(robot, FAR), aw.solve_ik(robot, [NEAR, FAR], avoid="limits")
    assert miss.cause is aw.Cause.OUT_OF_REACH and type(miss.joint) is int
    assert batch.cause.dtype == batch.joint.dtype == int
    assert list(batch.cause) == [aw.Cause.NONE, aw.Cause.OUT_OF_REACH]


@pytest.mark.parametrize("solve", [aw.solve_ik, aw.ik_branches, aw.ik_path])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"axis": [0, 0, 1e200]}, "axis.*too (long|large)"),
        ({"tolerance": 1e-17}, "at least 1e-14"),
        ({"rotation_tolerance": 1e-17}, "rotation_tolerance must be at least"),
    ],
)
def test_what_rounding_would_decide_is_refused(solve, options, message):
    with pytest.raises(aw.InputError, match=message):
        solve(aw.two_link(), [NEAR], **options)


def test_a_list_of_scipy_transforms_is_a_batch(ur5e):
    poses = ur5e.poses(ur5e.draw(3))
    ur5e.assert_solves(aw.solve_ik(ur5e.robot, list(map(RigidTransform.from_matrix, poses))).q, poses)
