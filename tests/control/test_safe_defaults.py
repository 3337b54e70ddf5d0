"""The laws that cancel dynamics, on arms with less friction or torque than they count on."""

import itertools

import numpy as np
import pytest
from control_support import HOME, KINDS, PANDA, simulate
from support import URDF_PATHS, assert_close, load_quietly, needs_shared

import armwright as aw
from armwright.studies.moves import default_moves

ARM, START, GOAL = aw.two_link(), np.array([0.2, 0.8]), np.array([0.3, 1.0])
IN_JOINTS = [aw.ComputedTorque, aw.Adaptive, aw.SlidingMode]
CANCELLING = [*IN_JOINTS, aw.CartesianImpedance]


def sensing(robot):
    return aw.CartesianImpedance(robot, inertia=2.0)


@pytest.mark.parametrize("kind", [*CANCELLING, sensing])
def test_overstated_friction_does_not_drive_the_arm(kind):
    model = ARM.with_drives(damping=300.0, friction=2.0).with_transmission([[1, 0], [1, 1]])
    parameters = np.tile(model.parameters, (4, 1))
    parameters[:, -4:] *= np.array([1.0, 0.5, 0.05, 0.0])[:, None]
    setup = aw.Setup(delay=1e-3)
    run = simulate(model, kind(model), GOAL, 15.0, q0=START, parameters=parameters, setup=setup)
    assert run.peak_error.max() < 0.4
    assert np.abs(run.error[:, -1000:]).max() < 2e-3


@needs_shared
@pytest.mark.parametrize("name", ["xarm6", "stretch3"])
def test_real_files_may_overstate_their_friction_twentyfold(name):
    robot = load_quietly(URDF_PATHS[name])
    parameters = np.tile(robot.parameters, (3, 1))
    parameters[:, -2 * robot.dof :] *= np.array([1.0, 0.5, 0.05])[:, None]
    move = default_moves(robot)["slow"]
    run = simulate(robot, aw.ComputedTorque(robot), move, move.duration + 2, parameters=parameters)
    assert np.abs(run.error[:, -500:]).max() < 0.015


def test_damping_beyond_the_margin_leaves_the_error_settling_at_the_bandwidth():
    robot = ARM.with_drives(damping=300.0)
    run = simulate(robot, aw.ComputedTorque(robot, kp=100, kd=20), GOAL, 1.0, 1e-4, q0=START)
    assert (run.error > 0).all()
    assert_close(np.log(run.error[5000] / run.error[10000]) / 0.5, [10, 10], 0.01)


@pytest.mark.parametrize("inertia", [None, 2.0])
def test_heavy_damping_does_not_stiffen_cartesian_impedance(inertia):
    robot, push = PANDA.rigid().with_drives(damping=20.0), np.array([4.0, 0, -10, 0, 0, 0])
    law = aw.CartesianImpedance(robot, stiffness=[1000] * 3 + [50] * 3, inertia=inertia)
    run = simulate(robot, law, HOME, 10.0, setup=aw.Setup(wrenches={robot.tip: push}))
    assert_close(1000 * (robot.pose(run.q[-1]) - robot.pose(HOME))[:3, 3], push[:3], 0.01)


@pytest.mark.parametrize("kind", IN_JOINTS)
def test_at_the_limits_the_acceleration_is_the_nearest_that_the_motors_can_give(kind):
    rest, effort = 0 * HOME, 1.001 * PANDA.limits.effort
    law = kind(PANDA.rigid(), **({"switching": 20} if kind is aw.SlidingMode else {}))
    state, direction = aw.State(HOME, rest), (-1.0) ** np.arange(7)

    def acceleration(error):
        tau = law.command(law.initial_memory(state), state, aw.Reference(HOME + error, rest, rest), 1e-3)[0]
        return tau, law.robot.forward_dynamics(HOME, rest, tau)

    small, larger = (acceleration(size * direction)[1] for size in (0.01, 0.02))  # the law is linear here
    wanted = small + 99 * (larger - small)
    mass, asked = law.robot.mass_matrix(HOME), law.robot.inverse_dynamics(HOME, rest, wanted)
    assert (np.abs(asked) > effort).any()

    def torques():  # with every choice of joints at a limit, and the others accelerating as wanted
        for modes in map(np.array, itertools.product((-1, 0, 1), repeat=7)):
            held = modes != 0
            tau = asked - mass[:, held] @ np.linalg.solve(mass[held][:, held], (asked - modes * effort)[held])
            if (np.abs(tau) <= effort + 1e-6).all():
                yield tau

    nearest = min(torques(), key=lambda tau: (tau - asked) @ np.linalg.solve(mass, tau - asked))
    assert_close(acceleration(direction)[0], nearest, 1e-3)


@needs_shared
@pytest.mark.parametrize("kind", IN_JOINTS)
def test_an_arm_with_weak_motors_and_light_wrists_settles_after_large_steps(kind):
    robot, rng = load_quietly(URDF_PATHS["kinova_gen3_2f85"]), np.random.default_rng(0)
    home, size = default_moves(robot)["slow"](0.0).q, (32, robot.dof)
    goals = home + rng.uniform(0.3, 1, size) * rng.choice([-1, 1], size)
    goals = np.clip(goals, robot.limits.lower + 0.05, robot.limits.upper - 0.05)
    run = simulate(robot, kind(robot), goals, 6.0, q0=home)
    assert run.saturation.any(axis=1).all()
    assert np.abs(run.qd).max() < 30
    assert np.abs(run.error[:, -1]).max() < 0.02


def test_adaptive_keeps_the_further_friction_terms_in_their_places():
    terms = {"stiction": 0.2, "root_friction": 0.3, "load_friction": 0.05, "offset": -0.1}
    robot = ARM.with_drives(rotor_inertia=0.1, damping=1.0, friction=0.5, **terms)
    law = aw.Adaptive(robot)
    run = simulate(robot.with_payload(mass=0.3), law, aw.quintic(START, GOAL + 0.5, 1.0), 3.0)
    learnt = robot.with_parameters(law.parameters(run.memory)).model.drives
    assert {name: getattr(learnt, name).tolist() for name in terms} == {k: [x, x] for k, x in terms.items()}
    assert np.abs(run.error[-1]).max() < 1e-3


@pytest.mark.parametrize("kind", KINDS)
def test_a_robot_without_joints_is_refused(kind):
    with pytest.raises(aw.InputError, match="no free joints"):
        kind(ARM.with_locked(dict.fromkeys(ARM.joint_names, 0.0)))


@needs_shared
def test_with_many_joints_all_but_the_weight_is_scaled_to_fit():
    robot = load_quietly(URDF_PATHS["unitree_g1"]).rigid()
    rest, error = np.zeros(robot.dof), (-1.0) ** np.arange(robot.dof)
    tau, _ = aw.ComputedTorque(robot).command(
        None, aw.State(rest, rest), aw.Reference(error, rest, rest), 1e-3
    )
    assert np.max(np.abs(tau) / robot.limits.effort) == pytest.approx(1, abs=0.002)
    shares = robot.forward_dynamics(rest, rest, tau) / error
    assert_close(shares, np.full(robot.dof, shares[0]), 1e-7)
