"""Each term of a servo against its closed form."""

import numpy as np
import pytest

import armwright as aw

ARM = aw.two_link().with_gravity([0, 0, 0]).with_locked({"joint2": 0.0})
STALL, BACK_EMF = 40.0, 20.0


def run(goal, *, qd0=0.0, torque=0.0, **terms):
    every = {"stall_torque": STALL, "back_emf": BACK_EMF, "droop": 1e-12, "dead_band": 1e-12, "enabled": True}
    setup = aw.Setup(servo=aw.Servo(100, 40, **every | terms), wrenches={None: [0, 0, 0, 0, 0, torque]})
    return aw.simulate(ARM, None, [goal], 10.0, 0.01, q0=[0.0], qd0=[qd0], setup=setup)


def test_the_voltage_limits_the_torque_at_rest_and_the_speed_with_no_load():
    far = run(100.0)
    assert (far.tau[0, 0], far.qd[-1, 0]) == pytest.approx((STALL, STALL / BACK_EMF))


def test_a_load_sags_by_the_dead_band_and_the_drooping_gain():
    assert run(0.0, torque=10, dead_band=0.05).q[-1, 0] == pytest.approx(0.05 + 10 / 100)
    assert run(0.0, torque=10, droop=0.02).q[-1, 0] == pytest.approx(10 / (100 * (1 - 0.02 * 10)), rel=1e-5)


def test_with_the_torque_off_it_neither_pushes_nor_brakes():
    assert run(0.0, qd0=0.3, enabled=False).q[-1, 0] == pytest.approx(3.0)


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({"delay": -1}, "delay must not be negative"),
        ({"enabled": 0.5}, "True or False"),
        ({"droop": np.nan}, "droop"),
        ({"droop": np.ones((3, 1)), "delay": np.ones((2, 1))}, "droop"),
    ],
)
def test_bad_terms_are_named(terms, cause):
    with pytest.raises(aw.InputError, match=cause):
        aw.Servo(1, 1, **terms)
