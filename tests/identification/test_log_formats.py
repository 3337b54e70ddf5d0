"""Logs as other programs write them: ROS, PlotJuggler, MATLAB, Arrow, and loggers with a file a quantity."""

import sys

import numpy as np
import pytest
import scipy.io

import armwright as aw

pytestmark = pytest.mark.filterwarnings("ignore::armwright.ArmwrightWarning")

ROBOT = aw.two_link()
A, B = ROBOT.joint_names
T = np.arange(60) / 100
EPOCH = 1_700_000_000


def q_at(t):
    return np.stack([np.sin(t), 1 + np.cos(2 * t)], axis=-1)


def tau_at(t):
    return np.stack([3 + t, -2 - 4 * t], axis=-1)


Q, TAU = q_at(T), tau_at(T)


def assert_true(log, first=0, count=60, atol=1e-6):
    """`first` is the sample that it starts at."""
    assert len(log.t) == count
    np.testing.assert_allclose(log.q, q_at(log.t + T[first]), atol=atol)
    np.testing.assert_allclose(log.tau, tau_at(log.t + T[first]), atol=atol)


def write(path, header, rows):
    lines = [",".join(map(str, row)) for row in rows]
    path.write_text("\n".join([header] * bool(header) + lines) + "\n")
    return path


def state(t, order=(1, 0), **changes):
    """A message's stamp in ns, names and arrays."""
    q, tau = q_at(t)[list(order)].tolist(), tau_at(t)[list(order)].tolist()
    names = [(A, B)[i] for i in order]
    return {"ns": EPOCH * 10**9 + round(t * 1e9), "names": names, "q": q, "qd": [], "tau": tau} | changes


def bag(path, messages, topics=None):
    pytest.importorskip("rosbags")
    from rosbags.rosbag2 import Writer
    from rosbags.typesys import Stores, get_typestore

    store, kind = get_typestore(Stores.ROS2_HUMBLE), "sensor_msgs/msg/JointState"
    topics = topics or ["/joint_states"] * len(messages)
    with Writer(path, version=9) as writer:
        connections = {x: writer.add_connection(x, kind, typestore=store) for x in set(topics)}
        for i, (x, topic) in enumerate(zip(messages, topics, strict=True)):
            stamp = store.types["builtin_interfaces/msg/Time"](*divmod(x["ns"], 10**9))
            arrays = (np.array(x[key], float) for key in ("q", "qd", "tau"))
            message = store.types[kind](store.types["std_msgs/msg/Header"](stamp, ""), x["names"], *arrays)
            writer.write(connections[topic], 10**18 + i * 10**7, store.serialize_cdr(message, kind))
    return path


def rostopic(path, messages):
    """The header is the first message's, and an empty array prints nothing."""
    keys = {"names": "name", "q": "position", "qd": "velocity", "tau": "effort"}
    fields = [f"field.{word}{i}" for key, word in keys.items() for i in range(len(messages[0][key]))]
    header = ",".join(["%time,field.header.seq,field.header.stamp,field.header.frame_id", *fields])
    rows = [
        [10**18 + i * 10**7, i, x["ns"], "", *(value for key in keys for value in x[key])]
        for i, x in enumerate(messages)
    ]
    return write(path, header, rows)


def ros2_echo(path, messages):
    """There is no header, and an empty array prints an empty cell."""
    arrays = [[",".join(map(str, x[key])) for key in ("names", "q", "qd", "tau")] for x in messages]
    return write(path, "", [[*divmod(x["ns"], 10**9), "", *y] for x, y in zip(messages, arrays, strict=True)])


def lists(path, messages):
    """As scripts print a message's arrays."""
    header = "header.stamp.secs,header.stamp.nsecs,name,position,velocity,effort"
    rows = [
        [*divmod(x["ns"], 10**9), *(f'"{x[key]}"' for key in ("names", "q", "qd", "tau"))] for x in messages
    ]
    return write(path, header, rows)


ZEROS, FINGER = [0.0, 0.0], {"names": ["finger"], "q": [0.0], "tau": []}
OTHER = "from a second publisher, which disagrees with the main one"
# What comes after the arm's message in every fifth period, and why it is left out.
INTRUDERS = [
    (FINGER, "of other joints"),
    ({"q": ZEROS, "tau": []}, "with no effort"),
    ({"q": ZEROS, "tau": [np.nan] * 2}, "with no effort"),
    ({"ns": 0}, "with a zero stamp"),
    ({"q": ZEROS, "tau": ZEROS}, OTHER),
    ({"tau": ZEROS}, OTHER),
    ({"names": [A, B, "finger"], "q": [0.0] * 3, "tau": [1.0] * 3}, OTHER),
]
WRITERS = pytest.mark.parametrize("writer", [bag, rostopic, ros2_echo, lists])


