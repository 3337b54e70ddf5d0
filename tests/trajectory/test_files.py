from dataclasses import replace

import numpy as np
import pytest
import support
import yaml
from scipy.interpolate import BPoly
from support import assert_close

import armwright as aw


@pytest.mark.parametrize(("name", "rate"), [("move.csv", 1000), ("move.yaml", 300), ("move.csv", 50)])
def test_a_file_is_within_the_limits_between_its_rows(arm, tmp_path, name, rate):
    limits = {"max_velocity": 6.0, "max_acceleration": 60.0}
    move = aw.time_optimal(arm.robot, aw.spline(arm.waypoints(np.random.default_rng(0), 4)), **limits)
    written = aw.write_trajectory(tmp_path / name, arm.robot, move, rate, **limits)
    read = aw.read_trajectory(tmp_path / name, arm.robot)
    assert_close(np.diff(read.breaks), np.full(len(read.breaks) - 1, 1 / rate), 1e-6)
    assert read.duration < 1.02 * move.duration + 3 / rate
    assert_close(np.array([read.start, read.end]), [move.start, move.end])
    t = np.linspace(0, read.duration, 7000)
    assert_close(read(t).qdd, written(t).qdd, 1e-6)
    assert arm.shares(read, 7000, **limits).max() <= 1.001


def test_the_yaml_is_a_joint_trajectory_that_quintics_can_follow(arm, tmp_path):
    move = aw.trapezoidal(np.zeros(4), [1, 0, -1, 0.5], robot=arm.robot, max_acceleration=5.0)
    aw.write_trajectory(tmp_path / "a.yaml", arm.robot, move, 100, effort=True, max_acceleration=5.0)
    message = yaml.safe_load((tmp_path / "a.yaml").read_text())
    assert message["joint_names"] == ["j1", "j2", "j3", "j4"]
    t = [p["time_from_start"]["sec"] + 1e-9 * p["time_from_start"]["nanosec"] for p in message["points"]]
    rows = np.array(
        [[p[k] for k in ("positions", "velocities", "accelerations", "effort")] for p in message["points"]]
    )
    assert rows.dtype == float and not rows[-1, 1].any()
    assert_close(rows[:, 3], arm.torque(aw.Reference(*rows[:, :3].swapaxes(0, 1))))
    assert abs(BPoly.from_derivatives(t, rows[:, :3, 0])(np.linspace(0, t[-1], 9000), 2)).max() < 5.005


def test_rows_meet_jerk_limits(arm):
    move = aw.trapezoidal(np.zeros(4), np.ones(4), robot=arm.robot, max_acceleration=5.0)
    for jerk in (1000.0, 50.0):
        with pytest.warns(aw.ArmwrightWarning, match="slowed") if jerk < 100 else np.errstate():
            rows = aw.resample(arm.robot, move, max_jerk=jerk)
        qdd = rows(np.arange(-1, len(rows.breaks) + 1) * 1e-3).qdd
        assert abs(np.diff(qdd, axis=0)).max() <= 1.001e-3 * jerk
        assert (rows.duration < move.duration + 0.015) == (jerk > 100)


def test_a_smooth_motion_keeps_its_times_and_moving_ends(arm):
    points, times = 0.3 * arm.waypoints(np.random.default_rng(0), 4), [0, 1, 2.5, 4]
    assert_close(aw.resample(arm.robot, aw.spline(points, times))(times).q, points)
    limits = {"max_acceleration": 5.0, "max_jerk": 100.0}
    move = aw.jerk_limited(points[0], points[1], qd0=0.5, qd1=-0.2, robot=arm.robot, **limits)
    rows = aw.resample(arm.robot, move, **limits)
    assert_close(rows([0, rows.duration]).qd, move([0, move.duration]).qd, 1e-3)
    assert aw.check_trajectory(arm.robot, rows, **limits).jerk.share.max() < 1.001


@pytest.mark.parametrize("suffix", [".csv", ".yaml"])
def test_joints_match_by_name_whatever_the_name(tmp_path, suffix):
    description = aw.two_link().description
    names = iter(['=a, "b": #c', "관절 [no]"])
    joints = [replace(joint, name=next(names)) if joint.moves else joint for joint in description.joints]
    robot = aw.Robot(replace(description, joints=joints))
    aw.write_trajectory(tmp_path / f"a{suffix}", robot, aw.quintic([0, 1], [2, 3], 0.1))
    swapped = robot.with_joint_order(robot.joint_names[::-1])
    assert_close(aw.read_trajectory(tmp_path / f"a{suffix}", swapped).end, [3, 2])


POINT = "{positions: [%s], time_from_start: {secs: %d, nsecs: 500000000}}"
TWO = "joint_names: [j1, j2, j3, j4]\npoints: [%s, %s]\n---\n"


