"""Values as they are typed, and slips in typing them."""

import argparse
import math

import pytest
import support

from armwright.cli.main import main
from armwright.cli.values import hertz, length, number, payload, pose, position, seconds, share


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (position, "-90DEG", -math.pi / 2),
        (position, "180°", math.pi),
        (position, "50mm", 0.05),
        (pose, "1cm,0,1/4,180deg,0,0", [0.01, 0, 0.25, math.pi, 0, 0]),
        (payload, "2kg", [2]),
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
        support.run_json(capsys, "export", "c", "ur5e", *options, "-o", tmp_path)["gains"]["kp"] == [400] * 6
    )
    assert main(["export", "c", "ur5e", "--gain", "pid.kp=400", "-o", str(tmp_path)]) == 2
