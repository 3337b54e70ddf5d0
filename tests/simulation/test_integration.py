"""The plant against SciPy's solvers on Pinocchio's dynamics, and against closed forms."""

import itertools

import numpy as np
import pytest
from rigs import push, slider
from scipy.integrate import solve_ivp
from support import Reference, assert_close, random_urdf

import armwright as aw
from armwright.simulation.integrator import sliding_velocity


def final_errors(text, steps):
    robot = aw.load(text)
    reference, n = Reference(text, robot.joint_names), robot.dof
    tau, qd0 = np.linspace(-0.3, 0.3, n), np.linspace(1.0, 2.0, n)

    def slope(_, y):
        return np.concatenate(
            [y[n:], reference.forward_dynamics(y[:n], y[n:], tau - reference.friction(y[n:]))]
        )

    exact = solve_ivp(slope, (0, 0.2), [*0 * qd0, *qd0], "DOP853", rtol=1e-13, atol=1e-13).y[:n, -1]
    return np.array([np.abs(push(robot, tau, 0.2, dt, qd0=qd0).q[-1] - exact).max() for dt in steps])


def test_a_rigid_arm_converges_at_fourth_order():
    errors = final_errors(random_urdf(1, 4, chain=True), [4e-3, 2e-3, 1e-3])
    assert errors[-1] < 1e-9
    np.testing.assert_allclose(errors[:-1] / errors[1:], 16, rtol=0.2)


def test_a_damped_arm_converges_at_third_order():
    text = random_urdf(1, 4, chain=True).replace("<limit", '<dynamics damping="0.3"/><limit')
    errors = final_errors(text, [1e-3, 5e-4, 2.5e-4])
    assert errors[0] < 1e-7
    np.testing.assert_allclose(errors[:-1] / errors[1:], 8, rtol=0.2)


def test_a_passive_arm_keeps_its_energy():
    robot = aw.two_link()
    run = aw.simulate(robot, None, [0.5, 0.5], duration=5.0, dt=2e-4)
    kinetic = 0.5 * np.einsum("ti,tij,tj->t", run.qd, robot.mass_matrix(run.q), run.qd)
    energy = kinetic + 9.81 * (2 * np.sin(run.q[:, 0]) + np.sin(run.q.sum(axis=1)))
    assert np.ptp(energy) < 1e-8 < 20 < kinetic.max()


@pytest.mark.parametrize("rate", [5.0, 7450.0, 4e5, 1e9])
@pytest.mark.parametrize("friction", [0.0, 1.0])
def test_stiff_damping_reaches_its_terminal_velocity(rate, friction):
    run = push(slider(damping=2.0 * rate, friction=friction), 3.0, 0.5)
    terminal, t = (3.0 - friction) / (2.0 * rate), run.t[20:]
    np.testing.assert_allclose(run.qd[20:, 0], terminal * (1 - np.exp(-rate * t)), rtol=1e-6)
    np.testing.assert_allclose(run.q[-1, 0], terminal * (0.5 - (1 - np.exp(-rate * 0.5)) / rate), rtol=1e-6)


@pytest.mark.parametrize("force", [0.999, -0.999])
def test_a_joint_under_less_than_its_friction_does_not_move_at_all(force):
    run = push(slider(friction=1.0), force, 10.0)
    assert not run.q.any()
    assert not run.qd.any()


def test_a_sliding_joint_stops_where_it_should_and_stays():
    run = push(slider(friction=1.0), -0.3, 3.0, qd0=[1.0])  # brakes at 0.65 m/s²
    assert run.q[-1, 0] == pytest.approx(1 / (2 * 0.65), abs=1e-6)
    assert not run.qd[run.t > 1 / 0.65 + 0.01].any()


def test_a_joint_that_is_pushed_hard_reverses_without_sticking():
    run = push(slider(friction=1.0), -3.0, 1.5, qd0=[1.0003])  # brakes at 2 m/s², then gains at 1 m/s²
    assert run.qd[-1, 0] == pytest.approx(-1.0, abs=2e-3)


@pytest.mark.parametrize("seed", range(8))
def test_coupled_friction_finds_the_one_consistent_set_of_modes(seed):
    text, rng, h = (
        random_urdf(seed, 4, chain=True, drives=True, kinds=["revolute"]),
        np.random.default_rng(seed),
        0.01,
    )
    robot = aw.load(text)
    reference = Reference(text, robot.joint_names)
    q, qd, net = rng.normal(size=(3, 4)) * [[1], [0.01], [0.7]]
    M, f = reference.mass_matrix(q), reference.model.friction
    A, momentum = M + h * np.diag(reference.model.damping), M @ qd + h * net

    consistent = []
    for modes in map(np.array, itertools.product([-1, 0, 1], repeat=4)):
        free, v = modes != 0, np.zeros(4)
        v[free] = np.linalg.solve(A[np.ix_(free, free)], (momentum - h * f * modes)[free])
        if (v * modes >= 0).all() and (np.abs(momentum - A @ v) <= h * f)[~free].all():
            consistent.append(v)
    (expected,) = consistent
    assert_close(
        sliding_velocity(robot.model, A, momentum, h * f, rng.choice([-1.0, 0.0, 1.0], 4))[0], expected
    )


def test_torque_is_limited_and_the_run_says_so():
    run = push(slider(limits=aw.JointLimits(effort=4.0)), 10.0, 1.0)
    assert (run.peak_torque, run.saturation, run.q[-1]) == (4.0, 1.0, pytest.approx(1.0))
    assert push(slider(limits=aw.JointLimits(effort=4.0)), 3.9, 1.0).saturation == 0.0
