"""Fits to simulated arms, whose true parameters are known."""

import json
from dataclasses import replace

import numpy as np
import pytest
import support
from experiments import designed, exact_log, noisy, perturbed, simulated_log, wander

import armwright as aw
from armwright.identification.filters import low_pass
from armwright.identification.transmission import transmission_matrix

pytestmark = pytest.mark.filterwarnings("error::armwright.ArmwrightWarning")


def miss(robot, plant):
    """The relative torque error of a model, on a motion that no fit has seen."""
    state = wander(plant, seed=99, period=8.0, size=0.2)(np.linspace(0, 8, 500))
    ours, truth = (x.inverse_dynamics(state.q, state.qd, state.qdd) for x in (robot, plant))
    return np.linalg.norm(ours - truth) / np.linalg.norm(truth)


def test_filter_gives_derivatives_up_to_the_ends():
    t = np.arange(1000)[:, None] / 200
    q, qd, qdd = low_pass(np.sin(3 * t + 1) + t, 200, 20, 2)
    support.assert_close(q, np.sin(3 * t + 1) + t, 1e-5)
    support.assert_close(qd, 3 * np.cos(3 * t + 1) + 1, 1e-3)
    support.assert_close(qdd, -9 * np.sin(3 * t + 1), 0.1)
    support.assert_close(qdd[50:-50], -9 * np.sin(3 * t + 1)[50:-50], 1e-4)


def test_fit_is_accurate_physical_and_adds_no_idle_terms(arm, plant, fit):
    assert miss(fit.robot, plant) < 0.003 < 0.1 < miss(arm, plant)
    assert fit.robot.is_physical()
    assert fit.robot.parameter_names == plant.parameter_names
    np.testing.assert_allclose(fit.robot.model.drives.friction, plant.model.drives.friction, rtol=0.05)
    assert not fit.validated and fit.errors.percent < 1
    assert (fit.errors.after < 2 * fit.errors.noise_floor).all()
    assert fit.masses[0].source == "prior" and fit.base_parameters[-1].source == "data"


def test_saved_model_predicts_the_same_and_pinocchio_agrees(fit, log, tmp_path):
    fit.save(path := tmp_path / "identified.urdf")
    again = aw.load(path)
    support.assert_close(
        aw.predict_torques(again, log.t, log.q, fit.cutoff, fit.delay), fit.predict(log.t, log.q)
    )
    q, qd, qdd = np.random.default_rng(0).normal(size=(3, 6))
    reference = support.Reference(path, again.joint_names)
    support.assert_close(
        reference.inverse_dynamics(q, qd, qdd), fit.robot.rigid().inverse_dynamics(q, qd, qdd)
    )


def test_draws_are_physical_and_as_accurate_as_the_fit(arm, plant, fit, tmp_path):
    fit.save(path := tmp_path / "identified.urdf")
    again, uncertainty = aw.load(path), aw.read_uncertainty(path)
    draws = uncertainty.sample(again, 20, seed=1)
    assert all(again.is_physical(parameters=x) for x in draws)
    assert draws[:, 0].std() > 0.1 * draws[:, 0].mean()  # the first link's mass, which no torque shows
    assert max(miss(again.with_parameters(x), plant) for x in draws[:5]) < 0.01
    with pytest.raises(aw.InputError, match="another robot"):
        uncertainty.sample(aw.two_link(), 1)
    beside = tmp_path / "identified.uncertainty.json"
    beside.write_text(json.dumps(json.loads(beside.read_text()) | {"version": 2}))
    with pytest.raises(aw.InputError, match="version 1"):
        aw.read_uncertainty(beside)


@pytest.mark.parametrize("colour", [1, 5])
def test_intervals_cover_the_truth_under_white_and_correlated_noise(colour):
    robot = aw.two_link()
    plant = perturbed(robot)
    base, exact = aw.base_parameters(plant), exact_log(plant, wander(plant), rate=50)
    truth = dict(zip(base.names, base.values, strict=True))
    fits = (aw.identify(robot, noisy(exact, seed, colour=colour), cutoff=10) for seed in range(12))
    hits = [
        x.interval[0] <= truth[x.name] <= x.interval[1] for f in fits for x in f.base_parameters[: len(truth)]
    ]
    assert 0.9 <= np.mean(hits) < 1.0


@pytest.mark.parametrize("rate", [25, 125, 4000])
def test_any_rate(small, rate):
    arm, plant, move = small
    assert miss(aw.identify(arm, noisy(exact_log(plant, move, rate))).robot, plant) < 0.015


