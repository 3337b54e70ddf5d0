"""Logs as people and robots save them."""

import datetime
import sys

import numpy as np
import pytest
from experiments import csv_text

import armwright as aw

ROBOT = aw.two_link()
T = np.arange(50) / 100
Q, TAU = np.random.default_rng(0).normal(size=(2, 50, 2))
CLEAN = csv_text(aw.Log(T, Q, TAU))
A, B = ROBOT.joint_names


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "log.csv").write_text(text, encoding="utf-8")
        return aw.read_log(tmp_path / "log.csv", ROBOT, **options)

    return read


def assert_same(log):
    for ours, truth in (log.t, T), (log.q, Q), (log.tau, TAU):
        np.testing.assert_allclose(ours, truth, atol=1e-6)


def headed(names, t=T, q=Q, tau=TAU):
    return csv_text(aw.Log(t, q, tau), names.split(","))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").upper(),
        "\ufeffRun 3, cell B\n\n" + CLEAN.replace("\n", "\r\n\r\n"),
        headed(f"stamp,{A}/position,{B}/position,{A}/effort,{B}/effort"),
        headed("timestamp,actual_q_0,actual_q_1,actual_torque_0,actual_torque_1", T + 1.7e9),
        headed("time,pos_meas1,pos_meas2,tau_meas1,tau_meas2", (T + 1.7e9) * 1e9),
        headed("t [ms],q1 (deg),q2 (deg),tau1 [mNm],tau2 [mNm]", 1e3 * T, np.degrees(Q), 1e3 * TAU),
    ],
    ids=range(7),
)
def test_spellings(read, text):
    assert_same(read(text))


def test_dates(read):
    start, (header, *rows) = datetime.datetime(2024, 2, 29, 23, 59, 59, 800_000), CLEAN.splitlines()
    dated = [
        f"{start + datetime.timedelta(seconds=t)},{x.partition(',')[2]}" for t, x in zip(T, rows, strict=True)
    ]
    assert_same(read("\n".join([header, *dated])))


def test_mappings_units_and_rate(read):
    text = headed("clock,ax1,ax2,load_a,load_b", 1e3 * T, np.degrees(Q))
    columns = {"time": "clock", "q": "ax{n}", "tau": ["load_a", "load_b"]}
    assert_same(read(text, columns=columns, units={"time": "ms", "q": "deg"}))
    assert_same(read(CLEAN.partition("\n")[2], columns={"q": 2, "tau": [4, 5]}, rate=100))


def test_motor_side(read):
    R, constants, zero = np.array([[50.0, 0], [30, -30]]), np.array([0.1, 0.2]), [0.5, -1]
    text = headed(
        "t,motor_pos1,motor_pos2,current1,current2", T, (Q - zero) @ R.T, TAU @ np.linalg.inv(R) / constants
    )
    assert_same(log := read(text, transmission=R, torque_constant=constants, zero=zero))
    assert log.q_motor is None and (log.transmission == R).all()
    with pytest.raises(aw.InputError, match="torque_constant"):
        read(text)


def test_runs_velocities_and_both_encoders(tmp_path):
    run = np.repeat([1, 2], 25)
    np.savez(
        path := tmp_path / "log.npz",
        times=T,
        positions=Q,
        torques=TAU.T,
        qd=TAU,
        q_motor=2 * Q,
        run=run,
        rate=100,
    )
    assert_same(log := aw.read_log(path, ROBOT, transmission=[2, 2]))
    assert log.starts == (25,) and np.array_equal(log.qd, TAU) and np.allclose(log.q_motor, Q)
    assert aw.read_log([path, path], ROBOT).starts == (0, 25, 50, 75)
    np.savez(path, t=T, q=Q[:, ::-1], tau=TAU[:, ::-1], joint_names=[B, A], notes=np.array([{}]))
    assert_same(aw.read_log(path, ROBOT))


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (CLEAN.replace("tau2", "other"), {}, "no column for 'tau2'"),
        (CLEAN.replace("tau", "other"), {}, "no columns of torques"),
        (CLEAN.replace("time", "other"), {}, "no time column"),
        (CLEAN.replace(f"{Q[7, 1]:.9f}", "1.2.3"), {}, r"line 9, column 3 \('q2'\): '1.2.3' is not"),
        (headed("t,q1,q2,tau1,tau2", 2e4 * T), {}, "too long to be seconds"),
        (CLEAN, {"columns": {"q": "axis{n}"}}, "no column 'axis1'"),
        (CLEAN, {"columns": {"position": "q{n}"}}, "Unknown quantity"),
        (CLEAN, {"units": {"q": "ms"}}, "cannot convert 'ms'"),
    ],
    ids=range(8),
)
def test_faults_are_named(read, text, options, words):
    with pytest.raises(aw.InputError, match=words):
        read(text, **options)


def test_an_empty_column_keeps_its_number(read):
    text = "\n".join(line.replace(",", ",,", 1) for line in CLEAN.splitlines()[1:])
    assert_same(read(text, columns={"time": 1, "q": 3, "tau": 5}))
    with pytest.raises(aw.InputError, match="column 2 is empty"):
        read(text, columns={"time": 1, "q": 2, "tau": 5})
    with pytest.raises(aw.InputError, match="taken for both q and tau"):
        read(text, columns={"time": 1, "q": [3, 4], "tau": [4, 5]})


@pytest.mark.parametrize("hole", ["", "NaN", "#N/A", "inf"])
def test_rows_with_holes_are_counted(read, hole):
    with pytest.warns(aw.ArmwrightWarning, match=r"1 row was left out: .*line 9\). 49 samples remain"):
        log = read(CLEAN.replace(f"{Q[7, 1]:.9f}", hole))
    assert log.left_out == {"with a position or torque missing": 1}
    np.testing.assert_allclose(log.tau, np.delete(TAU, 7, axis=0), atol=1e-8)


