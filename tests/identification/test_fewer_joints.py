"""A log of fewer joints than the robot's file: two arms, of which the left has a finger."""

import json

import numpy as np
import pytest

import armwright as aw
from armwright.cli.main import main
from armwright.viewer.sources import clips_of

pytestmark = pytest.mark.filterwarnings("ignore::armwright.ArmwrightWarning")

T = np.arange(800) / 100
NAMES = ["left1", "left2", "finger", "right1", "right2"]
PARENTS = ["base", "left1", "left2", "base", "right1"]
PHASES = T[:, None] * [1.3, 2.1, 0, 1.7, 0.9] + [0, 1, 0, 2, 3]
Q = np.sin(PHASES)
QD, QDD = np.cos(PHASES) * [1.3, 2.1, 0, 1.7, 0.9], -Q * np.square([1.3, 2.1, 0, 1.7, 0.9])


def urdf(mass):
    text = '<robot name="two"><link name="base"/>'
    for name, parent in zip(NAMES, PARENTS, strict=True):
        kind, m, most = ("prismatic", 0.02, 0.04) if name == "finger" else ("revolute", mass, 3)
        text += f"""<link name="{name}"><inertial><origin xyz="0.2 0 0"/><mass value="{m}"/>
          <inertia ixx="{m / 99}" iyy="{m / 80}" izz="{m / 80}" ixy="0" ixz="0" iyz="0"/></inertial></link>
          <joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{name}"/>
          <origin xyz="0.4 0 0"/><axis xyz="0 1 0"/>
          <limit lower="{-most}" upper="{most}" effort="300" velocity="9"/></joint>"""
    return text + "</robot>"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    for name, mass in ("two.urdf", 2.0), ("true.urdf", 2.4):
        (folder / name).write_text(urdf(mass))
    return folder


@pytest.fixture(scope="module")
def robot(folder):
    return aw.load(folder / "two.urdf", tip="left2")


@pytest.fixture(scope="module")
def tau(folder):
    return aw.load(folder / "true.urdf").inverse_dynamics(Q, QD, QDD)


@pytest.fixture
def write(folder, tau):
    def write(positions, torques=None, q=Q, header=None):
        columns = {f"q_{x}": q[:, NAMES.index(x)] for x in positions}
        columns |= {f"tau_{x}": tau[:, NAMES.index(x)] for x in torques or positions}
        header = header or ",".join(["t", *columns])
        np.savetxt(folder / "log.csv", np.column_stack([T, *columns.values()]), delimiter=",", header=header)
        return folder / "log.csv"

    return write


def test_the_whole_robot_plays_a_log_of_some_joints(robot, write):
    log = aw.read_log(write(NAMES[1:], NAMES[3:]), robot)
    turned = aw.Log(T, Q[:, ::-1], Q, joint_names=NAMES[::-1])
    held = np.column_stack([0 * T, 0 * T + np.median(Q[:, 1]), Q[:, 2:]])
    for motion, q in (log, held), (turned, Q):
        np.testing.assert_allclose(clips_of(robot, motion)["motion"].every[0].q, q, atol=1e-12)


def test_one_arm_is_fitted_while_the_other_moves(robot, write, tau):
    log = aw.read_log(write(NAMES[:2]), robot)
    assert log.joint_names == ("left1", "left2") and log.held == dict.fromkeys(NAMES[2:], 0.0)
    with pytest.warns(aw.ArmwrightWarning, match="lock them: finger at 0, right1 at 0"):
        fit = aw.identify(robot, log, validation=log)
    assert (
        fit.robot.joint_names == log.joint_names and fit.errors.percent < 0.5 < 10 < fit.errors.percent_before
    )
    np.testing.assert_allclose(
        fit.robot.inverse_dynamics(Q[:, :2], QD[:, :2], QDD[:, :2]), tau[:, :2], atol=0.1
    )
    assert aw.identify(robot, aw.Log(T, Q[:, :2], tau[:, :2], joint_names=NAMES[:2])).nominal.dof == 2
    other = aw.read_log(write(NAMES[3:]), robot)
    with pytest.raises(aw.InputError, match="has the joints 'right1', 'right2'"):
        fit.errors_on(other)
    with pytest.raises(aw.InputError, match="different joints"):
        aw.identify(robot, [log, other])


def test_numbered_columns_skip_a_gripper_but_never_choose_an_arm(robot, write):
    arms = [x for x in NAMES if x != "finger"]
    log = aw.read_log(write(arms, header="t,q1,q2,q3,q4,tau1,tau2,tau3,tau4"), robot)
    assert log.joint_names == tuple(arms) and np.allclose(log.q, Q[:, [0, 1, 3, 4]])
    path = write(NAMES[3:], header="t,q1,q2,tau1,tau2")
    with pytest.raises(aw.InputError, match="joints="):
        aw.read_log(path, robot)
    assert np.allclose(aw.read_log(path, robot, joints=["right2", "right1"]).q, Q[:, [4, 3]])
    for ratios in [7, 9], [1, 1, 1, 7, 9]:
        log = aw.read_log(path, robot, joints=NAMES[3:], transmission=ratios)
        np.testing.assert_allclose(log.transmission, np.diag([7, 9]))


def test_a_joint_that_bears_on_the_others_is_never_guessed(robot, write):
    for logged, lacking in ("left1", "left2"), ("left2", "left1"):
        with pytest.raises(aw.InputError, match=f"no positions of '{lacking}'"):
            aw.read_log(write([logged]), robot)
        with pytest.raises(aw.InputError, match=f"no torques of '{lacking}'"):
            aw.read_log(write(NAMES[:2], [logged]), robot)
    still = Q * [0, 1, 1, 1, 1] + [0.7, 0, 0.03, 0, 0]
    log = aw.read_log(write(NAMES[:3], ["left2"], still), robot)
    assert (log.held["left1"], log.held["finger"]) == pytest.approx((0.7, 0.03))
    with pytest.raises(aw.InputError, match=r"at 0\.7 in one run and at 1\.4"):
        aw.identify(robot, [log, aw.read_log(write(NAMES[:3], ["left2"], 2 * still), robot)])


def test_the_command_says_what_it_left_out_and_locked(folder, write, capsys):
    lines = write(NAMES[:2]).read_text().splitlines()
    (folder / "log.csv").write_text("\n".join(lines)[:-30])
    words = ["identify", str(folder / "two.urdf"), str(folder / "log.csv"), "--tip", "left2"]
    assert main([*words, "--transmission", "50,50", "-o", str(folder / "fit.urdf")]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "1 row was left out: 1 cut off" in printed and "lock them: finger at 0" in printed
    fitted = aw.load(folder / "fit.urdf")
    assert len(aw.read_uncertainty(folder / "fit.urdf").sample(fitted, 2)) == 2 == fitted.dof
    words[2:3] = f"q={folder / 'log.csv'}", f"tau={folder / 'log.csv'}"
    assert main([*words, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["left_out"] == {"cut off at the end of the file": 2}
