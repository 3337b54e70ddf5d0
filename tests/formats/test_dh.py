"""Denavit-Hartenberg tables, and the built-in arms that are written as such."""

import numpy as np
import pytest
from support import URDF_PATHS, assert_close, needs_shared, pin

import armwright as aw

ROW = 'version = 1\nconvention = "standard"\n[[joint]]\na = 1\n'


def about_z(theta, d):
    return pin.SE3(pin.rpy.rpyToMatrix(0, 0, theta), np.array([0, 0, d]))


def about_x(alpha, a):
    return pin.SE3(pin.rpy.rpyToMatrix(alpha, 0, 0), np.array([a, 0, 0]))


@pytest.mark.parametrize("convention", ["standard", "modified"])
def test_random_tables_agree_with_pinocchio(convention):
    rng = np.random.default_rng(0)
    text, model, after = f'version = 1\nconvention = "{convention}"\n', pin.Model(), pin.SE3.Identity()
    q, qd, qdd = rng.uniform(-1, 1, (3, 5))
    pose = pin.SE3.Identity()
    for i, (a, alpha, d, theta, *com) in enumerate(rng.uniform(-1, 1, (5, 7)).tolist()):
        slides = i == 2
        text += (
            f'[[joint]]\ntype = "{"prismatic" if slides else "revolute"}"\na = {a}\nd = {d}\n'
            f'theta = {theta}\nalpha = "{np.degrees(alpha)}deg"\nmass = 2\ncom = {com}\n'
            "inertia = { ixx = 0.2, iyy = 0.3, izz = 0.4, ixz = 0.01 }\n"
        )
        Z, X = about_z(theta + q[i] * (not slides), d + q[i] * slides), about_x(alpha, a)
        pose *= Z * X if convention == "standard" else X * Z
        before = after * about_z(theta, d) if convention == "standard" else X * about_z(theta, d)
        after = X if convention == "standard" else after
        model.addJoint(i, pin.JointModelPZ() if slides else pin.JointModelRZ(), before, f"j{i}")
        tensor = np.array([[0.2, 0, 0.01], [0, 0.3, 0], [0.01, 0, 0.4]])
        model.appendBodyToJoint(i + 1, pin.Inertia(2, np.array(com), tensor), after)
    robot = aw.load(text)
    assert_close(robot.pose(q), pose.homogeneous)
    assert_close(robot.inverse_dynamics(q, qd, qdd), pin.rnea(model, model.createData(), q, qd, qdd))


def test_units_read_as_their_si_values():
    typed = 'd = "250mm"\nalpha = "1e-2deg"\nvelocity = "30rpm"\nmass = "2kg"\ncom = ["1cm", "1/4", 0]'
    plain = f"d = 0.25\nalpha = {np.radians(0.01)}\nvelocity = {np.pi}\nmass = 2\ncom = [0.01, 0.25, 0]"
    assert aw.load(ROW + typed).model == aw.load(ROW + plain).model
    assert aw.load(ROW + "lower = -inf\nupper = 1e16").limits.upper == [np.inf]


def test_a_file_saved_on_windows(tmp_path):
    (tmp_path / "arm.TOML").write_text(ROW, encoding="utf-8-sig", newline="\r\n")
    assert aw.load(tmp_path / "arm.TOML").model == aw.load(ROW).model


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ROW.replace("version = 1", "version = 2"), "version 2.*Upgrade"),
        (ROW.replace("version = 1", ""), "version = 1"),
        (ROW.replace('convention = "standard"', ""), "'standard' or 'modified'"),
        (ROW + "aplha = 1", "joint 1.*Did you mean 'alpha'"),
        (ROW + "alpha = 90", 'Write "90deg"'),
        (ROW + "d = 0,5", "line 5"),
        (ROW + 'd = "5deg"', "d must be a finite number such as 0.05 or 50mm"),
        (ROW + 'alpha = "90"', 'Write "90deg"'),
        (ROW + 'type = "prismatic"\nupper = "90deg"', "upper must be"),
        (ROW + "mass = 1\ncom = [0, true, 0]", "com must be"),
        (ROW + "mass = nan", "finite"),
        (ROW + "com = [0, 0, 1]", "need a mass"),
        (ROW + "mass = 1\ninertia = [1, 0, 0, 1, 0, 1]", "must be 3 numbers"),
        (ROW + "<<<<<<< HEAD", "merge conflict"),
        (ROW + "com = " + "[" * 5000, "nested"),
    ],
    ids=range(15),
)
def test_a_broken_table_is_refused_with_its_cause(text, cause):
    with pytest.raises(aw.DescriptionError, match=cause):
        aw.load(text)


@needs_shared
def test_the_built_in_ur5e_is_the_makers():
    result = aw.diff("ur5e", URDF_PATHS["ur5e"], tolerance=1e-8)
    assert (result.same, result.differences, list(result.frames)) == (True, (), ["base", "tool0"])


@needs_shared
def test_the_built_in_panda_is_the_published_one_without_its_hand():
    robot = aw.load("panda").with_payload(0.73).with_payload(0)
    result = aw.diff(robot, aw.load(URDF_PATHS["panda"], lock={"panda_finger_joint1": 0}).rigid())
    assert result.position_error < 1e-12
    assert {d.subject for d in result.differences} == {"panda_hand", "panda_leftfinger", "panda_rightfinger"}


def test_the_puma_at_rest():
    robot = aw.load("puma560")
    assert_close(robot.pose(np.zeros(6))[:3, 3], [0.4318 + 0.0203, -0.15005, 0.672 + 0.4318])
    moment = 17.4 * (0.4318 - 0.3638) + 4.8 * 0.4318 + (0.82 + 0.34 + 0.09) * (0.4318 + 0.0203)
    assert_close(robot.gravity_torque(np.zeros(6))[1], 9.81 * moment)


def test_the_scara_loads_only_its_quill():
    robot, q = aw.load("SCARA"), [0.3, 0.5, 0.1, 1.0]
    reach = 0.325 * np.exp(0.3j) + 0.275 * np.exp(0.8j)
    assert_close(robot.pose(q)[:3, 3], [reach.real, reach.imag, 0.287])
    assert_close(robot.gravity_torque(q), [0, 0, -1.5 * 9.81, 0])


def test_the_two_link_arm_in_closed_form():
    robot = aw.two_link(m1=2, m2=3, l1=0.5, l2=0.4)
    assert_close(robot.gravity_torque([0, 0]), [9.81 * (2 * 0.5 + 3 * 0.9), 9.81 * 3 * 0.4])
    assert_close(np.linalg.det(robot.jacobian([0.2, 0.7])[:2]), 0.5 * 0.4 * np.sin(0.7))
    assert aw.load("two-link").model == aw.two_link().model
