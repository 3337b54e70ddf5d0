"""Each file in quirks/ gives the outcome that its comment states."""

from math import inf, pi
from pathlib import Path

import numpy as np
import pytest
from support import assert_close, load_quietly

import armwright as aw

QUIRKS = Path(__file__).parent / "quirks"
pytestmark = pytest.mark.filterwarnings("error::armwright.ArmwrightWarning")


def load(name):
    return aw.load(QUIRKS / name)


def tip(robot, *q):
    return robot.pose(q)[:3, 3]


def yaw(pose):
    return np.arctan2(pose[1, 0], pose[0, 0])


def test_a_negative_axis_keeps_its_sign():
    robot = load("axis_negative.urdf")
    assert_close(tip(robot, pi / 2), [0, -0.4, 0])
    assert_close(robot.jacobian([0.3])[3:, 0], [0, 0, -1])
    assert (*robot.limits.lower, *robot.limits.upper) == (-0.5, 2)


def test_the_default_axis_is_x():
    assert_close(tip(load("axis_origin_missing.urdf"), pi / 2), [0, 0, 0.4])


def test_a_decimal_comma_is_refused():
    with pytest.raises(aw.DescriptionError, match=r"line 6.*link 'arm'.*\"2,5\""):
        load("comma_decimal.urdf")


def test_continuous_joints_have_no_bounds():
    limits = load("continuous_limits.urdf").limits
    assert limits.lower.tolist() == [-inf] * 3
    assert limits.upper.tolist() == [inf] * 3
    assert limits.effort.tolist() == [inf, 30, 30]
    assert limits.velocity.tolist() == [inf, 3, 3]


def test_a_byte_order_mark_in_a_path_bytes_or_text():
    path = QUIRKS / "encoding_bom.urdf"
    for source in path, str(path), path.read_bytes(), path.read_bytes().decode():
        assert aw.load(source).joint_names == ("épaule_肩",)


def test_an_impossible_tensor_is_kept_with_a_warning():
    with pytest.warns(aw.ArmwrightWarning, match="'arm'.*no real body"):
        assert_close(load("inertia_triangle.urdf").mass_matrix([0]), [[0.06]])


def test_an_inertial_rotation_turns_only_the_tensor():
    assert_close(load("inertial_rotated.urdf").mass_matrix([0]), [[0.05]])


def test_joints_are_depth_first_with_siblings_as_in_the_file():
    assert load("joint_order.urdf").joint_names == ("z_first", "m_second", "a_head")


def test_no_mass_is_invented():
    robot = load("massless_link.urdf")
    assert sum(link.inertia.mass for link in robot.description.links) == 1
    assert_close(robot.mass_matrix([0, 0]), np.diag([0.05, 0.04]))


def test_a_follower_may_come_before_its_leader():
    robot = load("mimic_before_leader.urdf")
    assert robot.joint_names == ("z_drive",)
    assert_close(yaw(robot.pose([0.5], "left")), -0.4)


def test_mimic_joints_may_form_a_chain():
    robot = load("mimic_chain.urdf")
    assert_close([yaw(robot.pose([0.2], frame)) for frame in ("a", "b", "tip")], [0.2, 0.7, 0.5])


def test_a_missing_leader_is_refused():
    with pytest.raises(aw.DescriptionError, match=r"'j2'.*'knuckle'"):
        load("mimic_dangling.urdf")


def test_an_undeclared_prefix_is_ignored():
    assert_close(load("namespace_undeclared.urdf").mass_matrix([0]), [[0.05]])


def test_a_revolute_joint_without_limits_is_unbounded_with_a_warning():
    with pytest.warns(aw.ArmwrightWarning, match="'j1'.*unbounded"):
        limits = load("revolute_no_limit.urdf").limits
    assert (*limits.lower, *limits.upper) == (-inf, inf)


def test_mjcf_classes_inherit():
    robot = load("mjcf_default_classes.xml")
    assert_close(robot.jacobian([0, 0]).T, [[0, 0, -0.3, 0, 1, 0], [-1, 0, 0, 0, 0, 0]])
    assert (robot.limits.lower[1], robot.limits.upper[1]) == (0, 0.05)
    drives = robot.model.drives
    assert_close([drives.rotor_inertia, drives.damping, drives.friction], [[0.2, 0.2], [0, 7], [0.3, 0.3]])


def test_mjcf_angles_are_degrees_about_moving_axes():
    robot = load("mjcf_euler_degrees.xml")
    assert_close(tip(robot, 0), [0, 0.4, 0])
    assert_close([*robot.limits.lower, *robot.limits.upper], [-pi / 4, pi / 2])


def test_the_joints_of_one_mjcf_body_apply_in_order():
    assert_close(tip(load("mjcf_root_joints.xml"), 0.2, pi / 2), [0.2, 0.4, 0.5])


def test_an_sdf_axis_in_the_model_frame():
    robot = load_quietly(QUIRKS / "sdf_axis_model_frame.sdf")
    assert_close(robot.pose([0], "j1")[:3, 3], [0.1, 0, 0])
    assert_close(robot.jacobian([0], "j1", axes="local")[3:, 0], [0, 1, 0])
    assert_close(robot.pose([pi / 2], "arm")[:3, 3], [0.1, 0.2, 0])
    assert_close(robot.mass_matrix([0]), [[1 + 0.2**2]])