def test_bad_clocks(small):
    arm, plant, move = small
    rng, log = np.random.default_rng(0), noisy(exact_log(plant, move))
    kept = (rng.random(len(log.t)) > 0.2) & (abs(log.t - 3) > 0.03) & (abs(log.t - 6) > 0.3)
    twice = np.sort(np.r_[np.arange(len(log.t)), rng.integers(len(log.t), size=300)])
    logs = [
        replace(log, t=log.t + rng.exponential(1e-3, len(log.t))),
        replace(log, t=np.round(log.t / 5e-3) * 5e-3),
        replace(log, t=log.t % 5.0),
        replace(log, q=(log.q + 1 + np.pi) % (2 * np.pi) - np.pi - 1),
        *(aw.Log(log.t[rows], log.q[rows], log.tau[rows]) for rows in (kept, twice)),
    ]
    for bad in logs:
        assert miss(aw.identify(arm, bad).robot, plant) < 0.005


def test_late_torques_and_glitches(small):
    arm, plant, move = small
    log = noisy(exact_log(plant, move))
    late = aw.identify(arm, aw.Log(log.t[10:], log.q[10:], log.tau[:-10]))
    assert late.delay == pytest.approx(0.02, abs=1e-3) and miss(late.robot, plant) < 0.005
    q, tau = log.q.copy(), log.tau.copy()
    q[1000, 0], tau[2000, 1] = 9.0, 5e3
    with pytest.warns(aw.ArmwrightWarning, match="replaced: 2 of them"):
        assert miss(aw.identify(arm, aw.Log(log.t, q, tau)).robot, plant) < 0.005


def test_measured_velocities_are_used_only_if_they_help(small):
    arm, plant, move = small
    rough = noisy(exact_log(plant, move), position=3e-3)
    qd = move(rough.t).qd
    assert aw.identify(arm, replace(rough, qd=qd)).settings["measured_velocity"]
    assert not aw.identify(arm, replace(rough, qd=np.degrees(qd))).settings["measured_velocity"]


def test_file_without_inertias(arm, plant, log):
    with pytest.warns(aw.ArmwrightWarning, match="no masses"):
        fit = aw.identify(arm.with_parameters(0 * arm.parameters), log)
    assert fit.robot.is_physical() and miss(fit.robot, plant) < 0.005


def test_gripper_that_the_file_lacks(arm, plant, move):
    loaded = plant.with_payload(4.0, [0.05, 0, 0.15], [0.03, 0.03, 0.02])
    with pytest.warns(aw.ArmwrightWarning, match="tool or load"):
        assert miss(aw.identify(arm, noisy(exact_log(loaded, move))).robot, loaded) < 0.005


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_random_trees_with_sliding_and_mimic_joints(seed):
    robot = support.load_quietly(support.random_urdf(seed, joints=5, mimic=True, drives=True))
    plant = robot.with_parameters(1.2 * robot.parameters)
    fit = aw.identify(robot, noisy(exact_log(plant, wander(plant), 100)))
    assert fit.robot.is_physical() and miss(fit.robot, plant) < 0.01


def test_simulators_dahl_friction_is_found(arm, move):
    plant = perturbed(arm, presliding=3e-3, root_friction=0.5, load_friction=0.05)
    fit = aw.identify(arm, simulated_log(plant, plant, move))
    np.testing.assert_allclose(fit.robot.model.drives.presliding, 3e-3)
    assert miss(fit.robot, plant) < 0.015


def test_payload_and_friction_alone(plant, move, log):
    loaded = plant.with_payload(1.0, [0.02, 0, 0.05])
    fit = aw.identify(plant.with_payload(3.0), simulated_log(loaded, plant, move), only="payload")
    assert fit.payload.mass == pytest.approx(1.0, rel=0.01)
    np.testing.assert_allclose(fit.payload.com, [0.02, 0, 0.05], atol=2e-3)
    assert miss(fit.robot, loaded) < 0.003
    support.assert_close(fit.robot.with_payload(0.0).parameters, plant.parameters)

    fit = aw.identify(plant.with_drives(damping=0, friction=0), log, only="friction")
    support.assert_close(fit.robot.parameters[:66], plant.parameters[:66])
    np.testing.assert_allclose(fit.robot.parameters[66:], plant.parameters[66:], rtol=0.05)


def test_joint_springs(arm, plant, move, tmp_path):
    stiffness = 150 * arm.limits.effort
    elastic = plant.with_drives(stiffness=stiffness, spring_damping=1e-3 * stiffness)
    loaded = elastic.with_payload(1.0, [0.1, 0, 0])
    fit = aw.identify(arm.with_payload(1.0, [0.1, 0, 0]), simulated_log(loaded, plant, move, elastic=True))
    fit.save(tmp_path / "elastic.urdf")
    drives = aw.load(tmp_path / "elastic.urdf").model.drives
    np.testing.assert_allclose(drives.stiffness, stiffness, rtol=0.05)
    np.testing.assert_allclose(drives.spring_damping[1:3], 1e-3 * stiffness[1:3], rtol=0.2)


@pytest.mark.parametrize("method", ["ols", "wls"])
def test_plain_least_squares(small, method):
    arm, plant, move = small
    fit = aw.identify(arm, noisy(exact_log(plant, move)), method=method)
    assert fit.errors_on(exact_log(plant, wander(plant, 7))).percent < 1
    assert fit.masses[0].source == "fixed"