@pytest.mark.filterwarnings("ignore::armwright.ArmwrightWarning")
def test_a_last_line_that_is_cut_anywhere_is_left_out(read):
    whole = "\n".join(CLEAN.splitlines()[:16])
    assert len(read(whole).t) == 15
    for end in range(whole.rindex("\n") + 2, len(whole)):
        log = read(whole[:end] + "\0" * 9 * (end % 5 == 0))
        assert len(log.t) == 14 and log.left_out == {"cut off at the end of the file": 1}, end


@pytest.mark.parametrize(("unit", "factor"), [("ms", 1e3), ("µs", 1e6), ("ns", 1e9)])
def test_a_clock_with_no_unit(read, unit, factor):
    with pytest.warns(aw.ArmwrightWarning, match=f"in {unit}, which gives 100 samples"):
        assert_same(read(headed("time,q1,q2,tau1,tau2", (T + 77) * factor)))


@pytest.mark.filterwarnings("error")
def test_a_clock_is_checked_against_the_motion(read, tmp_path):
    def table(ticks, t, name="t"):
        rows = np.column_stack([ticks, np.sin(t), np.sin(t), np.cos(t), np.cos(t), TAU])
        return f"{name},q1,q2,qd1,qd2,tau1,tau2\n" + "".join(",".join(map(str, x)) + "\n" for x in rows)

    np.testing.assert_allclose(read(table(20 * T, T / 50)).t, T / 50)  # ms, at 5 kHz
    for name in "millis", "timeMs", "time (msec)":
        np.testing.assert_allclose(read(table(1e3 * T, T, name).replace("qd", "x")).t, T)
    with pytest.raises(aw.InputError, match="counts samples"):
        read(table(np.arange(50), T))
    np.testing.assert_allclose(read(table(np.arange(50), T / 10)).t, T / 10)
    np.testing.assert_allclose(read(table(20 * T, 20 * T).replace("qd", "x")).t, 20 * T)
    with pytest.raises(aw.InputError, match="seconds or milliseconds"):
        read(table(20 * T, T / 50).replace("qd", "x"))
    for first in 0, 1, 77_000:
        with pytest.raises(aw.InputError, match="goes up by 1"):
            read(table(first + np.arange(50), T).replace("qd", "x"))
    (tmp_path / "log.csv").write_text(table(2 * np.arange(50), T).replace("qd", "x"))
    with pytest.raises(aw.InputError, match="counts samples"):
        aw.read_log(tmp_path / "log.csv", ROBOT.with_limits(velocity=2))


@pytest.mark.parametrize("decimal_commas", [False, True])
def test_long_tables_keep_their_line_numbers(read, decimal_commas):
    header, *rows = csv_text(
        aw.Log(np.arange(40_000) / 100, np.tile(Q, (800, 1)), np.tile(TAU, (800, 1)))
    ).splitlines()
    spelling = str.maketrans(",.", ";,") if decimal_commas else {}
    rows.insert(20_000, "")
    np.testing.assert_allclose(read("\n".join([header, *rows]).translate(spelling)).q[-50:], Q, atol=1e-8)
    rows[39_000] = "390.0,1.0,x,2.0,3.0"
    with pytest.raises(aw.InputError, match="line 39002, column 3"):
        read("\n".join([header, *rows]).translate(spelling))


@pytest.mark.parametrize("kind", ["SQLITE3", "MCAP", "ros1"])
def test_bags(tmp_path, kind):
    pytest.importorskip("rosbags")
    from rosbags import rosbag1, rosbag2
    from rosbags.typesys import Stores, get_typestore

    old, name = kind == "ros1", "sensor_msgs/msg/JointState"
    store, path = (
        get_typestore(Stores.ROS1_NOETIC if old else Stores.ROS2_HUMBLE),
        tmp_path / ("a.bag" if old else "a"),
    )
    types, serialise = store.types, store.serialize_ros1 if old else store.serialize_cdr
    writer = (
        rosbag1.Writer(path)
        if old
        else rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[kind])
    )
    with writer:
        connection = writer.add_connection("/arm/joint_states", name, typestore=store)
        for i in range(len(T)):
            stamp = types["builtin_interfaces/msg/Time"](sec=1_700_000_000, nanosec=i * 10**7)
            header = types["std_msgs/msg/Header"](*[i] * old, stamp, "")
            arm = types[name](header, [B, A], Q[i, ::-1].copy(), np.zeros(0), TAU[i, ::-1].copy())
            for message in arm, types[name](header, ["finger"], *np.zeros((3, 1))):
                writer.write(connection, 10**18 + i**2, serialise(message, name))
    for source in [path] if old else [path, *path.glob("a*.*")]:
        assert_same(aw.read_log(source, ROBOT))
    with pytest.raises(aw.InputError, match="/arm/joint_states"):
        aw.read_log(path, ROBOT, topic="/other")
    with pytest.raises(aw.InputError, match="no message with 'shoulder_pan_joint'"):
        aw.read_log(path, aw.load("ur5e"))


def test_broken_files_and_a_missing_extra(tmp_path, monkeypatch):
    for name in "a.npz", "a.bag", "a.mcap":
        (tmp_path / name).write_text("not what its name says")
        with pytest.raises(aw.ArmwrightError, match=r"Cannot read|needs rosbags"):
            aw.read_log(tmp_path / name, ROBOT)
    monkeypatch.setitem(sys.modules, "rosbags.highlevel", None)
    with pytest.raises(aw.ArmwrightError, match=r'pip install "\.\[bags\]"'):
        aw.read_log(tmp_path / "a.bag", ROBOT)
