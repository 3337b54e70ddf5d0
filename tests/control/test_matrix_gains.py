"""Gains as matrices, users' gains of any shape and sign, and passive joints."""

import ctypes
from dataclasses import dataclass, replace

import numpy as np
import pytest
from c_support import STRICT, needs, run
from control_support import HOME, PANDA, simulate
from export_support import Exported
from scipy.linalg import expm

import armwright as aw

ARM, MOVE = aw.two_link(), aw.quintic([0, 0], [0.5, 0.8], 0.5)
KP, KD = np.array([[200.0, -60.0], [-60.0, 90.0]]), np.array([[30.0, 8.0], [8.0, 15.0]])


@dataclass(frozen=True)
class StateFeedback(aw.Controller):
    K: np.ndarray = aw.gain(default=np.hstack([KP, KD]), signed=True)

    def step(self, memory, state, ref, dt):
        error = np.hstack([ref.q - state.q, ref.qd - state.qd])
        return self.K @ error + self.robot.gravity_torque(state.q), memory


def test_a_diagonal_matrix_is_its_diagonal():
    law = aw.PID(ARM, kp=np.diag([225.0, 100.0]), kd=np.diag([30.0, 20.0]))
    for name, gain in aw.PID(ARM, kp=[225, 100], kd=[30, 20]).gains.items():
        np.testing.assert_array_equal(law.gains[name], gain)


def test_a_servo_reads_a_diagonal_matrix_too():
    servo = aw.Servo(np.diag([225.0, 100.0]), [[30, 20], [10, 5]])
    assert servo.kp.tolist() == [225, 100] and servo.batch_shape == (2,)


def test_computed_torque_follows_the_matrix_equation():
    done = simulate(ARM, aw.ComputedTorque(ARM, KP, KD), [0.3, 0.4], 0.3, 1e-4, q0=[0.2, 0.6])
    A = np.block([[np.zeros((2, 2)), np.eye(2)], [-KP, -KD]])
    np.testing.assert_allclose(done.error[-1], (expm(0.3 * A) @ [0.1, -0.2, 0, 0])[:2], atol=1e-4)


def test_matrices_may_be_batched_and_equal_a_users_state_feedback():
    scales = np.array([1.0, 2.0])[:, None, None]
    ours = aw.PID(ARM, kp=scales * KP, kd=scales * KD, ki=0)
    theirs = StateFeedback(ARM, scales * np.hstack([KP, KD]))
    assert ours.gain_batches["kp"] == theirs.gain_batches["K"] == replace(ours).gain_batches["kd"] == (2,)
    np.testing.assert_allclose(*(simulate(ARM, law, MOVE).q for law in (ours, theirs)), atol=1e-12)


def test_a_batch_as_long_as_the_joints_gets_its_own_defaults():
    assert aw.ComputedTorque(ARM, kp=[[100], [400]]).gains["kd"].tolist() == [[20, 20], [40, 40]]


@pytest.mark.parametrize("inertia", [None, np.diag([4, 4, 4, 0.2, 0.2, 0.2]) + 0.05])
def test_a_stiffness_matrix_deflects_the_tool_across_the_push(inertia):
    K = np.diag([900.0, 600, 1200, 30, 30, 30])
    K[0, 2] = K[2, 0] = 500.0
    D = np.diag([120.0, 120, 120, 3, 3, 3]) + K / 50
    law, push = aw.CartesianImpedance(PANDA, stiffness=K, damping=D, inertia=inertia), [0, 0, -2, 0, 0, 0]
    done = simulate(PANDA, law, HOME, 4.0, setup=aw.Setup(wrenches={None: push}))
    moved = PANDA.pose(done.q[-1])[:3, 3] - PANDA.pose(HOME)[:3, 3]
    np.testing.assert_allclose(moved, np.linalg.solve(K, push)[:3], atol=2e-5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: aw.PID(ARM, kp=[[100, 200], [300, 400]]), r"symmetric.*kp\[..., None, :\]"),
        (lambda: aw.PID(ARM, kp=[[100, 200], [200, 100]]), "semi-definite"),
        (lambda: aw.SlidingMode(ARM, slope=KD), "takes 2 values"),
        (lambda: aw.Servo(100, KD), "couples joints"),
        (lambda: StateFeedback(ARM, np.ones((4, 2))), r"shape \(2, 4\)"),
        (lambda: aw.export_jtc(aw.PID(ARM, kp=KP), "unused"), "cannot be a matrix"),
    ],
)
def test_a_square_array_is_never_a_silent_batch(make, message):
    with pytest.raises(aw.InputError, match=message):
        make()


@needs("gcc")
@pytest.mark.parametrize("signed", [False, True])
def test_exported_c_takes_and_checks_them(tmp_path, signed):
    arm = ARM.with_limits(effort=200.0, velocity=4.0, lower=-3.0, upper=3.0)
    law = StateFeedback(arm) if signed else aw.Feedforward(arm, kp=KP, kd=KD)
    aw.export_c(law, tmp_path, check=False)
    run("gcc", *STRICT, "ctl.c", "ctl_test.c", "-lm", "-o", "test", cwd=tmp_path)
    assert " 0 of " in run(tmp_path / "test")
    c = Exported(tmp_path, 2).init()
    c.c.ctl_set_gains.restype = ctypes.c_int
    for kp, valid in (
        ([9, -3, -3, 1], True),
        ([1, 2, 2, 1], signed),
        ([5, 1, 0, 5], signed),
        ([np.nan] * 4, False),
    ):
        assert (c.call("set_gains", c.state, np.r_[kp, KD.ravel()]) == 0) == valid


def test_a_passive_joint_gets_no_torque_and_is_saved(tmp_path):
    acrobot = ARM.with_drives(["joint1"], passive=True)
    done = simulate(acrobot, aw.ComputedTorque(acrobot), [-1.2, 0.5], 0.5)
    assert not done.tau[:, 0].any() and done.peak_error[0] > 0.1 and done.peak_error[1] < 1e-2
    aw.save(acrobot, tmp_path / "a.urdf")
    assert aw.load(tmp_path / "a.urdf").limits.effort.tolist() == [0, np.inf]
    assert acrobot.rigid().limits.effort.tolist() == [0, np.inf]
    for refused in (
        lambda: aw.plan(acrobot, [[0, 0], [1, 1]]),
        lambda: aw.Guard(aw.PID(acrobot)),
        lambda: aw.compare(acrobot, {"pid": aw.PID(acrobot)}),
    ):
        with pytest.raises(aw.InputError, match="'joint1' is passive"):
            refused()


def test_an_effort_of_0_beside_real_limits_is_ambiguous(tmp_path):
    aw.save(ARM.with_limits(effort=[7.0, 9.0], lower=-3.0, upper=3.0), tmp_path / "a.urdf")
    text = (tmp_path / "a.urdf").read_text().replace('effort="7"', 'effort="0"')
    with pytest.warns(aw.ArmwrightWarning, match="joint1.*ambiguous"):
        arm = aw.load(text)
    aw.save(arm.with_drives(["joint1"], passive=True), tmp_path / "b.urdf")
    for settled in tmp_path / "b.urdf", text.replace('effort="9"', 'effort="0"'):
        assert not [note for note in aw.load(settled).description.notes if note.code == "ambiguous"]
