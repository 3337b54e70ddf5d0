"""Files that a release wrote must open, whole, for good. A folder is named after its release's commit.

`expected.json` holds what that release read from them. Never regenerate these files: add a folder.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from support import assert_close

import armwright as aw

FOLDER = Path(__file__).with_name("f6ddc1c")
READ_THEN = json.loads((FOLDER / "expected.json").read_text("utf-8"))
ARM = aw.two_link()


@pytest.mark.parametrize("name", ["drives.urdf", "drives.xml", "arm.toml", "fit.urdf"])
def test_a_description_gives_the_same_pose_and_torque(name):
    robot = aw.load(FOLDER / name)
    q, qd, qdd = np.array(READ_THEN["state"])[:, : robot.dof]
    assert_close(robot.pose(q), READ_THEN[name]["pose"], 1e-12)
    assert_close(robot.inverse_dynamics(q, qd, qdd), READ_THEN[name]["torque"], 1e-12)


@pytest.mark.parametrize("name", ["move.csv", "move.yaml"])
def test_a_trajectory_passes_through_the_same_point(name):
    assert_close(aw.read_trajectory(FOLDER / name, ARM)(0.2).q, READ_THEN[name])


@pytest.mark.parametrize("name", ["run.csv", "run.npz"])
def test_a_saved_run_reads_as_a_log(name):
    assert_close(aw.read_log(FOLDER / name, ARM).q[50], READ_THEN["run"], 1e-12)


def test_an_uncertainty_has_the_same_spread():
    drawn = aw.read_uncertainty(FOLDER / "fit.urdf").sample(aw.load(FOLDER / "fit.urdf"), 2000, seed=0)
    assert drawn.std(axis=0).max() == pytest.approx(READ_THEN["fit.uncertainty.json"], rel=0.15)


def test_a_scenario_runs_with_its_gains():
    laws = aw.read_scenario(FOLDER / "scenario.toml").run().controllers
    assert laws["computed torque"].gains["kp"] == pytest.approx(900)


def test_learned_weights_propose_the_same_solutions():
    pytest.importorskip("torch")
    proposed = aw.load_ik(FOLDER / "ik.safetensors", ARM).propose(ARM.pose([0.3, 0.4]), 2)
    np.testing.assert_allclose(proposed, READ_THEN["ik.safetensors"], atol=1e-4)
