"""Values as they are typed, and slips in typing them."""

import argparse
import math
import pickle

import pytest
import support

import armwright as aw
from armwright.cli.main import main
from armwright.cli.values import hertz, length, number, pose, position, seconds, share


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (position, "-90DEG", -math.pi / 2),
        (position, "180°", math.pi),
        (position, "50mm", 0.05),
        (pose, "1cm,0,1/4,180deg,0,0", [0.01, 0, 0.25, math.pi, 0, 0]),
        (hertz, "1kHz", 1000),
        (seconds, "30Hz", 1 / 30),
        (seconds, "1/30", 1 / 30),
        (seconds, "2ms", 0.002),
        (seconds, "250 µs", 0.00025),
        (seconds, "1.5s", 1.5),
        (seconds, "1e-3", 0.001),
        (share, "20 %", 0.2),
        (share, "0.2", 0.2),
    ],
)
def test_units(parse, text, value):
    assert parse(text) == value


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (number, "2ms"),
        (length, "90deg"),
        (hertz, "90deg"),
        (pose, "1,2"),
        (number, "nan"),
        (seconds, "90deg"),
        (seconds, "ms"),
        (share, "1s"),
    ],
)
def test_another_quantity_is_refused(parse, text):
    with pytest.raises(argparse.ArgumentTypeError, match=text):
        parse(text)


@pytest.mark.parametrize(("q", "warned"), [("0,90,0,0,0,0", True), ("0,90deg,0,0,0,0", False)])
def test_degrees_typed_as_radians(capsys, q, warned):
    assert main(["fk", "ur5e", "--q", q]) == 0
    assert ("write 90deg" in capsys.readouterr().err) == warned


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("fk ur5e --q 0,0,50mm,0,0,0", "'elbow_joint' is revolute"),
        ("fk scara --q 0,0,90deg,0", "is prismatic"),
        ("fk scara --qd 0,0,30rpm,0", "is prismatic"),
        ("fk scara --task x,rz --twist 1deg/s,0", "--twist must be"),
        ("dynamics scara --tau 1N,0,0,0", "is revolute"),
        ("check ur5e --lock elbow_joint=50mm", "'elbow_joint' is revolute"),
        ("diff scara ur5e --lock elbow_joint=50mm", "'elbow_joint' is revolute"),
        ("plan scara --to 0,0,0,0 --to 0,0,1deg,0", "is prismatic"),
        ("plan two_link --to 0,0 --to 1,1 --max-velocity 50mm/s", "are revolute"),
        ("export c scara -o out --max-position 1,1,1deg,1", "is prismatic"),
        ("compare ur5e --encoder-step 1mm", "are revolute"),
        ("compare ur5e --lock elbow_joint=50mm", "'elbow_joint' is revolute"),
        ("compare scara --drive backlash=0,0,1deg,0", "1deg in drive.backlash"),
    ],
)
def test_a_unit_that_does_not_suit_its_joint_is_refused(words, said, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(words.split()) == 2
    assert said in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_units_that_suit_their_joints(capsys):
    typed = ["--q", "90deg,0,50mm,1rad", "--task", "rz,x", "--twist", "90deg/s,5mm/s", "--payload", "2kg"]
    bare = ["--q", f"{math.pi / 2},0,0.05,1", "--task", "rz,x", "--twist", f"{math.pi / 2},0.005"]
    assert support.run_json(capsys, "fk", "scara", *typed) == support.run_json(capsys, "fk", "scara", *bare)


def test_units_in_a_scenario_file_must_suit_their_joints(tmp_path):
    (path := tmp_path / "cell.toml").write_text('robot = "scara"\nversion = 1\nencoder_step = "0.001deg"\n')
    scenario = pickle.loads(pickle.dumps(aw.read_scenario(path)))
    assert scenario.prepare().options["setup"].encoder_step == pytest.approx(math.radians(0.001))
    with pytest.raises(aw.InputError, match=r"0\.001deg in encoder_step .* is prismatic"):
        locks = {name: 0.0 for i, name in enumerate(aw.load("scara").joint_names) if i != 2}
        scenario.overridden({"lock": locks}).prepare()


def test_a_log_in_the_place_of_the_robot(capsys):
    assert main(["identify", "run.CSV", "ur5e"]) == 2
    assert "run.CSV is named as data" in capsys.readouterr().err


def test_export_takes_the_options_as_compare_spells_them(capsys, tmp_path):
    options = [
        "--controller",
        "computed-torque",
        "--gain",
        "computed-torque.kp=400",
        "--control-period",
        "2ms",
    ]
    assert (
        support.run_json(capsys, "export", "c", "ur5e", "--holds-gravity", *options, "-o", tmp_path)["gains"][
            "kp"
        ]
        == [400] * 6
    )
    assert main(["export", "c", "ur5e", "--gain", "pid.kp=400", "-o", str(tmp_path)]) == 2