def test_positions_alone_become_a_spline(arm, tmp_path):
    (tmp_path / "a.yml").write_text(TWO % (POINT % ("0, 0, 0, 0", 0), POINT % ("1e-1, 0, 0, 1", 2)))
    (tmp_path / "a.csv").write_text("Run 4\n\nTime (ms);Q1;Q2;Q3;Q4\n500;0;0;0;0\n2500;0,1;0;0;1\n")
    for name in ("a.yml", "a.csv"):
        assert_close(aw.read_trajectory(tmp_path / name, arm.robot)(1.0).qd, [0.075, 0, 0, 0.75])


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.csv", "q1,q2,q3,q4\n0,0,0,0\n", "no time column"),
        ("a.csv", "t,q1,q2,q3,q4\n1,0,0,0,0\n0.5,1,0,0,0\n", "line 3: the time 0.5 s is not after 1 s"),
        (
            "a.yaml",
            TWO % (POINT % ("0, 0, 0, 0", 0), POINT % ("0, 0, 0", 1)),
            "point 2: positions must be a list of 4",
        ),
        ("a.yaml", TWO % (POINT % ("0, 0, 0, .nan", 0), POINT % ("0, 0, 0, 0", 1)), "point 1: .* finite"),
        ("a.yaml", "joint_names: [j1]\npoints: []", "moves the joints 'j1', but"),
        ("a.yaml", "a: [", "not valid YAML"),
        ("a.yaml", "- 1", "not a JointTrajectory"),
    ],
)
def test_a_broken_file_is_named(arm, tmp_path, name, text, words):
    (tmp_path / name).write_text(text)
    with pytest.raises(aw.InputError, match=words):
        aw.read_trajectory(tmp_path / name, arm.robot)


def test_moveit_limits(arm, tmp_path):
    (tmp_path / "l.yaml").write_text(
        "default_velocity_scaling_factor: 0.1\ndefault_acceleration_scaling_factor: 0.5\njoint_limits:\n"
        "  j1: {has_velocity_limits: true, max_velocity: !degrees 90,"
        " has_acceleration_limits: false, max_acceleration: 0}\n"
        "  j2: {has_acceleration_limits: true, max_acceleration: 1e1,"
        " has_deceleration_limits: true, max_deceleration: -7}\n"
        "  j3: {has_velocity_limits: false, max_velocity: 9,"
        " has_position_limits: true, min_position: -1, max_position: 0}\n"
        "  finger: {max_jerk: 1}\n"
    )
    with pytest.warns(aw.ArmwrightWarning, match="'finger'"):
        limits = aw.with_moveit_limits(arm.robot, tmp_path / "l.yaml", scaled=False).limits
        scaled = aw.with_moveit_limits(arm.robot, tmp_path / "l.yaml").limits
    assert_close(scaled.velocity, 0.1 * limits.velocity)
    assert scaled.acceleration[1] == 3.5
    assert limits.velocity.tolist() == [np.pi / 2, 3, 3, 3]
    assert limits.acceleration.tolist() == [np.inf, 7, np.inf, np.inf]
    assert (limits.lower[2], limits.upper[2]) == (-1, 0)
    for text, words in {
        "joint_limits: {j1: {max_velocty: 1}}": "Did you mean 'max_velocity'",
        "joint_limits: {j1: {has_jerk_limits: true}}": "max_jerk must be a finite number, not nothing",
        "joint_limits:\n  j1:\n    max_jerk: 1,5": "not '1,5'",
        "joint_limits: {J1: {max_jerk: 1}}": "Unknown joint 'J1'",
        "default_velocity_scaling_factor: 10\njoint_limits: {j1: {}}": "at most 1, not 10",
        "limits: 3": "no `joint_limits:` section",
    }.items():
        (tmp_path / "l.yaml").write_text(text)
        with pytest.raises(aw.InputError, match=words):
            aw.with_moveit_limits(arm.robot, tmp_path / "l.yaml")


@support.needs_shared
def test_universal_robots_own_limits_file(ur5e):
    limits = aw.with_moveit_limits(
        ur5e, support.ROBOTS / "ur_description/config/ur10e/joint_limits.yaml"
    ).limits
    assert_close(np.degrees(limits.velocity), [120, 120, 180, 180, 180, 180])


@pytest.mark.parametrize("name", ["a\u2028 b", "a\u2029", 'q: "x" #', "null", "épaule"])
def test_any_joint_name_survives_the_yaml(pendulum, tmp_path, name):
    joints = [replace(joint, name=name) for joint in pendulum.description.joints]
    robot = aw.Robot(replace(pendulum.description, joints=joints))
    aw.write_trajectory(tmp_path / "a.yaml", robot, aw.quintic([0.0], [1.0], 1.0), 10)
    assert yaml.safe_load((tmp_path / "a.yaml").read_bytes())["joint_names"] == [name]
    assert_close(aw.read_trajectory(tmp_path / "a.yaml", robot).end, [1.0])
