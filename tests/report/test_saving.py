"""Results as files, and in a notebook."""

import csv
import subprocess
import sys

import numpy as np
import pytest
from browser import MARKUP, marked_up_arm
from experiments import csv_text, exact_log, noisy, perturbed, wander

import armwright as aw

ARM = aw.two_link()
MOVE = aw.quintic([0, 0], [1, -1], 0.5)
MAKERS = {
    "Run": lambda: aw.simulate(ARM, aw.PID(ARM), MOVE),
    "Trajectory": lambda: MOVE,
    "Plan": lambda: aw.plan(ARM, [[0, 0], [1, -1]], "quintic", duration=0.5),
    "Excitation": lambda: aw.excite(ARM, harmonics=2, period=2.0, max_velocity=2.0),
    "Fit": lambda: aw.identify(ARM, noisy(exact_log(perturbed(ARM), wander(ARM)))),
}


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        names, *rows = csv.reader(file)
    return dict(zip(names, np.array(rows, dtype=float).T, strict=True))


@pytest.mark.parametrize("kind", MAKERS)
def test_both_files_hold_the_same_signals(kind, tmp_path):
    result = MAKERS[kind]()
    result.to_csv(tmp_path / "x.csv")
    result.to_npz(tmp_path / "x.npz")
    table, arrays = read_csv(tmp_path / "x.csv"), dict(np.load(tmp_path / "x.npz"))
    assert arrays["kind"] == kind and arrays["version"] == 1 and (table["version"] == 1).all()
    np.testing.assert_allclose(table["t"], arrays["t"], atol=1e-9)
    np.testing.assert_array_equal(
        [x for name, x in table.items() if name.startswith("q_")][:2], arrays["q"].T
    )
    if kind == "Fit":
        np.testing.assert_allclose(
            arrays["q"], wander(ARM)(arrays["t"]).q, atol=0.01
        )  # the first few ms are trimmed
    else:
        back = aw.read_trajectory(tmp_path / "x.csv", ARM)(arrays["t"]).q
        expected = result.q if kind == "Run" else getattr(result, "move", result)(arrays["t"]).q
        np.testing.assert_allclose(back, expected, atol=1e-8)
    assert result._repr_html_().startswith("<iframe sandbox=")


@pytest.mark.parametrize("suffix", ["csv", "npz"])
def test_a_saved_run_is_a_log(suffix, tmp_path):
    arm = marked_up_arm()
    run = aw.simulate(arm, aw.Adaptive(arm), MOVE)
    getattr(run, f"to_{suffix}")(path := tmp_path / f"run.{suffix}")
    log = aw.read_log(path, arm)
    np.testing.assert_array_equal([log.q, log.qd, log.tau], [run.q, run.qd, run.tau])


def test_a_comparison_has_columns_for_each_move_and_controller(tmp_path):
    moves = {"=slow": MOVE.rescaled(1.0), "fast": MOVE}
    comparison = aw.compare(ARM, {MARKUP: aw.PID(ARM)}, moves, parameters=[ARM.parameters] * 3)
    comparison.to_csv(tmp_path / "x.csv")
    comparison.to_npz(tmp_path / "x.npz")
    table, arrays, run = (
        read_csv(tmp_path / "x.csv"),
        np.load(tmp_path / "x.npz"),
        comparison.runs["fast"][MARKUP],
    )
    column = table[f"fast/{MARKUP}/tau_{ARM.joint_names[1]}"]
    np.testing.assert_array_equal(column[: len(run.t)], run.tau[:, 1])
    assert np.isnan(column[len(run.t) :]).all() and not any(name.startswith("=") for name in table)
    np.testing.assert_array_equal(arrays[f"fast/{MARKUP}/rms_error"], run.rms_error)
    assert arrays[f"fast/{MARKUP}/trials/failed"].shape == (3,)


def test_batches_and_bare_summaries_save_only_as_npz(tmp_path):
    batch = aw.simulate(ARM, aw.PID(ARM, kp=[[100], [200]]), MOVE)
    bare = aw.simulate(ARM, aw.PID(ARM), MOVE, record=False)
    for run, message in (batch, "not a batch"), (bare, "no signals"):
        with pytest.raises(aw.InputError, match=message):
            run.to_csv(tmp_path / "x.csv")
        run.to_npz(tmp_path / "x.npz")
        np.testing.assert_array_equal(np.load(tmp_path / "x.npz")["rms_error"], run.rms_error)
    assert batch._repr_html_() is None and "RMS error" in bare._repr_html_()


def test_a_run_that_diverged_has_a_page():
    run = aw.simulate(ARM, aw.PID(ARM, kp=1e9, kd=1e7), MOVE, on_divergence="mark")
    assert "The run diverged." in run._repr_html_()


def test_inputs_are_never_replaced(tmp_path):
    (log := tmp_path / "log.csv").write_text(text := csv_text(exact_log(ARM, wander(ARM))))
    with pytest.raises(aw.InputError, match="it is an input"):
        aw.identify(ARM, aw.read_log(log, ARM)).to_csv(log)
    with pytest.raises(aw.InputError, match=r"must end in \.html"):
        ARM.to_html(log)
    assert log.read_text() == text


def test_results_do_not_load_the_reports():
    code = "import sys, armwright as aw; aw.Robot, aw.Run; sys.exit('armwright.report' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_sweep_saves_one_row_a_run(tmp_path):
    kp = np.array([50.0, 100.0, 200.0]).reshape(3, 1, 1) * np.array([[1.0], [4.0]])
    summary = aw.sweep(ARM, aw.PID(ARM, kp=kp), MOVE)
    summary.to_csv(tmp_path / "x.csv")
    summary.to_npz(tmp_path / "x.npz")
    table, arrays = read_csv(tmp_path / "x.csv"), np.load(tmp_path / "x.npz")
    alone = aw.simulate(ARM, aw.PID(ARM, kp=400.0), MOVE)
    (row,) = np.flatnonzero((table["index_1"] == 1) & (table["index_2"] == 1))
    assert len(table["diverged"]) == 6 and arrays["kind"] == "Summary"
    assert table["rms_error_2"][row] == pytest.approx(alone.rms_error[1])
    np.testing.assert_allclose(arrays["peak_torque"][1, 1], alone.peak_torque)


def test_trials_save_which_failed(tmp_path):
    plants = [ARM.parameters, aw.two_link(m2=3.0).parameters]
    trials = aw.monte_carlo(ARM, aw.ComputedTorque(ARM), MOVE, plants, tolerance=0.02)
    trials.to_csv(tmp_path / "x.csv")
    trials.to_npz(tmp_path / "x.npz")
    table = read_csv(tmp_path / "x.csv")
    assert table["failed"].tolist() == np.load(tmp_path / "x.npz")["failed"].tolist() == [0, 1]
    assert table["tolerance_1"].tolist() == [0.02, 0.02]
