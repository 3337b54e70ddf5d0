"""Fits of goals and positions, and LeRobot's data sets."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from servo_arms import PERIOD, TERMS, bare_arm, in_mujoco, recording

import armwright as aw
from armwright.cli.main import main

TICK = 2 * np.pi / 4096


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    return bare_arm(tmp_path_factory.mktemp("arm"))


@pytest.fixture(scope="module")
def logs(arm):
    runs = (recording(arm.with_drives(**TERMS), seed) for seed in range(5))
    return [replace(log, q=np.rint(log.q / TICK) * TICK) for log in runs]


@pytest.fixture(scope="module")
def fit(arm, logs):
    return aw.identify(arm, logs[:4])


def rms(error):
    return np.sqrt(np.mean(error**2))


def test_it_finds_the_terms_and_invents_none(fit):
    drives = fit.robot.model.drives
    for term in "servo_kp", "servo_delay", "rotor_inertia", "friction":
        assert getattr(drives, term) == pytest.approx(TERMS[term], rel=0.1), term
    assert drives.servo_back_emf + drives.servo_kd == pytest.approx(TERMS["servo_back_emf"], rel=0.1)
    assert (
        not drives.has("load_friction", "servo_heating", "servo_max_acceleration")
        and fit.stand_in is fit.robot
    )
    assert fit.errors.rms < 3e-3 < 0.1 * fit.errors.rms_delayed < 0.1 * fit.errors.rms_before
    kp = fit.base_parameters[0]
    assert (kp.name, kp.source) == ("shoulder_lift.servo_kp", "data") and kp.interval[0] < 9 < kp.interval[1]


def test_a_replay_is_the_simulators_on_any_clock(fit, logs):
    log = recording(fit.robot, 9)
    assert rms(fit.replay(log.t, log.goal, log.q[0]) - log.q) < 1e-3
    extra = np.sort([*log.t, *(log.t[::7] + 0.4 * PERIOD)])
    held = log.goal[np.searchsorted(log.t, extra, "right") - 1]
    assert rms(fit.replay(extra, held, log.q[0])[np.isin(extra, log.t)] - log.q) < 1e-3
    assert fit.replay(log.t, log.goal, [0, 0], enabled=False)[-1, 0] > 1  # it falls


def test_the_saved_file_moves_alike_in_mujoco_and_keeps_its_uncertainty(fit, logs, tmp_path):
    fit.save(path := tmp_path / "fitted.xml")
    moved, robot = in_mujoco(path, fit.robot.joint_names, logs[4]), aw.load(path)
    assert rms((moved - logs[4].q)[30:]) < 3e-3 and aw.diff(robot, fit.robot).same
    servos = aw.read_uncertainty(path).servos(robot, 200)
    # Draws have the mean of two variances: the reported one, and the posterior's.
    assert 0.6 * fit.base_parameters[0].deviation < np.std(servos.kp[:, 0]) < 0.01 * TERMS["servo_kp"]
    assert servos.kp[:, 0].min() < TERMS["servo_kp"] < servos.kp[:, 0].max()
    assert np.array_equal(servos.delay[:, 0], servos.delay[:, 1]) and np.ptp(servos.delay) > 0
    assert "pure delay" in fit.report().page()


def test_a_delay_that_is_lost_in_the_noise_is_not_given_to_mujoco(arm, logs):
    rough = np.random.default_rng(0).normal(0, 0.03, (4, *logs[0].q.shape))
    fit = aw.identify(arm, [replace(log, q=log.q + x) for log, x in zip(logs, rough, strict=False)])
    assert fit.delay > 0 and not fit.stand_in.model.drives.has("servo_delay")
    assert fit.stand_in_ratio < 1.1


def test_a_jump_is_replayed_on_the_simulators_ramp_from_the_start(arm):
    true = arm.with_drives(**TERMS, servo_max_acceleration=39, offset=[0.15, -0.15])
    fit = aw.identify(arm, [recording(true, seed) for seed in range(2)])
    assert fit.robot.model.drives.servo_max_acceleration == pytest.approx(39, rel=0.1)
    assert fit.robot.model.drives.offset == pytest.approx([0.15, -0.15], rel=0.1)
    drawn = fit.uncertainty.sample(fit.robot, 50)[:, fit.robot.parameter_names.index("shoulder_lift.offset")]
    assert 0 < drawn.std() < 0.02 and drawn.mean() == pytest.approx(0.15, rel=0.1)
    t = np.arange(9) * PERIOD
    q = fit.replay(t, np.ones((9, 2)), [0, 0])[:, 1]
    assert q[-1] > 0.3 and (q <= 39 / 2 * t**2 + 0.01).all()
    stall = fit.stand_in.model.drives.servo_stall_torque
    assert (stall > 1.4 * np.abs(arm.gravity_torque([0, 0]))).all() and (stall < 1.8).all()


def test_mujoco_feels_a_servos_offset_and_takes_a_point_mass(tmp_path):
    (path := tmp_path / "ball.urdf").write_text(
        '<robot name="ball"><link name="a"/><link name="b"><inertial><origin xyz="0 0 -0.1"/>'
        '<mass value="0.5"/><inertia ixx="0" iyy="0" izz="0" ixy="0" ixz="0" iyz="0"/></inertial></link>'
        '<joint name="j" type="continuous"><parent link="a"/><child link="b"/></joint></robot>',
        "utf-8",
    )
    ball = aw.load(path).with_gravity([0, 0, 0])
    true = ball.with_drives(**TERMS | {"friction": 0, "servo_back_emf": 9}, offset=0.9)
    aw.save(true, path := tmp_path / "arm.xml")
    still = aw.Log(np.arange(20.0), np.zeros((20, 1)), goal=np.zeros((20, 1)))
    assert in_mujoco(path, true.joint_names, still)[-1] == pytest.approx(-0.9 / TERMS["servo_kp"], rel=1e-2)
    assert aw.diff(aw.load(path), true).same


def test_what_mujoco_lacks_gets_a_stand_in(arm, tmp_path):
    true = arm.with_drives(**TERMS, load_friction=0.3, servo_dead_band=0.01)
    aw.save(true, path := tmp_path / "arm.xml", stand_in=arm.with_drives(**TERMS | {"friction": 0.25}))
    assert 'frictionloss="0.25"' in path.read_text("utf-8") and aw.diff(aw.load(path), true).same


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda x: replace(x, goal=x.q), "copies of its positions"),
        (lambda x: replace(x, goal=0 * x.q, q=0 * x.q), "Nothing moves"),
        (lambda x: aw.Log(x.t[:9], x.q[:9], goal=x.goal[:9]), "too short"),
        (lambda x: replace(x, enabled=x.t), "enabled must be 1"),
    ],
)
def test_a_log_that_tells_nothing_is_refused(arm, logs, change, cause):
    with pytest.raises(aw.InputError, match=cause):
        aw.identify(arm, change(logs[0]))


def test_a_wrong_sign_is_a_problem_and_only_the_report_is_written(arm, logs, tmp_path, capsys):
    log, out = logs[0], tmp_path / "fitted.urdf"
    table = np.column_stack([log.t, log.q, log.goal * [1, -1]])[:90]
    np.savetxt(tmp_path / "log.csv", table, delimiter=",", header="t,q1,q2,goal1,goal2", comments="")
    assert main(["identify", arm.description.source, str(tmp_path / "log.csv"), "-o", str(out)]) == 1
    assert "'elbow_flex' moves against its goal" in capsys.readouterr().out and not out.exists()


def test_a_table_has_goals_by_many_names_and_settings_that_last(arm, tmp_path):
    (path := tmp_path / "log.csv").write_text(
        "time;Present Position 1 (deg);Present Position 2 (deg);Goal Position 1 (deg);Goal Position 2 (deg);"
        "current1;current2;kp;Torque_Enable\n0;0;0;90;0;1;1;32;1\n0.01;0;0;90;0;1;1;;0\n0.02;0;0;90;0;1;1;16;\n",
        "utf-8",
    )
    log = aw.read_log(path, arm)
    assert log.goal[0] == pytest.approx([np.pi / 2, 0]) and log.tau.shape == (3, 0)
    assert (log.gain[:, 1].tolist(), log.enabled[:, 0].tolist()) == ([32, 32, 16], [1, 0, 0])


RANGES = np.array([2300, 2210])


def data_set(folder, logs, unit, version="v3.0", names=("shoulder_lift.pos", "elbow_flex.pos")):
    """As LeRobot writes it, with the motors in the other order."""
    scale = {"%": 200 / RANGES, "deg": 360 / 4095}[unit]
    tables = [
        pa.table(
            {
                "action": list((np.rint(log.goal / TICK) * scale)[:, ::-1].astype("f4")),
                "observation.state": list((np.rint(log.q / TICK) * scale)[:, ::-1].astype("f4")),
                "frame_index": np.arange(len(log.t)),
                "episode_index": np.full(len(log.t), i),
            }
        )
        for i, log in enumerate(logs)
    ]
    (chunk := folder / "data" / "chunk-000").mkdir(parents=True)
    for i, table in enumerate([pa.concat_tables(tables)] if version == "v3.0" else tables):
        parquet.write_table(
            table, chunk / ("file-000.parquet" if version == "v3.0" else f"episode_{i:06}.parquet")
        )
    feature = {"shape": [2], "names": list(names[::-1])}
    info = {
        "codebase_version": version,
        "fps": 30,
        "features": {"action": feature, "observation.state": feature},
    }
    (folder / "meta").mkdir()
    (folder / "meta" / "info.json").write_text(json.dumps(info), "utf-8")
    return folder


@pytest.mark.parametrize(("unit", "version"), [("%", "v3.0"), ("deg", "v3.0"), ("%", "v2.1")])
def test_a_data_set_shows_its_own_unit_and_ranges(arm, logs, tmp_path, unit, version):
    log, true = (
        aw.read_log(data_set(tmp_path, logs, unit, version), arm, episodes=[1, 3]),
        aw.Log.join(logs[1:4:2]),
    )
    assert log.starts == (len(logs[0].t),) and log.t == pytest.approx(true.t)
    assert np.abs(log.q - true.q).max() < 5e-4 and np.abs(log.goal - true.goal).max() < TICK


def test_a_calibration_must_be_the_recordings(arm, logs, tmp_path):
    folder, path = data_set(tmp_path, logs, "%"), tmp_path / "follower.json"

    def read(ranges):
        entries = {
            x: {"range_min": 900, "range_max": 900 + int(r)}
            for x, r in zip(arm.joint_names, ranges, strict=True)
        }
        path.write_text(json.dumps(entries), "utf-8")
        return aw.read_log(folder, arm, calibration=path)

    assert np.abs(read(RANGES).q - aw.Log.join(logs).q).max() < 1e-6
    with pytest.raises(aw.InputError, match="was recorded with 2300"):
        read(RANGES + 100)
    with pytest.raises(aw.InputError, match="no episode 7"):
        aw.read_log(folder, arm, episodes=[7])
    with pytest.raises(aw.InputError, match="part of a LeRobot data set"):
        aw.read_log(next(folder.glob("data/*/*")), arm)
    next(folder.glob("data/*/*")).write_text("version https://git-lfs.github.com/spec/v1\n", "utf-8")
    with pytest.raises(aw.InputError, match="git lfs pull"):
        aw.read_log(folder, arm)


def test_the_first_so100_convention_is_turned_into_todays(arm, logs, tmp_path):
    q, goal = (x * [-1, 1] + 1024 * TICK for x in (logs[0].q, logs[0].goal))
    names = "main_shoulder_lift", "main_elbow_flex"
    log = aw.read_log(data_set(tmp_path, [replace(logs[0], q=q, goal=goal)], "deg", "v2.0", names), arm)
    assert np.abs(log.q - logs[0].q).max() < 1e-3
