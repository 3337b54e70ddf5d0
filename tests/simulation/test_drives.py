"""Each effect of a drive against a closed form, or against SciPy's stiff solver on equations written here."""

import numpy as np
import pytest
from rigs import push, slider, with_drives
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from support import assert_close

import armwright as aw


def radau(slope, start, t):
    return solve_ivp(lambda _, y: slope(*y), (0, t[-1]), start, "Radau", t_eval=t, rtol=1e-10, atol=1e-13).y


@pytest.mark.parametrize("elastic", [{}, {"rotor_inertia": 0.5, "stiffness": 1e8}], ids=["rigid", "elastic"])
def test_breaking_away_takes_friction_plus_stiction(elastic):
    robot = slider(friction=1.0, stiction=0.5, **elastic)
    assert np.abs(push(robot, 1.499, 10.0).q).max() < 1e-12
    assert push(robot, 1.501, 2.0).qd[-1, 0] > 0.05


def test_stribeck_and_square_root_friction_follow_their_curve():
    robot = slider(
        damping=0.3, friction=1.0, stiction=0.5, stribeck_velocity=0.2, root_friction=0.8, offset=-0.1
    )

    def lost(v):
        return 0.3 * v + 1.0 + 0.5 * np.exp(-((v / 0.2) ** 2)) + 0.8 * np.sqrt(v) - 0.1

    run = push(robot, 2.0, 3.0, qd0=[0.01])
    assert_close(run.q[:, 0], radau(lambda x, v: (v, (2.0 - lost(v)) / 2.0), [0, 0.01], run.t)[0], 1e-8)
    assert_close(robot.inverse_dynamics([0], [0.15], [0]), [lost(0.15)])
    assert_close(robot.inverse_dynamics([0], [-0.15], [0]), [-lost(0.15) - 0.2])


def test_square_root_friction_on_a_feather_reaches_its_terminal_velocity_from_rest():
    run = push(slider(mass=1e-6, root_friction=2.0), 1.0, 0.1)
    assert_close(run.qd[30:, 0], np.full(71, 0.25), 1e-6)


@pytest.mark.parametrize(
    ("force", "acceleration"),
    [(30.0, 30 / 1.2 / 2 - 9.81), (10.0, 10 / 0.8 / 2 - 9.81), (16.0, 0), (23.5, 0)],
)
def test_friction_grows_with_the_load_when_lifting_and_lowering(force, acceleration):
    hoist = slider(load_friction=0.2).with_gravity([-9.81, 0, 0])  # holds between 15.7 N and 23.5 N
    run = push(hoist, force, 1.0)
    assert (run.qd[-1, 0] - run.qd[500, 0]) / 0.5 == pytest.approx(acceleration, abs=1e-9)
    if acceleration:
        assert_close(hoist.forward_dynamics([0], run.qd[-1], [force]), [acceleration])
        assert_close(hoist.inverse_dynamics([0], run.qd[-1], [acceleration]), [force])


@pytest.mark.parametrize("force", [0.5, 3.0])
def test_dahl_friction_creeps_like_a_spring_and_then_slides(force):
    robot = slider(friction=1.0, presliding=1e-3, damping=2.0)
    run = push(robot, force, 1.0)
    exact = radau(lambda x, v, f: (v, (force - f - 2 * v) / 2, (v - abs(v) * f) / 1e-3), [0, 0, 0], run.t)
    assert_close(run.q[:, 0], exact[0], 1e-3)


@pytest.mark.parametrize("force", [1.2, 1.6, 30.0])
def test_lugre_friction_is_stable_and_right_at_default_settings(force):
    """Canudas de Wit's bristles, whose state relaxes at up to 1e6 per second here."""
    s0, s1 = 1e5, np.sqrt(1e5)
    robot = slider(
        1.0,
        friction=1.0,
        stiction=0.5,
        stribeck_velocity=1e-3,
        damping=0.4,
        bristle_stiffness=s0,
        bristle_damping=s1,
    )

    def slope(x, v, z):
        rate = v - s0 * abs(v) * z / (1.0 + 0.5 * np.exp(-((v / 1e-3) ** 2)))
        return v, force - s0 * z - s1 * rate - 0.4 * v, rate

    run = push(robot, force, 0.5)
    assert_close(run.q[:, 0], radau(slope, [0, 0, 0], run.t)[0], 5e-3)