@WRITERS
@pytest.mark.parametrize(("changes", "reason"), INTRUDERS)
def test_other_publishers_are_left_out(tmp_path, writer, changes, reason):
    messages = [x for i, t in enumerate(T) for x in [state(t)] + [state(t + 0.003, **changes)] * (i % 5 == 1)]
    assert_true(log := aw.read_log(writer(tmp_path / "log", messages), ROBOT))
    assert log.left_out == {reason: 12}
    assert [x.severity for x in log.findings] == ["note" if changes is FINGER else "warning"]


@pytest.mark.parametrize("period", [1, 2, 10])
def test_publishers_whose_messages_have_the_same_form_are_not_mixed(tmp_path, period):
    other = {"q": [2.0, -1.0], "tau": [1.0, 1.0]}
    messages = [x for i, t in enumerate(T) for x in [state(t)] + [state(t, **other)] * (i % period == 0)]
    with pytest.raises(aw.InputError, match="two publishers"):
        aw.read_log(ros2_echo(tmp_path / "log", messages), ROBOT)


def test_an_encoder_that_flickers_or_wraps_is_one_publisher(tmp_path):
    for values in (0.0, 0.09), (np.pi - 1e-4, 1e-4 - np.pi):
        messages = [state(t, q=[values[i % 2], 1 + 1e-5 * i * bool(values[0])]) for i, t in enumerate(T)]
        assert not aw.read_log(ros2_echo(tmp_path / "log", messages), ROBOT).left_out


@WRITERS
def test_the_order_of_joints_may_change(tmp_path, writer):
    messages = [state(t, (0, 1) if i % 3 else (1, 0), qd=[1.0, 1.0]) for i, t in enumerate(T)]
    assert_true(log := aw.read_log(writer(tmp_path / "log", messages), ROBOT))
    assert not log.left_out and (log.qd == 1).all()


@WRITERS
def test_joints_in_separate_messages_are_brought_to_one_clock(tmp_path, writer):
    messages = [x for t in T for x in (state(t, [0]), state(t + 0.004, [1]))]
    assert_true(log := aw.read_log(writer(tmp_path / "log", messages), ROBOT), 1, 59, atol=1e-4)
    assert log.left_out == {"at times when another signal has no sample": 1}


@pytest.mark.parametrize("writer", [bag, rostopic])
@pytest.mark.parametrize("stamps", [0 * T, 0 * T + 5, T], ids=["unset", "stuck", "from zero"])
def test_stamps_that_are_unset_or_start_at_zero(tmp_path, writer, stamps):
    messages = [state(t, ns=round(stamp * 1e9)) for t, stamp in zip(T, stamps, strict=True)]
    assert_true(aw.read_log(writer(tmp_path / "log", messages), ROBOT))


def test_a_clock_that_restarts_is_not_interpolated_across(tmp_path):
    messages = [x for t in T for x in (state(t, [0]), state(t + 1e-6, [1]))]
    again = [x | {"tau": [7.0]} for x in messages]
    log = aw.read_log(ros2_echo(tmp_path / "log", messages + again), ROBOT)
    np.testing.assert_allclose(log.tau, np.vstack([TAU, 0 * TAU + 7]), atol=1e-5)


def test_topics_of_different_joints_are_joined(tmp_path):
    messages = [x for t in T for x in (state(t, [0]), state(t, [1]))]
    assert_true(aw.read_log(bag(tmp_path / "a", messages, ["/upper", "/lower"] * 60), ROBOT))
    with pytest.raises(aw.InputError, match="same joints on '/command', '/state'"):
        aw.read_log(bag(tmp_path / "b", list(map(state, T)), ["/state", "/command"] * 30), ROBOT)


def test_what_else_ros2_prints(tmp_path):
    lines = ros2_echo(path := tmp_path / "log", list(map(state, T))).read_text().splitlines()
    lines = [f"17,18,None,None,{line}" for line in lines]
    lines[9:9] = ["A message was lost!!!", "\ttotal count change:1", "\ttotal count: 1---"]
    path.write_text("\n".join(lines)[:-25])
    assert_true(log := aw.read_log(path, ROBOT), count=59)
    assert log.left_out == {"that are not whole messages": 3, "cut off at the end of the file": 1}


@pytest.mark.parametrize("writer", [rostopic, ros2_echo, lists])
def test_an_echo_of_another_robot_is_never_read_by_position(tmp_path, writer):
    with pytest.raises(aw.InputError, match="It names 'x', 'y'"):
        aw.read_log(writer(tmp_path / "log", [state(t, names=["x", "y"]) for t in T]), ROBOT)


