import pickle

import numpy as np
import pytest
from c_support import SANITIZERS, STRICT, needs, run
from reckless import CELL, clear_starts
from scipy.optimize import lsq_linear
from scipy.spatial.transform import Rotation
from support import compiling_nothing, load_quietly, random_urdf

import armwright as aw
from armwright.model.model import sampled_poses

PANDA = aw.load("panda")
HOME = np.array([0, -1, 0, -3, 0, 2, 1]) * np.pi / 4
GOAL = PANDA.pose([0.9, 0.2, 0.3, -1.7, 0.4, 2.0, 0.2])


def follow(ik, q, target, steps, dt=0.01, *, braking=False):
    """The positions after each step, and the velocities during it."""
    positions, velocities = [q], [0 * q]
    for _ in range(steps):
        velocities.append(ik.step(positions[-1], target, dt, *velocities[-1:] * braking))
        positions.append(positions[-1] + dt * velocities[-1])
    return np.array(positions), np.array(velocities)


def test_it_ends_where_pose_error_and_posture_balance():
    q, qd = follow(aw.VelocityIK(PANDA, posture=HOME), HOME, GOAL, 100)
    pose = PANDA.pose(q[-1])
    error = np.r_[GOAL[:3, 3] - pose[:3, 3], Rotation.from_matrix(GOAL[:3, :3] @ pose[:3, :3].T).as_rotvec()]
    np.testing.assert_allclose(PANDA.jacobian(q[-1]).T @ error, 1e-4 * (q[-1] - HOME), atol=1e-9)
    assert (np.abs(qd) / PANDA.limits.velocity).max() == pytest.approx(1.0)


def test_a_step_is_bounded_least_squares():
    target, weights = np.array([0.3, 0.02, 0.6]), np.array([1.0, 2.0, 0.5])
    ik = aw.VelocityIK(
        PANDA, aw.FrameTask(position=weights), posture=HOME + 0.1, posture_weight=3.0, velocity=0.095
    )
    error, step = target - PANDA.pose(HOME)[:3, 3], ik.step(HOME, target, 1.0)
    rows = np.vstack([weights[:, None] * PANDA.jacobian(HOME)[:3], 3.0 * np.eye(7)])
    expected = lsq_linear(rows, np.r_[weights * error, np.full(7, 0.3)], (-0.095, 0.095), method="bvls")
    assert 0 < np.count_nonzero(expected.active_mask) < 7
    np.testing.assert_allclose(step, expected.x, atol=2e-3)  # the damping is left out


def test_it_comes_to_rest_short_of_a_target_that_is_out_of_reach():
    arm = aw.load("ur5e")
    q, qd = follow(aw.VelocityIK(arm), np.array([0, -1.2, 1.4, -1.8, -1.6, 0]), [1.05, 0.0, 0.3], 1500)
    assert np.abs(qd[-1]).max() < 1e-2 < np.linalg.norm(arm.pose(q[-1])[:3, 3] - [1.05, 0, 0.3])


def test_one_frame_reaches_a_pose_in_another_that_has_its_own_task():
    robot = load_quietly(random_urdf(2, joints=12, chain=True, kinds=["revolute"]), tip="tip")
    goal = np.linspace(-1, 1, 12)
    targets = [robot.pose(goal, "l6"), robot.pose(goal, relative_to="l6")]
    q, _ = follow(aw.VelocityIK(robot, ["l6", aw.FrameTask("tip", "l6")]), goal + 0.2, targets, 300)
    np.testing.assert_allclose(robot.pose(q[-1]), robot.pose(goal), atol=1e-6)


@pytest.mark.parametrize("braking", [False, True])
def test_reckless_targets_pass_no_limit_and_touch_nothing(braking):
    clearance, limits, dt = aw.Clearance(PANDA, scene=CELL), PANDA.limits, 0.02
    ik = aw.VelocityIK(PANDA, acceleration=10.0 if braking else None, clearance=clearance)
    targets = PANDA.pose(sampled_poses(PANDA.model, 30, homing=False))
    targets[:, :3, 3] *= 1.2
    starts = clear_starts(clearance, 30)
    q, qd = follow(ik, starts, targets, 150, dt, braking=braking)
    assert clearance.free(q).all()
    assert not clearance.free(follow(aw.VelocityIK(PANDA), starts, targets, 150, dt)[0]).all()
    assert np.abs(q[-1] - q[0]).mean() > 0.5
    assert (q > limits.lower - 1e-12).all() and (q < limits.upper + 1e-12).all()
    assert (np.abs(qd) <= limits.velocity).all()
    assert (np.abs(np.diff(qd, axis=0)).max() < 10.000001 * dt) == braking
    with compiling_nothing():
        other = ik.with_clearance(clearance.with_scene(aw.Scene([aw.Sphere(0.1, [0.5, 0, 0.5])])))
        follow(
            pickle.loads(pickle.dumps(other.with_clearance(clearance))), starts, targets, 1, braking=braking
        )


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: aw.VelocityIK(PANDA).step(HOME, GOAL, 0.0), "dt must be above 0"),
        (lambda: aw.VelocityIK(PANDA).step(HOME, 2 * GOAL, 0.01), "target"),
        (lambda: aw.VelocityIK(PANDA).step(HOME * np.nan, GOAL, 0.01), r"q\[0\] is nan"),
        (lambda: aw.VelocityIK(PANDA, acceleration=5).step(HOME, GOAL, 0.01), "present velocities"),
        (lambda: aw.VelocityIK(PANDA, [None, "panda_link4"]).step(HOME, GOAL, 0.01), r"\(2, 4, 4\)"),
        (lambda: aw.VelocityIK(PANDA, "hand_of_nobody"), "hand_of_nobody"),
        (lambda: aw.VelocityIK(PANDA, aw.FrameTask("panda_link4", "panda_link4")), "No joint moves"),
        (lambda: aw.VelocityIK(PANDA, gain=2), "at most 1"),
        (lambda: aw.VelocityIK(PANDA, clearance=CELL), "must be an armwright.Clearance"),
        (lambda: aw.FrameTask(position=[1, 1]), "one weight or three"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(aw.InputError, match=words):
        call()


@needs("gcc")
def test_it_exports(tmp_path):
    arm = aw.two_link()
    ik = aw.VelocityIK(arm, clearance=aw.Clearance(arm, scene=CELL, floor=None), acceleration=5.0)
    aw.export_c(ik, tmp_path, "ik")
    run("gcc", *STRICT, *SANITIZERS, "ik.c", "ik_test.c", "-lm", "-o", "test", cwd=tmp_path)
    assert "0 of 4" in run(tmp_path / "test")
