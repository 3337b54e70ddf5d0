"""Paths are continuous, or fail at the right pose for the right reason."""

import pickle

import numpy as np
import pytest
import support
from scipy.spatial.transform import Rotation

import armwright as aw
from armwright.ik.path import PathError, ik_path

BENT = np.array([0.3, -1.2, 1.5, -1.0, 0.8, 0.2])


def failure(*arguments, **options):
    with pytest.raises(PathError) as caught:
        ik_path(*arguments, **options)
    return pickle.loads(pickle.dumps(caught.value))


def test_a_path_keeps_its_branch_past_half_a_turn_and_through_a_singular_wrist(ur5e):
    q = np.linspace(BENT, BENT + np.array([4.5, 0.3, -0.4, 0.5, -1.6, -5]), 201)
    assert abs(q[100, 4]) < 1e-12
    path = ik_path(ur5e.robot, ur5e.poses(q), BENT + 0.05)
    ur5e.assert_solves(path, ur5e.poses(q))
    np.testing.assert_allclose(np.delete(path - q, 100, axis=0), 0, atol=1e-6)
    np.testing.assert_allclose(path[100], q[100], atol=0.05)


def test_a_path_crosses_a_stretched_elbow_without_a_kink(ur5e):
    q = np.linspace(BENT, BENT + np.array([0.5, 0.3, -2.777, 0.5, 0.2, 0]), 200)
    np.testing.assert_allclose(ik_path(ur5e.robot, ur5e.poses(q), BENT), q, atol=1e-6)


def test_a_path_that_stops_at_a_singularity_holds_still(ur5e):
    q = np.linspace(BENT, BENT + np.array([0, 0, 0, 0.5, -0.8, -0.5]), 50)
    path = ik_path(ur5e.robot, ur5e.poses(np.concatenate([q, [q[-1]] * 50])), BENT)
    assert np.ptp(path[49:], axis=0).max() < 1e-6


def test_a_redundant_arm_moves_smoothly_even_between_poses_closer_than_the_tolerance(panda):
    start = np.array([0, -0.4, 0, -2, 0, 1.8, 0.7])
    for length in (0.3, 1e-4):
        poses = np.repeat(panda.poses(start[None]), 1000, axis=0)
        poses[:, 1, 3] += np.linspace(0, length, 1000)
        path = ik_path(panda.robot, poses, start)
        panda.assert_solves(path, poses, 1e-9)
        assert np.abs(np.diff(path, 2, axis=0)).max() < 0.01 * np.abs(np.diff(path, axis=0)).max()


def test_positions_with_an_axis(panda):
    positions = np.linspace([0.4, -0.2, 0.3], [0.4, 0.2, 0.3], 30)
    reached = panda.poses(ik_path(panda.robot, positions, axis=[0, 0, -1]))
    np.testing.assert_allclose(reached[:, :3, 3], positions, atol=1e-6)
    np.testing.assert_allclose(reached[:, 2, 2], -1, atol=1e-9)


def test_leaving_the_workspace():
    positions = np.linspace([1.505, 0, 0], [2.505, 0, 0], 101)
    error = failure(aw.two_link(), positions, [-0.7, 1.4])
    assert (error.index, error.cause, error.q.shape) == (50, "unreachable", (50, 2))
    assert "pose 50" in str(error) and "out of reach" in str(error)
    assert failure(aw.two_link(), positions[::-1]).index == 0


def test_passing_close_to_a_singularity_is_a_jump():
    robot, positions = aw.two_link(), np.linspace([0.505, 0.002, 0], [-0.495, 0.002, 0], 101)
    error = failure(robot, positions, [-1.3, 2.6])
    assert (error.index, error.cause, error.joint) == (51, "jump", robot.joint_names[0])
    assert np.abs(np.diff(ik_path(robot, positions, [-1.3, 2.6], max_step=1), axis=0)).max() > 0.25


def test_a_joint_limit_stops_the_path_and_is_not_wrapped_round(ur5e):
    q = np.linspace(BENT, BENT + np.eye(6)[5] * 7, 71)
    error = failure(ur5e.robot, ur5e.poses(q), BENT)
    assert (error.cause, error.joint) == ("joint_limit", ur5e.robot.joint_names[5])
    assert error.index == np.argmax(q[:, 5] > ur5e.upper[5])


def test_without_a_start_a_branch_that_lasts_is_chosen(get_arm):
    arm = get_arm("built-in scara")
    for side in (1, -1):
        q = np.linspace([0, side * 1.0, 0.1, 0], [-side * 0.95 * arm.upper[0], side * 1.0, 0.1, 0], 50)
        for path in (q, q * [-1, 1, 1, 1]):
            arm.assert_solves(ik_path(arm.robot, arm.poses(path)), arm.poses(path))


@pytest.mark.parametrize("offset", [0.3, 1.0, np.eye(6)[5] * 4 * np.pi])
def test_the_move_from_q0_is_bounded_too(ur5e, offset):
    poses, q0 = ur5e.poses(np.array([BENT] * 2)), BENT + offset
    error = failure(ur5e.robot, poses, q0)
    assert (error.index, error.cause, len(error.q)) == (0, "jump", 0)
    assert "from q0" in error.reason and error.joint in ur5e.robot.joint_names
    path = ik_path(ur5e.robot, poses, q0, max_first_step=np.inf)
    ur5e.assert_solves(path, poses)
    assert np.abs(path[0] - q0).max() <= np.max(offset) + 1e-6  # no further than the branch BENT


