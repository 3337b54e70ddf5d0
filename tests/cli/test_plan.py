import json

import numpy as np
import pytest
from support import assert_close, run_json

import armwright as aw
from armwright.cli.main import main

HOME, THERE = "0,-90deg,90deg,-90deg,-90deg,0", "1,-1.2,1,-1,-1,1"
Q0, Q1 = np.radians([0, -90, 90, -90, -90, 0]), [1, -1.2, 1, -1, -1, 1]
START = ["plan", "ur5e", "--start", HOME]
KINEMATIC = ["--max-acceleration", "8", "--max-jerk", "4000"]


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("method", ["fastest", "spline", "cubic", "quintic", "trapezoidal", "jerk-limited"])
def test_every_method_writes_a_file_that_keeps_the_margin(capsys, tmp_path, method):
    options = ["--to", THERE, "--to", THERE, "--to", HOME, "--method", method, "--margin", "0.2", *KINEMATIC]
    result = run_json(capsys, *START, *options, "-o", "move.csv")
    move = aw.read_trajectory("move.csv", aw.load("ur5e"))
    state = move(np.linspace(0, move.duration, 30000))
    assert result["ok"] and result["duration"] == pytest.approx(move.duration)
    assert abs(state.q - Q1).max(axis=1).min() < 2e-4
    assert_close(move.end, Q0)
    assert 0.99 < abs(state.qdd).max() / 6.4 < 1.001
    assert max(result["acceleration"]["share"]) == pytest.approx(0.8, abs=0.01)
    assert max(result["jerk"]["share"]) < 0.801
    assert "Clearance" in (tmp_path / "move.html").read_text(encoding="utf-8")


def test_joint_waypoints_with_times_from_a_spreadsheet(capsys, tmp_path):
    header = ";".join(f"Q{i} (deg)" for i in range(1, 7))
    (tmp_path / "w.csv").write_text(
        f"Pick\n\nTime;{header}\n10;0;-90;90;-90;-90;0\n11,5;30;-80;70;-90;-90;0\n13;0;-90;90;-90;-90;0\n"
    )
    assert run_json(capsys, "plan", "ur5e", "--waypoints", "w.csv", "-o", "m.yaml")[
        "duration"
    ] == pytest.approx(3)
    assert_close(aw.read_trajectory("m.yaml", aw.load("ur5e"))(1.5).q, np.radians([30, -80, 70, -90, -90, 0]))
    assert main(["plan", "ur5e", "--waypoints", "w.csv", "-o", "w.csv"]) == 2
    assert "it is an input" in capsys.readouterr().err


@pytest.mark.parametrize("method", ["lines", "arcs", "spline"])
def test_tool_waypoints_from_a_file(capsys, tmp_path, method):
    robot = aw.load("ur5e")
    points = robot.pose(Q0)[:3, 3] + [[0.05, 0.1, 0], [0, 0.2, -0.05]]
    np.savetxt(tmp_path / "w.csv", 1000 * points, delimiter=",", header="x (mm),y (mm),z (mm)", comments="")
    timing = "--method", method, "--speed", "0.2", "--max-acceleration", "200"
    run_json(capsys, *START, "--waypoints", "w.csv", *timing, "-o", "m.csv")
    move = aw.read_trajectory("m.csv", robot)
    state = move(np.linspace(0, move.duration, 5000))
    for point in points:
        assert np.linalg.norm(robot.pose(state.q)[:, :3, 3] - point, axis=1).min() < 5e-5
    assert np.linalg.norm(robot.velocity(state.q, state.qd)[:, :3], axis=1).max() == pytest.approx(
        0.1995, abs=7e-4
    )


def test_a_collision_keeps_the_trajectory_from_being_written(capsys, tmp_path):
    x, y, z = aw.load("ur5e").pose(Q1)[:3, 3]
    command = [
        *START,
        "--to",
        THERE,
        "--box",
        f"{x - 0.05},{y - 0.05},0,{x + 0.05},{y + 0.05},{z}",
        "-o",
        "m.csv",
    ]
    assert main(command) == 1
    assert "overlaps the box" in capsys.readouterr().out
    assert not (tmp_path / "m.csv").exists() and (tmp_path / "m.html").exists()
    assert main([*command, "--force"]) == 1
    assert (tmp_path / "m.csv").exists()


def test_missing_limits_are_asked_for_and_can_come_from_moveit(capsys, tmp_path):
    command = ["plan", "two_link", "--start", "0,1", "--to", "1,1"]
    assert main(command) == 2
    assert "--max-acceleration" in capsys.readouterr().err
    entries = "".join(
        f"  {name}: {{max_velocity: 1, max_acceleration: 2}}\n" for name in aw.two_link().joint_names
    )
    (tmp_path / "l.yaml").write_text("joint_limits:\n" + entries)
    assert run_json(capsys, *command, "--limits", "l.yaml")["duration"] == pytest.approx(1.5, abs=0.01)


def test_a_zero_length_move_is_one_row(capsys):
    assert run_json(capsys, *START, "--to", HOME, "-o", "m.csv")["duration"] == 0
    assert_close(aw.read_trajectory("m.csv", aw.load("ur5e")).end, Q0)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--to", "1,2"], "Waypoint 2 has 2 values"),
        (["--to", "0,0,90,0,0,0"], "Waypoint 2 of 2 has joint 'elbow_joint' at 90 rad"),
        (["--to", THERE, "--to", HOME, "--times", "0,2,1"], "times must rise"),
        (["--to", THERE, "--duration", "0.1"], "A move of 0.1 s needs"),
        (["--to", THERE, "--method", "lines"], "The choices are: fastest"),
        (["--tool", "0.4,0.1,0.4,180,0,0"], "for degrees, write 90deg"),
        (["--to", THERE, "--speed", "1"], "needs tool waypoints"),
        (["--to", THERE, "--payload", "80"], "to hold the arm still"),
        (["--to", THERE, "-o", "m.txt"], ".csv or .yaml"),
        (["--tool", "0.4,0.1,0.4", "--tool", "2,0.1,0.4"], "of the way along the line"),
    ],
)
def test_bad_requests_get_one_clear_message(capsys, options, words):
    assert main([*START, *options]) == 2
    assert words in capsys.readouterr().err


def test_every_box_is_checked(capsys):
    x, y, z = aw.load("ur5e").pose(Q1)[:3, 3]
    near, far = f"{x - 0.05},{y - 0.05},0,{x + 0.05},{y + 0.05},{z}", "2,2,0,3,3,1000mm"
    for number, boxes in (1, [near, far]), (2, [far, near]):
        assert main([*START, "--to", THERE, "--box", boxes[0], "--box", boxes[1], "--json"]) == 1
        report = json.loads(capsys.readouterr().out)
        assert f"overlaps box {number}" in report["problems"][0]
        assert report["findings"][0]["code"] == "collision"
