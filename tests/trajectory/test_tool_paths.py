from unittest.mock import Mock

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import assert_close

import armwright as aw
from armwright.trajectory import tool_paths

Q0 = np.array([0.2, -1.3, 1.5, -1.7, -1.4, 0.3])


def moved(pose, shift, turn=(0, 0, 0)):
    result = pose.copy()
    result[:3, 3] += shift
    result[:3, :3] = pose[:3, :3] @ Rotation.from_rotvec(turn).as_matrix()
    return result


def poses_of(robot, move):
    return robot.pose(move(np.linspace(0, move.duration, 5000)).q)


def off_line(poses, start, target):
    along = (target - start)[:3, 3]
    return np.linalg.norm(np.cross(poses[:, :3, 3] - start[:3, 3], along), axis=1).max() / np.linalg.norm(
        along
    )


@pytest.mark.parametrize("name", ["ur5e", "panda"])
@pytest.mark.parametrize("timing", [{}, {"speed": 0.2}, {"duration": 2.0}], ids=str)
def test_a_line_is_straight_and_turns_evenly(name, timing):
    robot = aw.load(name)
    q0 = Q0 if name == "ur5e" else np.array([0, -0.5, 0, -2.2, 0, 1.8, 0.8])
    start, turn = robot.pose(q0), np.array([0.3, -0.2, 0.6])
    target = moved(start, [0.1, 0.25, -0.15], turn)
    move = aw.line(robot, q0, target, **timing)
    for version in (move, aw.plan(robot, aw.Waypoints([target], tool=True, start=q0), **timing).move):
        poses = poses_of(robot, version)
        assert off_line(poses, start, target) < 1e-5
        assert_close(poses[-1], target, 1e-7)
        assert_close(version.start, q0)
    share = np.linalg.norm(poses[:, :3, 3] - start[:3, 3], axis=1) / np.linalg.norm([0.1, 0.25, -0.15])
    assert_close(
        Rotation.from_matrix(start[:3, :3].T @ poses[:, :3, :3]).as_rotvec(), np.outer(share, turn), 1e-4
    )
    assert aw.check_trajectory(robot, move).ok
    state = move(np.linspace(0, move.duration, 2000))
    speeds = np.linalg.norm(robot.velocity(state.q, state.qd)[:, :3], axis=1)
    if "speed" in timing:
        assert speeds.max() < 0.2002 and np.median(speeds) > 0.1998
    assert move.duration == timing.get("duration", move.duration)


def test_an_arc_keeps_its_circle_past_half_a_turn(ur5e):
    start = ur5e.pose(Q0)
    centre = start[:3, 3] - [0.1, 0, 0]
    via, end = (centre + 0.1 * np.array([np.cos(a), 0.6 * np.sin(a), 0.8 * np.sin(a)]) for a in (1.0, 5.0))
    poses = poses_of(ur5e, aw.arc(ur5e, Q0, via, end))
    offsets = poses[:, :3, 3] - centre
    assert abs(np.linalg.norm(offsets, axis=1) - 0.1).max() < 1e-6
    assert abs(offsets @ [0, 0.8, -0.6]).max() < 1e-6
    assert np.linalg.norm(np.diff(offsets, axis=0), axis=1).sum() == pytest.approx(0.5, rel=1e-4)
    assert abs(poses[:, :3, :3] - start[:3, :3]).max() < 1e-5
    with pytest.raises(aw.InputError, match="not in line"):
        aw.arc(ur5e, Q0, centre, centre - [0.1, 0, 0])


def test_a_tool_spline_passes_its_poses_without_stopping(ur5e):
    start = ur5e.pose(Q0)
    targets = [moved(start, [0.04 * i, 0.05 * np.sin(i), 0], [0, 0, 0.2 * i]) for i in (1, 2, 2, 3, 4)]
    move = aw.tool_spline(ur5e, Q0, targets, speed=0.1)
    poses = poses_of(ur5e, move)
    for target in targets:
        assert abs(poses - target).max(axis=(1, 2)).min() < 3e-4
    speeds = np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1) * 4999 / move.duration
    assert speeds[100:-100].min() > 0.03 and speeds.max() < 0.1001


def test_a_long_tool_spline_is_followed_in_a_few_passes(ur5e, monkeypatch):
    follow = Mock(wraps=tool_paths.ik_path)
    monkeypatch.setattr(tool_paths, "ik_path", follow)
    targets = ur5e.pose(Q0)[:3, 3] + np.random.default_rng(0).uniform(-0.1, 0.1, (300, 3))
    move = aw.tool_spline(ur5e, Q0, targets)
    assert_close(ur5e.pose(move(move.duration).q)[:3, 3], targets[-1], 1e-6)
    assert follow.call_count < 10


def test_a_small_arm_follows_positions_and_a_turn_needs_no_length(ur5e):
    robot, q0 = aw.two_link(), [0.3, 1.2]
    target = moved(robot.pose(q0), [-0.5, 0.2, 0])
    assert off_line(poses_of(robot, aw.line(robot, q0, target[:3, 3], 1.0)), robot.pose(q0), target) < 1e-5
    turned = aw.line(ur5e, Q0, moved(ur5e.pose(Q0), 0, [0, 0, 1.0]), speed=0.1)
    assert_close(turned.end, Q0 + np.eye(6)[5], 1e-6)
    assert aw.line(ur5e, Q0, ur5e.pose(Q0)).duration == 0


def test_a_line_out_of_reach_names_the_place():
    robot, q0 = aw.two_link(), [-np.pi / 3, 2 * np.pi / 3]  # the tip is at x = 1, and reaches to x = 2
    with pytest.raises(
        aw.InfeasibleError, match=r"25.0% of the way along the line, at \[2, 0, 0\] m"
    ) as caught:
        aw.line(robot, q0, [5, 0, 0], max_velocity=1, max_acceleration=1)
    assert caught.value.place == pytest.approx(0.25, abs=1e-5)


@pytest.mark.parametrize("miss", [1e-2, 1e-4])
def test_a_line_past_a_singularity_is_slowed_and_stays_on_its_branch(miss):
    robot = aw.two_link()  # folded, its tip is on the first axis
    start = aw.solve_ik(robot, [0.5, miss, 0], [1.3, -2.6]).q
    target = moved(robot.pose(start), [-1.0, 0, 0])
    with pytest.warns(aw.ArmwrightWarning, match=r"near a singularity (49|50)\.\d% of the way along"):
        move = aw.line(robot, start, target[:3, 3], max_velocity=2.0, max_acceleration=20.0)
    state = move(np.arange(0, move.duration, 1e-4))
    assert off_line(robot.pose(state.q), robot.pose(start), target) < 1e-5
    assert abs(np.diff(state.q, axis=0)).max() < 2.002e-4 and abs(state.qdd).max() < 20.02
    assert (np.sin(state.q[:, 1]) < 0).all()
