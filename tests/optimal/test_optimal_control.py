"""`OptimalControl` against Pinocchio, SciPy and the Riccati equation."""

import runpy
import time
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize
from support import URDF_PATHS, compiling_nothing, load_quietly, needs_shared

import armwright as aw

ARM = (
    aw.two_link()
    .with_drives(damping=0.3)
    .with_limits(effort=[45, 14], velocity=2.2, lower=-2, upper=[2, 0.95])
)
Q0, GOAL, STEPS, DT = np.array([-1.5, 0.3]), np.array([-0.8, 1.2]), 11, 0.05


def running(q, qd, tau, goal, weight):
    return [weight * (q - goal), 0.1 * qd, 0.01 * tau]


def terminal(q, qd, goal):
    return np.concatenate([10 * (q - goal), qd])


def constraints(q, qd, tau):
    return [-0.15 - q[0] - q[1], 50.0 - tau @ qd]  # one on the state alone, and one on the power


@pytest.fixture(scope="module")
def bounded():
    parameters = {"goal": GOAL, "weight": 3.0}
    return aw.OptimalControl(
        ARM, STEPS, DT, running, terminal, limits="all", constraints=constraints, parameters=parameters
    )


def rollout(robot, torques, q, qd=0.0, dt=DT):
    states = [(q, qd + 0 * q)]
    for tau in torques:
        q, qd = states[-1]
        qd = qd + dt * robot.forward_dynamics(q, qd, tau)
        states.append((q + dt * qd, qd))
    return np.array(states).swapaxes(0, 1)


@needs_shared
def test_the_reach_benchmark_by_pinocchios_rollout():
    pytest.importorskip("pinocchio")
    from reach_problem import PANDA_GOAL, PANDA_START, judge, reach

    robot = load_quietly(URDF_PATHS["panda"], tip="panda_hand_tcp")
    robot = robot.with_locked(dict.fromkeys(robot.joint_names[7:], 0.0)).rigid()
    goal = robot.pose(PANDA_GOAL)
    best = reach(robot, PANDA_START, goal, "effort").solve(PANDA_START)
    assert best.converged
    assert judge(URDF_PATHS["panda"], robot, PANDA_START)(goal, best.tau) == pytest.approx(8.411097, abs=2e-6)
    assert best.cost == pytest.approx(8.411097, abs=2e-6)
    assert 0.9999 < (abs(best.tau) / robot.limits.effort).max() <= 1
    assert [x.code for x in best.findings] == ["velocity"]  # which was not asked for


def test_every_kind_of_bound_agrees_with_slsqp_on_the_torques(bounded):
    def cost(flat):
        q, qd = rollout(ARM, tau := flat.reshape(-1, 2), Q0)
        steps = np.concatenate(running(q[:-1], qd[:-1], tau, GOAL, 3.0))
        return 0.5 * DT * np.sum(steps**2) + 0.5 * np.sum(terminal(q[-1], qd[-1], GOAL) ** 2)

    def margins(flat):
        q, qd = rollout(ARM, tau := flat.reshape(-1, 2), Q0)
        power = np.sum(tau * qd[:-1], axis=1)
        return [
            ARM.limits.effort - abs(tau),
            2.2 - abs(qd),
            0.95 - q[:, 1],
            -0.15 - q.sum(axis=1),
            50 - power,
        ]

    best = bounded.solve(Q0)
    assert best.converged and not best.findings
    np.testing.assert_allclose(rollout(ARM, best.tau, Q0), [best.q, best.qd], atol=1e-10)
    assert best.cost == pytest.approx(cost(best.tau), rel=1e-10)
    assert all(0 <= x.min() < 1e-4 for x in margins(best.tau)), "each is met, and each matters"
    kept = {"type": "ineq", "fun": lambda flat: np.concatenate(margins(flat), axis=None)}
    peer = minimize(cost, 0.9 * best.tau.ravel(), constraints=kept, method="SLSQP", tol=1e-10)
    assert best.cost == pytest.approx(peer.fun, rel=2e-5)


