"""The contact task of compare, from the command line to an export."""

import json

import pytest

import armwright as aw
from armwright.cli.main import main


def test_a_force_law_beats_a_taught_depth_and_is_saved(tmp_path, capsys):
    page, saved = tmp_path / "page.html", tmp_path / "choice.json"
    options = ["--press", "20N", "--controllers", "cartesian-impedance,hybrid", "--wrench-noise", "0.2,0.01"]
    saving = ["--save", str(saved), "--choose", "hybrid"]
    assert main(["compare", "scara", *options, "--json", "-o", str(page), *saving]) == 0
    data = json.loads(capsys.readouterr().out)
    assert data["ranking"] == ["hybrid force and motion", "Cartesian impedance"]
    spring = data["gains"]["Cartesian impedance"]["stiffness"][2]
    errors = [data["scores"][label]["force_error"] for label in data["ranking"]]
    assert errors[0] < 1 and errors[1] == pytest.approx(0.003 / (1 / spring + 1e-4), rel=0.25)
    assert "force, surface too near" in page.read_text("utf-8")
    assert isinstance(aw.read_choice(saved).controller, aw.HybridForce)


def test_it_fails_if_none_holds_the_force():
    result = aw.Scenario(robot="scara", press=20.0, controllers=["cartesian-impedance"]).run_contact()
    assert not result.report().ok and result.report().verdict().startswith("No controller holds 20 N")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"press": 20.0, "tune": True}, "press or tune"),
        ({"surface_friction": 1.0}, "needs press"),
        ({"controllers": ["hybrid"]}, "Give press"),
        ({"press": -5.0}, "positive"),
    ],
)
def test_settings_that_do_not_fit_are_refused(settings, message):
    with pytest.raises(aw.InputError, match=message):
        aw.Scenario(robot="scara", **settings).prepare()
