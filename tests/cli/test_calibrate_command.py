import numpy as np
import pytest
from measured_arms import RealArm
from support import assert_close, run_json

import armwright as aw
from armwright.cli.main import main

UR5E = aw.load("ur5e")


def write(path, q, points):
    np.savetxt(
        path, np.column_stack([q, points]), delimiter=",", header="q1,q2,q3,q4,q5,q6,x,y,z", comments=""
    )


def test_from_choosing_poses_to_corrected_goals(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chosen = run_json(capsys, "calibrate", "ur5e", "--choose", "40", "-o", "poses.csv")
    q = aw.read_waypoints("poses.csv", UR5E).values
    assert_close(q, chosen["q"])
    write("seen.csv", q, RealArm(UR5E, 0, sag=2e-3).measure(q).points[:, 0])
    goals = ["--correct", "poses.csv", "--corrected", "sent.csv"]
    assert main(["calibrate", "ur5e", "seen.csv", "-o", "arm.urdf", "--parameters", *goals]) == 0
    text = capsys.readouterr().out
    assert text.startswith("The RMS error on left-out poses") and "elbow_joint.sag" in text
    fit = aw.calibrate(UR5E, aw.read_measurements("seen.csv", UR5E))
    assert_close(aw.load("arm.urdf").pose(q[0]), fit.robot.pose(q[0]))
    assert_close(aw.read_waypoints("sent.csv", UR5E).values, fit.correct(q))
    assert "Calibration of ur5e" in (tmp_path / "arm.html").read_text(encoding="utf-8")
    assert run_json(capsys, "calibrate", "ur5e", "seen.csv", "--terms", "none")["terms"] == []

    write("wrong.csv", q, np.random.default_rng(0).normal(size=(40, 3)))
    assert main(["calibrate", "ur5e", "wrong.csv", "-o", "bad.urdf"]) == 1
    assert not (tmp_path / "bad.urdf").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "--choose N"),
        (["a.csv", "--facing", "30deg"], "--facing only goes"),
        (["--choose", "9", "--touches"], "--touches does not go"),
        (["a.csv", "-o", "a.csv"], "must end in .urdf"),
        (["a.csv", "--correct", "b.csv"], "go together"),
    ],
)
def test_options_that_do_not_fit(capsys, words, cause):
    assert main(["calibrate", "ur5e", *words]) == 2
    assert cause in capsys.readouterr().err