def test_goals_weights_warm_starts_and_batches_compile_nothing(bounded):
    best = bounded.solve(Q0)
    with compiling_nothing():
        assert bounded.solve(Q0, guess=best).iterations <= 6 < best.iterations
        assert bounded.solve(Q0, guess=best.q).cost == pytest.approx(best.cost, rel=1e-6)
        goals = np.array([[[0.5, 0.2]], [GOAL]])
        batch = bounded.solve(Q0, goal=goals, weight=[1.0, 2.0, 3.0])
        assert batch.tau.shape == (2, 3, STEPS, 2) and batch.converged.all()
        np.testing.assert_array_equal(batch.tau[1, 2], best.tau)
        assert (np.diff(batch.cost) > 0).all()
        assert bounded.solve(Q0, goal=goals, weight=[1.0, 2.0, 3.0], guess=batch).iterations.max() <= 12


def test_it_says_why_it_did_not_converge(bounded):
    short = bounded.solve(Q0, iterations=2, starts=1)
    assert not short.converged and short.findings[0].code == "unfinished"
    doomed = bounded.solve([0.0, 0.94], [0.0, 30.0])  # it cannot stop before the limit
    assert not doomed.converged and doomed.findings[0].code == "infeasible"
    assert "NOT converged" in repr(doomed)


def test_a_mass_follows_a_table_with_the_gains_of_the_riccati_equation():
    slider = aw.load(
        '<robot name="s"><link name="a"/><link name="b"><inertial><mass value="2"/><inertia ixx="1" iyy="1" '
        'izz="1" ixy="0" ixz="0" iyz="0"/></inertial></link><joint name="x" type="prismatic">'
        '<parent link="a"/><child link="b"/><axis xyz="1 0 0"/>'
        '<limit lower="-9" upper="9" effort="99" velocity="9"/></joint></robot>'
    )
    path = np.sin(0.3 * np.arange(21.0))
    problem = aw.OptimalControl(
        slider,
        20,
        DT,
        lambda q, qd, tau, path, step: [10 * (q - path[step]), 0.1 * tau],
        lambda q, qd, path, step: q - path[step],
        parameters={"path": path},
    )
    best = problem.solve([0.5], [-1.0])
    A, B = np.array([[1, DT], [0, 1]]), np.array([[DT * DT], [DT]]) / 2
    P, p = np.diag([1.0, 0.0]), np.array([-path[-1], 0.0])
    for k in reversed(range(20)):
        Quu = 0.01 * DT + B.T @ P @ B
        K, feedforward = -B.T @ P @ A / Quu, -B.T @ p / Quu[0]
        P, p = np.diag([100 * DT, 0]) + A.T @ P @ (A + B @ K), [-100 * DT * path[k], 0] + (A + B @ K).T @ p
        np.testing.assert_allclose(best.feedback[k], K, atol=1e-7)
        np.testing.assert_allclose(best.tau[k], K @ [*best.q[k], *best.qd[k]] + feedforward, atol=1e-7)


def test_a_cost_that_leaves_the_motion_open_and_dry_friction():
    arm = ARM.with_drives(friction=1.0)
    target = arm.pose(GOAL)[:3, 3]
    best = aw.OptimalControl(arm, STEPS, DT, terminal=lambda q, qd: arm.pose(q)[:3, 3] - target).solve(Q0)
    assert best.converged and best.cost < 1e-15
    moving = abs(best.qd[:-1]) > 0.3
    exact = arm.inverse_dynamics(best.q[:-1], best.qd[:-1], best.qdd)
    assert moving.any() and abs(best.tau - exact)[moving].max() < 0.003