def test_whole_loop_tracks_ten_times_better():
    robot, excitation = designed("panda", joints=4)
    plant, first = perturbed(robot), excitation.move.start
    fit = aw.identify(robot, simulated_log(plant, robot.with_drives(rotor_inertia=0.1), excitation.move))
    new = aw.quintic(first, first + 0.4, 1.5)
    before, after = (aw.simulate(plant, aw.ComputedTorque(x), new).rms_error for x in (robot, fit.robot))
    assert np.linalg.norm(before) > 10 * np.linalg.norm(after)


def test_coupling_is_suggested_and_then_fitted(arm, plant, move):
    R = np.diag([100.0, 100, 100, -80, 80, 50])
    R[5, 4] = -50
    coupled = plant.with_transmission(R)
    log = noisy(exact_log(coupled, move, 100), torque=0.01)
    with pytest.warns(aw.ArmwrightWarning) as caught:
        aw.identify(arm, log, cutoff=20)
    assert any("turn with wrist_3_joint - wrist_2_joint" in str(x.message) for x in caught)
    fit = aw.identify(arm, log, transmission=R)
    assert miss(fit.robot, coupled) < 0.005
    support.assert_close(fit.robot.transmission, R)


SAME, SWAP, FLIP = np.eye(6), np.eye(6)[[0, 1, 2, 4, 3, 5]], np.diag([1, 1, -1.0, 1, 1, 1])


@pytest.mark.parametrize(
    ("q", "tau", "words"),
    [
        (SAME, FLIP, "torques of 'elbow_joint' seem to have the wrong sign"),
        (FLIP, SAME, "positions of 'elbow_joint' seem to have the wrong sign"),
        (SAME, SWAP, "torques of 'wrist_1_joint' and 'wrist_2_joint' seem to be swapped"),
        (SWAP, SWAP, "positions and torques of 'wrist_1_joint' and 'wrist_2_joint'"),
        (np.degrees(SAME), SAME, "degrees"),
        (SAME, 1000 * SAME, "times what the file's masses need"),
        (SAME, SAME / 100, "times what the file's masses need"),
    ],
)
def test_mistakes_are_named(arm, log, q, tau, words, tmp_path):
    with pytest.warns(aw.ArmwrightWarning):
        fit = aw.identify(arm, aw.Log(log.t[::5], log.q[::5] @ q, log.tau[::5] @ tau), cutoff=10)
    assert len(fit.problems) == 1 and words in fit.problems[0]
    with pytest.raises(aw.InputError, match="force"):
        fit.save(tmp_path / "wrong.urdf")


def test_repeated_validation_is_noticed(small):
    arm, plant, move = small
    log = noisy(exact_log(plant, move, 100))
    with pytest.warns(aw.ArmwrightWarning, match="repeats the training motion"):
        aw.identify(arm, log, validation=noisy(exact_log(plant, move, 300), seed=5))
    assert aw.identify(arm, log, validation=noisy(exact_log(plant, wander(plant, 7)))).validated


def test_too_little_data_and_bad_arguments(arm, plant, move, log):
    still = noisy(exact_log(plant, aw.hold(move.start, 5.0)))
    for words, data, options in [
        ("too little motion", still, {}),
        ("too short", exact_log(plant, move, seconds=1.0), {}),
        ("all 0", replace(log, tau=0 * log.tau), {}),
        ("has 5 joints", aw.Log(log.t, log.q[:, :5], log.tau[:, :5]), {}),
        ("read_log", "train.csv", {}),
        ("Unknown method", log, {"method": "best"}),
        ("Unknown partial fit", log, {"only": "links"}),
        ("transmission must be", log, {"transmission": [1, 2]}),
    ]:
        with pytest.raises(aw.InputError, match=words):
            aw.identify(arm, data, **options)
    sines = np.random.default_rng(0).normal(size=(5, 6)) * [0.2, 0.2, 0.2, 0.2, 0.2, 0]
    with pytest.warns(aw.ArmwrightWarning, match="too little motion of 'wrist_3_joint'"):
        aw.identify(arm, noisy(exact_log(plant, aw.fourier(move.start, sines, sines[::-1], 10.0), 50)))


def test_a_mistake_is_a_finding_on_its_joint():
    arm = aw.two_link()
    log = noisy(exact_log(perturbed(arm), wander(arm), 100))
    with pytest.warns(aw.ArmwrightWarning):
        fit = aw.identify(arm, replace(log, tau=log.tau * [1, -1]))
    first = fit.findings[0]
    assert (first.severity, first.code, first.subject) == ("error", "sign", "joint2")
    assert first.message in fit.problems and first.message not in fit.notes


def test_a_coupling_scales_with_its_motors_ratio():
    R = transmission_matrix(aw.two_link(), [50, 80], [("joint2", "joint1", -0.5)])
    np.testing.assert_allclose(R, [[50, 0], [-40, 80]])
    with pytest.raises(aw.InputError, match="two different joints"):
        transmission_matrix(aw.two_link(), couplings=[("joint1", "joint1", 1.0)])
