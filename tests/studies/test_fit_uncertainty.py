"""Trials on plants that are drawn from a fit."""

import numpy as np
import pytest
from experiments import exact_log, noisy, wander

import armwright as aw
from armwright.studies.scenario import Scenario, read_scenario

NOMINAL = aw.two_link().with_drives(rotor_inertia=0.1, damping=0.5, friction=0.3)


@pytest.fixture(scope="module")
def fit():
    plant = aw.two_link(m2=1.3).with_drives(rotor_inertia=0.1, damping=0.8, friction=0.5)
    return aw.identify(NOMINAL, noisy(exact_log(plant, wander(plant, size=0.5), 200)))


@pytest.fixture
def saved(fit, tmp_path):
    fit.save(path := tmp_path / "arm.v2.urdf")
    return path


def test_scenario_draws_from_the_fit_and_adds_the_plants_payload(fit, saved):
    (path := saved.with_name("cell.toml")).write_text(
        'version = 1\nrobot = "arm.v2.urdf"\nuncertainty = "arm.v2.urdf"\ntrials = 5\nseed = 3'
    )
    study = read_scenario(path).prepare()
    rows = study.options["parameters"]
    np.testing.assert_allclose(rows, fit.uncertainty.sample(fit.robot, 5, 3), atol=1e-4)
    assert str(saved.with_name("arm.v2.uncertainty.json")) in study.inputs
    loaded = read_scenario(path, plant_payload=2).prepare().options["parameters"]
    np.testing.assert_allclose(loaded[:, 10] - rows[:, 10], 2)
    assert len(Scenario(robot=saved, uncertainty=saved).prepare().options["parameters"]) == 100


def test_library_argument_gives_the_trials_of_its_draws(fit):
    options = {"controllers": {"law": aw.ComputedTorque(fit.robot)}, "setup": aw.Setup(seed=2)}
    options["moves"] = {"move": aw.quintic([0, 0], [1, 1], 0.5)}
    drawn = aw.compare(fit.robot, uncertainty=fit.uncertainty, trials=4, **options)
    given = aw.compare(fit.robot, parameters=fit.uncertainty.sample(fit.robot, 4, 2), **options)
    np.testing.assert_array_equal(drawn.errors("law"), given.errors("law"))


def test_other_robots_and_other_sources_of_plants_are_refused(fit, saved):
    assert NOMINAL.parameter_names == fit.robot.parameter_names
    for options, words in (
        ({"plant": NOMINAL, "uncertainty": saved}, "another robot"),
        ({"plant": fit.robot, "uncertainty": fit}, "not a Fit"),
        ({"plant": fit.robot, "uncertainty": saved, "parameters": [fit.robot.parameters]}, "not both"),
        ({"plant": fit.robot, "trials": 3}, "none was given"),
    ):
        with pytest.raises(aw.InputError, match=words):
            aw.compare(**options)
    with pytest.raises(aw.InputError, match="not both"):
        Scenario(robot=saved, uncertainty=saved, model_error=0.1).prepare()