@pytest.mark.parametrize(
    ("header", "factors"),
    [
        ("time,joint,position,effort", (1, 1, 1)),
        ("time,joint,position,effort\nms,,deg,Nm", (1e3, 180 / np.pi, 1)),
        ("time_ms,Joint Name,angle_deg,Torque (mNm)", (1e3, 180 / np.pi, 1e3)),
    ],
)
def test_a_row_for_each_joint(tmp_path, header, factors):
    samples = zip(T * factors[0], Q * factors[1], TAU * factors[2], strict=True)
    rows = [[t, name, q[j], tau[j]] for t, q, tau in samples for j, name in enumerate((A, B))]
    assert_true(aw.read_log(write(tmp_path / "log.csv", header, rows), ROBOT))


@pytest.mark.parametrize("stamps", [(T + EPOCH) * 1e3, (T + 1) * 1e9], ids=["Unix ms", "simulated ns"])
def test_a_column_of_header_stamps(tmp_path, stamps):
    path = write(tmp_path / "log.csv", "header.stamp,q1,q2,tau1,tau2", np.column_stack([stamps, Q, TAU]))
    assert_true(aw.read_log(path, ROBOT), atol=1e-5)


def test_plotjuggler(tmp_path):
    """Its time is that of arrival, and a row has one topic's cells."""
    series = [
        f"/{x}/{name}/{y}"
        for x in ("command", "joint_states")
        for name in (A, B)
        for y in ("effort", "position")
    ]
    header, rows = ",".join(["__time", *series, "/joint_states/header/stamp"]), []
    for i, (t, q, tau) in enumerate(zip(T + EPOCH, Q, TAU, strict=True)):
        rows += [
            [t + 0.001 * (i % 3), *[""] * 4, tau[0], q[0], tau[1], q[1], t],
            [t + 0.005, *[9] * 4, *[""] * 5],
        ]
    assert_true(log := aw.read_log(path := write(tmp_path / "log.csv", header, rows), ROBOT), atol=1e-5)
    assert log.left_out == {"of other topics": 60} and log.findings[0].severity == "note"
    assert (aw.read_log(path, ROBOT, topic="/command").q == 9).all()
    log = aw.read_log(path, ROBOT, columns={"tau": "/command/{joint}/effort"})
    assert (log.tau == 9).all() and np.allclose(log.q, Q[1:])


def test_a_file_for_each_quantity(tmp_path):
    q = write(tmp_path / "a.csv", "t,q1,q2", np.column_stack([T + EPOCH, Q]))
    slow = np.arange(-1, 32) / 50 + 0.003
    tau = write(
        tmp_path / "b.csv", "time_ms,tau1,tau2", np.column_stack([(slow + EPOCH) * 1e3, tau_at(slow)])
    )
    assert_true(aw.read_log([tau, q], ROBOT), atol=1e-5)
    assert aw.read_log([q, q, tau, tau], ROBOT).starts == (0, 60)

    bare = [
        write(tmp_path / name, f"{B},{A}", x[:, ::-1])
        for name, x in (("run1_torques.csv", TAU), ("pos.csv", Q))
    ]
    assert_true(aw.read_log(bare, ROBOT, rate=100))
    assert_true(aw.read_log([*bare, write(tmp_path / "time.txt", "", T[:, None])], ROBOT))
    files = {"q": write(tmp_path / "x", "", np.column_stack([T, Q])), "tau": write(tmp_path / "y", "", TAU)}
    assert_true(aw.read_log(files, ROBOT))
    write(tmp_path / "y", "", TAU[1:])
    with pytest.raises(aw.InputError, match=r"60 rows and .* has 59"):
        aw.read_log(files, ROBOT)
    with pytest.raises(aw.InputError, match="no columns of torques"):
        aw.read_log([q, q, tau], ROBOT)


def test_what_the_name_of_a_file_says(tmp_path):
    arrays = {"acceleration": 9 * Q, "positions_deg": np.degrees(Q), "tau_30_deg": TAU, "time_ms": 1e3 * T}
    for name, x in arrays.items():
        np.save(tmp_path / name, x)
    assert_true(aw.read_log(sorted(tmp_path.iterdir()), ROBOT))
    q, tau = tmp_path / "positions_deg.npy", write(tmp_path / "tau_cmd.csv", "", TAU)
    with pytest.raises(aw.InputError, match="'cmd' in its name"):
        aw.read_log([q, tau], ROBOT, rate=100)
    assert_true(aw.read_log({"q": q, "tau": tau}, ROBOT, rate=100))


def test_two_recordings_are_matched_by_their_stamps(tmp_path):
    q = ros2_echo(tmp_path / "a", [state(t, tau=[]) for t in T])
    tau = lists(tmp_path / "b", [state(t, q=[]) for t in T[10:]])
    assert_true(aw.read_log([q, tau], ROBOT), 10, 50, atol=1e-5)


