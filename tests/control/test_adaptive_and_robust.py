import numpy as np
import pytest
from control_support import HOME, PANDA, simulate
from support import assert_close, random_urdf

import armwright as aw

MOVE = aw.quintic(HOME, HOME + 0.6, 2.0)


def swaying(centre):
    def motion(t):
        rates = 1.0 + 0.37 * np.arange(len(centre))
        phase = np.outer(t, rates)
        return aw.Reference(
            centre + 0.3 * (1 - np.cos(phase)), 0.3 * rates * np.sin(phase), 0.3 * rates**2 * np.cos(phase)
        )

    return motion


def scaled(robot, factors):
    """With each link's ten parameters scaled by one factor, and each drive's terms by its own."""
    links = len(robot.moving_joint_names)
    return robot.with_parameters(robot.parameters * np.r_[np.repeat(factors[:links], 10), factors[links:]])


@pytest.mark.parametrize("com", [[0, 0, 0], [0, 0, 0.05], [0.04, -0.03, 0.08]])
def test_adaptive_ends_ten_times_closer_than_computed_torque_with_an_unknown_payload(com):
    plant = PANDA.with_payload(mass=2.0, com=com)
    adaptive, fixed = (simulate(plant, kind(PANDA), MOVE, 4.0) for kind in (aw.Adaptive, aw.ComputedTorque))
    assert np.abs(adaptive.error[-1]).max() < 0.1 * np.abs(fixed.error[-1]).max()


def test_the_estimates_start_as_the_model_stay_physical_and_learn_the_weight():
    law, plant = aw.Adaptive(PANDA), PANDA.with_payload(mass=2.0, com=[0, 0, 0.05])
    assert_close(law.parameters(law.initial_memory(None)), PANDA.parameters, 1e-5)
    run = simulate(plant, law, swaying(HOME), 30.0)
    learnt, q = law.parameters(run.memory), run.q[-5000::100]
    assert PANDA.is_physical(parameters=learnt)
    assert run.signals["mass"].shape == (30001, 7)
    before, after = (
        np.abs(PANDA.gravity_torque(q, parameters=p) - plant.gravity_torque(q)).max()
        for p in (PANDA.parameters, learnt)
    )
    assert after < 0.05 * before


@pytest.mark.parametrize("scale", [1e-3, 1.0, 1e3])
def test_adaptation_does_not_depend_on_the_arms_scale_and_copes_with_point_masses(scale):
    arm = aw.two_link()
    model, plant = (arm.with_parameters(arm.parameters * scale * share) for share in (1.0, 1.5))
    run = simulate(plant, aw.Adaptive(model), swaying(np.array([0.2, 0.5])), 10.0)
    unscaled = simulate(scaled(arm, np.full(8, 1.5)), aw.Adaptive(arm), swaying(np.array([0.2, 0.5])), 10.0)
    assert_close(run.q, unscaled.q, 1e-7)
    assert np.abs(run.error[-1000:]).max() < 1e-3


def test_a_massless_link_is_no_obstacle():
    robot = aw.load(random_urdf(2, 3, chain=True, kinds=["revolute"]))
    robot = robot.with_parameters(np.r_[np.zeros(10), robot.parameters[10:]])
    run = simulate(robot.with_payload(mass=0.5), aw.Adaptive(robot), swaying(np.zeros(3)), 10.0)
    assert np.abs(run.error[-1000:]).max() < 5e-3


def test_friction_that_the_model_lacks_is_learnt():
    arm = aw.two_link()
    plant, law = arm.with_parameters(np.r_[arm.parameters[:20], 0, 0, 1.5, 0.5, 2.0, 1.0]), aw.Adaptive(arm)
    run = simulate(plant, law, swaying(np.array([0.2, 0.5])), 60.0)
    speed = np.full(2, 0.3)
    learnt = arm.friction_torque(speed, parameters=law.parameters(run.memory))
    assert_close(learnt, plant.friction_torque(speed), 0.15)


@pytest.mark.parametrize("flaw", [{"encoder_step": 1e-3}, {"velocity_noise": 0.2}, {"delay": 0.004}])
def test_the_estimates_do_not_drift_over_many_repeats_of_a_fast_move(flaw):
    arm, there = aw.two_link(), aw.quintic([-0.5, -0.5], [0.5, 0.5], 0.4)
    cycle = there.then(*[aw.quintic(there.end, there.start, 0.4), there] * 180)
    setup = aw.Setup(**{"encoder_step": 1e-9, "velocity_noise": 1e-9, "delay": 0.001} | flaw)
    run = simulate(
        arm.with_payload(0.3), aw.Adaptive(arm, slope=20, kd=60, adaptation=400), cycle, setup=setup
    )
    for signal in run.error, np.diff(run.tau, axis=0):
        assert signal[-40000:].std() < 1.2 * signal[20000:60000].std()  # shorter spans vary by as much


def test_estimates_stay_bounded_against_a_wall_and_under_noise_and_delay():
    law, height = aw.Adaptive(PANDA, max_payload=1.0), PANDA.pose(HOME)[2, 3]
    planes = [aw.Plane([0, 0, height - 0.01], [0, 0, -1], stiffness=2000)]
    setup = aw.Setup(planes=planes, velocity_noise=0.01, delay=2e-3)
    run = simulate(PANDA, law, HOME, 30.0, setup=setup)
    masses = np.array([body.inertia.mass for body in PANDA.model.bodies])  # before any step has learnt
    assert (run.signals["mass"] <= masses + 1.0 + 1e-9).all()
    assert PANDA.is_physical(parameters=law.parameters(run.memory))
    assert np.abs(run.qd[-1000:]).max() < 0.1


@pytest.mark.parametrize("robot", [PANDA, aw.load(random_urdf(3, 4, chain=True, drives=True))], ids=str)
def test_sliding_mode_stays_within_its_bound_under_20_percent_model_error(robot):
    home = HOME if robot is PANDA else np.zeros(robot.dof)
    move, rng = aw.quintic(home, home + 0.4, 1.0), np.random.default_rng(0)
    general = aw.SlidingMode(robot)
    needed = general.disturbance(move(np.linspace(0, 1, 101))).max(axis=0)
    fitted = aw.SlidingMode(robot, switching=needed)
    assert (fitted.error_bound < general.error_bound).all()
    assert general.error_bound.max() < 0.02
    for factors in (np.full(4 * robot.dof, 1.2), *rng.choice([0.8, 1.2], (2, 4 * robot.dof))):
        for law in (general, fitted):
            run = simulate(scaled(robot, factors), law, move, 2.0)
            assert (run.peak_error <= law.error_bound).all()
        assert (run.peak_error > 0.1 * fitted.error_bound).any()  # so the bound is no idle one


def test_sliding_mode_reaches_its_layer_and_then_does_not_chatter():
    run = simulate(scaled(PANDA, np.full(28, 0.8)), law := aw.SlidingMode(PANDA), HOME, 2.0, q0=HOME + 0.2)
    assert (np.abs(run.error[-500:]) <= law.error_bound).all()
    assert np.abs(np.diff(run.tau[-500:], axis=0)).max() < 1e-6
