import numpy as np
import pytest
from control_support import HOME, PANDA, simulate
from scipy.spatial.transform import Rotation
from support import assert_close, random_urdf

import armwright as aw

STIFFNESS = np.array([800.0, 500, 1000, 30, 40, 20])
PUSH = np.array([8.0, -6, 12, 0.5, -0.4, 0.3])
INERTIA = np.array([4.0, 6, 5, 0.1, 0.2, 0.05])
UR5E, UR_HOME = aw.load("ur5e"), np.array([0.0, -1.2, 1.5, -1.8, -1.5, 0])


def deflection(robot, q, q_ref):
    actual, wanted = robot.pose(q), robot.pose(q_ref)
    turn = Rotation.from_matrix(actual[..., :3, :3] @ wanted[:3, :3].T).as_rotvec()
    return np.concatenate([actual[..., :3, 3] - wanted[:3, 3], turn], axis=-1)


def pushed(robot, law, q, wrench, duration=3.0, dt=1e-3):
    return simulate(robot, law, q, duration, dt, setup=aw.Setup(wrenches={robot.tip: wrench}))


@pytest.mark.parametrize("inertia", [None, INERTIA])
@pytest.mark.parametrize(("robot", "q"), [(PANDA, HOME), (UR5E, UR_HOME)])
def test_the_tool_deflects_by_force_over_stiffness(robot, q, inertia):
    run = pushed(robot, aw.CartesianImpedance(robot, stiffness=STIFFNESS, inertia=inertia), q, PUSH)
    np.testing.assert_allclose(deflection(robot, run.q[-1], q), PUSH / STIFFNESS, rtol=0.01)


def test_stiffness_can_be_given_in_the_tools_axes():
    run = pushed(PANDA, aw.CartesianImpedance(PANDA, stiffness=STIFFNESS, axes="local"), HOME, PUSH)
    R = np.kron(np.eye(2), PANDA.pose(HOME)[:3, :3])
    assert_close(deflection(PANDA, run.q[-1], HOME), R @ (R.T @ PUSH / STIFFNESS), 0.01)


def test_the_tool_shows_its_target_mass_and_damping():
    damping = 0.6 * np.sqrt(STIFFNESS * INERTIA)
    law = aw.CartesianImpedance(PANDA, stiffness=STIFFNESS, damping=damping, inertia=INERTIA)
    run = pushed(PANDA, law, HOME, PUSH, 1.0, 1e-4)
    x = deflection(PANDA, run.q, HOME)
    v = np.gradient(x, run.t, axis=0)
    a = np.gradient(v, run.t, axis=0)
    for i in range(6):
        terms = np.column_stack([a[:, i], v[:, i], x[:, i]])[2:-2]
        fit = np.linalg.lstsq(terms, np.full(len(terms), PUSH[i]))[0]
        np.testing.assert_allclose(fit, [INERTIA[i], damping[i], STIFFNESS[i]], rtol=0.01)


def test_without_a_sensor_the_tool_has_the_arms_own_inertia_and_the_given_damping():
    damping = np.array([60.0, 50, 40, 0.3, 0.3, 0.1])
    law, twist = aw.CartesianImpedance(UR5E, stiffness=0, damping=damping), 0.01 * np.arange(1, 7)
    qd, rest = np.linalg.solve(UR5E.jacobian(UR_HOME), twist), np.zeros(6)
    tau, _ = law.command(None, aw.State(UR_HOME, qd), aw.Reference(UR_HOME, rest, rest), 1e-6)
    acceleration = UR5E.acceleration(UR_HOME, qd, UR5E.forward_dynamics(UR_HOME, qd, tau))
    assert law.sensed_frame is None
    assert_close(UR5E.task_inertia(UR_HOME) @ acceleration, -damping * twist, 0.01)


def test_the_posture_returns_without_moving_the_tool():
    start = aw.solve_ik(PANDA, PANDA.pose(HOME), q0=HOME + np.array([0.3, 0, -0.3, 0, 0, 0, 0])).q
    run = simulate(PANDA, aw.CartesianImpedance(PANDA), HOME, 2.0, q0=start)
    assert np.abs(run.error[0]).max() > 0.1
    assert np.abs(run.error[-1]).max() < 1e-4
    assert np.abs(deflection(PANDA, run.q, HOME)).max() < 2e-3


@pytest.mark.parametrize("inertia", [None, INERTIA])
def test_it_passes_through_and_rests_in_singularities(inertia):
    law, offset = aw.CartesianImpedance(UR5E, inertia=inertia), 0.02 * (-1) ** np.arange(6)
    bent = np.array([0, -1.2, 0.5, -0.5, -0.5, 0])
    for goal in (bent * [1, 1, -1, 1, -1, 1], bent * [1, 1, 0, 1, 0, 1]):  # past, and at, elbow and wrist
        run = simulate(UR5E, law, aw.quintic(bent, goal, 1.5), 4.0, q0=bent + offset)
        assert run.peak_error.max() < 0.1
        assert np.abs(run.error[-1]).max() < 1e-3
        assert not run.saturation.any()


@pytest.mark.parametrize("inertia", [None, INERTIA])
def test_an_arm_with_few_joints_balances_the_spring_along_what_it_can_move(inertia):
    arm, q = aw.two_link(), np.array([0.3, 1.2])
    run = pushed(arm, aw.CartesianImpedance(arm, stiffness=STIFFNESS, inertia=inertia), q, PUSH)
    spring = STIFFNESS * deflection(arm, run.q[-1], q)
    assert_close(arm.wrench_torque(run.q[-1], spring), arm.wrench_torque(run.q[-1], PUSH), 0.01)


def test_a_position_task_leaves_the_rest_to_the_posture():
    law = aw.CartesianImpedance(PANDA, stiffness=500, task="position")
    run = pushed(PANDA, law, HOME, [2, -2, 3, 0, 0, 0])
    np.testing.assert_allclose(deflection(PANDA, run.q[-1], HOME)[:3], [0.004, -0.004, 0.006], rtol=0.01)


def test_a_tree_needs_a_frame_and_its_other_joints_hold_their_posture():
    tree = aw.load(random_urdf(5, 7))
    law, q = aw.CartesianImpedance(tree, "l3"), np.full(tree.dof, 0.4)
    assert np.abs(simulate(tree, law, q, 4.0, q0=q + 0.05).error[-1]).max() < 1e-4


def test_pressing_on_a_plane_gives_the_force_of_the_two_springs():
    height = PANDA.pose(HOME)[2, 3]
    setup = aw.Setup(planes=[aw.Plane([0, 0, height + 0.002], stiffness=9000)])
    run = simulate(PANDA, aw.CartesianImpedance(PANDA, stiffness=STIFFNESS), HOME, 4.0, setup=setup)
    assert deflection(PANDA, run.q[-1], HOME)[2] == pytest.approx(0.002 * 9000 / 10000, rel=0.01)


def test_a_target_inertia_says_that_it_needs_the_wrench():
    law, rest = aw.CartesianImpedance(PANDA, inertia=INERTIA), 0 * HOME
    with pytest.raises(aw.InputError, match=r"as state\.wrench"):
        law.command(None, aw.State(HOME, rest), aw.Reference(HOME, rest, rest), 1e-3)


def test_a_step_becomes_a_move_within_the_speed_limits():
    run = simulate(PANDA, aw.CartesianImpedance(PANDA), HOME + 1.0, 3.0, q0=HOME)
    assert (np.abs(run.qd) < PANDA.limits.velocity).all()
    assert np.abs(run.error[-1]).max() < 1e-3 and run.error.min() > -0.01