def test_an_order_that_cannot_be_read_is_not_assumed(tmp_path):
    np.savez(tmp_path / "a.npz", t=T, q=Q, tau=TAU, joint_names=np.array([B, A], object))
    with pytest.raises(aw.InputError, match="order of the joints is unknown"):
        aw.read_log(tmp_path / "a.npz", ROBOT)


def test_matlab(tmp_path):
    path, signals = tmp_path / "log.mat", {"q": Q, "tau": TAU}
    for variables in (
        {"tout": T[:, None], "q": Q.T, "tau": TAU, "rate": 100, "regressor": np.ones((120, 9))},
        {"log": {"time": T, "pos_deg": np.degrees(Q), "torques": TAU}, "ref": {"q": 0 * Q}},
        {name: {"time": T, "signals": {"values": x, "dimensions": 2}} for name, x in signals.items()},
        {"t": T, "q": Q[:, ::-1], "tau": TAU[:, ::-1], "jointNames": np.array([B, A], object)},
        {"log": np.array(list(zip(T, Q, TAU, strict=True)), [(name, object) for name in ("t", "q", "tau")])},
    ):
        scipy.io.savemat(path, variables, do_compression=True)
        assert_true(aw.read_log(path, ROBOT))
    scipy.io.savemat(path, {"rec": {"clock": T, "angles_at_link": Q, "load": TAU}, "tau": TAU[1:]})
    columns = {"time": "rec.clock", "q": "rec.angles_at_link"}
    assert_true(aw.read_log(path, ROBOT, columns=columns | {"tau": "load"}))
    with pytest.raises(aw.InputError, match=r"tau \(59 samples, not 60\)"):
        aw.read_log(path, ROBOT, columns=columns)


def test_matlab_7_3(tmp_path):
    """HDF5 after a header of 512 bytes, with every array transposed, and text as 16-bit numbers."""
    h5py = pytest.importorskip("h5py")
    with h5py.File(path := tmp_path / "log.mat", "w", userblock_size=512) as file:
        for name, x in ("t", T[:, None]), ("q", Q[:, ::-1]), ("tau", TAU[:, ::-1]):
            file[f"log/{name}"] = x.T
        for name in A, B:
            file[f"#refs#/{name}"] = np.array([[ord(x)] for x in name], np.uint16)
            file[f"#refs#/{name}"].attrs["MATLAB_class"] = np.bytes_("char")
        file.create_dataset(
            "joint_names", data=[[file[f"#refs#/{x}"].ref] for x in (B, A)], dtype=h5py.ref_dtype
        )
        file["series"] = np.zeros((1, 6), np.uint32)
        file["series"].attrs["MATLAB_object_decode"] = 3
    with open(path, "r+b") as raw:
        raw.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert_true(aw.read_log(path, ROBOT))
    with pytest.raises(aw.InputError, match=r"series \(a table, timeseries"):
        aw.read_log(path, ROBOT, columns={"q": "series"})


def test_parquet(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    stamps = arrow.array([state(t)["ns"] for t in T], arrow.timestamp("ns"))
    swapped = {"position": Q[:, ::-1].tolist(), "effort": TAU[:, ::-1].tolist()}
    for columns in (
        {"t": T, "q1": Q[:, 0], "q2": Q[:, 1], "tau1": TAU[:, 0], "tau2": TAU[:, 1], "note": ["a"] * 60},
        {"__index_level_0__": stamps, "arm": [{"q": q, "tau": x} for q, x in zip(Q, TAU, strict=True)]},
        {"timestamp": stamps, "name": [[B, A]] * 60, **swapped},
    ):
        parquet.write_table(arrow.table(columns), path := tmp_path / "log.parquet", row_group_size=25)
        assert_true(aw.read_log(path, ROBOT), atol=1e-5)
    parquet.write_table(arrow.table({"t": T, "q": Q.tolist(), "tau": [None, [], *TAU[2:].tolist()]}), path)
    assert_true(log := aw.read_log(path, ROBOT), 2, 58)
    assert log.left_out == {"with no effort": 2}


def test_damaged_files_and_a_missing_extra(tmp_path, monkeypatch):
    scipy.io.savemat(path := tmp_path / "a.mat", {"t": T, "q": Q, "tau": TAU})
    for data in b"", b"# Created by Octave\n" * 9, path.read_bytes()[:900]:
        for name in "a.mat", "a.parquet", "a.npy":
            (tmp_path / name).write_bytes(data)
            with pytest.raises(aw.ArmwrightError, match=r"Cannot read|extra"):
                aw.read_log(tmp_path / name, ROBOT)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(aw.ArmwrightError, match=r'pip install "\.\[parquet\]"'):
        aw.read_log(tmp_path / "a.parquet", ROBOT)
