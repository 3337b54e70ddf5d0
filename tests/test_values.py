"""Numbers and quantities mean the same wherever a user gives them."""

import math

import numpy as np
import pytest

import armwright as aw
from armwright.units import quantity
from armwright.values import as_number, per_joint


@pytest.mark.parametrize(
    ("text", "si", "expected"),
    [
        ("90deg", "rad", math.pi / 2),
        (" 90 Degrees ", "rad", math.pi / 2),
        ("-1e2°", "rad", -math.radians(100)),
        ("0.5rad", "rad", 0.5),
        ("180deg", "rad/s", math.pi),
        ("180deg/s^2", "rad/s2", math.pi),
        ("1Hz", "rad/s", math.tau),
        ("9ms", "s", 0.009),
        ("250µs", "s", 250e-6),
        ("30Hz", "s", 1 / 30),
        ("1 kHz", "s", 1e-3),
        ("1/30", "s", 1 / 30),
        ("1/30 s", "s", 1 / 30),
        ("20%", "%", 0.2),
        ("50mm", "m", 0.05),
        (3, "", 3.0),
    ],
)
def test_a_quantity_comes_out_in_si_units(text, si, expected):
    assert quantity("x", text, si) == pytest.approx(expected, rel=1e-15)


@pytest.mark.parametrize(
    ("text", "si"),
    [("20%", "rad"), ("2ms", "rad"), ("90deg", "s"), ("90deg", ""), ("90deg/s", "rad"), ("0Hz", "s")]
    + [(text, "s") for text in ("1/0", "nan", "inf", "1e999", "", "1,5", "1.2.3s", "2-s", True, None, [1])],
)
def test_a_quantity_of_another_kind_is_refused(text, si):
    with pytest.raises(aw.InputError, match="x must be a finite number such as"):
        quantity("x", text, si)


@pytest.mark.parametrize("value", ["2", True, None, [1.0], math.nan, math.inf])
def test_what_is_no_number_is_refused(value):
    with pytest.raises(aw.InputError, match="mass"):
        as_number("mass", value)


def test_one_value_stands_for_every_joint():
    for value in 2, [2.0], np.full(3, 2, np.float32):
        assert per_joint("kp", value, 3).tolist() == [2.0] * 3
    assert per_joint("kp", [[1.0], [2.0]], 3, batch=True).tolist() == [[1.0] * 3, [2.0] * 3]
    assert per_joint("effort", math.inf, 2, finite=False).tolist() == [math.inf] * 2
    for value, finite in ([1, 2], True), (np.ones((2, 3)), True), (math.inf, True), (math.nan, False):
        with pytest.raises(aw.InputError, match="kp"):
            per_joint("kp", value, 3, finite=finite)
