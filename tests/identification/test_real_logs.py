"""Logs that were measured on real arms."""

import numpy as np
import pytest
import support
from experiments import REAL_LOGS, real_fit, ten_hertz_error
from support import pin

import armwright as aw
from armwright.identification.corrections import corrected

DOUBTS = {"kuka_kr300": {"tool"}, "tiago_arm": {"dead-current"}, "double_pendulum": {"poor-joint"}}


@support.needs_shared
def test_a_real_servo_at_a_gain_that_was_left_out():
    folder = support.SHARED / "logs" / "servo_xl330"
    robot = aw.load(folder / "robot.urdf")
    log = aw.read_log(folder / "train.csv", robot)
    others, left_out = (
        aw.Log(log.t[x], log.q[x], goal=log.goal[x], gain=log.gain[x], enabled=log.enabled[x])
        for x in (log.gain[:, 0] != 200, log.gain[:, 0] == 200)
    )
    fit = aw.identify(robot, others, validation=left_out)
    assert fit.errors.mean_absolute < 0.03 and not fit.problems
    assert {"load_friction", "servo_heating"} <= {*fit.terms}


@support.needs_shared
@pytest.mark.filterwarnings("ignore::armwright.ArmwrightWarning")
@pytest.mark.parametrize("name", REAL_LOGS)
def test_validation_error_and_plausible_links(name, tmp_path):
    fit, validation = real_fit(support.SHARED / "logs" / name)
    error = ten_hertz_error(validation, predicted := fit.predict(validation.t, validation.q))
    assert error <= REAL_LOGS[name]
    assert fit.errors.percent == pytest.approx(error, rel=0.02)
    assert not fit.problems and {x.code for x in fit.findings if x.severity == "warning"} <= DOUBTS.get(
        name, set()
    )
    assert fit.robot.is_physical()
    carrier = fit.masses[-1] if name == "kuka_kr300" else None  # of a payload that the file lacks
    assert all(1 / 3 < x.value / x.before < 2 for x in fit.masses if x is not carrier)

    fit.save(path := tmp_path / "identified.urdf")
    again = support.load_quietly(path)
    live = predicted.any(axis=0)
    own = aw.predict_torques(again, validation.t, validation.q, fit.cutoff, fit.delay)
    support.assert_close(own[:, live], predicted[:, live], 1e-4 if name == "kuka_kr300" else 1e-9)
    masses = [inertia.mass for inertia in pin.buildModelFromUrdf(str(path)).inertias][1:]
    np.testing.assert_allclose(masses, [mass.value for mass in fit.masses])


@support.needs_shared
def test_a_real_log_without_gravity_is_not_taken_for_degrees():
    robot = support.load_quietly((folder := support.SHARED / "logs" / "kuka_lwr4") / "robot.urdf")
    log = aw.read_log(folder / "train.csv", robot)
    t, q, tau = log.t[::5], log.q[::5], log.tau[::5]
    with pytest.warns(aw.ArmwrightWarning):
        fit = aw.identify(robot, aw.Log(t, q, tau - robot.gravity_torque(q)), cutoff=5)
    assert [x.code for x in fit.findings if x.severity == "error"] == ["no-gravity"]


@support.needs_shared
def test_a_payload_and_a_counterbalance_are_not_taken_for_a_tilt():
    robot = aw.load((folder := support.SHARED / "logs" / "kuka_kr300") / "robot.urdf")
    log = aw.read_log(folder / "train.csv", robot)
    arm = robot.with_locked(dict.fromkeys(robot.joint_names[3:], 0.0))
    tilted, _ = corrected(arm, aw.Log(log.t[::5], log.q[::5, :3], log.tau[::5, :3]), ["tilt"])
    np.testing.assert_allclose(tilted.gravity, robot.gravity, atol=0.3)


@support.needs_shared
def test_motor_side_columns_give_the_converted_log(tmp_path):
    folder = support.SHARED / "logs" / "staubli_tx40"
    fit, _ = real_fit(folder)
    raw = [
        np.loadtxt(folder / "raw" / name, delimiter=",", skiprows=1)
        for name in ("pos_read_data.csv", "curr_data.csv")
    ]
    np.savez(tmp_path / "raw.npz", motor_angle=raw[0], motor_torque=raw[1])
    log = aw.read_log(tmp_path / "raw.npz", fit.robot, rate=5000, zero=[0, -np.pi / 2, np.pi / 2, 0, 0, 0])
    converted = aw.read_log(folder / "train.csv", fit.robot)
    np.testing.assert_allclose(log.q[:25000], converted.q, atol=1e-6)
    np.testing.assert_allclose(log.tau[:25000], converted.tau, atol=1e-3)