@pytest.mark.filterwarnings("ignore::armwright.ArmwrightWarning")
def test_it_goes_round_obstacles_and_does_not_pass_for_free_between_its_steps():
    arm, start, goal = aw.two_link(), np.array([-0.6, 0.3]), np.array([0.6, 0.3])
    clearance = aw.Clearance(arm, scene=aw.Scene([aw.Sphere(0.2, [1.9, 0.3, 0.0])]), floor=None, radius=0.05)
    problem = aw.OptimalControl(
        arm, 30, DT, running, terminal, clearance=clearance, parameters={"goal": goal, "weight": 0.0}
    )
    best = problem.solve(start)
    assert best.converged and abs(best.q[-1] - goal).max() < 0.05
    elbow = np.stack([np.cos(best.q[:, 0]), np.sin(best.q[:, 0])], axis=-1)
    forearm = np.linspace(elbow, arm.pose(best.q)[:, :2, 3], 100)
    assert 0.25 < np.linalg.norm(forearm - [1.9, 0.3], axis=-1).min() < 0.32
    with compiling_nothing():
        direct = problem.with_scene(
            aw.Scene([aw.Sphere(0.2, [5, 0, 0]), aw.Box([1, 1, 1], [0, 5, 0])])
        ).solve(start)
        jumping = problem.solve(start, [60.0, 0.0], goal=[30.0, 0.3], starts=1)  # 3 rad in a step
    assert direct.converged and direct.cost < best.cost and not clearance.free(direct.q).all()
    assert not jumping.converged and jumping.findings[0].code == "collides"
    with pytest.raises(aw.InputError, match="q0 is not free"):
        problem.solve([0.0, 0.3])


def test_a_start_at_a_saddle_is_left():
    arm = aw.two_link()
    problem = aw.OptimalControl(arm, STEPS, DT, terminal=lambda q, qd: [np.cos(q[0]), qd])
    assert problem.solve([0.0, 0.0]).cost < 1e-12 < problem.solve([0.0, 0.0], starts=1).cost


def test_the_example_swings_up_with_no_torque_at_the_shoulder():
    best, run = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "swing_up.py"))["main"](None)
    assert best.converged and not best.tau[:, 0].any()
    np.testing.assert_allclose(
        best.robot.forward_dynamics(best.q[:-1], best.qd[:-1], best.tau), best.qdd, atol=1e-9
    )
    assert abs(best.feedback[:, 0]).max() < 1e-3 * abs(best.feedback[:, 1]).max()
    assert abs(run.error[-2000:]).max() < 1e-2 and abs(run.tau).max() < 6
    for kind in aw.MPC, aw.SafetyFilter:
        with pytest.raises(aw.InputError, match="a motor on each joint"):
            kind(best.robot)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"steps": 0}, "steps must be a whole number"),
        ({"dt": -1}, "dt must be one positive"),
        ({"running": None}, "There is no cost"),
        ({"running": lambda q, qd: q}, r"function of \(q, qd, tau\)"),
        ({"running": lambda q, qd, tau, goal: q}, "missing a required argument: 'goal'"),
        ({"running": lambda q, qd, tau: None}, "running returns nothing"),
        ({"running": lambda q, qd, tau: q * time.time()}, "running reads a clock"),
        ({"running": lambda q, qd, tau: q if q[0] > 0 else qd}, "cannot decide an `if`"),
        ({"running": lambda q, qd, tau: np.linalg.norm(qd)}, "np.linalg.norm"),
        ({"running": lambda q, qd, tau: [q, [qd, {"tau": tau}]]}, "running returns a dict"),
        ({"constraints": lambda q, qd, tau: q <= 0.1}, "constraints returns a comparison"),
        ({"limits": "torque"}, "Unknown limit"),
        ({"parameters": {"gaol": GOAL}}, "No function has an argument named 'gaol'"),
    ],
)
def test_bad_problems_are_refused(options, words):
    with pytest.raises(aw.InputError, match=words):
        aw.OptimalControl(ARM, **{"steps": 3, "dt": DT, "running": lambda q, qd, tau: q} | options).solve(Q0)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"q0": [0.0, np.nan]}, r"q0\[1\] is nan"),
        ({"qd0": [0.0]}, "qd0 must have 2 values"),
        ({"gaol": GOAL}, "Did you mean 'goal'"),
        ({"goal": [1.0, 2.0, 3.0]}, "goal must have 2 values"),
        ({"guess": np.zeros((STEPS, 2))}, r"guess must have last axes of shape \(12, 2\)"),
    ],
)
def test_bad_solves_are_refused(bounded, options, words):
    with pytest.raises(aw.InputError, match=words):
        bounded.solve(**{"q0": Q0} | options)