@pytest.mark.parametrize("stiffness", [1e3, 2e4, 1e7])
def test_an_elastic_drive_rings_at_its_frequency_even_above_the_step_rate(stiffness):
    rotor, link = 0.5, 2.0
    w = np.sqrt(stiffness * (1 / rotor + 1 / link))
    run = push(slider(link, rotor_inertia=rotor, stiffness=stiffness), 1.0, 60 / w)
    twist = link / (rotor + link) / stiffness * (1 - np.cos(w * run.t))
    np.testing.assert_allclose(
        (run.q_motor - run.q)[:, 0], twist, atol=0.01 * link / (rotor + link) / stiffness * 2
    )
    assert_close((rotor * run.q_motor + link * run.q)[:, 0], run.t**2 / 2)


def test_elastic_drives_start_wound_up_and_match_the_stiff_solver():
    rigid, K, D, J, B = aw.two_link(), np.array([2e4, 5e3]), np.array([8.0, 2.0]), np.array([1.0, 0.3]), 3.0
    robot = with_drives(
        rigid, *(aw.Drive(j, B, stiffness=k, spring_damping=d) for j, k, d in zip(J, K, D, strict=True))
    )
    hold = rigid.gravity_torque([0, 0])
    assert np.abs(push(robot, hold, 0.2).q).max() < 1e-12

    def slope(*y):
        q, motor, qd, rate = np.reshape(y, (4, 2))
        spring = K * (motor - q) + D * (rate - qd)
        return *qd, *rate, *rigid.forward_dynamics(q, qd, spring), *((hold + 5.0 - spring - B * rate) / J)

    run = push(robot, hold + 5.0, 0.3)
    assert_close(
        np.hstack([run.q, run.q_motor]), radau(slope, [0, 0, *(hold / K), 0, 0, 0, 0], run.t)[:4].T, 1e-5
    )


@pytest.mark.parametrize(
    "spring", [{}, {"stiffness": 1e6, "spring_damping": 200.0}], ids=["default", "given"]
)
def test_backlash_has_its_gap(spring):
    robot = slider(rotor_inertia=0.5, backlash=0.004, damping=20.0, **spring)
    setup = aw.Setup(servo=aw.Servo(kp=2000, kd=50))
    run = aw.simulate(
        robot,
        None,
        lambda s: aw.Reference(0.02 * np.sin(2 * s)[:, None], *[0 * s[:, None]] * 2),
        4.0,
        setup=setup,
    )
    twist = (run.q_motor - run.q)[:, 0]
    assert np.ptp(twist) == pytest.approx(0.004, rel=0.02)
    assert not run.q[: np.argmax(twist >= 0.002) - 1].any()  # the link waits until the gap has closed


def test_a_coupled_drive_has_its_inertia_and_friction_on_the_sum_of_its_joints():
    rigid = aw.two_link().with_gravity([0, 0, 0])
    robot = with_drives(rigid, aw.Drive(0.2), aw.Drive(0.4, 0.5, 2.0, coupling={"joint1": 1.0}))
    q, qd, qdd = np.array([[0.3, 0.8], [1.0, -0.4], [0.5, 2.0]])
    motor = 0.4 * qdd.sum() + 0.5 * qd.sum() + 2.0
    assert_close(
        robot.inverse_dynamics(q, qd, qdd),
        rigid.inverse_dynamics(q, qd, qdd) + np.array([0.2 * 0.5 + motor, motor]),
    )
    assert_close(robot.mass_matrix(q), rigid.mass_matrix(q) + np.array([[0.6, 0.4], [0.4, 0.4]]))

    run = push(robot, [1.0, 0.0], 1.0, q0=q)  # too weak to turn motor 2, so the forearm keeps its direction
    assert run.q[-1, 0] > 0.45
    assert np.ptp(run.q.sum(axis=1)) < 1e-12
    run = push(robot, [9.0, 8.0], 0.3, q0=q, qd0=qd)
    exact = radau(lambda *y: (*y[2:], *robot.forward_dynamics(y[:2], y[2:], [9.0, 8.0])), [*q, *qd], run.t)
    assert_close(run.q, exact[:2].T, 1e-8)


def test_terminal_velocity_with_every_steady_term_is_the_one_that_inverse_dynamics_gives():
    robot = slider(
        damping=5.0, friction=1.0, stiction=0.4, stribeck_velocity=0.5, root_friction=1.0, offset=0.2
    )
    expected = brentq(lambda v: robot.inverse_dynamics([0], [v], [0])[0] + 4.0, -10, -1e-6)
    assert push(robot, -4.0, 10.0).qd[-1, 0] == pytest.approx(expected, rel=1e-8)