@pytest.mark.parametrize("weights", [None, [1] * 6])
def test_without_a_start_a_turn_that_lasts_is_chosen(ur5e, weights):
    for turn in np.array([[1, 1], [1, -1], [-1, 1]]) * 5.5:
        q = np.repeat(BENT[None], 100, axis=0)
        q[:, [0, 5]] = np.linspace(-turn, turn, 100)
        ur5e.assert_solves(ik_path(ur5e.robot, ur5e.poses(q), weights=weights), ur5e.poses(q))


def sweeps(arm, count, rows=200):
    """Joint paths right across the ranges, so their poses can be followed."""
    return np.linspace(arm.draw(count, 3), arm.draw(count, 4), rows, axis=1)


@pytest.mark.parametrize("source", ["built-in panda", "iiwa14", "baxter"])
def test_spare_joints_are_steered_round_limits_and_singularities(get_arm, source):
    arm = get_arm(source)
    for q in sweeps(arm, 25):
        poses = arm.robot.pose(q)
        path = ik_path(arm.robot, poses, q[0])
        arm.assert_solves(path[::10], poses[::10])
        np.testing.assert_allclose(arm.robot.pose(path), poses, atol=1e-6)
        np.testing.assert_allclose(path[0], q[0], atol=1e-6)
        assert np.abs(np.diff(path, axis=0)).max() <= 0.25
        np.testing.assert_array_equal(ik_path(arm.robot, poses, q[0]), path)


def test_a_steered_path_rests_where_the_target_rests(panda):
    for q in sweeps(panda, 25):
        path = ik_path(panda.robot, np.repeat(panda.poses(q), 2, axis=0), q[0])
        np.testing.assert_allclose(path[1::2], path[::2], atol=1e-5)


def test_paths_on_an_arm_that_is_mounted_tooled_and_reordered(panda):
    mount = np.eye(4)
    mount[:3] = np.column_stack([Rotation.from_rotvec([0.3, 1.5, 0]).as_matrix(), [0.1, 0.2, 0.05]])
    robot = panda.robot.with_base(mount).with_tool(mount).with_joint_order(panda.robot.joint_names[::-1])
    for q in sweeps(panda, 12)[..., ::-1]:
        poses = robot.pose(q)
        reached = robot.pose(ik_path(robot, poses[:, :3, 3], q[0], axis=5 * poses[:, :3, 2]))
        np.testing.assert_allclose(reached[:, :3, 2:], poses[:, :3, 2:], atol=1e-6)


def test_a_joint_that_is_spare_by_rank_alone_does_not_drift():
    links = "".join(
        f'<link name="l{i + 1}"/><joint name="j{i}" type="{kind}">'
        f'<parent link="l{i}"/><child link="l{i + 1}"/>'
        f'<origin xyz="{min(i, 1)} 0 0"/><axis xyz="0 0 1"/></joint>'
        for i, kind in enumerate(["continuous"] * 3 + ["fixed"])
    )
    robot = support.load_quietly(f'<robot name="planar"><link name="l0"/>{links}</robot>', tip="l4")
    angle = np.linspace(0, 2 * np.pi, 400)
    start = np.array([-0.8, 1.0, 1.0])
    circle = robot.pose(start)[:3, 3] + 0.5 * np.column_stack([np.cos(angle) - 1, np.sin(angle), 0 * angle])
    path = ik_path(robot, circle, start)
    idle = np.linalg.svd(robot.jacobian(path[:-1])[:, :2])[2][:, -1]
    steps = np.diff(path, axis=0)
    assert np.abs(np.sum(idle * steps, axis=1)).max() < 0.02 * np.abs(steps).max()


@pytest.mark.parametrize(
    ("poses", "options", "message"),
    [
        (np.eye(4), {}, r"\(n, 4, 4\)"),
        (np.empty((0, 3)), {}, "n > 0"),
        ([np.eye(4), np.diag([-1, 1, 1, 1])], {}, r"poses\[1\].*reflection"),
        ([[0.3, 0, 0.3], [0.3, np.nan, 0.3]], {}, r"poses\[1, 1\] is nan"),
        ([[0.3, 0, 0.3]], {"max_step": 0}, "max_step"),
        ([[0.3, 0, 0.3]], {"axis": [[0, 0, 0]]}, r"axis\[0\] is zero"),
        ([[0.3, 0, 0.3]], {"axis": [0, 1e200, 0]}, "axis is too long"),
        ([[0.3, 0, 0.3]], {"max_first_step": 1}, "needs q0"),
        ([[0.3, 0, 0.3]], {"q0": BENT, "max_first_step": np.nan}, "max_first_step"),
        ([[0.3, 0, 0.3]], {"q0": np.zeros((2, 6))}, "q0 must be 6 numbers"),
    ],
)
def test_bad_input_is_refused(ur5e, poses, options, message):
    with pytest.raises(aw.InputError, match=message):
        ik_path(ur5e.robot, poses, **options)
