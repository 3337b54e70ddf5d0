"""`armwright ik`."""

import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import run_json

import armwright as aw
from armwright.cli.main import main
from armwright.tables.columns import Columns
from armwright.tables.table import read_table

DOWN = ["--position", "0.4,-0.1,0.3", "--rpy", "180deg,0,90deg"]
POSE = np.array([[0, 1, 0, 0.4], [1, 0, 0, -0.1], [0, 0, -1, 0.3], [0, 0, 0, 1]])


def table(tmp_path, header, rows):
    path = tmp_path / "targets.csv"
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return str(path)


@pytest.mark.parametrize("target", [DOWN, [*DOWN[:2], "--quat-xyzw", "0.707,0.707,0,0"]])
def test_one_pose(capsys, target):
    report = run_json(capsys, "ik", "ur5e", *target)
    assert report["success"] is True
    np.testing.assert_allclose(aw.load("ur5e").pose(report["q"]), POSE, atol=1e-6)


def test_every_branch(capsys):
    report = run_json(capsys, "ik", "ur5e", *DOWN, "--all")
    np.testing.assert_allclose(aw.load("ur5e").pose(report["q"]), [POSE] * 8, atol=1e-6)
    assert main(["ik", "ur5e", *DOWN, "--all"]) == 0
    assert "8, and there are no others" in capsys.readouterr().out


def test_every_branch_at_an_elbow_angle(capsys):
    panda, report = aw.load("panda"), run_json(capsys, "ik", "panda", *DOWN, "--all", "--elbow", "20deg")
    assert report["complete"]
    np.testing.assert_allclose(aw.elbow_angle(panda, report["q"]), np.radians(20))
    assert main(["ik", "panda", *DOWN, "--all", "--elbow", "180deg"]) == 1
    assert "within reach, but not with that --elbow" in capsys.readouterr().out


@pytest.mark.parametrize("mode", [[], ["--all"]])
def test_a_miss_says_why_and_writes_nothing(capsys, tmp_path, mode):
    assert main(["ik", "two_link", "--position", "3,0,0", "-o", str(tmp_path / "q.csv"), *mode]) == 1
    assert "out of reach" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())


def test_a_path_from_a_table_with_units(capsys, tmp_path):
    rows = [(i / 10, 400, -100 + 5 * i, 300, 180, 0, 90 + i) for i in range(30)]
    targets = table(tmp_path, "Time,X [mm],Y [mm],Z [mm],roll (deg),pitch (deg),yaw (deg)", rows)
    assert main(["ik", "ur5e", "--targets", targets, "--path", "-o", str(tmp_path / "q.csv")]) == 0
    robot, columns = aw.load("ur5e"), Columns(read_table(tmp_path / "q.csv"))
    poses, rows = robot.pose(columns.require_joints(robot.joint_names)), np.array(rows)
    np.testing.assert_allclose(columns.time(), rows[:, 0])
    np.testing.assert_allclose(poses[:, :3, 3], rows[:, 1:4] / 1000, atol=1e-6)
    np.testing.assert_allclose(
        poses[:, :3, :3], Rotation.from_euler("xyz", rows[:, 4:], degrees=True).as_matrix(), atol=1e-6
    )


def test_angles_beyond_a_turn_need_a_unit(capsys, tmp_path):
    assert main(["ik", "ur5e", *DOWN[:3], "180,0,90"]) == 2
    assert "90deg" in capsys.readouterr().err
    targets = table(tmp_path, "x,y,z,roll,pitch,yaw [rad]", [(0.4, -0.1, 0.3, np.pi, 0, 4.5 * np.pi)])
    q = run_json(capsys, "ik", "ur5e", "--targets", targets)["q"]
    np.testing.assert_allclose(aw.load("ur5e").pose(q), [POSE], atol=1e-6)


def test_a_path_starts_at_q0_unless_a_first_move_is_allowed(capsys, tmp_path):
    command = ["ik", "two_link", "--targets", table(tmp_path, "x,y,z", [(1, 1, 0)]), "--path", "--q0", "0,1"]
    assert main(command) == 1
    assert "from q0" in capsys.readouterr().err
    q = run_json(capsys, *command, "--max-first-step", "1")["q"]
    np.testing.assert_allclose(q, [[0, np.pi / 2]], atol=1e-6)


def test_quaternion_columns_go_by_name(capsys, tmp_path):
    targets = table(tmp_path, "x,y,z,qw,qx,qy,qz", [(0.4, -0.1, 0.3, 0, 0.7071, 0.7071, 0)])
    q = run_json(capsys, "ik", "ur5e", "--targets", targets)["q"]
    np.testing.assert_allclose(aw.load("ur5e").pose(q), [POSE], atol=1e-6)


def test_failing_rows_are_named_by_line(capsys, tmp_path):
    targets = table(tmp_path, "x,y,z", [(1.98, 0, 0), (1.99, 0, 0), (2.01, 0, 0)])
    assert main(["ik", "two_link", "--targets", targets, "-o", str(tmp_path / "q.csv")]) == 1
    assert "Solved 2 of 3" in capsys.readouterr().out
    assert list(Columns(read_table(tmp_path / "q.csv")).named("success")) == [1, 1, 0]
    assert main(["ik", "two_link", "--targets", targets, "--path", "--json"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert (report["line"], report["cause"]) == (4, "unreachable")


@pytest.mark.parametrize(
    ("header", "row", "options", "message"),
    [
        ("x,y,z,rx,ry,rz", [1] * 6, [], "roll,pitch,yaw"),
        ("x,y,z,yaw", [1] * 4, [], "no column for"),
        ("x,y,z,roll,pitch,yaw", [1, 1, 1, 180, 0, 0], [], "line 2: an angle is beyond a full turn"),
        ("x,y,z,roll [deg],pitch,yaw", [1, 1, 1, 180, 0, -90], [], "has no unit"),
        ("", [1] * 6, [], "no header"),
        ("x,y,z,qx,qy,qz,qw", [1] * 7, [], "line 2: the quaternion"),
        ("x,y,z", [1] * 3, ["--path", "--seed", "1"], "--seed does not go with --path"),
        ("x,y,z", [1] * 3, ["--hold", "elbow_joint"], "--hold does not go with one solution"),
        ("x,y,z", [1] * 3, ["--all"], "go with --position"),
        ("x,y,z", [1] * 3, ["-o", "targets.csv"], "it is an input"),
    ],
)
def test_bad_input_gets_one_message(capsys, tmp_path, monkeypatch, header, row, options, message):
    monkeypatch.chdir(tmp_path)
    assert main(["ik", "ur5e", "--targets", table(tmp_path, header, [row]), *options]) == 2
    assert message in capsys.readouterr().err
