"""Springs, gaps, drift and logs whose fit must not be saved, on a small arm whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from experiments import csv_text, exact_log, noisy, wander
from scipy import signal
from support import assert_close

import armwright as aw
from armwright.identification.segments import usable_segments, without_bursts

pytestmark = pytest.mark.filterwarnings("ignore::armwright.ArmwrightWarning")

CYLINDER = {"cylinder_force": 300, "cylinder_stiffness": 4e3, "cylinder_crank": 0.08, "cylinder_base": 0.3}
POSES = np.random.default_rng(0).uniform(-0.7, 0.7, (20, 3))


@pytest.fixture(scope="module")
def arm(small):
    return small[0]


@pytest.fixture(scope="module")
def plant(small):
    return small[1]


def logged(plant, seed=0, **options):
    return noisy(exact_log(plant, wander(plant, seed, **options), rate=100), seed)


def codes(fit, severity="error"):
    return [x.code for x in fit.findings if x.severity == severity]


def holds_alike(robot, plant, share=0.02):
    assert_close(robot.gravity_torque(POSES), plant.gravity_torque(POSES), share)


@pytest.mark.parametrize(
    "terms", [{"parallel_stiffness": 25, "rest_position": -1}, CYLINDER | {"cylinder_angle": -1.5}]
)
def test_a_spring_is_found_on_its_joint_and_saved(arm, plant, terms, tmp_path):
    sprung = plant.with_drives([arm.joint_names[1]], **terms)
    fit = aw.identify(arm, log := logged(sprung, size=0.4))
    assert [x.subject for x in fit.findings if x.code == "spring"] == [arm.joint_names[1]]
    assert all(0.7 < x.value / x.before < 1.4 for x in fit.masses) and fit.springs
    fit.save(path := tmp_path / "arm.urdf")
    holds_alike(again := aw.load(path), sprung)
    assert_close(aw.predict_torques(again, log.t, log.q, fit.cutoff, fit.delay), fit.predict(log.t, log.q))
    for row in aw.read_uncertainty(path).sample(again, 3):
        holds_alike(again.with_parameters(row), sprung, 0.05)


def test_a_files_own_spring_is_refitted(arm, plant):
    sprung = plant.with_drives(parallel_stiffness=[0, 25, 0], rest_position=-1)
    fit = aw.identify(arm.with_drives(parallel_stiffness=[0, 15, 0], rest_position=-0.8), logged(sprung))
    assert "spring" not in codes(fit, "note") and fit.springs[0].value == pytest.approx(25, rel=0.05)
    holds_alike(fit.robot, sprung)


def test_a_sensors_offset_is_predicted_and_not_commanded(arm, plant):
    log = logged(plant, size=0.5)
    fit = aw.identify(arm, log := replace(log, tau=log.tau + np.array([40, -6, 0])))
    holds_alike(fit.robot, plant)
    assert "the arm will sag" in fit.notes[0]
    assert np.abs(fit.robot.friction_torque(np.zeros(3))).max() == 0
    np.testing.assert_allclose(fit.robot.model.drives.sensor_offset, [40, -6, 0], atol=0.5)
    assert np.abs((fit.predict(log.t, log.q) - log.tau).mean(axis=0)).max() < 0.1


def test_frozen_rows_and_rows_of_zeros_are_gaps(arm, plant):
    log = logged(plant, cycles=2)
    q, tau = log.q.copy(), log.tau.copy()
    q[300:340], tau[300:340] = q[299], tau[299]
    q[900:903] = tau[900:903] = tau[1500:1530] = 0.0
    fit = aw.identify(arm, aw.Log(log.t, q, tau))
    assert sorted(fit.left_out.values()) == [33, 40] and fit.errors.percent < 2 and not fit.problems
    assert fit.predict(log.t, q).shape == q.shape


def test_an_arm_at_rest_is_no_gap(arm, plant):
    state = aw.quintic(POSES[0], POSES[1], 3.0)(np.clip(t := np.arange(-2, 5, 0.01), 0, 3))
    tau = plant.inverse_dynamics(state.q, state.qd, state.qdd)
    fit = aw.identify(arm, aw.Log(t, state.q.round(6), tau))
    assert not fit.left_out


def test_a_long_delay_is_found(arm, plant):
    log = logged(plant)
    late = signal.lfilter(*signal.butter(3, 3.7, fs=100), log.tau - log.tau[0], axis=0) + log.tau[0]
    assert aw.identify(arm, replace(log, tau=late)).delay == pytest.approx(0.086, abs=0.01)


@pytest.mark.parametrize("fault", ["gravity", "torque-scale", "one constant", "tilt", "ceiling"])
def test_a_fault_of_the_whole_log_is_refused_and_then_corrected(arm, plant, fault, tmp_path):
    gravity = {"tilt": [1.2, -0.6, -9.7178], "ceiling": [0, 0, 9.81]}.get(fault, arm.gravity)
    log = logged(truth := plant.with_gravity(gravity))
    factor = {"torque-scale": 0.4, "one constant": np.array([1, 1, 2.0])}.get(fault, 1.0)
    log = replace(log, tau=factor * log.tau - (fault == "gravity") * arm.gravity_torque(log.q))
    name = {"one constant": "torque-scale", "ceiling": "tilt"}.get(fault, fault)
    with pytest.raises(aw.InputError, match=f"--correct {name}"):
        aw.identify(arm, log).save(tmp_path / "arm.urdf")
    fit = aw.identify(arm, log, correct=name)
    assert not fit.problems
    holds_alike(fit.robot, truth, 0.2 if name == "torque-scale" else 0.03)
    assert np.std(fit.predict(log.t, log.q) - log.tau) < 0.1 * np.std(log.tau)


def test_bursts_of_torque_go_unless_the_arm_feels_them(arm, plant):
    log, kick = logged(plant), np.zeros((1000, 3))
    kick[[*range(200, 203), *range(600, 604)], 0] = 300.0
    fit = aw.identify(arm, replace(log, tau=log.tau + kick))
    assert codes(fit, "warning") == ["spikes"] and fit.errors.percent < 2

    state, push = wander(plant)(log.t), np.zeros((1000, 3))
    push[200:204, 0], push[204:244, 0] = 40.0, -4.0
    speed = 0.01 * (np.cumsum(push, axis=0) - push / 2)
    q = state.q + 0.01 * (np.cumsum(speed, axis=0) - speed / 2)
    felt = aw.Log(log.t, q, plant.inverse_dynamics(q, state.qd + speed, state.qdd + push))
    assert without_bursts(usable_segments(felt, arm)[0]).spikes
    assert "spikes" not in codes(aw.identify(arm, felt), "warning")


def test_loud_noise_is_not_taken_for_missing_gravity(arm, plant):
    log = logged(plant)
    assert not aw.identify(arm, replace(log, tau=log.tau + 30 * (-1) ** np.arange(1000)[:, None])).problems


def test_a_column_of_zeros_is_named(arm, plant):
    log = logged(plant)
    fit = aw.identify(arm, replace(log, tau=log.tau * [1, 0, 1]))
    assert fit.problems == ("The torques of 'shoulder_lift_joint' are all 0.",)


def test_a_fit_that_is_worse_than_the_file_is_not_saved(arm, plant):
    heavy = plant.with_payload(6.0)
    assert codes(aw.identify(plant, logged(heavy), validation=logged(plant, 1))) == ["worse"]


def test_the_verdict_names_doubtful_joints(arm, plant):
    log = logged(plant)
    dead, noise = log.tau.copy(), log.tau.copy()
    dead[np.abs(dead[:, 0]) < np.quantile(np.abs(dead[:, 0]), 0.8), 0] = 0.0
    noise[:, 0] += 40 * np.sin(7 * log.t)
    state = wander(plant)(log.t)
    computed = replace(log, q=state.q, tau=arm.inverse_dynamics(state.q, state.qd, state.qdd))
    for wrong, words in [
        (replace(log, tau=dead), "mostly reads 0: shoulder_pan_joint"),
        (replace(log, tau=noise), "Fitted badly: shoulder_pan_joint"),
        (computed, "look computed"),
    ]:
        assert words in aw.identify(arm, wrong).report().verdict()


@pytest.mark.parametrize("measured", [True, False])
def test_friction_that_drifts(arm, plant, measured, tmp_path):
    log = noisy(exact_log(plant, wander(plant, cycles=15), rate=40))
    cold = np.exp(-log.t / 45)[:, None]
    log = replace(log, tau=log.tau + 0.6 * cold * plant.friction_torque(np.gradient(log.q, log.t, axis=0)))
    if measured:
        rows = zip(csv_text(log).splitlines(), ["temperature", *(50 - 30 * cold[:, 0])], strict=True)
        (tmp_path / "log.csv").write_text("\n".join(f"{row},{x}" for row, x in rows))
        log = aw.read_log(tmp_path / "log.csv", arm)
    fit = aw.identify(arm, log)
    np.testing.assert_allclose(fit.robot.model.drives.damping, plant.model.drives.damping, rtol=0.1)
    wanted = -0.6 * plant.model.drives.damping / (30 if measured else 1)
    np.testing.assert_allclose([x.value for x in fit.drift[:3]], wanted, rtol=0.25)


def test_a_centre_of_mass_stays_in_its_shape():
    def bar(centre):
        links = "".join(
            f"""<link name="{name}"><inertial><origin xyz="{x} 0 0"/><mass value="1"/>
            <inertia ixx=".01" iyy=".02" izz=".02" ixy="0" ixz="0" iyz="0"/></inertial>
            <collision><origin xyz=".2 0 0"/><geometry><box size=".4 .02 .02"/></geometry></collision></link>
            <joint name="{name}" type="continuous"><parent link="{parent}"/><child link="{name}"/>
            <origin xyz=".4 0 0"/><axis xyz="0 1 0"/></joint>"""
            for name, parent, x in (("a", "base", centre), ("b", "a", 0.2))
        )
        return aw.load(f'<robot name="bar"><link name="base"/>{links}</robot>')

    truth = bar(0.2).with_parameters({"a.mz": 0.04}).with_drives(damping=0.2, friction=0.2)
    centres = aw.identify(bar(0.2), logged(truth)).robot.parameters[:20].reshape(2, 10)
    assert (np.abs(centres[:, 2:4] / centres[:, :1]) <= 0.01 + 1e-6).all()
    assert centres[0, 3] / centres[0, 0] > 0.009
