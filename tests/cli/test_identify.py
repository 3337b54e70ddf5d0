"""`excite` and `identify`, one after the other."""

import numpy as np
import pytest
import support
from experiments import csv_text, exact_log, noisy, perturbed, wander

import armwright as aw
from armwright.cli.main import main

PLANT = perturbed(aw.two_link())


@pytest.fixture(autouse=True)
def logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["train.csv", "validation.csv"]):
        (tmp_path / name).write_text(csv_text(noisy(exact_log(PLANT, wander(PLANT, seed)))))


def test_from_excitation_to_model(capsys, tmp_path):
    design = support.run_json(capsys, "excite", "two_link", "--max-velocity", 3, "-o", "motion.csv")
    move = aw.read_trajectory("motion.csv", PLANT)
    np.testing.assert_allclose(move.start, design["start"], atol=1e-6)
    assert "condition number" in (tmp_path / "motion.html").read_text()

    (tmp_path / "run.csv").write_text(csv_text(noisy(exact_log(PLANT, move))))
    fit = support.run_json(
        capsys, "identify", "two_link", "run.csv", "--validate", "validation.csv", "-o", "arm.urdf"
    )
    assert (
        fit["errors"]["on"] == "validation" and fit["errors"]["percent"] < 1 < fit["errors"]["percent_before"]
    )
    np.testing.assert_allclose(aw.load("arm.urdf").model.drives.damping, PLANT.model.drives.damping, rtol=0.1)
    assert "noise floor" in (tmp_path / "arm.html").read_text()
    assert (tmp_path / "arm.uncertainty.json").exists()


def test_table_and_options(capsys):
    options = ["--column", "q=q{n}", "--column", "tau=4,5", "--unit", "q=rad", "--transmission", "50,0;0,80"]
    assert (
        main(
            ["identify", "two_link", "train.csv", "validation.csv", *options, "--parameters", "-o", "a.urdf"]
        )
        == 0
    )
    assert "left-out parts" in capsys.readouterr().out
    assert aw.load("a.urdf").transmission.tolist() == [[50, 0], [0, 80]]
    payload = support.run_json(capsys, "identify", "a.urdf", "train.csv", "--only", "payload")["payload"]
    assert payload["mass"]["value"] == pytest.approx(0, abs=0.01)


def test_wrong_log_writes_no_model(capsys, tmp_path):
    log = aw.read_log("train.csv", PLANT)
    (tmp_path / "wrong.csv").write_text(csv_text(aw.Log(log.t, log.q, log.tau * [1, -1])))
    assert main(["identify", "two_link", "wrong.csv", "-o", "arm.urdf"]) == 1
    assert "wrong sign" in capsys.readouterr().out and not (tmp_path / "arm.urdf").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent.csv"], "Cannot read absent.csv"),
        (["train.csv", "--report", "train.csv"], "it is an input"),
        (["train.csv", "-o", "arm.txt"], "which format"),
        (["train.csv", "--column", "time=1", "--column", "current=4"], "--torque-constant"),
        (["train.csv", "--couple", "a=b"], "Unknown free joint 'a'"),
    ],
)
def test_bad_input(capsys, arguments, words):
    assert main(["identify", "two_link", *arguments]) == 2
    assert words in capsys.readouterr().err
